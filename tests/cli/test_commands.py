import json
import os
import pty
import re
import statistics
import subprocess

from harness import ROOT, ToolTest, read_json, without_sanitizers

CONFIG = ROOT / "configs" / "crop-and-limit.json"


class Calls(ToolTest):
    def test_every_command_has_help_with_an_example(self):
        commands = re.findall(r"^  (\w+)  ", self.call("--help").stdout, re.M)
        self.assertEqual(len(commands), len(set(commands)))
        self.assertLessEqual(
            {"check", "stats", "preview", "dump", "bench", "synth", "split", "build"}, set(commands)
        )
        for command in commands:
            self.assertIn(f"Example:\n  cocoprep {command} ", self.call(command, "--help").stdout)

    def test_wrong_calls_exit_2_and_say_what_is_meant(self):
        for words, expected in [
            ("chek", "did you mean 'check'"),
            ("check", "missing ANN"),
            ("check a b", "one argument too many"),
            ("bench a --thread 2", "did you mean --threads"),
            ("bench a --memory-budget lots", "512M"),
            ("bench a --batch-size 0", "from 1"),
            ("bench a --mask-format sparse", "packed|dense"),
            ("build a -o b", "--max-instances"),
            ("build a --max-instances 3", "missing --output"),
            ("transforms Flip", "RandomFlip"),
        ]:
            with self.subTest(words):
                self.assertIn(expected, self.call(*words.split(), status=2).stderr)

    def test_a_failure_is_still_one_json_object(self):
        self.assertIn("nowhere.json", self.report("stats", "nowhere.json", status=1)["error"])

    def test_the_reference_page_lists_the_declared_transforms(self):
        page = (ROOT / "docs" / "transforms.md").read_text()
        self.assertIn(self.call("transforms", "--markdown").stdout.strip(), page)
        self.assertEqual(
            self.report("transforms")["LimitInstances"]["arguments"]["dropped"]["default"], "ignore"
        )

    def test_progress_shows_on_a_terminal_only(self):
        words = ("bench", self.synth(), "--samples", 10**9)
        leader, follower = pty.openpty()
        with subprocess.Popen(self.command(*words), stdout=subprocess.DEVNULL, stderr=follower) as process:
            os.close(follower)
            shown = os.read(leader, 200)
            process.terminate()
        os.close(leader)
        self.assertRegex(shown, rb"\r(warming up|streaming|checking images|reading) \[")
        self.assertEqual(self.call(*words[:-1], 300).stderr, "")


class Check(ToolTest):
    def test_bad_records_are_named_and_the_rest_loads(self):
        path = self.synth(instances=5)
        data = read_json(path)
        data["annotations"][0]["category_id"] = 77
        data["annotations"][1]["segmentation"] = [[1, 2, "x", 4, 5, 6]]
        data["annotations"][2] = None
        data["annotations"][3]["image_id"] = "\x1b[2J"
        (path.parent / "images" / "000002.jpg").write_bytes(b"II*\0")
        (path.parent / "images" / "000003.jpg").unlink()
        path.write_text(json.dumps(data))
        done = self.call("check", path, "--json")
        found = json.loads(done.stdout)
        self.assertEqual((found["images"], found["instances"], len(found["problems"])), (2, 7, 6))
        for words in (
            "annotation 1 has category 77",
            "annotation 2:",
            "annotations[2]",
            "TIFF",
            "000003.jpg",
        ):
            self.assertIn(words, done.stderr)
        self.assertNotIn("\x1b", done.stderr)
        self.call("check", path, "--strict", status=1)
        self.assertEqual(self.report("check", path, "--no-images")["images"], 4)

    def test_damage_inside_an_image_is_found(self):
        path = self.synth()
        image = path.parent / "images" / "000001.jpg"
        image.write_bytes(image.read_bytes()[:4000] + b"\xff\xd9")
        self.assertEqual(self.report("check", path)["images"], 3)
        self.assertEqual(self.report("build", path, "-o", "out", "--max-instances", 99)["images"], 3)

    def test_broken_json_has_its_line_and_column(self):
        (self.dir / "a.json").write_text('{"images": [\n  {"id": 1 "file_name": "a"}]}')
        self.assertIn("a.json: line 2, column 12", self.call("check", "a.json", status=1).stderr)

    def test_a_folder_of_images_is_a_dataset(self):
        found = self.report("check", self.synth().parent / "images")
        self.assertEqual((found["images"], found["instances"]), (5, 0))

    def test_stats_count_what_a_limit_drops(self):
        found = self.report("stats", self.synth(), "--max-instances", 25)
        self.assertEqual(found["limits"], [{"max_instances": 25, "images_over": 4, "dropped": 60}])
        self.assertEqual(sum(each["instances"] for each in found["classes"]), 160)
        self.assertEqual(found["histogram"], [{"from": 40, "to": 40, "images": 4}])

    def test_stats_give_the_sizes_of_each_class(self):
        path = self.synth()
        labels = read_json(path)["annotations"]
        for each in self.report("stats", path)["classes"]:
            boxes = [label["bbox"] for label in labels if label["category_id"] == each["id"]]
            sizes = [(width * height) ** 0.5 for _, _, width, height in boxes]
            self.assertAlmostEqual(each["object_size"]["median"], statistics.median(sizes), delta=0.02)
            self.assertAlmostEqual(each["object_size"]["max"], max(sizes), delta=0.02)


class Eval(ToolTest):
    def test_faulty_results_are_named_and_the_rest_is_scored(self):
        path = self.synth(instances=5)
        results = [{**each, "score": 1} for each in read_json(path)["annotations"]]
        self.assertAlmostEqual(self.report("eval", path, self.write_json("all.json", results))["segm"][0], 1)
        results[0]["image_id"], results[1]["score"], results[2]["bbox"] = 99, None, [1, None, 3, 4]
        done = self.call("eval", path, self.write_json("some.json", results), "--json")
        self.assertTrue(0.8 < json.loads(done.stdout)["segm"][0] < 1)
        for words in ("results[0] is skipped", "results[1] is skipped", "results[2] takes the box"):
            self.assertIn(words, done.stderr)
        self.assertIn("looks like a dataset", self.call("eval", path, path, status=1).stderr)


class Loading(ToolTest):
    def test_portable_kernels_give_the_same_batch(self):
        words = ("dump", self.synth(), "--config", CONFIG, "--mask-stride", 4, "--skip", 3, "-o")
        self.call(*words, "simd")
        self.call(*words, "portable", env={**os.environ, "COCOPREP_NO_SIMD": "1"})
        self.assertEqual((self.dir / "simd").read_bytes(), (self.dir / "portable").read_bytes())

    @without_sanitizers
    def test_the_plan_is_kept_and_an_impossible_budget_refused(self):
        words = (
            "bench",
            self.synth(12, 1000, "1280x720"),
            "--config",
            CONFIG,
            "--samples",
            100,
            "--memory-budget",
        )
        found = self.report(*words, "32M", "--mask-stride", 4)
        self.assertLessEqual(found["peak_rss_bytes"], found["planned_bytes"])
        self.assertLessEqual(found["planned_bytes"], 32 << 20)
        refusal = self.call(*words, "32M", "--mask-format", "dense", status=1).stderr
        self.assertRegex(refusal, r"needs at least [\d.]+ MiB.*packed masks")
