"""Whether `cocoprep eval` grows in proportion to the instances of an image, however they lie."""

import json
import math
import random
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from measure import WORK
from scale import cocoprep, compare

SIDE, IMAGES = 2000, 4

Points = list[tuple[float, float]]


def circle(x: float, y: float, radius: float) -> Points:
    angles = [step * math.tau / 10 for step in range(10)]
    return [(x + radius * math.cos(angle), y + radius * math.sin(angle)) for angle in angles]


def disc(rng: random.Random) -> Points:
    return circle(rng.uniform(12, SIDE - 12), rng.uniform(12, SIDE - 12), rng.uniform(8, 12))


def piled(rng: random.Random) -> Points:
    """All of them overlap."""
    return circle(SIDE / 2 + rng.uniform(-60, 60), SIDE / 2 + rng.uniform(-60, 60), rng.uniform(30, 100))


def fibre(rng: random.Random) -> Points:
    """600 by 3 pixels, at any angle."""
    angle = rng.uniform(0, math.pi)
    cos, sin = math.cos(angle), math.sin(angle)
    x, y = (rng.uniform(reach + 2, SIDE - reach - 2) for reach in (300 * abs(cos), 300 * sin))
    corners = [(-300, -1.5), (300, -1.5), (300, 1.5), (-300, 1.5)]
    return [(x + along * cos - across * sin, y + along * sin + across * cos) for along, across in corners]


def record(image: int, points: Points) -> dict[str, object]:
    xs, ys = ([round(point[axis], 2) for point in points] for axis in (0, 1))
    return {
        "image_id": image,
        "category_id": 1,
        "bbox": [min(xs), min(ys), round(max(xs) - min(xs), 2), round(max(ys) - min(ys), 2)],
        "segmentation": [[value for point in zip(xs, ys) for value in point]],
    }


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
        for title, shape in (("discs", disc), ("pile", piled), ("fibres", fibre)):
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
