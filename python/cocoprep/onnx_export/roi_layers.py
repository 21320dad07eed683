"""Converters of the layers that make or read a map for each RoI, as [RoIs, channels, side, side]."""

from __future__ import annotations

import numpy as np

from cocoprep.onnx_export.builder import Value, concat
from cocoprep.onnx_export.context import Context, Rois
from cocoprep.onnx_export.detections import area_of, sides_of
from cocoprep.onnx_export.network import Node


def flatten(context: Context, node: Node, x: Value) -> Value:
    return x.op("Flatten").unsqueeze(2, 3)


def levels_of(boxes: Value, finest_scale: float, count: int) -> Value:
    """Each box's level is the number of doublings of the finest scale that it reaches."""
    scales = area_of(sides_of(boxes)).op("Sqrt") / finest_scale + 1e-6
    reached = scales.unsqueeze(1).op("GreaterOrEqual", scales.like(2.0 ** np.arange(1, count)), dtype=bool)
    return reached.cast(np.int64).op("ReduceSum", [1], keepdims=0)


def align_in_level(node: Node, boxes: Value, level: Value, stride: int) -> Value:
    pooled = node.settings["pooled"]
    side = node.settings["side"] * pooled
    count = boxes.sides(0, 1)
    bins = level.op(
        "RoiAlign",
        boxes,
        count.like(0).op("Expand", count),
        coordinate_transformation_mode="half_pixel",
        output_height=side,
        output_width=side,
        sampling_ratio=node.settings["samples"],
        spatial_scale=1 / stride,
    )
    return bins.op("AveragePool", kernel_shape=[pooled] * 2, strides=[pooled] * 2) if pooled > 1 else bins


def roi_align(context: Context, node: Node, rois: Rois, *levels: Value) -> Value:
    """Each level aligns its own RoIs, and the rows are then put back in the list's order."""
    strides = node.input_strides[1:]
    if len(levels) == 1:
        return align_in_level(node, rois.boxes, levels[0], strides[0])
    level_of_roi = levels_of(rois.boxes, node.settings["finest_scale"], len(levels))
    members = [level_of_roi.op("Equal", number, dtype=bool).nonzero() for number in range(len(levels))]
    parts = [
        align_in_level(node, rois.boxes.take(own), level, stride)
        for own, level, stride in zip(members, levels, strides)
    ]
    order = concat(members)
    rows = order.like(0).op("Range", order.sides(0, 1).take(0), 1)
    return concat(parts).take(order.op("ScatterElements", order, rows))


def mask_logits(context: Context, node: Node, rois: Rois, x: Value) -> Value:
    """Of each RoI's own class alone."""
    assert rois.labels
    own = node.parameters
    hidden = x.op("ConvTranspose", own["upsample_weight"], own["upsample_bias"], strides=[2, 2]).op("Relu")
    weights = x.like(own["weight"]).take(rois.labels)
    biases = x.like(own["bias"]).take(rois.labels).unsqueeze(1, 2, 3)
    return (hidden * weights).op("ReduceSum", [1]) + biases
