"""Each transform, with fixed parameters, against MMDetection. docs/transforms.md states the tolerances."""

import itertools

import cv2
import numpy as np
from mmdet.datasets.transforms import RandomCrop, YOLOXHSVRandomAug

from peer.common import COCO_VAL, NUCLEI, PeerTest
from peers import mmdet_dataset

LOAD = [{"type": "LoadImageFromFile"}, {"type": "LoadAnnotations", "with_mask": True}]
LOAD_POLYGONS = [LOAD[0], {**LOAD[1], "poly2mask": False}]
NORMALIZE = {"type": "Normalize", "mean": [123.675, 116.28, 103.53], "std": [58.395, 57.12, 57.375]}


def unpack(sample):
    """MMDetection's sample as an RGB NCHW image, and the boxes and masks that are not crowds."""
    image = sample["img"] if sample.get("img_norm_cfg", {}).get("to_rgb") else sample["img"][..., ::-1]
    kept = ~sample["gt_ignore_flags"]
    return image.transpose(2, 0, 1), sample["gt_bboxes"].numpy()[kept], sample["gt_masks"].to_ndarray()[kept]


class Transforms(PeerTest):
    def pairs(self, path, pipeline, *flags, images=(0, 5, 11)):
        data = mmdet_dataset(path, pipeline)
        for index in images:
            yield self.dump(path, *flags, pipeline=pipeline, skip=index), unpack(data[index])

    def test_flips_pads_filters_and_normalising_are_exact(self):
        for steps in [
            *(
                [{"type": "RandomFlip", "prob": 1.0, "direction": d}]
                for d in ("horizontal", "vertical", "diagonal")
            ),
            [{"type": "Pad", "size": [700, 500], "pad_val": {"img": [1, 2, 3]}}],
            [{"type": "Pad", "size_divisor": 50, "pad_to_square": True, "pad_val": 9}],
            [
                {
                    "type": "FilterAnnotations",
                    "min_gt_bbox_wh": [14, 12],
                    "by_mask": True,
                    "min_gt_mask_area": 190,
                    "keep_empty": False,
                }
            ],
            [NORMALIZE, {"type": "Pad", "size_divisor": 96, "pad_val": {"img": [1, 2, 3]}}],
            [{"type": "Pad", "size_divisor": 96, "pad_val": 114}, {**NORMALIZE, "to_rgb": False}],
        ]:
            for path in (COCO_VAL, NUCLEI):
                for ours, (image, boxes, masks) in self.pairs(path, LOAD + steps):
                    with self.subTest(steps=steps, path=path):
                        self.assert_close(ours["images"][0], image, 1e-5)
                        self.assert_close(ours["boxes"], boxes, 1e-3)
                        self.assertTrue(np.array_equal(ours["masks"], masks.reshape(ours["masks"].shape)))

    def test_resizing(self):
        for step in [
            {"type": "Resize", "scale": [1333, 800], "keep_ratio": True},
            {"type": "Resize", "scale": [211, 333]},
            {"type": "Resize", "scale_factor": 0.4, "keep_ratio": True},
            {"type": "RandomResize", "scale": [500, 700], "ratio_range": [1.3, 1.3], "keep_ratio": True},
            {"type": "RandomResize", "scale": [[400, 300], [400, 300]]},
            {"type": "RandomChoiceResize", "scales": [[480, 1333]], "keep_ratio": True},
        ]:
            for ours, (image, boxes, masks) in self.pairs(COCO_VAL, [*LOAD_POLYGONS, step], "--exact"):
                with self.subTest(step=step):
                    self.assert_close(ours["images"][0], image, 1)
                    self.assert_close(ours["boxes"], boxes, 1e-3)
                    self.assertEqual(ours["masks"].shape, masks.shape)
                    self.assertLessEqual((ours["masks"] != masks).sum(), 0.002 * masks.sum())

    def test_resized_rle_takes_the_nearest_pixel(self):
        """MMDetection's INTER_NEAREST shifts masks by up to a pixel against the image; this mode does not."""
        plain = self.dump(NUCLEI)
        step = {"type": "Resize", "scale": [704, 448], "interpolation": "nearest"}
        ours = self.dump(NUCLEI, pipeline=[step])
        columns = ((np.arange(704) + 0.5) * plain["masks"].shape[2] / 704).astype(int)
        rows = ((np.arange(448) + 0.5) * plain["masks"].shape[1] / 448).astype(int)
        for key in ("masks", "images"):
            self.assertTrue(np.array_equal(ours[key], plain[key][..., rows, :][..., columns]))

    def test_scaled_decoding_stays_near_an_area_average(self):
        for index, factor in itertools.product((0, 5), (0.45, 0.2)):
            source = self.dump(COCO_VAL, skip=index)["images"][0].transpose(1, 2, 0)
            ours = self.dump(COCO_VAL, pipeline=[{"type": "Resize", "scale_factor": factor}], skip=index)[
                "images"
            ][0]
            expected = cv2.resize(source, ours.shape[:0:-1], interpolation=cv2.INTER_AREA).transpose(2, 0, 1)
            self.assertLess(np.abs(ours.astype(int) - expected).mean(), 3)

    def test_cropping_at_the_same_offset(self):
        for (size, kind), recompute in itertools.product(
            [([200, 120], "absolute"), ([0.7, 0.45], "relative")], (False, True)
        ):
            step = {"type": "RandomCrop", "crop_size": size, "crop_type": kind, "recompute_bbox": recompute}
            for path in (COCO_VAL, NUCLEI):
                ours = self.dump(path, pipeline=[*LOAD, step], skip=5)
                crop = RandomCrop(tuple(size), kind, recompute_bbox=recompute)
                crop._rand_offset = lambda _, at=ours["to_source"][0, ::-1, 2]: at.astype(int)
                image, boxes, masks = unpack(crop(mmdet_dataset(path, LOAD)[5]))
                visible = masks.any((1, 2))
                self.assertTrue(np.array_equal(ours["images"][0], image))
                self.assertTrue(np.array_equal(ours["masks"], masks[visible]))
                self.assert_close(ours["boxes"], boxes[visible], 1e-3)

    def test_hsv_is_some_whole_shift_of_theirs_and_spares_later_padding(self):
        step = {"type": "YOLOXHSVRandomAug", "hue_delta": 3, "saturation_delta": 4, "value_delta": 4}
        source = cv2.imread(mmdet_dataset(COCO_VAL, LOAD).get_data_info(0)["img_path"])
        pad = {"type": "Pad", "size": [700, 700], "pad_val": 114}

        def theirs(shifts, image):
            augment = YOLOXHSVRandomAug()
            augment._get_hsv_gains = lambda: np.array(shifts, np.int16)
            return augment({"img": image.copy()})["img"].astype(int)

        found = set()
        for seed in range(12):
            ours = self.dump(COCO_VAL, "--seed", seed, pipeline=[step, pad])["images"][0, ::-1].transpose(
                1, 2, 0
            )
            self.assertTrue((ours[-1] == 114).all())
            ours = ours[: source.shape[0], : source.shape[1]]
            candidates = itertools.product(range(-2, 3), range(-3, 4), range(-3, 4))
            shifts = min(candidates, key=lambda s: np.abs(theirs(s, source[::9, ::9]) - ours[::9, ::9]).sum())
            self.assert_close(ours, theirs(shifts, source), 1)
            found.add(shifts)
        self.assertGreater(len(found), 5)
