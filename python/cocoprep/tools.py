"""The command-line tools as functions. Each returns its JSON, and takes flags as keywords."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import sysconfig
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from cocoprep._native import StrPath, find_built
from cocoprep.errors import ArgumentError, DataWarning, Error
from cocoprep.model import Model
from cocoprep.pipeline import config_file, to_json


def _flags(options: dict[str, Any]) -> list[str]:
    flags = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            flags.append(flag)
        elif value is not None and value is not False:
            flags.append(f"{flag}={'x'.join(map(str, value)) if isinstance(value, tuple) else value}")
    return flags


def _path_text(operand: object) -> str:
    if not isinstance(operand, (str, bytes, os.PathLike)):
        raise TypeError(
            f"expected a path, not {type(operand).__name__}; cocoprep.Model predicts on images in memory"
        )
    return os.fsdecode(operand)


def _environment(program: Path) -> dict[str, str]:
    """--pretrained runs `hf`, which pip puts in a folder that only an activated environment has on PATH.

    In a root without /proc, a wheel's programs find their libraries only through LD_ORIGIN_PATH."""
    folders = [*os.get_exec_path(), sysconfig.get_path("scripts")]
    return {**os.environ, "PATH": os.pathsep.join(folders), "LD_ORIGIN_PATH": str(program.parent)}


def _relay(process: subprocess.Popen[str], on_line: Callable[[str], object] | None) -> list[str]:
    """Reads its standard error to the end. Returns the lines."""
    lines = []
    for line in process.stderr or ():
        lines.append(line.rstrip("\n"))
        if line.startswith("warning: "):
            warnings.warn(lines[-1].partition(" ")[2], DataWarning, stacklevel=4)
        elif on_line:
            on_line(lines[-1])
    return lines


def _run(
    tool: str,
    command: str,
    operands: list[StrPath],
    options: dict[str, Any],
    on_line: Callable[[str], object] | None = None,
) -> dict[str, Any]:
    paths = [_path_text(operand) for operand in operands]
    with tempfile.TemporaryDirectory(prefix="cocoprep-") as folder:
        options = {**options, "config": config_file(options.get("config"), folder)}
        program = find_built(tool)
        words = [str(program), command, "--json", *_flags(options), "--", *paths]
        output = Path(folder, "output.json")
        with output.open("w") as file:
            process = subprocess.Popen(
                words,
                stdout=file,
                stderr=subprocess.PIPE,
                text=True,
                errors="replace",
                env=_environment(program),
            )
        with process:
            try:
                lines = _relay(process, on_line)
            except BaseException:
                process.terminate()  # a training saves first
                process.communicate()
                raise
        report = json.loads(output.read_text(errors="replace") or "{}")
    if process.returncode:
        message = report.get("error") or "\n".join(lines) or f"{tool} ended with status {process.returncode}"
        raise ArgumentError(message) if process.returncode == 2 else Error(message)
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
    """COCOeval's twelve figures as `bbox` and `segm`, with `classes` and `counting`.

    The results are a file or a list."""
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


def _print_progress(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def train(
    ann: StrPath | None = None,
    work_dir: StrPath = "run",
    *,
    progress: bool | Callable[[str], object] = True,
    **options: Any,
) -> Model:
    """Runs `cocodet train`, and opens the best weights, or the last ones if nothing was validated.

    `progress` prints the run's lines as they come; a function receives them instead. The run has a process of
    its own, so its memory is given back when it ends. Ctrl-C saves it, and `resume=True` goes on from there.
    """
    on_line = progress if callable(progress) else _print_progress if progress else None
    _run("cocodet", "train", [] if ann is None else [ann], {"work_dir": work_dir, **options}, on_line)
    best = Path(work_dir, "best.safetensors")
    weights = best if best.exists() else Path(work_dir, "last.safetensors")
    return Model(weights, device=options.get("device"), threads=options.get("threads"))


def _become(tool: str) -> NoReturn:
    try:
        program = find_built(tool)
        os.execve(program, [tool, *sys.argv[1:]], _environment(program))
    except Error as error:
        sys.exit(f"{tool}: error: {error}")


def _cocoprep() -> NoReturn:
    _become("cocoprep")


def _cocodet() -> NoReturn:
    _become("cocodet")
