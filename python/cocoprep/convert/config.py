"""From an MMDetection config to ours, with a list of what could not be carried."""

from __future__ import annotations

import contextlib
import functools
import json
import math
import os
import shlex
from pathlib import Path
from typing import Any

from cocoprep.convert.architectures import DETECTOR_NAMES, IMAGENET_RGB, RTMDET_INS, WIDTHS, Architecture
from cocoprep.convert.categories import read_listing
from cocoprep.convert.datasets import Described, class_names, describe, remote_backend, type_of
from cocoprep.convert.differences import kind_of
from cocoprep.convert.dota import implied_classes, is_dota, makes_rotated_boxes, notes_on_dota, source_of
from cocoprep.convert.mmconfig import dig
from cocoprep.convert.model_section import (
    family_of,
    first_backbone_weights,
    model_of,
    normalization_of,
    normalize_step,
    read_model,
    stated_settings,
    test_settings,
)
from cocoprep.convert.old_spellings import respelled
from cocoprep.convert.rates import Run, carry_rates
from cocoprep.convert.steps import as_list, for_each_sample, for_prediction, runnable
from cocoprep.errors import ArgumentError, Error
from cocoprep.pipeline import to_json

# Where MMDetection's names of ImageNet weights start.
MODEL_ZOOS = ("torchvision://", "open-mmlab://", "mmcls://", "modelzoo://")
# PyTorch's defaults. A config may rely on them, and cocodet's differ.
OPTIMIZER_DEFAULTS = {
    "AdamW": {"lr": 0.001, "weight_decay": 0.01},
    "SGD": {"lr": 0.001, "weight_decay": 0, "momentum": 0},
}
# These only log, save or check.
HARMLESS_HOOKS = (
    "NumClassCheckHook",
    "SyncNormHook",
    "SyncBuffersHook",
    "CheckInvalidLossHook",
    "EmptyCacheHook",
)


def test_pipeline(config: dict[str, Any]) -> list[Any]:
    for keys in (
        ("val_dataloader", "dataset"),
        ("test_dataloader", "dataset"),
        ("data", "val"),
        ("data", "test"),
    ):
        if steps := dig(config, *keys, "pipeline"):
            return as_list(steps)
    return []


def without_scopes(value: Any) -> Any:
    """MMEngine marks each part that comes from another package's config with `_scope_`."""
    if isinstance(value, dict):
        return {key: without_scopes(item) for key, item in value.items() if key != "_scope_"}
    return [without_scopes(item) for item in value] if isinstance(value, list) else value


def named_files(section: Any) -> list[Path]:
    """The annotations, class lists and weights that a config names, at any depth."""
    if isinstance(section, (list, tuple)):
        return [path for item in section for path in named_files(item)]
    if not isinstance(section, dict):
        return []
    names = [section.get(key) for key in ("ann_file", "classes", "load_from", "checkpoint")]
    roots = {"", str(section.get("data_root") or "")}
    own = [Path(root, name) for name in names if isinstance(name, str) and name for root in roots]
    return own + named_files(list(section.values()))


def version_of(config: dict[str, Any]) -> int:
    return 2 if "data" in config and "train_dataloader" not in config else 3


def training_dataset(config: dict[str, Any]) -> Described:
    dataset = dig(config, "train_dataloader", "dataset") or dig(config, "data", "train")
    if not isinstance(dataset, dict):
        raise ArgumentError(
            "it has neither train_dataloader.dataset nor data.train; name a config for training"
        )
    return describe(dataset)


class Importer:
    def __init__(self, config: dict[str, Any], folder: Path) -> None:
        """`folder` is where our config will lie."""
        self.given, self.version = config, version_of(config)
        self.made: dict[str, Any] = {"mmdet_version": self.version}
        self.left: list[str] = []
        self.dataset, self.folder = training_dataset(config), folder

    def steps(self, place: str, steps: list[Any]) -> list[Any]:
        steps = [step for step in steps if not makes_rotated_boxes(step)]
        return runnable(steps, place, self.version, self.left)

    def model_steps(self) -> list[Any]:
        """What 3.x does to a batch within the model."""
        augments = as_list(dig(self.given, "model", "data_preprocessor", "batch_augments"))
        notes: list[str] = []
        steps = [step for augment in augments for step in for_each_sample(augment, notes)]
        self.left += [note for note in notes if note not in self.left]
        return normalize_step(self.given) + steps

    def rebased(self, path: str) -> str:
        """MMDetection's paths start in the working folder, and ours at the config."""
        return path if os.path.isabs(path) else os.path.relpath(path, self.folder.resolve())

    def carry_classes(self) -> None:
        given = self.dataset.classes or implied_classes(self.dataset)
        if isinstance(given, str) and given.endswith(".txt") and not os.path.isfile(given):
            self.made["classes"] = self.rebased(given)
        elif given:  # a name is repeated for Roboflow's placeholder, to which we give no label
            self.made["classes"] = list({name.strip(): name for name in class_names(given)}.values())

    def note_unread_data(self) -> None:
        dataset, sampler = self.dataset, type_of(dig(self.given, "train_dataloader", "sampler"))
        if is_dota(dataset):
            self.left += notes_on_dota(dataset)
        elif dataset.kind != "CocoDataset":
            self.left.append(f"dataset: {dataset.kind} is read as a plain COCO file")
        suffix = dataset.given.get("seg_map_suffix") or dataset.given.get("seg_suffix") or ".png"
        if "seg_prefix" in dataset.options and suffix != ".png":
            self.left.append(f"dataset: a semantic map has its image's name with .png, not with {suffix}")
        if dataset.given.get("indices") is not None:
            self.left.append(
                "dataset.indices: every image of the file is trained on; `cocoprep split` makes a part"
            )
        if backend := next(filter(None, map(remote_backend, [dataset.given, *dataset.pipeline])), None):
            self.left.append(f"backend_args: files are read from the disk, not from {backend}")
        if sampler not in ("", "DefaultSampler", "InfiniteSampler"):
            self.left.append(f"sampler: {sampler}; each epoch takes all images in a random order")

    def carry_data(self) -> None:
        dataset = self.dataset
        self.note_unread_data()
        self.made["pipeline"] = self.steps("pipeline", dataset.pipeline + self.model_steps())
        if steps := self.steps(
            "val_pipeline", for_prediction(test_pipeline(self.given), "val_pipeline", self.left)
        ):
            self.made["val_pipeline"] = steps
        self.carry_classes()
        self.made.update(dataset.options)
        if dataset.parts:
            self.made["datasets"] = [
                {
                    "ann_file": self.rebased(source_of(part)),
                    "data_prefix": {"img": self.rebased(part.images or ".")},
                }
                for part in dataset.parts
            ]
        if "seg_prefix" in self.made:
            self.made["seg_prefix"] = self.rebased(self.made["seg_prefix"])
        if (
            self.version == 2
            or type_of(dig(self.given, "train_dataloader", "batch_sampler")) == "AspectRatioBatchSampler"
        ):
            self.made["group_by_aspect_ratio"] = True

    def carry_optimizer(self) -> None:
        wrapper = self.given.get("optim_wrapper") or self.given.get("optimizer_config") or {}
        given = wrapper.get("optimizer") or self.given.get("optimizer") or {}
        kind = type_of(given)
        if kind not in OPTIMIZER_DEFAULTS:
            self.left.append(
                f"optimizer: {kind or 'none'} is neither AdamW nor SGD, so the default takes its place"
            )
            return
        made: dict[str, Any] = {"type": kind, **OPTIMIZER_DEFAULTS[kind]}
        made.update({key: given[key] for key in ("lr", "weight_decay", "momentum", "betas") if key in given})
        self.left += [f"optimizer.{key}" for key in given if key not in made]
        made["max_norm"] = dig(wrapper, "clip_grad", "max_norm") or dig(wrapper, "grad_clip", "max_norm") or 0
        if dig(self.given, "auto_scale_lr", "enable"):
            made["base_batch_size"] = self.given["auto_scale_lr"]["base_batch_size"]
        else:
            self.left.append(
                "the number of GPUs, which a config does not hold: lr is for their total batch, so set "
                "optimizer.base_batch_size to that"
            )
        decay = wrapper.get("paramwise_cfg") or given.get("paramwise_cfg") or {}
        if (decay.get("norm_decay_mult"), decay.get("bias_decay_mult")) != (0, 0) or decay.get("custom_keys"):
            self.left.append("paramwise_cfg: norms and biases never decay, and all weights share one rate")
        if type_of(wrapper) == "AmpOptimWrapper" or self.given.get("fp16"):
            self.left.append("half precision: pass --amp")
        if (count := wrapper.get("accumulative_counts") or wrapper.get("cumulative_iters") or 1) > 1:
            self.left.append(f"gradient accumulation: multiply the batch size by {count}; it is split to fit")
        self.made["optimizer"] = made

    def steps_per_epoch(self, batch_size: int) -> int | None:
        """Of MMDetection's, on one GPU. None without the annotation file."""
        with contextlib.suppress(Error):
            parts = self.dataset.parts or [self.dataset]
            images = sum(read_listing(Path(part.annotations)).image_count for part in parts)
            return math.ceil(images * self.dataset.repeats / batch_size)
        return None

    def carry_schedule(self) -> None:
        # Early 2.x has the model's train_cfg where 3.x has the loop.
        keys = ("runner", "train_cfg") if self.version == 2 else ("train_cfg", "runner")
        loop = self.given.get(keys[0]) or self.given.get(keys[1]) or {}
        repeats = self.dataset.repeats
        epochs, steps = loop.get("max_epochs") or self.given.get("total_epochs"), loop.get("max_iters")
        schedule: dict[str, Any] = (
            {"epochs": epochs * repeats} if epochs else {"steps": steps} if steps else {}
        )
        if size := dig(self.given, "train_dataloader", "batch_size") or dig(
            self.given, "data", "samples_per_gpu"
        ):
            schedule["batch_size"] = size
        if epochs and (interval := loop.get("val_interval") or dig(self.given, "evaluation", "interval")):
            schedule["val_interval"] = interval * repeats
        steps_per_epoch = functools.lru_cache(maxsize=None)(lambda: self.steps_per_epoch(size or 1))
        run = Run(epochs, None if epochs else steps, steps_per_epoch)
        schedule.update(carry_rates(self.given, run, dig(self.made, "optimizer", "lr"), self.left))
        schedule["ema"] = False
        for hook in self.given.get("custom_hooks") or []:
            kind = type_of(hook)
            if kind.endswith("EMAHook"):
                schedule.update(ema=True, ema_momentum=hook.get("momentum", 0.0002))
            elif kind == "PipelineSwitchHook" and epochs and hook["switch_epoch"] < epochs:
                second = self.steps("stage2", hook["switch_pipeline"] + self.model_steps())
                self.made["stage2"] = {
                    "epochs": (epochs - hook["switch_epoch"]) * repeats,
                    "pipeline": second,
                }
            elif kind not in HARMLESS_HOOKS:
                self.left.append(f"custom_hooks: {kind}")
        self.made["schedule"] = schedule

    def normalize_steps(self) -> list[dict[str, Any]]:
        pipelines = [
            self.made["pipeline"],
            self.made.get("val_pipeline"),
            dig(self.made, "stage2", "pipeline"),
        ]
        return [step for steps in pipelines for step in steps or [] if type_of(step) == "Normalize"]

    def normalize_as_timm(self) -> None:
        """Caffe's weights, for one, take BGR with a deviation of 1."""
        steps = self.normalize_steps()
        others = [step for step in steps if normalization_of(step) != IMAGENET_RGB]
        for step in others:
            step.update(IMAGENET_RGB)
        if others:
            self.left.append("the normalisation: timm's weights take RGB with ImageNet's mean and deviation")

    def carry_first_weights(self, ours: Architecture | None) -> None:
        whole, backbone = self.given.get("load_from"), first_backbone_weights(model_of(self.given))
        has_stock_resnet = ours and ours.on_resnet and ours["base_channels"] == ours.defaults["base_channels"]
        if has_stock_resnet and backbone and backbone.startswith(MODEL_ZOOS):
            self.made["model"]["pretrained"] = True
            self.left.append(
                f"the backbone's weights, {backbone}: model.pretrained takes timm's ImageNet weights"
            )
            backbone = None
            if not whole:
                self.normalize_as_timm()
        if weights := whole or backbone:
            self.left.append(
                f"the first weights, {weights}: convert them with import-weights, and pass --load-from"
            )

    def carry_known_model(self, ours: Architecture) -> str:
        self.made["model"] = {"type": ours.name, **stated_settings(ours)}
        assigner = dig(model_of(self.given), "train_cfg", "assigner")
        if (
            ours.family == RTMDET_INS
            and kind_of(assigner) == "DynamicSoftLabelAssigner"
            and assigner.get("topk")
        ):
            self.made["assigner"] = {"topk": assigner["topk"]}
        if not self.normalize_steps():
            self.left.append("pixels that are not normalised: ours are, with ImageNet's mean and deviation")
        return ours.name

    def note_other_model(self) -> str:
        model = model_of(self.given)
        name, backbone = type_of(model) or "one", model.get("backbone")
        if family_of(model):
            name += f" on this {type_of(backbone) or 'backbone'}"
        self.left.append(f"model: cocodet trains {DETECTOR_NAMES}, not this {name}; the loader serves any")
        if dig(backbone, "frozen_stages") not in (None, -1):
            self.left.append("model.backbone.frozen_stages: all weights are trained")
        return f"rtmdet-ins-{WIDTHS.get(dig(backbone, 'widen_factor'), 'tiny')}"

    def carry_model(self) -> str:
        """Returns the name of the model to train."""
        ours, differences = read_model(self.given)
        self.left += map(str, differences)
        name = self.carry_known_model(ours) if ours else self.note_other_model()
        self.carry_first_weights(ours)
        if settings := test_settings(self.given):
            self.made["test"] = settings
        return name


def import_config(config: dict[str, Any], output: str) -> tuple[dict[str, Any], list[str], str]:
    """Ours, what is left, and the command that trains with it."""
    plain = without_scopes(json.loads(to_json(config, lenient=True)))
    importer = Importer(respelled(plain), Path(output).parent)
    importer.carry_data()
    importer.carry_optimizer()
    importer.carry_schedule()
    model, dataset = importer.carry_model(), importer.dataset
    # A config that lists datasets is itself the file that stands for them.
    source = [output] if dataset.parts else [source_of(dataset), "--images", dataset.images or "."]
    words = ["cocodet", "train", *source, "--model", model, "--config", output, "--work-dir", "run"]
    return importer.made, importer.left, shlex.join(words)
