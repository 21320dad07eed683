"""Classes, sampling and semantic maps, as flags and config keys."""

import json

from checkpoints import read_tensors
from harness import TOOL_THREADS, ToolTest, needs_cocodet, read_json
from image_files import png

WIDTH, HEIGHT = 64, 48
WITH_SEG = {"type": "LoadAnnotations", "with_mask": True, "with_seg": True}


def write_png(path, rows, color_type=0):
    width = len(rows[0]) // (3 if color_type == 2 else 1)
    path.write_bytes(png(width, rows, color_type=color_type))


class DataTest(ToolTest):
    def setUp(self):
        super().setUp()
        self.set = self.synth(3, 12, f"{WIDTH}x{HEIGHT}")
        self.coco = read_json(self.set)
        self.names = [category["name"] for category in self.coco["categories"]]
        (self.dir / "configs").mkdir()

    def config(self, **keys):
        return self.write_json("configs/config.json", {"pipeline": [], **keys})

    def dump(self, *flags, status=0, **keys):
        words = ("--config", self.config(**keys), "--no-shuffle", "--batch-size", 8, *flags)
        return self.call("dump", self.set, "-o", "batch", *words, status=status).stderr

    def tensor(self, name):
        kind, _, data = read_tensors(self.dir / "batch")[1][name]
        return list(memoryview(data).cast({"I32": "i", "U8": "B"}[kind]))


class Classes(DataTest):
    def assert_labels_follow(self, names):
        name_of = {category["id"]: category["name"] for category in self.coco["categories"]}
        all_names = [name_of[annotation["category_id"]] for annotation in self.coco["annotations"]]
        expected = [names.index(name) for name in all_names if name in names]
        self.assertEqual(self.tensor("labels"), expected)
        return len(all_names) - len(expected)

    def test_a_list_a_file_or_a_flag_orders_the_labels(self):
        chosen = self.names[:0:-1]
        warnings = self.dump(classes=chosen)
        left_out = self.assert_labels_follow(chosen)
        self.assertEqual(warnings.count("warning"), 1)
        self.assertIn(f"{left_out} annotations are left out", warnings)
        (self.dir / "configs" / "names.txt").write_bytes(("\ufeff" + " \r\n\r\n".join(chosen)).encode())
        self.dump(classes="names.txt")
        self.assert_labels_follow(chosen)
        (self.dir / "all.txt").write_text("\n".join(self.names[::-1]) + "\n")
        self.assertEqual(self.dump("--classes", "all.txt", classes="names.txt"), "")
        self.assert_labels_follow(self.names[::-1])

    def test_faults_name_their_file_and_remedy(self):
        first = self.names[0]
        for content, expected in [
            (f"{first}s".encode(), f'did you mean "{first}"'),
            (f"{first}\n{first}".encode(), "listed twice"),
            (first.encode("utf-32"), "not UTF-8"),
            (b"", "no class is named"),
        ]:
            (self.dir / "names.txt").write_bytes(content)
            self.assertRegex(self.dump("--classes", "names.txt", status=1), f"names.txt: .*{expected}")
        for keys, expected in [
            ({"classes": [1]}, "a list of names"),
            ({"oversample_thr": 2}, "from 0 to 1"),
            ({"repeat": 0}, "from 1 to"),
            ({"filter_cfg": {"minsize": 3}}, 'did you mean "min_size"'),
            ({"filter_cfg": {"filter_empty_gt": True}, "filter_empty_gt": False}, "contradicts"),
        ]:
            self.assertRegex(self.dump(status=1, **keys), f"config.json: .*{expected}")


class Sampling(DataTest):
    def test_flags_do_as_keys_do_and_override_them(self):
        self.coco["annotations"] = [
            a for a in self.coco["annotations"] if a["image_id"] != self.coco["images"][1]["id"]
        ]
        self.set.write_text(json.dumps(self.coco))
        for flags, keys in [
            (["--filter-empty-gt"], {}),
            ([], {"filter_empty_gt": True}),
            (["--min-size", 0], {"filter_cfg": {"filter_empty_gt": True, "min_size": 999}}),
        ]:
            self.assertIn("leave out 1 of 3 images", self.dump(*flags, "--strict", **keys))
            self.assertEqual(self.tensor("image_index"), [0, 2])
        self.dump("--oversample-thr", 1)
        self.assertEqual(self.tensor("image_index"), [0, 0, 1, 2, 2])
        self.dump(filter_empty_gt=True, repeat=2)
        self.assertEqual(self.tensor("image_index"), [0, 0, 2, 2])
        self.assertIn("leave none", self.dump("--min-size", HEIGHT + 1, status=1))

    def test_what_was_assumed_is_a_note(self):
        pipeline = [{"type": "RandomCrop", "crop_size": [32, 16]}]
        self.assertIn("note: ", self.dump("--strict", pipeline=pipeline))


class SemanticMaps(DataTest):
    def setUp(self):
        super().setUp()
        (self.dir / "maps").mkdir()
        self.maps = [
            (self.dir / "maps" / image["file_name"]).with_suffix(".png") for image in self.coco["images"]
        ]
        for path in self.maps:
            write_png(path, [bytes([1, 255] * (WIDTH // 2))] * HEIGHT)

    def assert_refused(self, *expected):
        crop = {"type": "RandomCrop", "crop_size": [2, 2], "allow_negative_crop": True}
        (problem,) = self.report("check", self.set, "--seg-maps", "maps", status=1)["problems"]
        self.assertEqual((problem["severity"], problem["kind"]), ("error", "bad_seg_map"))
        for message in (
            problem["message"],
            self.dump(status=1, pipeline=[WITH_SEG, crop], seg_prefix="../maps"),
        ):
            for words in self.maps[1].name, *expected:
                self.assertIn(words, message)

    def test_bad_maps_fail_both_check_and_the_loader(self):
        self.call("check", self.set, "--seg-maps", "maps", "--strict")
        past = len(self.names) + 1
        write_png(self.maps[1], [bytes(WIDTH)] * (HEIGHT - 1) + [bytes(WIDTH - 1) + bytes([past])])
        self.assert_refused(f"value {past} at x {WIDTH - 1}, y {HEIGHT - 1}")
        self.call("check", self.set, "--seg-maps", "maps", "--seg-classes", past + 1)
        self.dump("--seg-maps", "maps", pipeline=[WITH_SEG], seg_classes=past + 1)
        self.assertEqual(set(self.tensor("semantic")), {0, 1, past, 255})
        write_png(self.maps[1], [bytes(WIDTH)] * 7)
        self.assert_refused(f"is {WIDTH}x7")
        write_png(self.maps[1], [bytes(3 * WIDTH)] * HEIGHT, color_type=2)
        self.assert_refused("not colours")
        self.maps[1].unlink()
        self.assert_refused("not found")

    def test_what_cannot_work_is_said(self):
        self.assertIn("set with_seg", self.dump("--seg-maps", "maps"))
        self.assertIn(
            "InstaBoost",
            self.dump("--seg-maps", "maps", status=1, pipeline=[WITH_SEG, {"type": "InstaBoost"}]),
        )
        self.assertIn("seg_classes is 1", self.dump(status=1, pipeline=[WITH_SEG], seg_classes=1))
        self.coco["categories"] += [{"id": 1000 + i, "name": str(i)} for i in range(255 - len(self.names))]
        self.set.write_text(json.dumps(self.coco))
        self.assertIn("255 classes", self.dump(status=1, pipeline=[WITH_SEG]))


@needs_cocodet
class Trainer(DataTest):
    def plan(self, status=0, **keys):
        words = ("plan", self.set, "--model", "nano", "--config", self.config(**keys), *TOOL_THREADS)
        return self.call(*words, tool="cocodet", status=status).stderr

    def test_a_file_of_classes_may_name_a_subset_of_the_labels(self):
        names = self.dir / "configs" / "names.txt"
        names.write_text("\r\n".join(self.names[::-1]))
        self.assertIn(
            "with_seg is passed over", self.plan(classes="names.txt", pipeline=[WITH_SEG], mmdet_version=3)
        )
        names.write_text(self.names[0])
        self.assertIn("are left out, since classes lacks", self.plan(classes="names.txt"))

    def test_an_epoch_follows_the_sampling_and_so_does_a_resume(self):
        self.coco["annotations"] = [
            a for a in self.coco["annotations"] if a["image_id"] != self.coco["images"][1]["id"]
        ]
        self.set.write_text(json.dumps(self.coco))
        config = self.config(filter_cfg={"filter_empty_gt": True})
        words = ("train", self.set, "--model", "nano", "--config", config, "--work-dir", "run", *TOOL_THREADS)
        done = self.call(*words, "--epochs", 1, "--batch-size", 1, "--group-by-aspect-ratio", tool="cocodet")
        self.assertIn("leave out 1 of 3 images", done.stderr)
        self.assertEqual(len((self.dir / "run" / "log.jsonl").read_text().splitlines()), 2)
        self.call(*words, "--resume", "--epochs", 2, tool="cocodet")
        self.assertEqual(len((self.dir / "run" / "log.jsonl").read_text().splitlines()), 4)

    def test_validation_takes_one_fixed_view(self):
        def views(*steps, flip=False):
            transforms = [{"type": "Resize", "keep_ratio": True}, {"type": "RandomFlip"}, *steps]
            return {
                "type": "MultiScaleFlipAug",
                "img_scale": [64, 64],
                "flip": flip,
                "transforms": transforms,
            }

        self.plan(val_pipeline=[views({"type": "ImageToTensor", "keys": ["img"]})])
        for step, expected in [
            (views(flip=True), "2 views"),
            (views({"type": "PhotoMetricDistortion"}), "[0] (PhotoMetricDistortion) is for training"),
            ({"type": "Mosaic"}, "(Mosaic) is for training"),
            ({"type": "Rotate"}, "(Rotate) is for training"),
        ]:
            self.assertIn(expected, self.plan(status=1, val_pipeline=[step]))
