"""Files as tools and people really write them."""

import copy
import json
import resource
import struct

from checkpoints import read_tensors
from harness import SHARED, TOOL_THREADS, ToolTest, needs_cocodet, needs_shared, read_json
from image_files import png

WIDTH, HEIGHT = 64, 48
SQUARE = [10, 8, 30, 8, 30, 24, 10, 24]
POINTS = list(zip(SQUARE[::2], SQUARE[1::2]))
BOX, AREA = [10, 8, 20, 16], 320
RUNS = {"size": [HEIGHT, WIDTH], "counts": [488, *[16, 32] * 19, 16, 1656]}  # the same square


def write_png(path, width=WIDTH, height=HEIGHT, row=None, depth=8):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(png(width, [row or bytes(width)] * height, depth))


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))


def kinds(found):
    return [problem["kind"] for problem in found["problems"]]


class DialectTest(ToolTest):
    def setUp(self):
        super().setUp()
        write_png(self.dir / "images" / "a.png")
        self.image = {"id": 1, "file_name": "a.png", "width": WIDTH, "height": HEIGHT}
        self.annotation = {"id": 1, "image_id": 1, "category_id": 1, "bbox": BOX, "segmentation": [SQUARE]}
        self.coco = {
            "images": [self.image],
            "annotations": [self.annotation],
            "categories": [{"id": 1, "name": "cell"}],
        }

    def save(self):
        return self.write_json("set.json", self.coco)

    def fix(self, *flags, path=None, left=()):
        """Returns the report and the repaired file, which must hold the same and be clean."""
        found = self.report("check", path or self.save(), "--fix", "fixed.json", *flags)
        again = self.report("check", "fixed.json")
        self.assertEqual(kinds(again), list(left))
        for key in ("images", "instances", "crowd", "mask_pixels", "classes"):
            self.assertEqual(again[key], found[key], key)
        return found, json.loads((self.dir / "fixed.json").read_bytes().decode(), parse_constant=self.fail)

    def dump(self, path, *flags):
        self.call("dump", path, "-o", "batch", "--batch-size", 1, *flags)
        return {name: data for name, (_, _, data) in read_tensors(self.dir / "batch")[1].items()}


class Records(DialectTest):
    def test_every_spelling_of_a_mask_is_the_same_mask(self):
        plain = self.dump(self.save())
        self.assertEqual(sum(plain["masks"]), AREA)
        for spelling in (
            SQUARE,
            POINTS,
            [POINTS],
            [[point] for point in POINTS],
            [[[point] for point in POINTS]],
            [{"x": x, "y": y} for x, y in POINTS],
            [[], list(map(str, SQUARE))],
            [[SQUARE]],
            [[POINTS]],
            RUNS,
            [RUNS],
        ):
            with self.subTest(spelling):
                self.annotation["segmentation"] = spelling
                self.assertEqual(self.dump(self.save(), "--strict"), plain)

    def test_boxes_and_masks_mend_each_other(self):
        fractions = [[value / 64 for value in SQUARE]]
        for box, mask, kind, expected, pixels in (
            ([10, 8, 30, 24], [SQUARE], "box_mismatch", BOX, AREA),  # two corners
            ([20, 16, 20, 16], RUNS, "box_mismatch", BOX, AREA),  # from the centre
            ([0.15, 0.16, 0.3, 0.3], [SQUARE], "box_mismatch", BOX, AREA),
            ([0, 0, 64, 48], [SQUARE], "box_mismatch", BOX, AREA),
            ([4, 1, 32, 30], [SQUARE], None, [4, 1, 32, 30], AREA),  # loose, as after a rotation
            (BOX, [[*SQUARE, 10, 47, 10, 24]], None, BOX, AREA),  # with a whisker that covers nothing
            (BOX, fractions, "bad_mask", BOX, 0),
            ([30, 24, -20, -16], [], "bad_box", BOX, 0),
        ):
            with self.subTest(box=box, mask=mask):
                self.annotation.update(bbox=box, segmentation=mask)
                found, fixed = self.fix()
                self.assertEqual((kinds(found), found["mask_pixels"]), ([kind] if kind else [], pixels))
                self.assertEqual(fixed["annotations"][0]["bbox"], expected)
        self.annotation.update(bbox=[0.3, 0.3, 0.2, 0.2], segmentation=[])
        self.assertEqual(kinds(self.report("check", self.save())), ["not_pixels"])

    def test_ids_become_distinct_numbers(self):
        write_png(self.dir / "images" / "b.png")
        self.coco["images"].append({"id": "b", "filename": "b.png"})
        self.coco["categories"] += [{"id": "x", "name": "dust"}, {"id": 1.0, "name": "cell"}]
        self.coco["annotations"] += [
            {**self.annotation, "id": 1, "image_id": "b", "category_id": "x", "note": float("nan")},
            {**self.annotation, "id": 0, "image_id": "1", "iscrowd": True},
            {**self.annotation, "id": 2, "image_id": 123, "segmentation": RUNS},
        ]
        self.save().write_text(json.dumps(self.coco).replace("123", "1e0"))
        found, fixed = self.fix(path="set.json")
        self.assertEqual(kinds(found), [])
        self.assertEqual(
            fixed["images"][1],
            {"id": 2, "original_id": "b", "file_name": "b.png", "width": WIDTH, "height": HEIGHT},
        )
        self.assertEqual(
            [
                (a["id"], a["image_id"], a["category_id"], a["iscrowd"], a["area"])
                for a in fixed["annotations"]
            ],
            [(1, 1, 1, 0, AREA), (3, 2, 2, 0, AREA), (4, 1, 1, 1, AREA), (2, 1, 1, 0, AREA)],
        )

    def test_two_files_under_one_id_are_both_skipped(self):
        for name, number in (("b.png", 1), ("c.png", 2)):
            write_png(self.dir / "images" / name)
            self.coco["images"].append({"id": number, "file_name": name})
        found, fixed = self.fix()
        self.assertEqual(kinds(found), ["duplicate_id"])
        self.assertEqual(([image["id"] for image in fixed["images"]], fixed["annotations"]), ([2], []))

    def test_a_placeholder_is_kept_and_told_of(self):
        self.coco["categories"].append({"id": 0, "name": "cells", "supercategory": "none"})
        done = self.call("check", self.save(), "--strict", "--json")
        found = json.loads(done.stdout)
        self.assertEqual((found["classes"], found["notes"][0]["kind"]), (2, "placeholder_category"))
        self.assertIn('"cells", is unused', done.stderr)
        self.assertEqual(self.dump("set.json")["labels"], struct.pack("<i", 1))

    def test_crowds_can_be_read_as_instances(self):
        plain = self.dump(self.save())
        self.annotation.update(iscrowd=1, segmentation=RUNS)
        self.assertRegex(self.call("check", self.save()).stderr, "CVAT.*--crowds-as-instances")
        self.assertEqual(self.dump("set.json", "--crowds-as-instances", "--strict"), plain)
        self.assertEqual(self.fix("--crowds-as-instances")[0]["instances"], 1)
        results = self.write_json("results.json", [{**self.annotation, "iscrowd": 0, "score": 1}])
        self.assertAlmostEqual(
            self.report("eval", "set.json", results, "--crowds-as-instances")["segm"][0], 1
        )
        self.coco["annotations"] += [
            {**self.annotation, "segmentation": [SQUARE]},
            {"image_id": 1, "category_id": 1, "bbox": BOX},
        ]
        self.assertEqual(kinds(self.report("check", self.save())), ["only_crowds"])

    def test_warnings_are_grouped_and_json_lists_them_all(self):
        self.coco["annotations"] += [{**self.annotation, "id": i, "category_id": 9} for i in range(2, 22)]
        done = self.call("check", self.save(), "--json")
        found = json.loads(done.stdout)
        self.assertEqual((len(found["problems"]), found["problem_counts"]), (20, {"unknown_category": 20}))
        self.assertEqual(done.stderr.count("correct category_id"), 5)
        self.assertIn("unknown_category, 20 in all", done.stderr)

    def test_fix_never_replaces_an_input_nor_leaves_half_a_file(self):
        before = self.save().read_bytes()
        for target in ("set.json", "images/a.png"):
            self.assertIn("is an input", self.call("check", "set.json", "--fix", target, status=1).stderr)
        self.assertEqual((self.dir / "set.json").read_bytes(), before)
        self.call("check", "set.json", "--fix", "fixed.json", status=1, preexec_fn=limit_file_size)
        (self.dir / "images" / "a.png").unlink()
        self.call("check", "set.json", "--fix", "fixed.json", status=1)
        self.assertEqual(sorted(path.name for path in self.dir.iterdir()), ["images", "set.json"])


class Images(DialectTest):
    def test_a_wrong_size_is_skipped_scaled_or_kept(self):
        write_png(self.dir / "images" / "a.png", 2 * WIDTH, 3 * HEIGHT)
        self.annotation.update(keypoints=[12, 10, 2], area=AREA)
        self.coco["annotations"].append({**self.annotation, "id": 2, "segmentation": RUNS})
        self.assertIn("--wrong-size scale", self.call("check", self.save(), status=1).stderr)
        for choice, x, y in (("scale", 2, 3), ("keep", 1, 1)):
            flags = ("--wrong-size", choice, "--strict")
            found, fixed = self.fix(*flags)
            self.assertEqual(found["mask_pixels"], 2 * AREA * x * y)
            batch = self.dump("set.json", *flags)
            self.assertEqual(batch, self.dump("fixed.json"))
            self.assertEqual(struct.unpack("<4f", batch["centers"]), (20 * x, 16 * y) * 2)
            self.call("build", "set.json", "-o", choice, "--max-instances", 9, *flags)
            for each in (
                fixed["annotations"] + read_json(self.dir / choice / "annotations.json")["annotations"]
            ):
                self.assertEqual(
                    (each["bbox"], each["area"], each["keypoints"]),
                    ([10 * x, 8 * y, 20 * x, 16 * y], AREA * x * y, [12 * x, 10 * y, 2]),
                )

    def test_a_size_that_cannot_be_real_is_read_from_the_image(self):
        for side in (0, -1, None, "", 1e12):
            self.image.update(width=side, height=side)
            self.assertEqual(self.report("check", self.save(), "--strict")["mask_pixels"], AREA)

    def test_paths_from_another_computer(self):
        found_as = {
            "C:\\Users\\me\\day1\\x.png": "day1/x.png",
            "/home/me/day2/x.png": "day2/x.png",
            "IMG_1.JPEG\u00a0 ": "img_1.jpg",
            "/data/upload/3/36c114a4-left.png": "left.png",
            "https://example.org/two%20words.png?token=a/b": "two words.png",
            "cafe\u0301.png": "caf\u00e9.png",
            "scan.tiff": "scan.png",
        }
        lost = ["x.png", "old/a.png", "one/twin.png", "two/twin.png", "mask.jpg"]
        for name in [*found_as.values(), "twin.png", "mask.png"]:
            write_png(self.dir / "images" / name)
        self.coco["images"] += [{"id": i, "file_name": name} for i, name in enumerate([*found_as, *lost], 2)]
        found, fixed = self.fix()
        self.assertEqual(found["problem_counts"], {"moved_image": len(found_as), "missing_image": len(lost)})
        self.assertEqual([image["file_name"] for image in fixed["images"]], ["a.png", *found_as.values()])

    def test_the_folder_is_found_by_the_ends_of_addresses(self):
        self.image["coco_url"] = "http://example.org/images/" + self.image.pop("file_name")
        (self.dir / "labels").mkdir()
        self.assertEqual(self.report("check", self.write_json("labels/lvis.json", self.coco))["instances"], 1)

    def test_sixteen_bits_of_which_twelve_are_used(self):
        values = [65 * x for x in range(WIDTH)]
        write_png(self.dir / "images" / "a.png", row=struct.pack(f">{WIDTH}H", *values), depth=16)
        found, _ = self.fix()
        self.assertEqual(kinds(found), ["narrow_range"])
        for path, flags, bits in (
            ("set.json", (), 12),
            ("fixed.json", ("--strict",), 12),
            ("set.json", ("--bit-depth", 16, "--strict"), 16),
            ("fixed.json", ("--bit-depth", 10), 10),
        ):
            expected = bytes(min(value >> bits - 8, 255) for value in values)
            self.assertEqual(self.dump(path, *flags)["images"], expected * 3 * HEIGHT)
        # The leftmost tile alone would fit ten bits.
        self.coco["annotations"] = []
        self.call("build", self.save(), "-o", "tiles", "--tile", "16x48")
        tile = self.dump("tiles/annotations.json", "--no-shuffle", "--strict")["images"]
        self.assertEqual(tile[:8], bytes(value >> 4 for value in values[:8]))

    def test_a_cut_jpeg_is_skipped_whatever_part_is_needed(self):
        path = self.synth(2, 5, "96x640")
        image = path.parent / "images" / "000001.jpg"
        start = image.read_bytes()[:-300]
        crop = {"type": "RandomCrop", "crop_size": [32, 32], "allow_negative_crop": True}
        flags = ("--config", self.write_json("crop.json", [crop]), "--no-shuffle")
        for number, ending in enumerate((b"", bytes(300), b"\xff\xd9")):
            image.write_bytes(start + ending)
            self.assertEqual(kinds(self.report("check", path)), ["bad_image"])
            self.assertEqual(self.report("build", path, "-o", number, "--max-instances", 9)["images"], 1)
            for more in ((), ("--no-cache",), ("--no-cache", "--seed", 1)):
                self.assertEqual(self.dump(path, *flags, *more)["image_index"], struct.pack("<i", 1))

    def test_other_formats_are_named(self):
        for name, start in (
            ("TIFF", b"II*\0"),
            ("WebP", b"RIFF\0\0\0\0WEBP"),
            ("BMP", b"BM6\0"),
            ("AVIF", b"\0\0\0\x1cftypavif"),
            ("DICOM", bytes(128) + b"DICM"),
        ):
            (self.dir / "images" / "a.png").write_bytes(start + bytes(40))
            for path in (self.save(), "images/a.png"):
                self.assertRegex(self.call("check", path, status=1).stderr, f"a.png: .*{name}.*convert it")


class Text(DialectTest):
    def test_encodings(self):
        name = "C\u0153ur \u00e9 \u20ac"
        (self.dir / "images" / "a.png").rename(self.dir / "images" / f"{name}.png")
        self.image["file_name"] = f"{name}.png"
        self.coco["categories"][0]["name"] = self.annotation["note"] = name
        _, expected = self.fix()
        for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"):
            with self.subTest(encoding):
                text = json.dumps(self.coco, ensure_ascii=False, indent=1).replace("\n", "\r\n")
                (self.dir / "set.json").write_bytes(text.encode(encoding))
                found, fixed = self.fix(path="set.json")
                self.assertEqual(kinds(found), ["bad_encoding"] * 2 * (encoding == "cp1252"))
                self.assertEqual(fixed, expected)
                (self.dir / "names.txt").write_bytes(f"{name} \r\n\r\n".encode(encoding))
                config = {"classes": [name], "pipeline": [{"type": "Pad", "size": [70, 70]}]}
                text = json.dumps(config, ensure_ascii=False) + "\r\n\r\n"
                (self.dir / "config.json").write_bytes(text.encode(encoding))
                for flags in ((), ("--classes", "names.txt")):
                    batch = self.dump("fixed.json", "--config", "config.json", "--strict", *flags)
                    self.assertEqual(sum(batch["masks"]), AREA)

    def test_utf16_longer_than_the_window(self):
        for shift in ("", " "):  # so that a surrogate pair lies across a window's edge
            notes = [shift + "\U0001f9eb" * 70000, "\u00e9\u4e2d" * 40000, "end"]
            self.coco["annotations"] = [
                {"id": i, "image_id": 1, "category_id": 1, "bbox": [i, 0, 5, 5], "note": n}
                for i, n in enumerate(notes, 1)
            ]
            (self.dir / "set.json").write_bytes(json.dumps(self.coco, ensure_ascii=False).encode("utf-16"))
            self.assertTrue([each["note"] for each in self.fix(path="set.json")[1]["annotations"]] == notes)

    def test_bytes_that_windows_1252_leaves_unassigned_keep_their_values(self):
        """A DOS code page has its u with an umlaut at 0x81."""
        self.save().write_bytes(
            json.dumps(self.coco).encode().replace(b"cell", b"\x80\x81\x8d\x8f\x90\x9d\x9f")
        )
        found, fixed = self.fix(path="set.json")
        self.assertEqual(kinds(found), ["bad_encoding"])
        self.assertEqual(fixed["categories"][0]["name"], "\u20ac\x81\x8d\x8f\x90\x9d\u0178")

    def test_half_a_surrogate_pair_is_read_as_its_escape_and_an_odd_last_byte_is_dropped(self):
        self.coco["categories"][0]["name"] = "cut \ud83e"
        self.image["note"] = "\uddeb\ud83e\U0001f9eb"
        self.annotation["note"] = "a later record"
        expected = self.fix()[1]
        for encoding in ("utf-16-le", "utf-16-be"):
            with self.subTest(encoding):
                text = json.dumps(self.coco, ensure_ascii=False).encode(encoding, "surrogatepass")
                (self.dir / "set.json").write_bytes(text + b"\n")
                found, fixed = self.fix(path="set.json")
                self.assertEqual(kinds(found), ["bad_encoding"])
                self.assertEqual(fixed["categories"], expected["categories"])
                self.assertEqual(fixed["annotations"], expected["annotations"])

    def test_other_syntax_is_named(self):
        self.coco["categories"].append({"id": 2, "name": "c\u00e9ll"})
        for flag, text, words in (
            ("--config", '{"pipeline": [],}', "line 1, column 17.*trailing comma"),
            ("--config", '{\n# crops\n"pipeline": []}', "line 2.*comments"),
            ("--config", "train_pipeline = [dict(type='Pad')]", "Python"),
            ("--config", "{\u201cpipeline\u201d: []}", "straight quotes"),
            ("--classes", "# classes\ncell", "no comments"),
            ("--classes", "ce\u0301ll", "NFC against NFD"),
            ("--classes", "cell,\n", "no commas"),
            ("--classes", "classes = ('cell',)", "Python"),
        ):
            (self.dir / "typed").write_bytes(text.encode())
            done = self.call("dump", self.save(), "-o", "batch", flag, "typed", status=1)
            self.assertRegex(done.stderr, f"typed: .*{words}")

    def test_names_cannot_steer_a_terminal_or_break_json(self):
        name = '\x1b]0;x\x07\x9b2J\r"\\q\ud800'
        self.coco["categories"] += [{"id": 0, "name": name}, {"id": name, "name": name}]
        self.coco["images"].append({"id": name, "file_name": name})
        self.coco["annotations"].append({**self.annotation, "id": name, "category_id": name, "bbox": [1]})
        self.annotation["typed"] = "@"
        self.save().write_bytes(
            json.dumps(self.coco).encode().replace(b'"@"', b'["C:\\data\t\xff", 007, 1.]')
        )
        for words in (
            ("check", "--fix", "fixed.json"),
            ("stats",),
            ("build", "-o", "out", "--force", "--max-instances", 1),
        ):
            for form in ((), ("--json",)):
                done = self.call(words[0], "set.json", *words[1:], *form)
                self.assertNotRegex(done.stdout + done.stderr, "[\0-\t\v-\x1f\x7f-\x9f]")
            self.assertIsInstance(json.loads(done.stdout), dict)
        self.assertEqual(
            read_json(self.dir / "fixed.json")["annotations"][0]["typed"], ["C:\\data\t\xff", 7, 1]
        )
        self.assertEqual(len(read_json(self.dir / "out" / "report.json")["unfit"]), 2)


class Tools(DialectTest):
    def add_escaping_names(self):
        for number, name in enumerate(
            ("../up.png", str(self.dir / "far" / "a.png"), "..\\far\\..png", "..."), 2
        ):
            write_png(self.dir / "images" / name.replace("\\", "/"))
            self.coco["images"].append({"id": f"../{number}", "file_name": name})
        self.save()

    def changed_outside(self, folder, *words, **options):
        """Runs a command that must write one file for each image into the folder."""

        def others():
            paths = (path for path in self.dir.rglob("*") if path.is_file())
            return {path: path.stat().st_mtime_ns for path in paths if path.parent != self.dir / folder}

        before = others()
        self.call(*words, **options)
        self.assertEqual(len(list((self.dir / folder).iterdir())), len(self.coco["images"]))
        return {path.relative_to(self.dir).as_posix() for path, _ in others().items() ^ before.items()}

    def test_build_writes_only_into_its_folder(self):
        self.add_escaping_names()
        others = self.changed_outside("out/images", "build", "set.json", "-o", "out", "--max-instances", 9)
        self.assertEqual(others, {"out/annotations.json", "out/report.json"})

    @needs_cocodet
    def test_cocodet_takes_the_same_choices(self):
        clean = copy.deepcopy(self.coco)
        self.image.update(width=WIDTH // 2, height=HEIGHT // 2)
        self.annotation.update(iscrowd=1, bbox=[v / 2 for v in BOX], segmentation=[[v / 2 for v in SQUARE]])
        config = self.write_json("config.json", {"pipeline": []})
        train = ("train", self.save(), "--model", "nano", "--config", config, "--steps", 1, "--batch-size", 1)
        flags = ("--wrong-size", "scale", "--crowds-as-instances")
        refusal = self.cocodet(*train, "--work-dir", "run", *flags[:2], status=1).stderr
        self.assertRegex(refusal, "error: .*no instances to train on; --crowds-as-instances")
        self.cocodet(*train, "--work-dir", "run", "--val", "set.json", *flags)

        # The model's own detections, stated at half the size, must score as they do at the real one.
        scoring = ("--score-thr", 0, "--max-dets", 3)
        self.cocodet("predict", "run/last.safetensors", "set.json", "-o", "found.json", *scoring, *flags)
        found = read_json(self.dir / "found.json")[0]
        self.annotation.update(bbox=[v / 2 for v in found["bbox"]], segmentation=[])
        scores = self.cocodet("eval", "run/last.safetensors", self.save(), "--json", *scoring, *flags)
        self.assertAlmostEqual(json.loads(scores.stdout)["bbox"][0], 1)

        self.coco = clean
        self.add_escaping_names()
        words = ("predict", "run/last.safetensors", "set.json", "--draw", "drawn", *TOOL_THREADS)
        self.assertEqual(self.changed_outside("drawn", *words, tool="cocodet"), set())


FAULTS = (
    "cvat-polygons-and-brush",
    "duplicate-annotations",
    "five-number-box",
    "ignore-flag",
    "jpeg-no-end-marker",
    "over-nested-polygon",
    "png-exif-quarter-turn",
)


@needs_shared
class KnownOddities(ToolTest):
    def test_each_gives_its_answer(self):
        cases = [*sorted((SHARED / "cases").iterdir()), *(SHARED / "faults" / name for name in FAULTS)]
        self.assertGreater(len(cases), len(FAULTS))
        for case in cases:
            with self.subTest(case.name):
                expected = read_json(case / "expect.json")
                failed = expected["outcome"] == "error"
                done = self.call(
                    "check", case / "annotations.json", "--json", "--fix", case.name, status=failed
                )
                found = json.loads(done.stdout)
                self.assertEqual(bool(found["problems"]), expected["outcome"] != "ok")
                for words in expected["mentions"]:
                    self.assertIn(words.lower(), done.stderr.lower())
                self.assertEqual((self.dir / case.name).exists(), not failed)
                if not failed:
                    fixed = self.report("check", case.name, "--images", case / "images")
                    self.assertEqual(kinds(fixed), [kind for kind in kinds(found) if kind == "only_crowds"])
                    for key in ("images", "instances", "crowd", "mask_pixels"):
                        self.assertEqual((found[key], fixed[key]), (expected[key],) * 2, key)
