"""Our random numbers are our own, so here it is their distributions that must be the peers'."""

import random
from collections import Counter

import cv2
import numpy as np
from mmcv.transforms import Compose
from scipy.stats import ks_2samp

from harness import SHARED, needs_shared, read_json, without_sanitizers
from peer.common import COCO_VAL, NUCLEI
from peer.comparing import Comparison, mmdet_transform

SAMPLES, BATCH, IMAGES = 1000, 250, 25


def flip(direction, chance=1.0):
    return {"type": "RandomFlip", "prob": chance, "direction": direction}


@needs_shared
class Frequencies(Comparison):
    def test_wrappers_choose_as_often_as_theirs(self):
        """Each branch is a flip, told by the corner that it brings to the first pixel."""
        one_of = [{"type": "HorizontalFlip", "p": 0.2}, {"type": "VerticalFlip", "p": 0.6}]
        branches = [[flip("horizontal")], [flip("vertical", 0.5)], [flip("diagonal")]]
        path, shrink = self.subset(COCO_VAL, [58] * BATCH), {"type": "Resize", "scale": [4, 4]}
        small = cv2.resize(self.loaded(path, with_mask=False)(0)["img"], (4, 4))
        corners = np.array([small[0, 0], small[0, -1], small[-1, 0], small[-1, -1]], int)

        def shares(images):
            found = Counter(np.abs(corners - image[0, 0]).sum(1).argmin() for image in images)
            return np.array([found[corner] for corner in range(4)]) / found.total()

        random.seed(0)
        np.random.seed(0)
        for step in [
            {"type": "Albu", "transforms": [{"type": "OneOf", "p": 0.7, "transforms": one_of}]},
            {"type": "Albu", "transforms": one_of},
            {"type": "RandomChoice", "transforms": branches},
            {"type": "RandomChoice", "transforms": branches, "prob": [0.1, 0.6, 0.3]},
            {"type": "RandomApply", "transforms": [flip("horizontal"), flip("vertical", 0.5)], "prob": 0.3},
        ]:
            with self.subTest(step=step):
                transform = mmdet_transform(step)
                theirs = shares(
                    transform({"img": small, "img_shape": (4, 4)})["img"] for _ in range(2 * SAMPLES)
                )
                ours = shares(
                    sample.image
                    for seed in range(8)
                    for sample in self.ours(path, [shrink, step], BATCH, False, seed)
                )
                self.assert_close(ours, theirs, 0.05)  # over three deviations


def at_a_quarter(step):
    return {
        key: [side // 4 for side in value] if key in ("img_scale", "scale", "crop_size", "size") else value
        for key, value in step.items()
    }


def spread_of(samples):
    """Instances of each sample, and the square roots of all boxes' areas."""
    boxes = np.concatenate(samples)
    return [len(each) for each in samples], np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(1))


@needs_shared
@without_sanitizers
class StockPipeline(Comparison):
    """RTMDet's first stage at a quarter of its sizes, and with boxes alone for the peer, to be quick."""

    MOST_DISTANCES = (0.08, 0.05)

    def our_spread(self, path, pipeline, count):
        samples = []
        for skip in range(count // BATCH):
            batch = self.dump(path, "--mask-stride", 32, pipeline=pipeline, skip=skip, batch_size=BATCH)
            samples += np.split(batch["boxes"], batch["offsets"][1:-1])
        return spread_of(samples)

    def their_spread(self, path, pipeline):
        load = self.loaded(path, with_mask=False)
        transform = Compose([mmdet_transform(step) for step in pipeline[2:-1]])
        np.random.seed(0)
        warm_up = 20  # it does not mix until its caches hold a few
        samples = []
        while len(samples) < warm_up + SAMPLES:
            if results := transform(load(np.random.randint(IMAGES))):  # or its crop was rejected
                samples.append(results["gt_bboxes"].numpy())
        return spread_of(samples[warm_up:])

    def test_counts_and_sizes_spread_as_mmdetections(self):
        small = [index for index, image in enumerate(read_json(NUCLEI)["images"]) if image["width"] <= 320]
        path = self.subset(NUCLEI, small[:IMAGES] * (BATCH // IMAGES))
        pipeline = [
            at_a_quarter(step) for step in read_json(SHARED / "configs" / "mosaic-mixup.json")["pipeline"]
        ]
        theirs = self.their_spread(path, pipeline)

        def distances(steps, count):
            ours = self.our_spread(path, steps, count)
            return np.array(
                [ks_2samp(*pair, method="asymp").statistic for pair in zip(ours, theirs, strict=True)]
            )

        found = distances(pipeline, SAMPLES)
        self.assertLessEqual(found[0], self.MOST_DISTANCES[0])
        self.assertLessEqual(found[1], self.MOST_DISTANCES[1])

        # The bounds must be tight enough to see a mistake of each kind.
        no_mixup = [step for step in pipeline if step["type"] != "CachedMixUp"]
        self.assertGreater(distances(no_mixup, BATCH)[0], self.MOST_DISTANCES[0])
        narrower = [
            step | {"ratio_range": [0.5, 1.25]} if step["type"] == "RandomResize" else step
            for step in pipeline
        ]
        self.assertGreater(distances(narrower, BATCH)[1], self.MOST_DISTANCES[1])
