"""The weights of the models on a ResNet, to the running MMDetection and back."""

import json

import numpy as np
import torch
from mmdet.apis import inference_detector, init_detector
from mmdet.registry import MODELS
from mmengine import Config
from pycocotools import mask as rle

import cocoprep
from cocoprep.convert.architectures import RESNET_BLOCKS, RETINANET_BIFPN, Architecture
from cocoprep.convert.files import read_safetensors, write_safetensors
from cocoprep.convert.mmdet_sections import mmdet_section
from cocoprep.convert.recognition import recognize_detector
from frameworks.common import CONFIGS, NO_VALIDATION, RunnerTest
from frameworks.random_weights import livened
from harness import needs_cocodet, read_json
from peers import stock_model

NARROW = {"base_channels": 8, "neck_channels": 16, "feat_channels": 24, "stacked_convs": 2}
ANCHORS = {"scales": [1, 2.5], "ratios": [0.4, 1, 3], "target_stds": [0.1, 0.2, 0.3, 0.4]}
UNSCALED = [{"type": "Resize", "scale_factor": 1.0}]


@needs_cocodet
class Crossing(RunnerTest):
    def setUp(self):
        super().setUp()
        self.set = self.synth(2, 6, "160x96")
        self.image = self.dir / "set/images/000001.jpg"

    def started(self, name, settings):
        config = {
            "pipeline": [],
            "model": settings,
            "schedule": {"steps": 1, "batch_size": 2, "calibrate": False},
        }
        words = ("train", self.set, "--model", name, "--config", self.write_json("config.json", config))
        self.call(*words, "--work-dir", "run", "--threads", 1, tool="cocodet")
        tensors, metadata = read_safetensors(self.dir / "run/last.safetensors")
        with open(self.dir / "ours.safetensors", "wb") as file:
            write_safetensors(file, livened(tensors), metadata | {"test_pipeline": json.dumps(UNSCALED)})
        return self.dir / "ours.safetensors"

    def assert_same_predictions(self, config, checkpoint, weights):
        options = {"model.test_cfg.score_thr": 0}
        model = init_detector(
            str(config), str(checkpoint), device="cpu", palette="random", cfg_options=options
        )
        self.assertCountEqual(model.state_dict(), read_safetensors(weights)[0])
        theirs = inference_detector(model, str(self.image)).pred_instances[:10]
        ours = cocoprep.predict(weights, self.image, score_thr=0, exact=True, threads=1)[:10]
        self.assertGreater(theirs.scores[0] - theirs.scores[-1], 1e-3)
        np.testing.assert_allclose([each["score"] for each in ours], theirs.scores, atol=1e-4)
        boxes = np.array([each["bbox"] for each in ours])
        boxes[:, 2:] += boxes[:, :2]
        np.testing.assert_allclose(boxes, theirs.bboxes.clamp(max=torch.tensor([160, 96] * 2)), atol=0.02)
        names = {each["id"]: each["name"] for each in read_json(self.set)["categories"]}
        their_names = [model.dataset_meta["classes"][label] for label in theirs.labels]
        self.assertEqual([names[each["category_id"]] for each in ours], their_names)
        return ours, theirs

    def assert_crosses(self, weights, *flags):
        self.convert("export-weights", weights, "-o", "out.pth", *flags)
        pair = self.assert_same_predictions(self.dir / "out.py", self.dir / "out.pth", weights)
        notes = self.convert("import-weights", "out.pth", "-o", "back.safetensors").stderr
        self.assertNotIn("not carried", notes)
        self.assert_same_predictions(self.dir / "out.py", self.dir / "out.pth", self.dir / "back.safetensors")
        return pair

    def test_an_fpn_with_its_settings_and_its_classes_in_another_order(self):
        settings = NARROW | ANCHORS | {"add_extra_convs": "on_output", "frozen_stages": 2, "norm_eval": True}
        settings |= {"smooth_l1_beta": 0.2, "focal_alpha": 0.4, "neg_iou_thr": 0.3}
        content = read_json(self.set)
        content["categories"].reverse()
        weights = self.started("retinanet-r18", settings)
        self.assert_crosses(weights, "--annotations", self.write_json("reversed.json", content))
        self.assertEqual(
            json.loads(read_safetensors(self.dir / "back.safetensors")[1]["model_settings"]), settings
        )
        self.assertNotIn("cocoprep", (self.dir / "out.py").read_text())
        self.convert("import-config", "out.py", "-o", "again.json")
        self.assertEqual(read_json(self.dir / "again.json")["model"], settings | {"type": "retinanet-r18"})
        self.convert("export-weights", "run/resume.safetensors")

    def test_a_bifpn_and_a_runners_checkpoint_of_it(self):
        self.assert_crosses(
            self.started("retinanet-bifpn-r18", NARROW | {"bifpn_layers": 2, "octave_base_scale": 1})
        )
        self.assertEqual(Config.fromfile(self.dir / "out.py").custom_imports.imports, ["cocoprep.mmdet"])
        config = self.config(self.dir / "out.py", self.set, {1333: 160, 800: 96})
        config.update(NO_VALIDATION, load_from=str(self.dir / "out.pth"))
        tested = Config.fromfile(self.dir / "out.py").test_dataloader
        config.update(test_cfg={}, test_dataloader=tested, test_evaluator=[])
        config.model.data_preprocessor.update(mean=[120, 110, 100], bgr_to_rgb=False)
        config.model.bbox_head.anchor_generator.ratios = [0.3, 1, 1.5]
        self.train(config)
        self.convert("import-weights", "work/epoch_1.pth", "-o", "theirs.safetensors")
        checkpoint = self.dir / "work/epoch_1.pth"
        self.assert_same_predictions(self.dir / "config.py", checkpoint, self.dir / "theirs.safetensors")

    def test_rtmdet_ins(self):
        config = {"pipeline": [], "model": {"base_channels": 8}, "schedule": {"steps": 60, "batch_size": 2}}
        words = ("train", self.set, "--model", "r18", "--config", self.write_json("config.json", config))
        self.call(*words, "--work-dir", "run", tool="cocodet")
        ours, theirs = self.assert_crosses(self.dir / "run/last.safetensors")
        masks = rle.decode([each["segmentation"] for each in ours]).transpose(2, 0, 1)
        self.assertLess((masks != theirs.masks.numpy()).sum(), 2e-3 * masks.sum())

    def test_each_resnet_is_told_from_mmdetections_tensors(self):
        for size in RESNET_BLOCKS:
            model = Architecture(RETINANET_BIFPN, size, NARROW | {"bifpn_layers": 1})
            section = Config(mmdet_section(model))
            section.bbox_head.num_classes = 1
            with torch.device("meta"):
                state = MODELS.build(section.to_dict() | {"_scope_": "mmdet"}).state_dict()
            self.assertEqual(recognize_detector(state), model)

    def save_stock(self, change):
        """A narrow RetinaNet, with its config under the key that 2.x has."""
        model = stock_model("retinanet/retinanet_r18_fpn_1x_coco.py")
        model.backbone.base_channels = 8
        model.neck.update(in_channels=[8, 16, 32, 64], out_channels=8)
        model.bbox_head.update(in_channels=8, feat_channels=8, num_classes=1)
        config = Config({"model": model})
        config.merge_from_dict(change)
        meta = {"CLASSES": ["cell"], "config": config.pretty_text}
        torch.save({"meta": meta, "state_dict": MODELS.build(config.model).state_dict()}, self.dir / "in.pth")

    def test_a_2x_checkpoint_has_its_normalisation_in_the_pipeline(self):
        normalization = {"mean": [1, 2, 3], "std": [4, 5, 6], "to_rgb": False}
        inner = [
            {"type": "Resize"},
            {"type": "Normalize", **normalization},
            {"type": "Pad", "size": (96, 160)},
        ]
        steps = [{"type": "MultiScaleFlipAug", "img_scale": (160, 96), "transforms": inner}]
        self.save_stock({"model.data_preprocessor": None, "data.val.pipeline": steps})
        self.convert("import-weights", "in.pth")
        metadata = read_safetensors(self.dir / "in.safetensors")[1]
        self.assertEqual(json.loads(metadata["normalization"]), normalization)
        self.assertEqual(json.loads(metadata["test_pipeline"])[-1]["size"], [160, 96])
        self.assertEqual(cocoprep.Model(self.dir / "in.safetensors").classes, ("cell",))

    def test_weights_that_would_predict_otherwise_are_not_passed_off_as_ours(self):
        self.save_stock({"model.neck.relu_before_extra_convs": True})
        notes = self.convert("import-weights", "in.pth").stderr
        self.assertRegex(notes, "(?s)relu_before_extra_convs.*--load-from alone")
        tensors = read_safetensors(self.dir / "in.safetensors")[0]
        self.assertEqual({name.split(".")[0] for name in tensors}, {"backbone"})
        self.save_stock({"model.backbone.strides": (1, 2, 2, 1)})
        self.assertRegex(
            self.convert("import-weights", "in.pth", status=1).stderr, "in.pth: model.backbone.strides"
        )

    def test_rtmdets_strides_must_be_its_backbones(self):
        base = CONFIGS / "rtmdet/rtmdet-ins_s_8xb32-300e_coco.py"
        text = f"_base_ = '{base}'\nmodel = dict(backbone=dict(frozen_stages=2))"
        (self.dir / "mine.py").write_text(text)
        done = self.convert("import-config", "mine.py")
        self.assertEqual(json.loads(done.stdout)["model"], {"type": "rtmdet-ins-s", "frozen_stages": 2})
        self.assertNotIn("not carried: model", done.stderr)
        (self.dir / "mine.py").write_text(
            f"{text}\nmodel['bbox_head'] = dict(anchor_generator=dict(strides=[4, 8, 16]))"
        )
        self.assertIn("write strides=[8, 16, 32]", self.convert("import-config", "mine.py", status=1).stderr)
