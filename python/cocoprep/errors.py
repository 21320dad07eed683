"""The C library's statuses as exceptions, each with its message."""


class Error(Exception):
    """Any failure of cocoprep."""


class ArgumentError(Error, ValueError):
    """A wrong call, option or pipeline."""


class FileError(Error, OSError):
    """A file cannot be read or written."""


class DataError(Error, ValueError):
    """A file's content is unusable."""


class OutOfMemoryError(Error, MemoryError):
    """An allocation failed, or the plan does not fit the budget."""


class DataWarning(UserWarning):
    """A record or an image was repaired or skipped."""
