"""cocodet's models, as the `model` section of an MMDetection config."""

from __future__ import annotations

from typing import Any

from cocoprep.convert.architectures import (
    ASSIGNER_KEYS,
    CSPNEXT_SIZES,
    OUR_BIFPN,
    RETINANET_BIFPN,
    RTMDET_INS,
    Architecture,
    level_strides,
)
from cocoprep.convert.common_sections import assigner_section, box_loss_section, coder_section
from cocoprep.convert.two_stage_sections import two_stage_section

NORM_AND_SILU = {"norm_cfg": {"type": "SyncBN"}, "act_cfg": {"type": "SiLU", "inplace": True}}
EVERY_PRIOR = {"allowed_border": -1, "pos_weight": -1, "debug": False}


# ---- Backbones ----


def backbone_section(model: Architecture) -> dict[str, Any]:
    fine_tuning = {"frozen_stages": model["frozen_stages"], "norm_eval": model["norm_eval"]}
    if not model.on_resnet:
        depth, width, _ = CSPNEXT_SIZES[model.size]
        return {
            "type": "CSPNeXt",
            "arch": "P5",
            "expand_ratio": 0.5,
            "deepen_factor": depth,
            "widen_factor": width,
            "channel_attention": True,
            **fine_tuning,
            **NORM_AND_SILU,
        }
    section = {
        "type": "ResNet",
        "depth": int(model.size[1:]),
        "base_channels": model["base_channels"],
        "out_indices": (1, 2, 3) if model.family == RTMDET_INS else (0, 1, 2, 3),
        "style": "pytorch",
        **fine_tuning,
        "norm_cfg": {"type": "BN", "requires_grad": True},
    }
    if model.size == "x101":
        section.update(type="ResNeXt", groups=32, base_width=4)
    return section


# ---- RTMDet-Ins ----


def rtmdet_ins_section(model: Architecture) -> dict[str, Any]:
    like = model.size
    if model.on_resnet:
        like = "m" if model.has_bottlenecks else "tiny"
    _, width, blocks = CSPNEXT_SIZES[like]
    channels = int(256 * width)
    neck: Any = {
        "type": "CSPNeXtPAFPN",
        "in_channels": model.stage_channels[1:],
        "out_channels": channels,
        "num_csp_blocks": blocks,
        "expand_ratio": 0.5,
        **NORM_AND_SILU,
    }
    if model.on_resnet:
        mapped = 256 if model.has_bottlenecks else 128
        mapper = {
            "type": "ChannelMapper",
            "in_channels": model.stage_channels[1:],
            "out_channels": mapped,
            "kernel_size": 1,
            **NORM_AND_SILU,
        }
        neck = [mapper, {**neck, "in_channels": [mapped] * 3}]
    head = {
        "type": "RTMDetInsSepBNHead",
        "in_channels": channels,
        "feat_channels": channels,
        "stacked_convs": 2,
        "share_conv": True,
        "pred_kernel_size": 1,
        **NORM_AND_SILU,
        "anchor_generator": {"type": "MlvlPointGenerator", "offset": 0, "strides": [8, 16, 32]},
        "bbox_coder": {"type": "DistancePointBBoxCoder"},
        "loss_cls": {"type": "QualityFocalLoss", "use_sigmoid": True, "beta": 2.0, "loss_weight": 1.0},
        "loss_bbox": {"type": "GIoULoss", "loss_weight": 2.0},
        "loss_mask": {"type": "DiceLoss", "loss_weight": 2.0, "eps": 5e-6, "reduction": "mean"},
    }
    return {
        "type": "RTMDet",
        "backbone": backbone_section(model),
        "neck": neck,
        "bbox_head": head,
        "train_cfg": {"assigner": {"type": "DynamicSoftLabelAssigner", "topk": 13}, **EVERY_PRIOR},
    }


# ---- RetinaNet ----


def pyramid_section(model: Architecture) -> dict[str, Any]:
    widths = {"in_channels": model.stage_channels, "out_channels": model["neck_channels"]}
    if model.family == RETINANET_BIFPN:
        return {"type": OUR_BIFPN, **widths, "num_layers": model["bifpn_layers"]}
    levels = {key: model[key] for key in ("start_level", "num_outs", "add_extra_convs")}
    return {"type": "FPN", **widths, **levels}


def retina_head_section(model: Architecture) -> dict[str, Any]:
    scale_keys = ["scales"] if model["scales"] else ["octave_base_scale", "scales_per_octave"]
    return {
        "type": "RetinaHead",
        "in_channels": model["neck_channels"],
        "stacked_convs": model["stacked_convs"],
        "feat_channels": model["feat_channels"],
        "anchor_generator": {
            "type": "AnchorGenerator",
            **{key: model[key] for key in scale_keys},
            "ratios": model["ratios"],
            "strides": level_strides(model["start_level"], model["num_outs"]),
        },
        "bbox_coder": coder_section(model["target_stds"]),
        "loss_cls": {
            "type": "FocalLoss",
            "use_sigmoid": True,
            "gamma": float(model["focal_gamma"]),
            "alpha": float(model["focal_alpha"]),
            "loss_weight": model["loss_cls_weight"],
        },
        "loss_bbox": box_loss_section(model["smooth_l1_beta"], model["loss_bbox_weight"]),
    }


def retinanet_section(model: Architecture) -> dict[str, Any]:
    assigner = assigner_section(**{key: model[key] for key in ASSIGNER_KEYS})
    return {
        "type": "RetinaNet",
        "backbone": backbone_section(model),
        "neck": pyramid_section(model),
        "bbox_head": retina_head_section(model),
        "train_cfg": {"assigner": assigner, "sampler": {"type": "PseudoSampler"}, **EVERY_PRIOR},
    }


def mmdet_section(model: Architecture) -> dict[str, Any]:
    """Without the number of classes, data_preprocessor, and the part of test_cfg that is our `test`."""
    if model.is_two_stage:
        rest = two_stage_section(model)
        return {"type": rest.pop("type"), "backbone": backbone_section(model), **rest}
    return rtmdet_ins_section(model) if model.family == RTMDET_INS else retinanet_section(model)
