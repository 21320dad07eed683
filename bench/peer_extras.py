"""Albumentations 2.x and MMRotate, from the folder of their own that scripts/peer-python gives them."""

import functools
import importlib
import sys
from pathlib import Path
from types import ModuleType
from unittest import mock

EXTRAS = str(Path(sys.prefix) / "extras")


def import_extra(name: str) -> ModuleType:
    with mock.patch.object(sys, "path", [EXTRAS, *sys.path]):
        return importlib.import_module(name)


def take_albumentations() -> dict[str, ModuleType]:
    names = [name for name in sys.modules if name.split(".")[0] == "albumentations"]
    return {name: sys.modules.pop(name) for name in names}


@functools.cache
def albumentations_2() -> ModuleType:
    """`import albumentations` still gives 1.x afterwards."""
    first = take_albumentations()
    try:
        return import_extra("albumentations")
    finally:
        take_albumentations()
        sys.modules.update(first)
