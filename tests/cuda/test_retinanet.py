"""Whole runs and predictions of small RetinaNets on the stand-in, against the CPU."""

import json

from cuda.common import TURING
from cuda.families import FLOAT32, STEPS, FamilyOnStandIn
from harness import needs_mpi

SMALL = {"base_channels": 8, "neck_channels": 16, "feat_channels": 16, "stacked_convs": 1}
BIFPN = {"type": "retinanet-bifpn-r18", "bifpn_layers": 2, **SMALL}
FINE_TUNED = {"type": "retinanet-r18", "frozen_stages": 1, "norm_eval": True, **SMALL}
# At 64x64 the top levels' norms would have two values each, and would magnify every rounding.
ENLARGED = [{"type": "Resize", "scale": [192, 128], "keep_ratio": True}]


class RetinaNet(FamilyOnStandIn):
    parts = ("backbone.", "neck.", "bbox_head.")

    def test_a_bifpn_trains_and_predicts_as_on_the_cpu(self):
        self.train_on_the_cpu(BIFPN, ENLARGED)
        self.train(*FLOAT32, steps=STEPS)
        self.assertGreaterEqual(self.seen["graph_launches"], STEPS - 1)
        self.assert_follows_the_cpu(1e-3)
        self.assert_predictions_agree()

    def test_a_fine_tuned_model_trains_and_predicts_as_on_the_cpu(self):
        self.train_on_the_cpu(FINE_TUNED)
        self.train(*FLOAT32, steps=STEPS)
        self.assert_follows_the_cpu(1e-3)
        self.assert_predictions_agree()

    def test_fine_tuning_with_amp_follows_the_cpu(self):
        self.train_on_the_cpu(FINE_TUNED)
        report = json.loads(self.train("--amp", "--json", steps=STEPS, gpus=TURING).stdout)
        self.assertEqual(report["precision"], "float16")
        self.assert_follows_the_cpu(1e-2)

    @needs_mpi
    def test_two_ranks_share_the_normaliser(self):
        self.check_two_ranks(FINE_TUNED)
