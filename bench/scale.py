"""Whether time and memory grow in proportion to the input, and memory not at all with the length of a run."""

import json
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from measure import MIB, ROOT, WORK, Figures, medians, ours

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


def instances() -> None:
    """The larger images have ten times the area, so that both sets are equally crowded."""
    loading = ("--config", ROOT / "configs" / "crop.json", "--mask-stride", 4, "--no-cache", "--samples", 200)
    with tempfile.TemporaryDirectory(dir=WORK) as name:
        folder = Path(name)
        sets = synth(folder / "usual", 20, 250, "1280x720"), synth(folder / "large", 20, 2500, "4048x2277")
        building = ("-o", folder / "built", "--force", "--max-instances", 100)
        print("250 -> 2,500 instances an image")
        compare("check", 3, lambda path: cocoprep("check", path), *sets)
        compare("bench", 3, lambda path: cocoprep("bench", path, *loading), *sets)
        compare("build", 3, lambda path: cocoprep("build", path, *building), *sets)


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
