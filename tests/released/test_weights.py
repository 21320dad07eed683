"""The weights and resume files of a release."""

import math
import shutil

from checkpoints import change_error, read_floats, read_tensors
from harness import CROP, TOOL_THREADS, needs_cocodet, read_json, read_log
from released.common import OLD_COCODET, ReleaseTest


def pixels_of(detection):
    """The positions that a compressed RLE covers."""
    runs, value, shift = [], 0, 0
    for character in detection["segmentation"]["counts"]:
        code = ord(character) - 48
        value |= (code & 31) << shift
        shift += 5
        if not code & 32:
            value -= bool(code & 16) << shift
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value, shift = 0, 0
    pixels, start = set(), 0
    for index, length in enumerate(runs):
        if index % 2:
            pixels.update(range(start, start + length))
        start += length
    return pixels


@needs_cocodet
class Weights(ReleaseTest):
    def train(self, tool, folder, *flags):
        words = ("train", self.set, "--model", "nano", "--batch-size", 2, "--work-dir", folder)
        return self.call(*words, *TOOL_THREADS, *flags, tool=tool).stderr

    def predict(self, tool, weights):
        flags = ("-o", "results.json", "--max-dets", 10, *TOOL_THREADS)
        self.call("predict", weights, self.set, *flags, tool=tool)
        return read_json(self.dir / "results.json")

    def assert_predicts_the_same(self, weights):
        """Within the bounds of docs/trainer.md for MMDetection, since the two builds round differently."""
        old, new = self.predict(OLD_COCODET, weights), self.predict("cocodet", weights)
        self.assertEqual(len(new), len(old))
        pixels = changed_pixels = 0
        for expected in old:
            alike = [each for each in new if all(each[k] == expected[k] for k in ("image_id", "category_id"))]
            found = min(alike, key=lambda each: math.dist(each["bbox"], expected["bbox"]))
            self.assertAlmostEqual(found["score"], expected["score"], delta=1e-4)
            for own, other in zip(found["bbox"], expected["bbox"]):
                self.assertAlmostEqual(own, other, delta=0.01)
            pixels += len(pixels_of(expected))
            changed_pixels += len(pixels_of(found) ^ pixels_of(expected))
        self.assertGreater(pixels, 1000)
        self.assertLess(changed_pixels, pixels / 1000)

    def test_weights_of_each_version_predict_the_same(self):
        for version, mask_stride in (("1", 8), ("2", 4)):
            with self.subTest(version=version):
                config = {"pipeline": CROP, "mask_stride": mask_stride, "schedule": {"ema": False}}
                flags = ("--steps", 40, "--lr", 0.004)  # enough for distinct scores, and masks with outlines
                self.train(OLD_COCODET, version, "--config", self.write_json("config.json", config), *flags)
                weights = self.dir / version / "last.safetensors"
                self.assertEqual(read_tensors(weights)[0]["cocodet_version"], version)
                self.assert_predicts_the_same(weights)

    def assert_takes_the_same_third_step(self, *flags, moments=("first_moment.", "second_moment.")):
        """The folder `old` holds a run of two steps. Each build takes the next from a copy of it."""
        shutil.copytree(self.dir / "old", self.dir / "new")
        start = read_floats(self.dir / "old" / "resume.safetensors")
        self.train(OLD_COCODET, "old", "--resume", "--steps", 3, *flags)
        self.assertIn("resuming after step 2", self.train("cocodet", "new", "--resume", "--steps", 3, *flags))
        self.assert_same_steps(*(read_log(self.dir / each / "log.jsonl") for each in ("new", "old")), 1e-3)
        old, new = (read_floats(self.dir / each / "resume.safetensors") for each in ("old", "new"))
        # Rounding gives up to 3e-4, and a section that was not restored over 0.1.
        for section in ("backbone.", "neck.", "bbox_head.", *moments, "average."):
            names = [name for name in old if name.startswith(section)]
            self.assertLess(change_error(start, old, new, names), 0.01, section)

    def test_a_run_with_a_config_resumes(self):
        config = self.write_json("config.json", {"pipeline": CROP, "schedule": {"ema_momentum": 0.1}})
        self.train(OLD_COCODET, "old", "--config", config, "--steps", 2, "--seed", 5)
        if "run" not in read_tensors(self.dir / "old" / "resume.safetensors")[0]:  # then it has no config
            words = ("train", self.set, "--work-dir", "old", "--resume", "--steps", 3)
            self.assertIn("pass it with --config", self.call(*words, tool="cocodet", status=1).stderr)
        self.assert_takes_the_same_third_step("--config", config)

    def test_a_run_with_sgd_resumes(self):
        """The first release saved second moments for it too, which were zeros."""
        config = {"pipeline": CROP, "optimizer": {"type": "SGD"}, "schedule": {"ema_momentum": 0.1}}
        flags = ("--config", self.write_json("config.json", config))
        self.train(OLD_COCODET, "old", *flags, "--steps", 2)
        self.assert_takes_the_same_third_step(*flags, moments=["first_moment."])

    def test_a_run_with_the_recipe_resumes(self):
        self.train(OLD_COCODET, "old", "--steps", 2)
        self.assert_takes_the_same_third_step()
