"""Training within a budget."""

import json
import os
import random
import resource
import subprocess

from harness import TOOL_THREADS, ToolTest, needs_cocodet, read_log, unless_for_threads, without_sanitizers

MIB = 1 << 20


@needs_cocodet
class Ladder(ToolTest):
    def prepare(self, side, batch, model="nano", images=4, **config):
        self.set = self.synth(images, 12, f"{side}x{side}", f"set-{side}-{images}")
        path = self.write_json("config.json", {"pipeline": [], **config})
        self.words = (self.set, "--model", model, "--config", path, "--batch-size", batch, *TOOL_THREADS)

    def plan(self, *flags):
        return self.report("plan", *self.words, *flags, tool="cocodet")

    def train(self, folder, *flags, **options):
        done = self.call(
            "train", *self.words, "--work-dir", folder, "--json", *flags, tool="cocodet", **options
        )
        return json.loads(done.stdout), done.stderr

    def budgets(self, *flags):
        return {rung["name"]: rung["planned_bytes"] for rung in self.plan(*flags)["rungs"]}

    @without_sanitizers
    def test_recomputing_changes_no_bit(self):
        self.prepare(256, 2)
        budgets = self.budgets()
        for name in ("keep activations", "recompute some", "recompute all"):
            report, said = self.train(name, "--steps", 2, "--memory-budget", budgets[name])
            self.assertEqual(report["rung"], name)
            self.assertNotIn("warning", said)
            self.assertEqual(
                *((self.dir / run / "last.safetensors").read_bytes() for run in (name, "keep activations"))
            )

    @without_sanitizers
    def test_micro_batches_average_their_parts_and_outlast_a_resume(self):
        self.prepare(320, 2)
        name, flags = "recompute all, micro-batches of 1", ("--lr", 0, "--no-shuffle")
        report, said = self.train("parts", *flags, "--steps", 1, "--memory-budget", self.budgets()[name])
        self.assertEqual(report["rung"], name)
        self.assertIn("warning: batch norm", said)
        self.assertEqual(self.train("parts", *flags, "--steps", 2, "--resume")[0]["rung"], name)
        self.train("singly", *flags, "--steps", 4, "--batch-size", 1)
        singly = read_log(self.dir / "singly/log.jsonl")
        for step, first, second in zip(
            read_log(self.dir / "parts/log.jsonl"), singly[::2], singly[1::2], strict=True
        ):
            for key in ("loss_cls", "loss_bbox", "loss_mask"):
                self.assertAlmostEqual(step[key], (first[key] + second[key]) / 2, delta=1e-5 * step[key])
            self.assertEqual(step["positives"], first["positives"] + second["positives"])
            norms = first["grad_norm"], second["grad_norm"]
            self.assertTrue(abs(norms[0] - norms[1]) / 2 < step["grad_norm"] < sum(norms) / 2)

    @without_sanitizers
    def test_the_peak_stays_within_the_plan_through_validation_and_the_switch(self):
        draw = random.Random(8)
        for number, model in enumerate(("nano", "nano", "tiny", "s")):
            crop = [{"type": "RandomCrop", "crop_size": [draw.randrange(64, 192)] * 2}]
            stages = {"pipeline": crop, "stage2": {"pipeline": [], "epochs": 1}}
            self.prepare(draw.randrange(192, 288), 2 + number % 2, model, 2 + number % 2, **stages)
            flags = ("--val", self.set.with_name("val.json"), "--epochs", 2)
            budget = list(self.budgets(*flags).values())[(number + 3) % 4]
            report, said = self.train(f"run{number}", *flags, "--memory-budget", budget)
            self.assertIn("switching", said)
            self.assertTrue(report["peak_rss_bytes"] <= report["planned_bytes"] <= budget, report)

    def test_sgd_plans_one_moment_fewer(self):
        sizes = {}
        for optimizer, side in (("AdamW", 64), ("SGD", 96)):
            self.prepare(side, 2, optimizer={"type": optimizer}, schedule={"ema": False})
            sizes[optimizer] = self.plan()["optimizer_bytes"]
        self.assertAlmostEqual(sizes["SGD"] / sizes["AdamW"], 2 / 3, places=3)

    def test_the_same_command_always_has_the_same_plan(self):
        self.prepare(128, 2)
        plans = [self.plan() for _ in range(3)]
        # A large environment adds to what is resident, and another spelling to the paths' length.
        self.words = (self.set.relative_to(self.dir), *self.words[1:])
        padding = {f"PADDING_{i}": "x" * 100000 for i in range(15)}
        plans.append(self.report("plan", *self.words, tool="cocodet", env=os.environ | padding))
        self.assertEqual(len({plan["process_bytes"] for plan in plans}), 1)

    @unless_for_threads
    def test_the_largest_batch_keeps_the_work_of_the_usual_one(self):
        self.prepare(64, "auto", images=40)
        recipe = (self.set, "--model", "nano", "--batch-size", "auto")
        self.assertIn("a schedule of 250 steps", self.call("plan", *recipe, tool="cocodet").stderr)
        words = self.command("train", *self.words, "--work-dir", self.dir / "run", tool="cocodet")
        with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
            announcement = next(line for line in process.stderr if "an epoch" in line)
            process.kill()
        self.assertIn("250 steps (1 an epoch) of 40 images", announcement)

    @without_sanitizers
    def test_the_largest_batch_fits_and_the_next_does_not(self):
        self.prepare(320, 2, images=24)
        budget = ("--memory-budget", "240M")
        largest = self.plan(*budget)["largest_batch"]
        self.assertTrue(2 < largest < 24)
        self.assertIn("micro", self.plan(*budget, "--batch-size", largest + 1)["rung"])
        report, said = self.train("run", *budget, "--batch-size", "auto", "--steps", 1)
        self.assertRegex(said, f"of {largest} images")
        self.assertEqual(report["rung"], "recompute all")

    @without_sanitizers
    def test_a_limit_on_the_address_space_leads_down_the_ladder(self):
        self.prepare(512, 4)
        plan = self.plan()
        room = sum(plan[f"{part}_bytes"] for part in ("weight", "optimizer", "activation"))

        def limit():
            resource.setrlimit(resource.RLIMIT_AS, (room,) * 2)

        # A budget is taken at its word, so with one the limit shows only when the allocation fails.
        for flags, reason in (
            ((), "to fit the memory"),
            (("--memory-budget", "8G"), "could not be had after all"),
        ):
            report, said = self.train("run", "--steps", 1, "--threads", 1, *flags, preexec_fn=limit)
            self.assertIn(reason, said)
            self.assertEqual("the run may be killed" in said, bool(flags))
            self.assertLess(report["planned_bytes"], room)

    @unless_for_threads
    def test_the_least_that_a_refusal_names_is_enough(self):
        self.prepare(192, 2)
        least = min(self.budgets("--no-cache").values())  # a cache takes only spare memory
        said = self.train("run", "--memory-budget", "20M", status=1)[1]
        named = float(said.split("the plan needs ")[1].split()[0])
        self.assertAlmostEqual(named, least / MIB + 0.5, delta=0.5)
        self.assertFalse((self.dir / "run").exists())
        self.train("run", "--steps", 1, "--memory-budget", f"{named}M")
