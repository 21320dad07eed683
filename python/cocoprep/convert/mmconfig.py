"""Reads MMDetection's Python configs, 2.x or 3.x, without MMDetection."""

from __future__ import annotations

import ast
import copy
import dataclasses
import importlib.util
import os
import re
import types
from pathlib import Path
from typing import Any, Dict

from cocoprep.errors import ArgumentError


@dataclasses.dataclass
class Reading:
    """What reading a config has come across."""

    files: list[Path] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)


class Section(Dict[str, Any]):
    """A dict whose members are attributes too, as in `_base_.model.backbone`."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"its _base_ files do not define {name}") from None

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value

    def __delattr__(self, name: str) -> None:
        del self[name]

    def update(self, *args: Any, **kwargs: Any) -> None:
        super().update(as_sections(merged(self, dict(*args, **kwargs))))


def as_sections(value: Any) -> Any:
    if isinstance(value, dict):
        return Section({key: as_sections(item) for key, item in value.items()})
    return type(value)(map(as_sections, value)) if isinstance(value, (list, tuple)) else value


def merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    result = dict(base)
    for key, value in changes.items():
        if isinstance(value, dict):
            keeps = isinstance(base.get(key), dict) and not value.get("_delete_")
            value = merged(base[key] if keeps else {}, {k: v for k, v in value.items() if k != "_delete_"})
        result[key] = value
    return result


def base_path(name: str, child: Path) -> Path:
    package, colons, rest = name.partition("::")
    if not colons:
        return child.parent / name
    found = importlib.util.find_spec(package)
    if not found or not found.origin:
        raise ArgumentError(f"{child}: its _base_ {name} needs the package {package}; install it")
    return Path(found.origin).parent / ".mim" / "configs" / rest


def read_new_style(path: Path) -> dict[str, Any]:
    if not importlib.util.find_spec("mmengine"):
        raise ArgumentError(f"{path}: a config with read_base() needs mmengine and mmdet; install them")
    from mmengine import Config

    def named(value: Any) -> Any:
        if isinstance(value, dict):
            return {
                k: v.rsplit(".")[-1] if k == "type" and isinstance(v, str) else named(v)
                for k, v in value.items()
            }
        return [named(item) for item in value] if isinstance(value, (list, tuple)) else value

    try:
        return named(Config.fromfile(path).to_dict(keep_imported=False))
    except Exception as error:
        raise ArgumentError(
            f"{path}: MMEngine cannot read it ({type(error).__name__}: {error}); correct it"
        ) from None


def with_variables(text: str, path: Path) -> str:
    """Fills in MMEngine's `{{ }}`: a variable of the bases, a part of the file's name, or `$NAME:default`."""
    parts = {
        "fileDirname": str(path.absolute().parent),
        "fileBasename": path.name,
        "fileBasenameNoExtension": path.stem,
        "fileExtname": path.suffix,
    }
    text = re.sub(r"\{\{\s*(file\w+)\s*\}\}", lambda found: parts.get(found[1], found[0]), text)
    text = re.sub(
        r"""\{\{['"]?\s*\$(\w+)\s*:\s*(\S*?)\s*['"]?\}\}""",
        lambda found: os.environ.get(found[1], found[2]),
        text,
    )
    return re.sub(r"\{\{\s*(_base_\.[\w.]+)\s*\}\}", r"\1", text)


def read_text(path: Path, child: Path | None) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        what = f"{child}: cannot read its _base_ {path}" if child else f"{path}: cannot read it"
        raise ArgumentError(f"{what} ({error.strerror}); correct the path") from None
    except UnicodeDecodeError:
        raise ArgumentError(f"{path}: it is not UTF-8 text; name a Python config, saved as that") from None


def read(path: Path, reading: Reading | None = None, children: tuple[Path, ...] = ()) -> dict[str, Any]:
    """Runs the file and its bases, as MMDetection does."""
    reading = reading or Reading()
    if path.resolve() in map(Path.resolve, children):
        raise ArgumentError(f"{path}: it is among its own _base_ files; remove it there")
    reading.files.append(path)
    text = with_variables(read_text(path, children[-1] if children else None), path)
    if "with read_base()" in text:
        return read_new_style(path)
    try:
        tree = ast.parse(text, str(path))
        naming = [
            s for s in tree.body if isinstance(s, ast.Assign) and getattr(s.targets[0], "id", "") == "_base_"
        ]
        names = ast.literal_eval(naming[0].value) if naming else []
    except (SyntaxError, ValueError) as error:
        raise ArgumentError(f"{path}: it is not a Python config ({error}); correct it") from None
    base: dict[str, Any] = {}
    for name in [names] if isinstance(names, str) else names:
        base.update(read(base_path(name, path), reading, (*children, path)))
    if "_base_.file_client_args" in text and "file_client_args" not in base:
        reading.notes.append(
            f"{path}: _base_.file_client_args is read as _base_.backend_args, its name since 3.0.0"
        )
        base["file_client_args"] = base.get("backend_args")
    tree.body = [statement for statement in tree.body if statement not in naming]
    inherited, own = as_sections(copy.deepcopy(base)), {"__file__": str(path)}
    try:
        exec(compile(tree, str(path), "exec"), scope := {**own, "_base_": inherited})
    except Exception as error:
        raise ArgumentError(
            f"{path}: running it fails ({type(error).__name__}: {error}); correct it"
        ) from None
    helpers = (types.ModuleType, types.FunctionType, type)
    return merged(
        inherited,
        {k: v for k, v in scope.items() if not k.startswith(("__", "_base_")) and not isinstance(v, helpers)},
    )


def read_saved(text: str) -> dict[str, Any]:
    """The config in a checkpoint. Nothing is run: all but literals, names and `dict(...)` is left out."""
    config: dict[str, Any] = {}

    def value_of(node: ast.expr) -> Any:
        if isinstance(node, ast.Name):
            return config.get(node.id)
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "dict":
            return {keyword.arg: value_of(keyword.value) for keyword in node.keywords}
        if isinstance(node, (ast.List, ast.Tuple)):
            return [value_of(item) for item in node.elts]
        try:
            return ast.literal_eval(node)
        except (ValueError, TypeError):
            return None

    try:
        for statement in ast.parse(text).body:
            if isinstance(statement, ast.Assign):
                config[getattr(statement.targets[0], "id", "")] = value_of(statement.value)
        return config
    except (SyntaxError, ValueError, RecursionError):
        return {}


def dig(config: Any, *keys: str) -> Any:
    """None if any is absent."""
    for key in keys:
        config = config.get(key) if isinstance(config, dict) else None
    return config
