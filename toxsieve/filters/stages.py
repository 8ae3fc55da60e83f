"""The stages that turn a corpus into each arm's training set: split, clean, count, select and text.

Each fills the empty `output_directory`. `partitions`, `sets`, `cleaned`, `counts` and `selection` are the
directories of the split, sets, clean, count and select stages.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from toxsieve.core.dry_run import is_dry_run
from toxsieve.core.filesystem import write_array, write_lines
from toxsieve.core.job_context import SINGLE_SHARD, Shard, report_progress
from toxsieve.corpus.blocks import DropReason, mark_dropped
from toxsieve.corpus.loading import read_corpus
from toxsieve.corpus.partitions import (
    PartitionMetadata,
    PartitionWriter,
    get_drop_reasons_path,
    list_partitions,
    read_partition,
    read_partition_lines,
)
from toxsieve.corpus.reader_revision import READER_REVISION
from toxsieve.corpus.settings import CorpusSettings
from toxsieve.datasets.splits import BottomKSampler, SelectionMask, get_split_path
from toxsieve.detect.detector import DetectorPair
from toxsieve.errors import UserError
from toxsieve.filters.arms import Arm
from toxsieve.filters.cleaning import Cleaner, ExclusionSet, HashSet64, compute_sentence_hashes
from toxsieve.filters.column_stages import read_stored_columns
from toxsieve.filters.corpus_limit import LimitedCorpus, limit_corpus
from toxsieve.filters.selection import PairBatch, apply_arm, match_size
from toxsieve.filters.selection_writer import SelectionWriter
from toxsieve.filters.settings import CleanSettings, HoldoutSettings
from toxsieve.filters.statistics import SelectionSummary, SplitSummary
from toxsieve.filters.toxicity import BlockHits, build_no_scores_error, find_hits
from toxsieve.text.languages import Direction
from toxsieve.text.lines import Lines

_HOLDOUT_DIVISOR = 4
"""At most 1 in this many distinct sources is held out, so the held-out sets shrink in a small corpus."""
_RULES_MARKER = ".rules-2"
"""The suffix of an empty file that marks a partition as cleaned by the current overlap and junk rules."""


def split_corpus(
    output_directory: Path,
    *,
    corpus: CorpusSettings,
    direction: Direction,
    holdout: HoldoutSettings,
    clean: CleanSettings,
    encodings: Sequence[str] = (),
    corpus_limit: int | None = None,
) -> None:
    """Read `corpus`, write it as partitions, and sample the held-out sets from its clean pairs.

    Duplicates are found here, because no shard of the clean stage sees the whole corpus.

    Args:
        encodings: The encoding of each file in `clean.overlap`.
        corpus_limit: Write only this many pairs, which `limit_corpus` selects in an additional pass.

    Raises:
        UserError: The corpus is unreadable or too small, or `clean.min_score` is set and it has no scores.
    """
    cleaner, seen_pairs = Cleaner(clean, direction, encodings=encodings), HashSet64()
    limited = LimitedCorpus()
    if corpus_limit is not None:
        limited = limit_corpus(read_corpus(corpus, direction), cleaner, corpus_limit, output_directory)
    writer = PartitionWriter(output_directory)
    sampler = BottomKSampler(_HOLDOUT_DIVISOR * (holdout.valid + holdout.test))
    corpus_indices: dict[str, int] = {}
    has_scores, missing_score_count = limited.has_scores, 0
    for block in limited.select_blocks(read_corpus(corpus, direction)):
        result = cleaner.apply_fast_steps(block, hash_sources=True)
        is_duplicate, keys = result.find_duplicates(seen_pairs), result.source_hashes
        assert keys is not None
        corpus_index = corpus_indices.setdefault(block.corpus_name, len(corpus_indices))
        writer.write_block(block, corpus_index, is_duplicate)
        is_candidate = ~is_duplicate & sampler.find_candidates(keys)
        cleaner.apply_slow_steps(block, result.reasons, is_candidate)
        is_sampled = sampler.offer_keys(keys, is_candidate & (result.reasons == DropReason.KEPT))
        sides = [lines.select(is_sampled).to_strings() for lines in (block.src, block.tgt)]
        sampler.add_rows(keys[is_sampled], np.array(sides, object).T)
        has_scores |= block.scores is not None
        missing_score_count += block.count_missing_scores()
    writer.finish_partition()
    if clean.min_score is not None and not has_scores:
        raise build_no_scores_error()
    valid_count, heldout_count = _write_splits(output_directory, sampler.get_rows(), holdout)
    SplitSummary(
        pair_count=writer.pair_count,
        partition_count=len(list_partitions(output_directory)),
        corpus_names=list(corpus_indices),
        has_scores=has_scores,
        missing_score_count=missing_score_count if has_scores else None,
        reader_revision=READER_REVISION,
        valid_count=valid_count,
        heldout_count=heldout_count,
        ineligible_count=limited.ineligible_count,
        over_limit_count=limited.over_limit_count,
    ).write(output_directory)


def _write_splits(directory: Path, pairs: np.ndarray, holdout: HoldoutSettings) -> tuple[int, int]:
    """Write the validation and held-out sets from the first of the sampled `pairs`. Return their sizes."""
    total_count = len(pairs) // _HOLDOUT_DIVISOR
    if total_count < 1 + bool(holdout.test):
        raise UserError(f"The corpus has {len(pairs)} distinct sources after cleaning: too few to train on.")
    valid_count = max(1, holdout.valid * total_count // (holdout.valid + holdout.test))
    for side, texts in zip(("src", "tgt"), pairs.T, strict=True):
        write_lines(get_split_path(directory, "valid", side), texts[:valid_count])
        write_lines(get_split_path(directory, "heldout", side), texts[valid_count:total_count])
    return valid_count, total_count - valid_count


def clean_corpus(
    output_directory: Path,
    *,
    partitions: Path,
    sets: Path,
    direction: Direction,
    clean: CleanSettings,
    encodings: Sequence[str] = (),
    shard: Shard = SINGLE_SHARD,
) -> None:
    """Write the `DropReason` of each pair in the partitions of `shard`. These apply to every arm."""
    cleaner = Cleaner(clean, direction, _read_exclusion_sets(partitions, sets), encodings)
    names = shard.select_items(list_partitions(partitions))
    for completed_count, name in enumerate(names, 1):
        reasons = _clean_partition(cleaner, partitions, name)
        write_array(get_drop_reasons_path(output_directory, name), reasons)
        (output_directory / f"{name}{_RULES_MARKER}").touch()
        report_progress(completed_count, len(names))


def is_cleaning_outdated(
    cleaned: Path,
    *,
    partitions: Path,
    sets: Path,
    direction: Direction,
    clean: CleanSettings,
    encodings: Sequence[str] = (),
) -> bool:
    """Return whether the current rules keep other pairs than the completed stage `cleaned` does.

    The other arguments are those of `clean_corpus`. A partition that passes is marked and not checked again.
    """
    markers = {name: cleaned / f"{name}{_RULES_MARKER}" for name in list_partitions(partitions)}
    if not (names := [name for name, marker in markers.items() if not marker.exists()]):
        return False
    clean = replace(clean, language=False, encoder=None)
    cleaner = Cleaner(clean, direction, _read_exclusion_sets(partitions, sets), encodings)
    for name in names:
        is_kept = _clean_partition(cleaner, partitions, name) == DropReason.KEPT
        stored_reasons = np.load(get_drop_reasons_path(cleaned, name))
        # The language and encoder steps are unchanged, so the pairs that they dropped stay dropped.
        is_kept &= ~np.isin(stored_reasons, (DropReason.LANGUAGE, DropReason.SIMILARITY))
        if not np.array_equal(is_kept, stored_reasons == DropReason.KEPT):
            return True
        if not is_dry_run():
            with suppress(OSError):  # a shared cache may be read-only
                markers[name].touch()
    return False


def _clean_partition(cleaner: Cleaner, partitions: Path, name: str) -> np.ndarray:
    reasons = cleaner.clean_block(read_partition(partitions, name)).reasons
    mark_dropped(reasons, PartitionMetadata.read(partitions, name).is_duplicate, DropReason.DUPLICATE)
    return reasons


def _read_exclusion_sets(partitions: Path, sets: Path) -> list[ExclusionSet]:
    def hash_files(paths: Iterable[Path]) -> np.ndarray:
        return compute_sentence_hashes(Lines.from_bytes(path.read_bytes()) for path in paths)

    # Pairs are held out by source only: another source with the same target is valid training data.
    heldout_hashes = hash_files(get_split_path(partitions, split, "src") for split in ("valid", "heldout"))
    reference_hashes = hash_files(path for path in sets.glob("*.ref") if path.stem != "heldout")
    return [
        ExclusionSet(0, heldout_hashes, DropReason.HELD_OUT),
        ExclusionSet(0, hash_files(sets.glob("*.src")), DropReason.OVERLAP),
        ExclusionSet(1, reference_hashes, DropReason.OVERLAP),
    ]


def count_corpus(
    output_directory: Path, *, partitions: Path, detectors: DetectorPair, shard: Shard = SINGLE_SHARD
) -> None:
    """Write the word list hits of the partitions of `shard`, once for all arms."""
    names = shard.select_items(list_partitions(partitions))
    for completed_count, name in enumerate(names, 1):
        src, tgt = (read_partition_lines(partitions, name, side) for side in ("src", "tgt"))
        find_hits(detectors, src, tgt).write(output_directory, name)
        report_progress(completed_count, len(names))


def select_arm(
    output_directory: Path,
    *,
    partitions: Path,
    cleaned: Path,
    counts: Path | None,
    arm: Arm,
    columns: Sequence[Path] = (),
    reference: Path | None = None,
) -> None:
    """Write the `SelectionMask` and `SelectionSummary` of `arm`. `counts` may be None if it needs none.

    Args:
        columns: The column stages that have the other columns which `arm` reads.
        reference: The selection of `arm.size_of`.

    Raises:
        UserError: `arm` keeps no pair, its function fails, or it limits the score of a corpus that has none.
    """
    split = SplitSummary.read(partitions)
    if arm.needs_scores and not split.has_scores:
        raise build_no_scores_error()
    assert counts is not None or not arm.needs_counts
    writer = SelectionWriter(arm, split)
    sizes = None if reference is None else _iterate_matched_sizes(partitions, cleaned, reference)
    for name in list_partitions(partitions):
        metadata = PartitionMetadata.read(partitions, name)
        clean_reasons = np.load(get_drop_reasons_path(cleaned, name))
        hits = BlockHits(len(clean_reasons)) if counts is None else BlockHits.read(counts, name)
        batch = PairBatch(
            clean_reasons, hits, metadata.scores, writer.start_index, read_stored_columns(columns, name)
        )
        if arm.function is not None:
            block = read_partition(partitions, name)
            batch = replace(batch, texts=(block.src, block.tgt))
        selection = apply_arm(arm, batch) if sizes is None else match_size(arm, batch, next(sizes))
        writer.add_partition(selection.reasons, clean_reasons == DropReason.KEPT, metadata.corpus_indices)
        writer.statistics.record_drop_causes(selection)
    summary = writer.statistics.build_summary()
    if not summary.kept_count:
        raise UserError(f"The arm {arm.name} keeps no pair. Dropped: {summary.format_dropped()}.")
    writer.write_files(output_directory)


def _iterate_matched_sizes(partitions: Path, cleaned: Path, reference: Path) -> Iterator[int]:
    """Yield the number of pairs that a control of the selection `reference` keeps in each partition.

    Pairs that `reference` has from outside the corpus reduce the drops of all partitions in proportion.
    """
    mask, summary = SelectionMask.open_file(reference), SelectionSummary.read(reference)
    clean_counts, drop_counts, start_index = [], [], 0
    for name in list_partitions(partitions):
        is_clean = np.load(get_drop_reasons_path(cleaned, name)) == DropReason.KEPT
        clean_counts.append(np.count_nonzero(is_clean))
        drop_counts.append(np.count_nonzero(is_clean & ~mask[start_index : start_index + len(is_clean)]))
        start_index += len(is_clean)
    if (total_drop_count := sum(clean_counts) - summary.kept_count) < 0:
        raise UserError(
            f"random_size names an arm with {summary.kept_count:,} pairs, but a random arm can keep at most "
            f"the corpus's {sum(clean_counts):,} clean pairs."
        )
    cumulative_counts = np.cumsum(drop_counts, dtype=np.int64) * total_drop_count // max(1, sum(drop_counts))
    yield from (clean_counts - np.diff(cumulative_counts, prepend=0)).tolist()


def write_kept_pairs(
    output_directory: Path, *, partitions: Path, selection: Path, direction: Direction
) -> None:
    """Write the pairs that `selection` keeps, as `train.LANG` for each language of `direction`."""
    mask = SelectionMask.open_file(selection)
    for side_index, side in enumerate(("src", "tgt")):
        start_index = 0
        with (output_directory / f"train.{direction[side_index]}").open("wb") as file:
            for name in list_partitions(partitions):
                lines = read_partition_lines(partitions, name, side)
                file.writelines(lines.select_slices(mask[start_index : start_index + len(lines)]))
                start_index += len(lines)
                report_progress(side_index * len(mask) + start_index, 2 * len(mask))
