"""What MMRotate's DOTA datasets and their pipelines mean for our loader."""

from __future__ import annotations

import os
from typing import Any

from cocoprep.convert.datasets import Described, type_of
from cocoprep.convert.mmconfig import dig

# Where our reader finds the labels. MMRotate's tool for cutting scenes writes the second.
LABEL_FOLDERS = ("labelTxt", "annfiles")
FIRST_CLASSES = (
    "plane baseball-diamond bridge ground-track-field small-vehicle large-vehicle ship tennis-court "
    "basketball-court storage-tank soccer-ball-field roundabout harbor swimming-pool helicopter"
)
# For each type of dataset, in the order of its labels.
CLASSES = {
    "DOTADataset": FIRST_CLASSES,
    "DOTAv15Dataset": f"{FIRST_CLASSES} container-crane",
    "DOTAv2Dataset": f"{FIRST_CLASSES} container-crane airport helipad",
}


def is_dota(dataset: Described) -> bool:
    return dataset.kind in CLASSES


def source_of(dataset: Described) -> str:
    """What our commands take as its annotations. For DOTA, that is the folder around the labels' folder."""
    if not is_dota(dataset):
        return dataset.annotations
    return os.path.dirname(os.path.normpath(dataset.annotations)) or "."


def implied_classes(dataset: Described) -> list[str]:
    """Our reader numbers classes alphabetically, which matters only where a step names labels."""
    names_labels = any(dig(step, "rect_obj_labels") for step in dataset.pipeline)
    return CLASSES[dataset.kind].split() if is_dota(dataset) and names_labels else []


def notes_on_dota(dataset: Described) -> list[str]:
    notes = [
        f"dataset: DOTA's labels must lie in {' or '.join(LABEL_FOLDERS)}; rename or link {part.annotations}"
        for part in dataset.parts or [dataset]
        if os.path.basename(os.path.normpath(part.annotations)) not in LABEL_FOLDERS
    ]
    if dataset.given.get("diff_thr", dataset.given.get("difficulty", 100)) > 0:
        notes.append("dataset: difficult objects are ignore regions, where MMRotate trains on them")
    return list(dict.fromkeys(notes))


def makes_rotated_boxes(step: Any) -> bool:
    """The loader needs no such step: it takes the least rectangle around each instance, after all steps."""
    if type_of(step) == "ConvertBoxType":
        return step.get("box_type_mapping") == {"gt_bboxes": "rbox"}
    return type_of(step) == "ConvertMask2BoxType" and step.get("box_type") == "rbox"
