"""The table of converters, under the names of src/model/ops/operations.h.

A converter takes the context, the node and its inputs. A layer's gives a map, a selection's gives Rois, and a
detection's gives Detections. A mask's gives the masks of the context's detections or, if it depends on
requested_rois, that of the requested one.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from cocoprep.onnx_export import layers, rcnn, retinanet, roi_layers, rtmdet

CONVERTERS: dict[str, Callable[..., Any]] = {
    "add": layers.add,
    "batch_norm": layers.batch_norm,
    "channel_attention": layers.channel_attention,
    "concat": layers.concat,
    "conv": layers.conv,
    "flatten": roi_layers.flatten,
    "mask_logits": roi_layers.mask_logits,
    "max_pool": layers.max_pool,
    "relu": layers.relu,
    "roi_align": roi_layers.roi_align,
    "upsample": layers.upsample,
    "weighted_sum": layers.weighted_sum,
    "retina_detect": retinanet.detect,
    "proposals": rcnn.proposals,
    "refine_rois": rcnn.refine_rois,
    "roi_detect": rcnn.detect,
    "requested_rois": rcnn.requested_rois,
    "paste_masks": rcnn.paste_masks,
    "rtmdet_detect": rtmdet.detect,
    "rtmdet_mask": rtmdet.mask,
}
