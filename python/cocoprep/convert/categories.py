"""Which category each row of the classifier stands for.

MMDetection's label N is the Nth of the annotation file's categories that the config names, in the file's
order, whatever order the config has. cocodet's weights name their classes themselves.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from cocoprep.errors import DataError, FileError

COCO_NAMES = (
    "person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,fire hydrant,stop sign,"
    "parking meter,bench,bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe,backpack,umbrella,handbag,"
    "tie,suitcase,frisbee,skis,snowboard,sports ball,kite,baseball bat,baseball glove,skateboard,surfboard,"
    "tennis racket,bottle,wine glass,cup,fork,knife,spoon,bowl,banana,apple,sandwich,orange,broccoli,carrot,"
    "hot dog,pizza,donut,cake,chair,couch,potted plant,bed,dining table,toilet,tv,laptop,mouse,remote,"
    "keyboard,cell phone,microwave,oven,toaster,sink,refrigerator,book,clock,vase,scissors,teddy bear,"
    "hair drier,toothbrush"
)
COCO_UNUSED_IDS = (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)
COCO_IDS = dict(zip(COCO_NAMES.split(","), (n for n in range(1, 91) if n not in COCO_UNUSED_IDS)))


class Category(NamedTuple):
    id: int | str
    name: str
    unused: bool = False  # known to have no annotation, as Roboflow's placeholder has none


class Listing(NamedTuple):
    """What the converters need of an annotation file."""

    categories: list[Category]
    image_count: int


def read_listing(path: Path) -> Listing:
    used = set()

    def without_annotations(record: dict[str, Any]) -> dict[str, Any] | None:
        if "category_id" not in record:
            return record
        used.add(str(record["category_id"]))
        return None  # kept, they would take several times the file's size

    try:
        content = json.loads(path.read_bytes(), object_hook=without_annotations)
        categories = [
            Category(c["id"], str(c["name"]), str(c["id"]) not in used) for c in content["categories"]
        ]
        return Listing(categories, len(content.get("images", [])))
    except OSError as error:
        raise FileError(f"{path}: cannot read it ({error.strerror}); correct the path") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise DataError(
            f"{path}: it has no list of categories to read; see what `cocoprep check` says"
        ) from None


def same_name(a: str, b: str) -> bool:
    return a.strip() == b.strip()


def named_among(categories: Sequence[Category], names: Sequence[str]) -> list[Category]:
    """By MMDetection's label. Categories that share a name have a label each."""
    wanted = {name.strip() for name in names}
    return [category for category in categories if category.name.strip() in wanted]


def coco_categories(names: Sequence[str]) -> list[Category] | None:
    """None unless these are COCO's 80 classes. MMDetection also spells them with underscores."""
    spelled = [name.strip().replace("_", " ") for name in names]
    return (
        [Category(COCO_IDS[name], name) for name in spelled] if sorted(spelled) == sorted(COCO_IDS) else None
    )


def labels_of_checkpoint(names: Sequence[str], listed: Sequence[Category]) -> list[Category]:
    """Names that the file lacks were never trained. They come last, with ids that it does not use."""
    labels = named_among(listed, names)
    found = {category.name.strip() for category in labels}
    first_free = 1 + max((c.id for c in listed if isinstance(c.id, int)), default=0)
    lacking = [name for name in names if name.strip() not in found]
    return labels + [Category(first_free + number, name) for number, name in enumerate(lacking)]


def rows_for_mmdet(
    classes: Sequence[Category], listed: Sequence[Category]
) -> list[tuple[Category, int | None]]:
    """For each of MMDetection's labels, its category and which of `classes` predicts it, if any does."""
    labels = named_among(listed, [each.name for each in classes])
    rows: list[int | None] = [None] * len(labels)
    for row, own in enumerate(classes):
        has_namesake = sum(same_name(own.name, other.name) for other in classes) > 1
        candidates = [
            (category.unused and not has_namesake, category.id != own.id, label)
            for label, category in enumerate(labels)
            if rows[label] is None and same_name(category.name, own.name)
        ]
        if candidates:
            rows[min(candidates)[-1]] = row
        else:
            labels.append(own)
            rows.append(row)
    return list(zip(labels, rows))
