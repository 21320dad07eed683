"""Images and classes keep their identity through eval, check --fix and split."""

import os
import signal
import subprocess
import time
from pathlib import Path

from cli.test_dialects import HEIGHT, WIDTH, write_png
from cli.test_labels import square
from harness import SHARED, ToolTest, files_of, needs_shared, read_json


class IdentityTest(ToolTest):
    def make_set(self, names, categories=((1, "cell"),), contents=None):
        """Each image has one object, in a place of its own. Files differ unless `contents` says otherwise."""
        self.coco = {
            "images": [],
            "annotations": [],
            "categories": [{"id": number, "name": name} for number, name in categories],
        }
        for i, name in enumerate(names, 1):
            write_png(self.dir / "images" / name, row=bytes([contents[i - 1] if contents else i]) * WIDTH)
            self.coco["images"].append({"id": i, "file_name": name, "width": WIDTH, "height": HEIGHT})
            self.coco["annotations"].append(square(i, i % 12 * 5, i // 12 * 5, image_id=i))
        return self.save()

    def save(self):
        return self.write_json("set.json", self.coco)


class Eval(IdentityTest):
    def score(self, changes, *flags, **options):
        """Perfect detections, each with its changes."""
        results = [{**each, "score": 1, **more} for each, more in zip(self.coco["annotations"], changes)]
        return self.call("eval", self.save(), self.write_json("results.json", results), *flags, **options)

    def assert_perfect(self, changes, *flags):
        done = self.score(changes, *flags)
        self.assertRegex(done.stdout, "bbox 1.000 .*\nsegm 1.000 ")
        return done

    def test_results_from_a_folder_go_by_file_name(self):
        names = ["val/t1.png", "val/t2.png", "val/t10.png"]
        self.make_set(names)
        for spell in (str, lambda name: Path(name).name, lambda name: "C:\\data\\" + name.replace("/", "\\")):
            found = [{"image_id": sorted(names).index(name) + 1, "file_name": spell(name)} for name in names]
            self.assert_perfect(found, "--strict")
        self.assert_perfect([{"image_id": None, "file_name": name} for name in names], "--strict")

    def test_a_name_that_had_to_be_guessed_is_told_of(self):
        self.make_set(["a.png", "b.png"])
        done = self.assert_perfect([{"image_id": 9, "file_name": name} for name in ("A.PNG", "b.jpg")])
        self.assertRegex(done.stderr, "2 of its file names .* a.png for A.PNG")

    def test_a_result_is_never_scored_against_another_image(self):
        self.make_set(["day1/x.png", "day2/x.png", "y.png"])
        done = self.score([{"file_name": "x.png"}, {"file_name": "z.png"}, {"file_name": "y.png"}])
        self.assertRegex(done.stderr, r"results\[0\] is skipped: several .* x.png")
        self.assertRegex(done.stderr, r"results\[1\] is skipped: the dataset has no image named z.png")
        self.assertRegex(done.stdout, f"bbox {34 / 101:.3f} ")
        self.assertIn("belong together", self.score([{"file_name": "z.png"}] * 3, status=1).stderr)

    def test_the_id_chooses_between_records_of_one_file(self):
        self.make_set(["a.png", "a.png", "b.png"])
        found = [{"file_name": "a.png"}, {"file_name": "a.png"}, {"file_name": "b.png", "image_id": 1}]
        self.assert_perfect(found, "--strict")

    def test_classes_go_by_name(self):
        self.make_set(["a.png", "b.png"], [(0, "cell"), (1, "cell "), (2, "dust")])
        self.coco["annotations"][1]["category_id"] = 2
        found = [{"category_id": 0, "category_name": "cell"}, {"category_id": 1, "category_name": " dust"}]
        self.assert_perfect(found, "--strict")
        done = self.score([{}, {"category_name": "hair"}])
        self.assertIn("no class named hair", done.stderr)
        self.assertRegex(done.stdout, "bbox 0.500 ")

    def test_a_signal_ends_it_within_an_image(self):
        """Uninterrupted, this one image takes minutes: each mask spans 30,000 pixels a side."""
        side = 30000
        self.make_set(["a.png"])
        self.coco["images"][0].update(width=side, height=side)
        self.coco["annotations"] = [square(i, i % 50, i // 50, side - 50, score=1) for i in range(2000)]
        results = self.write_json("results.json", self.coco["annotations"])
        command = self.command("eval", self.save(), results, "--max-dets", 1999)
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                self.assertIn("--max-dets", process.stderr.readline())  # matching follows this warning
                time.sleep(0.1)
                process.terminate()
                self.assertEqual(process.wait(20), 128 + signal.SIGTERM)
            finally:
                process.kill()


class Classes(IdentityTest):
    def test_written_sets_keep_the_order_and_names_of_categories(self):
        """MMDetection numbers its labels in the file's order."""
        self.make_set(["a.png", "b.png"], [(7, "dust"), (1, " cell"), (3, "hair")])
        self.call("check", "set.json", "--fix", "fixed.json")
        self.call("split", "set.json", "-o", "parts")
        for name in ("fixed.json", "parts/train.json", "parts/val.json"):
            self.assertEqual(read_json(self.dir / name)["categories"], self.coco["categories"])

    def test_a_list_of_classes_takes_the_used_category_of_a_name(self):
        self.make_set(["a.png"], [(0, "cell"), (1, "cell\u00a0")])
        (self.dir / "classes.txt").write_text(" cell\n")
        self.call("check", "set.json", "--classes", "classes.txt", "--fix", "fixed.json", "--strict")
        fixed = read_json(self.dir / "fixed.json")
        self.assertEqual((fixed["categories"][0]["id"], fixed["annotations"][0]["category_id"]), (1, 1))


class Split(IdentityTest):
    def assert_groups(self, groups, contents=None):
        self.make_set([name for group in groups for name in group], contents=contents)
        for seed in range(4):
            done = self.report("split", "set.json", "-o", seed, "--val", 0.5, "--seed", seed, "--force")
            self.assertEqual(done["train"]["sources"] + done["val"]["sources"], len(groups))
            sides = [
                {image["file_name"] for image in read_json(self.dir / f"{seed}/{side}.json")["images"]}
                for side in ("train", "val")
            ]
            for group in groups:
                self.assertEqual(sum(bool(side & set(group)) for side in sides), 1, group)

    def test_one_file_under_two_ids_or_names_stays_on_one_side(self):
        groups = [["a.png", "a.png"], ["b.png", "./b.png"], ["c.png", "other.png"], ["day/a.png"]]
        self.assert_groups(groups, contents=[1, 1, 2, 2, 3, 3, 4])
        self.assertEqual(self.report("check", "set.json")["notes"][0]["kind"], "shared_file")
        done = self.report("split", "set.json", "-o", "blind", "--no-images", "--val", 0.4)
        self.assertEqual((done["train"]["sources"], done["val"]["sources"]), (3, 2))

    def test_augmented_copies_stay_with_their_photo(self):
        uuid = "0f8fad5b-d9cb-469f-a165-70867728950"
        self.assert_groups(
            [
                ["IMG_1_jpg.rf.0a1b.jpg", "IMG_1_jpg.rf.2c3d.jpg", "IMG_1_jpg-rf-4e5f_jpg.rf.6a7b.jpg"],
                ["IMG_11_jpg.rf.8c9d.jpg", "IMG_11.png"],
                [
                    "well.png",
                    "well_aug_0.png",
                    "well_flip_rot90.png",
                    "aug_3_well.png",
                    "well - Copy (2).png",
                ],
                ["plot7_rot90.png", "plot7_rot180.png"],
                [f"set_original_leaf.png_{uuid}{i}.png" for i in range(2)],
            ]
        )

    def test_photos_with_similar_names_are_not_taken_for_copies(self):
        names = ["black_rot_1.png", "black_rot_2.png", "day1/001.png", "day2/001.png", "a_1.png", "a_2.png"]
        names += ["Black_rot-3-_JPG.rf.0a.jpg", "Black_rot-4-_JPG.rf.1b.jpg", "august_1.png", "august_2.png"]
        self.assert_groups([*([name] for name in names), ["b.png", "b_aug.png"]])

    def test_a_class_that_one_side_lacks_is_named(self):
        self.make_set(["a.png", "b.png", "c.png", "d.png"], [(1, "cell"), (2, "rare"), (3, "unused")])
        self.coco["annotations"].append(square(9, 50, category_id=2))
        self.save()
        lacking = set()
        for seed in range(6):
            words = ("split", "set.json", "-o", seed, "--val", 0.5, "--seed", seed)
            message, done = self.call(*words).stderr, self.report(*words, "--force")
            in_val = any(each["id"] == 1 for each in read_json(self.dir / f"{seed}/val.json")["images"])
            has, lacks = ("val", "train") if in_val else ("train", "val")
            self.assertIn(f'{lacks}.json has no instance of "rare", so that class', message)
            self.assertEqual((done[has]["missing_classes"], done[lacks]["missing_classes"]), ([], ["rare"]))
            lacking.add(lacks)
        self.assertEqual(lacking, {"train", "val"})


class Inputs(IdentityTest):
    def assert_refused(self, *words):
        before = files_of(self.dir)
        self.assertIn("input", self.call(*words, status=1).stderr)
        self.assertTrue(files_of(self.dir) == before)

    def test_fix_replaces_no_input_under_any_name(self):
        self.make_set(["a.png"])
        write_png(self.dir / "maps" / "a.png")
        (self.dir / "classes.txt").write_text("cell")
        (self.dir / "soft").symlink_to("set.json")
        os.link(self.dir / "set.json", self.dir / "hard")
        words = ("check", "set.json", "--classes", "classes.txt", "--seg-maps", "maps", "--fix")
        for output in ("soft", "hard", "./classes.txt", "maps/a.png"):
            with self.subTest(output):
                self.assert_refused(*words, output)
        self.assert_refused("check", "set.json", "--no-images", "--fix", "images/a.png")

    def test_split_replaces_no_input_under_any_name(self):
        self.make_set(["a.png", "b.png"]).rename(self.dir / "train.json")
        (self.dir / "soft.json").symlink_to("train.json")
        (self.dir / "here").symlink_to(".")
        for source, folder in (("train.json", "."), ("soft.json", "."), ("train.json", "here")):
            self.assert_refused("split", source, "-o", folder, "--force")


@needs_shared
class KnownFaults(ToolTest):
    def test_results_from_a_folder(self):
        case = SHARED / "faults" / "predict-folder-then-eval"
        done = self.report("eval", case / "annotations.json", case / "results.json", "--strict")
        self.assertAlmostEqual(done["segm"][0], 1)

    def test_one_file_twice(self):
        path = SHARED / "faults" / "split-same-file-twice" / "annotations.json"
        done = self.report("split", path, "-o", "parts", "--val", 0.5)
        self.assertEqual((done["train"]["sources"], done["val"]["sources"]), (2, 2))
