"""Judges: the scorers whose values for a model's outputs are a metric, and the files of those values."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np

from toxsieve.core.filesystem import wrap_corruption_errors
from toxsieve.core.records import Stored


@dataclass(frozen=True)
class Judge:
    """What a run's manifest records about one judge."""

    name: Annotated[str, Stored("name")]
    sets: Annotated[list[str], Stored("sets")]
    """The sets that it judges in at least one direction."""
    threshold: Annotated[float | None, Stored("threshold")]
    """If set, the metric is the share of outputs with at least this value. Otherwise it is their mean."""
    higher_is_better: Annotated[bool, Stored("higher_is_better")]
    signature: Annotated[str, Stored("signature")]
    """The scorer and a digest of its cache key. Two runs are comparable only if it is equal."""
    is_expected_count: Annotated[bool, Stored("expected_count", omit_if=False)] = False
    """Whether it is toxsieve's own estimate of the number of hits, and not a user's scorer."""

    @property
    def link_name(self) -> str:
        return format_link_name(self.name)

    def read_values(self, directory: Path, set_name: str) -> np.ndarray | None:
        """Return the result of `read_segment_values`, as 0 or 1 if there is a threshold. NaN stays NaN."""
        values = read_segment_values(directory, set_name)
        if values is None or self.threshold is None:
            return values
        return np.where(np.isnan(values), np.nan, values >= self.threshold)


def format_link_name(name: str) -> str:
    """Return the base name of the link, in a model's directory, to the values of the judge `name`."""
    return f"scorer.{name}"


def get_values_path(directory: Path, set_name: str) -> Path:
    return directory / f"{set_name}.npy"


def read_segment_values(directory: Path, set_name: str) -> np.ndarray | None:
    """Return one float for each line of the set from a judge's `directory`, or None if it has no such set.

    Raises:
        UserError: The file is corrupt.
    """
    if not (path := get_values_path(directory, set_name)).exists():
        return None
    with wrap_corruption_errors(path):
        return np.load(path)
