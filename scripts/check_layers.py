"""Checks the direction of includes, and that only a detector's own folders name it. `make lint` runs this."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Each folder may include itself and those before it.
LAYERS = ("base", "image", "coco", "formats", "transforms", "loader", "offline")
MODEL_LAYERS = (
    "graph",
    "ops",
    "runtime",
    "cpu",
    "parts",
    "families",
    "config",
    "weights",
    "predict",
    "outputs",
    "report",
    "train",
    "selftest",
    "api",
)
ORDER = [f"src/{name}" for name in LAYERS] + [f"src/model/{name}" for name in MODEL_LAYERS]
OPEN_TO_MODULES = ("src/model/graph", "src/model/ops", "src/model/runtime")

MODEL_HALF = ("src/model", "cuda", "mpi", "tools/cocodet")
DETECTOR_FOLDERS = ("src/model/families", "src/model/parts", "src/model/ops", "src/model/cpu/ops", "cuda/ops")
# The last must stand apart, since "weightCount" holds its letters too.
DETECTOR = re.compile(r"rtmdet|retinanet|cspnext|r-?cnn|(?<![a-z])htc(?![a-z])|(?-i:Htc)", re.IGNORECASE)

INCLUDE = re.compile(r'[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">]')
# Comments and character constants are matched too, so that a quotation mark in one opens no string.
LITERAL_OR_COMMENT = re.compile(
    rf"""^{INCLUDE.pattern}|/\*.*?\*/|//[^\n]*|'(?:\\.|[^'\\\n])*'|(?P<string>"(?:\\.|[^"\\\n])*")""",
    re.DOTALL | re.MULTILINE,
)


def within(path: Path, *folders: str) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


def layer_of(path: Path) -> int | None:
    return next((index for index, folder in enumerate(ORDER) if within(path, folder)), None)


def find_header(root: Path, source: Path, name: str) -> Path | None:
    """As the compiler would; None for a system header."""
    for folder in (source.parent, "include", "src", "tools", "cuda"):
        header = (root / folder / name).resolve()
        if header.is_file() and header.is_relative_to(root):
            return header.relative_to(root)
    return None


def include_fault(source: Path, header: Path) -> str | None:
    own, other = layer_of(source), layer_of(header)
    if own is not None and not within(header, "include") and (other is None or other > own):
        return (
            f"{ORDER[own]} may not include {header}, which is in a later layer; "
            f"move what both need to {ORDER[own]} or earlier, or pass it in as an argument"
        )
    if not within(header, "src/model"):
        return None
    if within(source, "cuda", "mpi") and not within(header, *OPEN_TO_MODULES):
        return f"a module may not include {header}; move what it needs to one of {', '.join(OPEN_TO_MODULES)}"
    if within(source, "tools"):
        return f"a tool may not include {header}; use include/cocodet.h, and add to it what is missing"
    return None


def without_strings(text: str) -> str:
    """Keeps the line numbers."""
    return LITERAL_OR_COMMENT.sub(
        lambda found: "\n" * found[0].count("\n") if found["string"] else found[0], text
    )


def faults_of(root: Path, source: Path) -> Iterator[tuple[int, str]]:
    if within(source, "src") and layer_of(source) is None:
        yield 1, "this file is in no layer; move it into one, or list its folder in scripts/check_layers.py"
    text = (root / source).read_text(encoding="utf-8")
    if within(source, "tools/cocodet"):  # its help lists the models
        text = without_strings(text)
    is_generic = within(source, *MODEL_HALF) and not within(source, *DETECTOR_FOLDERS)
    for number, line in enumerate(text.split("\n"), 1):
        include = INCLUDE.match(line)
        header = find_header(root, source, include[1]) if include else None
        if header and (fault := include_fault(source, header)):
            yield number, fault
        if is_generic and (name := DETECTOR.search(line)):
            remedy = f"ask the family table, or move the code to one of {', '.join(DETECTOR_FOLDERS)}"
            yield number, f'"{name[0]}" names a detector; {remedy}'


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, nargs="?", default=Path(__file__).parent.parent)
    root = parser.parse_args().root.resolve()
    sources = [
        path.relative_to(root)
        for folder in ("src", "cuda", "mpi", "tools")
        for path in sorted((root / folder).rglob("*"))
        if path.suffix in (".c", ".h", ".cu", ".cuh")
    ]
    faults = [f"{source}:{line}: {fault}" for source in sources for line, fault in faults_of(root, source)]
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
