"""What the tests of each family of detectors share."""

import json
import os
import unittest

from checkpoints import PLAIN_SGD, assert_same_update, read_weights
from harness import TOOL_THREADS, ToolTest, needs_mpi, read_json, read_log

FLIP = [{"type": "RandomFlip", "prob": 0.5}]


def needs_ranks(test):
    under_tsan = os.environ.get("SANITIZE") == "thread"
    return needs_mpi(unittest.skipIf(under_tsan, "Open MPI's own threads are not instrumented")(test))


class FamilyTest(ToolTest):
    """A subclass has `usual_model`, and `small_settings(model)`."""

    def setUp(self):
        super().setUp()
        self.set = self.synth(4, 8, "96x64")

    def words(self, model=None, settings=None, **config):
        model = model or self.usual_model
        section = {"type": model, **self.small_settings(model), **(settings or {})}
        config = {"pipeline": FLIP, "model": section, **config}
        return (self.set, "--config", self.write_json("config.json", config), *TOOL_THREADS)

    def train(self, folder, *flags, status=0, ranks=1, **config):
        words = ("train", *self.words(**config), "--work-dir", folder, *flags)
        return self.call(*words, tool="cocodet", status=status, ranks=ranks)

    def data_of(self, folder):
        return read_weights(self.dir / folder / "last.safetensors")[1]

    def first_line(self, folder):
        return read_log(self.dir / folder / "log.jsonl")[0]

    def check_resuming(self, model):
        flat = {"warmup": 0, "cosine_from": 1, "ema": False, "calibrate": False}
        self.train("whole", "--steps", 3, model=model, schedule=flat)
        self.train("parts", "--steps", 1, model=model, schedule=flat)
        self.call("train", "--work-dir", "parts", "--resume", "--steps", 3, tool="cocodet")
        self.assertEqual(self.data_of("parts"), self.data_of("whole"))

    def check_recomputing(self, model, settings):
        plan = self.report("plan", *self.words(model, settings), tool="cocodet")
        results = {}
        for rung in plan["rungs"][:3]:
            flags = ("--steps", 2, "--memory-budget", rung["planned_bytes"], "--json")
            report = json.loads(self.train("run", *flags, model=model, settings=settings).stdout)
            self.assertLessEqual(report["peak_rss_bytes"], rung["planned_bytes"])
            results[report["rung"]] = self.data_of("run")
        self.assertIn("recompute all", results)
        self.assertIn("keep activations", results)
        self.assertEqual(len(set(results.values())), 1)

    def check_flat_plan(self, model):
        plans = []
        for instances in (5, 300):
            self.set = self.synth(2, instances, "256x256", f"{model}-{instances}")
            plans.append(self.report("plan", *self.words(model, test={"nms_pre": 1000}), tool="cocodet"))
        for part in ("activation_bytes", "workspace_bytes"):
            self.assertEqual(*(plan[part] for plan in plans))

    def check_two_ranks(self, model, settings=None):
        config = {"model": model, "settings": settings, **PLAIN_SGD}
        self.train("start", "--steps", 1, "--lr", 0, **config)
        self.train("one", "--steps", 2, "--batch-size", 4, **config)
        self.train("two", "--steps", 2, "--batch-size", 2, "--threads", 1, ranks=2, **config)
        self.assert_same_steps(*(read_log(self.dir / run / "log.jsonl") for run in ("two", "one")), 5e-3)
        assert_same_update(self, *(self.dir / run for run in ("start", "one", "two")))

    def with_crowds(self, width):
        """A copy of the set in which that much of each image, from the left, is an ignore region."""
        content = read_json(self.set)
        crowd = {"bbox": [0, 0, width, 64], "iscrowd": 1, "category_id": content["categories"][0]["id"]}
        crowds = [crowd | {"id": 900 + each["id"], "image_id": each["id"]} for each in content["images"]]
        own = [each for each in content["annotations"] if not each.get("iscrowd")]
        return self.write_json("set/crowds.json", content | {"annotations": own + crowds * bool(width)})

    def check_refusals(self, *cases):
        for config, message in cases:
            with self.subTest(message):
                said = self.train("run", status=(1, 2), **config).stderr
                self.assertIn(message, said)
                self.assertIn("config.json", said)
