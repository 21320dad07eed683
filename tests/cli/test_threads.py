"""The trainer under OpenMP's settings, and on fewer cores than it planned for."""

import os
import re
import subprocess
import unittest

from harness import CROP, ToolTest, mpirun, needs_cocodet, needs_mpi

CORES = sorted(os.sched_getaffinity(0))


@needs_cocodet
@unittest.skipIf(os.environ.get("SANITIZE") == "thread", "ThreadSanitizer cannot see OpenMP's barriers")
@unittest.skipIf(len(CORES) < 2, "it needs two cores")
class Threads(ToolTest):
    def setUp(self):
        super().setUp()
        self.set = self.synth(4, 8, "96x64")
        self.config = self.write_json("c.json", {"pipeline": CROP})

    def train(self, *flags, cores=2, launcher=(), **variables):
        """The threads that it says it has, and its weights."""
        words = ("train", self.set, "--model", "nano", "--config", self.config, "--steps", 3, *flags)
        pinned = ["taskset", "-c", ",".join(map(str, CORES[:cores]))]
        environment = {key: value for key, value in os.environ.items() if key != "OMP_NUM_THREADS"}
        done = subprocess.run(
            [*pinned, *launcher, *self.command(*words, "--work-dir", self.dir / "run", tool="cocodet")],
            env=environment | variables,
            capture_output=True,
            text=True,
            timeout=600,
        )
        self.assertEqual(done.returncode, 0, done.stderr)
        threads = int(re.search(r"with (\d+) thread", done.stderr)[1])
        return threads, hash((self.dir / "run" / "last.safetensors").read_bytes())

    def test_openmp_settings_are_heeded_and_change_nothing_else(self):
        one, two = self.train("--threads", 1), self.train("--threads", 2)
        for variables, expected in [
            ({"OMP_NUM_THREADS": "1"}, one),
            ({"OMP_THREAD_LIMIT": "1"}, one),
            ({"OMP_MAX_ACTIVE_LEVELS": "0"}, one),
            ({"OMP_PROC_BIND": "true"}, two),
            ({"OMP_PLACES": "threads"}, two),
            ({"OMP_DYNAMIC": "true"}, two),
        ]:
            with self.subTest(variables):
                self.assertEqual(self.train(**variables), expected)
        self.assertEqual(self.train("--threads", 2, OMP_NUM_THREADS="1"), two)

    def test_threads_that_stand_down_do_not_change_the_weights(self):
        for threads in (2, 5):
            self.assertEqual(self.train("--threads", threads, cores=1), self.train("--threads", threads))

    @needs_mpi
    def test_ranks_divide_the_cores_that_they_may_use(self):
        self.assertEqual(self.train(launcher=mpirun(2))[0], 1)
