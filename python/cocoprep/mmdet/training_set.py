"""A config's dataset as an index for our loader, with the labels that MMDetection would give."""

from __future__ import annotations

import copy
import os
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from mmdet.datasets import CocoDataset
from mmdet.registry import DATASETS
from mmengine.logging import MMLogger

from cocoprep.convert.categories import Category, labels_of_checkpoint, named_among, read_listing
from cocoprep.convert.datasets import Described, class_names, remote_backend
from cocoprep.dataset import Dataset
from cocoprep.errors import ArgumentError, DataError
from cocoprep.pipeline import to_json

# Arguments that our own reading honours, or that change no sample.
PLAIN_ARGUMENTS = {
    *("type", "_scope_", "data_root", "ann_file", "data_prefix", "metainfo", "filter_cfg", "pipeline"),
    *("backend_args", "serialize_data", "lazy_init", "max_refetch"),
}
SAMPLE_METHODS = ("__getitem__", "prepare_data")


class TrainingSet(NamedTuple):
    dataset: Dataset
    labels: np.ndarray  # MMDetection's, by ours
    metainfo: dict[str, Any]
    options: dict[str, Any]  # config keys of ours


def overridden(kind: type) -> set[str]:
    """The methods and attributes that a subclass adds to CocoDataset, besides its classes and colours."""
    return {
        name
        for base in kind.__mro__
        if base not in CocoDataset.__mro__
        for name, value in vars(base).items()
        if name != "METAINFO" and (callable(value) or not name.startswith("_"))
    }


# ---- A plain COCO file, which we read ourselves ----


def metainfo_by_label(metainfo: dict[str, Any], names: list[str], labels: list[Category]) -> dict[str, Any]:
    """Checkpoints save this, so it must name each label rightly whatever order the config has."""
    ordered = {**metainfo, "classes": tuple(category.name for category in labels)}
    if isinstance(palette := metainfo.get("palette"), list) and len(palette) >= len(names):
        colors = {name.strip(): color for name, color in zip(names, palette)}
        ordered["palette"] = [colors[category.name.strip()] for category in labels]
    return ordered


def open_plain(
    described: Described, listed: list[Category], is_subset: bool, seg_classes: int
) -> tuple[Dataset, np.ndarray]:
    """The dataset, and for each of its labels the position in `listed`."""
    # Given a list of names, our reader merges namesakes. One that has annotations then stands for them.
    label_of_name: dict[str, int] = {}
    for label in sorted(range(len(listed)), key=lambda label: listed[label].unused):
        label_of_name.setdefault(listed[label].name.strip(), label)
    names = [listed[label].name for label in sorted(label_of_name.values())] if is_subset else None
    dataset = Dataset(
        described.annotations, described.images, names, described.options.get("seg_prefix"), seg_classes
    )
    label_of_id = {} if is_subset else {str(category.id): label for label, category in enumerate(listed)}
    labels = [
        label_of_id.get(dataset.text("class_id", own), label_of_name[name.strip()])
        for own, name in enumerate(dataset.classes)
    ]
    return dataset, np.array(labels)


def read_plain(described: Described, kind: Any, seg_classes: int) -> TrainingSet:
    metainfo = {**copy.deepcopy(kind.METAINFO), **(described.given.get("metainfo") or {})}
    names = class_names(described.classes or metainfo["classes"])
    categories = read_listing(Path(described.annotations)).categories
    if not (listed := named_among(categories, names)):
        raise DataError(
            f"{described.annotations}: none of its categories ({', '.join(c.name for c in categories[:5])}) "
            "is among the config's classes; set metainfo.classes"
        )
    if respelled := [category.name for category in listed if category.name not in names]:
        MMLogger.get_current_instance().warning(
            f'{described.annotations}: "{respelled[0]}" has other spaces in metainfo.classes. It is trained '
            "on, but MMDetection's validation would skip it; write it there as the file has it."
        )
    dataset, labels = open_plain(described, listed, len(listed) < len(categories), seg_classes)
    metainfo = metainfo_by_label(metainfo, names, labels_of_checkpoint(names, listed))
    return TrainingSet(dataset, labels, metainfo, described.options)


# ---- A dataset that chooses or parses its records in its own way ----


class ParsedDataset(Dataset):
    """Its file numbers the images afresh, since `indices` may take one twice."""

    image_ids: list[Any]

    def id(self, what: str, index: int) -> int | str:
        return self.image_ids[index] if what == "image" else super().id(what, index)


def as_annotation(instance: dict[str, Any], number: int, image: int) -> dict[str, Any]:
    x1, y1, x2, y2 = instance["bbox"]
    annotation = {
        "id": number,
        "image_id": image,
        "category_id": instance["bbox_label"] + 1,
        "bbox": [x1, y1, x2 - x1, y2 - y1],
        "iscrowd": int(instance.get("ignore_flag", 0)),
    }
    return {**annotation, "segmentation": instance["mask"]} if "mask" in instance else annotation


def as_coco(records: list[dict[str, Any]], names: list[str], described: Described) -> dict[str, Any]:
    images, maps = [], described.options.get("seg_prefix")
    annotations: list[dict[str, Any]] = []
    for number, record in enumerate(records, 1):
        name = os.path.relpath(record["img_path"], described.images or ".")
        if described.parts:  # each has a folder of its own
            name = os.path.abspath(record["img_path"])
        own_map = record.get("seg_map_path")
        if maps and own_map and Path(own_map) != Path(maps, name).with_suffix(".png"):
            raise ArgumentError(
                f"{described.kind} takes the semantic map of {name} from {own_map}, and cocoprep's loader "
                f"from its name with .png in {maps}; move the maps, or keep the stock train_cfg"
            )
        sides = {side: record[side] for side in ("width", "height") if side in record}
        images.append({"id": number, "file_name": name, **sides})
        for instance in record.get("instances", []):
            annotations.append(as_annotation(instance, len(annotations) + 1, number))
    count = max([len(names), *(annotation["category_id"] for annotation in annotations)])
    categories = [{"id": label + 1, "name": f"label {label}"} for label in range(count)]
    return {"images": images, "annotations": annotations, "categories": categories}


def read_parsed(described: Described, seg_classes: int) -> TrainingSet:
    """The dataset's own class reads, filters and chooses the records, and they reach us as a COCO file."""
    parsers = [
        DATASETS.build({**part.given, "pipeline": [], "lazy_init": False, "serialize_data": False})
        for part in described.parts or [described]
    ]
    parser = parsers[0]
    records = [each.get_data_info(index) for each in parsers for index in range(len(each))]
    with tempfile.TemporaryDirectory(prefix="cocoprep-") as folder:
        path = Path(folder, f"{Path(described.annotations).stem} as {described.kind} parses it.json")
        path.write_text(to_json(as_coco(records, class_names(parser.metainfo["classes"]), described)))
        dataset = ParsedDataset(
            path, described.images or ".", None, described.options.get("seg_prefix"), seg_classes
        )
    dataset.image_ids = [record.get("img_id", index) for index, record in enumerate(records)]
    options = {key: value for key, value in described.options.items() if key != "filter_cfg"}
    return TrainingSet(dataset, np.arange(len(dataset.classes)), parser.metainfo, options)


def readable_class(described: Described) -> Any:
    kind = DATASETS.get(described.kind)
    if kind is None or not issubclass(kind, CocoDataset):
        raise ArgumentError(
            f"cocoprep's loader reads CocoDataset and its subclasses, not {described.kind}; keep the stock "
            "train_cfg"
        )
    if backend := next(filter(None, map(remote_backend, [described.given, *described.pipeline])), None):
        raise ArgumentError(
            f"cocoprep's loader reads from the disk, not from {backend}; keep the stock train_cfg"
        )
    if making := overridden(kind).intersection(SAMPLE_METHODS):
        raise ArgumentError(
            f"{described.kind} has its own {min(making)}, which cocoprep's loader cannot run; move that work "
            "into parse_data_info, or keep the stock train_cfg"
        )
    return kind


def read_training_set(described: Described, seg_classes: int) -> TrainingSet:
    kinds = [readable_class(part) for part in described.parts or [described]]
    arguments = {key for key, value in described.given.items() if value is not None and value is not False}
    if described.parts or overridden(kinds[0]) or arguments - PLAIN_ARGUMENTS:
        return read_parsed(described, seg_classes)
    return read_plain(described, kinds[0], seg_classes)
