"""The readers of label formats other than COCO."""

import base64
import json
import os
import unicodedata

from cli.label_sets import (
    BOXES,
    OBJECTS,
    STEM,
    TEXT_SETS,
    YAML,
    FormatTest,
    corners,
    dota_line,
    feature,
    geojson_file,
    label_png,
    labelme_file,
    numbered,
    voc_file,
    voc_object,
    yolo_lines,
)

AREAS = [16 * 12, 24 * 18]


class SavedTextTest(FormatTest):
    def test_each_format_reads_the_same_however_it_was_saved(self):
        def with_tabs(text):
            return text.replace("\n ", "\n\t").replace(" 0.", "\t0.").replace(" 24 ", "\t 24\t").encode()

        ways = {
            "plain": str.encode,
            "crlf": lambda text: text.replace("\n", "\r\n").encode(),
            "cr": lambda text: text.replace("\n", "\r").encode(),
            "bom": lambda text: text.encode("utf-8-sig"),
            "utf16": lambda text: text.encode("utf-16"),
            "windows": lambda text: text.encode("cp1252"),
            "blank": lambda text: ("\n" + text.replace("\n", " \n\n")).encode(),
            "unended": lambda text: text.rstrip().encode(),
            "tabs": with_tabs,
        }
        for kind in TEXT_SETS:
            for way, encode in ways.items():
                with self.subTest(kind=kind, way=way):
                    found, coco = self.read(self.write_set(kind, f"{kind}-{way}", encode))
                    self.assertEqual((found["problems"], self.boxes(coco)), ([], BOXES))

    def test_a_label_file_finds_an_image_whose_accents_a_mac_has_decomposed(self):
        self.write_set("dota")
        images = self.dir / "set" / "images"
        (images / f"{STEM}.png").rename(images / unicodedata.normalize("NFD", f"{STEM}.PNG"))
        self.assertEqual(self.boxes(self.read("set")[1]), BOXES)

    def test_a_damaged_label_file_loses_only_its_own_image(self):
        causes = {
            "yolo": ("labels/train/b.txt", b"\x89PNG\0\0\1", "binary"),
            "dota": ("labelTxt/b.txt", b"\x89PNG\0\0\1", "binary"),
            "voc": ("Annotations/b.xml", "<annotation>\n<object>\n</annotation>", "line 3.*broken XML"),
            "labelme": ("b.json", '{"shapes": [\n{"label": ', "line 2.*broken JSON"),
            "geojson": ("b.geojson", geojson_file([feature([corners(1, 1, 9, 9)])])[:-3], "broken JSON"),
        }
        for kind, (name, content, cause) in causes.items():
            with self.subTest(kind):
                self.write_set(kind, kind)
                self.image(f"{kind}/{TEXT_SETS[kind][0]}/b.png")
                self.write(f"{kind}/{name}", content)
                found, coco = self.read(kind)
                self.assert_messages(found["problems"], f"bad_label_file: .*{name}: .*{cause}")
                self.assertEqual((found["images"], self.boxes(coco)), (1, BOXES))

    def test_only_yolo_takes_an_image_without_labels_for_background(self):
        for kind, (images, _) in TEXT_SETS.items():
            with self.subTest(kind):
                self.image(f"{self.write_set(kind, kind)}/{images}/b.png")
                found = self.report("check", kind, "--format", kind)
                if kind == "yolo":
                    self.assertEqual((found["images"], found["problems"]), (2, []))
                    self.assertRegex(found["notes"][0]["message"], r"background \(1 of 2.*b.png")
                else:
                    self.assertEqual(found["images"], 1)
                    self.assert_messages(found["problems"], "missing_labels: .*b.png has no label file")

    def test_labels_without_an_image_are_counted(self):
        for kind, (_, files) in TEXT_SETS.items():
            with self.subTest(kind):
                name, text = list(files.items())[-1]
                self.write_set(kind, kind)
                self.write(f"{kind}/{name.replace(STEM, 'lost')}", text.replace(STEM, "lost"))
                self.assert_messages(self.report("check", kind)["problems"], "missing_image: .*lost")


class YoloTest(FormatTest):
    def lines(self, text, yaml=YAML):
        self.write_set("yolo")
        self.write("set/data.yaml", yaml)
        self.write(f"set/labels/train/{STEM}.txt", text)
        return self.read("set/data.yaml")

    def test_the_ways_to_name_a_split_and_its_classes(self):
        self.image("set/train/images/a.png", "set/more/images/deep/b.png")
        self.write("set/train/labels/a.txt", yolo_lines())
        self.write("set/more/labels/deep/b.txt", yolo_lines())
        self.write("set/train.txt", "./train/images/a.png\n\nmore\\images\\deep\\b.png\n")
        ways = {
            "train: ../train/images\nnc: 2\nnames: ['bête', 'cell']": 1,
            "path: more\ntrain: images\nnames:\n- bête\n- cell": 1,
            "path: ../datasets/gone\ntrain: train/images\ntest:\nnames: {1: cell, 0: bête}": 1,
            "train: C:\\Users\\me\\set\\train\\images\nnames: [bête, cell]": 1,
            f"train: {self.dir}/set/train/images/\nnames: [bête, cell]": 1,
            "train: [train/images, more/images]\nnames: [bête, cell]": 2,
            "train: train.txt\nnames: [bête, cell]": 2,
        }
        for yaml, images in ways.items():
            with self.subTest(yaml):
                found, coco = self.read(self.write("set/data.yaml", yaml))
                self.assertEqual((found["problems"], self.boxes(coco)), ([], sorted(BOXES * images)))

    def test_a_wrong_data_yaml_is_named_with_its_line(self):
        self.write_set("yolo")
        faults = {
            "train: images/train\nnames: [a, b\n": "line 3.*broken YAML",
            'train: "C:\\Users\\x"\n': "line 1.*forward slashes",
            "train: images/train\nnc: 3\nnames: [a, b]": "line 2: nc is not the number of names",
            "train: images/train\nnames:\n  a: b": "line 3: a class is not a number",
            "val: images/train\nnames: [a]": "no train split",
            "train: elsewhere/images\nnames: [a]": "elsewhere/images, which is not found",
            "- a\n": "not a data.yaml",
            "names:\n\t0: a\n  1: b": "line 3.*not tabs",
        }
        for yaml, message in faults.items():
            with self.subTest(yaml):
                done = self.call("check", self.write("set/data.yaml", yaml), status=1)
                self.assertRegex(done.stderr, f"data.yaml: .*{message}")

    def test_polygons_oriented_boxes_and_keypoints(self):
        found, coco = self.lines("1 .25 .25 .75 .25 .25 .75\n1.0 0.5 0 1 0.5 0.5 1 0 5e-1\n")
        self.assertEqual(
            [a["segmentation"] for a in coco["annotations"]],
            [[[16, 12, 48, 12, 16, 36]], [[32, 0, 64, 24, 32, 48, 0, 24]]],
        )
        found, coco = self.lines("1 .5 .5 .5 .5 .25 .5 2 0 0 0\n", YAML + "kpt_shape: [2, 3]\n")
        (annotation,) = coco["annotations"]
        self.assertEqual(
            (annotation["bbox"], annotation["keypoints"]), ([16, 12, 32, 24], [16, 24, 2, 0, 0, 0])
        )

    def test_each_bad_line_is_named_with_its_cause(self):
        bad = {
            "0 0,5 0,5 0,1 0,1": "decimal comma",
            "0,0.5,0.5,0.1,0.1": "commas between",
            "cell 0.5 0.5 0.1 0.1": '"cell" is not a number',
            "0 nan 0.5 0.1 0.1": '"nan" is not a number',
            "2 0.5 0.5 0.1 0.1": "class, 2, is not listed",
            "0 32 24 10 10": "not a fraction",
            "0 0.5 0.5 0.1 0.1 0.93": "confidence or angle",
            "0 0.5 0.5": "2 numbers",
            "0 0.5 0.5 0 0.1": "any area",
            yolo_lines().split("\n")[0]: "repeats .*line 1 ",
        }
        found, coco = self.lines(yolo_lines() + "\r\n" + "\n".join(bad))
        patterns = [f"{STEM}.txt, line {number}\\b.*{cause}" for number, cause in enumerate(bad.values(), 4)]
        self.assert_messages(found["problems"], *patterns)
        self.assertEqual(self.boxes(coco), BOXES)

    def test_an_image_with_no_readable_line_is_not_background(self):
        self.write_set("yolo")
        self.write(f"set/labels/train/{STEM}.txt", yolo_lines().replace(".", ","))
        self.assertRegex(self.call("stats", "set", status=1).stderr, "line 1: .*decimal comma")

    def test_a_folder_without_data_yaml_takes_classes_txt_or_numbers(self):
        self.image("set/images/a.png")
        self.write("set/labels/a.txt", yolo_lines())
        self.assertEqual([name for name, _ in self.boxes(self.read("set")[1])], ["0", "1"])
        self.write("set/labels/classes.txt", "bête\ncell\n")
        found, coco = self.read("set")
        self.assertEqual((found["problems"], self.boxes(coco)), ([], BOXES))


class DotaAndVocTest(FormatTest):
    def test_dota_difficult_objects_are_ignore_regions(self):
        self.write_set("dota")
        lines = [
            "imagesource:GoogleEarth\n",
            dota_line("small vehicle", (1, 1, 9, 9), 1),
            dota_line("plane", (11, 1, 19, 9), ""),
            dota_line("plane", ("1,5", 1, 19, 9)),
            "1 1 9 1 9 9 1 9\n",
        ]
        self.write(f"set/labelTxt/{STEM}.txt", "".join(lines))
        found, coco = self.read("set", "--crowds-as-instances")
        self.assertEqual((found["instances"], found["crowd"]), (1, 1))
        self.assertEqual([category["name"] for category in coco["categories"]], ["plane", "small vehicle"])
        self.assert_messages(found["problems"], "line 4: .*decimal comma", "line 5: it has no class")
        (self.dir / "set/labelTxt").rename(self.dir / "set/annfiles")
        self.assertEqual(self.read("set", "--crowds-as-instances")[1], coco)

    def test_voc_objects(self):
        self.write_set("voc")
        head = "<part><name>head</name><bndbox><xmin>1</xmin><xmax>2</xmax></bndbox></part>"
        rotation = "<attributes><attribute><name>rotation</name><value>90</value></attribute></attributes>"
        polygon = "<polygon><x1>1</x1><y1>1</y1><x2>9</x2><y2>1</y2><x3>1</x3><y3>5</y3></polygon>"
        turned = "<robndbox><cx>20</cx><cy>20</cy><w>8</w><h>4</h><angle>1.5707963</angle></robndbox>"
        objects = [
            voc_object("a &amp; b", (24, 18, 8, 6), head),
            voc_object("hard", (1, 1, 5, 5), "<difficult>1</difficult>"),
            voc_object("cvat", (12, 20, 52, 28), rotation),
            voc_object("polygon", (1, 1, 9, 5), polygon),
            f"<object><name>rolabelimg</name>{turned}</object>\n",
            voc_object("comma", ("1,5", 1, 5, 5)),
            "<object><name>none</name></object>",
        ]
        self.write(f"set/Annotations/{STEM}.xml", voc_file(objects, name="renamed since.png"))
        found, coco = self.read("set")
        expected = {
            "a & b": [8, 6, 16, 12],
            "hard": [1, 1, 4, 4],
            "cvat": [28, 4, 8, 40],
            "polygon": [1, 1, 8, 4],
            "rolabelimg": [18, 16, 4, 8],
        }
        self.assertEqual((dict(self.boxes(coco)), found["crowd"]), (expected, 1))
        self.assert_messages(found["problems"], "line 21: .*decimal comma", "line 25: .*no whole box")

    def test_voc_image_sets_are_splits(self):
        self.write_set("voc")
        self.image("set/JPEGImages/b.png")
        self.write("set/Annotations/b.xml", voc_file([voc_object(*OBJECTS[0])], "b.png"))
        self.write("set/ImageSets/Main/train.txt", f"{STEM}\n")
        self.write("set/ImageSets/Main/val.txt", "b\r\n")
        for split, instances in (("train", 2), ("val", 1)):
            found = self.report("check", "set", "--split", split)
            self.assertEqual((found["images"], found["instances"], found["problems"]), (1, instances, []))

    def test_a_cvat_box_turns_clockwise_about_its_centre(self):
        self.image("a.png")
        box = {"id": 1, "image_id": 1, "category_id": 1, "bbox": [22, 19, 20, 10], "segmentation": []}
        coco = {
            "images": [{"id": 1, "file_name": "a.png"}],
            "annotations": [{**box, "attributes": {"occluded": False, "rotation": 36.8698976}}],
            "categories": [{"id": 1, "name": "a"}],
        }
        (turned,) = self.read(self.write_json("cvat.json", coco))[1]["annotations"]
        self.assertEqual(turned["segmentation"], [[27, 14, 43, 26, 37, 34, 21, 22]])
        self.assertEqual(turned["bbox"], [21, 14, 22, 20])
        again = self.read(self.write_json("again.json", {**coco, "annotations": [turned]}))[1]
        self.assertEqual(again["annotations"], [turned])


class JsonTest(FormatTest):
    def test_labelme_shapes_and_groups(self):
        self.write_set("labelme")
        ring = base64.b64encode(label_png(lambda x, y: (x, y) != (3, 3), width=8, height=8)).decode()
        shapes = [
            {"label": "box", "points": [[24, 18], [8, 6]], "shape_type": "rectangle"},
            {"label": "pair", "points": corners(0, 0, 4, 4), "group_id": 1, "shape_type": "polygon"},
            {"label": "disc", "points": [[32, 24], [32, 34]], "group_id": 1, "shape_type": "circle"},
            {"label": "pair", "points": [[6, 0], [10, 2]], "group_id": 1, "shape_type": "rectangle"},
            {"label": "ring", "points": [[40, 30], [47, 37]], "shape_type": "mask", "mask": ring},
            {"label": "__ignore__", "points": corners(50, 0, 60, 9), "group_id": None},
            {"label": "dot", "points": [[5, 5]], "shape_type": "point"},
            {"label": "comma", "points": [["1,5", 2]]},
        ]
        self.write(f"set/{STEM}.json", labelme_file(shapes))
        found, coco = self.read("set")
        box, pair, disc, ring, ignored = coco["annotations"]
        self.assertEqual([c["name"] for c in coco["categories"]], ["box", "disc", "pair", "ring"])
        self.assertEqual((box["bbox"], box["segmentation"]), ([8, 6, 16, 12], []))
        self.assertEqual((pair["area"], len(pair["segmentation"])), (24, 2))
        self.assertEqual(disc["bbox"], [22, 14, 20, 20])
        self.assertAlmostEqual(disc["area"], 314, delta=3)
        self.assertEqual((ring["bbox"], ring["area"], ignored["iscrowd"]), ([40, 30, 8, 8], 63, 1))
        self.assert_messages(found["problems"], 'shape 7: .*"point" has no area', "shape 8: its points")

    def test_quoted_numbers_are_read_and_two_spellings_of_a_class_are_noted(self):
        self.write_set("labelme")
        points = [[str(x), str(y)] for x, y in corners(8, 6, 24, 18)]
        self.write(
            f"set/{STEM}.json", labelme_file([{"label": name, "points": points} for name in ("cell", "Cell")])
        )
        found, coco = self.read("set")
        self.assertEqual(self.boxes(coco), [("Cell", [8, 6, 16, 12]), ("cell", [8, 6, 16, 12])])
        self.assert_messages(found["notes"], 'similar_classes: .*"Cell" and "cell"')

    def test_an_embedded_image_is_used_and_then_removed(self):
        image = label_png(numbered(9, 99))
        shapes = [{"label": "cell", "points": corners(1, 1, 9, 9)}]
        self.write("set/a.json", labelme_file(shapes, imageData=base64.b64encode(image).decode()))
        (self.dir / "tmp").mkdir()
        self.call("convert", "set", "-o", "out", "--to", "coco", env={**os.environ, "TMPDIR": "tmp"})
        self.assertEqual((self.dir / "out" / "images" / "a.png").read_bytes(), image)
        self.assertEqual(list((self.dir / "tmp").iterdir()), [])
        self.assertIn("convert --to coco", self.call("check", "set", "--fix", "f.json", status=1).stderr)

    def test_labelme_finds_an_image_in_another_folder_and_checks_its_size(self):
        self.image("photos/a.png")
        shapes = [{"label": "cell", "points": corners(4, 4, 8, 8)}]
        self.write(
            "set/a.json", labelme_file(shapes, imagePath="..\\photos\\a.png", imageWidth=32, imageHeight=24)
        )
        self.assertIn("not the stated 32x24", self.call("check", "set", status=1).stderr)
        self.assertEqual(self.boxes(self.read("set", "--wrong-size", "scale")[1]), [("cell", [8, 8, 8, 8])])

    def test_geojson_holes_parts_and_qupath_classes(self):
        self.write_set("geojson")
        holed = [corners(0, 0, 20, 20), corners(2, 2, 6, 6), corners(10, 10, 12, 15)[::-1]]
        derived = feature([[corners(30, 0, 34, 4)], [corners(40, 0, 42, 2)]], kind="MultiPolygon")
        derived["properties"] = {"objectType": "cell", "classification": {"names": ["Tumor", "Positive"]}}
        features = [
            feature([corners(0, 0, 64, 48)], objectType="annotation", name="Slice 1"),
            feature(holed, "Stroma", objectType="annotation"),
            derived,
            feature([corners(50, 30, 60, 40)], "Ignore*"),
            feature([3, 3], "Stroma", kind="Point"),
        ]
        self.write(f"set/{STEM}.geojson", json.dumps(features))
        found, coco = self.read("set")
        self.assertEqual([c["name"] for c in coco["categories"]], ["Stroma", "Tumor: Positive"])
        self.assertEqual(
            [(a["area"], a["iscrowd"]) for a in coco["annotations"]], [(374, 0), (20, 0), (100, 1)]
        )
        self.assertEqual(found["mask_pixels"], 374 + 20)
        self.assert_messages(found["problems"], "feature 5: it is no polygon")
        self.assert_messages(found["notes"], r"region: .*\(1 here\)")

    def test_one_unclassified_feature_is_an_object_and_degrees_are_named(self):
        self.image("set/a.ome.png", "set/other.png")
        path = self.write(
            "set/a.geojson", json.dumps(feature([corners(8, 6, 24, 18)], objectType="annotation"))
        )
        found, coco = self.read(path)
        self.assertEqual((found["problems"], self.boxes(coco)), ([], [("object", [8, 6, 16, 12])]))
        self.write(path, geojson_file([feature([corners(11.57, 45.13, 11.571, 45.131)])]))
        self.assertRegex(self.call("check", path, status=1).stderr, "a.geojson: .*degrees")


class LabelImageTest(FormatTest):
    def areas(self, number_at, depth=8):
        self.image("set/images/a.png")
        self.write("set/masks/a.png", label_png(number_at, depth))
        found, coco = self.read("set")
        self.assertEqual(found["problems"], [])
        return [annotation["area"] for annotation in coco["annotations"]], found["notes"]

    def test_numbers_may_have_gaps(self):
        self.assertEqual(self.areas(numbered(3, 255)), (AREAS, []))
        self.assertEqual(self.areas(numbered(60000, 256), depth=16), (AREAS[::-1], []))
        self.assertEqual(self.areas(numbered(0, 0)), ([], []))

    def test_black_and_white_is_split_into_connected_parts(self):
        for white, depth in ((255, 8), (65535, 16), (1, 1)):
            areas, notes = self.areas(numbered(white, white), depth)
            self.assertEqual(areas, AREAS)
            self.assert_messages(notes, r"binary_mask: .*a.png: .*connected parts.*\(2 here\)")
        self.assertEqual(self.areas(lambda x, y: 255 * (x == y or x == 60))[0], [48, 48])

    def test_zeros_and_ones_are_one_object_with_a_note(self):
        areas, notes = self.areas(numbered(1, 1))
        self.assertEqual(areas, [sum(AREAS)])
        self.assert_messages(notes, "one object in 2 parts")

    def test_the_layouts(self):
        layouts = {
            "labels": ("images/a.png", "labels/a_mask.png"),
            "cellpose": ("a.png", "a_masks.png", "a_flows.png"),
            "filtered": ("train/a_img.png", "train/a_masks.png"),
            "splits": ("images/train/a.png", "masks/train/a.png", "images/val/b.png", "masks/val/b.png"),
        }
        for folder, (image, *others) in layouts.items():
            with self.subTest(folder):
                self.image(f"{folder}/{image}")
                for name in others:
                    self.write(f"{folder}/{name}", label_png(numbered(1, 2)))
                found = self.report("check", folder)
                self.assertEqual((found["images"], found["instances"], found["problems"]), (1, 2, []))

    def test_a_mask_of_another_size_is_named(self):
        self.image("set/images/a.png")
        self.write("set/masks/a.png", label_png(lambda x, y: x < 4, width=32, height=24))
        self.assertIn("not the stated 32x24", self.call("check", "set", status=1).stderr)
        self.assertEqual(self.report("check", "set", "--wrong-size", "scale")["mask_pixels"], 8 * 48)
