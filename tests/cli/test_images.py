"""TIFF, WebP and BMP in the commands, and --channels and --intensity."""

import struct

from checkpoints import read_weights
from cli.test_dialects import HEIGHT, WIDTH, DialectTest, kinds, write_png
from harness import needs_cocodet, needs_codecs, read_json, unless_for_threads
from image_files import FLAT_WEBP, bmp, page, tiff

PIXELS = WIDTH * HEIGHT
BLACK = bytes(PIXELS)


def ramp(channel):
    """Brighter to the right, so that a tile's own percentiles are not its image's."""
    return [(x + 1) * (channel + 2) + y for y in range(HEIGHT) for x in range(WIDTH)]


def channels_as_pages(count, kind="H"):
    description = f"ImageJ=1.53\nimages={count}\nchannels={count}\n"
    return tiff(*(page(WIDTH, HEIGHT, {0: ramp(c)}, kind, description=description) for c in range(count)))


def stretched(values, low, high):
    return bytes(min(max(int((value - low) * 255 / (high - low) + 0.5), 0), 255) for value in values)


class ImageTest(DialectTest):
    def use(self, name, content):
        (self.dir / "images" / name).write_bytes(content)
        self.image["file_name"] = name
        return self.save()

    def pixels(self, path, *flags):
        return self.dump(path, "--no-shuffle", *flags)["images"]


class HotPixels(ImageTest):
    def read(self, row):
        write_png(self.dir / "images" / "a.png", row=struct.pack(f">{WIDTH}H", *row), depth=16)
        return self.pixels(self.save())[:WIDTH]

    @needs_codecs
    def test_they_do_not_decide_the_depth(self):
        values = [900 if i % WIDTH < 30 else 100 for i in range(PIXELS)]
        values[5] = values[-1] = 65535
        path = self.use("a.tif", tiff(page(WIDTH, HEIGHT, {0: values}, "H")))
        self.assertEqual(self.pixels(path), bytes(min(value >> 2, 255) for value in values) * 3)

    def test_small_bright_objects_do(self):
        self.assertEqual(self.read([40000, 40000] + [900] * (WIDTH - 2))[:3], bytes([156, 156, 3]))
        self.assertEqual(self.read([40000, 0] * (WIDTH // 2))[:2], bytes([156, 0]))


@needs_codecs
class Formats(ImageTest):
    def test_webp_and_bmp(self):
        path = self.use("a.webp", FLAT_WEBP)
        self.assertEqual(self.pixels(path), b"".join(bytes([level]) * PIXELS for level in (10, 120, 230)))
        rgb = bytes(i % 251 for i in range(3 * PIXELS))
        path = self.use("a.bmp", bmp(WIDTH, HEIGHT, rgb))
        self.assertEqual(self.pixels(path), rgb[0::3] + rgb[1::3] + rgb[2::3])

    def test_a_folder_lists_them_by_content_and_names_those_that_are_cut(self):
        files = {"TIFF": channels_as_pages(1, "B"), "WebP": FLAT_WEBP, "BMP": bmp(7, 5, bytes(105))}
        for name, content in files.items():
            (self.dir / "images" / name).write_bytes(content)
            (self.dir / "images" / f"cut-{name}").write_bytes(content[:-6])
        (self.dir / "images" / "notes").write_text("BMX riders, counted on Monday")
        done = self.call("check", "images")
        self.assertRegex(done.stdout, "usable images +4 of 7")
        self.assertEqual(len(done.stderr.splitlines()), 3)  # so no library has printed
        for name in files:
            self.assertRegex(done.stderr, f"cut-{name}: the {name} (ends part-way|is cut short)")


@needs_codecs
class Choices(ImageTest):
    def test_channels(self):
        path = self.use("a.tif", channels_as_pages(5))
        planes = [bytes(value >> 1 for value in ramp(c)) for c in range(5)]
        for channels, expected in (
            ("auto", planes[0] + planes[1] + planes[2]),
            ("4", planes[4] * 3),
            ("2,0", planes[2] + planes[0] + BLACK),
            ("3,3,1", planes[3] * 2 + planes[1]),
        ):
            self.assertEqual(self.pixels(path, "--channels", channels, "--intensity", "bits:9"), expected)
        self.assertIn("has 5 channels", self.call("stats", path).stderr)
        self.assertIn("a.tif has no channel 5", self.call("stats", path, "--channels", 5, status=1).stderr)
        path = self.use("a.tif", channels_as_pages(2))
        self.assertEqual(self.pixels(path, "--bit-depth", 9), planes[0] + planes[1] + BLACK)

    def test_intensity(self):
        values = [i - 1000 for i in range(PIXELS)]
        for kind in "hifd":
            path = self.use("a.tif", tiff(page(WIDTH, HEIGHT, {0: values}, kind)))
            for intensity, low, high in (
                ("range:-200,565", -200, 565),
                ("percentile:0,100", -1000, PIXELS - 1001),
                ("percentile:25,50", (PIXELS - 1) / 4 - 1000, (PIXELS - 1) / 2 - 1000),
            ):
                self.assertEqual(
                    self.pixels(path, "--intensity", intensity), stretched(values, low, high) * 3
                )
            self.assertEqual(self.pixels(path), self.pixels(path, "--intensity", "percentile:0.1,99.9"))

    def test_wrong_choices_say_what_is_taken(self):
        for flag, texts in (
            ("--channels", ("", "0,1,2,3", "-1", "1.5", "red", "1,", "255")),
            ("--intensity", ("12", "bits:7", "range:5,5", "range:1", "range:0,NaN", "percentile:1,101")),
        ):
            for text in texts:
                self.assertIn(
                    f"{flag} takes", self.call("check", self.save(), flag, text, status=(1, 2)).stderr
                )
        done = self.call("check", self.save(), "--bit-depth", 12, "--intensity", "bits:12", status=(1, 2))
        self.assertIn("either", done.stderr)


@needs_codecs
class Building(ImageTest):
    def assert_builds_the_same(self, path, *flags, tile="32x48"):
        whole = self.pixels(path, *flags)
        self.call("build", path, "-o", "built", "--tile", tile, "--force", *flags)
        built = self.dir / "built" / "annotations.json"
        images = read_json(built)["images"]
        for number, image in enumerate(images):
            x, y, width, height = map(int, image["source_rect"])
            starts = [c * PIXELS + row * WIDTH + x for c in range(3) for row in range(y, y + height)]
            expected = b"".join(whole[start : start + width] for start in starts)
            for again in {(), flags}:
                self.assertEqual(self.pixels(built, "--skip", number, "--strict", *again), expected)
        return images

    def test_a_built_set_has_the_pixels_of_its_source(self):
        for name, content in (
            ("a.bmp", bmp(WIDTH, HEIGHT, bytes(i % 251 for i in range(3 * PIXELS)))),
            ("a.webp", FLAT_WEBP),
            ("a.tif", channels_as_pages(1)),
            ("a.tif", channels_as_pages(2)),
            ("a.tif", channels_as_pages(4)),
            ("a.tif", channels_as_pages(3, "f")),
        ):
            self.assertGreater(len(self.assert_builds_the_same(self.use(name, content))), 1)
        for name, content in (("a.tiff", channels_as_pages(3)), ("a.webp", FLAT_WEBP)):
            (copy,) = self.assert_builds_the_same(self.use(name, content), tile="64x64")
            self.assertEqual(copy["file_name"], name)

    def test_choices_are_applied_once(self):
        flags = ("--channels", "4,0", "--intensity", "percentile:1,99")
        self.assert_builds_the_same(self.use("a.tif", channels_as_pages(5)), *flags)
        done = self.call("stats", "built/annotations.json", "--channels", "1", status=(1, 2))
        self.assertIn("built with --channels 4,0", done.stderr)
        self.call("build", "built/annotations.json", "-o", "again", "--tile", "64x64", *flags)
        self.assertEqual(self.pixels("again/annotations.json", *flags), self.pixels("built/annotations.json"))
        self.assertEqual(kinds(self.report("check", "again/annotations.json")), [])


@needs_codecs
@needs_cocodet
@unless_for_threads
class Weights(ImageTest):
    def train(self, path, folder, *flags, **options):
        config = self.write_json("config.json", {"pipeline": [], "schedule": {"batch_size": 1}})
        words = ("--model", "nano", "--steps", 1, "--config", config, "--work-dir", folder)
        return self.cocodet("train", path, *words, *flags, **options)

    def choices(self, folder):
        metadata = read_weights(self.dir / folder / "last.safetensors")[0]["__metadata__"]
        return [metadata.get(key) for key in ("channels", "intensity", "cocodet_version")]

    def drawn(self, *flags):
        self.cocodet(
            "predict", "run/last.safetensors", "images/a.tif", "--draw", "drawn", "--score-thr", 1, *flags
        )
        return self.pixels("drawn/a.png")

    def test_they_keep_the_choices(self):
        path = self.use("a.tif", channels_as_pages(5))
        flags = ("--channels", "4,0", "--intensity", "percentile:1,99")
        self.call("build", path, "-o", "built", "--tile", "64x64", *flags)
        self.train(path, "run", *flags)
        self.train("built/annotations.json", "from-built")
        self.train(path, "tuned", "--load-from", "run/last.safetensors", "--channels", "1")
        self.assertEqual(self.choices("run"), ["4,0", "percentile:1,99", "3"])
        self.assertEqual(self.choices("from-built"), self.choices("run"))
        self.assertEqual(self.choices("tuned"), ["1", "percentile:1,99", "3"])
        self.assertEqual(self.drawn(), self.pixels(path, *flags))
        self.assertEqual(self.drawn("--channels", "auto"), self.pixels(path, *flags[2:]))
        done = self.train(path, "run", "--resume", "--channels", "1", status=(1, 2))
        self.assertIn("had --channels 4,0", done.stderr)
