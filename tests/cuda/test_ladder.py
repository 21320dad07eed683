"""The ladder and several ranks, on the stand-in."""

import json

from checkpoints import PLAIN_SGD, assert_same_update
from cuda.common import CROP, StandInTest
from harness import needs_mpi

CARD = "8.6:8192:8000"


class Ladder(StandInTest):
    def setUp(self):
        super().setUp()
        self.make_set()
        words = ("plan", self.set, "--model", "nano", "--config", self.config, "--batch-size", 2, "--json")
        self.plan = lambda *flags: json.loads(self.cocodet(*words, "--threads", 1, *flags).stdout)

    def needs(self, *flags):
        return {rung["name"]: rung["device_bytes"] for rung in self.plan(*flags)["rungs"]}

    def test_rungs_come_in_order_and_auto_ends_on_the_cpu(self):
        needs = self.needs()
        for name in (
            "recompute some",
            "recompute all, bfloat16",
            "recompute all, bfloat16, micro-batches of 1",
        ):
            self.assertEqual(self.plan("--device-memory", needs[name])["rung"], name)
        done = self.train("--device-memory", "200M", "--json")
        self.assertEqual((json.loads(done.stdout)["device"], self.seen["touched"]), ("cpu", []))
        self.assertIn("much slower", done.stderr)

    def test_recomputed_micro_batches_follow_the_cpu(self):
        name, flags = "recompute all, micro-batches of 1", ("--precision", "float32", "--lr", 0)
        self.assertIn(name, self.train(*flags, "--device-memory", self.needs(*flags)[name], steps=2).stderr)
        self.assertEqual(self.seen["graphs_instantiated"], 3)  # with the self-check's and the report's
        self.assert_same_steps(self.log(), self.cpu_log_on(name), 1e-3)

    def cpu_log_on(self, name):
        planned = next(r["planned_bytes"] for r in self.plan("--device", "cpu")["rungs"] if r["name"] == name)
        flags = ("--device", "cpu", "--lr", 0, "--memory-budget", planned)
        self.assertIn(name, self.train(*flags, folder="cpu", steps=2).stderr)
        return self.log("cpu")

    @needs_mpi
    def test_two_ranks_update_the_weights_as_one_process_does(self):
        """Ranks on one GPU take the first step through MPI, and ranks on two the second through NCCL."""
        self.write_json("config.json", {"pipeline": CROP, **PLAIN_SGD})
        self.train("--device", "cpu", "--lr", 0, folder="start")
        self.train("--device", "cpu", folder="cpu", steps=2)
        for steps, cards, by_nccl in ((1, CARD, False), (2, f"{CARD},{CARD}", True)):
            done = self.train("--resume", "--batch-size", 1, steps=steps, ranks=2, cards=cards)
            self.assertEqual("stand-in NCCL: rank 1 of 2" in done.stderr, by_nccl)
        self.assert_same_steps(self.log(), self.log("cpu"), 1e-3)
        assert_same_update(self, *(self.dir / each for each in ("start", "cpu", "run")))
