"""Transforms that turn, shear or move, against MMDetection, Albumentations and OpenCV.

Pixels differ because OpenCV rounds positions to 1/32 of a pixel, which shows at sharp edges. RLE masks differ
where that rounding picks the other neighbour. Polygons differ along their outlines, because we draw them
after the warp, and the peers warp a bitmap that was drawn before it.
"""

import copy
import itertools
from unittest import mock

import albumentations
import cv2
import numpy as np
from mmcv.transforms import MultiScaleFlipAug
from scipy.optimize import least_squares

from peer.comparing import (
    CELLS,
    PHOTOS,
    Comparison,
    Sample,
    albu_transform,
    differing_share,
    fixed,
    from_mmdet,
    mmdet_transform,
)
from peers import as_tuples

LEVELS = 5
MASK_SHARES = {PHOTOS: 0.03, CELLS: 0.0003}
TO_INDICES = np.array([[1, 0, -0.5], [0, 1, -0.5], [0, 0, 1]])


def opencv_matrix(to_source):
    """From the source's pixel indices to the sample's."""
    return TO_INDICES @ np.linalg.inv([*to_source, [0, 0, 1]]) @ np.linalg.inv(TO_INDICES)


def away_from_the_edge(ours, source):
    """OpenCV blends the picture's edge with a constant border, and we do not."""
    white = np.full(source.shape[:2], 255, np.float32)
    seen = cv2.warpAffine(white, opencv_matrix(ours.to_source)[:2], ours.image.shape[1::-1])
    return (seen == 0) | (seen == 255)


def away_from_seams(ours, source):
    """Likewise where a wrapped border brings opposite edges together."""
    rows, columns = np.indices(ours.image.shape[:2]) + 0.5
    points = np.stack([columns, rows, np.ones_like(rows)], -1) @ ours.to_source.T
    return (np.minimum(points % source.shape[1::-1], -points % source.shape[1::-1]) >= 0.5).all(2)


def run_albu(step, sample):
    """Masks that left the view are kept, each with a box of NaN if that left too."""
    compose = albumentations.Compose([albu_transform(step)], {"format": "pascal_voc"})
    numbered = [(*box, number) for number, box in enumerate(sample.boxes)]
    result = compose(image=sample.image, masks=list(sample.masks), bboxes=numbered)
    boxes = np.full_like(sample.boxes, np.nan)
    for *box, number in result["bboxes"]:
        boxes[number] = box
    return Sample(result["image"], boxes, np.array(result["masks"]))


def only(sample, numbers):
    return Sample(sample.image, sample.boxes[numbers], sample.masks[numbers])


def shift_scale_rotate(**more):
    limits = {"rotate_limit": 25, "scale_limit": -0.2, "shift_limit_x": 0.15, "shift_limit_y": -0.1}
    return fixed("ShiftScaleRotate", **limits) | more


class DeeplyCopied(dict):
    """MMCV's views share one set of boxes, which each of them would move again."""

    def copy(self):
        return copy.deepcopy(dict(self))


ALBU_ROTATE = {"type": "Rotate", "p": 1, "limit": [-70, -70]}


def without_slivers(sample, side):
    """A box at the edge that is thinner than the tolerance can be in one sample and out of the other."""
    return sample._replace(boxes=sample.boxes[(sample.boxes[:, 2:] - sample.boxes[:, :2] > side).all(1)])


class Warps(Comparison):
    def first_image(self, images, with_mask=True, copies=1):
        path = self.subset(images[0], images[1][:1] * copies)
        return path, self.loaded(path, with_mask)

    def albu_pair(self, images, step, **only_ours):
        path, load = self.first_image(images)
        [ours] = self.ours(path, [{"type": "Albu", "transforms": [step | only_ours]}], 1)
        source = from_mmdet(load(0))
        return ours, run_albu(step, source), source

    def assert_same_instances(self, ours, theirs, **tolerances):
        """Those that only the peer has must have left the view."""
        self.assertFalse(np.delete(theirs.masks, ours.annotation_index, 0).any())
        self.assert_agree(ours, only(theirs, ours.annotation_index), **tolerances)

    def test_random_affine(self):
        """MMDetection's boxes turn about a point half a pixel from the one that its pixels turn about."""
        step = {"type": "RandomAffine", "max_rotate_degree": 20, "max_shear_degree": 8, "border": [-20, 10]}
        step |= {"scaling_ratio_range": [0.8, 0.8], "border_val": [1, 2, 3]}
        transform = mmdet_transform(step)

        def drawing(draws):
            return mock.patch("numpy.random.uniform", side_effect=[draws[0], 0.8, *draws[1:]])

        for images in (PHOTOS, CELLS):
            path, load = self.first_image(images, with_mask=False, copies=3)
            masks = from_mmdet(self.loaded(path)(0)).masks
            for ours, masked in zip(
                self.ours(path, [step], 3, False), self.ours(path, [step], 3), strict=True
            ):
                matrix, size = opencv_matrix(ours.to_source), ours.image.shape[:2]

                def misfit(draws, matrix=matrix, size=size):
                    with drawing(draws):
                        return (
                            (transform._get_random_homography_matrix(*size) - matrix) * [*size, 1]
                        ).ravel()

                most = np.array([20, 8, 8, 0.1, 0.1])
                fit = least_squares(misfit, most / 2, bounds=(-most, most), diff_step=1e-2, x_scale=most)
                self.assertLess(np.abs(fit.fun).max(), 1e-3)
                with drawing(fit.x):
                    theirs = from_mmdet(transform(load(0)))
                ours, theirs = (without_slivers(sample, 0.32) for sample in (ours, theirs))
                self.assert_agree(
                    ours, theirs, LEVELS, boxes=0.32, where=away_from_the_edge(ours, load(0)["img"])
                )

                warped = [
                    cv2.warpAffine(
                        masks[number % len(masks)], matrix[:2], size[::-1], flags=cv2.INTER_NEAREST
                    )
                    for number in masked.annotation_index
                ]
                self.assertLessEqual(differing_share(masked.masks, np.array(warped)), MASK_SHARES[images])

    def test_rotate(self):
        """Boxes differ as RandomAffine's do. MMDetection interpolates masks as it does images."""
        for images, (reversal, kind) in itertools.product(
            (PHOTOS, CELLS), [(0.0, "bilinear"), (1.0, "nearest")]
        ):
            step = {"type": "Rotate", "level": 7, "min_mag": 5.0, "max_mag": 40.0, "reversal_prob": reversal}
            step |= {"interpolation": kind, "img_border_value": [1, 2, 3]}
            path, load = self.first_image(images)
            [ours], result = self.ours(path, [step], 1), mmdet_transform(step)(load(0))
            theirs = Sample(result["img"], result["gt_bboxes"].numpy(), result["gt_masks"].masks)
            where, share = away_from_the_edge(ours, load(0)["img"]), max(MASK_SHARES[images], 0.015)
            if kind == "nearest":
                where, share = (ours.image == theirs.image).all(2), MASK_SHARES[images]
                self.assertLess(1 - where.mean(), 0.003)
            self.assert_same_instances(ours, theirs, pixels=LEVELS, boxes=0.32, masks=share, where=where)

    def test_rotate_rounds_its_angle_as_python_does(self):
        """6.25 is a tie, and ten times 0.35 only looks like one."""
        path = self.subset(CELLS[0], CELLS[1][:1])
        for most in (12.5, 0.7):
            step = {"type": "Rotate", "level": 5, "max_mag": most, "reversal_prob": 1.0}
            [ours] = self.ours(path, [step], 1, with_mask=False)
            angle = np.degrees(np.arctan2(ours.to_source[0, 1], ours.to_source[0, 0]))
            peer = mmdet_transform(step)
            self.assertAlmostEqual(angle, peer._get_mag(), delta=1e-4)

    def test_constant_borders(self):
        for images, step in itertools.product((PHOTOS, CELLS), (shift_scale_rotate(), ALBU_ROTATE)):
            ours, theirs, source = self.albu_pair(images, step | {"border_mode": 0, "value": [1, 2, 3]})
            where = away_from_the_edge(ours, source.image)
            self.assert_same_instances(ours, theirs, pixels=LEVELS, masks=MASK_SHARES[images], where=where)

    def test_a_replicated_border_has_no_labels(self):
        for images in (PHOTOS, CELLS):
            ours, theirs, source = self.albu_pair(
                images, shift_scale_rotate(border_mode=cv2.BORDER_REPLICATE)
            )
            plain = run_albu(shift_scale_rotate(border_mode=0), source)._replace(image=theirs.image)
            self.assert_same_instances(ours, plain, pixels=LEVELS, masks=MASK_SHARES[images])

    def test_repeated_objects_are_labelled_or_ignored(self):
        modes = (cv2.BORDER_REFLECT, cv2.BORDER_WRAP, cv2.BORDER_REFLECT_101)
        steps = [*(shift_scale_rotate(border_mode=mode) for mode in modes), ALBU_ROTATE]
        for images, step in itertools.product((PHOTOS, CELLS), steps):
            with self.subTest(images=images, step=step):
                ours, theirs, source = self.albu_pair(images, step)
                wraps = step.get("border_mode") == cv2.BORDER_WRAP
                where = away_from_seams(ours, source.image) if wraps else ...
                self.assert_close(ours.image[where], theirs.image[where], LEVELS)
                joined = np.zeros_like(theirs.masks)  # Albumentations adds a repeat to its original's mask
                for number, mask in zip(ours.annotation_index, ours.masks, strict=True):
                    joined[number] |= mask
                self.assertLessEqual(differing_share(joined, theirs.masks), MASK_SHARES[images])

                ignoring, _, _ = self.albu_pair(images, step, repeats="ignore")
                self.assertEqual(len(set(ignoring.annotation_index)), len(ignoring.masks))
                known = ignoring.masks.any(0) | (ignoring.ignore > 0)
                self.assertLessEqual(differing_share(known, theirs.masks.any(0)), MASK_SHARES[images])

    def test_quarter_turns_and_flips_are_exact(self):
        for images in (PHOTOS, CELLS):
            path, load = self.first_image(images, copies=16)
            source, turns = from_mmdet(load(0)), set()
            for ours in self.ours(path, [{"type": "RandomRotate90", "p": 1}], 16):
                quarters = round(np.arctan2(ours.to_source[1, 0], ours.to_source[0, 0]) / (np.pi / 2)) % 4
                if quarters in turns:
                    continue
                with mock.patch("random.randint", return_value=quarters):
                    self.assert_agree(ours, run_albu({"type": "RandomRotate90", "p": 1}, source))
                turns.add(quarters)
            self.assertEqual(len(turns), 4)
            for kind in ("HorizontalFlip", "VerticalFlip"):
                self.assert_agree(*self.albu_pair(images, {"type": kind, "p": 1})[:2])

    def test_insta_boost_moves_each_instance_as_opencv_would(self):
        """The largest lie lowest. Holes, a pixel wider than their masks, are filled in our own way."""
        step = {
            "type": "InstaBoost",
            "scale": [1.15, 1.15],
            "theta": [20, 20],
            "dx": 1e9,
            "dy": 1e9,
            "aug_ratio": 1,
        }
        for images in (PHOTOS, CELLS):
            path, load = self.first_image(images)
            [ours], source = self.ours(path, [step], 1), from_mmdet(load(0))
            image, masks, size = source.image.copy(), np.zeros_like(source.masks), source.image.shape[1::-1]
            for number in np.argsort(-(source.boxes[:, 2:] - source.boxes[:, :2]).prod(1), kind="stable"):
                box, mask = source.boxes[number], source.masks[number]
                matrix = cv2.getRotationMatrix2D(((box[:2] + box[2:]) / 2 - 0.5).tolist(), -20, 1.15)
                moved = cv2.warpAffine(mask, matrix, size, flags=cv2.INTER_NEAREST) > 0
                masks[:, moved], masks[number] = 0, moved
                image[moved] = cv2.warpAffine(source.image, matrix, size, borderMode=cv2.BORDER_REPLICATE)[
                    moved
                ]
            masks = masks[ours.annotation_index]
            agreed = (ours.masks == masks).all(0)
            holes = (cv2.dilate(source.masks.max(0), np.ones((3, 3))) > 0) & ~masks.any(0)
            extents = [cv2.boundingRect(mask) for mask in ours.masks]
            boxes = np.array([(x, y, x + width, y + height) for x, y, width, height in extents])
            theirs = Sample(image, boxes, masks)
            share = 1.15 * MASK_SHARES[images]  # a covered mask has its cover's outline too
            self.assert_agree(ours, theirs, LEVELS, masks=share, where=agreed & ~holes)

    def test_views_come_in_mmcvs_order(self):
        """Masks are left out, since test_transforms.py holds Resize's."""
        for sizes in (
            {"scales": [[400, 300], [700, 900]]},
            {"scales": [[200, 250]], "resize_cfg": {"type": "Resize", "keep_ratio": False}},
            {"scale_factor": [0.7, 1.0]},
        ):
            arguments = {**sizes, "allow_flip": True, "flip_direction": ["vertical", "horizontal"]}
            path, load = self.first_image(PHOTOS, with_mask=False)
            keep = [lambda results: {"inputs": from_mmdet(results), "data_sample": None}]
            given = as_tuples(arguments) | {key: sizes[key] for key in sizes if key == "scale_factor"}
            views = MultiScaleFlipAug(keep, **given)(DeeplyCopied(load(0)))["inputs"]
            step = {"type": "MultiScaleFlipAug", "transforms": [], **arguments}
            for ours, theirs in zip(self.ours(path, [step], len(views), False), views, strict=True):
                self.assert_agree(ours, theirs, pixels=1)
