"""The sets, shards, batches, loader states and configs of a release."""

import json
import shutil

from checkpoints import read_tensors
from harness import BUILD, CROP, ROOT, read_json
from released.common import OLD_COCOPREP, PYTHON, RELEASE, ReleaseTest, needs_numpy

# Prints the state after two batches, or after loading one, and then what follows into the next epoch.
LOADER_SCRIPT = """
import json, sys, zlib
import cocoprep

loader = cocoprep.Loader("set/train.json", config="config.json", seed=0 if sys.argv[1:] else 7)
if sys.argv[1:]:
    loader.load_state_dict(json.loads(sys.argv[1]))
    epoch = iter(loader)
else:
    list(loader)
    epoch = iter(loader)
    next(epoch), next(epoch)
state = loader.state_dict()
batches = [
    [batch.epoch, batch.boxes.tolist(), zlib.crc32(batch.images.tobytes() + batch.masks.tobytes())]
    for source in (epoch, loader)
    for batch in source
]
print(json.dumps({"state": state, "batches": batches, "counts": loader.counts}))
"""


def contents(folder):
    return {
        str(path.relative_to(folder)): read_json(path) if path.suffix == ".json" else path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file()
    }


class DataFiles(ReleaseTest):
    def old_build(self, *flags):
        return self.report("build", self.set, "-o", "old", "--max-instances", 4, *flags, tool=OLD_COCOPREP)

    def test_a_built_set_is_read_whole(self):
        self.old_build()
        path = self.dir / "old" / "annotations.json"
        built = read_json(path)
        self.assertGreater(len(built["images"]), 6)
        found = self.report("check", path, "--strict")
        self.assertEqual(found["images"], len(built["images"]))
        self.assertEqual(found["instances"], len(built["annotations"]))
        self.assertEqual(found["mask_pixels"], self.report("check", path, tool=OLD_COCOPREP)["mask_pixels"])
        parts = self.report("split", path, "-o", "parts", "--val", 0.5)
        self.assertEqual((parts["train"]["sources"], parts["val"]["sources"]), (3, 3))

    def test_shards_merge_into_the_set_that_the_release_makes(self):
        for shard in ("0/2", "1/2"):
            self.old_build("--shard", shard)
        shutil.copytree(self.dir / "old", self.dir / "new")
        self.call("merge", "old", tool=OLD_COCOPREP)
        self.call("merge", "new")
        old = contents(self.dir / "old")
        self.assertGreater(len(old["annotations.json"]["images"]), 6)
        self.assert_holds(contents(self.dir / "new"), old)

    def test_a_dump_has_the_same_tensors(self):
        load = {"type": "LoadAnnotations", "with_mask": True, "with_seg": True}
        config = self.write_json("config.json", {"pipeline": [load, *CROP]})
        flags = ("--config", config, "--seed", 3, "--skip", 4, "--mask-stride", 2, "--rotated-boxes")
        self.call("dump", self.set, "-o", "old.safetensors", *flags, tool=OLD_COCOPREP)
        self.call("dump", self.set, "-o", "new.safetensors", *flags)
        old_metadata, old = read_tensors(self.dir / "old.safetensors")
        new_metadata, new = read_tensors(self.dir / "new.safetensors")
        self.assertLessEqual({"images", "masks", "semantic", "rotated_boxes"}, old.keys())
        self.assert_holds(new, old)
        self.assert_holds(new_metadata, old_metadata)

    def run_loader(self, root, build, *words):
        variables = {"PYTHONPATH": root / "python", "COCOPREP_BUILD": build}
        return json.loads(self.run_program(PYTHON, "-c", LOADER_SCRIPT, *words, **variables))

    @needs_numpy
    def test_a_loader_state_leads_to_the_same_batches(self):
        for sampling in ({}, {"repeat": 2, "filter_empty_gt": True, "group_by_aspect_ratio": True}):
            with self.subTest(sampling):
                self.write_json("config.json", {"pipeline": CROP, **sampling})
                old = self.run_loader(RELEASE, RELEASE / "build")
                self.assertGreater(len(old["batches"]), 3)
                self.assert_holds(self.run_loader(ROOT, BUILD, json.dumps(old["state"])), old)

    def test_its_configs_load(self):
        configs = sorted(RELEASE.glob("configs/*.json"))
        self.assertTrue(configs)
        for config in configs:
            with self.subTest(config.name):
                self.call("dump", self.set, "--config", config, "--mask-stride", 4, "-o", "batch.safetensors")
                if (BUILD / "cocodet").exists():
                    self.call("plan", self.set, "--config", config, tool="cocodet")
