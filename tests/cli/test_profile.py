import json

from harness import CROP, ToolTest, needs_cocodet, read_log


@needs_cocodet
class Profile(ToolTest):
    def cocodet(self, *words):
        return self.call(*words, "--device", "cpu", "--threads", 1, tool="cocodet").stdout

    def train(self, folder, *flags):
        recipe = ("--model", "nano", "--config", self.config, "--batch-size", 2, "--steps", 3)
        return json.loads(self.cocodet("train", self.set, *recipe, "--work-dir", folder, "--json", *flags))

    def test_every_operation_is_timed_and_nothing_else_changes(self):
        self.set = self.synth(4, 8, "96x64")
        self.config = self.write_json("config.json", {"pipeline": CROP})
        self.assertNotIn("training_profile", self.train("plain"))
        report = self.train("run", "--profile")
        self.assertEqual(read_log(self.dir / "run/log.jsonl"), read_log(self.dir / "plain/log.jsonl"))
        self.check_training(report["training_profile"])

        weights = self.dir / "run/last.safetensors"
        self.assertRegex(
            self.cocodet("predict", weights, self.set, "--profile"),
            r"(?s)prediction: [0-9.]+ ms a batch.*conv\+batch_norm +forward .*(float32|bfloat16); workspace",
        )
        profile = json.loads(self.cocodet("eval", weights, self.set, "--profile", "--json"))
        self.assertIn("rtmdet_detect", {t["operation"] for t in profile["prediction_profile"]["operations"]})

    def check_training(self, profile):
        self.assertEqual(profile["batches"], 2)  # the first warms up
        calls = {(t["operation"], t["pass"]): t["calls"] for t in profile["operations"]}
        for timed, count in (
            (("conv", "backward"), 91),
            (("batch_norm", "forward"), 80),
            (("optimizer", ""), 1),
        ):
            self.assertEqual(calls[timed], 2 * count)

        lines = (self.dir / "run/log.jsonl").read_text().splitlines()
        steps = sum(json.loads(line)["seconds"] for line in lines[1:])
        self.assertLess(0, profile["seconds"])
        self.assertLess(profile["seconds"], steps)
        self.assertAlmostEqual(sum(t["seconds"] for t in profile["operations"]), profile["seconds"])

        times = [t["seconds"] for t in profile["layers"]]
        self.assertEqual(times, sorted(times, reverse=True))
        layers = {(t["layer"], t["pass"]): t for t in profile["layers"] if t["operation"] == "conv"}
        stem = layers["backbone.stem.0.conv", "forward"]
        self.assertEqual((stem["shape"], stem["algorithm"]), ("2x3x64x64 -> 2x8x32x32", "3x3 direct"))
        self.assertGreater(stem["workspace_bytes"], 0)
