"""include/cocodet.h, for ctypes, which releases the GIL during each call."""

from __future__ import annotations

import ctypes
import functools
from ctypes import POINTER, c_bool, c_char_p, c_double, c_float, c_int, c_size_t, c_uint8, c_void_p
from typing import Any

from cocoprep._native import call_checked, fields, load

EVENT_WARNING = 1


class cd_event(ctypes.Structure):
    _fields_ = fields(
        (c_int, "kind"),
        (c_char_p, "message"),
        (c_size_t, "done total"),
        (c_void_p, "step scores detection self_check device comparison totals profile"),
    )


EventFunction = ctypes.CFUNCTYPE(c_bool, c_void_p, POINTER(cd_event))


class cd_predict_options(ctypes.Structure):
    _fields_ = fields(
        (c_size_t, "struct_size"),
        (c_char_p, "weights input images output draw model config device"),
        (c_double, "scale score_threshold"),
        (c_int, "max_detections threads"),
        (c_size_t, "memory_budget"),
        (c_bool, "soft_nms exact strict"),
        (EventFunction, "on_event"),
        (c_void_p, "user"),
        (c_bool, "amp no_graph"),
        (c_char_p, "precision"),
        (c_size_t, "device_memory"),
        (c_bool, "crowds_as_instances"),
        (c_uint8, "bit_depth"),
        (c_int, "wrong_size tile_size tile_overlap"),
        (c_char_p, "format split channels intensity table counts labels geojson rois yolo dota"),
        (c_double, "pixel_size"),
        (c_bool, "profile nondeterministic"),
        (ctypes.c_char * 6, "spare"),
        (c_bool, "rotated_boxes"),
        (ctypes.c_char * 7, "spare2"),
    )


class cd_pixels(ctypes.Structure):
    _fields_ = fields(
        (c_size_t, "struct_size"),
        (c_void_p, "data"),
        (c_int, "width height channels type"),
        (c_size_t, "row_bytes"),
    )


class cd_object(ctypes.Structure):
    _fields_ = fields((c_float * 4, "box"), (c_float, "score"), (c_int, "label"), (POINTER(c_float), "rbox"))


# The result's type, and then the arguments'. Those that end in a cp_error go through `call`.
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "cd_detector_open": (c_int, c_void_p, c_void_p, c_void_p),
    "cd_detector_close": (None, c_void_p),
    "cd_detector_class_name": (c_char_p, c_void_p, c_size_t),
    "cd_detector_threshold": (c_double, c_void_p),
    "cd_detector_predict": (c_int, c_void_p, c_void_p, c_void_p, c_void_p),
    "cd_detector_predict_file": (c_int, c_void_p, c_char_p, c_void_p, c_void_p),
    "cd_result_free": (None, c_void_p),
    "cd_result_count": (c_size_t, c_void_p),
    "cd_result_object": (POINTER(cd_object), c_void_p, c_size_t),
    "cd_result_size": (None, c_void_p, c_void_p, c_void_p),
    "cd_result_mask": (c_int, c_void_p, c_size_t, c_void_p, c_void_p),
    "cd_result_label_image": (c_int, c_void_p, c_void_p, c_void_p),
    "cd_result_column": (c_char_p, c_void_p, c_size_t),
    "cd_result_measure": (c_int, c_void_p, c_size_t, c_void_p, c_void_p),
    "cd_write_graph": (c_int, c_char_p, c_char_p, c_void_p),
}


@functools.lru_cache(maxsize=None)
def library() -> Any:
    return load("libcocodet", SIGNATURES)


def call(name: str, *arguments: Any) -> None:
    call_checked(getattr(library(), name), *arguments)


def names(function: str, handle: c_void_p) -> tuple[str, ...]:
    """All that a function gives for the indices from 0, until it gives NULL."""
    found: list[str] = []
    while (name := getattr(library(), function)(handle, len(found))) is not None:
        found.append(name.decode(errors="replace"))
    return tuple(found)
