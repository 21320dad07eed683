"""export-onnx of the two-stage detectors, in ONNX Runtime against `cocodet predict`."""

import cv2
import numpy as np

from frameworks.test_onnx import Exporting
from harness import needs_cocodet
from onnx_peer import read_rgb

# With this finest_scale, RoIs of a small image fall on every level.
BOXES = {"base_channels": 8, "neck_channels": 16, "rpn_channels": 16, "fc_channels": 32, "finest_scale": 8}
BOXES |= {"scales": [3, 6], "roi_samples": 16, "test_nms_pre": 30, "test_proposals": 60}
MASKS = BOXES | {"mask_convs": 2, "mask_channels": 16}
TEST = {"score_thr": 0.05, "max_per_img": 30}
FINE_GRID = 256  # a random head's masks are speckled


@needs_cocodet
class TwoStage(Exporting):
    def setUp(self):
        super().setUp()
        self.set = self.synth(2, 6, "128x96")
        self.image = self.dir / "odd.png"
        cv2.imwrite(str(self.image), cv2.imread(str(self.dir / "set/images/000001.jpg"))[:83, :117])

    def assert_agrees_with(self, weights, pipeline=(), **test):
        self.assert_agrees(
            self.changed(weights, test=TEST | test, test_pipeline=pipeline), mask_size=FINE_GRID
        )

    def test_mask_rcnn(self):
        weights = self.random_weights("mask-rcnn-r18", MASKS)
        self.assert_agrees_with(weights)
        self.assert_agrees_with(weights, nms_pre=25, mask_thr_binary=0.4, nms={"iou_threshold": 0.8})
        self.assert_agrees_with(weights, nms={"type": "soft_nms", "iou_threshold": 0.3})
        doubled = {"type": "Resize", "scale_factor": 2, "interpolation": "nearest"}
        self.assert_agrees_with(weights, [doubled, {"type": "Pad", "size": [260, 200]}])

    def test_a_cascade(self):
        self.assert_agrees_with(self.random_weights("cascade-mask-rcnn-r18", MASKS))

    def test_htc_at_any_size_with_or_without_detections(self):
        weights = self.random_weights("htc-r18", MASKS)
        self.assert_agrees_with(weights)
        for threshold in (0, 1):
            session = self.export(self.changed(weights, test=TEST | {"score_thr": threshold}), mask_size=7)
            for height, width in [(1, 1), (2, 301), (67, 5)]:
                boxes, _, _, masks = session.run(
                    None, {"images": np.full((1, height, width, 3), 90, np.uint8)}
                )
                self.assertEqual(len(boxes) == 0, threshold == 1)
                self.assertEqual(masks.shape, (len(boxes), 7, 7))
                self.assertTrue(((masks >= 0) & (masks <= 1)).all())

    def test_the_proposals_grow_with_the_image(self):
        weights = self.random_weights("mask-rcnn-r18", MASKS | {"test_proposals": 3})
        test = {"score_thr": 0, "nms": {"iou_threshold": 1}, "tile_size": 64, "tile_overlap": 16}
        session = self.export(self.changed(weights, test=test), 1000, mask_size=1)
        images = [cv2.resize(read_rgb(self.image), size)[None] for size in [(64, 64), (112, 112)]]
        classes = 5
        counts = [len(session.run(["scores"], {"images": image})[0]) for image in images]
        self.assertEqual(counts, [3 * classes, 4 * 3 * classes])

    def test_rotated_boxes_are_refused_by_name(self):
        done = self.convert("export-onnx", self.random_weights("oriented-rcnn-r18", BOXES), status=1)
        self.assertRegex(
            done.stderr, "random.safetensors: oriented-rcnn-r18 has rotated boxes.*cocodet predict"
        )
        self.assertFalse((self.dir / "random.onnx").exists())
