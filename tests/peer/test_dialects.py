"""Odd files against their pictures, pycocotools and Pillow."""

import cv2
import numpy as np
from PIL import Image, ImageOps

from harness import SHARED, needs_shared, read_json
from peer.common import PeerTest, load_coco, mask_of


def painted_part(pixels):
    """The made-up cases have light objects on a dark ground."""
    return pixels.max(axis=0) > 128


def read_with_pillow(path):
    with Image.open(path) as image:
        if image.mode.startswith("I"):  # Pillow would clip these, rather than scale them
            return np.stack([np.asarray(image) >> 8] * 3)
        image.info.pop("transparency", None)
        return np.asarray(ImageOps.exif_transpose(image).convert("RGB")).transpose(2, 0, 1)


@needs_shared
class Dialects(PeerTest):
    def test_masks_lie_on_the_painted_objects(self):
        for case in sorted((SHARED / "cases").iterdir()):
            expected, path = read_json(case / "expect.json"), case / "annotations.json"
            if expected["outcome"] == "error":
                continue
            with self.subTest(case.name):
                batch = self.dump(path, batch_size=expected["images"])
                masks, offsets = batch["masks"], batch["offsets"]
                self.assertEqual((len(masks), masks.sum()), (expected["instances"], expected["mask_pixels"]))
                for sample, pixels in enumerate(batch["images"]):
                    self.assertLess(painted_part(pixels).mean(), 0.6)
                    for mask in masks[offsets[sample] : offsets[sample + 1]]:
                        inside = cv2.erode(mask, np.ones((3, 3))) > 0  # JPEG blurs the outline
                        self.assertTrue(painted_part(pixels)[inside].all())

                self.call("check", path, "--fix", "fixed.json")
                coco = load_coco(self.dir / "fixed.json")
                self.assertEqual(len(coco.anns), expected["instances"] + expected["crowd"])
                drawn = [a for a in coco.anns.values() if a["segmentation"] and not a["iscrowd"]]
                self.assertEqual(sum(mask_of(coco, a).sum() for a in drawn), expected["mask_pixels"])
                built = self.report("build", path, "-o", case.name, "--max-instances", 99)
                self.assertEqual(
                    (built["images"], built["annotations"]), (expected["images"], len(coco.anns))
                )

    def test_exports_keep_every_annotation(self):
        paths = sorted((SHARED / "data" / "exports").glob("*/annotations.json"))
        self.assertTrue(paths)
        for path in paths:
            with self.subTest(path.parent.name):
                has_images = any(each.is_dir() for each in path.parent.iterdir())
                flags = ("--crowds-as-instances", "--strict", *([] if has_images else ["--no-images"]))
                found = self.report("check", path, "--fix", "fixed.json", *flags)
                listed, coco = read_json(path)["annotations"], load_coco(self.dir / "fixed.json")
                self.assertEqual((found["instances"], len(coco.anns)), (len(listed),) * 2)
                for before, after in zip(listed, coco.dataset["annotations"]):
                    shape = before.get("segmentation")
                    self.assertEqual(bool(after["segmentation"]), bool(shape))
                    if shape:
                        flat = isinstance(shape, list) and not isinstance(shape[0], list)
                        expected = coco.annToRLE({**after, "segmentation": [shape] if flat else shape})
                        ours = coco.annToRLE(after)
                        self.assertEqual(np.bytes_(ours["counts"]), np.bytes_(expected["counts"]))

    def test_every_image_reads_as_pillow_reads_it_or_is_refused_by_name(self):
        paths = sorted((SHARED / "data" / "image-formats").glob("*/*"))
        self.assertGreater(len(paths), 50)
        for path in paths:
            with self.subTest(path.name):
                if path.name == "monkey12.jpg":
                    self.assertRegex(self.call("check", path, status=1).stderr, "12-bit JPEG.*convert it")
                else:
                    self.assert_close(self.dump(path, "--strict")["images"][0], read_with_pillow(path), 0)


class Depth(PeerTest):
    def test_a_crop_of_narrow_colour_with_opaque_alpha(self):
        pixels = np.random.default_rng(0).integers(0, 1024, (40, 50, 4), np.uint16)
        pixels[..., 3] = 65535
        cv2.imwrite(str(self.dir / "a.png"), pixels)
        batch = self.dump(
            "a.png",
            "--no-cache",
            pipeline=[{"type": "RandomCrop", "crop_size": [20, 20], "allow_negative_crop": True}],
        )
        x, y = batch["to_source"][0, :, 2].astype(int)
        self.assertTrue(x and y)
        self.assert_close(
            batch["images"][0], pixels[y : y + 20, x : x + 20, 2::-1].transpose(2, 0, 1) >> 2, 0
        )


class OddImages(PeerTest):
    def noise(self, mode):
        pixels = np.random.default_rng(0).integers(0, 256, (37, 53, 3), np.uint8)
        return Image.fromarray(pixels).convert(mode)

    def test_a_png_is_turned_as_pillow_turns_it(self):
        exif = Image.Exif()
        for mode in ("RGB", "RGBA", "L", "P", "1"):
            for exif[0x112] in range(1, 9):
                self.noise(mode).save(self.dir / "a.png", exif=exif)
                self.assert_close(self.dump("a.png")["images"][0], read_with_pillow(self.dir / "a.png"), 0)

    def test_tiles_of_a_turned_png_are_upright_at_their_own_depth(self):
        exif = Image.Exif()
        exif[0x112] = 6
        stored = np.random.default_rng(0).integers(0, 65536, (32, 64), np.uint16)
        Image.fromarray(stored).save(self.dir / "a.png", exif=exif)
        self.call("build", "a.png", "-o", "out", "--tile", "32x32")
        tiles = read_json(self.dir / "out" / "annotations.json")["images"]
        self.assertGreater(len(tiles), 1)
        for tile in tiles:
            x, y, width, height = tile["source_rect"]
            pixels = cv2.imread(str(self.dir / "out" / "images" / tile["file_name"]), cv2.IMREAD_UNCHANGED)
            self.assert_close(pixels, np.rot90(stored, -1)[y : y + height, x : x + width], 0)

    def test_a_jpeg_without_its_end_marker_is_read_only_if_it_is_whole(self):
        path, pixels = self.dir / "a.jpg", np.asarray(self.noise("RGB"))
        for options in ([], [cv2.IMWRITE_JPEG_PROGRESSIVE, 1], [cv2.IMWRITE_JPEG_RST_INTERVAL, 2]):
            cv2.imwrite(str(path), pixels, options)
            content, expected = path.read_bytes(), read_with_pillow(path)
            for trailer in (b"", b"\xff", bytes(99), b"\xff\xe1 a camera's trailer"):
                with self.subTest(options=options, trailer=trailer):
                    path.write_bytes(content[:-2] + trailer)
                    self.assert_close(self.dump("a.jpg", "--strict")["images"][0], expected, 0)
            for end in (content.rindex(b"\xff\xda"), len(content) // 2, len(content) - 12):
                path.write_bytes(content[:end])
                self.assertIn("ends part-way", self.call("check", "a.jpg", status=1).stderr)

    def test_a_flat_jpeg_of_a_few_bits_a_block_is_whole_without_its_end_marker(self):
        flat = np.full((1000, 1000, 3), 90, np.uint8)
        content = cv2.imencode(".jpg", flat, [cv2.IMWRITE_JPEG_PROGRESSIVE, 1])[1].tobytes()
        (self.dir / "a.jpg").write_bytes(content[:-2])
        self.call("check", "a.jpg", "--strict")

    def test_a_cut_jpeg_takes_no_memory_for_the_pixels_that_it_only_claims(self):
        content = cv2.imencode(".jpg", np.asarray(self.noise("RGB")), [cv2.IMWRITE_JPEG_PROGRESSIVE, 1])[
            1
        ].tobytes()
        (self.dir / "two").mkdir()
        (self.dir / "two" / "a.jpg").write_bytes(content)
        size = content.index(b"\xff\xc2") + 5
        (self.dir / "two" / "b.jpg").write_bytes(
            content[:size] + bytes([64, 0, 64, 0]) + content[size + 4 : -2]
        )
        found = self.report("bench", "two", "--samples", 2)
        self.assertLessEqual(found["peak_rss_bytes"], found["planned_bytes"])
