import json
import os
import re
import shutil
import subprocess
import unittest

from harness import ROOT, SHARED, ToolTest, doc_blocks, needs_cocodet, without_sanitizers


@without_sanitizers
class Install(ToolTest):
    def shell(self, line):
        done = subprocess.run(line, shell=True, cwd=self.dir, env=self.env, capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def setUp(self):
        super().setUp()
        self.lib = self.dir / "prefix" / "lib"
        self.env = {
            **os.environ,
            "PKG_CONFIG_PATH": str(self.lib / "pkgconfig"),
            "LD_LIBRARY_PATH": str(self.lib),
        }
        self.shell(f'make -C \'{ROOT}\' install PREFIX="$PWD/prefix" DESTDIR="$PWD/stage"')
        shutil.move(self.dir / "stage" / self.lib.parent.relative_to("/"), self.lib.parent)
        shutil.copytree(ROOT / "examples", self.dir, dirs_exist_ok=True)

    def test_the_examples_build_and_run_outside_the_checkout(self):
        path = self.synth()
        for name in ("stream", "custom_transform"):
            self.shell(f"cc -Wall -Wextra -Werror {name}.c $(pkg-config --cflags --libs cocoprep) -o {name}")
        self.assertIn("160 instances in all", self.shell(f"./stream {path}"))
        self.assertRegex(
            self.shell(f"./custom_transform {path}"), r"[1-9]\d* instances kept, [1-9]\d* ignored"
        )
        if (SHARED / "data").is_dir():
            self.assertIn("804 instances in all", self.shell(f"./stream {SHARED}/data/coco/val.json"))

    @needs_cocodet
    @unittest.skipUnless(shutil.which("cmake"), "CMake is not installed")
    def test_a_cmake_project_finds_the_libraries(self):
        del self.env["PKG_CONFIG_PATH"], self.env["LD_LIBRARY_PATH"]
        lists = doc_blocks(ROOT / "docs" / "c-api.md", "cmake")[0]
        (self.dir / "CMakeLists.txt").write_text(lists)
        self.shell('cmake -B out -DCMAKE_PREFIX_PATH="$PWD/prefix" && cmake --build out')
        self.assertIn("160 instances in all", self.shell(f"out/stream {self.synth()}"))
        self.assertIn("step 1: mask loss", self.shell(f"out/train {self.synth(2, 5, '64x64', 'small')} 1"))
        (self.dir / "CMakeLists.txt").write_text(lists.replace("cocoprep 0.2", "cocoprep 99"))
        self.assertIn('requested version "99"', " ".join(self.shell("! cmake -B out 2>&1").split()))

    def test_cpp_links_against_the_static_library(self):
        for shared in self.lib.glob("*.so*"):
            shared.unlink()
        self.shell(
            "c++ -Wall -Wextra -Wpedantic -Werror -x c++ stream.c "
            "$(pkg-config --static --cflags --libs cocoprep)"
        )
        self.assertIn("160 instances in all", self.shell(f"./a.out {self.synth()}"))

    @needs_cocodet
    def test_a_program_trains_and_predicts(self):
        for link, flags in (("cc", ""), ("c++ -x c++", "--static")):
            self.shell(f"{link} -Wall -Wextra -Werror train.c $(pkg-config {flags} --cflags --libs cocodet)")
            path = self.synth(2, 5, "64x64", f"set{flags}")
            self.assertRegex(self.shell(f"./a.out {path} 2"), r"(?s)step 2: mask loss.*000002.jpg: \w+ 0\.")
            for shared in self.lib.glob("*.so*"):
                shared.unlink()

    @needs_cocodet
    def test_a_program_predicts_on_frames_in_memory(self):
        self.shell("cc -Wall -Wextra -Werror detect.c $(pkg-config --cflags --libs cocodet) -o detect")
        self.shell(
            f"prefix/bin/cocodet train {self.synth(2, 5, '64x64')} --model nano --steps 1 --work-dir run"
        )
        said = self.shell("head -c 27000 /dev/zero | ./detect run/last.safetensors 60 50")
        self.assertEqual(len(re.findall(r"^\d+ objects$", said, re.M)), 3)
        refused = self.shell("! head -c 210000 /dev/zero | ./detect run/last.safetensors 70000 1 2>&1")
        self.assertIn("70000x1 is outside the limits", refused)

    @needs_cocodet
    def test_a_program_lists_and_tests_devices_and_plans_as_the_tool_does(self):
        self.shell("cc -Wall -Wextra -Werror plan.c $(pkg-config --cflags --libs cocodet) -o plan")
        path = self.synth(6, 5, "128x128")
        said = self.shell(f"./plan {path} 4000")
        self.assertRegex(
            said, r"(?s)^cpu: \d+ cores.*model: (\S+)\n.*planning for \1\n[1-9]\d* checks passed"
        )
        tool = json.loads(self.shell(f"prefix/bin/cocodet plan {path} --memory-budget 4000M --json"))
        listed = re.findall(r"^([* ]) (.*): \d+ MiB$", said, re.M)
        self.assertEqual([name for _, name in listed], [rung["name"] for rung in tool["rungs"]])
        self.assertEqual([name for mark, name in listed if mark == "*"], [tool["rung"]])
        self.assertIn(f"the largest batch is {tool['largest_batch']}\n", said)
        refused = self.shell(f"! ./plan {path} 20 2>&1")
        self.assertIn("the least of any rung", refused)
        self.assertNotIn("* ", refused)

    def test_each_shared_library_exports_its_header_and_no_more(self):
        for header in (self.lib.parent / "include").iterdir():
            declared = set(re.findall(r"^CP_API [^(;]*?(\w+)\(", header.read_text(), re.M))
            exported = set(re.findall(r" T (\w+)", self.shell(f"nm -D {self.lib}/lib{header.stem}.so.0")))
            self.assertEqual(exported, declared)
