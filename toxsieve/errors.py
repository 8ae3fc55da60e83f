"""Errors that the command line reports as one message, without a traceback."""

import errno
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path

MAX_LISTED_CHOICES = 20


class UserError(ValueError):
    """Invalid settings or input. The message names the cause and, where possible, the remedy."""


class DiskFullError(OSError):
    """A write under `directory` failed with ENOSPC or EDQUOT."""

    def __init__(self, directory: Path | str) -> None:
        super().__init__(errno.ENOSPC, "", str(directory))

    def __str__(self) -> str:
        return (
            f"The disk is full, or your quota is exceeded, at {self.filename}. "
            "Free some space, and run the command again."
        )

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return DiskFullError, (self.filename,)


@contextmanager
def wrap_disk_full_errors(directory: Path) -> Iterator[None]:
    """Convert any exception that a full disk or an exceeded quota caused to `DiskFullError`.

    Args:
        directory: The location to report if the OSError names no file, as after a failed `write`.
    """
    try:
        yield
    except Exception as error:
        # The OSError may be deep in the chain: PyTorch raises a second error while closing its archive.
        cause: BaseException | None = error
        while cause is not None:
            if isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT):
                # The file that was being written has been removed, or was never created.
                path = Path(cause.filename2 or cause.filename or directory).absolute()
                raise DiskFullError(next(filter(Path.is_dir, (path, *path.parents)))) from error
            cause = cause.__cause__ or cause.__context__
        raise


def format_suggestion(value: str, choices: Iterable[str]) -> str:
    """Return a sentence, with a leading space, to append to an error about the unknown `value`.

    It names the closest of `choices`, or else all of them. It is empty if there are too many to list.
    """
    names = {name.lower(): name for name in choices}
    if matches := get_close_matches(value.lower(), names, n=1):
        return f" Did you mean {names[matches[0]]}?"
    return f" Choose from: {', '.join(names.values())}." if 0 < len(names) <= MAX_LISTED_CHOICES else ""
