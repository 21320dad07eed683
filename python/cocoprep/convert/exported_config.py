"""The MMDetection config that goes with exported weights. It has no _base_, so it stands alone."""

from __future__ import annotations

import colorsys
import json
import pprint
from typing import Any

from cocoprep.convert import exported_text
from cocoprep.convert.architectures import RETINANET_BIFPN, RTMDET_INS, Architecture
from cocoprep.convert.mmdet_sections import mmdet_section
from cocoprep.convert.steps import as_list, for_prediction

DYNAMIC_MASK_KEYS = ("crop_masks", "center_masks")
# A config of MMRotate's names these without a scope: its own, and those of MMCV.
UNSCOPED_TYPES = (
    *("OrientedRPNHead", "MidpointOffsetCoder", "RotatedSingleRoIExtractor", "DeltaXYWHTRBBoxCoder"),
    *("RBbox2HBboxOverlaps2D", "RBboxOverlaps2D", "ConvertBoxType", "RoIAlignRotated", "BN", "nms"),
)
ROTATED_LOADING = [
    {"type": "LoadAnnotations", "with_bbox": True, "box_type": "qbox"},
    {"type": "ConvertBoxType", "box_type_mapping": {"gt_bboxes": "rbox"}},
]
LINE_WIDTH = 110


class Code(str):
    """Python source, which is written without quotes."""

    def __repr__(self) -> str:
        return str(self)


def source_of(value: Any, depth: int = 0) -> str:
    """As MMDetection's configs are written, with a member to a line where a section is long."""
    if isinstance(value, dict):
        opening, closing = "dict(", ")"
        members = [f"{key}={source_of(item, depth + 1)}" for key, item in value.items()]
    elif isinstance(value, list):
        opening, closing = "[", "]"
        members = [source_of(item, depth + 1) for item in value]
    else:
        return repr(value)
    indent = "    " * depth
    line = opening + ", ".join(members) + closing
    if "\n" not in line and len(f"{indent}anchor_generator={line},") <= LINE_WIDTH:  # the longest key
        return line
    return opening + "\n" + "".join(f"{indent}    {member},\n" for member in members) + indent + closing


def in_mmrotate(value: Any) -> Any:
    """There, MMDetection's types need their scope."""
    if isinstance(value, list):
        return [in_mmrotate(item) for item in value]
    if not isinstance(value, dict):
        return value
    section = {key: in_mmrotate(item) for key, item in value.items()}
    if "type" in section and section["type"] not in UNSCOPED_TYPES:
        section["type"] = f"mmdet.{section['type']}"
    return section


def model_text(model: Architecture) -> str:
    section = mmdet_section(model)
    heads = section.get("roi_head", section)
    for head in as_list(heads["bbox_head"]) + as_list(heads.get("mask_head")):
        head["num_classes"] = Code("len(classes)")
    section["data_preprocessor"] = {
        "type": "DetDataPreprocessor",
        **{key: Code(key) for key in ("mean", "std", "bgr_to_rgb")},
        "pad_size_divisor": 32,
        **({"pad_mask": True} if model.is_two_stage and model.has_masks else {}),
        **({"pad_seg": True} if model.has_semantic_head else {}),
        **({"boxtype2tensor": False} if model.is_rotated else {}),
    }
    if model.is_two_stage:
        section["test_cfg"]["rcnn"] = Code("test_settings")
    else:
        section["test_cfg"] = Code("test_settings")
    return f"model = {source_of(in_mmrotate(section) if model.is_rotated else section)}\n"


def as_python(value: Any) -> Any:
    """MMDetection wants tuples where JSON has lists of numbers."""
    if isinstance(value, dict):
        return {key: as_python(item) for key, item in value.items()}
    if isinstance(value, list):
        items = [as_python(item) for item in value]
        return tuple(items) if items and all(isinstance(item, (int, float)) for item in items) else items
    return value


def make_palette(count: int) -> list[tuple[int, ...]]:
    """COCO's own has too few colours for some models. Steps of the golden ratio keep neighbours apart."""
    colors = (colorsys.hsv_to_rgb(0.618 * number % 1, 0.8, 1) for number in range(count))
    return [tuple(round(255 * channel) for channel in color) for color in colors]


def export_test_pipeline(model: Architecture, saved: list[Any], notes: list[str]) -> list[Any]:
    steps = []
    for step in for_prediction(saved, "the test pipeline", notes):
        if step["type"] == "LimitSize":
            notes.append(
                f"MMDetection has no LimitSize, so it will not shrink images over {step['max_side']} pixels"
            )
        elif step["type"] == "ResizeToMultiple":
            notes.append("MMDetection has no ResizeToMultiple, so it will pad images instead")
        elif step["type"] != "Normalize":
            steps.append(step)
    if not any(step["type"] == "Resize" for step in steps):  # its head needs a scale_factor
        steps.insert(0, {"type": "Resize", "scale_factor": 1.0})
    for step in steps:
        if isinstance(step.get("pad_val"), (int, float)):  # a bare number would pad one channel alone
            step["pad_val"] = {"img": [step["pad_val"]] * 3}
        if isinstance(step.get("scale_factor"), int):
            step["scale_factor"] = float(step["scale_factor"])
    pack = {
        "type": "PackDetInputs",
        "meta_keys": ("img_id", "img_path", "ori_shape", "img_shape", "scale_factor"),
    }
    if model.is_rotated:
        return in_mmrotate([{"type": "LoadImageFromFile"}, *steps, *ROTATED_LOADING, pack])
    return [{"type": "LoadImageFromFile"}, *steps, {"type": "LoadAnnotations", "with_bbox": True}, pack]


def export_test_settings(model: Architecture, saved: dict[str, Any], notes: list[str]) -> dict[str, Any]:
    settings = model.stock_test_settings
    if not model.is_two_stage:
        settings.update(min_bbox_size=0, nms_pre=max(1000, 10 * saved.get("max_per_img", 100)))
    if model.family != RTMDET_INS:
        saved = {key: value for key, value in saved.items() if key not in DYNAMIC_MASK_KEYS}
    if saved.get("crop_masks"):
        settings["crop_masks"] = True
        notes.append(
            "its masks must be cut to their boxes, and the exported config makes MMDetection's head do that; "
            "with another config they have stray pixels, unless it has BoundedRTMDetInsHead and "
            "model.test_cfg.crop_masks=True"
        )
    if saved.get("center_masks"):
        notes.append(
            "MMDetection has no center_masks, so its masks lie half an input pixel further up and left"
        )
    if saved.get("tile_size"):
        notes.append(
            f"MMDetection runs an image whole, where cocodet takes tiles of {saved['tile_size']} pixels, so "
            "results differ on larger images"
        )
    if saved.get("max_per_img", 0) > 100 and not model.is_rotated:
        notes.append(
            "CocoMetric's mAP counts 100 detections of a class in an image, so on crowded images it is below "
            "cocodet's AP"
        )
    # cap_pixels only raises max_per_img for images larger than any in training.
    known = (*settings, "mask_thr_binary", "center_masks", "tile_size", "tile_overlap", "cap_pixels")
    if others := [key for key, value in saved.items() if value and key not in known]:
        notes.append(f"MMDetection has no {', '.join(others)}, so its predictions will differ from cocodet's")
    settings = {key: saved.get(key, value) for key, value in settings.items()}
    if model.is_rotated:
        if settings["nms"].get("type") == "soft_nms":
            notes.append("MMRotate has no soft-NMS of rotated boxes, so it will use plain NMS")
        settings["nms"] = {**settings["nms"], "type": "nms_rotated"}
    return settings


def training_text(model: Architecture) -> str:
    if model.family == RTMDET_INS:
        return exported_text.RTMDET_TRAINING
    if model.is_rotated:
        return exported_text.DOTA_TRAINING
    return exported_text.coco_training(model.has_masks, model.has_semantic_head)


def config_text(
    model: Architecture, classes: list[str], metadata: dict[str, str], sorts: bool, notes: list[str]
) -> str:
    """`sorts` makes testing number a file's categories by ascending id."""
    normalization = json.loads(metadata.get("normalization", "null")) or model.normalization
    steps = json.loads(metadata.get("test_pipeline", "null"))
    values: dict[str, Any] = {
        "classes": tuple(classes),
        "palette": make_palette(len(classes)),
        "mean": normalization["mean"],
        "std": normalization["std"],
        "bgr_to_rgb": normalization["to_rgb"],
        "test_pipeline": as_python(
            export_test_pipeline(model, model.stock_test_pipeline if steps is None else steps, notes)
        ),
        "test_settings": export_test_settings(model, json.loads(metadata.get("test", "{}")), notes),
    }
    if not model.is_rotated:
        values["metrics"] = ["bbox", "segm"] if model.has_masks else ["bbox"]
    lines = [
        f"{name} = {pprint.pformat(value, width=100, compact=True, sort_dicts=False)}\n"
        for name, value in values.items()
    ]
    toolbox = exported_text.MMROTATE if model.is_rotated else exported_text.MMDETECTION
    passages = [
        toolbox.head,
        *lines,
        exported_text.BIFPN_IMPORT if model.family == RETINANET_BIFPN else "",
        toolbox.before_model,
        model_text(model),
        toolbox.testing,
        exported_text.SORTED_TEST if sorts else "test_evaluator = val_evaluator\n",
        training_text(model),
        toolbox.runtime,
        exported_text.CROPPING_HEAD if "crop_masks" in values["test_settings"] else "",
    ]
    return "".join(passages)
