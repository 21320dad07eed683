"""Whether time and memory grow in proportion to the input, and memory not at all with the length of a run."""

import json
import random
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from awkward import SHAPES, SIDE, record
from measure import MIB, ROOT, WORK, Figures, crowded_set, medians, other_peer, ours

cocoprep = partial(ours, "cocoprep", cores=1)


def synth(folder: Path, images: int, instances: int, size: str) -> Path:
    cocoprep("synth", folder, "--images", images, "--instances", instances, "--size", size)
    return folder / "train.json"


def compare(name: str, rounds: int, command: Callable[[Path], Figures], small: Path, large: Path) -> None:
    found = medians(rounds, small=partial(command, small), large=partial(command, large))
    seconds = [figures["cpu_seconds"] for figures in found.values()]
    peaks = [figures["peak_rss_bytes"] / MIB for figures in found.values()]
    print(
        f"{name:20} {seconds[0]:6.2f} -> {seconds[1]:6.2f} CPU s ({seconds[1] / seconds[0]:4.1f})  "
        f"{peaks[0]:4.0f} -> {peaks[1]:4.0f} MiB ({peaks[1] / peaks[0]:4.1f})",
        flush=True,
    )


def growth() -> None:
    """The more crowded images have ten times the area, so that they are no denser."""
    loading = ("--config", ROOT / "configs" / "crop.json", "--mask-stride", 4, "--no-cache", "--samples", 200)
    with tempfile.TemporaryDirectory(dir=WORK) as name:
        folder = Path(name)
        usual, building = synth(folder / "usual", 20, 250, "1280x720"), ("-o", folder / "built", "--force")
        for title, large in (
            ("20 -> 200 images", synth(folder / "many", 200, 250, "1280x720")),
            ("250 -> 2,500 instances an image", synth(folder / "large", 20, 2500, "4048x2277")),
        ):
            print(title)
            compare("check", 3, lambda path: cocoprep("check", path), usual, large)
            compare("bench", 3, lambda path: cocoprep("bench", path, *loading), usual, large)
            compare(
                "build",
                3,
                lambda path: cocoprep("build", path, *building, "--max-instances", 100),
                usual,
                large,
            )


def build() -> None:
    path = crowded_set(250, 12)
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        flags = ("-o", Path(folder, "ours"), "--force", "--tile", "512x512", "--max-instances", 250)
        found = medians(
            1,
            sahi=partial(other_peer, "sahi", path, folder, 512, cores=1),
            ours=partial(cocoprep, "build", path, *flags),
        )
    for name, figures in found.items():
        seconds, peak = figures["seconds"], figures["peak_rss_bytes"] / MIB
        ratio = found["sahi"]["seconds"] / seconds
        print(f"{name:5} {figures['images']:.0f} tiles {seconds:5.2f} s {ratio:5.1f}x {peak:4.0f} MiB")


def awkward_set(folder: Path, kind: str, instances: int) -> Path:
    """One image."""
    rng, path = random.Random(0), synth(folder / f"{kind}{instances}", 1, 1, f"{SIDE}x{SIDE}")
    data = json.loads(path.read_text())
    data["annotations"] = [{"id": number + 1, **record(1, SHAPES[kind](rng))} for number in range(instances)]
    path.write_text(json.dumps(data))
    return path


def paste_growth() -> None:
    """The image keeps its size, so it becomes ten times as dense."""
    paste, boost = {"type": "CopyPaste", "selected": False}, {"type": "InstaBoost", "aug_ratio": 1}
    pipelines = {"CopyPaste": [paste], "InstaBoost": [boost], "both": [boost, paste]}
    print("1,000 -> 10,000 instances an image")
    with tempfile.TemporaryDirectory(dir=WORK) as name:
        config = Path(name, "config.json")
        loading = ("--config", config, "--samples", 2, "--batch-size", 1, "--mask-stride", 4)
        for kind in SHAPES:
            sets = [awkward_set(Path(name), kind, instances) for instances in (1000, 10000)]
            for title, pipeline in pipelines.items():
                config.write_text(json.dumps(pipeline))
                compare(f"{title}, {kind}", 1, lambda path: cocoprep("bench", path, *loading), *sets)


def thin_objects() -> None:
    """A fibre has 19 times the outline of a disc, and 6 times the pixels."""
    with tempfile.TemporaryDirectory(dir=WORK) as name:
        flags = ("-o", Path(name, "built"), "--force", "--max-instances", 100)
        discs, fibres = (awkward_set(Path(name), kind, 1000) for kind in ("discs", "fibres"))
        compare("discs -> fibres", 3, lambda path: cocoprep("build", path, *flags), discs, fibres)


def build_memory() -> None:
    """The slide's pixels take 1,144 MiB."""
    with tempfile.TemporaryDirectory(dir=WORK) as name:
        path = synth(Path(name, "slide"), 1, 20000, "20000x20000")
        for flags in (("--max-instances", 100), ("--tile", "512x512"), ("--max-side", 4000)):
            for budget in ("1G", "50M"):
                found = cocoprep(
                    "build", path, "-o", Path(name, "built"), "--force", "--memory-budget", budget, *flags
                )
                print(
                    *flags,
                    f"in {budget}: planned {found['planned_bytes'] / MIB:.0f} MiB, "
                    f"peak {found['peak_rss_bytes'] / MIB:.0f} MiB, {found['cpu_seconds']:.1f} CPU s",
                    flush=True,
                )


def write_copies(source: Path, path: Path, size: int) -> Path:
    """Of one image's labels, piece by piece: this process's peak memory would count toward its children's."""
    data = json.loads(source.read_text())
    labels = [{**each, "id": f"@#{each['id']:03}@", "image_id": "@#@"} for each in data["annotations"]]
    block = json.dumps(labels, separators=(",", ":"))[1:-1].replace('"@', "").replace('@"', "")
    copies = 0
    with open(path, "w") as file:
        file.write('{"annotations":[')
        while file.tell() < size:
            copies += 1
            file.write("," * (copies > 1) + block.replace("#", str(copies)))
        file.write(f'],"categories":{json.dumps(data["categories"])},"images":[')
        for number in range(1, copies + 1):
            file.write("," * (number > 1) + json.dumps({**data["images"][0], "id": number}))
        file.write("]}")
    return path


def file_size() -> None:
    with tempfile.TemporaryDirectory(dir=WORK) as name:
        folder = Path(name)
        source = synth(folder, 1, 250, "1280x720")
        files = [write_copies(source, folder / f"{size}.json", size * 10**6) for size in (200, 2000)]
        print("200 MB -> 2 GB of annotations")
        compare(
            "check --no-images", 1, lambda path: cocoprep("check", path, "--no-images", "--strict"), *files
        )


def long_run() -> None:
    pipeline = [
        {"type": "Mosaic", "img_scale": [48, 48]},
        {"type": "RandomCrop", "crop_size": [64, 64]},
        {"type": "YOLOXHSVRandomAug"},
        {"type": "RandomFlip", "prob": 0.5},
        {"type": "LimitInstances", "max_instances": 10},
    ]
    with tempfile.TemporaryDirectory(dir=WORK) as name:
        path, config = synth(Path(name), 50, 10, "96x64"), Path(name) / "config.json"
        config.write_text(json.dumps(pipeline))
        for samples in (1000, 10000, 100000):
            found = cocoprep(
                "bench", path, "--config", config, "--no-cache", "--threads", 2, "--samples", samples
            )
            print(f"{samples:7,} samples: peak {found['peak_rss_bytes'] / MIB:.2f} MiB", flush=True)
