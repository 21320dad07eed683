"""The MMDetection config that goes with exported weights. It has no _base_, so it stands alone."""

from __future__ import annotations

import colorsys
import json
import pprint
from typing import Any

from cocoprep.convert.steps import for_prediction

MARK = "# Exported from cocodet"
STOCK_NORMALIZATION = {"mean": [103.53, 116.28, 123.675], "std": [57.375, 57.12, 58.395], "to_rgb": False}
STOCK_TEST_PIPELINE: list[dict[str, Any]] = [
    {"type": "Resize", "scale": [640, 640], "keep_ratio": True},
    {"type": "Pad", "size": [640, 640], "pad_val": {"img": [114, 114, 114]}},
]
STOCK_TEST_SETTINGS = {
    "min_bbox_size": 0,
    "score_thr": 0.05,
    "nms": {"type": "nms", "iou_threshold": 0.6},
    "max_per_img": 100,
    "mask_thr_binary": 0.5,
}
# The depth and width of each size, and the CSP blocks of its neck.
SIZES = {
    "nano": (0.167, 0.25, 1),
    "tiny": (0.167, 0.375, 1),
    "s": (0.33, 0.5, 1),
    "m": (0.67, 0.75, 2),
    "l": (1, 1, 3),
    "x": (1.33, 1.25, 4),
}

HEAD = f"""{MARK}. To test or train with it, set these paths.
data_root = "data/coco/"
train_ann_file = "annotations/instances_train2017.json"
train_images = "train2017/"
val_ann_file = "annotations/instances_val2017.json"
val_images = "val2017/"

# These belong to the weights. MMDetection numbers classes in the annotation file's order, so that file
# must list its categories in the order of `classes`.
"""

SORTED_TEST = """
# The classes above are by ascending id, and this lets tools/test.py take a file in any order. Remove it
# to test weights that MMDetection has trained further.
test_evaluator = dict(val_evaluator, sort_categories=True)
"""

# It keeps the stock head's name, so the copy of the config that a Runner dumps, without code, still builds.
CROPPING_HEAD = """

# These weights need each mask cut to its box and 2 pixels more, which the stock head does not do. This
# teaches it test_cfg.crop_masks. A config that inherits from this file has it; a dumped copy does not.
def register_cropping_head():
    mmdet = __import__("mmdet.models")  # with an import statement, MMEngine would read this file lazily

    @mmdet.registry.MODELS.register_module(name="RTMDetInsSepBNHead", force=True)
    class CroppingHead(mmdet.models.RTMDetInsSepBNHead):
        def _bbox_mask_post_process(self, results, mask_feat, cfg, rescale, with_nms, img_meta):
            results = super()._bbox_mask_post_process(results, mask_feat, cfg, rescale, with_nms, img_meta)
            if cfg.get("crop_masks"):
                across, down = img_meta["scale_factor"] if rescale else (1, 1)
                margins = results.bboxes.new_tensor([-2 / across, -2 / down, 2 / across, 2 / down])
                kept = (results.bboxes + margins - 0.5).ceil().clamp(min=0).long()
                for mask, (x1, y1, x2, y2) in zip(results.masks, kept.tolist()):
                    mask[:y1] = mask[y2:] = mask[:, :x1] = mask[:, x2:] = False
            return results


if "mmengine" in __import__("sys").modules:  # other readers need no head
    register_cropping_head()
"""

BODY = """
default_scope = "mmdet"
metainfo = dict(classes=classes, palette=palette)
channels = int(256 * widen_factor)
norm_cfg = dict(type="SyncBN")
act_cfg = dict(type="SiLU", inplace=True)
model = dict(
    type="RTMDet",
    data_preprocessor=dict(
        type="DetDataPreprocessor", mean=mean, std=std, bgr_to_rgb=bgr_to_rgb, pad_size_divisor=32
    ),
    backbone=dict(
        type="CSPNeXt",
        arch="P5",
        expand_ratio=0.5,
        deepen_factor=deepen_factor,
        widen_factor=widen_factor,
        channel_attention=True,
        norm_cfg=norm_cfg,
        act_cfg=act_cfg,
    ),
    neck=dict(
        type="CSPNeXtPAFPN",
        in_channels=[channels, 2 * channels, 4 * channels],
        out_channels=channels,
        num_csp_blocks=num_csp_blocks,
        expand_ratio=0.5,
        norm_cfg=norm_cfg,
        act_cfg=act_cfg,
    ),
    bbox_head=dict(
        type="RTMDetInsSepBNHead",
        num_classes=len(classes),
        in_channels=channels,
        feat_channels=channels,
        stacked_convs=2,
        share_conv=True,
        pred_kernel_size=1,
        norm_cfg=dict(type="SyncBN", requires_grad=True),
        act_cfg=act_cfg,
        anchor_generator=dict(type="MlvlPointGenerator", offset=0, strides=[8, 16, 32]),
        bbox_coder=dict(type="DistancePointBBoxCoder"),
        loss_cls=dict(type="QualityFocalLoss", use_sigmoid=True, beta=2.0, loss_weight=1.0),
        loss_bbox=dict(type="GIoULoss", loss_weight=2.0),
        loss_mask=dict(type="DiceLoss", loss_weight=2.0, eps=5e-6, reduction="mean"),
    ),
    train_cfg=dict(
        assigner=dict(type="DynamicSoftLabelAssigner", topk=13), allowed_border=-1, pos_weight=-1, debug=False
    ),
    test_cfg=test_settings,
)

# Validation and testing.
val_dataloader = dict(
    batch_size=1,
    num_workers=2,
    persistent_workers=True,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(
        type="CocoDataset",
        metainfo=metainfo,
        data_root=data_root,
        ann_file=val_ann_file,
        data_prefix=dict(img=val_images),
        test_mode=True,
        pipeline=test_pipeline,
    ),
)
val_evaluator = dict(type="CocoMetric", ann_file=data_root + val_ann_file, metric=["bbox", "segm"])
val_cfg = dict(type="ValLoop")
test_dataloader = val_dataloader
test_cfg = dict(type="TestLoop")
TEST_EVALUATOR

# Training, by RTMDet-Ins-s's recipe for COCO, which is not the one that made the weights.
loading = [
    dict(type="LoadImageFromFile"),
    dict(type="LoadAnnotations", with_bbox=True, with_mask=True, poly2mask=False),
]
cropping = dict(type="RandomCrop", crop_size=(640, 640), recompute_bbox=True, allow_negative_crop=True)
filtering = dict(type="FilterAnnotations", min_gt_bbox_wh=(1, 1))
finishing = [
    dict(type="YOLOXHSVRandomAug"),
    dict(type="RandomFlip", prob=0.5),
    dict(type="Pad", size=(640, 640), pad_val=dict(img=(114, 114, 114))),
]
train_pipeline = [
    *loading,
    dict(type="CachedMosaic", img_scale=(640, 640), pad_val=114.0),
    dict(type="RandomResize", scale=(1280, 1280), ratio_range=(0.5, 2.0), keep_ratio=True),
    cropping,
    *finishing,
    dict(
        type="CachedMixUp",
        img_scale=(640, 640),
        ratio_range=(1.0, 1.0),
        max_cached_images=20,
        pad_val=(114, 114, 114),
    ),
    filtering,
    dict(type="PackDetInputs"),
]
train_pipeline_stage2 = [
    *loading,
    dict(type="RandomResize", scale=(640, 640), ratio_range=(0.5, 2.0), keep_ratio=True),
    cropping,
    filtering,
    *finishing,
    dict(type="PackDetInputs"),
]
train_dataloader = dict(
    batch_size=32,
    num_workers=10,
    persistent_workers=True,
    sampler=dict(type="DefaultSampler", shuffle=True),
    dataset=dict(
        type="CocoDataset",
        metainfo=metainfo,
        data_root=data_root,
        ann_file=train_ann_file,
        data_prefix=dict(img=train_images),
        filter_cfg=dict(filter_empty_gt=True, min_size=32),
        pipeline=train_pipeline,
    ),
)
train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=300, val_interval=10, dynamic_intervals=[(280, 1)])
optim_wrapper = dict(
    type="OptimWrapper",
    optimizer=dict(type="AdamW", lr=0.004, weight_decay=0.05),
    paramwise_cfg=dict(norm_decay_mult=0, bias_decay_mult=0, bypass_duplicate=True),
)
auto_scale_lr = dict(enable=False, base_batch_size=256)
param_scheduler = [
    dict(type="LinearLR", start_factor=1e-5, by_epoch=False, begin=0, end=1000),
    dict(
        type="CosineAnnealingLR",
        eta_min=0.0002,
        begin=150,
        end=300,
        T_max=150,
        by_epoch=True,
        convert_to_iter_based=True,
    ),
]
custom_hooks = [
    dict(type="EMAHook", ema_type="ExpMomentumEMA", momentum=0.0002, update_buffers=True, priority=49),
    dict(type="PipelineSwitchHook", switch_epoch=280, switch_pipeline=train_pipeline_stage2),
]

# The runtime.
default_hooks = dict(
    checkpoint=dict(type="CheckpointHook", interval=10, max_keep_ckpts=3),
    logger=dict(type="LoggerHook", interval=50),
    visualization=dict(type="DetVisualizationHook"),
)
visualizer = dict(type="DetLocalVisualizer", vis_backends=[dict(type="LocalVisBackend")], name="visualizer")
env_cfg = dict(mp_cfg=dict(mp_start_method="fork", opencv_num_threads=0), dist_cfg=dict(backend="nccl"))
log_level = "INFO"
load_from = None
resume = False
"""


def as_python(value: Any) -> Any:
    """MMDetection wants tuples where JSON has lists of numbers."""
    if isinstance(value, dict):
        return {key: as_python(item) for key, item in value.items()}
    if isinstance(value, list):
        items = [as_python(item) for item in value]
        return tuple(items) if items and all(isinstance(item, (int, float)) for item in items) else items
    return value


def make_palette(count: int) -> list[tuple[int, ...]]:
    """COCO's own has too few colours for some models. Steps of the golden ratio keep neighbours apart."""
    colors = (colorsys.hsv_to_rgb(0.618 * number % 1, 0.8, 1) for number in range(count))
    return [tuple(round(255 * channel) for channel in color) for color in colors]


def export_test_pipeline(saved: list[Any], notes: list[str]) -> list[Any]:
    steps = []
    for step in for_prediction(saved, "the test pipeline", notes):
        if step["type"] == "LimitSize":
            notes.append(
                f"MMDetection has no LimitSize, so it will not shrink images over {step['max_side']} pixels"
            )
        elif step["type"] == "ResizeToMultiple":
            notes.append("MMDetection has no ResizeToMultiple, so it will pad images instead")
        elif step["type"] != "Normalize":
            steps.append(step)
    if not any(step["type"] == "Resize" for step in steps):  # its head needs a scale_factor
        steps.insert(0, {"type": "Resize", "scale_factor": 1.0})
    for step in steps:
        if isinstance(step.get("pad_val"), (int, float)):  # a bare number would pad one channel alone
            step["pad_val"] = {"img": [step["pad_val"]] * 3}
        if isinstance(step.get("scale_factor"), int):
            step["scale_factor"] = float(step["scale_factor"])
    pack = {
        "type": "PackDetInputs",
        "meta_keys": ("img_id", "img_path", "ori_shape", "img_shape", "scale_factor"),
    }
    return [{"type": "LoadImageFromFile"}, *steps, {"type": "LoadAnnotations", "with_bbox": True}, pack]


def export_test_settings(saved: dict[str, Any], notes: list[str]) -> dict[str, Any]:
    settings = {**STOCK_TEST_SETTINGS, "nms_pre": max(1000, 10 * saved.get("max_per_img", 100))}
    if saved.get("crop_masks"):
        settings["crop_masks"] = True
        notes.append(
            "its masks must be cut to their boxes, and the exported config makes MMDetection's head do that; "
            "with another config they have stray pixels, unless it has BoundedRTMDetInsHead and "
            "model.test_cfg.crop_masks=True"
        )
    if saved.get("center_masks"):
        notes.append(
            "MMDetection has no center_masks, so its masks lie half an input pixel further up and left"
        )
    if saved.get("tile_size"):
        notes.append(
            f"MMDetection runs an image whole, where cocodet takes tiles of {saved['tile_size']} pixels, so "
            "results differ on larger images"
        )
    if saved.get("max_per_img", 0) > 100:
        notes.append(
            "CocoMetric's mAP counts 100 detections of a class in an image, so on crowded images it is below "
            "cocodet's AP"
        )
    # cap_pixels only raises max_per_img for images larger than any in training.
    known = (*settings, "center_masks", "tile_size", "tile_overlap", "cap_pixels")
    if others := [key for key, value in saved.items() if value and key not in known]:
        notes.append(f"MMDetection has no {', '.join(others)}, so its predictions will differ from cocodet's")
    return {key: saved.get(key, value) for key, value in settings.items()}


def config_text(
    size: str, classes: list[str], metadata: dict[str, str], sorts: bool, notes: list[str]
) -> str:
    """`sorts` makes testing number a file's categories by ascending id."""
    normalization = json.loads(metadata.get("normalization", "null")) or STOCK_NORMALIZATION
    steps = json.loads(metadata.get("test_pipeline", "null"))
    values: dict[str, Any] = {
        "classes": tuple(classes),
        "palette": make_palette(len(classes)),
        **dict(zip(("deepen_factor", "widen_factor", "num_csp_blocks"), SIZES[size])),
        "mean": normalization["mean"],
        "std": normalization["std"],
        "bgr_to_rgb": normalization["to_rgb"],
        "test_pipeline": as_python(
            export_test_pipeline(STOCK_TEST_PIPELINE if steps is None else steps, notes)
        ),
        "test_settings": export_test_settings(json.loads(metadata.get("test", "{}")), notes),
    }
    lines = [
        f"{name} = {pprint.pformat(value, width=100, compact=True, sort_dicts=False)}\n"
        for name, value in values.items()
    ]
    evaluator = SORTED_TEST.strip() if sorts else "test_evaluator = val_evaluator"
    cropping = CROPPING_HEAD if "crop_masks" in values["test_settings"] else ""
    return HEAD + "".join(lines) + BODY.replace("TEST_EVALUATOR", evaluator) + cropping
