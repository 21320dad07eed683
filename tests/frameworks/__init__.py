import sys

from harness import ROOT

sys.path.append(str(ROOT / "bench"))  # for peers.py, which sets up MMDetection
