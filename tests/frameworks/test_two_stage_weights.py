"""The weights of the two-stage detectors, to the running MMDetection and MMRotate and back."""

import json

import cv2
import numpy as np
import torch
from mmdet.apis import inference_detector, init_detector
from mmdet.registry import MODELS
from mmengine import Config
from mmengine.registry import init_default_scope
from pycocotools import mask as rle

import cocoprep
from cocoprep.convert.files import read_safetensors, write_safetensors
from frameworks.common import NO_VALIDATION, TWO_STAGE_CONFIGS, RunnerTest, narrow_changes, rescale
from frameworks.random_weights import livened
from harness import needs_cocodet, read_json
from peer_extras import import_extra

BOXES = {"frozen_stages": 1, "norm_eval": True, "base_channels": 8, "neck_channels": 16, "rpn_channels": 24}
BOXES |= {"fc_channels": 32, "scales": [2, 5], "ratios": [0.4, 1], "finest_scale": 12, "roi_samples": 16}
BOXES |= {"test_nms_pre": 40, "test_proposals": 50, "rpn_nms_iou": 0.6, "smooth_l1_beta": 0.3}
MASKS = BOXES | {"mask_convs": 2, "mask_channels": 16}
UNSCALED = [{"type": "Resize", "scale_factor": 1.0}]
WIDTH, HEIGHT = 160, 96
COMPARED = 10


@needs_cocodet
class Crossing(RunnerTest):
    def setUp(self):
        super().setUp()
        self.addCleanup(init_default_scope, "mmdet")
        self.set = self.synth(2, 6, f"{WIDTH}x{HEIGHT}")
        self.image = self.dir / "set/images/000001.jpg"

    def run_from(self, annotations, config, *flags):
        config = {"pipeline": [], "schedule": {"steps": 1, "batch_size": 2, "calibrate": False}} | config
        words = ("train", annotations, "--config", self.write_json("config.json", config), *flags)
        self.call(*words, "--work-dir", "run", "--threads", 1, tool="cocodet")
        return read_safetensors(self.dir / "run/last.safetensors")

    def started(self, name, settings):
        tensors, metadata = self.run_from(self.set, {"model": settings}, "--model", name)
        with open(self.dir / "ours.safetensors", "wb") as file:
            write_safetensors(file, livened(tensors), metadata | {"test_pipeline": json.dumps(UNSCALED)})
        return self.dir / "ours.safetensors"

    def assert_same_predictions(self, config, checkpoint, weights):
        model = init_detector(str(config), str(checkpoint), device="cpu", palette="random")
        model.load_state_dict(torch.load(checkpoint, weights_only=False)["state_dict"], strict=True)
        theirs = inference_detector(model, str(self.image)).pred_instances[:COMPARED]
        ours = cocoprep.predict(weights, self.image, exact=True, threads=1)[:COMPARED]
        self.assertEqual(len(theirs), COMPARED)
        self.assertGreater(theirs.scores[0] - theirs.scores[-1], 1e-3)
        np.testing.assert_allclose([each["score"] for each in ours], theirs.scores, atol=1e-4)
        metadata = read_safetensors(weights)[1]
        names = dict(zip(map(int, json.loads(metadata["class_ids"])), json.loads(metadata["classes"])))
        their_names = [model.dataset_meta["classes"][label] for label in theirs.labels]
        self.assertEqual([names[each["category_id"]] for each in ours], their_names)
        if "masks" not in theirs:
            np.testing.assert_allclose([each["rbox"] for each in ours], theirs.bboxes, atol=0.02)
            return
        boxes = np.array([each["bbox"] for each in ours])
        np.testing.assert_allclose(
            np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]), theirs.bboxes, atol=0.02
        )
        masks = rle.decode([each["segmentation"] for each in ours]).transpose(2, 0, 1)
        self.assertLess((masks != theirs.masks.numpy()).sum(), 2e-3 * masks.sum())

    def assert_crosses(self, name, settings, *flags):
        weights = self.started(name, settings)
        self.convert("export-weights", weights, "-o", "out.pth", *flags)
        self.assert_same_predictions(self.dir / "out.py", self.dir / "out.pth", weights)
        notes = self.convert("import-weights", "out.pth", "-o", "back.safetensors").stderr
        self.assertNotIn("not carried", notes)
        self.assert_same_predictions(self.dir / "out.py", self.dir / "out.pth", self.dir / "back.safetensors")
        done = self.convert("import-config", "out.py")
        self.assertNotIn("not carried: model", done.stderr)
        return json.loads(done.stdout)["model"]

    def assert_comes_back_from_a_runner(self, config):
        """The exported config trains as it is, but for its paths and sizes."""
        config.update(NO_VALIDATION, load_from=str(self.dir / "out.pth"))
        tested = Config.fromfile(self.dir / "out.py").test_dataloader
        config.update(test_cfg={}, test_dataloader=tested, test_evaluator=[])
        (losses,) = self.train(config).losses
        self.convert("import-weights", "work/epoch_1.pth", "-o", "theirs.safetensors")
        checkpoint = self.dir / "work/epoch_1.pth"
        self.assert_same_predictions(self.dir / "config.py", checkpoint, self.dir / "theirs.safetensors")
        return losses

    def reordered(self):
        """The flags for a file with the categories reversed, and a placeholder that has a class's name."""
        content = read_json(self.set)
        content["categories"].reverse()
        content["categories"].insert(0, {"id": 0, "name": content["categories"][1]["name"]})
        return "--annotations", self.write_json("reordered.json", content)

    def test_mask_rcnn_with_its_classes_in_another_order(self):
        settings = MASKS | {"mask_channels": 8, "target_stds": [0.1, 0.2, 0.3, 0.4], "neg_iou_thr": 0.3}
        stated = self.assert_crosses("mask-rcnn-r18", settings, *self.reordered())
        self.assertEqual(stated, settings | {"type": "mask-rcnn-r18"})

    def test_a_cascade_with_its_classes_in_another_order(self):
        settings = MASKS | {"pos_iou_thr": [0.4, 0.5, 0.6], "stage_loss_weights": [1, 1, 0.5]}
        stated = self.assert_crosses("cascade-mask-rcnn-r18", settings, *self.reordered())
        self.assertEqual(stated, settings | {"type": "cascade-mask-rcnn-r18"})

    def test_htc_without_its_semantic_head(self):
        settings = MASKS | {"semantic_head": False}
        self.assertEqual(self.assert_crosses("htc-r18", settings), settings | {"type": "htc-r18"})

    def test_htc_and_a_runners_checkpoint_of_it(self):
        self.assertEqual(self.assert_crosses("htc-r18", MASKS)["semantic_classes"], 6)
        (self.dir / "set/maps").mkdir()
        for image in (self.dir / "set/images").iterdir():
            cv2.imwrite(str(self.dir / f"set/maps/{image.stem}.png"), np.ones((HEIGHT, WIDTH), np.uint8))
        config = self.config(self.dir / "out.py", self.set, {1333: WIDTH, 800: HEIGHT})
        config.model.roi_head.semantic_head.num_classes = 6
        config.train_dataloader.dataset.data_prefix.seg = "maps"
        self.assertGreater(self.assert_comes_back_from_a_runner(config)["loss_semantic_seg"], 0)

    def test_oriented_rcnn_and_a_runners_checkpoint_of_it(self):
        import_extra("mmrotate.utils").register_all_modules()
        settings = BOXES | {"reg_class_agnostic": False}
        stated = self.assert_crosses("oriented-rcnn-r18", settings)
        self.assertEqual(stated, settings | {"type": "oriented-rcnn-r18"})
        self.call("convert", self.set, "-o", "dota", "--to", "dota")
        for image in list((self.dir / "dota/images").iterdir()):
            cv2.imwrite(str(image.with_suffix(".png")), cv2.imread(str(image)))
        config = Config.fromfile(self.dir / "out.py")
        config.update(work_dir=str(self.dir / "work"), log_level="WARNING", randomness={"seed": 1})
        config.train_cfg.max_epochs = config.default_hooks.checkpoint.interval = 1
        config.visualizer.name = self.dir.name
        config.train_dataloader.update(num_workers=0, persistent_workers=False)
        dataset = config.train_dataloader.dataset
        dataset.update(
            data_root=str(self.dir / "dota"), ann_file="labelTxt", data_prefix={"img_path": "images"}
        )
        rescale(dataset.pipeline, {1024: WIDTH})
        self.assertGreater(self.assert_comes_back_from_a_runner(config)["loss_bbox"], 0)

    def save_stock(self, family, classes, changes=None, with_config=True):
        """A narrow model from MMDetection's own config, with its own random weights."""
        config = Config.fromfile(TWO_STAGE_CONFIGS[family])
        config.merge_from_dict({"model": narrow_changes(family, len(classes))})
        config.merge_from_dict(changes or {})
        init_default_scope(config.default_scope)
        state = MODELS.build(config.model).state_dict()
        meta = {"dataset_meta": {"classes": classes}, "cfg": config.pretty_text if with_config else None}
        torch.save({"meta": meta, "state_dict": state}, self.dir / "in.pth")
        notes = self.convert("import-weights", "in.pth").stderr
        return notes, read_safetensors(self.dir / "in.safetensors")[0]

    def test_a_run_on_other_classes_keeps_all_but_the_classes_layers(self):
        import_extra("mmrotate.utils").register_all_modules()
        stages = [f"roi_head.{head}.{n}" for head in ("bbox_head", "mask_head") for n in range(3)]
        cascade = [f"{stage}.{'fc_cls' if 'bbox' in stage else 'conv_logits'}" for stage in stages]
        for family, expected in {
            "mask-rcnn": [
                "roi_head.bbox_head.fc_cls",
                "roi_head.bbox_head.fc_reg",
                "roi_head.mask_head.conv_logits",
            ],
            "htc": [*cascade, "roi_head.semantic_head.conv_logits"],
            "oriented-rcnn": ["roi_head.bbox_head.fc_cls"],
        }.items():
            with self.subTest(family):
                notes, given = self.save_stock(family, ["plane", "ship"])
                self.assertIn(f"{family}-r18", notes)
                self.assertNotIn("not carried", notes)
                self.assertEqual("--scale 1" in notes, family == "oriented-rcnn")
                self.assertEqual("annotation file's order" in notes, family != "oriented-rcnn")
                config = {"model": {"roi_samples": 16}, "optimizer": {"type": "SGD", "lr": 1e-9}}
                trained, _ = self.run_from(self.set, config, "--load-from", "in.safetensors")
                (self.dir / "run").rename(self.dir / family)
                self.assertCountEqual(trained, given)
                fresh = [
                    name.removesuffix(".weight")
                    for name, tensor in trained.items()
                    if name.endswith(".weight")
                    and not (
                        tensor.shape == given[name].shape and np.allclose(tensor, given[name], atol=1e-5)
                    )
                ]
                self.assertCountEqual(fresh, expected)

    def test_weights_that_would_predict_otherwise_are_not_passed_off_as_ours(self):
        for changes, with_config, reason in [
            ({"model.roi_head.bbox_roi_extractor.roi_layer.aligned": False}, True, "roi_layer.aligned"),
            ({"model.roi_head.mask_head.norm_cfg": {"type": "BN"}}, False, ""),
        ]:
            notes, tensors = self.save_stock("mask-rcnn", ["cell"], changes, with_config)
            self.assertRegex(notes, f"(?s){reason}.*--load-from alone")
            self.assertEqual({name.split(".")[0] for name in tensors}, {"backbone"})
        notes, _ = self.save_stock("mask-rcnn", ["cell"], with_config=False)
        self.assertRegex(notes, "(?s)taken for the stock ones.*in.safetensors: mask-rcnn-r18")
