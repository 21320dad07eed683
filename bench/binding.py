"""The Python package beside the C loader, and MMDetection with and without it."""

from functools import partial

from loader import CONFIG
from measure import MIB, SHARED_DATA, WORK, crowded_set, medians, ours, peer


def iteration() -> None:
    path = crowded_set()
    for cache, flags, samples in (("cold", ["--no-cache"], 600), ("warm", ["--warm-up", "100"], 1500)):
        words = ("bench", path, "--config", CONFIG, "--mask-stride", 4, "--samples", samples, *flags)
        found = medians(
            3,
            c=partial(ours, "cocoprep", *words, cores=1),
            python=partial(peer, "python_loader", path, CONFIG, samples, cache, cores=1),
        )
        c, python = (figures["samples_per_second"] for figures in found.values())
        print(f"{cache} cache: C {c:.0f} samples/s, Python {python:.0f} ({python / c:.0%})")


def balance() -> None:
    (WORK / "config.json").write_text("[]")
    for path in (SHARED_DATA / "coco/val.json", SHARED_DATA / "nuclei/train.json"):
        for batch in (2, 4):
            found = peer("rank_gap", path, WORK / "config.json", batch)
            print(
                f"{path.parent.name:7} batch {batch}: {found['mean']:.0f} instances a rank, "
                f"gap {found['plain']:.0f}, balanced {found['balanced']:.0f}"
            )


def head() -> None:
    """The stock head's figures for the same steps are those of `steps`."""
    for instances in (10, 250, 1000):
        found = peer("train", crowded_set(instances, 8, "640x640"), 3, "bounded", cores=2)
        print(f"{instances:5} {found['seconds']:6.2f} s {found['peak_rss_bytes'] / MIB:6.0f} MiB")


def runner() -> None:
    for setup in ("stock", "loop", "head"):
        found = peer("runner", crowded_set(), setup, 6, cores=2)
        wait, step, peak = found["wait_seconds"], found["seconds"], found["peak_rss_bytes"] / MIB
        print(f"{setup:6} {wait:6.3f} s of loading in a step of {step:5.2f} s, {peak:6.0f} MiB")
