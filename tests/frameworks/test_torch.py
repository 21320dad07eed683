import json
import os
import re
import subprocess
import sys

import torch

import cocoprep.torch
from frameworks.common import NUCLEI
from harness import ROOT, ToolTest, needs_shared


class Torch(ToolTest):
    def test_targets_are_torchvisions_and_masks_come_on_request(self):
        path = self.synth(4, 30, "150x100")
        pipeline = [
            {"type": "RandomResize", "scale": (150, 100), "ratio_range": (0.6, 2)},
            {"type": "LimitInstances", "max_instances": 25, "dropped": "box"},
        ]
        for stride in (1, 3):
            loader = cocoprep.torch.Loader(path, pipeline=pipeline, masks=True, mask_stride=stride)
            for images, targets in loader:
                batch = loader.batch
                self.assertEqual(torch.from_dlpack(batch.images).data_ptr(), batch.images.ctypes.data)
                for number, (image, target) in enumerate(zip(images, targets)):
                    own, (height, width) = slice(*batch.offsets[number : number + 2]), batch.sizes[number]
                    self.assertEqual(
                        (image.shape, image.dtype, image.max() <= 1),
                        ((3, height, width), torch.float32, True),
                    )
                    self.assertEqual(
                        (target["labels"].dtype, target["labels"].tolist()),
                        (torch.int64, (batch.labels[own] + 1).tolist()),
                    )
                    self.assertEqual(
                        target["masks"].shape[1:],
                        image[0, stride // 2 :: stride, stride // 2 :: stride].shape,
                    )
                    rows, columns = target["masks"].shape[1:]
                    self.assertTrue((target["masks"].numpy() == batch.masks[own, :rows, :columns]).all())
        self.assertNotIn("masks", next(iter(cocoprep.torch.Loader(path)))[1][0])

    @needs_shared
    def test_mask_rcnn_trains_alone_and_on_two_ranks(self):
        example, seen = (ROOT / "examples" / "mask_rcnn.py", NUCLEI, "--size", "64", "--steps"), []
        torchrun = (
            "-m",
            "torch.distributed.run",
            "--nproc-per-node",
            "2",
            "--master-addr",
            "127.0.0.1",
            "--master-port",
            "29647",
        )
        for words in ((*example, "2"), (*torchrun, *example, "1")):
            done = subprocess.run(
                [sys.executable, *words],
                env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
                capture_output=True,
                text=True,
            )
            self.assertEqual(done.returncode, 0, done.stderr)
            lines = re.findall(r"loss \d+\.\d+ images (\[.*\])", done.stdout)
            seen.append(sorted(image for line in lines for image in json.loads(line)))
        self.assertEqual(len(set(seen[0])), 4)
        self.assertEqual(seen[0], seen[1])
