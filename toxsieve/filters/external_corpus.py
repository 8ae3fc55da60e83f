"""The `match` stage, which divides an arm's own corpus into a mask over the main corpus and added pairs.

Its directory has the layout of a split stage, with the added pairs as its partitions, so that the clean and
encode stages of the main corpus also process them.
"""

import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Self

import numpy as np

from toxsieve.core.filesystem import read_json, wrap_corruption_errors, write_array, write_json
from toxsieve.core.job_context import report_progress
from toxsieve.core.records import Stored, from_record, to_record
from toxsieve.corpus.blocks import DropReason, mark_dropped
from toxsieve.corpus.loading import read_corpus
from toxsieve.corpus.partitions import (
    PartitionWriter,
    get_drop_reasons_path,
    list_partitions,
    read_partition,
    read_partition_lines,
)
from toxsieve.corpus.settings import CorpusSettings
from toxsieve.datasets.splits import HELD_OUT_SPLITS, get_split_path
from toxsieve.filters.cleaning import Cleaner, ExclusionSet, compute_sentence_hashes
from toxsieve.filters.pair_matching import PairMatcher, compute_stripped_pair_hashes
from toxsieve.filters.settings import CleanSettings
from toxsieve.filters.stages import write_kept_pairs
from toxsieve.filters.statistics import SplitSummary
from toxsieve.text.languages import Direction
from toxsieve.text.lines import Lines

_SUMMARY_FILENAME = "external.json"


@dataclass(frozen=True, kw_only=True)
class ExternalSummary:
    """The pairs of an arm's own corpus. `pair_count` is the sum of all the other counts."""

    pair_count: Annotated[int, Stored("pairs")]
    shared_count: Annotated[int, Stored("shared")]
    """The pairs that are clean pairs of the main corpus, and so make the arm's mask."""
    added_count: Annotated[int, Stored("added")]
    """The pairs that join this arm alone. In a match stage, they are not yet cleaned."""
    dropped: Annotated[dict[str, int], Stored("dropped")]
    """By `DropReason`. Also `excluded_from_main`, for a pair that the main corpus has but no arm trains on,
    and `over_limit`, for one that the sample for `corpus_limit` omits."""

    @classmethod
    def exists(cls, directory: Path) -> bool:
        return (directory / _SUMMARY_FILENAME).exists()

    @classmethod
    def read(cls, directory: Path) -> Self:
        """Return the summary of a match stage, or of an external arm's selection."""
        with wrap_corruption_errors(directory / _SUMMARY_FILENAME) as path:
            return from_record(cls, read_json(path))

    def write(self, directory: Path) -> None:
        write_json(directory / _SUMMARY_FILENAME, to_record(self))

    def apply_cleaning(self, matched: Path, added_cleaned: Path) -> Self:
        """Return the summary after `added_cleaned`, the clean stage of the match stage `matched`."""
        counts = np.zeros(len(DropReason), np.int64)
        for name in list_partitions(matched):
            counts += np.bincount(np.load(get_drop_reasons_path(added_cleaned, name)), minlength=len(counts))
        dropped = Counter({reason.name.lower(): int(counts[reason]) for reason in DropReason if reason})
        added_count = int(counts[DropReason.KEPT])
        return replace(self, added_count=added_count, dropped=dict(dropped + Counter(self.dropped)))


def get_main_reasons_directory(matched: Path) -> Path:
    """Return the directory with the arm's `DropReason` of each main pair, in the layout of a clean stage."""
    return matched / "main"


def match_corpus(
    output_directory: Path,
    *,
    corpus: CorpusSettings,
    partitions: Path,
    cleaned: Path,
    direction: Direction,
    clean: CleanSettings,
    encodings: Sequence[str] = (),
    unlimited_corpus: CorpusSettings | None = None,
) -> None:
    """Match the external `corpus` with the main corpus, and write its other pairs as partitions.

    Args:
        partitions: The split stage of the main corpus, and `cleaned` its clean stage.
        encodings: The encoding of each file in `clean.overlap`.
        unlimited_corpus: The main corpus, if `corpus_limit` is set. The pairs that the limit omits are then
            not added, and the pairs that the main corpus lacks are sampled at the limit's rate.

    Raises:
        UserError: `corpus` is unreadable, or lacks the origins that `clean.original` needs.
    """
    split = SplitSummary.read(partitions)
    matcher = PairMatcher(map(compute_stripped_pair_hashes, read_corpus(corpus, direction)), output_directory)
    _write_main_reasons(get_main_reasons_directory(output_directory), matcher, partitions, cleaned)
    if unlimited_corpus and split.over_limit_count:
        for block in read_corpus(unlimited_corpus, direction):
            matcher.match_main_pairs(compute_stripped_pair_hashes(block), np.zeros(len(block), bool))
    sample_rate = split.pair_count / (split.pair_count + split.over_limit_count)
    cleaner = Cleaner(clean, direction, [_read_held_out_targets(partitions)], encodings)
    writer, counts = PartitionWriter(output_directory), Counter[str]()
    drops_duplicates = bool(cleaner.settings.duplicates)
    for block in read_corpus(corpus, direction):
        hashes = compute_stripped_pair_hashes(block)
        is_added = _find_added_pairs(hashes, matcher, drops_duplicates, sample_rate, counts)
        if added := block.select(is_added):
            reasons = cleaner.apply_fast_steps(added).reasons
            is_candidate = (reasons == DropReason.KEPT) & drops_duplicates
            is_duplicate = matcher.add_and_find_duplicates(hashes[is_added], is_candidate)
            writer.write_block(replace(added, drop_reasons=reasons), 0, is_duplicate)
    writer.finish_partition()
    for name in HELD_OUT_SPLITS:  # the clean stage excludes their sources
        shutil.copyfile(*(get_split_path(path, name, "src") for path in (partitions, output_directory)))
    pair_count, shared_count = counts.total() + writer.pair_count, counts.pop("shared")
    ExternalSummary(
        pair_count=pair_count, shared_count=shared_count, added_count=writer.pair_count, dropped=dict(+counts)
    ).write(output_directory)


def _write_main_reasons(directory: Path, matcher: PairMatcher, partitions: Path, cleaned: Path) -> None:
    directory.mkdir()
    names = list_partitions(partitions)
    for completed_count, name in enumerate(names, 1):
        reasons = np.load(get_drop_reasons_path(cleaned, name))
        hashes = compute_stripped_pair_hashes(read_partition(partitions, name))
        is_matched = matcher.match_main_pairs(hashes, reasons == DropReason.KEPT)
        mark_dropped(reasons, ~is_matched, DropReason.EXTERNAL)
        write_array(get_drop_reasons_path(directory, name), reasons)
        report_progress(completed_count, len(names))


def _read_held_out_targets(partitions: Path) -> ExclusionSet:
    """An added pair with a held-out target may be that held-out pair, with a rewritten source."""
    texts = (
        Lines.from_bytes(get_split_path(partitions, name, "tgt").read_bytes()) for name in HELD_OUT_SPLITS
    )
    return ExclusionSet(1, compute_sentence_hashes(texts), DropReason.HELD_OUT)


def _find_added_pairs(
    hashes: np.ndarray, matcher: PairMatcher, drops_duplicates: bool, sample_rate: float, counts: Counter[str]
) -> np.ndarray:
    """Return a mask of the external pairs that may join the arm, and add the others to `counts`, by cause."""
    is_shared, is_in_main, is_clean_in_main = matcher.classify_external_pairs(hashes)
    is_added = np.ones(len(hashes), bool)
    for cause, mask in {
        "shared": is_shared,
        "excluded_from_main": is_in_main & ~is_clean_in_main,
        DropReason.DUPLICATE.name.lower(): is_in_main & drops_duplicates,
        "over_limit": hashes / 2**64 > sample_rate,
    }.items():
        counts[cause] += int(np.count_nonzero(is_added & mask))
        is_added &= ~mask
    return is_added


def write_external_pairs(
    output_directory: Path,
    *,
    partitions: Path,
    selection: Path,
    direction: Direction,
    matched: Path,
    added_cleaned: Path,
) -> None:
    """Write the shared pairs as `write_kept_pairs` does, followed by the clean added pairs."""
    write_kept_pairs(output_directory, partitions=partitions, selection=selection, direction=direction)
    for side, language in zip(("src", "tgt"), direction, strict=True):
        with (output_directory / f"train.{language}").open("ab") as file:
            for name in list_partitions(matched):
                is_clean = np.load(get_drop_reasons_path(added_cleaned, name)) == DropReason.KEPT
                file.writelines(read_partition_lines(matched, name, side).select_slices(is_clean))
