"""A made-up slide of 50,000 by 50,000 pixels with 200,000 objects, which make_slide.py describes."""

import json
import shutil
from functools import partial
from pathlib import Path
from typing import Any

from measure import MIB, PEER_PYTHON, ROOT, WORK, Figures, medians, ours, run

FOLDER = WORK / "slide"


def labels(name: str) -> Path:
    if not (FOLDER / "slide.json").exists():
        run(PEER_PYTHON, ROOT / "bench" / "make_slide.py", FOLDER, 50_000, 200_000)
    return FOLDER / f"{name}.json"


def show(what: str, found: Figures) -> None:
    plan = f" of {found['planned_bytes'] / MIB:.0f} planned" if "planned_bytes" in found else ""
    print(f"{what}: {found['seconds']:.0f} s, {found['peak_rss_bytes'] / MIB:.0f} MiB{plan}", flush=True)


def crops(name: str, scale: float) -> Figures:
    crop = {"type": "RandomCrop", "crop_size": [640, 640], "allow_negative_crop": True}
    config = FOLDER / "crop.json"
    path = labels(name)
    config.write_text(json.dumps([{"type": "Resize", "scale_factor": scale}, crop]))
    return ours("cocoprep", "bench", path, "--config", config, "--no-cache", "--samples", 500, cores=1)


def loading() -> None:
    checked = ours("cocoprep", "check", labels("slide"))
    show(f"check, {checked['instances']} instances", checked)
    runs = {name: partial(crops, name, 1) for name in ("slide", "small", "jpeg")}
    found = medians(5, **runs, shrunk=partial(crops, "slide", 0.25))
    show("bench", found["slide"])
    for name, figures in found.items():
        rate = figures["samples_per_second"]
        ratio = rate / found["slide"]["samples_per_second"]
        print(f"{name}: {rate:.0f} crops a second, {ratio:.2f} times the slide's")
    flags = ("-o", FOLDER / "built", "--force", "--tile", "1024x1024", "--memory-budget", "256M")
    built = ours("cocoprep", "build", labels("slide"), *flags)
    show(f"build, {built['whole_instances']} instances whole in {built['images']} tiles", built)
    shutil.rmtree(FOLDER / "built")


def predict(what: str, *words: object) -> None:
    found = ours("cocodet", "predict", *words)
    show(f"predict on {what}, {found['detections']} detections and {found['objects']} objects", found)
    print((WORK / "log.txt").read_text().partition("in at most")[2].partition("\n")[0], "planned")


def write_every_output(weights: Path) -> None:
    folder = FOLDER / "outputs"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    flags = ["--table", folder / "table.csv"]
    for name in ("labels", "geojson", "rois", "yolo", "dota"):
        flags += [f"--{name}", folder / name]
    predict("the part, with every output but pictures", weights, labels("part"), *flags)
    predict("the part, with pictures", weights, labels("part"), "--draw", folder / "pictures")


def model() -> None:
    shutil.rmtree(FOLDER / "run", ignore_errors=True)
    flags = ("--model", "nano", "--steps", 300, "--work-dir", FOLDER / "run")
    show("train", ours("cocodet", "train", labels("slide"), *flags))
    weights = FOLDER / "run" / "last.safetensors"
    write_every_output(weights)
    for name in ("part", "slide"):
        predict(f"the {name}", weights, labels(name), "-o", FOLDER / "results.json")
        scores: Any = ours("cocoprep", "eval", labels(name), FOLDER / "results.json", "--max-dets", 300_000)
        show(f"eval, box AP {scores['bbox'][0]:.3f} and mask AP {scores['segm'][0]:.3f}", scores)
