"""Weights, between MMDetection's .pth and cocodet's safetensors.

Each conversion returns notes for the user.
"""

from __future__ import annotations

import contextlib
import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from cocoprep.convert import mmconfig, pth
from cocoprep.convert.architectures import RETINANET_BIFPN, Architecture
from cocoprep.convert.categories import (
    Category,
    coco_categories,
    labels_of_checkpoint,
    named_among,
    read_listing,
    rows_for_mmdet,
)
from cocoprep.convert.checkpoint_model import identify, prediction_metadata
from cocoprep.convert.class_rows import with_rows
from cocoprep.convert.config import training_dataset
from cocoprep.convert.exported_config import config_text
from cocoprep.convert.exported_text import MARK
from cocoprep.convert.files import appearing, protect_inputs, read_safetensors, write_safetensors
from cocoprep.convert.mmconfig import dig
from cocoprep.convert.model_section import stated_settings
from cocoprep.convert.old_spellings import respelled
from cocoprep.convert.recognition import DETECTOR_PARTS, classes_in, priors_in, recognize_detector
from cocoprep.convert.steps import as_list
from cocoprep.errors import ArgumentError, DataError, Error

OWN_ORDER_DATASETS = ("LVIS", "Objects365")  # whose labels do not follow the file's order
CONFIG_ORDER_DATASETS = ("DOTA", "HRSC", "DIOR")  # MMRotate's, whose labels follow the config


def read_categories(annotations: Path, names: list[str]) -> list[Category]:
    listed = read_listing(annotations).categories
    if not named_among(listed, names):
        raise DataError(
            f"{annotations}: it has none of the weights' classes ({', '.join(names[:5])}); name the file "
            "that they were trained on"
        )
    return listed


# ---- Importing ----


def training_file(config: dict[str, Any]) -> Path | None:
    """The annotation file that the config saved in a checkpoint names, if that is here."""
    try:
        dataset = training_dataset(config)
    except Error:
        return None
    path = Path(dataset.annotations)
    return path if path.is_file() and not dataset.kind.startswith(OWN_ORDER_DATASETS) else None


def has_labels_in_config_order(config: dict[str, Any]) -> bool:
    with contextlib.suppress(Error):
        return training_dataset(config).kind.startswith(CONFIG_ORDER_DATASETS)
    return False


def classes_by_file(annotations: Path, names: list[str], count: int, notes: list[str]) -> list[Category]:
    classes = labels_of_checkpoint(names, read_categories(annotations, names))
    if len(classes) > count:  # then a placeholder that shares a class's name had no label
        used = {each.name.strip() for each in classes if not each.unused}
        classes = [each for each in classes if not (each.unused and each.name.strip() in used)]
    notes.append(f"took the order and ids of its classes from {annotations}")
    if spaced := [each.name for each in classes if each.name not in names]:
        notes.append(
            f'the checkpoint spells "{spaced[0]}" with other spaces; if it did in training too, '
            "MMDetection skipped that category and numbered the later ones lower"
        )
    return classes


def classes_without_file(
    names: list[str], meta: Any, config: dict[str, Any], count: int, notes: list[str]
) -> list[Category]:
    """The file that the checkpoint's config names may since have become another."""
    if isinstance(ids := dig(meta, "category_ids"), list):  # an export of ours
        return [Category(*each) for each in zip(ids, names)]
    in_config_order = [Category(number + 1, name) for number, name in enumerate(names)]
    if has_labels_in_config_order(config):
        return in_config_order
    if found := training_file(config):
        with contextlib.suppress(Error):
            return classes_by_file(found, names, count, notes)
    if classes := coco_categories(names):
        return classes
    notes.append(
        "its classes are taken in the config's order, with ids from 1; MMDetection numbers them in the "
        "annotation file's order, so pass --annotations with the file that it was trained on"
    )
    return in_config_order


def names_in(meta: Any) -> list[str]:
    names = (
        dig(meta, "dataset_meta", "classes") or dig(meta, "dataset_meta", "CLASSES") or dig(meta, "CLASSES")
    )
    return [str(name) for name in as_list(names)]


def metadata_of(
    model: Architecture, classes: list[Category], config: dict[str, Any], notes: list[str]
) -> dict[str, str]:
    """What cocodet keeps with its own weights."""
    values = {
        "classes": [each.name for each in classes],
        "class_ids": [json.dumps(each.id) for each in classes],
        "categories": [{"id": each.id, "name": each.name} for each in classes],
        **prediction_metadata(model, config, notes),
    }
    if settings := stated_settings(model):
        values["model_settings"] = settings
    return {
        "cocodet_version": "1",
        "model": model.name,
        **{key: json.dumps(value) for key, value in values.items()},
    }


def saved_config(meta: Any) -> dict[str, Any]:
    text = dig(meta, "cfg") or dig(meta, "config")  # 3.x and 2.x
    return respelled(mmconfig.read_saved(text)) if isinstance(text, str) else {}


def chosen_tensors(
    source: Path, checkpoint: dict[str, Any], raw: bool, notes: list[str]
) -> dict[str, np.ndarray]:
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
    return {
        re.sub(r"^module\.", "", name): array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        for name, array in state.items()
        if isinstance(name, str) and isinstance(array, np.ndarray) and name != "steps"
    }


def import_weights(
    source: Path, output: Path, raw: bool = False, annotations: Path | None = None
) -> list[str]:
    """`annotations` is the COCO file of the training."""
    notes: list[str] = []
    checkpoint = pth.read(source, ("state_dict", "ema_state_dict"))
    tensors = chosen_tensors(source, checkpoint, raw, notes)
    meta, metadata = checkpoint.get("meta"), {"format": "pt"}
    config = saved_config(meta)
    protect_inputs([output], [source, annotations, training_file(config)])
    model, is_whole = identify(source, tensors, config, notes)
    if is_whole:
        names, count = names_in(meta), classes_in(tensors)
        classes = []
        if names and annotations:
            classes = classes_by_file(annotations, names, count, notes)
        elif names:
            classes = classes_without_file(names, meta, config, count, notes)
        if len(classes) == count:
            metadata.update(metadata_of(model, classes, config, notes))
        elif model.on_resnet:  # its anchors and normalisation must not be lost with the names
            notes.append(f"it has {count} classes and names {len(classes)}, so they are numbered")
            numbered = [Category(number, str(number)) for number in range(1, count + 1)]
            metadata.update(metadata_of(model, numbered, config, notes))
        else:
            notes.append(
                f"it has {count} classes and names {len(classes)}, so they are numbered, and images are "
                "run at their own size"
            )
    elif model.on_resnet:  # or cocodet might take the rest for a model of its own
        prefix = "backbone." if "backbone.conv1.weight" in tensors else ""
        tensors = {name: tensor for name, tensor in tensors.items() if name.startswith(prefix)}
    with appearing(output) as file:
        write_safetensors(file, tensors, metadata)
    what = (
        model.name
        if is_whole or not model.on_resnet
        else f"the backbone of a model that ends in -{model.size}"
    )
    return [*notes, f"wrote {output}: {what}"]


def holds_no_run(path: Path) -> bool:
    """Only weights that cocodet has trained record their input size."""
    with contextlib.suppress(Error):
        return "input_size" not in read_safetensors(path)[1]
    return False


# ---- Exporting ----


def is_export(path: Path) -> bool:
    """Of a .pth or of the config beside it."""
    config = path.with_suffix(".py")
    return config.is_file() and config.read_bytes().startswith(MARK.encode())


def saved_classes(metadata: dict[str, str], count: int) -> list[Category]:
    numbers = [str(number + 1) for number in range(count)]
    names = json.loads(metadata.get("classes", "null")) or numbers
    ids = json.loads(metadata.get("class_ids", "null")) or numbers
    if (len(names), len(ids)) != (count, count):
        raise ValueError(f"it has {count} classes, and names {len(names)}")
    return [Category(json.loads(id_text), name) for id_text, name in zip(ids, names)]


def saved_categories(metadata: dict[str, str]) -> list[Category] | None:
    """As the training's annotation file orders and spells them. Older weights do not record that."""
    records = json.loads(metadata.get("categories", "[]"))
    return [Category(record["id"], record["name"]) for record in records] or None


def exported_labels(
    classes: list[Category], listed: list[Category] | None, notes: list[str]
) -> list[tuple[Category, int | None]]:
    """`listed` are the categories of the annotation file in its order, if those are known."""
    if listed is None:
        listed = sorted(classes, key=lambda each: (isinstance(each.id, str), each.id))
        notes.append(
            "its classes are written by ascending id; MMDetection numbers them in the annotation file's "
            "order, so pass --annotations with the file if it lists them otherwise"
        )
    labels = rows_for_mmdet(classes, listed)
    for category, row in labels:
        if row is None:
            notes.append(
                f'category {category.id} is also named "{category.name}", and MMDetection gives it a label '
                "of its own, which is never predicted"
            )
        elif category not in listed:
            notes.append(
                f'the annotation file has no "{category.name}", and CocoMetric fails if that is predicted'
            )
    return labels


def export_weights(source: Path, output: Path, annotations: Path | None = None) -> list[str]:
    """Also writes a config beside the output. `annotations` is the COCO file that MMDetection will read."""
    config = output.with_suffix(".py")
    if config == output:
        raise ArgumentError(
            f"{output} is where the config goes; name the weights, as with -o {output.stem}.pth"
        )
    protect_inputs([output, config], [source, annotations])
    if config.exists() and not is_export(config):
        raise ArgumentError(f"{config} is there already, and is not an export; choose another name with -o")
    tensors, metadata = read_safetensors(source)
    weights = {name: array for name, array in tensors.items() if name.startswith(DETECTOR_PARTS)}
    model = recognize_detector(weights)
    if not model:
        raise DataError(
            f"{source}: it is not a whole detector; name the last.safetensors or best.safetensors of a run"
        )
    if any(name.startswith("bbox_head.fine_mask_head.") for name in weights):
        raise DataError(
            f"{source}: MMDetection has no layers for its mask_stride of 4; train with the stock 8 to export"
        )
    try:
        model.settings.update(json.loads(metadata.get("model_settings", "{}")))
        priors = model.priors_per_cell
        classes = saved_classes(metadata, classes_in(weights))
        listed = saved_categories(metadata)
    except (ValueError, KeyError, TypeError) as error:
        raise DataError(f"{source}: its metadata is damaged ({error}); copy it again") from None
    if priors != priors_in(weights):
        raise DataError(
            f"{source}: it has {priors_in(weights)} anchors a cell, and does not say which; "
            "export the weights of a run, or of import-weights"
        )
    if annotations:
        listed = read_categories(annotations, [each.name for each in classes])
    elif model.is_rotated:  # DOTADataset takes the order from the config
        listed = listed or classes

    notes: list[str] = []
    if flags := " ".join(f"--{key} {metadata[key]}" for key in ("channels", "intensity") if key in metadata):
        notes.append(f"MMDetection cannot apply {flags}; give it images that `cocoprep build {flags}` wrote")
    if model.family == RETINANET_BIFPN:
        notes.append("MMDetection has no BiFPN, so the config imports ours, from the cocoprep package")
    labels = exported_labels(classes, listed, notes)
    names, rows = [category.name for category, _ in labels], [row for _, row in labels]
    text = config_text(model, names, metadata, listed is None, notes)
    meta = {
        "dataset_meta": {"classes": tuple(names)},
        "category_ids": [category.id for category, _ in labels],
        "cfg": text,
    }
    checkpoint: dict[str, Any] = {"meta": meta, "state_dict": with_rows(model, weights, rows)}
    if any(name.startswith("average.") for name in tensors):  # a resume file: laid out as EMAHook saves
        trained = {f"module.{name}": array for name, array in checkpoint["state_dict"].items()}
        checkpoint["ema_state_dict"] = {"steps": np.array(int(metadata["step"])), **trained}
        average = {name: tensors[f"average.{name}"] for name in weights}
        checkpoint["state_dict"] = with_rows(model, average, rows)
    with appearing(output) as file, appearing(config) as config_file:
        pth.write(file, checkpoint)
        config_file.write(text.encode())
    return [*notes, f"wrote {output} and {config}"]
