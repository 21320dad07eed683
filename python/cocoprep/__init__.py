"""A threaded COCO loader with MMDetection's transforms, in planned memory. docs/python.md is the manual."""

from cocoprep.batch import Batch
from cocoprep.errors import ArgumentError, DataError, DataWarning, Error, FileError, OutOfMemoryError
from cocoprep.loader import Loader
from cocoprep.tools import build, check, evaluate, predict, stats

__all__ = [
    "ArgumentError",
    "Batch",
    "DataError",
    "DataWarning",
    "Error",
    "FileError",
    "Loader",
    "OutOfMemoryError",
    "build",
    "check",
    "evaluate",
    "predict",
    "stats",
]
