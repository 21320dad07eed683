import contextlib
import io

import numpy as np
from pycocotools import mask as rle
from pycocotools.coco import COCO
from safetensors.numpy import load_file

from harness import SHARED, ToolTest

if (SHARED / "data").is_dir():
    COCO_VAL = SHARED / "data" / "coco" / "val.json"
    NUCLEI = SHARED / "data" / "nuclei" / "train.json"
else:
    from peer import made_up

    COCO_VAL, NUCLEI = made_up.photos(), made_up.nuclei()
TISSUE = SHARED / "data" / "tissue" / "train.json"


def quietly():
    return contextlib.redirect_stdout(io.StringIO())


def load_coco(path):
    with quietly():
        return COCO(path)


def mask_of(coco, annotation):
    return rle.decode(coco.annToRLE(annotation))


class PeerTest(ToolTest):
    def dump(self, path, *flags, pipeline=(), skip=0, batch_size=1):
        config = self.write_json("config.json", {"pipeline": list(pipeline)})
        self.call(
            "dump",
            path,
            "-o",
            "batch",
            "--config",
            config,
            "--no-shuffle",
            "--skip",
            skip,
            "--batch-size",
            batch_size,
            *flags,
        )
        return load_file(self.dir / "batch")

    def assert_close(self, ours, theirs, most):
        self.assertEqual(np.shape(ours), np.shape(theirs))
        self.assertLessEqual(np.abs(np.asarray(ours, float) - np.asarray(theirs, float)).max(initial=0), most)
