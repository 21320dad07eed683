"""Predicted masks that stay COCO RLE until something asks for their pixels.

MMDetection's tools want two things of `pred_instances.masks`. CocoMetric indexes it for RLE dicts, while the
visualizer, DumpDetResults and DetInferencer treat it and its items as tensors or arrays. These are both.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from pycocotools import mask as rle


class PassesAsBuiltin(type):
    """pycocotools tells RLE from other input by `type(x) == list` and `type(x) == dict`."""

    builtin: type

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is getattr(cls, "builtin", cls)

    __hash__ = type.__hash__


class DecodesOnDemand(metaclass=PassesAsBuiltin):
    def numpy(self) -> np.ndarray:
        raise NotImplementedError

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self.astype(dtype or bool)

    def astype(self, dtype: Any) -> np.ndarray:
        return self.numpy().astype(dtype, copy=False)

    def __getattr__(self, name: str) -> Any:
        """The rest of a tensor's methods, such as `cpu` and `sum`, are those of the decoded one."""
        if name.startswith("_") or not hasattr(torch.Tensor, name):
            raise AttributeError(f"{type(self).__name__} has no attribute {name}")
        return getattr(torch.from_numpy(self.numpy()), name)


class EncodedMask(dict, DecodesOnDemand):  # type: ignore[misc]  # the stubs give dict a metaclass
    """`size` and `counts`. Any index but a text is one of pixels."""

    builtin = dict

    def numpy(self) -> np.ndarray:
        return rle.decode(dict(self)).view(bool)

    def __getitem__(self, index: Any) -> Any:
        return super().__getitem__(index) if isinstance(index, str) else self.numpy()[index]


class EncodedMasks(DecodesOnDemand):
    """[N, height, width]. It is no subclass of list, since MMEngine would copy that into a plain one."""

    builtin = list

    def __init__(self, masks: Iterable[dict[str, Any]], height: int, width: int) -> None:
        self._masks = [EncodedMask(mask) for mask in masks]
        self.shape = (len(self._masks), height, width)

    def __len__(self) -> int:
        return len(self._masks)

    def __iter__(self) -> Iterator[EncodedMask]:
        return iter(self._masks)

    def __getitem__(self, index: Any) -> Any:
        """A choice of masks stays encoded."""
        if isinstance(index, tuple):
            return torch.from_numpy(self.numpy())[index]
        if isinstance(index, (int, np.integer)):
            return self._masks[index]
        chosen = np.arange(len(self))[index.cpu().numpy() if isinstance(index, torch.Tensor) else index]
        if not chosen.ndim:
            return self._masks[chosen]
        return EncodedMasks((self._masks[number] for number in chosen), *self.shape[1:])

    def __repr__(self) -> str:
        return f"EncodedMasks(shape={self.shape})"

    @staticmethod
    def cat(parts: Sequence[EncodedMasks]) -> EncodedMasks:
        """InstanceData needs this to choose among them."""
        return EncodedMasks((mask for part in parts for mask in part), *parts[0].shape[1:])

    def numpy(self) -> np.ndarray:
        planes = np.zeros(self.shape, bool)
        for plane, mask in zip(planes, self._masks):
            pixels = mask.numpy()
            rows = np.flatnonzero(pixels.any(1))
            plane[rows] = pixels[rows]  # pages that are never written take no memory
        return planes
