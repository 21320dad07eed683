"""How much work the steps do, on a GPU and in a rehearsal."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Sizes:
    full_size_groups: str  # the start of their names in the self-test
    demo_images: int
    demo_size: str
    demo_instances: int
    demo_steps: int | None  # None for the config's own; otherwise accuracy is not judged
    least_mask_ap: float
    two_stage_settings: dict[str, int]
    mask_head_settings: dict[str, int]  # for the two-stage families that have one
    timed_size: str
    timed_instances: tuple[int, ...]
    timed_batches: tuple[int, ...]
    timed_steps: int
    warm_up_steps: int
    predicted_images: int
    real_images: int | None  # of each split; None for all
    real_minutes: float
    least_real_mask_ap: float


FULL = Sizes(
    full_size_groups="full size",
    demo_images=40,  # as in scripts/demo.sh
    demo_size="1280x720",
    demo_instances=250,
    demo_steps=None,
    least_mask_ap=0.65,  # the CPU reaches 0.74
    two_stage_settings={},
    mask_head_settings={},
    timed_size="640x640",
    timed_instances=(10, 250, 1000),
    timed_batches=(2, 32),
    timed_steps=30,
    warm_up_steps=5,
    predicted_images=400,
    real_images=None,
    real_minutes=2,
    least_real_mask_ap=0.5,  # the CPU reaches 0.57 in 900 steps
)
REHEARSAL = Sizes(
    full_size_groups="full size, batch 2: 20x20x96",
    demo_images=5,
    demo_size="256x256",
    demo_instances=20,
    demo_steps=4,
    least_mask_ap=0,
    two_stage_settings={
        "base_channels": 8,
        "neck_channels": 8,
        "rpn_channels": 8,
        "roi_samples": 8,
        "test_proposals": 20,
    },
    mask_head_settings={"mask_channels": 8},
    timed_size="128x128",
    timed_instances=(10, 40),
    timed_batches=(2, 4),
    timed_steps=3,
    warm_up_steps=1,
    predicted_images=12,
    real_images=2,
    real_minutes=0.02,
    least_real_mask_ap=0,
)
