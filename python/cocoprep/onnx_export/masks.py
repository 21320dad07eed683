"""Each detection's mask as a square grid over its box."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from cocoprep.onnx_export.builder import Value
from cocoprep.onnx_export.context import Context


def grid_in_sample(context: Context, boxes: Value) -> Value:
    """[N, 2, mask_size]: the centres of each grid's columns, and of its rows, in the network's pixels. A grid
    covers all the pixels of the image that its box touches."""
    first = boxes.take([0, 1], axis=1).op("Floor").unsqueeze(2)
    last = boxes.take([2, 3], axis=1).op("Ceil").unsqueeze(2)
    shares = (np.arange(context.mask_size) + 0.5) / context.mask_size
    return (first + (last - first) * shares) / context.frame.to_image.unsqueeze(1)


def grid_positions(context: Context, boxes: Value, stride: int, cells: Value) -> Value:
    """The same centres, in the cells of a feature map."""
    in_sample = grid_in_sample(context, boxes)
    if context.test.get("center_masks"):
        in_sample = in_sample - 0.5
    positions = in_sample / stride - 0.5
    return positions.at_least(0).at_most((cells - 1).cast(np.float32).unsqueeze(1))


def bilinear_weights(positions: Value, count: Value) -> Value:
    """[positions, count]: how much of each cell a position takes."""
    cells = count.like(0).op("Range", count, 1).cast(np.float32)
    distances = (positions.unsqueeze(1) - cells).op("Abs")
    return (1 - distances).op("Relu")


def mask_of_each(context: Context, mask_of: Callable[[Value], Value]) -> Value:
    """`mask_of` takes a detection's number. A loop takes one at a time, so that only the grids pile up."""
    assert context.detections
    builder = context.input_size.builder
    with builder.subgraph("mask") as body:
        number = builder.input(np.int64, [])
        builder.output(builder.input(bool, []), [])
        builder.output(mask_of(number), [context.mask_size] * 2)
    count = context.detections.boxes.sides(0, 1).take(0)
    return builder.ops("Loop", [count, True], [np.float32], body=body)[0]


def masks_in_boxes(
    context: Context, features: Value, stride: int, logits_of: Callable[[Value, Value], Value]
) -> Value:
    """`logits_of` takes a detection's number and its window of `features`, as [channels, cells], and gives
    [1, cells]. No tensor grows as detections x image."""
    assert context.detections
    boxes = context.detections.boxes
    positions = grid_positions(context, boxes, stride, features.sides(1, 3).take([1, 0]))
    starts = positions.take(0, axis=2).op("Floor")
    ends = positions.take(-1, axis=2).op("Ceil") + 1
    in_windows = positions - starts.unsqueeze(2)
    starts, ends = starts.cast(np.int64), ends.cast(np.int64)
    threshold = context.test["mask_thr_binary"]

    def mask_of(number: Value) -> Value:
        window = features.op("Slice", starts.take(number), ends.take(number), [2, 1])
        sides = window.sides(1, 3)
        logits = logits_of(number, window.op("Flatten")).op("Reshape", sides)
        in_window = in_windows.take(number)
        across = bilinear_weights(in_window.take(0), sides.take(1))
        down = bilinear_weights(in_window.take(1), sides.take(0))
        grid = down @ logits @ across.op("Transpose")
        # Whatever the weights' threshold is, the caller's is a half.
        return (grid - math.log(threshold / (1 - threshold))).op("Sigmoid")

    return mask_of_each(context, mask_of)
