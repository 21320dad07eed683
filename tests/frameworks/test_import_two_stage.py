"""import-config on the two-stage detectors: the stock configs, and those as users change them."""

import json
import shlex

import numpy as np
from PIL import Image

from binding.common import Converting
from cocoprep.convert import mmconfig
from cocoprep.convert.architectures import DEFAULT_SETTINGS
from frameworks.common import CONFIGS, ROTATED_CONFIGS, TWO_STAGE_CONFIGS, narrow_changes
from harness import SHARED, needs_cocodet, needs_shared, read_json, read_log

FINE_TUNED = {"frozen_stages": 1, "norm_eval": True}
NARROW = FINE_TUNED | {"base_channels": 8, "neck_channels": 16, "rpn_channels": 24, "fc_channels": 32}
SMALL_PIPELINE = """
train_dataloader = dict(dataset=dict(
    data_root='set', ann_file='train.json', data_prefix=dict(img='images'), pipeline=[]))
"""
OLD_DATA = """
data = dict(samples_per_gpu=2, train={dataset})
optimizer = dict(type='SGD', lr=0.001)
runner = dict(type='EpochBasedRunner', max_epochs=12)
"""
NORMALIZE = {"type": "Normalize", "mean": [120, 115, 100], "std": [58, 57, 57], "to_rgb": True}


def without(section, *keys):
    return {key: value for key, value in section.items() if key not in keys}


class TwoStageConfigs(Converting):
    def setUp(self):
        super().setUp()
        self.set = self.synth(2, 6, "96x64")

    def run_on(self, text, status=0):
        (self.dir / "mine.py").write_text(text)
        self.notes = self.convert("import-config", "mine.py", "-o", "ours.json", status=status).stderr
        lines = self.notes.splitlines()
        self.listed = [line.split()[2] for line in lines if line.startswith("not carried: model")]
        return None if status else read_json(self.dir / "ours.json")

    def changed(self, family, model, more="", status=0):
        return self.run_on(f"_base_ = '{TWO_STAGE_CONFIGS[family]}'\nmodel = {model}\n{more}", status)

    def first_losses(self):
        """With the command that the import printed."""
        words = shlex.split(self.notes.split("to train: cocodet ")[1])
        self.call(*words, "--steps", 1, "--threads", 1, tool="cocodet")
        (line,) = read_log(self.dir / "run/log.jsonl")
        return {key: value for key, value in line.items() if "loss" in key}

    def test_the_stock_models_are_ours_without_a_setting(self):
        for family in TWO_STAGE_CONFIGS:
            with self.subTest(family):
                ours = self.changed(family, {})
                stated = {"semantic_classes": 183} if family == "htc" else {}
                self.assertEqual(
                    ours["model"], {"type": f"{family}-r50", "pretrained": True} | FINE_TUNED | stated
                )
                self.assertEqual(self.listed, [])
                self.assertNotIn("left out", self.notes)
        nms = {"type": "nms", "iou_threshold": 0.1}
        self.assertEqual(ours["test"], {"score_thr": 0.05, "max_per_img": 2000, "nms": nms})
        self.assertIn("cocodet train data/split_ss_dota/trainval --images", self.notes)
        ours = self.run_on(f"_base_ = '{CONFIGS}/htc/htc-without-semantic_r50_fpn_1x_coco.py'")
        self.assertEqual((ours["model"]["semantic_head"], self.listed), (False, []))

    @needs_cocodet
    def test_every_setting_of_mask_rcnn_is_carried_and_trains(self):
        model = narrow_changes("mask-rcnn", classes=5)
        smooth = {"type": "SmoothL1Loss", "beta": 0.5, "loss_weight": 2}
        model["rpn_head"] |= {
            "anchor_generator": {"scales": [2, 4], "ratios": [1]},
            "loss_cls": {"loss_weight": 3},
            "loss_bbox": smooth,
        }
        model["roi_head"]["bbox_head"] |= {
            "bbox_coder": {"target_stds": [0.2, 0.2, 0.3, 0.3]},
            "reg_class_agnostic": True,
            "loss_cls": {"loss_weight": 4},
            "loss_bbox": smooth | {"beta": 0.25, "loss_weight": 5},
        }
        model["roi_head"]["mask_head"] |= {"num_convs": 2, "loss_mask": {"loss_weight": 6}}
        for extractor in ("bbox_roi_extractor", "mask_roi_extractor"):
            model["roi_head"][extractor]["finest_scale"] = 20
        of_rpn = {"pos_iou_thr": 0.6, "neg_iou_thr": 0.2, "min_pos_iou": 0.1}
        of_rois = {"pos_iou_thr": 0.55, "neg_iou_thr": 0.4, "min_pos_iou": 0, "match_low_quality": False}
        nms = {"nms": {"iou_threshold": 0.75}}
        model["train_cfg"] = {
            "rpn": {"assigner": of_rpn, "sampler": {"num": 64, "pos_fraction": 0.4}, "allowed_border": 8},
            "rpn_proposal": {"nms_pre": 90, "max_per_img": 80, **nms},
            "rcnn": {"assigner": of_rois, "sampler": {"num": 32, "pos_fraction": 0.5}},
        }
        model["test_cfg"] = {"rpn": {"nms_pre": 70, "max_per_img": 60, **nms}, "rcnn": {"max_per_img": 400}}
        ours = self.changed("mask-rcnn", model, SMALL_PIPELINE)
        expected = NARROW | of_rois | {f"rpn_{key}": value for key, value in of_rpn.items()}
        expected |= {"scales": [2, 4], "ratios": [1], "rpn_samples": 64, "rpn_pos_fraction": 0.4}
        expected |= {"loss_rpn_cls_weight": 3, "rpn_smooth_l1_beta": 0.5, "loss_rpn_bbox_weight": 2}
        expected |= {"allowed_border": 8, "rpn_nms_iou": 0.75, "train_nms_pre": 90, "train_proposals": 80}
        expected |= {"test_nms_pre": 70, "test_proposals": 60, "roi_samples": 32, "pos_fraction": 0.5}
        expected |= {"finest_scale": 20, "target_stds": [0.2, 0.2, 0.3, 0.3], "reg_class_agnostic": True}
        expected |= {"loss_cls_weight": 4, "smooth_l1_beta": 0.25, "loss_bbox_weight": 5}
        expected |= {"mask_convs": 2, "mask_channels": 16, "loss_mask_weight": 6}
        self.assertCountEqual(expected, DEFAULT_SETTINGS["mask-rcnn"])
        self.assertEqual(ours["model"], expected | {"type": "mask-rcnn-r18"})
        self.assertEqual((ours["test"]["max_per_img"], self.listed), (400, []))
        self.assertGreater(self.first_losses()["loss_mask"], 0)

    def test_a_list_of_heads_replaces_the_stock_one_so_mmdetections_defaults_count(self):
        def with_heads(classes):
            heads = [{"type": "Shared2FCBBoxHead", "num_classes": classes}] * 3
            return self.changed("cascade-mask-rcnn", {"roi_head": {"bbox_head": heads}})["model"]

        self.assertEqual(with_heads(1)["target_stds"], [0.1, 0.1, 0.2, 0.2] * 3)
        self.assertEqual(self.listed, [])
        self.assertNotIn("reg_class_agnostic", with_heads(2))
        self.assertEqual(self.listed, [f"model.roi_head.bbox_head.{n}.reg_class_agnostic" for n in range(3)])

    def test_what_cannot_be_carried_is_listed(self):
        stage = "_base_.model.train_cfg.rcnn"
        changes = {
            "neck": {"type": "PAFPN"},
            "rpn_head": {"num_convs": 2, "loss_bbox": {"type": "GIoULoss"}},
            "roi_head": {
                "interleaved": False,
                "stage_loss_weights": [1, 1, 1],
                "semantic_fusion": ["mask"],
                "mask_roi_extractor": {"roi_layer": {"output_size": 28}},
                "semantic_head": {"num_convs": 2},
            },
            "test_cfg": {
                "rpn": {"nms_pre": -1, "min_bbox_size": 4},
                "rcnn": {"nms": {"class_agnostic": True}},
            },
        }
        more = f"{stage}[1].sampler.num = 256\n{stage}[2].sampler.type = 'OHEMSampler'\n"
        ours = self.changed("htc", changes, f"{more}{stage}[2].assigner.pos_iou_thr = 0.8")["model"]
        expected = """neck rpn_head.num_convs rpn_head.loss_bbox roi_head.interleaved roi_head.semantic_fusion
            roi_head.mask_roi_extractor.roi_layer.output_size roi_head.semantic_head.num_convs
            train_cfg.rcnn.1.sampler.num train_cfg.rcnn.2.sampler test_cfg.rpn.nms_pre
            test_cfg.rpn.min_bbox_size test_cfg.rcnn.nms.class_agnostic"""
        self.assertCountEqual(self.listed, [f"model.{path}" for path in expected.split()])
        self.assertEqual(ours["stage_loss_weights"], [1, 1, 1])
        self.assertEqual((ours["pos_iou_thr"], ours["neg_iou_thr"]), ([0.5, 0.6, 0.8], [0.5, 0.6, 0.7]))
        self.changed("oriented-rcnn", {"roi_head": {"bbox_head": {"bbox_coder": {"angle_version": "oc"}}}})
        self.assertEqual(self.listed, ["model.roi_head.bbox_head.bbox_coder.angle_version"])

    def test_other_detectors_and_wrong_strides_are_named(self):
        self.assertNotIn("model", self.changed("mask-rcnn", {"roi_head": {"mask_head": None}}))
        self.assertIn("not this MaskRCNN", self.notes)
        self.changed(
            "mask-rcnn", {"rpn_head": {"anchor_generator": {"strides": [2, 4, 8, 16, 32]}}}, status=1
        )
        self.assertRegex(self.notes, r"mine.py: model.rpn_head.*write strides=\[4, 8, 16, 32, 64\]")

    def narrow_model(self, family):
        """The whole section, as 2.x has it."""
        text = f"_base_ = '{TWO_STAGE_CONFIGS[family]}'\nmodel = {narrow_changes(family, classes=5)}"
        (self.dir / "narrow.py").write_text(text)
        model = json.dumps(mmconfig.read(self.dir / "narrow.py")["model"]).replace("mmdet.", "")
        return without(json.loads(model), "data_preprocessor")

    @needs_cocodet
    @needs_shared
    def test_an_early_2x_htc_trains_on_its_maps(self):
        model = self.narrow_model("htc")
        semantic = without(model["roi_head"]["semantic_head"], "loss_seg", "seg_scale_factor")
        model["roi_head"]["semantic_head"] = semantic | {
            "num_classes": 9,
            "ignore_label": 255,
            "loss_weight": 2,
        }
        model["roi_head"]["bbox_roi_extractor"]["roi_layer"] = {
            "type": "RoIAlign",
            "out_size": 7,
            "sample_num": 0,
        }
        proposals = {"nms_across_levels": False, "nms_pre": 90, "nms_post": 50, "max_num": 50, "nms_thr": 0.6}
        train_cfg = model.pop("train_cfg") | {"rpn_proposal": proposals}
        test_cfg = {"rpn": proposals, "rcnn": {"nms": {"type": "nms", "iou_thr": 0.4}, "max_per_img": 300}}
        del model["test_cfg"]
        *steps, bundle, collect = read_json(SHARED / "configs/cells-v2.json")["pipeline"]
        steps[1]["with_seg"] = True
        steps[2]["img_scale"] = [[64, 96], [80, 120]]
        pipeline = [*steps, {"type": "SegRescale", "scale_factor": 1 / 8}, bundle, collect]
        places = {"ann_file": "set/train.json", "img_prefix": "set/images", "seg_prefix": "set/maps"}
        data = OLD_DATA.format(dataset={"type": "CocoDataset", **places, "pipeline": pipeline})
        ours = self.run_on(f"model = {model}\ntrain_cfg = {train_cfg}\ntest_cfg = {test_cfg}\n{data}")
        expected = {"semantic_classes": 9, "loss_semantic_weight": 2, "mask_channels": 16, "rpn_nms_iou": 0.6}
        expected |= {"train_nms_pre": 90, "train_proposals": 50, "test_nms_pre": 90, "test_proposals": 50}
        self.assertEqual(ours["model"], NARROW | expected | {"type": "htc-r18"})
        self.assertEqual(
            (ours["pipeline"], ours["test"]["nms"]["iou_threshold"], self.listed), (pipeline, 0.4, [])
        )
        (self.dir / "set/maps").mkdir()
        for image in (self.dir / "set/images").iterdir():
            Image.fromarray(np.full((64, 96), 255, np.uint8)).save(self.dir / f"set/maps/{image.stem}.png")
        losses = self.first_losses()
        self.assertEqual(losses["loss_semantic_seg"], 0)  # maps derived from the instances would give one
        self.assertGreater(losses["s2.loss_mask"], 0)

    @needs_cocodet
    def test_mmrotate_0x_trains_from_its_folders(self):
        self.call("convert", self.set, "-o", "dota", "--to", "dota")
        (self.dir / "dota/labelTxt").rename(self.dir / "dota/annfiles")
        model = self.narrow_model("oriented-rcnn") | {"type": "OrientedRCNN"}
        rpn, roi_head = model["rpn_head"], model["roi_head"]
        rpn["version"] = rpn["bbox_coder"]["angle_range"] = rpn["bbox_coder"].pop("angle_version")
        head = without(roi_head["bbox_head"], "predict_box_type") | {"type": "RotatedShared2FCBBoxHead"}
        head["bbox_coder"].update(
            type="DeltaXYWHAOBBoxCoder", angle_range=head["bbox_coder"].pop("angle_version")
        )
        roi_head.update(type="OrientedStandardRoIHead", bbox_head=head)
        del model["train_cfg"]["rpn"]["assigner"]["iou_calculator"]
        model["train_cfg"]["rcnn"]["sampler"]["type"] = "RRandomSampler"
        model["test_cfg"]["rcnn"]["nms"] = {"iou_thr": 0.2}
        turning = {"rotate_ratio": 0.4, "angles_range": 90, "auto_bound": False, "version": "le90"}
        pipeline = [
            {"type": "RResize", "img_scale": [128, 128]},
            {"type": "RRandomFlip", "flip_ratio": 0.5, "version": "le90"},
            {"type": "PolyRandomRotate", **turning},
            NORMALIZE,
        ]
        dataset = {"type": "DOTADataset", "ann_file": "dota/annfiles/", "img_prefix": "dota/images/"}
        ours = self.run_on(f"model = {model}\n{OLD_DATA.format(dataset=dataset | {'pipeline': pipeline})}")
        self.assertEqual((ours["model"], self.listed), (NARROW | {"type": "oriented-rcnn-r18"}, []))
        self.assertEqual([step["type"] for step in ours["pipeline"][:2]], ["Resize", "RandomFlip"])
        self.assertEqual(ours["pipeline"][2], {"type": "RandomRotate", "prob": 0.4, "angle_range": 90})
        self.assertEqual(ours["test"]["nms"], {"type": "nms", "iou_threshold": 0.2})
        self.assertIn("difficult objects are ignore regions", self.notes)
        self.assertGreater(self.first_losses()["loss_bbox"], 0)

    def test_dotas_labels_keep_their_numbers_and_another_folder_is_named(self):
        datasets = ROTATED_CONFIGS / "_base_/datasets"
        text = (
            f"_base_ = '{datasets / 'dota_ms.py'}'\ntrain_dataloader = dict(dataset=dict(ann_file='mine/'))"
        )
        ours = self.run_on(text)
        (labels,) = [step["rect_obj_labels"] for step in ours["pipeline"] if step["type"] == "RandomRotate"]
        self.assertEqual([ours["classes"][label] for label in labels], ["storage-tank", "roundabout"])
        self.assertIn("rename or link data/split_ms_dota/mine/", self.notes)
        self.run_on(f"_base_ = '{datasets / 'dota_coco.py'}'")
        self.assertNotIn("left out", self.notes)
