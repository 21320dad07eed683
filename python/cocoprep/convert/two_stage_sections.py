"""The two-stage detectors, as the `model` section of an MMDetection or MMRotate config."""

from __future__ import annotations

from typing import Any

from cocoprep.convert.architectures import (
    CASCADE_MASK_RCNN,
    HTC,
    IOU_KEYS,
    MASK_RCNN,
    ORIENTED_RCNN,
    STAGE_STRIDES,
    Architecture,
    level_strides,
)
from cocoprep.convert.common_sections import assigner_section, box_loss_section, coder_section

# The types of each family's detector and of its roi_head.
TYPES = {
    MASK_RCNN: ("MaskRCNN", "StandardRoIHead"),
    CASCADE_MASK_RCNN: ("CascadeRCNN", "CascadeRoIHead"),
    HTC: ("HybridTaskCascade", "HybridTaskCascadeRoIHead"),
    ORIENTED_RCNN: ("FasterRCNN", "StandardRoIHead"),
}
RPN_STRIDES = level_strides(0, 5)
BOX_SIDE, MASK_SIDE = 7, 14
SEMANTIC_STRIDE = 8
LE90 = {"angle_version": "le90"}
UNWEIGHTED = {"pos_weight": -1, "debug": False}


def cross_entropy(weight: float, **manner: Any) -> dict[str, Any]:
    return {"type": "CrossEntropyLoss", **manner, "loss_weight": weight}


def sampler_section(samples: int, positive_share: float, adds_truth: bool) -> dict[str, Any]:
    return {
        "type": "RandomSampler",
        "num": samples,
        "pos_fraction": positive_share,
        "neg_pos_ub": -1,
        "add_gt_as_proposals": adds_truth,
    }


def by_stage(sections: list[dict[str, Any]]) -> Any:
    """Only a cascade has lists."""
    return sections if len(sections) > 1 else sections[0]


# ---- The RPN ----


def rpn_head_section(model: Architecture) -> dict[str, Any]:
    anchors = {"type": "AnchorGenerator", "scales": model["scales"], "ratios": model["ratios"]}
    head: dict[str, Any] = {
        "type": "RPNHead",
        "in_channels": model["neck_channels"],
        "feat_channels": model["rpn_channels"],
        "anchor_generator": {**anchors, "strides": RPN_STRIDES},
        "bbox_coder": coder_section([1.0] * 4),
        "loss_cls": cross_entropy(model["loss_rpn_cls_weight"], use_sigmoid=True),
        "loss_bbox": box_loss_section(model["rpn_smooth_l1_beta"], model["loss_rpn_bbox_weight"]),
    }
    if model.is_rotated:
        head["type"] = "OrientedRPNHead"
        head["anchor_generator"]["use_box_type"] = True
        head["bbox_coder"] = {**coder_section([1.0] * 4 + [0.5] * 2, "MidpointOffsetCoder"), **LE90}
    return head


def rpn_training_section(model: Architecture) -> dict[str, Any]:
    positive, negative, least = (model[f"rpn_{key}"] for key in IOU_KEYS)
    assigner = assigner_section(positive, negative, least, match_low_quality=True)
    if model.is_rotated:
        assigner["iou_calculator"] = {"type": "RBbox2HBboxOverlaps2D"}
    sampler = sampler_section(model["rpn_samples"], model["rpn_pos_fraction"], adds_truth=False)
    return {"assigner": assigner, "sampler": sampler, "allowed_border": model["allowed_border"], **UNWEIGHTED}


def proposals_section(model: Architecture, phase: str) -> dict[str, Any]:
    """The phase is "train" or "test"."""
    return {
        "nms_pre": model[f"{phase}_nms_pre"],
        "max_per_img": model[f"{phase}_proposals"],
        "nms": {"type": "nms", "iou_threshold": model["rpn_nms_iou"]},
        "min_bbox_size": 0,
    }


# ---- The heads on RoIs ----


def extractor_section(model: Architecture, side: int, strides: list[int]) -> dict[str, Any]:
    section = {
        "type": "SingleRoIExtractor",
        "roi_layer": {"type": "RoIAlign", "output_size": side, "sampling_ratio": 0},
        "out_channels": model["neck_channels"],
        "featmap_strides": strides,
    }
    if len(strides) > 1:
        section["finest_scale"] = model["finest_scale"]
    if model.is_rotated:
        section["type"] = "RotatedSingleRoIExtractor"
        section["roi_layer"].update(type="RoIAlignRotated", sampling_ratio=2, clockwise=True)
    return section


def box_head_section(model: Architecture, stage: int) -> dict[str, Any]:
    stds = model["target_stds"][stage * model.deltas_per_box :][: model.deltas_per_box]
    head = {
        "type": "Shared2FCBBoxHead",
        "in_channels": model["neck_channels"],
        "fc_out_channels": model["fc_channels"],
        "roi_feat_size": BOX_SIDE,
        "bbox_coder": coder_section(stds),
        "reg_class_agnostic": model["reg_class_agnostic"],
        "loss_cls": cross_entropy(model["loss_cls_weight"], use_sigmoid=False),
        "loss_bbox": box_loss_section(model["smooth_l1_beta"], model["loss_bbox_weight"]),
    }
    if model.is_rotated:
        head["bbox_coder"].update(LE90, type="DeltaXYWHTRBBoxCoder", edge_swap=True, proj_xy=True)
        head["predict_box_type"] = "rbox"
        head["reg_predictor_cfg"] = {"type": "Linear"}
        head["cls_predictor_cfg"] = {"type": "Linear"}
    return head


def mask_head_section(model: Architecture, stage: int) -> dict[str, Any]:
    head = {
        "type": "FCNMaskHead",
        "num_convs": model["mask_convs"],
        "in_channels": model["neck_channels"],
        "conv_out_channels": model["mask_channels"],
        "loss_mask": cross_entropy(model["loss_mask_weight"], use_mask=True),
    }
    if model.family == HTC:
        head.update(type="HTCMaskHead", with_conv_res=stage > 0)
    return head


def semantic_head_section(model: Architecture) -> dict[str, Any]:
    return {
        "type": "FusedSemanticHead",
        "num_ins": len(RPN_STRIDES),
        "fusion_level": RPN_STRIDES.index(SEMANTIC_STRIDE),
        "seg_scale_factor": 1 / SEMANTIC_STRIDE,
        "num_convs": 4,
        "in_channels": model["neck_channels"],
        "conv_out_channels": model["neck_channels"],
        "num_classes": model["semantic_classes"],
        "loss_seg": cross_entropy(model["loss_semantic_weight"], ignore_index=255),
    }


def roi_head_section(model: Architecture) -> dict[str, Any]:
    stages = range(model.stages)
    head: dict[str, Any] = {"type": TYPES[model.family][1]}
    if model.stages > 1:
        head.update(num_stages=model.stages, stage_loss_weights=model["stage_loss_weights"])
    head["bbox_roi_extractor"] = extractor_section(model, BOX_SIDE, STAGE_STRIDES)
    head["bbox_head"] = by_stage([box_head_section(model, stage) for stage in stages])
    if model.has_masks:
        head["mask_roi_extractor"] = extractor_section(model, MASK_SIDE, STAGE_STRIDES)
        head["mask_head"] = by_stage([mask_head_section(model, stage) for stage in stages])
    if model.has_semantic_head:
        head["semantic_roi_extractor"] = extractor_section(model, MASK_SIDE, [SEMANTIC_STRIDE])
        head["semantic_head"] = semantic_head_section(model)
    return head


def stage_training_section(model: Architecture, stage: int) -> dict[str, Any]:
    positive, negative, least = ((model[key] or model["pos_iou_thr"])[stage] for key in IOU_KEYS)
    assigner = assigner_section(positive, negative, least, model["match_low_quality"])
    if model.is_rotated:
        assigner["iou_calculator"] = {"type": "RBboxOverlaps2D"}
    sampler = sampler_section(model["roi_samples"], model["pos_fraction"], adds_truth=True)
    mask_size = {"mask_size": 2 * MASK_SIDE} if model.has_masks else {}
    return {"assigner": assigner, "sampler": sampler, **mask_size, **UNWEIGHTED}


# ---- The whole ----


def two_stage_section(model: Architecture) -> dict[str, Any]:
    """Without the backbone."""
    return {
        "type": TYPES[model.family][0],
        "neck": {
            "type": "FPN",
            "in_channels": model.stage_channels,
            "out_channels": model["neck_channels"],
            "start_level": 0,
            "num_outs": len(RPN_STRIDES),
        },
        "rpn_head": rpn_head_section(model),
        "roi_head": roi_head_section(model),
        "train_cfg": {
            "rpn": rpn_training_section(model),
            "rpn_proposal": proposals_section(model, "train"),
            "rcnn": by_stage([stage_training_section(model, stage) for stage in range(model.stages)]),
        },
        "test_cfg": {"rpn": proposals_section(model, "test")},
    }
