"""Albumentations' transforms beside ours, on one core, in CPU time.

Both start from a decoded 640x640 image and the polygons of its 100 objects, and end with the transformed
image, boxes and masks. Albumentations' part of that is also timed alone, with the masks already drawn.
"""

import os
import sys
import time
from collections.abc import Callable
from typing import Any

import albumentations
import cv2
import numpy as np
from pycocotools.coco import COCO

import cocoprep
from measure import WORK, crowded_set
from peer_extras import albumentations_2
from peers import as_tuples

IMAGES, ROUNDS = 8, 3
PAD = {"min_height": 800, "min_width": 800, "border_mode": 0}
ELASTIC = {"alpha": 120, "sigma": 6, "border_mode": 0}
GRID = {"normalized": True, "border_mode": 0}
# The arguments in 1.x's spelling, or None if it lacks the transform, and in 2.x's where that differs.
TRANSFORMS: dict[str, list[Any]] = {
    "Affine": [{"scale": [0.9, 1.1], "rotate": [-15, 15], "shear": [-10, 10]}],
    "Perspective": [{}],
    "ElasticTransform": [ELASTIC, {**ELASTIC, "noise_distribution": "uniform"}],
    "GridDistortion": [GRID],
    "RandomResizedCrop": [{"height": 640, "width": 640}, {"size": [640, 640]}],
    "PadIfNeeded": [PAD],
    "Transpose": [{}],
    "D4": [None, {}],
    "HueSaturationValue": [{}],
    "RGBShift": [{}],
    "ColorJitter": [{}],
    "RandomGamma": [{}],
    "CLAHE": [{}],
    "GaussNoise": [{}, {"std_range": [0.01, 0.03]}],
    "MotionBlur": [{}],
    "ImageCompression": [{"quality_lower": 60, "quality_upper": 90}, {"quality_range": [60, 90]}],
    "ToGray": [{}],
    "CoarseDropout": [
        {},
        {"num_holes_range": [8, 8], "hole_height_range": [8, 8], "hole_width_range": [8, 8]},
    ],
}


def milliseconds(work: Callable[[], object], samples: int = 1) -> float:
    """For each sample: the least of some rounds of about a tenth of a second."""
    found = []
    for _ in range(ROUNDS):
        start, calls = time.process_time(), 0
        while not calls or time.process_time() - start < 0.1:
            work()
            calls += 1
        found.append((time.process_time() - start) / calls / samples)
        if found[-1] > 1:
            break
    return 1000 * min(found)


class Peer:
    def __init__(self, path: Any) -> None:
        self.coco = COCO(path)
        first = next(iter(self.coco.imgs.values()))
        self.image = cv2.imread(str(next(path.parent.rglob(os.path.basename(first["file_name"])))))
        self.objects = self.coco.imgToAnns[first["id"]]
        self.masks = self.draw_masks()
        corners = np.array([each["bbox"] for each in self.objects], float)
        corners[:, 2:] += corners[:, :2]
        self.boxes = [(*box, 0) for box in corners.clip(0, 640)]

    def draw_masks(self) -> list[Any]:
        return [self.coco.annToMask(each) for each in self.objects]

    def time(self, package: Any, name: str, arguments: Any) -> float:
        """With the masks already drawn, in the order of rows that OpenCV would otherwise copy them to."""
        transform = getattr(package, name)(p=1, **as_tuples(arguments))
        masks = [np.ascontiguousarray(mask) for mask in self.masks]
        # 1.x's CoarseDropout cannot take boxes, which it would not move.
        if name == "CoarseDropout" and package is albumentations:
            return milliseconds(lambda: transform(image=self.image, masks=masks))
        compose = package.Compose([transform], {"format": "pascal_voc"})
        labels = {"masks": masks, "bboxes": self.boxes}
        if package is not albumentations:
            labels = {"masks": np.array(masks), "bboxes": np.array(self.boxes)}
        return milliseconds(lambda: compose(image=self.image, **labels))


def time_ours(path: Any, steps: list[Any]) -> float:
    with cocoprep.Loader(path, pipeline=steps, batch_size=1, threads=1) as loader:

        def epoch() -> None:
            for _ in loader:
                pass

        epoch()  # fills the cache
        return milliseconds(epoch, IMAGES)


def main() -> None:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    cv2.setNumThreads(0)
    WORK.mkdir(parents=True, exist_ok=True)
    path = crowded_set(100, IMAGES, "640x640")
    peer = Peer(path)
    drawing = milliseconds(peer.draw_masks)
    print(f"pycocotools draws the masks in {drawing:.1f} ms.")
    print(f"Our sample without a transform takes {time_ours(path, []):.2f} ms.")
    print("| transform | ours, ms | 1.x alone | 2.x alone | times as fast | without their drawing |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name in sys.argv[1:] or TRANSFORMS:
        old, new = TRANSFORMS[name][0], TRANSFORMS[name][-1]
        ours = time_ours(path, [{"type": name, "p": 1, **new}])
        first = np.nan if old is None else peer.time(albumentations, name, old)
        second = peer.time(albumentations_2(), name, new)
        best = np.nanmin([first, second])
        figures = (
            f"{ours:.2f} | {first:.1f} | {second:.1f} | {(drawing + best) / ours:.1f} | {best / ours:.1f}"
        )
        print(f"| `{name}` | {figures.replace('nan', '')} |", flush=True)


if __name__ == "__main__":
    main()
