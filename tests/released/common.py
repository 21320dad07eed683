"""Runs a released commit's tools beside today's. `make test-released` builds it, and names it in RELEASE."""

import importlib.util
import os
import subprocess
import sys
import unittest
from pathlib import Path

from harness import ROOT, ToolTest, without_sanitizers

RELEASE = Path(os.environ["RELEASE"])

# `call` takes a whole path as its tool, too.
OLD_COCOPREP = RELEASE / "build" / "cocoprep"
OLD_COCODET = RELEASE / "build" / "cocodet"

# The machine's other work would keep a spinning OpenMP thread waiting.
os.environ["OMP_WAIT_POLICY"] = "passive"


def find_python_with_numpy():
    peer = ROOT / "scripts" / "peer-python"
    if subprocess.run([peer, "--is-installed"]).returncode == 0:
        return peer
    return sys.executable if importlib.util.find_spec("numpy") else None


PYTHON = find_python_with_numpy()
needs_numpy = unittest.skipUnless(PYTHON, "NumPy is not installed; `scripts/peer-python -V` installs it")


@without_sanitizers
class ReleaseTest(ToolTest):
    def setUp(self):
        super().setUp()
        self.call("synth", "set", "--images", 6, "--instances", 8, "--size", "96x64", tool=OLD_COCOPREP)
        self.set = self.dir / "set" / "train.json"

    def run_program(self, *words, **variables):
        """Returns the output of a program that must succeed."""
        env = os.environ | {name: str(value) for name, value in variables.items()}
        done = subprocess.run(list(map(str, words)), cwd=self.dir, env=env, capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        return done.stdout

    def assert_holds(self, new, old, where="the value"):
        """`new` equals `old`, except that its dicts may have more keys."""
        if isinstance(old, dict):
            self.assertEqual(old.keys() - new.keys(), set(), f"{where} has lost these")
            for key in old:
                self.assert_holds(new[key], old[key], f"{where}[{key!r}]")
        elif isinstance(old, list):
            self.assertEqual(len(new), len(old), where)
            for index, item in enumerate(old):
                self.assert_holds(new[index], item, f"{where}[{index}]")
        else:
            self.assertTrue(new == old, f"{where} was {old!r:.200}, and is {new!r:.200}")
