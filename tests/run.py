"""Runs the tests of the built tools: tests/cli with this Python, and tests/peer with MMDetection's."""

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


def run_peer_tests():
    if os.environ.get("SANITIZE") == "thread":
        print("skipped tests/peer: they add no threads to those of the other tests")
    elif subprocess.run([PEER, "--is-installed"]).returncode:
        print("skipped tests/peer: MMDetection is not installed; `scripts/peer-python -V` installs it")
    else:
        return subprocess.run([PEER, __file__, "peer"]).returncode == 0
    return True


if __name__ == "__main__":
    sys.dont_write_bytecode = True
    results = [run_folder(sys.argv[1])] if sys.argv[1:] else [run_folder("cli"), run_peer_tests()]
    sys.exit(not all(results))
