"""MMDetection's own Runner and configs, fed by our loader."""

import math
import shutil

import numpy as np
import torch
from mmdet.datasets import CocoDataset
from mmengine.runner import Runner

from cocoprep.mmdet import LimitInstances
from frameworks.common import CONFIGS, NO_VALIDATION, NUCLEI, TINY, RunnerTest, documented_lines, rescale
from harness import needs_shared, read_json
from peers import mmdet_dataset

SIZES = {640: 96, 1280: 192, 1333: 160, 800: 128}
LOAD = [{"type": "LoadImageFromFile"}, {"type": "LoadAnnotations", "with_mask": True}]


@needs_shared
class Training(RunnerTest):
    def setUp(self):
        super().setUp()
        self.set = self.subset(NUCLEI, 4)

    def assert_trained(self, seen, steps, loss):
        self.assertEqual(len(seen.losses), steps)
        self.assertTrue(
            all(math.isfinite(each["loss"]) and each[loss] > 0 for each in seen.losses), seen.losses
        )

    def log(self):
        return "".join(path.read_text() for path in (self.dir / "work").glob("*/*.log"))

    def rtmdet(self):
        config = self.config(TINY, self.set, SIZES)
        config.custom_hooks[1].switch_epoch = 2
        rescale(config.custom_hooks[1].switch_pipeline, {640: 128})
        return config

    def test_rtmdet_goes_through_the_switch_and_a_resume(self):
        config = self.rtmdet()
        config.update(NO_VALIDATION)
        config.train_dataloader.dataset.pipeline.insert(-1, {"type": "LimitInstances", "max_instances": 30})
        config.train_cfg.max_epochs = 3
        whole = self.train(config)
        self.assert_trained(whole, 6, "loss_mask")
        self.assertEqual([batch[0][1] for batch in whole.batches], [(3, 96, 96)] * 4 + [(3, 128, 128)] * 2)
        self.assertEqual(max(sample[3] for batch in whole.batches[:4] for sample in batch), 30)
        self.assertIn("would be trained as background", self.log())

        config.update(resume=True, load_from=str(shutil.copy(self.dir / "work" / "epoch_1.pth", self.dir)))
        self.assertEqual(self.train(config).batches, whole.batches[2:])

    def test_the_bounded_head_trains_and_validates_and_an_iter_loop_resumes(self):
        config = self.rtmdet()
        config.merge_from_dict({"model": documented_lines()["model"]})
        config.model.test_cfg.update(score_thr=0, max_per_img=5)
        config.train_dataloader.dataset.pipeline.insert(-1, {"type": "LimitInstances", "max_instances": 9})
        config.train_cfg = {"type": "CocoprepIterLoop", "max_iters": 5, "val_interval": 5}
        config.update(custom_hooks=[], param_scheduler=None)
        config.default_hooks.checkpoint.update(by_epoch=False, interval=3)
        whole = self.train(config)
        self.assert_trained(whole, 5, "loss_mask")
        self.assertIn("val/coco/segm_mAP", whole.runner.message_hub.log_scalars)
        self.assertNotIn("as background", self.log())
        config.update(NO_VALIDATION, resume=True, load_from=str(self.dir / "work" / "iter_3.pth"))
        self.assertEqual(self.train(config).batches, whole.batches[3:])

    def test_retinanet_and_htc_take_steps(self):
        for stock, loss in (
            ("retinanet/retinanet_r18_fpn_1x_coco.py", "loss_bbox"),
            ("htc/htc_r50_fpn_1x_coco.py", "loss_semantic_seg"),
        ):
            with self.subTest(stock):
                config = self.config(CONFIGS / stock, self.set, SIZES)
                config.update(NO_VALIDATION)
                config.default_hooks.checkpoint = None
                if "htc" in stock:
                    config.model.roi_head.semantic_head.num_classes = 2
                    config.model.train_cfg.rpn.sampler.num = 64
                    for stage in config.model.train_cfg.rcnn:
                        stage.sampler.num = 8
                self.assert_trained(self.train(config), 2, loss)

    def test_samples_are_mmdetections_own(self):
        """With categories out of order, and one that the config leaves out."""
        content = read_json(self.set)
        content["categories"] = [{"id": number, "name": f"class {number}"} for number in (7, 2, 5)]
        for number, annotation in enumerate(content["annotations"]):
            annotation["category_id"] = (7, 2, 5)[number % 3]
        config = self.config(TINY, self.write_json("subset.json", content), SIZES)
        steps = [*LOAD, {"type": "RandomFlip", "prob": 1.0}, {"type": "PackDetInputs"}]
        config.train_dataloader.dataset.update(pipeline=steps, metainfo={"classes": ("class 2", "class 7")})
        config.update(NO_VALIDATION, custom_hooks=[])
        config.train_dataloader.sampler.shuffle = False
        config.train_cfg.max_epochs = config.model.bbox_head.num_classes = 2
        config.model.data_preprocessor.pad_mask = True
        with self.assertWarnsRegex(UserWarning, "class"):
            batch = next(iter(Runner.from_cfg(config).train_dataloader))
        theirs = CocoDataset(
            **{key: value for key, value in config.train_dataloader.dataset.items() if key != "type"}
        )
        for number, (image, sample) in enumerate(zip(batch["inputs"], batch["data_samples"])):
            expected = theirs[number]
            self.assertTrue(torch.equal(image, expected["inputs"]))
            expected = expected["data_samples"]
            self.assertEqual(sample.gt_instances.labels.tolist(), expected.gt_instances.labels.tolist())
            np.testing.assert_allclose(
                sample.gt_instances.bboxes, expected.gt_instances.bboxes.tensor, atol=1e-3
            )
            np.testing.assert_array_equal(
                sample.gt_instances[1:].masks.to_ndarray(), expected.gt_instances.masks.masks[1:]
            )
            for key in ("img_id", "ori_shape", "img_shape", "flip", "flip_direction"):
                self.assertEqual(sample.get(key), expected.get(key))

    def test_limit_instances_is_an_ordinary_transform(self):
        whole = mmdet_dataset(self.set, LOAD)[0]
        areas, total = whole["gt_masks"].areas, len(whole["gt_masks"])
        for strategy in ("random", "largest", "balanced", "nearest"):
            for dropped in ("ignore", "erase", "background"):
                step = {
                    "type": "LimitInstances",
                    "max_instances": 5,
                    "strategy": strategy,
                    "dropped": dropped,
                }
                limited = mmdet_dataset(self.set, [*LOAD, step])[0]
                kept = limited["gt_masks"][np.flatnonzero(~limited["gt_ignore_flags"])]
                self.assertEqual(
                    (len(kept), len(limited["gt_bboxes"])), (5, total if dropped == "ignore" else 5)
                )
                others = whole["gt_masks"].masks.any(0) & ~kept.masks.any(0)
                np.testing.assert_array_equal(
                    limited["img"], np.where(others[..., None] & (dropped == "erase"), 114, whole["img"])
                )
                if strategy == "largest":
                    self.assertEqual(sorted(kept.areas), sorted(areas)[-5:])
        self.assertRaisesRegex(ValueError, "CocoprepEpochLoop", LimitInstances(5, dropped="box"), whole)
