from __future__ import annotations

import ctypes
from functools import cached_property
from typing import Any

import numpy as np

from cocoprep import _native


class Memory:
    """Shows NumPy some of a batch's buffer, and keeps that for as long as the array lives."""

    def __init__(self, hold: object, address: int, shape: tuple[int, ...], dtype: str) -> None:
        self.hold = hold
        self.__array_interface__ = {
            "version": 3,
            "data": (address, False),
            "shape": shape,
            "typestr": np.dtype(dtype).str,
        }


def unpack_mask(bits: np.ndarray, start: int, width: int, height: int) -> np.ndarray:
    rows = bits[start : start + height * ((width + 7) // 8)].reshape(height, (width + 7) // 8)
    return np.unpackbits(rows, axis=1, count=width, bitorder="little")


class Batch:
    """B samples with N instances in all, as NumPy arrays over the loader's own memory. They never change.

    Samples lie at the top left, and masks have h x w pixels: those of `[s // 2 :: s]` at the mask stride s.
    """

    def __init__(self, view: Any, hold: object, channels_last: bool, mask_stride: int) -> None:
        self._view = view
        self._hold = hold
        self._channels_last = channels_last
        self.mask_stride = mask_stride
        self.epoch: int = view.epoch
        self.mask_format = "dense" if view.mask_format else "packed"

    def __len__(self) -> int:
        return self._view.size

    def _array(self, field: str, dtype: str, *shape: int) -> np.ndarray:
        memory: Any = Memory(self._hold, getattr(self._view, field), shape, dtype)
        return np.asarray(memory)

    def _per_instance(self, field: str, dtype: str, *shape: int) -> np.ndarray:
        return self._array(field, dtype, self._view.instance_count, *shape)

    def mask_size(self, sample: int) -> tuple[int, int]:
        """The height and width of a sample's masks without the batch's padding."""
        height, width = (
            len(range(self.mask_stride // 2, side, self.mask_stride)) for side in self.sizes[sample].tolist()
        )
        return height, width

    @cached_property
    def images(self) -> np.ndarray:
        """uint8 [B,3,H,W] or [B,H,W,3]; float32 if the pipeline normalises."""
        sides = (self._view.height, self._view.width)
        return self._array(
            "images",
            "float32" if self._view.pixel_type else "uint8",
            len(self),
            *((*sides, 3) if self._channels_last else (3, *sides)),
        )

    @cached_property
    def sizes(self) -> np.ndarray:
        """int32 [B,2]: height and width before the batch's padding."""
        return self._array("sizes", "int32", len(self), 2)

    @cached_property
    def to_source(self) -> np.ndarray:
        """float32 [B,2,3]: the map from a sample's coordinates back to its image's."""
        return self._array("to_source", "float32", len(self), 2, 3)

    @cached_property
    def image_index(self) -> np.ndarray:
        """int32 [B]: positions in the file's `images`."""
        return self._array("image_index", "int32", len(self))

    @cached_property
    def ignore(self) -> np.ndarray:
        """uint8 [B,h,w]: 1 where the picture is neither object nor background."""
        return self._array("ignore", "uint8", len(self), self._view.mask_height, self._view.mask_width)

    @cached_property
    def semantic(self) -> np.ndarray | None:
        """uint8 [B,h,w] at SegRescale's size, if the pipeline has with_seg."""
        view = self._view
        return (
            self._array("semantic", "uint8", len(self), view.semantic_height, view.semantic_width)
            if view.semantic
            else None
        )

    @cached_property
    def offsets(self) -> np.ndarray:
        """int32 [B+1]: sample i owns instances offsets[i] to offsets[i+1]."""
        return self._array("offsets", "int32", len(self) + 1)

    @cached_property
    def boxes(self) -> np.ndarray:
        """float32 [N,4]: x1, y1, x2, y2."""
        return self._per_instance("boxes", "float32", 4)

    @cached_property
    def rotated_boxes(self) -> np.ndarray | None:
        """float32 [N,5]: cx, cy, w, h and an angle in le90, if they were asked for."""
        return self._per_instance("rotated_boxes", "float32", 5) if self._view.rotated_boxes else None

    @cached_property
    def keypoints(self) -> np.ndarray | None:
        """float32 [N,K,3]: x, y and visibility, if the dataset has any. Those out of sight are zeros."""
        count = self._view.keypoint_count
        return self._per_instance("keypoints", "float32", count, 3) if count else None

    @cached_property
    def labels(self) -> np.ndarray:
        """int32 [N], from 0."""
        return self._per_instance("labels", "int32")

    @cached_property
    def annotation_index(self) -> np.ndarray:
        """int32 [N]: positions in the file's `annotations`."""
        return self._per_instance("annotation_index", "int32")

    @cached_property
    def has_mask(self) -> np.ndarray:
        """uint8 [N]."""
        return self._per_instance("has_mask", "uint8")

    @cached_property
    def centers(self) -> np.ndarray:
        """float32 [N,2]: of the full-size mask's mass, or else of the box."""
        return self._per_instance("centers", "float32", 2)

    @cached_property
    def areas(self) -> np.ndarray:
        """float32 [N]: of the full-size mask."""
        return self._per_instance("areas", "float32")

    @cached_property
    def mask_rects(self) -> np.ndarray:
        """int32 [N,4]: each mask's x, y, width and height, in its own pixels."""
        return self._per_instance("mask_rects", "int32", 4)

    @cached_property
    def mask_offsets(self) -> np.ndarray:
        """uint64 [N+1]: where each starts in `packed_masks`."""
        return self._array("mask_offsets", "uint64", self._view.instance_count + 1)

    @cached_property
    def packed_masks(self) -> np.ndarray:
        """uint8: each mask's rectangle, in rows of whole bytes, lowest bit first."""
        if self.mask_format == "dense":
            raise AttributeError('a batch with mask_format="dense" has no packed_masks')
        return self._array("masks", "uint8", int(self.mask_offsets[-1]))

    @cached_property
    def masks(self) -> np.ndarray:
        """uint8 [N,h,w]. Packed masks are expanded at the first use, into memory outside the plan."""
        sides = (self._view.mask_height, self._view.mask_width)
        if self.mask_format == "dense":
            return self._per_instance("masks", "uint8", *sides)
        masks = np.empty((self._view.instance_count, *sides), np.uint8)
        expand = _native.library().cp_batch_expand_mask
        view = ctypes.byref(self._view)
        first = masks.ctypes.data
        for number in range(len(masks)):
            expand(view, number, first + number * sides[0] * sides[1])
        return masks
