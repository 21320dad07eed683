"""No label is lost, repeated or misplaced in silence."""

import itertools
import struct

from cli.test_dialects import AREA, BOX, HEIGHT, RUNS, SQUARE, WIDTH, DialectTest, kinds, write_png
from harness import read_json
from image_files import png_chunk

SLIVER = [40, 10.6, 60, 10.6, 60, 10.8, 40, 10.8]  # between two rows of pixel centres


def square(number, x, y=30, side=4, **more):
    corners = [x, y, x + side, y, x + side, y + side, x, y + side]
    ids = {"id": number, "image_id": 1, "category_id": 1}
    return {**ids, "bbox": [x, y, side, side], "segmentation": [corners], **more}


def exif_chunk(orientation):
    return png_chunk(b"eXIf", b"MM\0*" + struct.pack(">IHHHIHHI", 8, 1, 0x112, 3, 1, orientation, 0, 0))


class LabelTest(DialectTest):
    def score(self, found, *flags, **options):
        results = self.write_json("results.json", [{**each, "score": 1} for each in found])
        return self.call("eval", self.save(), results, *flags, **options)

    def assert_mask_ap(self, done, expected):
        self.assertRegex(done.stdout, f"segm {expected:.3f} ")


class Records(LabelTest):
    def test_an_ignored_annotation_is_an_ignore_region(self):
        self.coco["annotations"].append(square(2, 40, iscrowd=1))
        as_crowd = self.dump(self.save())
        self.assertEqual(sum(as_crowd["ignore"]), 16)
        for flag in (1, True, "1"):
            self.coco["annotations"][1] = square(2, 40, ignore=flag)
            self.assertEqual(self.dump(self.save(), "--strict"), as_crowd)
        self.assertEqual(self.dump("set.json", "--crowds-as-instances"), as_crowd)
        self.assertEqual([each["iscrowd"] for each in self.fix()[1]["annotations"]], [0, 1])
        done = self.score([self.annotation], "--strict")
        self.assert_mask_ap(done, 1)
        self.assertIn('"ignore": 1', done.stderr)
        self.coco["annotations"][1]["ignore"] = 0
        self.assertEqual(self.fix()[0]["instances"], 2)

    def test_the_parts_of_an_over_nested_polygon_are_all_read(self):
        other = square(2, 40)["segmentation"][0]
        self.annotation["bbox"] = [10, 8, 34, 26]
        for nested in ([[SQUARE, other]], [[SQUARE], [other]], [[[SQUARE, other]]]):
            self.annotation["segmentation"] = nested
            self.assertEqual(self.fix("--strict")[1]["annotations"][0]["segmentation"], [SQUARE, other])

    def test_a_box_in_one_list_too_many_is_read(self):
        self.annotation.update(bbox=[BOX], segmentation=[])
        self.assertEqual(self.fix("--strict")[1]["annotations"][0]["bbox"], BOX)

    def test_a_rotated_box_is_named(self):
        for box, words in (([*BOX, 0.3], "five numbers"), (SQUARE, "eight numbers")):
            self.coco["annotations"][1:] = [square(7, 40, bbox=box), square(8, 50, bbox=box, segmentation=[])]
            found, fixed = self.fix()
            self.assertEqual([each["bbox"] for each in fixed["annotations"]], [BOX, [40, 30, 4, 4]])
            self.assertEqual(kinds(found), ["bad_box"] * 2)
            self.assertRegex(found["problems"][0]["message"], f"annotation 7: .*{words}.*rotated.*its mask")
            self.assertRegex(found["problems"][1]["message"], f"annotation 8: .*{words}.*rotated.*skipped")
            self.assertIn(words, self.score([self.annotation]).stderr)

    def test_an_rle_in_row_major_order_keeps_its_box(self):
        plain, detection = self.dump(self.save()), dict(self.annotation)
        pixels = [10 <= x < 30 and 8 <= y < 24 for y in range(HEIGHT) for x in range(WIDTH)]
        counts = [len(list(run)) for _, run in itertools.groupby(pixels)]
        self.annotation["segmentation"] = {**RUNS, "counts": counts}
        found, _ = self.fix()
        self.assertEqual(kinds(found), ["rle_order"])
        self.assertEqual(self.dump("set.json"), plain)
        self.assertEqual(self.dump("fixed.json"), plain)
        done = self.score([detection])
        self.assert_mask_ap(done, 1)
        self.assertIn("row-major", done.stderr)

    def test_repeats_are_kept_once(self):
        self.coco["categories"].append({"id": 2, "name": "nucleus"})
        write_png(self.dir / "images" / "b.png")
        self.coco["images"].append({**self.image, "id": 2, "file_name": "b.png"})
        distinct = [
            self.annotation,
            {**self.annotation, "id": 2, "category_id": 2},
            {**self.annotation, "id": 3, "image_id": 2},
            {**self.annotation, "id": 4, "segmentation": [SQUARE[:6]]},
            {**self.annotation, "id": 5, "segmentation": RUNS, "image_id": 2, "category_id": 2},
            square(6, 40, segmentation=[]),
            square(7, 50, segmentation=[]),
        ]
        self.coco["annotations"] = distinct + [{**each, "id": each["id"] + 70} for each in distinct]
        found, fixed = self.fix()
        self.assertEqual(found["problem_counts"], {"repeated_annotation": 7})
        self.assertIn("annotation 71 repeats annotation 1 ", found["problems"][0]["message"])
        self.assertEqual(sorted(each["id"] for each in fixed["annotations"]), list(range(1, 8)))
        done = self.score(distinct)
        self.assertRegex(done.stdout, "bbox 1.000 ")
        self.assertRegex(done.stderr, "repeat.*7 in all.*id 71")

    def test_an_export_of_mostly_crowds_is_told_of(self):
        self.coco["annotations"] += [square(i + 2, 5 * i, iscrowd=1) for i in range(9)]
        found, _ = self.fix(left=["only_crowds"])
        for text in (found["problems"][0]["message"], self.score([self.annotation]).stderr):
            self.assertRegex(text, "9 of 10 annotations are crowds.*--crowds-as-instances")
        self.score(self.coco["annotations"], "--strict", "--crowds-as-instances")
        self.coco["annotations"] += [square(i + 20, 5 * i, y=40) for i in range(9)]
        self.fix("--strict")

    def test_a_mask_that_covers_no_pixel_is_told_of(self):
        box = [40, 10.6, 20, 0.2]
        self.coco["annotations"] += [square(7, 0, bbox=box, segmentation=[SLIVER]), square(8, 0, side=1)]
        found, fixed = self.fix()
        self.assertEqual((kinds(found), found["mask_pixels"]), (["empty_mask"], AREA + 1))
        self.assertRegex(found["problems"][0]["message"], "annotation 7: .*covers no pixel")
        self.assertEqual(fixed["annotations"][1]["bbox"], box)
        self.coco["annotations"].append(square(9, 50, segmentation={**RUNS, "counts": [WIDTH * HEIGHT]}))
        self.assertRegex(self.call("check", self.save()).stderr, "annotation 9")
        self.assertRegex(self.score([self.annotation]).stderr, "cover no pixel.*2 in all.*id 7")

    def test_eval_tells_of_lvis_fields(self):
        self.score([self.annotation], "--strict")
        for field in ("neg_category_ids", "not_exhaustive_category_ids"):
            self.coco["images"] = [{**self.image, field: []}]
            self.assertIn("LVIS", self.score([self.annotation], "--strict", status=1).stderr)


class Images(LabelTest):
    def test_a_png_is_turned_by_its_exif_wherever_that_stands(self):
        path = self.dir / "images" / "a.png"
        write_png(path, HEIGHT, WIDTH, row=bytes(range(HEIGHT)))
        stored = path.read_bytes()
        clockwise = bytes(y for y in range(HEIGHT) for _ in range(WIDTH))
        for place in (stored.index(b"IDAT") - 4, stored.index(b"IEND") - 4):
            for orientation, expected in ((6, clockwise), (8, clockwise[::-1])):
                path.write_bytes(stored[:place] + exif_chunk(orientation) + stored[place:])
                self.assertEqual(self.dump(self.save(), "--strict")["images"], expected * 3)
        self.image.update(width=HEIGHT, height=WIDTH)  # as a tool that ignores EXIF states it
        self.assertEqual(self.dump(self.save(), "--strict")["images"], bytes(range(HEIGHT)) * WIDTH * 3)

    def test_an_image_that_lacks_only_its_end_mark_is_read(self):
        path = self.synth(1, 5, "96x64")
        jpeg, png = path.parent / "images" / "000001.jpg", self.dir / "images" / "a.png"
        for dataset, image, mark_bytes in ((path, jpeg, 2), (self.save(), png, 12)):
            whole, content = self.dump(dataset), image.read_bytes()
            for trailer in (b"", bytes(500), b"camera settings" * 9):
                image.write_bytes(content[:-mark_bytes] + trailer)
                self.assertEqual(self.dump(dataset, "--strict"), whole)
                self.call("check", dataset, "--strict")
            image.write_bytes(content[: -mark_bytes - 16])
            self.assertIn("ends part-way", self.call("check", dataset, status=1).stderr)

    def test_names_that_exporters_changed(self):
        found_as = {
            "my photo (1).png": "my_photo_1.png",
            "field_png.rf.0123456789abcdef0123456789abcdef.jpg": "field.png",
            "row.png": "row_png.rf.fedcba9876543210fedcba9876543210.jpg",
            "/data/local-files/?d=plates%2Fwell.png": "plates/well.png",
            "1f2e3d4c__leaf.png": "leaf.png",
            "bare": "bare.png",
            "twice.png.png": "twice.png",
            "\u00c4pfel.png": "apfel.png",
            "saved.png": "saved.jpg",
        }
        not_found_as = {
            "tile_1_11.png": "tile_11_1.png",
            "frame_2.png": "frame_02.png",
            "20240101-plot.png": "20240202-plot.png",
            "copy_png.rf.aaaa.jpg": "copy_png.rf.bbbb.jpg",
            "photo.jpg": "masks/photo.png",
        }
        for name in [*found_as.values(), *not_found_as.values()]:
            write_png(self.dir / "images" / name)
        jpeg = self.synth(1, 1, "64x48").parent / "images" / "000001.jpg"
        jpeg.replace(self.dir / "images" / "saved.jpg")
        names = [*found_as, *not_found_as]
        self.coco["images"] += [{"id": i, "file_name": name} for i, name in enumerate(names, 2)]
        found, fixed = self.fix()
        self.assertEqual([image["file_name"] for image in fixed["images"]], ["a.png", *found_as.values()])
        self.assertEqual(
            found["problem_counts"], {"moved_image": len(found_as), "missing_image": len(not_found_as)}
        )

    def test_a_folder_gives_each_image_once_whatever_its_ending(self):
        folder = self.dir / "images"
        for name in ("b.jpe", "c.mpo", "no-ending", "day/d.png", "../elsewhere/e.png"):
            write_png(folder / name)
        (folder / "notes.txt").write_text("BMW, not a bitmap")
        links = {
            "dead.jpg": "gone.jpg",
            "loop": "../images",
            "up": "..",
            "same": "day",
            "far": "../elsewhere",
        }
        for name, target in links.items():
            (folder / name).symlink_to(target)
        found = self.report("check", "images", "--fix", "listed.json")
        self.assertEqual(kinds(found), ["missing_image"])
        self.assertRegex(found["problems"][0]["message"], "dead.jpg is a link")
        self.assertEqual(
            [image["file_name"] for image in read_json(self.dir / "listed.json")["images"]],
            ["a.png", "b.jpe", "c.mpo", "day/d.png", "far/e.png", "no-ending"],
        )


class OtherFormats(LabelTest):
    def test_a_file_that_is_not_json_is_called_what_it_is(self):
        for content, words in (
            (b'<?xml version="1.0"?>\n<annotation><filename>a.png</filename></annotation>', "XML.*VOC"),
            (b"\xef\xbb\xbf\n<annotations><version>1.1</version></annotations>", "XML"),
            ("<annotations/>".encode("utf-16"), "XML"),
            (b"<!DOCTYPE html><html></html>", "web page"),
            (b"# YOLO\ntrain: images/train\n", "YAML"),
            (b"0 0.5 0.5 0.2 0.1\n", "YOLO"),
            (b"filename,xmin,ymin\na.png,1,2\n", "CSV"),
            (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
            (b"\x80\x04\x95\0\0\0", "pickle"),
        ):
            (self.dir / "labels").write_bytes(content)
            for command in (("check", "labels"), ("eval", self.save(), "labels")):
                with self.subTest(words, command=command[0]):
                    message = self.call(*command, status=1).stderr
                    self.assertRegex(message, f"labels: not JSON, but .*{words}")
