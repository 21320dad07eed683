"""scripts/check_layers.py, on a small tree with one fault planted at a time."""

import subprocess
import sys

from harness import ROOT, ToolTest

TREE = {
    "include/cocodet.h": "/* RTMDet */",
    "src/base/error.h": '#include <stdio.h>\n#include "cocodet.h"',
    "src/loader/batch.h": '#include "base/error.h"\n/* as RTMDet pads */',
    "src/model/graph/graph.h": '#include "loader/batch.h"\nint weightCount;',
    "src/model/ops/rtmdet_head.h": '#include "model/graph/graph.h"\nint rtmdet;',
    "src/model/cpu/device.h": '#include "model/graph/graph.h"',
    "src/model/cpu/ops/loss.c": '#include "model/ops/rtmdet_head.h"\n#include "model/cpu/device.h"',
    "src/model/parts/backbone.c": "int cspnext;",
    "src/model/families/rcnn/htc.c": "int htc;",
    "src/model/train/trainer.h": '#include "model/cpu/device.h"',
    "cuda/device.h": '#include "model/graph/graph.h"\n#include "base/error.h"',
    "cuda/ops/loss.cu": '#include "device.h"\n#include "model/ops/rtmdet_head.h"',
    "tools/common/cli.h": '#include "loader/batch.h"',
    "tools/cocodet/train.c": '#include "common/cli.h"\nchar *help = "a \\"model\\": rtmdet-ins-s";',
}


class Layers(ToolTest):
    def setUp(self):
        super().setUp()
        for name, text in TREE.items():
            self.plant(name, text)

    def plant(self, name, text):
        path = self.dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n")
        return path

    def faults(self):
        words = [sys.executable, ROOT / "scripts" / "check_layers.py", self.dir]
        done = subprocess.run(words, capture_output=True, text=True)
        self.assertEqual(done.returncode, 1 if done.stderr else 0)
        return done.stderr.splitlines()

    def assert_found(self, name, line, expected):
        with self.subTest(name=name, line=line):
            path = self.plant(name, f"/* Two lines\n * of comment. */\n{line}")
            faults = self.faults()
            path.unlink()
            self.assertEqual(len(faults), 1, faults)
            self.assertRegex(faults[0], f"^{name}:3: .*{expected}")

    def test_a_sound_tree_passes(self):
        self.assertEqual(self.faults(), [])

    def test_includes_in_the_wrong_direction(self):
        for name, header, remedy in [
            ("src/base/new.c", '"loader/batch.h"', "move what both need to src/base"),
            ("src/base/new.c", '"../loader/batch.h"', "move what both need to src/base"),
            ("src/offline/new.c", "<model/graph/graph.h>", "move what both need to src/offline"),
            ("src/model/cpu/ops/new.c", '"model/train/trainer.h"', "move what both need to src/model/cpu"),
            ("src/model/api/new.c", '"common/cli.h"', "move what both need to src/model/api"),
            ("cuda/ops/new.cu", '"model/cpu/device.h"', "one of src/model/graph"),
            ("mpi/new.c", '"model/train/trainer.h"', "one of src/model/graph"),
            ("tools/cocodet/new.c", '"model/graph/graph.h"', "use include/cocodet.h"),
        ]:
            self.assert_found(name, f"#include {header}", remedy)

    def test_detectors_named_outside_their_folders(self):
        for name, line in [
            ("src/model/train/new.c", 'char *model = "rtmdet-ins-s";'),
            ("src/model/cpu/new.h", '#include "model/ops/rtmdet_head.h"'),
            ("src/model/graph/new.c", "/* as in Mask R-CNN */"),
            ("cuda/new.cuh", "enum { CD_HTC_STAGES };"),
            ("mpi/new.c", "int CSPNeXt;"),
            ("tools/cocodet/new.c", '/* "RetinaNet" */'),
            ("tools/cocodet/new.c", '#include "rtmdet.h"'),
            ("tools/cocodet/new.c", "f('\"', cd_mask_rcnn, '\"');"),
        ]:
            self.assert_found(name, line, "names a detector; ask the family table")

    def test_a_new_folder_needs_a_place_in_the_order(self):
        self.plant("src/model/export/onnx.c", "")
        self.assertRegex("".join(self.faults()), "^src/model/export/onnx.c:1: .*in no layer")
