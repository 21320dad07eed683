"""A run is its checkpoint: what a resume keeps, what it refuses, and what a run must not overwrite."""

import json
import os
import shutil
import signal
import subprocess
import unittest

from checkpoints import read_weights, write_weights
from harness import CROP, TOOL_THREADS, ToolTest, needs_cocodet, read_json, read_log, unless_for_threads

CONFIG = {
    "pipeline": CROP,
    "optimizer": {"type": "SGD"},
    # A rate and an average that do not follow the length, so that a run made longer equals a long one.
    "schedule": {"warmup": 0, "cosine_from": 1, "ema": False, "val_interval": 1},
}


def can_mount():
    command = ["unshare", "--mount", "mount", "-t", "tmpfs", "none", "/mnt"]
    return bool(shutil.which("unshare")) and subprocess.run(command, capture_output=True).returncode == 0


@needs_cocodet
@unless_for_threads
class Resume(ToolTest):
    def setUp(self):
        super().setUp()
        self.set = self.synth(4, 8, "96x64")
        self.val = self.set.with_name("val.json")
        self.write_json("config.json", CONFIG)
        self.start = ("set/train.json", "--model", "nano", "--config", "config.json", *TOOL_THREADS)

    def train(self, *words, folder="run", status=0):
        return self.call("train", *words, "--work-dir", folder, tool="cocodet", status=status).stderr

    def results(self, folder):
        logs = [read_log(path) for path in (self.dir / folder).glob("[lv]*.jsonl")]
        return sorted(logs, key=str), hash((self.dir / folder / "last.safetensors").read_bytes())

    def files(self):
        return {path.name: hash(path.read_bytes()) for path in (self.dir / "run").iterdir()}

    def make_older(self):
        """As the first release wrote it."""
        path = self.dir / "run" / "resume.safetensors"
        header, data = read_weights(path)
        for key in list(header["__metadata__"]):
            if key in ("run", "validation_due", "stage1_steps") or key.startswith("recent_"):
                del header["__metadata__"][key]
        write_weights(path, header, data)

    def test_a_bare_resume_from_another_folder_continues_the_run(self):
        (self.dir / "classes.txt").write_text("grain\nberry\n")
        flags = ("--val", "set/val.json", "--max-masks", 3, "--seed", 5, "--batch-size", 2, "--no-shuffle")
        flags += ("--min-size", 8, "--exact", "--classes", "classes.txt")
        self.train(*self.start, *flags, "--steps", 6, folder="whole")
        self.train(*self.start, *flags, "--steps", 2)
        for name in ("config.json", "classes.txt"):
            (self.dir / name).unlink()
        words = self.command(
            "train", "--work-dir", self.dir / "run", "--resume", "--steps", 6, tool="cocodet"
        )
        subprocess.run(words, cwd="/", check=True, capture_output=True)
        self.assertEqual(self.results("run"), self.results("whole"))
        self.assertEqual([line["step"] for line in read_log(self.dir / "run" / "val.jsonl")], [2, 4, 6])

    def test_contradictions_are_refused_before_anything_is_written(self):
        self.train(*self.start, "--val", self.val, "--max-masks", 3, "--steps", 1)
        before, data = self.files(), read_json(self.set)
        data["annotations"][5]["segmentation"][0][0] += 1
        moved = self.write_json("set/moved.json", data)
        (self.dir / "classes.txt").write_text("grain\n")
        for words, expected in [
            (("--config", self.write_json("other.json", {"pipeline": CROP})), "is not the config"),
            (("--max-masks", 4), "had --max-masks 3"),
            (("--no-shuffle",), "started without --no-shuffle"),
            (("--seed", 1), "had --seed 0"),
            (("--model", "tiny"), "holds rtmdet-ins-nano"),
            (("--classes", "classes.txt"), "had other classes"),
            ((moved,), "moved.json: its labels are not those"),
            (("--val", self.set), "train.json: its labels are not those"),
        ]:
            with self.subTest(expected):
                self.assertIn(expected, self.train(*words, "--resume", "--steps", 2, status=1))
                self.assertEqual(self.files(), before)

    def test_files_may_move_and_be_saved_again(self):
        self.train(*self.start, "--val", self.val, "--steps", 2, folder="whole")
        self.train(*self.start, "--val", self.val, "--steps", 1)
        self.set.write_text(json.dumps(read_json(self.set), indent=2))
        (self.dir / "set").rename(self.dir / "new")
        self.write_json("config.json", dict(reversed(CONFIG.items())))
        words = ("new/train.json", "--config", "config.json", "--resume", "--steps", 2)
        self.assertIn("name its new place with --val", self.train(*words, status=1))
        self.train(*words, "--val", "new/val.json")
        self.assertEqual(self.results("run"), self.results("whole"))

    def test_an_older_resume_file_asks_for_its_config(self):
        self.train(*self.start, "--steps", 3, folder="whole")
        self.train(*self.start, "--steps", 1)
        self.make_older()
        before, words = self.files(), (self.set, "--resume", *TOOL_THREADS, "--steps")
        self.assertIn("repeat the original command", self.train("--resume", status=1))
        self.assertIn("pass it with --config", self.train(*words, 2, status=1))
        other = self.write_json("other.json", {"pipeline": CROP})
        self.assertIn("is not the config", self.train(*words, 2, "--config", other, status=1))
        self.assertEqual(self.files(), before)
        self.train(*words, 2, "--config", "config.json")
        self.train(*words, 3)
        self.assertEqual(self.results("run"), self.results("whole"))

    def test_a_validation_that_a_signal_cuts_short_is_made_up(self):
        """The signal comes within the first step, or at the latest within its validation of many images."""
        flags = (*self.start, "--val", self.synth(16, 8, "96x64", "many"), "--steps", 2)
        self.train(*flags, folder="whole")
        words = self.command("train", *flags, "--work-dir", "run", tool="cocodet")
        with subprocess.Popen(words, cwd=self.dir, stderr=subprocess.PIPE, text=True) as process:
            next(line for line in process.stderr if "an epoch" in line)
            process.send_signal(signal.SIGTERM)
            self.assertIn("stopped and saved at step 1 ", process.stderr.read())
        self.assertFalse((self.dir / "run" / "val.jsonl").exists())
        self.train("--resume")
        self.assertEqual(self.results("run"), self.results("whole"))
        best = [(self.dir / folder / "best.safetensors").read_bytes() for folder in ("run", "whole")]
        self.assertTrue(best[0] == best[1])

    def test_no_output_replaces_an_input(self):
        self.train(*self.start, "--val", self.val, "--steps", 1)
        before = self.files()
        os.link(self.dir / "run" / "last.safetensors", self.dir / "link")
        image = next((self.set.parent / "images").glob("000001.*"))
        for output in ("run/last.safetensors", "link", "config.json", image):
            words = ("predict", "run/last.safetensors", self.set, "--config", "config.json", "-o", output)
            self.assertIn("input", self.call(*words, tool="cocodet", status=1).stderr)
        self.assertEqual((self.files(), read_json(self.dir / "config.json")), (before, CONFIG))

        (self.dir / "new").mkdir()
        config = self.write_json("new/recipe.json", {"schedule": {"steps": 1}})
        self.assertIn("input", self.train(self.set, "--config", config, folder="new", status=1))
        best = shutil.copy(self.dir / "run" / "best.safetensors", self.dir / "new")
        self.train(*self.start, "--val", self.val, "--steps", 1, "--load-from", best, folder="new")
        kept = (self.dir / "new" / "earlier-1" / "best.safetensors").read_bytes()
        self.assertEqual(hash(kept), before["best.safetensors"])

    @unittest.skipUnless(can_mount(), "it needs the right to mount a small disk")
    def test_a_disk_too_small_for_the_checkpoints_is_found_at_the_start(self):
        (self.dir / "disk").mkdir()
        script = 'mount -t tmpfs -o size=$0 none disk && "$@"; status=$?; ls disk; exit $status'
        words = self.command("train", *self.start, "--steps", 3, "--work-dir", "disk/run", tool="cocodet")

        def train_on(size):
            command = ["unshare", "--mount", "sh", "-c", script, size, *words]
            return subprocess.run(command, cwd=self.dir, capture_output=True, text=True)

        done = train_on("40m")
        self.assertEqual((done.returncode, done.stdout), (1, ""))
        needed = float(done.stderr.split("checkpoints need ")[1].split()[0])
        self.assertEqual(train_on(f"{needed + 1:.0f}m").returncode, 0)
