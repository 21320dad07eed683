"""Puts the model together, and writes it."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from cocoprep.convert.files import appearing, protect_inputs
from cocoprep.errors import ArgumentError, DataError
from cocoprep.onnx_export.builder import Builder, Value
from cocoprep.onnx_export.context import Context
from cocoprep.onnx_export.converters import CONVERTERS
from cocoprep.onnx_export.detections import MOST_DETECTIONS, limits_for
from cocoprep.onnx_export.masks import mask_of_each
from cocoprep.onnx_export.network import (
    Node,
    describe,
    fold_norms,
    needed_nodes,
    read_nodes,
    split_at_requests,
)
from cocoprep.onnx_export.preprocess import TRANSFORMS, preprocess, size_of

PRODUCER = "cocoprep"
LARGEST_MASK_SIZE = 1024


def is_onnx_export(path: Path) -> bool:
    """The producer's name is among a model's first bytes."""
    with path.open("rb") as file:
        return PRODUCER.encode() in file.read(16)


def require_converters(weights: Path, description: dict[str, Any], nodes: list[Node]) -> None:
    if any(node.settings.get("rotated") for node in nodes):
        raise DataError(
            f"{weights}: {description['model']} has rotated boxes, for which ONNX has no RoIAlign or NMS; "
            "run it with `cocodet predict`, or take it to MMRotate with export-weights"
        )
    missing = [node.operation for node in nodes if node.operation not in CONVERTERS]
    missing += [step["type"] for step in description["pipeline"] if step["type"] not in TRANSFORMS]
    if missing:
        raise DataError(f"{weights}: its {missing[0]} has no form in ONNX; run it with `cocodet predict`")


def convert(context: Context, node: Node, values: dict[int, Any]) -> None:
    inputs = [values[number] for number in node.inputs]
    values[node.output] = CONVERTERS[node.operation](context, node, *inputs)


def masks_from_rois(context: Context, nodes: list[Node], values: dict[int, Any]) -> Value:
    """The nodes are a mask head's, and the last gives the mask."""

    def mask_of(number: Value) -> Value:
        assert context.detections
        context.requested = context.detections.take(number.unsqueeze(0))
        for node in nodes:
            convert(context, node, values)
        return values[nodes[-1].output]

    return mask_of_each(context, mask_of)


def build_model(
    description: dict[str, Any], nodes: list[Node], max_detections: int | None, mask_size: int
) -> onnx.ModelProto:
    builder = Builder()
    pixels, frame = preprocess(builder.input(np.uint8, [1, "height", "width", 3], "images"), description)
    context = Context(
        input_size=size_of(pixels),
        size_divisor=description["size_divisor"],
        frame=frame,
        classes=len(description["classes"]),
        test=description["test"],
        limits=limits_for(frame, description["test"], max_detections),
        mask_size=mask_size,
    )
    values: dict[int, Any] = {0: pixels}
    once, for_each_mask = split_at_requests(nodes)
    for node in once:
        convert(context, node, values)
        context.detections = values.get(description["detections"])
    if for_each_mask:
        values[description["masks"]] = masks_from_rois(context, for_each_mask, values)
    found = values[description["detections"]]
    builder.output(found.boxes, ["detections", 4], "boxes")
    builder.output(found.scores, ["detections"], "scores")
    builder.output(found.labels, ["detections"], "labels")
    if "masks" in description:
        builder.output(values[description["masks"]], ["detections", mask_size, mask_size], "masks")
    return builder.model()


def describe_cap(test: dict[str, Any], max_detections: int | None) -> str:
    if max_detections:
        return f"{max_detections} in an image"
    if "cap_pixels" in test:
        return f"{test['max_per_img']} for each {test['cap_pixels']} pixels of an image"
    return f"{test['max_per_img']} for each {test['tile_size']}x{test['tile_size']} pixels after scaling"


def properties_of(description: dict[str, Any], max_detections: int | None) -> dict[str, str]:
    classes = description["classes"]
    optional = ("operating_threshold", "channels", "intensity")
    return {
        "model": description["model"],
        "classes": json.dumps([each["name"] for each in classes], ensure_ascii=False),
        "class_ids": json.dumps([each["id"] for each in classes], ensure_ascii=False),
        "score_threshold": str(description["test"]["score_thr"]),
        "max_detections": describe_cap(description["test"], max_detections),
        **{key: str(description[key]) for key in optional if key in description},
    }


def notes_on(output: Path, model: onnx.ModelProto, properties: dict[str, str]) -> list[str]:
    outputs = ", ".join(each.name for each in model.graph.output)
    notes = [
        f"wrote {output}: {properties['model']}, with the outputs {outputs}",
        f"detections go down to a score of {properties['score_threshold']}, "
        f"and number at most {properties['max_detections']}",
    ]
    if "operating_threshold" in properties:
        notes.append(f"to count objects, keep the scores of at least {properties['operating_threshold']}")
    if flags := [f"--{key} {properties[key]}" for key in ("channels", "intensity") if key in properties]:
        notes.append(f"the model takes 8-bit RGB; apply {' '.join(flags)} to an image first, as training did")
    return notes


def export_onnx(weights: Path, output: Path, max_detections: int | None, mask_size: int) -> list[str]:
    """Returns notes for the user. With no `max_detections`, the weights' cap grows with the image."""
    if max_detections is not None and not 1 <= max_detections <= MOST_DETECTIONS:
        raise ArgumentError(f"--max-dets runs from 1 to {MOST_DETECTIONS}")
    if not 1 <= mask_size <= LARGEST_MASK_SIZE:
        raise ArgumentError(f"--mask-size runs from 1 to {LARGEST_MASK_SIZE}")
    protect_inputs([output], [weights])
    description = describe(weights)
    outputs = [description[key] for key in ("detections", "masks") if key in description]
    nodes = needed_nodes(read_nodes(weights, description), outputs)
    require_converters(weights, description, nodes)
    fold_norms(nodes)
    model = build_model(description, nodes, max_detections, mask_size)
    model.producer_name = PRODUCER
    properties = properties_of(description, max_detections)
    onnx.helper.set_model_props(model, properties)
    with appearing(output) as file:
        file.write(model.SerializeToString())
    return notes_on(output, model, properties)
