"""What a config's dataset and hooks ask of our loop is honoured, or refused before the first step."""

import numpy as np
from mmdet.datasets import CocoDataset
from mmdet.registry import DATASETS
from mmengine.runner import Runner

import cocoprep.mmdet
from frameworks.common import NO_VALIDATION, TINY, RunnerTest
from harness import read_json

LOAD = [{"type": "LoadImageFromFile", "_scope_": "mmdet"}, {"type": "LoadAnnotations", "with_mask": True}]
PACK = {"type": "PackDetInputs"}


@DATASETS.register_module()
class Relabelled(CocoDataset):
    """Parses every other instance alone, and swaps the labels around."""

    def parse_data_info(self, raw_data_info):
        record = super().parse_data_info(raw_data_info)
        kept = record["instances"][::2]
        return {**record, "instances": [{**each, "bbox_label": 4 - each["bbox_label"]} for each in kept]}


@DATASETS.register_module()
class EvenImages(CocoDataset):
    def filter_data(self):
        return [record for record in super().filter_data() if record["img_id"] % 2 == 0]


@DATASETS.register_module()
class OwnSamples(CocoDataset):
    def prepare_data(self, idx):
        return super().prepare_data(0)


class Datasets(RunnerTest):
    def setUp(self):
        super().setUp()
        self.set = self.synth(6, 5, "64x64")
        self.made = self.config(TINY, self.set, {})
        self.made.update(NO_VALIDATION, param_scheduler=None)
        self.made.default_hooks.checkpoint = None
        self.made.train_dataloader.dataset.pipeline = [*LOAD, PACK]
        self.made.train_dataloader.sampler.shuffle = False
        self.switch = self.made.custom_hooks[1]
        self.made.custom_hooks = []

    def assert_mmdetections_samples(self, count, **keys):
        dataset = keys if "datasets" in keys else {**self.made.train_dataloader.dataset, **keys}
        loader = {**self.made.train_dataloader, "dataset": dataset}
        runner = Runner.from_cfg(self.made)
        loop = cocoprep.mmdet.CocoprepEpochLoop(runner, loader, max_epochs=1)
        ours = [sample for batch in loop.dataloader for sample in batch["data_samples"]]
        theirs = DATASETS.build(dataset)
        self.assertEqual((len(ours), len(theirs)), (count, count))
        for number, sample in enumerate(ours):
            expected = theirs[number]["data_samples"]
            self.assertEqual((sample.img_id, sample.img_path), (expected.img_id, expected.img_path))
            own, other = sample.gt_instances, expected.gt_instances
            self.assertEqual(own.labels.tolist(), other.labels.tolist())
            np.testing.assert_allclose(own.bboxes, other.bboxes.tensor, atol=1e-3)
            np.testing.assert_array_equal(own.masks.to_ndarray(), other.masks.masks)
        return loop.dataloader.dataset.metainfo

    def test_indices_choose_the_images(self):
        for indices, count in [(2, 2), (-3, 3), ([4, 1, 4], 3)]:
            with self.subTest(indices):
                self.assert_mmdetections_samples(count, indices=indices)

    def test_a_subclass_parses_and_filters_in_its_own_way(self):
        self.assert_mmdetections_samples(6, type="Relabelled")
        self.assert_mmdetections_samples(3, type="EvenImages")
        self.assert_mmdetections_samples(2, type=EvenImages, indices=2)

    def test_a_concatenation_takes_each_dataset_in_turn(self):
        first = self.made.train_dataloader.dataset
        second = {**first, "data_root": str(self.synth(2, 7, "96x64", "other").parent)}
        repeated = {"type": "RepeatDataset", "times": 2, "dataset": second}
        self.assert_mmdetections_samples(10, type="ConcatDataset", datasets=[first, repeated])
        with self.assertRaisesRegex(cocoprep.ArgumentError, "the same pipeline"):
            self.assert_mmdetections_samples(
                8, type="ConcatDataset", datasets=[first, {**second, "pipeline": LOAD}]
            )

    def test_a_checkpoint_names_its_labels_in_the_files_order(self):
        content = read_json(self.set)
        content["categories"].reverse()
        self.write_json("set/train.json", content)
        names = tuple(category["name"] for category in content["categories"])
        self.assertEqual(self.assert_mmdetections_samples(6)["classes"], names)

    def test_a_subclass_that_makes_its_own_samples_is_refused(self):
        self.made.train_dataloader.dataset.type = "OwnSamples"
        with self.assertRaisesRegex(cocoprep.ArgumentError, "OwnSamples has its own prepare_data"):
            self.train(self.made)

    def with_switch(self, step):
        self.switch.update(switch_epoch=1, switch_pipeline=[*LOAD, step, PACK])
        self.made.custom_hooks = [self.switch]
        self.made.train_dataloader.dataset.indices = 2
        self.made.train_cfg.max_epochs = 2
        return self.made

    def test_a_switch_to_a_step_that_only_we_have(self):
        seen = self.train(self.with_switch({"type": "LimitSize", "max_side": 32}))
        self.assertEqual([batch[0][1] for batch in seen.batches], [(3, 64, 64), (3, 32, 32)])

    def test_a_switch_to_a_step_that_we_lack_is_refused_before_the_first_step(self):
        runner = Runner.from_cfg(self.with_switch({"type": "RandomGrayscale"}))
        with self.assertRaisesRegex(cocoprep.ArgumentError, "switch_pipeline.*RandomGrayscale"):
            runner.train()
        self.assertNotIn("train/loss", runner.message_hub.log_scalars)
