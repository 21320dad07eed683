"""The models of cocodet's table of families, which `pack.py` writes into the archive."""

from __future__ import annotations

import ctypes
import itertools
import json
from dataclasses import dataclass
from pathlib import Path

from .machine import BUNDLE

FILE_NAME = "models.json"
MASK_HEAD_FAMILIES = ("mask-rcnn", "cascade-mask-rcnn", "htc")
TWO_STAGE_FAMILIES = (*MASK_HEAD_FAMILIES, "oriented-rcnn")


def family_of(model: str) -> str:
    """A model's name is FAMILY-SIZE."""
    return model.rpartition("-")[0]


def size_of(model: str) -> str:
    return model.rpartition("-")[2]


@dataclass(frozen=True)
class Models:
    default: str
    names: list[str]  # family after family, and in each the smallest first

    @property
    def smallest(self) -> str:
        """Of the default model's family."""
        return next(name for name in self.names if family_of(name) == family_of(self.default))

    @property
    def smallest_of_other_families(self) -> list[str]:
        firsts = [next(names) for _, names in itertools.groupby(self.names, family_of)]
        return [name for name in firsts if name != self.smallest]


def ask_library(path: Path) -> Models:
    library = ctypes.CDLL(str(path.resolve()))
    library.cd_default_model_name.restype = ctypes.c_char_p
    library.cd_model_name.restype = ctypes.c_char_p
    library.cd_model_name.argtypes = [ctypes.c_size_t]
    names = itertools.takewhile(bool, map(library.cd_model_name, itertools.count()))
    return Models(library.cd_default_model_name().decode(), [name.decode() for name in names])


def carried_models() -> Models:
    return Models(**json.loads((BUNDLE / FILE_NAME).read_text()))
