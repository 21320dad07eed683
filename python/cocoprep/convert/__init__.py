"""Configs and weights, between MMDetection and cocodet. Private: `python -m cocoprep` is the way in."""
