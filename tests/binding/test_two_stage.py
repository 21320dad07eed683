"""cocoprep.train and cocoprep.Model with the two-stage detectors."""

import warnings

import numpy as np

import cocoprep
from harness import ToolTest, needs_cocodet

BOXES = {"base_channels": 8, "neck_channels": 16, "rpn_channels": 16, "fc_channels": 32, "scales": 4}
BOXES |= {"roi_samples": 16, "test_proposals": 40}
MASKS = BOXES | {"mask_convs": 1, "mask_channels": 16}


@needs_cocodet
class TwoStage(ToolTest):
    def objects_and_results(self, name, settings):
        """Of one image: a Model's Result, and the results of `cocodet predict -o`."""
        annotations, image = self.synth(2, 6, "96x80"), self.dir / "set/images/000001.jpg"
        config = {"pipeline": [], "model": settings}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cocoprep.DataWarning)  # of the low limits
            cocoprep.train(annotations, self.dir / "run", model=name, steps=2, config=config, progress=False)
            weights = self.dir / "run/last.safetensors"
            with cocoprep.Model(weights, score_thr=0.05) as model:
                found = model.predict(image)
            results = cocoprep.predict(weights, image)
        self.assertGreater(len(found), 2)
        return found, results

    def test_htc_gives_masks(self):
        found, results = self.objects_and_results("htc-r18", MASKS)
        self.assertIsNone(found.rotated_boxes)
        boxes = np.array([each["bbox"] for each in results])
        boxes[:, 2:] += boxes[:, :2]
        for number, box in enumerate(found.boxes):
            self.assertLess(np.abs(boxes - box).max(axis=1).min(), 0.02)
            rows, columns = np.nonzero(found.mask(number))
            self.assertTrue((box[0] - 1 <= columns).all() and (columns <= box[2]).all())
            self.assertTrue((box[1] - 1 <= rows).all() and (rows <= box[3]).all())
        self.assertTrue(found.label_image().any())

    def test_oriented_rcnn_gives_rotated_boxes(self):
        found, results = self.objects_and_results("oriented-rcnn-r18", BOXES)
        boxes = np.array([each["rbox"] for each in results])
        for box in found.rotated_boxes:
            self.assertLess(np.abs(boxes - box).max(axis=1).min(), 0.02)
        self.assertGreater(np.ptp(found.rotated_boxes[:, 4]), 0.1)
