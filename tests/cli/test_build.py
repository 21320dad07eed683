import collections
import json
import resource
import signal
import subprocess
import time

from harness import ROOT, ToolTest, files_of, read_json


class Build(ToolTest):
    def most_annotations(self, built):
        return max(collections.Counter(each["image_id"] for each in built["annotations"]).values())

    def test_merged_shards_are_the_whole_build(self):
        path = self.synth(3)
        baking = (
            "--config",
            self.write_json("flip.json", [{"type": "RandomFlip", "prob": 0.5}]),
            "--repeat",
            2,
        )
        for name, flags, shards in (("tiles", ("--max-instances", 2), 5), ("baked", baking, 4)):
            whole = self.report("build", path, "-o", f"whole-{name}", *flags)
            self.assertEqual(len(list((self.dir / f"whole-{name}/images").iterdir())), whole["images"])
            for shard in range(shards):
                self.assertEqual(self.call("merge", name, status=1).stdout, "")
                self.call("build", path, "-o", name, *flags, "--shard", f"{shard}/{shards}")
            self.assertEqual(self.report("merge", name), whole)
            merged = {
                k: v for k, v in files_of(self.dir / name).items() if not k.parts[0].startswith("shard")
            }
            self.assertEqual(merged, files_of(self.dir / f"whole-{name}"))

    def test_shards_that_do_not_belong_together_are_refused(self):
        words = ("build", self.synth(2), "-o", "out", "--force", "--max-instances")
        self.call(*words, 20, "--shard", "2/2", status=2)
        self.call(*words, 20, "--shard", "0/2")
        self.assertIn("run `build --shard 1/2`", self.call("merge", "out", status=1).stderr)
        self.call(*words, 21, "--shard", "1/2")
        self.assertIn("other images or options", self.call("merge", "out", status=1).stderr)
        self.call(*words, 20, "--shard", "1/2")
        next((self.dir / "out/shard-1-of-2/images").iterdir()).unlink()
        self.assertIn("images; build that shard again", self.call("merge", "out", status=1).stderr)
        records = self.dir / "out/shard-0-of-2/records"
        records.write_bytes(records.read_bytes()[:-9])
        self.assertIn("cut short", self.call("merge", "out", status=1).stderr)
        self.assertEqual(len(list((self.dir / "out").iterdir())), 2)

    def test_the_bounds_hold_and_other_fields_are_carried(self):
        path = self.synth()
        data = read_json(path)
        data["licenses"] = [{"id": 1, "name": "CC0"}]
        data["categories"][0]["supercategory"] = "fruit"
        for image in data["images"]:
            image["camera"] = {"serial": 2**63 - 1}
        for each in data["annotations"]:
            x, y, width, height = each["bbox"]
            each.update(attributes={"of": each["id"]}, keypoints=[x + width / 2, y + height / 2, 2])
        path.write_text(json.dumps(data))
        self.call("build", path, "-o", "out", "--max-instances", 9, "--tile", "150x120")
        built = read_json(self.dir / "out" / "annotations.json")
        self.assertLessEqual(self.most_annotations(built), 9)
        self.assertEqual((built["licenses"], built["categories"]), (data["licenses"], data["categories"]))
        self.assertEqual(built["cocoprep"], {"format_version": 1})
        for image in built["images"]:
            self.assertTrue(image["width"] <= 150 and image["height"] <= 120)
            self.assertEqual(image["camera"], {"serial": 2**63 - 1})
        whole = [each for each in built["annotations"] if each["whole"]]
        self.assertEqual({each["source_id"] for each in whole}, {each["id"] for each in data["annotations"]})
        for each in whole:
            self.assertEqual(each["attributes"], {"of": each["source_id"]})
            self.assertAlmostEqual(each["keypoints"][0], each["bbox"][0] + each["bbox"][2] / 2, 2)
        self.assertEqual(self.report("check", "out/annotations.json")["problems"], [])

    def test_the_output_is_the_same_on_any_number_of_threads(self):
        path = self.synth(images=12)
        for threads in (1, 8):
            self.call("build", path, "-o", threads, "--max-instances", 10, "--threads", threads)
        self.assertEqual(files_of(self.dir / "1"), files_of(self.dir / "8"))

    def test_images_that_need_no_cut_are_copied_and_stay_inside(self):
        path = self.synth(images=2)
        data = read_json(path)
        original = (path.parent / "images" / "000002.jpg").read_bytes()
        (self.dir / "000001.jpg").write_bytes(original)
        data["images"][1]["file_name"] = "../../000001.jpg"
        path.write_text(json.dumps(data))
        self.call("build", path, "-o", "deep/out", "--max-instances", 40)
        written = files_of(self.dir / "deep" / "out" / "images")
        self.assertEqual(sorted(map(str, written)), ["000001.jpg", "000001@1.jpg"])
        self.assertIn(original, written.values())

    def test_what_cannot_fit_is_listed(self):
        path = self.synth(images=1)
        data = read_json(path)
        data["annotations"].append({"id": "all", "image_id": 1, "category_id": 1, "bbox": [0, 0, 320, 240]})
        path.write_text(json.dumps(data))
        self.assertIn(
            "1 instances fit whole in no tile",
            self.call("build", path, "-o", "out", "--max-instances", 15).stderr,
        )
        (unfit,) = read_json(self.dir / "out" / "report.json")["unfit"]
        self.assertEqual(unfit["source_id"], "all")
        self.assertEqual(unfit["pieces"], len(read_json(self.dir / "out" / "annotations.json")["images"]))
        self.call("build", path, "-o", "strict", "--max-instances", 15, "--strict", status=1)
        self.assertFalse((self.dir / "strict").exists())

    def test_nothing_is_replaced_without_force_and_inputs_never_are(self):
        path = self.synth()
        words = ("build", path, "--max-instances", 20, "-o")
        self.call(*words, "out")
        (self.dir / "out" / "notes.txt").write_text("mine")
        before = files_of(self.dir)
        self.assertIn("--force", self.call(*words, "out", status=1).stderr)
        self.assertIn("would replace the input", self.call(*words, "set", "--force", status=1).stderr)
        self.call(*words, "out", "--force")
        self.assertEqual(files_of(self.dir), before)

    def test_an_interrupted_run_leaves_nothing_that_looks_finished(self):
        config = ROOT / "configs" / "crop-and-limit.json"
        words = ("build", self.synth(), "-o", self.dir / "out", "--config", config, "--repeat")
        for how in (signal.SIGINT, signal.SIGKILL):
            command = self.command(*words, 100000)
            with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
                while process.poll() is None and not any((self.dir / "out").glob("*/images/*.jpg")):
                    time.sleep(0.01)
                process.send_signal(how)
            self.assertEqual(process.returncode, 130 if how == signal.SIGINT else -how)
            left = [path.name for path in (self.dir / "out").glob("*")]
            self.assertEqual(left, [".cocoprep-partial"] if how == signal.SIGKILL else [])
        self.assertEqual(self.report(*words, 2)["images"], 8)
        self.assertFalse((self.dir / "out" / ".cocoprep-partial").exists())

    def test_a_full_disk_is_an_error(self):
        def limit():
            resource.setrlimit(resource.RLIMIT_FSIZE, (40000, 40000))

        done = self.call("build", self.synth(), "-o", "out", "--max-instances", 9, status=1, preexec_fn=limit)
        self.assertIn("cannot write", done.stderr)
        self.assertFalse((self.dir / "out").exists())

    def test_split_keeps_the_tiles_of_an_image_together(self):
        self.call("build", self.synth(images=10), "-o", "out", "--max-instances", 12)
        for folder in ("out", "elsewhere/parts"):
            self.call("split", "out/annotations.json", "-o", folder, "--val", 0.3)
            train, val = (read_json(self.dir / folder / name) for name in ("train.json", "val.json"))
            sources = [{image["source_image_id"] for image in part["images"]} for part in (train, val)]
            self.assertEqual((len(sources[0]), len(sources[1]), sources[0] & sources[1]), (7, 3, set()))
            together = sorted(train["annotations"] + val["annotations"], key=lambda each: each["id"])
            self.assertEqual(together, read_json(self.dir / "out" / "annotations.json")["annotations"])
            self.assertEqual(self.report("check", f"{folder}/val.json")["problems"], [])

    def test_a_mixed_and_turned_pipeline_is_baked_with_the_loaders_masks(self):
        path = self.synth(4, 12, "128x96")
        pipeline = [
            {"type": "Mosaic", "img_scale": [96, 96]},
            {"type": "CopyPaste"},
            {"type": "ShiftScaleRotate", "p": 0.5},
        ]
        config = self.write_json("config.json", pipeline)
        report = self.report(
            "build", path, "-o", "out", "--config", config, "--repeat", 3, "--max-instances", 40
        )
        checked = self.report("check", self.dir / "out" / "annotations.json", "--strict")
        self.assertEqual(checked["instances"] + checked["crowd"], report["annotations"])
        self.assertLessEqual(report["most_annotations"], 40)
        self.assertGreaterEqual(report["whole_instances"], 0.95 * report["counts"]["instances"])
