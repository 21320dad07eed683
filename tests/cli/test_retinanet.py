"""RetinaNet, with all that a run of any family has."""

import csv
import json

from checkpoints import read_weights
from cli.families import FamilyTest, needs_ranks
from harness import TOOL_THREADS, needs_cocodet, read_json, read_log, without_sanitizers

SMALL = {"base_channels": 8, "neck_channels": 16, "feat_channels": 16, "stacked_convs": 1}
MODELS = ("retinanet-r18", "retinanet-bifpn-r18")


@needs_cocodet
class RetinaNet(FamilyTest):
    usual_model = MODELS[0]

    def small_settings(self, model):
        return SMALL

    def test_a_resumed_run_reaches_the_same_weights(self):
        for model in MODELS:
            self.check_resuming(model)
        line = self.first_line("whole")
        self.assertNotIn("loss_mask", line)
        self.assertAlmostEqual(line["loss"], line["loss_cls"] + line["loss_bbox"], places=5)

    @without_sanitizers
    def test_recomputing_changes_no_bit(self):
        self.set = self.synth(4, 8, "384x384", "large")
        self.check_recomputing(MODELS[0], {"norm_eval": True})
        self.check_recomputing(MODELS[1], {})

    def test_the_plan_does_not_follow_the_instances(self):
        self.check_flat_plan(MODELS[0])

    @needs_ranks
    def test_two_ranks_update_the_weights_as_one_process_does(self):
        self.check_two_ranks(MODELS[1])

    def test_ignore_regions_give_no_negatives(self):
        """Scores start at 1%, and with these settings the class loss is then that of the negatives alone."""
        losses = []
        for width in (0, 48, 96):
            self.set = self.with_crowds(width)
            self.train("run", "--steps", 1, pipeline=[], settings={"focal_alpha": 0, "focal_gamma": 0})
            losses.append(self.first_line("run")["loss_cls"])
        self.assertAlmostEqual(losses[1] / losses[0], 0.5, delta=0.1)
        self.assertLess(losses[2] / losses[0], 0.1)  # the positives' other classes remain

    def test_the_recipe_fits_the_anchors_and_the_weights_keep_them(self):
        config = self.write_json("small.json", {"model": SMALL})
        words = ("train", self.set, "--steps", 1, "--batch-size", 1, *TOOL_THREADS)
        self.call(*words, "--model", MODELS[0], "--config", config, "--work-dir", "run", tool="cocodet")
        recipe = read_json(self.dir / "run" / "recipe.json")
        self.assertNotIn("mask_loss", recipe)
        self.assertIn(recipe["model"]["octave_base_scale"], (2, 3, 4))
        self.train("own", "--steps", 1, settings={"octave_base_scale": 7})
        self.call(*words, "--load-from", "own/last.safetensors", "--work-dir", "next", tool="cocodet")
        metadata = read_weights(self.dir / "next" / "last.safetensors")[0]["__metadata__"]
        self.assertEqual(json.loads(metadata["model_settings"]), SMALL | {"octave_base_scale": 7})

    def test_tiles_and_outputs_have_boxes_without_masks(self):
        self.train("run", "--steps", 1, "--val", self.set)
        self.assertLess(read_log(self.dir / "run" / "val.jsonl")[0]["segm"][0], 0)
        outputs = ("-o", "out.json", "--counts", "counts.csv", "--table", "table.csv", "--draw", "pictures")
        outputs += ("--geojson", "geojson", "--rois", "rois", "--yolo", "yolo", "--dota", "dota")
        flags = ("--tile", 64, "--score-thr", 0.001, "--max-dets", 7, *TOOL_THREADS)
        report = self.report("predict", "run/last.safetensors", self.set, *outputs, *flags, tool="cocodet")
        self.assertEqual(len(read_json(self.dir / "out.json")), 4 * 7)
        self.assertNotIn("segmentation", read_json(self.dir / "out.json")[0])
        with open(self.dir / "table.csv", encoding="utf-8-sig") as file:
            self.assertEqual(len(list(csv.DictReader(file))), report["objects"])
        self.assertGreater(report["objects"], 0)

    def test_another_detector_passes_over_the_model_section(self):
        said = self.train("run", "--steps", 1, "--model", "nano", settings={"pretrained": True}).stderr
        self.assertIn("is for retinanet-r18, so rtmdet-ins-nano passes over it", said)
        self.assertIn("starts from scratch", said)

    def test_wrong_settings_are_refused_with_their_cause(self):
        self.check_refusals(
            ({"settings": {"strides": [8, 16, 32, 64]}}, "give levels of [8, 16, 32, 64, 128]"),
            ({"settings": {"strides": [8, 16, 32, 64, 128], "start_level": 0}}, "[4, 8, 16, 32, 64]"),
            ({"settings": {"start_level": 0}, "model": MODELS[1]}, "start_level must be 1"),
            ({"settings": {"num_outs": 2}}, "num_outs must be at least"),
            ({"settings": {"bifpn_layers": 8}}, 'unknown argument "bifpn_layers"'),
            ({"settings": {"stacked_conv": 2}}, 'did you mean "stacked_convs"'),
            ({"settings": {"neg_iou_thr": 0.6}}, "above pos_iou_thr"),
            ({"settings": {"scales_per_octave": 20}}, "anchors a cell"),
            ({"settings": {"pretrained": "torchvision://resnet50"}}, "--load-from"),
            ({"model": "retinanet-r19"}, "retinanet-r18, -r34"),
            ({"assigner": {"topk": 5}}, "use MaxIoUAssigner"),
        )
