"""AutoAugment's colour members and Albumentations' changes of colour, against the originals."""

import itertools
import random

import cv2
import numpy as np
from mmdet.datasets.transforms import augment_wrappers

from peer.comparing import CELLS, PHOTOS, Comparison, albu_2_transform, albu_transform, fixed, mmdet_transform


def on_true_colors(transform, bgr):
    return transform(image=np.ascontiguousarray(bgr[..., ::-1]))["image"][..., ::-1]


class ImageComparison(Comparison):
    def images(self, step, count=1, source=PHOTOS, after=()):
        """The first image of the source, and so many of our results from it."""
        path = self.subset(source[0], source[1][:1] * count)
        (plain,) = self.ours(path, [], 1, with_mask=False)
        return plain.image, [each.image for each in self.ours(path, [step, *after], count, with_mask=False)]


class AutoAugmentMembers(ImageComparison):
    def test_each_at_two_levels(self):
        levels = {"Color": 1, "Brightness": 0, "Contrast": 1, "Sharpness": 1}  # OpenCV fuses multiply and add
        exact = ("Invert", "Solarize", "SolarizeAdd", "Posterize", "Equalize", "AutoContrast")
        for kind, (level, source) in itertools.product([*levels, *exact], [(2, PHOTOS), (7, CELLS)]):
            with self.subTest(kind=kind, level=level):
                step = {"type": kind, "level": level}
                plain, (ours,) = self.images(step, source=source)
                theirs = mmdet_transform(step)({"img": plain.copy()})["img"]
                self.assert_close(ours, theirs, levels.get(kind, 0))

    def test_the_default_policies_are_mmdetections(self):
        path = self.subset(CELLS[0], CELLS[1][:1] * 100)
        policies = {"type": "AutoAugment", "policies": augment_wrappers.policies_v0()}
        space = {"type": "RandAugment", "aug_space": augment_wrappers.RANDAUG_SPACE}
        for spelled in (policies, space):
            usual, given = (
                self.ours(path, [step], 100, False) for step in ({"type": spelled["type"]}, spelled)
            )
            for ours, theirs in zip(list(usual), given, strict=True):
                self.assert_agree(ours, theirs)

    def test_rand_augment_runs_different_branches_in_any_order(self):
        members = [{"type": "Invert"}, {"type": "Posterize", "level": 5}, {"type": "Brightness", "level": 3}]
        step = {"type": "RandAugment", "aug_space": [[member] for member in members], "aug_num": 2}
        plain, results = self.images(step, 60, CELLS)
        expected = set()
        for first, second in itertools.permutations(map(mmdet_transform, members), 2):
            expected.add(second(first({"img": plain.copy()}))["img"].tobytes())
        self.assertEqual({ours.tobytes() for ours in results}, expected)


class Albumentations(ImageComparison):
    def test_under_fixed_parameters(self):
        hsv = fixed("HueSaturationValue", hue_shift_limit=-13, sat_shift_limit=22, val_shift_limit=-9)
        rgb = fixed("RGBShift", r_shift_limit=30, g_shift_limit=-17, b_shift_limit=4)
        both = (albu_transform, albu_2_transform)
        for step, levels, peers in [
            (hsv, 1, [albu_transform]),
            (rgb, 0, [albu_transform]),
            (fixed("RandomGamma", gamma_limit=70), 0, both),
            (fixed("ToGray"), 0, both),
            *(({**fixed("ToGray"), "method": m}, 0, both[1:]) for m in ("desaturation", "average", "max")),
            (fixed("Blur", blur_limit=5), 0, both),
            ({**fixed("ImageCompression"), "quality_lower": 40, "quality_upper": 40}, 0, both[:1]),
            ({**fixed("JpegCompression"), "quality_lower": 100, "quality_upper": 100}, 0, both[:1]),
            ({**fixed("ImageCompression", quality_range=7), "compression_type": "jpeg"}, 0, both[1:]),
            (
                {
                    **fixed("MotionBlur", blur_limit=9, angle_range=33, direction_range=0.4),
                    "allow_shifted": False,
                },
                1,
                both[1:],
            ),
        ]:
            plain, (ours,) = self.images(step)
            for peer in peers:
                with self.subTest(step=step, peer=peer.__name__):
                    # Their JPEG goes through OpenCV, which takes BGR.
                    is_jpeg = "Compression" in step["type"]
                    theirs = (
                        peer(step)(image=plain)["image"] if is_jpeg else on_true_colors(peer(step), plain)
                    )
                    self.assert_close(ours, theirs, levels)

    def test_clahe(self):
        for grid, source in [((8, 8), PHOTOS), ((7, 3), PHOTOS), ((8, 8), CELLS)]:
            with self.subTest(grid=grid):
                step = {**fixed("CLAHE", clip_limit=3), "tile_grid_size": grid}
                plain, (ours,) = self.images(step, source=source)
                theirs = on_true_colors(albu_transform(step), plain)
                self.assert_close(ours, theirs, 3)
                self.assertLess(np.abs(ours.astype(int) - theirs).mean(), 0.2)

    def test_color_jitter_one_at_a_time(self):
        neutral = {"brightness": 1, "contrast": 1, "saturation": 1, "hue": 0}
        for name, value in {"brightness": 1.3, "contrast": 0.6, "saturation": 1.4, "hue": -0.13}.items():
            with self.subTest(name):
                step = fixed("ColorJitter", **{**neutral, name: value})
                plain, (ours,) = self.images(step)
                self.assert_close(ours, on_true_colors(albu_transform(step), plain), 1)

    def test_color_jitter_takes_any_order(self):
        values = {"brightness": 1.5, "contrast": 0.5}
        step = fixed("ColorJitter", **values, saturation=1, hue=0)
        plain, results = self.images(step, 8)
        rgb, jitter = np.ascontiguousarray(plain[..., ::-1]), albu_transform(step)
        expected = [jitter.apply(rgb, **values, order=order)[..., ::-1] for order in ([0, 1], [1, 0])]
        distances = np.array([[cv2.absdiff(ours, theirs).max() for theirs in expected] for ours in results])
        self.assertLessEqual(distances.min(1).max(), 1)
        self.assertEqual(set(distances.argmin(1)), {0, 1})

    def test_channel_shuffle_takes_all_six_orders(self):
        plain, results = self.images(fixed("ChannelShuffle"), 30)
        expected = {plain[..., order].tobytes() for order in itertools.permutations(range(3))}
        self.assertEqual({ours.tobytes() for ours in results}, expected)

    def test_motion_blur_uses_the_lines_of_1x(self):
        for shifted in (True, False):
            step = {**fixed("MotionBlur", blur_limit=5), "allow_shifted": shifted}
            random.seed(0)
            drawn = (albu_transform(step).get_params()["kernel"] for _ in range(6000))
            kernels = {kernel.tobytes(): kernel for kernel in drawn}.values()
            plain, results = self.images(step, 20)
            blurred = [cv2.filter2D(plain[:120, :160], -1, kernel)[:100, :140] for kernel in kernels]
            for ours in results:
                self.assertLessEqual(min(cv2.absdiff(ours[:100, :140], each).max() for each in blurred), 1)
            self.assertGreater(len({ours.tobytes() for ours in results}), 5)

    def test_noise_has_their_distribution(self):
        old = {**fixed("GaussNoise", var_limit=100), "mean": 5}
        new = fixed("GaussNoise", std_range=0.04, mean_range=-0.02)
        np.random.seed(0)
        for step, peer in [(old, albu_transform(old)), (new, albu_2_transform(new))]:
            plain, (ours,) = self.images(step)
            unclipped = (plain > 60) & (plain < 195)
            own, theirs = (image.astype(int) - plain for image in (ours, peer(image=plain)["image"]))
            shares = np.linspace(0.01, 0.99, 50)
            self.assert_close(np.quantile(own[unclipped], shares), np.quantile(theirs[unclipped], shares), 1)
            self.assertAlmostEqual(own[unclipped].std(), theirs[unclipped].std(), delta=0.1)
            for axis in range(3):
                pairs = unclipped & np.roll(unclipped, 1, axis)
                self.assertLess(abs(np.corrcoef(own[pairs], np.roll(own, 1, axis)[pairs])[0, 1]), 0.01)

    def test_a_crop_shows_a_part_of_the_whole_result(self):
        crop = {"type": "RandomCrop", "crop_size": [90, 70], "allow_negative_crop": True}
        path = self.subset(PHOTOS[0], PHOTOS[1][:1])
        elastic = {**fixed("ElasticTransform"), "alpha": 100, "sigma": 7}
        kinds = ("GaussNoise", "CLAHE", "ImageCompression", "MotionBlur", "Perspective", "GridDistortion")
        for step in (*map(fixed, kinds), elastic, {"type": "Equalize"}):
            with self.subTest(step["type"]):
                (whole,), (part,) = (list(self.ours(path, steps, 1)) for steps in ([step], [step, crop]))
                scores = cv2.matchTemplate(whole.image.copy(), part.image.copy(), cv2.TM_SQDIFF)
                x, y = cv2.minMaxLoc(scores)[2]
                self.assert_close(part.image, whole.image[y : y + 70, x : x + 90], 0)
                self.assert_close(part.masks.sum(0), whole.masks.sum(0)[y : y + 70, x : x + 90], 0)
