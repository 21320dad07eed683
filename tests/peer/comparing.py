"""Setting one of our samples beside a peer's. Images here are BGR and HWC, as the peers' are."""

import copy
import functools
from collections import defaultdict
from typing import NamedTuple
from unittest import mock

import albumentations
import numpy as np
from mmdet.registry import TRANSFORMS

from harness import read_json
from peer.common import COCO_VAL, NUCLEI, PeerTest
from peer_extras import albumentations_2
from peers import as_tuples, mmdet_dataset

# Images without crowds, each group of one size.
PHOTOS = (COCO_VAL, (7, 10, 50))  # 640x480 JPEGs with polygons
CELLS = (NUCLEI, (0, 1, 7))  # 320x256 PNGs with RLE

MMDET_RANDOM = "mmdet.datasets.transforms.transforms.random"


class Sample(NamedTuple):
    image: np.ndarray
    boxes: np.ndarray
    masks: np.ndarray | None
    ignore: np.ndarray | None = None
    to_source: np.ndarray | None = None
    annotation_index: np.ndarray | None = None


def loading(with_mask=True):
    return [{"type": "LoadImageFromFile"}, {"type": "LoadAnnotations", "with_mask": with_mask}]


def mmdet_transform(step):
    with mock.patch("mmdet.datasets.transforms.transforms.log_img_scale"):
        return TRANSFORMS.build(as_tuples(step))


def albu_transform(step, library=albumentations):
    arguments = {key: value for key, value in step.items() if key != "type"}
    return getattr(library, step["type"])(**as_tuples(arguments))


def albu_2_transform(step):
    return albu_transform(step, albumentations_2())


def fixed(kind, **values):
    """A step of Albumentations that always runs, with each range narrowed to one value."""
    return {"type": kind, "p": 1, **{key: [value, value] for key, value in values.items()}}


def from_mmdet(results):
    """Without the instances that have no pixel left, which MMDetection keeps."""
    boxes = results["gt_bboxes"].numpy()
    if "gt_masks" not in results:
        return Sample(results["img"], boxes[(boxes[:, 2:] > boxes[:, :2]).all(1)], None)
    masks = results["gt_masks"].to_ndarray()
    visible = masks.any((1, 2))
    return Sample(results["img"], boxes[visible], masks[visible])


@functools.cache
def read_grouped(path):
    data, by_image = read_json(path), defaultdict(list)
    for each in data["annotations"]:
        by_image[each["image_id"]].append(each)
    return data, by_image


def differing_share(ours, theirs):
    return np.count_nonzero(ours != theirs) / max(np.count_nonzero(theirs), 1)


class Comparison(PeerTest):
    def subset(self, path, indices):
        """A set of those images, which may repeat."""
        (data, by_image), images, annotations = read_grouped(path), [], []
        for image in (data["images"][index] for index in indices):
            images.append({**image, "id": len(images) + 1})
            for each in by_image[image["id"]]:
                annotations.append({**each, "id": len(annotations) + 1, "image_id": len(images)})
        (self.dir / "images").unlink(missing_ok=True)
        (self.dir / "images").symlink_to(path.parent / "images")
        return self.write_json("subset.json", {**data, "images": images, "annotations": annotations})

    def ours(self, path, steps, count, with_mask=True, seed=0):
        """The first samples of the run."""
        flags = ("--exact", "--seed", seed)
        batch = self.dump(path, *flags, pipeline=loading(with_mask) + steps, batch_size=count)
        self.assertEqual(len(batch["sizes"]), count)
        for i, (height, width) in enumerate(batch["sizes"]):
            own = slice(*batch["offsets"][i : i + 2])
            yield Sample(
                batch["images"][i, ::-1, :height, :width].transpose(1, 2, 0),
                batch["boxes"][own],
                batch["masks"][own, :height, :width] if with_mask else None,
                batch["ignore"][i, :height, :width],
                batch["to_source"][i].astype(float),
                batch["annotation_index"][own],
            )

    def loaded(self, path, with_mask=True):
        """A function that gives a fresh copy of an image and its labels, as MMDetection loads them."""
        with mock.patch("gc.collect"):  # MMEngine's takes longer than all the rest
            data = mmdet_dataset(path, loading(with_mask))

        @functools.cache
        def load_once(index):
            results = data[index]
            del results["instances"]  # the file's own records, which are slow to copy
            return results

        return lambda index: copy.deepcopy(load_once(index))

    def assert_agree(self, ours, theirs, pixels=0, boxes=1e-3, masks=0, where=...):
        """Within so many levels, so many pixels, and such a share of the masks' pixels."""
        self.assertEqual(ours.image.shape, theirs.image.shape)
        self.assert_close(ours.image[where], theirs.image[where], pixels)
        self.assert_close(ours.boxes, theirs.boxes, boxes)
        if theirs.masks is not None:
            self.assertEqual(ours.masks.shape, theirs.masks.shape)
            self.assertLessEqual(differing_share(ours.masks, theirs.masks), masks)
