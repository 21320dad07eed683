"""The two-stage detectors beside MMDetection's and MMRotate's, and what they learn in half an hour."""

import json
import os
from functools import partial
from typing import Any

from accuracy import Config, config_file, train
from measure import MIB, SHARED_DATA, crowded_set, medians, ours, peer
from resnets import AS_THE_PEER
from trainer import our_steps

NUCLEI = SHARED_DATA / "nuclei"
AERIAL = SHARED_DATA / "aerial" / "data.yaml"


def steps(family: str) -> None:
    """The stock R50 from random weights. The peer runs on the crowd of 300 alone."""
    for instances in (10, 300, 1000):
        path = crowded_set(instances, 8, "512x512")
        programs = {"ours": partial(our_steps, path, AS_THE_PEER, model=f"{family}-r50")}
        if instances == 300:
            programs["theirs"] = partial(peer, "train_rcnn", path, family, 3, cores=2)
        for name, figures in medians(int(os.environ.get("COCOPREP_ROUNDS", "3")), **programs).items():
            seconds, peak = figures["seconds"], figures["peak_rss_bytes"] / MIB
            planned = f" of {figures['planned_bytes'] / MIB:.0f}" if "planned_bytes" in figures else ""
            print(f"{family} {instances:5} {name:7} {seconds:5.2f} s {peak:5.0f}{planned} MiB", flush=True)
