"""Converters of the layers. Each layer's formula is in src/model/ops."""

from __future__ import annotations

import numpy as np

from cocoprep.onnx_export import builder
from cocoprep.onnx_export.builder import Value
from cocoprep.onnx_export.context import Context
from cocoprep.onnx_export.network import Node, with_norm_folded

ACTIVATIONS = {
    "none": lambda x: x,
    "relu": lambda x: x.op("Relu"),
    "silu": lambda x: x * x.op("Sigmoid"),
}


def window_of(node: Node) -> dict[str, list[int]]:
    kernel, stride = node.settings["kernel"], node.settings["stride"]
    return {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [kernel // 2] * 4}


def add(context: Context, node: Node, first: Value, second: Value) -> Value:
    return first + second


def batch_norm(context: Context, node: Node, x: Value, residual: Value | None = None) -> Value:
    if node.parameters:  # or else they were folded
        parameters = [node.parameters[name] for name in ("weight", "bias", "running_mean", "running_var")]
        x = x.op("BatchNormalization", *parameters, epsilon=node.settings["epsilon"])
    activate = ACTIVATIONS[node.settings["activation"]]
    if residual is None:
        return activate(x)
    return activate(x + residual) if node.settings["residual_first"] else activate(x) + residual


def channel_attention(context: Context, node: Node, x: Value) -> Value:
    logits = x.op("GlobalAveragePool").op("Conv", node.parameters["weight"], node.parameters["bias"])
    return x * logits.op("HardSigmoid", alpha=1 / 6, beta=0.5)


def concat(context: Context, node: Node, *parts: Value) -> Value:
    return builder.concat(parts, axis=1)


def convolved(node: Node, x: Value) -> Value:
    own = node.parameters
    if "norm_weight" in own:  # the bias is then the norm's
        norm = {**own, "weight": own["norm_weight"]}
        own = with_norm_folded({"weight": own["weight"]}, norm, node.settings["epsilon"])
    parameters = [own[name] for name in ("weight", "bias") if name in own]
    if node.settings.get("linear"):
        return x.op("Flatten").op("Gemm", *parameters, transB=1).unsqueeze(2, 3)
    groups = len(own["weight"]) if node.settings["depthwise"] else node.settings.get("groups", 1)
    return x.op("Conv", *parameters, group=groups, **window_of(node))


def conv(context: Context, node: Node, x: Value, residual: Value | None = None) -> Value:
    x = convolved(node, x)
    if residual is not None:
        x = x + residual
    return x.op("Relu") if node.settings.get("relu") else x


def max_pool(context: Context, node: Node, x: Value) -> Value:
    return x.op("MaxPool", **window_of(node))


def relu(context: Context, node: Node, x: Value) -> Value:
    return x.op("Relu")


def upsample(context: Context, node: Node, x: Value) -> Value:
    old, new = node.input_strides[0], node.settings["stride"]
    if node.settings.get("align_corners"):
        manner = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    elif node.settings["bilinear"]:
        manner = {"mode": "linear"}
    else:
        manner = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    # Where no side is rounded the factor is a constant, which runtimes have faster kernels for.
    if context.size_divisor % max(old, new) == 0:
        return x.op("Resize", None, np.array([1, 1, old / new, old / new], np.float32), **manner)
    shape = builder.concat([x.sides(0, 2), context.input_size.divide_up(new).take([1, 0])])
    return x.op("Resize", None, None, shape, **manner)


def weighted_sum(context: Context, node: Node, *parts: Value) -> Value:
    weights = np.maximum(node.parameters["edge_weights"], 0)
    shares = weights / (weights.sum() + node.settings["epsilon"])
    first, *others = (part * share for part, share in zip(parts, shares))
    return ACTIVATIONS["silu"](sum(others, first))
