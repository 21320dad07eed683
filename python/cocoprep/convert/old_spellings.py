"""Gives the sections of early MMDetection 2.x and of MMRotate 0.x their later names, at any depth."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Dict

from cocoprep.convert.datasets import type_of
from cocoprep.convert.mmconfig import dig

Section = Dict[str, Any]

NEW_TYPES = {
    "OrientedStandardRoIHead": "StandardRoIHead",
    "RotatedShared2FCBBoxHead": "Shared2FCBBoxHead",
    "DeltaXYWHAOBBoxCoder": "DeltaXYWHTRBBoxCoder",
    "RRandomSampler": "RandomSampler",
    "RResize": "Resize",
    "RRandomFlip": "RandomFlip",
    "PolyRandomRotate": "RandomRotate",
}
ROI_ALIGN_KEYS = {"out_size": "output_size", "sample_num": "sampling_ratio"}
# By a section's old type. A key without a new name is left out: the coders state the angles' range too.
NEW_KEYS: dict[str, dict[str, str]] = {
    "RoIAlign": ROI_ALIGN_KEYS,
    "RoIAlignRotated": ROI_ALIGN_KEYS,
    "OrientedRPNHead": {"version": ""},
    "MidpointOffsetCoder": {"angle_range": "angle_version"},
    "DeltaXYWHAOBBoxCoder": {"angle_range": "angle_version"},
    "RRandomFlip": {"version": ""},
    "PolyRandomRotate": {
        "rotate_ratio": "prob",
        "angles_range": "angle_range",
        "rect_classes": "rect_obj_labels",
        "version": "",
    },
}


def with_keys(section: Section, new_keys: dict[str, str]) -> Section:
    renamed = {new_keys.get(key, key): value for key, value in section.items()}
    return {key: value for key, value in renamed.items() if key != ""}


def update_proposals(section: Section) -> None:
    """An old name that contradicts the new one stays, so that it is listed as a difference."""
    if "nms_thr" in section and "nms" not in section:
        section["nms"] = {"iou_threshold": section.pop("nms_thr")}
    for key in [key for key in ("max_num", "nms_post") if key in section]:
        section.setdefault("max_per_img", section[key])
        if section[key] == section["max_per_img"]:
            del section[key]


def update_suppression(section: Section) -> None:
    """Of a test_cfg, or of the proposals' part of that or of a train_cfg."""
    if "nms_pre" in section:
        update_proposals(section)
    if isinstance(section.get("nms"), dict):
        section["nms"] = {"type": "nms", **with_keys(section["nms"], {"iou_thr": "iou_threshold"})}


def update_semantic_head(head: Section) -> None:
    old = {"ignore_index": head.pop("ignore_label", None), "loss_weight": head.pop("loss_weight", None)}
    if given := {key: value for key, value in old.items() if value}:
        stock = {"type": "CrossEntropyLoss", "ignore_index": 255, "loss_weight": 0.2}
        head["loss_seg"] = {**head.get("loss_seg", stock), **given}


def update_rotated_head(head: Section) -> None:
    head["predict_box_type"] = "rbox"


def update_oriented_rcnn(model: Section) -> None:
    """Its RPN took the upright boxes around the instances by itself."""
    if assigner := dig(model, "train_cfg", "rpn", "assigner"):
        assigner.setdefault("iou_calculator", {"type": "RBbox2HBboxOverlaps2D"})


def update_rotation(step: Section) -> None:
    for key, usual in (("auto_bound", False), ("mode", "range"), ("rect_obj_labels", None)):
        if key in step and step[key] == usual:
            del step[key]


# By a section's old type.
UPDATES: dict[str, Callable[[Section], None]] = {
    "": update_suppression,
    "FusedSemanticHead": update_semantic_head,
    "RotatedShared2FCBBoxHead": update_rotated_head,
    "OrientedRCNN": update_oriented_rcnn,
    "PolyRandomRotate": update_rotation,
}


def respelled(value: Any) -> Any:
    if isinstance(value, list):
        return [respelled(item) for item in value]
    if not isinstance(value, dict):
        return value
    kind = type_of(value)
    section = with_keys({key: respelled(item) for key, item in value.items()}, NEW_KEYS.get(kind, {}))
    if kind in NEW_TYPES:
        section["type"] = NEW_TYPES[kind]
    if kind in UPDATES:
        UPDATES[kind](section)
    return section
