"""Counts of kept and dropped pairs, and the summary.json files of `filter` and of the stages."""

from collections import Counter, defaultdict
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np

from toxsieve import __version__
from toxsieve.core.filesystem import read_json, wrap_corruption_errors, write_json
from toxsieve.core.records import Stored, from_record, to_record
from toxsieve.corpus.blocks import DropReason
from toxsieve.filters.arms import Arm
from toxsieve.filters.selection import ArmSelection
from toxsieve.filters.toxicity import find_sides_over_limit

SUMMARY_FILENAME = "summary.json"
_MAX_PRINTED_ENTRIES = 5
_SIDE_NAMES = {"src": "source", "tgt": "target"}


class _Record:
    """A dataclass that is stored as a JSON object."""

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Self:
        return from_record(cls, record)


class _SummaryFile(_Record):
    """A record that is the summary.json of a directory."""

    @classmethod
    def exists(cls, directory: Path) -> bool:
        return (directory / SUMMARY_FILENAME).exists()

    @classmethod
    def read(cls, directory: Path) -> Self:
        """Return the summary in `directory`. Raise UserError if it is corrupt or has another schema."""
        with wrap_corruption_errors(directory / SUMMARY_FILENAME) as path:
            return cls.from_json(dict(read_json(path)))

    def write(self, directory: Path) -> None:
        write_json(directory / SUMMARY_FILENAME, _to_json(self))


def _to_json(value: object) -> object:
    """Return `value` with each dataclass in it replaced by its record."""
    if is_dataclass(value):
        value = to_record(value)
    if isinstance(value, dict):
        return {key: _to_json(item) for key, item in value.items()}
    return list(map(_to_json, value)) if isinstance(value, list) else value


@dataclass(frozen=True, kw_only=True)
class SplitSummary(_SummaryFile):
    """The summary of a split stage. The fields with defaults are absent in release 0.1.0."""

    pair_count: Annotated[int, Stored("pairs")]
    partition_count: Annotated[int, Stored("parts")]
    corpus_names: Annotated[list[str], Stored("corpora")]
    has_scores: Annotated[bool, Stored("scored")]
    missing_score_count: Annotated[int | None, Stored("missing_scores")] = None
    reader_revision: Annotated[int, Stored("reader_revision")] = 1
    valid_count: Annotated[int, Stored("valid")]
    heldout_count: Annotated[int, Stored("heldout")]
    ineligible_count: Annotated[int, Stored("ineligible", omit_if=0)] = 0
    over_limit_count: Annotated[int, Stored("over_limit", omit_if=0)] = 0
    """These two count the pairs that `corpus_limit` omits, which are not in `pair_count`."""


@dataclass(frozen=True)
class EntryDrops(_Record):
    """The number of dropped pairs that have `entry` on `side` ("src" or "tgt"), which exceeds a limit."""

    entry: Annotated[str, Stored("entry")]
    side: Annotated[str, Stored("side")]
    pair_count: Annotated[int, Stored("pairs")]


@dataclass(frozen=True, kw_only=True)
class DropCounts(_Record):
    """`pair_count` is `kept_count` plus the values of `dropped`, whose keys are the drop reasons."""

    pair_count: Annotated[int, Stored("pairs")]
    kept_count: Annotated[int, Stored("kept")]
    dropped: Annotated[dict[str, int], Stored("dropped")]

    def format_dropped(self) -> str:
        return ", ".join(f"{reason} {count:,}" for reason, count in self.dropped.items())


@dataclass(frozen=True, kw_only=True)
class ArmSummary(DropCounts):
    """The counts of one arm, in total and for each corpus."""

    limits: Annotated[dict[str, float | str], Stored("limits")]
    corpora: Annotated[dict[str, DropCounts], Stored("corpora")]
    excess_counts: Annotated[dict[str, int], Stored("more_in")]
    """For "src" and "tgt": the number of toxicity drops in which that side has the higher count."""
    entries: Annotated[list[EntryDrops], Stored("entries")]
    """In decreasing order of pair count."""
    undecided_count: Annotated[int, Stored("undecided", omit_if=0)] = 0
    """The number of pairs that are kept although a missing value leaves `keep=` unknown."""
    signatures: Annotated[dict[str, str] | None, Stored("signatures", omit_if=None)] = None
    """In `filter`, those of the arm's own detectors, if it has any."""

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Self:
        corpora = {name: DropCounts.from_json(item) for name, item in dict(record["corpora"]).items()}
        entries = list(map(EntryDrops.from_json, record["entries"]))
        return from_record(cls, record | {"corpora": corpora, "entries": entries})


@dataclass(frozen=True, kw_only=True)
class SelectionSummary(ArmSummary, _SummaryFile):
    """The summary of a select stage."""

    clean_count: Annotated[int, Stored("clean")]
    """The number of pairs that pass cleaning."""
    digest: Annotated[str, Stored("digest")]
    """The SHA-256 of the mask. The launcher reads this key as the stage's equivalence digest."""
    missing_score_count: Annotated[int | None, Stored("missing_scores")] = None
    ineligible_count: Annotated[int, Stored("ineligible", omit_if=0)] = 0
    over_limit_count: Annotated[int, Stored("over_limit", omit_if=0)] = 0
    """These two are copied from the `SplitSummary`."""
    added_count: Annotated[int, Stored("added", omit_if=0)] = 0
    """The pairs of an external arm that the corpus lacks. They are in `kept_count`, but not `pair_count`."""


@dataclass(frozen=True, kw_only=True)
class FilterSummary(_SummaryFile):
    """The summary of the `filter` command."""

    format_version: Annotated[int, Stored("format")] = 1
    made_by: Annotated[str, Stored("made_by")] = f"toxsieve {__version__}"
    direction: Annotated[str, Stored("direction")]
    pair_count: Annotated[int, Stored("pairs")]
    corpus_pair_counts: Annotated[dict[str, int], Stored("corpora")]
    missing_score_count: Annotated[int | None, Stored("missing_scores", omit_if=None)]
    """None if no corpus has scores."""
    signatures: Annotated[dict[str, str], Stored("signatures")]
    clean_settings: Annotated[dict[str, object], Stored("clean")]
    arms: Annotated[dict[str, ArmSummary], Stored("arms")]

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Self:
        arms = {name: ArmSummary.from_json(item) for name, item in dict(record["arms"]).items()}
        return from_record(cls, record | {"arms": arms})

    def format_text(self) -> str:
        """Return the text that `filter` prints."""
        lines = [f"Read {self.pair_count:,} pairs of {self.direction}.", ""]
        if missing_count := self.missing_score_count:
            lines.insert(1, f"Pairs with no score, which pass every score limit: {missing_count:,}.")
        name_width, count_width = max(map(len, self.arms)), len(f"{self.pair_count:,}")
        for name, arm in self.arms.items():
            dropped = f"  dropped: {arm.format_dropped()}" if arm.dropped else ""
            # Rounded down, so that 100% means every pair.
            rate = 10_000 * arm.kept_count // self.pair_count / 10_000
            lines.append(f"{name:{name_width}}  kept {arm.kept_count:{count_width},} ({rate:7.2%}){dropped}")
        for name, arm in self.arms.items():
            if arm.undecided_count:
                lines += [
                    "",
                    f"{name}: pairs kept because keep= reads a missing value: {arm.undecided_count:,}.",
                ]
            if arm.entries:
                lines += ["", *_format_drop_causes(name, arm)]
        return "\n".join(lines)


def _format_drop_causes(name: str, arm: ArmSummary) -> list[str]:
    src_count, tgt_count = arm.excess_counts["src"], arm.excess_counts["tgt"]
    lines = [f"{name}: the source had more entries in {src_count:,} pairs, the target in {tgt_count:,}."]
    drop_count = arm.dropped["toxicity"]
    width = len(f"{drop_count:,}")
    for row in arm.entries[:_MAX_PRINTED_ENTRIES]:
        lines.append(f"  {row.pair_count:{width},}  {row.entry} ({_SIDE_NAMES[row.side]})")
    if drop_count >= 10 and arm.entries[0].pair_count * 2 > drop_count:
        lines.append("  One entry caused most drops. If it is a false positive, add it to an allow= file.")
    return lines


class FilterStatistics:
    """Accumulates the counts of one arm. A worker fills one for each block, and the parent merges them."""

    def __init__(self, arm: Arm) -> None:
        self._arm = arm
        self._reason_counts: dict[str, Counter[DropReason]] = defaultdict(Counter)
        self._entry_counts: Counter[tuple[str, str]] = Counter()
        self._excess_counts = Counter(src=0, tgt=0)
        self._undecided_count = 0

    def record_reasons(self, corpus_name: str, reasons: np.ndarray) -> None:
        counts = np.bincount(reasons, minlength=len(DropReason)).tolist()
        self._reason_counts[corpus_name].update(dict(zip(DropReason, counts, strict=True)))

    def record_drop_causes(self, selection: ArmSelection) -> None:
        """For each pair dropped for toxicity, count the entries of the sides that exceed a limit.

        If an expression dropped it, those are both sides.
        """
        reasons, hits = selection.reasons, selection.hits
        self._undecided_count += selection.undecided_count
        is_dropped = reasons == DropReason.TOXICITY
        if not is_dropped.any():
            return
        is_over_limit = find_sides_over_limit(self._arm, hits) & is_dropped
        if self._arm.keep is not None:
            is_over_limit |= (hits.counts > 0) & is_dropped & ~is_over_limit.any(axis=0)
        has_excess = (hits.counts > hits.counts[::-1]) & is_dropped
        for side_index, (side, entries) in enumerate({"src": hits.src, "tgt": hits.tgt}.items()):
            self._excess_counts[side] += int(np.count_nonzero(has_excess[side_index]))
            indices = np.flatnonzero(is_over_limit[side_index]).tolist()
            self._entry_counts.update((entry, side) for index in indices for entry in entries[index])

    def merge(self, other: Self) -> None:
        for corpus_name, counts in other._reason_counts.items():
            self._reason_counts[corpus_name].update(counts)
        self._entry_counts.update(other._entry_counts)
        self._excess_counts.update(other._excess_counts)
        self._undecided_count += other._undecided_count

    def build_summary(self) -> ArmSummary:
        entries = sorted(self._entry_counts.items(), key=lambda item: (-item[1], item[0]))
        return ArmSummary(
            **vars(_build_drop_counts(sum(self._reason_counts.values(), Counter()))),
            limits=self._arm.get_limits(),
            corpora={name: _build_drop_counts(counts) for name, counts in self._reason_counts.items()},
            excess_counts=dict(self._excess_counts),
            entries=[EntryDrops(entry, side, count) for (entry, side), count in entries],
            undecided_count=self._undecided_count,
        )


def _build_drop_counts(counts: Counter[DropReason]) -> DropCounts:
    dropped = {reason.name.lower(): counts[reason] for reason in DropReason if reason and counts[reason]}
    return DropCounts(pair_count=counts.total(), kept_count=counts[DropReason.KEPT], dropped=dropped)
