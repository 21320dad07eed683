"""What makes a GPU quick by default, and what explains a slow one."""

import json

from cuda.common import BLACKWELL, ROOMY, STAND_IN, TURING, StandInTest

CUDNN_CONVOLUTIONS = 83  # of nano


class Speed(StandInTest):
    def setUp(self):
        super().setUp()
        self.make_set()

    def profiled_step(self, folder, *flags, **settings):
        done = self.train("--profile", "--json", *flags, folder=folder, **settings)
        profile = json.loads(done.stdout)["training_profile"]
        layers = {(each["layer"], each["pass"]): each for each in profile["layers"] if "math" in each}
        return done.stderr, profile, layers["backbone.stem.1.conv", "backward"]

    def test_tf32_is_the_default_and_the_choice_of_algorithms_is_told(self):
        notes, profile, layer = self.profiled_step("default", cudnn="slow")
        self.assertIn("float32 with TF32", notes)
        self.assertRegex(notes, r"cuDNN has taken \d+\.\d s")
        self.assertEqual(notes.count("248 of 248 convolution passes forgo a faster algorithm so that"), 1)
        self.assertIn("needs up to 16.0 GiB of workspace", notes)
        self.assertRegex(layer["algorithm"], r"3x3 data:ALGO_1 \(not cuDNN's first\) filter:ALGO_1")
        self.assertEqual(
            (layer["math"], layer["workspace_bytes"]), ("TF32 data:DEFAULT filter:DEFAULT", 1024)
        )
        # The stand-in's clock counts a millisecond for each launch.
        times = {(each["operation"], each["pass"]): each["seconds"] for each in profile["operations"]}
        self.assertAlmostEqual(times["batch_norm", "backward"], 0.080)
        self.assertEqual((self.seen["graph_launches"], self.seen["nvml_starts"]), (0, 1))

        notes, _, layer = self.profiled_step("strict", "--precision", "float32", "--nondeterministic")
        self.assertNotRegex(notes, "TF32|forgo|repeat exactly")
        self.assertEqual(layer["algorithm"], "3x3 data:ALGO_0 filter:ALGO_0")
        self.assertEqual(layer["math"], "float32 data:FMA filter:FMA")
        rounded, strict = (self.log(folder)[0]["loss_cls"] for folder in ("default", "strict"))
        self.assertNotEqual(rounded, strict)
        self.assertAlmostEqual(rounded, strict, delta=0.02 * strict)

    def test_convolutions_run_though_cudnn_offers_no_algorithm(self):
        done = self.selftest("--only", "convolution 1x1, stride 2", cudnn="no-offers")
        self.assertIn("checks passed", done.stdout)

    def test_a_gpu_that_will_be_slow_is_named_before_the_run(self):
        for gpus, flags, advises_amp, compiles in [
            (TURING, (), True, False),
            (TURING, ("--amp",), False, False),
            ("8.7:8192:8000", (), False, False),
            (BLACKWELL, (), False, True),
        ]:
            with self.subTest(gpus=gpus, flags=flags):
                notes = self.cocodet("plan", self.set, "--model", "nano", *flags, gpus=gpus).stderr
                self.assertEqual("--amp is faster" in notes, advises_amp)
                self.assertEqual("make CUDA_ARCHITECTURES=120" in notes, compiles)

    def test_a_detector_serves_any_thread_and_remembers_many_shapes(self):
        self.train("--device", "cpu")
        # The engine is replaced for each of the first two, and keeps the rest.
        small = [(across, down) for across in range(1, 8) for down in range(1, 7 // across + 1)]
        sides = [(8, 1), (1, 8), *small, (1, 8)]
        sizes = [f"{32 * across}x{32 * down}" for across, down in sides]
        tool = STAND_IN / "detect_on_threads"
        done = self.cocodet("run/last.safetensors", "cuda:1", *sizes, tool=tool, gpus=f"{ROOMY},{ROOMY}")
        self.assertEqual(self.seen["touched"], [1])
        self.assertEqual(self.seen["algorithm_queries"], (len(sizes) - 1) * CUDNN_CONVOLUTIONS)
        self.assertEqual(done.stdout.count("batches come in over 16 shapes"), 1)
        self.assertIn(f"a profile of {len(sizes) - 1} batches", done.stdout)
