"""Packs the archive. `make gpu-bundle` runs this."""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import asdict
from pathlib import Path

from measure import PEER_PYTHON, ROOT, SHARED_DATA

from . import models
from .machine import BUNDLE, REAL_SET
from .peer import CARRIED_PACKAGES

MOST_BYTES = 40_000_000
NVIDIA_LIBRARY = re.compile(r"lib(cu[a-z]|nv)")
SYSTEM_LIBRARY = re.compile(r"ld-linux|lib(c|m|dl|rt|pthread|util|stdc\+\+|gcc_s)\.so")
# The driver and cuDNN link these, and each works only with the libc that it was built with.
GLIBC_COMPANIONS = ("libdl.so.2", "libpthread.so.0", "librt.so.1", "libutil.so.1")
NEEDLESS_PLUGIN = re.compile(
    "ucx|ofi|openib|psm|netlink|monitoring|_io_|fcoll|sharedfp|fbtl|_fs_|osc|spml|scoll|sshmem|memheap|atomic"
)
NOT_SOURCE = shutil.ignore_patterns("__pycache__", "*.so", ".mim")


def output_of(*words: object) -> str:
    return subprocess.run(list(map(str, words)), stdout=subprocess.PIPE, text=True, check=True).stdout


def needed_libraries(program: Path) -> set[Path]:
    listing = output_of("ldd", program)
    for name in re.findall(r"(\S+) => not found", listing):
        if not NVIDIA_LIBRARY.match(name):
            raise SystemExit(f"{program} needs {name}, which is not found")
    paths = map(Path, re.findall(r"(/.*) \(0x", listing))
    return {path for path in paths if not NVIDIA_LIBRARY.match(path.name)}


def add_mpi(bundle: Path, module: Path) -> set[Path]:
    """Open MPI's launcher, and those of its plug-ins that one machine needs. Returns their libraries."""
    listing = output_of("ompi_info", "--path", "pkglibdir", "--parsable")
    plugins = Path(listing.strip().rpartition(":")[2]).glob("mca_*.so")
    files = {bundle / "bin/mpirun": Path(shutil.which("mpirun") or ""), bundle / "lib" / module.name: module}
    files |= {
        bundle / "lib/openmpi" / path.name: path for path in plugins if not NEEDLESS_PLUGIN.search(path.name)
    }
    (bundle / "lib/openmpi").mkdir()
    for target, path in files.items():
        shutil.copy(path, target)
    return set().union(*map(needed_libraries, files.values()))


def add_stripped(program: Path, folder: Path) -> None:
    """Debugging information would be most of its size. The names of functions stay."""
    output_of("strip", "--strip-debug", "-o", folder / program.name, program)


def add_programs(bundle: Path, programs: list[Path], module: Path | None, mpi: Path | None) -> None:
    for folder in ("bin", "lib", "system"):
        (bundle / folder).mkdir(parents=True)
    libraries: set[Path] = set()
    for program in programs:
        add_stripped(program, bundle / "bin")
        libraries |= needed_libraries(program)
    if module:
        add_stripped(module, bundle / "lib")
        libraries |= needed_libraries(module)
    if mpi:
        libraries |= add_mpi(bundle, mpi)
    libc = next(path for path in libraries if path.name.startswith("libc.so"))
    for path in libraries | {libc.with_name(name) for name in GLIBC_COMPANIONS}:
        shutil.copy(path, bundle / ("system" if SYSTEM_LIBRARY.match(path.name) else "lib"))


def add_scripts(bundle: Path) -> None:
    bench = ROOT / "bench"
    shutil.copytree(ROOT / "configs", bundle / "configs")
    (bundle / "python/gpu").mkdir(parents=True)
    helpers = [bench / name for name in ("measure.py", "peers.py", "peer_extras.py")]
    for path in [*bench.glob("gpu/*.py"), *helpers]:
        shutil.copy(path, bundle / "python" / path.relative_to(bench))
    for path in (bench / "gpu/run", bench / "gpu/README.md", ROOT / "LICENSE"):
        shutil.copy(path, bundle)


def add_peer(bundle: Path) -> None:
    site = Path(output_of(PEER_PYTHON, "-c", "import site; print(site.getsitepackages()[0])").strip())
    for name in CARRIED_PACKAGES:
        for path in [*site.glob(name), *site.glob(f"{name}*.dist-info")]:  # the latter for its licence
            shutil.copytree(path, bundle / "peer" / path.name, ignore=NOT_SOURCE)
        for path in site.glob(f"{name}.py"):
            shutil.copy(path, bundle / "peer")
    for configs in ("mmdet/.mim/configs/_base_", "mmdet/.mim/configs/rtmdet"):
        shutil.copytree(site / configs, bundle / "peer" / configs)


def add_real_set(bundle: Path) -> None:
    source = SHARED_DATA / REAL_SET.name
    if not source.is_dir():
        print(f"{source} is not there, so this archive has no real data", file=sys.stderr)
        return
    for path in filter(Path.is_file, source.rglob("*")):  # without the modes, which may be read-only
        target = bundle / REAL_SET.relative_to(BUNDLE) / path.relative_to(source)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, target)


def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path)
    parser.add_argument("programs", type=Path, nargs="+")
    parser.add_argument("--library", type=Path, required=True, help="libcocodet.so, to list the models")
    parser.add_argument("--module", type=Path, help="the CUDA module")
    parser.add_argument("--mpi", type=Path, help="the MPI module")
    parser.add_argument("--no-peer", action="store_true", help="leave out MMDetection")
    options = parser.parse_args()
    if not options.module:
        print("the CUDA module is not built, so this archive runs only with --device cpu", file=sys.stderr)
    with tempfile.TemporaryDirectory() as folder:
        bundle = Path(folder) / options.archive.name.removesuffix(".tar.gz")
        add_programs(bundle, options.programs, options.module, options.mpi)
        add_scripts(bundle)
        (bundle / models.FILE_NAME).write_text(json.dumps(asdict(models.ask_library(options.library))))
        add_real_set(bundle)
        if not options.no_peer:
            add_peer(bundle)
        with tarfile.open(options.archive, "w:gz", compresslevel=6) as archive:
            archive.add(bundle, bundle.name, filter=without_owner)
    size = options.archive.stat().st_size
    if size >= MOST_BYTES:
        options.archive.unlink()
        raise SystemExit(
            f"the archive would be {size / 1e6:.1f} MB, and must be under {MOST_BYTES / 1e6:.0f}"
        )
    print(f"wrote {options.archive}, {size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
