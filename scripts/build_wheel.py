"""Builds a manylinux wheel that holds the tools with their libraries: build_wheel.py FOLDER.

`make wheel` runs it, with auditwheel and its helpers on the PATH."""

from __future__ import annotations

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# cuDNN comes from NVIDIA's own packages, and MPI must be the one whose launcher starts the run.
LEFT_OUT = ("libcudnn.so.*", "libmpi.so.*")
NVIDIA_FOLDERS = "$ORIGIN/../../nvidia/cudnn/lib:$ORIGIN/../../nvidia/nccl/lib"


def run(*words: object) -> None:
    done = subprocess.run(list(map(str, words)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        sys.exit(f"{words[0]} failed:\n{done.stdout}")


def only_entry(folder: Path, pattern: str = "*") -> Path:
    (entry,) = folder.glob(pattern)
    return entry


def licence_of(library: Path) -> Path | None:
    """Debian's, for the package of a library that auditwheel has copied and given a hash."""
    name = re.sub(r"-[0-9a-f]{8}\.", ".", library.name)
    if not shutil.which("dpkg-query"):
        return None
    owner = subprocess.run(["dpkg-query", "--search", f"*/{name}"], capture_output=True, text=True).stdout
    licence = Path("/usr/share/doc", owner.partition(":")[0], "copyright")
    return licence if licence.exists() else None


def add_licences(contents: Path) -> None:
    folder = only_entry(contents, "*.dist-info") / "licenses"
    for library in (contents / "cocoprep.libs").iterdir():
        licence = licence_of(library)
        if licence:
            shutil.copy(licence, folder / f"{library.name}.txt")
        else:
            print(f"warning: no licence was found for {library.name}; add it before you publish the wheel")


def build(work: Path, output: Path) -> Path:
    run(
        "pip",
        "wheel",
        "--quiet",
        "--disable-pip-version-check",
        "--no-deps",
        "--wheel-dir",
        work / "plain",
        ROOT,
    )
    excluded = [f"--exclude={name}" for name in LEFT_OUT]
    run("auditwheel", "repair", *excluded, "--wheel-dir", work / "repaired", only_entry(work / "plain"))
    run("wheel", "unpack", "--dest", work / "unpacked", only_entry(work / "repaired"))
    contents = only_entry(work / "unpacked")
    cuda_module = contents / "cocoprep" / "built" / "libcocodet-cuda.so"
    if cuda_module.exists():
        run("patchelf", "--add-rpath", NVIDIA_FOLDERS, cuda_module)
    add_licences(contents)
    run("wheel", "pack", "--dest-dir", work, contents)
    wheel = only_entry(work, "*.whl")
    return wheel.replace(output / wheel.name)


if __name__ == "__main__":
    destination = Path(sys.argv[1])
    destination.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=destination) as folder:
        print(f"wrote {build(Path(folder), destination)}")
