"""Runs the benchmarks named as arguments, or all of them. docs/benchmarks.md explains each."""

import sys

import binding
import loader
import scale
import trainer
from measure import WORK

BENCHMARKS = {
    "speed": loader.speed,
    "mixing": loader.mixing,
    "budget": loader.budget,
    "opening": loader.opening,
    "instances": scale.instances,
    "file-size": scale.file_size,
    "long-run": scale.long_run,
    "steps": trainer.steps,
    "ladder": trainer.ladder,
    "balance": binding.balance,
    "prediction": trainer.prediction,
    "evaluation": trainer.evaluation,
    "python": binding.iteration,
    "head": binding.head,
    "runner": binding.runner,
}

if __name__ == "__main__":
    WORK.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[1:] or BENCHMARKS:
        print(f"\n== {name}", flush=True)
        BENCHMARKS[name]()
