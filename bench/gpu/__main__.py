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
from dataclasses import asdict
from functools import partial
from pathlib import Path

from . import checks, training
from .machine import Launcher
from .report import FAILED, MISSED, SKIPPED, table
from .runner import Runner, Step
from .training import Case, Sizes

BUDGET_SECONDS = 460
FULL = Sizes(
    demo_images=40,  # as in scripts/demo.sh
    demo_size="1280x720",
    demo_instances=250,
    demo_steps=None,
    least_mask_ap=0.65,  # the CPU reaches 0.74
    timed_size="640x640",
    timed_instances=(10, 250, 1000),
    timed_batches=(2, 32),
    timed_steps=30,
    warm_up_steps=5,
)
REHEARSAL = Sizes(
    demo_images=5,
    demo_size="256x256",
    demo_instances=20,
    demo_steps=4,
    least_mask_ap=0,
    timed_size="128x128",
    timed_instances=(10, 40),
    timed_batches=(2, 4),
    timed_steps=3,
    warm_up_steps=1,
)


def all_steps(sizes: Sizes, quick: bool) -> list[Step]:
    """The most telling come first. Weights are about the seconds that each should take on a GPU."""
    steps = [
        Step("devices", 5, checks.devices),
        Step("selftest", 40, partial(checks.selftest, quick=quick)),
    ]
    for precision in ("float32", "bfloat16", "float16"):
        steps.append(Step(f"demo {precision}", 20, partial(training.demo, sizes=sizes, precision=precision)))
    steps += [Step("recomputing", 8, training.recomputing), Step("two ranks", 12, training.two_ranks)]
    steps.append(Step("memcheck", 50, partial(checks.sanitizer, tool="memcheck")))
    for instances in sizes.timed_instances[: 1 if quick else None]:
        cases = [Case(instances, batch, amp) for batch in sizes.timed_batches for amp in (False, True)]
        if instances == sizes.timed_instances[0]:
            cases.insert(2, Case(instances, sizes.timed_batches[0], amp=True, graph=False))
        steps += [Step(case.name, 8, partial(training.time_ours, sizes=sizes, case=case)) for case in cases]
        if not quick:
            steps.append(Step(f"peer {instances}", 35, partial(training.time_peer, sizes=sizes, cases=cases)))
    return [*steps, Step("racecheck", 20, partial(checks.sanitizer, tool="racecheck"))]


def device_name(text: str) -> str:
    if not re.fullmatch(r"cpu|cuda:\d+", text):
        raise argparse.ArgumentTypeError("must be cpu or cuda:N")
    return text


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    add = parser.add_argument
    add("output", type=Path, nargs="?", default="results", help="a folder (default: results)")
    add("--device", type=device_name, default="cuda:0", help="cuda:N, or cpu to rehearse (default: cuda:0)")
    add("--quick", action="store_true", help="small sizes, the short self-test and no peer")
    add("--only", type=re.compile, default="", metavar="REGEX", help="take the steps whose names match")
    add("--seconds", type=float, default=BUDGET_SECONDS, help=f"for all steps (default: {BUDGET_SECONDS})")
    add("--carry-system", action="store_true", help="use the archive's glibc even if the machine's would do")
    options = parser.parse_args()
    options.sizes = REHEARSAL if options.quick or options.device == "cpu" else FULL
    options.steps = [
        step for step in all_steps(options.sizes, options.quick) if options.only.search(step.name)
    ]
    if not options.steps:
        parser.error("--only matches no step")
    return options


def report(runner: Runner, sizes: Sizes, seconds: float, output: Path) -> None:
    rows, launcher = list(runner.rows.values()), runner.launcher
    results = [row.result for row in rows]
    libc = "the archive's" if launcher.carries_system else platform.libc_ver()[1]
    text = (
        f"{runner.device}; glibc: {libc}; cuDNN: {launcher.cudnn or 'not found'}\n"
        f"'tiny 10 b2' is 10 instances in each {sizes.timed_size} image, at batch 2. Memory is peak/plan.\n"
        "The peer is MMDetection: its time omits loading, its memory the context; its float32 is TF32.\n\n"
        f"{table(rows)}\n\n"
        f"{results.count(FAILED)} failed, {results.count(MISSED)} missed a target, "
        f"{results.count(SKIPPED)} skipped, of {len(rows)} steps in {seconds:.0f} s\n"
    )
    summary = {
        "device": runner.device,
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
        runner = Runner(options.device, Launcher(options.carry_system), Path(scratch), log)
        with contextlib.suppress(KeyboardInterrupt):
            runner.take_all(options.steps, start + options.seconds)
    report(runner, options.sizes, time.monotonic() - start, options.output)
    return all(row.result != FAILED for row in runner.rows.values())


if __name__ == "__main__":
    sys.exit(not main())
