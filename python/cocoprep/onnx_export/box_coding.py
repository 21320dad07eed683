"""From anchors or RoIs, and their deltas, to boxes. src/model/ops/anchors.h has the formulas."""

from __future__ import annotations

import math

import numpy as np

from cocoprep.onnx_export.builder import Value, concat
from cocoprep.onnx_export.candidates import Decode, by_cell, cell_points
from cocoprep.onnx_export.detections import sides_of
from cocoprep.onnx_export.network import Node

MOST_GROWTH = math.log(1000 / 16)


def moved(centers: Value, sides: Value, deltas: Value) -> Value:
    """The deltas [N, 4] have been multiplied by their deviations."""
    centers = centers + sides * deltas.take([0, 1], axis=1)
    growth = deltas.take([2, 3], axis=1).at_least(-MOST_GROWTH).at_most(MOST_GROWTH)
    halves = sides * growth.op("Exp") * 0.5
    return concat([centers - halves, centers + halves], axis=1)


def anchor_decoder(node: Node) -> Decode:
    shapes = np.array(node.settings["anchor_sides"])  # [anchors of a cell, 2], in strides

    def decode(delta_map: Value, stride: int, anchors: Value) -> Value:
        points = cell_points(delta_map, stride).take(anchors / len(shapes))
        sides = points.like(shapes * stride).take(anchors % len(shapes))
        deltas = by_cell(delta_map).reshape(-1, 4).take(anchors)
        return moved(points, sides, deltas * node.settings["delta_stds"])

    return decode


def decode_from_rois(node: Node, boxes: Value, deltas: Value) -> Value:
    centers = (boxes.take([0, 1], axis=1) + boxes.take([2, 3], axis=1)) * 0.5
    return moved(centers, sides_of(boxes), deltas * node.settings["delta_stds"])
