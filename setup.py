"""Builds the C libraries and the tools with make, into the package. The rest is in pyproject.toml."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parent
BUILD = os.environ.get("COCOPREP_BUILD") or "build/python"
MAKE = ["make", "--silent", "-C", str(ROOT), f"BUILD={BUILD}"]

if not shutil.which("make"):
    raise SystemExit("cocoprep needs make and a C compiler; install the package build-essential")


def ask_make(target: str) -> list[str]:
    return subprocess.run([*MAKE, target], capture_output=True, text=True, check=True).stdout.split()


PRODUCTS = ask_make("list-python")


def optional_packages() -> dict[str, list[str]]:
    extras = {
        "onnx": ["onnx>=1.14"],
        "pretrained": ["huggingface_hub>=0.34"],  # the first with the client `hf`
    }
    versions = ask_make("list-cuda-versions")
    if versions:
        cuda, cudnn = versions
        extras["cuda"] = [f"nvidia-cudnn-cu{cuda}=={cudnn}.*", f"nvidia-nccl-cu{cuda}"]
    return extras


class BuildWithMake(build_py):
    def run(self) -> None:
        checked = subprocess.run(
            ["sh", ROOT / "scripts" / "deps.sh", "python"], capture_output=True, text=True
        )
        if checked.returncode:
            raise SystemExit(f"cocoprep cannot be built. {checked.stderr}")
        subprocess.run([*MAKE, *(f"{BUILD}/{name}" for name in PRODUCTS)], check=True)
        super().run()
        built = Path("python" if self.editable_mode else self.build_lib, "cocoprep", "built")
        shutil.rmtree(built, ignore_errors=True)
        built.mkdir(parents=True)
        for name in PRODUCTS:
            subprocess.run(["strip", "--strip-debug", ROOT / BUILD / name, "-o", built / name], check=True)


class Compiled(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class AnyPython(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        """Nothing in it is compiled against Python."""
        return "py3", "none", super().get_tag()[2]


setup(
    version=re.findall(r'define CP_VERSION "(.*)"', (ROOT / "include" / "cocoprep.h").read_text())[0],
    license="MIT",  # in pyproject.toml, no one spelling suits both Python 3.8's setuptools and the newest
    extras_require=optional_packages(),
    distclass=Compiled,
    cmdclass={"build_py": BuildWithMake, "bdist_wheel": AnyPython},
    options={"build": {"build_base": "build/setuptools"}},
    entry_points={
        "console_scripts": [
            f"{tool} = cocoprep.tools:_{tool}" for tool in ("cocoprep", "cocodet") if tool in PRODUCTS
        ]
    },
)
