from __future__ import annotations

from typing import Any

import torch
from mmdet.models.task_modules.assigners import AssignResult, DynamicSoftLabelAssigner
from mmdet.registry import TASK_UTILS
from mmdet.structures.bbox import get_box_tensor
from mmengine.structures import InstanceData
from torch import Tensor
from torch.nn import functional

NO_OVERLAP = -100000000.0  # what the stock assigner gives priors outside every box


def focal_cost(logits: Tensor, targets: Tensor) -> Tensor:
    entropy = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    return entropy * (targets - logits.sigmoid()).square()


def centers_of(instances: InstanceData, boxes: Tensor) -> Tensor:
    if "centers" in instances:
        return instances.centers
    if "masks" not in instances:
        return (boxes[:, :2] + boxes[:, 2:]) / 2
    centers = []
    for mask in instances.masks:
        columns, rows = mask.sum(0), mask.sum(1)
        moments = [(sums * torch.arange(len(sums), device=sums.device)).sum() for sums in (columns, rows)]
        centers.append(torch.stack(moments) / rows.sum().clamp(min=1))
    return torch.stack(centers)


@TASK_UTILS.register_module()
class BoundedAssigner(DynamicSoftLabelAssigner):
    """DynamicSoftLabelAssigner's result, in float32, from tensors of at most `chunk_elements` each.

    The stock one holds priors x instances x classes several times over.
    """

    def __init__(self, *args: Any, chunk_elements: int = 1 << 19, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.chunk_elements = chunk_elements

    def _chunks(self, instances: int, priors: int) -> list[slice]:
        step = max(self.chunk_elements // max(priors, 1), 1)
        return [slice(start, start + step) for start in range(0, instances, step)]

    def _candidates(self, points: Tensor, boxes: Tensor) -> Tensor:
        inside = points.new_zeros(len(points), dtype=torch.bool)
        for chunk in self._chunks(len(boxes), len(points)):
            part = boxes[chunk, None]
            inside |= ((points > part[..., :2]) & (points < part[..., 2:])).all(2).any(0)
        return inside.nonzero()[:, 0]

    def _match(
        self, predicted: InstanceData, boxes: Tensor, labels: Tensor, centers: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Each prior's instance, or -1, and its IoU with that."""
        logits, priors, count = predicted.scores.float().T, predicted.priors.float(), len(predicted)
        against_zero = focal_cost(logits, torch.zeros_like(logits))
        background, top_k = against_zero.sum(0), min(self.topk, count)
        claims, claimant, cheapest = (labels.new_zeros(count) for _ in range(3))
        least = priors.new_full((count,), float("inf"))
        for chunk in self._chunks(len(boxes), count):
            ious = self.iou_calculator(boxes[chunk], predicted.bboxes.float())
            distances = (priors[:, :2] - centers[chunk, None]).square().sum(2).sqrt() / priors[:, 2]
            costs = background - against_zero[labels[chunk]] + focal_cost(logits[labels[chunk]], ious)
            costs += -torch.log(ious + 1e-7) * self.iou_weight
            costs += torch.pow(10, distances - self.soft_center_radius)

            wanted = ious.topk(top_k, dim=1).values.sum(1).long().clamp(min=1)
            taken = (torch.arange(top_k, device=wanted.device) < wanted[:, None]).long()
            best = costs.topk(top_k, dim=1, largest=False).indices.flatten()
            numbers = torch.arange(chunk.start, chunk.start + len(costs), device=best.device)
            claims.index_add_(0, best, taken.flatten())
            # The sum of a prior's claimants, which is used only where it has exactly one.
            claimant.index_add_(0, best, (taken * numbers[:, None]).flatten())

            cost, position = costs.min(0)
            cheapest = torch.where(cost < least, position + chunk.start, cheapest)
            least = torch.minimum(cost, least)
        owners = torch.where(claims == 1, claimant, cheapest)
        overlaps = self.iou_calculator(predicted.bboxes.float(), boxes[owners], is_aligned=True)
        return owners.masked_fill(claims == 0, -1), overlaps

    @torch.no_grad()
    def assign(
        self,
        pred_instances: InstanceData,
        gt_instances: InstanceData,
        gt_instances_ignore: InstanceData | None = None,
        **kwargs: Any,
    ) -> AssignResult:
        boxes = get_box_tensor(gt_instances.bboxes).float()
        labels = gt_instances.labels.long()
        count = len(pred_instances)
        result = AssignResult(
            len(boxes), labels.new_zeros(count), boxes.new_zeros(count), labels.new_full((count,), -1)
        )
        candidates = self._candidates(pred_instances.priors[:, :2].float(), boxes)
        if not len(candidates):
            return result
        with torch.autocast(boxes.device.type, enabled=False):
            owners, overlaps = self._match(
                pred_instances[candidates], boxes, labels, centers_of(gt_instances, boxes)
            )
        matched = owners >= 0
        positives, owners = candidates[matched], owners[matched]
        result.gt_inds[positives] = owners + 1
        result.labels[positives] = labels[owners]
        result.max_overlaps.fill_(NO_OVERLAP)[positives] = overlaps[matched]
        return result
