"""--cache-dir in the commands. tests/unit/test_disk_cache.c damages its files."""

import os
import resource
import struct
import subprocess

from cli.test_dialects import WIDTH, write_png
from cli.test_images import ImageTest, channels_as_pages
from harness import CROP, TOOL_THREADS, ToolTest, needs_cocodet, needs_codecs, unless_for_threads

CACHE = ("--cache-dir", "cache")


def entries(test):
    return list((test.dir / "cache").glob("cocoprep-cache/*.tiles"))


class SamePixels(ImageTest):
    def assert_each_has_its_entry(self, path, *choices):
        expected = [self.pixels(path, *flags) for flags in choices]
        self.assertEqual(len(set(expected)), len(choices))
        for _ in ("writing", "reading"):
            self.assertEqual([self.pixels(path, *flags, *CACHE) for flags in choices], expected)
        self.assertEqual(len(entries(self)), len(choices))

    @needs_codecs
    def test_channels_and_intensities(self):
        self.assert_each_has_its_entry(
            self.use("a.tif", channels_as_pages(5)),
            (),
            ("--channels", "4,0"),
            ("--channels", "0,4"),
            ("--intensity", "range:0,100"),
            ("--intensity", "range:0,150"),
            ("--intensity", "percentile:5,90"),
        )

    def test_bit_depths(self):
        row = struct.pack(f">{WIDTH}H", *range(500, 500 + WIDTH))
        write_png(self.dir / "images" / "a.png", row=row, depth=16)
        self.assert_each_has_its_entry(self.save(), (), ("--bit-depth", 12), ("--bit-depth", 16))

    def test_an_image_that_is_rewritten_with_its_old_size_and_time(self):
        image = self.dir / "images" / "a.png"
        write_png(image, row=bytes([100] * WIDTH))
        before = image.stat()
        self.assertEqual(set(self.pixels(self.save(), *CACHE)), {100})
        write_png(image, row=bytes([101] * WIDTH))
        os.utime(image, ns=(before.st_atime_ns, before.st_mtime_ns))
        self.assertEqual(image.stat().st_size, before.st_size)
        self.assertEqual(set(self.pixels(self.save(), *CACHE)), {101})
        self.assertEqual(len(entries(self)), 1)


class Commands(ToolTest):
    def setUp(self):
        super().setUp()
        self.set = self.synth(6, 8, "320x240")

    def dump(self, *flags):
        warnings = self.call("dump", self.set, "-o", "batch", "--batch-size", 6, *flags).stderr
        return warnings, (self.dir / "batch").read_bytes()

    def test_exact_and_reduced_pixels_are_kept_apart(self):
        small = ("--config", self.write_json("small.json", [{"type": "Resize", "scale": [70, 50]}]))
        for flags in ((), ("--exact",), ()):
            self.assertEqual(self.dump(*small, *flags, *CACHE), self.dump(*small, *flags))
        self.assertEqual(len(entries(self)), 12)

    def test_processes_that_start_together_keep_to_one_limit(self):
        command = self.command("bench", self.set, "--samples", 30, *CACHE, "--cache-dir-limit", "1M")
        runs = [
            subprocess.Popen(
                [*command, "--seed", str(seed)],
                cwd=self.dir,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            for seed in range(4)
        ]
        self.assertEqual([run.wait() for run in runs], [0] * 4)
        sizes = [entry.stat().st_size for entry in entries(self)]
        self.assertEqual(len(sizes), 2**20 // sizes[0])
        self.assertEqual(self.dump(*CACHE), self.dump())

    def test_an_image_that_is_too_large_does_not_keep_out_the_others(self):
        (self.dir / "images").mkdir()
        for name, side in ("a", 600), ("b", 20), ("c", 20):
            write_png(self.dir / "images" / f"{name}.png", side, side)
        flags = ("--no-shuffle", "--threads", 1, "--samples", 6, "--cache-dir-limit", "100K")
        self.assertIn("reached its limit", self.call("bench", "images", *flags, *CACHE).stderr)
        self.assertEqual(len(entries(self)), 2)

    def test_a_write_that_fails_gives_one_warning_and_leaves_nothing(self):
        def fill_the_disk():
            resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

        done = self.call("bench", self.set, "--samples", 30, *CACHE, preexec_fn=fill_the_disk)
        self.assertEqual(done.stderr.count("warning"), 1)
        self.assertIn("cannot write the cache", done.stderr)
        self.assertEqual(os.listdir(self.dir / "cache" / "cocoprep-cache"), ["usage"])

    def test_a_damaged_image_gets_no_entry_and_fails_as_without_the_cache(self):
        image = min(self.set.parent.rglob("*.jpg"), key=lambda path: ("train" not in str(path), path))
        content = image.read_bytes()
        image.write_bytes(content[: len(content) // 2] + content[-2:])
        self.assertEqual(self.dump(*CACHE), self.dump())
        self.assertIn("cannot decode", self.dump()[0])
        self.assertEqual(len(entries(self)), 5)

    def test_a_limit_needs_a_folder(self):
        done = self.call("bench", self.set, "--cache-dir-limit", "1G", status=1)
        self.assertIn("needs --cache-dir", done.stderr)

    @needs_cocodet
    @unless_for_threads
    def test_a_resumed_run_keeps_the_folder(self):
        config = self.write_json("config.json", {"pipeline": CROP})
        words = (self.set, "--model", "nano", "--config", config, *CACHE, *TOOL_THREADS)
        self.call("train", *words, "--work-dir", "run", "--steps", 2, tool="cocodet")
        self.assertEqual(len(entries(self)), 6)
        for entry in entries(self):
            entry.unlink()
        self.call("train", "--resume", "--work-dir", "run", "--steps", 3, tool="cocodet")
        self.assertTrue(entries(self))
