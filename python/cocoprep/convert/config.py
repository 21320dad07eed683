"""From an MMDetection config to ours, with a list of what could not be carried."""

from __future__ import annotations

import json
import shlex
from typing import Any

from cocoprep.convert.datasets import Described, describe, type_of
from cocoprep.convert.mmconfig import dig
from cocoprep.errors import ArgumentError
from cocoprep.pipeline import Pipeline, to_json

WIDTHS = {0.25: "nano", 0.375: "tiny", 0.5: "s", 0.75: "m", 1.0: "l", 1.25: "x"}
TEST_KEYS = ("score_thr", "mask_thr_binary", "max_per_img", "nms_pre")
IDLE_STEPS = ("LoadImageFromFile", "LoadAnnotations", "PackDetInputs")
# These only log, save or check.
HARMLESS_HOOKS = (
    "NumClassCheckHook",
    "SyncNormHook",
    "SyncBuffersHook",
    "CheckInvalidLossHook",
    "EmptyCacheHook",
)


def normalize_step(config: dict[str, Any]) -> list[dict[str, Any]]:
    """3.x normalises in the model, where cocodet looks for it in the pipeline."""
    given = dig(config, "model", "data_preprocessor") or {}
    if not given.get("mean"):
        return []
    return [
        {
            "type": "Normalize",
            "mean": given["mean"],
            "std": given["std"],
            "to_rgb": bool(given.get("bgr_to_rgb")),
        }
    ]


def test_settings(config: dict[str, Any]) -> dict[str, Any]:
    given = dig(config, "model", "test_cfg") or {}
    given = given.get("rcnn") or given
    settings = {key: given[key] for key in TEST_KEYS if (given.get(key) or 0) > 0}
    if type_of(given.get("nms")) in ("nms", "soft_nms"):
        settings["nms"] = {
            "type": type_of(given["nms"]),
            "iou_threshold": given["nms"].get("iou_threshold", 0.5),
        }
    return settings


def test_pipeline(config: dict[str, Any]) -> list[Any]:
    for keys in (
        ("val_dataloader", "dataset"),
        ("test_dataloader", "dataset"),
        ("data", "val"),
        ("data", "test"),
    ):
        if steps := dig(config, *keys, "pipeline"):
            return [step for step in steps if type_of(step) not in IDLE_STEPS]
    return []


class Importer:
    def __init__(self, config: dict[str, Any]) -> None:
        self.given, self.version = config, 2 if "data" in config and "train_dataloader" not in config else 3
        self.made: dict[str, Any] = {"mmdet_version": self.version}
        self.left: list[str] = []
        dataset = dig(config, "train_dataloader", "dataset") or dig(config, "data", "train")
        if not isinstance(dataset, dict):
            raise ArgumentError(
                "it has neither train_dataloader.dataset nor data.train; name a config for training"
            )
        self.dataset: Described = describe(dataset)

    def steps(self, name: str, steps: list[Any]) -> list[Any]:
        """Those that the loader takes. A wrapper loses only the steps of its own that are refused."""
        kept: list[Any] = []
        for step in steps:
            if type_of(step) in ("Albu", "OneOf"):
                inner = self.steps(
                    f"{name}: {type_of(step)}",
                    [
                        {"type": "Albu", "transforms": [s]} if type_of(s) != "OneOf" else s
                        for s in step["transforms"]
                    ],
                )
                step = {
                    **step,
                    "transforms": [s["transforms"][0] if type_of(s) == "Albu" else s for s in inner],
                }
            kept.append(step)
            try:
                Pipeline({"mmdet_version": self.version, "pipeline": kept})
            except ArgumentError as error:
                self.left.append(
                    f"{name}: {type_of(kept.pop())} is left out: {str(error).rsplit('): ', 1)[-1]}"
                )
        return kept

    def carry_data(self) -> None:
        dataset, normalize = self.dataset, normalize_step(self.given)
        if dataset.kind != "CocoDataset":
            self.left.append(f"dataset: {dataset.kind} is read as a plain COCO file")
        self.made["pipeline"] = self.steps("pipeline", dataset.pipeline + normalize)
        if steps := self.steps("val_pipeline", test_pipeline(self.given)):
            self.made["val_pipeline"] = steps
        if dataset.classes:
            self.made["classes"] = dataset.classes
        self.made.update(dataset.options)
        if (
            self.version == 2
            or type_of(dig(self.given, "train_dataloader", "batch_sampler")) == "AspectRatioBatchSampler"
        ):
            self.made["group_by_aspect_ratio"] = True
        if dig(self.given, "model", "data_preprocessor", "batch_augments"):
            self.left.append(
                "model.data_preprocessor.batch_augments: there are no transforms of whole batches"
            )

    def carry_optimizer(self) -> None:
        wrapper = self.given.get("optim_wrapper") or self.given.get("optimizer_config") or {}
        given = wrapper.get("optimizer") or self.given.get("optimizer") or {}
        if type_of(given) not in ("AdamW", "SGD"):
            self.left.append(
                f"optimizer: {type_of(given)} is neither AdamW nor SGD, so the default takes its place"
            )
            return
        made = {
            key: given[key] for key in ("type", "lr", "weight_decay", "momentum", "betas") if key in given
        }
        self.left += [f"optimizer.{key}" for key in given if key not in made and key != "_scope_"]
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
        self.made["optimizer"] = made

    def carry_rates(self, schedule: dict[str, Any], length: float, by_epoch: bool) -> None:
        given = self.given.get("param_scheduler") or self.given.get("lr_config") or []
        for part in given if isinstance(given, list) else [given]:
            kind, same_unit = (
                type_of(part) or f"policy {part.get('policy')}",
                part.get("by_epoch", True) == by_epoch,
            )
            rate = dig(self.made, "optimizer", "lr")
            if kind == "LinearLR" and same_unit and not part.get("begin") and "end" in part:
                schedule["warmup"] = min(part["end"] / length, 1)
            elif kind == "CosineAnnealingLR" and same_unit and rate:
                schedule["cosine_from"] = min(part.get("begin", 0) / length, 1)
                schedule["final_lr_ratio"] = min(
                    part.get("eta_min_ratio") or (part.get("eta_min") or 0) / rate, 1
                )
            else:
                self.left.append(
                    f"learning rate: {kind}; ours warms up over a share of the run, and ends in a cosine"
                )

    def carry_schedule(self) -> None:
        loop, repeats = self.given.get("train_cfg") or self.given.get("runner") or {}, self.dataset.repeats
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
        self.carry_rates(schedule, epochs or steps or 1, bool(epochs))
        schedule["ema"] = False
        for hook in self.given.get("custom_hooks") or []:
            kind = type_of(hook)
            if kind.endswith("EMAHook"):
                schedule.update(ema=True, ema_momentum=hook.get("momentum", 0.0002))
            elif kind == "PipelineSwitchHook" and epochs and hook["switch_epoch"] < epochs:
                second = self.steps("stage2", hook["switch_pipeline"] + normalize_step(self.given))
                self.made["stage2"] = {
                    "epochs": (epochs - hook["switch_epoch"]) * repeats,
                    "pipeline": second,
                }
            elif kind not in HARMLESS_HOOKS:
                self.left.append(f"custom_hooks: {kind}")
        self.made["schedule"] = schedule

    def carry_model(self) -> str:
        model = self.given.get("model") or {}
        width = WIDTHS.get(dig(model, "backbone", "widen_factor"))
        if (
            "RTMDetIns" not in type_of(model.get("bbox_head"))
            or type_of(model.get("backbone")) != "CSPNeXt"
            or not width
        ):
            self.left.append(
                f"model: cocodet trains RTMDet-Ins, not this {type_of(model)}; the loader serves any"
            )
        elif top_k := dig(model, "train_cfg", "assigner", "topk"):
            self.made["assigner"] = {"topk": top_k}
        if (dig(model, "backbone", "frozen_stages") or -1) >= 0:
            self.left.append("model.backbone.frozen_stages: all weights are trained")
        if weights := self.given.get("load_from") or dig(model, "backbone", "init_cfg", "checkpoint"):
            self.left.append(
                f"the first weights, {weights}: convert them with import-weights, and pass --load-from"
            )
        if settings := test_settings(self.given):
            self.made["test"] = settings
        return f"rtmdet-ins-{width or 'tiny'}"


def import_config(config: dict[str, Any], output: str) -> tuple[dict[str, Any], list[str], str]:
    """Ours, what is left, and the command that trains with it."""
    importer = Importer(json.loads(to_json(config, lenient=True)))
    importer.carry_data()
    importer.carry_optimizer()
    importer.carry_schedule()
    model, dataset = importer.carry_model(), importer.dataset
    words = [
        "cocodet",
        "train",
        dataset.annotations,
        "--images",
        dataset.images or ".",
        "--model",
        model,
        "--config",
        output,
        "--work-dir",
        "run",
    ]
    return importer.made, importer.left, shlex.join(words)
