"""The steps that train for their accuracy, or to compare one way of taking a step with another."""

from __future__ import annotations

import json
import shutil
import statistics
from pathlib import Path
from typing import Any

from measure import MIB

from .machine import BUNDLE, REAL_SET
from .models import MASK_HEAD_FAMILIES, carried_models, family_of
from .report import Row
from .runner import Runner, Skip
from .sizes import Sizes

DEMO_CONFIG = BUNDLE / "configs/demo.json"
FAMILY_STEPS = 700  # as many as the demo takes
START_STEPS = 60
MOST_RPN_LOSS_SHARE = 0.95  # after those, of the first step's
# Around the minutes of training on real data: starting, the self-check and scoring.
REAL_SPARE_SECONDS = 20
LEAST_REAL_SHARE = 0.25  # of those minutes, under which the AP would say little


def synthetic_set(runner: Runner, images: int, instances: int, size: str) -> Path:
    folder = runner.scratch / f"set-{images}-{instances}-{size}"
    if not (folder / "val.json").exists():
        flags = ("--images", images, "--instances", instances, "--size", size, "--force")
        runner.ours("cocoprep", "synth", folder, *flags).check()
    return folder


def work_folder(runner: Runner) -> Path:
    """Of the latest run."""
    return runner.scratch / "run"


def latest_log(runner: Runner) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (work_folder(runner) / "log.jsonl").read_text().splitlines()]


def precision_flags(precision: str) -> tuple[str, ...]:
    return {"default": (), "amp": ("--amp",)}.get(precision, ("--precision", precision))


def train(runner: Runner, row: Row, warm_up_steps: int, *words: object) -> Any:
    """Fills in the row's time and memory, and holds the run to its plans."""
    work = work_folder(runner)
    shutil.rmtree(work, ignore_errors=True)
    found = runner.ours(
        "cocodet", "train", *words, "--device", runner.device, "--work-dir", work, "--json"
    ).json()
    log = latest_log(runner)
    steady = log[min(warm_up_steps, len(log) - 1) :]
    row.steps, row.precision = len(log), found["precision"]
    row.step_seconds = statistics.median(line["seconds"] for line in steady)
    row.positives = statistics.median(line["positives"] for line in steady)
    row.peak_rss_bytes, row.planned_bytes = found["peak_rss_bytes"], found["planned_bytes"]
    row.peak_device_bytes, row.device_bytes = found["peak_device_bytes"], found["device_bytes"]
    if found["device"] != runner.device:
        row.fail(f"ran on {found['device']}")
    if found["peak_rss_bytes"] > found["planned_bytes"]:
        row.fail("host memory is above its plan")
    if found["peak_device_bytes"] > found["device_bytes"]:
        row.fail("device memory is above its plan")
    return found


def train_as_the_demo(runner: Runner, row: Row, sizes: Sizes, *words: object) -> Any:
    length = ("--steps", sizes.demo_steps) if sizes.demo_steps else ()
    return train(runner, row, sizes.warm_up_steps, *words, "--config", DEMO_CONFIG, *length)


def demo_data(runner: Runner, sizes: Sizes) -> tuple[object, ...]:
    folder = synthetic_set(runner, sizes.demo_images, sizes.demo_instances, sizes.demo_size)
    return folder / "train.json", "--val", folder / "val.json"


def take_demo_scores(row: Row, sizes: Sizes, found: dict[str, Any]) -> None:
    take_scores(row, found)
    if sizes.demo_steps:
        row.notes.append(f"only {sizes.demo_steps} steps, so AP is not judged")


def take_scores(row: Row, found: dict[str, Any]) -> None:
    row.box_ap = found["bbox"][0]
    row.mask_ap = found["segm"][0] if found["segm"][0] >= 0 else None  # COCO's -1, for a model without masks


def demo(runner: Runner, row: Row, sizes: Sizes, precision: str) -> None:
    flags = ("--model", carried_models().smallest, *precision_flags(precision))
    found = train_as_the_demo(runner, row, sizes, *demo_data(runner, sizes), *flags)
    take_demo_scores(row, sizes, found)
    if runner.on_gpu and precision not in ("default", found["precision"]):
        row.fail(f"ran in {found['precision']}")
    if found["segm"][0] < sizes.least_mask_ap:
        row.fail(f"mask AP is under {sizes.least_mask_ap}")


def demo_of_family(runner: Runner, row: Row, sizes: Sizes, model: str) -> None:
    """From scratch, by the recipe: the demo's config has the default family's learning rate, and no anchors.
    Families learn at their own rates, so each is held to the AP that its losses imply."""
    flags = ("--model", model, "--amp", "--steps", sizes.demo_steps or FAMILY_STEPS)
    found = train(runner, row, sizes.warm_up_steps, *demo_data(runner, sizes), *flags)
    take_demo_scores(row, sizes, found)
    outcome = found["self_check"]["outcome"]
    if outcome != "passed" and not sizes.demo_steps:
        row.fail(f"its self-check: {outcome}")


def start_of_run(runner: Runner, row: Row, sizes: Sizes, model: str) -> None:
    """A two-stage detector would take minutes to find the demo's objects, so only its RPN is judged. The
    heads' losses may rise at first, as the proposals bring them more positives."""
    config = runner.scratch / "two-stage.json"
    mask_head = sizes.mask_head_settings if family_of(model) in MASK_HEAD_FAMILIES else {}
    config.write_text(json.dumps({"model": sizes.two_stage_settings | mask_head}))
    folder = synthetic_set(runner, sizes.demo_images, sizes.demo_instances, sizes.demo_size)
    flags = ("--model", model, "--config", config, "--amp", "--batch-size", 2)
    train(
        runner,
        row,
        sizes.warm_up_steps,
        folder / "train.json",
        *flags,
        "--steps",
        sizes.demo_steps or START_STEPS,
    )
    losses = [line["loss_rpn_cls"] for line in latest_log(runner)]
    last = statistics.median(losses[len(losses) * 3 // 4 :])
    row.notes.append(f"loss_rpn_cls went from {losses[0]:.2f} to {last:.2f}")
    if not (last < MOST_RPN_LOSS_SHARE * losses[0] or sizes.demo_steps):
        row.fail(f"that is over {MOST_RPN_LOSS_SHARE} of where it began")


def real_split(runner: Runner, split: str, images: int | None) -> Path:
    if images is None:
        return REAL_SET / split
    part = runner.scratch / "real" / split
    for folder in ("images", "masks"):
        (part / folder).mkdir(parents=True)
        for path in sorted((REAL_SET / split / folder).iterdir())[:images]:
            shutil.copy(path, part / folder)
    return part


def real_data(runner: Runner, row: Row, sizes: Sizes) -> None:
    """As a user would: the default model, recipe and precision. The test images choose nothing."""
    if not REAL_SET.exists():
        raise Skip(f"the archive was packed without {REAL_SET.name}")
    minutes = min(sizes.real_minutes, (runner.seconds_left() - REAL_SPARE_SECONDS) / 60)
    if minutes < LEAST_REAL_SHARE * sizes.real_minutes:
        raise Skip("too little time is left")
    train_set, test_set = (real_split(runner, split, sizes.real_images) for split in ("train", "test"))
    train(runner, row, sizes.warm_up_steps, train_set, "--minutes", f"{minutes:.3f}")
    weights = work_folder(runner) / "last.safetensors"
    found = runner.ours("cocodet", "eval", weights, test_set, "--device", runner.device, "--json").json()
    take_scores(row, found)
    row.notes.append(f"{row.steps} steps in {minutes:.2g} minutes")
    if sizes.real_images:
        row.notes.append(f"only {sizes.real_images} images, so AP is not judged")
    if found["segm"][0] < sizes.least_real_mask_ap:
        row.fail(f"mask AP is under {sizes.least_real_mask_ap}")


def small_run(runner: Runner) -> tuple[object, ...]:
    folder = synthetic_set(runner, 5, 20, "256x256")
    (folder / "config.json").write_text('{"pipeline": []}')
    return (
        folder / "train.json",
        "--config",
        folder / "config.json",
        "--model",
        carried_models().smallest,
        "--device",
        runner.device,
    )


def first_step(runner: Runner, *flags: object, ranks: int = 1) -> dict[str, Any]:
    """The run's report, with the line of its log."""
    work = work_folder(runner)
    shutil.rmtree(work, ignore_errors=True)
    words = (*small_run(runner), "--steps", 1, "--work-dir", work, "--json", *flags)
    found = runner.ours(
        "cocodet", "train", *words, under=runner.launcher.mpirun(ranks) if ranks > 1 else ()
    ).json()
    return found | json.loads((work / "log.jsonl").read_text())


def hold_to_the_plain_step(runner: Runner, row: Row, step: dict[str, Any], tolerance: float) -> None:
    plain = first_step(runner, "--batch-size", 2)
    gap = max(abs(step[key] / plain[key] - 1) for key in ("loss_cls", "loss_bbox", "loss_mask", "grad_norm"))
    row.notes.append(f"within {gap:.1e} of the plain step")
    if not gap <= tolerance:
        row.fail(f"that is over {tolerance}")


def two_ranks(runner: Runner, row: Row) -> None:
    if not (BUNDLE / "bin/mpirun").exists():
        raise Skip("the archive was packed without MPI")
    hold_to_the_plain_step(runner, row, first_step(runner, "--batch-size", 1, ranks=2), 5e-3)


def recomputing(runner: Runner, row: Row) -> None:
    plan = runner.ours("cocodet", "plan", *small_run(runner), "--batch-size", 2, "--json").json()
    needs = plan["rungs"][2]
    budget = (
        ("--device-memory", needs["device_bytes"])
        if runner.on_gpu
        else ("--memory-budget", needs["planned_bytes"] + 4 * MIB)
    )
    step = first_step(runner, "--batch-size", 2, *budget)
    if step["rung"] != "recompute all":
        row.fail(f"took the rung '{step['rung']}'")
    hold_to_the_plain_step(runner, row, step, 1e-4)
