"""Reads RetinaNet's neck from an MMDetection config, and checks the strides that a config states."""

from __future__ import annotations

from typing import Any

from cocoprep.convert.architectures import (
    OUR_BIFPN,
    STAGE_STRIDES,
    Architecture,
    level_strides,
)
from cocoprep.convert.differences import Difference, differences, kind_of
from cocoprep.convert.mmconfig import dig
from cocoprep.convert.mmdet_sections import pyramid_section
from cocoprep.errors import ArgumentError

# BiFPNs come from many repositories, each with its own words.
LAYER_KEYS = ("num_layers", "stack", "num_stages", "num_repeat", "num_repeats", "stack_times")
ACTIVATION_KEYS = ("act_cfg", "activation", "act_type")
MOST_LEVELS = 8


def stated_strides(section: Any) -> list[Any]:
    """A stride may be a pair, for x and y."""
    strides = dig(section, "strides") or []
    return [each[0] if isinstance(each, (list, tuple)) and len(set(each)) == 1 else each for each in strides]


def start_of(neck: dict[str, Any], stages: list[int]) -> int:
    """Which of the backbone's outputs is the finest level. A BiFPN that does not say takes the last three."""
    start = neck.get("start_level", max(len(stages) - 3, 0) if kind_of(neck) == OUR_BIFPN else 0)
    if start not in range(len(stages)):
        raise ArgumentError(
            f"model.neck.start_level is {start}, but the backbone has {len(stages)} outputs; "
            f"choose one from 0 to {len(stages) - 1}"
        )
    return start


def stages_of(backbone: dict[str, Any]) -> list[int]:
    """Those whose maps the neck is given."""
    stages = list(backbone.get("out_indices", range(len(STAGE_STRIDES))))
    if not set(stages) <= set(range(len(STAGE_STRIDES))):
        raise ArgumentError(f"model.backbone.out_indices is {stages}, but a ResNet has the stages 0 to 3")
    return stages


def check_strides(model: dict[str, Any], head: str, stages: list[int], start: int, count: int) -> None:
    """A neck that believes wrong strides resizes its maps by them, and anchors would miss their cells."""
    inputs = [STAGE_STRIDES[stage] for stage in stages]
    levels = inputs[start:][:count]
    while len(levels) < count:
        levels.append(2 * levels[-1])
    cause = (
        f"the backbone's maps have strides of {inputs}, so a start_level of {start} "
        f"and a num_outs of {count} give levels of {levels}"
    )
    of_neck = stated_strides(model["neck"])
    if of_neck and of_neck not in (inputs, inputs[start:], levels):
        raise ArgumentError(
            f"model.neck.strides is {of_neck}, but {cause}. A neck that resizes its maps by the wrong "
            f"strides can enlarge them in every layer, until memory runs out; write strides={inputs}"
        )
    of_anchors = stated_strides(dig(model, head, "anchor_generator"))
    if of_anchors and of_anchors != levels:
        remedy = f"write strides={levels}"
        if of_anchors[0] in inputs and of_anchors == [of_anchors[0] << i for i in range(len(of_anchors))]:
            remedy += (
                f", or give the neck start_level={inputs.index(of_anchors[0])} and num_outs={len(of_anchors)}"
            )
        raise ArgumentError(f"model.{head}.anchor_generator.strides is {of_anchors}, but {cause}; {remedy}")


def read_fpn(neck: dict[str, Any], ours: Architecture) -> None:
    on_inputs = neck.pop("extra_convs_on_inputs", True)  # of early 2.x
    if neck.get("add_extra_convs") is True:
        neck["add_extra_convs"] = "on_input" if on_inputs else "on_output"
    if ours["start_level"] + ours["num_outs"] == len(STAGE_STRIDES):  # there is no extra level
        neck["add_extra_convs"] = ours["add_extra_convs"]
    if neck.get("add_extra_convs") in ("on_input", "on_output"):
        ours.settings["add_extra_convs"] = neck["add_extra_convs"]


def read_bifpn(neck: dict[str, Any], ours: Architecture) -> None:
    for key in LAYER_KEYS:
        if key in neck:
            ours.settings["bifpn_layers"] = neck.pop(key)
    for key in ACTIVATION_KEYS:
        if isinstance(neck.get(key), str) and neck[key].lower() in ("silu", "swish"):
            del neck[key]
        elif key in neck:
            neck["act_cfg"] = neck.pop(key)
    if "eps" in neck:
        neck["epsilon"] = neck.pop("eps")
    neck.pop("input_indices", None)  # it repeats the backbone's out_indices
    if neck.get("add_extra_convs") in ("on_input", True):  # as inherited from the FPN, and true of P6
        del neck["add_extra_convs"]


def read_neck(model: dict[str, Any], ours: Architecture) -> list[Difference]:
    """Adds to our settings, and returns what they cannot express."""
    kind = kind_of(model.get("neck"))
    if kind not in ("FPN", OUR_BIFPN):
        return [Difference("model.neck", model.get("neck"), pyramid_section(ours))]
    neck = dict(model["neck"])
    stages = stages_of(model["backbone"])
    start, count = start_of(neck, stages), neck.get("num_outs", 5)
    check_strides(model, "bbox_head", stages, start, count)

    found = []
    first = stages[start]
    ours.settings["neck_channels"] = neck.get("out_channels", ours["neck_channels"])
    if kind == "FPN" and len(STAGE_STRIDES) - first <= count <= MOST_LEVELS:
        ours.settings.update(start_level=first, num_outs=count)
    if (first, count) != (ours["start_level"], ours["num_outs"]):
        our_levels = level_strides(ours["start_level"], ours["num_outs"])
        found.append(Difference("model.neck.strides", level_strides(first, count), our_levels))
    if stages[start:] != list(range(first, len(STAGE_STRIDES))):
        found.append(Difference("model.backbone.out_indices", stages, list(range(len(STAGE_STRIDES)))))
    (read_fpn if kind == "FPN" else read_bifpn)(neck, ours)

    for key in ("strides", "start_level", "num_outs"):
        neck.pop(key, None)
    if neck.get("end_level") == len(stages) - 1:
        del neck["end_level"]
    widths = [ours.stage_channels[stage] for stage in stages]
    if len(neck.get("in_channels") or widths) < len(widths):  # it lists only those that it takes
        widths = widths[start:]
    return found + differences("model.neck", neck, {**pyramid_section(ours), "in_channels": widths})
