"""What a model finds in one image."""

from __future__ import annotations

import ctypes
import operator
import weakref
from typing import Any, NoReturn

import numpy as np

from cocoprep import _cocodet


class Result:
    """The objects of one image, best first. `Model.predict` makes it.

    `boxes` is [N, 4] as x1, y1, x2, y2 in the image's pixels, and `scores` and `labels` are [N]. A label is
    an index into `classes`. `rotated_boxes` is [N, 5] as cx, cy, w, h and the le90 angle, or None if the
    model gives none. `shape` is the image's height and width.
    """

    def __init__(self, handle: ctypes.c_void_p, classes: tuple[str, ...], file_name: str) -> None:
        library = _cocodet.library()
        self._handle = handle
        weakref.finalize(self, library.cd_result_free, handle)
        self.classes, self.file_name = classes, file_name

        width, height = ctypes.c_int(), ctypes.c_int()
        library.cd_result_size(handle, ctypes.byref(width), ctypes.byref(height))
        self.shape = (height.value, width.value)

        objects = [library.cd_result_object(handle, i)[0] for i in range(library.cd_result_count(handle))]
        self.boxes = np.array([each.box[:] for each in objects], np.float32).reshape(-1, 4)
        self.scores = np.array([each.score for each in objects], np.float32)
        self.labels = np.array([each.label for each in objects], np.int64)
        self._columns = _cocodet.names("cd_result_column", handle)
        self.rotated_boxes: np.ndarray | None = None
        if "rbox_angle" in self._columns:
            self.rotated_boxes = np.array([each.rbox[:5] for each in objects], np.float32).reshape(-1, 5)

    def __len__(self) -> int:
        return int(_cocodet.library().cd_result_count(self._handle))

    def __repr__(self) -> str:
        found = ", ".join(f"{count} {name}" for name, count in self.counts().items() if count)
        return f"<Result: {found or 'no objects'} in {self.shape[1]}x{self.shape[0]}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Result cannot be copied or pickled; take its boxes, table() or label_image()")

    def counts(self) -> dict[str, int]:
        """The number of objects of each class, by name."""
        counts = dict.fromkeys(self.classes, 0)
        for label in self.labels:
            counts[self.classes[label]] += 1
        return counts

    def mask(self, index: int) -> np.ndarray:
        """One object's pixels, as a boolean array of the image's size. Without masks, they fill its box."""
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"the result has {len(self)} objects, so none has the index {index}")
        mask = np.empty(self.shape, np.bool_)
        _cocodet.call("cd_result_mask", self._handle, int(index) % len(self), mask.ctypes.data)
        return mask

    def label_image(self) -> np.ndarray:
        """An int32 array of the image's size, which is i + 1 on object i and 0 on the background."""
        labels = np.empty(self.shape, np.int32)
        _cocodet.call("cd_result_label_image", self._handle, labels.ctypes.data)
        return labels

    def table(self) -> list[dict[str, Any]]:
        """A row for each object, with the columns of `--table`. `pandas.DataFrame` takes the list."""
        values = (ctypes.c_double * len(self._columns))()
        rows = []
        for index in range(len(self)):
            _cocodet.call("cd_result_measure", self._handle, index, values)
            rows.append(
                {
                    "file_name": self.file_name,
                    "object": index + 1,
                    "class": self.classes[self.labels[index]],
                    "score": float(self.scores[index]),
                    **dict(zip(self._columns, values)),
                }
            )
        return rows
