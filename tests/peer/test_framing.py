"""Transforms that crop, pad, shift, shear or erase, against MMDetection, MMRotate and Albumentations.

Where the original has no way to fix what it draws, it is given what we drew.
"""

import itertools
from unittest import mock

import numpy as np

from peer.comparing import (
    CELLS,
    MMDET_RANDOM,
    PHOTOS,
    Comparison,
    Sample,
    albu_2_transform,
    albu_transform,
    fixed,
    from_mmdet,
    mmdet_transform,
)
from peer.test_warps import LEVELS, away_from_the_edge, only, run_albu
from peer_extras import albumentations_2, import_extra
from peers import as_tuples


def origin_of(ours):
    """The source's pixel that the sample starts at."""
    return [round(value) for value in ours.to_source[:, 2]]


def run_albu_2(step, sample):
    compose = albumentations_2().Compose([albu_2_transform(step)], {"format": "pascal_voc"})
    numbered = np.array([(*box, number) for number, box in enumerate(sample.boxes)])
    result = compose(image=sample.image, masks=sample.masks, bboxes=numbered)
    boxes = np.full_like(sample.boxes, np.nan)
    for *box, number in result["bboxes"]:
        boxes[int(number)] = box
    return Sample(result["image"], boxes, np.array(result["masks"]))


def away_from_ties(ours):
    """OpenCV adds two positions that are rounded to 1024ths, so near an edge it may take the other pixel."""
    rows, columns = np.indices(ours.image.shape[:2]) + 0.5
    points = np.stack([columns, rows, np.ones_like(rows)], -1) @ ours.to_source.T
    return (np.abs(points - points.round()) > 2 / 1024).all(2)


def visible(sample):
    return only(sample, sample.masks.any((1, 2)))


class Framing(Comparison):
    def cases(self, step, count=3, source=CELLS, with_mask=True):
        """Our results from the source's first image, each with that image as MMDetection loads it."""
        path = self.subset(source[0], source[1][:1] * count)
        load = self.loaded(path, with_mask)
        return [(ours, load(0)) for ours in self.ours(path, [step], count, with_mask)]


class MMDetection(Framing):
    def test_expand(self):
        step = {"type": "Expand", "mean": [123.675, 116.28, 10], "ratio_range": [1.7, 1.7], "prob": 1}
        for ours, results in self.cases(step):
            peer, (x, y) = mmdet_transform(step), origin_of(ours)
            with mock.patch.object(peer, "_random_left_top", return_value=(-x, -y)):
                self.assert_agree(ours, from_mmdet(peer(results)))

    def test_min_iou_random_crop(self):
        step, cropped = {"type": "MinIoURandomCrop", "min_ious": [0.02]}, 0
        for ours, results in self.cases(step, 12, PHOTOS):
            if ours.image.shape == results["img"].shape:
                continue
            cropped += 1
            peer, draws = mmdet_transform(step), [*ours.image.shape[1::-1], *origin_of(ours)]
            with mock.patch.object(peer, "_random_mode", return_value=0), mock.patch(MMDET_RANDOM) as random:
                random.uniform.side_effect = draws
                self.assert_agree(ours, from_mmdet(peer(results)))
        self.assertGreater(cropped, 3)

    def test_min_iou_random_crop_keeps_its_sizes_and_rate(self):
        step = {"type": "MinIoURandomCrop"}
        path = self.subset(PHOTOS[0], PHOTOS[1][:1] * 200)
        shrink = {"type": "Resize", "scale": [80, 60]}
        ours = [each.image.size for each in self.ours(path, [shrink, step], 200, with_mask=False)]
        small, peer = mmdet_transform(shrink)(self.loaded(path, False)(0)), mmdet_transform(step)
        np.random.seed(0)
        theirs = [peer(dict(small))["img"].size for _ in range(200)]
        self.assertAlmostEqual(np.mean(ours) / np.mean(theirs), 1, delta=0.1)

    def test_random_shift(self):
        step = {"type": "RandomShift", "prob": 1, "max_shift_px": 60, "filter_thr_px": 4}
        for ours, results in self.cases(step, with_mask=False):
            with mock.patch(MMDET_RANDOM) as random:
                random.uniform.return_value = 0
                random.randint.side_effect = [-value for value in origin_of(ours)]
                self.assert_agree(ours, from_mmdet(mmdet_transform(step)(results)))

    def test_random_center_crop_pad(self):
        colors = {"type": "RandomCenterCropPad", "mean": [9, 80, 200], "std": [1, 1, 1], "to_rgb": True}
        step = {**colors, "crop_size": [301, 200], "ratios": [0.6, 1], "test_pad_mode": None}
        for ours, results in self.cases(step, 5, with_mask=False):
            (height, width), (x, y) = ours.image.shape[:2], origin_of(ours)
            with mock.patch(MMDET_RANDOM) as random:
                random.choice.return_value = height / 200
                random.randint.side_effect = [x + width // 2, y + height // 2]
                theirs = mmdet_transform(step)({**results, "img": results["img"].astype(np.float32)})
            theirs = from_mmdet(theirs)
            # Our boxes end with the picture, and the last column of an odd width is padding.
            self.assert_agree(ours, theirs._replace(boxes=np.minimum(theirs.boxes, width // 2 * 2)))
        for mode in (["logical_or", 127], ["size_divisor", 48]):
            step = {**colors, "ratios": None, "border": None, "test_mode": True, "test_pad_mode": mode}
            ((ours, results),) = self.cases({**step, "test_pad_add_pix": 1}, 1)
            results["img"] = results["img"].astype(np.float32)
            self.assert_close(ours.image, mmdet_transform({**step, "test_pad_add_pix": 1})(results)["img"], 0)

    def test_fixed_resizes(self):
        shape = {"type": "FixShapeResize", "width": 333, "height": 401, "pad_val": {"img": 50}}
        scale = {"type": "FixScaleResize", "scale": [500, 335]}
        choice = {"type": "RandomChoiceResize", "scales": [[500, 335]], "resize_type": "FixScaleResize"}
        for step, keep_ratio in itertools.product((shape, scale, choice), (False, True)):
            with self.subTest(step=step, keep_ratio=keep_ratio):
                given = {**step, "keep_ratio": keep_ratio}
                ((ours, results),) = self.cases(given, 1, PHOTOS, with_mask=False)
                # FixShapeResize scales its boxes by the factor from before the sides were rounded.
                boxes = 0.5 if step is shape and keep_ratio else 1e-3
                self.assert_agree(ours, from_mmdet(mmdet_transform(given)(results)), pixels=1, boxes=boxes)

    def test_random_erasing(self):
        color = [255, 0, 255]
        step = {"type": "RandomErasing", "n_patches": 1, "ratio": 0.4, "img_border_value": color}
        for ours, results in self.cases({**step, "bbox_erased_thr": 0.6}):
            rows, columns = np.nonzero((ours.image == color).all(2))
            patch = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
            self.assertEqual(len(rows), int(320 * 0.4) * int(256 * 0.4))
            peer = mmdet_transform({**step, "bbox_erased_thr": 0.6})
            with mock.patch.object(peer, "_get_patches", return_value=np.array([patch])):
                self.assert_agree(ours, from_mmdet(peer(results)))

    def test_shears_and_translations(self):
        kinds = ("ShearX", "ShearY", "TranslateX", "TranslateY")
        for kind, reversal in itertools.product(kinds, (0.0, 1.0)):
            with self.subTest(kind=kind, reversal=reversal):
                step = {"type": kind, "level": 7, "reversal_prob": reversal}
                ((ours, results),) = self.cases(step, 1)
                where = away_from_the_edge(ours, results["img"])
                theirs = from_mmdet(mmdet_transform(step)(results))
                # Its boxes shear about a point half a pixel away, and its masks are bilinear.
                loose = {"pixels": LEVELS, "boxes": 0.2, "masks": 0.015} if "Shear" in kind else {}
                self.assert_agree(ours, theirs, where=where, **loose)

    def test_mmrotates_random_rotate(self):
        mmrotate = import_extra("mmrotate.datasets.transforms")
        for labels in (None, [0]):
            arguments = {"prob": 1, "angle_range": 40, "rect_obj_labels": labels}
            for ours, results in self.cases({"type": "mmrotate.RandomRotate", **arguments}, with_mask=False):
                angle = np.degrees(np.arctan2(ours.to_source[0, 1], ours.to_source[0, 0]))
                self.assertTrue(abs(angle) in (90, 180) if labels else 0 < abs(angle) <= 40)
                peer = mmrotate.RandomRotate(**as_tuples(arguments), rotate_type=mmrotate.Rotate)
                where = away_from_the_edge(ours, results["img"])
                peer._random_angle = peer._random_horizontal_angle = lambda angle=angle: angle
                theirs = from_mmdet(peer(results))
                self.assert_close(ours.image[where], theirs.image[where], LEVELS)
                distances = np.abs(ours.boxes[:, None] - theirs.boxes).max(2)
                self.assertLess(distances.min(1).max(), 1e-3)
                self.assertGreater(len(ours.boxes), 0.9 * len(theirs.boxes))


class Albumentations(Framing):
    def test_affine(self):
        plain = fixed("Affine", scale=1.2, rotate=20, translate_px=13)
        axes = {"scale": {"x": [0.8, 0.8], "y": [1.1, 1.1]}, "shear": {"x": [12, 12], "y": [-5, -5]}}
        sheared = {**fixed("Affine", rotate=-30, translate_percent=0.07), **axes, "fill": 77}
        for step, run in [
            ({**plain, "cval": [77, 77, 77]}, run_albu),
            ({**plain, "fit_output": True}, run_albu),
            (sheared, run_albu_2),
            (
                {**fixed("ShiftScaleRotate", rotate_limit=20, scale_limit=0, shift_limit=0), "fill": 5},
                run_albu_2,
            ),
        ]:
            with self.subTest(step=step):
                ((ours, results),) = self.cases(step, 1)
                theirs = visible(run(step, from_mmdet(results)))
                where = away_from_the_edge(ours, results["img"])
                # 1.x moves its boxes as if they were pixel numbers.
                boxes = 0.5 if run is run_albu else 1e-3
                self.assert_agree(ours, theirs._replace(masks=None), pixels=LEVELS, boxes=boxes, where=where)
                clear = away_from_ties(ours)
                self.assert_close(ours.masks[:, clear], theirs.masks[:, clear], 0)

    def test_pad_if_needed(self):
        sizes = {"type": "PadIfNeeded", "min_height": 301, "min_width": 777}
        divisors = {**sizes, "min_height": None, "min_width": None, "pad_height_divisor": 48}
        positions = ("center", "top_left", "top_right", "bottom_left", "bottom_right")
        for mode, position in enumerate(positions):
            for step in (sizes, {**divisors, "pad_width_divisor": 100}):
                with self.subTest(step=step, mode=mode):
                    given = {**step, "border_mode": mode, "position": position, "value": [1, 2, 3]}
                    ((ours, results),) = self.cases(given, 1)
                    theirs = run_albu(given, from_mmdet(results))
                    self.assert_close(ours.image, theirs.image, 0)
                    self.assert_close(ours.boxes[: len(theirs.boxes)], theirs.boxes, 1e-3)
                    if mode != 1:  # a replicated border has no labels
                        self.assert_close(ours.masks.any(0) | ours.ignore, theirs.masks.any(0), 0)
        ((ours, results),) = self.cases({**sizes, "fill": 9}, 1)
        self.assert_agree(ours, run_albu_2({**sizes, "fill": 9}, from_mmdet(results)))

    def test_transpose_and_d4(self):
        ((ours, results),) = self.cases(fixed("Transpose"), 1)
        self.assert_agree(ours, run_albu_2(fixed("Transpose"), from_mmdet(results)))
        peer, seen = albu_2_transform({"type": "D4"}), set()
        for ours, results in self.cases({"type": "D4"}, 40):
            plain = from_mmdet(results)
            elements = ("e", "r90", "r180", "r270", "v", "hvt", "h", "t")
            (element,) = (
                each for each in elements if np.array_equal(peer.apply(plain.image, each), ours.image)
            )
            self.assert_close(ours.masks[0], peer.apply(plain.masks[0], element), 0)
            seen.add(element)
        self.assertEqual(len(seen), 8)

    def test_random_resized_crop(self):
        shape = {"type": "RandomResizedCrop", "scale": [0.3, 0.3], "ratio": [1.5, 1.5]}
        old = {**shape, "height": 200, "width": 260}
        for step in (old, {**shape, "size": [200, 260]}):
            for ours, results in self.cases(step, with_mask=False):
                peer, (x, y) = albu_transform(old), origin_of(ours)
                drawn = peer.get_params_dependent_on_targets({"image": results["img"]})
                drawn["w_start"] = (x + 0.5) / (320 - drawn["crop_width"] + 1)
                drawn["h_start"] = (y + 0.5) / (256 - drawn["crop_height"] + 1)
                self.assert_close(ours.image, peer.apply(results["img"], **drawn), 1)
        too_wide = {**old, "scale": [1, 1], "ratio": [3, 4]}
        ((ours, results),) = self.cases(too_wide, 1, with_mask=False)
        self.assert_close(ours.image, albu_transform(too_wide)(image=results["img"])["image"], 1)

    def test_coarse_dropout(self):
        color = [255, 0, 255]
        old = {
            **fixed("CoarseDropout"),
            "max_holes": 1,
            "max_height": 70,
            "max_width": 90,
            "fill_value": color,
        }
        new = {
            **fixed("CoarseDropout", num_holes_range=1, hole_height_range=0.3, hole_width_range=0.2),
            "fill": color,
        }
        for step, build, cuts in [
            (old, albu_transform, False),
            ({**old, "mask_fill_value": 0}, albu_transform, True),
            (new, albu_2_transform, False),
            ({**new, "fill_mask": 0}, albu_2_transform, True),
        ]:
            ((ours, results),) = self.cases(step, 1)
            plain = from_mmdet(results)
            theirs = build(step)(image=plain.image, mask=np.ones((256, 320), np.uint8))
            hole, their_hole = ((image == color).all(2) for image in (ours.image, theirs["image"]))
            for axis in (0, 1):
                self.assertEqual(hole.any(axis).sum(), their_hole.any(axis).sum())
            self.assertEqual(theirs["mask"].all(), not cuts)
            self.assert_close(ours.image[~hole], plain.image[~hole], 0)
            self.assert_close(ours.masks.sum(0), plain.masks.sum(0) * ~(hole & cuts), 0)
