"""The read-only index of a dataset. Private."""

from __future__ import annotations

import contextlib
import ctypes
import itertools
import os
import re
import tempfile
import warnings
import weakref
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from cocoprep import _native
from cocoprep._native import StrPath
from cocoprep.errors import DataError, DataWarning, FileError
from cocoprep.pipeline import to_json


def encoded(path: StrPath | None) -> bytes | None:
    return os.fsencode(path) if path else None


def as_entry(source: StrPath | Mapping[str, Any]) -> dict[str, Any]:
    entry = dict(source) if isinstance(source, Mapping) else {"ann_file": source}
    return {**entry, "data_root": os.path.abspath(entry.get("data_root") or ".")}


@contextlib.contextmanager
def as_one_path(source: StrPath | Sequence[StrPath | Mapping[str, Any]]) -> Iterator[StrPath]:
    """The library reads a list of datasets from a file."""
    if not isinstance(source, (list, tuple)):
        yield cast(StrPath, source)
        return
    with tempfile.TemporaryDirectory(prefix="cocoprep-") as folder:
        path = Path(folder, "the list of datasets.json")
        path.write_text(to_json({"datasets": [as_entry(entry) for entry in source]}), encoding="utf-8")
        yield path


class Dataset:
    def __init__(
        self,
        path: StrPath | Sequence[StrPath | Mapping[str, Any]],
        images: StrPath | None = None,
        classes: Sequence[str] | StrPath | None = None,
        seg_maps: StrPath | None = None,
        seg_classes: int = 0,
        threads: int = 0,
        format: str | None = None,
        split: str | None = None,
        channels: str | None = None,
        intensity: str | None = None,
        **reading: int,
    ) -> None:
        options = _native.options_of(
            _native.cp_dataset_options,
            threads=threads,
            images=encoded(images),
            seg_maps=encoded(seg_maps),
            seg_classes=seg_classes,
            format=encoded(format),
            split=encoded(split),
            channels=encoded(channels),
            intensity=encoded(intensity),
            **reading,
        )
        if isinstance(classes, (str, os.PathLike)):
            if not os.path.exists(classes):
                raise FileError(
                    f"classes is a text, which names a file of classes, and there is no {classes}; "
                    f'correct the path, or for one class write ["{os.path.basename(classes)}"]'
                )
            options.class_file = encoded(classes)
        elif classes is not None:
            options.classes = (ctypes.c_char_p * (len(classes) + 1))(
                *(str(name).encode() for name in classes)
            )
        self.path = path
        with as_one_path(path) as source:
            self.handle = _native.make("cp_dataset_open", os.fsencode(source), ctypes.byref(options))
        weakref.finalize(self, _native.library().cp_dataset_close, self.handle)
        labels = range(_native.library().cp_dataset_class_count(self.handle))
        self.classes = [self.text("class_name", label) for label in labels]

    def __len__(self) -> int:
        return _native.library().cp_dataset_image_count(self.handle)

    def _look_up(self, what: str, index: int) -> bytes | None:
        return getattr(_native.library(), f"cp_dataset_{what}")(self.handle, int(index))

    def text(self, what: str, index: int) -> str:
        if (found := self._look_up(what, index)) is None:
            raise IndexError(f"{self.path} has no {what} at {index}")
        return os.fsdecode(found)

    def id(self, what: str, index: int) -> int | str:
        text = self.text(f"{what}_id", index)
        return int(text) if re.fullmatch("0|-?[1-9][0-9]*", text) else text

    def image_size(self, index: int) -> tuple[int, int]:
        """Height and width."""
        width, height = ctypes.c_int(), ctypes.c_int()
        _native.library().cp_dataset_image_size(
            self.handle, int(index), ctypes.byref(width), ctypes.byref(height)
        )
        return height.value, width.value

    def problems(self) -> list[str]:
        found = itertools.takewhile(bool, (self._look_up("problem", index) for index in itertools.count()))
        return [message.decode(errors="replace") for message in found if message]

    def report_problems(self, strict: bool) -> None:
        if not (problems := self.problems()):
            return
        more = f"\nand {len(problems) - 3} more, which cocoprep.check lists" if len(problems) > 3 else ""
        if strict:
            raise DataError("\n".join(problems[:3]) + more)
        warnings.warn("\n".join(problems[:3]) + more, DataWarning, stacklevel=3)
