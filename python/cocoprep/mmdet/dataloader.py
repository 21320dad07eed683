"""A config's train_dataloader, run on cocoprep's loader."""

from __future__ import annotations

import copy
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmdet.registry import DATASETS
from mmengine.dist import get_dist_info
from mmengine.model import is_model_wrapper

from cocoprep.convert.datasets import Described, describe, type_of
from cocoprep.convert.mmconfig import dig
from cocoprep.dataset import Dataset
from cocoprep.errors import ArgumentError, DataError
from cocoprep.loader import Loader
from cocoprep.mmdet.limit import IGNORE_MEANS_BACKGROUND
from cocoprep.mmdet.samples import collate
from cocoprep.pipeline import to_json


def every_step(steps: Any) -> Iterator[dict[str, Any]]:
    for step in steps if isinstance(steps, list) else [steps]:
        if isinstance(step, list):
            yield from every_step(step)
        elif isinstance(step, dict):
            yield step
            yield from every_step(step.get("transforms"))


def metainfo_of(described: Described, given: dict[str, Any]) -> dict[str, Any]:
    """As the dataset's own class would have it."""
    while "dataset" in given:
        given = given["dataset"]
    kind = DATASETS.get(described.kind)
    if kind is None or not issubclass(kind, DATASETS.get("CocoDataset")):
        raise ArgumentError(
            f"cocoprep's loader reads CocoDataset and its subclasses, not {described.kind}; keep the stock "
            "train_cfg"
        )
    metainfo = {**copy.deepcopy(kind.METAINFO), **(given.get("metainfo") or {})}
    if isinstance(described.classes, str):  # as in MMDetection, a text that names no file is one class
        path = Path(described.classes)
        metainfo["classes"] = (
            tuple(filter(None, map(str.strip, path.read_text("utf-8-sig").splitlines())))
            if path.is_file()
            else (described.classes,)
        )
    return metainfo


def open_dataset(described: Described, classes: Sequence[str], seg_classes: int) -> Dataset:
    def opened(names: list[str] | None) -> Dataset:
        return Dataset(
            described.annotations, described.images, names, described.options.get("seg_prefix"), seg_classes
        )

    dataset = opened(None)
    listed = [name for name in dict.fromkeys(dataset.classes) if name in classes]
    if not listed:
        raise DataError(
            f"{described.annotations}: none of its categories ({', '.join(dataset.classes[:5])}) is among "
            "the config's classes; set metainfo.classes"
        )
    return dataset if set(listed) == set(dataset.classes) else opened(listed)


class TrainDataloader:
    """What a Runner and its hooks ask of a DataLoader. It is also its own `dataset` and `sampler`."""

    def __init__(self, runner: Any, config: dict[str, Any], options: dict[str, Any]) -> None:
        if not isinstance(config, dict) or not isinstance(config.get("dataset"), dict):
            raise ArgumentError(
                "cocoprep's loops need train_dataloader and its dataset as configs, not as objects"
            )
        self.runner, self.described = runner, describe(config["dataset"])
        self.model = runner.model.module if is_model_wrapper(runner.model) else runner.model
        self.metainfo, self.batch_size = (
            metainfo_of(self.described, config["dataset"]),
            config.get("batch_size", 1),
        )
        semantic_head = getattr(getattr(self.model, "roi_head", None), "semantic_head", None)
        self.index = open_dataset(
            self.described, self.metainfo["classes"], getattr(semantic_head, "num_classes", 0)
        )
        self.index.report_problems(options.get("strict", False))
        self.labels = np.argsort(
            self.index.labels_in_file_order()
        )  # MMDetection numbers classes in the file's order
        if type_of(config.get("sampler")) not in ("", "DefaultSampler", "InfiniteSampler"):
            raise ArgumentError(
                f"cocoprep's loader has no {type_of(config['sampler'])}; use DefaultSampler, or the stock "
                "train_cfg"
            )
        rank, world_size = get_dist_info()
        self.options = {
            "batch_size": self.batch_size,
            "seed": (dig(config, "sampler", "seed") or runner.seed or 0) % (1 << 64),
            "shuffle": dig(config, "sampler", "shuffle") is not False,
            "threads": max(config.get("num_workers", 0), 1),
            "drop_last": bool(config.get("drop_last") or dig(config, "batch_sampler", "drop_last")),
            "group_by_aspect_ratio": type_of(config.get("batch_sampler")) == "AspectRatioBatchSampler",
            "rank": rank,
            "world_size": world_size,
            **options,
        }
        self.epoch, self.loader = 0, self._open(self.described.pipeline)
        self.dataset, self.sampler = TrainDataset(self), self
        for hook_config in runner.cfg.get("custom_hooks") or []:  # now, rather than 280 epochs from now
            if "switch_pipeline" in hook_config:
                Loader(
                    self.index, pipeline=hook_config["switch_pipeline"], **{**self.options, "no_cache": True}
                ).close()

    def _open(self, pipeline: list[Any]) -> Loader:
        self.steps = json.loads(to_json(pipeline))
        steps = list(every_step(self.steps))
        self.with_masks = any(step.get("with_mask") for step in steps if type_of(step) == "LoadAnnotations")
        fates = {step.get("dropped", "ignore") for step in steps if type_of(step) == "LimitInstances"}
        if not getattr(getattr(self.model, "bbox_head", None), "reads_ignored", False):
            if "ignore" in fates:
                self.runner.logger.warning(IGNORE_MEANS_BACKGROUND)
            if "box" in fates:
                self.runner.logger.warning(
                    'LimitInstances has dropped="box", and this model will be trained on empty masks for '
                    "those instances."
                )
        is_rgb = any(step.get("to_rgb", True) for step in steps if type_of(step) == "Normalize")
        config = {**self.described.options, "pipeline": self.steps}
        loader = Loader(self.index, config=config, channel_order="rgb" if is_rgb else "bgr", **self.options)
        self.runner.logger.info(
            f"cocoprep's loader: {len(loader)} batches an epoch, in "
            f"{loader.plan['planned_bytes'] - loader.plan['process_bytes'] >> 20} MiB"
        )
        return loader

    def switch(self, pipeline: list[Any]) -> None:
        self.loader.close()
        self.loader = self._open(pipeline)

    def __len__(self) -> int:
        return len(self.loader) * self.described.repeats

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def _pass(self) -> Iterator[dict[str, list[Any]]]:
        return (collate(batch, self.index, self.labels, self.with_masks) for batch in self.loader)

    def __iter__(self) -> Iterator[dict[str, list[Any]]]:
        self.epoch += 1
        for repeat in range(self.described.repeats):
            self.loader.set_epoch((self.epoch - 1) * self.described.repeats + repeat)
            yield from self._pass()

    def endless(self, first: int) -> Iterator[dict[str, list[Any]]]:
        """From batch `first` of the run on."""
        self.loader._stream.call("seek", 0, first)
        self.loader.load_state_dict(self.loader._stream.state())
        while True:
            yield from self._pass()


class TrainDataset:
    """What hooks reach through `train_dataloader.dataset`."""

    def __init__(self, dataloader: TrainDataloader) -> None:
        self._dataloader, self.metainfo = dataloader, dataloader.metainfo

    def __len__(self) -> int:
        return len(self._dataloader.index) * self._dataloader.described.repeats

    @property
    def pipeline(self) -> list[Any]:
        return self._dataloader.steps

    @pipeline.setter
    def pipeline(self, built: Any) -> None:
        """PipelineSwitchHook assigns transforms that it has built, so their config is taken from the hook."""
        runner = self._dataloader.runner
        due = [
            h
            for h in runner.hooks
            if hasattr(h, "switch_pipeline")
            and runner.epoch >= h.switch_epoch
            and not getattr(h, "_has_switched", False)
        ]
        if not isinstance(built, list) and not due:
            raise ArgumentError(
                "cocoprep's loader takes a new pipeline as a list of configs, or from PipelineSwitchHook"
            )
        self._dataloader.switch(built if isinstance(built, list) else due[0].switch_pipeline)

    def update_skip_type_keys(self, types: Sequence[str]) -> None:
        """For YOLOXModeSwitchHook."""
        self._dataloader.switch(
            [step for step in self._dataloader.described.pipeline if type_of(step) not in types]
        )
