"""Runs that are given no config, or a time, and the report that each run leaves."""

import base64
import json
import shutil
from html.parser import HTMLParser

from checkpoints import read_weights, write_weights
from harness import CROP, TOOL_THREADS, ToolTest, needs_cocodet, read_json, read_log, unless_for_threads


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def all(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]


@needs_cocodet
@unless_for_threads
class Recipe(ToolTest):
    def setUp(self):
        super().setUp()
        self.set = self.synth(4, 6, "64x64")

    def train(self, *flags, folder="run", **options):
        words = ("train", self.set, "--model", "nano", "--work-dir", folder, *TOOL_THREADS, *flags)
        return self.call(*words, tool="cocodet", **options)

    def log(self, folder="run"):
        return read_log(self.dir / folder / "log.jsonl")

    def choices(self, sizes, box, count=100, images=4):
        """What `plan` says of images of these sizes, whose boxes are box(width of the image)."""
        data = {"images": [], "annotations": [], "categories": [{"id": 1, "name": "thing"}]}
        for width, height in sizes:
            name = f"{width}x{height}"
            if not (self.dir / name).exists():
                self.synth(images, 1, name, name)
            for image in read_json(self.dir / name / "train.json")["images"]:
                number = len(data["images"])
                data["images"].append({"id": number, "file_name": f"{name}/images/{image['file_name']}"})
                label = {"image_id": number, "category_id": 1}
                data["annotations"] += [
                    {**label, "id": 1000 * number + i, "bbox": [i % 30, i // 30, *box(width)]}
                    for i in range(count)
                ]
        return self.call("plan", self.write_json("made.json", data), "--model", "nano", tool="cocodet").stderr

    def test_the_choices_follow_the_data(self):
        usual = [(800, 600)]
        for sizes, box, count, expected in [
            (usual, lambda _: (11, 11), 900, "scale is 4.*crops of 256x256.*every way.*cap of 1200"),
            (usual, lambda _: (22, 22), 400, "scale is 2.*2500 steps.*momentum of 0.012.*tiles of 512"),
            (usual, lambda _: (50, 50), 2, "scale is 1\n.*crops of 640x608.*cap of 100 "),
            (usual, lambda _: (200, 400), 9, "scale is 0.25.*crops of 224x160.*sideways"),
            ([(300, 300), (900, 900)], lambda _: (22, 22), 50, "typically 22, so"),
            ([(300, 300), (900, 900)], lambda width: (width / 20,) * 2, 50, "45 once images are fitted"),
        ]:
            with self.subTest(expected):
                self.assertRegex(self.choices(sizes, box, count), f"(?s){expected}")

    def test_a_few_images_are_repeated_to_fill_batches(self):
        for images, repeat, steps in [
            (1, 4, 1),
            (5, 4, 5),
            (6, 2, 3),
            (8, None, 2),
            (33, 2, 17),
            (65, None, 17),
        ]:
            with self.subTest(images=images):
                self.set, folder = self.synth(images, 6, "64x64", f"set-{images}"), f"run-{images}"
                said = self.train("--steps", 1, folder=folder).stderr
                self.assertEqual(read_json(self.dir / folder / "recipe.json").get("repeat"), repeat)
                self.assertRegex(said, rf"\({steps} an epoch\) of 4 images")

    def test_the_saved_recipe_gives_the_same_run_and_is_never_overwritten(self):
        self.train("--steps", 3, "--batch-size", 2)
        first, recipe = self.log(), self.dir / "run" / "recipe.json"
        weights = (self.dir / "run" / "last.safetensors").read_bytes()
        recipe.write_text(edited := recipe.read_text() + "\n")
        self.assertNotIn("recipe:", self.train("--config", recipe).stderr)
        self.assertEqual(self.log(), first)
        self.assertTrue((self.dir / "run" / "last.safetensors").read_bytes() == weights)
        self.train("--steps", 1)
        self.assertEqual((self.dir / "run" / "earlier-2" / "recipe.json").read_text(), edited)

    def rewrite_resume_file(self, **metadata):
        header, data = read_weights(self.dir / "run" / "resume.safetensors")
        header["__metadata__"].update(metadata)
        write_weights(self.dir / "run" / "resume.safetensors", header, data)

    def test_a_resumed_run_keeps_its_own_recipe(self):
        config = self.write_json("other.json", {"pipeline": CROP})
        self.train("--lr", 0, "--steps", 4, "--config", config, folder="whole")
        self.train("--lr", 0, "--steps", 2, "--config", config)
        self.rewrite_resume_file(recipe=config.read_text())
        self.assertNotIn("warning", self.train("--steps", 4, "--resume").stderr)
        self.assertEqual(self.log(), self.log("whole"))

    def test_the_recipe_fills_in_a_config_that_has_no_pipeline(self):
        names = [category["name"] for category in read_json(self.set)["categories"]]
        self.train("--steps", 3, folder="alone")
        self.train("--steps", 3, "--config", self.write_json("c.json", {"classes": names}))
        self.assertEqual(self.log(), self.log("alone"))

        own = {
            "optimizer": {"type": "SGD"},
            "schedule": {"epochs": 2, "warmup": 0},
            "test": {"tile_size": 128},
        }
        self.train("--config", self.write_json("c.json", own), folder="mixed")
        recipe = read_json(self.dir / "mixed" / "recipe.json")
        self.assertEqual(recipe["pipeline"], read_json(self.dir / "alone" / "recipe.json")["pipeline"])
        self.assertEqual((recipe["schedule"]["freeze_norms_from"], recipe["test"]["tile_size"]), (0.25, 128))
        self.assertEqual((len(self.log("mixed")), self.log("mixed")[0]["lr"]), (2, 0.01))
        self.train("--config", "mixed/recipe.json", folder="again")
        self.assertEqual(self.log("again"), self.log("mixed"))
        self.train("--resume", "--config", "c.json", "--steps", 3, folder="mixed")

    def test_a_run_too_short_for_its_second_stage_still_uses_its_first(self):
        config = self.write_json("c.json", {"pipeline": CROP, "stage2": {"pipeline": [], "epochs": 20}})
        said = self.train("--config", config, "--steps", 4).stderr
        self.assertRegex(said, "(?s)too short for the epochs of stage2.*step 4: switching")

    def test_a_timed_run_ends_by_its_time_or_its_steps_and_counts_time_across_resumes(self):
        self.train("--minutes", 0.001)
        self.assertEqual(read_json(self.dir / "run" / "recipe.json")["schedule"]["minutes"], 0.001)
        first = len(self.log())
        self.train("--resume")
        self.assertEqual(len(self.log()), first)
        self.train("--resume", "--minutes", 600, "--steps", first + 2)
        self.assertEqual(len(self.log()), first + 2)
        self.rewrite_resume_file(seconds="36001", steps="900", most_steps="0")
        self.train("--resume")
        self.assertEqual(len(self.log()), first + 3)

    def test_a_timed_run_reaches_its_second_stage(self):
        config = self.write_json("c.json", {"pipeline": CROP, "stage2": {"pipeline": [], "epochs": 2}})
        done = self.train("--config", config, "--minutes", 600, "--steps", 7)
        self.assertIn("step 6: switching to the stage2", done.stderr)
        self.assertEqual([line["epoch"] for line in self.log()], list(range(1, 8)))

    def test_the_report_stands_alone_and_shows_names_as_text(self):
        names = ["<script>alert(1)</script>", "\"'&amp; é", "<img src=x onerror=alert(1)>.jpg"]
        data = read_json(self.set)
        data["categories"][0]["name"], data["categories"][1]["name"] = names[:2]
        images = self.set.parent / "images"
        shutil.move(images / data["images"][0]["file_name"], images / names[2])
        data["images"][0]["file_name"] = names[2]
        self.set.write_text(json.dumps(data))
        for flags, charts in (((), 3), (("--val", self.set), 5)):
            self.train("--steps", 3, *flags, folder="<b>run")
            page = Page(self.dir / "<b>run" / "report.html")
            for name in (*names, "<b>run", "after 3 of 3 steps"):
                self.assertIn(name, page.text)
            self.assertEqual(page.all("script") + page.all("b") + page.all("img") + page.all("link"), [])
            kinds = [each.get("class") for each in page.all("svg")]
            self.assertEqual([kinds.count(kind) for kind in (None, "matrix", "picture")], [charts, 1, 12])
            self.assertEqual(len(page.all("polyline")[0]["points"].split()), 3)
        kind, code = page.all("image")[0]["href"].split(",")
        (self.dir / "shown.jpg").write_bytes(base64.b64decode(code, validate=True))
        self.assertEqual((kind, self.report("check", "shown.jpg")["images"]), ("data:image/jpeg;base64", 1))
