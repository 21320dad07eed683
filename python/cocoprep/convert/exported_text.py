"""The fixed passages of an exported MMDetection or MMRotate config."""

from typing import NamedTuple

MARK = "# Exported from cocodet"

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

BIFPN_IMPORT = """
# MMDetection has no BiFPN, so this config needs the cocoprep package.
custom_imports = dict(imports=["cocoprep.mmdet"])
"""

TESTING = """
# Validation and testing.
val_dataloader = dict(
    batch_size=1,
    num_workers=2,
    persistent_workers=True,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(
        type="{dataset}",
        metainfo=metainfo,
        data_root=data_root,
        ann_file=val_ann_file,
        data_prefix=dict({images}=val_images),
        test_mode=True,
        pipeline=test_pipeline,
    ),
)
val_evaluator = {evaluator}
val_cfg = dict(type="ValLoop")
test_dataloader = val_dataloader
test_cfg = dict(type="TestLoop")
"""

TRAIN_DATALOADER = """train_dataloader = dict(
    batch_size={batch_size},
    num_workers={workers},
    persistent_workers=True,
    sampler=dict(type="DefaultSampler", shuffle=True),
    dataset=dict(
        type="{dataset}",
        metainfo=metainfo,
        data_root=data_root,
        ann_file=train_ann_file,
        data_prefix=dict({prefixes}),
        filter_cfg=dict(filter_empty_gt=True, min_size=32),
        pipeline=train_pipeline,
    ),
)"""

RTMDET_TRAINING = f"""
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
{TRAIN_DATALOADER.format(batch_size=32, workers=10, dataset="CocoDataset", prefixes="img=train_images")}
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
"""

SCHEDULE_1X = """train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=12, val_interval=1)
optim_wrapper = dict(
    type="OptimWrapper", optimizer=dict(type="SGD", lr={rate}, momentum=0.9, weight_decay=0.0001){clipping}
)
auto_scale_lr = dict(enable=False, base_batch_size={total_batch})
param_scheduler = [
    dict(type="LinearLR", start_factor={first_share}, by_epoch=False, begin=0, end=500),
    dict(type="MultiStepLR", by_epoch=True, begin=0, end=12, milestones=[8, 11], gamma=0.1),
]"""

SEMANTIC_MAPS = """train_maps = "stuffthingmaps/train2017/"  # PNGs of the semantic head's classes
"""


def coco_training(has_masks: bool, has_maps: bool) -> str:
    labels = "with_bbox=True" + ", with_mask=True" * has_masks + ", with_seg=True" * has_maps
    prefixes = "img=train_images" + ", seg=train_maps" * has_maps
    rate = 0.02 if has_masks else 0.01
    return f"""
# Training, by the stock 1x recipe for COCO, which is not the one that made the weights.
{SEMANTIC_MAPS * has_maps}train_pipeline = [
    dict(type="LoadImageFromFile"),
    dict(type="LoadAnnotations", {labels}),
    dict(type="Resize", scale=(1333, 800), keep_ratio=True),
    dict(type="RandomFlip", prob=0.5),
    dict(type="PackDetInputs"),
]
{TRAIN_DATALOADER.format(batch_size=2, workers=2, dataset="CocoDataset", prefixes=prefixes)}
{SCHEDULE_1X.format(rate=rate, clipping="", total_batch=16, first_share=0.001)}
"""


DOTA_TRAINING = f"""
# Training, by Oriented R-CNN's 1x recipe for DOTA, which is not the one that made the weights.
train_pipeline = [
    dict(type="mmdet.LoadImageFromFile"),
    dict(type="mmdet.LoadAnnotations", with_bbox=True, box_type="qbox"),
    dict(type="ConvertBoxType", box_type_mapping=dict(gt_bboxes="rbox")),
    dict(type="mmdet.Resize", scale=(1024, 1024), keep_ratio=True),
    dict(type="mmdet.RandomFlip", prob=0.75, direction=["horizontal", "vertical", "diagonal"]),
    dict(type="mmdet.PackDetInputs"),
]
{TRAIN_DATALOADER.format(batch_size=2, workers=2, dataset="DOTADataset", prefixes="img_path=train_images")}
{SCHEDULE_1X.format(rate=0.005, clipping=", clip_grad=dict(max_norm=35)", total_batch=2, first_share="1 / 3")}
"""

RUNTIME = """
# The runtime.
default_hooks = dict(
    checkpoint=dict(type="CheckpointHook", interval=10, max_keep_ckpts=3),
    logger=dict(type="LoggerHook", interval=50),
    visualization=dict(type="{scope}DetVisualizationHook"),
)
visualizer = dict(type="{visualizer}", vis_backends=[dict(type="LocalVisBackend")], name="visualizer")
env_cfg = dict(mp_cfg=dict(mp_start_method="fork", opencv_num_threads=0), dist_cfg=dict(backend="nccl"))
log_level = "INFO"
load_from = None
resume = False
"""


class Toolbox(NamedTuple):
    """The passages in which MMDetection and MMRotate differ, whatever the model."""

    head: str
    before_model: str
    testing: str
    runtime: str


MMDETECTION = Toolbox(
    head=f"""{MARK}. To test or train with it, set these paths.
data_root = "data/coco/"
train_ann_file = "annotations/instances_train2017.json"
train_images = "train2017/"
val_ann_file = "annotations/instances_val2017.json"
val_images = "val2017/"

# These belong to the weights. MMDetection numbers classes in the annotation file's order, so that file
# must list its categories in the order of `classes`.
""",
    before_model="""
default_scope = "mmdet"
metainfo = dict(classes=classes, palette=palette)
""",
    testing=TESTING.format(
        dataset="CocoDataset",
        images="img",
        evaluator='dict(type="CocoMetric", ann_file=data_root + val_ann_file, metric=metrics)',
    ),
    runtime=RUNTIME.format(scope="", visualizer="DetLocalVisualizer"),
)

MMROTATE = Toolbox(
    head=f"""{MARK}, for MMRotate 1.x. To test or train with it, set these paths.
# DOTADataset takes PNG images, and label files without header lines.
data_root = "data/split_ss_dota/"
train_ann_file = "train/annfiles/"
train_images = "train/images/"
val_ann_file = "val/annfiles/"
val_images = "val/images/"

# These belong to the weights.
""",
    before_model="""
default_scope = "mmrotate"
# A class has no spaces in DOTA's files.
metainfo = dict(classes=[name.replace(" ", "-") for name in classes], palette=palette)
""",
    testing=TESTING.format(
        dataset="DOTADataset", images="img_path", evaluator='dict(type="DOTAMetric", metric="mAP")'
    ),
    runtime=RUNTIME.format(scope="mmdet.", visualizer="RotLocalVisualizer"),
)
