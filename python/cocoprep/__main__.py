"""python -m cocoprep: configs and weights, between MMDetection and cocodet."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path

from cocoprep.convert import mmconfig
from cocoprep.convert.config import import_config
from cocoprep.convert.files import appearing
from cocoprep.convert.weights import export_weights, import_weights
from cocoprep.errors import ArgumentError, Error


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m cocoprep", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, summary, source, ending in [
        (
            "import-config",
            "turn an MMDetection config into ours, and list what is left out",
            "CONFIG.py",
            None,
        ),
        (
            "import-weights",
            "turn a .pth into safetensors, without running code from it",
            "WEIGHTS.pth",
            ".safetensors",
        ),
        (
            "export-weights",
            "turn safetensors into a .pth, with an MMDetection config beside it",
            "WEIGHTS.safetensors",
            ".pth",
        ),
    ]:
        command = commands.add_parser(name, help=summary, description=summary)
        command.add_argument("source", type=Path, metavar=source)
        command.add_argument(
            "-o",
            "--output",
            type=Path,
            help=f"default: {f'its name, with {ending}' if ending else 'standard output'}",
        )
        command.set_defaults(ending=ending)
    commands.choices["import-weights"].add_argument(
        "--raw", action="store_true", help="the weights as they were trained, not their moving average"
    )
    return parser


def run_import_config(source: Path, output: Path | None) -> list[str]:
    given = mmconfig.read(source)
    try:
        config, left, command = import_config(given, str(output or "CONFIG.json"))
    except ArgumentError as error:
        raise ArgumentError(f"{source}: {error}") from None
    lines = [
        f"  {json.dumps(key)}: "
        + (
            "[\n    " + ",\n    ".join(map(json.dumps, value)) + "\n  ]"
            if key.endswith("pipeline")
            else json.dumps(value)
        )
        for key, value in config.items()
    ]
    text = "{\n" + ",\n".join(lines) + "\n}\n"
    if output:
        with appearing(output) as file:
            file.write(text.encode())
    else:
        sys.stdout.write(text)
    return [*(f"not carried: {line}" for line in left), f"to train: {command}"]


def main() -> int:
    call = make_parser().parse_args()
    try:
        output = call.output or (call.ending and call.source.with_suffix(call.ending))
        if output and output.resolve() == call.source.resolve():
            raise ArgumentError(f"{output} is the input; write the result elsewhere, with -o")
        if call.command == "import-config":
            notes = run_import_config(call.source, output)
        elif call.command == "import-weights":
            notes = import_weights(call.source, output, call.raw)
        else:
            notes = export_weights(call.source, output)
    except (Error, OSError, UnicodeDecodeError) as error:
        print(f"cocoprep: error: {error}", file=sys.stderr)
        return 1
    print(*notes, sep="\n", file=sys.stderr)
    return 0


if __name__ == "__main__":
    sys.exit(main())
