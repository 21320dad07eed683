"""The graph that cd_write_graph describes, with its parameters."""

from __future__ import annotations

import collections
import json
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cocoprep import _cocodet
from cocoprep.convert.files import read_safetensors
from cocoprep.errors import DataError, Error

GRAPH_VERSION = 1


@dataclass
class Node:
    operation: str
    inputs: list[int]  # values; value 0 is the image
    output: int
    input_strides: list[int]
    settings: dict[str, Any]
    parameters: dict[str, np.ndarray]


def describe(weights: Path) -> dict[str, Any]:
    with tempfile.TemporaryDirectory(prefix="cocoprep-") as folder:
        path = Path(folder, "graph.json")
        _cocodet.call("cd_write_graph", os.fsencode(weights), os.fsencode(path))
        description: dict[str, Any] = json.loads(path.read_bytes())
    if description["version"] != GRAPH_VERSION:
        raise Error("libcocodet is from another release than this package; install cocoprep again")
    return description


def checked_tensor(weights: Path, tensors: dict[str, np.ndarray], parameter: dict[str, Any]) -> np.ndarray:
    name, shape = parameter["tensor"], tuple(parameter["shape"])
    if name not in tensors:
        raise DataError(f"{weights}: it lacks {name}, so it is not a whole model; name the weights of a run")
    tensor = tensors[name]
    if tensor.shape != shape or tensor.dtype != np.float32:
        raise DataError(f"{weights}: {name} is not float32 of shape {shape}; name the weights of a run")
    if not np.isfinite(tensor).all():
        raise DataError(f"{weights}: {name} is not finite, so the file is damaged; use an earlier checkpoint")
    return tensor


def read_nodes(weights: Path, description: dict[str, Any]) -> list[Node]:
    tensors, _ = read_safetensors(weights)
    return [
        Node(
            operation=node["operation"],
            inputs=node["inputs"],
            output=node["output"],
            input_strides=[description["strides"][value] for value in node["inputs"]],
            settings=node["settings"],
            parameters={
                name: checked_tensor(weights, tensors, each) for name, each in node["parameters"].items()
            },
        )
        for node in description["nodes"]
    ]


def needed_nodes(nodes: list[Node], outputs: list[int]) -> list[Node]:
    """Those that the outputs depend on, so that a model of boxes carries no layers for masks."""
    needed = set(outputs)
    for node in reversed(nodes):
        if node.output in needed:
            needed.update(node.inputs)
    return [node for node in nodes if node.output in needed]


def split_at_requests(nodes: list[Node]) -> tuple[list[Node], list[Node]]:
    """Those that run once, and those that depend on the detection whose mask is requested."""
    dependent: set[int] = set()
    for node in nodes:
        if node.operation == "requested_rois" or dependent.intersection(node.inputs):
            dependent.add(node.output)
    once = [node for node in nodes if node.output not in dependent]
    return once, [node for node in nodes if node.output in dependent]


def with_norm_folded(
    conv: dict[str, np.ndarray], norm: dict[str, np.ndarray], epsilon: float
) -> dict[str, np.ndarray]:
    """The parameters of one convolution that does the work of both."""
    scale = norm["weight"] / np.sqrt(norm["running_var"].astype(np.float64) + epsilon)
    weight = conv["weight"] * scale.reshape(-1, 1, 1, 1)
    bias = (conv.get("bias", 0) - norm["running_mean"].astype(np.float64)) * scale + norm["bias"]
    return {"weight": weight.astype(np.float32), "bias": bias.astype(np.float32)}


def is_plain_conv(node: Node) -> bool:
    """A fused residual always comes with a ReLU."""
    return node.operation == "conv" and "norm_weight" not in node.parameters and not node.settings.get("relu")


def fold_norms(nodes: list[Node]) -> None:
    """Moves each norm's parameters into the convolution before it, if it is that one's only reader."""
    makers = {node.output: node for node in nodes}
    readers = collections.Counter(value for node in nodes for value in node.inputs)
    for norm in (node for node in nodes if node.operation == "batch_norm"):
        conv = makers.get(norm.inputs[0])
        if not conv or not is_plain_conv(conv) or readers[conv.output] > 1:
            continue
        conv.parameters = with_norm_folded(conv.parameters, norm.parameters, norm.settings["epsilon"])
        norm.parameters = {}
