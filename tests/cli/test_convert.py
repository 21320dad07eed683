"""`cocoprep convert`. The masks that it writes are compared with other readers' in tests/peer."""

from cli.label_sets import BOXES, STEM, FormatTest, corners, label_png, numbered
from cli.test_dialects import limit_file_size
from harness import read_json


def polygon(*box):
    return [value for point in corners(*box) for value in point]


class ConvertTest(FormatTest):
    def awkward_set(self):
        """One object for each thing that some format cannot hold."""
        self.image("images/a.png", "images/deep/a.png")
        hole = {"size": [48, 64], "counts": [48 * 40, 3, 45, 1, 1, 1, 45, 3, 45 + 48 * 21]}
        objects = [
            {"segmentation": [polygon(0, 0, 10, 10)], "keypoints": [1, 1, 2]},
            {"segmentation": [polygon(8, 8, 12, 12)]},
            {"segmentation": [polygon(8, 8, 12, 12)], "category_id": 2},
            {"segmentation": [polygon(20, 0, 22, 2), polygon(24, 4, 26, 6)]},
            {"segmentation": hole},
            {"segmentation": [polygon(60, 40, 70, 44)]},
            {"segmentation": [polygon(20, 20, 30, 30)], "bbox": [18, 18, 14, 14]},
            {"segmentation": [polygon(0, 40, 8, 48)], "iscrowd": 1},
            {"bbox": [40, 20, 5, 5]},
        ]
        coco = {
            "images": [{"id": 1, "file_name": "a.png"}, {"id": 2, "file_name": "deep/a.png"}],
            "annotations": [
                {"id": i, "image_id": 1, "category_id": 1, **o} for i, o in enumerate(objects, 1)
            ],
            "categories": [
                {"id": 1, "name": "red cell"},
                {"id": 2, "name": 'no: "yes"'},
                {"id": 5, "name": "x"},
            ],
        }
        return self.write_json("awkward.json", coco)

    def test_each_loss_is_counted_and_the_rest_comes_back(self):
        common = {"other_fields": 1, "own_boxes": 1}
        in_labels = {**common, "crowds": 1, "boxes": 1, "hidden": 1, "overlaps": 1, "classes": 3}
        expected = {
            "coco": ({}, 9),
            "yolo": (
                {**common, "crowds": 1, "holes": 1, "parts": 1, "cut_at_edge": 1, "boxes_as_polygons": 1},
                8,
            ),
            "dota": ({**common, "outlines": 2, "boxes_as_polygons": 1, "classes": 1, "class_names": 2}, 9),
            "labels": (in_labels, 6),
            "cellpose": (in_labels, 6),
        }
        for target, (losses, objects) in expected.items():
            with self.subTest(target):
                report = self.report("convert", self.awkward_set(), "-o", target, "--to", target)
                self.assertEqual({key: count for key, count in report["losses"].items() if count}, losses)
                found = self.report("check", report["dataset"])
                self.assertEqual((report["objects"], found["instances"] + found["crowd"]), (objects, objects))
                self.assertEqual((found["images"], found["problems"]), (2, []))
        names = [category["name"] for category in self.read("yolo")[1]["categories"]]
        self.assertEqual(names, ["red cell", 'no: "yes"', "x"])

    def test_losses_are_on_the_terminal_and_strict_writes_nothing(self):
        words = ("convert", self.awkward_set(), "-o", "out", "--to", "labels")
        self.call(*words, "--strict", status=1)
        self.assertFalse((self.dir / "out").exists())
        self.assertIn("(overlaps, 1 in all)", self.call(*words).stderr)

    def test_boxes_stay_boxes_and_a_val_set_keeps_its_classes_by_name(self):
        self.write_set("voc")
        self.write_set("voc", "other", lambda text: text.replace("bête", "zebra").encode())
        self.call("convert", "set", "--val", "other", "-o", "out", "--to", "yolo")
        found, coco = self.read("out/data.yaml")
        self.assertEqual((self.boxes(coco), found["mask_pixels"]), (BOXES, 0))
        lines = (self.dir / "out" / "labels" / "val" / f"{STEM}.txt").read_text().splitlines()
        self.assertEqual([line.split()[0] for line in lines], ["1", "2"])
        self.assertIn(
            "only boxes", self.call("convert", "set", "-o", "no", "--to", "labels", status=1).stderr
        )

    def test_earlier_output_and_the_input_are_safe(self):
        self.image("set/images/a.png")
        self.write("set/masks/a.png", label_png(numbered(1, 2)))
        self.call("convert", "set", "-o", "set", "--to", "coco", "--force", status=1)
        self.call("convert", "set", "-o", "out", "--to", "coco", "--channels", 0, status=2)
        self.call("convert", "set", "-o", "out", "--to", "coco")
        self.assertIn("--force", self.call("convert", "set", "-o", "out", "--to", "coco", status=1).stderr)
        self.assertEqual(len(read_json(self.dir / "out" / "annotations.json")["annotations"]), 2)

    def test_a_label_image_that_cannot_be_written_leaves_nothing(self):
        self.image("set/images/a.png")
        self.write("set/masks/a.png", label_png(lambda x, y: (x * x + 7 * y) % 200))
        done = self.call(
            "convert", "set", "-o", "out", "--to", "labels", status=1, preexec_fn=limit_file_size
        )
        self.assertRegex(done.stderr, "a.tif: cannot write it: File too large")
        self.assertFalse((self.dir / "out").exists())
