"""Mask R-CNN, its cascades and Oriented R-CNN, with all that a run of any family has."""

import csv

from cli.families import FamilyTest, needs_ranks
from cli.test_data_options import write_png
from harness import TOOL_THREADS, needs_cocodet, read_json, read_log, without_sanitizers

MASK_RCNN, CASCADE, HTC, ORIENTED = (
    f"{family}-r18" for family in ("mask-rcnn", "cascade-mask-rcnn", "htc", "oriented-rcnn")
)
WIDTHS = {"base_channels": 8, "neck_channels": 8, "rpn_channels": 8, "fc_channels": 16}
MASK_WIDTHS = {"mask_channels": 8, "mask_convs": 1}
FEW_ROIS = {"roi_samples": 32, "train_proposals": 50, "test_proposals": 30, "scales": 4}


@needs_cocodet
class TwoStage(FamilyTest):
    usual_model = MASK_RCNN

    def small_settings(self, model):
        return WIDTHS | FEW_ROIS | ({} if model == ORIENTED else MASK_WIDTHS)

    def test_a_resumed_run_reaches_the_same_weights(self):
        for model in (ORIENTED, HTC):
            self.check_resuming(model)
        line = self.first_line("whole")
        parts = {name: value for name, value in line.items() if "loss_" in name}
        self.assertEqual(len(parts), 2 + 1 + 3 * 3)
        self.assertAlmostEqual(line["loss"], sum(parts.values()), places=5)

    def test_the_progress_line_sums_a_cascades_stages(self):
        said = self.train("run", "--steps", 1, model=CASCADE).stderr
        line = self.first_line("run")
        self.assertIn(f"  mask {sum(line[f's{stage}.loss_mask'] for stage in range(3)):.3f}  ", said)

    def test_the_seed_draws_the_samples(self):
        self.train("start", "--steps", 1)
        flags = ("--steps", 1, "--no-shuffle", "--load-from", "start/last.safetensors")
        for folder, seed in (("a", 1), ("b", 1), ("c", 2)):
            self.train(folder, *flags, "--seed", seed, pipeline=[])
        for loss in ("loss_rpn_cls", "loss_cls"):
            self.assertEqual(self.first_line("a")[loss], self.first_line("b")[loss])
            self.assertNotEqual(self.first_line("a")[loss], self.first_line("c")[loss])

    @without_sanitizers
    def test_recomputing_changes_no_bit(self):
        self.set = self.synth(4, 8, "384x384", "large")
        self.check_recomputing(HTC, {})
        self.check_recomputing(ORIENTED, {"norm_eval": True})

    @without_sanitizers
    def test_micro_batches_take_the_samples_of_the_whole_batch(self):
        self.set = self.synth(4, 8, "384x384", "large")
        settings = {"norm_eval": True}
        plan = self.report("plan", *self.words(HTC, settings), tool="cocodet")
        self.train("whole", "--steps", 1, model=HTC, settings=settings)
        budget = plan["rungs"][-1]["planned_bytes"]
        self.train("parts", "--steps", 1, "--memory-budget", budget, model=HTC, settings=settings)
        whole, parts = self.first_line("whole"), self.first_line("parts")
        self.assertEqual(whole["positives"], parts["positives"])
        self.assertAlmostEqual(parts["loss"] / whole["loss"], 1, delta=0.01)

    @without_sanitizers
    def test_half_precision_gives_about_the_same_losses(self):
        for model in (HTC, ORIENTED):
            self.train("full", "--steps", 1, model=model)
            self.train("half", "--steps", 1, "--amp", model=model)
            ratio = self.first_line("half")["loss"] / self.first_line("full")["loss"]
            self.assertAlmostEqual(ratio, 1, delta=0.05)

    def test_the_plan_does_not_follow_the_instances(self):
        for model in (HTC, ORIENTED):
            self.check_flat_plan(model)

    @needs_ranks
    def test_two_ranks_update_the_weights_as_one_process_does(self):
        self.check_two_ranks(HTC)

    def test_ignore_regions_give_no_negatives(self):
        """The box losses are divided by all the samples, which are then the positives alone."""
        lines = []
        for width in (0, 96):
            self.set = self.with_crowds(width)
            self.train("run", "--steps", 1, pipeline=[], settings={"pos_fraction": 0.5})
            lines.append(self.first_line("run"))
        plain, ignored = lines
        self.assertEqual(plain["positives"], ignored["positives"])
        self.assertAlmostEqual(ignored["loss_bbox"] / plain["loss_bbox"], 4 * 32 / plain["positives"], 3)
        self.assertGreater(ignored["loss_rpn_bbox"] / plain["loss_rpn_bbox"], 4)

    def test_images_without_objects_and_objects_without_masks(self):
        content = read_json(self.set)
        first = content["images"][0]["id"]
        boxes = [each | {"segmentation": []} for each in content["annotations"] if each["image_id"] == first]
        self.set = self.write_json("set/boxes.json", content | {"annotations": boxes})
        for model in (ORIENTED, HTC):
            self.train("run", "--steps", 4, "--batch-size", 1, model=model)
            log = read_log(self.dir / "run" / "log.jsonl")
            self.assertEqual(sum(line["positives"] > 0 for line in log), 1)
        self.assertEqual({line["s0.loss_mask"] for line in log}, {0})

    def test_a_run_that_diverges_stops_cleanly(self):
        for model in (HTC, ORIENTED):
            said = self.train("run", "--steps", 10, "--lr", 1e30, model=model, status=1).stderr
            self.assertIn("not finite", said)

    def test_a_limit_on_masks_is_said_to_be_for_another_family(self):
        self.assertIn("--max-masks is passed over", self.train("run", "--steps", 1, "--max-masks", 2).stderr)

    def test_the_recipe_raises_the_limits_for_a_crowd(self):
        config = self.write_json("small.json", {"model": WIDTHS | MASK_WIDTHS})
        recipes = {}
        for instances in (5, 600):
            path = self.synth(1, instances, "256x256", f"set-{instances}")
            flags = ("--model", MASK_RCNN, "--config", config, "--steps", 1, "--batch-size", 1)
            said = self.call("train", path, *flags, "--work-dir", "run", *TOOL_THREADS, tool="cocodet").stderr
            self.assertNotIn("teaches nothing", said)
            self.assertNotIn("will be missed", said)
            recipes[instances] = read_json(self.dir / "run" / "recipe.json")
        self.assertGreaterEqual(recipes[600]["test"]["max_per_img"], 600)
        for key in ("roi_samples", "train_proposals", "test_proposals"):
            self.assertGreater(recipes[600]["model"][key], recipes[5]["model"][key], key)

    def test_limits_that_would_hide_objects_get_a_warning(self):
        warnings = ("raise model.roi_samples", "raise model.test_proposals", "test.max_per_img is 20")
        said = self.train("run", "--steps", 1, test={"max_per_img": 20}).stderr
        for warning in warnings:
            self.assertNotIn(warning, said)
        self.set = self.synth(1, 40, "96x64", "crowd")
        said = self.train("run", "--steps", 1, test={"max_per_img": 20}).stderr
        for warning in warnings:
            self.assertIn(warning, said)

    def test_objects_that_fit_no_anchor_get_a_warning(self):
        said = self.train("run", "--steps", 5, settings={"scales": 32}).stderr
        self.assertIn("lower model.scales", said)

    def write_semantic_maps(self, value_of):
        (self.dir / "maps").mkdir(exist_ok=True)
        for number, image in enumerate(read_json(self.set)["images"]):
            rows = [bytes(value_of(number, x) for x in range(96))] * 64
            write_png(self.dir / "maps" / image["file_name"].replace(".jpg", ".png"), rows)

    def test_semantic_maps_come_from_files_and_are_checked_first(self):
        config = {"model": HTC, "settings": {"semantic_classes": 3}, "seg_prefix": "maps"}
        self.write_semantic_maps(lambda _, x: x % 3)
        self.train("all", "--steps", 1, **config)
        self.write_semantic_maps(lambda _, x: 255)
        self.train("ignored", "--steps", 1, **config)
        self.assertGreater(self.first_line("all")["loss_semantic_seg"], 0.1)
        self.assertEqual(self.first_line("ignored")["loss_semantic_seg"], 0)
        self.call("train", "--work-dir", "ignored", "--resume", "--steps", 2, tool="cocodet")

        self.write_semantic_maps(lambda number, x: 3 if (number, x) == (3, 95) else 0)
        said = self.train("refused", "--steps", 1, "--batch-size", 1, status=1, **config).stderr
        self.assertIn("000004.png", said)
        self.assertFalse((self.dir / "refused" / "log.jsonl").exists())

    def test_tiles_and_every_output(self):
        outputs = ("-o", "out.json", "--counts", "counts.csv", "--table", "table.csv", "--draw", "pictures")
        outputs += ("--geojson", "geojson", "--rois", "rois")
        flags = ("--tile", 64, "--score-thr", 0.001, "--max-dets", 7, *TOOL_THREADS)
        for model, field in ((CASCADE, "segmentation"), (ORIENTED, "rbox")):
            self.train("run", "--steps", 1, "--val", self.set, model=model)
            words = ("predict", "run/last.safetensors", self.set, *outputs, *flags)
            words += ("--yolo", f"yolo-{model}", "--dota", f"dota-{model}")
            report = self.report(*words, tool="cocodet")
            results = read_json(self.dir / "out.json")
            self.assertEqual(len(results), 4 * 7)
            self.assertEqual(results[0].keys() & {"segmentation", "rbox"}, {field})
            with open(self.dir / "table.csv", encoding="utf-8-sig") as file:
                self.assertEqual(len(list(csv.DictReader(file))), report["objects"])
            self.assertGreater(report["objects"], 0)

    def test_wrong_settings_are_refused_with_their_cause(self):
        self.check_refusals(
            ({"settings": {"roi_samples": 2}}, "leaves no positive"),
            ({"settings": {"rpn_neg_iou_thr": 0.9}}, "above rpn_pos_iou_thr"),
            ({"settings": {"stage_loss_weights": [1]}}, 'unknown argument "stage_loss_weights"'),
            ({"settings": {"pos_iou_thr": 0.5}, "model": CASCADE}, "must have 3"),
            ({"settings": {"reg_class_agnostic": False}, "model": CASCADE}, "must be true"),
            ({"settings": {"mask_channels": 16}, "model": HTC}, "must equal neck_channels"),
            ({"settings": {"target_stds": [1, 1, 1, 1]}, "model": ORIENTED}, "must have 5"),
        )
