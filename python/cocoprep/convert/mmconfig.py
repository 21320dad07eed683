"""Reads MMDetection's Python configs, 2.x or 3.x, without MMDetection."""

from __future__ import annotations

import ast
import copy
import importlib.util
import re
import types
from pathlib import Path
from typing import Any

from cocoprep.errors import ArgumentError


class Section(dict[str, Any]):
    """A dict whose members are attributes too, as in `_base_.model.backbone`."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None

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

    return named(Config.fromfile(path).to_dict(keep_imported=False))


def read(path: Path, children: tuple[Path, ...] = ()) -> dict[str, Any]:
    """Runs the file and its bases, as MMDetection does."""
    if path.resolve() in children:
        raise ArgumentError(f"{path}: it is among its own _base_ files; remove it there")
    text = re.sub(r"\{\{\s*(_base_\.[\w.]+)\s*\}\}", r"\1", path.read_text(encoding="utf-8-sig"))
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
        base.update(read(base_path(name, path), (*children, path.resolve())))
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
    """The config in a checkpoint. Nothing is run: all but literals and `dict(...)` is left out."""

    def value_of(node: ast.expr) -> Any:
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "dict":
            return {keyword.arg: value_of(keyword.value) for keyword in node.keywords}
        if isinstance(node, (ast.List, ast.Tuple)):
            return [value_of(item) for item in node.elts]
        try:
            return ast.literal_eval(node)
        except (ValueError, TypeError):
            return None

    try:
        statements = [s for s in ast.parse(text).body if isinstance(s, ast.Assign)]
        return {getattr(s.targets[0], "id", ""): value_of(s.value) for s in statements}
    except (SyntaxError, ValueError, RecursionError):
        return {}


def dig(config: Any, *keys: str) -> Any:
    """None if any is absent."""
    for key in keys:
        config = config.get(key) if isinstance(config, dict) else None
    return config
