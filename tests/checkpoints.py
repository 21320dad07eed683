"""Reads and writes safetensors files, and compares their numbers, without NumPy."""

import json
import math
import struct
from array import array

# The weights' change is then linear in the gradients. AdamW would magnify the rounding of tiny ones, and both
# it and clipping would hide a wrong factor.
PLAIN_SGD = {
    "optimizer": {"type": "SGD", "lr": 1e-4, "max_norm": 0, "weight_decay": 0},
    "schedule": {"warmup": 0, "cosine_from": 1, "ema": False, "calibrate": False},
}

# Over three such steps, rounding moves the change by up to 7e-4 of its length. The backbone has room for a
# near tie in its max pools, which can give 1e-2. A missing all-reduce or a factor of 2 gives 0.3 or more.
UPDATE_TOLERANCES = {"backbone.": 3e-2, "neck.": 4e-3, ("bbox_head.", "rpn_head."): 4e-3}


def read_weights(path):
    """Returns the header and the bytes after it."""
    content = path.read_bytes()
    (length,) = struct.unpack("<Q", content[:8])
    return json.loads(content[8 : 8 + length]), content[8 + length :]


def write_weights(path, header, data):
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)
    return path


def read_tensors(path):
    """Returns the metadata, and each tensor's type, shape and bytes by its name."""
    header, data = read_weights(path)
    metadata = header.pop("__metadata__", {})
    return metadata, {
        name: (entry["dtype"], entry["shape"], data[slice(*entry["data_offsets"])])
        for name, entry in header.items()
    }


def read_floats(path):
    return {
        name: array("f", data) for name, (kind, _, data) in read_tensors(path)[1].items() if kind == "F32"
    }


def change_error(start, expected, found, names):
    """|found - expected| / |expected - start|, in the L2 norm over the tensors of these names."""

    def distance(first, second):
        return math.hypot(*(math.dist(first[name], second[name]) for name in names))

    return distance(found, expected) / distance(expected, start)


def assert_same_update(test, *folders):
    """Of three work folders, the last two have changed the weights of the first alike."""
    start, expected, found = (read_floats(folder / "last.safetensors") for folder in folders)
    statistics = {name for name in start if ".running_" in name}
    of_rois = {"roi_head.": 4e-3} if any(name.startswith("roi_head.") for name in start) else {}
    for part, tolerance in (UPDATE_TOLERANCES | of_rois).items():
        names = [name for name in start if name.startswith(part) and name not in statistics]
        test.assertLess(change_error(start, expected, found, names), tolerance, part)
    zeros = {name: [0] * len(start[name]) for name in statistics}
    test.assertLess(change_error(zeros, expected, found, statistics), 1e-4, "running statistics")
