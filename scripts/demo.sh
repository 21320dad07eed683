#!/bin/sh
# A tour on a synthetic crowded set. The argument is the build folder.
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
    --config configs/demo.json --work-dir "$out/run"
run "$1/cocodet" predict "$out/run/last.safetensors" "$out/crowded/val.json" --draw "$out/predictions"
printf '\nLook at %s, and at the pictures in %s.\n' "$out/preview.png" "$out/predictions"
