"""Perspective, GridDistortion and ElasticTransform: their pixels, and the labels that follow them."""

import itertools
from unittest import mock

import cv2
import numpy as np
from pycocotools import mask as rle
from safetensors.numpy import load_file

from harness import read_json
from peer.common import load_coco, mask_of
from peer.comparing import (
    CELLS,
    albu_2_transform,
    albu_transform,
    differing_share,
    fixed,
    from_mmdet,
    loading,
)
from peer.test_framing import Framing, run_albu_2, visible
from peer.test_warps import LEVELS, run_albu

ELASTIC = {"type": "ElasticTransform", "p": 1, "alpha": 150, "sigma": 8}
WARPS = [
    {**ELASTIC, "fill": 0},
    fixed("Perspective", scale=0.1),
    {"type": "GridDistortion", "p": 1, "fill": 0},
    {"type": "RandomErasing", "n_patches": 3, "ratio": 0.3, "bbox_erased_thr": 1},
]
AFTERWARDS = [
    {"type": "Rotate", "level": 5},
    {"type": "Resize", "scale": [400, 300]},
    fixed("Perspective", scale=0.03),
]
PIPELINES = [[warp, *after] for warp in WARPS for after in ([], AFTERWARDS)]
SIDE = 256


def correlation(field, distance):
    return np.corrcoef(field[:, distance:].ravel(), field[:, :-distance].ravel())[0, 1]


class Remaps(Framing):
    def with_keypoints(self, path, points_of):
        data = read_json(path)
        for each in data["annotations"]:
            each["keypoints"] = [float(value) for x, y in points_of(each) for value in (x, y, 2)]
        return self.write_json("keypoints.json", data)

    def ramp_set(self, count):
        """Each pixel's blue and green are its column and row. Returns the set, the image and its masks."""
        rows, columns = np.indices((SIDE, SIDE), np.uint8)
        ramp = np.dstack([columns, rows, np.full_like(rows, 255)])
        cv2.imwrite(str(self.dir / "ramp.png"), ramp)
        masks = np.array(
            [np.hypot(columns - x, rows - y) < 25 for x, y in [(70.0, 90.0), (170.0, 160.0)]], np.uint8
        )
        shapes = [rle.encode(np.asfortranarray(mask)) for mask in masks]
        shapes = [{**shape, "counts": shape["counts"].decode()} for shape in shapes]
        pairs = enumerate(itertools.product(range(count), shapes))
        data = {
            "images": [
                {"id": i, "file_name": "ramp.png", "width": SIDE, "height": SIDE} for i in range(count)
            ],
            "categories": [{"id": 1, "name": "disc"}],
            "annotations": [
                {"id": n, "image_id": i, "category_id": 1, "segmentation": s} for n, (i, s) in pairs
            ],
        }
        return self.write_json("ramp.json", data), ramp, masks


class AgainstAlbumentations(Remaps):
    def test_grid_distortion(self):
        squeezed = fixed("GridDistortion", distort_limit=0.2)
        stretched = {**fixed("GridDistortion", distort_limit=-0.25), "num_steps": 7}
        for step, run in [
            ({**squeezed, "num_steps": 4, "border_mode": 0, "value": [9, 9, 9]}, run_albu),
            ({**stretched, "border_mode": 0}, run_albu),
            ({**stretched, "normalized": True, "border_mode": 0}, run_albu),
            ({**squeezed, "fill": 0}, run_albu_2),
        ]:
            with self.subTest(step=step):
                ((ours, results),) = self.cases(step, 1)
                theirs = run(step, from_mmdet(results))
                self.assert_close(ours.image, theirs.image, LEVELS)
                self.assertLess(differing_share(ours.masks.sum(0), theirs.masks.sum(0)), 0.01)
                if run is run_albu_2:
                    self.assert_close(ours.boxes, visible(theirs).boxes, 2)  # theirs are whole pixels

    def test_grid_distortion_with_each_border(self):
        for mode in range(1, 5):
            step = {**fixed("GridDistortion", distort_limit=0.3), "num_steps": 4, "border_mode": mode}
            ((ours, results),) = self.cases(step, 1)
            theirs = run_albu(step, from_mmdet(results))
            self.assert_close(ours.image, theirs.image, LEVELS)
            if mode != 1:  # a replicated border has no labels
                self.assertLess(differing_share(ours.masks.any(0) | ours.ignore, theirs.masks.any(0)), 0.01)

    def test_perspective(self):
        """Four keypoints tell which quadrilateral we drew, and Albumentations is given the same."""
        points = np.float32([[120, 100], [200, 100], [200, 160], [120, 160]])
        path = self.with_keypoints(self.subset(CELLS[0], CELLS[1][:1]), lambda _: points)
        plain = from_mmdet(self.loaded(path)(0))
        for seed in range(3):
            step = {**fixed("Perspective", scale=0.08), "keep_size": False}
            (ours,) = self.ours(path, [step], 1, seed=seed)
            moved = self.dump(path, "--seed", seed, pipeline=[*loading(), step])["keypoints"][0, :, :2]
            back = cv2.getPerspectiveTransform(moved - 0.5, points - 0.5)
            height, width = ours.image.shape[:2]
            corners = np.float32([[[0, 0], [width, 0], [width, height], [0, height]]])
            insets = np.abs(cv2.perspectiveTransform(corners, back)[0] / [320, 256] - corners[0].astype(bool))
            with mock.patch("albumentations.random_utils.normal", return_value=insets):
                theirs = visible(run_albu(step, plain))
            self.assert_close(ours.image, theirs.image, LEVELS)
            self.assertLess(differing_share(ours.masks.sum(0), theirs.masks.sum(0)), 0.002)
            inside = (theirs.boxes[:, :2] > 0).all(1) & (theirs.boxes[:, 2:] < [width - 1, height - 1]).all(1)
            distances = np.abs(theirs.boxes[inside, None] - ours.boxes).max(2).min(1)
            self.assertLess(distances.max(), 0.25)  # theirs move as if they were pixel numbers

            (kept,) = self.ours(path, [{**step, "keep_size": True}], 1, seed=seed)
            self.assert_close(kept.boxes[0], ours.boxes[0] * np.tile([320 / width, 256 / height], 2), 1e-3)

    def test_the_elastic_field_is_as_strong_and_as_smooth(self):
        path, ramp, _ = self.ramp_set(24)
        inner = np.s_[32:-32, 32:-32]
        for step, build in [
            ({**ELASTIC, "alpha_affine": 0}, albu_transform),
            ({**ELASTIC, "alpha_affine": 0, "sigma": 50, "approximate": True}, albu_transform),
            ({**ELASTIC, "alpha": 450, "fill": 0}, albu_2_transform),
        ]:
            with self.subTest(step=step):
                peer = build(step)
                ours = [each.image for each in self.ours(path, [step], 24)]
                theirs = [peer(image=ramp)["image"] for _ in range(24)]
                own, other = (
                    np.concatenate([(image.astype(int) - ramp)[inner][..., :2] for image in images])
                    for images in (ours, theirs)
                )
                self.assertAlmostEqual(own.std() / other.std(), 1, delta=0.15)
                self.assertAlmostEqual(correlation(own, 6), correlation(other, 6), delta=0.1)

    def test_elastic_masks_and_boxes_follow_the_pixels(self):
        path, _, masks = self.ramp_set(4)
        for ours in self.ours(path, [{**ELASTIC, "fill": 0, "interpolation": 0}], 4):
            columns, rows, inside = ours.image.astype(np.float32).transpose(2, 0, 1)
            for mask, own, box in zip(masks, ours.masks, ours.boxes, strict=True):
                self.assert_close(own, cv2.remap(mask, columns, rows, cv2.INTER_NEAREST) * (inside > 0), 0)
                x, y, width, height = cv2.boundingRect(mask)
                filled = cv2.rectangle(np.zeros_like(mask), (x, y, width, height), 1, -1)
                x, y, width, height = cv2.boundingRect(cv2.remap(filled, columns, rows, cv2.INTER_NEAREST))
                self.assert_close(box, [x, y, x + width, y + height], 0)

    def test_alpha_affine_moves_points_as_far(self):
        path, ramp, _ = self.ramp_set(60)
        step = {**ELASTIC, "alpha": 0, "sigma": 1, "alpha_affine": 20}
        ours = [each.image for each in self.ours(path, [step], 60, with_mask=False)]
        theirs = [albu_transform(step)(image=ramp)["image"] for _ in range(200)]
        own, other = (
            (np.array(images, int) - ramp)[:, 64:-64, 64:-64, :2].std() for images in (ours, theirs)
        )
        self.assertAlmostEqual(own / other, 1, delta=0.2)


class OtherLabels(Remaps):
    def test_keypoints_go_where_their_pixels_do(self):
        points = list(itertools.product(np.arange(8.5, SIDE, 30), repeat=2))
        path = self.with_keypoints(self.ramp_set(1)[0], lambda _: points)
        for steps in PIPELINES:
            batch = self.dump(path, pipeline=steps)
            moved, image = batch["keypoints"][0], batch["images"][0]
            shown = moved[:, 2] > 0
            red, green, blue = image[:, moved[shown, 1].astype(int), moved[shown, 0].astype(int)]
            errors = np.abs(np.stack([blue, green], 1) + 0.5 - np.array(points)[shown])
            self.assertGreater(shown.sum(), 20)
            self.assertLessEqual(errors[red == 255].max(), 2)
            self.assertLess((red < 255).sum(), 3)  # at the edge of a hole or a border

    def test_semantic_maps_and_rotated_boxes_are_those_of_the_masks(self):
        path = self.subset(CELLS[0], CELLS[1][:1])
        annotations = {"type": "LoadAnnotations", "with_mask": True, "with_seg": True}
        coco = load_coco(path)
        drawn = np.any([mask_of(coco, each) for each in coco.anns.values()], 0).astype(np.uint8)
        (self.dir / "maps").mkdir()
        cv2.imwrite(str(self.dir / "maps" / coco.imgs[1]["file_name"]), drawn)
        for steps in PIPELINES:
            batch = self.dump(path, "--rotated-boxes", pipeline=[annotations, *steps])
            derived, union = batch["semantic"][0], batch["masks"].any(0)
            self.assert_close(derived == 1, union, 0)
            config = self.write_json("maps.json", {"pipeline": [annotations, *steps], "seg_prefix": "maps"})
            self.call("dump", path, "-o", "read", "--config", config, "--no-shuffle", "--batch-size", 1)
            read = load_file(self.dir / "read")["semantic"][0]
            self.assert_close(read == 1, (derived == 1) | ((read == 1) & (batch["ignore"][0] > 0)), 0)
            self.assert_close(read == 255, (derived == 255) & (batch["ignore"][0] == 0), 0)
            for mask, box in zip(batch["masks"], batch["rotated_boxes"], strict=True):
                corners = np.argwhere(mask)[:, None, ::-1] + [[0, 0], [0, 1], [1, 0], [1, 1]]
                size = cv2.minAreaRect(np.float32(corners.reshape(-1, 2)))[1]
                self.assertAlmostEqual(box[2] * box[3] / (size[0] * size[1]), 1, delta=1e-3)

    def test_a_built_set_has_the_loaders_masks(self):
        path = self.ramp_set(1)[0]
        for number, steps in enumerate(PIPELINES):
            config = self.write_json("build.json", {"pipeline": steps})
            self.call("build", path, "-o", f"built{number}", "--config", config)
            coco = load_coco(self.dir / f"built{number}" / "annotations.json")
            image = cv2.imread(str(next((self.dir / f"built{number}").rglob("*.png")))).astype(int)
            self.assertEqual(len(coco.anns), 2)
            for each, (x, y) in zip(coco.anns.values(), [(70, 90), (170, 160)], strict=True):
                disc = (np.hypot(image[..., 0] - x, image[..., 1] - y) < 25) & (image[..., 2] == 255)
                self.assertLess(differing_share(mask_of(coco, each), disc), 0.08)
