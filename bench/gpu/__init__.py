"""The archive that proves the CUDA back end on a bare machine. README.md describes it."""
