"""Small valid inputs for each fuzz target, and the words that its parser looks for."""

import json
import re
import runpy
import struct
import zlib
from base64 import b64encode
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent


def text(value):
    return json.dumps(value, separators=(",", ":")).encode()


def coco():
    masks = [
        [[1, 1, 6.5, 1, 6.5, 5.25, 1, 5]],
        [[0, 0, 4, 0, 2, 3], [5, 5, "7", 5, 7e0, 6], [1, 1]],
        [1, 1, 6, 1, 3, 5],
        {"size": [6, 8], "counts": [7, 3, 3, 3, 32]},
        {"size": [6, 8], "counts": "7330m0"},
        {"size": [6, 8], "counts": "b'7330m0'"},
        None,
    ]
    for number, mask in enumerate(masks):
        label = {"image_id": 1, "category_id": "c", "bbox": [1, 1, 5, 4], "segmentation": mask}
        label["keypoints"] = [2, 3, 2, 0, 0, 0]
        data = {
            "info": {"year": None, "note": "\u00e9\U0001f34e\n"},
            "images": [{"id": 1, "file_name": "a\\b.jpg", "width": 8, "height": 6}, {"id": "2"}],
            "annotations": [{"id": 1, "iscrowd": number == 3, "area": 20, **label}],
            "categories": [
                {"id": "c", "name": "cell", "keypoints": ["l_a", "r_a"]},
                {"id": -1, "name": "other"},
            ],
        }
        yield text(data) + b"\0" + text([{"score": 0.5, **label}])
    yield b"\xef\xbb\xbf" + text(data)
    yield text(data).decode().encode("utf-16")


def rle():
    return [b"\x057330m0", b"\x00011", b"\xffPP3:fo0O1N2\\1"]


def jpeg(exif, components, progressive):
    """24x16 and flat: its only Huffman codes are one zero bit each."""

    def segment(marker, body):
        return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body

    ids = range(1, components + 1)
    frame = struct.pack(">BHHB", 8, 16, 24, components) + b"".join(bytes([i, 0x11, 0]) for i in ids)
    scan = bytes([components, *(byte for i in ids for byte in (i, 0)), 0, 0 if progressive else 63, 0])
    parts = [(0xE1, b"Exif\0\0" + exif), (0xDB, b"\0" + b"\1" * 64), (0xC2 if progressive else 0xC0, frame)]
    parts += [(0xC4, bytes([table, 1]) + bytes(16)) for table in (0, 0x10)] + [(0xDA, scan)]
    return b"\xff\xd8" + b"".join(segment(*part) for part in parts) + bytes(6) + b"\xff\xd9"


def png(exif, color_type, depth, channels):
    def chunk(name, body):
        return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))

    rows = (b"\0" + bytes(channels * depth)) * 5
    parts = [(b"IHDR", struct.pack(">IIBBBBB", 8, 5, depth, color_type, 0, 0, 0)), (b"eXIf", exif)]
    parts += [(b"PLTE", bytes(6))] * (color_type == 3) + [(b"IDAT", zlib.compress(rows)), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*part) for part in parts)


def other_images():
    files = runpy.run_path(str(HERE.parent / "image_files.py"))
    page, tiff = files["page"], files["tiff"]
    yield from (files["FLAT_WEBP"], files["bmp"](5, 3, bytes(45)))
    yield from (tiff(page(6, 4, {0: [1] * 72}, kind, samples=3)) for kind in "BHifd")
    yield tiff(page(24, 4, {0: [1] * 48}, tags={258: (3, [4]), 262: (3, [3]), 320: (3, [256] * 48)}))
    yield tiff(*(page(40 // r, 20 // r, {0: [r] * 256}, "H", tile=16) for r in (1, 2, 4)))
    for description in (
        "ImageJ=1.53\nimages=2\nchannels=2\nslices=1\nframes=1\n",
        '{"shape": [2, 4, 6], "axes": "CYX"}',
        "<OME><Pixels SizeC='2' SizeZ='1' SizeT='1'><TiffData IFD='1' FirstC='1'/></Pixels></OME>",
    ):
        yield tiff(*[page(6, 4, {0: [1] * 24}, description=description)] * 2)


def exif():
    for orientation in range(1, 9):
        mark, order = (b"II", "<") if orientation % 2 else (b"MM", ">")
        entries = [struct.pack(order + "HHIHH", tag, 3, 1, orientation, 0) for tag in (0x100, 0x112)]
        block = mark + struct.pack(order + "HIH", 42, 8, len(entries)) + b"".join(entries) + bytes(4)
        yield jpeg(block, (1, 3, 4)[orientation % 3], orientation > 5)
        yield png(block, *((0, 16, 1), (2, 8, 3), (3, 1, 1), (6, 16, 4))[orientation % 4])
    yield from other_images()


def config():
    yield from (HERE / "pipelines.txt").read_bytes().splitlines()
    yield from (path.read_bytes() for path in sorted((ROOT / "configs").glob("*.json")))
    yield b"\xef\xbb\xbfcell\r\n\r\n nucleus \r\n"


def safetensors():
    described = {
        "classes": ["a"],
        "class_ids": ["1"],
        "normalization": {"mean": [1, 2, 3], "std": [4, 5, 6], "to_rgb": True},
        "test": {"score_thr": 0.05, "max_per_img": 100, "nms": {"type": "nms", "iou_threshold": 0.6}},
        "test_pipeline": [],
        "cocodet_version": 1,
    }
    tensors = {
        "backbone.stem.2.conv.weight": {"dtype": "F32", "shape": [16, 1], "data_offsets": [8, 72]},
        "bbox_head.rtm_cls.0.weight": {"dtype": "F32", "shape": [1, 2, 1, 1], "data_offsets": [72, 80]},
        "count": {"dtype": "I64", "shape": [], "data_offsets": [0, 8]},
    }
    for metadata in ({}, {key: text(value).decode() for key, value in described.items()}):
        header = text({"__metadata__": metadata, **tensors})
        yield struct.pack("<Q", len(header)) + header + bytes(80)
    most_classes = {"shape": [100000], "data_offsets": [0, 0]}
    header = text({"bbox_head.rtm_cls.0.weight": most_classes})
    yield struct.pack("<Q", len(header)) + header


def labels():
    """The first byte of each picks a file in fuzz_labels.c."""
    square = [[1, 1], [7, 1], [7, 4], [1, 4]]
    picture = png(b"", 0, 16, 1)
    shapes = [
        {"label": "a", "points": square[::2], "shape_type": kind, "group_id": 1}
        for kind in ("rectangle", "circle", "line")
    ]
    shapes += [
        {"points": square},
        {"points": square, "shape_type": "mask", "mask": b64encode(picture).decode()},
    ]
    geometry = {"type": "MultiPolygon", "coordinates": [[square, [[2, 2], [3, 2], [3, 3]]], [square]]}
    properties = {"objectType": "annotation", "classification": {"names": ["a", "b"]}}
    box = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>5</xmax><ymax>4</ymax></bndbox>"
    polygon = "<polygon><x1>1</x1><y1>1</y1><x2>5</x2><y2>1</y2><x3>1</x3><y3>4</y3></polygon>"
    yield b"\x000 .5 .5 .5 .5\r\n1 0 0 1 0 1 1e0\n"
    yield b"\x01train: [images, list.txt]\nnc: 2\nnames: {0: a, 1: b}\nkpt_shape: [1, 3]\n"
    yield b"\x02a.png\n\nb.png"
    yield b"\x03gsd:1\n1 1 7 1 7 4 1 4 small car 1\n"
    objects = f"<object><name>a</name>{box}</object><object>{polygon}</object>"
    yield f"\x04<annotation>{objects}</annotation>".encode()
    yield b"\x05" + text({"shapes": shapes, "imagePath": "a.png", "imageWidth": 8, "imageHeight": 5})
    yield b"\x06" + text({"features": [{"geometry": geometry, "properties": properties}]})
    yield b"\x07" + bytes([0, 255, 0, 255, 255, 0, 0] * 5)
    yield b"\x07" + bytes(range(40))


# For each target: its seeds, and the sources whose short strings make its dictionary.
TARGETS = {
    "coco": (coco, ["coco/record*.c", "coco/scan.c", "coco/keypoints.c", "base/json_cursor.c"]),
    "rle": (rle, ["coco/rle.c"]),
    "exif": (exif, ["image/*.c"]),
    "config": (
        config,
        ["transforms/*.c", "model/config/*.c", "model/families/*/*.c", "loader/data_config.c"],
    ),
    "safetensors": (safetensors, ["base/safetensors.c", "model/weights/metadata.c"]),
    "labels": (labels, ["formats/*.c"]),
}
EXTREMES = ["1e308", "-1e308", "1e-308", "65500", "2147483647", "4294967296", "NaN", "null", "[]", "{}"]


def dictionary(target):
    sources = [path for pattern in TARGETS[target][1] for path in (ROOT / "src").glob(pattern)]
    words = {word for path in sources for word in re.findall(r'"(\w{2,40})"', path.read_text())}
    return "".join(f'"{word}"\n' for word in sorted(words) + EXTREMES)
