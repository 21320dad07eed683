"""A refusal says what is really wrong, and suggests only what could have been meant."""

import pickle
import zipfile

from harness import ToolTest, needs_cocodet


class Hints(ToolTest):
    def setUp(self):
        super().setUp()
        self.set = self.synth(2, 3, "64x48")

    def dump(self, config, status=1):
        self.write_json("config.json", config)
        words = ("dump", self.set, "-o", "batch.safetensors", "--config", "config.json")
        return self.call(*words, status=status).stderr

    def test_a_transform_that_we_lack_is_not_taken_for_a_slip(self):
        for name, nearest in [
            ("RandomToneCurve", "RandomGamma"),
            ("ISONoise", "GaussNoise"),
            ("OpticalDistortion", "GridDistortion"),
            ("LongestMaxSize", "Resize, the nearest"),
            ("RandomFog", "cocoprep transforms"),
            ("RandomRain", "cocoprep transforms"),
            ("LoadPanopticAnnotations", "cocoprep transforms"),
        ]:
            message = self.dump([{"type": "Albu", "transforms": [{"type": name}]}])
            self.assertRegex(message, f"{name}.*not supported.*{nearest}")
            self.assertNotIn("did you mean", message)

    def test_what_a_transform_cannot_do_is_refused_by_name(self):
        normalize = {"type": "Normalize", "mean": 0, "std": 1}
        for steps, hint in [
            ([normalize, {"type": "ElasticTransform"}], r"\(ElasticTransform\).*before Normalize"),
            ([{"type": "Perspective", "fit_output": True}], "fit_output is not supported"),
            (
                [{"type": "ImageCompression", "compression_type": 1}],
                "compression_type is 1, and must be jpeg",
            ),
            ([{"type": "Affine", "shear": [-45, 45]}], "can flatten the picture"),
            ([{"type": "Affine", "scale": {"z": 2}}], "an x and a y"),
            ([{"type": "GaussNoise", "var_limit": 9, "std_range": [0, 1]}], "either var_limit"),
            ([{"type": "RandAugment", "aug_num": 16}], "aug_num must not exceed"),
            ([{"type": "RandAugment", "aug_space": [[{"type": "Mosaic"}], []]}], "steps that mix images"),
            ([{"type": "RandomCenterCropPad"}], "give it crop_size"),
            ([{"type": "RandomChoice", "transforms": [[], [{"type": "ShearX"}] * 7]}], "at most 6 steps"),
        ]:
            self.assertRegex(self.dump(steps), hint)

    def test_a_slip_gets_its_suggestion(self):
        for typed, meant in [
            ("Pda", "Pad"),
            ("mosiac", "Mosaic"),
            ("Flip", "RandomFlip"),
            ("Resizes", "Resize"),
        ]:
            self.assertIn(f'did you mean "{meant}"', self.dump([{"type": typed}]))

    def test_an_argument_or_flag_like_no_other_gets_no_suggestion(self):
        message = self.dump([{"type": "RandomFlip", "height": 3}])
        self.assertIn('unknown argument "height"; remove it, or use one of: prob, direction', message)
        message = self.call("bench", self.set, "--colour", status=2).stderr
        self.assertIn("unknown option --colour\nSee `cocoprep bench --help`", message)

    def test_a_class_command_or_listed_transform_like_no_other_gets_no_suggestion(self):
        for message, expected in [
            (self.dump({"pipeline": [], "classes": ["aeroplane"]}), '"aeroplane" is not a category'),
            (self.call("augment", status=2).stderr, "unknown command 'augment'"),
            (self.call("transforms", "Defocus", status=2).stderr, '"Defocus" is not a supported transform'),
        ]:
            self.assertIn(expected, message)
            self.assertNotIn("did you mean", message)

    def test_one_class_as_a_text_is_told_to_be_a_list(self):
        self.assertRegex(self.dump({"pipeline": [], "classes": "cell"}), r'config.json: classes .*\["cell"\]')

    def test_mmengines_scope_is_passed_over_and_tells_the_version(self):
        message = self.dump([{"type": "Pad", "size": [96, 64], "_scope_": "mmdet"}], status=0)
        self.assertNotIn("mmdet_version", message)
        self.assertIn(b'"shape":[2,3,64,96]', (self.dir / "batch.safetensors").read_bytes())

    def test_normalize_on_albumentations_scale_is_noted_outside_albu(self):
        self.assertIn("by 255", self.dump([{"type": "Normalize", "mean": 0.45, "std": 0.22}], status=0))
        self.assertEqual(self.dump([{"type": "Normalize", "mean": 0, "std": 1}], status=0), "")
        sometimes = {"type": "Albu", "transforms": [{"type": "Normalize", "p": 0.5}]}
        self.assertIn("set p to 1", self.dump([sometimes]))

    @needs_cocodet
    def test_a_pth_is_sent_to_import_weights(self):
        (self.dir / "legacy.pth").write_bytes(pickle.dumps(0x1950A86A20F9469CFC6C, 2))
        with zipfile.ZipFile(self.dir / "zipped.pth", "w") as archive:
            archive.writestr("archive/data.pkl", pickle.dumps({}, 2))
        for name in ("legacy.pth", "zipped.pth"):
            for words in [
                ("predict", name, self.set, "-o", "results.json"),
                ("plan", self.set, "--model", "nano", "--load-from", name),
            ]:
                message = self.call(*words, tool="cocodet", status=1).stderr
                self.assertIn(f"python -m cocoprep import-weights {name}", message)
