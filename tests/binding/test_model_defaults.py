"""The converters' copy of each family's defaults is cocodet's, so stating all of them changes nothing."""

from cocoprep.convert.architectures import DEFAULT_SETTINGS, RETINANET, RETINANET_BIFPN
from cocoprep.onnx_export.network import describe
from harness import ToolTest, needs_cocodet, read_log

KEY_OF_THE_OTHER_NECK = {RETINANET: "bifpn_layers", RETINANET_BIFPN: "add_extra_convs"}
NARROW = {"base_channels": 8, "neck_channels": 16, "feat_channels": 16}
NARROW |= {"rpn_channels": 24, "fc_channels": 32, "mask_channels": 16}


def defaults_of(family):
    return {
        key: value
        for key, value in DEFAULT_SETTINGS[family].items()
        if value not in ([], None) and key != KEY_OF_THE_OTHER_NECK.get(family)
    }


@needs_cocodet
class Defaults(ToolTest):
    def setUp(self):
        super().setUp()
        self.set = self.synth(1, 6, "256x256")  # large enough for every limit on proposals to count

    def words_for(self, family, settings):
        config = {"pipeline": [], "model": settings, "schedule": {"batch_size": 1, "calibrate": False}}
        return self.set, "--model", f"{family}-r18", "--config", self.write_json("config.json", config)

    def weight_bytes(self, family, settings):
        return self.report("plan", *self.words_for(family, settings), tool="cocodet")["weight_bytes"]

    def losses_and_graph(self, family, settings, folder):
        self.call(
            "train", *self.words_for(family, settings), "--steps", 1, "--work-dir", folder, tool="cocodet"
        )
        (line,) = read_log(folder / "log.jsonl")
        losses = {key: value for key, value in line.items() if "loss" in key}
        return losses, describe(folder / "last.safetensors")["nodes"]

    def test_the_widths_give_the_same_weights(self):
        for family in DEFAULT_SETTINGS:
            with self.subTest(family):
                self.assertEqual(
                    self.weight_bytes(family, defaults_of(family)), self.weight_bytes(family, {})
                )

    def assert_same_step_and_graph(self):
        for family in DEFAULT_SETTINGS:
            with self.subTest(family):
                defaults = defaults_of(family)
                narrow = {key: value for key, value in NARROW.items() if key in defaults}
                stated = self.losses_and_graph(family, defaults | narrow, self.dir / family / "stated")
                unstated = self.losses_and_graph(family, narrow, self.dir / family / "unstated")
                self.assertEqual(stated[0], unstated[0])
                self.assertTrue(stated[1] == unstated[1], "the graphs differ")

    def test_the_rest_give_the_same_step_on_a_few_large_objects(self):
        """The assigners' thresholds decide which anchors and RoIs are positives."""
        self.assert_same_step_and_graph()

    def test_the_rest_give_the_same_step_on_a_crowd(self):
        """The samplers reach their shares of positives."""
        self.set = self.synth(1, 250, "256x256", name="crowd")
        self.assert_same_step_and_graph()
