"""Outlines that strain the tools: scattered, piled up, or long and thin."""

import math
import random
from collections.abc import Callable

SIDE = 2000

Points = list[tuple[float, float]]


def circle(x: float, y: float, radius: float) -> Points:
    angles = [step * math.tau / 10 for step in range(10)]
    return [(x + radius * math.cos(angle), y + radius * math.sin(angle)) for angle in angles]


def disc(rng: random.Random) -> Points:
    return circle(rng.uniform(12, SIDE - 12), rng.uniform(12, SIDE - 12), rng.uniform(8, 12))


def piled(rng: random.Random) -> Points:
    """All of them overlap."""
    return circle(SIDE / 2 + rng.uniform(-60, 60), SIDE / 2 + rng.uniform(-60, 60), rng.uniform(30, 100))


def fibre(rng: random.Random, side: int = SIDE) -> Points:
    """600 by 3 pixels, at any angle."""
    angle = rng.uniform(0, math.pi)
    cos, sin = math.cos(angle), math.sin(angle)
    x, y = (rng.uniform(reach + 2, side - reach - 2) for reach in (300 * abs(cos), 300 * sin))
    corners = [(-300, -1.5), (300, -1.5), (300, 1.5), (-300, 1.5)]
    return [(x + along * cos - across * sin, y + along * sin + across * cos) for along, across in corners]


SHAPES: dict[str, Callable[[random.Random], Points]] = {"discs": disc, "pile": piled, "fibres": fibre}


def record(image: int, points: Points) -> dict[str, object]:
    xs, ys = ([round(point[axis], 2) for point in points] for axis in (0, 1))
    return {
        "image_id": image,
        "category_id": 1,
        "bbox": [min(xs), min(ys), round(max(xs) - min(xs), 2), round(max(ys) - min(ys), 2)],
        "segmentation": [[value for point in zip(xs, ys) for value in point]],
    }
