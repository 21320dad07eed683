"""export-onnx of the models on a ResNet, in ONNX Runtime against `cocodet predict`."""

import json

import cv2
import numpy as np

from cocoprep.convert.files import read_safetensors
from frameworks.test_onnx import Exporting, onnx
from harness import needs_cocodet
from onnx_peer import read_rgb

NARROW = {"base_channels": 8, "neck_channels": 16, "feat_channels": 16, "stacked_convs": 2}
TEST = {"score_thr": 0, "max_per_img": 30}
# P5, P6 and P7 have 1, 1 and 1 cells across in the first, and 11, 6 and 3 in the last.
SIZES = [(9, 20), (117, 83), (330, 210)]


@needs_cocodet
class OnResNets(Exporting):
    def setUp(self):
        super().setUp()
        self.set = self.synth(4, 6, "96x96")

    def retinanet(self, name, **settings):
        return self.random_weights(name, NARROW | settings)

    def assert_same_boxes(self, weights, **test):
        weights = self.changed(weights, test=TEST | test)
        session = self.export(weights)
        self.assertEqual([each.name for each in session.get_outputs()], ["boxes", "scores", "labels"])
        ids = np.array(json.loads(session.get_modelmeta().custom_metadata_map["class_ids"]))
        for size in SIZES:
            photo = cv2.imread(str(self.dir / "set/images/000001.jpg"))
            cv2.imwrite(str(self.dir / "image.png"), cv2.resize(photo, size))
            ours = self.predicted(weights, "image.png")
            boxes, scores, labels = session.run(None, {"images": read_rgb(self.dir / "image.png")[None]})
            boxes[:, 2:] -= boxes[:, :2]
            self.assertGreater(len(ours), 5)
            self.assertGreater(np.ptp(scores), 1e-3)
            np.testing.assert_allclose(scores, [each["score"] for each in ours], atol=1e-4)
            for own in ours:
                alike = (ids[labels] == own["category_id"]) & (np.abs(scores - own["score"]) < 1e-4)
                self.assertLess(np.abs(boxes[alike] - own["bbox"]).max(axis=1).min(), 0.01)

    def test_an_fpn_with_other_anchors_and_fixed_norms(self):
        anchors = {"scales": [1, 2.5], "ratios": [0.4, 1, 3], "target_stds": [0.1, 0.2, 0.3, 0.4]}
        weights = self.retinanet("retinanet-r18", norm_eval=True, **anchors)
        self.assert_same_boxes(weights)
        self.assert_same_boxes(weights, nms_pre=4, nms={"type": "soft_nms", "iou_threshold": 0.3})

    def test_a_bifpn_on_every_level(self):
        weights = self.retinanet("retinanet-bifpn-r18", bifpn_layers=2, octave_base_scale=1)
        self.assert_same_boxes(weights, nms_pre=5, nms={"iou_threshold": 1})

    def test_shared_filters_are_stored_once_and_nothing_found_is_no_fault(self):
        weights = self.changed(self.retinanet("retinanet-r18"), test={"score_thr": 1})
        outputs = self.export(weights).run(None, {"images": np.zeros((1, 1, 1, 3), np.uint8)})
        self.assertEqual([each.shape for each in outputs], [(0, 4), (0,), (0,)])
        stored = [
            each for each in onnx.load(self.dir / "model.onnx").graph.initializer if len(each.dims) == 4
        ]
        filters = [each for each in read_safetensors(weights)[0].values() if each.ndim == 4]
        self.assertEqual(sum(each.dims[0] > 1 for each in stored), len(filters))

    def test_rtmdet_ins(self):
        config = {"model": {"base_channels": 8}, "schedule": {"steps": 100, "batch_size": 2}}
        self.image = self.dir / "odd.png"
        cv2.imwrite(str(self.image), cv2.imread(str(self.dir / "set/images/000001.jpg"))[:83])
        self.assert_agrees(self.changed(self.train("run", config, model="rtmdet-ins-r18")))
