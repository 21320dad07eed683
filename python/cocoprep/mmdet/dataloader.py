"""A config's train_dataloader, run on cocoprep's loader."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any

from mmengine.dist import get_dist_info
from mmengine.model import is_model_wrapper

from cocoprep.convert.datasets import describe, type_of
from cocoprep.convert.mmconfig import dig
from cocoprep.errors import ArgumentError, Error
from cocoprep.loader import Loader
from cocoprep.mmdet.limit import IGNORE_MEANS_BACKGROUND
from cocoprep.mmdet.samples import collate
from cocoprep.mmdet.training_set import read_training_set
from cocoprep.pipeline import to_json

SAMPLERS = {
    "sampler": ("DefaultSampler", "InfiniteSampler"),
    "batch_sampler": ("AspectRatioBatchSampler", "BatchSampler"),
}


def every_step(steps: Any) -> Iterator[dict[str, Any]]:
    for step in steps if isinstance(steps, list) else [steps]:
        if isinstance(step, list):
            yield from every_step(step)
        elif isinstance(step, dict):
            yield step
            yield from every_step(step.get("transforms"))


def class_count_of(model: Any) -> int | None:
    head = getattr(getattr(model, "roi_head", model), "bbox_head", None)
    counts = [each.num_classes for each in head.modules() if hasattr(each, "num_classes")] if head else []
    return counts[0] if counts else None


class PendingPipeline:
    """Stands in a hook's switch_pipeline. MMCV cannot build our steps, but keeps a callable."""

    def __init__(self, steps: list[Any]) -> None:
        self.steps = steps

    def __call__(self, results: dict[str, Any]) -> None:
        raise Error("this pipeline runs in cocoprep's loader, and cannot be called")


class TrainDataloader:
    """What a Runner and its hooks ask of a DataLoader. It is also its own `dataset` and `sampler`."""

    def __init__(self, runner: Any, config: dict[str, Any], options: dict[str, Any]) -> None:
        if not isinstance(config, dict) or not isinstance(config.get("dataset"), dict):
            raise ArgumentError(
                "cocoprep's loops need train_dataloader and its dataset as configs, not as objects"
            )
        self.runner, self.described = runner, describe(config["dataset"])
        self.model = runner.model.module if is_model_wrapper(runner.model) else runner.model
        self.batch_size = config.get("batch_size", 1)
        for key, known in SAMPLERS.items():
            if type_of(config.get(key)) not in ("", *known):
                raise ArgumentError(
                    f"cocoprep's loader has no {type_of(config[key])}; use {known[0]}, or the stock train_cfg"
                )
        semantic_head = getattr(getattr(self.model, "roi_head", None), "semantic_head", None)
        self.index, self.labels, self.metainfo, self.data_options = read_training_set(
            self.described, getattr(semantic_head, "num_classes", 0)
        )
        self.index.report_problems(options.get("strict", False))
        self._check_class_count()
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
        self.take_over_switches()
        self.epoch, self.loader = 0, self._open(self.described.pipeline)
        self.dataset, self.sampler = TrainDataset(self), self

    def _check_class_count(self) -> None:
        """RTMDet would train a label past its classes as background."""
        count, names = class_count_of(self.model), self.metainfo["classes"]
        repeated = [name for label, name in enumerate(names) if name in names[:label]]
        if repeated and count and self.labels.max() >= count:
            raise ArgumentError(
                f'{self.described.annotations}: several categories are named "{repeated[0]}", as with '
                f"Roboflow's placeholder, and MMDetection gives each a label; set num_classes to "
                f"{len(names)} and metainfo.classes to {names}"
            )

    def take_over_switches(self) -> None:
        """Checks each hook's switch_pipeline now, rather than 280 epochs from now."""
        for hook in self.runner.hooks:
            steps = getattr(hook, "switch_pipeline", None)
            if steps is None or (steps and isinstance(steps[0], PendingPipeline)):
                continue
            config = {**self.data_options, "pipeline": steps}
            try:
                Loader(self.index, config=config, **{**self.options, "no_cache": True}).close()
            except Error as error:
                raise type(error)(f"switch_pipeline: {error}") from None
            hook.switch_pipeline = [PendingPipeline(steps)]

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
        within_albu = list(every_step([step.get("transforms") for step in steps if type_of(step) == "Albu"]))
        is_rgb = any(
            step.get("to_rgb", step not in within_albu) for step in steps if type_of(step) == "Normalize"
        )
        config = {**self.data_options, "pipeline": self.steps}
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
        """Takes a list of configs, or what PipelineSwitchHook has built."""
        if isinstance(built, list):
            self._dataloader.switch(built)
        elif isinstance(first := next(iter(getattr(built, "transforms", [])), None), PendingPipeline):
            self._dataloader.switch(first.steps)
        else:
            raise ArgumentError(
                "cocoprep's loader takes a new pipeline as a list of configs, or from PipelineSwitchHook"
            )

    def update_skip_type_keys(self, types: Sequence[str]) -> None:
        """For YOLOXModeSwitchHook."""
        self._dataloader.switch(
            [step for step in self._dataloader.described.pipeline if type_of(step) not in types]
        )
