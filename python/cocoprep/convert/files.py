"""Writing files atomically, and safetensors with NumPy alone."""

from __future__ import annotations

import contextlib
import json
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np

from cocoprep.errors import DataError

TYPES = {
    name: np.dtype(code)
    for name, code in {"I64": "<i8", "I32": "<i4", "U8": "u1", "F32": "<f4", "F16": "<f2"}.items()
}


@contextlib.contextmanager
def appearing(path: Path) -> Iterator[IO[bytes]]:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read_safetensors(path: Path) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    content = memoryview(path.read_bytes())
    try:
        (length,) = struct.unpack_from("<Q", content)
        header, data = json.loads(bytes(content[8 : 8 + length])), content[8 + length :]
        metadata = header.pop("__metadata__", {})
        return {
            name: np.frombuffer(data[slice(*info["data_offsets"])], TYPES[info["dtype"]]).reshape(
                info["shape"]
            )
            for name, info in header.items()
        }, metadata
    except (struct.error, ValueError, KeyError, TypeError, AttributeError) as error:
        raise DataError(
            f"{path}: cannot read it as safetensors ({error}); name the weights of a cocodet run"
        ) from None


def write_safetensors(file: IO[bytes], tensors: dict[str, np.ndarray], metadata: dict[str, str]) -> None:
    ordered = sorted(tensors.items(), key=lambda item: -item[1].itemsize)  # so that each is aligned
    header: dict[str, object] = {"__metadata__": metadata}
    offset = 0
    for name, array in ordered:
        dtype = next(key for key, value in TYPES.items() if value == array.dtype)
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": [offset, offset + array.nbytes]}
        offset += array.nbytes
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    file.write(struct.pack("<Q", len(text)) + text)
    for _, array in ordered:
        file.write(array.tobytes())
