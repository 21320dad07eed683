"""Programs that were written for a release, on today's libraries and package."""

import json
import re
import shutil
from pathlib import Path

from harness import BUILD, CROP, ROOT, TOOL_THREADS, needs_cocodet, read_log
from released.common import PYTHON, RELEASE, ReleaseTest, needs_numpy


class Programs(ReleaseTest):
    def compile(self, source, *libraries):
        """Against the release's headers and libraries, as a user did then."""
        flags = [f"-I{RELEASE}/include", f"-L{RELEASE}/build", *(f"-l{name}" for name in libraries)]
        self.run_program("cc", source, *flags, "-o", source.stem)
        return self.dir / source.stem

    def run_on(self, build, *words):
        return self.run_program(*words, LD_LIBRARY_PATH=build)

    def test_every_symbol_is_still_exported(self):
        def exported(path):
            listing = self.run_program("nm", "--dynamic", "--defined-only", path)
            return {line.split()[-1] for line in listing.splitlines()}

        libraries = sorted(RELEASE.glob("build/lib*.so.0"))
        self.assertTrue(libraries)
        for library in libraries:
            with self.subTest(library.name):
                old = exported(library)
                self.assertTrue(old)
                self.assertEqual(old - exported(BUILD / library.name), set())

    def test_the_loader_examples_print_the_same(self):
        for name in ("stream", "custom_transform"):
            with self.subTest(name):
                program = self.compile(RELEASE / "examples" / f"{name}.c", "cocoprep")
                old = self.run_on(RELEASE / "build", program, self.set)
                new = self.run_on(BUILD, program, self.set)
                self.assertRegex(old, r"[1-9]\d* instances")
                self.assertEqual(re.sub(r"\d+ MiB", "", new), re.sub(r"\d+ MiB", "", old))

    @needs_cocodet
    def test_the_training_example_reads_its_events(self):
        program = self.compile(RELEASE / "examples" / "train.c", "cocodet", "cocoprep")
        output = self.run_on(BUILD, program, self.set, 2)
        self.assertRegex(output, r"^planned: [1-9]\d{1,3} MiB")
        log = read_log(self.dir / "run" / "log.jsonl")
        steps = re.findall(r"step (\d+): mask loss (.*)", output)
        self.assertEqual([step for step, _ in steps], ["1", "2"])
        for (_, loss), line in zip(steps, log):
            self.assertAlmostEqual(float(loss), line["loss_mask"], delta=1e-3)
        self.assertEqual(len(re.findall(r"\d\.jpg: [a-z]+ [01]\.\d\d\n", output)), 6 * 3)

    @needs_cocodet
    def test_plans_and_scores_reach_a_program_as_they_reach_the_tool(self):
        config = self.write_json("config.json", {"pipeline": CROP})
        flags = ("--model", "nano", "--config", config, "--steps", 30, *TOOL_THREADS)
        self.call("train", self.set, "--work-dir", ".", *flags, tool="cocodet")
        weights = self.dir / "last.safetensors"
        program = self.compile(Path(__file__).with_name("evaluate.c"), "cocodet", "cocoprep")
        seen = json.loads(self.run_on(BUILD, program, weights, self.set))
        scores = self.report("eval", weights, self.set, "--score-thr", 0, "--max-dets", 150, tool="cocodet")
        self.assertGreater(scores["bbox"][8], 0)
        self.assert_holds(scores, seen["scores"])
        self.assert_holds(self.report("plan", self.set, "--model", "nano", tool="cocodet"), seen["plan"])

    @needs_numpy
    def test_its_python_tests_and_manual_pass_on_todays_package(self):
        """Those tests look for the package and its header beside their own folder."""
        for folder in ("tests", "docs"):
            shutil.copytree(RELEASE / folder, self.dir / folder)
        shutil.copy(RELEASE / "README.md", self.dir)
        for folder in ("python", "include"):
            (self.dir / folder).symlink_to(ROOT / folder)
        output = self.run_program(PYTHON, "tests/run.py", "binding", CI="")  # CI would add `pip install`
        self.assertRegex(output, r"binding: [1-9]\d passed, 0 failed")
