"""The converter of RetinaNet's detection."""

from __future__ import annotations

from cocoprep.onnx_export.box_coding import anchor_decoder
from cocoprep.onnx_export.builder import Value
from cocoprep.onnx_export.candidates import detect_in_levels
from cocoprep.onnx_export.context import Context, Detections
from cocoprep.onnx_export.network import Node


def detect(context: Context, node: Node, *maps: Value) -> Detections:
    return detect_in_levels(context, node, maps, anchor_decoder(node))
