"""Whole runs and predictions of small two-stage detectors on the stand-in, against the CPU."""

import json

from checkpoints import read_floats
from cuda.common import FULL, ROOMY, TURING
from cuda.families import FLOAT32, STEPS, FamilyOnStandIn
from harness import needs_mpi

BOXES = {
    **{"base_channels": 8, "neck_channels": 8, "rpn_channels": 8, "fc_channels": 16, "norm_eval": True},
    **{"scales": 4, "rpn_samples": 32, "roi_samples": 8, "train_proposals": 20, "test_proposals": 20},
    **{"train_nms_pre": 30, "test_nms_pre": 30},
}
MASKS = BOXES | {"mask_channels": 8, "mask_convs": 1}
MASK_RCNN = MASKS | {"type": "mask-rcnn-r18"}
CASCADE = MASKS | {"type": "cascade-mask-rcnn-r18"}
HTC = MASKS | {"type": "htc-r18"}
ORIENTED = BOXES | {"type": "oriented-rcnn-r18"}


class TwoStage(FamilyOnStandIn):
    parts = ("backbone.", "neck.", "rpn_head.", "roi_head.")

    def test_htc_trains_and_predicts_as_on_the_cpu(self):
        self.train_on_the_cpu(HTC)
        self.train(*FLOAT32, steps=STEPS)
        self.assertGreaterEqual(self.seen["graph_launches"], STEPS - 1)  # a wait would fail the capture
        self.assert_follows_the_cpu(1e-3)
        self.assert_predictions_agree()

    def test_an_oriented_model_keeps_to_its_own_gpu(self):
        gpus = ",".join([FULL] * 6 + [ROOMY])
        self.train_on_the_cpu(ORIENTED)
        self.train(*FLOAT32, "--device", "cuda:6", steps=STEPS, gpus=gpus)
        self.assertEqual(self.seen["touched"], [6])
        self.assert_follows_the_cpu(1e-3)
        self.assert_predictions_agree("cuda:6", "--draw", "pictures", gpus=gpus)
        self.assertEqual(self.seen["touched"], [6])
        self.assertTrue(list((self.dir / "pictures").iterdir()))

    def test_a_cascade_in_half_precision_repeats_in_any_order_of_threads(self):
        self.write_config(CASCADE)
        for order in ("forward", "reverse"):
            done = self.train("--amp", "--json", folder=order, steps=2, order=order, gpus=TURING)
        self.assertEqual(json.loads(done.stdout)["precision"], "float16")
        self.assertEqual(self.log("forward"), self.log("reverse"))
        self.assertEqual(
            *(read_floats(self.dir / order / "last.safetensors") for order in ("forward", "reverse"))
        )

    def test_recomputing_changes_no_bit(self):
        self.write_config(HTC, [{"type": "Resize", "scale": [288, 192], "keep_ratio": True}])
        plan = json.loads(self.cocodet("plan", *self.train_words(1)[1:], "--json").stdout)
        self.train(folder="kept")
        done = self.train("--device-memory", plan["rungs"][2]["device_bytes"], "--json")
        self.assertNotEqual(json.loads(done.stdout)["rung"], plan["rungs"][0]["name"])
        self.assertEqual(self.log(), self.log("kept"))

    @needs_mpi
    def test_two_ranks_of_mask_rcnn_share_the_normalisers(self):
        self.check_two_ranks(MASK_RCNN)

    def test_a_sample_that_the_backward_pass_of_roi_align_misses_is_caught(self):
        tool = self.plant(
            "roi_align.cu", "SAMPLE_REACH * (fabsf(grid.cosine) + fabsf(grid.sine))", "SAMPLE_REACH"
        )
        errors = self.selftest("--only", "RoIAlign, rotated", tool=tool, status=1, gpus=TURING).stderr
        self.assertIn("in float32: gradient of input 1: off by", errors)
        self.assertNotIn("output: off by", errors)
