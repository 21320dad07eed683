"""What the tests of the built tools share."""

import json
import os
import re
import shutil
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
unless_for_threads = unittest.skipIf(
    os.environ.get("SANITIZE") == "thread", "it is slow, and has no threads of its own"
)

PACKAGES = BUILD / "obj" / "packages"
needs_codecs = unittest.skipUnless(
    PACKAGES.exists() and all(name in PACKAGES.read_text() for name in ("TIFF", "WEBP", "STB")),
    "the build lacks libtiff, libwebp or stb; `make deps` installs them",
)
needs_cocodet = unittest.skipUnless((BUILD / "cocodet").exists(), "cocodet is not built; it needs OpenMP")
needs_mpi = unittest.skipUnless(
    (BUILD / "libcocodet-mpi.so").exists() and shutil.which("mpirun"), "Open MPI is not installed"
)

# ThreadSanitizer cannot see OpenMP's barriers, so under it only the loaders' threads run beside the trainer.
TOOL_THREADS = ("--threads", 1 if os.environ.get("SANITIZE") == "thread" else 2)

CROP = [{"type": "RandomCrop", "crop_size": [64, 64]}, {"type": "RandomFlip", "prob": 0.5}]

# A sanitizer's report must not pass for the exit status of a refusal.
for variable in ("ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS"):
    os.environ[variable] = "exitcode=99"


# Tests hold the CPU to account, whatever GPUs the machine has.
os.environ["CUDA_VISIBLE_DEVICES"] = ""


# The Python package is tested from the checkout, also in other processes.
os.environ["COCOPREP_BUILD"] = str(BUILD)
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT / "python"), os.environ.get("PYTHONPATH")]))
sys.path.insert(0, str(ROOT / "python"))


def mpirun(ranks):
    """The words that start ranks here, with nothing but loopback and shared memory between them."""
    settings = {"btl": "self,vader", "pml": "ob1", "oob_tcp_if_include": "lo", "mpi_yield_when_idle": "1"}
    words = ["mpirun", "-n", str(ranks), "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
    words += [word for setting in settings.items() for word in ("--mca", *setting)]
    # Open MPI keeps memory to the end.
    return [*words, "-x", "ASAN_OPTIONS=exitcode=99:detect_leaks=0"]


def read_log(path):
    """A run's log, without its times."""
    lines = [json.loads(line) for line in Path(path).read_text().splitlines()]
    return [{key: value for key, value in line.items() if key != "seconds"} for line in lines]


def read_json(path):
    return json.loads(Path(path).read_text())


def files_of(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def doc_pages():
    return [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def doc_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


class ToolTest(unittest.TestCase):
    @classmethod
    def class_fixture(cls):
        """For setUpClass: an instance whose folder lasts until the class's last test is done."""
        maker = cls()
        ToolTest.setUp(maker)
        cls.addClassCleanup(maker.doCleanups)
        return maker

    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="cocoprep-test-")
        self.addCleanup(folder.cleanup)
        self.dir = Path(folder.name)

    def command(self, *words, tool="cocoprep"):
        return [str(word) for word in (BUILD / tool, *words)]

    def call(self, *words, status=0, tool="cocoprep", ranks=1, **options):
        launcher = mpirun(ranks) if ranks > 1 else []
        done = subprocess.run(
            launcher + self.command(*words, tool=tool),
            capture_output=True,
            text=True,
            cwd=self.dir,
            **options,
        )
        self.assertIn(done.returncode, status if isinstance(status, tuple) else (status,), done.stderr)
        return done

    def cocodet(self, *words, **options):
        return self.call(*words, *TOOL_THREADS, tool="cocodet", **options)

    def report(self, *words, **options):
        return json.loads(self.call(*words, "--json", **options).stdout)

    def assert_same_steps(self, ours, theirs, tolerance):
        self.assertEqual(len(ours), len(theirs))
        for own, other in zip(ours, theirs):
            for key, value in other.items():
                self.assertAlmostEqual(own[key], value, delta=tolerance * value, msg=key)

    def write_json(self, name, value):
        (self.dir / name).write_text(json.dumps(value))
        return self.dir / name

    def synth(self, images=4, instances=40, size="320x240", name="set"):
        self.call("synth", name, "--images", images, "--instances", instances, "--size", size)
        return self.dir / name / "train.json"
