"""Past each limit of docs/input-files.md, the refusal names it and takes little memory."""

import json
import resource
import struct
import subprocess
import zlib

from harness import SANITIZED, ToolTest, needs_cocodet, read_json, without_sanitizers

MIB = 1 << 20


def capped(size):
    """The sanitizers reserve terabytes of addresses, so under them only the refusal is tested."""

    def limit():
        if not SANITIZED:
            resource.setrlimit(resource.RLIMIT_AS, (size, size))

    return {"preexec_fn": limit}


class Limits(ToolTest):
    def setUp(self):
        super().setUp()
        self.set = self.synth(2, 1, "64x48")
        self.data = read_json(self.set)

    def check(self, status=0):
        report = self.report("check", self.set, "--threads", 1, status=status, **capped(128 * MIB))
        return " ".join(f"{each['kind']}: {each['message']}" for each in report["problems"])

    def check_annotation(self, **fields):
        self.data["annotations"][0].update(fields)
        self.set.write_text(json.dumps(self.data, separators=(",", ":")))
        return self.check()

    def refuse_config(self, text):
        (self.dir / "config.json").write_text(text)
        words = ("dump", self.set, "-o", "out", "--config", "config.json", "--threads", 1)
        return self.call(*words, status=1, **capped(128 * MIB)).stderr

    def test_the_size_of_an_image(self):
        path = self.set.parent / "images" / "000001.jpg"
        jpeg = path.read_bytes()
        frame = jpeg.index(b"\xff\xc0") + 5

        def png(width, height):
            header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 1)
            return (
                b"\x89PNG\r\n\x1a\n\0\0\0\r"
                + header
                + struct.pack(">I", zlib.crc32(header))
                + b"\0\0\0\0IEND"
            )

        huge_jpeg = jpeg[:frame] + struct.pack(">HH", 65000, 65000) + jpeg[frame + 4 :]
        for content in (png(65501, 1), png(32769, 32768), png(2**32 - 1, 2**32 - 1), huge_jpeg):
            path.write_bytes(content)
            self.assertRegex(self.check(), "^bad_image: .*000001.jpg.*outside the limits")

    def test_coordinates(self):
        self.assertNotIn("bad_mask", self.check_annotation(segmentation=[[-1e6, -1e6, 1e6, 0, 0, 1e6]]))
        for far in (1e6 + 1, -1e300, float("inf")):
            problems = self.check_annotation(segmentation=[[0, 0, far, 0, 0, 9]])
            self.assertRegex(problems, "^bad_mask: .*annotation 1:.*a million pixels")

    def test_vertices(self):
        square = [1, 1, 9, 1, 9, 9, 1, 9]
        self.assertNotIn(
            "bad_mask", self.check_annotation(segmentation=[square * 125000] * 2, bbox=[1, 1, 8, 8])
        )
        problems = self.check_annotation(segmentation=[square * 125000] * 2 + [square])
        self.assertRegex(problems, "^bad_mask: .*annotation 1:.*a million vertices")

    @without_sanitizers
    def test_far_more_vertices_than_the_cap_would_hold(self):
        self.check_annotation(segmentation=["POLYGON"])
        self.set.write_text(self.set.read_text().replace('"POLYGON"', "[" + "1," * 16_000_001 + "1]"))
        self.assertRegex(self.check(), "^bad_mask: .*annotation 1:.*a million vertices")

    def test_the_size_of_an_rle(self):
        problems = self.check_annotation(
            segmentation={"size": [2**13, 2**19], "counts": [2**31 - 1] * 2 + [2]}
        )
        self.assertRegex(problems, "^bad_mask: .*annotation 1:.*usable size")

    def test_nesting(self):
        deep = "[" * 100000 + "]" * 100000
        self.assertIn("200 levels", self.refuse_config(deep))
        for field in ("attributes", "segmentation", "bbox"):
            self.set.write_text(f'{{"images": [], "annotations": [{{"{field}": {deep}}}]}}')
            self.assertRegex(self.check(status=1), "line 1, column .*200 levels")

    @without_sanitizers
    def test_a_record_without_end(self):
        source = ["sh", "-c", """printf '{"images": [{"id": "'; exec tr '\\0' a < /dev/zero"""]
        with subprocess.Popen(source, stdout=subprocess.PIPE) as endless:
            done = self.call("check", "/dev/stdin", status=1, stdin=endless.stdout, **capped(1536 * MIB))
        self.assertIn("one record is over 512 MiB", done.stderr)

    def test_configs(self):
        self.assertIn("limit of 4.0 MiB", self.refuse_config("[" + " " * 4 * MIB + "]"))
        for steps, limit in (
            ([{"type": "RandomFlip", "prob": 0.5}] * 257, "at most 256 steps"),
            ([{"type": "CachedMixUp"}] * 9, "at most 8 steps that mix"),
            ([{"type": "Resize", "scale_factor": 40}] * 2, "over 65500 pixels"),
        ):
            self.assertIn(limit, self.refuse_config(json.dumps(steps)))

    @without_sanitizers
    def test_the_cache_keeps_within_ulimit(self):
        """The 40 images would take 120 MiB."""
        path = self.synth(40, 1, "1024x1024", "large")
        for budget in ((), ("--memory-budget", "1G")):
            words = ("bench", path, "--samples", 2, "--threads", 2, *budget)
            self.assertLess(self.report(*words, **capped(96 * MIB))["planned_bytes"], 96 * MIB)

    @needs_cocodet
    def test_the_header_of_weights(self):
        with open(self.dir / "weights", "wb") as file:
            file.write(struct.pack("<Q", 1 << 30) + b"{")
            file.truncate(2 << 30)
        words = ("predict", "weights", self.set, "-o", "out", "--device", "cpu", "--threads", 1)
        done = self.call(*words, tool="cocodet", status=1, **capped(512 * MIB))
        self.assertIn("not a safetensors file", done.stderr)
