"""Which of our models an MMDetection checkpoint holds, and how it predicts."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from cocoprep.convert.architectures import RETINANET, RTMDET_INS, Architecture
from cocoprep.convert.config import test_pipeline, version_of
from cocoprep.convert.differences import Difference
from cocoprep.convert.mmconfig import dig
from cocoprep.convert.model_section import (
    backbone_size,
    normalization_of,
    normalize_step,
    read_backbone,
    read_model,
    test_settings,
)
from cocoprep.convert.recognition import Tensors, priors_in, recognize_backbone, recognize_detector
from cocoprep.convert.steps import for_prediction, refusal_of
from cocoprep.errors import ArgumentError, DataError


def check_resnet(source: Path, config: dict[str, Any], size: str) -> None:
    """Caffe's style, for one, has our tensors and computes something else with them."""
    given = dig(config, "model", "backbone")
    if not given:
        return
    if backbone_size(given) == size:
        found = read_backbone(given, Architecture(RETINANET, size))
    else:
        found = [Difference("model.backbone", given, size)]
    if faults := [str(each) for each in found if each.changes_network]:
        raise DataError(
            f"{source}: {'; '.join(faults)}. Its weights would give other results here; "
            "convert a checkpoint with a stock ResNet, or train with --pretrained"
        )


def with_config(model: Architecture, config: dict[str, Any], notes: list[str]) -> Architecture | None:
    """Adds the settings that tensors do not show. None if the config's network is not one of ours."""
    if not config.get("model"):
        if model.family != RTMDET_INS:
            notes.append(
                "it holds no config, so its anchors and its normalisation are taken for the stock ones"
            )
        return model
    stated, differences = read_model(config)
    notes += [f"not carried: {each}" for each in differences]
    # RTMDet-Ins on CSPNeXt has no settings that could be mistaken, so its differences are only listed.
    if not stated or stated.name != model.name or any(each.changes_network for each in differences):
        return None if model.on_resnet else model
    return Architecture(model.family, model.size, {**stated.settings, **model.settings})


def identify(
    source: Path, tensors: Tensors, config: dict[str, Any], notes: list[str]
) -> tuple[Architecture, bool]:
    """The model, and whether the checkpoint holds all of it. Otherwise only the size tells anything."""
    backbone = recognize_backbone(tensors)
    if not backbone:
        raise DataError(
            f"{source}: it holds neither a CSPNeXt nor a ResNet of a known size; name one that does"
        )
    try:
        if backbone.on_resnet:
            check_resnet(source, config, backbone.size)
        model = recognize_detector(tensors)
        model = model and with_config(model, config, notes)
    except (ArgumentError, TypeError, KeyError, AttributeError) as error:  # a config can hold anything
        raise DataError(f"{source}: its config cannot be used: {error}; save it with a correct one") from None
    if not model:
        notes.append("it is not a whole detector as cocodet has them, so it serves --load-from alone")
        return backbone, False
    if model.priors_per_cell != priors_in(tensors):
        raise DataError(
            f"{source}: it has {priors_in(tensors)} anchors a cell, and no config that says which; "
            "name the checkpoint as MMDetection's Runner wrote it"
        )
    return model, True


def prediction_metadata(model: Architecture, config: dict[str, Any], notes: list[str]) -> dict[str, Any]:
    given = test_pipeline(config)
    steps = for_prediction(given, "its test pipeline", notes)
    normalizing = normalize_step(config) or [step for step in steps if step["type"] == "Normalize"]
    for step in steps:
        if version_of(config) == 2 and step["type"] == "Pad" and step.get("size"):
            step["size"] = step["size"][::-1]  # 2.x has the height first
    reason = refusal_of(steps, 3) if any(step["type"] == "Resize" for step in steps) else "it has no Resize"
    if reason and given:
        notes.append(f"its test pipeline is left out ({reason}), and the stock model's takes its place")
    if reason:
        steps = model.stock_test_pipeline
    if model.is_rotated and any("scale" in step for step in steps):
        notes.append(
            "its test pipeline resizes each image as a whole, which suits cut tiles; predict on whole scenes "
            "with --scale 1, and with the side of those tiles as --tile"
        )
    return {
        "normalization": normalization_of(normalizing[0]) if normalizing else model.normalization,
        "test_pipeline": steps,
        "test": {"max_per_img": model.stock_test_settings["max_per_img"], **test_settings(config)},
    }
