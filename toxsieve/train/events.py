"""TensorBoard event files of a training job, written only if the `tensorboard` extra is installed."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean
from time import monotonic
from typing import TYPE_CHECKING

from toxsieve.core.job_context import PROGRESS_VARIABLE

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter

EVENT_DIRECTORY_NAME = "tensorboard"
"""The subdirectory of a job's log directory, and that of a run directory which links to those."""


def is_tensorboard_installed() -> bool:
    return find_spec("tensorboard") is not None


class EventLog:
    """Aggregates consecutive updates into one step of each scalar. Without a `writer`, it writes nothing."""

    def __init__(self, writer: "SummaryWriter | None" = None) -> None:
        self._writer = writer
        self._token_count, self._learning_rate, self._start_time = 0, 0.0, monotonic()

    def start_update(self, token_count: int, learning_rate: float) -> None:
        """Register an update of `token_count` target tokens. The first since a write starts the timer."""
        if not self._token_count:
            self._start_time = monotonic()
        self._token_count, self._learning_rate = self._token_count + token_count, learning_rate

    def write_updates(self, update_number: int, losses: Sequence[float]) -> None:
        """Write the registered updates, which have finished with `losses`. The last is `update_number`."""
        tokens_per_second, self._token_count = self._token_count / (monotonic() - self._start_time), 0
        scalars = {"learning_rate": self._learning_rate, "tokens_per_second": tokens_per_second}
        self._write_scalars(update_number, {"loss/training": fmean(losses), **scalars})

    def write_validation_loss(self, update_number: int, loss: float) -> None:
        self._write_scalars(update_number, {"loss/validation": loss})

    def _write_scalars(self, update_number: int, scalars: dict[str, float]) -> None:
        if self._writer:
            for tag, value in scalars.items():
                self._writer.add_scalar(tag, value, update_number)
            self._writer.flush()  # so that a kill loses no event from before a checkpoint


@contextmanager
def open_event_log(first_update: int) -> Iterator[EventLog]:
    """Yield the log of this job's rank 0, or else one that writes nothing.

    TensorBoard discards the events that an earlier attempt wrote for `first_update` and later updates.
    """
    if not ((progress_path := os.environ.get(PROGRESS_VARIABLE)) and is_tensorboard_installed()):
        yield EventLog()
        return
    from torch.utils.tensorboard import SummaryWriter

    directory = Path(progress_path).with_name(EVENT_DIRECTORY_NAME)
    with SummaryWriter(str(directory), purge_step=first_update) as writer:
        yield EventLog(writer)
