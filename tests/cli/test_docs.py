"""The manual's commands, configs and links. Training is cut to one step."""

import json
import os
import re
import shutil
import subprocess

from harness import (
    BUILD,
    ROOT,
    ToolTest,
    doc_blocks,
    doc_pages,
    mpirun,
    needs_cocodet,
    needs_mpi,
    read_json,
    without_sanitizers,
)

RUN_ELSEWHERE = {
    r"^make ": "CI's own stages, and test_install",
    r"--pretrained": "tests/peer",
    r"^pip install": "tests/packages",
    r"import-weights|export-onnx": "tests/frameworks",
    r"PKG_CONFIG_PATH|pkg-config": "test_install",
    r"^srun|--device cuda": "nowhere: they need a cluster or a GPU",
}


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@without_sanitizers
class Docs(ToolTest):
    def set_the_scene(self):
        self.call("synth", "set", "--images", 4, "--instances", 6, "--size", "64x64")
        home = self.dir / "set"
        shutil.copy(home / "train.json", home / "export.json")
        for name, target in {"photos": home / "images", "configs": ROOT / "configs"}.items():
            (home / name).symlink_to(target)
        for folder, kind in (
            ("cells/train", "labels"),
            ("cells/val", "labels"),
            ("stained", "cellpose"),
            ("fruit", "yolo"),
        ):
            self.call("convert", "set/train.json", "-o", home / folder, "--to", kind)
        (home / "build").mkdir()
        (home / "build" / "cocoprep").symlink_to(BUILD / "cocoprep")
        launcher = " ".join([shutil.which("mpirun") or "mpirun", *mpirun(2)[1:]])
        for name, line in {
            "cocodet": f'[ "$1" != train ] || set -- "$@" --steps 1\nexec "{BUILD}/cocodet" "$@"',
            "mpirun": f'while [ "$1" != cocodet ]; do shift; done\nexec {launcher} "$@"',
        }.items():
            (home / "build" / name).write_text(f"#!/bin/sh\n{line}\n")
            (home / "build" / name).chmod(0o755)
        self.call("train", "set/val.json", "--model", "tiny", "--steps", 1, "--work-dir", ".", tool="cocodet")
        shutil.copy(self.dir / "last.safetensors", home / "coco.safetensors")
        return home

    @needs_cocodet
    @needs_mpi
    def test_the_commands_run(self):
        scene, ran = self.set_the_scene(), 0
        for page in doc_pages():
            home = shutil.copytree(scene, self.dir / page.stem, symlinks=True)
            env = {**os.environ, "PATH": f"{home}/build:{os.environ['PATH']}"}
            for line in "".join(doc_blocks(page, "sh")).splitlines():
                if any(re.search(pattern, line) for pattern in RUN_ELSEWHERE):
                    continue
                if "--seg-maps" in line:  # it finds that this set has none
                    line += " 2>&1 | grep -q stuffthingmaps"
                with self.subTest(page=page.name, line=line):
                    done = subprocess.run(line, shell=True, cwd=home, env=env, capture_output=True, text=True)
                    self.assertEqual(done.returncode, 0, done.stderr)
                    ran += 1
        self.assertGreater(ran, 12)

    def test_the_configs_load(self):
        path = self.synth()
        names = [category["name"] for category in read_json(path)["categories"]]
        (self.dir / "classes.txt").write_text("\n".join(names))
        shown = [json.loads(block) for page in doc_pages() for block in doc_blocks(page, "json")]
        self.assertGreater(len(shown), 1)
        for config in [
            *(self.write_json(f"{i}.json", each) for i, each in enumerate(shown)),
            *ROOT.glob("configs/*"),
        ]:
            with self.subTest(config.name):
                self.call("dump", path, "--config", config, "--mask-stride", 4, "-o", "batch.safetensors")

    @needs_cocodet
    def test_the_page_of_config_keys_is_up_to_date(self):
        declared = self.call(tool="tests/model/print_config_keys").stdout
        self.assertNotIn("(null)", declared, "a key has no help")
        self.assertEqual((ROOT / "docs" / "config-keys.md").read_text(), declared, "run `make reference`")

    def test_the_links_lead_somewhere(self):
        for page in doc_pages():
            for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
                target = page.parent / file if file else page
                with self.subTest(page=page.name, link=f"{file}#{anchor}"):
                    self.assertTrue(target.exists())
                    self.assertTrue(not anchor or anchor in anchors_of(target))
