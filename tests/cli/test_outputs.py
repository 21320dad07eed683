"""Outputs survive hangups, closed descriptors and power cuts, and never replace an input."""

import json
import os
import re
import signal
import subprocess
import time
import unittest

from harness import BUILD, ROOT, TOOL_THREADS, ToolTest, files_of, needs_cocodet, read_log

FAULTY = BUILD / "tests" / "faults"


class Signals(ToolTest):
    def hang_up(self, repeat, disposition):
        config = ROOT / "configs" / "crop-and-limit.json"
        words = ("build", self.synth(), "-o", self.dir / "out", "--config", config, "--repeat", repeat)
        with subprocess.Popen(
            self.command(*words),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            preexec_fn=lambda: signal.signal(signal.SIGHUP, disposition),
        ) as process:
            while process.poll() is None and not any((self.dir / "out").glob("*/images/*.jpg")):
                time.sleep(0.002)
            while process.poll() is None:  # a closing terminal sends more than one
                process.send_signal(signal.SIGHUP)
                time.sleep(0.001)
        return process.returncode

    def test_a_hangup_stops_the_work_and_clears_it_away(self):
        self.assertEqual(self.hang_up(100000, signal.SIG_DFL), 128 + signal.SIGHUP)
        self.assertFalse((self.dir / "out").exists())

    def test_under_nohup_it_goes_on(self):
        self.assertEqual(self.hang_up(10, signal.SIG_IGN), 0)
        self.assertTrue((self.dir / "out" / "annotations.json").exists())


class Descriptors(ToolTest):
    def into_closed_pipe(self, *words, tool="cocoprep"):
        reader, writer = os.pipe()
        os.close(reader)
        with open(writer, "wb") as pipe:
            command = self.command(*words, tool=tool)
            return subprocess.run(command, stdout=pipe, stderr=pipe, cwd=self.dir).returncode

    def without_descriptors(self, *words, tool="cocoprep"):
        command = self.command(*words, tool=tool)
        return subprocess.run(command, cwd=self.dir, preexec_fn=lambda: os.closerange(0, 3)).returncode

    def test_a_build_that_warns_needs_no_listener(self):
        path = self.synth(2)
        damaged = path.parent / "images" / "000002.jpg"
        content = damaged.read_bytes()
        damaged.write_bytes(content[: len(content) // 2] + b"\xff\xd9")
        words = ("build", path, "--max-instances", 20, "-o")
        self.assertIn("000002.jpg", self.call(*words, "heard").stderr)
        for run in (self.into_closed_pipe, self.without_descriptors):
            self.assertEqual(run(*words, run.__name__), 0)
            self.assertTrue(files_of(self.dir / run.__name__) == files_of(self.dir / "heard"))

    @needs_cocodet
    def test_training_needs_no_listener(self):
        config = self.write_json("config.json", {"pipeline": []})
        words = ("train", self.synth(2, 4, "32x32"), "--model", "nano", "--config", config, "--steps", 2)
        for run in (self.into_closed_pipe, self.without_descriptors):
            folder = self.dir / run.__name__
            self.assertEqual(run(*words, *TOOL_THREADS, "--work-dir", folder, tool="cocodet"), 0)
            self.assertEqual([line["step"] for line in read_log(folder / "log.jsonl")], [1, 2])
            self.assertTrue((folder / "last.safetensors").exists())

    def test_a_report_that_a_full_disk_refuses_is_an_error(self):
        with open("/dev/full", "wb") as full:
            done = subprocess.run(self.command("stats", self.synth()), stdout=full, stderr=subprocess.PIPE)
        self.assertEqual(done.returncode, 1)
        self.assertIn(b"cannot write to standard output", done.stderr)


@unittest.skipUnless(FAULTY.is_dir(), "the tools that trace their calls are not built; `make test` does")
class Syncing(ToolTest):
    def trace(self, *words):
        """The syncs and renames of a command, in order."""
        command = [str(word) for word in (FAULTY / "cocoprep", *words)]
        environment = {**os.environ, "FAULT": "trace"}
        done = subprocess.run(
            command, cwd=self.dir, env=environment, capture_output=True, text=True, check=True
        )
        return [(call, int(inode)) for call, inode in re.findall(r"^(sync|rename) (\d+)$", done.stderr, re.M)]

    def assert_durable(self, calls, marker, others=()):
        """The marker's last rename is what publishes it."""
        published = len(calls) - calls[::-1].index(("rename", marker.stat().st_ino))
        for path in (marker, *others):
            self.assertIn(("sync", path.stat().st_ino), calls[:published], path)
        self.assertIn(("sync", marker.parent.stat().st_ino), calls[published:])

    def test_every_file_is_on_the_disk_before_it_is_published(self):
        calls = self.trace("synth", "set", "--images", 2, "--instances", 9, "--size", "64x48")
        self.assert_durable(calls, self.dir / "set/train.json", (self.dir / "set").rglob("*"))
        calls = self.trace("build", "set/train.json", "-o", "out", "--max-instances", 5)
        self.assert_durable(calls, self.dir / "out/annotations.json", (self.dir / "out").rglob("*"))
        for command, name in (("dump", "batch.safetensors"), ("preview", "sheet.png")):
            self.assert_durable(self.trace(command, "set/train.json", "-o", name), self.dir / name)


class Inputs(ToolTest):
    def setUp(self):
        super().setUp()
        self.set = self.synth(2, 4, "64x48")

    def assert_refused(self, *words):
        before = files_of(self.dir)
        self.assertIn("would replace the input", self.call(*words, status=1).stderr)
        self.assertTrue(files_of(self.dir) == before)

    def test_no_file_replaces_an_input_under_any_name(self):
        (self.dir / "classes.txt").write_text(json.loads(self.set.read_text())["categories"][0]["name"])
        (self.dir / "maps").mkdir()
        (self.dir / "maps/000001.png").write_bytes(b"a map")
        config = self.write_json("config.json", {"pipeline": [], "classes": "classes.txt"})
        image = self.set.parent / "images" / "000002.jpg"
        (self.dir / "soft").symlink_to(self.set)
        os.link(image, self.dir / "hard")
        for command in ("dump", "preview"):
            words = (command, self.set, "--config", config, "--seg-maps", "maps", "-o")
            for output in (
                self.set,
                "./config.json",
                "classes.txt",
                image,
                "maps/000001.png",
                "soft",
                "hard",
            ):
                with self.subTest(command=command, output=output):
                    self.assert_refused(*words, output)
            for _ in range(2):
                self.call(*words, "maps/other.png")

    def test_a_skipped_image_is_an_input_too(self):
        data = json.loads(self.set.read_text())
        data["images"][0]["width"] = 640
        self.set.write_text(json.dumps(data))
        self.assert_refused("preview", self.set, "-o", "set/images/000001.jpg")

    def test_a_build_keeps_its_config_and_the_links_to_its_images(self):
        (self.dir / "out" / "images").mkdir(parents=True)
        words = ("build", self.set, "-o", "out", "--force", "--max-instances", 9)
        for name in ("out/report.json", "out/images/config.json"):
            self.assert_refused(*words, "--config", self.write_json(name, []))
        for image in (self.set.parent / "images").iterdir():
            (self.dir / "out" / "images" / image.name).symlink_to(image)
        (self.dir / "linked").symlink_to("out/images")
        self.assert_refused(*words, "--images", "linked")
