"""The steps that train: the demo for its accuracy, and tiny for its speed and memory."""

from __future__ import annotations

import json
import os
import shutil
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from measure import MIB

from .machine import BUNDLE
from .report import Row
from .runner import Failure, Runner, Skip

TARGET_RATIOS = {10: 2, 250: 5}
TARGET_BATCH, TARGET_DEVICE_BYTES = 2, 1024 * MIB
# At 1,000 instances the dense masks of one image take 400 MB, so the peer's batches repeat these.
PEER_IMAGES = 2
PEER_TIMED_SHARE = 0.25  # of its limit; the rest is for starting, and for each case's first and last step


@dataclass(frozen=True)
class Sizes:
    demo_images: int
    demo_size: str
    demo_instances: int
    demo_steps: int | None  # None for the config's own
    least_mask_ap: float
    timed_size: str
    timed_instances: tuple[int, ...]
    timed_batches: tuple[int, ...]
    timed_steps: int
    warm_up_steps: int


@dataclass(frozen=True)
class Case:
    instances: int
    batch: int
    amp: bool = False
    graph: bool = True

    @property
    def name(self) -> str:
        precision = "amp" if self.amp else "float32"
        return f"tiny {self.instances} b{self.batch} {precision}{'' if self.graph else ' no-graph'}"


def synthetic_set(runner: Runner, images: int, instances: int, size: str) -> Path:
    folder = runner.scratch / f"set-{images}-{instances}-{size}"
    if not (folder / "val.json").exists():
        flags = ("--images", images, "--instances", instances, "--size", size, "--force")
        runner.ours("cocoprep", "synth", folder, *flags).check()
    return folder


def timed_set(runner: Runner, sizes: Sizes, instances: int) -> tuple[object, ...]:
    """The words that name the images, untransformed."""
    folder = synthetic_set(runner, 2 * max(sizes.timed_batches), instances, sizes.timed_size)
    (folder / "config.json").write_text('{"pipeline": []}')
    return folder / "train.json", "--config", folder / "config.json"


def train(runner: Runner, row: Row, warm_up_steps: int, *words: object) -> Any:
    """Fills in the row's time and memory, and holds the run to its plans."""
    work = runner.scratch / "run"
    shutil.rmtree(work, ignore_errors=True)
    found = runner.ours(
        "cocodet", "train", *words, "--device", runner.device, "--work-dir", work, "--json"
    ).json()
    log = [json.loads(line) for line in (work / "log.jsonl").read_text().splitlines()]
    row.step_seconds = statistics.median(line["seconds"] for line in log[warm_up_steps:])
    row.peak_rss_bytes, row.planned_bytes = found["peak_rss_bytes"], found["planned_bytes"]
    row.peak_device_bytes, row.device_bytes = found["peak_device_bytes"], found["device_bytes"]
    if found["device"] != runner.device:
        row.fail(f"ran on {found['device']}")
    if found["peak_rss_bytes"] > found["planned_bytes"]:
        row.fail("host memory is above its plan")
    if found["peak_device_bytes"] > found["device_bytes"]:
        row.fail("device memory is above its plan")
    return found


def demo(runner: Runner, row: Row, sizes: Sizes, precision: str) -> None:
    folder = synthetic_set(runner, sizes.demo_images, sizes.demo_instances, sizes.demo_size)
    data = (folder / "train.json", "--val", folder / "val.json", "--config", BUNDLE / "configs/demo.json")
    length = ("--steps", sizes.demo_steps) if sizes.demo_steps else ()
    model = ("--model", "rtmdet-ins-nano", "--precision", precision)
    found = train(runner, row, sizes.warm_up_steps, *data, *model, *length)
    row.mask_ap = found["segm"][0]
    if runner.on_gpu and found["precision"] != precision:
        row.fail(f"ran in {found['precision']}")
    if found["segm"][0] < sizes.least_mask_ap:
        row.fail(f"mask AP is under {sizes.least_mask_ap}")
    if sizes.demo_steps:
        row.notes.append(f"only {sizes.demo_steps} steps, so AP is not judged")


def small_run(runner: Runner) -> tuple[object, ...]:
    folder = synthetic_set(runner, 5, 20, "256x256")
    (folder / "config.json").write_text('{"pipeline": []}')
    return (
        folder / "train.json",
        "--config",
        folder / "config.json",
        "--model",
        "nano",
        "--device",
        runner.device,
    )


def first_step(runner: Runner, *flags: object, ranks: int = 1) -> dict[str, Any]:
    """The run's report, with the line of its log."""
    work = runner.scratch / "run"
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


def time_ours(runner: Runner, row: Row, sizes: Sizes, case: Case) -> None:
    flags = ["--model", "rtmdet-ins-tiny", "--batch-size", case.batch, "--steps", sizes.timed_steps]
    flags += ["--amp"] * case.amp + ["--no-graph"] * (not case.graph)
    found = train(runner, row, sizes.warm_up_steps, *timed_set(runner, sizes, case.instances), *flags)
    if case.amp:
        row.notes.append(found["precision"])
    if runner.on_gpu and case.graph:
        row.target_ratio = TARGET_RATIOS.get(case.instances)
    if case.batch == TARGET_BATCH and found["device_bytes"] > TARGET_DEVICE_BYTES:
        row.miss(f"the plan is above {TARGET_DEVICE_BYTES // MIB} MiB")


def compare(row: Row, peer: dict[str, Any]) -> None:
    if "note" in peer:
        row.notes.append(f"peer: {peer['note']}")
    row.peer_step_seconds, row.peer_device_bytes = peer.get("seconds"), peer.get("device_bytes")
    if row.step_seconds and row.peer_step_seconds:
        row.ratio = row.peer_step_seconds / row.step_seconds
        if row.target_ratio and row.ratio < row.target_ratio:
            row.miss("the ratio is under its target")


def time_peer(runner: Runner, row: Row, sizes: Sizes, cases: list[Case]) -> None:
    """One process takes all the cases of one set, as it is slow to start."""
    if not (BUNDLE / "peer").exists():
        raise Skip("the archive was packed without it")
    batch = runner.scratch / "batch.safetensors"
    data = timed_set(runner, sizes, cases[0].instances)
    runner.ours("cocoprep", "dump", *data, "--batch-size", PEER_IMAGES, "-o", batch).check()
    request = {
        "file": str(batch),
        "device": runner.device,
        "cases": list(dict.fromkeys((case.batch, case.amp) for case in cases)),
        "steps": sizes.timed_steps,
        "warm_up_steps": sizes.warm_up_steps,
        "seconds_per_case": runner.seconds_left() * PEER_TIMED_SHARE / len(cases),
    }
    # Huge pages speed up its copies of the masks, as in scripts/peer-python.
    environment = os.environ | {"THP_MEM_ALLOC_ENABLE": "1", "PYTHONWARNINGS": "ignore"}
    environment.setdefault("USER", "peer")  # it asks, and a container's user may have no name
    outcome = runner.command(sys.executable, "-m", "gpu.peer", json.dumps(request), environment=environment)
    results = [json.loads(line) for line in outcome.output.splitlines()]
    row.notes += [result["versions"] for result in results[:1]]
    for result in results:
        for case in cases:
            if (case.batch, case.amp) == (result["batch"], result["amp"]) and case.name in runner.rows:
                compare(runner.rows[case.name], result)
    if errors := [result["error"] for result in results if "error" in result]:
        raise Failure(errors[0])
    if outcome.status is None and results:
        raise Skip(f"time ran out after {len(results)} cases")
    outcome.check()
