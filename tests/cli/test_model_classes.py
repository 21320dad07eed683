"""Classes keep their identity through training, prediction and evaluation."""

import json

from checkpoints import read_weights
from harness import CROP, ToolTest, needs_cocodet, read_json, unless_for_threads


@needs_cocodet
@unless_for_threads
class Classes(ToolTest):
    def setUp(self):
        super().setUp()
        self.set = self.synth(2, 20, "96x64")
        self.data = read_json(self.set)

    def train(self, path, *flags, status=0, **config):
        config = self.write_json("c.json", {"pipeline": CROP, **config})
        words = ("train", path, "--model", "nano", "--config", config, "--steps", 1, "--work-dir", "run")
        return self.cocodet(*words, *flags, status=status).stderr

    def predict(self, path):
        words = (
            "predict",
            "run/last.safetensors",
            path,
            "--score-thr",
            0,
            "--max-dets",
            1000,
            "-o",
            "out.json",
        )
        said = self.cocodet(*words).stderr
        return {
            (each["category_id"], each.get("category_name")) for each in read_json(self.dir / "out.json")
        }, said

    def variant(self, name, categories, id_of):
        """`id_of` gives an annotation's new category, or None to leave it out."""
        annotations = [{**each, "category_id": id_of(each)} for each in self.data["annotations"]]
        return self.write_json(
            f"set/{name}.json",
            {
                "images": self.data["images"],
                "categories": [{"id": number, "name": name} for number, name in categories.items()],
                "annotations": [each for each in annotations if each["category_id"] is not None],
            },
        )

    def test_a_subset_is_trained_and_scored_as_if_the_rest_were_not_there(self):
        names = {each["id"]: each["name"] for each in self.data["categories"][1:3]}
        alone = self.variant(
            "alone", names, lambda each: each["category_id"] if each["category_id"] in names else None
        )
        self.train(alone)
        expected = read_weights(self.dir / "run" / "last.safetensors")[1]
        self.assertRegex(self.train(alone, "--val", self.set, status=1), "is not among .* had 2,")

        (self.dir / "classes.txt").write_text("".join(f" {name} \r\n" for name in names.values()))
        said = self.train(self.set, "--classes", "classes.txt", "--val", self.set)
        self.assertRegex(said, r"(?s)warning: .*\d+ annotations are left out.*are not scored")
        header, data = read_weights(self.dir / "run" / "last.safetensors")
        self.assertEqual(json.loads(header["__metadata__"]["classes"]), list(names.values()))
        self.assertTrue(data == expected)
        flags = ("--score-thr", 0, "--max-dets", 1000, "--json")
        scores = [
            json.loads(self.cocodet("eval", "run/last.safetensors", path, *flags).stdout)
            for path in (self.set, alone)
        ]
        scores[0]["classes"] = [each for each in scores[0]["classes"] if each["name"] in names.values()]
        self.assertEqual(*scores)
        self.assertGreater(scores[0]["bbox"][8], 0)

    def test_a_placeholder_never_takes_the_id_of_the_class_that_shares_its_name(self):
        path = self.variant("roboflow", {0: "cell", 1: "cell"}, lambda _: 1)
        for config in ({}, {"classes": ["cell"]}):
            self.train(path, "--val", path, **config)
            self.assertEqual({number for number, _ in self.predict(path)[0]}, {1})
            self.assertEqual({number for number, _ in self.predict("set/images")[0]} - {0}, {1})

    def test_ids_follow_names_and_a_class_that_the_input_lacks_takes_no_other_id(self):
        self.train(self.variant("two", {1: "cat", 2: "dog"}, lambda each: 1 + each["id"] % 2))
        self.assertEqual(self.predict("set/images")[0], {(1, "cat"), (2, "dog")})
        found, said = self.predict(self.variant("other", {1: " dog ", 7: "hen"}, lambda _: 1))
        self.assertEqual(found, {(1, None), (8, "cat")})
        self.assertIn('"cat" is 8', said)

    def test_labels_that_name_no_class_suit_a_model_of_one_class_and_the_other_way_round(self):
        cell, unnamed, hen = (
            self.variant(name, {1: name}, lambda _: 1) for name in ("cell", "object", "hen")
        )
        both = self.variant("both", {1: "cell", 2: "object"}, lambda each: 1 + each["id"] % 2)

        def score(path, status=0):
            flags = ("--score-thr", 0, "--max-dets", 1000, "--json")
            said = self.cocodet("eval", "run/last.safetensors", path, *flags, status=status)
            return said.stderr if status else json.loads(said.stdout)["bbox"]

        self.train(unnamed, "--val", cell)
        self.assertEqual(score(cell), score(unnamed))
        self.train(cell, "--val", unnamed)
        self.assertEqual(score(cell), score(unnamed))
        self.assertGreater(score(unnamed)[8], 0)
        self.assertRegex(score(hen, status=1), '"hen" is not among .* had 1, such as "cell"')
        self.assertIn('"object" is not among', score(both, status=1))

    def test_instances_that_keep_getting_no_positive_are_reported(self):
        self.assertNotIn("no positive", self.train(self.set, "--steps", 3, pipeline=[]))
        self.data["annotations"] = [
            {"id": i, "image_id": 1, "category_id": 1, "bbox": [10 + i % 20 / 4, 10 + i // 20 / 4, 20, 20]}
            for i in range(400)
        ]
        said = self.train(self.write_json("set/pile.json", self.data), pipeline=[])
        self.assertRegex(said, r"warning: 9\d% of the instances .* no positive")
