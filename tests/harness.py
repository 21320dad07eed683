"""What the tests of the built tools share."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("BUILD", ROOT / "build"))
SHARED = Path(os.environ.get("COCOPREP_SHARED", ROOT.parent / "shared"))
SANITIZED = bool(os.environ.get("SANITIZE"))

needs_shared = unittest.skipUnless((SHARED / "data").is_dir(), "no real datasets; set COCOPREP_SHARED")
without_sanitizers = unittest.skipIf(SANITIZED, "not meaningful under a sanitizer")

needs_cocodet = unittest.skipUnless((BUILD / "cocodet").exists(), "cocodet is not built; it needs oneDNN")

# ThreadSanitizer cannot see OpenMP's barriers, so under it only the loaders' threads run beside the trainer.
TOOL_THREADS = ("--threads", 1 if os.environ.get("SANITIZE") == "thread" else 2)

# A sanitizer's report must not pass for the exit status of a refusal.
for variable in ("ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS"):
    os.environ[variable] = "exitcode=99"


# Tests hold the CPU to account, whatever cards the machine has.
os.environ["CUDA_VISIBLE_DEVICES"] = ""


# The Python package is tested from the checkout, also in other processes.
os.environ["COCOPREP_BUILD"] = str(BUILD)
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT / "python"), os.environ.get("PYTHONPATH")]))
sys.path.insert(0, str(ROOT / "python"))


def read_json(path):
    return json.loads(Path(path).read_text())


class ToolTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="cocoprep-test-")
        self.addCleanup(folder.cleanup)
        self.dir = Path(folder.name)

    def command(self, *words, tool="cocoprep"):
        return [str(word) for word in (BUILD / tool, *words)]

    def call(self, *words, status=0, tool="cocoprep", **options):
        done = subprocess.run(
            self.command(*words, tool=tool), capture_output=True, text=True, cwd=self.dir, **options
        )
        self.assertEqual(done.returncode, status, done.stderr)
        return done

    def report(self, *words, **options):
        return json.loads(self.call(*words, "--json", **options).stdout)

    def write_json(self, name, value):
        (self.dir / name).write_text(json.dumps(value))
        return self.dir / name

    def synth(self, images=4, instances=40, size="320x240", name="set"):
        self.call("synth", name, "--images", images, "--instances", instances, "--size", size)
        return self.dir / name / "train.json"
