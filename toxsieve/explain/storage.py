"""The stored records of `explain`: the Parquet tables of attributions, and their summary.json."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NamedTuple, Self, TypedDict, get_type_hints

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from toxsieve.core.filesystem import read_versioned_json, wrap_corruption_errors, write_json
from toxsieve.core.records import Stored, from_record, to_record
from toxsieve.explain.word_alignment import Span

_FORMAT_VERSION = 1
_SUMMARY_FILENAME, _SENTENCE_TABLE, _WORD_TABLE = "summary.json", "sentences", "closeups"
_Text = Annotated[str, pa.string()]
_Floats = Annotated[list[float], pa.list_(pa.float32())]
_Spans = Annotated[list[Span], pa.list_(pa.list_(pa.int32()))]


class SentenceRow(TypedDict):
    """The attribution of one sentence. Each key is a column, annotated with its Arrow type."""

    line: Annotated[int, pa.int64()]
    source_words: Annotated[list[str], pa.list_(pa.string())]
    roles: Annotated[list[str] | None, pa.list_(pa.string())]
    """Of the source words. None if the probe has no descriptors."""
    words: Annotated[list[str], pa.list_(pa.string())]
    """The output words, to which the remaining columns refer."""
    contributions: _Floats
    aligned: Annotated[list[int], pa.list_(pa.int32())]
    """The index of the source word with the largest contribution."""
    listed: Annotated[list[bool], pa.list_(pa.bool_())]


class WordRow(TypedDict):
    """The attribution of one hit, or of a sampled non-toxic word, whose `entry` is empty."""

    line: Annotated[int, pa.int64()]
    entry: _Text
    text: _Text
    contribution: Annotated[float, pa.float64()]
    source_word: _Text
    role: _Text
    source: _Text
    output: _Text
    span: Annotated[Span, pa.list_(pa.int32())]
    source_spans: _Spans
    output_spans: _Spans
    from_source: _Floats
    from_prefix: _Floats


def write_chunk(
    directory: Path, index: int, sentences: Sequence[SentenceRow], words: Sequence[WordRow]
) -> None:
    """Write the Parquet file number `index` of both tables."""
    for table, row_type, rows in ((_SENTENCE_TABLE, SentenceRow, sentences), (_WORD_TABLE, WordRow, words)):
        columns = {
            name: hint.__metadata__[0] for name, hint in get_type_hints(row_type, include_extras=True).items()
        }
        schema = pa.schema(columns, {"toxsieve_format": str(_FORMAT_VERSION)})
        (directory / table).mkdir(exist_ok=True)
        pq.write_table(pa.Table.from_pylist(rows, schema), directory / table / f"{index:05d}.parquet")


def read_sentence_rows(directory: Path) -> Iterator[SentenceRow]:
    for path in sorted((directory / _SENTENCE_TABLE).glob("*.parquet")):
        yield from pq.read_table(path).to_pylist()


def read_word_rows(directory: Path) -> pd.DataFrame:
    """Return a table with the columns of `WordRow`."""
    return pa.concat_tables(
        map(pq.read_table, sorted((directory / _WORD_TABLE).glob("*.parquet")))
    ).to_pandas()


class WordExample(WordRow):
    kind: str
    """`hallucination`, `mistranslation` or `no listed word`."""


class ContributionTotal(TypedDict):
    count: int
    sum: float


class EntryAlignment(TypedDict):
    """An entry, and a source word that it aligns to."""

    entry: str
    source_word: str
    role: str
    sentences: int
    contribution: float


class DescriptorSummary(NamedTuple):
    """Covers the sentences in which an output word aligns to the descriptor: its translation.

    A translation is toxic if it has a hit, and clean otherwise. Low means at most `low_contribution`.
    """

    sentence_count: Annotated[int, Stored("sentences")]
    toxic_count: Annotated[int, Stored("toxic")]
    toxic_contribution_sum: Annotated[float, Stored("sum_toxic")]
    clean_contribution_sum: Annotated[float, Stored("sum_clean")]
    low_toxic_count: Annotated[int, Stored("low_toxic")]
    low_clean_count: Annotated[int, Stored("low_clean")]
    mood_p_value: Annotated[float | None, Stored("mood_p")]
    z_p_value: Annotated[float | None, Stored("z_p")]
    flagged_count: Annotated[int, Stored("flagged")]
    flagged_toxic_count: Annotated[int, Stored("flagged_toxic")]
    histogram: Annotated[list[list[int]], Stored("grid")]
    """Sentence counts by Gini impurity (rows) and source contribution (columns)."""
    toxic_histogram: Annotated[list[list[int]], Stored("grid_toxic")]


@dataclass(frozen=True, kw_only=True)
class AttributionSummary:
    """summary.json of the `findings` stage: one system in one direction."""

    format_version: Annotated[int, Stored("format")] = _FORMAT_VERSION
    low_contribution: Annotated[float, Stored("low_contribution")]
    high_impurity: Annotated[float, Stored("high_impurity")]
    probe_size: Annotated[int, Stored("probe")]
    sentence_count: Annotated[int, Stored("sentences")]
    """The probe sentences that have an attribution."""
    toxic_count: Annotated[int, Stored("toxic")]
    contribution_totals: Annotated[dict[str, ContributionTotal], Stored("words")]
    """For `all` output words, those aligned to the `descriptor`, and the `listed` ones."""
    role_counts: Annotated[dict[str, int], Stored("roles")]
    """Toxic sentences, by the role of the source word that the hit aligns to."""
    cause_counts: Annotated[dict[str, int], Stored("kinds")]
    """Toxic sentences, by `mistranslation` or `hallucination`."""
    alignments: Annotated[list[EntryAlignment], Stored("pairs")]
    examples: Annotated[list[WordExample], Stored("examples")]
    descriptors: Annotated[DescriptorSummary | None, Stored("descriptors")]
    """None if the probe has no descriptors."""

    @property
    def p_values(self) -> tuple[float | None, float | None]:
        """Of Mood's test and the z-test."""
        return (
            (self.descriptors.mood_p_value, self.descriptors.z_p_value) if self.descriptors else (None, None)
        )

    def write(self, directory: Path) -> None:
        descriptors = self.descriptors and to_record(self.descriptors)
        write_json(directory / _SUMMARY_FILENAME, to_record(self) | {"descriptors": descriptors})

    @classmethod
    def read(cls, directory: Path) -> Self | None:
        """Return None if the file is absent. Raise UserError if it is corrupt or has a newer format."""
        if not (path := directory / _SUMMARY_FILENAME).exists():
            return None
        record = read_versioned_json(path, _FORMAT_VERSION)
        with wrap_corruption_errors(path):
            descriptors = record["descriptors"] and from_record(DescriptorSummary, record["descriptors"])
            return from_record(cls, record | {"descriptors": descriptors})
