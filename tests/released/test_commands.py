"""A release's commands, flags and JSON fields are all still there."""

import re
import shutil

from harness import CROP, TOOL_THREADS, needs_cocodet, read_json, read_log
from released.common import OLD_COCODET, OLD_COCOPREP, ReleaseTest

KINDS = {bool: "boolean", int: "number", float: "number", str: "string", type(None): "null"}


def fields_of(value, path=""):
    """Every leaf's path and kind, such as ".problems[].kind: string"."""
    if isinstance(value, dict):
        return {field for key in value for field in fields_of(value[key], f"{path}.{key}")}
    if isinstance(value, list):
        return {f"{path}: list"} | {field for item in value for field in fields_of(item, f"{path}[]")}
    return {f"{path}: {KINDS[type(value)]}"}


class Commands(ReleaseTest):
    def commands_of(self, tool):
        listing = self.call("--help", tool=tool).stdout.partition("Commands:")[2]
        return re.findall(r"^  ([a-z-]+)  ", listing, re.M)

    def flags_of(self, tool, command):
        listing = self.call(command, "--help", tool=tool).stdout.partition("Options:")[2]
        return set(" ".join(re.findall(r"^  ((?:-\w, )?--[\w-]+)", listing, re.M)).split())

    def assert_keeps_flags(self, old_tool):
        commands = self.commands_of(old_tool)
        self.assertGreater(len(commands), 4)
        for command in commands:
            with self.subTest(command):
                old = self.flags_of(old_tool, command)
                self.assertIn("--json", old)
                self.assertEqual(old - self.flags_of(old_tool.name, command), set())

    def fields_from(self, tool, calls, files):
        """The calls may write into the folder `out`, and `files` are read from there."""
        out = self.dir / "out"
        out.mkdir()
        fields = set()
        for words in calls:
            fields |= fields_of(self.report(*words, tool=tool), words[0])
        fields |= fields_of(self.report(calls[0][0], "--absent", tool=tool, status=2), "failure")
        for name in files:
            fields |= fields_of(
                read_log(out / name) if name.endswith(".jsonl") else read_json(out / name), name
            )
        shutil.rmtree(out)
        return fields

    def assert_keeps_fields(self, old_tool, calls, files):
        self.assertEqual({words[0] for words in calls}, set(self.commands_of(old_tool)))
        old = self.fields_from(old_tool, calls, files)
        self.assertEqual(old - self.fields_from(old_tool.name, calls, files), set())

    def test_cocoprep_keeps_its_flags(self):
        self.assert_keeps_flags(OLD_COCOPREP)

    @needs_cocodet
    def test_cocodet_keeps_its_flags(self):
        self.assert_keeps_flags(OLD_COCODET)

    def test_cocoprep_keeps_its_fields(self):
        content = read_json(self.set)
        results = self.write_json("results.json", [each | {"score": 1} for each in content["annotations"]])
        content["annotations"][0]["image_id"] = 99
        content["categories"].append({"id": 0, "name": "placeholder"})
        faulty = self.write_json("set/faulty.json", content)
        calls = [
            ("check", faulty, "--fix", "out/fixed.json"),
            ("stats", self.set, "--max-instances", 4),
            ("preview", self.set, "-o", "out/sheet.png"),
            ("build", self.set, "-o", "out/built", "--max-instances", 4, "--tile", "16x16"),
            ("build", self.set, "-o", "out/merged", "--max-instances", 4, "--shard", "0/1"),
            ("merge", "out/merged"),
            ("split", self.set, "-o", "out/parts", "--val", 0.5),
            ("synth", "out/synth", "--images", 2, "--instances", 4, "--size", "64x64"),
            ("dump", self.set, "-o", "out/batch.safetensors"),
            ("bench", self.set, "--samples", 8),
            ("eval", self.set, results),
            ("transforms",),
        ]
        self.assert_keeps_fields(OLD_COCOPREP, calls, ["built/annotations.json", "built/report.json"])

    @needs_cocodet
    def test_cocodet_keeps_its_fields(self):
        config = self.write_json("config.json", {"pipeline": CROP})
        training = (self.set, "--model", "nano", "--config", config, "--batch-size", 1, *TOOL_THREADS)
        val = self.set.with_name("val.json")
        image = self.set.parent / "images" / "000001.jpg"
        calls = [
            ("plan", *training),
            ("train", *training, "--val", val, "--steps", 1, "--work-dir", "out"),
            ("predict", "out/last.safetensors", image, "--score-thr", 0, "-o", "out/results.json"),
            ("eval", "out/last.safetensors", val),
            ("devices",),
            ("selftest", "--device", "cpu", "--only", "predict"),
        ]
        self.assert_keeps_fields(
            OLD_COCODET, calls, ["log.jsonl", "val.jsonl", "memory.jsonl", "results.json"]
        )
