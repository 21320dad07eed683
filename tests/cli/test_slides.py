"""A sparse tiled TIFF of 210,000 by 70,000 pixels: past 16 bits on both sides, and past 32 in its pixels."""

import struct

from cli.test_dialects import DialectTest
from harness import TOOL_THREADS, needs_cocodet, needs_codecs, read_json, unless_for_threads
from image_files import page, tiff

WIDTH, HEIGHT, TILE, SIDE = 210_000, 70_000, 256, 40
CORNERS = [(300, 280), (65_520, 65_530), (131_060, 500), (205_000, 69_000)]


def square(x, y, side=SIDE):
    return [x, y, x + side, y, x + side, y + side, x, y + side]


def level(width, height, corners, reduction):
    """White squares on black, in the only tiles that are stored."""
    across, tiles = -(-(width // reduction) // TILE), {}
    for left, top in corners:
        for y in range(top // reduction, (top + SIDE) // reduction):
            for x in range(left // reduction, (left + SIDE) // reduction):
                number = y // TILE * across + x // TILE
                if number not in tiles:
                    tiles[number] = bytearray(TILE * TILE)
                tiles[number][y % TILE * TILE + x % TILE] = 255
    return page(width // reduction, height // reduction, tiles, tile=TILE)


def runs_of(text):
    """COCO's compressed counts."""
    runs, value, shift = [], 0, 0
    for piece in (ord(letter) - 48 for letter in text):
        value, shift = value | (piece & 31) << shift, shift + 5
        if not piece & 32:
            runs.append(value - ((piece & 16) << shift - 4) + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs


def floats(content):
    return list(struct.unpack(f"<{len(content) // 4}f", content))


class SlideTest(DialectTest):
    def use_slide(self, width, height, corners, reductions=(1,)):
        content = tiff(*(level(width, height, corners, reduction) for reduction in reductions))
        (self.dir / "images" / "a.tif").write_bytes(content)
        self.image.update(file_name="a.tif", width=width, height=height)
        self.coco["annotations"] = [
            {"id": number, "image_id": 1, "category_id": 1, "segmentation": [square(*corner)]}
            for number, corner in enumerate(corners, 1)
        ]
        return self.save()


@needs_codecs
class Loading(SlideTest):
    def samples(self, path, pipeline, count):
        config = self.write_json("config.json", pipeline)
        return [self.dump(path, "--config", config, "--seed", seed) for seed in range(count)]

    def test_pixels_and_masks_agree_far_from_the_origin(self):
        corners = [(x, y) for x in (204_800, 208_000) for y in (66_000, 68_000)]
        path = self.use_slide(WIDTH, HEIGHT, corners, (1, 4))
        for scale in (1, 0.25):
            pipeline = [{"type": "Resize", "scale_factor": scale}, {"type": "RandomFlip", "prob": 0.5}]
            for batch in self.samples(path, [*pipeline, {"type": "RandomCrop", "crop_size": [600, 600]}], 3):
                plane = batch["images"][: len(batch["images"]) // 3]
                masks = batch["masks"]
                union = 0
                for start in range(0, len(masks), len(plane)):
                    union |= int.from_bytes(masks[start : start + len(plane)], "big")
                self.assertTrue(union)
                self.assertEqual(255 * union, int.from_bytes(plane, "big"))
                self.assertGreater(floats(batch["to_source"])[2], 200_000)

    def test_warps_and_filters_follow_a_crop(self):
        path = self.use_slide(66_000, 300, [(65_600, 100)])
        crop = {"type": "RandomCrop", "crop_size": [300, 300]}
        elastic = {
            "type": "ElasticTransform",
            "p": 1,
            "alpha": 200,
            "sigma": 8,
            "interpolation": 0,
            "fill": 0,
        }
        early = [
            {"type": "Invert"},
            {"type": "Expand", "prob": 1, "ratio_range": [1, 1.01], "mean": 255},
            {"type": "Invert"},
        ]
        (batch,) = self.samples(path, [*early, crop, elastic, {"type": "AutoContrast"}], 1)
        self.assertIn(1, batch["masks"])
        self.assertEqual(bytes(255 * pixel for pixel in batch["masks"]) * 3, batch["images"])
        self.write_json("config.json", [elastic, crop])
        self.assertIn("is a slide", self.call("bench", path, "--config", "config.json", status=(1, 2)).stderr)

    def test_a_crop_finds_every_instance_that_it_shows(self):
        path = self.use_slide(66_000, 300, [])
        boxes = [[i * 7919 % 65_000, i * 31 % 250, 5 + i % 60, 5 + i % 45] for i in range(4000)]
        boxes[17] = [0, 100, 66_000, 9]
        self.coco["annotations"] = [
            {"id": number, "image_id": 1, "category_id": 1, "bbox": box}
            for number, box in enumerate(boxes, 1)
        ]
        pipeline = [{"type": "Resize", "scale_factor": 2}, {"type": "RandomCrop", "crop_size": [400, 200]}]
        for batch in self.samples(self.save(), pipeline, 4):
            _, _, left, _, _, top = floats(batch["to_source"])
            shown = [
                number
                for number, (x, y, width, height) in enumerate(boxes)
                if left - width < x < left + 200 and top - height < y < top + 100
            ]
            self.assertEqual(batch["annotation_index"], struct.pack(f"<{len(shown)}i", *shown))
        counts = self.report("bench", path, "--config", "config.json", "--samples", 4)
        self.assertLess(counts["batch_bytes"] / counts["prefetch"], 1 << 20)  # far from room for all 4,000
        self.assertIn("is a slide", self.call("bench", path, status=(1, 2)).stderr)

    @unless_for_threads
    def test_a_band_of_tiles_that_is_too_wide_to_keep(self):
        corners = [(100, 60), (204_000, 100), (150_000, 200)]
        path = self.use_slide(205_000, 256, corners)
        (batch,) = self.samples(path, [{"type": "Resize", "scale_factor": 0.25}], 1)
        white = bytearray(51_250 * 64)
        for x, y in corners:
            for row in range(y // 4, (y + SIDE) // 4):
                white[row * 51_250 + x // 4 : row * 51_250 + (x + SIDE) // 4] = b"\xff" * (SIDE // 4)
        self.assertEqual(batch["images"], white * 3)

    @unless_for_threads
    def test_a_turned_slide_is_drawn_in_parts(self):
        path = self.use_slide(66_000, 160, [(x, x % 120) for x in range(100, 65_000, 4099)])
        shrink, width, height = {"type": "Resize", "scale_factor": 0.05}, 3300, 8
        (plain,) = self.samples(path, [shrink], 1)
        rows = [plain["images"][width * y : width * (y + 1)] for y in range(height)]
        columns = [bytes(column) for column in zip(*rows)]
        quarters = {b"".join(columns[::-1]), b"".join(column[::-1] for column in columns)}
        halves = {b"".join(rows), b"".join(rows)[::-1]}
        turn = {"type": "Albu", "transforms": [{"type": "RandomRotate90", "p": 1}]}
        seen = {batch["images"][: width * height] for batch in self.samples(path, [shrink, turn], 4)}
        self.assertTrue(seen & quarters)
        self.assertLessEqual(seen, quarters | halves)


@needs_codecs
@unless_for_threads
class Offline(SlideTest):
    def test_check_and_build(self):
        path = self.use_slide(205_000, 64, [(10, 10), (65_520, 20), (204_900, 4)], (1, 4))
        found = self.report("check", path, "--strict")
        self.assertEqual((found["instances"], found["mask_pixels"]), (3, 3 * SIDE * SIDE))
        self.call("build", path, "-o", "built", "--tile", "30000x64", "--strict")
        built = read_json(self.dir / "built" / "annotations.json")
        whole = [each for each in built["annotations"] if each["whole"]]
        self.assertEqual({each["source_id"] for each in whole}, {1, 2, 3})
        for annotation in whole:
            batch = self.dump("built/annotations.json", "--no-shuffle", "--skip", annotation["image_id"] - 1)
            self.assertEqual(batch["images"].replace(b"\xff", b"\1"), batch["masks"] * 3)
        self.call("build", path, "-o", "small", "--max-side", 51_250)
        batch = self.dump("small/annotations.json", "--no-shuffle")
        self.assertEqual(batch["images"].count(255), 3 * (SIDE // 4) ** 2 * len(batch["labels"][::4]))

    def test_results_are_scored(self):
        path = self.use_slide(WIDTH, HEIGHT, CORNERS)
        results = []
        for x, y in CORNERS:
            gap, rest = x * HEIGHT + y, WIDTH * HEIGHT - ((x + SIDE - 1) * HEIGHT + y + SIDE)
            first, last = ([2**32 - 1, 0] * (n // (2**32 - 1)) + [n % (2**32 - 1)] for n in (gap, rest))
            counts = [*first, *[SIDE, HEIGHT - SIDE] * (SIDE - 1), SIDE, *last]
            mask = {"size": [HEIGHT, WIDTH], "counts": counts}
            results.append({"image_id": 1, "category_id": 1, "score": 1, "segmentation": mask})
        scores = self.report("eval", path, self.write_json("results.json", results))
        self.assertAlmostEqual(scores["bbox"][0], 1)
        self.assertAlmostEqual(scores["segm"][0], 1)
        for annotation in self.coco["annotations"]:  # 2^12 and 2^16 columns away, where packed fields wrap
            x, y = annotation["segmentation"][0][:2]
            annotation["segmentation"] = [square(x + 4096 if x > 200_000 else x + 65_536, y)]
        self.assertEqual(self.report("eval", self.save(), "results.json")["segm"][0], 0)


@needs_codecs
@needs_cocodet
@unless_for_threads
class Model(SlideTest):
    def train(self, path):
        pipeline = [{"type": "RandomCrop", "crop_size": [64, 64]}]
        config = self.write_json("config.json", {"pipeline": pipeline, "schedule": {"batch_size": 1}})
        flags = ("--model", "nano", "--steps", 1, "--config", config, "--work-dir", "run", *TOOL_THREADS)
        self.call("train", path, *flags, tool="cocodet")

    def predict(self, path, *flags, **options):
        flags += ("-o", "results.json", "--tile", 96, "--max-dets", 30, *TOOL_THREADS)
        return self.call("predict", "run/last.safetensors", path, *flags, tool="cocodet", **options)

    def test_results_have_the_size_of_the_slide(self):
        path = self.use_slide(WIDTH, HEIGHT, CORNERS, (1, 256))
        self.train(path)
        self.predict(path, "--scale", 0.001, "--score-thr", 0)
        results = read_json(self.dir / "results.json")
        self.assertGreater(max(result["bbox"][0] for result in results), 65_536)
        for result in results:
            self.assertEqual(result["segmentation"]["size"], [HEIGHT, WIDTH])
            self.assertEqual(sum(runs_of(result["segmentation"]["counts"])), WIDTH * HEIGHT)

    def test_drawing_and_damage(self):
        path = self.use_slide(80_000, 4000, [(70_000, 160)], (1, 8))
        self.train(path)
        self.predict(path, "--scale", 0.004, "--draw", "drawn", "--score-thr", 1)
        plane = self.dump("drawn/a.png")["images"][: 5000 * 250]
        self.assertEqual(plane.index(255), 160 // 16 * 5000 + 70_000 // 16)

        fields, _, count = level(80_000, 4000, [], 8)
        (self.dir / "images" / "a.tif").write_bytes(
            tiff(level(80_000, 4000, [], 1), (fields, {0: b"damaged"}, count))
        )
        done = self.predict(path, "--scale", 0.004, "--score-thr", 0)
        self.assertRegex(done.stderr, "a.tif: cannot decode it: .* from x 0, y 0 to")
        self.assertTrue(read_json(self.dir / "results.json"))
        self.predict(path, "--scale", 0.004, "--strict", status=1)
