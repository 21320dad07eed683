"""Stand-ins for the real photos and nuclei, so that transforms are compared without those too."""

import atexit
import json
import shutil
import tempfile
from pathlib import Path

import cv2
import numpy as np
from pycocotools import mask as rle

import crowded
from harness import read_json

PHOTOS, NUCLEI = 60, 12
FOLDER = Path(tempfile.mkdtemp(prefix="cocoprep-test-"))
atexit.register(shutil.rmtree, FOLDER)


def photos():
    """JPEGs of 640x480, with polygons."""
    crowded.write_set(FOLDER / "photos", PHOTOS, 12, "640x480", object_sides=(40, 300))
    return FOLDER / "photos" / "train.json"


def nuclei():
    """PNGs of 320x256, with RLE and one class."""
    path = FOLDER / "nuclei" / "train.json"
    crowded.write_set(path.parent, NUCLEI, 40, "320x256", object_sides=(25, 60))
    content = read_json(path)
    for image in content["images"]:
        jpeg = path.parent / "images" / image["file_name"]
        image["file_name"] = jpeg.with_suffix(".png").name
        cv2.imwrite(str(jpeg.with_suffix(".png")), cv2.imread(str(jpeg)))
    content["categories"] = [{"id": 1, "name": "nucleus"}]
    for annotation in content["annotations"]:
        annotation["category_id"] = 1
        code = rle.merge(rle.frPyObjects(annotation["segmentation"], 256, 320))
        annotation["segmentation"] = {"size": code["size"], "counts": code["counts"].decode()}
        annotation["bbox"] = rle.toBbox(code).tolist()
        annotation["area"] = int(np.sum(rle.decode(code)))
    path.write_text(json.dumps(content))
    return path
