"""The counting figures against StarDist's `matching`, and the event file against TensorBoard's reader."""

import importlib.util
import unittest

import cv2
import numpy as np
from pycocotools import mask as rle

from harness import CROP, SHARED, TOOL_THREADS, needs_cocodet, needs_shared, read_log
from peer.common import PeerTest


def needs(package):
    return unittest.skipUnless(importlib.util.find_spec(package), f"{package} is not installed")


def record_of(mask, image, **more):
    code = rle.encode(np.asfortranarray(mask, np.uint8))
    segmentation = {"size": code["size"], "counts": code["counts"].decode()}
    return {"image_id": image, "category_id": 1, "segmentation": segmentation, **more}


def detect(labels, rng):
    """Best first. Objects are missed, moved into their neighbours, found twice and made up."""
    found = []
    for number in np.setdiff1d(labels, 0):
        for reach in rng.choice([1, 2, 4, 40], rng.choice([0, 1, 1, 1, 2])):
            mask = np.roll(labels == number, rng.integers(-reach, reach + 1, 2), (0, 1))
            found.append((rng.uniform(0.05, 1 / reach**0.3), mask))
    return sorted(found, key=lambda pair: -pair[0])


def paint(shape, found, threshold):
    labels = np.zeros(shape, np.int32)
    for number, (score, mask) in enumerate(found, 1):
        free = mask & (labels == 0)
        if score >= threshold and 2 * free.sum() >= mask.sum():
            labels[free] = number
    return labels


@needs("stardist")
class Counting(PeerTest):
    def compare(self, truths):
        from stardist.matching import matching_dataset

        rng = np.random.default_rng(0)
        found = [detect(labels, rng) for labels in truths]
        data = {"images": [], "annotations": [], "categories": [{"id": 1, "name": "cell"}]}
        results = []
        for image, labels in enumerate(truths):
            data["images"].append({"id": image, "height": labels.shape[0], "width": labels.shape[1]})
            data["annotations"] += [record_of(labels == each, image) for each in np.setdiff1d(labels, 0)]
            results += [record_of(mask, image, score=score) for score, mask in reversed(found[image])]
        words = ("eval", self.write_json("truth.json", data), self.write_json("results.json", results))
        for flags in ((), ("--score-thr", 0.4)):
            ours = self.report(*words, *flags)["counting"]
            painted = [paint(labels.shape, each, ours["threshold"]) for labels, each in zip(truths, found)]
            pooled = matching_dataset(truths, painted, show_progress=False)
            ious = [step / 20 for step in range(10, 20)]
            by_image = matching_dataset(truths, painted, ious, by_image=True, show_progress=False)
            counts = [[len(np.setdiff1d(each, 0)) for each in pair] for pair in zip(truths, painted)]
            expected = {
                "precision": pooled.precision,
                "recall": pooled.recall,
                "f1": pooled.f1,
                "pq": pooled.panoptic_quality,
                "sa50": by_image[0].accuracy,
                "msa": np.mean([each.accuracy for each in by_image]),
                "count_error": np.mean([abs(seen - true) / true for true, seen in counts if true]),
            }
            for name, value in expected.items():  # StarDist's IoU is float32
                self.assertAlmostEqual(ours[name], value, delta=1e-6, msg=name)
            self.assertTrue(0 < ours["msa"] < ours["sa50"] < 0.9, ours)

    def test_touching_cells_and_an_empty_image(self):
        rng = np.random.default_rng(1)
        truths = [np.zeros((90, 120), np.int32) for _ in range(4)]
        for count, labels in zip((0, 5, 40, 90), truths):
            for number in range(1, count + 1):
                cv2.circle(labels, rng.integers(0, (120, 90)).tolist(), int(rng.integers(4, 12)), number, -1)
        self.compare(truths)

    @needs_shared
    def test_real_nuclei(self):
        paths = sorted((SHARED / "data" / "dsb2018" / "test" / "masks").iterdir())[:4]
        self.compare([cv2.imread(str(path), cv2.IMREAD_UNCHANGED) for path in paths])


@needs("tensorboard")
@needs_cocodet
class TensorBoard(PeerTest):
    def test_a_resumed_run_has_each_point_of_its_logs_once(self):
        from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

        path, run = self.synth(4, 8, "96x64"), self.dir / "run"
        config = self.write_json("config.json", {"pipeline": CROP, "schedule": {"val_interval": 2}})
        flags = ("--val", path, "--model", "nano", "--config", config, "--work-dir", run, *TOOL_THREADS)
        self.call("train", path, *flags, "--steps", 2, tool="cocodet")
        saved = (run / "resume.safetensors").read_bytes()
        self.call("train", path, *flags, "--steps", 3, "--resume", tool="cocodet")
        # As after a kill within a write, with steps taken since the last save.
        (run / "resume.safetensors").write_bytes(saved)
        (events,) = run.glob("*tfevents*")
        events.write_bytes(events.read_bytes()[:-9])
        self.call("train", path, *flags, "--steps", 4, "--resume", tool="cocodet")

        reader = EventAccumulator(str(run), purge_orphaned_data=False).Reload()
        steps, validations = read_log(run / "log.jsonl"), read_log(run / "val.jsonl")
        self.assertEqual(
            [[line["step"] for line in log] for log in (steps, validations)], [[1, 2, 3, 4], [2, 4]]
        )
        expected = {
            **{
                f"train/{key}": [(line["step"], line[key]) for line in steps]
                for key in ("loss", "loss_mask", "lr")
            },
            "val/segm_mAP": [(line["step"], line["segm"][0]) for line in validations],
            **{
                f"val/{key}": [(line["step"], line["counting"][key]) for line in validations]
                for key in ("threshold", "f1", "count_error")
            },
        }
        for tag, points in expected.items():
            self.assert_close([(each.step, each.value) for each in reader.Scalars(tag)], points, 1e-6)
