"""Kills, full disks, failed allocations and lost images, brought about by tests/faults/faults.c.

Each test takes a seeded few of the places where its fault can strike. COCOPREP_TRIALS=N takes up to N.
"""

import json
import os
import random
import shutil
import signal
import subprocess
import unittest

from cli.label_sets import STEM, TEXT_SETS
from cli.test_dialects import write_png
from harness import BUILD, SANITIZED, ToolTest, needs_cocodet, unless_for_threads, without_sanitizers

FAULTY = BUILD / "tests" / "faults"
COMPLAINTS = {
    "memory": "out of memory|Cannot allocate memory",
    "disk": r"\w: cannot .*No space left on device",
}
MIXING = [
    {"type": "Mosaic", "img_scale": [32, 32]},
    {"type": "RandomFlip", "flip_ratio": 0.5},
    {"type": "Albu", "transforms": [{"type": "MedianBlur", "p": 0.5}]},
]


def results_in(folder):
    """Without the times and memory of a run."""
    files = {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    for measured in ("memory.jsonl", "report.html", "events.out.tfevents.cocodet"):
        files.pop(measured, None)
    if "log.jsonl" in files:
        files["log.jsonl"] = b"\n".join(
            line.split(b'"seconds"')[0] for line in files["log.jsonl"].splitlines()
        )
    return files


@unittest.skipUnless(
    FAULTY.is_dir(), "the tools that take faults are not built; `make test` does, with glibc"
)
class FaultTest(ToolTest):
    """Commands write to the folder `out`, and each trial starts from what that held before the first."""

    tool, images, size = "cocoprep", 4, "64x48"

    def setUp(self):
        super().setUp()
        self.out = self.dir / "out"
        self.set = self.synth(self.images, 6, self.size)

    def suffer(self, fault, *words):
        command = [str(word) for word in (FAULTY / self.tool, *words, "--threads", 1)]
        done = subprocess.run(
            command, capture_output=True, text=True, cwd=self.dir, env={**os.environ, "FAULT": fault}
        )
        self.assertIn(
            done.returncode, (0, -signal.SIGKILL if "kill" in fault else 1), f"{fault}: {done.stderr}"
        )
        return done

    def succeed(self, *words):
        return self.call(*words, "--threads", 1, tool=self.tool)

    def assert_files(self, expected):
        found = results_in(self.out)
        self.assertEqual([name for name in {*found, *expected} if found.get(name) != expected.get(name)], [])

    def trials(self, counts, words, check):
        """Calls check(done, kind) after each run that a fault ends. Any other must give the right result."""
        start, inputs = self.dir / "start", results_in(self.set.parent)
        shutil.rmtree(start, ignore_errors=True)
        self.out.mkdir(exist_ok=True)
        shutil.copytree(self.out, start)
        clean = self.suffer("list", *words)
        self.assertEqual(clean.returncode, 0, clean.stderr[-1000:])
        self.expected = results_in(self.out)
        ended = 0
        for kind, count in counts.items():
            what = "allocation " if kind == "memory" else "operation "
            moments = [line.split()[1] for line in clean.stderr.splitlines() if line.startswith(what)]
            count = int(os.environ.get("COCOPREP_TRIALS", -(-count // 4) if SANITIZED else count))
            for moment in random.Random(kind).sample(moments, min(count, len(moments))):
                shutil.rmtree(self.out)
                shutil.copytree(start, self.out)
                with self.subTest(f"FAULT={kind}:{moment}"):
                    done = self.suffer(f"{kind}:{moment}", *words)
                    if done.returncode == 0:
                        self.assert_files(self.expected)
                        self.assertEqual(done.stdout, clean.stdout)
                        continue
                    ended += 1
                    if kind != "kill":
                        self.assertRegex(done.stderr, f"error: .*({COMPLAINTS[kind]})")
                    check(done, kind)
        self.assertGreater(ended, 0)
        self.assertTrue(results_in(self.set.parent) == inputs)


class Offline(FaultTest):
    def test_a_build_leaves_the_old_set_or_none_and_can_be_run_again(self):
        words = ("build", self.set, "-o", "out", "--force", "--json", "--max-instances")
        self.succeed(*words, 6)
        old = results_in(self.out)

        def check(done, kind):
            left = {name: content for name, content in results_in(self.out).items() if name[0] != "."}
            if kind == "memory" or "annotations.json" in left:
                self.assertTrue(left in (old, self.expected))
            if kind != "memory":
                self.succeed(*words, 4)
                self.assert_files(self.expected)

        self.trials({"memory": 60, "kill": 20, "disk": 20}, (*words, 4), check)

    def test_a_conversion_is_whole_and_right_or_absent(self):
        self.succeed("convert", self.set, "-o", "labels", "--to", "labels")
        for kind, (images, files) in TEXT_SETS.items():
            write_png(self.dir / kind / images / f"{STEM}.png")
            for name, text in files.items():
                (self.dir / kind / name).parent.mkdir(parents=True, exist_ok=True)
                (self.dir / kind / name).write_text(text, encoding="utf-8")

        def check(done, kind):
            self.assertTrue(results_in(self.out) in ({}, self.expected))

        targets = {"labels": "yolo", "yolo": "dota", "dota": "labels", "labelme": "dota"}
        self.write_json("joined", {"datasets": ["voc", "labels"]})
        for kind in (*TEXT_SETS, "labels", "joined"):
            shutil.rmtree(self.out, ignore_errors=True)
            words = ("convert", kind, "-o", "out", "--to", targets.get(kind, "coco"), "--json")
            with self.subTest(kind):
                self.trials({"memory": 24}, words, check)

    def test_a_failed_allocation_is_reported_and_changes_no_result(self):
        data = json.loads(self.set.read_text())
        data["images"][0]["file_name"] = "elsewhere/" + data["images"][0]["file_name"]
        data["annotations"][0]["segmentation"] = {"size": [48, 64], "counts": [50, 9, 48 * 64 - 59]}
        data["annotations"][1]["category_id"] = 99
        self.set.write_text(json.dumps(data))
        found = [{**each, "score": 0.5} for each in data["annotations"]]
        found[2].update(file_name="000001.JPG", category_name=data["categories"][0]["name"])
        results = self.write_json("results.json", found)
        config = self.write_json("config.json", MIXING)
        for words in (
            ("check", self.set),
            ("check", self.set.parent),
            ("check", self.set, "--fix", "out/fixed.json"),
            ("split", self.set, "-o", "out"),
            ("stats", self.set),
            ("eval", self.set, results),
            ("dump", self.set, "--config", config, "-o", "out/batch.safetensors"),
            ("build", self.set, "--config", config, "-o", "out", "--force"),
        ):
            shutil.rmtree(self.out, ignore_errors=True)
            with self.subTest(words[0]):
                self.trials({"memory": 24}, (*words, "--json"), lambda done, kind: json.loads(done.stdout))

    def test_an_image_deleted_during_a_build_is_skipped_by_name(self):
        image = self.set.parent / "images" / "000004.jpg"
        words = ("build", self.set, "-o", "out", "--max-instances", 4, "--json")
        content = image.read_bytes()
        self.assertIn(image.name, self.suffer(f"delete:3:{image}", *words, "--strict").stderr)
        self.assertFalse(self.out.exists())
        image.write_bytes(content)
        done = self.suffer(f"delete:3:{image}", *words)
        self.assertRegex(done.stderr, f"warning: .*{image.name}")
        self.assertEqual(json.loads(done.stdout)["skipped_images"], 1)
        self.assertEqual(self.report("check", "out/annotations.json")["problems"], [])


@needs_cocodet
class Training(FaultTest):
    tool, images, size = "cocodet", 2, "32x32"

    def words(self, epochs, *flags):
        """An epoch is one step, and each is validated and saved."""
        config = {"pipeline": [], "schedule": {"val_interval": 1}, "test": {"max_per_img": 5}}
        inputs = (
            self.set,
            "--val",
            self.set.with_name("val.json"),
            "--config",
            self.write_json("c.json", config),
        )
        return ("train", *inputs, "--model", "nano", "--work-dir", "out", "--epochs", epochs, *flags)

    @unless_for_threads
    def test_a_run_keeps_its_checkpoint_and_resumes_to_the_same_files(self):
        self.succeed(*self.words(1))
        saved, words = results_in(self.out), self.words(3, "--resume")

        def check(done, kind):
            if results_in(self.out) == saved:
                return
            self.assertIn("resuming after step", self.succeed(*words).stderr)
            self.assert_files(self.expected)

        self.trials({"memory": 12, "kill": 12, "disk": 12}, words, check)

    @without_sanitizers
    def test_a_new_run_never_destroys_the_old_one(self):
        self.succeed(*self.words(1))
        old = {content for name, content in results_in(self.out).items() if name != "log.jsonl"}
        words = self.words(1, "--seed", 1)

        def check(done, kind):
            self.succeed(*words)
            self.assertTrue(old <= set(results_in(self.out).values()))

        self.trials({"kill": 12}, words, check)

    def test_a_deleted_image_is_replaced_and_a_deleted_folder_ends_the_run_saved(self):
        images = self.set.parent / "images"
        shutil.copytree(images, self.dir / "spare")
        config = self.write_json("c.json", {"pipeline": []})
        words = ("train", self.set, "--model", "nano", "--config", config, "--work-dir", "out", "--no-cache")
        words += ("--steps", 4, "--resume")

        def lose(path):
            """The first operations make the folder and the logs, and then each step writes to those.
            The loader is at most two batches ahead."""
            shutil.rmtree(self.out, ignore_errors=True)
            done = self.suffer(f"delete:6:{path}", *words)
            shutil.copytree(self.dir / "spare", images, dirs_exist_ok=True)
            return done

        done = lose(images / "000002.jpg")
        self.assertEqual((done.returncode, done.stderr.count("000002.jpg")), (0, 1), done.stderr)
        self.assertRegex(done.stderr, r"\d+ unreadable images were replaced")
        self.assertRegex(lose(images).stderr, r"saved at step \d.*\n.*error: .*check the image folder")
        self.assertIn("resuming after step", self.succeed(*words).stderr)
        steps = [json.loads(line)["step"] for line in (self.out / "log.jsonl").read_text().splitlines()]
        self.assertEqual(steps, [1, 2, 3, 4])
