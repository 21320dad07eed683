"""What MMDetection and MMRotate take for the arguments that a config leaves out."""

from __future__ import annotations

from typing import Any

from cocoprep.convert.architectures import OUR_BIFPN
from cocoprep.convert.common_sections import box_loss_section, coder_section

RESNET_DEFAULTS = {
    "in_channels": 3,
    "num_stages": 4,
    "strides": [1, 2, 2, 2],
    "dilations": [1, 1, 1, 1],
    "zero_init_residual": True,
}
YOLO_NORM = {"type": "BN", "momentum": 0.03, "eps": 0.001}
NEAREST = {"mode": "nearest"}
MEAN_LOSS = {"reduction": "mean", "loss_weight": 1}
OVERLAPS = {"iou_calculator": {"type": "BboxOverlaps2D"}}
RPN_HEAD = {
    "feat_channels": 256,
    "num_convs": 1,
    "anchor_generator": {"type": "AnchorGenerator", "scales": [8, 16, 32], "ratios": [0.5, 1, 2]},
    "bbox_coder": coder_section([1, 1, 1, 1]),
    "loss_cls": {"type": "CrossEntropyLoss", "use_sigmoid": True},
    "loss_bbox": box_loss_section(1 / 9, 1),
}
ROI_ALIGN = {"sampling_ratio": 0, "aligned": True}
CONVS = {"num_convs": 4, "in_channels": 256, "conv_out_channels": 256}
MASK_HEAD = {
    **CONVS,
    "roi_feat_size": 14,
    "conv_kernel_size": 3,
    "upsample_cfg": {"type": "deconv", "scale_factor": 2},
    "predictor_cfg": {"type": "Conv"},
    "loss_mask": {"type": "CrossEntropyLoss", "use_mask": True},
}
ROI_HEAD = {"mask_roi_extractor": None}
# Those that are None or False are here only where cocodet has something else.
DEFAULTS: dict[str, dict[str, Any]] = {
    "BN": {"requires_grad": True, "eps": 1e-5, "momentum": 0.1},
    "ResNet": RESNET_DEFAULTS,
    "ResNeXt": {**RESNET_DEFAULTS, "groups": 1},
    "CSPNeXt": {
        "deepen_factor": 1,
        "out_indices": [2, 3, 4],
        "spp_kernel_sizes": [5, 9, 13],
        "norm_cfg": YOLO_NORM,
    },
    "CSPNeXtPAFPN": {
        "num_csp_blocks": 3,
        "upsample_cfg": {**NEAREST, "scale_factor": 2},
        "norm_cfg": YOLO_NORM,
    },
    "ChannelMapper": {"kernel_size": 3, "bias": "auto", "act_cfg": {"type": "ReLU"}},
    "FPN": {"end_level": -1, "add_extra_convs": False, "upsample_cfg": NEAREST},
    OUR_BIFPN: {
        "end_level": -1,
        "norm_cfg": {"type": "BN"},
        "act_cfg": {"type": "SiLU"},
        "upsample_cfg": NEAREST,
        "weight_method": "fast_attn",
        "separable_conv": True,
        "epsilon": 1e-4,
    },
    "RTMDetInsSepBNHead": {
        "num_prototypes": 8,
        "dyconv_channels": 8,
        "num_dyconvs": 3,
        "mask_loss_stride": 4,
    },
    "RPNHead": RPN_HEAD,
    "OrientedRPNHead": RPN_HEAD,
    "StandardRoIHead": ROI_HEAD,
    "CascadeRoIHead": ROI_HEAD,
    "HybridTaskCascadeRoIHead": {
        **ROI_HEAD,
        "semantic_fusion": ["bbox", "mask"],
        "interleaved": True,
        "mask_info_flow": True,
    },
    "SingleRoIExtractor": {"finest_scale": 56},
    "RotatedSingleRoIExtractor": {"finest_scale": 56},
    "RoIAlign": {**ROI_ALIGN, "pool_mode": "avg"},
    "RoIAlignRotated": {**ROI_ALIGN, "clockwise": False},
    "Shared2FCBBoxHead": {
        "with_cls": True,
        "with_reg": True,
        "roi_feat_size": 7,
        "in_channels": 256,
        "fc_out_channels": 1024,
        "bbox_coder": coder_section([0.1, 0.1, 0.2, 0.2]),
        "predict_box_type": "hbox",
        "reg_class_agnostic": False,
        "reg_predictor_cfg": {"type": "Linear"},
        "cls_predictor_cfg": {"type": "Linear"},
        "loss_cls": {"type": "CrossEntropyLoss"},
        "loss_bbox": box_loss_section(1, 1),
    },
    "FCNMaskHead": MASK_HEAD,
    "HTCMaskHead": {**MASK_HEAD, "with_conv_res": True},
    "FusedSemanticHead": {
        **CONVS,
        "num_classes": 183,
        "seg_scale_factor": 1 / 8,
        "loss_seg": {"type": "CrossEntropyLoss", "ignore_index": 255, "loss_weight": 0.2},
    },
    "AnchorGenerator": {"scale_major": True, "center_offset": 0},
    "MlvlPointGenerator": {"offset": 0.5},
    "DeltaXYWHBBoxCoder": {"clip_border": True, "target_stds": [1] * 4},
    "MidpointOffsetCoder": {"angle_version": "oc", "target_stds": [1] * 6},
    "DeltaXYWHTRBBoxCoder": {
        "angle_version": "oc",
        "target_stds": [1] * 5,
        "edge_swap": False,
        "proj_xy": False,
    },
    "DistancePointBBoxCoder": {"clip_border": True},
    "FocalLoss": MEAN_LOSS,
    "QualityFocalLoss": MEAN_LOSS,
    "L1Loss": MEAN_LOSS,
    "SmoothL1Loss": {**MEAN_LOSS, "beta": 1},
    "CrossEntropyLoss": {**MEAN_LOSS, "use_sigmoid": False, "use_mask": False},
    "GIoULoss": {**MEAN_LOSS, "eps": 1e-6},
    "DiceLoss": {**MEAN_LOSS, "use_sigmoid": True, "activate": True, "eps": 1e-3},
    "MaxIoUAssigner": {
        **OVERLAPS,
        "min_pos_iou": 0,
        "match_low_quality": True,
        "gt_max_assign_all": True,
        "ignore_iof_thr": -1,
        "ignore_wrt_candidates": True,
    },
    "RandomSampler": {"neg_pos_ub": -1, "add_gt_as_proposals": True},
    "DynamicSoftLabelAssigner": {**OVERLAPS, "soft_center_radius": 3, "iou_weight": 3},
    "soft_nms": {"method": "linear", "min_score": 1e-3, "sigma": 0.5},
}
