"""cocoprep.Model against the command line, and cocoprep.train."""

import csv
import gc
import importlib.util
import multiprocessing
import os
import pickle
import resource
import signal
import subprocess
import sys
import threading
import unittest
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import cocoprep
from harness import ROOT, ToolTest, needs_cocodet, needs_codecs, read_json

LOW_SCORE = 0.02  # a model of a few steps has no higher ones


def needs(*packages):
    found = all(importlib.util.find_spec(name) for name in packages)
    return unittest.skipUnless(found, f"it needs {' and '.join(packages)}")


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


@needs_cocodet
class Model(ToolTest):
    @classmethod
    def setUpClass(cls):
        maker = cls.class_fixture()
        cls.home, cls.set, cls.lines = maker.dir, maker.synth(4, 6, "96x80"), []
        cls.trained = cocoprep.train(
            cls.set,
            cls.home / "run",
            model="nano",
            steps=40,
            config={"pipeline": [], "schedule": {"ema": False}},
            progress=cls.lines.append,
        )
        cls.weights = cls.home / "run" / "last.safetensors"
        cls.photo = sorted((cls.home / "set" / "images").iterdir())[0]

    def setUp(self):
        super().setUp()
        quiet = warnings.catch_warnings()
        quiet.__enter__()
        self.addCleanup(quiet.__exit__)
        warnings.simplefilter("ignore", cocoprep.DataWarning)

    def model(self, **options):
        return cocoprep.Model(self.weights, **{"score_thr": LOW_SCORE, **options})

    def assert_same(self, first, second):
        self.assertGreater(len(first), 0)
        for name in ("boxes", "scores", "labels"):
            np.testing.assert_array_equal(getattr(first, name), getattr(second, name), name)
        np.testing.assert_array_equal(first.label_image(), second.label_image())

    def assert_as_the_tool(self, result, path, *flags):
        import tifffile

        outputs = ["--table", "table.csv", "--labels", "labels", "-o", "results.json"]
        self.call("predict", self.weights, path, "--score-thr", LOW_SCORE, *outputs, *flags, tool="cocodet")
        with (self.dir / "table.csv").open(encoding="utf-8-sig") as file:
            rows = list(csv.DictReader(file))
        self.assertGreater(len(rows), 1)
        self.assertEqual(len(result), len(rows))
        for ours, theirs in zip(result.table(), rows):
            self.assertEqual(ours["class"], theirs["class"])
            self.assertLessEqual(set(ours), set(theirs))
            for column in set(ours) - {"file_name", "class"}:
                np.testing.assert_allclose(ours[column], float(theirs[column]), 1e-5, 1e-5, err_msg=column)
        labels = tifffile.imread(self.dir / "labels" / f"{path.stem}.tif")
        np.testing.assert_array_equal(result.label_image(), labels)
        detected = np.array([each["bbox"][:2] for each in read_json(self.dir / "results.json")])
        for box in result.boxes:
            self.assertLess(np.abs(detected - box[:2]).max(axis=1).min(), 1e-3)

    def test_training_shows_progress_and_gives_a_model(self):
        self.assertTrue(any(line.startswith("40/40") for line in self.lines), self.lines)
        names = tuple(category["name"] for category in read_json(self.set)["categories"])
        self.assertEqual(self.trained.classes, names)
        self.assertEqual(self.trained.predict(self.photo).shape, (80, 96))
        with self.assertRaisesRegex(cocoprep.ArgumentError, "--epoks"):
            cocoprep.train(self.set, self.dir / "run", epoks=1, progress=False)

    def test_an_interrupted_training_is_saved(self):
        def interrupt(line):
            if (self.dir / "run" / "log.jsonl").exists():
                raise KeyboardInterrupt

        with self.assertRaises(KeyboardInterrupt):
            cocoprep.train(self.set, self.dir / "run", model="nano", steps=100000, progress=interrupt)
        self.assertTrue((self.dir / "run" / "resume.safetensors").exists())

    @needs("PIL", "tifffile")
    @needs_codecs
    def test_paths_arrays_and_pillow_equal_the_command_line(self):
        from PIL import Image

        path = self.dir / "photo.png"
        Image.open(self.photo).save(path)
        image = Image.open(path)
        first, *others = self.model().predict(
            [path, str(path), image, image.convert("RGBA"), np.array(image)]
        )
        self.assert_as_the_tool(first, path)
        for other in others:
            self.assert_same(first, other)
        self.assertEqual(first.table()[0]["file_name"], "photo.png")

    @needs("PIL", "tifffile")
    @needs_codecs
    def test_an_array_is_read_as_its_tiff_is(self):
        import tifffile
        from PIL import Image

        rgb = np.array(Image.open(self.photo))
        grey = rgb[:, :, 1]
        cases = [
            (grey, {}),
            ((grey.astype(np.uint16) * 16).astype(">u2"), {}),
            (grey.astype(np.float32) / 7 - 3, {}),
            (
                np.dstack([grey // 2, rgb, grey]).astype(np.uint16),
                {"channels": "1,2,3", "intensity": "bits:8"},
            ),
            (np.tile(rgb, (3, 3, 1)), {"tile": 128, "pixel_size": 0.5}),
        ]
        for array, options in cases:
            with self.subTest(shape=array.shape, type=array.dtype):
                path = self.dir / "array.tif"
                layout = {"planarconfig": "contig"} if array.ndim == 3 else {}
                kind = "rgb" if array.shape[2:] == (3,) else "minisblack"
                tifffile.imwrite(path, array, photometric=kind, **layout)
                flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
                self.assert_as_the_tool(self.model(**options).predict(array), path, *flags)

    def test_a_result_does_not_depend_on_earlier_images(self):
        images = [
            noise(64, 64, 3),
            noise(64, 64, 3, seed=1),
            noise(200, 90, 3),
            noise(33, 250),
            noise(64, 64, 3),
        ]
        results = self.model().predict(images)
        for image, result in zip(images, results):
            self.assert_same(result, self.model().predict(image))
        self.assertFalse(np.array_equal(results[0].scores, results[1].scores))

    def test_a_view_of_an_array_is_read_as_its_copy(self):
        view = noise(100, 130, 3)[::-1, 10:100, ::-1]
        self.assert_same(*self.model().predict([view, view.copy()]))

    def test_masks_the_label_image_and_the_table_agree_after_closing(self):
        with self.model() as model:
            result = model.predict(self.photo)
        labels = result.label_image()
        for index, row in enumerate(result.table()):
            visible, whole = labels == row["object"], result.mask(index)
            self.assertEqual(row["area"], visible.sum() or whole.sum())  # other classes may hide all of it
            self.assertTrue(whole[visible].all())
        np.testing.assert_array_equal(
            np.any([result.mask(i) for i in range(len(result))], axis=0), labels > 0
        )
        self.assertEqual(sum(result.counts().values()), len(result))
        self.assertRaises(IndexError, result.mask, len(result))
        self.assertRaisesRegex(cocoprep.ArgumentError, "closed", model.predict, self.photo)
        self.assertRaises(TypeError, pickle.dumps, result)

    def test_an_image_without_objects(self):
        result = self.model(score_thr=1).predict(noise(1, 1, 3))
        self.assertEqual(
            (result.boxes.shape, result.table(), result.label_image().tolist()), ((0, 4), [], [[0]])
        )

    def test_what_is_no_image_is_refused(self):
        model = self.model()
        for other in (None, 7, b"\xff\xd8", {}, [[1, 2]], np.array([["a"]])):
            self.assertRaises(TypeError, model.predict, other)
        self.assertRaisesRegex(TypeError, "cocoprep.Model", cocoprep.predict, self.weights, noise(8, 8, 3))
        for wrong, message in [
            (noise(3, 64, 64), "channels first"),
            (noise(2, 64, 64, 3), "as a list"),
            (noise(0, 64), "no pixels"),
            (self.dir, "is a folder"),
            (self.set, "train.json"),
            (self.dir / "missing.png", "missing.png"),
        ]:
            self.assertRaisesRegex(cocoprep.Error, message, model.predict, wrong)
        self.assertGreater(len(model.predict(self.photo)), 0)

    def test_an_image_over_the_budget_leaves_the_model_usable(self):
        model = self.model(tile=0, scale=1, memory_budget=resident_bytes() + (300 << 20))
        before = model.predict(self.photo)
        self.assertRaises(cocoprep.OutOfMemoryError, model.predict, np.zeros((6000, 6000), np.uint8))
        self.assert_same(before, model.predict(self.photo))

    def test_the_cap_is_reported(self):
        with self.assertWarnsRegex(cocoprep.DataWarning, "the cap of 2 detections"):
            self.assertLessEqual(len(self.model(max_dets=2).predict(self.photo)), 2)

    def test_results_leave_nothing_behind(self):
        model = self.model(max_dets=5)
        images = [noise(32, 32, 3), noise(40, 24), self.photo]
        sizes = []
        for _ in range(2):
            for result in model.predict(images * 40):
                result.table()
            gc.collect()
            sizes.append(
                (len(os.listdir("/proc/self/fd")), len(Path("/proc/self/maps").read_text().splitlines()))
            )
        self.assertEqual(sizes[0][0], sizes[1][0])
        self.assertLess(sizes[1][1], sizes[0][1] + 20)

    def test_threads_share_a_model(self):
        model = self.model()
        images = [noise(64 + 8 * i, 64, 3, seed=i) for i in range(6)]
        with ThreadPoolExecutor(3) as pool:
            for result, image in zip(list(pool.map(model.predict, images)), images):
                self.assert_same(result, model.predict(image))

    def test_ctrl_c_reaches_python_during_a_prediction(self):
        model = self.model(tile=64, scale=1, score_thr=0.001)
        before = model.predict(self.photo)
        slide = np.zeros((8000, 8000), np.uint8)  # over 30,000 tiles
        inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        self.addCleanup(signal.signal, signal.SIGINT, inherited)
        threading.Timer(0.3, signal.pthread_kill, (threading.main_thread().ident, signal.SIGINT)).start()
        self.assertRaises(KeyboardInterrupt, model.predict, slide)
        self.assert_same(model.predict(self.photo), before)

    def test_a_forked_child_predicts(self):
        model = self.model(threads=2)
        count = len(model.predict(self.photo))
        child = multiprocessing.get_context("fork").Process(
            target=lambda: sys.exit(len(model.predict(self.photo)) != count), daemon=True
        )
        child.start()
        self.addCleanup(child.kill)
        child.join(120)
        self.assertEqual(child.exitcode, 0)

    @needs("torch")
    def test_pytorch_may_be_loaded_before_or_after(self):
        ours = f"model = cocoprep.Model({str(self.weights)!r}, score_thr={LOW_SCORE}, threads=2)"
        torch = "import torch; torch.set_num_threads(1); torch.ones(300, 300).matmul(torch.ones(300, 300))"
        report = f"print(model.predict({str(self.photo)!r}).scores.tolist(), torch.get_num_threads())"
        expected = f"{self.model(threads=2).predict(self.photo).scores.tolist()} 1\n"
        for lines in ([torch, ours], [ours, torch]):
            program = "\n".join(["import cocoprep", *lines, report])
            done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
            self.assertEqual(done.stdout, expected, done.stderr)

    @needs("cv2")
    def test_the_video_example(self):
        import cv2

        writer = cv2.VideoWriter(str(self.dir / "in.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 5, (96, 80))
        for _ in range(3):
            writer.write(cv2.imread(str(self.photo)))
        writer.release()
        words = [sys.executable, ROOT / "examples" / "video.py", self.weights, "in.avi", "out.mp4"]
        done = subprocess.run(words, cwd=self.dir, capture_output=True, text=True)
        self.assertRegex(done.stdout, r"frame 3: \d+ objects", done.stderr)
        self.assertEqual(cv2.VideoCapture(str(self.dir / "out.mp4")).get(cv2.CAP_PROP_FRAME_COUNT), 3)
