"""Label formats, against readers that are not ours."""

import importlib.util
import os
import unittest
from pathlib import Path
from unittest import mock
from xml.etree import ElementTree

import numpy as np
import shapely
import tifffile
import yaml
from PIL import Image
from pycocotools.coco import COCO
from scipy import ndimage

from harness import SHARED, ToolTest, needs_shared, read_json

DATA = SHARED / "data"
SAMPLES = DATA / "label-formats"


def masks_of(numbers):
    return [numbers == number for number in np.unique(numbers) if number]


class FormatTest(ToolTest):
    def as_coco(self, source, *flags):
        self.call("check", source, "--fix", "fixed.json", *flags)
        with mock.patch("builtins.print"):
            return COCO(self.dir / "fixed.json")

    def masks(self, source):
        """By the stem of each image, as pycocotools draws them."""
        coco = self.as_coco(source)
        return {
            Path(image["file_name"]).stem: [coco.annToMask(a) > 0 for a in coco.imgToAnns[image["id"]]]
            for image in coco.imgs.values()
        }

    def label_set(self, numbers, ending=".tif"):
        for folder in ("images", "masks"):
            (self.dir / "set" / folder).mkdir(parents=True, exist_ok=True)
        Image.new("L", numbers.shape[1::-1]).save(self.dir / "set" / "images" / "a.png")
        path = self.dir / "set" / "masks" / f"a{ending}"
        if ending == ".tif":
            tifffile.imwrite(path, numbers)
        else:
            Image.fromarray(numbers).save(path)
        return "set"


class MadeUpTest(FormatTest):
    def test_label_images_of_each_type_give_their_masks(self):
        choice = np.random.default_rng(0).integers(0, 4, (37, 53))
        for kind, largest in (
            ("u1", 255),
            ("u2", 65535),
            ("i2", 32767),
            ("u4", 2**32 - 1),
            ("i4", 70000),
            ("f4", 1e6),
        ):
            with self.subTest(kind):
                numbers = np.array([0, 2, 77, largest], kind)[choice]
                np.testing.assert_array_equal(self.masks(self.label_set(numbers))["a"], masks_of(choice))

    def test_a_colour_stands_for_a_number(self):
        choice = np.random.default_rng(1).integers(0, 3, (20, 30))
        colours = np.array([[0, 0, 0], [0, 9, 200], [1, 9, 200]], "u1")[choice]
        np.testing.assert_array_equal(self.masks(self.label_set(colours, ".png"))["a"], masks_of(choice))

    def test_connected_parts_are_scipys(self):
        for seed, share in enumerate((0.2, 0.4, 0.6)):
            white = np.random.default_rng(seed).random((41, 59)) < share
            parts = ndimage.label(white.T, np.ones((3, 3)))[0].T  # ours count down the columns
            ours = self.masks(self.label_set(white.astype("u1") * 255))["a"]
            np.testing.assert_array_equal(ours, masks_of(parts))

    def test_any_mask_survives_yolo_and_label_images(self):
        for seed in range(4):
            noise = ndimage.gaussian_filter(np.random.default_rng(seed).random((83, 131)), seed * 0.6)
            numbers = np.digitize(noise, np.quantile(noise, [0.2, 0.3, 0.8])).astype("u2")
            self.call("convert", self.label_set(numbers), "-o", f"yolo{seed}", "--to", "yolo")
            np.testing.assert_array_equal(self.masks(f"yolo{seed}")["a"], masks_of(numbers))
            self.call("convert", f"yolo{seed}", "-o", f"back{seed}", "--to", "labels")
            np.testing.assert_array_equal(tifffile.imread(self.dir / f"back{seed}/masks/a.tif"), numbers)

    def test_more_objects_than_16_bits_hold_in_several_bands(self):
        numbers = np.zeros((2100, 2100), "u4")
        numbers[::8, ::8] = np.arange(1, 263 * 263 + 1).reshape(263, 263)
        numbers[1980:2020, 1] = 263 * 263 + 1
        self.call("convert", self.label_set(numbers), "-o", "back", "--to", "labels")
        np.testing.assert_array_equal(tifffile.imread(self.dir / "back/masks/a.tif"), numbers)

    def test_geojson_holes_and_dota_rectangles_are_shapelys(self):
        random = np.random.default_rng(2)
        discs = [shapely.Point(point).buffer(7) for point in random.uniform(10, 110, (130, 2))]
        shape = shapely.union_all(discs)
        self.assertGreater(sum(len(part.interiors) for part in shapely.get_parts(shape)), 3)
        Image.new("L", (120, 120)).save(self.dir / "a.png")
        self.write_json("a.geojson", [{"type": "Feature", "geometry": shapely.geometry.mapping(shape)}])
        (mask,) = self.masks("a.geojson")["a"]
        centres = shapely.points(*np.meshgrid(np.arange(120) + 0.5, np.arange(120) + 0.5))
        clear = shapely.distance(shape.boundary, centres) > 0.3  # pycocotools rounds to fifths of a pixel
        np.testing.assert_array_equal(mask[clear], shapely.contains(shape, centres)[clear])

        self.call("convert", "a.geojson", "-o", "dota", "--to", "dota")
        corners = np.array((self.dir / "dota/labelTxt/a.txt").read_text().split()[:8], float).reshape(4, 2)
        least = shape.minimum_rotated_rectangle
        self.assertLess(shapely.hausdorff_distance(shapely.Polygon(corners), least), 0.1)


@needs_shared
class RealTest(FormatTest):
    def assert_count(self, source, objects, *flags):
        """Each object is either read or named in a warning."""
        found = self.report("check", source, *flags)
        skipped = found["problem_counts"].get("empty_object", 0)
        self.assertEqual(found["instances"] + found["crowd"] + skipped, objects)
        self.assertEqual(skipped, len(found["problems"]))
        return found

    def test_nuclei_come_back_bit_for_bit(self):
        folder = DATA / "dsb2018" / "test"
        ours = self.masks(folder)
        self.assertEqual(len(ours), 50)
        for stem, masks in ours.items():
            self.assertTrue(
                np.array_equal(masks, masks_of(tifffile.imread(folder / "masks" / f"{stem}.tif")))
            )
        train = DATA / "dsb2018" / "train"
        self.assert_count(train, sum(len(np.unique(tifffile.imread(p))) - 1 for p in train.glob("masks/*")))

    def test_yolo_sets(self):
        for path in [DATA / "apples/data.yaml", DATA / "aerial/data.yaml", *SAMPLES.glob("yolo*/*.yaml")]:
            for split in ("train", "val"):
                with self.subTest(path=path, split=split):
                    files = (path.parent / "labels" / split).glob("*.txt")
                    lines = sum(len(file.read_text().strip().splitlines()) for file in files)
                    found = self.assert_count(path, lines, "--split", split)
                    self.assertEqual(found["classes"], len(yaml.safe_load(path.read_text())["names"]))

    def test_yolo_boxes_are_those_of_the_same_set_in_coco(self):
        def boxes(source):
            coco = self.as_coco(source)
            images = sorted(coco.imgs.values(), key=lambda image: image["file_name"])
            return [a["bbox"] for image in images for a in coco.imgToAnns[image["id"]]]

        np.testing.assert_allclose(
            boxes(DATA / "apples/data.yaml"), boxes(DATA / "apples/train.json"), atol=0.02
        )

    def test_dota_sets(self):
        aerial = ("--format", "dota", "--split", "val")
        for folder, pattern, flags in (
            (SAMPLES / "dota-txt", "*.txt", ()),
            (DATA / "aerial", "val/*.txt", aerial),
        ):
            lines = [
                line.split() for p in folder.glob(f"labelTxt/{pattern}") for line in p.read_text().split("\n")
            ]
            objects = [fields for fields in lines if len(fields) == 10]
            found = self.assert_count(folder, len(objects), *flags)
            self.assertEqual(found["crowd"], sum(fields[9] != "0" for fields in objects))

    def test_voc_sets(self):
        for name in ("bccd", "neon"):
            folder = SAMPLES / "voc-xml" / name
            paths = sorted(folder.rglob("*.xml"))
            objects = [found for path in paths for found in ElementTree.parse(path).findall("object")]
            self.assert_count(folder, len(objects))
            sides = [
                [float(o.findtext(f"bndbox/{k}")) for k in ("xmin", "ymin", "xmax", "ymax")] for o in objects
            ]
            boxes = [[x1, y1, x2 - x1, y2 - y1] for x1, y1, x2, y2 in sides if x2 > x1]
            self.assertEqual([a["bbox"] for a in self.as_coco(folder).anns.values()], boxes)

    def test_labelme_sets(self):
        for name in ("instances", "primitives", "embedded"):
            folder = SAMPLES / "labelme-json" / name
            objects = {
                (path, shape["label"], -1 - index if shape.get("group_id") is None else shape["group_id"])
                for path in folder.glob("*.json")
                for index, shape in enumerate(read_json(path)["shapes"])
            }
            self.assert_count(folder, len(objects))

    @unittest.skipUnless(importlib.util.find_spec("ultralytics"), "Ultralytics is not installed")
    def test_ultralytics_loads_what_we_write(self):
        settings = {"YOLO_OFFLINE": "true", "YOLO_CONFIG_DIR": str(self.dir), "YOLO_VERBOSE": "false"}
        with mock.patch.dict(os.environ, settings):
            from ultralytics.data import YOLODataset, utils
        sources = {
            "segment": DATA / "dsb2018/test",
            "detect": SAMPLES / "voc-xml/bccd",
            "obb": SAMPLES / "dota-txt",
        }
        for task, source in sources.items():
            with self.subTest(task), mock.patch.object(utils, "check_font"):  # which would download one
                report = self.report("convert", source, "-o", task, "--to", "yolo")
                data = utils.check_det_dataset(str(self.dir / report["dataset"]), autodownload=False)
                theirs = YOLODataset(data["train"], data=data, task=task, augment=False)
                ours = self.as_coco(source)
                self.assertEqual(list(data["names"].values()), [c["name"] for c in ours.cats.values()])
                boxes = []
                for label in theirs.labels:
                    centre, size = np.split(label["bboxes"] * np.tile(label["shape"][::-1], 2), 2, axis=1)
                    boxes += np.hstack([centre - size / 2, size]).tolist()
                wanted = np.array([a["bbox"] for a in ours.anns.values() if not a["iscrowd"]])
                moved = np.abs(np.array(boxes) - wanted).max(axis=1) > 0.02
                self.assertLessEqual(moved.sum(), report["losses"]["cut_at_edge"])
                self.assertEqual(len(theirs[0]["cls"]), len(theirs.labels[0]["cls"]))
