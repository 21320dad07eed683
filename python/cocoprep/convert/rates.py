"""From MMDetection's learning-rate schedulers to our warm-up and cosine, which are shares of the run."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

from cocoprep.convert.datasets import type_of
from cocoprep.convert.steps import as_list

OLD_POLICIES = {"step": "MultiStepLR", "cosineannealing": "CosineAnnealingLR"}


@dataclasses.dataclass
class Run:
    epochs: int | None
    steps: int | None
    steps_per_epoch: Callable[[], int | None]  # asked only where needed, since it reads the annotations

    def share(self, amount: float, by_epoch: bool) -> float | None:
        """None if that cannot be told."""
        length: float | None = self.epochs if by_epoch else self.steps
        if amount and not length and (self.epochs or self.steps) and (per_epoch := self.steps_per_epoch()):
            length = self.epochs * per_epoch if self.epochs else (self.steps or 0) / per_epoch
        return float(f"{min(amount / length, 1):.6g}") if length else None if amount else 0


def as_schedulers(old: dict[str, Any], run: Run) -> list[dict[str, Any]]:
    """2.x's lr_config, in 3.x's terms. `policy` stays, for the notes."""
    policy, schedulers = str(old.get("policy")), []
    if old.get("warmup"):
        warmup = {"end": old.get("warmup_iters", 0), "by_epoch": old.get("warmup_by_epoch", False)}
        schedulers.append({"type": "LinearLR", **warmup})
    if policy.lower() != "fixed":
        decay = {
            "type": OLD_POLICIES.get(policy.lower()),
            "policy": policy,
            "by_epoch": old.get("by_epoch", bool(run.epochs)),
            "milestones": old.get("step"),
            "gamma": old.get("gamma", 0.1),
            "eta_min": old.get("min_lr"),
            "eta_min_ratio": old.get("min_lr_ratio"),
        }
        schedulers.append(decay)
    return schedulers


def is_warmup(scheduler: dict[str, Any]) -> bool:
    rises = scheduler.get("start_factor", 0) < scheduler.get("end_factor", 1)
    is_ramp = type_of(scheduler) in ("LinearLR", "QuadraticWarmupLR")
    return is_ramp and rises and not scheduler.get("begin") and "end" in scheduler


def carry_rates(config: dict[str, Any], run: Run, rate: float | None, left: list[str]) -> dict[str, float]:
    """The keys of our `schedule`. What the config does not ask for is turned off."""
    made: dict[str, float] = {"warmup": 0, "final_lr_ratio": 1}
    old = config.get("lr_config")
    for scheduler in as_list(config.get("param_scheduler")) or (as_schedulers(old, run) if old else []):
        kind, by_epoch = type_of(scheduler), scheduler.get("by_epoch", True)
        name = f"policy {scheduler['policy']}" if "policy" in scheduler else kind
        milestones = as_list(scheduler.get("milestones"))
        if is_warmup(scheduler):
            share = run.share(scheduler["end"], by_epoch)
            made["warmup"] = share or 0
            if share is None:
                amount = f"{scheduler['end']} {'epochs' if by_epoch else 'steps'}"
                left.append(
                    f"the warm-up of {amount}: ours is a share of the run, which takes the annotation file "
                    "to work out; set schedule.warmup, or import again where the config's paths start"
                )
        elif (
            kind == "CosineAnnealingLR"
            and rate
            and (start := run.share(scheduler.get("begin", 0), by_epoch)) is not None
        ):
            made["cosine_from"] = start
            made["final_lr_ratio"] = min(
                scheduler.get("eta_min_ratio") or (scheduler.get("eta_min") or 0) / rate, 1
            )
        elif (
            kind == "MultiStepLR" and milestones and (start := run.share(milestones[0], by_epoch)) is not None
        ):
            taken = [milestone for milestone in milestones if (run.share(milestone, by_epoch) or 0) < 1]
            made["cosine_from"] = start
            made["final_lr_ratio"] = float(f"{min(scheduler.get('gamma', 0.1) ** len(taken), 1):.6g}")
            left.append(
                f"learning rate: {name}; a cosine from its first drop to its last rate takes its place"
            )
        elif (kind, scheduler.get("factor")) != ("ConstantLR", 1):
            left.append(
                f"learning rate: {name}; set schedule.warmup, cosine_from and final_lr_ratio in its place"
            )
    return made
