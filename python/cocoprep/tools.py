"""The command-line tools as functions. Each returns its JSON, and takes flags as keywords."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any, NoReturn

from cocoprep._native import StrPath, find_built
from cocoprep.errors import ArgumentError, DataWarning, Error
from cocoprep.pipeline import to_json


def _flags(options: dict[str, Any]) -> list[str]:
    flags = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            flags.append(flag)
        elif value is not None and value is not False:
            flags.append(f"{flag}={'x'.join(map(str, value)) if isinstance(value, tuple) else value}")
    return flags


def _run(tool: str, command: str, operands: list[StrPath], options: dict[str, Any]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory(prefix="cocoprep-") as folder:
        if isinstance(options.get("config"), (dict, list)):
            path = Path(folder, "config.json")
            path.write_text(to_json(options["config"]))
            options["config"] = path
        words = [str(find_built(tool)), command, "--json", *_flags(options), "--", *map(str, operands)]
        done = subprocess.run(words, capture_output=True, text=True, errors="replace")
    for line in done.stderr.splitlines():
        if line.startswith("warning: "):
            warnings.warn(line.removeprefix("warning: "), DataWarning, stacklevel=3)
    report = json.loads(done.stdout or "{}")
    if done.returncode:
        message = report.get("error") or done.stderr.strip() or f"{tool} ended with status {done.returncode}"
        raise ArgumentError(message) if done.returncode == 2 else Error(message)
    return report


def check(ann: StrPath, images: StrPath | None = None, **options: Any) -> dict[str, Any]:
    """What is usable in a dataset, and under `problems` what is wrong with the rest."""
    return _run("cocoprep", "check", [ann], {"images": images, **options})


def stats(ann: StrPath, images: StrPath | None = None, **options: Any) -> dict[str, Any]:
    """Instances per image, sizes and classes."""
    return _run("cocoprep", "stats", [ann], {"images": images, **options})


def build(ann: StrPath, output: StrPath, max_instances: int | None = None, **options: Any) -> dict[str, Any]:
    """Writes a training set in which no image has more than `max_instances`."""
    return _run("cocoprep", "build", [ann], {"output": output, "max_instances": max_instances, **options})


def evaluate(
    ann: StrPath, results: StrPath | list[dict[str, Any]], max_dets: int | None = None, **options: Any
) -> dict[str, Any]:
    """COCOeval's twelve figures, as `bbox` and `segm`. The results are a file or a list."""
    with tempfile.TemporaryDirectory(prefix="cocoprep-") as folder:
        if isinstance(results, list):
            Path(folder, "results.json").write_text(to_json(results))
            results = Path(folder, "results.json")
        return _run("cocoprep", "eval", [ann, results], {"max_dets": max_dets, **options})


def predict(
    weights: StrPath, source: StrPath, output: StrPath | None = None, **options: Any
) -> list[dict[str, Any]]:
    """COCO results for a COCO file, a folder or an image, also written to `output` if it is given."""
    with tempfile.TemporaryDirectory(prefix="cocoprep-") as folder:
        path = Path(output or Path(folder, "results.json"))
        _run("cocodet", "predict", [weights, source], {"output": path, **options})
        return json.loads(path.read_text())


def _become(tool: str) -> NoReturn:
    try:
        os.execv(find_built(tool), [tool, *sys.argv[1:]])
    except Error as error:
        sys.exit(f"{tool}: error: {error}")


def _cocoprep() -> NoReturn:
    _become("cocoprep")


def _cocodet() -> NoReturn:
    _become("cocodet")
