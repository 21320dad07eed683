"""From a head's feature maps to each level's best candidates, as in src/model/cpu/candidates.c."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Callable

import numpy as np

from cocoprep.onnx_export.builder import Value, concat
from cocoprep.onnx_export.context import Context, Detections
from cocoprep.onnx_export.detections import select
from cocoprep.onnx_export.network import Node

# From a level's box map, its stride and the numbers of some of its priors, to their boxes [N, 4].
Decode = Callable[[Value, int, Value], Value]


def by_cell(feature_map: Value) -> Value:
    """[cells, channels], row by row."""
    return feature_map.op("Flatten", axis=2).op("Transpose")


def cell_points(feature_map: Value, stride: int) -> Value:
    """[cells, 2]: the x and y of each cell's top left corner."""
    height, width = feature_map.sides(2, 3), feature_map.sides(3, 4)
    numbers = width.like(0).op("Range", (height * width).take(0), 1).unsqueeze(1)
    return concat([numbers % width, numbers / width], axis=1).cast(np.float32) * stride


def best_logits(context: Context, logits: Value) -> Value:
    """The indices of those over the score threshold, up to a level's limit."""
    threshold = context.test["score_thr"]
    with np.errstate(divide="ignore"):
        least = np.log(threshold) - np.log1p(-threshold)
    passing = (logits > least).nonzero()
    return passing.take(logits.take(passing).best(context.limits.candidates))


def detect_in_levels(context: Context, node: Node, maps: Sequence[Value], decode: Decode) -> Detections:
    """`maps` has each level's logits, with the classes of one prior after another, and then its box map."""
    count = len(maps) // 2
    first_prior = context.input_size.like([0])
    levels = []
    for score_map, box_map, stride in zip(maps[:count], maps[count:], node.input_strides):
        logits = by_cell(score_map).reshape(-1)
        best = best_logits(context, logits)
        priors = best / context.classes
        candidates = Detections(
            boxes=decode(box_map, stride, priors),
            scores=logits.take(best).op("Sigmoid"),
            labels=best % context.classes,
            priors=first_prior + priors,
        )
        levels.append(candidates)
        first_prior = first_prior + logits.sides(0, 1) / context.classes
    return select(context, levels)
