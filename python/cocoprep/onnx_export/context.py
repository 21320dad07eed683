"""What a converter is given besides its node."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from cocoprep.onnx_export.builder import Value
from cocoprep.onnx_export.preprocess import Frame


@dataclass(frozen=True)
class Detections:
    boxes: Value  # float32 [N, 4]: x1, y1, x2, y2
    scores: Value  # float32 [N]
    labels: Value  # int64 [N]
    priors: Value  # what the family makes a mask from: a prior's number, or the box in the network's pixels

    def take(self, indices: Value) -> Detections:
        return Detections(
            boxes=self.boxes.take(indices),
            scores=self.scores.take(indices),
            labels=self.labels.take(indices),
            priors=self.priors.take(indices),
        )


@dataclass(frozen=True)
class Rois:
    boxes: Value  # float32 [N, 4], in the network's pixels
    labels: Value | None = None  # int64 [N], if they are detections


@dataclass(frozen=True)
class Limits:
    """Each is int64 [1], and follows the image's size."""

    tiles: Value  # that cocodet would cut
    detections: Value
    candidates: Value  # of each level, before NMS


@dataclass
class Context:
    input_size: Value  # the width and height of the network's input
    size_divisor: int  # of which those are multiples
    frame: Frame
    classes: int
    test: dict[str, Any]  # the "test" section of a config
    limits: Limits
    mask_size: int
    detections: Detections | None = None  # in the image's pixels, once the detection node has been converted
    requested: Detections | None = None  # the one whose mask is being made, within a loop over those
