"""Runs cocodet on the host stand-in for CUDA. Nothing here has touched a GPU."""

import os
import shutil
import subprocess

from harness import BUILD, CROP, ROOT, ToolTest, read_json, read_log

STAND_IN = BUILD / "stand-in"
# For STAND_IN_GPUS: a compute capability, and the MiB in all and free.
ROOMY, FULL = "8.6:8192:8000", "8.6:8192:10"
VOLTA, TURING, BLACKWELL = "7.0:16384:16000", "7.5:6144:6000", "12.0:8192:8000"


class StandInTest(ToolTest):
    def cocodet(self, *words, status=0, tool=STAND_IN / "cocodet", ranks=1, **settings):
        """`settings` are the stand-in's variables; what it saw is left in `self.seen`."""
        report = self.dir / "seen.json"
        report.unlink(missing_ok=True)
        variables = {f"STAND_IN_{name.upper()}": str(value) for name, value in settings.items()}
        # Idle OpenMP threads would spin beside the stand-in.
        variables |= {
            "LD_LIBRARY_PATH": str(STAND_IN),
            "STAND_IN_REPORT": str(report) if ranks == 1 else os.devnull,
            "OMP_WAIT_POLICY": "passive",
        }
        done = self.call(*words, status=status, tool=tool, ranks=ranks, env=os.environ | variables)
        self.seen = read_json(report) if report.exists() and ranks == 1 else None
        return done

    def selftest(self, *flags, **settings):
        return self.cocodet("selftest", "--device", "cuda:0", "--threads", 1, *flags, **settings)

    def plant(self, name, right, wrong):
        """A copy of cocodet, beside a module with one mistake."""
        (path,) = (ROOT / "cuda").rglob(name)
        source = path.read_text()
        self.assertEqual(source.count(right), 1)
        (self.dir / name).write_text(source.replace(right, wrong))
        words = [
            f"BUILD={os.path.relpath(BUILD, ROOT)}",
            f"SANITIZE={os.environ['SANITIZE']}",
            f"PLANTED={self.dir / name}",
        ]
        subprocess.run(
            ["make", "-s", *words, self.dir / "libcocodet-cuda.so"],
            cwd=ROOT,
            check=True,
            env=os.environ | {"MAKEFLAGS": ""},
        )
        return shutil.copy(STAND_IN / "cocodet", self.dir)

    def make_set(self):
        self.set = self.synth(6, 8, "96x64")
        self.config = self.write_json("config.json", {"pipeline": CROP})

    def train_words(self, steps):
        flags = ("--config", self.config, "--batch-size", 2, "--steps", steps)
        return "train", self.set, "--model", "nano", *flags

    def train(self, *flags, folder="run", steps=1, **settings):
        return self.cocodet(
            *self.train_words(steps), "--threads", 1, "--work-dir", folder, *flags, **settings
        )

    def log(self, folder="run"):
        return read_log(self.dir / folder / "log.jsonl")
