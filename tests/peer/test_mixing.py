"""Transforms that mix images, against MMDetection with our partners forced on it."""

import itertools
from unittest import mock

import numpy as np

from harness import read_json
from peer.comparing import CELLS, MMDET_RANDOM, PHOTOS, Comparison, from_mmdet, mmdet_transform

COUNT = 3


def mix(step, own, partners):
    transform = mmdet_transform(step)
    if not step["type"].startswith("Cached"):
        return from_mmdet(transform({**own, "mix_results": partners}))
    transform.results_cache = partners * 4  # it does not mix until its cache holds a few
    transform.get_indexes = lambda _: [0, 1, 2] if len(partners) > 1 else 0
    return from_mmdet(transform(own))


def distance(a, b):
    return np.abs(a[::3, ::3].astype(int) - b[::3, ::3]).sum()


class Mixing(Comparison):
    def mosaics(self, images, step, with_mask):
        path = self.subset(*images)
        load, quick = self.loaded(path, with_mask), self.loaded(path, with_mask=False)
        x, y = (int(side * step["center_ratio_range"][0]) for side in step["img_scale"])
        for own, ours in enumerate(self.ours(path, [step], 1 if with_mask else 2, with_mask)):
            plain = [mix(step, quick(own), [quick(other)] * 3).image for other in range(COUNT)]
            partners = [
                np.argmin([distance(ours.image[corner], each[corner]) for each in plain])
                for corner in (np.s_[:y, x:], np.s_[y:, :x], np.s_[y:, x:])
            ]
            yield ours, mix(step, load(own), [load(other) for other in partners])

    def test_mosaic_at_full_size_is_exact(self):
        for (images, side), center in zip([(PHOTOS, 640), (CELLS, 320)], (0.7, 1.25), strict=True):
            step = {"type": "CachedMosaic", "img_scale": [side, side], "center_ratio_range": [center, center]}
            for pair in self.mosaics(images, step, with_mask=True):
                self.assert_agree(*pair)

    def test_mosaic_that_resizes(self):
        """OpenCV resizes in fixed point. MMDetection's boxes miss the rounding of the image's sides."""
        for kind, images, clip in [
            ("Mosaic", PHOTOS, True),
            ("Mosaic", CELLS, False),
            ("CachedMosaic", PHOTOS, True),
        ]:
            step = {"type": kind, "img_scale": [250, 210], "center_ratio_range": [1.0, 1.0], "pad_val": 9}
            for pair in self.mosaics(images, step | {"bbox_clip_border": clip}, with_mask=False):
                self.assert_agree(*pair, pixels=1, boxes=0.501)

    def mixups(self, images, step, with_mask):
        path = self.subset(*images)
        load, quick = self.loaded(path, with_mask), self.loaded(path, with_mask=False)
        for own, ours in enumerate(self.ours(path, [step], 2, with_mask)):
            plain = [mix(step, quick(own), [quick(other)]).image for other in range(COUNT)]
            yield (
                ours,
                mix(step, load(own), [load(np.argmin([distance(ours.image, each) for each in plain]))]),
            )

    def test_mixup_at_full_size_is_exact(self):
        for (images, size), flip in itertools.product(
            [(PHOTOS, [640, 480]), (CELLS, [320, 256])], (0.0, 1.0)
        ):
            step = {"type": "CachedMixUp", "img_scale": size, "ratio_range": [1, 1], "flip_ratio": flip}
            for pair in self.mixups(images, step, with_mask=True):
                self.assert_agree(*pair)

    def test_mixup_with_a_smaller_partner(self):
        """One resize each, since MMDetection would resample twice where we do so once."""
        for kind, size, ratio in [("MixUp", [400, 400], 1), ("CachedMixUp", [640, 480], 0.75)]:
            step = {
                "type": kind,
                "img_scale": size,
                "ratio_range": [ratio, ratio],
                "flip_ratio": 0.0,
                "pad_val": 9,
            }
            for pair in self.mixups(PHOTOS, step, with_mask=False):
                self.assert_agree(*pair, pixels=1)

    def test_mixup_with_a_larger_partner(self):
        """By one pixel, so the offset is 0: the last is never drawn. Boxes differ as Mosaic's do."""
        step = {"type": "MixUp", "img_scale": [320, 256], "ratio_range": [1.004, 1.004], "flip_ratio": 1.0}
        for pair in self.mixups(CELLS, step, with_mask=False):
            self.assert_agree(*pair, pixels=1, boxes=0.3)

    def test_copy_paste_is_exact_and_ignores_what_it_drops(self):
        lost = dropped = 0
        for images, selected in itertools.product((PHOTOS, CELLS), (False, True)):
            path, step = self.subset(*images), {"type": "CopyPaste", "selected": selected}
            load, owners = (
                self.loaded(path),
                np.array([each["image_id"] - 1 for each in read_json(path)["annotations"]]),
            )
            for own, ours in enumerate(self.ours(path, [step], COUNT)):
                other = owners[ours.annotation_index[-1]]
                if other == own:  # its instances cannot be told from those pasted
                    continue
                pasted = ours.annotation_index[owners[ours.annotation_index] == other] - owners.searchsorted(
                    other
                )
                with mock.patch(f"{MMDET_RANDOM}.choice", return_value=pasted):
                    theirs = mix(step, load(own), [load(other)])
                self.assert_agree(ours, theirs)
                before, labelled = load(own)["gt_masks"].masks.any(0), theirs.masks.any(0)
                self.assertTrue(np.array_equal((ours.ignore > 0) & ~labelled, before & ~labelled))
                lost += (before & theirs.masks[-len(pasted) :].any(0)).sum()
                dropped += ours.ignore.sum()
        self.assertTrue(lost and dropped)
