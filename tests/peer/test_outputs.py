"""Semantic maps against MMDetection, and rotated boxes against OpenCV."""

from pathlib import Path

import cv2
import numpy as np
from mmengine.dataset import Compose
from PIL import Image

from harness import needs_shared, read_json
from peer.common import COCO_VAL, NUCLEI, PeerTest, load_coco, mask_of
from peers import as_tuples, mmdet_dataset

LOAD = [{"type": "LoadImageFromFile"}, {"type": "LoadAnnotations", "with_mask": True, "with_seg": True}]
IMAGES = 3


class OutputTest(PeerTest):
    def subset(self, path, count=IMAGES):
        coco = read_json(path)
        coco["images"] = coco["images"][:count]
        ids = {image["id"] for image in coco["images"]}
        coco["annotations"] = [a for a in coco["annotations"] if a["image_id"] in ids]
        (self.dir / "images").symlink_to(path.parent / "images")
        return self.write_json("set.json", coco), coco


@needs_shared
class SemanticMaps(OutputTest):
    def setUp(self):
        super().setUp()
        self.set, self.coco = self.subset(COCO_VAL)
        (self.dir / "maps").mkdir()
        self.maps = []
        for image in self.coco["images"]:
            grey = cv2.imread(str(self.dir / "images" / image["file_name"]), cv2.IMREAD_GRAYSCALE)
            self.maps.append(self.dir / "maps" / Path(image["file_name"]).with_suffix(".png"))
            cv2.imwrite(
                str(self.maps[-1]), np.where(grey > 250, 255, cv2.blur(grey, (15, 15)) // 32).astype(np.uint8)
            )

    def ours(self, steps):
        return self.dump(self.set, "--seg-maps", "maps", pipeline=LOAD + steps, batch_size=IMAGES)["semantic"]

    def theirs(self, steps):
        data, pipeline = mmdet_dataset(self.set, []), Compose(as_tuples(LOAD + steps))
        for index, path in enumerate(self.maps):
            yield pipeline({**data.get_data_info(index), "seg_map_path": str(path)})["gt_seg_map"]

    def pairs(self, steps):
        for ours, theirs in zip(self.ours(steps), self.theirs(steps), strict=True):
            height, width = theirs.shape
            self.assertTrue((ours[height:] == 255).all() and (ours[:, width:] == 255).all())
            yield ours[:height, :width], theirs

    def test_flips_pads_and_rescaling_are_exact(self):
        flip = {"type": "RandomFlip", "prob": 1.0, "direction": "diagonal"}
        for steps in [
            [flip, {"type": "Pad", "size_divisor": 96}, {"type": "SegRescale", "scale_factor": 0.125}],
            [{"type": "SegRescale", "scale_factor": 0.3}],
            [{"type": "Resize", "scale_factor": 2.0}, flip],
        ]:
            for ours, theirs in self.pairs(steps):
                self.assert_close(ours, theirs, 0)

    def test_resizing_takes_the_pixel_under_each_centre(self):
        for (ours, theirs), path in zip(
            self.pairs([{"type": "Resize", "scale": [811, 333]}]), self.maps, strict=True
        ):
            self.assertLess((ours != theirs).mean(), 0.06)
            source = np.array(Image.open(path))
            rows, columns = (
                (2 * np.arange(new) + 1) * old // (2 * new)
                for old, new in zip(source.shape, ours.shape, strict=True)
            )
            self.assert_close(ours, source[rows][:, columns], 0)

    def test_palettes_and_other_depths_give_their_numbers(self):
        values = [np.array(Image.open(path)) % 8 for path in self.maps]
        for path, numbers, bits in zip(self.maps[:2], values, (8, 4), strict=False):
            picture = Image.fromarray(numbers)
            picture.putpalette(range(100, 148))
            picture.save(path, bits=bits, transparency=0)
        cv2.imwrite(str(self.maps[2]), values[2].astype(np.uint16))
        for ours, theirs in zip(self.ours([]), values, strict=True):
            self.assert_close(ours[: theirs.shape[0], : theirs.shape[1]], theirs, 0)

    def test_derived_maps_are_pycocotools_masks_even_without_with_mask(self):
        coco = load_coco(self.set)
        batch = self.dump(self.set, pipeline=[{**LOAD[1], "with_mask": False}], batch_size=IMAGES)
        for ours, image in zip(batch["semantic"], self.coco["images"], strict=True):
            theirs = np.zeros((image["height"], image["width"]), np.uint8)
            for a in sorted(coco.imgToAnns[image["id"]], key=lambda a: -a["iscrowd"]):
                theirs[mask_of(coco, a) > 0] = (
                    255 if a["iscrowd"] else sorted(coco.cats).index(a["category_id"]) + 1
                )
            self.assert_close(ours[: image["height"], : image["width"]], theirs, 0)


def corners_of(box):
    return cv2.boxPoints((box[:2], box[2:4], float(np.degrees(box[4]))))


def pixel_corners(mask):
    pixels = np.argwhere(mask)[:, ::-1]
    return np.concatenate([pixels + step for step in ([0, 0], [0, 1], [1, 0], [1, 1])])


def mapped(points, to_source):
    return (np.reshape(points, (-1, 2)) - to_source[:, 2]) @ np.linalg.inv(to_source[:, :2]).T


TURN = [
    {"type": "Resize", "scale": [300, 260]},
    {
        "type": "RandomAffine",
        "max_rotate_degree": 80,
        "max_shear_degree": 10,
        "scaling_ratio_range": [0.8, 1.2],
    },
    {"type": "RandomFlip", "prob": 0.5},
]


@needs_shared
class RotatedBoxes(OutputTest):
    def assert_least(self, box, points):
        """Several rectangles can have the least area, so this compares that and looks for every point."""
        points = np.asarray(points, np.float32)
        self.assertTrue(box[2] >= box[3] and -np.pi / 2 <= float(box[4]) < np.pi / 2)
        self.assert_close(box[2] * box[3] / np.prod(cv2.minAreaRect(points)[1]), 1, 1e-3)
        cosine, sine = np.cos(box[4]), np.sin(box[4])
        offsets = (points - box[:2]) @ np.array([[cosine, -sine], [sine, cosine]])
        self.assertLessEqual((np.abs(offsets) - box[2:4] / 2).max(), 1e-3)

    def instances(self, path, pipeline, count=IMAGES):
        batch = self.dump(path, "--rotated-boxes", pipeline=pipeline, batch_size=count)
        for sample, to_source in enumerate(batch["to_source"].astype(float)):
            for i in range(*batch["offsets"][sample : sample + 2]):
                yield batch["annotation_index"][i], batch["rotated_boxes"][i], batch["masks"][i], to_source

    def test_whole_polygons_follow_their_vertices_and_cut_ones_their_pixels(self):
        path, coco = self.subset(COCO_VAL, 8)
        kinds = []
        for index, box, mask, to_source in self.instances(path, TURN, 8):
            points = mapped(np.concatenate(coco["annotations"][index]["segmentation"]), to_source)
            kinds.append(bool((points > -1e-3).all() and (points < np.array([300, 260]) + 1e-3).all()))
            self.assert_least(box, points if kinds[-1] else pixel_corners(mask))
        self.assertEqual(set(kinds), {False, True})

    def test_rle_follows_its_pixels(self):
        path, coco = self.subset(NUCLEI, 2)
        reference = load_coco(path)
        for annotation in coco["annotations"]:
            runs = reference.annToRLE(annotation)
            annotation["segmentation"] = {
                **runs,
                "counts": runs["counts"] if isinstance(runs["counts"], str) else runs["counts"].decode(),
            }
        for _, box, mask, _ in self.instances(self.write_json("set.json", coco), TURN, 2):
            self.assert_least(box, pixel_corners(mask))

    def test_quadrilaterals_and_plain_boxes_come_out_exactly_without_masks(self):
        _, coco = self.subset(COCO_VAL, 1)
        boxes = [
            np.array([150, 140, 80, 25, angle])
            for angle in np.linspace(-np.pi / 2, np.pi / 2, 12, endpoint=False)
        ]
        record = {"image_id": coco["images"][0]["id"], "category_id": coco["categories"][0]["id"]}
        coco["annotations"] = [
            {**record, "segmentation": [corners_of(box).ravel().tolist()]} for box in boxes
        ]
        coco["annotations"].append({**record, "bbox": [200, 150, 20, 50]})
        path, no_masks = self.write_json("set.json", coco), [{"type": "LoadAnnotations"}]
        found = [box for _, box, _, _ in self.instances(path, no_masks, 1)]
        self.assert_close(found, [*boxes, [210, 175, 50, 20, -np.pi / 2]], 0.02)
        *_, (_, box, _, to_source) = self.instances(path, no_masks + [TURN[1] | {"max_rotate_degree": 30}], 1)
        self.assert_least(box, mapped([200, 150, 220, 150, 220, 200, 200, 200], to_source))
