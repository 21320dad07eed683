"""import-config, on configs that need no MMDetection to be read."""

import json
import os

import cocoprep
from binding.common import Converting
from harness import read_json

BASE = """
backend_args = None
pipeline = [dict(type='LoadAnnotations', with_mask=True)]
train_dataloader = dict(batch_size=2, dataset=dict(
    type='CocoDataset', data_root='set', ann_file='train.json', data_prefix=dict(img='images'),
    pipeline=pipeline))
train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=10)
optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.02))
"""
FLIP = {"type": "HorizontalFlip", "p": 1}


class Configs(Converting):
    def setUp(self):
        super().setUp()
        self.set = self.synth(8, 3, "64x48")
        (self.dir / "base.py").write_text(BASE)

    def run_on(self, text, *words, status=0):
        (self.dir / "mine.py").write_text(f"_base_ = 'base.py'\n{text}")
        return self.convert("import-config", "mine.py", *words, status=status)

    def imported(self, text):
        done = self.run_on(text)
        return json.loads(done.stdout), done.stderr

    def with_dataset(self, **keys):
        return self.imported(f"train_dataloader = dict(dataset={keys})")

    def test_a_wrapper_loses_only_the_steps_that_are_refused(self):
        blur, fog = {"type": "MedianBlur", "p": 1}, {"type": "RandomFog"}
        choices = [{"type": "OneOf", "transforms": steps} for steps in ([fog, blur], [fog])]
        albu = {
            "type": "Albu",
            "transforms": [FLIP, {"type": "Defocus"}, *choices],
            "keymap": {"img": "image"},
        }
        branches = {"type": "RandomChoice", "prob": [0.2, 0.8], "transforms": [fog, [FLIP, fog]]}
        ours, notes = self.with_dataset(pipeline=[albu, branches])
        self.assertEqual(
            ours["pipeline"],
            [
                {**albu, "transforms": [FLIP, {"type": "OneOf", "transforms": [blur]}]},
                {**branches, "transforms": [[], [FLIP]]},
            ],
        )
        self.assertIn("pipeline: Albu: Defocus is left out", notes)
        self.assertEqual(notes.count("RandomFog is left out"), 4)

    def test_rand_augment_keeps_its_other_branches(self):
        augment = {
            "type": "RandAugment",
            "aug_num": 3,
            "aug_space": [[FLIP], [{"type": "RandomFog"}], [FLIP]],
        }
        ours, notes = self.with_dataset(pipeline=[augment])
        self.assertEqual(ours["pipeline"], [{**augment, "aug_space": [[FLIP], [], [FLIP]]}])
        self.assertIn("RandAugment: RandomFog is left out", notes)

    def test_batch_augments_become_steps(self):
        augments = [
            {"type": "BatchFixedSizePad", "size": [64, 96]},
            {"type": "BatchSyncRandomResize", "random_size_range": [64, 100]},
            {"type": "Mixup"},
        ]
        model = f"model = dict(data_preprocessor=dict(batch_augments={augments}))"
        ours, notes = self.imported(f"train_dataloader = dict(dataset=dict(pipeline=[]))\n{model}")
        pad = {"type": "Pad", "size": [96, 64], "pad_val": 0}
        self.assertEqual(
            ours["pipeline"], [pad, {"type": "RandomChoiceResize", "scales": [[64, 64], [96, 96]]}]
        )
        self.assertIn("BatchSyncRandomResize draws a square size for each sample", notes)
        self.assertIn("Mixup is left out", notes)

    def test_a_test_pipeline_gets_the_nearest_steps_that_prediction_runs(self):
        resize = {"type": "FixScaleResize", "scale": [80, 60], "keep_ratio": True}
        pad = {"type": "RandomCenterCropPad", "test_mode": True, "test_pad_mode": ["logical_or", 31]}
        steps = [resize, {**pad, "mean": [1, 2, 3], "to_rgb": True}]
        ours, notes = self.imported(f"val_dataloader = dict(dataset=dict(pipeline={steps}))")
        self.assertEqual(
            ours["val_pipeline"],
            [{**resize, "type": "Resize"}, {"type": "Pad", "size_divisor": 32, "pad_val": [3, 2, 1]}],
        )
        self.assertIn("RandomCenterCropPad becomes Pad", notes)

    def test_steps_with_a_scope_are_kept(self):
        resize = {"type": "Resize", "scale": [32, 32]}
        ours, notes = self.with_dataset(pipeline=[{**resize, "_scope_": "mmdet"}], _scope_="mmdet")
        self.assertEqual(ours["pipeline"], [resize])
        self.assertNotIn("left out", notes)

    def test_validation_keeps_what_prediction_runs(self):
        inner = [
            {"type": "Resize", "keep_ratio": False},
            {"type": "RandomFlip"},
            {"type": "Pad", "size_divisor": 32},
        ]
        views = {"type": "MultiScaleFlipAug", "img_scale": [(96, 64), (192, 128)], "transforms": inner}
        ours, notes = self.imported(f"val_dataloader = dict(dataset=dict(pipeline={[views, FLIP]}))")
        self.assertEqual(
            ours["val_pipeline"], [{"type": "Resize", "scale": [96, 64], "keep_ratio": False}, inner[2]]
        )
        self.assertRegex(notes, "(?s)first view alone.*HorizontalFlip is left out")

    def test_paths_still_lead_to_their_files_from_another_folder(self):
        names = [category["name"] for category in read_json(self.set)["categories"]][::-1]
        (self.dir / "names.txt").write_text("\n".join(names))
        (self.dir / "set" / "maps").mkdir()
        dataset = {"metainfo": {"classes": "names.txt"}, "data_prefix": {"seg": "maps"}}
        self.run_on(f"train_dataloader = dict(dataset={dataset})", "-o", "configs/new/ours.json")
        path = self.dir / "configs/new/ours.json"
        self.assertTrue((path.parent / read_json(path)["seg_prefix"]).samefile(self.dir / "set/maps"))
        self.assertEqual(cocoprep.Loader(self.set, config=path).classes, names)

    def test_one_class_may_lack_its_comma_or_be_repeated_for_a_placeholder(self):
        for classes in ("cell", ("cell", "cell")):
            self.assertEqual(self.with_dataset(metainfo={"classes": classes})[0]["classes"], ["cell"])
        with self.assertRaisesRegex(cocoprep.FileError, r'classes .*\["cell"\]'):
            cocoprep.Loader(self.set, classes="cell")

    def test_the_rates_are_the_configs_and_none_is_invented(self):
        ramp = {"type": "LinearLR", "start_factor": 0.001, "by_epoch": False, "end": 8}
        steps = {"type": "MultiStepLR", "milestones": [6, 9, 20], "gamma": 0.1}
        old = {"policy": "CosineAnnealing", "min_lr": 0.002, "warmup": "linear", "warmup_iters": 2}
        ramped = {"warmup_steps": 8, "warmup_ratio": 0.001}
        old_ramped = {"warmup_steps": 3, "warmup_ratio": 0.1}
        drops = {"milestones": [0.6, 0.9], "gamma": 0.1}
        for text, expected in [
            ("", {"warmup": 0, "final_lr_ratio": 1}),
            (f"param_scheduler = {[ramp]}", {"warmup": 0.2, "final_lr_ratio": 1, **ramped}),  # of 40 steps
            (
                f"param_scheduler = {steps}",
                {"warmup": 0, "cosine_from": 0.6, "final_lr_ratio": 0.01, **drops},
            ),
            (f"lr_config = {old}", {"warmup": 0.05, "cosine_from": 0, "final_lr_ratio": 0.1, **old_ramped}),
        ]:
            ours, _ = self.imported(text)
            self.assertEqual(ours["schedule"], {"epochs": 10, "batch_size": 2, "ema": False, **expected})
        self.assertEqual((ours["optimizer"]["momentum"], ours["optimizer"]["weight_decay"]), (0, 0))
        self.set.unlink()
        ours, notes = self.imported(f"param_scheduler = {[ramp]}")
        self.assertEqual(ours["schedule"]["warmup_steps"], 8)
        self.assertNotIn("warm-up", notes)
        loop = "train_cfg = dict(_delete_=True, max_iters=90)"
        ours, notes = self.imported(f"{loop}\nparam_scheduler = {[ramp | {'by_epoch': True}]}")
        self.assertEqual(ours["schedule"]["warmup"], 0)
        self.assertRegex(notes, "warm-up of 8 epochs.*set schedule.warmup")

    def test_file_client_args_is_answered_with_backend_args(self):
        step = "dict(type='LoadImageFromFile', file_client_args={{_base_.file_client_args}})"
        ours, notes = self.imported(f"train_dataloader = dict(dataset=dict(pipeline=[{step}]))")
        self.assertEqual([step["type"] for step in ours["pipeline"]], ["LoadImageFromFile"])
        self.assertIn("file_client_args is read as _base_.backend_args", notes)

    def test_mmengines_variables_are_filled_in(self):
        root = "'{{ fileDirname }}/{{$COCOPREP_UNSET:set}}'"
        _, notes = self.imported(f"train_dataloader = dict(dataset=dict(data_root={root}))")
        self.assertIn(f"cocodet train {self.set.resolve()} ", notes)

    def test_what_chooses_other_images_is_listed(self):
        notes = self.with_dataset(indices=3, backend_args={"backend": "petrel"})[1]
        self.assertRegex(notes, "(?s)dataset.indices.*not from petrel")

    def test_a_faulty_config_is_named(self):
        for text, expected in [
            ("x = _base_.nothing", "mine.py: .*do not define nothing"),
            ("custom_hooks = [dict(type='PipelineSwitchHook')]", "mine.py: .*switch_epoch"),
        ]:
            self.assertRegex(self.run_on(text, status=1).stderr, expected)
        (self.dir / "base.py").unlink()
        self.assertIn("mine.py: cannot read its _base_ base.py", self.run_on("", status=1).stderr)

    def test_no_input_is_replaced(self):
        os.link(self.set, self.dir / "link.json")
        before = self.set.read_bytes()
        for output in ("mine.py", "base.py", "set/../set/train.json", "link.json"):
            self.assertIn("is the input", self.run_on("", "-o", output, status=1).stderr)
        self.assertEqual(((self.dir / "base.py").read_text(), self.set.read_bytes()), (BASE, before))
