"""The peers' side of each benchmark. Usage: peers.py FUNCTION ARGUMENT...; prints one JSON object."""

import contextlib
import json
import sys
import time
from pathlib import Path
from typing import Any


def as_tuples(value: Any) -> Any:
    """MMDetection wants tuples where JSON has lists of numbers."""
    if isinstance(value, dict):
        return {key: as_tuples(item) for key, item in value.items()}
    if isinstance(value, list):
        items = [as_tuples(item) for item in value]
        return tuple(items) if all(isinstance(item, int | float) for item in items) else items
    return value


def mmdet_dataset(path: Path, pipeline: list[dict[str, Any]]) -> Any:
    from mmdet.datasets import CocoDataset
    from mmdet.utils import register_all_modules

    register_all_modules()
    categories = sorted(json.loads(path.read_text())["categories"], key=lambda category: category["id"])
    with contextlib.redirect_stdout(None):
        return CocoDataset(
            ann_file=str(path),
            data_prefix={"img": f"{path.parent}/images/"},
            pipeline=as_tuples(pipeline),
            metainfo={"classes": [category["name"] for category in categories]},
        )


def use_threads(count: int) -> None:
    import cv2
    import numpy as np
    import torch

    cv2.setNumThreads(count)
    torch.set_num_threads(count)
    np.random.seed(0)
    torch.manual_seed(0)


def load(annotations: str, config: str, samples: str) -> dict[str, float]:
    """MMDetection's loader on one thread, with masks turned into bitmaps as its loss needs them."""
    import torch

    use_threads(1)
    data = mmdet_dataset(Path(annotations), json.loads(Path(config).read_text())["pipeline"])
    start = 0.0
    for index in range(-5, int(samples)):
        if index == 0:
            start = time.perf_counter()
        data[index % len(data)]["data_samples"].gt_instances.masks.to_tensor(dtype=torch.bool, device="cpu")
    return {"samples_per_second": int(samples) / (time.perf_counter() - start)}


def parse(annotations: str) -> dict[str, float]:
    from pycocotools.coco import COCO

    start = time.perf_counter()
    instances = len(COCO(annotations).anns)
    return {"instances": instances, "seconds": time.perf_counter() - start}


if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        result = globals()[sys.argv[1]](*sys.argv[2:])
    print(json.dumps(result))
