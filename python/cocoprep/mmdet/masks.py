"""Masks that stay inside their own boxes until something needs them whole."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from mmdet.structures.mask import BitmapMasks

from cocoprep.batch import unpack_mask


class Patch(NamedTuple):
    """The part of a mask that has its pixels."""

    x: int
    y: int
    pixels: np.ndarray

    def trimmed(self) -> Patch:
        rows, columns = np.flatnonzero(self.pixels.any(1)), np.flatnonzero(self.pixels.any(0))
        if not len(rows):
            return Patch(0, 0, np.zeros((0, 0), np.uint8))
        inner = self.pixels[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        return Patch(self.x + int(columns[0]), self.y + int(rows[0]), inner)

    def center(self) -> tuple[float, float]:
        """Of mass, in pixel indices."""
        rows, columns = self.pixels.sum(1, dtype=np.int64), self.pixels.sum(0, dtype=np.int64)
        area = max(int(rows.sum()), 1)
        return self.x + columns @ np.arange(len(columns)) / area, self.y + rows @ np.arange(len(rows)) / area

    def strided(self, stride: int) -> Patch:
        """Its points of `[stride // 2 :: stride]`, as a copy."""
        left, top = (stride // 2 - self.x) % stride, (stride // 2 - self.y) % stride
        return Patch(
            (self.x + left) // stride, (self.y + top) // stride, self.pixels[top::stride, left::stride].copy()
        )

    def paint(self, plane: np.ndarray) -> None:
        part = plane[self.y : self.y + self.pixels.shape[0], self.x : self.x + self.pixels.shape[1]]
        part |= self.pixels[: part.shape[0], : part.shape[1]].astype(plane.dtype)


class PackedMasks(BitmapMasks):
    """BitmapMasks over a loader's packed bits. Reading `masks` expands them, once."""

    def __init__(
        self, bits: np.ndarray, starts: np.ndarray, rects: np.ndarray, height: int, width: int
    ) -> None:
        self.bits, self.starts, self.rects, self.height, self.width = bits, starts, rects, height, width
        self._dense: np.ndarray | None = None

    def patches(self) -> Iterator[Patch]:
        if self._dense is not None:  # which its owner may have changed
            yield from (Patch(0, 0, mask).trimmed() for mask in self._dense)
            return
        for start, (x, y, width, height) in zip(self.starts.tolist(), self.rects.tolist()):
            yield Patch(x, y, unpack_mask(self.bits, start, width, height))

    @property
    def masks(self) -> np.ndarray:
        if self._dense is None:
            self._dense = paint_patches(list(self.patches()), self.height, self.width)
        return self._dense

    @masks.setter
    def masks(self, dense: np.ndarray) -> None:
        self._dense = dense

    def __len__(self) -> int:
        return len(self.rects if self._dense is None else self._dense)

    def __getitem__(self, index: Any) -> BitmapMasks:
        if self._dense is not None:
            return super().__getitem__(index)
        chosen = np.atleast_1d(np.arange(len(self))[index])
        return PackedMasks(self.bits, self.starts[chosen], self.rects[chosen], self.height, self.width)

    def pad(self, out_shape: Sequence[int], pad_val: int = 0) -> BitmapMasks:
        if pad_val or self._dense is not None:
            return super().pad(out_shape, pad_val)
        return PackedMasks(self.bits, self.starts, self.rects, *out_shape)

    @classmethod
    def cat(cls, masks: Sequence[BitmapMasks]) -> BitmapMasks:
        return BitmapMasks.cat(masks)


def patches_of(masks: Any) -> Iterator[Patch]:
    """Of any of MMDetection's kinds of masks, one at a time."""
    if isinstance(masks, PackedMasks):
        return masks.patches()
    planes = (
        masks.masks
        if isinstance(masks, BitmapMasks)
        else (masks[i].to_ndarray()[0] for i in range(len(masks)))
    )
    return (Patch(0, 0, plane).trimmed() for plane in planes)


def paint_patches(patches: Sequence[Patch], height: int, width: int) -> np.ndarray:
    planes = np.zeros((len(patches), height, width), np.uint8)
    for patch, plane in zip(patches, planes):
        patch.paint(plane)
    return planes
