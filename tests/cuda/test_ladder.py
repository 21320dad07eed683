"""The ladder and several ranks, on the stand-in."""

import json

from checkpoints import PLAIN_SGD, assert_same_update
from cuda.common import StandInTest
from harness import CROP, needs_mpi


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
        self.assertGreater(self.seen["overlapped_upload_bytes"], 3 * 3 * 64 * 64)  # all but the first image
        self.assert_same_steps(self.log(), self.cpu_log_on(name), 1e-3)

    def test_the_plan_takes_the_measured_context(self):
        budget = self.needs()["keep activations"]
        estimated = self.plan()["device_runtime_bytes"]
        done = self.train("--device-memory", budget, "--json", context=69)
        report = json.loads(done.stdout)
        self.assertIn("context is larger than was estimated", done.stderr)
        self.assertEqual(report["device_runtime_bytes"], estimated + (1 << 20))
        self.assertLess(report["peak_device_bytes"], report["device_bytes"])
        self.assertLessEqual(report["device_bytes"], budget)

    def cpu_log_on(self, name):
        planned = next(r["planned_bytes"] for r in self.plan("--device", "cpu")["rungs"] if r["name"] == name)
        flags = ("--device", "cpu", "--lr", 0, "--memory-budget", planned)
        self.assertIn(name, self.train(*flags, folder="cpu", steps=2).stderr)
        return self.log("cpu")

    @needs_mpi
    def test_two_ranks_update_the_weights_as_one_process_does(self):
        """Ranks on one GPU take the first step through MPI. For the second each sees a GPU of its own as
        cuda:0, so they use NCCL, and sum buckets of gradients on a second stream."""
        self.write_json("config.json", {"pipeline": CROP, **PLAIN_SGD})
        self.train("--device", "cpu", "--lr", 0, folder="start")
        self.train("--device", "cpu", folder="cpu", steps=2)
        flags = ("--resume", "--batch-size", 1, "--precision", "float32")
        self.assertNotIn("NCCL", self.train(*flags, steps=1, ranks=2).stderr)
        said = self.train(*flags, steps=2, ranks=2, own_gpus=1).stderr
        self.assertEqual(said.count("NCCL: destroyed after 4 sums beside the first stream"), 2, said)
        self.assert_same_steps(self.log(), self.log("cpu"), 1e-3)
        assert_same_update(self, *(self.dir / each for each in ("start", "cpu", "run")))
