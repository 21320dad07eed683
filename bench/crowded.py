"""Writes the crowded set: seeded JPEGs with many overlapping polygons each, and train.json.

Usage: crowded.py OUT IMAGES INSTANCES [WxH]
"""

import json
import sys
from pathlib import Path
from typing import Any

import cv2
import numpy as np

# name, BGR colour, lobes, lobe depth, minor axis over major
CLASSES = [
    ("peanut", (60, 70, 200), 2, 0.45, 0.9),
    ("trefoil", (70, 180, 70), 3, 0.35, 1.0),
    ("cross", (200, 110, 50), 4, 0.35, 1.0),
    ("star", (50, 200, 215), 5, 0.30, 1.0),
    ("leaf", (190, 70, 180), 6, 0.22, 0.6),
]
JPEG = [cv2.IMWRITE_JPEG_QUALITY, 90, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_420]


def noise(
    rng: np.random.Generator, w: int, h: int, channels: int, octaves: list[tuple[int, int]]
) -> np.ndarray:
    """A sum of smooth layers, one for each cell size and amplitude."""
    total = np.zeros((h, w, channels), np.float32)
    for cell, amplitude in octaves:
        grid = rng.standard_normal((h // cell + 2, w // cell + 2, channels), np.float32)
        total += cv2.resize(amplitude * grid, (w, h), interpolation=cv2.INTER_CUBIC).reshape(total.shape)
    return total


def polygon(
    rng: np.random.Generator, w: int, h: int, sides: tuple[int, int], lobes: int, depth: float, aspect: float
) -> np.ndarray:
    """Not convex, with 20 to 60 vertices, and a longer side between the two `sides`."""
    t = np.linspace(0, 2 * np.pi, rng.integers(20, 61), endpoint=False)
    r = 1 + depth * np.cos(lobes * t) + rng.uniform(-0.04, 0.04, t.size)
    z = r * (np.cos(t) + 1j * aspect * np.sin(t)) * np.exp(2j * np.pi * rng.random())
    points = np.stack([z.real, z.imag], 1)
    points -= points.min(0)
    points *= rng.uniform(*sides) / points.max()
    return (points + rng.random(2) * ((w, h) - points.max(0))).round(2)


def scene(
    rng: np.random.Generator, w: int, h: int, count: int, object_sides: tuple[int, int]
) -> tuple[np.ndarray, list[tuple[int, np.ndarray]]]:
    image = np.clip(115 + noise(rng, w, h, 3, [(160, 10), (24, 4)]), 0, 255).astype(np.uint8)
    objects = []
    for label in rng.integers(len(CLASSES), size=count).tolist():
        points = polygon(rng, w, h, object_sides, *CLASSES[label][2:])
        colour = np.clip(CLASSES[label][1] + rng.normal(0, 14, 3), 0, 255)
        fixed = np.rint((points - 0.5) * 16).astype(np.int32)  # COCO's pixel centres are at +0.5
        cv2.fillPoly(image, [fixed], colour.tolist(), cv2.LINE_8, shift=4)
        objects.append((label, points))
    grain = noise(rng, w, h, 1, [(64, 10), (16, 7), (4, 5), (2, 3), (1, 2)])
    return np.clip(cv2.GaussianBlur(image, (3, 3), 0.7) + grain, 0, 255).astype(np.uint8), objects


def write_set(
    out: Path, count: int, instances: int, size: str = "1280x720", *, object_sides: tuple[int, int] = (15, 70)
) -> None:
    w, h = map(int, size.split("x"))
    (out / "images").mkdir(parents=True, exist_ok=True)
    images = []
    annotations: list[dict[str, Any]] = []
    for number in range(1, count + 1):
        image, objects = scene(np.random.default_rng([0, number]), w, h, instances, object_sides)
        name = f"{number:06d}.jpg"
        cv2.imwrite(str(out / "images" / name), image, JPEG)
        images.append({"id": number, "file_name": name, "width": w, "height": h})
        for label, points in objects:
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": number,
                    "category_id": label + 1,
                    "iscrowd": 0,
                    "area": round(cv2.contourArea(points.astype(np.float32)), 2),
                    "bbox": np.r_[points.min(0), np.ptp(points, axis=0)].round(2).tolist(),
                    "segmentation": [points.ravel().tolist()],
                }
            )
    categories = [{"id": label + 1, "name": spec[0]} for label, spec in enumerate(CLASSES)]
    document = {"info": {}, "images": images, "annotations": annotations, "categories": categories}
    (out / "train.json").write_text(json.dumps(document, separators=(",", ":")))


if __name__ == "__main__":
    write_set(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), *sys.argv[4:])
