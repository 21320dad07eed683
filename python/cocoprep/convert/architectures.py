"""cocodet's models, with the keys of a config's `model` section. docs/config-keys.md lists them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from cocoprep.convert.mmconfig import dig

RTMDET_INS, RETINANET, RETINANET_BIFPN = "rtmdet-ins", "retinanet", "retinanet-bifpn"
MASK_RCNN, CASCADE_MASK_RCNN, HTC, ORIENTED_RCNN = "mask-rcnn", "cascade-mask-rcnn", "htc", "oriented-rcnn"
DETECTOR_NAMES = "RTMDet-Ins, RetinaNet, Mask R-CNN, Cascade Mask R-CNN, HTC and Oriented R-CNN"
OUR_BIFPN = "CocoprepBiFPN"  # users' own necks are registered as BiFPN
# The depth and width of each size, and the CSP blocks of its neck.
CSPNEXT_SIZES = {
    "nano": (0.167, 0.25, 1),
    "tiny": (0.167, 0.375, 1),
    "s": (0.33, 0.5, 1),
    "m": (0.67, 0.75, 2),
    "l": (1, 1, 3),
    "x": (1.33, 1.25, 4),
}
WIDTHS = {width: size for size, (_, width, _) in CSPNEXT_SIZES.items()}
RESNET_BLOCKS = {
    "r18": [2, 2, 2, 2],
    "r34": [3, 4, 6, 3],
    "r50": [3, 4, 6, 3],
    "r101": [3, 4, 23, 3],
    "x101": [3, 4, 23, 3],
}
STAGE_STRIDES = [4, 8, 16, 32]
CASCADE_STAGES = 3
BACKBONE_DEFAULTS: dict[str, Any] = {"frozen_stages": -1, "norm_eval": False, "base_channels": 64}
RETINANET_DEFAULTS = {
    **BACKBONE_DEFAULTS,
    "neck_channels": 256,
    "start_level": 1,
    "num_outs": 5,
    "add_extra_convs": "on_input",
    "bifpn_layers": 3,
    "stacked_convs": 4,
    "feat_channels": 256,
    "octave_base_scale": 4,
    "scales_per_octave": 3,
    "scales": [],
    "ratios": [0.5, 1, 2],
    "target_stds": [1, 1, 1, 1],
    "pos_iou_thr": 0.5,
    "neg_iou_thr": 0.4,
    "min_pos_iou": 0,
    "match_low_quality": True,
    "focal_gamma": 2,
    "focal_alpha": 0.25,
    "smooth_l1_beta": 0,
    "loss_cls_weight": 1,
    "loss_bbox_weight": 1,
}
TWO_STAGE_DEFAULTS = {
    **BACKBONE_DEFAULTS,
    "neck_channels": 256,
    "scales": [8],
    "ratios": [0.5, 1, 2],
    "rpn_channels": 256,
    "rpn_pos_iou_thr": 0.7,
    "rpn_neg_iou_thr": 0.3,
    "rpn_min_pos_iou": 0.3,
    "rpn_samples": 256,
    "rpn_pos_fraction": 0.5,
    "allowed_border": 0,
    "rpn_smooth_l1_beta": 1 / 9,
    "loss_rpn_cls_weight": 1,
    "loss_rpn_bbox_weight": 1,
    "rpn_nms_iou": 0.7,
    "train_nms_pre": 2000,
    "train_proposals": 2000,
    "test_nms_pre": 1000,
    "test_proposals": 1000,
    "roi_samples": 512,
    "pos_fraction": 0.25,
    "pos_iou_thr": [0.5],
    "neg_iou_thr": [],  # this and the next are then pos_iou_thr
    "min_pos_iou": [],
    "match_low_quality": True,
    "finest_scale": 56,
    "fc_channels": 1024,
    "reg_class_agnostic": True,
    "target_stds": [0.1, 0.1, 0.2, 0.2],
    "smooth_l1_beta": 1,
    "loss_cls_weight": 1,
    "loss_bbox_weight": 1,
}
MASK_DEFAULTS = {**TWO_STAGE_DEFAULTS, "mask_convs": 4, "mask_channels": 256, "loss_mask_weight": 1}
CASCADE_DEFAULTS = {
    **MASK_DEFAULTS,
    "pos_iou_thr": [0.5, 0.6, 0.7],
    "target_stds": [0.1, 0.1, 0.2, 0.2, 0.05, 0.05, 0.1, 0.1, 0.033, 0.033, 0.067, 0.067],
    "stage_loss_weights": [1, 0.5, 0.25],
}
# Each family's keys. tests/binding/test_model_defaults.py holds them to those in src/model/families.
DEFAULT_SETTINGS: dict[str, dict[str, Any]] = {
    RTMDET_INS: BACKBONE_DEFAULTS,
    RETINANET: RETINANET_DEFAULTS,
    RETINANET_BIFPN: RETINANET_DEFAULTS,
    MASK_RCNN: {
        **MASK_DEFAULTS,
        "allowed_border": -1,
        "rpn_smooth_l1_beta": 0,
        "train_proposals": 1000,
        "reg_class_agnostic": False,
        "smooth_l1_beta": 0,
    },
    CASCADE_MASK_RCNN: {**CASCADE_DEFAULTS, "match_low_quality": False},
    HTC: {**CASCADE_DEFAULTS, "semantic_head": True, "semantic_classes": None, "loss_semantic_weight": 0.2},
    ORIENTED_RCNN: {
        **TWO_STAGE_DEFAULTS,
        "rpn_nms_iou": 0.8,
        "test_nms_pre": 2000,
        "test_proposals": 2000,
        "match_low_quality": False,
        "target_stds": [0.1, 0.1, 0.2, 0.2, 0.1],
    },
}
IOU_KEYS = ("pos_iou_thr", "neg_iou_thr", "min_pos_iou")
ASSIGNER_KEYS = (*IOU_KEYS, "match_low_quality")
IMAGENET_BGR = {"mean": [103.53, 116.28, 123.675], "std": [57.375, 57.12, 58.395], "to_rgb": False}
IMAGENET_RGB = {"mean": [123.675, 116.28, 103.53], "std": [58.395, 57.12, 57.375], "to_rgb": True}


@dataclass
class Architecture:
    family: str
    size: str
    settings: dict[str, Any] = field(default_factory=dict)  # the keys of our config's `model`

    def __getitem__(self, key: str) -> Any:
        default = self.defaults[key]
        value = self.settings.get(key, default)
        stands_for_list = isinstance(default, list) and isinstance(value, (int, float))
        return [value] if stands_for_list else value

    def take(self, section: Any, **keys: str) -> None:
        """Each keyword is a setting, with its name in the section. A value of another form is left."""
        for setting, key in keys.items():
            value = dig(section, key)
            is_list = isinstance(self.defaults[setting], list)
            if isinstance(value, (list, tuple) if is_list else (int, float)):
                self.settings[setting] = value

    @property
    def defaults(self) -> dict[str, Any]:
        return DEFAULT_SETTINGS[self.family]

    @property
    def name(self) -> str:
        return f"{self.family}-{self.size}"

    @property
    def has_masks(self) -> bool:
        return self.family in (RTMDET_INS, MASK_RCNN, CASCADE_MASK_RCNN, HTC)

    @property
    def is_two_stage(self) -> bool:
        return self.family in (MASK_RCNN, CASCADE_MASK_RCNN, HTC, ORIENTED_RCNN)

    @property
    def is_rotated(self) -> bool:
        return self.family == ORIENTED_RCNN

    @property
    def has_semantic_head(self) -> bool:
        return self.family == HTC and bool(self["semantic_head"])

    @property
    def stages(self) -> int:
        """Of the heads on RoIs."""
        return CASCADE_STAGES if self.family in (CASCADE_MASK_RCNN, HTC) else 1

    @property
    def deltas_per_box(self) -> int:
        return 5 if self.is_rotated else 4

    @property
    def on_resnet(self) -> bool:
        return self.size in RESNET_BLOCKS

    @property
    def has_bottlenecks(self) -> bool:
        return self.size in ("r50", "r101", "x101")

    @property
    def stage_channels(self) -> list[int]:
        if not self.on_resnet:
            return [int(128 * CSPNEXT_SIZES[self.size][1]) << stage for stage in range(4)]
        first = self["base_channels"] * (4 if self.has_bottlenecks else 1)
        return [first << stage for stage in range(4)]

    @property
    def priors_per_cell(self) -> int:
        if self.family == RTMDET_INS:
            return 1
        return len(self["ratios"]) * (len(self["scales"]) or self["scales_per_octave"])

    @property
    def normalization(self) -> dict[str, Any]:
        """Unless a pipeline has its own."""
        return IMAGENET_RGB if self.on_resnet else IMAGENET_BGR

    @property
    def stock_test_pipeline(self) -> list[dict[str, Any]]:
        if self.family != RTMDET_INS:
            scale = [1024, 1024] if self.is_rotated else [1333, 800]
            return [{"type": "Resize", "scale": scale, "keep_ratio": True}]
        return [
            {"type": "Resize", "scale": [640, 640], "keep_ratio": True},
            {"type": "Pad", "size": [640, 640], "pad_val": {"img": [114, 114, 114]}},
        ]

    @property
    def stock_test_settings(self) -> dict[str, Any]:
        iou_threshold = {RTMDET_INS: 0.6, ORIENTED_RCNN: 0.1}.get(self.family, 0.5)
        return {
            "score_thr": 0.001 if self.family == HTC else 0.05,
            "nms": {"type": "nms", "iou_threshold": iou_threshold},
            "max_per_img": 2000 if self.is_rotated else 100,
            **({"mask_thr_binary": 0.5} if self.has_masks else {}),
        }


def level_strides(first_stage: int, count: int) -> list[int]:
    return [STAGE_STRIDES[first_stage] << level for level in range(count)]
