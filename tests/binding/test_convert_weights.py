"""Classes keep their identity through the converters. Row N of these made-up classifiers holds N."""

import json

import numpy as np

from binding.common import Converting
from cocoprep.convert import mmconfig, pth
from cocoprep.convert.files import read_safetensors, write_safetensors
from harness import SHARED, needs_cocodet, needs_shared, read_json

BIAS = "bbox_head.rtm_cls.0.bias"
SHUFFLED = [(7, "pear"), (2, "fig"), (9, "other"), (5, "apple")]
ROBOFLOW = [(0, "cell"), (1, "cell"), (2, "dust")]


def made_up_tensors(count):
    rows = np.arange(count, dtype=np.float32)
    tensors = {"backbone.stem.2.conv.weight": np.zeros(16, np.float32), "bbox_head.rtm_kernel.0.weight": rows}
    for level in range(3):
        tensors[f"bbox_head.rtm_cls.{level}.weight"] = rows.reshape(-1, 1, 1, 1)
        tensors[f"bbox_head.rtm_cls.{level}.bias"] = rows
    return tensors


class Weights(Converting):
    def annotations(self, categories):
        """Category 0 is unused, as Roboflow's is."""
        content = {
            "categories": [{"id": number, "name": name} for number, name in categories],
            "annotations": [{"category_id": number} for number, _ in categories if number],
        }
        return self.write_json("train.json", content)

    def save_ours(self, classes, **more):
        values = {"classes": [name for _, name in classes], "class_ids": [str(n) for n, _ in classes], **more}
        with (self.dir / "ours.safetensors").open("wb") as file:
            write_safetensors(
                file, made_up_tensors(len(classes)), {k: json.dumps(v) for k, v in values.items()}
            )

    def save_theirs(self, names, count=None, **meta):
        content = {
            "meta": {"dataset_meta": {"classes": names}, **meta},
            "state_dict": made_up_tensors(count or len(names)),
        }
        with (self.dir / "theirs.pth").open("wb") as file:
            pth.write(file, content)

    def exported(self, *flags):
        """Each label's name, and the row that it came from."""
        self.notes = self.convert("export-weights", "ours.safetensors", "-o", "theirs.pth", *flags).stderr
        checkpoint = pth.read(self.dir / "theirs.pth", ("state_dict",))
        self.config = mmconfig.read(self.dir / "theirs.py")
        names = checkpoint["meta"]["dataset_meta"]["classes"]
        self.assertEqual(self.config["test_dataloader"]["dataset"]["metainfo"]["classes"], names)
        return list(zip(names, checkpoint["state_dict"][BIAS].tolist()))

    def imported(self, *flags):
        """Each row's id and name."""
        self.notes = self.convert("import-weights", "theirs.pth", "-o", "back.safetensors", *flags).stderr
        self.metadata = read_safetensors(self.dir / "back.safetensors")[1]
        return list(
            zip(map(int, json.loads(self.metadata["class_ids"])), json.loads(self.metadata["classes"]))
        )

    def test_an_export_follows_the_files_order(self):
        classes, expected = [(2, "fig"), (5, "apple"), (7, "pear")], [("pear", 2), ("fig", 0), ("apple", 1)]
        self.save_ours(classes, categories=[{"id": number, "name": name} for number, name in SHUFFLED])
        self.assertEqual(self.exported(), expected)
        self.save_ours(classes)
        self.assertEqual(self.exported("--annotations", self.annotations(SHUFFLED)), expected)

    @needs_cocodet
    def test_a_run_records_the_files_categories_whatever_classes_it_chose(self):
        categories = [(0, "cell"), (4, "dust "), (3, "other"), (1, "cell")]
        content = read_json(self.synth(4, 2, "64x64"))
        content["categories"] = [{"id": number, "name": name} for number, name in categories]
        for number, annotation in enumerate(content["annotations"]):
            annotation["category_id"] = (1, 3, 4)[number % 3]
        config = self.write_json("config.json", {"pipeline": [], "classes": ["cell", "dust"]})
        words = ("train", self.write_json("set/train.json", content), "--config", config, "--work-dir", "run")
        self.call(*words, "--model", "nano", "--steps", 2, tool="cocodet")
        (self.dir / "run/last.safetensors").rename(self.dir / "ours.safetensors")
        cell, dust = read_safetensors(self.dir / "ours.safetensors")[0][BIAS].tolist()
        self.assertNotEqual(cell, dust)
        self.assertEqual(self.exported(), [("cell", -30), ("dust ", dust), ("cell", cell)])

    def test_without_the_order_an_export_is_by_ascending_id_and_says_so(self):
        self.save_ours([(10, "pear"), (2, "fig")])
        self.assertEqual(self.exported(), [("fig", 1), ("pear", 0)])
        self.assertIn("pass --annotations", self.notes)
        self.assertTrue(self.config["test_evaluator"]["sort_categories"])

    def test_an_export_spells_names_as_the_file_does(self):
        self.save_ours([(1, "fig"), (2, "pear")])
        flags = ("--annotations", self.annotations([(2, " pear"), (1, "fig ")]))
        self.assertEqual(self.exported(*flags), [(" pear", 1), ("fig ", 0)])

    def test_roboflows_placeholder_gets_a_label_that_is_never_predicted(self):
        flags = ("--annotations", self.annotations(ROBOFLOW))
        for given_id in (1, 0):
            self.save_ours([(given_id, "cell"), (2, "dust")])
            self.assertEqual(self.exported(*flags), [("cell", -30), ("cell", 0), ("dust", 1)])
        self.save_ours(ROBOFLOW)
        self.assertEqual(self.exported(*flags), [("cell", 0), ("cell", 1), ("dust", 2)])

    def test_an_import_follows_the_files_order_and_ids(self):
        expected = [(7, "pear"), (2, "fig"), (5, "apple"), (10, "absent")]
        names = ("absent", "apple", "fig", "pear")
        self.save_theirs(names)
        self.assertEqual(self.imported(), list(enumerate(names, 1)))
        self.assertIn("pass --annotations", self.notes)
        self.assertEqual(self.imported("--annotations", self.annotations(SHUFFLED)), expected)
        self.save_theirs(
            names, cfg="train_dataloader = dict(dataset=dict(type='CocoDataset', ann_file='train.json'))"
        )
        self.assertEqual(self.imported(), expected)

    @needs_shared
    def test_cocos_names_get_cocos_ids(self):
        coco = [(each["id"], each["name"]) for each in read_json(SHARED / "data/coco/val.json")["categories"]]
        self.save_theirs([name for _, name in coco])
        self.assertEqual(self.imported(), coco)
        self.save_theirs([name.replace(" ", "_") for _, name in coco])
        self.assertEqual(self.imported(), coco)

    def test_an_import_tells_roboflows_placeholder_from_its_namesake(self):
        flags = ("--annotations", self.annotations(ROBOFLOW))
        self.save_theirs(("cell", "dust"), 3)
        self.assertEqual(self.imported(*flags), ROBOFLOW)
        self.save_theirs(("cell", "dust"), 2)
        self.assertEqual(self.imported(*flags), ROBOFLOW[1:])

    def test_a_round_trip_keeps_ids_normalisation_and_scale(self):
        normalization = {"mean": [1, 2, 3], "std": [4, 5, 6], "to_rgb": True}
        steps = [{"type": "Resize", "scale": [96, 64], "keep_ratio": True}]
        self.save_ours([(2, "fig"), (7, "pear")], normalization=normalization, test_pipeline=[[], *steps])
        self.exported()
        self.assertEqual(self.imported(), [(2, "fig"), (7, "pear")])
        self.assertEqual(json.loads(self.metadata["normalization"]), normalization)
        self.assertEqual(json.loads(self.metadata["test_pipeline"]), steps)

    def test_the_config_stands_alone_and_holds_only_mmdetections_settings(self):
        self.save_ours([(1, "fig")], test={"max_per_img": 300, "a_later_setting": 0.4})
        self.exported()
        self.assertNotIn("_base_", (self.dir / "theirs.py").read_text())
        self.assertRegex(self.notes, "(?s)counts 100 detections.*MMDetection has no a_later_setting")
        self.assertNotIn("a_later_setting", self.config["model"]["test_cfg"])
        self.assertEqual(self.config["model"]["test_cfg"]["max_per_img"], 300)

    def test_no_input_or_original_is_replaced(self):
        self.save_ours([(2, "fig")], input_size=[64, 64])
        self.save_theirs(("fig",))
        self.annotations(SHUFFLED)
        (self.dir / "ours.pth").write_bytes((self.dir / "theirs.pth").read_bytes())
        (self.dir / "link.py").symlink_to("ours.safetensors")
        before = {path: path.read_bytes() for path in self.dir.iterdir()}
        for words, expected in [
            ("export-weights ours.safetensors -o link.pth", "is the input"),
            ("export-weights ours.safetensors -o both.py", "where the config goes"),
            ("export-weights ours.safetensors", "ours.pth is there already"),
            ("import-weights ours.pth", "ours.safetensors is there already"),
            ("import-weights theirs.pth --annotations train.json -o train.json", "is the input"),
            ("import-weights ours.safetensors -o new.safetensors", "export-weights converts it"),
            ("export-weights theirs.pth -o new.pth", "import-weights converts it"),
        ]:
            self.assertIn(expected, self.convert(*words.split(), status=1).stderr)
        self.assertEqual({path: path.read_bytes() for path in self.dir.iterdir()}, before)
