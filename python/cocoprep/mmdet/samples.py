"""From a batch to what MMDetection's own collation gives."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData, PixelData

from cocoprep.batch import Batch
from cocoprep.dataset import Dataset
from cocoprep.mmdet.masks import PackedMasks


def describe_sample(batch: Batch, sample: int, dataset: Dataset) -> dict[str, Any]:
    index = batch.image_index[sample]
    height, width = batch.sizes[sample].tolist()
    back = batch.to_source[sample]
    forward = np.linalg.inv(np.vstack([back, [0, 0, 1]])).astype(np.float32)
    flips = (bool(back[0, 0] < 0), bool(back[1, 1] < 0))
    meta = {
        "img_id": dataset.id("image", index),
        "img_path": dataset.text("image_path", index),
        "ori_shape": dataset.image_size(index),
        "img_shape": (height, width),
        "scale_factor": tuple(np.hypot(*forward[:2, :2]).tolist()),
        "flip": any(flips),
        "flip_direction": {
            (True, False): "horizontal",
            (False, True): "vertical",
            (True, True): "diagonal",
        }.get(flips),
        "homography_matrix": forward,
    }
    ignore = batch.ignore[sample, :height, :width]
    return {**meta, "ignore_map": ignore.copy()} if ignore.any() else meta


def instances_of(batch: Batch, sample: int, labels: np.ndarray, with_masks: bool) -> InstanceData:
    """The arrays are copied, since MMDetection may keep a sample long after its batch."""
    first, end = batch.offsets[sample : sample + 2].tolist()
    instances = InstanceData(
        bboxes=torch.tensor(batch.boxes[first:end]), labels=torch.from_numpy(labels[batch.labels[first:end]])
    )
    if with_masks:
        offsets = batch.mask_offsets[first : end + 1].astype(np.int64)
        bits = batch.packed_masks[offsets[0] : offsets[-1]].copy()
        instances.masks = PackedMasks(
            bits, offsets[:-1] - offsets[0], batch.mask_rects[first:end].copy(), *batch.mask_size(sample)
        )
        if not batch.has_mask[first:end].all():
            instances.has_mask = torch.tensor(batch.has_mask[first:end], dtype=torch.bool)
    return instances


def collate(batch: Batch, dataset: Dataset, labels: np.ndarray, with_masks: bool) -> dict[str, list[Any]]:
    """`labels` takes ours to MMDetection's."""
    inputs, samples = [], []
    for sample, (height, width) in enumerate(batch.sizes.tolist()):
        inputs.append(torch.from_numpy(batch.images[sample, :, :height, :width]))
        data = DetDataSample(metainfo=describe_sample(batch, sample, dataset))
        data.gt_instances = instances_of(batch, sample, labels, with_masks)
        data.ignored_instances = InstanceData(
            bboxes=torch.zeros(0, 4), labels=torch.zeros(0, dtype=torch.long)
        )
        if batch.semantic is not None:
            share = batch.semantic.shape[1:] / batch.sizes.max(0)
            rows, columns = (share * (height, width) + 0.5).astype(int)
            data.gt_sem_seg = PixelData(sem_seg=torch.tensor(batch.semantic[sample, None, :rows, :columns]))
        samples.append(data)
    return {"inputs": inputs, "data_samples": samples}
