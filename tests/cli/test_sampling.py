"""Shares of an epoch, and several datasets as one."""

import json
from collections import Counter

from cli.label_sets import BOXES, FormatTest, label_png, numbered
from cli.test_data_options import DataTest
from cli.test_dialects import write_png
from harness import read_json


class Shares(DataTest):
    def setUp(self):
        super().setUp()
        sides, counts = [8, 8, 16, 32], [6, 0, 2, 1]
        for number, side in enumerate(sides):
            write_png(self.dir / "images" / f"{number}.png", side, side)
        boxes = [(image, x) for image, count in enumerate(counts) for x in range(count)]
        coco = {
            "images": [{"id": number, "file_name": f"{number}.png"} for number in range(len(sides))],
            "annotations": [
                {"image_id": image, "category_id": 1, "bbox": [x, 0, 2, 2]} for image, x in boxes
            ],
            "categories": [{"id": 1, "name": "a"}],
        }
        self.set = self.write_json("sizes.json", coco)

    def epoch(self, number, size, *flags, **keys):
        words = ("--config", self.config(**keys), "--batch-size", size, "--skip", number, *flags)
        self.call("dump", self.set, "-o", "batch", *words)
        return self.tensor("image_index")

    def test_each_epoch_gives_each_image_its_share(self):
        by_area = self.epoch(0, 44, sample_by="area", repeat=11)
        self.assertEqual(len(by_area), 44)
        by_objects = self.epoch(0, 40, "--sample-by", "objects", sample_by="area", repeat=10)
        for drawn, shares in (by_area, [2, 2, 8, 32]), (by_objects, [24, 4, 8, 4]):
            self.assertEqual([drawn.count(image) for image in range(4)], shares)
            self.assertNotEqual(drawn, sorted(drawn))

    def test_an_image_with_less_than_one_sample_an_epoch_still_comes(self):
        drawn = Counter(image for epoch in range(40) for image in self.epoch(epoch, 4, sample_by="area"))
        self.assertEqual(sorted(drawn), [0, 1, 2, 3])
        self.assertGreater(drawn[3], 2 * drawn[2])

    def test_partners_come_in_the_same_shares(self):
        mosaic = [{"type": "Mosaic", "img_scale": [32, 32], "center_ratio_range": [1, 1]}]
        self.epoch(0, 100, sample_by="objects", repeat=25, pipeline=mosaic)
        # Each of a sample's four images has 6 * 0.6 + 2 * 0.2 + 1 * 0.1 instances; drawn evenly, 2.25.
        self.assertAlmostEqual(len(self.tensor("labels")) / 400, 4.1, delta=0.4)


class Joined(FormatTest):
    def setUp(self):
        super().setUp()
        self.write_set("yolo", "sets/yolo")
        self.write_set("voc", "sets/voc", lambda text: text.replace("bête", "ant").encode())
        self.image("sets/cells/images/a.png", "sets/cells/images/unlabelled.png")
        self.write("sets/cells/masks/a.png", label_png(numbered(1, 2)))

    def join(self, *entries):
        return self.write("sets/all.json", json.dumps({"type": "ConcatDataset", "datasets": entries}))

    def test_classes_are_joined_by_name_and_each_part_keeps_its_warnings(self):
        made = self.synth(2, 3, "64x48")
        coco = {"data_root": "../set", "ann_file": "train.json", "data_prefix": {"img": "images"}}
        path = self.join({"ann_file": "yolo/data.yaml", "split": "train"}, "voc", "cells", coco)
        found, joined = self.read(path)
        own = [category["name"] for category in read_json(made)["categories"]]
        self.assertEqual([c["name"] for c in joined["categories"]], ["bête", "cell", "ant", "object", *own])
        self.assertEqual((found["images"], found["instances"]), (5, 12))
        self.assertEqual(self.boxes({**joined, "annotations": joined["annotations"][:2]}), BOXES)
        pixels = self.report("check", made)["mask_pixels"] + self.report("check", "sets/cells")["mask_pixels"]
        self.assertEqual(found["mask_pixels"], pixels)
        self.assert_messages(found["problems"], "missing_labels: .*sets/cells")
        self.call("build", path, "-o", "built", "--max-instances", 3)
        self.assertEqual(self.report("check", "built")["mask_pixels"], pixels)

    def test_a_list_of_classes_chooses_among_all(self):
        found = self.report("check", self.join("yolo", "voc"), "--classes", self.write("c.txt", "cell\nant"))
        self.assertEqual((found["instances"], found["problem_counts"]), (3, {"unlisted_class": 1}))

    def test_a_coco_file_with_a_member_of_that_name_is_still_one(self):
        path = self.write_json("set/train.json", {"datasets": ["x"], **read_json(self.synth(2, 3, "64x48"))})
        self.assertEqual(self.report("check", path)["instances"], 6)

    def test_wrong_lists_are_named(self):
        faults = {
            "datasets.1. is neither": ("voc", 7),
            "lost: cannot open": ("lost",),
            "within another": ("all.json",),
        }
        for message, entries in faults.items():
            self.assertRegex(self.call("check", self.join(*entries), status=1).stderr, message)
        self.call("build", "sets/voc", "-o", "sets/built", "--max-instances", 9, "--channels", "0,0")
        self.assertIn("list its source", self.call("check", self.join("built"), status=1).stderr)
        self.assertIn("holds no images", self.call("check", self.join(), status=1).stderr)
