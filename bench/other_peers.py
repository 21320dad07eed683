"""Peers besides MMDetection, each at the nearest equivalent of configs/crop.json or of `cocoprep build`.

Usage: other_peers.py FUNCTION ARGUMENT...; prints one JSON object.
"""

import contextlib
import json
import os
import random
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

WIDTH, HEIGHT = 640, 480


def rate(make: Callable[[int], object], calls: int, samples_a_call: int = 1) -> dict[str, float]:
    for index in range(2):
        make(index)
    start = time.process_time()
    for index in range(calls):
        make(index)
    return {"samples_per_second": calls * samples_a_call / (time.process_time() - start)}


def dali(annotations: str, samples: str, fused: str = "") -> dict[str, float]:
    """Vertices are moved but not drawn, and RLE is left out. Fused, it decodes only the crop."""
    from nvidia.dali import fn, math, pipeline_def, types

    path = Path(annotations)
    polygons = any(
        isinstance(each["segmentation"], list) for each in json.loads(path.read_text())["annotations"]
    )

    @pipeline_def(batch_size=4, num_threads=1, device_id=None, prefetch_queue_depth=1, seed=0)
    def pipeline() -> Any:
        file, boxes, labels, *shapes = fn.readers.coco(
            file_root=str(path.parent / "images"),
            annotations_file=annotations,
            polygon_masks=polygons,
            ltrb=True,
        )
        size = fn.cast(fn.peek_image_shape(file)[1::-1], dtype=types.FLOAT)
        fit = math.min(1280 / fn.reductions.max(size), 720 / fn.reductions.min(size))
        scale = fit * fn.random.uniform(range=(0.5, 2))
        crop = math.min(math.floor(size * scale), np.array([WIDTH, HEIGHT], np.float32))
        corner = math.floor((size * scale - crop) * fn.random.uniform(range=(0, 1), shape=[2]))
        pixels = {"normalized_anchor": False, "normalized_shape": False, "axis_names": "WH"}
        if fused:
            part = fn.decoders.image_slice(
                file, math.floor(corner / scale), math.floor(crop / scale), **pixels
            )
            image = fn.resize(part, size=crop[::-1], antialias=False)
        else:
            image = fn.resize(fn.decoders.image(file), size=math.ceil(size * scale)[::-1], antialias=False)
            image = fn.slice(image, corner, crop, **pixels)
        gains = {name: fn.random.uniform(range=(0.9, 1.1)) for name in ("saturation", "value")}
        image = fn.flip(
            fn.hsv(image, hue=fn.random.uniform(range=(-10, 10)), **gains), horizontal=fn.random.coin_flip()
        )
        image = fn.pad(image, axes=(0, 1), shape=(HEIGHT, WIDTH), fill_value=114)
        return (
            image,
            boxes * scale - fn.cat(corner, corner),
            labels,
            *(each * scale - corner for each in shapes[1:]),
        )

    loader = pipeline()
    loader.build()
    return rate(lambda _: loader.run(), int(samples) // 4, 4)


def bitmap_source(annotations: str) -> Callable[[int], tuple[np.ndarray, list[np.ndarray], tuple[int, int]]]:
    """An image, a full-size mask for each of its instances, and the height and width to resize it to."""
    import cv2
    from pycocotools.coco import COCO

    cv2.setNumThreads(1)
    truth = COCO(annotations)
    images = [image for image in truth.imgs.values() if truth.imgToAnns[image["id"]]]
    random.seed(0)

    def read(index: int) -> tuple[np.ndarray, list[np.ndarray], tuple[int, int]]:
        record = images[index % len(images)]
        image = cv2.imread(str(Path(annotations).parent / "images" / record["file_name"]))
        sides = image.shape[:2]
        scale = min(1280 / max(sides), 720 / min(sides)) * random.uniform(0.5, 2)
        masks = [truth.annToMask(each) for each in truth.imgToAnns[record["id"]]]
        return image, masks, (round(sides[0] * scale), round(sides[1] * scale))

    return read


def albumentations(annotations: str, samples: str) -> dict[str, float]:
    """Without boxes."""
    import albumentations as steps

    read = bitmap_source(annotations)

    def make(index: int) -> object:
        image, masks, (height, width) = read(index)
        pipeline = [
            steps.Resize(height, width),
            steps.RandomCrop(min(height, HEIGHT), min(width, WIDTH)),
            steps.HueSaturationValue(5, 30, 30, p=1),
            steps.HorizontalFlip(),
            steps.PadIfNeeded(HEIGHT, WIDTH, border_mode=0, value=114),
        ]
        return steps.Compose(pipeline)(image=image, masks=masks)

    return rate(make, int(samples))


def torchvision(annotations: str, samples: str) -> dict[str, float]:
    """Without boxes."""
    import torch
    from torchvision import tv_tensors
    from torchvision.transforms import v2

    torch.set_num_threads(1)
    read = bitmap_source(annotations)
    after = v2.Compose(
        [
            v2.RandomCrop((HEIGHT, WIDTH), pad_if_needed=True),
            v2.ColorJitter(0.1, 0, 0.1, 0.03),
            v2.RandomHorizontalFlip(),
        ]
    )

    def make(index: int) -> object:
        image, masks, size = read(index)
        sample = tv_tensors.Image(image.transpose(2, 0, 1)), tv_tensors.Mask(np.stack(masks))
        return after(*v2.Resize(size, antialias=False)(*sample))

    return rate(make, int(samples))


def ultralytics(data_yaml: str, samples: str, mosaic: str) -> dict[str, float]:
    """Its default augmentation for segmentation at 640 pixels. The first epoch fills its buffer of images."""
    os.environ.update(YOLO_OFFLINE="true", YOLO_CONFIG_DIR=str(Path(data_yaml).parent), YOLO_VERBOSE="false")
    from ultralytics.cfg import get_cfg
    from ultralytics.data import build_yolo_dataset, utils

    with mock.patch.object(utils, "check_font"):  # which would download one
        data = utils.check_det_dataset(data_yaml, autodownload=False)
    settings = get_cfg(overrides={"task": "segment", "mosaic": float(mosaic)})
    dataset = build_yolo_dataset(settings, data["train"], settings.batch, data)
    for index in range(len(dataset)):
        dataset.load_image(index)
    return rate(lambda index: dataset[index % len(dataset)], int(samples))


def sahi(annotations: str, folder: str, side: str) -> dict[str, float]:
    from sahi.slicing import slice_coco

    start = time.perf_counter()
    images = str(Path(annotations).parent / "images")
    written, _ = slice_coco(
        annotations, images, "sliced", folder, slice_height=int(side), slice_width=int(side), out_ext=".jpg"
    )
    return {"seconds": time.perf_counter() - start, "images": len(written["images"])}


if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        result = globals()[sys.argv[1]](*sys.argv[2:])
    print(json.dumps(result))
