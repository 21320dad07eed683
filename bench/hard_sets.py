"""Draws the made-up sets that strain a recipe: python hard_sets.py FOLDER {fibres,ponds}."""

import json
import math
import random
import sys
from pathlib import Path

import cv2
import numpy as np

from awkward import Points, fibre, record

TRAINING_IMAGES, VALIDATION_IMAGES = 40, 20

Object = tuple[int, Points, list[int]]  # its class, outline and colour


def ellipse(x: float, y: float, across: float, down: float) -> Points:
    angles = [step * math.tau / 24 for step in range(24)]
    return [(x + across * math.cos(angle), y + down * math.sin(angle)) for angle in angles]


def fibres(rng: random.Random, side: int, _number: int) -> list[Object]:
    """Twenty of 600 by 3 pixels, which cross each other."""
    return [(1, fibre(rng, side), [rng.randrange(150, 255) for _ in range(3)]) for _ in range(20)]


def ponds(rng: random.Random, side: int, number: int) -> list[Object]:
    """120 seeds of 20 pixels, and in every fifth image a pond of 900 beneath them."""
    objects = []
    if number % 5 == 0:
        x, y = (rng.uniform(490, side - 490) for _ in range(2))
        outline = ellipse(x, y, rng.uniform(420, 480), rng.uniform(420, 480))
        objects.append((2, outline, [rng.randrange(120, 170), 110, 60]))
    for _ in range(120):
        x, y = (rng.uniform(15, side - 15) for _ in range(2))
        radius = rng.uniform(8, 13)
        objects.append((1, ellipse(x, y, radius, radius), [200, 220, rng.randrange(180, 255)]))
    return objects


SETS = {"fibres": (fibres, 1000, ["fibre"]), "ponds": (ponds, 1400, ["seed", "pond"])}


def draw(objects: list[Object], side: int, number: int) -> np.ndarray:
    noise = np.random.default_rng(number).integers(20, 110, (side, side, 3), np.uint8)
    image = cv2.GaussianBlur(noise, (0, 0), 2)
    for _, outline, colour in objects:
        corners = np.round((np.array(outline) - 0.5) * 16).astype(np.int32)  # OpenCV's are pixel centres
        cv2.fillPoly(image, [corners], colour, cv2.LINE_8, shift=4)
    return image


def write_split(path: Path, kind: str, numbers: range) -> None:
    scene, side, names = SETS[kind]
    images, labels = [], []
    for number in numbers:
        objects = scene(random.Random(number), side, number)
        cv2.imwrite(str(path.parent / "images" / f"{number}.jpg"), draw(objects, side, number))
        images.append({"id": number, "file_name": f"{number}.jpg", "width": side, "height": side})
        labels += [record(number, outline) | {"category_id": label} for label, outline, _ in objects]
    content = {
        "images": images,
        "annotations": [label | {"id": number} for number, label in enumerate(labels, 1)],
        "categories": [{"id": label, "name": name} for label, name in enumerate(names, 1)],
    }
    path.write_text(json.dumps(content))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    (folder / "images").mkdir(parents=True, exist_ok=True)
    write_split(folder / "train.json", sys.argv[2], range(TRAINING_IMAGES))
    write_split(folder / "val.json", sys.argv[2], range(TRAINING_IMAGES, TRAINING_IMAGES + VALIDATION_IMAGES))
