"""PyTorch's checkpoint files, with NumPy alone. Reading never imports or calls what a file names."""

from __future__ import annotations

import io
import pickle
import struct
import zipfile
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from cocoprep.convert.files import is_safetensors
from cocoprep.errors import DataError

STORAGES = {
    "FloatStorage": "<f4",
    "DoubleStorage": "<f8",
    "HalfStorage": "<f2",
    "BFloat16Storage": "<u2",
    "LongStorage": "<i8",
    "IntStorage": "<i4",
    "ShortStorage": "<i2",
    "CharStorage": "i1",
    "ByteStorage": "u1",
    "BoolStorage": "?",
}
LEGACY_MAGIC = 0x1950A86A20F9469CFC6C


class Inert:
    """Stands for any class or function that is not needed, whatever a pickle does with it."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def _ignore(self, *args: Any) -> None:
        pass

    __setstate__ = __setitem__ = __call__ = append = extend = add = _ignore


class Storage(NamedTuple):
    kind: str
    key: str


class Tensor(NamedTuple):
    storage: Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, encoding="latin1")
        self.kinds: dict[str, str] = {}

    def find_class(self, module: str, name: str) -> Any:
        """Each answer is a new object, so that a pickle cannot change anything shared through it."""
        if module == "torch" and name in STORAGES:
            return name
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda *args: Tensor(*args[:4])
        if (module, name) == ("torch._utils", "_rebuild_parameter"):
            return lambda tensor, *_: tensor
        return type("Made", (OrderedDict if (module, name) == ("collections", "OrderedDict") else Inert,), {})

    def persistent_load(self, identity: Any) -> Storage:
        _, kind, key = identity[:3]
        self.kinds[key] = kind
        return Storage(kind, key)


def read_legacy(file: IO[bytes]) -> tuple[Any, Callable[[str], bytes]]:
    """The format before PyTorch 1.6: five pickles, and then each storage after its length."""
    if Unpickler(file).load() != LEGACY_MAGIC:
        raise ValueError("it is not a PyTorch checkpoint")
    Unpickler(file).load()  # the format's version
    Unpickler(file).load()  # the byte order and the sizes of C's types
    main = Unpickler(file)
    content = main.load()
    storages = {}
    for key in Unpickler(file).load():
        (count,) = struct.unpack("<q", file.read(8))
        storages[key] = file.read(count * np.dtype(STORAGES[main.kinds[key]]).itemsize)
    return content, storages.__getitem__


def to_array(tensor: Tensor, data: bytes) -> np.ndarray:
    dtype = np.dtype(STORAGES[tensor.storage.kind])
    if np.prod(tensor.shape, dtype=float) > len(data):
        raise ValueError("a tensor is larger than its storage")
    # The constructor refuses strides that leave the buffer.
    array: np.ndarray = np.ndarray(
        tensor.shape,
        dtype,
        data,
        tensor.offset * dtype.itemsize,
        [s * dtype.itemsize for s in tensor.strides],
    )
    return (
        (array.astype(np.uint32) << 16).view(np.float32)
        if tensor.storage.kind == "BFloat16Storage"
        else array.copy()
    )


def read(path: Path, wanted: tuple[str, ...]) -> dict[str, Any]:
    """The checkpoint's top level. Tensors there, and in the `wanted` members, become arrays."""
    with path.open("rb") as file:
        if is_safetensors(file.read(9)):
            raise DataError(f"{path}: it is safetensors already; export-weights converts it the other way")
        try:
            if zipfile.is_zipfile(file):
                archive = zipfile.ZipFile(file)
                folder = archive.namelist()[0].split("/")[0]
                content = Unpickler(io.BytesIO(archive.read(f"{folder}/data.pkl"))).load()

                def storage(key: str) -> bytes:
                    return archive.read(f"{folder}/data/{key}")
            else:
                file.seek(0)
                content, storage = read_legacy(file)  # type: ignore[assignment]

            def with_arrays(members: Any) -> dict[str, Any]:
                return {
                    k: to_array(v, storage(v.storage.key)) if isinstance(v, Tensor) else v
                    for k, v in members.items()
                }

            return {
                key: with_arrays(value) if key in wanted else value
                for key, value in with_arrays(content).items()
            }
        except Exception as error:  # a damaged pickle can raise nearly anything
            raise DataError(
                f"{path}: cannot read it as a PyTorch checkpoint ({error}); download or copy it again"
            ) from None


def encode(value: Any, storages: list[np.ndarray]) -> bytes:
    """Pickle's opcodes, written out because its own writer would need PyTorch to name PyTorch's functions."""

    def plain(item: Any) -> bytes:
        return pickle.dumps(item, 2)[2:-1]

    if isinstance(value, dict):
        return b"}(" + b"".join(plain(key) + encode(item, storages) for key, item in value.items()) + b"u"
    if not isinstance(value, np.ndarray):
        return plain(value)
    storages.append(value)
    kind = next(name for name, dtype in STORAGES.items() if dtype == value.dtype)
    storage = (
        b"("
        + plain("storage")
        + f"ctorch\n{kind}\n".encode()
        + plain(str(len(storages) - 1))
        + plain("cpu")
        + plain(value.size)
        + b"tQ"
    )
    strides = tuple(int(np.prod(value.shape[axis + 1 :])) for axis in range(value.ndim))
    layout = plain(0) + plain(value.shape) + plain(strides) + plain(False) + b"ccollections\nOrderedDict\n)R"
    return b"ctorch._utils\n_rebuild_tensor_v2\n(" + storage + layout + b"tR"


def write(file: IO[bytes], content: dict[str, Any]) -> None:
    storages: list[np.ndarray] = []
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("archive/data.pkl", b"\x80\x02" + encode(content, storages) + b".")
        for number, array in enumerate(storages):
            archive.writestr(f"archive/data/{number}", array.tobytes())
        archive.writestr("archive/version", "3\n")
