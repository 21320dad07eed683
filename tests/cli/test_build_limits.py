"""`build` on inputs that strain it: large images, piles, signals and tight budgets."""

import os
import random
import resource
import signal
import struct
import subprocess
import time
import zlib

from cli.test_limits import MIB, capped
from harness import ToolTest, files_of, read_json, without_sanitizers
from image_files import png_chunk


def write_black_png(path, width, height, interlaced=False):
    """In RGB. All zeros are valid rows whether or not they are interlaced, given the right number."""
    passes = [
        (0, 0, 8, 8),
        (4, 0, 8, 8),
        (0, 4, 4, 8),
        (2, 0, 4, 4),
        (0, 2, 2, 4),
        (1, 0, 2, 2),
        (0, 1, 1, 2),
    ]
    packer, pixels = zlib.compressobj(1), []
    for x, y, across, down in passes if interlaced else [(0, 0, 1, 1)]:
        row = bytes(1 + 3 * len(range(x, width, across)))
        pixels += [packer.compress(row) for _ in range(y, height, down)]
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, interlaced)
    chunks = ((b"IHDR", header), (b"IDAT", b"".join(pixels) + packer.flush()), (b"IEND", b""))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(png_chunk(*chunk) for chunk in chunks))


def square(x, y, side):
    return {
        "bbox": [x, y, side, side],
        "segmentation": [[x, y, x + side, y, x + side, y + side, x, y + side]],
    }


class BuildTest(ToolTest):
    def write_set(self, width, height, shapes, images=1, interlaced=False):
        """Each image has the same shapes."""
        write_black_png(self.dir / "0.png", width, height, interlaced)
        for image in range(1, images):
            os.link(self.dir / "0.png", self.dir / f"{image}.png")
        annotations = [
            {"image_id": image, "category_id": 1, **each} for image in range(images) for each in shapes
        ]
        data = {
            "images": [{"id": image, "file_name": f"{image}.png"} for image in range(images)],
            "annotations": [{"id": number, **each} for number, each in enumerate(annotations, 1)],
            "categories": [{"id": 1, "name": "object"}],
        }
        return self.write_json("set.json", data)


@without_sanitizers
class Memory(BuildTest):
    def build(self, path, folder, budget, *flags):
        report = self.report("build", path, "-o", folder, "--memory-budget", budget, *flags)
        self.assertLessEqual(report["peak_rss_bytes"], report["planned_bytes"])
        self.assertLessEqual(report["planned_bytes"], budget)
        return report

    def least_budget(self, path, *flags):
        """What a refusal asks for, and a little more, since the process's own size is rounded to a MiB."""
        refusal = self.call("build", path, "-o", "refused", "--memory-budget", "1M", *flags, status=1).stderr
        self.assertRegex(refusal, r"needs at least [\d.]+ MiB.*raise --memory-budget")
        self.assertFalse((self.dir / "refused").exists())
        return int((float(refusal.split("at least ")[1].split()[0]) + 1.1) * MIB)

    def test_an_image_is_never_held_whole(self):
        """Its pixels take 103 MiB."""
        path = self.write_set(6000, 6000, [square(10, 10, 20)])
        for flags, images in (
            (("--tile", "6000x3000"), 2),
            (("--max-side", 300), 1),
            (("--max-instances", 1), 1),
        ):
            report = self.report("build", path, "-o", "out", "--force", *flags, **capped(64 * MIB))
            self.assertEqual((report["images"], report["whole_instances"]), (images, 1))

    def test_the_least_budget_is_kept_and_changes_no_byte(self):
        path = self.synth(3, 600, "1600x400")
        config = self.write_json("config.json", [{"type": "InstaBoost"}, {"type": "CopyPaste"}])
        for name, flags in (("cut", ("--tile", "90x400")), ("baked", ("--config", config))):
            flags += ("--max-instances", 100, "--threads", 3)
            ample = self.build(path, f"{name}-ample", 1024 * MIB, *flags)
            tight = self.build(path, f"{name}-tight", self.least_budget(path, *flags), *flags)
            self.assertEqual((ample["threads"], tight["threads"]), (3, 1))
            self.assertTrue(files_of(self.dir / f"{name}-ample") == files_of(self.dir / f"{name}-tight"))

    def test_an_image_that_must_be_decoded_whole_is_planned_so_and_named(self):
        path = self.write_set(3000, 3000, [square(10, 10, 20)], images=2, interlaced=True)
        flags = ("--tile", "1600x1600", "--threads", 2)
        refusal = self.call("build", path, "-o", "out", "--memory-budget", "24M", *flags, status=1).stderr
        self.assertRegex(refusal, r"save .*0\.png without .*interlacing")
        self.assertEqual(self.build(path, "out", 100 * MIB, *flags)["threads"], 1)
        words = ("build", path, "-o", "capped", "--memory-budget", "1G", *flags)
        self.assertEqual(self.report(*words, **capped(120 * MIB))["threads"], 1)


class Passes(BuildTest):
    def test_tiles_that_wait_for_a_file_descriptor_come_out_the_same(self):
        def limit():
            resource.setrlimit(resource.RLIMIT_NOFILE, (24, 24))

        words = ("build", self.synth(2, 60, "1600x90"), "--tile", "60x60", "--threads", 2, "-o")
        self.assertGreater(self.report(*words, "at-once")["images"], 100)
        self.call(*words, "in-passes", preexec_fn=limit)
        self.assertTrue(files_of(self.dir / "at-once") == files_of(self.dir / "in-passes"))

    def test_an_image_that_is_damaged_below_its_first_tiles_leaves_none_of_them(self):
        path = self.synth(2, 4, "64x640")
        damaged = path.parent / "images" / "000002.jpg"
        content = damaged.read_bytes()
        damaged.write_bytes(content[: len(content) * 3 // 4] + b"\xff\xd9")
        self.assertEqual(self.report("build", path, "-o", "out", "--tile", "64x64")["skipped_images"], 1)
        listed = {image["file_name"] for image in read_json(self.dir / "out/annotations.json")["images"]}
        self.assertEqual({path.name for path in (self.dir / "out/images").iterdir()}, listed)


class Labels(BuildTest):
    def test_the_terminal_counts_the_instances_that_are_in_no_tile(self):
        pile = [square(40, 40, 20 + more / 16) for more in range(7)]
        path = self.write_set(200, 100, [*pile, square(150, 40, 20), square(0, 0, 100)], images=2)
        words = ("build", path, "--max-instances", 5, "-o")
        told = [self.call(*words, "whole").stderr]
        for shard in range(2):
            self.call(*words, "merged", "--shard", f"{shard}/2")
        told.append(self.call("merge", "merged").stderr)
        for folder, text in zip(("whole", "merged"), told):
            written = {
                each["source_id"] for each in read_json(self.dir / folder / "annotations.json")["annotations"]
            }
            self.assertEqual(written, {8, 9, 17, 18})
            self.assertIn("14 of 18 instances are in no tile at all", text)
            self.assertEqual(read_json(self.dir / folder / "report.json")["omitted_instances"], 14)

    def test_an_object_at_the_edge_of_a_shrunk_image_stays_within_it(self):
        """480 * (250 / 480) is a hair over 250."""
        path = self.write_set(640, 480, [square(600, 440, 40)])
        self.call("build", path, "-o", "out", "--max-side", 333)
        built = read_json(self.dir / "out/annotations.json")
        self.assertEqual([(each["width"], each["height"]) for each in built["images"]], [(333, 250)])
        self.assertEqual([each["whole"] for each in built["annotations"]], [True])
        self.assertEqual(self.report("check", "out/annotations.json")["problems"], [])


class Orientation(BuildTest):
    def test_a_copy_keeps_its_exif_only_if_the_labels_follow_it(self):
        exif = b"MM\0*" + struct.pack(">IHHHIHHI", 8, 1, 0x112, 3, 1, 6, 0, 0)  # a quarter turn
        jpeg = (self.synth(1, 1, "64x48").parent / "images" / "000001.jpg").read_bytes()
        write_black_png(self.dir / "plain.png", 64, 48)
        png = (self.dir / "plain.png").read_bytes()
        segment = b"\xff\xe1" + struct.pack(">H", len(exif) + 8) + b"Exif\0\0" + exif
        for name, plain, tagged in (
            ("a.jpg", jpeg, jpeg[:2] + segment + jpeg[2:]),
            ("a.png", png, png[:33] + png_chunk(b"eXIf", exif) + png[33:]),
        ):
            (self.dir / name).write_bytes(tagged)
            for width, height, expected in ((64, 48, plain), (48, 64, tagged)):
                data = {
                    "images": [{"id": 1, "file_name": name, "width": width, "height": height}],
                    "annotations": [{"id": 1, "image_id": 1, "category_id": 1, **square(4, 4, 9)}],
                    "categories": [{"id": 1, "name": "object"}],
                }
                self.call("build", self.write_json("a.json", data), "-o", "out", "--force", "--tile", "64x64")
                self.assertEqual((self.dir / "out/images" / name).read_bytes(), expected)


class Signals(BuildTest):
    def start(self, path, *flags):
        command = self.command("build", path, "-o", self.dir / "out", "--json", *flags)
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        return process

    def assert_stops(self, process):
        """The bound is generous, for a busy machine."""
        process.send_signal(signal.SIGTERM)
        output, _ = process.communicate(timeout=10)
        self.assertEqual((process.returncode, output), (128 + signal.SIGTERM, b'{"error":"interrupted"}\n'))
        self.assertFalse((self.dir / "out").exists())

    def test_it_stops_within_an_image_that_would_take_minutes(self):
        rng, fibres = random.Random(0), []
        for _ in range(20000):
            x, y, across, down = rng.randint(300, 700), rng.randint(0, 700), rng.randint(-290, 290), 290
            fibres.append(
                {"segmentation": [[x, y, x + 3, y, x + across + 3, y + down, x + across, y + down]]}
            )
        process = self.start(self.write_set(1000, 1000, fibres), "--max-instances", 3000)
        while process.poll() is None and not any((self.dir / "out").glob("*/images")):
            time.sleep(0.005)
        self.assert_stops(process)

    def test_it_stops_within_a_call_that_never_returns(self):
        os.mkfifo(self.dir / "stalled.json")
        process = self.start(self.dir / "stalled.json", "--max-instances", 10)
        with open(self.dir / "stalled.json", "wb"):  # returns once the command has opened the other end
            self.assert_stops(process)
