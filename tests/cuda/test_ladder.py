"""The ladder and several ranks, on the stand-in."""

import json

from cuda.common import StandInTest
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
    def test_two_ranks_take_the_step_of_one_process(self):
        self.train("--device", "cpu", "--lr", 0, folder="cpu")
        for cards, by_nccl in ((CARD, False), (f"{CARD},{CARD}", True)):
            done = self.train("--lr", 0, "--batch-size", 1, ranks=2, cards=cards)
            self.assertEqual("stand-in NCCL: rank 1 of 2" in done.stderr, by_nccl)
            self.assert_same_steps(self.log(), self.log("cpu"), 1e-3)
