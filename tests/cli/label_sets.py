"""One small dataset, written in each format of labels."""

import json

from cli.test_dialects import HEIGHT, WIDTH, write_png
from harness import ToolTest, read_json
from image_files import png

CLASSES = ["bête", "cell"]
OBJECTS = [("cell", (8, 6, 24, 18)), ("bête", (32, 24, 56, 42))]  # x1, y1, x2, y2
BOXES = sorted((name, [x1, y1, x2 - x1, y2 - y1]) for name, (x1, y1, x2, y2) in OBJECTS)
STEM = "île 1"


def corners(x1, y1, x2, y2):
    return [[x1, y1], [x2, y1], [x2, y2], [x1, y2]]


def label_png(number_at, depth=8, width=WIDTH, height=HEIGHT):
    def row(y):
        bits = "".join(f"{number_at(x, y):0{depth}b}" for x in range(width))
        return int(bits, 2).to_bytes(len(bits) // 8, "big")

    return png(width, [row(y) for y in range(height)], depth)


def numbered(*numbers):
    """OBJECTS, with these numbers."""

    def number_at(x, y):
        inside = [x1 <= x < x2 and y1 <= y < y2 for _, (x1, y1, x2, y2) in OBJECTS]
        return sum(number for number, here in zip(numbers, inside) if here)

    return number_at


def yolo_lines():
    return "".join(
        f"{CLASSES.index(name)} {(x1 + x2) / 2 / WIDTH} {(y1 + y2) / 2 / HEIGHT} "
        f"{(x2 - x1) / WIDTH} {(y2 - y1) / HEIGHT}\n"
        for name, (x1, y1, x2, y2) in OBJECTS
    )


def voc_object(name, box, more=""):
    sides = "".join(f"<{key}>{value}</{key}>" for key, value in zip(("xmin", "ymin", "xmax", "ymax"), box))
    return f" <object>\n  <name>{name}</name>\n  <bndbox>{sides}</bndbox>{more}\n </object>\n"


def voc_file(objects, name=f"{STEM}.png"):
    size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
    head = f'<?xml version="1.0" encoding="utf-8"?>\n<annotation>\n <filename>{name}</filename>{size}\n'
    return head + "".join(objects) + "</annotation>\n"


def labelme_file(shapes, **more):
    document = {"version": "5.4", "shapes": shapes, "imagePath": f"{STEM}.png", "imageData": None, **more}
    return json.dumps(document, indent=1, ensure_ascii=False)


def feature(rings, class_name=None, kind="Polygon", **properties):
    if class_name:
        properties["classification"] = {"name": class_name}
    return {"type": "Feature", "geometry": {"type": kind, "coordinates": rings}, "properties": properties}


def geojson_file(features):
    return json.dumps({"type": "FeatureCollection", "features": features}, indent=1, ensure_ascii=False)


def dota_line(name, box, difficulty=0):
    return " ".join(str(value) for point in corners(*box) for value in point) + f" {name} {difficulty}\n"


YAML = "train: images/train\nnames:\n  0: bête\n  1: cell\n"

# For each text format: where its image lies, and its text files.
TEXT_SETS = {
    "yolo": ("images/train", {"data.yaml": YAML, f"labels/train/{STEM}.txt": yolo_lines()}),
    "dota": ("images", {f"labelTxt/{STEM}.txt": "gsd:0.3\n" + "".join(dota_line(*o) for o in OBJECTS)}),
    "voc": ("JPEGImages", {f"Annotations/{STEM}.xml": voc_file(voc_object(*o) for o in OBJECTS)}),
    "labelme": (
        ".",
        {f"{STEM}.json": labelme_file([{"label": name, "points": corners(*box)} for name, box in OBJECTS])},
    ),
    "geojson": (".", {f"{STEM}.geojson": geojson_file([feature([corners(*b)], n) for n, b in OBJECTS])}),
}


class FormatTest(ToolTest):
    def write(self, name, content):
        path = self.dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def image(self, *names):
        for name in names:
            write_png(self.dir / name)

    def write_set(self, kind, folder="set", encode=str.encode):
        images, files = TEXT_SETS[kind]
        self.image(f"{folder}/{images}/{STEM}.png")
        for name, text in files.items():
            self.write(f"{folder}/{name}", encode(text))
        return folder

    def read(self, source, *flags):
        """What `check` reports, and the dataset as COCO."""
        found = self.report("check", source, "--fix", "fixed.json", *flags)
        return found, read_json(self.dir / "fixed.json")

    def boxes(self, coco):
        names = {category["id"]: category["name"] for category in coco["categories"]}
        return sorted((names[a["category_id"]], a["bbox"]) for a in coco["annotations"])

    def assert_messages(self, listed, *patterns):
        self.assertEqual(len(listed), len(patterns), listed)
        for entry, pattern in zip(listed, patterns):
            self.assertRegex(f"{entry['kind']}: {entry['message']}", pattern)
