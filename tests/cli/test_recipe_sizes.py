"""The recipe's scale, crop and model, for each class and for the time that there is."""

import array
import math
import re

from checkpoints import read_weights
from harness import CROP, TOOL_THREADS, ToolTest, needs_cocodet, read_json, unless_for_threads

SIDE = 1200


def square(side):
    return [0, 0, side, 0, side, side, 0, side]


def fibre(length, thickness):
    along, across = length / math.sqrt(2), thickness / math.sqrt(2)
    return [across, 0, across + along, along, along, along + across, 0, across]


@needs_cocodet
@unless_for_threads
class RecipeSizes(ToolTest):
    def setUp(self):
        super().setUp()
        self.images = read_json(self.synth(1, 1, f"{SIDE}x{SIDE}"))["images"]

    def make_set(self, *classes, images=16):
        """A class is a polygon, its count in an image, and the number of images that have it."""
        labels = [
            {"image_id": image, "category_id": label, "segmentation": [[x + 3 * i for x in polygon]]}
            for label, (polygon, count, with_it) in enumerate(classes)
            for image in range(with_it)
            for i in range(count)
        ]
        content = {
            "images": [self.images[0] | {"id": number} for number in range(images)],
            "categories": [{"id": label, "name": f"class {label}"} for label in range(len(classes))],
            "annotations": [label | {"id": number} for number, label in enumerate(labels)],
        }
        self.set = self.write_json("set/made.json", content)

    def plan(self, *flags):
        """The scale, the crop's side, and all that it says."""
        said = self.call("plan", self.set, "--threads", 2, *flags, tool="cocodet").stderr
        return float(re.search(r"scale is (.*)", said)[1]), int(re.search(r"crops of (\d+)x", said)[1]), said

    def test_a_rare_large_class_fits_the_crop_and_is_repeated(self):
        self.make_set((square(20), 40, 16))
        self.assertEqual(self.plan()[0], 2)
        self.assertNotIn("repeated", self.plan()[2])
        self.make_set((square(20), 40, 16), (square(900), 1, 3))
        scale, crop, said = self.plan()
        self.assertGreaterEqual(20 * scale, 12)
        self.assertGreater(crop, 900 * scale)
        self.assertIn("repeated", said)
        self.assertNotIn("never show those whole", said)

    def test_a_large_class_gets_first_boxes_of_its_size(self):
        self.make_set((square(20), 40, 16), (square(900), 1, 3))
        flags = ("--steps", 1, "--lr", 0, "--batch-size", 1, "--model", "nano", "--config")
        small_crops = self.write_json("c.json", {"pipeline": CROP, "initial_box_size": 576})
        self.assertIn("boxes of 507 pixels", self.plan()[2])
        self.call(
            "train",
            self.synth(1, 1, "64x64", "small"),
            *flags,
            small_crops,
            "--work-dir",
            "run",
            tool="cocodet",
        )
        header, data = read_weights(self.dir / "run" / "last.safetensors")
        for level, side in enumerate((16, 96, 576)):
            start, end = header[f"bbox_head.rtm_reg.{level}.bias"]["data_offsets"]
            self.assertEqual(
                [2 * (8 << level) * bias for bias in array.array("f", data[start:end])], [side] * 4
            )

    def test_hue_varies_only_with_one_class(self):
        self.make_set((square(20), 40, 16))
        self.assertIn("contrast and colour are varied", self.plan()[2])
        self.make_set((square(20), 40, 16), (square(30), 4, 16))
        self.assertIn("but not colour", self.plan()[2])

    def test_only_a_thin_class_gets_fine_masks_and_never_against_a_config(self):
        self.make_set((square(20), 40, 16))
        self.assertNotIn("mask_stride", self.plan()[2])
        self.make_set((fibre(600, 3), 5, 16))
        self.assertIn("mask_stride of 4", self.plan()[2])
        self.assertNotIn(
            "mask_stride", self.plan("--config", self.write_json("c.json", {"mask_stride": 8}))[2]
        )
        self.assertNotIn("mask_stride", self.plan("--model", "mask-rcnn-r18")[2])

    def test_a_short_run_halves_a_batch_of_large_crops_unless_one_is_given(self):
        self.make_set((square(40), 40, 16))
        self.assertNotRegex(self.plan("--minutes", 1)[2], "in batches of [12],")
        self.make_set((fibre(600, 3), 5, 16))
        self.assertIn("in batches of 1,", self.plan("--minutes", 1)[2])
        self.assertNotRegex(self.plan("--minutes", 1, "--batch-size", 4)[2], "in batches of [12],")

    def test_one_stray_object_decides_nothing(self):
        self.make_set((square(20), 40, 16), (square(900), 1, 1))
        self.assertEqual(self.plan()[0], 2)

    def test_a_rare_small_class_stays_in_view(self):
        self.make_set((square(300), 20, 16))
        self.assertEqual(self.plan()[0], 0.25)
        self.make_set((square(300), 20, 16), (square(16), 1, 16))
        self.assertEqual(self.plan()[0], 0.75)

    def test_classes_that_no_crop_suits_get_a_warning(self):
        self.make_set((square(6), 40, 16), (square(900), 1, 4))
        self.assertRegex(self.plan()[2], 'warning: .*"class 1" are up to 1800 pixels long')

    def test_fibres_are_not_shrunk_out_of_view(self):
        for length, thickness, expected in ((600, 3, 1), (1600, 8, 0.5)):
            self.make_set((fibre(length, thickness), 5, 16))
            scale, crop, _ = self.plan()
            self.assertEqual(scale, expected)
            self.assertGreater(crop, scale * length / math.sqrt(2))

    def test_less_time_gives_smaller_samples_and_then_a_smaller_model(self):
        self.make_set((square(150), 3, 16))
        untimed = self.plan("--model", "tiny")
        ample, short = (self.plan("--model", "tiny", "--minutes", minutes) for minutes in (1000, 1))
        self.assertEqual(ample[:2], untimed[:2])
        self.assertEqual((untimed[1], short[1]), (608, 256))
        self.assertIn("fewer pixels than a longer run's", short[2])
        self.assertEqual(self.plan("--model", "tiny", "--minutes", 1000, "--steps", 5)[:2], untimed[:2])
        self.assertNotIn("suits this time", short[2])
        self.assertIn("rtmdet-ins-nano suits this time", self.plan("--minutes", 0.5)[2])
        self.assertIn("rtmdet-ins-m suits this time", self.plan("--minutes", 100000)[2])

    def test_the_recipe_and_the_weights_keep_the_model_that_the_time_chose(self):
        path = self.synth(4, 6, "64x64", "small")
        self.call("train", path, "--minutes", 0.001, "--work-dir", "run", *TOOL_THREADS, tool="cocodet")
        self.assertEqual(read_json(self.dir / "run" / "recipe.json")["model"], {"type": "rtmdet-ins-nano"})
        words = ("train", "--work-dir", "run", "--resume", "--minutes", 600, "--steps", 4)
        self.assertIn("rtmdet-ins-nano on", self.call(*words, tool="cocodet").stderr)
