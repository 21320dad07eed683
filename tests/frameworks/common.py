import os
from pathlib import Path

import mmdet
from mmengine import Config
from mmengine.hooks import Hook
from mmengine.runner import Runner

from binding.common import Converting
from cocoprep.convert import mmconfig
from harness import SHARED, doc_blocks, doc_pages, read_json
from peer_extras import EXTRAS
from peers import RCNN_CONFIGS

CONFIGS = Path(mmdet.__file__).parent / ".mim" / "configs"
TINY = CONFIGS / "rtmdet" / "rtmdet-ins_tiny_8xb32-300e_coco.py"
ROTATED_CONFIGS = Path(EXTRAS, "mmrotate", ".mim", "configs")
TWO_STAGE_CONFIGS = {
    family: (ROTATED_CONFIGS if family == "oriented-rcnn" else CONFIGS) / name
    for family, name in RCNN_CONFIGS.items()
}
NUCLEI = SHARED / "data" / "nuclei" / "train.json"
NO_VALIDATION = {"val_cfg": None, "val_dataloader": None, "val_evaluator": None}


class Witness(Hook):
    def __init__(self):
        self.batches, self.losses = [], []

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        self.batches.append(
            [
                (s.img_id, tuple(i.shape), int(i.sum()), len(s.gt_instances))
                for i, s in zip(data_batch["inputs"], data_batch["data_samples"])
            ]
        )

    def after_train_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        self.losses.append({name: float(value) for name, value in outputs.items()})


def documented_lines():
    """What the manual adds to a config; all its pages must agree."""
    blocks = {block for page in doc_pages() for block in doc_blocks(page, "python")}
    (lines,) = [block for block in blocks if "custom_imports" in block]
    exec(lines, names := {})
    return names


def rescale(steps, changes):
    """The same pipeline at a size that two cores can train on."""
    for step in steps:
        for key in ("scale", "img_scale", "crop_size", "size"):
            if key in step:
                step[key] = tuple(changes.get(side, side) for side in step[key])


def adapt(section, classes):
    """No downloads, no SyncBN, and our classes."""
    for key, value in section.items() if isinstance(section, dict) else enumerate(section):
        if key == "init_cfg" or (key == "type" and value == "SyncBN"):
            section[key] = None if key == "init_cfg" else "BN"
        elif key == "num_classes":
            section[key] = classes
        elif isinstance(value, (dict, list)):
            adapt(value, classes)


def narrow_changes(family, classes):
    """For the `model` of a config that has a stock two-stage one as its base."""
    widths = {"in_channels": 16, "out_channels": 16, "conv_out_channels": 16, "fc_out_channels": 32}

    def narrowed(part):
        if isinstance(part, list):
            return [narrowed(each) for each in part]
        return part | {key: value for key, value in widths.items() if key in part}

    stock = mmconfig.read(TWO_STAGE_CONFIGS[family])["model"]["roi_head"]
    heads = {name: narrowed(part) for name, part in stock.items() if name.endswith(("_head", "_extractor"))}
    adapt([heads["bbox_head"], heads.get("mask_head")], classes)
    return {
        "backbone": {"depth": 18, "base_channels": 8, "init_cfg": None},
        "neck": {"in_channels": [8, 16, 32, 64], "out_channels": 16},
        "rpn_head": {"in_channels": 16, "feat_channels": 24},
        "roi_head": heads,
    }


class RunnerTest(Converting):
    def subset(self, path, count):
        content = read_json(path)
        content["images"] = content["images"][:count]
        content["annotations"] = [
            a for a in content["annotations"] if a["image_id"] in {i["id"] for i in content["images"]}
        ]
        (self.dir / "images").symlink_to(path.parent / "images")
        return self.write_json("subset.json", content)

    def config(self, stock, path, sizes):
        """A stock config, pointed at a dataset, with the lines that docs/python.md adds."""
        config = Config.fromfile(stock)
        config.custom_imports = documented_lines()["custom_imports"]
        config.train_cfg = {**documented_lines()["train_cfg"], "max_epochs": 1}
        names = tuple(category["name"] for category in read_json(path)["categories"])
        adapt(config.model, len(names))
        for loader in (config.train_dataloader, config.val_dataloader):
            loader.update(batch_size=2, num_workers=0, persistent_workers=False)
            loader.dataset.update(
                data_root=str(path.parent),
                ann_file=path.name,
                metainfo={"classes": names},
            )
            loader.dataset.data_prefix = {"img": "images"}
            rescale(loader.dataset.pipeline, sizes)
        config.val_evaluator.ann_file = str(path)
        config.update(work_dir=str(self.dir / "work"), log_level="WARNING", randomness={"seed": 1})
        config.update(test_cfg=None, test_dataloader=None, test_evaluator=None)
        config.default_hooks.checkpoint.interval = 1
        # MMEngine keeps visualizers by name, with the first folder they were given.
        config.visualizer.name = self.dir.name
        return config

    def train(self, config):
        # PyTorch 2.6 and later refuse MMEngine's own checkpoints without this.
        os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"
        config.dump(self.dir / "config.py")
        runner, witness = Runner.from_cfg(Config.fromfile(self.dir / "config.py")), Witness()
        runner.register_hook(witness)
        runner.train()
        witness.runner = runner
        return witness
