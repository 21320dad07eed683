"""The base of the tests of `python -m cocoprep`."""

import subprocess
import sys

from harness import ToolTest


class Converting(ToolTest):
    def convert(self, *words, status=0):
        words = [sys.executable, "-m", "cocoprep", *map(str, words)]
        done = subprocess.run(words, cwd=self.dir, capture_output=True, text=True)
        self.assertNotIn("Traceback", done.stderr)
        self.assertEqual(done.returncode, status, done.stderr)
        return done
