"""What a config's dataset says, through its wrappers."""

from __future__ import annotations

import dataclasses
import os
from pathlib import Path
from typing import Any

from cocoprep.convert.mmconfig import dig
from cocoprep.errors import ArgumentError


@dataclasses.dataclass
class Described:
    kind: str
    annotations: str
    images: str
    pipeline: list[Any]
    classes: Any  # names, a file of them, or None
    options: dict[str, Any]  # config keys of ours
    given: dict[str, Any]  # the config of the dataset within all wrappers
    repeats: int = 1
    parts: list[Described] = dataclasses.field(default_factory=list)  # of a ConcatDataset, with repeats


def type_of(section: Any) -> str:
    kind = dig(section, "type")
    return (kind if isinstance(kind, str) else getattr(kind, "__name__", "")).split(".")[-1]


def class_names(classes: Any) -> list[str]:
    """As in MMDetection, a text is a file of names, or one class if there is no such file."""
    if not isinstance(classes, str):
        return [str(name) for name in classes or []]
    if not os.path.isfile(classes):
        return [classes]
    return [line.strip() for line in Path(classes).read_text("utf-8-sig").splitlines() if line.strip()]


def remote_backend(section: Any) -> str | None:
    """The storage that a dataset or a step reads from, unless that is the disk."""
    arguments = dig(section, "backend_args") or dig(section, "file_client_args")
    backend = dig(arguments, "backend")
    return None if backend in ("disk", "local") else backend


def describe_plain(dataset: dict[str, Any]) -> Described:
    def located(path: str | None) -> str:
        return os.path.join(dataset.get("data_root") or "", path or "")

    if not isinstance(dataset.get("ann_file"), str):
        raise ArgumentError(
            f"the dataset ({type_of(dataset)}) needs one COCO file as its ann_file, or a ConcatDataset"
        )
    metainfo = {key.lower(): value for key, value in (dataset.get("metainfo") or {}).items()}
    if "img_prefix" in dataset:  # 2.x, which filters unless told not to
        options = {"filter_cfg": {"filter_empty_gt": dataset.get("filter_empty_gt", True), "min_size": 32}}
    else:
        given = dataset.get("filter_cfg") or {}
        filters = {key: given[key] for key in ("filter_empty_gt", "min_size") if key in given}
        options = {"filter_cfg": filters} if filters else {}
    prefixes = dataset.get("data_prefix") or {}
    described = Described(
        type_of(dataset),
        located(dataset["ann_file"]),
        located(prefixes.get("img") or prefixes.get("img_path") or dataset.get("img_prefix")),
        list(dataset.get("pipeline") or []),
        metainfo.get("classes") or dataset.get("classes"),
        options,
        dataset,
    )
    if maps := prefixes.get("seg") or dataset.get("seg_prefix"):
        described.options["seg_prefix"] = located(maps)
    return described


def describe_joined(datasets: list[dict[str, Any]]) -> Described:
    """The first stands for all, but for where their files are."""
    parts = [describe(dataset) for dataset in datasets]
    if len(parts) == 1:
        return parts[0]
    if any(part.pipeline != parts[0].pipeline for part in parts):
        raise ArgumentError("the datasets of a ConcatDataset need the same pipeline; give them one")
    if own := {key for part in parts for key in part.options} - {"filter_cfg"}:
        raise ArgumentError(f"a dataset within a ConcatDataset cannot have {min(own)}; take it out")
    taken = [plain for part in parts for plain in (part.parts or [part]) * part.repeats]
    return dataclasses.replace(parts[0], repeats=1, parts=taken)


def describe(dataset: dict[str, Any]) -> Described:
    kind = type_of(dataset)
    if kind == "ConcatDataset" and dataset.get("datasets"):
        return describe_joined(dataset["datasets"])
    if kind not in ("RepeatDataset", "ClassBalancedDataset", "MultiImageMixDataset"):
        return describe_plain(dataset)
    described = describe(dataset["dataset"])
    skipped = dataset.get("skip_type_keys") or []
    described.pipeline += [step for step in dataset.get("pipeline") or [] if type_of(step) not in skipped]
    described.repeats *= dataset.get("times", 1)
    if "oversample_thr" in dataset:
        described.options["oversample_thr"] = dataset["oversample_thr"]
    return described
