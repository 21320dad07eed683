"""Tells a model from the names and shapes of its tensors."""

from __future__ import annotations

import itertools
import re
from typing import Any, Dict

import numpy as np

from cocoprep.convert.architectures import (
    CASCADE_MASK_RCNN,
    CASCADE_STAGES,
    HTC,
    MASK_RCNN,
    ORIENTED_RCNN,
    RESNET_BLOCKS,
    RETINANET,
    RETINANET_BIFPN,
    RTMDET_INS,
    STAGE_STRIDES,
    WIDTHS,
    Architecture,
)

Tensors = Dict[str, np.ndarray]

DETECTOR_PARTS = ("backbone.", "neck.", "bbox_head.", "rpn_head.", "roi_head.")
DENSE_CLASSIFIERS = re.compile(r"bbox_head\.(rtm|retina)_cls\.")
BOX_CLASSIFIERS = re.compile(r"roi_head\.bbox_head\.(\d\.)?fc_cls\.")
# Every layer of our two-stage detectors after the backbone. A norm or a further head is none of these.
TWO_STAGE_LAYERS = re.compile(
    r"""( neck\.(lateral|fpn)_convs\.[0-3]\.conv
        | rpn_head\.rpn_(conv|cls|reg)
        | roi_head\.bbox_head\.(\d\.)?(shared_fcs\.[01]|fc_cls|fc_reg)
        | roi_head\.mask_head\.(\d\.)?(convs\.\d+\.conv|conv_res\.conv|upsample|conv_logits)
        | roi_head\.semantic_head\.((lateral_convs\.[0-4]|convs\.[0-3]|conv_embedding)\.conv|conv_logits)
        )\.(weight|bias)""",
    re.VERBOSE,
)
BIFPN_FILTERS = "neck.layers.{}.nodes.0.pointwise_conv.weight"


def count_of(tensors: Tensors, pattern: str) -> int:
    """Of the layers that the pattern numbers from 0."""
    return next(number for number in itertools.count() if pattern.format(number) not in tensors)


def recognize_backbone(tensors: Tensors) -> Architecture | None:
    """As that of an RTMDet-Ins. A backbone on its own may lack the prefix."""
    own = {re.sub(r"^backbone\.", "", name): tensor for name, tensor in tensors.items()}
    if "stem.2.conv.weight" in own:
        size = WIDTHS.get(len(own["stem.2.conv.weight"]) / 64)
        return Architecture(RTMDET_INS, size) if size else None
    middle = own.get("layer1.0.conv2.weight")
    if "conv1.weight" not in own or middle is None or middle.ndim != 4:
        return None
    blocks = [count_of(own, f"layer{stage}.{{}}.conv1.weight") for stage in (1, 2, 3, 4)]
    for size, expected in RESNET_BLOCKS.items():
        model = Architecture(RTMDET_INS, size, {"base_channels": len(own["conv1.weight"])})
        has_its_blocks = blocks == expected and model.has_bottlenecks == ("layer1.0.conv3.weight" in own)
        groups = 32 if size == "x101" else 1
        if has_its_blocks and middle.shape[1] * groups == len(middle):
            return model
    return None


def fpn_settings(tensors: Tensors) -> dict[str, Any]:
    inputs = count_of(tensors, "neck.lateral_convs.{}.conv.weight")
    top = tensors[f"neck.lateral_convs.{inputs - 1}.conv.weight"]
    settings: dict[str, Any] = {
        "neck_channels": len(top),
        "start_level": len(STAGE_STRIDES) - inputs,
        "num_outs": count_of(tensors, "neck.fpn_convs.{}.conv.weight"),
    }
    extra = tensors.get(f"neck.fpn_convs.{inputs}.conv.weight")
    if extra is not None and extra.shape[1] != top.shape[1]:
        settings["add_extra_convs"] = "on_output"
    return settings


def recognize_retinanet(tensors: Tensors, backbone: Architecture) -> Architecture | None:
    settings = {**backbone.settings, "stacked_convs": count_of(tensors, "bbox_head.cls_convs.{}.conv.weight")}
    if settings["stacked_convs"]:
        settings["feat_channels"] = len(tensors["bbox_head.cls_convs.0.conv.weight"])
    if layers := count_of(tensors, BIFPN_FILTERS):
        settings.update(bifpn_layers=layers, neck_channels=len(tensors[BIFPN_FILTERS.format(0)]))
        return Architecture(RETINANET_BIFPN, backbone.size, settings)
    if all(f"neck.{part}_convs.0.conv.weight" in tensors for part in ("lateral", "fpn")):
        return Architecture(RETINANET, backbone.size, {**settings, **fpn_settings(tensors)})
    return None


def outputs_of(tensors: Tensors, layer: str) -> int:
    """0 if there is no such layer."""
    return len(tensors.get(f"{layer}.weight", ()))


def two_stage_family_of(tensors: Tensors) -> str | None:
    stages = count_of(tensors, "roi_head.bbox_head.{}.fc_cls.weight")
    if stages == CASCADE_STAGES == count_of(tensors, "roi_head.mask_head.{}.conv_logits.weight"):
        return HTC if outputs_of(tensors, "roi_head.mask_head.1.conv_res.conv") else CASCADE_MASK_RCNN
    if not outputs_of(tensors, "roi_head.bbox_head.fc_cls"):
        return None
    if outputs_of(tensors, "rpn_head.rpn_reg") == 6 * outputs_of(tensors, "rpn_head.rpn_cls"):
        return ORIENTED_RCNN
    return MASK_RCNN if outputs_of(tensors, "roi_head.mask_head.conv_logits") else None


def recognize_two_stage(tensors: Tensors, backbone: Architecture) -> Architecture | None:
    family = two_stage_family_of(tensors)
    if not family or not all(
        name.startswith("backbone.") or TWO_STAGE_LAYERS.fullmatch(name) for name in tensors
    ):
        return None
    model = Architecture(family, backbone.size, dict(backbone.settings))
    stage = ".0" if model.stages > 1 else ""
    box_head, mask_head = f"roi_head.bbox_head{stage}", f"roi_head.mask_head{stage}"
    sizes = {
        "neck_channels": outputs_of(tensors, "neck.fpn_convs.3.conv"),
        "rpn_channels": outputs_of(tensors, "rpn_head.rpn_conv"),
        "fc_channels": outputs_of(tensors, f"{box_head}.shared_fcs.1"),
    }
    if model.has_masks:
        sizes["mask_convs"] = count_of(tensors, mask_head + ".convs.{}.conv.weight")
        sizes["mask_channels"] = outputs_of(tensors, f"{mask_head}.upsample")
    model.settings.update(sizes)
    if classes_in(tensors) > 1:  # with one class, both ways are the same
        model.settings["reg_class_agnostic"] = (
            outputs_of(tensors, f"{box_head}.fc_reg") == model.deltas_per_box
        )
    if family == HTC:
        semantic_classes = outputs_of(tensors, "roi_head.semantic_head.conv_logits")
        model.settings.update(
            {"semantic_classes": semantic_classes} if semantic_classes else {"semantic_head": False}
        )
    refines_one_box = model.stages == 1 or model["reg_class_agnostic"]
    return model if all(sizes.values()) and refines_one_box else None


def recognize_detector(tensors: Tensors) -> Architecture | None:
    """None unless it is whole. The anchors' sizes leave no trace in the tensors."""
    backbone = recognize_backbone(tensors)
    if not backbone:
        return None
    if all(f"bbox_head.rtm_{part}.0.weight" in tensors for part in ("cls", "kernel")):
        return backbone
    if backbone.on_resnet and all(f"bbox_head.retina_{part}.weight" in tensors for part in ("cls", "reg")):
        return recognize_retinanet(tensors, backbone)
    if backbone.on_resnet and outputs_of(tensors, "rpn_head.rpn_cls"):
        return recognize_two_stage(tensors, backbone)
    return None


def priors_in(tensors: Tensors) -> int:
    """Of a cell."""
    return outputs_of(tensors, "rpn_head.rpn_cls") or outputs_of(tensors, "bbox_head.retina_reg") // 4 or 1


def classes_in(tensors: Tensors) -> int:
    """Of a whole detector."""
    if name := next(filter(BOX_CLASSIFIERS.match, tensors), None):
        return len(tensors[name]) - 1  # for the background
    return len(tensors[next(filter(DENSE_CLASSIFIERS.match, tensors))]) // priors_in(tensors)
