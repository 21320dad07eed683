"""Checks and times cocodet on this machine, in under eight minutes, and prints one table last."""

from __future__ import annotations

import argparse
import contextlib
import json
import platform
import re
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path

from . import checks, side_by_side, timing, training
from .machine import Launcher
from .models import TWO_STAGE_FAMILIES, carried_models, family_of, size_of
from .report import FAILED, MISSED, SKIPPED, table
from .runner import Runner, Step
from .sizes import FULL, REHEARSAL, Sizes
from .timing import Case

BUDGET_SECONDS = 460
WEIGHTS = "trained weights"


def checking_steps(sizes: Sizes, quick: bool) -> list[Step]:
    full_size = ["--full-size", "--only", sizes.full_size_groups]
    steps = [
        Step("devices", 3, checks.devices),
        Step("selftest", 40, partial(checks.selftest, flags=["--quick"] * quick)),
    ]
    for precision in ("default", "float32", "bfloat16", "float16"):
        steps.append(Step(f"demo {precision}", 12, partial(training.demo, sizes=sizes, precision=precision)))
    for model in carried_models().smallest_of_other_families:
        if family_of(model) in TWO_STAGE_FAMILIES:
            steps.append(Step(f"start {model}", 8, partial(training.start_of_run, sizes=sizes, model=model)))
        else:
            steps.append(
                Step(f"demo {model}", 15, partial(training.demo_of_family, sizes=sizes, model=model))
            )
    return [
        *steps,
        Step("recomputing", 6, training.recomputing),
        Step("two ranks", 10, training.two_ranks),
        Step("full size", 55, partial(checks.selftest, flags=full_size)),
        Step("memcheck", 45, partial(checks.sanitizer, tool="memcheck")),
    ]


def timing_steps(sizes: Sizes, quick: bool) -> list[Step]:
    small, large = sizes.timed_batches
    few, crowded = sizes.timed_instances[:2]
    sets = [
        [Case(instances, batch, precision) for batch in (small, large) for precision in ("default", "amp")]
        for instances in (few, crowded)
    ]
    others = [Case(few, small, "amp", graph=False), Case(few, large, "float32")]
    others += [Case(instances, small, "amp") for instances in sizes.timed_instances[2:]]
    profiled = [Case(crowded, small), Case(crowded, large), Case(crowded, large, "amp")]
    predicted = ["default", "amp"]
    if quick:  # one of each kind
        sets, others, profiled, predicted = [[Case(few, large, "amp")]], others[:1], profiled[:1], ["default"]
    beside_bare = [case for cases in sets for case in cases if case.amp and case.batch == large]

    def step(name: str, weight: float, action: Callable[..., None], **arguments: object) -> Step:
        return Step(name, weight, partial(action, sizes=sizes, **arguments), needs=WEIGHTS)

    steps = [Step(WEIGHTS, 15, partial(timing.train_weights, sizes=sizes))]
    for cases in sets:
        steps += [step(case.name, 6, timing.time_steps, case=case) for case in cases]
        peers = {"cases": cases, "beside_bare": beside_bare if cases is sets[-1] else []}
        weight = 50 if peers["beside_bare"] else 30
        steps.append(step(f"peer {cases[0].instances}", weight, side_by_side.time_peers, **peers))
    steps += [step(case.name, 6, timing.time_steps, case=case) for case in others]
    steps += [step(f"predict {name}", 10, timing.time_prediction, precision=name) for name in predicted]
    return [*steps, step("profile", 15, timing.profile, cases=profiled)]


def all_steps(sizes: Sizes, quick: bool) -> list[Step]:
    """The most telling come first. Weights are about the seconds that each should take on a GPU."""
    return [
        *checking_steps(sizes, quick),
        *timing_steps(sizes, quick),
        Step("real data", 60, partial(training.real_data, sizes=sizes)),  # it fits itself to what is left
        Step("racecheck", 20, partial(checks.sanitizer, tool="racecheck")),
    ]


def chosen_steps(steps: list[Step], pattern: re.Pattern[str]) -> list[Step]:
    needed = {step.needs for step in steps if pattern.search(step.name)}
    return [step for step in steps if pattern.search(step.name) or step.name in needed]


def device_name(text: str) -> str:
    if not re.fullmatch(r"cpu|cuda:\d+", text):
        raise argparse.ArgumentTypeError("must be cpu or cuda:N")
    return text


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    add = parser.add_argument
    add("output", type=Path, nargs="?", default="results", help="a folder (default: results)")
    add("--device", type=device_name, default="cuda:0", help="cuda:N, or cpu to rehearse (default: cuda:0)")
    add("--quick", action="store_true", help="small sizes, the short self-test and one case of each kind")
    add("--only", type=re.compile, default="", metavar="REGEX", help="take the steps whose names match")
    add("--seconds", type=float, default=BUDGET_SECONDS, help=f"for all steps (default: {BUDGET_SECONDS})")
    add("--carry-system", action="store_true", help="use the archive's glibc even if the machine's would do")
    options = parser.parse_args()
    options.sizes = REHEARSAL if options.quick or options.device == "cpu" else FULL
    options.steps = chosen_steps(all_steps(options.sizes, options.quick), options.only)
    if not options.steps:
        parser.error("--only matches no step")
    return options


def report(runner: Runner, sizes: Sizes, seconds: float, output: Path) -> None:
    rows, launcher = list(runner.rows.values()), runner.launcher
    results = [row.result for row in rows]
    libc = "the archive's" if launcher.carries_system else platform.libc_ver()[1]
    model = carried_models().default
    text = (
        f"{runner.device}; glibc: {libc}; cuDNN: {launcher.cudnn or 'not found'}\n"
        f"'{size_of(model)} 10 b2' is {model} with 10 instances in each {sizes.timed_size} image, "
        "at batch 2. Times are of a step, or of an image in prediction. Memory is peak/plan.\n"
        "The peer is MMDetection: its time omits loading, and its memory the context. "
        "Bare is its network alone, channels last, with autocast.\n\n"
        f"{table(rows)}\n\n"
        f"{results.count(FAILED)} failed, {results.count(MISSED)} missed a target, "
        f"{results.count(SKIPPED)} skipped, of {len(rows)} steps in {seconds:.0f} s\n"
    )
    summary = {
        "device": runner.device,
        "model": model,
        "glibc": libc,
        "cudnn": launcher.cudnn,
        "sizes": asdict(sizes),
        "seconds": seconds,
        "failed": results.count(FAILED),
        "steps": [{key: value for key, value in asdict(row).items() if value is not None} for row in rows],
    }
    (output / "results.json").write_text(json.dumps(summary, indent=1) + "\n")
    (output / "table.txt").write_text(text)
    print(f"\n{text}", end="")


def main() -> bool:
    start, options = time.monotonic(), parse_options()
    options.output.mkdir(parents=True, exist_ok=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it too ends with the table
    with tempfile.TemporaryDirectory() as scratch, open(options.output / "log.txt", "w") as log:
        runner = Runner(options.device, Launcher(options.carry_system), Path(scratch), options.output, log)
        with contextlib.suppress(KeyboardInterrupt):
            runner.take_all(options.steps, start + options.seconds)
    report(runner, options.sizes, time.monotonic() - start, options.output)
    return all(row.result != FAILED for row in runner.rows.values())


if __name__ == "__main__":
    sys.exit(not main())
