from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, List

import numpy as np
import torch
from mmcv.ops import batched_nms
from mmdet.models.dense_heads import RTMDetInsSepBNHead
from mmdet.models.task_modules import DynamicSoftLabelAssigner, anchor_inside_flags
from mmdet.registry import MODELS
from mmdet.structures.bbox import get_box_tensor, scale_boxes
from mmdet.utils import reduce_mean
from mmengine.structures import InstanceData
from pycocotools import mask as rle
from torch import Tensor
from torch.nn import functional

from cocoprep.mmdet.assigner import BoundedAssigner
from cocoprep.mmdet.masks import Patch, paint_patches, patches_of
from cocoprep.mmdet.predicted_masks import EncodedMasks

CROP_MARGIN = 2  # in pixels of the network's input


class Targets(List[Patch]):
    """Masks at the loss's stride, each within its own box."""

    def to_tensor(self, dtype: torch.dtype, device: torch.device) -> Targets:
        """The stock head asks for every mask whole, and only hands the result back to our own methods."""
        return self


class SumInChunks(torch.autograd.Function):
    """Takes each chunk's gradients at once, so that no chunk's activations outlive it."""

    @staticmethod
    def forward(
        context: Any,
        loss_of: Callable[[Tensor, Tensor, slice], Tensor],
        step: int,
        features: Tensor,
        kernels: Tensor,
    ) -> Tensor:
        total = features.new_zeros(())
        by_features = torch.zeros_like(features)
        by_kernels = torch.zeros_like(kernels)
        for start in range(0, len(kernels), step):
            chunk = slice(start, start + step)
            with torch.enable_grad():
                inputs = features.detach().requires_grad_(), kernels[chunk].detach().requires_grad_()
                loss = loss_of(*inputs, chunk)
            more, by_kernels[chunk] = torch.autograd.grad(loss, inputs)
            by_features += more
            total += loss.detach()
        context.save_for_backward(by_features, by_kernels)
        return total

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, None, Tensor, Tensor]:
        by_features, by_kernels = context.saved_tensors
        return None, None, gradient * by_features, gradient * by_kernels


def lie_on_ignored(points: Tensor, ignored: InstanceData | None, meta: dict[str, Any]) -> Tensor:
    """By the loader's map, and by MMDetection's ignored instances: their masks, or else their boxes."""
    height, width = meta["pad_shape"][:2]
    plane = np.zeros((height, width), np.uint8)
    if meta.get("ignore_map") is not None:
        Patch(0, 0, meta["ignore_map"]).paint(plane)
    if ignored is not None and "masks" in ignored:
        for patch in patches_of(ignored.masks):
            patch.paint(plane)
    elif ignored is not None and "bboxes" in ignored:
        for x1, y1, x2, y2 in get_box_tensor(ignored.bboxes).round().clamp(min=0).int().tolist():
            plane[y1:y2, x1:x2] = 1
    x, y = points.long().cpu().numpy().T
    return torch.from_numpy(plane[y.clip(0, height - 1), x.clip(0, width - 1)] > 0).to(points.device)


def crop_to_boxes(masks: Tensor, boxes: Tensor, scale_factor: Sequence[float]) -> None:
    """As cocodet does: keeps the pixels whose centres lie within CROP_MARGIN of the box."""
    across, down = (CROP_MARGIN / factor for factor in scale_factor)
    kept = (boxes.float() + boxes.new_tensor([-across, -down, across, down]) - 0.5).ceil().clamp(min=0)
    for mask, (x1, y1, x2, y2) in zip(masks, kept.long().tolist()):
        mask[:y1] = mask[y2:] = mask[:, :x1] = mask[:, x2:] = False


@MODELS.register_module()
class BoundedRTMDetInsHead(RTMDetInsSepBNHead):
    """RTMDetInsSepBNHead, with the same weights and losses, in memory that does not follow the instances.

    A chunk of masks has at most `chunk_pixels` pixels, or one mask. Predicted masks are COCO RLE, which
    is decoded on demand; `encode_masks=False` gives tensors. `test_cfg.crop_masks` cuts them to their boxes.
    """

    reads_ignored = True

    def __init__(
        self, *args: Any, chunk_pixels: int = 1 << 20, encode_masks: bool = True, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self.chunk_pixels, self.encode_masks = chunk_pixels, encode_masks
        stock = getattr(self, "assigner", None)
        if stock is not None and type(stock) is DynamicSoftLabelAssigner:
            self.assigner = BoundedAssigner(stock.soft_center_radius, stock.topk, stock.iou_weight)
            self.assigner.iou_calculator = stock.iou_calculator

    def _mask_predict_by_feat_single(self, mask_feat: Tensor, kernels: Tensor, priors: Tensor) -> Tensor:
        """The stock dynamic convolutions, as matrix products that share one copy of the features."""
        count, (height, width) = len(kernels), mask_feat.shape[-2:]
        grid = self.prior_generator.single_level_grid_priors(
            (height, width), level_idx=0, device=mask_feat.device
        )
        relative = (priors[:, :2, None] - grid.T) / (priors[:, 2, None, None] * 8)
        parts = kernels.split(self.weight_nums + self.bias_nums, dim=1)
        weights, biases = parts[: len(self.weight_nums)], parts[len(self.weight_nums) :]
        first = weights[0].reshape(count, self.bias_nums[0], -1)
        from_coordinates = torch.baddbmm(biases[0][..., None], first[..., :2], relative)
        x = from_coordinates + first[..., 2:] @ mask_feat.flatten(-2)
        for weight, bias in zip(weights[1:], biases[1:]):
            x = torch.baddbmm(bias[..., None], weight.reshape(count, bias.shape[1], -1), x.relu())
        return x.reshape(count, height, width)

    # ---- Training ----

    def _summarise(self, instances: InstanceData) -> InstanceData:
        boxes, centers, targets = get_box_tensor(instances.bboxes), [], Targets()
        for patch in patches_of(instances.masks):
            centers.append(patch.center())
            targets.append(patch.strided(self.mask_loss_stride))
        summary = InstanceData(
            bboxes=boxes, labels=instances.labels, centers=boxes.new_tensor(centers).reshape(-1, 2)
        )
        summary.masks = targets
        summary.has_mask = instances.get("has_mask", torch.ones_like(instances.labels, dtype=torch.bool))
        summary.centers = torch.where(
            summary.has_mask[:, None], summary.centers, (boxes[:, :2] + boxes[:, 2:]) / 2
        )
        return summary

    def loss_by_feat(
        self,
        cls_scores: list[Tensor],
        bbox_preds: list[Tensor],
        kernel_preds: list[Tensor],
        mask_feat: Tensor,
        batch_gt_instances: list[InstanceData],
        batch_img_metas: list[dict[str, Any]],
        batch_gt_instances_ignore: list[InstanceData] | None = None,
    ) -> dict[str, Any]:
        outputs = [[level.float() for level in levels] for levels in (cls_scores, bbox_preds, kernel_preds)]
        summaries = [self._summarise(instances) for instances in batch_gt_instances]
        with torch.autocast(mask_feat.device.type, enabled=False):
            return super().loss_by_feat(
                *outputs, mask_feat.float(), summaries, batch_img_metas, batch_gt_instances_ignore
            )

    def _get_targets_single(
        self,
        cls_scores: Tensor,
        bbox_preds: Tensor,
        flat_anchors: Tensor,
        valid_flags: Tensor,
        gt_instances: InstanceData,
        img_meta: dict[str, Any],
        gt_instances_ignore: InstanceData | None = None,
        unmap_outputs: bool = True,
    ) -> tuple[Any, ...]:
        targets = super()._get_targets_single(
            cls_scores,
            bbox_preds,
            flat_anchors,
            valid_flags,
            gt_instances,
            img_meta,
            gt_instances_ignore,
            unmap_outputs,
        )
        priors, labels, label_weights, sampled = targets[0], targets[1], targets[2], targets[-1]
        if labels is None:
            return targets
        ignored = lie_on_ignored(priors[:, :2], gt_instances_ignore, img_meta)
        label_weights[ignored & (labels == self.num_classes)] = 0
        # The stock head numbers positives among the sample's priors, and looks their kernels up among the
        # batch's.
        inside = anchor_inside_flags(
            flat_anchors, valid_flags, img_meta["img_shape"][:2], self.train_cfg["allowed_border"]
        )
        sampled.pos_inds = inside.nonzero()[sampled.pos_inds, 0]
        return targets

    def _image_mask_loss(
        self, features: Tensor, kernels: Tensor, priors: Tensor, targets: list[Patch], count: float
    ) -> Tensor:
        scale = self.prior_generator.strides[0][0] // self.mask_loss_stride
        height, width = (scale * side for side in features.shape[-2:])

        def loss_of(features: Tensor, kernels: Tensor, chunk: slice) -> Tensor:
            logits = self._mask_predict_by_feat_single(features, kernels, priors[chunk])
            logits = functional.interpolate(
                logits[None], scale_factor=scale, mode="bilinear", align_corners=False
            )[0]
            wanted = torch.from_numpy(paint_patches(targets[chunk], height, width)).to(logits.device)
            return self.loss_mask(logits, wanted, weight=None, avg_factor=count)

        return SumInChunks.apply(loss_of, max(self.chunk_pixels // (height * width), 1), features, kernels)

    def loss_mask_by_feat(
        self,
        mask_feats: Tensor,
        flatten_kernels: Tensor,
        sampling_results_list: list[Any],
        batch_gt_instances: list[InstanceData],
    ) -> Tensor:
        kept = [
            truth.has_mask[sampled.pos_assigned_gt_inds]
            for sampled, truth in zip(sampling_results_list, batch_gt_instances)
        ]
        count = reduce_mean(torch.cat(kept).sum().float()).clamp(min=1).item()
        total = mask_feats.new_zeros(())
        for image, (sampled, truth, masked) in enumerate(
            zip(sampling_results_list, batch_gt_instances, kept)
        ):
            targets = [truth.masks[number] for number in sampled.pos_assigned_gt_inds[masked].tolist()]
            kernels = flatten_kernels[image, sampled.pos_inds[masked]]
            total = total + self._image_mask_loss(
                mask_feats[image], kernels, sampled.pos_priors[masked], targets, count
            )
        return total

    # ---- Prediction ----

    def _enlarged_masks(
        self, features: Tensor, found: InstanceData, threshold: float, size: list[int] | None, shown: Any
    ) -> Tensor:
        logits = self._mask_predict_by_feat_single(
            features.float(), found.kernels.float(), found.priors.float()
        )[None]
        logits = functional.interpolate(
            logits, scale_factor=self.prior_generator.strides[0][0], mode="bilinear"
        )
        if size:
            logits = functional.interpolate(logits, size, mode="bilinear", align_corners=False)
            logits = logits[..., : shown[0], : shown[1]]
        return logits[0] > math.log(threshold / (1 - threshold))

    def _bbox_mask_post_process(
        self,
        results: InstanceData,
        mask_feat: Tensor,
        cfg: Any,
        rescale: bool = False,
        with_nms: bool = True,
        img_meta: Any = None,
    ) -> InstanceData:
        padded = [side * self.prior_generator.strides[0][0] for side in mask_feat.shape[-2:]]
        size = None
        if rescale:
            across, down = (1 / factor for factor in img_meta["scale_factor"])
            results.bboxes = scale_boxes(results.bboxes, (across, down))
            size = [math.ceil(padded[0] * down), math.ceil(padded[1] * across)]
        boxes, least = get_box_tensor(results.bboxes), cfg.get("min_bbox_size", -1)
        if least >= 0:
            results = results[(boxes[:, 2:] - boxes[:, :2] > least).all(1)]
        if len(results):
            found, kept = batched_nms(
                get_box_tensor(results.bboxes).float(), results.scores.float(), results.labels, cfg.nms
            )
            results = results[kept[: cfg.max_per_img]]
            results.scores = found[: cfg.max_per_img, -1]

        shown = img_meta["ori_shape" if rescale else "img_shape"][:2]
        mask_pixels = max(math.prod(size or padded), math.prod(padded))
        step = max(16 * self.chunk_pixels // mask_pixels, 1)
        masks = []
        for start in range(0, len(results), step):
            part = results[start : start + step]
            with torch.autocast(mask_feat.device.type, enabled=False):
                chunk = self._enlarged_masks(mask_feat, part, cfg.mask_thr_binary, size, shown)
            if cfg.get("crop_masks"):
                crop_to_boxes(
                    chunk, get_box_tensor(part.bboxes), img_meta["scale_factor"] if rescale else (1, 1)
                )
            masks += (
                rle.encode(chunk.transpose(1, 2).contiguous().byte().cpu().numpy().T)
                if self.encode_masks
                else chunk
            )
        if self.encode_masks:
            results.masks = EncodedMasks(masks, *shown)
        else:
            results.masks = (
                torch.stack(masks) if masks else mask_feat.new_zeros((0, *shown), dtype=torch.bool)
            )
        return results
