"""Writing files atomically, and safetensors with NumPy alone."""

from __future__ import annotations

import contextlib
import json
import os
import struct
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np

from cocoprep.errors import ArgumentError, DataError

TYPES = {
    name: np.dtype(code)
    for name, code in {"I64": "<i8", "I32": "<i4", "U8": "u1", "F32": "<f4", "F16": "<f2"}.items()
}


def protect_inputs(outputs: Iterable[Path], inputs: Sequence[Path | None]) -> None:
    """By identity, so that no link or other spelling hides an input."""
    for output in filter(Path.exists, outputs):
        if output.is_dir():
            raise ArgumentError(f"{output} is a folder; name a file, with -o")
        for each in inputs:
            if each and each.exists() and output.samefile(each):
                raise ArgumentError(f"{output} is the input {each}; write the result elsewhere, with -o")


def is_safetensors(start: bytes) -> bool:
    """From a file's first nine bytes: the header's length, and its brace."""
    return start[4:9] == b"\0\0\0\0{"


@contextlib.contextmanager
def appearing(path: Path) -> Iterator[IO[bytes]]:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read_safetensors(path: Path) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    content = memoryview(path.read_bytes())
    if not is_safetensors(bytes(content[:9])) and bytes(content[:2]) in (b"PK", b"\x80\x02"):
        raise DataError(
            f"{path}: it is a PyTorch checkpoint already; import-weights converts it the other way"
        )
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
