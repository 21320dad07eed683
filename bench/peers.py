"""The peers' side of each benchmark. Usage: peers.py FUNCTION ARGUMENT...; prints one JSON object."""

import contextlib
import importlib
import json
import sys
import time
from pathlib import Path
from typing import Any

from peer_extras import import_extra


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


def load(annotations: str, config: str, samples: str, warm_up: str = "5") -> dict[str, float]:
    """MMDetection's loader on one thread, with masks turned into bitmaps as its loss needs them."""
    import torch

    use_threads(1)
    data = mmdet_dataset(Path(annotations), json.loads(Path(config).read_text())["pipeline"])
    start = 0.0
    for index in range(-int(warm_up), int(samples)):
        if index == 0:
            start = time.process_time()
        data[index % len(data)]["data_samples"].gt_instances.masks.to_tensor(dtype=torch.bool, device="cpu")
    return {"samples_per_second": int(samples) / (time.process_time() - start)}


def parse(annotations: str) -> dict[str, float]:
    from pycocotools.coco import COCO

    start = time.perf_counter()
    instances = len(COCO(annotations).anns)
    return {"instances": instances, "seconds": time.perf_counter() - start}


def stock_model(pattern: str, package: Any = None) -> Any:
    """The model section of the first config that matches, in MMDetection or in another package."""
    import mmdet
    from mmdet.utils import register_all_modules
    from mmengine import Config
    from mmengine.logging import MMLogger

    register_all_modules()
    MMLogger.get_instance("quiet", log_level="ERROR")
    configs = Path((package or mmdet).__file__).parent / ".mim/configs"
    model = Config.fromfile(min(configs.glob(pattern))).model
    model.backbone.init_cfg = None
    return model


def with_fresh_weights(model: Any) -> Any:
    from mmdet.registry import MODELS

    network = MODELS.build(model)
    network.init_weights()
    return network


def retinanet_model(size: str, classes: int) -> Any:
    """The stock config on any of our ResNets."""
    model = stock_model(f"retinanet/retinanet_{'x101-32x4d' if size == 'x101' else 'r50'}_fpn_1x_coco.py")
    model.backbone.depth = int(size[1:])
    if model.backbone.depth < 50:
        model.neck.in_channels = [64, 128, 256, 512]
    model.bbox_head.num_classes = classes
    return model


RCNN_CONFIGS = {
    "mask-rcnn": "mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py",
    "cascade-mask-rcnn": "cascade_rcnn/cascade-mask-rcnn_r50_fpn_1x_coco.py",
    "htc": "htc/htc_r50_fpn_1x_coco.py",
    "oriented-rcnn": "oriented_rcnn/oriented-rcnn-le90_r50_fpn_1x_dota.py",
}


def each_stage(section: Any) -> list[Any]:
    """A cascade has a list where the others have one section, or none."""
    return section if isinstance(section, list) else [section] if section else []


def rcnn_model(family: str, size: str, classes: int) -> Any:
    """A two-stage family's stock config on any of our ResNets."""
    if family == "oriented-rcnn":
        import_extra("mmrotate.utils").register_all_modules(init_default_scope=False)
        model = stock_model(RCNN_CONFIGS[family], import_extra("mmrotate"))
        model["_scope_"] = "mmrotate"
    else:
        model = stock_model(RCNN_CONFIGS[family])
    retinanet = retinanet_model(size, classes)
    model.backbone.update(retinanet.backbone, type=f"mmdet.{retinanet.backbone.type}")
    model.neck.in_channels = retinanet.neck.in_channels
    for head in each_stage(model.roi_head.bbox_head) + each_stage(model.roi_head.get("mask_head")):
        head.num_classes = classes
    if family == "htc":
        model.roi_head.semantic_head.num_classes = classes + 1
    return model


def rcnn_pipeline(family: str) -> list[Any]:
    """Whole images, as they are. HTC's semantic maps are painted from the instances."""
    import numpy as np

    def paint_classes(sample: dict[str, Any]) -> dict[str, Any]:
        sample["gt_seg_map"] = np.zeros(sample["img_shape"], np.uint8)
        for mask, label in zip(sample["gt_masks"].masks, sample["gt_bboxes_labels"], strict=True):
            sample["gt_seg_map"][mask > 0] = label + 1
        return sample

    def rotate_boxes(sample: dict[str, Any]) -> dict[str, Any]:
        boxes = import_extra("mmrotate.structures.bbox").RotatedBoxes.from_instance_masks(
            sample.pop("gt_masks")
        )
        boxes.regularize_boxes("le90")
        return sample | {"gt_bboxes": boxes}

    return [
        {"type": "LoadImageFromFile"},
        {"type": "LoadAnnotations", "with_mask": True, "poly2mask": family != "oriented-rcnn"},
        *{"htc": [paint_classes], "oriented-rcnn": [rotate_boxes]}.get(family, []),
        {"type": "PackDetInputs"},
    ]


def put_on_resnet(model: Any, size: str) -> None:
    """Turns the config of an RTMDet-Ins into that of rtmdet-ins-SIZE."""
    retinanet = retinanet_model(size, 1)
    width = 128 if retinanet.backbone.depth < 50 else 256
    mapper = {
        "type": "ChannelMapper",
        "in_channels": retinanet.neck.in_channels[1:],
        "out_channels": width,
        "kernel_size": 1,
        "norm_cfg": model.neck.norm_cfg,
        "act_cfg": model.neck.act_cfg,
    }
    model.backbone = retinanet.backbone | {"out_indices": (1, 2, 3)}
    model.neck = [mapper, model.neck | {"in_channels": [width] * 3}]
    model.data_preprocessor.update(retinanet.data_preprocessor, pad_size_divisor=1)


def mmdet_network(size: str, classes: int, head: dict[str, Any] | None = None, **test: Any) -> Any:
    """RTMDet-Ins with fresh weights. Nano is tiny at two thirds of the width."""
    like = {"nano": "tiny", "r18": "tiny", "r34": "tiny", "r50": "m", "r101": "m", "x101": "m"}
    model = stock_model(f"rtmdet/rtmdet-ins_{like.get(size, size)}_*")
    if size == "nano":
        model.backbone.widen_factor = 0.25
        model.neck.update(in_channels=[64, 128, 256], out_channels=64)
        model.bbox_head.update(in_channels=64, feat_channels=64)
    model.bbox_head.update(head or {}, num_classes=classes)
    model.data_preprocessor.pad_mask = True  # without it, a batch of mixed sizes fails
    model.test_cfg.update(test)
    for part in (model.backbone, model.neck, model.bbox_head):
        part.norm_cfg.type = "BN"
    if size[1:].isdigit():
        put_on_resnet(model, size)
    return with_fresh_weights(model)


def quickest_step(model: Any, data: Any, optimizer: Any, steps: int) -> dict[str, float]:
    """After the first, at batch 2, without the time of loading."""
    from mmengine.dataset import pseudo_collate

    times = []
    for step in range(steps):
        batch = pseudo_collate([data[2 * step], data[2 * step + 1]])
        start = time.perf_counter()
        optimizer.zero_grad()
        model.parse_losses(model(**model.data_preprocessor(batch, True), mode="loss"))[0].backward()
        optimizer.step()
        times.append(time.perf_counter() - start)
    return {"seconds": min(times[1:])}


def quickest_sgd_step(model: Any, data: Any, steps: int) -> dict[str, float]:
    import torch

    network = with_fresh_weights(model).train()
    trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
    optimizer = torch.optim.SGD(trained, lr=1e-4, momentum=0.9, weight_decay=1e-4)
    return quickest_step(network, data, optimizer, steps)


def train_retinanet(annotations: str, steps: str) -> dict[str, float]:
    """The stock R50 with its SGD, on two threads."""
    use_threads(2)
    load = [{"type": "LoadImageFromFile"}, {"type": "LoadAnnotations"}, {"type": "PackDetInputs"}]
    return quickest_sgd_step(retinanet_model("r50", 5), mmdet_dataset(Path(annotations), load), int(steps))


def train_rcnn(annotations: str, family: str, steps: str) -> dict[str, float]:
    """The stock R50 with its SGD, on two threads."""
    use_threads(2)
    model = rcnn_model(family, "r50", 5)
    return quickest_sgd_step(model, mmdet_dataset(Path(annotations), rcnn_pipeline(family)), int(steps))


def train(annotations: str, steps: str, bounded: str = "") -> dict[str, float]:
    """Tiny with AdamW, on two threads."""
    import torch

    use_threads(2)
    load: list[dict[str, Any]] = [
        {"type": "LoadImageFromFile"},
        {"type": "LoadAnnotations", "with_mask": True},
        {"type": "PackDetInputs"},
    ]
    head = None
    if bounded:
        importlib.import_module("cocoprep.mmdet")
        load[1]["poly2mask"], head = False, {"type": "BoundedRTMDetInsHead"}
    data, model = mmdet_dataset(Path(annotations), load), mmdet_network("tiny", 5, head).train()
    return quickest_step(model, data, torch.optim.AdamW(model.parameters(), lr=0.0014), int(steps))


def predict(annotations: str, weights: str, images: str) -> dict[str, float]:
    """Tiny's mean time for an image after the first, on two threads, from the file to 100 RLE masks."""
    import torch
    from mmdet.structures.mask import encode_mask_results
    from mmengine.dataset import pseudo_collate
    from safetensors.torch import load_file

    use_threads(2)
    steps: list[dict[str, Any]] = [
        {"type": "LoadImageFromFile"},
        {"type": "Resize", "scale_factor": 1.0},
        {"type": "Pad", "size_divisor": 32},
        {"type": "PackDetInputs"},
    ]
    data, model = mmdet_dataset(Path(annotations), steps), mmdet_network("tiny", 5).eval()
    model.load_state_dict(load_file(weights))
    times = []
    for index in range(1 + int(images)):
        start = time.perf_counter()
        with torch.no_grad():
            masks = model.test_step(pseudo_collate([data[index]]))[0].pred_instances.masks
        encode_mask_results(masks.numpy())
        times.append(time.perf_counter() - start)
    return {"seconds": sum(times[1:]) / int(images), "detections": len(masks)}


def python_loader(annotations: str, config: str, samples: str, cache: str) -> dict[str, float]:
    """Ours, reading the arrays that a trainer would. With the cache, one epoch fills it first."""
    import cocoprep

    loader = cocoprep.Loader(annotations, config=config, mask_stride=4, no_cache=cache == "cold")
    for _ in loader if cache == "warm" else ():
        pass
    start, seen = time.process_time(), 0
    while seen < int(samples):
        for batch in loader:
            _ = batch.boxes, batch.labels, batch.offsets, batch.packed_masks
            seen += len(batch.images)
    return {"samples_per_second": seen / (time.process_time() - start)}


def rank_gap(annotations: str, config: str, batch: str) -> dict[str, float]:
    """Ours, for ten epochs on eight ranks: the mean gap between a step's most and fewest instances."""
    import numpy as np

    import cocoprep

    gaps: dict[str, float] = {}
    for name in ("plain", "balanced"):
        options: dict[str, Any] = {
            "config": config,
            "batch_size": int(batch),
            "mask_stride": 4,
            "world_size": 8,
        }
        loaders = (
            cocoprep.Loader(annotations, rank=rank, balance_ranks=name == "balanced", **options)
            for rank in range(8)
        )
        counts = [[len(each.labels) for _ in range(10) for each in loader] for loader in loaders]
        gaps |= {name: float(np.ptp(counts, axis=0).mean()), "mean": float(np.mean(counts))}
    return gaps


def runner(annotations: str, setup: str, steps: str) -> dict[str, float]:
    """RTMDet-Ins-tiny at batch 2 under the Runner: as it is, with our "loop", or with our "head" too."""
    import tempfile

    import mmdet
    from mmengine import Config
    from mmengine.runner import Runner

    use_threads(2)
    path, configs = Path(annotations), Path(mmdet.__file__).parent / ".mim/configs/rtmdet"
    names = [category["name"] for category in json.loads(path.read_text())["categories"]]
    config = Config.fromfile(configs / "rtmdet-ins_tiny_8xb32-300e_coco.py")
    config.model.backbone.init_cfg = None
    for part in (config.model.backbone, config.model.neck, config.model.bbox_head):
        part.norm_cfg.type = "BN"
    config.model.bbox_head.num_classes = len(names)
    config.train_dataloader.update(batch_size=2, num_workers=0, persistent_workers=False)
    config.train_dataloader.dataset.update(
        data_root=str(path.parent),
        ann_file=path.name,
        data_prefix={"img": "images"},
        metainfo={"classes": names},
    )
    config.update(
        {f"{use}_{part}": None for use in ("val", "test") for part in ("cfg", "dataloader", "evaluator")}
    )
    config.update(log_level="ERROR", randomness={"seed": 0}, param_scheduler=None, custom_hooks=[])
    config.default_hooks.checkpoint = None
    config.train_cfg = {"type": "IterBasedTrainLoop", "max_iters": int(steps)}
    if setup != "stock":
        importlib.import_module("cocoprep.mmdet")
        config.train_cfg["type"] = "CocoprepIterLoop"
    if setup == "head":
        config.model.bbox_head.type = "BoundedRTMDetInsHead"
    with tempfile.TemporaryDirectory() as config.work_dir:
        made = Runner.from_cfg(config)
        made.train()
    waits, whole = (made.message_hub.get_scalar(f"train/{name}").data[0] for name in ("data_time", "time"))
    return {"wait_seconds": waits[1:].mean(), "seconds": whole[1:].mean()}


def jittered_results(truth: Any) -> list[dict[str, Any]]:
    """A detection for each true polygon, a little off, and for some a second."""
    import numpy as np

    random, results = np.random.default_rng(0), []
    for each in truth.dataset["annotations"]:
        for _ in range(1 + (random.random() < 0.2)):
            shift = random.normal(0, 2, 2)
            polygon = (np.reshape(each["segmentation"], (-1, 2)) + shift).ravel().tolist()
            mask = truth.annToRLE({**each, "segmentation": [polygon]})
            box = np.add(each["bbox"], [*shift, 0, 0]).tolist()
            ids = {key: each[key] for key in ("image_id", "category_id")}
            results.append(
                {
                    **ids,
                    "score": random.random(),
                    "bbox": box,
                    "segmentation": {**mask, "counts": mask["counts"].decode()},
                }
            )
    return results


def write_results(annotations: str, path: str) -> dict[str, float]:
    from pycocotools.coco import COCO

    Path(path).write_text(json.dumps(jittered_results(COCO(annotations))))
    return {}


def coco_figures(truth: Any, results: list[dict[str, Any]], cap: int) -> dict[str, list[float]]:
    """As MMDetection calls COCOeval: masks are scored without the boxes, so with their own areas."""
    from pycocotools.cocoeval import COCOeval

    figures = {}
    truth.dataset.setdefault("info", {})
    for kind in ("bbox", "segm"):
        given = [
            {key: value for key, value in each.items() if key != "bbox" or kind == "bbox"} for each in results
        ]
        run = COCOeval(truth, truth.loadRes(given), kind)
        run.params.maxDets = [1, 10, cap]
        run.evaluate()
        run.accumulate()
        run.summarize()
        precision = run.eval["precision"][..., 0, -1]  # the first figure is -1 unless the cap is 100
        figures[kind] = [precision[precision > -1].mean(), *run.stats[1:]]
    return figures


def evaluate(annotations: str, results: str, cap: str) -> dict[str, float]:
    from pycocotools.coco import COCO

    start = time.perf_counter()
    coco_figures(COCO(annotations), json.loads(Path(results).read_text()), int(cap))
    return {"seconds": time.perf_counter() - start}


if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        result = globals()[sys.argv[1]](*sys.argv[2:])
    print(json.dumps(result))
