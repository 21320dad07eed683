"""What a config's dataset says, through its wrappers."""

from __future__ import annotations

import dataclasses
import os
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
    repeats: int = 1


def type_of(section: Any) -> str:
    kind = dig(section, "type")
    return (kind if isinstance(kind, str) else getattr(kind, "__name__", "")).split(".")[-1]


def describe_plain(dataset: dict[str, Any]) -> Described:
    def located(path: str | None) -> str:
        return os.path.join(dataset.get("data_root") or "", path or "")

    if not isinstance(dataset.get("ann_file"), str):
        raise ArgumentError(
            f"the dataset ({type_of(dataset)}) needs one COCO file as its ann_file; merge several into one"
        )
    metainfo = {key.lower(): value for key, value in (dataset.get("metainfo") or {}).items()}
    if "img_prefix" in dataset:  # 2.x, which filters unless told not to
        options = {"filter_cfg": {"filter_empty_gt": dataset.get("filter_empty_gt", True), "min_size": 32}}
    else:
        options = {"filter_cfg": dict(dataset["filter_cfg"])} if dataset.get("filter_cfg") else {}
    described = Described(
        type_of(dataset),
        located(dataset["ann_file"]),
        located(dig(dataset, "data_prefix", "img") or dataset.get("img_prefix")),
        list(dataset.get("pipeline") or []),
        metainfo.get("classes") or dataset.get("classes"),
        options,
    )
    if maps := dig(dataset, "data_prefix", "seg") or dataset.get("seg_prefix"):
        described.options["seg_prefix"] = located(maps)
    return described


def describe(dataset: dict[str, Any]) -> Described:
    kind = type_of(dataset)
    if kind not in ("RepeatDataset", "ClassBalancedDataset", "MultiImageMixDataset"):
        return describe_plain(dataset)
    described = describe(dataset["dataset"])
    described.pipeline += dataset.get("pipeline") or []
    described.repeats *= dataset.get("times", 1)
    if "oversample_thr" in dataset:
        described.options["oversample_thr"] = dataset["oversample_thr"]
    return described
