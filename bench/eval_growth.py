"""Whether `cocoprep eval` grows in proportion to the instances of an image, however they lie."""

import json
import random
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from awkward import SHAPES, SIDE, Points, record
from measure import WORK
from scale import cocoprep, compare

IMAGES = 4


def write_set(folder: Path, shape: Callable[[random.Random], Points], instances: int) -> Path:
    """Each object is found a pixel or so off, and there is a false detection to every fifth."""
    rng = random.Random(0)
    annotations, results = [], []
    for number in range(IMAGES * instances):
        image, points, dx, dy = number % IMAGES, shape(rng), rng.gauss(0, 1), rng.gauss(0, 1)
        annotations.append({"id": number + 1, **record(image, points)})
        found = [[(x + dx, y + dy) for x, y in points], *([shape(rng)] if number % 5 == 0 else [])]
        results += [{"score": rng.random(), **record(image, each)} for each in found]
    images = [{"id": image, "width": SIDE, "height": SIDE} for image in range(IMAGES)]
    folder.mkdir()
    truth = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "object"}]}
    (folder / "truth.json").write_text(json.dumps(truth))
    (folder / "results.json").write_text(json.dumps(results))
    return folder


def growth() -> None:
    """The images keep their size, so they become ten times as dense."""
    print("1,000 -> 10,000 instances an image")
    # A child's peak memory includes this process's, so another one makes the sets.
    with tempfile.TemporaryDirectory(dir=WORK) as name, ProcessPoolExecutor(1) as maker:
        for title, shape in SHAPES.items():
            small, large = (
                maker.submit(write_set, Path(name, f"{title}{n}"), shape, n).result() for n in (1000, 10000)
            )
            compare(
                f"eval, {title}",
                3,
                lambda path: cocoprep(
                    "eval", path / "truth.json", path / "results.json", "--max-dets", 20000
                ),
                small,
                large,
            )
