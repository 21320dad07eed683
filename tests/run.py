"""Runs the tests of the built tools: tests/cli with this Python, and the rest with MMDetection's."""

import importlib.util
import os
import subprocess
import sys
import unittest
from pathlib import Path

TESTS = Path(__file__).resolve().parent
PEER = TESTS.parent / "scripts" / "peer-python"


def run_folder(name):
    result = unittest.TextTestRunner(stream=sys.stdout).run(
        unittest.defaultTestLoader.discover(TESTS / name, top_level_dir=TESTS)
    )
    for test, reason in result.skipped:
        print(f"skipped {test.id()}: {reason}")
    failed, skipped = len(result.failures + result.errors), len(result.skipped)
    print(
        f"{name}: {max(result.testsRun - failed - skipped, 0)} passed, {failed} failed, {skipped} skipped",
        flush=True,
    )
    return result.wasSuccessful()


def run_with_packages(name):
    """In MMDetection's Python, or in this one if NumPy is enough."""
    if os.environ.get("SANITIZE"):
        reason = (
            "they are slow; `tests/run.py peer` runs them"
            if name == "peer"
            else "Python cannot load the library"
        )
        print(f"skipped tests/{name} under a sanitizer: {reason}")
    elif subprocess.run([PEER, "--is-installed"]).returncode == 0:
        return subprocess.run([PEER, __file__, name]).returncode == 0
    elif name == "binding" and importlib.util.find_spec("numpy"):
        return run_folder(name)
    else:
        print(f"skipped tests/{name}: its packages are not installed; `scripts/peer-python -V` installs them")
    return True


if __name__ == "__main__":
    sys.dont_write_bytecode = True
    results = (
        [run_folder(sys.argv[1])]
        if sys.argv[1:]
        else [run_folder("cli"), *map(run_with_packages, ("binding", "peer", "frameworks"))]
    )
    sys.exit(not all(results))
