"""Built sets, read back by pycocotools, OpenCV and MMDetection."""

import cv2
import numpy as np
from PIL import Image
from pycocotools import mask as rle

from harness import ROOT, SANITIZED, needs_shared
from peer.common import COCO_VAL, NUCLEI, PeerTest, load_coco, mask_of
from peers import mmdet_dataset


class Build(PeerTest):
    def build(self, path, *flags):
        report = self.report("build", path, "-o", "out", "--force", *flags)
        return report, load_coco(self.dir / "out" / "annotations.json")

    def compare_tiles(self, path, source, built, image):
        masks = {each["id"]: mask_of(source, each) for each in source.imgToAnns[image["id"]]}
        pixels = cv2.imread(str(path.parent / "images" / image["file_name"]), cv2.IMREAD_UNCHANGED)
        for tile in (each for each in built.imgs.values() if each["source_image_id"] == image["id"]):
            x, y, width, height = tile["source_rect"]
            window = np.s_[y : y + height, x : x + width]
            written = cv2.imread(str(self.dir / "out" / "images" / tile["file_name"]), cv2.IMREAD_UNCHANGED)
            lossless = image["file_name"].endswith(".png")
            self.assertLessEqual(np.abs(written.astype(int) - pixels[window]).mean(), 0 if lossless else 3.5)
            labelled = {each["source_id"]: each for each in built.imgToAnns[tile["id"]]}
            self.assertEqual(labelled.keys(), {key for key, mask in masks.items() if mask[window].any()})
            for key, each in labelled.items():
                is_rle = isinstance(each["segmentation"], dict)
                self.assertEqual(is_rle, isinstance(source.anns[key]["segmentation"], dict))
                expected = masks[key][window]
                wrong = mask_of(built, each) != expected
                if each["whole"]:
                    self.assertEqual(expected.sum(), masks[key].sum())
                if each["whole"] or is_rle:
                    self.assertFalse(wrong.any())
                else:  # a cut edge is rounded anew, so it may differ along the outline only
                    outline = cv2.morphologyEx(
                        masks[key], cv2.MORPH_GRADIENT, np.ones((3, 3)), borderValue=0
                    )[window]
                    self.assertFalse((wrong & (outline == 0)).any())

    @needs_shared
    def test_all_that_a_tile_shows_is_labelled(self):
        for path, limit in ((NUCLEI, 40), (COCO_VAL, 12)):
            source = load_coco(path)
            report, built = self.build(path, "--max-instances", limit)
            self.assertLessEqual(max(map(len, built.imgToAnns.values())), limit)
            whole = {
                each["source_id"] for each in built.anns.values() if each["whole"] and not each["iscrowd"]
            }
            unfit = {each["source_id"] for each in report["unfit"]}
            self.assertEqual(whole | unfit, set(source.getAnnIds(iscrowd=False)))
            for image in source.dataset["images"][:: 20 if SANITIZED else 5 if path == NUCLEI else 1]:
                self.compare_tiles(path, source, built, image)
            if path == NUCLEI:
                pixels = [
                    sum(i["width"] * i["height"] for i in each.imgs.values()) for each in (built, source)
                ]
                self.assertEqual(unfit, set())
                self.assertLessEqual(pixels[0], 1.3 * pixels[1])

    def test_fibres_and_rings_are_labelled_wherever_they_show(self):
        """They fill little of their boxes. Every second fibre, and each ring, is an RLE."""
        rng, shapes = np.random.default_rng(0), []
        for number in range(36):
            ends = rng.uniform(5, 495, (2, 2))
            outline = np.r_[ends, ends[::-1] + 2.5].round(2).ravel().tolist()
            shape = rle.merge(rle.frPyObjects([outline], 500, 500))
            if number % 3 == 0:
                ring = np.zeros((500, 500), np.uint8)
                cv2.circle(ring, ends[0].astype(int).tolist(), int(rng.integers(40, 200)), 1, 2)
                shape = rle.encode(np.asfortranarray(ring))
            shapes.append([outline] if number % 3 == 1 else {**shape, "counts": shape["counts"].decode()})
        (self.dir / "images").mkdir()
        cv2.imwrite(str(self.dir / "images" / "a.png"), rng.integers(0, 256, (500, 500), np.uint8))
        image = {"id": 1, "file_name": "a.png", "width": 500, "height": 500}
        annotations = [
            {"id": number, "image_id": 1, "category_id": 1, "segmentation": shape}
            for number, shape in enumerate(shapes)
        ]
        path = self.write_json(
            "set.json", {"images": [image], "annotations": annotations, "categories": [{"id": 1}]}
        )
        source = load_coco(path)
        _, built = self.build(path, "--max-instances", 14)
        self.assertEqual(max(map(len, built.imgToAnns.values())), 14)
        self.compare_tiles(path, source, built, image)
        for each in built.anns.values():
            if isinstance(each["segmentation"], dict):
                self.assertEqual(each["area"], rle.area(each["segmentation"]))
                self.assertEqual(each["bbox"], rle.toBbox(each["segmentation"]).tolist())

    def test_opencv_reads_a_copy_as_its_labels_have_it(self):
        pixels, exif = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8), Image.Exif()
        exif[0x112] = 6  # a quarter turn
        Image.fromarray(pixels).save(self.dir / "a.jpg", exif=exif, progressive=True)
        for width, height, flags in ((64, 48, cv2.IMREAD_IGNORE_ORIENTATION), (48, 64, 0)):
            data = {
                "images": [{"id": 1, "file_name": "a.jpg", "width": width, "height": height}],
                "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [4, 4, 9, 9]}],
                "categories": [{"id": 1}],
            }
            self.build(self.write_json("set.json", data), "--max-instances", 10)
            written = cv2.imread(str(self.dir / "out" / "images" / "a.jpg"))
            self.assertEqual(written.shape, (height, width, 3))
            self.assert_close(written, cv2.imread(str(self.dir / "a.jpg"), cv2.IMREAD_COLOR | flags), 0)

    @needs_shared
    def test_mmdetection_loads_the_result(self):
        _, built = self.build(NUCLEI.with_name("val.json"), "--max-instances", 40)
        pipeline = [{"type": "LoadImageFromFile"}, {"type": "LoadAnnotations", "with_mask": True}]
        data = mmdet_dataset(self.dir / "out" / "annotations.json", pipeline)
        self.assertEqual(sum(len(data[i]["gt_masks"]) for i in range(len(data))), len(built.anns))

    def test_shrinking_matches_an_area_average_and_keeps_the_depth(self):
        pixels = np.random.default_rng(0).integers(0, 65536, (90, 130), np.uint16)
        cv2.imwrite(str(self.dir / "a.png"), pixels)
        annotation = {
            "id": 1,
            "image_id": 1,
            "category_id": 1,
            "segmentation": [[10, 10, 110, 10, 110, 70, 10, 70]],
        }
        data = {
            "images": [{"id": 1, "file_name": "a.png"}],
            "annotations": [annotation],
            "categories": [{"id": 1}],
        }
        _, built = self.build(self.write_json("set.json", data), "--max-side", 52)
        written = cv2.imread(str(self.dir / "out" / "images" / "a.png"), cv2.IMREAD_UNCHANGED)
        self.assert_close(written, cv2.resize(pixels, (52, 36), interpolation=cv2.INTER_AREA), 1)
        self.assertEqual(
            (built.imgs[1]["source_rect"], built.anns[1]["bbox"]), ([0, 0, 130, 90], [4, 4, 40, 24])
        )

    def test_a_baked_pipeline_holds_what_the_loader_makes(self):
        path, config = self.synth(3, 250, "1280x720"), ROOT / "configs" / "crop-and-limit.json"
        _, built = self.build(path, "--config", config, "--repeat", 2, "--quality", 100)
        self.assertEqual(len(built.imgs), 6)
        for index in range(6):
            batch = self.dump(path, "--config", config, skip=index)
            written = cv2.imread(str(self.dir / "out" / "images" / built.imgs[index + 1]["file_name"]))
            self.assertLess(
                np.abs(written[..., ::-1].transpose(2, 0, 1).astype(int) - batch["images"][0]).mean(), 1
            )
            kept = [built.annToRLE(each) for each in built.imgToAnns[index + 1] if not each["iscrowd"]]
            masks = rle.decode(kept).transpose(2, 0, 1)
            self.assertLess((masks != batch["masks"]).sum(), 0.01 * masks.sum())
