"""Transforms that change pixels and no labels, against MMDetection and Albumentations."""

import itertools
from unittest import mock

import cv2
import numpy as np
from scipy.optimize import minimize

from peer.comparing import CELLS, PHOTOS, Comparison, albu_transform, from_mmdet, mmdet_transform

PAINT = [1, 254, 3]


def albu_image(step, image):
    return albu_transform(step)(image=image)["image"]


def distort(transform, image, choice, amounts):
    early, contrast, saturation, order = choice
    transform._random_flags = lambda: (
        early,
        1,
        1,
        1,
        1,
        1,
        amounts[0],
        contrast,
        saturation,
        amounts[1],
        list(order),
    )
    return transform({"img": image})["img"].clip(0, 255)


def fit_amounts(transform, source, target, choice):
    """The brightness and hue that come nearest to `target`, by Gauss-Newton steps, after how near that is."""
    amounts = np.zeros(2)
    for _ in range(6):
        here, *beside = (
            distort(transform, source, choice, amounts + step).ravel() for step in ([0, 0], *np.eye(2))
        )
        amounts += np.linalg.lstsq((beside - here).T, target.ravel() - here, rcond=None)[0]
    return np.abs(target.ravel() - here).mean(), choice, tuple(amounts)


def polish_amounts(transform, source, target, choice, amounts):
    """Rounding errors are alike from pixel to pixel and bias least squares, so this lowers the largest."""
    return minimize(
        lambda trial: np.abs(distort(transform, source, choice, trial) - target).max(),
        amounts,
        method="Nelder-Mead",
        options={
            "initial_simplex": amounts + np.array([[0, 0], [0.3, 0], [0, 0.3]]),
            "xatol": 1e-3,
            "fatol": 1e-3,
        },
    ).x


class Colors(Comparison):
    def samples(self, images, step, count=1):
        path = self.subset(images[0], images[1][:1] * count)
        source = from_mmdet(self.loaded(path)(0))
        return [(ours, source) for ours in self.ours(path, [step], count)]

    def assert_as_albumentations(self, step):
        for images in (PHOTOS, CELLS):
            with self.subTest(step=step, images=images):
                [(ours, source)] = self.samples(images, step)
                self.assert_agree(ours, source._replace(image=albu_image(step, source.image)))

    def test_brightness_and_contrast_are_exact(self):
        for shift, gain in [(0.13, -0.27), (-0.2, 0.45)]:
            limits = {"brightness_limit": [shift, shift], "contrast_limit": [gain, gain]}
            self.assert_as_albumentations({"type": "RandomBrightnessContrast", "p": 1, **limits})

    def test_normalize_within_albu_is_albumentations(self):
        for arguments in ({}, {"mean": [0.2, 0.5, 0.7], "std": [0.3, 0.2, 0.1]}, {"max_pixel_value": 100}):
            step = {"type": "Normalize", **arguments}
            [(ours, source)] = self.samples(PHOTOS, {"type": "Albu", "transforms": [step]})
            self.assert_agree(ours, source._replace(image=albu_image(step, source.image)), 1e-5)

    def test_gaussian_blur_is_exact(self):
        for side, sigma in [(3, 0), (5, 0), (7, 0), (11, 0), (7, 2.5), (0, 1.4)]:
            limits = {"blur_limit": [side, side], "sigma_limit": [sigma, sigma]}
            self.assert_as_albumentations({"type": "GaussianBlur", "p": 1, **limits})

    def test_median_blur_is_exact(self):
        for side in (3, 5, 7):
            self.assert_as_albumentations({"type": "MedianBlur", "p": 1, "blur_limit": [side, side]})

    def test_distortion_is_one_of_theirs(self):
        """Theirs stays in floating point, so rounding costs half a level, and the fit a little more."""
        step = {"type": "PhotoMetricDistortion", "contrast_range": [1.3, 1.3], "saturation_range": [1.4, 1.4]}
        transform, found = mmdet_transform(step), set()
        choices = list(itertools.product((0, 1), (1, 1.3), (1, 1.4), itertools.permutations(range(3))))
        for ours, source in self.samples(PHOTOS, step, 5):
            few = np.s_[::23, ::23]
            fits = (fit_amounts(transform, source.image[few], ours.image[few], each) for each in choices)
            _, choice, amounts = min(fit for fit in fits if (np.abs(fit[2]) <= [32, 18]).all())
            amounts = polish_amounts(transform, source.image[::2, ::2], ours.image[::2, ::2], choice, amounts)
            self.assert_agree(
                ours, source._replace(image=distort(transform, source.image, choice, amounts)), 0.51
            )
            found.add(choice)
        self.assertGreater(len(found), 3)

    def holes(self, step):
        for ours, source in self.samples(CELLS, step, 8):
            x, y, _, _ = cv2.boundingRect((ours.image == PAINT).all(2).astype(np.uint8))
            yield ours, source, x, y

    def test_cut_out_is_exact(self):
        for size in ({"cutout_shape": [90, 50]}, {"cutout_ratio": [0.33, 0.21]}):
            step = {"type": "CutOut", "n_holes": 1, "fill_in": PAINT, **size}
            for ours, source, x, y in self.holes(step):
                with mock.patch("numpy.random.randint", side_effect=[1, x, y, 0]):
                    image = mmdet_transform(step)({"img": source.image.copy()})["img"]
                self.assert_agree(ours, source._replace(image=image))

    def test_albumentations_cutout_is_exact(self):
        step = {
            "type": "Cutout",
            "p": 1,
            "num_holes": 1,
            "max_w_size": 121,
            "max_h_size": 80,
            "fill_value": PAINT,
        }
        for ours, source, x, y in self.holes(step):
            with mock.patch("random.randint", side_effect=[y + 40, x + 60]):
                self.assert_agree(ours, source._replace(image=albu_image(step, source.image)))
