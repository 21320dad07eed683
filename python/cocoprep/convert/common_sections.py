"""The small sections of an MMDetection config that all detectors with anchors have."""

from __future__ import annotations

from typing import Any

from cocoprep.convert.architectures import Architecture
from cocoprep.convert.datasets import type_of


def coder_section(stds: list[float], kind: str = "DeltaXYWHBBoxCoder") -> dict[str, Any]:
    return {"type": kind, "target_means": [0.0] * len(stds), "target_stds": stds}


def assigner_section(
    pos_iou_thr: float, neg_iou_thr: float, min_pos_iou: float, match_low_quality: bool
) -> dict[str, Any]:
    return {
        "type": "MaxIoUAssigner",
        "pos_iou_thr": pos_iou_thr,
        "neg_iou_thr": float(neg_iou_thr),  # MMDetection skips one that is an int
        "min_pos_iou": min_pos_iou,
        "match_low_quality": match_low_quality,
    }


def box_loss_section(beta: float, weight: float) -> dict[str, Any]:
    """A beta of 0 makes the smooth loss the plain one."""
    if beta:
        return {"type": "SmoothL1Loss", "beta": beta, "loss_weight": weight}
    return {"type": "L1Loss", "loss_weight": weight}


def read_box_loss(loss: Any, ours: Architecture, beta_key: str, weight_key: str) -> None:
    """The keys are those of our settings. A loss of another type leaves them as they are."""
    if type_of(loss) in ("L1Loss", "SmoothL1Loss"):
        ours.settings[beta_key] = loss.get("beta", 1.0) if type_of(loss) == "SmoothL1Loss" else 0
        ours.take(loss, **{weight_key: "loss_weight"})
