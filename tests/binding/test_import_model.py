"""import-config on the model section and the step schedules, without MMDetection."""

import json
import shlex

from binding.common import Converting
from harness import needs_cocodet, read_log

# As 2.x has it, but for the narrow neck and head.
BASE = """
model = dict(
    type='RetinaNet',
    backbone=dict(
        type='ResNet', depth=18, num_stages=4, out_indices=(0, 1, 2, 3), frozen_stages=1, norm_eval=True,
        norm_cfg=dict(type='BN', requires_grad=True), style='pytorch'),
    neck=dict(
        type='FPN', in_channels=[64, 128, 256, 512], out_channels=16, start_level=1,
        add_extra_convs='on_input', num_outs=5),
    bbox_head=dict(
        type='RetinaHead', num_classes=5, in_channels=16, stacked_convs=1, feat_channels=8,
        anchor_generator=dict(
            type='AnchorGenerator', octave_base_scale=4, scales_per_octave=3, ratios=[0.5, 1.0, 2.0],
            strides=[8, 16, 32, 64, 128]),
        bbox_coder=dict(type='DeltaXYWHBBoxCoder', target_means=[0.] * 4, target_stds=[1.] * 4),
        loss_cls=dict(type='FocalLoss', use_sigmoid=True, gamma=2.0, alpha=0.25, loss_weight=1.0),
        loss_bbox=dict(type='L1Loss', loss_weight=1.0)),
    train_cfg=dict(
        assigner=dict(
            type='MaxIoUAssigner', pos_iou_thr=0.5, neg_iou_thr=0.4, min_pos_iou=0, ignore_iof_thr=-1),
        allowed_border=-1, pos_weight=-1, debug=False),
    test_cfg=dict(nms_pre=1000, min_bbox_size=0, nms=dict(type='nms', iou_threshold=0.5), max_per_img=100))
pipeline = [dict(type='Normalize', mean=[103.53, 116.28, 123.675], std=[1, 1, 1], to_rgb=False)]
data = dict(samples_per_gpu=2, train=dict(
    type='CocoDataset', ann_file='set/train.json', img_prefix='set/images', pipeline=pipeline))
optimizer = dict(type='SGD', lr=0.0001)
runner = dict(type='EpochBasedRunner', max_epochs=12)
"""
NARROW = {"frozen_stages": 1, "norm_eval": True, "neck_channels": 16, "stacked_convs": 1, "feat_channels": 8}
BIFPN = {"type": "BiFPN", "num_layers": 8, "weight_method": "fast_attn", "act_cfg": "silu", "epsilon": 0.0001}


class ModelSection(Converting):
    def setUp(self):
        super().setUp()
        self.synth(4, 3, "64x48")
        (self.dir / "base.py").write_text(BASE)

    def run_on(self, text, status=0):
        (self.dir / "mine.py").write_text(f"_base_ = 'base.py'\n{text}")
        self.notes = self.convert("import-config", "mine.py", "-o", "ours.json", status=status).stderr
        return None if status else json.loads((self.dir / "ours.json").read_text())

    def imported(self, **model):
        return self.run_on(f"model = {model}")

    def assert_carried(self, expected, **model):
        self.assertEqual(self.imported(**model)["model"], NARROW | expected)
        self.assertNotIn("not carried: model", self.notes)

    def train(self, *flags):
        """With the command that the import printed."""
        self.call(*shlex.split(self.notes.split("to train: cocodet ")[1]), *flags, tool="cocodet")

    @needs_cocodet
    def test_every_setting_is_carried_and_trains(self):
        anchors = {"scales": [3, 5], "ratios": [2], "strides": [4, 8, 16, 32, 64]}
        head = {
            "anchor_generator": {"_delete_": True, "type": "AnchorGenerator", **anchors},
            "bbox_coder": {"target_stds": [0.1, 0.1, 0.2, 0.2]},
            "loss_cls": {"gamma": 1.5, "alpha": 0.4, "loss_weight": 2},
            "loss_bbox": {"type": "SmoothL1Loss", "beta": 0.11, "loss_weight": 3},
        }
        assigner = {"pos_iou_thr": 0.6, "neg_iou_thr": 0.3, "min_pos_iou": 0.1, "match_low_quality": False}
        expected = {
            "type": "retinanet-r18",
            "frozen_stages": -1,
            "norm_eval": False,
            "start_level": 0,
            "add_extra_convs": "on_output",
            "scales": [3, 5],
            "ratios": [2],
            "target_stds": [0.1, 0.1, 0.2, 0.2],
            "focal_gamma": 1.5,
            "focal_alpha": 0.4,
            "loss_cls_weight": 2,
            "smooth_l1_beta": 0.11,
            "loss_bbox_weight": 3,
            **assigner,
        }
        self.assert_carried(
            expected,
            backbone={"frozen_stages": -1, "norm_eval": False, "norm_cfg": {"type": "SyncBN"}},
            neck={"start_level": 0, "add_extra_convs": True, "extra_convs_on_inputs": False},
            bbox_head=head,
            train_cfg={"assigner": assigner},
        )
        self.train("--steps", 1)

    def test_a_bifpn_in_the_words_of_several_repositories(self):
        expected = {"type": "retinanet-bifpn-r18", "bifpn_layers": 8}
        self.assert_carried(expected, neck=BIFPN | {"strides": [4, 8, 16, 32]})
        self.assert_carried(expected, neck={"type": "BIFPN", "stack": 8, "activation": {"type": "Swish"}})
        alone = {"_delete_": True, "in_channels": [128, 256, 512], "out_channels": 16, "strides": [8, 16, 32]}
        self.assert_carried(expected, neck=BIFPN | alone, backbone={"out_indices": (1, 2, 3)})

    def test_strides_that_contradict_the_backbone_are_refused_with_the_right_ones(self):
        for model, expected in [
            (
                {"neck": BIFPN | {"strides": [8, 16, 32, 64]}},
                r"neck.strides is \[8, 16, 32, 64\].*start_level of 1.*write strides=\[4, 8, 16, 32\]",
            ),
            (
                {"backbone": {"out_indices": (1, 2, 3)}},
                r"anchor_generator.strides.*write strides=\[16, 32, 64, 128, 256\].*start_level=0",
            ),
            (
                {"bbox_head": {"anchor_generator": {"strides": [8, 16, 32]}}},
                r"write strides=\[8, 16, 32, 64, 128\].*num_outs=3",
            ),
            ({"neck": {"start_level": 4}}, "start_level is 4.*from 0 to 3"),
        ]:
            self.run_on(f"model = {model}", status=1)
            self.assertRegex(self.notes, f"mine.py: .*{expected}")
            self.assertFalse((self.dir / "ours.json").exists())

    def test_what_cannot_be_carried_is_listed(self):
        ours = self.imported(
            backbone={
                "style": "caffe",
                "dcn": {"type": "DCNv2"},
                "plugins": [{}],
                "norm_cfg": {"type": "GN"},
            },
            neck={"add_extra_convs": False, "an_argument_of_a_fork": 3},
            bbox_head={
                "loss_bbox": {"type": "GIoULoss", "loss_weight": 2},
                "anchor_generator": {"center_offset": 0.5},
            },
            train_cfg={"assigner": {"neg_iou_thr": (0.1, 0.4)}, "allowed_border": 0},
            test_cfg={"nms": {"type": "soft_nms", "min_score": 0.05}, "nms_pre": -1, "score_thr": 0},
        )
        listed = [
            line.split()[2] for line in self.notes.splitlines() if line.startswith("not carried: model")
        ]
        expected = """backbone.style backbone.dcn backbone.plugins backbone.norm_cfg neck.add_extra_convs
            neck.an_argument_of_a_fork bbox_head.loss_bbox bbox_head.anchor_generator.center_offset
            train_cfg.assigner.neg_iou_thr train_cfg.allowed_border test_cfg.nms.min_score test_cfg.nms_pre"""
        self.assertCountEqual(listed, [f"model.{path}" for path in expected.split()])
        self.assertEqual(ours["model"], NARROW | {"type": "retinanet-r18"})
        soft = {"type": "soft_nms", "iou_threshold": 0.5}
        self.assertEqual(ours["test"], {"score_thr": 0, "max_per_img": 100, "nms": soft})

    def test_another_backbone_keeps_the_pipeline_alone(self):
        self.assertNotIn("model", self.imported(backbone={"depth": 152}))
        self.assertIn("not this RetinaNet on this ResNet", self.notes)

    def test_imagenet_weights_become_timms_with_their_normalisation(self):
        started = {"init_cfg": {"type": "Pretrained", "checkpoint": "open-mmlab://detectron/resnet18_caffe"}}
        for model in ({"pretrained": "torchvision://resnet18"}, {"backbone": started}):
            ours = self.imported(**model)
            self.assertIs(ours["model"]["pretrained"], True)
            self.assertEqual(ours["pipeline"][0]["std"], [58.395, 57.12, 57.375])
            self.assertIs(ours["pipeline"][0]["to_rgb"], True)
            self.assertRegex(self.notes, "(?s)timm's ImageNet weights.*the normalisation")
        ours = self.imported(pretrained="mine.pth")
        self.assertNotIn("pretrained", ours["model"])
        self.assertEqual(ours["pipeline"][0]["std"], [1, 1, 1])
        self.assertIn("mine.pth: convert them", self.notes)

    def test_early_2x_has_the_assigner_beside_the_model(self):
        ours = self.run_on(
            "model = dict(train_cfg=None, test_cfg=None)\n"
            "train_cfg = dict(assigner=dict(type='MaxIoUAssigner', pos_iou_thr=0.7))\n"
            "test_cfg = dict(nms=dict(type='nms', iou_thr=0.3))"
        )
        self.assertEqual(ours["model"]["pos_iou_thr"], 0.7)
        self.assertEqual(ours["test"]["nms"]["iou_threshold"], 0.3)
        self.assertEqual(ours["schedule"]["epochs"], 12)

    @needs_cocodet
    def test_a_step_policy_gives_mmcvs_rates(self):
        for step, drops, preset in [([8, 11], [8, 11], "1x"), (5, [5, 10], None)]:
            policy = {
                "policy": "step",
                "step": step,
                "warmup": "linear",
                "warmup_iters": 5,
                "warmup_ratio": 0.2,
            }
            self.assertEqual(self.run_on(f"lr_config = {policy}")["schedule"].get("preset"), preset)
            self.assertNotIn("learning rate", self.notes)
            self.train()
            rates = [line["lr"] for line in read_log(self.dir / "run/log.jsonl")]
            self.assertEqual(len(rates), 24)
            for done, rate in enumerate(rates):
                regular = 0.0001 * 0.1 ** sum(done // 2 >= epoch for epoch in drops)
                shortfall = max(1 - done / 5, 0) * (1 - 0.2)
                self.assertAlmostEqual(rate / (regular * (1 - shortfall)), 1, delta=1e-6, msg=done)
