"""RTMDet-Ins weights, between MMDetection's .pth and cocodet's safetensors."""

from __future__ import annotations

import importlib.util
import json
import pprint
from pathlib import Path
from typing import Any

import numpy as np

from cocoprep.convert import mmconfig, pth
from cocoprep.convert.config import WIDTHS, normalize_step, test_pipeline, test_settings
from cocoprep.convert.files import appearing, read_safetensors, write_safetensors
from cocoprep.convert.mmconfig import dig
from cocoprep.errors import ArgumentError, DataError
from cocoprep.pipeline import Pipeline

OF_WIDTH, OF_CLASSES = "backbone.stem.2.conv.weight", "bbox_head.rtm_cls.0.weight"
STOCK_NORMALIZATION = {"mean": [103.53, 116.28, 123.675], "std": [57.375, 57.12, 58.395], "to_rgb": False}
STOCK_TEST_PIPELINE: list[dict[str, Any]] = [
    {"type": "Resize", "scale": [640, 640], "keep_ratio": True},
    {"type": "Pad", "size": [640, 640], "pad_val": {"img": [114, 114, 114]}},
]
UNEXPORTED_STEPS = (
    "LimitSize",
    "ResizeToMultiple",
    "LoadImageFromFile",
    "LoadAnnotations",
    "Normalize",
    "PackDetInputs",
)
OWN_TEST_KEYS = ("crop_masks", "center_masks", "tile_size", "tile_overlap")
BASES = {
    "nano": "tiny_8xb32",
    "tiny": "tiny_8xb32",
    "s": "s_8xb32",
    "m": "m_8xb32",
    "l": "l_8xb32",
    "x": "x_8xb16",
}


def size_of(path: Path, tensors: dict[str, np.ndarray]) -> str:
    stem = tensors.get(OF_WIDTH, tensors.get(OF_WIDTH.removeprefix("backbone.")))
    if stem is None or len(stem) / 64 not in WIDTHS:
        raise DataError(
            f"{path}: it holds neither RTMDet nor a CSPNeXt backbone of a known width; name one that does"
        )
    return WIDTHS[len(stem) / 64]


def card_of(size: str, classes: list[str], config: dict[str, Any], notes: list[str]) -> dict[str, str]:
    """What cocodet keeps with its own weights."""
    steps = test_pipeline(config) or STOCK_TEST_PIPELINE
    try:
        Pipeline(steps)
    except ArgumentError as error:
        notes.append(f"its test pipeline is left out ({error}), and RTMDet's own takes its place")
        steps = STOCK_TEST_PIPELINE
    normalization = (normalize_step(config) or [STOCK_NORMALIZATION])[0]
    values = {
        "classes": classes,
        "class_ids": [str(number + 1) for number in range(len(classes))],
        "normalization": {key: normalization[key] for key in STOCK_NORMALIZATION},
        "test_pipeline": steps,
        "test": {"max_per_img": 100, **test_settings(config)},
    }
    return {
        "cocodet_version": "1",
        "model": f"rtmdet-ins-{size}",
        **{key: json.dumps(value) for key, value in values.items()},
    }


def import_weights(source: Path, output: Path, raw: bool = False) -> list[str]:
    """Returns notes for the user."""
    checkpoint, notes = pth.read(source, ("state_dict", "ema_state_dict")), []
    # EMAHook swaps the two as it saves, so `state_dict` has the average.
    if raw and "ema_state_dict" not in checkpoint:
        raise DataError(f"{source}: it holds one set of weights, so leave out --raw")
    if "ema_state_dict" in checkpoint:
        notes.append(
            "took the weights as they were trained"
            if raw
            else "took the moving average (EMA); --raw takes the weights as they were trained"
        )
    state = checkpoint["ema_state_dict"] if raw else checkpoint.get("state_dict", checkpoint)
    tensors = {
        name.removeprefix("module."): array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        for name, array in state.items()
        if isinstance(name, str) and isinstance(array, np.ndarray) and name != "steps"
    }
    size, meta, metadata = size_of(source, tensors), checkpoint.get("meta"), {"format": "pt"}
    names = (
        dig(meta, "dataset_meta", "classes") or dig(meta, "dataset_meta", "CLASSES") or dig(meta, "CLASSES")
    )
    if OF_CLASSES not in tensors or "bbox_head.rtm_kernel.0.weight" not in tensors:
        notes.append("it is not a whole RTMDet-Ins, so it serves --load-from alone")
    elif not isinstance(names, (list, tuple)) or len(names) != len(tensors[OF_CLASSES]):
        notes.append(
            "it does not name its classes, so they are numbered, and images are run at their own size"
        )
    else:
        saved = dig(meta, "cfg")
        metadata |= card_of(
            size,
            [str(name) for name in names],
            mmconfig.read_saved(saved) if isinstance(saved, str) else {},
            notes,
        )
    with appearing(output) as file:
        write_safetensors(file, tensors, metadata)
    return [*notes, f"wrote {output}: rtmdet-ins-{size}"]


def as_python(value: Any) -> Any:
    """MMDetection wants tuples where JSON has lists of numbers."""
    if isinstance(value, dict):
        return {key: as_python(item) for key, item in value.items()}
    if isinstance(value, list):
        items = [as_python(item) for item in value]
        return tuple(items) if items and all(isinstance(item, (int, float)) for item in items) else items
    return value


def config_text(size: str, classes: list[str], metadata: dict[str, str], notes: list[str]) -> str:
    normalization = json.loads(metadata.get("normalization", "null")) or STOCK_NORMALIZATION
    steps = json.loads(metadata.get("test_pipeline", "null")) or STOCK_TEST_PIPELINE
    notes += [
        f"MMDetection has no LimitSize, so it will not shrink images over {s['max_side']} pixels"
        for s in steps
        if s["type"] == "LimitSize"
    ]
    if any(s["type"] == "ResizeToMultiple" for s in steps):
        notes.append("MMDetection has no ResizeToMultiple, so it will pad images instead")
    steps = [s for s in steps if s["type"] not in UNEXPORTED_STEPS]
    if not any("Resize" in step["type"] for step in steps):  # its head needs a scale_factor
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
    pipeline = as_python(
        [{"type": "LoadImageFromFile"}, *steps, {"type": "LoadAnnotations", "with_bbox": True}, pack]
    )

    test = json.loads(metadata.get("test", "{}"))
    test.pop("cap_pixels", None)
    if own := [key for key in OWN_TEST_KEYS if test.pop(key, None)]:
        notes.append(f"MMDetection has no {', '.join(own)}, so its predictions will differ from cocodet's")
    model: dict[str, Any] = {
        "data_preprocessor": {
            "mean": normalization["mean"],
            "std": normalization["std"],
            "bgr_to_rgb": normalization["to_rgb"],
            "pad_size_divisor": 32,
        },
        "backbone": {"init_cfg": None},
        "bbox_head": {"num_classes": len(classes)},
        "test_cfg": {"nms_pre": max(1000, 10 * test.get("max_per_img", 100)), **test},
    }
    if size == "nano":
        model["backbone"]["widen_factor"] = 0.25
        model["neck"] = {"in_channels": [64, 128, 256], "out_channels": 64}
        model["bbox_head"].update(in_channels=64, feat_channels=64)
    metainfo = {"classes": tuple(classes)}
    sections: dict[str, Any] = {
        "_base_": f"mmdet::rtmdet/rtmdet-ins_{BASES[size]}-300e_coco.py",
        "model": model,
        "train_dataloader": {"dataset": {"metainfo": metainfo}},
        "val_dataloader": {"dataset": {"metainfo": metainfo, "pipeline": pipeline}},
        "test_dataloader": {"dataset": {"metainfo": metainfo, "pipeline": pipeline}},
    }
    if importlib.util.find_spec("mmdet"):  # written out whole, as MMEngine needs an old setuptools for `::`
        sections = mmconfig.merged(
            mmconfig.read(mmconfig.base_path(sections.pop("_base_"), Path())), sections
        )
    lines = [
        f"{name} = {pprint.pformat(value, width=100, sort_dicts=False)}" for name, value in sections.items()
    ]
    return (
        "# Exported from cocodet. To train or test with it, set each dataset's data_root and ann_file.\n"
        + "\n".join(lines)
        + "\n"
    )


def export_weights(source: Path, output: Path) -> list[str]:
    """Also writes a config beside the output. Returns notes for the user."""
    tensors, metadata = read_safetensors(source)
    weights = {
        name: array
        for name, array in tensors.items()
        if name.startswith(("backbone.", "neck.", "bbox_head."))
    }
    if OF_CLASSES not in weights:
        raise DataError(
            f"{source}: it is not a whole RTMDet-Ins; name the last.safetensors or best.safetensors of a run"
        )
    if any(name.startswith("bbox_head.fine_mask_head.") for name in weights):
        raise DataError(
            f"{source}: MMDetection has no layers for its mask_stride of 4; train with the stock 8 to export"
        )
    classes = json.loads(metadata.get("classes", "null")) or [
        str(number + 1) for number in range(len(weights[OF_CLASSES]))
    ]
    notes: list[str] = []
    text = config_text(size_of(source, weights), classes, metadata, notes)
    checkpoint: dict[str, Any] = {
        "meta": {"dataset_meta": {"classes": tuple(classes)}},
        "state_dict": weights,
    }
    if f"average.{OF_CLASSES}" in tensors:  # a resume file: laid out as EMAHook saves
        checkpoint["state_dict"] = {name: tensors[f"average.{name}"] for name in weights}
        checkpoint["ema_state_dict"] = {
            "steps": np.array(int(metadata["step"])),
            **{f"module.{k}": v for k, v in weights.items()},
        }
    config = output.with_suffix(".py")
    if config.exists() and not config.read_text().startswith("# Exported from cocodet"):
        raise ArgumentError(f"{config} is there already, and is not an export; choose another name with -o")
    with appearing(output) as file, appearing(config) as config_file:
        pth.write(file, checkpoint)
        config_file.write(text.encode())
    return [*notes, f"wrote {output} and {config}"]
