"""Draws the README's two plots from what `speed` and `steps` measured. Usage: plots.py FIGURES DOCS"""

import json
import sys
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

OURS, THEIRS = "#2a78d6", "#8a8f98"
LOADERS = {
    "torchvision": "torchvision v2",
    "albumentations": "Albumentations",
    "mmdetection": "MMDetection",
    "ultralytics": "Ultralytics, without mosaic",
    "dali": "DALI, CPU, no masks drawn",
    "dali_fused": "DALI, decoding the crop only",
    "libjpeg": "libjpeg-turbo, decoding alone",
    "packed": "cocoprep",
    "packed_cache_dir": "cocoprep, cache on disk",
    "packed_warm_cache": "cocoprep, cache in memory",
}


def new_axes(title: str) -> Any:
    figure, axes = plt.subplots(figsize=(5, 3.1), layout="constrained")
    figure.suptitle(title, fontsize=10.5, fontweight="bold")
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def save(path: Path) -> None:
    plt.savefig(path, metadata={"Date": None, "Creator": None})


def draw_memory(steps: dict[str, Any], path: Path) -> None:
    axes = new_axes("Peak memory in training, GiB")
    counts = [int(count) for count in steps]
    for side, name, color in (("theirs", "MMDetection", THEIRS), ("ours", "cocodet", OURS)):
        peaks = [found[side]["peak_rss_bytes"] / 2**30 for found in steps.values()]
        axes.plot(counts, peaks, "o-", color=color, label=name)
        for point in zip(counts, peaks):
            axes.annotate(f"{point[1]:.2f}", point, (0, 6), textcoords="offset points", ha="center")
    axes.margins(x=0.07, y=0.12)
    axes.set(xlabel="instances an image (RTMDet-Ins-tiny, two 640×640 images)", xticks=counts, ylim=(0, None))
    axes.legend(frameon=False)
    save(path)


def draw_loaders(speed: dict[str, Any], path: Path) -> None:
    axes = new_axes("Samples a second, one core, 250 instances an image")
    rates = [speed[name]["samples_per_second"] for name in LOADERS]
    bars = axes.barh(
        list(LOADERS.values()), rates, color=[OURS if "packed" in name else THEIRS for name in LOADERS]
    )
    axes.bar_label(bars, [f"{rate:.{rate < 20:d}f}" for rate in rates], padding=3)
    axes.margins(x=0.12)
    save(path)


if __name__ == "__main__":
    figures, docs = map(Path, sys.argv[1:])
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "cocoprep", "font.size": 9})
    for draw, benchmark, plot in (
        (draw_memory, "steps", "memory.svg"),
        (draw_loaders, "speed", "loaders.svg"),
    ):
        if (path := figures / f"{benchmark}.json").exists():
            draw(json.loads(path.read_text()), docs / plot)
        else:
            print(f"{plot} is left as it is, since `{benchmark}` has not been run")
