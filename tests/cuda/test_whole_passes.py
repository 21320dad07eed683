"""What the self-test finds in whole passes, at full size and in TF32."""

import json
import re

from cuda.common import TURING, StandInTest

STORE = "store(out, i, sum);"


class WholePasses(StandInTest):
    def selftest(self, *flags, **settings):
        """On a GPU without bfloat16, for the time that it saves."""
        return super().selftest(*flags, gpus=TURING, **settings)

    def test_an_overrun_within_the_arena_is_caught(self):
        """Only in the smaller passes, where it stays within the tensor's own buffer and spoils nothing."""
        overrun = "if (i == 0 && out.batch == 1) store(out, vectors_of(out), sum);"
        tool = self.plant("upsample.cu", STORE, f"{STORE} {overrun}")
        lines = self.selftest("--only", "each layer of rtmdet", tool=tool, status=1).stderr.splitlines()
        found = [line for line in lines if "off by" in line]
        self.assertEqual(len(found), 4)  # a step and a prediction, in two precisions
        for line in found:
            self.assertIn("words written in the gap after a tensor of upsample", line)

    def test_a_small_error_of_one_layer_in_half_precision_is_caught(self):
        error = "if (out.precision != CD_FLOAT32) FOR_LANES (lane) sum.at[lane] *= 1.005F;"
        tool = self.plant("upsample.cu", STORE, f"{{ {error} }} {STORE}")
        errors = self.selftest("--only", "each layer of rtmdet", tool=tool, status=1).stderr
        self.assertRegex(errors, r"in float16: output of upsample, node \d+: off by 0.005")
        self.assertNotIn("float32", errors)
        self.assertNotIn("gradient", errors)  # the error does not spread

    def test_full_size_convolutions_run_only_when_asked(self):
        only = ("--only", "full size, batch 2: 20x20x96 to 4")
        self.assertIn("no group's name", self.selftest(*only, status=2).stderr)
        report = json.loads(self.selftest(*only, "--full-size", "--json").stdout)
        self.assertEqual((report["checks"], report["failed"]), (10, 0))

    def test_the_layers_on_rois_run_at_full_size_too(self):
        only = ("--only", "full size, RoIs: conv to 1x1x81")
        report = json.loads(self.selftest(*only, "--full-size", "--json").stdout)
        self.assertEqual((report["checks"], report["failed"]), (10, 0))

    def test_tf32_is_checked_apart_from_strict_float32(self):
        lines = self.cocodet("selftest", "--device", "cuda:0", "--only", "convolution 3x3, stride 2").stdout
        shares = {precision: int(share) for precision, share in re.findall(r"ok +(\w+) .* (\d+)%", lines)}
        self.assertEqual(set(shares), {"float32", "tf32", "bfloat16", "float16"})
        self.assertGreater(shares["tf32"], 5)  # more than float32 allows, so TF32 was in use
