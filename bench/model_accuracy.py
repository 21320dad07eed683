"""What each family learns in the same time, with no config and on one thread."""

import json
import os

from accuracy import NUCLEI, train
from measure import SHARED_DATA

SETS = {
    "nuclei": (NUCLEI / "train.json", ["--val", NUCLEI / "val.json"]),
    "apples": (SHARED_DATA / "apples" / "data.yaml", []),
    "aerial": (SHARED_DATA / "aerial" / "data.yaml", []),
}
RUNS = [
    ("nuclei", "rtmdet-ins-tiny"),
    ("nuclei", "mask-rcnn-r18", "--pretrained", "--amp"),
    ("nuclei", "htc-r18", "--pretrained", "--amp"),
    ("apples", "rtmdet-ins-tiny"),
    ("apples", "rtmdet-ins-r18", "--pretrained"),
    ("apples", "retinanet-r18", "--pretrained"),
    ("aerial", "oriented-rcnn-r18", "--pretrained", "--amp"),
]


def measure(name: str, model: str, *flags: str) -> None:
    minutes = os.environ.get("COCOPREP_MINUTES", "10")
    data, validation = SETS[name]
    words = (*validation, "--model", model, *flags, "--minutes", minutes, "--threads", 1)
    weights = train(f"{name}-{model}", data, *words)
    last = json.loads(weights.with_name("val.jsonl").read_text().splitlines()[-1])
    figures = {"box AP": last["bbox"][0], "box AP50": last["bbox"][1], "mask AP": last["segm"][0]}
    figures |= {f"rotated {key}": value for key, value in last.get("rotated", {}).items()}
    figures["count error"] = last["counting"]["count_error"]
    scored = ", ".join(f"{key} {value:.3f}" for key, value in figures.items() if value >= 0)
    print(f"{name} {model:18} {last['step']:5} steps: {scored}", flush=True)


def compare() -> None:
    for run in RUNS:
        measure(*run)
