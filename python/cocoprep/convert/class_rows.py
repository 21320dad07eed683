"""The tensors that have rows for each class, and how to put those in another order."""

from __future__ import annotations

import re
from typing import Sequence

import numpy as np

from cocoprep.convert.architectures import Architecture
from cocoprep.convert.recognition import BOX_CLASSIFIERS, DENSE_CLASSIFIERS, Tensors

SILENT_BIAS = -30  # of a class that is never predicted
BOX_REGRESSORS = re.compile(r"roi_head\.bbox_head\.(\d\.)?fc_reg\.")
MASK_CLASSIFIERS = re.compile(r"roi_head\.mask_head\.(\d\.)?conv_logits\.")

# For each new class, its old number, or None if it is never to be predicted.
Rows = Sequence["int | None"]


def reordered(array: np.ndarray, rows: Rows, filler: float, groups: int = 1, each: int = 1) -> np.ndarray:
    """Its first axis has `groups` runs of all classes, and a class has `each` items in a run."""
    by_class = array.reshape(groups, -1, each, *array.shape[1:])
    silent = np.full_like(by_class[:, 0], filler)
    ordered = np.stack([silent if row is None else by_class[:, row] for row in rows], axis=1)
    return ordered.reshape(-1, *array.shape[1:])


def tensor_with_rows(model: Architecture, name: str, array: np.ndarray, rows: Rows) -> np.ndarray:
    filler = SILENT_BIAS if name.endswith("bias") else 0
    if DENSE_CLASSIFIERS.match(name):
        return reordered(array, rows, filler, groups=model.priors_per_cell)
    if BOX_CLASSIFIERS.match(name):
        return reordered(array, [*rows, -1], filler)  # the background is last
    if MASK_CLASSIFIERS.match(name):
        return reordered(array, rows, filler)
    if BOX_REGRESSORS.match(name) and not model["reg_class_agnostic"]:
        return reordered(array, rows, 0, each=model.deltas_per_box)
    return array


def with_rows(model: Architecture, state: Tensors, rows: Rows) -> Tensors:
    """A semantic head keeps its own classes, which are those of the maps."""
    return {name: tensor_with_rows(model, name, array, rows) for name, array in state.items()}
