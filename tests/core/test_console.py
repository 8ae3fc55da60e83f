import logging
import os
import re
import subprocess
import sys

from toxsieve.core.console import configure_logging

PROGRESS_BAR_SCRIPT = """
import os, threading
from toxsieve.core.console import ProgressBar

with ProgressBar(total=7, ncols=60, nrows=20) as progress_bar:
    progress_bar.update(7)
    print(threading.active_count(), open(f"/proc/self/task/{os.getpid()}/children").read().split())
"""


def test_progress_bar_is_shown_only_on_a_terminal_and_starts_no_thread_or_process():
    command = [sys.executable, "-c", PROGRESS_BAR_SCRIPT]
    piped = subprocess.run(command, capture_output=True)
    assert (piped.stdout, piped.stderr) == (b"1 []\n", b"")
    primary_descriptor, secondary_descriptor = os.openpty()
    with open(primary_descriptor, "rb", 0) as terminal, open(secondary_descriptor, "wb") as stderr:
        assert subprocess.run(command, stdout=subprocess.PIPE, stderr=stderr).stdout == b"1 []\n"
        assert b"0/7" in terminal.read(4096)


def test_job_log_has_timestamp_and_level_and_terminal_has_only_the_message(capsys):
    logger = logging.getLogger("toxsieve.example")
    configure_logging(is_job=True)
    logger.warning("%d rows", 1)
    configure_logging()
    logger.info("%d rows", 2)
    logger.debug("not shown")
    captured = capsys.readouterr()
    assert re.fullmatch(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d WARNING 1 rows\n2 rows\n", captured.err)
    assert captured.out == ""
