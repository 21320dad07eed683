"""RetinaNet's step beside MMDetection's, and with a deep BiFPN."""

from functools import partial

from accuracy import Config, config_file
from measure import MIB, crowded_set, medians, ours, peer
from trainer import our_steps

FROZEN = {"frozen_stages": 1, "norm_eval": True}
FINE_TUNED: Config = {"pipeline": [], "model": FROZEN}
AS_THE_PEER = FINE_TUNED | {"optimizer": {"type": "SGD", "lr": 1e-4}, "schedule": {"ema": False}}


def steps() -> None:
    """From random weights, with the stock config's frozen stage and fixed statistics."""
    for instances in (10, 300, 1000):
        path = crowded_set(instances, 8, "512x512")
        found = medians(
            3,
            theirs=partial(peer, "train_retinanet", path, 3, cores=2),
            ours=partial(our_steps, path, AS_THE_PEER, model="retinanet-r50"),
            defaults=partial(our_steps, path, FINE_TUNED, model="retinanet-r50"),
        )
        for name, figures in found.items():
            seconds, peak = figures["seconds"], figures["peak_rss_bytes"] / MIB
            ratio = found["theirs"]["seconds"] / seconds
            planned = f" of {figures['planned_bytes'] / MIB:.0f}" if "planned_bytes" in figures else ""
            print(
                f"{instances:5} {name:8} {seconds:5.2f} s {ratio:4.1f}x {peak:5.0f}{planned} MiB", flush=True
            )


def deep_bifpn() -> None:
    path = crowded_set(250, 8, "640x640")
    config = FINE_TUNED | {"model": FROZEN | {"bifpn_layers": 8}}
    for budget in ("8G", "1500M"):
        found = our_steps(path, config, "--memory-budget", budget, model="retinanet-bifpn-r50")
        peak, planned = found["peak_rss_bytes"] / MIB, found["planned_bytes"] / MIB
        print(f"{budget:6} {found['seconds']:.2f} s, {peak:.0f} of {planned:.0f} MiB")
    flags = ("--model", "retinanet-bifpn-r50", "--config", config_file("bifpn", config), "--batch-size", 2)
    plan = ours("cocodet", "plan", path, *flags, "--device", "cuda:0")
    print(f"planned on a GPU: {plan['device_bytes'] / MIB:.0f} MiB")
