import json

from cuda.common import TURING, StandInTest


class Kernels(StandInTest):
    def test_everything_agrees_with_the_cpu(self):
        report = json.loads(self.selftest("--json", order=1).stdout)
        self.assertGreater(report["checks"], 500)
        self.assertEqual(report["failed"], 0)

    def test_kernels_with_barriers_agree_in_the_extreme_orders_too(self):
        for order in ("forward", "reverse"):
            for group in (
                "norm",
                "attention",
                "convolution, depthwise",
                "weighted sum of three",
                "losses of a crowd",
                "anchors' losses of a crowd",
                "RPN losses of a crowd",
                "proposals, rotated",
                "sampling RoIs for masks",
                "RoIAlign of many",
                "pasting masks",
                "prediction",
                "update",
            ):
                with self.subTest(order=order, group=group):
                    done = self.selftest("--only", group, order=order, gpus=TURING)
                    self.assertNotIn("bfloat16", done.stdout)

    def test_a_missing_barrier_is_caught(self):
        barrier = "(sums, memory.of_warp[threadIdx.x / WARP]);"
        tool = self.plant("mask_loss.cu", barrier + "\n    __syncthreads();", barrier)
        done = self.selftest("--only", "losses on whole tiles", tool=tool, status=1)
        self.assertIn("gradient of input 6: off by", done.stderr)

    def test_an_overrun_is_caught(self):
        tool = self.plant(
            "assigner.cu",
            "FOR_EACH (i, batch.instance_count)\n        p.work.matched",
            "FOR_EACH (i, batch.instance_count + 1)\n        p.work.matched",
        )
        done = self.selftest("--only", "losses of a crowd", tool=tool, status=99)
        self.assertRegex(done.stderr, r"(?s)AddressSanitizer.*WRITE.*prepare_priors")
