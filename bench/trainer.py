"""cocodet beside MMDetection, and `cocoprep eval` beside COCOeval."""

import json
import os
import shutil
import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

from measure import MIB, ROOT, WORK, Figures, crowded_set, keep, medians, ours, peer

RUN = WORK / "run"
FIGURES = ("loss_cls", "loss_bbox", "loss_mask", "grad_norm")


def our_steps(path: Path, config: object, *more: object, model: str = "tiny") -> Figures:
    (WORK / "config.json").write_text(json.dumps(config))
    shutil.rmtree(RUN, ignore_errors=True)
    flags = ("--model", model, "--config", WORK / "config.json", "--batch-size", 2, "--steps", 4)
    found = ours("cocodet", "train", path, "--work-dir", RUN, *flags, *more, cores=2)
    log = [json.loads(line) for line in (RUN / "log.jsonl").read_text().splitlines()]
    first = {key: log[0][key] for key in FIGURES if key in log[0]}
    return found | first | {"seconds": statistics.median(line["seconds"] for line in log[1:])}


def steps() -> None:
    by_instances = {}
    for instances in (10, 250, 1000):
        path = crowded_set(instances, 8, "640x640")
        found = by_instances[instances] = medians(
            1 if instances == 1000 else 3,
            theirs=partial(peer, "train", path, 3, cores=2),
            ours=partial(our_steps, path, []),
        )
        for name, figures in found.items():
            seconds, peak = figures["seconds"], figures["peak_rss_bytes"] / MIB
            ratio = found["theirs"]["seconds"] / seconds
            print(f"{instances:5} {name:7} {seconds:6.2f} s {ratio:5.1f}x {peak:6.0f} MiB")
        print(f"      planned {found['ours']['planned_bytes'] / MIB:22.0f} MiB")
    keep("steps", by_instances)


def ladder() -> None:
    step = partial(our_steps, crowded_set(250, 8, "640x640"), [], "--memory-budget")
    found = medians(3, **{budget: partial(step, budget) for budget in ("2G", "500M", "360M", "300M")})
    for budget, figures in found.items():
        gap = max(abs(figures[key] / found["2G"][key] - 1) for key in FIGURES)
        peak, planned = figures["peak_rss_bytes"] / MIB, figures["planned_bytes"] / MIB
        seconds = figures["seconds"]
        ratio = seconds / found["2G"]["seconds"]
        print(f"{budget:5} {seconds:5.2f} s {ratio:5.2f}x {peak:4.0f} of {planned:.0f} MiB, gap {gap:.1e}")


def crowded_weights() -> Path:
    """Briefly trained, so that scores and masks are those of a working model, in MMDetection too."""
    folder, config = WORK / "crowded-run", WORK / "whole-masks.json"
    if not (folder / "last.safetensors").exists():
        config.write_text(json.dumps({"mask_loss": "whole"}))
        ours("cocodet", "train", crowded_set(), "--config", config, "--steps", 300, "--work-dir", folder)
    return folder / "last.safetensors"


def step_seconds(*flags: object) -> Figures:
    """The mean over a run's steps, but for the two that first touch its memory."""
    shutil.rmtree(RUN, ignore_errors=True)
    ours("cocodet", "train", *flags, "--work-dir", RUN, cores=2)
    log = [json.loads(line) for line in (RUN / "log.jsonl").read_text().splitlines()][2:]
    return {key: statistics.mean(line[key] for line in log) for key in ("seconds", "positives")}


def crowds() -> None:
    """Trained weights, since they ask for several times the positives of random ones."""
    flags = ("--load-from", crowded_weights(), "--lr", 0, "--batch-size", 2, "--steps", 8, "--config")
    for loss in ("whole", "window"):
        config = WORK / "config.json"
        config.write_text(json.dumps({"pipeline": [], "mask_loss": loss, "schedule": {"calibrate": False}}))
        runs = {
            str(n): partial(step_seconds, crowded_set(n, 8, "640x640"), *flags, config) for n in (10, 1000)
        }
        found = medians(3, **runs)
        for instances, figures in found.items():
            ratio = figures["seconds"] / found["10"]["seconds"]
            positives, seconds = figures["positives"], figures["seconds"]
            print(f"{loss:7}{instances:>5} {positives:6.0f} positives {seconds:5.2f} s {ratio:4.2f}x")


def busy_machine() -> None:
    """The demo's steps, which are short and so have the most barriers in a second."""
    flags = (
        crowded_set(250, 12),
        "--model",
        "nano",
        "--config",
        ROOT / "configs" / "demo.json",
        "--steps",
        40,
    )
    runs = {
        name: partial(step_seconds, *flags, "--threads", count) for name, count in (("one", 1), ("two", 2))
    }
    found = {"idle": medians(3, **runs)}
    core = str(sorted(os.sched_getaffinity(0))[0])
    with subprocess.Popen(["taskset", "-c", core, sys.executable, "-c", "while True: pass"]) as other:
        try:
            found["one core busy"] = medians(3, **runs)
        finally:
            other.kill()
    for name, figures in found.items():
        one, two = figures["one"]["seconds"], figures["two"]["seconds"]
        print(f"{name:14} one thread {one:.3f} s, two {two:.3f} s, {two / one:.2f}x")


def prediction() -> None:
    """Both take images whole, and leave masks uncropped."""
    weights, path, images = crowded_weights(), crowded_set(250, 12), 12
    test = {"tile_size": 0, "max_per_img": 100, "crop_masks": False, "center_masks": False}
    (WORK / "config.json").write_text(json.dumps({"val_pipeline": [], "test": test}))
    flags = ("-o", WORK / "results.json", "--config", WORK / "config.json")
    found = medians(
        3,
        theirs=partial(peer, "predict", path, weights, 3, cores=2),
        ours=partial(ours, "cocodet", "predict", weights, path, *flags, cores=2),
    )
    found["ours"]["seconds"] /= images
    found["ours"]["detections"] /= images
    for name, figures in found.items():
        seconds, peak = figures["seconds"], figures["peak_rss_bytes"] / MIB
        ratio = found["theirs"]["seconds"] / seconds
        print(f"{name:7} {figures['detections']:.0f} masks {seconds:5.2f} s {ratio:4.1f}x {peak:5.0f} MiB")


def tiles() -> None:
    weights, large = crowded_weights(), crowded_set(5000, 1, "6240x4160")
    found = ours("cocodet", "predict", weights, large, "-o", WORK / "results.json")
    scores: Any = ours("cocoprep", "eval", large, WORK / "results.json", "--max-dets", 6300)
    peak = found["peak_rss_bytes"] / MIB
    print(f"6240x4160: {found['seconds']:.0f} s, {peak:.0f} MiB, mask AP {scores['segm'][0]:.3f}")
    for name, flags in (("whole", ("--tile", 0)), ("tiled", ())):
        scores = ours("cocodet", "eval", weights, crowded_set(250, 12), *flags)
        print(f"{name}: box AP {scores['bbox'][0]:.3f}, mask AP {scores['segm'][0]:.3f}")


def untiled_growth() -> None:
    """Ten times the instances, as crowded as before, in one window."""
    flags = ("--tile", 0, "--score-thr", 0.01, "-o", WORK / "results.json", "--max-dets")
    runs = {
        size: partial(
            ours, "cocodet", "predict", crowded_weights(), crowded_set(n, 1, size), *flags, 4 * n, cores=1
        )
        for n, size in ((1000, "1280x720"), (10000, "4048x2277"))
    }
    small, large = medians(3, **runs).values()
    before, after = small["cpu_seconds"], large["cpu_seconds"]
    print(f"{small['detections']:.0f} -> {large['detections']:.0f} detections", end=", ")
    print(f"{before:.2f} -> {after:.2f} CPU seconds, {after / before:.1f}x")


def evaluation() -> None:
    path, results = crowded_set(), WORK / "jittered.json"
    if not results.exists():
        peer("write_results", path, results)
    theirs = peer("evaluate", path, results, 300, cores=1)["seconds"]
    own = ours("cocoprep", "eval", path, results, "--max-dets", 300, cores=1)["seconds"]
    print(f"COCOeval {theirs:.1f} s, cocoprep {own:.2f} s, {theirs / own:.0f}x")
