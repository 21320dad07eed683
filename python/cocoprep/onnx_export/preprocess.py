"""The weights' test pipeline and normalisation. Sizes are int64 pairs of width and height, and are rounded
as in src/transforms."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Dict

import numpy as np

from cocoprep.onnx_export.builder import Value, concat

Step = Dict[str, Any]


@dataclass(frozen=True)
class Frame:
    """How the network's input lies over the image. Their top left corners coincide."""

    image_size: Value
    sample_size: Value  # after the pipeline, with its padding
    to_image: Value  # float32 [2]: the image's pixels for each of the sample's, across and down


def size_of(pixels: Value) -> Value:
    return pixels.sides(2, 4).take([1, 0])


def pad_to(pixels: Value, size: Value) -> Value:
    """With zeros, to the right and below."""
    added = size - size_of(pixels)
    return pixels.op("Pad", concat([added.like([0] * 6), added.take([1, 0])]))


def per_channel(numbers: Any) -> np.ndarray:
    return np.reshape(numbers, (1, 3, 1, 1))


class Sample:
    """Like cocodet, it draws a run of resizes in one pass."""

    def __init__(self, pixels: Value) -> None:
        self.pixels = pixels  # float32 [1, 3, H, W], RGB from 0 to 255
        self.size = size_of(pixels)
        self.to_image = pixels.builder.constant([1, 1], np.float64)
        self.is_drawn = True
        self.nearest = False
        self.normalize: Step | None = None  # the pipeline's own, which only gives later colours their unit

    def resize(self, size: Value) -> None:
        self.to_image = self.to_image * self.size.cast(np.float64) / size.cast(np.float64)
        self.size = size
        self.is_drawn = False

    def draw(self) -> Value:
        if not self.is_drawn:
            shape = concat([self.size.like([1, 3]), self.size.take([1, 0])])
            mode = "nearest" if self.nearest else "linear"
            resized = self.pixels.op("Resize", None, None, shape, mode=mode, nearest_mode="round_prefer_ceil")
            self.pixels = (resized + 0.5).op("Floor")  # training saw whole levels
            self.is_drawn = True
        return self.pixels


def scaled(size: Value, factors: Any) -> Value:
    return (size.cast(np.float64) * factors + 0.5).cast(np.int64).at_least(1)


def fitted(size: Value, target: Value) -> Value:
    """The long side fits the target's larger number, and the short side its smaller."""
    sides, limits = size.cast(np.float64), target.cast(np.float64)
    for_long = limits.op("ReduceMax") / sides.op("ReduceMax")
    for_short = limits.op("ReduceMin") / sides.op("ReduceMin")
    return scaled(size, for_long.at_most(for_short))


def resize(sample: Sample, step: Step) -> None:
    target = sample.size.like(step["scale"]) if "scale" in step else scaled(sample.size, step["scale_factor"])
    sample.resize(fitted(sample.size, target) if step["keep_ratio"][0] else target)
    sample.nearest = step["interpolation"] == "nearest"


def multi_scale_flip_aug(sample: Sample, step: Step) -> None:
    """A test pipeline's has one view, so it is a Resize."""
    target = {"scale": step["scales"]} if "scales" in step else {"scale_factor": step["scale_factor"]}
    manner = {key: step[f"resize_cfg.{key}"] for key in ("keep_ratio", "interpolation")}
    resize(sample, {**target, **manner})


def limit_size(sample: Sample, step: Step) -> None:
    factor = step["max_side"] / sample.size.cast(np.float64).op("ReduceMax")
    sample.resize(scaled(sample.size, factor.at_most(1)))


def resize_to_multiple(sample: Sample, step: Step) -> None:
    sample.resize(sample.size.round_up(step["size_divisor"][0]))


def pad_color(sample: Sample, step: Step) -> np.ndarray:
    color = np.array(step["pad_val"])
    if sample.normalize:
        to_rgb = slice(None, None, 1 if sample.normalize["to_rgb"][0] else -1)
        color = color * sample.normalize["std"][to_rgb] + sample.normalize["mean"][to_rgb]
    return per_channel(np.rint(np.clip(color, 0, 255)))


def pad(sample: Sample, step: Step) -> None:
    size = sample.size.at_least(step.get("size", 1))
    if step["pad_to_square"][0]:
        size = size.at_least(size.take([1, 0]))
    if "size_divisor" in step:
        size = size.round_up(step["size_divisor"][0])
    color = pad_color(sample, step)
    sample.pixels = pad_to(sample.draw() - color, size) + color  # ONNX pads all channels with one number
    sample.size = size


def normalize(sample: Sample, step: Step) -> None:
    sample.normalize = step


def leave_pixels(sample: Sample, step: Step) -> None:
    """For steps that load, pack, hold other steps or change labels."""


# All that src/model/config/test_pipeline.c allows.
TRANSFORMS: dict[str, Callable[[Sample, Step], None]] = {
    "Resize": resize,
    "MultiScaleFlipAug": multi_scale_flip_aug,
    "LimitSize": limit_size,
    "ResizeToMultiple": resize_to_multiple,
    "Pad": pad,
    "Normalize": normalize,
    "LoadImageFromFile": leave_pixels,
    "LoadAnnotations": leave_pixels,
    "LimitInstances": leave_pixels,
    "LimitBBoxes": leave_pixels,
    "SegRescale": leave_pixels,
    "Compose": leave_pixels,
    "PackDetInputs": leave_pixels,
}


def preprocess(images: Value, description: dict[str, Any]) -> tuple[Value, Frame]:
    """From uint8 RGB [1, H, W, 3] to the network's input."""
    sample = Sample(images.op("Transpose", perm=[0, 3, 1, 2]).cast(np.float32))
    image_size = sample.size
    for step in description["pipeline"]:
        TRANSFORMS[step["type"]](sample, step)
    channels = description["normalization"]
    pixels = sample.draw().take([each["channel"] for each in channels], axis=1)
    pixels = pixels - per_channel([each["mean"] for each in channels])
    pixels = pixels / per_channel([each["std"] for each in channels])
    pixels = pad_to(pixels, sample.size.round_up(description["size_divisor"]))
    return pixels, Frame(image_size, sample.size, sample.to_image.cast(np.float32))
