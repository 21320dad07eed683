"""Several processes, on loopback."""

import json
import os
import signal
import subprocess
import time
import unittest
from pathlib import Path

from checkpoints import PLAIN_SGD, assert_same_update
from harness import ToolTest, mpirun, needs_mpi, read_json, read_log

FLIP = {"pipeline": [{"type": "RandomFlip", "prob": 0.5}]}


@needs_mpi
@unittest.skipIf(os.environ.get("SANITIZE") == "thread", "Open MPI's own threads are not instrumented")
class Ranks(ToolTest):
    def setUp(self):
        super().setUp()
        self.set = self.synth(12, 8, "96x64")
        content = read_json(self.set)  # uneven images, so that the ranks' normalisers differ
        content["annotations"] = [a for a in content["annotations"] if a["id"] % 8 <= a["image_id"] % 8]
        self.set.write_text(json.dumps(content))
        config = FLIP | {"schedule": {"val_interval": 1}}
        self.words = (
            "train",
            self.set,
            "--model",
            "nano",
            "--threads",
            1,
            "--config",
            self.write_json("c.json", config),
        )

    def train(self, folder, *flags, **options):
        return self.call(*self.words, "--work-dir", folder, *flags, tool="cocodet", **options)

    def log(self, folder):
        return read_log(self.dir / folder / "log.jsonl")

    def learn(self, folder, *flags, **options):
        return self.train(
            folder, "--config", self.write_json("sgd.json", FLIP | PLAIN_SGD), *flags, **options
        )

    def assert_same_run(self, folder, other):
        self.assert_same_steps(self.log(folder), self.log(other), 5e-3)
        assert_same_update(self, *(self.dir / each for each in ("start", other, folder)))

    def test_two_ranks_update_the_weights_as_one_process_does(self):
        self.learn("start", "--steps", 1, "--lr", 0)
        for batch in (1, 3):
            self.learn("one", "--steps", 3, "--batch-size", 2 * batch)
            self.learn("two", "--steps", 3, "--batch-size", batch, ranks=2)
            self.assert_same_run("two", "one")

    def test_a_run_that_resumes_on_other_ranks_updates_them_so_too(self):
        self.learn("start", "--steps", 1, "--lr", 0)
        self.learn("whole", "--steps", 3, "--batch-size", 6)
        self.learn("run", "--steps", 1, "--batch-size", 3, ranks=2)
        self.learn("run", "--resume", "--steps", 2)
        self.learn("run", "--resume", "--steps", 3, ranks=3)
        self.assert_same_run("run", "whole")

    def launch(self, first, second, *flags, status):
        """Two programs under one mpirun."""
        own = [
            self.command(*self.words, "--steps", 1, *flags, *each, tool="cocodet") for each in (first, second)
        ]
        done = subprocess.run(
            [*mpirun(1), *own[0], ":", "-n", "1", *mpirun(1)[-2:], *own[1]],
            cwd=self.dir,
            capture_output=True,
            text=True,
        )
        self.assertEqual(done.returncode, status, done.stderr)
        return done.stderr

    def test_different_runs_are_refused_unless_each_runs_alone(self):
        one, two = ("--work-dir", "one"), ("--work-dir", "two")
        other = self.write_json("other.json", {"pipeline": []})
        for second, what in [
            (two, "--work-dir"),
            ((*one, "--seed", 1), "--seed"),
            ((*one, "--config", other), "--config"),
            ((*one, "--val", self.set), "--val"),
        ]:
            with self.subTest(what):
                self.assertRegex(self.launch(one, second, status=1), f"differ in {what},.*--no-distributed")
                self.assertFalse((self.dir / "one").exists())
        self.launch(one, (*two, "--seed", 1), "--no-distributed", status=0)
        self.train("alone", "--steps", 1, "--seed", 1)
        self.assertEqual(self.log("two"), self.log("alone"))
        self.assertNotEqual(self.log("one"), self.log("two"))

    def test_shared_validation_scores_the_weights_that_rank_0_writes(self):
        """Three ranks, so that the last round is not full."""
        val = self.synth(5, 8, "96x64", "other")
        self.train("start", "--steps", 1 if os.environ.get("SANITIZE") else 80, "--batch-size", 2)
        flags = (
            "--load-from",
            "start/last.safetensors",
            "--steps",
            2,
            "--batch-size",
            1,
            "--val",
            val,
            "--json",
        )
        shared = json.loads(self.train("run", *flags, ranks=3).stdout)
        alone = self.report("eval", "run/last.safetensors", val, "--threads", 1, tool="cocodet")
        self.assertEqual((shared["bbox"], shared["segm"]), (alone["bbox"], alone["segm"]))
        self.assertTrue(os.environ.get("SANITIZE") or shared["bbox"][8] > 0)

    def test_a_killed_rank_stops_all_and_the_run_resumes_on_other_ranks(self):
        """Without learning, since the kill may come many steps late, and each would magnify the rounding."""
        flags = ("--batch-size", 2, "--lr", 0, "--resume")
        words = self.command(*self.words, "--work-dir", "run", *flags, "--steps", 10000, tool="cocodet")
        with subprocess.Popen(mpirun(2) + words, cwd=self.dir, stderr=subprocess.DEVNULL) as launcher:
            while launcher.poll() is None and not (self.dir / "run/last.safetensors").exists():
                time.sleep(0.005)
            ranks = [
                int(pid)
                for pid in Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children").read_text().split()
            ]
            os.kill(ranks[1], signal.SIGKILL)
        self.assertNotEqual(launcher.returncode, 0)
        self.assertFalse(Path(f"/proc/{ranks[0]}/exe").exists())

        steps = len(self.log("run")) + 2
        self.assertIn("cannot share evenly", self.train("run", *flags, ranks=3, status=1).stderr)
        self.assertIn("each rank now takes 4", self.train("run", *flags, "--steps", steps).stderr)
        self.train("whole", "--batch-size", 4, "--lr", 0, "--steps", steps)
        self.assert_same_steps(self.log("run"), self.log("whole"), 5e-3)
