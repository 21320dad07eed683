"""TIFF, WebP and BMP against tifffile and Pillow."""

import numpy as np
import tifffile
from PIL import Image

from harness import SHARED, needs_codecs, needs_shared
from peer.common import PeerTest

REFUSED = {
    "seq-1c-8b-multipage-adeefdcc.tiff": "stack of several pages",
    "subsubifds.tif": "stack of several pages",
    "anim.webp": "animated WebP",
    "pal8rle.bmp": "run-length BMP",
    "rgb16-565.bmp": "16-bit BMP",
}


def planes_of(path):
    """As C, H, W. Pillow applies palettes and turns white to zero, and tifffile reads all else of a TIFF."""
    if path.suffix in (".tif", ".tiff"):
        with tifffile.TiffFile(path) as file:
            page = file.pages[0]
            if page.photometric.name not in ("PALETTE", "MINISWHITE"):
                array = page.asarray()
                return np.moveaxis(array, page.axes.index("S"), 0) if "S" in page.axes else array[None]
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB")).transpose(2, 0, 1)[: 1 if image.mode == "L" else 3]


def stretched(planes, low, high):
    """The bounds and the samples are kept as 32-bit floats."""
    planes, low, high = (np.float32(each).astype(float) for each in (planes, low, high))
    scale = 255 / (high - low)
    return np.clip(np.floor(np.nan_to_num(planes * scale + (0.5 - low * scale))), 0, 255)


@needs_codecs
class Images(PeerTest):
    def pixels(self, path, *flags):
        return self.dump(path, *flags)["images"][0]

    def assert_same_samples(self, path, planes):
        """Deep samples are seen through windows of 255 levels, which show each whole number exactly."""
        least, most = float(planes.min()), float(planes.max())
        windows = [(least, most), *((low, low + 255) for low in np.linspace(least, most, 3).round())]
        for first in range(0, len(planes), 3):
            chosen = np.arange(first, first + 3) % len(planes)
            flags = ("--channels", ",".join(map(str, chosen)))
            if planes.dtype == np.uint8:
                np.testing.assert_array_equal(self.pixels(path, *flags), planes[chosen])
                continue
            for low, high in windows:
                ours = self.pixels(path, *flags, "--intensity", f"range:{low},{high}")
                np.testing.assert_array_equal(ours, stretched(planes[chosen], low, high))

    @needs_shared
    def test_each_real_file_is_equal_or_refused_by_name(self):
        paths = [path for path in (SHARED / "data" / "tiff").rglob("*.*") if path.suffix != ".md"]
        self.assertGreaterEqual(len(paths), 36)
        for path in paths:
            with self.subTest(path.name):
                if path.name in REFUSED:
                    self.assertIn(REFUSED[path.name], self.call("check", path, status=1).stderr)
                    continue
                planes = planes_of(path)
                self.assert_same_samples(path, planes)
                if planes.dtype == np.uint8:
                    np.testing.assert_array_equal(self.pixels(path), planes[np.arange(3) % len(planes)])

    def test_what_tifffile_writes(self):
        path = self.dir / "a.tif"
        numbers = np.random.default_rng(0).integers(0, 700, (4, 40, 50))
        channels = {"metadata": {"axes": "CYX"}, "photometric": "minisblack"}
        for dtype, options in (
            ("u2", {"imagej": True, **channels}),
            ("f4", {"imagej": True, "byteorder": ">", **channels}),
            ("u2", {"ome": True, "compression": "zlib", "predictor": True, "tile": (16, 32), **channels}),
            ("f2", {"compression": "zstd", **channels}),
            ("i8", {"compression": "lzma", "bigtiff": True, **channels}),
            (
                "f4",
                {
                    "compression": "lzw",
                    "predictor": 3,
                    "planarconfig": "separate",
                    "photometric": "minisblack",
                },
            ),
        ):
            with self.subTest(dtype=dtype, **options):
                tifffile.imwrite(path, numbers.astype(dtype), **options)
                self.assert_same_samples(path, numbers)
        for kind in ("imagej", "ome"):
            for axes, name in (("ZYX", "z-stack of 4"), ("TYX", "time series of 4")):
                tifffile.imwrite(path, numbers.astype("u2"), metadata={"axes": axes}, **{kind: True})
                self.assertIn(name, self.call("check", path, status=1).stderr)

    def test_percentiles_are_numpys(self):
        path = self.dir / "a.tif"
        numbers = np.random.default_rng(1).normal(size=(3, 60, 70)) * [[[50]], [[900]], [[8000]]]
        with_gaps = numbers.astype("f4")
        with_gaps[:, :5] = np.nan
        for planes in (
            abs(numbers).astype("u2"),
            numbers.astype("i2"),
            (1e4 * numbers).astype("i4"),
            with_gaps,
        ):
            tifffile.imwrite(path, planes, photometric="rgb", planarconfig="separate")
            low, high = np.nanpercentile(planes.astype(float), [1, 99.8], axis=(1, 2), keepdims=True)
            ours = self.pixels(path, "--intensity", "percentile:1,99.8")
            np.testing.assert_array_equal(ours, stretched(planes, low, high))

    def test_a_shrunk_image_comes_from_its_pyramid(self):
        path = self.dir / "a.ome.tif"
        random = np.random.default_rng(2)
        levels = [random.integers(0, 256, (3, 256 >> i, 320 >> i), "u1") for i in range(3)]
        options = {"tile": (32, 32), "photometric": "minisblack"}
        with tifffile.TiffWriter(path, ome=True) as file:
            file.write(levels[0], subifds=2, metadata={"axes": "CYX"}, **options)
            for level in levels[1:]:
                file.write(level, subfiletype=1, **options)
        for number, level in enumerate(levels):
            pipeline = [{"type": "Resize", "scale_factor": 0.5**number}]
            np.testing.assert_array_equal(self.dump(path, pipeline=pipeline)["images"][0], level)
        exact = self.dump(path, "--exact", pipeline=[{"type": "Resize", "scale_factor": 0.5}])["images"][0]
        self.assert_close(exact, levels[0].reshape(3, 128, 2, 160, 2).mean((2, 4)), 0.5)
