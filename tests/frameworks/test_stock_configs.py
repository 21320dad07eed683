"""import-config on every config that MMDetection ships."""

import json

from mmengine import Config

from cocoprep import ArgumentError
from cocoprep.__main__ import run_import_config
from frameworks.common import CONFIGS
from harness import ToolTest, needs_cocodet, read_json


class StockConfigs(ToolTest):
    def assert_unusable(self, path, message):
        """A refusal must be of a config that has no single training set, or that MMEngine cannot read."""
        if "_base_" in message.removeprefix(str(path)):
            with self.assertRaises((OSError, ImportError, ValueError)):
                Config.fromfile(path, import_custom_modules=False)
        else:
            self.assertRegex(message, "name a config for training|needs one COCO file|need the same pipeline")

    def set_with(self, synthetic, names):
        content = read_json(synthetic)
        for annotation in content["annotations"]:
            annotation["category_id"] = 1
        content["categories"] = [{"id": number, "name": name} for number, name in enumerate(names, 1)]
        return self.write_json("set/renamed.json", content)

    @needs_cocodet
    def test_each_is_imported_and_planned_or_refused_for_a_reason(self):
        synthetic, output = self.synth(2, 3, "96x96"), self.dir / "ours.json"
        sources_of = {}
        for path in sorted(CONFIGS.rglob("*.py")):
            with self.subTest(path.name):
                try:
                    run_import_config(path, output)
                except ArgumentError as error:
                    self.assert_unusable(path, str(error))
                else:
                    sources_of.setdefault(output.read_text(), []).append(path.name)
        imported = [name for names in sources_of.values() for name in names]
        self.assertGreater(len(imported), 790)
        self.assertIn("mask-rcnn_r50_fpn_albu-1x_coco.py", imported)
        for text, names in sources_of.items():
            with self.subTest(names[0]):
                ours = json.loads(text)
                ours.pop("seg_prefix", None)  # COCO's maps are not here
                output.write_text(json.dumps(ours))
                path = self.set_with(synthetic, ours.get("classes", ["object"]))
                flags = () if "model" in ours else ("--model", "nano")
                self.call("plan", path, *flags, "--config", output, tool="cocodet")
