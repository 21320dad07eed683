"""Weights that stay in memory, and predict on arrays, PIL images and files."""

from __future__ import annotations

import ctypes
import os
import tempfile
import warnings
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from cocoprep import _cocodet, pixels
from cocoprep._native import StrPath, options_of
from cocoprep.dataset import encoded
from cocoprep.errors import ArgumentError, DataWarning
from cocoprep.loader import channel_list, to_bytes
from cocoprep.pipeline import config_file
from cocoprep.result import Result


class _Runner:
    """Makes one detector's calls in turn, on a thread of its own.

    OpenMP keeps its pool and its settings for each calling thread. So ours never meet those of PyTorch, and
    a forked child, whose inherited pool has no threads left, gets a new one.
    """

    def __init__(self) -> None:
        self.process = 0
        self.stopping = False
        self.warnings: list[str] = []

    def on_event(self, _: object, event: Any) -> bool:
        if event[0].kind == _cocodet.EVENT_WARNING:
            self.warnings.append(event[0].message.decode(errors="replace"))
        return not self.stopping

    def run(self, work: Callable[[], Any]) -> Any:
        if self.process != os.getpid():
            self.thread = ThreadPoolExecutor(1, "cocoprep")
            self.process = os.getpid()
        messages: list[str] = []

        def job() -> Any:
            self.stopping, self.warnings = False, messages
            return work()

        future = self.thread.submit(job)
        try:
            value = future.result()
        except KeyboardInterrupt:
            if not future.cancel():
                self.stopping = True
                wait([future])
            raise
        for message in messages:
            warnings.warn(message, DataWarning, stacklevel=4)
        return value


def _negative_for_zero(value: float | None) -> float:
    """In the C options, zero means the default."""
    return 0 if value is None else value or -1


class Model:
    """Opens weights once. The keywords are the flags of `cocodet predict` that say how to predict."""

    def __init__(
        self,
        weights: StrPath,
        *,
        score_thr: float | None = None,
        max_dets: int | None = None,
        scale: float | None = None,
        tile: int | None = None,
        tile_overlap: int | None = None,
        soft_nms: bool = False,
        rotated_boxes: bool = False,
        exact: bool = False,
        config: Any = None,
        channels: str | Sequence[int] | None = None,
        intensity: str | None = None,
        bit_depth: int | None = None,
        pixel_size: float | None = None,
        device: str | None = None,
        amp: bool = False,
        precision: str | None = None,
        threads: int | None = None,
        memory_budget: int | str | None = None,
        device_memory: int | str | None = None,
    ) -> None:
        self._runner = _Runner()
        self._handle = ctypes.c_void_p()
        self.weights = os.fsdecode(weights)
        with tempfile.TemporaryDirectory(prefix="cocoprep-") as folder:
            self._options = options_of(  # the detector points into it
                _cocodet.cd_predict_options,
                weights=os.fsencode(weights),
                config=encoded(config_file(config, folder)),
                score_threshold=_negative_for_zero(score_thr),
                max_detections=max_dets or 0,
                scale=scale or 0,
                tile_size=_negative_for_zero(tile),
                tile_overlap=tile_overlap or 0,
                soft_nms=bool(soft_nms),
                rotated_boxes=bool(rotated_boxes),
                exact=bool(exact),
                channels=encoded(channel_list(channels)),
                intensity=encoded(intensity),
                bit_depth=bit_depth or 0,
                pixel_size=pixel_size or 0,
                device=encoded(device),
                amp=bool(amp),
                precision=encoded(precision),
                threads=threads or 0,
                memory_budget=to_bytes("memory_budget", memory_budget),
                device_memory=to_bytes("device_memory", device_memory),
                on_event=_cocodet.EventFunction(self._runner.on_event),
            )
            self._free = weakref.finalize(self, _cocodet.library().cd_detector_close, self._handle)
            self._runner.run(self._open)
        self.classes = _cocodet.names("cd_detector_class_name", self._handle)
        self.threshold: float = _cocodet.library().cd_detector_threshold(self._handle)

    def _open(self) -> None:
        _cocodet.call("cd_detector_open", ctypes.byref(self._options), ctypes.byref(self._handle))

    def predict(self, image: Any) -> Any:
        """The Result of an RGB or grey array, a PIL image or a path. A list gives a list."""
        if not isinstance(image, (list, tuple)):
            return self._predict_one(image)
        results = []
        for each in image:  # a comprehension's frame would upset the warnings' stacklevel before Python 3.12
            results.append(self._predict_one(each))
        return results

    __call__ = predict

    def _predict_one(self, image: object) -> Result:
        if isinstance(image, (str, os.PathLike)):
            name = os.path.basename(os.fsdecode(image))
            return self._runner.run(lambda: self._find("cd_detector_predict_file", os.fsencode(image), name))
        array = pixels.to_array(image)
        return self._runner.run(
            lambda: self._find("cd_detector_predict", ctypes.byref(pixels.describe(array)), "")
        )

    def _find(self, function: str, source: object, name: str) -> Result:
        if not self._free.alive:
            raise ArgumentError("the model is closed")
        handle = ctypes.c_void_p()
        _cocodet.call(function, self._handle, source, ctypes.byref(handle))
        return Result(handle, self.classes, name)

    def close(self) -> None:
        """Gives the memory back now. Results stay valid."""
        self._runner.run(self._free)

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"cocoprep.Model({self.weights!r})"

    def __reduce__(self) -> Any:
        raise TypeError("a Model cannot be copied or pickled; open the weights in each process")
