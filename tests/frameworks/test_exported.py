"""Weights that cocodet has trained, in MMDetection's own tools, with the stock head and with ours."""

import pickle
import runpy
import sys
from unittest import mock

import numpy as np
import torch
from mmdet.apis import DetInferencer
from mmdet.models import RTMDetInsSepBNHead
from mmdet.registry import MODELS
from pycocotools import mask as rle

import cocoprep
from frameworks.common import CONFIGS, RunnerTest
from harness import needs_cocodet, read_json

AP, AP50 = 0, 1  # among COCO's twelve figures
NEW_IDS = {1: 7, 2: 2, 3: 9, 4: 5, 5: 3}
OUR_HEAD = """
custom_imports = dict(imports=["cocoprep.mmdet"])
model = dict(bbox_head=dict(type="BoundedRTMDetInsHead"))
"""


def decoded(masks):
    return rle.decode(list(masks)).transpose(2, 0, 1).astype(bool)


@needs_cocodet
class Exported(RunnerTest):
    """One run with the windowed loss, on a file whose categories are not by ascending id."""

    @classmethod
    def setUpClass(cls):
        maker = cls.class_fixture()
        content = read_json(maker.synth(4, 6, "96x96"))
        for category in content["categories"]:
            category["id"] = NEW_IDS[category["id"]]
        for annotation in content["annotations"]:
            annotation["category_id"] = NEW_IDS[annotation["category_id"]]
        cls.set = maker.write_json("set/train.json", content)
        cls.image = maker.dir / "set/images/000001.jpg"
        config = {"pipeline": [], "mask_loss": "window", "schedule": {"steps": 150}}
        words = ("train", cls.set, "--model", "nano", "--config", maker.write_json("config.json", config))
        maker.call(*words, "--work-dir", "run", tool="cocodet")
        cls.weights = maker.dir / "run/last.safetensors"
        cls.figures = maker.report("eval", cls.weights, cls.set, tool="cocodet")

    def setUp(self):
        super().setUp()
        # The exported config replaces the stock head in the registry, which other tests use.
        self.addCleanup(MODELS.register_module, "RTMDetInsSepBNHead", True, RTMDetInsSepBNHead)
        self.notes = self.convert("export-weights", self.weights, "-o", "out.pth").stderr
        text = (self.dir / "out.py").read_text()
        for old, new in [
            ("data/coco/", f"{self.set.parent}/"),
            ("annotations/instances_val2017.json", "train.json"),
            ("val2017/", "images/"),
            ("num_workers=2,\n    persistent_workers=True", "num_workers=0"),
            ('name="visualizer"', f'name="{self.dir.name}"'),  # MMEngine keeps visualizers by name
        ]:
            self.assertIn(old, text)
            text = text.replace(old, new)
        (self.dir / "out.py").write_text(text)
        (self.dir / "bounded.py").write_text(f"_base_ = 'out.py'{OUR_HEAD}")

    def run_test_tool(self, config, *flags):
        """The figures of MMDetection's tools/test.py."""
        work = self.dir / f"work-{config}"
        words = ["test.py", self.dir / config, self.dir / "out.pth", "--work-dir", work, *flags]
        with mock.patch.object(sys, "argv", [*map(str, words), "--cfg-options", "log_level=ERROR"]):
            runpy.run_path(str(CONFIGS.parent / "tools/test.py"), run_name="__main__")
        (path,) = work.glob("*/2*.json")
        return read_json(path)

    def assert_cocodets_figures(self, figures):
        for kind in ("bbox", "segm"):
            self.assertGreater(self.figures[kind][AP50], 0.7)
            self.assertAlmostEqual(figures[f"coco/{kind}_mAP"], self.figures[kind][AP], delta=0.005)

    def assert_cocodets_masks(self, masks):
        ours = decoded(
            each["segmentation"] for each in cocoprep.predict(self.weights, self.image, exact=True)
        )
        self.assertLess((ours != decoded(masks)).sum(), 2e-3 * ours.sum())

    def test_the_config_alone_gives_cocodets_ap(self):
        self.assertIn("cut to their boxes", self.notes)
        self.assert_cocodets_figures(self.run_test_tool("out.py"))

    def test_the_pth_alone_gives_cocodets_masks(self):
        inferencer = DetInferencer(weights=str(self.dir / "out.pth"), device="cpu", show_progress=False)
        self.assert_cocodets_masks(inferencer(str(self.image))["predictions"][0]["masks"])
        inferencer.model.bbox_head.test_cfg.crop_masks = False
        with self.assertRaises(AssertionError):
            self.assert_cocodets_masks(inferencer(str(self.image))["predictions"][0]["masks"])

    def test_a_checkpoint_that_names_its_classes_in_another_order_comes_back_right(self):
        checkpoint = torch.load(self.dir / "out.pth")
        names = sorted(checkpoint["meta"]["dataset_meta"]["classes"])
        checkpoint["meta"] = {"dataset_meta": {"classes": names}, "cfg": checkpoint["meta"]["cfg"]}
        torch.save(checkpoint, self.dir / "theirs.pth")
        self.convert("import-weights", "theirs.pth", "--annotations", self.set)
        figures = self.report("eval", "theirs.safetensors", self.set, tool="cocodet")
        for kind in ("bbox", "segm"):
            self.assertAlmostEqual(figures[kind][AP], self.figures[kind][AP], delta=1e-6)

    def test_our_head_serves_show_dir_and_out(self):
        flags = ("--show-dir", self.dir / "shown", "--out", self.dir / "results.pkl")
        self.assert_cocodets_figures(self.run_test_tool("bounded.py", *flags))
        self.assertEqual(len(list((self.dir / "shown").iterdir())), 4)
        saved = (self.dir / "results.pkl").read_bytes()
        self.assertNotIn(b"cocoprep.mmdet", saved)
        self.assert_cocodets_masks(pickle.loads(saved)[0]["pred_instances"]["masks"])

    def test_our_head_serves_the_inferencer_and_is_drawn_as_the_stock_one(self):
        pictures = []
        for config in ("out.py", "bounded.py"):
            inferencer = DetInferencer(
                str(self.dir / config), str(self.dir / "out.pth"), device="cpu", show_progress=False
            )
            np.random.seed(0)  # for the jitter of the colours
            result = inferencer(str(self.image), out_dir=str(self.dir / "shown"), no_save_pred=False)
            self.assert_cocodets_masks(read_json(self.dir / "shown/preds/000001.json")["masks"])
            pictures.append(result["visualization"][0])
        np.testing.assert_array_equal(*pictures)
        nothing = inferencer(str(self.image), pred_score_thr=1, return_vis=True)["visualization"][0]
        self.assertGreater((nothing != pictures[0]).mean(), 0.1)
