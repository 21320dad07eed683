"""Compares a part of an MMDetection config with what cocodet builds, so that nothing is dropped unsaid."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from cocoprep.convert.architectures import OUR_BIFPN
from cocoprep.convert.datasets import type_of
from cocoprep.convert.mmdet_defaults import DEFAULTS

# Other names for the same computation.
SYNONYMS = {
    "SyncBN": "BN",
    "MMSyncBN": "BN",
    "BN2d": "BN",
    "Swish": "SiLU",
    "nms_rotated": "nms",
    "BiFPN": OUR_BIFPN,
    "BIFPN": OUR_BIFPN,
    "BoundedRTMDetInsHead": "RTMDetInsSepBNHead",
    "BoundedAssigner": "DynamicSoftLabelAssigner",
}
# These change no result, or follow from the data.
IDLE_KEYS = (
    "type",
    "_scope_",
    "num_classes",
    "inplace",
    "with_cp",
    "debug",
    "gpu_assign_thr",
    "stage_with_dcn",
    "use_syncbn",
    "chunk_pixels",
    "encode_masks",
    "use_box_type",
    "use_torchvision",
)
# A difference in one of these leaves a trained network's outputs as they are.
TRAINING_KEYS = {
    "train_cfg",
    "loss_cls",
    "loss_bbox",
    "loss_mask",
    "loss_seg",
    "mask_loss_stride",
    "stage_loss_weights",
    "interleaved",
    "seg_scale_factor",
    "reg_decoded_bbox",
    "init_cfg",
    "zero_init_residual",
    "frozen_stages",
    "norm_eval",
    "requires_grad",
    "momentum",
}


@dataclass(frozen=True)
class Difference:
    path: str  # such as model.backbone.style
    theirs: Any
    ours: Any

    def __str__(self) -> str:
        return f"{self.path} is {shown(self.theirs)}, where cocodet has {shown(self.ours)}"

    @property
    def changes_network(self) -> bool:
        keys = set(self.path.split("."))
        return not keys & {*TRAINING_KEYS, "test_cfg", "data_preprocessor"}


def shown(value: Any) -> str:
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(shown, value))}]"
    return "none" if value is None else type_of(value) or str(value)


def kind_of(section: Any) -> str:
    return SYNONYMS.get(type_of(section), type_of(section))


def with_defaults(section: Any) -> dict[str, Any]:
    """Empty if it is no section."""
    return {**DEFAULTS.get(kind_of(section), {}), **section} if isinstance(section, dict) else {}


def section_differences(path: str, theirs: dict[str, Any], ours: dict[str, Any]) -> list[Difference]:
    if kind_of(theirs) != kind_of(ours):
        return [Difference(path, theirs, ours)]
    ours = with_defaults(ours)
    found = []
    for key, value in with_defaults(theirs).items():
        if key not in IDLE_KEYS:
            found += differences(f"{path}.{key}", value, ours.get(key))
    return found


def differences(path: str, theirs: Any, ours: Any) -> list[Difference]:
    if isinstance(theirs, dict) and isinstance(ours, dict):
        return section_differences(path, theirs, ours)
    if isinstance(theirs, (list, tuple)) and isinstance(ours, (list, tuple)) and len(theirs) == len(ours):
        found = [
            each for i, pair in enumerate(zip(theirs, ours)) for each in differences(f"{path}.{i}", *pair)
        ]
        has_sections = any(isinstance(item, dict) for item in ours)
        return found if has_sections or not found else [Difference(path, theirs, ours)]
    # Where a checkpoint's config has an expression, reading it gives None.
    is_unknown = theirs is None and not isinstance(ours, dict)
    if is_unknown or theirs == ours or (ours is None and not theirs):
        return []
    return [Difference(path, theirs, ours)]
