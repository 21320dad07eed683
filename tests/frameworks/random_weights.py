"""Weights for tests that compare predictions, without the time of a training."""

import numpy as np


def livened(tensors):
    """Random filters that keep their input's size, so that every layer and level moves the results."""
    random, made = np.random.default_rng(0), dict(tensors)
    for name, tensor in tensors.items():
        if tensor.ndim > 1:
            gain = 2 if "pointwise" in name else 1  # a BiFPN's sums and SiLUs shrink their inputs
            made[name] = random.normal(0, gain * tensor[0].size ** -0.5, tensor.shape).astype(np.float32)
        elif name.startswith("roi_head") and name.endswith("bias"):  # so that each class has its own
            made[name] = random.normal(0, 0.1, tensor.shape).astype(np.float32)
        elif name.endswith("retina_cls.bias"):  # scores near a half differ the most
            made[name] = np.zeros_like(tensor)
        elif name.endswith("edge_weights"):
            made[name] = np.float32([0.6, 1.5, -0.5 if ".5." in name else 0.8][: len(tensor)])
        elif name.endswith(("weight", "running_var")):
            made[name] = random.uniform(0.7, 1.3, tensor.shape).astype(np.float32)
    return made
