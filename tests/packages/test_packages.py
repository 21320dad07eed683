"""What `make wheel sdist` left in the build folder, installed with pip. It downloads Pythons and NumPy."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import unittest
import zipfile

from harness import BUILD, ROOT, ToolTest, needs_cocodet

VERSION = re.search(r'CP_VERSION "(.*)"', (ROOT / "include" / "cocoprep.h").read_text())[1]

USE = """
import importlib, pkgutil, sys
import cocoprep, numpy
assert "site-packages" in cocoprep.__file__ and "torch" not in sys.modules
for module in pkgutil.iter_modules([cocoprep.__path__[0] + "/convert"], "cocoprep.convert."):
    importlib.import_module(module.name)
model = cocoprep.train("set/train.json", "run", steps=1, model="nano", progress=False)
print(len(next(iter(cocoprep.Loader("set/train.json"))).masks), cocoprep.check("set/train.json")["images"])
print(*model.predict(numpy.zeros((40, 50), numpy.uint8)).label_image().shape)
"""

# The package is imported before the harness puts the checkout's on the path.
LOADER_TESTS = f"""
import cocoprep, sys, unittest
sys.path.append({str(ROOT / "tests")!r})
unittest.main("binding.test_loader")
"""


@needs_cocodet
class Packages(ToolTest):
    def setUp(self):
        super().setUp()
        [self.wheel] = (BUILD / "dist").glob(f"cocoprep-{VERSION}-py3-none-manylinux_*.whl")

    def run_bare(self, *words, **variables):
        ours = ("PYTHONPATH", "COCOPREP_BUILD", "MAKEFLAGS")
        kept = {name: value for name, value in os.environ.items() if name not in ours}
        return subprocess.run(
            list(map(str, words)), cwd=self.dir, env=kept | variables, capture_output=True, text=True
        )

    def succeeds(self, *words, **variables):
        done = self.run_bare(*words, **variables)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        return done.stdout

    def install_and_use(self, tools, package, **variables):
        self.succeeds(tools / "python", "-m", "pip", "install", package, **variables)
        self.succeeds(tools / "cocoprep", "synth", "set", "--images", 3, "--instances", 4, "--size", "64x64")
        self.assertEqual(self.succeeds(tools / "python", "-c", USE).split(), ["8", "3", "40", "50"])
        self.assertIn("import-config", self.succeeds(tools / "python", "-m", "cocoprep", "--help"))

    def check_on(self, python):
        self.succeeds("micromamba", "create", "-y", "-q", "-p", "./env", "-c", "conda-forge", python, "pip")
        self.install_and_use(self.dir / "env" / "bin", self.wheel)
        self.succeeds(self.dir / "env" / "bin" / "python", "-B", "-c", LOADER_TESTS)

    @unittest.skipUnless(
        shutil.which("micromamba"), "micromamba, which fetches that Python, is not installed"
    )
    def test_the_wheel_runs_on_the_oldest_python(self):
        self.check_on("python=3.8")

    @unittest.skipUnless(
        shutil.which("micromamba"), "micromamba, which fetches that Python, is not installed"
    )
    def test_the_wheel_runs_on_the_newest_python(self):
        self.check_on("python>=3.14")

    def test_the_wheel_holds_its_libraries_with_their_licences(self):
        with zipfile.ZipFile(self.wheel) as wheel:
            names = wheel.namelist()
        libraries = [name.split("/")[1] for name in names if name.startswith("cocoprep.libs/lib")]
        self.assertLessEqual({"libjpeg", "libpng16", "libcjson"}, {name.split("-")[0] for name in libraries})
        for library in libraries:
            self.assertIn(f"cocoprep-{VERSION}.dist-info/licenses/{library}.txt", names)

    def test_the_source_archive_builds_or_names_what_is_missing(self):
        archive = BUILD / "dist" / f"cocoprep-{VERSION}.tar.gz"
        with tarfile.open(archive) as source:
            held = {name.partition("/")[2] for name in source.getnames()}
        self.assertLessEqual({str(path.relative_to(ROOT)) for path in ROOT.glob("cuda/**/*.cu*")}, held)
        self.succeeds(sys.executable, "-m", "venv", "env")
        tools = self.dir / "env" / "bin"
        refused = self.run_bare(tools / "pip", "install", archive, PKG_CONFIG_LIBDIR="/nowhere")
        self.assertIn("libjpeg-dev libpng-dev libcjson-dev", refused.stdout + refused.stderr)
        self.install_and_use(tools, archive, CFLAGS="-O0", NVCC="")  # the quickest build
