"""Makes up a slide: python make_slide.py FOLDER SIDE OBJECTS, with tifffile and OpenCV.

It has JPEG tiles of 256 pixels and levels at a quarter and a sixteenth, as scanners write. The picture
repeats every 4,096 pixels, so that it takes seconds to make. Each tile is stored on its own all the same.
"""

import json
import math
import sys
from collections.abc import Iterator
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import tifffile

PERIOD, TILE = 4096, 256


def nuclei(count: int, random: np.random.Generator) -> np.ndarray:
    """Outlines of 12 vertices, as N, 12, 2."""
    angles = np.arange(12) * math.tau / 12
    radii = random.uniform(18, 28, (count, 1, 2)) * random.uniform(0.9, 1.1, (count, 12, 1))
    centres = random.uniform(32, PERIOD - 32, (count, 1, 2))
    return centres + radii * np.stack([np.cos(angles), np.sin(angles)], 1)


def paint(outlines: np.ndarray, random: np.random.Generator) -> np.ndarray:
    picture = np.full((PERIOD, PERIOD, 3), (225, 180, 205), np.uint8)
    for outline in outlines:
        colour = random.integers((60, 30, 110), (120, 80, 170)).tolist()
        cv2.fillPoly(picture, [np.round(16 * (outline - 0.5)).astype(np.int32)], colour, shift=4)
    grain = cv2.resize(random.integers(0, 25, (PERIOD // 4, PERIOD // 4, 3), np.uint8), (PERIOD, PERIOD))
    return picture + grain


def tiles(picture: np.ndarray, side: int) -> Iterator[bytes]:
    starts = range(0, len(picture), TILE)
    encoded = [
        [imagecodecs.jpeg8_encode(picture[y : y + TILE, x : x + TILE], level=80) for x in starts]
        for y in starts
    ]
    across = range(math.ceil(side / TILE))
    return (encoded[row % len(starts)][column % len(starts)] for row in across for column in across)


def write_slide(path: Path, picture: np.ndarray, side: int) -> None:
    with tifffile.TiffWriter(path, bigtiff=True) as file:
        for reduction in (1, 4, 16):
            level = cv2.resize(
                picture, None, fx=1 / reduction, fy=1 / reduction, interpolation=cv2.INTER_AREA
            )
            shape = (side // reduction, side // reduction, 3)
            options = {"tile": (TILE, TILE), "compression": "jpeg", "subfiletype": int(reduction > 1)}
            file.write(tiles(level, shape[0]), shape=shape, dtype="u1", metadata=None, **options)


def write_labels(path: Path, name: str, outlines: np.ndarray, side: int) -> None:
    starts = range(0, side, PERIOD)
    placed = np.concatenate([outlines + (x, y) for y in starts for x in starts])
    annotations = [
        {"id": number, "image_id": 1, "category_id": 1, "segmentation": [outline.ravel().tolist()]}
        for number, outline in enumerate(placed[placed.min(1).max(1) < side - 8].clip(0, side).round(2), 1)
    ]
    image = {"id": 1, "file_name": name, "width": side, "height": side}
    categories = [{"id": 1, "name": "nucleus"}]
    path.write_text(json.dumps({"images": [image], "annotations": annotations, "categories": categories}))


def main(folder: Path, side: int, objects: int) -> None:
    """Also writes the slide's corner: as a part that is still a slide, and as a small TIFF and JPEG."""
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    outlines = nuclei(math.ceil(1.005 * objects * (PERIOD / side) ** 2), random)
    picture = paint(outlines, random)
    cv2.imwrite(str(folder / "jpeg.jpg"), picture[:1024, :1024, ::-1], [cv2.IMWRITE_JPEG_QUALITY, 80])
    write_labels(folder / "jpeg.json", "jpeg.jpg", outlines, 1024)
    for name, length in (("small", 2048), ("part", 8448), ("slide", side)):
        write_slide(folder / f"{name}.tif", picture, length)
        write_labels(folder / f"{name}.json", f"{name}.tif", outlines, length)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
