"""Which dataset a path stands for, and that every command takes each."""

import shutil

from cli.label_sets import BOXES, STEM, TEXT_SETS, YAML, FormatTest, label_png, numbered, yolo_lines
from harness import needs_cocodet, read_json


class SourceTest(FormatTest):
    def coco_folder(self, folder, images):
        """As Roboflow writes it."""
        made = self.synth(images=images, instances=3, size="64x48", name=f"made{images}")
        shutil.copytree(made.parent / "images", self.dir / folder)
        shutil.copy(made, self.dir / folder / "_annotations.coco.json")

    def test_a_folder_that_holds_a_coco_file_is_that_dataset(self):
        self.coco_folder("export/train", 3)
        self.coco_folder("export/valid", 2)
        self.write_json("export/train/results.json", [{"image_id": 1}])
        self.assertEqual(self.report("check", "export/train")["instances"], 9)
        self.assertEqual(self.report("check", "export/train", "--format", "images")["instances"], 0)
        self.assertEqual(self.report("check", "export", "--split", "val")["instances"], 6)
        found = self.report("check", "export")
        self.assertEqual(found["instances"], 9)
        self.assert_messages(found["notes"], "its train split is read; --split")
        self.assertIn("no test split", self.call("check", "export", "--split", "test", status=1).stderr)
        self.assertIn("no splits", self.call("check", "export/valid", "--split", "val", status=1).stderr)

    def test_several_coco_files_go_by_their_split_or_are_refused(self):
        self.coco_folder("set", 3)
        self.call("split", "set", "-o", "parts", "--val", 0.3)
        self.assertEqual(self.report("check", "parts", "--split", "val")["images"], 1)
        shutil.copy(self.dir / "set" / "_annotations.coco.json", self.dir / "set" / "old.json")
        self.assertRegex(self.call("check", "set", status=1).stderr, "2 COCO files.*old.json; name one")

    def test_a_plain_folder_stays_what_it_is(self):
        self.image("set/train/a.png", "set/val/face_masks.png", "set/masks/b.png")
        self.write_json("set/manifest.json", {"images": ["a.png"]})
        self.write("set/train/a.png.aux.xml", "<PAMDataset></PAMDataset>")
        self.write("set/settings.yaml", "exposure: 3")
        found = self.report("check", "set")
        self.assertEqual((found["images"], found["problems"], found["notes"]), (3, [], []))

    def test_format_settles_a_folder_that_is_two_things(self):
        self.write_set("dota")
        self.write(f"set/masks/{STEM}.png", label_png(numbered(1, 0)))
        self.assertIn("--format labels or --format dota", self.call("check", "set", status=1).stderr)
        self.assertEqual(self.report("check", "set", "--format", "dota")["instances"], 2)
        self.assertEqual(self.report("check", "set", "--format", "labels")["instances"], 1)
        self.assertIn(
            "needs images/ and labels/", self.call("check", "set", "--format", "yolo", status=1).stderr
        )

    def test_the_offline_commands_take_each_format(self):
        for kind in TEXT_SETS:
            with self.subTest(kind):
                self.write_set(kind, kind)
                self.call("stats", kind)
                self.call("preview", kind, "-o", f"{kind}-preview")
                self.call("build", kind, "-o", f"{kind}-built", "--max-instances", 2)
                built = read_json(self.dir / f"{kind}-built" / "annotations.json")
                self.assertEqual(self.boxes(built), BOXES)
                results = [
                    {"file_name": f"{STEM}.png", "category_name": name, "bbox": box, "score": 1}
                    for name, box in BOXES
                ]
                scores = self.report("eval", kind, self.write_json("results.json", results))
                self.assertAlmostEqual(scores["bbox"][0], 1)

    def test_no_output_replaces_a_label_file(self):
        self.write_set("labelme")
        self.assertIn("is an input", self.call("check", "set", "--fix", f"set/{STEM}.json", status=1).stderr)


@needs_cocodet
class TrainerSourceTest(FormatTest):
    def test_images_elsewhere_serve_both_splits(self):
        for split in ("train", "val"):
            self.image(f"photos/{split}/a.png")
            self.write(f"set/masks/{split}/a.png", label_png(numbered(1, 2)))
        planned = self.cocodet("plan", "set", "--format", "labels", "--images", "photos")
        self.assertIn("validates on its val split", planned.stderr)

    def test_a_run_validates_on_its_val_split_and_knows_its_label_files(self):
        self.write_set("yolo")
        self.write("set/data.yaml", YAML + "val: images/val\n")
        self.image("set/images/val/b.png")
        self.write("set/labels/val/b.txt", yolo_lines())
        flags = ("--work-dir", "run", "--model", "rtmdet-ins-nano", "--steps", 2, "--batch-size", 1)
        self.assertIn("validates on its val split", self.cocodet("train", "set/data.yaml", *flags).stderr)
        self.assertTrue((self.dir / "run" / "best.safetensors").exists())
        self.cocodet("eval", "run/best.safetensors", "set/data.yaml", "--split", "val")

        self.write("set/labels/val/b.txt", yolo_lines().split("\n")[0])
        refused = self.cocodet("train", "--resume", "--work-dir", "run", status=1)
        self.assertIn("its labels are not those", refused.stderr)

        # A folder to predict on stands for its images, labelled or not, but not for its label images.
        self.image("cells/images/a.png", "cells/images/unlabelled.png")
        self.write("cells/masks/a.png", label_png(numbered(1, 2)))
        self.cocodet("predict", "run/last.safetensors", "cells", "-o", "found.json", "--score-thr", 0)
        names = {result["file_name"] for result in read_json(self.dir / "found.json")}
        self.assertEqual(names, {"images/a.png", "images/unlabelled.png"})
