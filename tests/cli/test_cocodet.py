import json
import os
import re
import signal
import subprocess
import time

from checkpoints import read_weights, write_weights
from harness import (
    CROP,
    TOOL_THREADS,
    ToolTest,
    needs_cocodet,
    read_json,
    read_log,
    unless_for_threads,
    without_sanitizers,
)


@needs_cocodet
class Cocodet(ToolTest):
    def setUp(self):
        super().setUp()
        self.set = self.synth(6, 8, "96x64")
        self.val = self.set.with_name("val.json")

    def words(self, *flags, folder="run", **config):
        config = self.write_json("config.json", {"pipeline": CROP, **config})
        return (
            "train",
            self.set,
            "--model",
            "nano",
            "--config",
            config,
            "--work-dir",
            self.dir / folder,
            *TOOL_THREADS,
            *flags,
        )

    def train(self, *flags, status=0, **settings):
        return self.call(*self.words(*flags, **settings), status=status, tool="cocodet")

    def log(self, folder="run", name="log.jsonl"):
        return read_log(self.dir / folder / name)

    def test_a_stopped_or_killed_run_resumes_to_the_same_weights(self):
        config = {
            "stage2": {"pipeline": [], "epochs": 3},
            "schedule": {"epochs": 8, "val_interval": 2, "keep_checkpoints": 1},
        }
        self.assertIn(
            "step 11: switching to the stage2", self.train("--val", self.val, folder="whole", **config).stderr
        )
        words = self.command(*self.words("--val", self.val, "--resume", **config), tool="cocodet")
        log = self.dir / "run" / "log.jsonl"
        for how, after in ((signal.SIGINT, 3), (signal.SIGKILL, 7), (signal.SIGTERM, 11)):
            with subprocess.Popen(words, stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as process:
                while process.poll() is None and not (log.exists() and log.read_text().count("\n") >= after):
                    time.sleep(0.002)
                process.send_signal(how)
            if how == signal.SIGINT:
                self.assertEqual(process.returncode, 130)
                saved = read_weights(self.dir / "run" / "last.safetensors")[0]["__metadata__"]["step"]
                self.assertEqual(int(saved), len(self.log()))
        self.train("--val", self.val, "--resume", **config)
        self.assertEqual(self.log(), self.log("whole"))
        self.assertEqual([line["step"] for line in self.log()], list(range(1, 17)))
        last = [(self.dir / folder / "last.safetensors").read_bytes() for folder in ("run", "whole")]
        self.assertTrue(last[0] == last[1])
        self.assertEqual([line["epoch"] for line in self.log("whole", "val.jsonl")], [2, 4, 6, 8])
        names = {path.stem for path in (self.dir / "whole").glob("*.safetensors")}
        self.assertEqual(names, {"last", "best", "resume", "epoch-000006"})

    @unless_for_threads
    def test_the_rate_warms_up_falls_and_follows_the_batch(self):
        self.train("--steps", 20, "--batch-size", 1)
        rates = [line["lr"] for line in self.log()]
        self.assertEqual(rates[:3] + rates[10:11], [0.0005, 0.001, 0.001, 0.001])
        self.assertAlmostEqual(rates[15], 0.000525)
        self.train("--steps", 1, "--lr", 0)
        self.assertEqual(self.log()[0]["lr"], 0)

    @unless_for_threads
    def test_a_new_run_sets_the_old_one_aside(self):
        self.train("--steps", 2)
        first = (self.dir / "run" / "last.safetensors").read_bytes()
        self.train("--steps", 1, "--load-from", "run/last.safetensors")
        self.assertTrue((self.dir / "run" / "earlier-1" / "last.safetensors").read_bytes() == first)
        self.assertEqual(len(self.log()), 1)

    def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_checkpoint(self):
        self.train("--steps", 2)
        good = (self.dir / "run" / "last.safetensors").read_bytes()
        done = self.train("--steps", 30, "--lr", 1e30, "--resume", status=1)
        self.assertRegex(done.stderr, r"step \d+: the loss .* not finite.*00000\d\.jpg")
        self.assertTrue((self.dir / "run" / "last.safetensors").read_bytes() == good)

    def test_the_checks_before_the_first_step(self):
        for flags, config, expected in [
            ((), {"num_classes": 2}, "num_classes is 2"),
            ((), {"classes": ["berry", "grian"]}, 'did you mean "grain"'),
            ((), {"train_cfg": {"assigner": {"type": "MaxIoUAssigner"}}}, "use DynamicSoftLabelAssigner"),
            ((), {"schedul": {}}, 'did you mean "schedule"'),
            ((), {"optimizer": {"type": "Adam"}}, "AdamW or SGD"),
            ((), {"val_pipeline": CROP}, "(RandomCrop) is for training"),
            (("--memory-budget", "20M"), {}, "the least of any rung"),
            (("--device", "cuda:6"), {}, "cuda:6"),
            (("--model", "huge"), {}, "unknown model"),
        ]:
            with self.subTest(expected):
                self.assertIn(expected, self.train("--steps", 1, *flags, status=1, **config).stderr)
                self.assertFalse((self.dir / "run").exists())
        done = self.train("--steps", 1, pipeline=[{"type": "Resize", "scale_factor": 0.2}])
        self.assertRegex(done.stderr, r"(?s)padded to a multiple of 32.*under 8 pixels.*scale_factor of 4")

    @unless_for_threads
    def test_load_from_takes_a_backbone_or_other_classes_and_refuses_damage(self):
        self.train("--steps", 1, folder="first")
        weights = self.dir / "first" / "last.safetensors"
        header, data = read_weights(weights)
        backbone = {name[9:]: entry for name, entry in header.items() if name.startswith("backbone.")}
        done = self.train("--steps", 1, "--load-from", write_weights(self.dir / "backbone", backbone, data))
        self.assertIn("kept 173 of the backbone's 173 tensors, 0 of the neck's", done.stderr)
        done = self.train(
            "--steps", 1, "--load-from", weights, classes=["blossom", "berry", "grain", "clover", "pebble"]
        )
        self.assertIn("126 of the head's 132; its classes are others", done.stderr)

        def claiming(**metadata):
            return {**header, "__metadata__": header["__metadata__"] | metadata}, data

        for content, expected in [
            ((header, data[:-9]), "cut short"),
            (claiming(cocodet_version="4"), "newer cocodet"),
            (claiming(model="detr-r50"), '"detr-r50", a model that this cocodet lacks'),
            (claiming(model="rtmdet-ins-s"), "has another shape than in this model"),
            ((backbone, data), "not a whole"),
        ]:
            done = self.cocodet(
                "predict", write_weights(self.dir / "bad", *content), self.val, "-o", "out", status=1
            )
            self.assertIn(expected, done.stderr)
        self.assertIn("not a safetensors", self.train("--load-from", self.set, status=1).stderr)
        self.assertIn(
            "use --model rtmdet-ins-nano", self.train("--load-from", weights, "--model", "s", status=1).stderr
        )

    @unless_for_threads
    def test_weights_describe_how_to_run_them(self):
        normalize = {"type": "Normalize", "mean": [1, 2, 3], "std": [50, 60, 70]}
        for steps, expected in [
            (
                [
                    {"type": "RandomResize", "scale": [99, 70], "ratio_range": [0.5, 2], "keep_ratio": True},
                    CROP[0],
                ],
                {"scale": [99, 70]},
            ),
            (
                [{"type": "RandomCrop", "crop_size": [32, 32]}, {"type": "Resize", "scale": [64, 64]}],
                {"scale_factor": 2},
            ),
        ]:
            self.train("--steps", 1, pipeline=[*steps, normalize])
            metadata = read_weights(self.dir / "run" / "last.safetensors")[0]["__metadata__"]
            self.assertLessEqual(expected.items(), json.loads(metadata["test_pipeline"])[0].items())
        self.assertEqual(
            (metadata["model"], metadata["input_size"], metadata["cocodet_version"]),
            ("rtmdet-ins-nano", "[64,64]", "1"),
        )
        self.assertEqual(json.loads(metadata["classes"])[0], "berry")
        self.assertEqual(
            json.loads(metadata["normalization"]), {"mean": [1, 2, 3], "std": [50, 60, 70], "to_rgb": True}
        )

    def test_predict_and_eval_agree_and_take_any_input(self):
        self.train("--steps", 6)
        flags = ("--score-thr", 0, "--max-dets", 7)
        self.cocodet(
            "predict", "run/last.safetensors", self.val, "-o", "results.json", "--draw", "pictures", *flags
        )
        self.assertEqual(len(read_json(self.dir / "results.json")), 14)
        self.assertEqual(sorted(os.listdir(self.dir / "pictures")), ["000007.jpg", "000008.jpg"])
        direct = self.cocodet("eval", "run/last.safetensors", self.val, "--json", *flags)
        self.assertIn("an image has 8 instances, and the cap of 7", direct.stderr)
        self.assertEqual(json.loads(direct.stdout), self.report("eval", self.val, "results.json", *flags))
        for source, count in (("set/images", 8), ("set/images/000003.jpg", 1)):
            self.cocodet("predict", "run/last.safetensors", source, "-o", "results.json", *flags)
            self.assertEqual(len({each["file_name"] for each in read_json(self.dir / "results.json")}), count)
        done = self.cocodet("predict", "run/last.safetensors", self.val, "--draw", "set/images", status=1)
        self.assertIn("would replace", done.stderr)

    def test_validation_finds_its_images_with_those_of_training(self):
        images = (self.dir / "set" / "images").rename(self.dir / "elsewhere")
        self.train("--steps", 1, "--val", self.val, "--images", images)
        self.assertEqual(len(self.log(name="val.jsonl")), 1)

    @unless_for_threads
    def test_boxes_alone_train(self):
        data = read_json(self.set)
        data["annotations"] = [{**each, "segmentation": []} for each in data["annotations"]]
        self.set.write_text(json.dumps(data))
        done = self.train("--steps", 2, "--val", self.set)
        self.assertNotRegex(done.stdout + done.stderr, "mask AP -|  mask 0|segm")
        self.assertTrue(all(line["loss_mask"] == 0 and line["loss_bbox"] > 0 for line in self.log()))
        self.assertEqual(self.log(name="val.jsonl")[0]["segm"][0], -1)
        self.assertEqual(
            read_weights(self.dir / "run/last.safetensors")[0]["__metadata__"]["boxes_only"], "true"
        )

    @without_sanitizers
    def test_the_plan_is_kept_and_does_not_follow_the_instances(self):
        plans = []
        for instances in (10, 1000):
            self.set = self.synth(4, instances, "320x320", f"set{instances}")
            words = self.words(
                "--steps", 2, "--val", self.set.with_name("val.json"), pipeline=[], test={"max_per_img": 100}
            )
            found = self.report(*words, tool="cocodet")
            self.assertLessEqual(found["peak_rss_bytes"], found["planned_bytes"])
            plans.append(self.report("plan", *words[1:6], *words[8:], tool="cocodet"))
            self.assertEqual(plans[-1]["planned_bytes"], found["planned_bytes"])
        for part in ("activation_bytes", "workspace_bytes"):
            self.assertEqual(plans[0][part], plans[1][part])

    def test_a_gpu_can_be_planned_for_without_one(self):
        words = ("plan", self.set, "--model", "tiny", "--device", "cuda:3", "--json")
        full, half = (json.loads(self.cocodet(*words, *flags).stdout) for flags in ((), ("--amp",)))
        self.assertEqual((full["device"], half["precision"]), ("cuda:3", "bfloat16"))
        self.assertLess(half["activation_bytes"], 0.55 * full["activation_bytes"])
        self.assertIn("--device-memory", self.cocodet(*words, "--device-memory", "100M", status=1).stderr)

    @unless_for_threads
    def test_the_selftest_passes_on_the_cpu(self):
        self.assertIn("checks passed on cpu", self.cocodet("selftest", "--device", "cpu").stdout)
        self.assertEqual(self.report("devices", tool="cocodet")["devices"][0]["device"], "cpu")

    @unless_for_threads
    def test_large_images_are_tiled_under_a_cap_that_grows_with_them(self):
        self.train("--steps", 1)
        large = self.synth(1, 8, "300x200", "large")

        def predict(*flags, status=0):
            words = ("predict", "run/last.safetensors", large, "-o", "out.json", "--score-thr", 0, *flags)
            return self.cocodet(*words, status=status).stderr

        self.assertIn("at up to 320x224 with 977 detections", predict())
        self.assertIn(
            "in tiles of up to 128x128 with 30 detections", predict("--tile", 128, "--max-dets", 30)
        )
        scores = [each["score"] for each in read_json(self.dir / "out.json")]
        self.assertEqual((len(scores), scores), (30, sorted(scores, reverse=True)))
        self.assertIn("overlap by 42 at most", predict("--tile", 128, "--tile-overlap", 43, status=1))

    @without_sanitizers
    def test_the_plan_of_prediction_is_kept_and_does_not_follow_the_image(self):
        self.train("--steps", 1)
        plans = []
        for size in ("1100x300", "2200x900"):
            path = self.synth(1, 8, size, size)
            flags = ("--tile", 128, "--max-dets", 50, "--score-thr", 0, "--json")
            done = self.cocodet("predict", "run/last.safetensors", path, "-o", "out.json", *flags)
            plans.append(float(re.search(r"at most ([\d.]+) MiB", done.stderr)[1]))
            self.assertLess(json.loads(done.stdout)["peak_rss_bytes"], plans[-1] * 2**20)
        self.assertAlmostEqual(*plans, delta=2)

    @unless_for_threads
    def test_prediction_passes_over_a_damaged_image(self):
        self.train("--steps", 1)
        image = self.dir / "set" / "images" / "000002.jpg"
        content = image.read_bytes()
        image.write_bytes(content[:800] + b"\xff\xd9" * 20 + content[840:])
        words = ("predict", "run/last.safetensors", self.set, "-o", "out.json", "--score-thr", 0)
        self.assertRegex(self.cocodet(*words).stderr, r"000002.jpg.*has no detections")
        self.assertEqual({each["image_id"] for each in read_json(self.dir / "out.json")}, {1, 3, 4, 5, 6})
        self.assertIn("replace the file", self.cocodet(*words, "--strict", status=1).stderr)

    @unless_for_threads
    def test_fine_masks_add_to_the_stock_weights_and_stay_with_them(self):
        self.train("--steps", 1, folder="stock")
        flags = ("--steps", 2, "--val", self.val, "--load-from")
        self.assertIn(
            "132 of the head's 139", self.train(*flags, "stock/last.safetensors", mask_stride=4).stderr
        )
        self.assertIn("139 of the head's 139", self.train(*flags, "run/last.safetensors").stderr)
        header = read_weights(self.dir / "run" / "last.safetensors")[0]
        self.assertEqual(header["__metadata__"]["cocodet_version"], "2")
        self.cocodet("eval", "run/last.safetensors", self.val)
        self.assertIn("is not the config that", self.train("--resume", mask_stride=8, status=1).stderr)

    @unless_for_threads
    def test_prediction_follows_the_scale_of_a_mosaic_and_of_a_2x_pipeline(self):
        mosaic = {"type": "Mosaic", "img_scale": [64, 64]}
        for pipeline, scale in [
            ([mosaic, {"type": "Resize", "scale": [192, 192], "keep_ratio": True}, *CROP], [96, 96]),
            ([{"type": "Resize", "img_scale": [128, 64]}, {"type": "Collect", "keys": ["img"]}], [128, 64]),
        ]:
            self.train("--steps", 1, pipeline=pipeline)
            metadata = read_weights(self.dir / "run" / "last.safetensors")[0]["__metadata__"]
            self.assertEqual(json.loads(metadata["test_pipeline"])[0]["scale"], scale)
