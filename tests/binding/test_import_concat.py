"""import-config, on a ConcatDataset."""

import shlex

from binding.common import Converting
from binding.test_import_config import BASE
from harness import needs_cocodet

JOINED = """
first = train_dataloader['dataset']
second = dict(type='RepeatDataset', times=2, dataset={**first, 'data_root': 'other'})
train_dataloader['dataset'] = dict(type='ConcatDataset', datasets=[first, second])
"""


class Concatenation(Converting):
    @needs_cocodet
    def test_our_config_is_also_the_list_of_datasets(self):
        self.synth(3, 2, "64x48")
        self.synth(2, 5, "64x48", "other")
        (self.dir / "mine.py").write_text(BASE + JOINED)
        (self.dir / "configs").mkdir()
        notes = self.convert("import-config", "mine.py", "-o", "configs/ours.json").stderr
        _, _, source, *flags = shlex.split(notes.split("to train: ")[1])
        found = self.report("check", source)
        self.assertEqual((found["images"], found["instances"], found["problems"]), (7, 26, []))
        self.call("plan", source, *flags[: flags.index("--work-dir")], tool="cocodet")
