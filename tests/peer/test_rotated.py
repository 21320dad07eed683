"""Rotated boxes: their IoU against shapely, their AP against MMRotate, and the files that hold them."""

import contextlib
import json
import multiprocessing.dummy
from unittest import mock

import cv2
import numpy as np
import shapely
import torch
from PIL import Image
from pycocotools import mask as rle

import cocoprep
from harness import TOOL_THREADS, needs_cocodet, read_json
from peer.common import PeerTest
from peer_extras import import_extra
from ring_model import RingModelTest, read_csv

CLASSES = ("plane", "ship", "vehicle")
THRESHOLDS = [step / 20 for step in range(10, 20)]


def corners_of(boxes):
    """[..., 4, 2], in double precision."""
    x, y, w, h, angle = np.moveaxis(np.asarray(boxes, float), -1, 0)[..., None]
    u, v = w * [-0.5, 0.5, 0.5, -0.5], h * [-0.5, -0.5, 0.5, 0.5]
    return np.stack(
        [x + u * np.cos(angle) - v * np.sin(angle), y + u * np.sin(angle) + v * np.cos(angle)], -1
    )


def shapely_iou(first, second):
    first, second = shapely.polygons(corners_of(first)), shapely.polygons(corners_of(second))
    # Without a grid, GEOS can return nothing for polygons whose edges all but coincide.
    shared = shapely.area(shapely.intersection(first, second, grid_size=1e-11))
    return shared / (shapely.area(first) + shapely.area(second) - shared)


def random_boxes(random, count, reach=60, sides=(4, 90)):
    centres, angles = random.uniform(0, reach, (count, 2)), random.uniform(-4, 4, (count, 1))
    return np.hstack([centres, random.uniform(*sides, (count, 2)), angles])


def moved(boxes, along, across):
    """By so many of their own sides."""
    cosine, sine = np.cos(boxes[:, 4]), np.sin(boxes[:, 4])
    u, v = along * boxes[:, 2], across * boxes[:, 3]
    return boxes + np.stack([u * cosine - v * sine, u * sine + v * cosine, 0 * u, 0 * u, 0 * u], 1)


def quadrilateral_near(random, box):
    """One with a single least rectangle. Where two tie, OpenCV's rounding chooses between them."""
    while True:
        points = np.round(corners_of(box) + random.uniform(-1, 1, (4, 2)), 2)
        sides = np.roll(points, 1, 0) - points
        areas = sorted(np.ptp(points @ [[x, -y], [y, x]], axis=0).prod() / (x * x + y * y) for x, y in sides)
        if areas[1] > 1.001 * areas[0]:
            return points


class Iou(PeerTest):
    def test_it_equals_shapelys_either_way_round(self):
        count, random = 1500, np.random.default_rng(0)
        boxes, others = random_boxes(random, count), random_boxes(random, count)
        shares = random.uniform(-1, 1, (2, count))
        needles = boxes * [1, 1, 10, 1e-4, 1]
        slight_turns = np.outer(shares[0] * 10 ** random.uniform(-7, -2, count), [0, 0, 0, 0, 1])
        whole = np.round(boxes / 10) * [1, 1, 1, 1, 0] + [0, 0, 1, 1, 0]
        whole[:, 4] = random.integers(-4, 5, count) * np.pi / 4
        far = [9e5, -4e5, 0, 0, 0]
        cases = {
            "any": (boxes, others),
            "equal": (boxes, boxes),
            "equal, with the sides swapped": (boxes, boxes[:, [0, 1, 3, 2, 4]] + [0, 0, 0, 0, np.pi / 2]),
            "touching along a side": (boxes, moved(boxes, shares[0], 1)),
            "touching at a corner": (boxes, moved(boxes, 1, 1)),
            "sliding along their sides": (boxes, moved(boxes, shares[0], 0)),
            "nested": (boxes, np.hstack([boxes[:, :2], others[:, 2:] * [0.03, 0.03, 1]])),
            "nested in a corner": (boxes, moved(boxes, 0.25, 0.25) * [1, 1, 0.5, 0.5, 1]),
            "nearly parallel": (boxes, moved(boxes, shares[1], 0) + slight_turns),
            "equal needles": (needles, needles),
            "nearly parallel needles": (needles, moved(needles, *shares) + slight_turns),
            "a needle through a box": (needles, others),
            "far from the origin": (boxes + far, others + far),
            "huge": (boxes * [1e4, 1e4, 1e4, 1e4, 1], others * [1e4, 1e4, 1e4, 1e4, 1]),
            "on a lattice": (whole, whole[::-1]),
        }
        for name, pair in cases.items():
            with self.subTest(name):
                pairs = np.stack(pair, 1).astype(np.float32)
                np.concatenate([pairs, pairs[:, ::-1]]).tofile(self.dir / "pairs")
                printed = self.call("pairs", tool="tests/unit/print_rotated_iou").stdout.split()
                # Moving and scaling both keeps their IoU, and suits shapely's grid.
                near = pairs - pairs[:, :1].astype(float) * [1, 1, 0, 0, 0]
                near[..., :4] *= 100 / near[..., :4].max()
                self.assert_close(
                    np.array(printed, float), np.tile(shapely_iou(near[:, 0], near[:, 1]), 2), 1e-6
                )


class Evaluation(PeerTest):
    def write_scene(self, name, quadrilaterals, labels, difficult):
        for folder in ("images", "labelTxt"):
            (self.dir / "set" / folder).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (400, 400)).save(self.dir / "set" / "images" / f"{name}.png")
        lines = [
            f"{' '.join(map(str, points.ravel()))} {CLASSES[label]} {int(flag)}\n"
            for points, label, flag in zip(quadrilaterals, labels, difficult)
        ]
        (self.dir / "set" / "labelTxt" / f"{name}.txt").write_text("gsd:0.27\n" + "".join(lines))

    def records(self, name, boxes, labels, scores):
        return [
            {"file_name": f"{name}.png", "category_name": CLASSES[label], "score": score, "rbox": box}
            for box, label, score in zip(np.asarray(boxes).tolist(), labels, np.asarray(scores).tolist())
        ]

    def evaluate(self, results, *flags):
        return self.report("eval", "set", self.write_json("results.json", results), *flags)

    def random_scene(self, random, name, count):
        """Its objects are no rectangles. Some overlap and compete for a detection, or leave the image."""
        boxes, labels = random_boxes(random, count, 400, (8, 60)), random.integers(0, 3, count)
        boxes[1::4], labels[1::4] = moved(boxes[::4], 0.15, 0.1), labels[::4]
        quadrilaterals = np.array([quadrilateral_near(random, box) for box in boxes])
        difficult = random.random(count) < 0.2
        self.write_scene(name, quadrilaterals, labels, difficult)

        chosen = random.integers(0, max(count, 1), 2 * count)
        errors = random.normal(size=(2 * count, 5)) * [2, 2, 2, 2, 0.1] * random.random((2 * count, 1))
        found = np.vstack([boxes[chosen] + errors, random_boxes(random, 30, 400)])
        found_labels = np.concatenate([labels[chosen], random.integers(0, 3, 30)])
        scores = random.random(len(found))
        qbox2rbox = import_extra("mmrotate.structures.bbox").qbox2rbox
        truth = qbox2rbox(torch.tensor(quadrilaterals.reshape(-1, 8)).float()) if count else torch.zeros(0, 5)
        labels = torch.tensor(labels)
        sample = {
            "img_id": name,
            "gt_instances": {"bboxes": truth[~difficult], "labels": labels[~difficult]},
            "ignored_instances": {"bboxes": truth[difficult], "labels": labels[difficult]},
            "pred_instances": {
                "bboxes": torch.tensor(found).float(),
                "scores": torch.tensor(scores).float(),
                "labels": torch.tensor(found_labels),
            },
        }
        return sample, self.records(name, found, found_labels, scores)

    def dota_metric(self, samples, thresholds):
        """The mean, and each class's. It works in threads here, since its processes take seconds to start."""
        mean_ap = import_extra("mmrotate.evaluation.functional.mean_ap")
        metric = import_extra("mmrotate.evaluation").DOTAMetric(iou_thrs=thresholds)
        metric.dataset_meta = {"classes": CLASSES}
        with contextlib.ExitStack() as patches:
            patches.enter_context(mock.patch.object(mean_ap, "get_context", lambda _: multiprocessing.dummy))
            patches.enter_context(mock.patch("mmrotate.evaluation.metrics.dota_metric.MMLogger"))
            summary = patches.enter_context(mock.patch.object(mean_ap, "print_map_summary"))
            metric.process(None, samples)
            mean = metric.compute_metrics(metric.results)["mAP"]
        return [mean, *np.mean([[each["ap"] for each in call.args[1]] for call in summary.call_args_list], 0)]

    def test_ap_equals_dota_metrics(self):
        random = np.random.default_rng(1)
        scenes = [self.random_scene(random, f"P{i}", count) for i, count in enumerate((240, 40, 0, 12))]
        samples, results = zip(*scenes)
        scores = self.evaluate([record for records in results for record in records])
        self.assertTrue(0.1 < scores["rotated"]["ap"] < scores["rotated"]["ap50"] < 0.9)
        for key, thresholds in {"ap50": [0.5], "ap": THRESHOLDS}.items():
            ours = [each["rotated"][key] for each in (scores, *scores["classes"])]
            self.assert_close(ours, self.dota_metric(samples, thresholds), 1e-4)

    def test_recalls_are_rounded_as_numpys(self):
        average_precision = import_extra("mmrotate.evaluation.functional.mean_ap").average_precision
        boxes = [[30 + 35 * i, 200, 60, 10, 1] for i in range(10)]
        self.write_scene("a", corners_of(boxes), [0] * 10, [0] * 10)
        for hits in range(1, 11):
            scores = self.evaluate(self.records("a", boxes[:hits], [0] * hits, [0.9] * hits))
            theirs = average_precision(np.arange(1, hits + 1) / 10, np.ones(hits), "11points")
            self.assert_close(scores["rotated"]["ap50"], theirs, 1e-6)

    def test_objects_are_counted_by_their_rotated_boxes(self):
        ships = moved(np.tile([100, 100, 150, 8, np.pi / 4], (6, 1)), 0, np.arange(6) * -1.1)
        labels = [0, 1] * 3
        self.write_scene("a", corners_of(ships), labels, [0, 0, 0, 0, 0, 1])
        crossing = ships[0] * [1, 1, 1, 1, -1]  # it has the first one's upright box
        results = self.records("a", [crossing, *ships[1:]], labels, [0.9] * 6)
        scores = self.evaluate(results, "--score-thr", 0.5)
        self.assertEqual(
            [[each[key] for key in ("tp", "fp", "fn")] for each in scores["classes"]], [[2, 1, 1], [2, 0, 0]]
        )
        self.assert_close(scores["bbox"][1], 1, 1e-9)
        self.assertRegex(self.call("eval", "set", "results.json").stdout, r"rotated boxes.*AP50 0\.7")

    def test_a_broken_rbox_is_named(self):
        self.write_scene("a", corners_of([[50, 50, 40, 10, 0]]), [0], [0])
        (good,) = self.records("a", [[50, 50, 40, 10, 0]], [0], [0.5])
        for broken in ([1, 2, 3, 4], [50, 50, -40, 10, 0], [50, 50, 40, 10, "steep"], "box"):
            self.write_json("results.json", [good, {**good, "rbox": broken}])
            done = self.call("eval", "set", "results.json", "--json")
            self.assertRegex(done.stderr, r"results.json: results\[1\] goes without its rbox.*five numbers")
            self.assertEqual(json.loads(done.stdout)["rotated"]["ap50"], 1)


@needs_cocodet
class RectanglesAroundMasks(RingModelTest, PeerTest):
    def setUp(self):
        super().setUp()
        self.set = self.synth(2, 8, "160x128")

    def assert_corners(self, numbers, box, most=0.002):
        self.assert_close(np.array(numbers, float).reshape(4, 2), corners_of(box), most)

    def test_results_and_task_1_files_have_the_least_rectangles(self):
        self.predict(self.set, "--rotated-boxes", "-o", "results.json", "--dota", "dota", "--tile", 96)
        results, coco = read_json(self.dir / "results.json"), read_json(self.set)
        self.assertGreater(len({round(result["rbox"][4], 2) for result in results}), 3)
        for result in results:
            mask, box = rle.decode(result["segmentation"]), result["rbox"]
            self.assertTrue(box[2] >= box[3] and -np.pi / 2 <= box[4] < np.pi / 2)
            if not mask.any():
                continue
            pixels = np.argwhere(mask)[:, ::-1]
            points = np.concatenate([pixels + step for step in ([0, 0], [0, 1], [1, 0], [1, 1])])
            self.assert_close(box[2] * box[3] / np.prod(cv2.minAreaRect(np.float32(points))[1]), 1, 1e-4)
            self.assertTrue(
                shapely.Polygon(corners_of(box)).buffer(1e-3).contains(shapely.multipoints(points))
            )

        names = {image["id"]: image["file_name"].split("/")[-1][:-4] for image in coco["images"]}
        for category in coco["categories"]:
            lines = (self.dir / "dota" / f"Task1_{category['name']}.txt").read_text().splitlines()
            own = [result for result in results if result["category_id"] == category["id"]]
            for line, result in zip(lines, own, strict=True):
                name, score, *corners = line.split(" ")
                self.assertEqual((name, float(score)), (names[result["image_id"]], result["score"]))
                self.assert_corners(corners, result["rbox"])
        self.assertEqual(self.report("check", "dota")["images"], len(names))

    def test_the_objects_are_the_same_in_each_output_and_in_python(self):
        photo = self.set.parent / "images" / "000001.jpg"
        outputs = ("--table", "table.csv", "--geojson", ".", "--yolo", "yolo", "--dota", "dota")
        self.predict(photo, "--rotated-boxes", "--pixel-size", 0.5, *outputs)
        settings = {"scale": 1, "max_dets": 60, "rotated_boxes": True, "pixel_size": 0.5}
        with self.assertWarnsRegex(cocoprep.DataWarning, "cap"):
            result = cocoprep.Model(self.dir / "rings", score_thr=0.3, **settings).predict(photo)
        self.assertGreater(len(result), 3)
        files = (
            read_csv(self.dir / "table.csv"),
            read_json(self.dir / "000001.geojson")["features"],
            (self.dir / "yolo" / "labels" / "000001.txt").read_text().splitlines(),
            (self.dir / "dota" / "labelTxt" / "000001.txt").read_text().splitlines(),
        )
        columns = ("rbox_x", "rbox_y", "rbox_length", "rbox_width", "rbox_angle")
        for box, measured, row, feature, yolo, dota in zip(
            result.rotated_boxes, result.table(), *files, strict=True
        ):
            for table in (row, measured):
                self.assert_close([table[column] for column in columns], box * [1, 1, 0.5, 0.5, 1], 1e-5)
            self.assert_corners(feature["geometry"]["coordinates"][0][:4], box)
            self.assert_corners(dota.split()[:8], box)
            fractions = np.clip(corners_of(box) / [160, 128], 0, 1)
            self.assert_close(yolo.split()[1:], fractions.ravel(), 1e-6)
        nothing = cocoprep.Model(self.dir / "rings", score_thr=0.99, **settings).predict(photo)
        self.assertEqual(nothing.rotated_boxes.shape, (0, 5))

    def test_both_tools_give_the_same_scores(self):
        self.predict(self.set, "--rotated-boxes", "--dota", "truth")
        flags = ("--score-thr", 0.3, "--max-dets", 60)
        self.predict("truth", "--format", "dota", "-o", "plain.json")
        words = ("eval", "rings", "truth", *flags, "--scale", 1, *TOOL_THREADS)
        ours = self.report(*words, "--rotated-boxes", tool="cocodet")
        theirs = self.report("eval", "truth", "plain.json", *flags, "--rotated-boxes")
        self.assertGreater(ours["rotated"]["ap50"], 0.1)
        self.assertEqual(ours["rotated"], theirs["rotated"])
        self.assertNotIn("rotated", self.report("eval", "truth", "plain.json"))

    def test_a_model_without_masks_is_refused(self):
        self.write_model(boxes_only="true")
        self.assertRegex(self.predict(self.set, "--rotated-boxes", status=(1, 2)).stderr, "rings .* no masks")


class CutInstances(PeerTest):
    def test_they_keep_their_axis_and_take_the_extents_of_what_shows(self):
        random = np.random.default_rng(2)
        ships = random_boxes(random, 150, 240, (10, 20)) * [1, 1, 5, 1, 1] + [80, 80, 0, 0, 0]
        Image.new("RGB", (400, 400)).save(self.dir / "a.png")
        polygons = [[points.ravel().tolist()] for points in np.round(corners_of(ships), 2)]
        runs = [rle.frPyObjects(polygon, 400, 400)[0] for polygon in polygons]
        runs = [{**each, "counts": each["counts"].decode()} for each in runs]
        pipeline = [
            {"type": "LoadAnnotations"},
            {"type": "mmrotate.RandomRotate", "prob": 1},
            {"type": "RandomFlip", "prob": 1},
            {"type": "RandomCrop", "crop_size": [200, 200]},
        ]
        for shapes, most_turn in ((polygons, 2e-3), (runs, 0.03)):
            coco = {
                "images": [{"id": 1, "file_name": "a.png", "width": 400, "height": 400}],
                "categories": [{"id": 1, "name": "ship"}],
                "annotations": [
                    {"id": i, "image_id": 1, "category_id": 1, "segmentation": shape}
                    for i, shape in enumerate(shapes)
                ],
            }
            batch = self.dump(self.write_json("set.json", coco), "--keep-angles", pipeline=pipeline)
            to_source = batch["to_source"][0].astype(float)
            back = np.linalg.inv(to_source[:, :2]).T
            wholes = (corners_of(ships) - to_source[:, 2]) @ back
            parts = shapely.polygons(wholes) & shapely.box(0, 0, 200, 200)
            self.assertLessEqual(
                set(np.flatnonzero(shapely.area(parts) > 10)), set(batch["annotation_index"])
            )
            cut = 0
            for index, box in zip(batch["annotation_index"], batch["rotated_boxes"], strict=True):
                whole, shown = wholes[index], parts[index]
                along = (whole[1] - whole[0]) / ships[index, 2]
                turn = box[4] - np.arctan2(along[1], along[0])
                self.assertLess(abs((turn + np.pi / 4) % (np.pi / 2) - np.pi / 4), most_turn)
                self.assertFalse(shown.is_empty)
                cut += shown.area < 0.9 * shapely.Polygon(whole).area

                # Its pixels may miss a sharp tip, and jut out of a side.
                ours, frame = corners_of(box), np.array([along, [-along[1], along[0]]]).T
                self.assertTrue(
                    shapely.Polygon(ours).buffer(1e-3).covers(shown.buffer(-1.5)) or shown.area < 20
                )
                extents = np.ptp(shapely.get_coordinates(shown) @ frame, axis=0)
                self.assertLess(
                    (np.ptp(ours @ frame, axis=0) - extents).max(), 2 if shapes is polygons else 5
                )
            self.assertGreater(cut, 20)
