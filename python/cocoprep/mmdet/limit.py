"""LimitInstances for MMDetection's own pipeline."""

from __future__ import annotations

from typing import Any

import numpy as np
from mmcv.transforms import BaseTransform
from mmdet.registry import TRANSFORMS
from mmdet.structures.bbox import get_box_tensor
from mmengine.logging import MessageHub, MMLogger

from cocoprep.mmdet.masks import patches_of

IGNORE_MEANS_BACKGROUND = (
    'LimitInstances has dropped="ignore", and stock RTMDet never reads ignored instances, nor do most '
    'assigners, so they would be trained as background. Use bbox_head.type="BoundedRTMDetInsHead", '
    "or train on tiles from `cocoprep build`."
)
PER_INSTANCE = ("gt_bboxes", "gt_bboxes_labels", "gt_masks", "gt_ignore_flags", "gt_instances_ids")


def run_reads_ignored() -> bool:
    """A transform cannot see the model, but a Runner leaves its config's text where it can."""
    return "BoundedRTMDetInsHead" in str(MessageHub.get_current_instance().runtime_info.get("cfg", ""))


@TRANSFORMS.register_module()
class LimitInstances(BaseTransform):
    """Bounds the instances of a sample, after any crop or mixing. docs/transforms.md has the arguments.

    Ignored instances keep their masks in the sample, and `dropped="box"` is not offered, since MMDetection
    has no instances without masks.
    """

    def __init__(
        self, max_instances: int, strategy: str = "random", dropped: str = "ignore", fill: Any = 114
    ) -> None:
        for name, value, choices in [
            ("strategy", strategy, ("random", "largest", "balanced", "nearest")),
            ("dropped", dropped, ("ignore", "erase", "background", "box")),
        ]:
            if value not in choices:
                raise ValueError(
                    f"LimitInstances: {name} is {value!r}, and must be one of {', '.join(choices)}"
                )
        if max_instances < 1:
            raise ValueError(f"LimitInstances: max_instances is {max_instances}, and must be at least 1")
        self.max_instances, self.strategy, self.dropped, self.fill = max_instances, strategy, dropped, fill
        self._checked = False

    def _check_fate(self) -> None:
        """At the first sample, since tools also build a pipeline that cocoprep's loader will run."""
        if self.dropped == "box":
            raise ValueError(
                'LimitInstances: dropped="box" needs cocoprep\'s loader; set train_cfg.type to '
                '"CocoprepEpochLoop"'
            )
        if self.dropped == "ignore" and not run_reads_ignored():
            MMLogger.get_current_instance().warning(IGNORE_MEANS_BACKGROUND)
        self._checked = True

    def _ranks(self, results: dict[str, Any], candidates: np.ndarray) -> np.ndarray:
        """A number for each candidate. Those with the lowest are kept."""
        boxes = np.asarray(get_box_tensor(results["gt_bboxes"]))[candidates]
        draws = np.random.rand(len(candidates))
        if self.strategy == "largest":
            if "gt_masks" in results:
                return -results["gt_masks"].areas[candidates].astype(float)
            return -np.prod(boxes[:, 2:] - boxes[:, :2], 1).astype(float)
        if self.strategy == "nearest":
            centers = (boxes[:, :2] + boxes[:, 2:]) / 2
            return np.square(centers - centers[draws.argmin()]).sum(1)
        if self.strategy == "balanced":  # every class's first comes before any class's second
            labels, ranks = results["gt_bboxes_labels"][candidates], np.zeros(len(candidates))
            for label in np.unique(labels):
                ranks[labels == label] = np.random.permutation((labels == label).sum())
            return ranks + draws / 2
        return draws

    def _erase(self, results: dict[str, Any], dropped: np.ndarray, kept: np.ndarray) -> None:
        def covered(chosen: np.ndarray) -> np.ndarray:
            plane = np.zeros(results["img"].shape[:2], np.uint8)
            if "gt_masks" in results:
                for patch in patches_of(results["gt_masks"][chosen]):
                    patch.paint(plane)
            else:
                boxes = np.asarray(get_box_tensor(results["gt_bboxes"]))[chosen]
                for x1, y1, x2, y2 in boxes.round().clip(0).astype(int):
                    plane[y1:y2, x1:x2] = 1
            return plane > 0

        results["img"] = results["img"].copy()
        results["img"][covered(dropped) & ~covered(kept)] = self.fill

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        if not self._checked:
            self._check_fate()
        ignored = np.array(results.get("gt_ignore_flags", np.zeros(len(results["gt_bboxes"]))), bool)
        candidates = np.flatnonzero(~ignored)
        if len(candidates) <= self.max_instances:
            return results
        order = candidates[np.argsort(self._ranks(results, candidates), kind="stable")]
        kept, dropped = order[: self.max_instances], order[self.max_instances :]
        if self.dropped == "ignore":
            ignored[dropped] = True
            results["gt_ignore_flags"] = ignored
            return results
        if self.dropped == "erase":
            self._erase(results, dropped, kept)
        left = np.setdiff1d(np.arange(len(ignored)), dropped)
        results.update({key: results[key][left] for key in PER_INSTANCE if key in results})
        return results


class LimitBBoxes(LimitInstances):
    """The usual workaround: the rest become background."""

    def __init__(self, max_bboxes: int) -> None:
        super().__init__(max_bboxes, dropped="background")


if "LimitBBoxes" not in TRANSFORMS:  # many users have one of their own
    TRANSFORMS.register_module(module=LimitBBoxes)
