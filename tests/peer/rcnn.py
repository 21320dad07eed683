"""Narrow two-stage models, and a step of MMDetection that takes the samples which ours took."""

import torch
from mmdet.structures.bbox import get_box_tensor

from peer.training import losses_of, unsettle_norms
from peers import each_stage, rcnn_model, rcnn_pipeline, with_fresh_weights

NARROW = {"base_channels": 16, "neck_channels": 32, "rpn_channels": 32, "fc_channels": 64}
NARROW_MASKS = {"mask_channels": 32, "mask_convs": 2}
SAME_BOX = 0.01  # pixels


def narrow_model(family, **backbone):
    model = rcnn_model(family, "r18", 5)
    model.backbone.update(backbone, base_channels=16)
    model.neck.update(in_channels=[16, 32, 64, 128], out_channels=32)
    model.rpn_head.update(in_channels=32, feat_channels=32)
    heads = model.roi_head
    for part in ("bbox", "mask", "semantic"):
        heads.get(f"{part}_roi_extractor", {}).update(out_channels=32)
    for head in each_stage(heads.bbox_head):
        head.update(in_channels=32, fc_out_channels=64)
    for head in each_stage(heads.get("mask_head")):
        head.update(in_channels=32, conv_out_channels=32, num_convs=2)
    heads.get("semantic_head", {}).update(in_channels=32, conv_out_channels=32)
    return model


def randomly_started(model):
    """Fresh heads give all but equal scores, which rounding would order."""
    torch.manual_seed(0)
    model.data_preprocessor.pad_mask = False  # we clip a RoI to its own sample, whatever the batch's size
    network = unsettle_norms(with_fresh_weights(model))
    with torch.no_grad():
        for name, parameter in network.named_parameters():
            if name.endswith("bias") and not name.startswith("backbone"):
                parameter.normal_(0, 0.05)
            if name.endswith("weight") and ("rpn_" in name or "fc_reg" in name):
                parameter *= 3
    return network


def gaps_between(ours, theirs):
    """[ours, theirs], in pixels. A rotated box is compared by its corners, in any order."""
    if theirs.shape[1] == 4:
        return torch.cdist(ours[:, :4].double(), theirs.double(), p=torch.inf)

    def moments(boxes):
        """The centre, and the entries of the matrix that maps a circle to the box's ellipse."""
        x, y, w, h, angle = boxes.double().T
        cosine, sine = (2 * angle).cos(), (2 * angle).sin()
        return torch.stack([x, y, (w + h) / 2, (w - h) / 2 * cosine, (w - h) / 2 * sine], 1)

    return torch.cdist(moments(ours), moments(theirs), p=torch.inf)


def replay(sampler, samples):
    """Each of `samples` is for one call: our boxes, and their instances if we know them. The sampler still
    decides what is a positive or a negative, and how many of each it wants."""
    taken = []

    def take(wanted, is_of_kind):
        chosen = taken[-1][is_of_kind[taken[-1]]]
        assert len(chosen) == min(wanted, is_of_kind.sum()), (len(chosen), wanted, is_of_kind.sum())
        return chosen

    def positives(assigned, wanted, bboxes, **_):
        boxes, instances = samples.pop(0)
        gaps = gaps_between(boxes, get_box_tensor(bboxes))
        if instances is not None:
            gaps += instances[:, None] + 1 != assigned.gt_inds
        numbers = []
        for row in gaps:
            row[numbers] = torch.inf  # clipping makes some boxes equal
            assert row.min() < SAME_BOX, f"sample {len(numbers)} is {row.min()} pixels from any candidate"
            numbers.append(row.argmin().item())
        taken.append(torch.tensor(numbers, dtype=torch.long))
        return take(wanted, assigned.gt_inds > 0)

    def negatives(assigned, wanted, **_):
        only_positives = (assigned.gt_inds[taken[-1]] > 0).all()  # as for HTC's masks
        return taken[-1][:0] if only_positives else take(wanted, assigned.gt_inds == 0)

    sampler._sample_pos, sampler._sample_neg = positives, negatives


def by_image(rois):
    for image in range(2):
        own = [roi for roi in rois if roi["image"] == image]
        boxes = torch.tensor([roi["box"] for roi in own]).reshape(-1, 5)
        yield boxes, torch.tensor([roi["instance"] for roi in own])


def note_mask_targets(head, prefix, found):
    targets_of = head.get_targets

    def noting(sampling_results, **more):
        targets = targets_of(sampling_results=sampling_results, **more)
        images = [torch.full([len(each.pos_priors)], i) for i, each in enumerate(sampling_results)]
        found[prefix] = torch.cat(images), torch.cat([each.pos_priors for each in sampling_results]), targets
        return targets

    head.get_targets = noting


def replayed_step(network, family, path, ours):
    """The total loss, its parts, and each stage's mask targets. `ours` is what first_step printed."""
    anchors = torch.tensor(ours["of_loss_rpn_cls"])
    replay(network.rpn_head.sampler, [(anchors[anchors[:, 0] == image, 1:], None) for image in range(2)])
    heads, mask_targets = network.roi_head, {}
    samplers = each_stage(heads.bbox_sampler)
    for stage, sampler in enumerate(samplers):
        prefix = f"s{stage}." if len(samplers) > 1 else ""
        samples = list(by_image(ours[f"of_{prefix}loss_cls"]))
        if family == "htc":
            samples += by_image(ours[f"of_{prefix}loss_mask"])
        replay(sampler, samples)
        if heads.with_mask:
            note_mask_targets(heads.mask_head[stage] if prefix else heads.mask_head, prefix, mask_targets)
    return *losses_of(network.train(), path, pipeline=rcnn_pipeline(family)), mask_targets
