"""export-onnx: the exported model in ONNX Runtime, against `cocodet predict`."""

import json
import re
import subprocess
import sys
import unittest
from types import SimpleNamespace

import cv2
import numpy as np
from pycocotools import mask as rle

from binding.common import Converting
from cocoprep.convert.files import read_safetensors, write_safetensors
from frameworks.random_weights import livened
from harness import ROOT, doc_blocks, needs_cocodet, read_json

try:
    import onnx
    import onnxruntime
except ModuleNotFoundError as error:
    raise unittest.SkipTest(f"{error.name} is not installed; `scripts/peer-python -V` installs it") from None

from cocoprep.onnx_export.builder import Builder
from cocoprep.onnx_export.context import Rois
from cocoprep.onnx_export.converters import CONVERTERS
from cocoprep.onnx_export.model import export_onnx
from cocoprep.onnx_export.network import Node, describe
from cocoprep.onnx_export.preprocess import TRANSFORMS
from onnx_peer import read_rgb, results_of

CASE_SIZE = (76, 44)  # of the image in the operations' test cases
TEST = {"score_thr": 0.1, "max_per_img": 30, "crop_masks": True, "center_masks": True}
PIPELINES = {
    "by a factor, stretched": [{"type": "Resize", "scale_factor": 1.3}, {"type": "ResizeToMultiple"}],
    "fitted, padded to a size": [
        {"type": "LoadImageFromFile"},
        {"type": "mmdet.Resize", "scale": [96, 128], "keep_ratio": True},
        {"type": "Pad", "size": [150, 130], "pad_val": {"img": [10, 120, 250]}},
        {"type": "PackDetInputs"},
    ],
    "to a size, nearest": [{"type": "Resize", "scale": [128, 96], "interpolation": "nearest"}],
    "limited, square": [{"type": "LimitSize", "max_side": 90}, {"type": "Pad", "pad_to_square": True}],
    "one view, padded after Normalize": [
        {
            "type": "MultiScaleFlipAug",
            "scales": [[140, 100]],
            "transforms": [
                {"type": "Normalize", "mean": [200, 120, 40], "std": [50, 40, 30], "to_rgb": False},
                {"type": "Pad", "size_divisor": 64, "pad_val": 1},
            ],
        }
    ],
}
PEAK_OF_A_RUN = """
import sys, numpy, onnxruntime
image = numpy.random.default_rng(0).integers(0, 256, (1, 640, 640, 3), numpy.uint8)
boxes = onnxruntime.InferenceSession(sys.argv[1]).run(None, {"images": image})[0]
print(len(boxes), *(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


def session_of(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options)


def array(printed):
    return np.array(printed["values"], np.float32).reshape(printed["shape"])


def pixels_in_box(result, box):
    """Its mask, less what lies beyond the pixels that the box touches."""
    x, y, width, height = box
    left, top, right, bottom = *np.floor([x, y]).astype(int), *np.ceil([x + width, y + height]).astype(int)
    whole = rle.decode(result["segmentation"]) > 0
    cropped = np.zeros_like(whole)
    cropped[top:bottom, left:right] = whole[top:bottom, left:right]
    return cropped


def stride_of(feature_map):
    """Of an operation's test case."""
    return next((2**n for n in range(8) if -(-CASE_SIZE[0] // 2**n) == feature_map.shape[-1]), 0)


def on_first_image(inputs, output):
    """A model takes one image. The case's first input lists RoIs, each as its image, class and box."""
    rois, *maps = inputs
    own = rois[:, 0] == 0
    maps = [each[: len(rois)][own] if len(each) >= len(rois) else each[:1] for each in maps]
    return rois[own], maps, output[: len(rois)][own]


@needs_cocodet
class Layers(Converting):
    def test_each_declared_case_gives_our_output(self):
        tested = set()
        for line in self.call(tool="tests/model/print_layers").stdout.splitlines():
            case = json.loads(line)
            name, printed, ours = case.pop("name"), case.pop("node"), array(case.pop("output"))
            if printed["settings"].get("rotated"):  # export-onnx refuses those
                continue
            inputs = [array(each) for each in case.pop("inputs")]
            if printed["operation"] == "batch_norm" and printed["batch_statistics"]:
                case["running_mean"] = {"values": inputs[0].mean((0, 2, 3)), "shape": [-1]}
                case["running_var"] = {"values": inputs[0].var((0, 2, 3)), "shape": [-1]}
            node = Node(
                operation=printed["operation"],
                inputs=[],
                output=0,
                input_strides=[stride_of(each) for each in inputs],
                settings=printed["settings"],
                parameters={key: array(value) for key, value in case.items()},
            )
            builder, lists = Builder(), []
            feeds = {"size": np.array(CASE_SIZE)}
            if inputs[0].ndim == 2:
                rois, inputs, ours = on_first_image(inputs, ours)
                self.assertGreater(len(rois), 4)
                feeds |= {"boxes": rois[:, 2:6], "labels": rois[:, 1].astype(np.int64)}
                lists = [
                    Rois(
                        builder.input(np.float32, ["N", 4], "boxes"), builder.input(np.int64, ["N"], "labels")
                    )
                ]
            values = [builder.input(np.float32, each.shape) for each in inputs]
            context = SimpleNamespace(input_size=builder.input(np.int64, [2], "size"), size_divisor=4)
            builder.output(CONVERTERS[node.operation](context, node, *lists, *values), ours.shape)
            feeds |= {value.name: each for value, each in zip(values, inputs)}
            with self.subTest(name):
                (theirs,) = session_of(builder.model().SerializeToString()).run(None, feeds)
                np.testing.assert_allclose(theirs, ours, atol=1e-5 * np.abs(ours).max(), strict=True)
            tested.add(node.operation)
        self.assertLessEqual(
            {"conv", "batch_norm", "relu", "weighted_sum", "roi_align", "mask_logits"}, tested
        )


class Exporting(Converting):
    def train(self, name, config, *flags, model="nano"):
        config = self.write_json(f"{name}.json", {"pipeline": [], **config})
        words = ("train", self.set, "--model", model, "--config", config, "--work-dir", name, "--threads", 1)
        self.call(*words, *flags, tool="cocodet")
        return self.dir / name / "last.safetensors"

    def save(self, tensors, metadata):
        with open(self.dir / "changed.safetensors", "wb") as file:
            write_safetensors(file, tensors, metadata)
        return self.dir / "changed.safetensors"

    def random_weights(self, name, settings):
        config = {"model": settings, "schedule": {"steps": 1, "batch_size": 2, "calibrate": False}}
        tensors, metadata = read_safetensors(self.train(name, config, model=name))
        return self.save(livened(tensors), metadata).rename(self.dir / "random.safetensors")

    def changed(self, source=None, **entries):
        """An entry that is not text is written as JSON."""
        tensors, metadata = read_safetensors(source or self.weights)
        entries = {"test": TEST, "test_pipeline": [], **entries}
        texts = {key: each if isinstance(each, str) else json.dumps(each) for key, each in entries.items()}
        return self.save(tensors, metadata | texts)

    def export(self, weights, max_detections=None, mask_size=64):
        export_onnx(weights, self.dir / "model.onnx", max_detections, mask_size)
        onnx.checker.check_model(self.dir / "model.onnx", full_check=True)
        return session_of(self.dir / "model.onnx")

    def predicted(self, weights, image, *flags):
        words = ("predict", weights, image, "-o", "ours.json", "--exact", "--threads", 1, *flags)
        self.call(*words, tool="cocodet")
        return read_json(self.dir / "ours.json")

    def assert_agrees(self, weights, resized=False, mask_size=64):
        """cocodet resizes in fixed point, so some of its pixels differ by a level."""
        ours = self.predicted(weights, self.image)
        theirs = results_of(self.export(weights, mask_size=mask_size), read_rgb(self.image))
        self.assertGreater(len(ours), 5)
        self.assertEqual(len(theirs), len(ours))
        scores = [each["score"] for each in theirs]
        self.assertEqual(scores, sorted(scores, reverse=True))
        shared = either = 0
        for own in ours:
            same_class = [each for each in theirs if each["category_id"] == own["category_id"]]
            other = min(same_class, key=lambda each: np.abs(np.subtract(each["bbox"], own["bbox"])).max())
            np.testing.assert_allclose(other["bbox"], own["bbox"], atol=0.2 if resized else 0.01)
            self.assertAlmostEqual(other["score"], own["score"], delta=0.005 if resized else 1e-4)
            masks = [pixels_in_box(each, other["bbox"]) for each in (own, other)]
            shared += np.logical_and(*masks).sum()
            either += np.logical_or(*masks).sum()
        self.assertGreater(either, 500)
        self.assertGreater(shared / either, 0.99)


@needs_cocodet
class Models(Exporting):
    """One short run, whose weights each test gives other settings."""

    @classmethod
    def setUpClass(cls):
        maker = cls.class_fixture()
        cls.set = maker.synth(4, 6, "96x96")
        cls.weights = maker.train("run", {"schedule": {"steps": 160, "batch_size": 2}})
        picture = np.hstack([cv2.imread(str(path)) for path in sorted(maker.dir.glob("set/images/*"))])
        cls.image = maker.dir / "odd.png"
        cv2.imwrite(str(cls.image), picture[:83, :117])

    def test_every_operation_of_prediction_has_a_converter(self):
        self.assertCountEqual(describe(self.weights)["operations"], CONVERTERS)

    def test_every_transform_of_prediction_has_a_converter(self):
        source = (ROOT / "src/model/config/test_pipeline.c").read_text()
        allowed = re.search(r"suitable\[\] = \{(.*?)\}", source, re.S)[1]
        self.assertCountEqual(re.findall(r'"(\w+)"', allowed), TRANSFORMS)

    def test_settings_give_our_detections(self):
        for changes in [
            {},
            {"crop_masks": False, "center_masks": False, "mask_thr_binary": 0.7},
            {"nms_pre": 12, "score_thr": 0, "nms": {"iou_threshold": 0.8}},
            {"nms": {"type": "soft_nms", "iou_threshold": 0.3}},
        ]:
            with self.subTest(changes):
                self.assert_agrees(self.changed(test=TEST | changes))

    def test_pipelines_give_our_detections(self):
        for name, pipeline in PIPELINES.items():
            with self.subTest(name):
                self.assert_agrees(self.changed(test_pipeline=pipeline), resized=True)

    def test_another_normalization(self):
        normalization = {"mean": [110, 116, 120], "std": [50, 57, 64], "to_rgb": True}
        self.assert_agrees(self.changed(normalization=normalization))

    def test_fine_masks(self):
        config = {"mask_stride": 4, "schedule": {"steps": 30, "batch_size": 2}}
        weights = self.train("fine", config, "--load-from", self.weights)
        self.assertIn("bbox_head.fine_mask_head.projection.bias", read_safetensors(weights)[0])
        self.assert_agrees(self.changed(weights))

    def test_weights_without_metadata(self):
        weights = self.save(read_safetensors(self.weights)[0], {})
        self.assert_agrees(weights)
        properties = session_of(self.dir / "model.onnx").get_modelmeta().custom_metadata_map
        self.assertEqual(json.loads(properties["classes"]), ["1", "2", "3", "4", "5"])
        self.assertNotIn("operating_threshold", properties)

    def test_any_size_runs_with_or_without_detections(self):
        for kind in ("nms", "soft_nms"):
            for threshold in (0, 1):
                test = TEST | {"score_thr": threshold, "nms": {"type": kind}}
                pipeline = [{"type": "Resize", "scale_factor": 0.4}]
                session = self.export(self.changed(test=test, test_pipeline=pipeline), mask_size=7)
                for height, width in [(1, 1), (2, 301), (67, 5)]:
                    with self.subTest(kind=kind, threshold=threshold, height=height, width=width):
                        image = np.full((1, height, width, 3), 90, np.uint8)
                        boxes, scores, labels, masks = session.run(None, {"images": image})
                        count = len(boxes)
                        self.assertEqual(count == 0, threshold == 1)
                        shapes = [boxes.shape, scores.shape, labels.shape, masks.shape]
                        self.assertEqual(shapes, [(count, 4), (count,), (count,), (count, 7, 7)])
                        self.assertTrue(((boxes >= 0) & (boxes <= [width, height] * 2)).all())

    def test_the_cap_grows_with_the_image(self):
        test = TEST | {"score_thr": 0, "max_per_img": 10}
        tiles = {"tile_size": 64, "tile_overlap": 16}
        for changes, fixed, counts in [
            ({"cap_pixels": 64 * 64}, None, [10, 60]),
            (tiles, None, [10, 120]),
            (tiles | {"nms_pre": 2, "nms": {"iou_threshold": 1}}, None, [6, 72]),
            ({"cap_pixels": 64 * 64}, 25, [25, 25]),
        ]:
            with self.subTest(changes=changes, fixed=fixed):
                session = self.export(self.changed(test=test | changes), fixed)
                images = [cv2.resize(read_rgb(self.image), size) for size in [(64, 64), (192, 128)]]
                self.assertEqual([len(results_of(session, image)) for image in images], counts)

    def test_memory_does_not_grow_as_detections_times_image(self):
        """Even one float for each of 3,000 detections and 80x80 cells would be 73 MiB."""
        weights = self.changed(test=TEST | {"score_thr": 0, "nms_pre": 10000})
        peaks = []
        for cap in (10, 3000):
            export_onnx(weights, self.dir / "model.onnx", cap, 8)
            printed = subprocess.check_output([sys.executable, "-c", PEAK_OF_A_RUN, self.dir / "model.onnx"])
            count, kib = map(int, printed.split())
            self.assertEqual(count, cap)
            peaks.append(kib / 1024)
        self.assertLess(peaks[1] - peaks[0], 30)

    def test_the_file_is_standard_and_says_what_the_weights_do(self):
        entries = {"operating_threshold": 0.42, "channels": "2,0", "intensity": "bits:12", "boxes_only": True}
        notes = self.convert("export-onnx", self.changed(**entries)).stderr
        self.assertIn("--channels 2,0 --intensity bits:12", notes)
        model = onnx.load(self.dir / "changed.onnx")
        self.assertEqual([each.name for each in model.graph.output], ["boxes", "scores", "labels"])
        self.assertEqual([each.domain for each in model.opset_import], [""])
        self.assertFalse({"BatchNormalization", "Loop"} & {node.op_type for node in model.graph.node})
        properties = {each.key: each.value for each in model.metadata_props}
        categories = read_json(self.set)["categories"]
        self.assertEqual(json.loads(properties["classes"]), [each["name"] for each in categories])
        for key in ("operating_threshold", "channels", "intensity"):
            self.assertEqual(properties[key], str(entries[key]))
        self.convert("export-onnx", "changed.safetensors")  # it may replace its own

    def test_the_manual_places_masks(self):
        weights = self.changed(operating_threshold=0.15)
        self.convert("export-onnx", weights, "-o", "model.onnx")
        (self.dir / "image.png").symlink_to(self.image)
        (example,) = doc_blocks(ROOT / "docs/onnx.md", "python")
        program = f"{example}\nnp.save('labels.npy', label_image)"
        subprocess.run([sys.executable, "-c", program], cwd=self.dir, check=True, stdout=subprocess.DEVNULL)
        theirs = np.load(self.dir / "labels.npy")
        ours = np.zeros_like(theirs)
        for number, result in reversed(list(enumerate(self.predicted(weights, self.image), 1))):
            if result["score"] >= 0.15:
                ours[pixels_in_box(result, result["bbox"])] = number
        self.assertGreater(theirs.max(), 2)
        self.assertGreater((ours == theirs)[ours + theirs > 0].mean(), 0.99)

    def test_refusals_leave_every_file_as_it_was(self):
        tensors, metadata = read_safetensors(self.weights)
        name = "neck.out_convs.0.conv.weight"
        (self.dir / "changed.onnx").write_text("someone else's")
        (self.dir / "link.onnx").symlink_to("changed.safetensors")
        whole = {"-o": "new.onnx"}
        for changed, flags, message in [
            (tensors, {}, "changed.onnx is there already"),
            (tensors, {"-o": "link.onnx"}, "is the input"),
            (tensors, whole | {"--mask-size": 0}, "--mask-size runs from 1"),
            ({key: each for key, each in tensors.items() if key != name}, whole, f"it lacks {name}"),
            (tensors | {name: tensors[name][1:]}, whole, f"{name} is not float32 of shape"),
            (tensors | {name: tensors[name] * np.nan}, whole, f"{name} is not finite"),
        ]:
            with self.subTest(message):
                self.save(changed, metadata)
                before = {path: path.read_bytes() for path in self.dir.iterdir()}
                words = [word for pair in flags.items() for word in pair]
                done = self.convert("export-onnx", "changed.safetensors", *words, status=1)
                self.assertIn(message, done.stderr)
                self.assertTrue(before == {path: path.read_bytes() for path in self.dir.iterdir()})
        self.assertIn(
            "absent.safetensors", self.convert("export-onnx", "absent.safetensors", status=1).stderr
        )

    def test_it_names_the_missing_package(self):
        hidden = (
            "import runpy, sys; sys.modules['onnx'] = None; runpy.run_module('cocoprep', None, '__main__')"
        )
        words = [sys.executable, "-c", hidden, "export-onnx", self.weights, "-o", "model.onnx"]
        done = subprocess.run(words, cwd=self.dir, capture_output=True, text=True)
        self.assertEqual(done.returncode, 1)
        self.assertRegex(done.stderr, r"^cocoprep: error: .*pip install onnx")
