"""Trains torchvision's Mask R-CNN from cocoprep's loader.

python examples/mask_rcnn.py train.json
torchrun --nproc-per-node 2 examples/mask_rcnn.py train.json
"""

import argparse
import os

import torch
from torchvision.models.detection import maskrcnn_resnet50_fpn

import cocoprep.torch


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("annotations")
    parser.add_argument("--size", type=int, default=512, help="of a crop")
    parser.add_argument("--steps", type=int, default=1000)
    arguments = parser.parse_args()
    size, local_rank = arguments.size, int(os.environ.get("LOCAL_RANK", 0))
    device = torch.device(f"cuda:{local_rank}" if torch.cuda.is_available() else "cpu")
    if "RANK" in os.environ:
        torch.distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")

    pipeline = [
        {"type": "RandomCrop", "crop_size": (size, size), "recompute_bbox": True},
        {"type": "RandomFlip", "prob": 0.5},
        # torchvision has no ignore map, so the instances over the limit are painted out.
        {"type": "LimitInstances", "max_instances": 100, "dropped": "erase"},
    ]
    loader = cocoprep.torch.Loader(
        arguments.annotations, pipeline=pipeline, batch_size=2, masks=True, device=device
    )

    model = maskrcnn_resnet50_fpn(
        weights_backbone=None,
        num_classes=loader.num_classes,
        min_size=size,
        max_size=size,
        box_batch_size_per_image=size // 4,
    ).to(device)
    if torch.distributed.is_initialized():
        model = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.002, momentum=0.9)

    step = 0
    while step < arguments.steps:
        for images, targets in loader:
            loss = sum(model(images, targets).values())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            step += 1
            shown = [target["image_id"] for target in targets]
            print(
                f"rank {local_rank} step {step} loss {loss.item():.3f} images {shown}\n", end="", flush=True
            )
            if step == arguments.steps:
                break
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
