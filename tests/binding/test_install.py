import os
import subprocess
import sys
import unittest

from harness import BUILD, ROOT, ToolTest

SCRIPT = """
import cocoprep, sys
assert "site-packages" in cocoprep.__file__ and "torch" not in sys.modules
print(len(next(iter(cocoprep.Loader("set/train.json"))).masks), cocoprep.check("set/train.json")["images"])
"""


@unittest.skipUnless(os.environ.get("CI"), "it downloads packages; set CI=true to run it")
class Installing(ToolTest):
    def run_bare(self, *words, **variables):
        kept = {
            name: value
            for name, value in os.environ.items()
            if name not in ("PYTHONPATH", "COCOPREP_BUILD", "MAKEFLAGS")
        }
        return subprocess.run(
            list(map(str, words)), cwd=self.dir, env=kept | variables, capture_output=True, text=True
        )

    def succeeds(self, *words, **variables):
        done = self.run_bare(*words, **variables)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        return done.stdout

    def test_a_wheel_runs_outside_the_checkout(self):
        self.succeeds(sys.executable, "-m", "venv", "env")
        tools = self.dir / "env" / "bin"
        wheel = (tools / "pip", "wheel", "--no-deps", ROOT)
        refused = self.run_bare(*wheel, PKG_CONFIG_LIBDIR="/nowhere")
        self.assertIn("libjpeg-dev libpng-dev libcjson-dev", refused.stdout + refused.stderr)
        self.succeeds(*wheel, COCOPREP_BUILD=os.path.relpath(BUILD, ROOT))
        self.succeeds(tools / "pip", "install", *self.dir.glob("cocoprep-*-py3-none-linux_*.whl"))
        self.succeeds(tools / "cocoprep", "synth", "set", "--images", 3, "--instances", 4, "--size", "64x64")
        self.assertEqual(self.succeeds(tools / "python", "-c", SCRIPT).split(), ["8", "3"])
        self.assertIn("import-config", self.succeeds(tools / "python", "-m", "cocoprep", "--help"))
        self.assertEqual((tools / "cocodet").exists(), (BUILD / "cocodet").exists())
