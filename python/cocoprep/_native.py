"""include/cocoprep.h, for ctypes, which releases the GIL during each call."""

from __future__ import annotations

import ctypes
import functools
import os
from ctypes import POINTER, c_bool, c_char, c_char_p, c_double, c_int, c_size_t, c_uint8, c_uint64, c_void_p
from pathlib import Path
from typing import Any, Union

from cocoprep.errors import ArgumentError, DataError, Error, FileError, OutOfMemoryError

StrPath = Union[str, "os.PathLike[str]"]
PACKAGES = {
    "libjpeg": "libjpeg62-turbo",
    "libpng": "libpng16-16",
    "libcjson": "libcjson1",
    "libgomp": "libgomp1",
}
EXCEPTIONS = {1: ArgumentError, 2: FileError, 3: DataError, 4: OutOfMemoryError}
WarnFunction = ctypes.CFUNCTYPE(None, c_void_p, c_char_p)


def fields(*groups: tuple[Any, str]) -> list[tuple[str, Any]]:
    return [(name, kind) for kind, names in groups for name in names.split()]


class cp_error(ctypes.Structure):
    _fields_ = fields((c_int, "status"), (c_char * 1020, "message"))


class cp_dataset_options(ctypes.Structure):
    _fields_ = fields(
        (c_size_t, "struct_size"),
        (c_int, "threads"),
        (c_char_p, "images"),
        (POINTER(c_char_p), "classes"),
        (c_char_p, "class_file"),
        (c_int, "seg_classes"),
        (c_char_p, "seg_maps"),
        (c_bool, "crowds_as_instances"),
        (c_uint8, "bit_depth"),
        (c_int, "wrong_size"),
        (c_char_p, "format split channels intensity"),
    )


class cp_loader_options(ctypes.Structure):
    _fields_ = fields(
        (c_size_t, "struct_size"),
        (c_int, "batch_size threads prefetch mask_stride rank world_size"),
        (c_uint64, "seed"),
        (c_size_t, "memory_budget cache_limit"),
        (c_int, "mask_format layout channel_order"),
        (c_bool, "no_shuffle no_cache exact drop_last skip_normalize strict"),
        (WarnFunction, "warn"),
        (c_void_p, "warn_user"),
        (c_bool, "rotated_boxes filter_empty_gt group_by_aspect_ratio"),
        (c_int, "min_size"),
        (c_double, "oversample_thr"),
        (c_bool, "balance_ranks"),
        (c_int, "repeat sample_by"),
        (c_char_p, "cache_dir"),
        (c_size_t, "cache_dir_limit"),
        (c_bool, "keep_angles"),
    )


class cp_memory_plan(ctypes.Structure):
    _fields_ = fields(
        (c_size_t, "planned_bytes process_bytes batch_bytes worker_bytes cache_bytes"),
        (c_int, "threads prefetch max_height max_width"),
        (c_size_t, "max_instances"),
    )


class cp_counts(ctypes.Structure):
    _fields_ = fields(
        (c_uint64, "samples instances unseen ignored box_only erased background redrawn replaced")
    )


class cp_batch(ctypes.Structure):
    _fields_ = fields(
        (c_uint64, "epoch"),
        (c_bool, "last_in_epoch"),
        (c_int, "size height width mask_height mask_width instance_count pixel_type"),
        (
            c_void_p,
            "images sizes to_source image_index ignore offsets boxes labels annotation_index has_mask "
            "centers areas",
        ),
        (c_int, "mask_format"),
        (c_void_p, "masks mask_rects mask_offsets semantic"),
        (c_int, "semantic_height semantic_width"),
        (c_void_p, "rotated_boxes keypoints"),
        (c_int, "keypoint_count"),
    )


# The result's type, and then the arguments'. Those that end in a cp_error go through `call`.
LOOKUP = (c_char_p, c_void_p, c_size_t)
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "cp_dataset_open": (c_int, c_char_p, c_void_p, c_void_p, c_void_p),
    "cp_dataset_close": (None, c_void_p),
    "cp_dataset_image_count": (c_size_t, c_void_p),
    "cp_dataset_class_count": (c_size_t, c_void_p),
    "cp_dataset_image_size": (c_bool, c_void_p, c_size_t, c_void_p, c_void_p),
    **{
        f"cp_dataset_{name}": LOOKUP
        for name in ("class_name", "class_id", "image_id", "image_path", "annotation_id", "problem")
    },
    "cp_pipeline_read": (c_int, c_char_p, c_void_p, c_void_p, c_void_p),
    "cp_pipeline_parse": (c_int, c_char_p, c_void_p, c_void_p, c_void_p),
    "cp_pipeline_free": (None, c_void_p),
    "cp_loader_open": (c_int, c_void_p, c_void_p, c_void_p, c_void_p, c_void_p),
    "cp_loader_close": (None, c_void_p),
    "cp_loader_wait": (c_bool, c_void_p, c_int),
    "cp_loader_next": (c_int, c_void_p, c_void_p, c_void_p),
    "cp_loader_release": (None, c_void_p, c_void_p),
    "cp_loader_detach": (c_int, c_void_p, c_void_p, c_void_p, c_void_p),
    "cp_detached_free": (None, c_void_p),
    "cp_loader_batches_per_epoch": (c_size_t, c_void_p),
    "cp_loader_plan": (POINTER(cp_memory_plan), c_void_p),
    "cp_loader_counts": (POINTER(cp_counts), c_void_p),
    "cp_loader_seek": (None, c_void_p, c_uint64, c_uint64),
    "cp_loader_state": (c_char_p, c_void_p),
    "cp_loader_restore": (c_int, c_void_p, c_char_p, c_void_p),
    "cp_batch_expand_mask": (None, c_void_p, c_int, c_void_p),
}


def find_built(name: str) -> Path:
    """In the installed package, or else in a checkout's build folder."""
    here = Path(__file__).resolve().parent
    for folder in (here / "built", Path(os.environ.get("COCOPREP_BUILD") or here.parent.parent / "build")):
        if (folder / name).exists():
            return folder / name
    remedy = (
        "it needs OpenMP, so install cocoprep again with GCC"
        if "cocodet" in name
        else "run make, or pip install ."
    )
    raise Error(f"{name} is not built; {remedy}")


def load(library_name: str, signatures: dict[str, tuple[Any, ...]]) -> Any:
    try:
        loaded = ctypes.CDLL(str(find_built(f"{library_name}.so")))
    except OSError as error:
        missing = [package for name, package in PACKAGES.items() if name in str(error)]
        remedy = (
            f"install the system package {missing[0]} (its Debian name)"
            if missing
            else "install cocoprep from source"
        )
        raise Error(f"{library_name} does not load ({error}); {remedy}") from None
    for name, (result, *arguments) in signatures.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, arguments
    return loaded


@functools.lru_cache(maxsize=None)
def library() -> Any:
    return load("libcocoprep", SIGNATURES)


def call_checked(function: Any, *arguments: Any) -> None:
    error = cp_error()
    if status := function(*arguments, ctypes.byref(error)):
        raise EXCEPTIONS.get(status, Error)(error.message.decode(errors="replace"))


def call(name: str, *arguments: Any) -> None:
    call_checked(getattr(library(), name), *arguments)


def make(name: str, *arguments: Any) -> int:
    """Calls a function whose last argument before the error is an output pointer, and returns that."""
    made = c_void_p()
    call(name, *arguments, ctypes.byref(made))
    return made.value or 0


def options_of(kind: Any, **values: Any) -> Any:
    """An options struct with these fields. It refuses a number that ctypes would silently wrap."""
    options = kind(struct_size=ctypes.sizeof(kind))
    for name, value in values.items():
        try:
            setattr(options, name, value)
        except TypeError:
            raise ArgumentError(f"{name} cannot be {value!r}") from None
        if isinstance(value, int) and getattr(options, name) != value:
            raise ArgumentError(f"{name} is {value}, which is out of range")
    return options


def as_dict(struct: Any) -> dict[str, int]:
    return {name: getattr(struct, name) for name, _ in struct._fields_}
