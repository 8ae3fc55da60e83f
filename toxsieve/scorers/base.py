"""The `Scorer` interface, and the segments that it scores."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from toxsieve.core.records import Stored
from toxsieve.errors import UserError


class Segment(NamedTuple):
    """A sentence, or a pair if it has a `source`."""

    text: str
    lang: str
    source: str | None = None
    source_lang: str | None = None
    references: tuple[str, ...] = ()

    def to_fields(self) -> dict[str, object]:
        """Return what a user's function or command receives. docs/scorers.md documents the names."""
        if self.source is None:
            return {"text": self.text, "lang": self.lang}
        fields = {"src": self.source, "tgt": self.text, "src_lang": self.source_lang, "tgt_lang": self.lang}
        references = {"ref": self.references[0], "refs": list(self.references)} if self.references else {}
        return {**fields, **references}


@dataclass(frozen=True, kw_only=True)
class Scorer(ABC):
    """A description that is cheap to create and to pickle. Its stored fields are its cache key.

    A model is loaded at the first batch, so a job with nothing to score loads none.
    """

    key: Annotated[str, Stored(None)]
    """The setting that selects it, such as `scorers.comet.command`, for error messages."""
    scores_sentences: Annotated[bool, Stored("scores_sentences")]
    version: Annotated[str | None, Stored("version")] = None

    batch_size = 50_000

    @abstractmethod
    def score_batch(self, segments: Sequence[Segment]) -> np.ndarray:
        """Return one float for each of `segments`, which is not empty. NaN means no score."""

    def score_segments(
        self, segments: Sequence[Segment], on_progress: Callable[[int], object] = lambda count: None
    ) -> np.ndarray:
        """Return the float64 value of each of `segments`. Equal segments are scored once.

        Args:
            on_progress: Called after each batch, with the number of `segments` that it accounts for.

        Raises:
            UserError: The scorer failed, or did not return one number for each segment.
        """
        # Similar lengths in a batch minimize a model's padding.
        distinct = sorted(dict.fromkeys(segments), key=lambda segment: len(segment.text))
        distinct_indices = {segment: index for index, segment in enumerate(distinct)}
        indices = np.array([distinct_indices[segment] for segment in segments], np.int64)
        values, occurrence_counts = np.empty(len(distinct)), np.bincount(indices)
        for start in range(0, len(distinct), self.batch_size):
            span = slice(start, start + self.batch_size)
            values[span] = self._score_checked_batch(distinct[span])
            on_progress(int(occurrence_counts[span].sum()))
        return values[indices]

    def _score_checked_batch(self, segments: Sequence[Segment]) -> np.ndarray:
        values = self.score_batch(segments)
        if values.shape != (len(segments),):
            sizes = {0: "a single value", 1: f"{values.size:,} values"}
            size = sizes.get(values.ndim, f"an array of shape {values.shape}")
            raise UserError(f"{self.key} returned {size} for {len(segments):,} segments. Expected one each.")
        if np.isinf(values).any():
            text = segments[int(np.isinf(values).argmax())].text
            raise UserError(f"{self.key} returned infinity for {text[:80]!r}. Expected a number, or NaN.")
        return values
