import harness  # noqa: F401 - puts the package on the path
