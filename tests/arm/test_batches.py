"""An AArch64 build gives the bytes of this machine's. `make test-arm` names it in ARM_TOOL."""

import os
import shlex
import subprocess

from cli.test_data_options import write_png
from harness import ROOT, ToolTest, read_json

NORMALIZE = {"type": "Normalize", "mean": [120, 110, 100], "std": [58, 57, 56]}


class Batches(ToolTest):
    def assert_same(self, annotations, config, *flags):
        words = ("dump", annotations, "--config", config, "--batch-size", 4, "--mask-stride", 4, *flags)
        self.call(*words, "-o", "here")
        for environment in ({}, {"COCOPREP_NO_SIMD": "1"}):
            command = [*shlex.split(os.environ["ARM_TOOL"]), *map(str, words), "-o", "arm"]
            subprocess.run(
                command, cwd=self.dir, env=os.environ | environment, check=True, capture_output=True
            )
            self.assertTrue((self.dir / "arm").read_bytes() == (self.dir / "here").read_bytes(), environment)

    def test_crops_and_mosaics(self):
        annotations = self.synth()
        for name in ("crop.json", "mosaic-mixup.json"):
            with self.subTest(name):
                self.assert_same(annotations, ROOT / "configs" / name)

    def test_normalized_pngs_through_a_disk_cache(self):
        annotations = self.synth(size="96x64")
        for image in read_json(annotations)["images"]:
            (path,) = annotations.parent.rglob(os.path.basename(image["file_name"]))
            write_png(path, [bytes((x * y + x) % 256 for x in range(3 * 96)) for y in range(64)], 2)
        config = self.write_json("config.json", [{"type": "Resize", "scale": [150, 90]}, NORMALIZE])
        self.assert_same(annotations, config)
        self.assert_same(annotations, config, "--cache-dir", "cache")
