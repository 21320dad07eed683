"""From the `model` of an MMDetection config to one of ours, with each difference that remains."""

from __future__ import annotations

import copy
from typing import Any

from cocoprep.convert.architectures import (
    ASSIGNER_KEYS,
    OUR_BIFPN,
    RESNET_BLOCKS,
    RETINANET,
    RETINANET_BIFPN,
    RTMDET_INS,
    WIDTHS,
    Architecture,
    level_strides,
)
from cocoprep.convert.common_sections import read_box_loss
from cocoprep.convert.datasets import type_of
from cocoprep.convert.differences import Difference, differences, kind_of
from cocoprep.convert.mmconfig import dig
from cocoprep.convert.mmdet_sections import backbone_section, mmdet_section
from cocoprep.convert.pyramid import read_neck, stated_strides
from cocoprep.convert.steps import as_list
from cocoprep.convert.two_stage_settings import read_two_stage, two_stage_family, with_stages_like
from cocoprep.errors import ArgumentError

TEST_KEYS = ("score_thr", "mask_thr_binary", "max_per_img", "nms_pre", "crop_masks")
# The arguments of a DetDataPreprocessor that become steps, or that leave our batches as they are.
PREPROCESSOR_KEYS = (
    "mean",
    "std",
    "bgr_to_rgb",
    "rgb_to_bgr",
    "batch_augments",
    "pad_mask",
    "pad_seg",
    "seg_pad_value",
    "boxtype2tensor",
    "non_blocking",
)
# Building a detector overwrites these in its head's section, and 2.x saves the config after that.
COPIED_TO_HEADS = ("train_cfg", "test_cfg", "pretrained")
SIZE_DIVISOR = 32
# RetinaHead's, for a config that leaves them out.
HEAD_DEFAULTS = {
    "loss_cls": {"type": "CrossEntropyLoss", "use_sigmoid": True},
    "loss_bbox": {"type": "SmoothL1Loss", "beta": 1 / 9},
}


def model_of(config: dict[str, Any]) -> dict[str, Any]:
    """A copy, with the train_cfg and test_cfg that early 2.x keeps beside the model."""
    model = copy.deepcopy(config.get("model") or {})
    for key, sign in (("train_cfg", "assigner"), ("test_cfg", "nms")):
        if not model.get(key) and (dig(config, key, sign) or dig(config, key, "rcnn")):
            model[key] = copy.deepcopy(config[key])
    for name in ("bbox_head", "roi_head"):
        if isinstance(model.get(name), dict):
            model[name] = {key: value for key, value in model[name].items() if key not in COPIED_TO_HEADS}
    return model


def backbone_size(backbone: Any) -> str | None:
    if type_of(backbone) == "CSPNeXt":
        return WIDTHS.get(backbone.get("widen_factor", 1))
    letter = {"ResNet": "r", "ResNeXt": "x"}.get(type_of(backbone))
    size = f"{letter}{dig(backbone, 'depth')}"
    return size if size in RESNET_BLOCKS else None


def family_of(model: dict[str, Any]) -> str | None:
    head = type_of(model.get("bbox_head"))
    if "RTMDetIns" in head:
        return RTMDET_INS
    if type_of(model) == "RetinaNet" or (type_of(model), head) == ("SingleStageDetector", "RetinaHead"):
        return RETINANET_BIFPN if kind_of(model.get("neck")) == OUR_BIFPN else RETINANET
    return two_stage_family(model)


def first_backbone_weights(model: dict[str, Any]) -> str | None:
    """In any of the places that 2.x and 3.x have had for them."""
    backbone = model.get("backbone")
    places = (dig(backbone, "init_cfg", "checkpoint"), dig(backbone, "pretrained"), model.get("pretrained"))
    return next((place for place in places if place and isinstance(place, str)), None)


# ---- The network ----


def read_backbone(backbone: dict[str, Any], ours: Architecture) -> list[Difference]:
    given = dict(backbone)
    ours.settings["frozen_stages"] = max(given.pop("frozen_stages", -1), -1)
    given.pop("pretrained", None)
    if type_of(given.get("init_cfg")) == "Pretrained":
        del given["init_cfg"]
    if ours.on_resnet:
        ours.settings["norm_eval"] = bool(given.pop("norm_eval", True))
        ours.take(given, base_channels="base_channels")
        if given.get("stem_channels") == ours["base_channels"]:
            del given["stem_channels"]
    if ours.family in (RETINANET, RETINANET_BIFPN):
        given.pop("out_indices", None)  # these are read with the neck
    return differences("model.backbone", given, backbone_section(ours))


def read_retina_head(head: dict[str, Any], ours: Architecture) -> None:
    ours.take(head, stacked_convs="stacked_convs", feat_channels="feat_channels")
    anchors = head.get("anchor_generator")
    if type_of(anchors) == "AnchorGenerator":
        ours.take(
            anchors,
            **{key: key for key in ("octave_base_scale", "scales_per_octave", "scales", "ratios")},
        )
    if type_of(head.get("bbox_coder")) == "DeltaXYWHBBoxCoder":
        ours.take(head["bbox_coder"], target_stds="target_stds")
    if type_of(head["loss_cls"]) == "FocalLoss":
        ours.take(head["loss_cls"], focal_gamma="gamma", focal_alpha="alpha", loss_cls_weight="loss_weight")
    read_box_loss(head["loss_bbox"], ours, "smooth_l1_beta", "loss_bbox_weight")


def read_retinanet(model: dict[str, Any], ours: Architecture) -> list[Difference]:
    """Takes out of `model` what it has compared."""
    found = read_neck(model, ours)
    model.pop("neck", None)
    if type_of(model.get("bbox_head")) == "RetinaHead":
        head = model["bbox_head"] = {**HEAD_DEFAULTS, **model["bbox_head"]}
        read_retina_head(head, ours)
        (head.get("anchor_generator") or {}).pop("strides", None)  # they are checked with the neck
        if not dig(head, "loss_cls", "use_sigmoid"):
            found.append(Difference("model.bbox_head's activation", "softmax", "sigmoid"))
    assigner = dig(model, "train_cfg", "assigner")
    if type_of(assigner) == "MaxIoUAssigner":
        ours.take(assigner, **{key: key for key in ASSIGNER_KEYS})
    return found


def read_rtmdet_ins(model: dict[str, Any], ours: Architecture) -> None:
    backbone = model["backbone"]
    stock_stages = [1, 2, 3] if ours.on_resnet else [2, 3, 4]
    has_stock_levels = list(backbone.get("out_indices", stock_stages)) == stock_stages
    necks = {type_of(neck) for neck in as_list(model.get("neck"))}
    strides, levels = stated_strides(dig(model, "bbox_head", "anchor_generator")), level_strides(1, 3)
    if has_stock_levels and necks <= {"CSPNeXtPAFPN", "ChannelMapper"} and strides not in ([], levels):
        raise ArgumentError(
            f"model.bbox_head.anchor_generator.strides is {strides}, but the backbone's maps have strides "
            f"of {levels}, and the neck keeps them; write strides={levels}"
        )
    if kind_of(dig(model, "train_cfg", "assigner")) == "DynamicSoftLabelAssigner":
        model["train_cfg"]["assigner"].pop("topk", None)  # our config has it beside the model


def read_model(config: dict[str, Any]) -> tuple[Architecture | None, list[Difference]]:
    """None for a detector or a backbone that we lack. A part of another type gives way to the stock one."""
    model = model_of(config)
    family, size = family_of(model), backbone_size(model.get("backbone"))
    if not family or not size or (family != RTMDET_INS and size not in RESNET_BLOCKS):
        return None, []
    ours = Architecture(family, size)
    found = read_backbone(model["backbone"], ours)
    if family == RTMDET_INS:
        read_rtmdet_ins(model, ours)
    elif ours.is_two_stage:
        found += read_two_stage(model, ours)
    else:
        found += read_retinanet(model, ours)
    found += preprocessor_differences(model.pop("data_preprocessor", None) or {})
    found += test_differences(model, test_settings(config))
    built = with_stages_like(model, mmdet_section(ours))
    rest = {key: value for key, value in model.items() if key not in ("backbone", "pretrained")}
    found += differences("model", {**rest, "type": built["type"]}, built)
    return ours, found


def stated_settings(model: Architecture) -> dict[str, Any]:
    """Those that are not the default. For a ResNet, the defaults of two depend on what a run starts from."""
    always = ("frozen_stages", "norm_eval") if model.on_resnet else ()
    return {
        key: value
        for key, value in model.settings.items()
        if key in always or model[key] != model.defaults[key]
    }


# ---- Before and after it ----


def normalize_step(config: dict[str, Any]) -> list[dict[str, Any]]:
    """3.x normalises in the model, where cocodet looks for it in the pipeline."""
    given = dig(config, "model", "data_preprocessor") or {}
    if not given.get("mean"):
        return []
    swaps = bool(given.get("bgr_to_rgb") or given.get("rgb_to_bgr"))
    return [{"type": "Normalize", "mean": given["mean"], "std": given["std"], "to_rgb": swaps}]


def normalization_of(step: dict[str, Any]) -> dict[str, Any]:
    """Of a Normalize step."""
    return {"mean": list(step["mean"]), "std": list(step["std"]), "to_rgb": step.get("to_rgb", True)}


def preprocessor_differences(given: dict[str, Any]) -> list[Difference]:
    rest = {key: value for key, value in given.items() if key not in PREPROCESSOR_KEYS}
    if SIZE_DIVISOR % (rest.get("pad_size_divisor") or 1) == 0:
        rest.pop("pad_size_divisor", None)
    ours = {"type": "DetDataPreprocessor", "pad_size_divisor": SIZE_DIVISOR, "pad_value": 0}
    return differences("model.data_preprocessor", {"type": ours["type"], **rest}, ours)


def heeded_by_roi_head(given: dict[str, Any]) -> dict[str, Any]:
    """MMRotate's configs have these two in test_cfg.rcnn, where nothing reads them."""
    return {key: value for key, value in given.items() if key not in ("nms_pre", "min_bbox_size")}


def test_settings(config: dict[str, Any]) -> dict[str, Any]:
    given = model_of(config).get("test_cfg") or {}
    given = heeded_by_roi_head(given["rcnn"]) if given.get("rcnn") else given
    settings = {key: given[key] for key in TEST_KEYS if (given.get(key) or 0) > 0}
    if given.get("score_thr") == 0:
        settings["score_thr"] = 0
    nms = given.get("nms") or {}
    if kind_of(nms) in ("nms", "soft_nms"):
        settings["nms"] = {"type": kind_of(nms), "iou_threshold": nms.get("iou_threshold", 0.5)}
    return settings


def test_differences(model: dict[str, Any], carried: dict[str, Any]) -> list[Difference]:
    """Takes out of `model` what it has compared."""
    if dig(model, "test_cfg", "rcnn"):
        path, given = "model.test_cfg.rcnn", heeded_by_roi_head(model["test_cfg"].pop("rcnn"))
    else:
        path, given = "model.test_cfg", model.pop("test_cfg", None) or {}
    own_choices = {"nms": {"type": "nms"}, "nms_pre": "a limit", "max_per_img": "a limit"}
    return differences(path, given, {"min_bbox_size": 0, **own_choices, **carried})
