#!/bin/sh
# A tour on a synthetic crowded set. The arguments are the build folder, and a seed for training.
set -eu
out=$1/demo
run() {
    printf '\n$ %s\n' "$*"
    "$@"
}

run "$1/cocoprep" synth "$out/crowded" --images 40 --instances 250 --size 1280x720 --force
run "$1/cocoprep" stats "$out/crowded/train.json" --max-instances 50
run "$1/cocoprep" build "$out/crowded/train.json" -o "$out/bounded" --max-instances 50 --force
run "$1/cocoprep" bench "$out/crowded/train.json" --config configs/crop-and-limit.json --mask-stride 4 \
    --memory-budget 128M
run "$1/cocoprep" preview "$out/crowded/train.json" --config configs/crop-and-limit.json -o "$out/preview.png"

[ -x "$1/cocodet" ] || exit 0
rm -rf "$out/run"
run "$1/cocodet" train "$out/crowded/train.json" --val "$out/crowded/val.json" --model rtmdet-ins-nano \
    --config configs/demo.json --work-dir "$out/run" --seed "${2:-0}"
run "$1/cocodet" predict "$out/run/best.safetensors" "$out/crowded/val.json" --draw "$out/predictions"

least_ap=0.65
scores=$("$1/cocodet" eval "$out/run/best.safetensors" "$out/crowded/val.json" --json)
mask_ap=$(echo "$scores" | sed -n 's/.*"segm":\[\([^,]*\),.*/\1/p')
if ! LC_ALL=C awk -v ap="$mask_ap" -v least=$least_ap \
    'BEGIN { printf "\nThe best weights have a mask AP of %.3f.\n", ap; exit !(ap + 0 >= least) }'; then
    echo "The demo has failed: it should reach $least_ap. Please report this, with $out/run/report.html." >&2
    exit 1
fi
printf 'Look at %s, and at the pictures in %s.\n' "$out/preview.png" "$out/predictions"
