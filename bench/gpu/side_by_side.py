"""The step that times the peers in `peer.py`, and compares our rows with them."""

from __future__ import annotations

import importlib.util
import json
import os
import sys
from typing import Any

from . import peer
from .machine import BUNDLE
from .models import carried_models, family_of, size_of
from .report import Row
from .runner import Failure, Outcome, Runner, Skip
from .sizes import Sizes
from .timing import TIMED_RATE, Case, timed_set, trained_weights

PEER_FAMILY = "rtmdet-ins"
# The dense masks of one crowded image take 100 MB, so the peer's batches repeat these.
PEER_IMAGES = 2
PEER_TIMED_SHARE = 0.25  # of its limit; the rest is for starting, and for each case's first and last step


def run_peers(runner: Runner, sizes: Sizes, instances: int, cases: list[peer.Case]) -> Outcome:
    model = carried_models().default
    if not (BUNDLE / "peer").exists():
        raise Skip("the archive was packed without it")
    if family_of(model) != PEER_FAMILY:
        raise Skip(f"it has no {model}")
    if not runner.on_gpu and not importlib.util.find_spec("torch"):
        raise Skip("PyTorch is not installed")
    batch = runner.scratch / "batch.safetensors"
    data = timed_set(runner, sizes, instances)
    runner.ours("cocoprep", "dump", *data, "--batch-size", PEER_IMAGES, "-o", batch).check()
    request = {
        "file": str(batch),
        "size": size_of(model),
        "weights": str(trained_weights(runner)),
        "rate": TIMED_RATE,
        "device": runner.device,
        "cases": cases,
        "steps": sizes.timed_steps,
        "warm_up_steps": sizes.warm_up_steps,
        "seconds_per_case": runner.seconds_left() * PEER_TIMED_SHARE / len(cases),
    }
    # Huge pages speed up its copies of the masks, as in scripts/peer-python.
    environment = os.environ | {"THP_MEM_ALLOC_ENABLE": "1", "PYTHONWARNINGS": "ignore"}
    environment.setdefault("USER", "peer")  # it asks, and a container's user may have no name
    return runner.command(sys.executable, "-m", "gpu.peer", json.dumps(request), environment=environment)


def our_rows(runner: Runner, cases: list[Case], result: dict[str, Any]) -> list[Row]:
    alike = [case for case in cases if (case.batch, case.amp) == (result["batch"], result["amp"])]
    return [runner.rows[case.name] for case in alike if case.name in runner.rows]


def compare_with_mmdetection(row: Row, theirs: dict[str, Any]) -> None:
    if "note" in theirs:
        row.notes.append(f"peer: {theirs['note']}")
    row.peer_step_seconds, row.peer_device_bytes = theirs.get("seconds"), theirs.get("device_bytes")
    if row.step_seconds and row.peer_step_seconds:
        row.ratio = ratio = row.peer_step_seconds / row.step_seconds
        if row.target_ratio and ratio < row.target_ratio:
            row.miss("the ratio is under its target")


def compare_with_bare_network(row: Row, bare: dict[str, Any], judged: bool) -> None:
    if "note" in bare:
        row.notes.append(f"bare network: {bare['note']}")
    row.bare_step_seconds = bare.get("seconds")
    if judged and row.step_seconds and row.bare_step_seconds and row.step_seconds > row.bare_step_seconds:
        row.miss("slower than the bare network")


def time_peers(runner: Runner, row: Row, sizes: Sizes, cases: list[Case], beside_bare: list[Case]) -> None:
    """One process takes them all, as it is slow to start. MMDetection is compared with the cases of one set.
    The bare network's time does not follow the instances, so it serves cases of any set."""
    wanted = [peer.Case(case.batch, case.amp, bare=True) for case in beside_bare]
    wanted += [peer.Case(case.batch, case.amp, bare=False) for case in cases]
    outcome = run_peers(runner, sizes, cases[0].instances, list(dict.fromkeys(wanted)))
    results = [json.loads(line) for line in outcome.output.splitlines()]
    row.notes += [result["versions"] for result in results[:1]]
    for result in results:
        if result["bare"]:
            for ours in our_rows(runner, beside_bare, result):
                compare_with_bare_network(ours, result, judged=runner.on_gpu)
        else:
            for ours in our_rows(runner, cases, result):
                compare_with_mmdetection(ours, result)
    if errors := [result["error"] for result in results if "error" in result]:
        raise Failure(errors[0])
    if outcome.status is None and results:
        raise Skip(f"time ran out after {len(results)} cases")
    outcome.check()
