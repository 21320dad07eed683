"""Runs import-config on each of MMDetection's stock configs, and counts those that lose a step, by reason.

It fails if a config loses a step for a reason that is not listed here.
"""

import importlib.util
import re
import sys
from collections import defaultdict
from pathlib import Path

from cocoprep.convert import config, mmconfig
from cocoprep.errors import Error
from cocoprep.pipeline import Pipeline

WHOLE = "lose no step"
REASONS = {
    "video, tracking or re-identification": r"PackTrackInputs|PackReIDInputs|^(\w*sort|bytetrack)/",
    "panoptic or semantic labels": r"LoadPanopticAnnotations|SegDataset",
    "text prompts": r"_GLIP|RandomSamplingNegPos|LoadTextAnnotations",
    "proposals from a file": r"LoadProposals",
    "a ConcatDataset whose parts have different pipelines": r"ConcatDataset need the same pipeline",
    "classification": r"mmpretrain",
}
UNTRAINED = "it has neither train_dataloader.dataset nor data.train"


def losses_of(path: Path) -> list[str]:
    try:
        made, left, _ = config.import_config(mmconfig.read(path), "config.json")
        for steps in (
            made["pipeline"],
            made.get("val_pipeline", []),
            made.get("stage2", {}).get("pipeline", []),
        ):
            Pipeline({"mmdet_version": made["mmdet_version"], "pipeline": steps})
    except Error as error:
        return [str(error)]
    return [note for note in left if "is left out" in note]


def reason_for(name: str, losses: list[str]) -> str | None:
    if not losses:
        return WHOLE
    if UNTRAINED in losses[0]:
        return "no training set: parts of configs, and configs for testing"
    text = "\n".join([name, *losses])
    return next((reason for reason, pattern in REASONS.items() if re.search(pattern, text)), None)


def main() -> int:
    spec = importlib.util.find_spec("mmdet")
    assert spec is not None
    root = Path(str(spec.origin)).parent / ".mim" / "configs"
    found: dict[str | None, list[str]] = defaultdict(list)
    for path in sorted(root.rglob("*.py")):
        name, losses = str(path.relative_to(root)), losses_of(path)
        found[reason := reason_for(name, losses)].append(name)
        if reason is None:
            print(f"{name}: {losses[0]}")
    for reason, names in sorted(found.items(), key=lambda item: -len(item[1])):
        folders = "" if reason == WHOLE else ", ".join(sorted({name.split("/")[0] for name in names}))
        print(f"{len(names):4} {reason or 'unexplained'}  {folders}")
    return None in found


if __name__ == "__main__":
    sys.exit(main())
