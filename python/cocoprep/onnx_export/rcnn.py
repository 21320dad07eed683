"""Converters of the two-stage detectors' proposals, detections and masks. src/model/ops has the formulas."""

from __future__ import annotations

import numpy as np

from cocoprep.onnx_export.box_coding import anchor_decoder, decode_from_rois
from cocoprep.onnx_export.builder import Value, concat
from cocoprep.onnx_export.candidates import by_cell
from cocoprep.onnx_export.context import Context, Detections, Rois
from cocoprep.onnx_export.detections import clipped, select, sides_of, with_area
from cocoprep.onnx_export.masks import bilinear_weights, grid_in_sample
from cocoprep.onnx_export.network import Node

MOST_CANDIDATES = 100_000  # of a tile, as in src/model/predict/predictor.c


def mean_of(values: list[Value]) -> Value:
    return sum(values[1:], values[0]) / len(values)


def proposals(context: Context, node: Node, *maps: Value) -> Rois:
    """`maps` has each level's logits, and then each one's deltas. NMS runs within a level."""
    count, decode = len(maps) // 2, anchor_decoder(node)
    candidates = context.limits.tiles * node.settings["candidates"]
    most = context.limits.tiles * node.settings["most"]
    kept_boxes, kept_logits = [], []
    for logit_map, delta_map, stride in zip(maps[:count], maps[count:], node.input_strides):
        logits = by_cell(logit_map).reshape(-1)
        anchors = logits.best(candidates)
        boxes = clipped(decode(delta_map, stride, anchors), context.frame.sample_size)
        usable = with_area(boxes)
        boxes, logits = boxes.take(usable), logits.take(anchors.take(usable))
        threshold = logits.like([node.settings["iou_threshold"]])
        winners = boxes.unsqueeze(0).op(
            "NonMaxSuppression", logits.unsqueeze(0, 1), most, threshold, dtype=np.int64
        )
        kept_boxes.append(boxes.take(winners.take(2, axis=1)))
        kept_logits.append(logits.take(winners.take(2, axis=1)))
    return Rois(concat(kept_boxes).take(concat(kept_logits).best(most)))


def refine_rois(context: Context, node: Node, rois: Rois, deltas: Value) -> Rois:
    boxes = decode_from_rois(node, rois.boxes, deltas.op("Flatten"))
    return Rois(clipped(boxes, context.frame.sample_size))


def detect(context: Context, node: Node, rois: Rois, deltas: Value, *logits: Value) -> Detections:
    """A candidate is a RoI with a class. The classes may share one set of deltas."""
    shares = mean_of([each.op("Flatten") for each in logits]).op("Softmax", axis=1)
    scores = shares.take(np.arange(context.classes), axis=1).reshape(-1)
    passing = (scores > context.test["score_thr"]).nonzero()
    limit = context.limits.tiles * context.test.get("nms_pre", MOST_CANDIDATES)
    best = passing.take(scores.take(passing).best(limit))
    numbers, labels = best / context.classes, best % context.classes
    sets = deltas.sides(1, 2) / 4
    own_deltas = deltas.reshape(-1, 4).take(numbers * sets + labels % sets)
    boxes = clipped(decode_from_rois(node, rois.boxes.take(numbers), own_deltas), context.frame.sample_size)
    return select(context, [Detections(boxes=boxes, scores=scores.take(best), labels=labels, priors=boxes)])


def requested_rois(context: Context, node: Node) -> Rois:
    assert context.requested
    return Rois(context.requested.priors, context.requested.labels)


def paste_masks(context: Context, node: Node, *logits: Value) -> Value:
    """The mask of the requested detection. The heads' cells are stretched over its box, with zeros around."""
    assert context.requested
    box = context.requested.priors
    cells = mean_of([each.op("Sigmoid") for each in logits]).take(0).take(0)
    side = cells.sides(0, 1).take(0)
    from_corner = grid_in_sample(context, context.requested.boxes) - box.take([0, 1], axis=1).unsqueeze(2)
    positions = (from_corner / sides_of(box).unsqueeze(2) * side.cast(np.float32) - 0.5).take(0)
    across, down = (bilinear_weights(positions.take(axis), side) for axis in (0, 1))
    grid = down @ cells @ across.op("Transpose")
    # Whatever the weights' threshold is, the caller's is a half.
    threshold = context.test["mask_thr_binary"]
    inside, outside = grid * (1 - threshold), (1 - grid).op("Relu") * threshold
    return inside / (inside + outside)
