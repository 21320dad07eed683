"""The loader beside others, and opening a large file beside pycocotools."""

import json
import shutil
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from measure import (
    BUILD,
    MIB,
    ROOT,
    SHARED_DATA,
    WORK,
    Figures,
    crowded_set,
    keep,
    medians,
    other_peer,
    ours,
    peer,
    released_tool,
    run,
)

CONFIG = ROOT / "configs" / "crop.json"
MIXING_CONFIG = ROOT / "configs" / "mosaic-mixup.json"


def print_rates(found: dict[str, Figures]) -> None:
    for name, figures in found.items():
        rate = figures["samples_per_second"]
        ratio = rate / found["mmdetection"]["samples_per_second"]
        peak, cores = figures["peak_rss_bytes"] / MIB, figures["cpu_seconds"] / figures["seconds"]
        print(f"{name:20} {rate:6.1f} samples/s {ratio:6.1f}x {peak:6.0f} MiB {cores:5.2f} cores busy")


def compare_loaders(
    path: Path, mmdet_samples: int, slow_samples: int, **more: "partial[Figures]"
) -> dict[str, Figures]:
    """The peers that transform full-size bitmaps are far behind, so they get one short run."""
    bench = partial(ours, "cocoprep", "bench", path, "--config", CONFIG, "--samples", 600, "--mask-stride", 4)
    found = medians(
        3,
        mmdetection=partial(peer, "load", path, CONFIG, mmdet_samples, 2, cores=1),
        dali=partial(other_peer, "dali", path, 120, cores=1),
        dali_fused=partial(other_peer, "dali", path, 200, "fused", cores=1),
        packed=partial(bench, "--no-cache", cores=1),
        **more,
    )
    for name in ("albumentations", "torchvision"):
        found[name] = other_peer(name, path, slow_samples, cores=1)
    print_rates(found)
    return found


def speed() -> None:
    path = crowded_set()
    bench = partial(ours, "cocoprep", "bench", path, "--config", CONFIG, "--samples", 600)
    warm = partial(
        ours,
        "cocoprep",
        "bench",
        path,
        "--config",
        CONFIG,
        "--samples",
        3000,
        "--warm-up",
        200,
        "--mask-stride",
        4,
    )
    yolo = WORK / "crowded-yolo"
    ours("cocoprep", "convert", path, "-o", yolo, "--to", "yolo", "--force")
    found = compare_loaders(
        path,
        40,
        4,
        libjpeg=partial(run, BUILD / "bench-decode", 3, *(path.parent / "images").iterdir(), cores=1),
        packed_two_threads=partial(bench, "--no-cache", "--mask-stride", 4, cores=2),
        dense=partial(bench, "--no-cache", "--mask-format", "dense", cores=1),
        packed_warm_cache=partial(warm, cores=1),
        packed_cache_dir=partial(warm, "--cache-dir", WORK / "cache", "--memory-budget", "64M", cores=1),
        cache_dir_alone=partial(warm, "--cache-dir", WORK / "cache", "--no-cache", cores=1),
        ultralytics=partial(other_peer, "ultralytics", yolo / "data.yaml", 40, 0, cores=1),
        ultralytics_mosaic=partial(other_peer, "ultralytics", yolo / "data.yaml", 30, 1, cores=1),
    )
    shutil.rmtree(WORK / "cache")
    keep("speed", found)


def real_sets() -> None:
    for name, samples in (("coco/val.json", 40), ("nuclei/train.json", 8)):
        print(name)
        compare_loaders(SHARED_DATA / name, samples, samples)


def png() -> None:
    """The nuclei without a cache, beside the first release, which left all of a PNG to libpng."""
    flags = (SHARED_DATA / "nuclei/train.json", "--config", CONFIG, "--mask-stride", 4, "--samples", 600)
    tools = {"d3fedce": released_tool("d3fedce"), "now": BUILD / "cocoprep"}
    found = medians(
        3,
        **{
            name: partial(run, tool, "bench", *flags, "--no-cache", "--json", cores=1)
            for name, tool in tools.items()
        },
    )
    for name, figures in found.items():
        ratio = found["d3fedce"]["cpu_seconds"] / figures["cpu_seconds"]
        peak = figures["peak_rss_bytes"] / MIB
        print(f"{name:8} {figures['cpu_seconds']:5.2f} CPU s {ratio:5.2f}x {peak:4.0f} MiB")


def threads() -> None:
    """What would cap a larger machine: work that grows with the threads, and time under a lock."""
    held = WORK / "held.txt"
    timed = (
        "env",
        f"LD_PRELOAD={BUILD / 'bench-lock-time.so'}",
        f"LOCK_TIME={held}",
        BUILD / "cocoprep",
        "bench",
    )
    for cache in (["--no-cache"], []):
        for count in (1, 32):
            flags = ("--config", CONFIG, "--mask-stride", 4, "--samples", 1500, "--threads", count, *cache)
            found = run(*timed, crowded_set(), *flags, "--json")
            share = float(held.read_text()) / found["cpu_seconds"]
            print(
                f"{count:2} threads {' '.join(cache):10}: {found['cpu_seconds']:.2f} CPU s, "
                f"{share:.2%} of it under a lock, {found['prefetch']} batches in flight"
            )


def mixing() -> None:
    """RTMDet's first stage. MMDetection's own caches are on, and full before the clock starts."""
    path = crowded_set()
    bench = partial(ours, "cocoprep", "bench", path, "--config", MIXING_CONFIG, "--mask-stride", 4, cores=1)
    found = medians(
        3,
        mmdetection=partial(peer, "load", path, MIXING_CONFIG, 60, 20, cores=1),
        packed_warm_cache=partial(bench, "--warm-up", 100, "--samples", 800),
        packed=partial(bench, "--no-cache", "--samples", 400),
    )
    print_rates(found)


def budget() -> None:
    found = ours(
        "cocoprep",
        "bench",
        crowded_set(1000),
        "--config",
        CONFIG,
        "--mask-stride",
        4,
        "--memory-budget",
        "128M",
    )
    peak, planned = found["peak_rss_bytes"] / MIB, found["planned_bytes"] / MIB
    print(f"1,000 instances under 128M: peak {peak:.1f} MiB of {planned:.1f} planned")


def write_large_file() -> None:
    """Copies of the crowded set's labels, about 200 MB of them."""
    data = json.loads(crowded_set().read_text())
    images, annotations = data["images"], data["annotations"]
    data["images"] = [
        {**each, "id": each["id"] + copy * len(images)} for copy in range(12) for each in images
    ]
    data["annotations"] = [
        {
            **each,
            "id": each["id"] + copy * len(annotations),
            "image_id": each["image_id"] + copy * len(images),
        }
        for copy in range(12)
        for each in annotations
    ]
    (WORK / "large.json").write_text(json.dumps(data, separators=(",", ":")))


def opening() -> None:
    path = WORK / "large.json"
    if not path.exists():
        # In a process of its own: on Linux, this one's peak memory would count toward its children's.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_large_file).result()
    found = medians(
        3,
        pycocotools=partial(peer, "parse", path, cores=1),
        stats=partial(ours, "cocoprep", "stats", path, "--no-images", cores=1),
        check=partial(ours, "cocoprep", "check", path, "--no-images", cores=1),
    )
    print(f"{path.stat().st_size / 1e6:.0f} MB")
    for name, figures in found.items():
        seconds, peak = figures["seconds"], figures["peak_rss_bytes"]
        time, memory = (
            seconds / found["pycocotools"]["seconds"],
            peak / found["pycocotools"]["peak_rss_bytes"],
        )
        print(f"{name:12} {seconds:5.2f} s ({time:.2f}) {peak / MIB:5.0f} MiB ({memory:.2f})")
