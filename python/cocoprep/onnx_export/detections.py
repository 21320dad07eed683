"""What every family does with its candidates, as in src/model/ops/nms.h and src/model/predict."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from cocoprep.onnx_export.builder import Value, concat
from cocoprep.onnx_export.context import Context, Detections, Limits
from cocoprep.onnx_export.preprocess import Frame

MOST_DETECTIONS = 1_000_000
LEAST_SOFT_SCORE = 1e-3
GONE = -1.0  # a score below all real ones
CORNERS = [0, 1, 0, 1]  # the axis of each of a box's numbers


def product(pair: Value) -> Value:
    return pair.take([0]) * pair.take([1])


def limits_for(frame: Frame, test: dict[str, Any], fixed_cap: int | None) -> Limits:
    """The image is never tiled, so what is meant for a tile counts once for each that cocodet would cut."""
    step = test["tile_size"] - test["tile_overlap"]
    tiles = product((frame.sample_size - test["tile_overlap"]).divide_up(step).at_least(1))
    usual = test["max_per_img"]
    if fixed_cap:
        cap = tiles.like([fixed_cap])
    elif "cap_pixels" in test:
        cap = (product(frame.image_size) * usual).divide_up(test["cap_pixels"]).at_least(usual)
    else:
        cap = tiles * usual
    cap = cap.at_most(MOST_DETECTIONS)
    candidates = tiles * test["nms_pre"] if "nms_pre" in test else (cap * 10).at_least(1000)
    return Limits(tiles=tiles, detections=cap, candidates=candidates)


def sides_of(boxes: Value) -> Value:
    return boxes.take([2, 3], axis=1) - boxes.take([0, 1], axis=1)


def area_of(sides: Value) -> Value:
    return sides.take(0, axis=1) * sides.take(1, axis=1)


def clipped(boxes: Value, size: Value) -> Value:
    return boxes.at_least(0).at_most(size.cast(np.float32).take(CORNERS))


def with_area(boxes: Value) -> Value:
    """The indices of those that have any."""
    has_sides = sides_of(boxes) > 0
    return (has_sides.take(0, axis=1) & has_sides.take(1, axis=1)).nonzero()


def clip(found: Detections, size: Value) -> Detections:
    """Leaves out the boxes of which nothing is left."""
    boxes = clipped(found.boxes, size)
    return dataclasses.replace(found, boxes=boxes).take(with_area(boxes))


def nms(context: Context, found: Detections) -> Detections:
    """A candidate has one class, so it is gone from the others' rows of scores."""
    classes = np.arange(context.classes).reshape(-1, 1)
    scores = found.scores.where(found.labels.op("Equal", classes, dtype=bool), GONE)
    selected = found.boxes.unsqueeze(0).op(
        "NonMaxSuppression",
        scores.unsqueeze(0),
        context.limits.detections,
        scores.like([context.test["nms"]["iou_threshold"]]),
        scores.like([GONE / 2]),
        dtype=np.int64,
    )
    winners = found.take(selected.take(2, axis=1))
    return winners.take(winners.scores.best(context.limits.detections))


def iou_with(boxes: Value, box: Value) -> Value:
    first = boxes.at_least(box).take([0, 1], axis=1)
    last = boxes.at_most(box).take([2, 3], axis=1)
    overlap = area_of((last - first).op("Relu"))
    union = area_of(sides_of(boxes)) + area_of(sides_of(box)) - overlap
    return overlap / union.at_least(1e-6)


def soft_nms(context: Context, found: Detections) -> Detections:
    """Each turn of the loop takes the best that is left, and multiplies its neighbours' scores by 1 - IoU."""
    builder = found.scores.builder
    with builder.subgraph("soft_nms") as body:
        builder.input(np.int64, [])
        builder.input(bool, [])
        scores = builder.input(np.float32, ["candidates"])
        winner = scores.op("ArgMax", dtype=np.int64)
        iou = iou_with(found.boxes, found.boxes.take(winner))
        same_class = found.labels.op("Equal", found.labels.take(winner), dtype=bool)
        is_neighbour = same_class & (iou > context.test["nms"]["iou_threshold"])
        lowered = scores * (1 - iou)
        lowered = lowered.where(lowered > LEAST_SOFT_SCORE, GONE)
        rest = lowered.where(is_neighbour, scores).op("ScatterElements", winner, scores.like([GONE]))
        builder.output(rest.op("ReduceMax", keepdims=0) > GONE, [])
        builder.output(rest, ["candidates"])
        builder.output(winner.reshape(1).take(0), [])
        builder.output(scores.take(winner).take(0), [])
    turns = found.scores.sides(0, 1).at_most(context.limits.detections).take(0)
    dtypes = [np.float32, np.int64, np.float32]
    _, winners, final_scores = builder.ops("Loop", [turns, True, found.scores], dtypes, body=body)
    return dataclasses.replace(found.take(winners), scores=final_scores)


def select(context: Context, levels: list[Detections]) -> Detections:
    """From each level's candidates, in the network's pixels, to the image's detections, best first."""
    pool = Detections(
        boxes=concat([level.boxes for level in levels]),
        scores=concat([level.scores for level in levels]),
        labels=concat([level.labels for level in levels]),
        priors=concat([level.priors for level in levels]),
    )
    suppress = {"nms": nms, "soft_nms": soft_nms}[context.test["nms"]["type"]]
    found = suppress(context, clip(pool, context.frame.sample_size))
    boxes = found.boxes * context.frame.to_image.take(CORNERS)
    return clip(dataclasses.replace(found, boxes=boxes), context.frame.image_size)
