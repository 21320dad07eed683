"""Runs one fuzz target. Its corpus, its log and any input that broke it lie beside the program."""

import argparse
import os
import re
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import seeds

QUICK_RUNS = {"coco": 6000, "rle": 10000, "exif": 3000, "config": 3000, "safetensors": 6000, "labels": 4000}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=seeds.TARGETS)
    parser.add_argument("program", type=Path)
    length = parser.add_mutually_exclusive_group(required=True)
    length.add_argument("--seconds", type=int, help="go on from the corpus of earlier runs")
    length.add_argument("--quick", action="store_true", help="a fixed number of runs from the seeds alone")
    given = parser.parse_args()

    folder = given.program.parent / (given.target + "-quick" * given.quick)
    corpus = folder / "corpus"
    if given.quick:
        shutil.rmtree(folder, ignore_errors=True)
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds.TARGETS[given.target][0]()):
        (corpus / f"seed-{number}").write_bytes(seed)
    (folder / "dictionary").write_text(seeds.dictionary(given.target))

    flags = [f"-dict={folder}/dictionary", f"-artifact_prefix={folder}/", "-max_len=4096", "-timeout=60"]
    if given.quick:  # what comparisons see includes addresses, which differ from run to run
        flags += ["-seed=1", f"-runs={QUICK_RUNS[given.target]}", "-use_cmp=0", "-reload=0"]
    else:
        flags += [f"-max_total_time={given.seconds}"]
    with open(folder / "log", "w") as log:
        status = subprocess.run(
            [given.program, *flags, "-print_final_stats=1", corpus],
            stderr=log,
            env={"UBSAN_OPTIONS": "print_stacktrace=1", **os.environ, "TMPDIR": str(folder)},
        ).returncode
    report = (folder / "log").read_text(errors="replace")
    if status:
        sys.exit(
            f"{report[-6000:]}\nfuzz {given.target}: failed; `{given.program} INPUT` runs one input again"
        )
    runs = int(re.findall(r"number_of_executed_units: (\d+)", report)[-1])
    edges = re.findall(r"cov: (\d+)", report)[-1]
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = usage.ru_utime + usage.ru_stime
    print(f"fuzz {given.target}: {runs:,} inputs in {seconds:.0f} CPU seconds, {edges} edges, no fault")


if __name__ == "__main__":
    main()
