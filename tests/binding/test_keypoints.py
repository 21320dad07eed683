"""Keypoints stay on the pixels that they mark."""

import warnings

import numpy as np

import cocoprep
from cli.label_sets import FormatTest, label_png
from harness import read_json

NAMES = ["head", "Left wing", "Right wing", "legL", "legR"]
MIRRORED = [0, 2, 1, 4, 3]
POINTS = [(32, 10), (14, 20), (50, 20), (24, 38), (40, 38)]
GREYS = [50, 100, 150, 200, 250]  # of the patch around each


def patches(x, y):
    return sum(grey for (px, py), grey in zip(POINTS, GREYS) if -4 <= x - px < 4 and -4 <= y - py < 4)


class Keypoints(FormatTest):
    def setUp(self):
        super().setUp()
        self.write("images/a.png", label_png(patches))
        points = [value for point in POINTS for value in (*point, 2)]
        self.coco = {
            "images": [{"id": 1, "file_name": "a.png"}],
            "annotations": [
                {"id": 1, "image_id": 1, "category_id": 1, "bbox": [8, 4, 48, 40], "keypoints": points}
            ],
            "categories": [{"id": 1, "name": "fly", "keypoints": NAMES}],
        }

    def batch(self, pipeline, size=1):
        path = self.write_json("set.json", self.coco)
        return next(iter(cocoprep.Loader(path, pipeline=pipeline, batch_size=size, repeat=size)))

    def test_they_follow_the_pixels_and_change_sides_in_a_mirror(self):
        pipeline = [
            {"type": "RandomFlip", "prob": 0.75, "direction": ["horizontal", "vertical", "diagonal"]},
            {"type": "RandomAffine", "max_rotate_degree": 60, "scaling_ratio_range": (0.9, 1.3)},
            {"type": "Resize", "scale": (160, 100)},
            {"type": "RandomCrop", "crop_size": (110, 80)},
            {"type": "Pad", "size": (160, 160)},
        ]
        batch = self.batch(pipeline, 64)
        seen = mirrors = 0
        for image, back, points in zip(batch.images, batch.to_source, batch.keypoints):
            is_mirror = np.linalg.det(back[:, :2]) < 0
            mirrors += is_mirror
            for number, (x, y, visibility) in enumerate(points):
                if not visibility:
                    self.assertEqual((x, y), (0, 0))
                    continue
                seen += 1
                self.assertTrue(0 <= x <= 110 and 0 <= y <= 80)
                self.assertEqual(image[0, int(y), int(x)], GREYS[MIRRORED[number] if is_mirror else number])
        self.assertTrue(100 < seen < 300 and 16 < mirrors < 48, (seen, mirrors))

    def test_instances_with_fewer_or_unreadable_ones_get_zeros(self):
        first = self.coco["annotations"][0]
        for x, points in enumerate([[3, 4, 1, 9, 9, 0], None, [1, 2], "abc"]):
            self.coco["annotations"].append({**first, "bbox": [x, 0, 9, 9], "keypoints": points})
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            points = self.batch([]).keypoints
        self.assertIn("keypoints cannot be read", str(caught[0].message))
        self.assertEqual((points.shape, points[1, 0].tolist()), ((5, 5, 3), [3, 4, 1]))
        self.assertEqual(points.reshape(-1, 3)[6:].any(), False)
        self.assertEqual(self.report("check", "set.json")["problem_counts"], {"bad_keypoints": 2})
        self.assertIsNone(next(iter(cocoprep.Loader(self.dir / "images"))).keypoints)

    def test_yolos_flip_idx_and_build(self):
        self.write("data.yaml", "train: images\nnames: [fly]\nkpt_shape: [3, 2]\nflip_idx: [0, 2, 1]\n")
        self.write("labels/a.txt", "0 .5 .5 .9 .9 .5 .25 .25 .5 0 0\n")
        config = self.write_json("flip.json", [{"type": "RandomFlip", "prob": 1}])
        self.call("build", "data.yaml", "-o", "built", "--config", config)
        (annotation,) = read_json(self.dir / "built" / "annotations.json")["annotations"]
        self.assertEqual(
            (annotation["keypoints"], annotation["num_keypoints"]), ([32, 12, 2, 0, 0, 0, 48, 24, 2], 2)
        )
