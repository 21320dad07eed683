"""Whole runs and predictions of a family's small models on the stand-in, against the CPU."""

from checkpoints import PLAIN_SGD, change_error, read_floats
from cuda.common import StandInTest
from harness import CROP, read_json

FLOAT32 = ("--precision", "float32")
STEPS = 3  # one runs directly, one is captured and one is replayed


class FamilyOnStandIn(StandInTest):
    parts = ()  # the starts of the names of tensors, whose changes are compared apart

    def setUp(self):
        super().setUp()
        self.make_set()

    def train_words(self, steps):
        return "train", self.set, "--config", self.config, "--batch-size", 2, "--steps", steps

    def write_config(self, model, pipeline=CROP):
        optimizer = PLAIN_SGD["optimizer"] | {"lr": 0.01}
        self.write_json(
            "config.json", {"pipeline": pipeline, "model": model, **PLAIN_SGD, "optimizer": optimizer}
        )

    def train_on_the_cpu(self, model, pipeline=CROP, steps=STEPS):
        self.write_config(model, pipeline)
        self.train("--device", "cpu", "--lr", 0, folder="start")
        self.train("--device", "cpu", folder="cpu", steps=steps)

    def assert_follows_the_cpu(self, tolerance):
        self.assert_same_steps(self.log(), self.log("cpu"), tolerance)
        start, wanted, found = (
            read_floats(self.dir / folder / "last.safetensors") for folder in ("start", "cpu", "run")
        )
        for part in self.parts:
            names = [name for name in start if name.startswith(part) and ".running_" not in name]
            self.assertLess(change_error(start, wanted, found, names), 10 * tolerance, part)

    def check_two_ranks(self, model):
        self.train_on_the_cpu(model, steps=2)
        said = self.train(*FLOAT32, "--batch-size", 1, steps=2, ranks=2, own_gpus=1).stderr
        self.assertIn("NCCL", said)
        self.assert_follows_the_cpu(1e-3)

    def predict(self, device, *flags, **settings):
        flags += ("--device", device, *FLOAT32, "--score-thr", 0, "--max-dets", 10, "-o", "results.json")
        self.cocodet("predict", "cpu/last.safetensors", self.set.with_name("val.json"), *flags, **settings)
        return read_json(self.dir / "results.json")

    def assert_predictions_agree(self, device="cuda:0", *flags, **settings):
        wanted = self.predict("cpu")
        self.assertGreater(len(wanted), 5)
        for ours, theirs in zip(self.predict(device, *flags, **settings), wanted, strict=True):
            self.assertEqual(ours["category_id"], theirs["category_id"])
            self.assertAlmostEqual(ours["score"], theirs["score"], delta=1e-4)
            self.assertEqual(ours.get("segmentation"), theirs.get("segmentation"))
            for key in ("bbox", "rbox"):
                for own, other in zip(ours.get(key, ()), theirs.get(key, ()), strict=True):
                    self.assertAlmostEqual(own, other, delta=0.02)
