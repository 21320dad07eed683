"""Masks against pycocotools, and pixels against OpenCV."""

import cv2
import numpy as np

from harness import SANITIZED, SHARED, needs_shared
from peer.common import COCO_VAL, NUCLEI, TISSUE, PeerTest, load_coco, mask_of


class Masks(PeerTest):
    def compare_image(self, path, coco, index):
        image = coco.dataset["images"][index]
        batches = {stride: self.dump(path, "--mask-stride", stride, skip=index) for stride in (1, 4)}
        full = batches[1]
        rows = {coco.dataset["annotations"][at]["id"]: row for row, at in enumerate(full["annotation_index"])}
        crowds = np.zeros((image["height"], image["width"]), np.uint8)
        for annotation in coco.imgToAnns[image["id"]]:
            mask = cv2.transpose(mask_of(coco, annotation).T)  # into row order, faster than NumPy does it
            if annotation["iscrowd"]:
                crowds |= mask
            elif mask.any():
                row = rows.pop(annotation["id"])
                self.assertTrue(np.array_equal(full["masks"][row], mask), annotation["id"])
                self.assertTrue(np.array_equal(batches[4]["masks"][row], mask[2::4, 2::4]), annotation["id"])
                x, y, width, height = cv2.boundingRect(mask)
                moments = cv2.moments(mask[y : y + height, x : x + width])
                self.assertEqual(batches[4]["areas"][row], moments["m00"])
                center = np.array([moments["m10"], moments["m01"]]) / moments["m00"] + (x + 0.5, y + 0.5)
                self.assert_close(batches[4]["centers"][row], center, 1e-3)
        self.assertFalse(full["has_mask"][list(rows.values())].any())  # flat polygons keep their boxes
        self.assertTrue(np.array_equal(full["ignore"][0], crowds))
        self.assertTrue(np.array_equal(batches[4]["ignore"][0], crowds[2::4, 2::4]))
        return full["images"][0].transpose(1, 2, 0)

    @needs_shared
    def test_real_sets_are_bit_exact(self):
        for path in (COCO_VAL, NUCLEI, NUCLEI.with_name("val.json"), TISSUE):
            coco = load_coco(path)
            for index in range(0, len(coco.imgs), 20 if SANITIZED else 1):
                pixels = self.compare_image(path, coco, index)
                expected = cv2.imread(
                    str(path.parent / "images" / coco.dataset["images"][index]["file_name"])
                )
                self.assertTrue(np.array_equal(pixels, expected[..., ::-1]))

    def test_awkward_polygons_are_bit_exact(self):
        """Self-crossing, partly outside, in several parts, and with vertices on and beside rounding ties."""
        random = np.random.default_rng(0)
        cv2.imwrite(str(self.dir / "a.png"), np.zeros((67, 131, 3), np.uint8))
        annotations = []
        for number in range(3000):
            parts = []
            for _ in range(random.integers(1, 4)):
                points = random.uniform(0, 1, 2) * (131, 67) + random.normal(
                    0, random.choice([2, 20, 200]), (random.integers(3, 12), 2)
                )
                points = points.round(random.choice([0, 1, 2, 12])) + random.choice([0, 0, 1e-9, -1e-9])
                parts.append(points.ravel().tolist())
            annotations.append(
                {
                    "id": number,
                    "image_id": 1,
                    "category_id": 1,
                    "iscrowd": 0,
                    "bbox": [0, 0, 9, 9],
                    "segmentation": parts,
                }
            )
        images = [{"id": 1, "file_name": "a.png", "width": 131, "height": 67}]
        path = self.write_json(
            "set.json", {"images": images, "annotations": annotations, "categories": [{"id": 1}]}
        )
        self.compare_image(path, load_coco(path), 0)

        plain = self.dump(path)["masks"]
        flipped = self.dump(path, pipeline=[{"type": "RandomFlip", "prob": 1, "direction": "diagonal"}])
        self.assertTrue(np.array_equal(flipped["masks"], plain[:, ::-1, ::-1]))
        self.assertEqual(self.report("check", path)["mask_pixels"], plain.sum())


@needs_shared
class Formats(PeerTest):
    def test_every_colour_type_reads_as_opencv_reads_it(self):
        paths = sorted((SHARED / "data" / "image-formats").glob("*/*"))
        self.assertGreater(len(paths), 50)
        for path in paths:
            with self.subTest(path.name):
                if path.name == "monkey12.jpg":
                    self.assertIn("12-bit", self.call("check", path, status=1).stderr)
                    continue
                expected = cv2.imread(str(path))[..., ::-1].transpose(2, 0, 1)
                self.assert_close(self.dump(path)["images"][0], expected, 2 if "cmyk" in path.name else 0)
