"""Diagnostics on standard error: the logging configuration, and progress bars."""

import logging
import sys
import threading

from tqdm import tqdm

_JOB_FORMATTER = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")


class _StderrHandler(logging.Handler):
    """Unlike `StreamHandler`, it looks up `sys.stderr` for each record, and so follows a redirection."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


_HANDLER = _StderrHandler()


def configure_logging(is_job: bool = False) -> None:
    """Send the package's log records of level INFO and above to standard error. A later call replaces this.

    Args:
        is_job: Prefix each message with a timestamp and its level, for a job's log file.
    """
    logger = logging.getLogger("toxsieve")
    _HANDLER.setFormatter(_JOB_FORMATTER if is_job else None)
    logger.addHandler(_HANDLER)
    logger.setLevel(logging.INFO)


class ProgressBar(tqdm):
    """A tqdm that is shown only on a terminal. It starts no monitor thread, so forking remains safe."""

    monitor_interval = 0

    def __init__(self, **options: object) -> None:
        super().__init__(disable=None, miniters=1, **options)


# tqdm's default lock is a multiprocessing lock, which starts a resource tracker process.
ProgressBar.set_lock(threading.RLock())
