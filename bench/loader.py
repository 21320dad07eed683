"""The loader beside MMDetection's, and opening a large file beside pycocotools."""

import json
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from measure import MIB, ROOT, WORK, Figures, crowded_set, medians, ours, peer

CONFIG = ROOT / "configs" / "crop.json"
MIXING_CONFIG = ROOT / "configs" / "mosaic-mixup.json"


def print_rates(found: dict[str, Figures]) -> None:
    for name, figures in found.items():
        rate = figures["samples_per_second"]
        ratio = rate / found["mmdetection"]["samples_per_second"]
        print(f"{name:20} {rate:6.1f} samples/s {ratio:6.1f}x {figures['peak_rss_bytes'] / MIB:6.0f} MiB")


def speed() -> None:
    path = crowded_set()
    bench = partial(ours, "cocoprep", "bench", path, "--config", CONFIG, "--samples", 800)
    found = medians(
        3,
        mmdetection=partial(peer, "load", path, CONFIG, 60, cores=1),
        packed=partial(bench, "--no-cache", "--mask-stride", 4, cores=1),
        packed_two_threads=partial(bench, "--no-cache", "--mask-stride", 4, cores=2),
        dense=partial(bench, "--no-cache", "--mask-format", "dense", cores=1),
        dense_two_threads=partial(bench, "--no-cache", "--mask-format", "dense", cores=2),
        packed_warm_cache=partial(bench, "--warm-up", 100, "--mask-stride", 4, cores=1),
    )
    print_rates(found)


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
