"""The steps of an MMDetection pipeline that the loader, or prediction, can run."""

from __future__ import annotations

from typing import Any, Callable

from cocoprep.convert.datasets import type_of
from cocoprep.convert.mmconfig import dig
from cocoprep.errors import ArgumentError
from cocoprep.pipeline import Pipeline

# Prediction runs these; the loading, normalising and packing that it does itself need no step.
PREDICTION_STEPS = ("Resize", "Pad", "LimitSize", "ResizeToMultiple", "Normalize")
IDLE_STEPS = (
    *("LoadImageFromFile", "LoadAnnotations", "PackDetInputs", "SegRescale", "LimitInstances", "LimitBBoxes"),
    *("DefaultFormatBundle", "ImageToTensor", "Collect", "ConvertBoxType", "ConvertMask2BoxType"),
)

# Why the loader would refuse a step in some place of a pipeline, or None.
Refusal = Callable[[Any], "str | None"]


def refusal_of(steps: list[Any], version: int) -> str | None:
    try:
        Pipeline({"mmdet_version": version, "pipeline": steps})
    except ArgumentError as error:
        return str(error).rsplit("): ", 1)[-1].replace("remove it, or use", "use")
    return None


def as_list(steps: Any) -> list[Any]:
    return list(steps) if isinstance(steps, (list, tuple)) else [steps] if steps else []


def prune_list(steps: list[Any], place: str, refusal: Refusal, left: list[str]) -> list[Any]:
    kept: list[Any] = []
    for step in steps:
        kept.extend(prune_step(step, place, lambda each: refusal([*kept, each]), left))
    return kept


def prune_step(step: Any, place: str, refusal: Refusal, left: list[str]) -> list[Any]:
    """The step without the parts that are refused, or nothing. `left` gets a line for each."""
    if not (reason := refusal(step)):
        return [step]
    if isinstance(step, list):
        return [prune_list(step, place, refusal, left)]
    kind = type_of(step)
    key = next((name for name in ("policies", "aug_space") if dig(step, name)), "transforms")

    def refusal_within(inner: Any) -> str | None:
        """The empty branch keeps a choice valid whatever the step's own chance is."""
        plain = {name: None for name in ("prob", "aug_num") if name in step}
        return refusal({**step, **plain, key: [inner, []]})

    if dig(step, key) and not refusal_within([]):
        parts = [prune_step(inner, f"{place}: {kind}", refusal_within, left) for inner in as_list(step[key])]
        if not any(parts):
            return []
        # A branch that is left out of these stays as an empty one, so that the others keep their chances.
        keeps_branches = kind in ("RandomChoice", "AutoAugment", "RandAugment")
        step = {**step, key: [part[0] if part else [] for part in parts if part or keeps_branches]}
        if not (reason := refusal(step)):
            return [step]
    left.append(f"{place}: {kind or step} is left out: {reason}")
    return []


def runnable(steps: list[Any], place: str, version: int, left: list[str]) -> list[Any]:
    return prune_list(steps, place, lambda pipeline: refusal_of(pipeline, version), left)


def for_each_sample(augment: dict[str, Any], left: list[str]) -> list[dict[str, Any]]:
    """The steps that stand for one of a model's batch_augments, which come after it normalises."""
    kind, place = type_of(augment), "model.data_preprocessor.batch_augments"
    if kind == "BatchFixedSizePad":
        return [{"type": "Pad", "size": augment["size"][::-1], "pad_val": augment.get("img_pad_value", 0)}]
    if kind == "BatchResize":
        resize = {"type": "Resize", "scale": augment["scale"], "keep_ratio": True}
        divisor, value = augment.get("pad_size_divisor", 1), augment.get("pad_value", 0)
        return [resize, {"type": "Pad", "size_divisor": divisor, "pad_val": value}]
    if kind == "BatchSyncRandomResize":
        divisor = augment.get("size_divisor", 32)
        least, most = (side // divisor for side in augment["random_size_range"])
        left.append(f"{place}: {kind} draws a square size for each sample, rather than for some batches")
        return [{"type": "RandomChoiceResize", "scales": [[n * divisor] * 2 for n in range(least, most + 1)]}]
    left.append(f"{place}: {kind} is left out: there are no transforms of whole batches")
    return []


def nearest_for_prediction(step: dict[str, Any], place: str, left: list[str]) -> list[dict[str, Any]]:
    """For FixScaleResize, FixShapeResize and the test mode of RandomCenterCropPad."""
    kind = type_of(step)
    given = {
        key: step[key] for key in ("scale", "scale_factor", "keep_ratio", "interpolation") if key in step
    }
    if kind == "FixScaleResize":
        left.append(f"{place}: {kind} becomes Resize, which rounds a side to the nearest pixel")
        return [{"type": "Resize", **given}]
    if kind == "FixShapeResize":
        size = [step["width"], step["height"]]
        pad = {"type": "Pad", "size": size, "pad_val": step.get("pad_val", 0)}
        if step.get("keep_ratio") and size[0] != size[1]:
            left.append(f"{place}: {kind} becomes Resize, which fits the long side to the larger number")
        return [{"type": "Resize", "scale": size, **given}, pad]
    mode, number = step.get("test_pad_mode") or ("logical_or", 127)
    color = as_list(step.get("mean"))[:: -1 if step.get("to_rgb") else 1] or 0
    left.append(f"{place}: {kind} becomes Pad, which pads to the right and below")
    return [{"type": "Pad", "size_divisor": number + (mode == "logical_or"), "pad_val": color}]


def first_view(views: dict[str, Any], place: str, left: list[str]) -> list[Any]:
    """The plain steps of a MultiScaleFlipAug's first view. 2.x has a bare Resize and RandomFlip within it."""
    inner = as_list(views.get("transforms"))
    bare = [s for s in inner if type_of(s) == "Resize" and not {"scale", "scale_factor"} & s.keys()]
    sizes = as_list(views.get("scales") or views.get("img_scale"))
    if sizes and not isinstance(sizes[0], (list, tuple)):
        sizes = [sizes]
    scales = [{"scale": size} for size in sizes]
    scales = scales or [{"scale_factor": factor} for factor in as_list(views.get("scale_factor"))]
    if len(scales) > 1 or views.get("flip") or views.get("allow_flip"):
        left.append(f"{place}: MultiScaleFlipAug keeps its first view alone, since prediction takes one")
    keep_ratio = dig(bare[0] if bare else views.get("resize_cfg"), "keep_ratio") is not False
    resize = [{"type": "Resize", **scale, "keep_ratio": keep_ratio} for scale in scales[:1]]
    return resize + [step for step in inner if step not in bare and type_of(step) != "RandomFlip"]


def for_prediction(steps: Any, place: str, left: list[str]) -> list[dict[str, Any]]:
    """A flat list of the steps that resize, pad or normalise."""
    kept = []
    for step in as_list(steps):
        kind = type_of(step)
        if isinstance(step, (list, tuple)) or kind == "Compose":
            kept += for_prediction(step["transforms"] if kind else step, place, left)
        elif kind == "MultiScaleFlipAug":
            kept += for_prediction(first_view(step, place, left), place, left)
        elif kind in PREDICTION_STEPS:
            kept.append({**{key: value for key, value in step.items() if key != "_scope_"}, "type": kind})
        elif kind in ("FixScaleResize", "FixShapeResize") or (
            kind == "RandomCenterCropPad" and step.get("test_mode")
        ):
            kept += nearest_for_prediction(step, place, left)
        elif kind not in IDLE_STEPS:
            left.append(f"{place}: {kind or step} is left out: prediction only resizes, pads and normalises")
    return kept
