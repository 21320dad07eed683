"""Small or sparse image files, made with the standard library alone."""

import struct
import zlib

ASCII, SHORT, LONG = 2, 3, 4
SAMPLE_FORMATS = {"B": 1, "H": 1, "I": 1, "b": 2, "h": 2, "i": 2, "f": 3, "d": 3}


def page(width, height, blocks, kind="B", samples=1, tile=None, description=None, tags=None):
    """`blocks` maps the number of each tile, or 0 for the one strip, to its samples.

    Other tiles are left out. `kind` is a sample's letter in `struct`.
    """
    count = -(-width // tile) * -(-height // tile) if tile else 1
    fields = {
        256: (LONG, [width]),
        257: (LONG, [height]),
        258: (SHORT, [8 * struct.calcsize(kind)] * samples),
        259: (SHORT, [8]),
        262: (SHORT, [2 if samples == 3 else 1]),
        277: (SHORT, [samples]),
        339: (SHORT, [SAMPLE_FORMATS[kind]] * samples),
    }
    fields |= {322: (LONG, [tile]), 323: (LONG, [tile])} if tile else {278: (LONG, [height])}
    if description:
        fields[270] = (ASCII, description.encode() + b"\0")
    packed = {
        number: zlib.compress(struct.pack(f"<{len(values)}{kind}", *values), 1)
        for number, values in blocks.items()
    }
    return fields | (tags or {}), packed, count


def tiff(*pages):
    content, link = bytearray(b"II*\0\0\0\0\0"), 4
    for fields, blocks, count in pages:
        offsets, lengths = [0] * count, [0] * count
        for number, block in blocks.items():
            offsets[number], lengths[number] = len(content), len(block)
            content += block
        places = (324, 325) if 322 in fields else (273, 279)
        entries = []
        for tag, (kind, values) in sorted(
            (fields | dict(zip(places, [(LONG, offsets), (LONG, lengths)]))).items()
        ):
            value = struct.pack(f"<{len(values)}{'BHI'[kind - ASCII]}", *values)
            if len(value) > 4:
                content += bytes(len(content) % 2) + value
                value = struct.pack("<I", len(content) - len(value))
            entries.append(struct.pack("<HHI4s", tag, kind, len(values), value))
        content += bytes(len(content) % 2)
        content[link : link + 4] = struct.pack("<I", len(content))
        content += struct.pack("<H", len(entries)) + b"".join(entries) + bytes(4)
        link = len(content) - 4
    return bytes(content)


def png_chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(width, rows, depth=8, color_type=0):
    """Each row is the bytes of its samples."""
    header = struct.pack(">IIBBBBB", width, len(rows), depth, color_type, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + row for row in rows))
    chunks = png_chunk(b"IHDR", header) + png_chunk(b"IDAT", pixels) + png_chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


def bmp(width, height, rgb):
    """24 bits, from the bottom row up."""
    rows = [rgb[3 * width * y : 3 * width * (y + 1)] for y in reversed(range(height))]
    pixels = b"".join(
        b"".join(row[x : x + 3][::-1] for x in range(0, len(row), 3)) + bytes(-len(row) % 4) for row in rows
    )
    header = struct.pack("<IiiHH6I", 40, width, height, 1, 24, 0, len(pixels), 0, 0, 0, 0)
    return b"BM" + struct.pack("<III", 54 + len(pixels), 0, 54) + header + pixels


# 64x48 pixels of (10, 120, 230), as Pillow saves them without loss.
FLAT_WEBP = bytes.fromhex(
    "5249464624000000574542505650384c170000002f3fc00b000750bc2ad4bcff012021fc5f2f46f43ff50300"
)
