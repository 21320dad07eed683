"""Reads a two-stage detector's settings from the `model` of an MMDetection or MMRotate config.

What it passes over is listed later, when that model is compared with ours.
"""

from __future__ import annotations

from typing import Any

from cocoprep.convert.architectures import CASCADE_STAGES, HTC, IOU_KEYS, ORIENTED_RCNN, Architecture
from cocoprep.convert.common_sections import read_box_loss
from cocoprep.convert.datasets import type_of
from cocoprep.convert.differences import Difference, with_defaults
from cocoprep.convert.mmconfig import dig
from cocoprep.convert.pyramid import check_strides, stages_of, start_of, stated_strides
from cocoprep.convert.steps import as_list
from cocoprep.convert.two_stage_sections import RPN_STRIDES, TYPES

# These differ only in their names: the heads decide what they are.
DETECTORS = {"TwoStageDetector", "OrientedRCNN", *(detector for detector, _ in TYPES.values())}
# A cascade may list one of these for each stage, or give one for all.
PARTS_OF_STAGES = ("bbox_roi_extractor", "bbox_head", "mask_roi_extractor", "mask_head")


def two_stage_family(model: dict[str, Any]) -> str | None:
    roi_head = type_of(model.get("roi_head"))
    if type_of(model) not in DETECTORS:
        return None
    if type_of(model.get("rpn_head")) == "OrientedRPNHead":
        return ORIENTED_RCNN if roi_head == TYPES[ORIENTED_RCNN][1] else None
    if not dig(model, "roi_head", "mask_head"):
        return None
    return next((family for family, (_, own) in TYPES.items() if own == roi_head), None)


def section_of(kind: str, given: Any) -> dict[str, Any]:
    """With its defaults. Empty if it has another type."""
    return with_defaults(given) if type_of(given) == kind else {}


def for_each_stage(given: Any, ours: Architecture) -> list[Any]:
    """Empty if it lists another number of stages."""
    sections = list(given) if isinstance(given, (list, tuple)) else [given] * ours.stages
    return sections if len(sections) == ours.stages else []


def first_stage(given: Any) -> Any:
    """Most of our settings hold for all stages."""
    return next(iter(as_list(given)), None)


def activation_differences(path: str, head: dict[str, Any], use_sigmoid: bool) -> list[Difference]:
    """A head's loss_cls also decides how its logits become scores."""
    ours, loss = "sigmoid" if use_sigmoid else "softmax", head.get("loss_cls")
    if use_sigmoid and head and not dig(loss, "use_sigmoid"):
        return [Difference(f"{path}'s activation", "softmax", ours)]
    if not use_sigmoid and head and type_of(loss) != "CrossEntropyLoss":
        return [Difference(f"{path}'s activation", f"that of {type_of(loss)}", ours)]
    return []


# ---- The neck and the RPN ----


def read_fpn(model: dict[str, Any], ours: Architecture) -> None:
    neck: Any = model.setdefault("neck", None)  # so that its absence is a difference
    if type_of(neck) == "FPN":
        stages = stages_of(model["backbone"])
        check_strides(model, "rpn_head", stages, start_of(neck, stages), neck.get("num_outs", 5))
        ours.take(neck, neck_channels="out_channels")


def read_rpn_head(head: dict[str, Any], ours: Architecture) -> None:
    ours.take(head, rpn_channels="feat_channels")
    anchors = section_of("AnchorGenerator", head.get("anchor_generator"))
    ours.take(anchors, ratios="ratios")
    if stated_strides(anchors) in ([], RPN_STRIDES):  # scales count in strides
        ours.take(anchors, scales="scales")
    ours.take(section_of("CrossEntropyLoss", head.get("loss_cls")), loss_rpn_cls_weight="loss_weight")
    read_box_loss(head.get("loss_bbox"), ours, "rpn_smooth_l1_beta", "loss_rpn_bbox_weight")


def read_rpn_training(given: Any, ours: Architecture) -> None:
    ours.take(section_of("MaxIoUAssigner", dig(given, "assigner")), **{f"rpn_{key}": key for key in IOU_KEYS})
    sampler = section_of("RandomSampler", dig(given, "sampler"))
    ours.take(sampler, rpn_samples="num", rpn_pos_fraction="pos_fraction")
    ours.take(given, allowed_border="allowed_border")


def read_proposals(given: Any, phase: str, ours: Architecture) -> None:
    """The phase is "train" or "test". A count of -1 means no limit, which a planned list cannot have."""
    for setting, key in ((f"{phase}_nms_pre", "nms_pre"), (f"{phase}_proposals", "max_per_img")):
        if (dig(given, key) or 0) > 0:
            ours.settings[setting] = given[key]
    ours.take(section_of("nms", dig(given, "nms")), rpn_nms_iou="iou_threshold")


# ---- The heads on RoIs ----


def read_box_heads(given: Any, ours: Architecture) -> list[Difference]:
    for head in as_list(given):
        if ours.stages > 1 and dig(head, "num_classes") == 1:  # one class's deltas are those of all
            head["reg_class_agnostic"] = True
    first = section_of("Shared2FCBBoxHead", first_stage(given))
    ours.take(first, fc_channels="fc_out_channels")
    if ours.stages == 1:
        ours.take(first, reg_class_agnostic="reg_class_agnostic")
    ours.take(section_of("CrossEntropyLoss", first.get("loss_cls")), loss_cls_weight="loss_weight")
    read_box_loss(first.get("loss_bbox"), ours, "smooth_l1_beta", "loss_bbox_weight")

    heads = [section_of("Shared2FCBBoxHead", head) for head in for_each_stage(given, ours)]
    stds = [std for head in heads for std in with_defaults(head.get("bbox_coder")).get("target_stds") or []]
    if len(stds) == ours.stages * ours.deltas_per_box:
        ours.settings["target_stds"] = stds
    return activation_differences("model.roi_head.bbox_head", first, use_sigmoid=False)


def read_mask_head(given: Any, ours: Architecture) -> None:
    head = section_of("HTCMaskHead" if ours.family == HTC else "FCNMaskHead", first_stage(given))
    if head.get("num_convs"):
        ours.take(head, mask_convs="num_convs", mask_channels="conv_out_channels")
    ours.take(section_of("CrossEntropyLoss", head.get("loss_mask")), loss_mask_weight="loss_weight")


def read_semantic_head(given: Any, ours: Architecture) -> None:
    ours.settings["semantic_head"] = bool(given)
    head = section_of("FusedSemanticHead", given)
    ours.take(head, semantic_classes="num_classes")
    ours.take(section_of("CrossEntropyLoss", head.get("loss_seg")), loss_semantic_weight="loss_weight")


def read_roi_head(head: dict[str, Any], ours: Architecture) -> list[Difference]:
    ours.take(first_stage(head.get("bbox_roi_extractor")), finest_scale="finest_scale")
    if ours.stages > 1 and len(head.get("stage_loss_weights") or []) == ours.stages:
        ours.take(head, stage_loss_weights="stage_loss_weights")
    if ours.has_masks:
        read_mask_head(head["mask_head"], ours)
    if ours.family == HTC:
        read_semantic_head(head.get("semantic_head"), ours)
    return read_box_heads(head.get("bbox_head"), ours)


def read_stage_training(given: Any, ours: Architecture) -> None:
    sampler = section_of("RandomSampler", dig(first_stage(given), "sampler"))
    ours.take(sampler, roi_samples="num", pos_fraction="pos_fraction")
    assigners = [section_of("MaxIoUAssigner", dig(each, "assigner")) for each in for_each_stage(given, ours)]
    ours.take(first_stage(assigners), match_low_quality="match_low_quality")
    for key in IOU_KEYS:
        thresholds = [assigner.get(key) for assigner in assigners]
        are_numbers = all(isinstance(each, (int, float)) for each in thresholds)
        if thresholds and are_numbers and thresholds != ours["pos_iou_thr"]:
            ours.settings[key] = thresholds if ours.stages > 1 else thresholds[0]


# ---- The whole ----


def read_two_stage(model: dict[str, Any], ours: Architecture) -> list[Difference]:
    """Adds to our settings, and returns the differences that a comparison of sections would miss."""
    read_fpn(model, ours)
    rpn_type = "OrientedRPNHead" if ours.is_rotated else "RPNHead"
    rpn_head = section_of(rpn_type, model.setdefault("rpn_head", None))
    read_rpn_head(rpn_head, ours)
    read_rpn_training(dig(model, "train_cfg", "rpn"), ours)
    read_proposals(dig(model, "train_cfg", "rpn_proposal"), "train", ours)
    read_proposals(dig(model, "test_cfg", "rpn"), "test", ours)
    read_stage_training(dig(model, "train_cfg", "rcnn"), ours)
    found = activation_differences("model.rpn_head", rpn_head, use_sigmoid=True)
    return found + read_roi_head(model["roi_head"], ours)


def with_stages_like(model: dict[str, Any], built: dict[str, Any]) -> dict[str, Any]:
    """Our section, with lists of stages where the config has them, so that differences get its paths."""
    if not dig(built, "roi_head", "num_stages"):
        return built
    head = dict(built["roi_head"])
    for part in PARTS_OF_STAGES:
        given, own = model["roi_head"].get(part), head[part]
        if isinstance(given, list) and isinstance(own, dict):
            head[part] = [own] * CASCADE_STAGES
        elif isinstance(given, dict) and isinstance(own, list) and own == own[:1] * CASCADE_STAGES:
            head[part] = own[0]
    return {**built, "roi_head": head}
