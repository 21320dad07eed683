"""Batches as torchvision's detection models take them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

import cocoprep
from cocoprep._native import StrPath

__all__ = ["Loader", "expand_masks"]


def expand_masks(batch: cocoprep.Batch, sample: int, device: torch.device | str = "cpu") -> Tensor:
    """One sample's masks as uint8 [N, h, w], without padding. Only their bits travel to the device."""
    first, end = batch.offsets[sample : sample + 2].tolist()
    height, width = batch.mask_size(sample)
    if batch.mask_format == "dense":
        return torch.from_numpy(batch.masks[first:end, :height, :width]).to(device)
    offsets = batch.mask_offsets[first : end + 1].astype("int64")
    packed = torch.from_numpy(batch.packed_masks[offsets[0] : offsets[-1]]).to(device)
    starts = torch.from_numpy(offsets - offsets[0]).to(device)
    rects = torch.from_numpy(batch.mask_rects[first:end]).to(device).long()
    masks = torch.zeros((end - first, height, width), dtype=torch.uint8, device=device)
    bits = torch.arange(8, dtype=torch.uint8, device=device)
    for begin in range(0, len(packed), 1 << 17):  # each set pixel costs a few indices
        byte, bit = (packed[begin : begin + (1 << 17), None] >> bits & 1).nonzero(as_tuple=True)
        byte = byte + begin
        owner = torch.searchsorted(starts, byte, right=True) - 1
        place, row_bytes = byte - starts[owner], (rects[owner, 2] + 7) // 8
        masks[owner, rects[owner, 1] + place // row_bytes, rects[owner, 0] + place % row_bytes * 8 + bit] = 1
    return masks


class Loader:
    """Yields `(images, targets)`, two lists. It takes cocoprep.Loader's arguments, and these:

    device: where the tensors go.
    masks: add `masks` to each target. They stay packed otherwise, and `expand_masks` takes the last `batch`.

    Images are float32 RGB [3, H, W] from 0 to 1, or as the pipeline normalises them. Labels count from 1,
    since torchvision keeps 0 for the background. The rank comes from torch.distributed, once started.
    """

    def __init__(
        self,
        ann: StrPath,
        images: StrPath | None = None,
        pipeline: Any = None,
        *,
        device: torch.device | str = "cpu",
        masks: bool = False,
        **options: Any,
    ) -> None:
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            options = {
                "rank": torch.distributed.get_rank(),
                "world_size": torch.distributed.get_world_size(),
                **options,
            }
        self.loader = cocoprep.Loader(ann, images, pipeline, layout="nchw", **options)
        self.device, self.with_masks = torch.device(device), masks
        self.batch: cocoprep.Batch | None = None

    @property
    def num_classes(self) -> int:
        """As torchvision counts them, with the background."""
        return len(self.loader.classes) + 1

    def _target(self, batch: cocoprep.Batch, sample: int) -> dict[str, Any]:
        own = slice(*batch.offsets[sample : sample + 2].tolist())
        height, width = batch.mask_size(sample)
        arrays = {
            "boxes": batch.boxes[own],
            "labels": batch.labels[own].astype("int64") + 1,
            "area": batch.areas[own],
            "has_mask": batch.has_mask[own].astype(bool),
            "ignore": batch.ignore[sample, :height, :width],
            "to_source": batch.to_source[sample],
        }
        if batch.keypoints is not None:
            arrays["keypoints"] = batch.keypoints[own]
        target: dict[str, Any] = {
            name: torch.tensor(array, device=self.device) for name, array in arrays.items()
        }
        target["iscrowd"] = torch.zeros_like(target["labels"])
        target["image_id"] = self.loader.image_id(batch.image_index[sample])
        if self.with_masks:
            target["masks"] = expand_masks(batch, sample, self.device)
        return target

    def __iter__(self) -> Iterator[tuple[list[Tensor], list[dict[str, Any]]]]:
        for batch in self.loader:
            self.batch = batch
            pixels = torch.from_numpy(batch.images).to(self.device)
            pixels = pixels if pixels.is_floating_point() else pixels / 255
            images = [
                image[:, :height, :width] for image, (height, width) in zip(pixels, batch.sizes.tolist())
            ]
            yield images, [self._target(batch, sample) for sample in range(len(batch))]

    def __len__(self) -> int:
        return len(self.loader)

    def set_epoch(self, epoch: int) -> None:
        self.loader.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        return self.loader.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.loader.load_state_dict(state)
