"""Draws docs/gallery.jpg: what each visual transform does, as `cocoprep preview` shows it.

Usage: scripts/peer-python scripts/gallery.py NUCLEI/train.json

The images are from the 2018 Data Science Bowl (Caicedo et al., 2019), CC0.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

ROOT = Path(__file__).resolve().parent.parent
COCOPREP = Path(os.environ.get("BUILD", ROOT / "build")).resolve() / "cocoprep"
OUTPUT, MOST_BYTES = ROOT / "docs" / "gallery.jpg", 195_000

IMAGES = (85, 96, 1, 41)  # positions in the file: the one that is shown, and its partners
SIZE = WIDTH, HEIGHT = 220, 176
COLUMNS, CAPTION_HEIGHT = 5, 24
GAP, BACKGROUND = 6, (40, 40, 40)  # as preview's own


class Cell(NamedTuple):
    step: dict[str, Any] | None
    seed: int = 0  # one with which the effect shows
    remark: str = ""


def step(kind: str, **arguments: Any) -> dict[str, Any]:
    return {"type": kind, **arguments}


def shifted(border_mode: int, **more: Any) -> dict[str, Any]:
    limits = {"rotate_limit": [20, 20], "scale_limit": [-0.2, -0.2], "shift_limit": [0.12, 0.12]}
    return step("ShiftScaleRotate", p=1, border_mode=border_mode, recompute_bbox=True, **limits, **more)


FIT = step("Resize", scale=SIZE, keep_ratio=True)
CLOSE_UP = [
    step("ShiftScaleRotate", p=1, scale_limit=[1, 1], rotate_limit=0, shift_limit=0, border_mode=0),
    FIT,
]

CELLS = [
    Cell(None),
    Cell(step("RandomCrop", crop_size=[130, 104])),
    Cell(step("RandomFlip", prob=1)),
    Cell(step("Pad", size=[275, 220], pad_val=114)),
    Cell(step("LimitInstances", max_instances=8, strategy="nearest")),
    Cell(step("RandomAffine", max_rotate_degree=20, max_shear_degree=15, scaling_ratio_range=[0.8, 0.8])),
    Cell(step("Rotate", level=10)),
    Cell(step("RandomRotate90", p=1)),
    Cell(shifted(4)),
    Cell(shifted(4, repeats="ignore"), remark=", ignoring"),
    Cell(step("Mosaic", img_scale=SIZE, center_ratio_range=[0.8, 1.2]), seed=4),
    Cell(step("MixUp", img_scale=SIZE, ratio_range=[1, 1])),
    Cell(step("CopyPaste", selected=False, mask_occluded_thr=50), seed=3),
    Cell(step("InstaBoost", aug_ratio=1, dx=3, dy=3, theta=[-45, 45], scale=[0.6, 1.4])),
    Cell(step("CutOut", n_holes=4, cutout_shape=[[40, 25], [25, 40]]), seed=3),
    Cell(step("YOLOXHSVRandomAug", hue_delta=40, saturation_delta=90), seed=4),
    Cell(step("PhotoMetricDistortion"), seed=3),
    Cell(step("RandomBrightnessContrast", p=1, brightness_limit=[0.35, 0.35], contrast_limit=[-0.6, -0.6])),
    Cell(step("GaussianBlur", p=1, blur_limit=[31, 31])),
    Cell(step("MedianBlur", p=1, blur_limit=[15, 15])),
]


def write_subset(annotations: Path, path: Path) -> None:
    data = json.loads(annotations.read_text())
    data["images"] = [data["images"][index] for index in IMAGES]
    ids = {image["id"] for image in data["images"]}
    data["annotations"] = [each for each in data["annotations"] if each["image_id"] in ids]
    path.write_text(json.dumps(data))


def preview(cell: Cell, subset: Path, images: Path) -> Image.Image:
    config, picture = subset.with_name("config.json"), subset.with_name("cell.png")
    steps = [cell.step] if cell.step else []
    comes_first = cell.step and cell.step["type"] == "InstaBoost"
    steps = steps + CLOSE_UP if comes_first else CLOSE_UP + steps
    config.write_text(json.dumps({"mmdet_version": 3, "pipeline": [*steps, FIT]}))
    flags = ["--samples", 1, "--cell", WIDTH, "--seed", cell.seed, "--no-shuffle"]
    words = [COCOPREP, "preview", subset, "--images", images, "--config", config, "-o", picture, *flags]
    subprocess.run([str(word) for word in words], check=True, stdout=subprocess.DEVNULL)

    sheet = Image.open(picture).convert("RGB")
    drawn = sheet.crop(Image.fromarray((np.array(sheet) != BACKGROUND).any(2)).getbbox())
    drawn.thumbnail(SIZE)
    return drawn


def lay_out(pictures: list[Image.Image]) -> Image.Image:
    across, down, rows = WIDTH + GAP, HEIGHT + CAPTION_HEIGHT + GAP, -(-len(CELLS) // COLUMNS)
    sheet = Image.new("RGB", (COLUMNS * across + GAP, rows * down + GAP), BACKGROUND)
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(15)
    for number, (cell, picture) in enumerate(zip(CELLS, pictures, strict=True)):
        middle, top = GAP + number % COLUMNS * across + WIDTH // 2, GAP + number // COLUMNS * down
        caption = cell.step["type"] + cell.remark if cell.step else "the input"
        pen.text((middle, top + CAPTION_HEIGHT // 2), caption, "white", font, anchor="mm")
        sheet.paste(picture, (middle - picture.width // 2, top + CAPTION_HEIGHT))
    return sheet


def main(annotations: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        subset = Path(folder) / "subset.json"
        write_subset(annotations, subset)
        sheet = lay_out([preview(cell, subset, annotations.parent / "images") for cell in CELLS])
    for quality in range(90, 0, -2):
        sheet.save(OUTPUT, quality=quality, optimize=True, progressive=True)
        if OUTPUT.stat().st_size <= MOST_BYTES:
            break
    print(f"wrote {OUTPUT}: {OUTPUT.stat().st_size:,} bytes at quality {quality}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
