"""The stages that run a scorer: on a sweep's corpus, and as a judge on one model's translations."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from toxsieve.core.filesystem import read_utf8_lines, write_array
from toxsieve.core.job_context import SINGLE_SHARD, Shard, report_progress
from toxsieve.corpus.blocks import DropReason
from toxsieve.corpus.partitions import get_drop_reasons_path, list_partitions, read_partition_lines
from toxsieve.datasets.set_files import get_source_path, get_translation_path, read_references
from toxsieve.filters.column_stages import read_partition_columns, write_partition_columns
from toxsieve.scorers.base import Scorer, Segment
from toxsieve.scorers.columns import ScorerColumn
from toxsieve.scorers.judges import get_values_path
from toxsieve.scorers.settings import SIDES
from toxsieve.text.languages import Direction

SEGMENTS_PER_CHUNK = 50_000
"""A judge's unit of work. The values therefore do not depend on the number of shards."""


def score_corpus(
    output_directory: Path,
    *,
    partitions: Path,
    cleaned: Path,
    column: ScorerColumn,
    counts: Path | None,
    column_stages: list[Path],
    shard: Shard = SINGLE_SHARD,
) -> None:
    """Write `column` for the partitions of `shard`. `counts` and `column_stages` have what `where=` reads."""

    def select_pairs(name: str) -> np.ndarray:
        columns = read_partition_columns(
            column.input_columns, name, partitions=partitions, counts=counts, stages=column_stages
        )
        return column.select_pairs(columns, np.load(get_drop_reasons_path(cleaned, name)) == DropReason.KEPT)

    masks = {name: select_pairs(name) for name in shard.select_items(list_partitions(partitions))}
    on_progress = _create_progress_callback(sum(int(mask.sum()) for mask in masks.values()))
    for name, mask in masks.items():
        src, tgt = (read_partition_lines(partitions, name, side) for side in SIDES)
        values = column.compute_values(src, tgt, mask, on_progress)
        write_partition_columns(output_directory, name, {column.name: values})


def judge_translations(
    output_directory: Path,
    *,
    sets: Path,
    translations: Path,
    set_names: list[str],
    scorer: Scorer,
    direction: Direction,
    shard: Shard = SINGLE_SHARD,
) -> None:
    """Score this shard's chunks of the sets in `set_names`. `merge_judged_chunks` completes the stage."""
    chunks = []
    for name in set_names:  # a chunk has one set, so either all or none of its segments have references
        segments = _read_segments(sets, translations, name, scorer, direction)
        chunks += [(name, start, segments) for start in range(0, len(segments), SEGMENTS_PER_CHUNK)]
    shard_chunks = {
        _get_chunk_path(output_directory, name, start): segments[start : start + SEGMENTS_PER_CHUNK]
        for name, start, segments in shard.select_items(chunks)
    }
    on_progress = _create_progress_callback(sum(map(len, shard_chunks.values())))
    for path, segments in shard_chunks.items():
        write_array(path, scorer.score_segments(segments, on_progress))


def merge_judged_chunks(output_directory: Path, *, sets: Path, set_names: list[str], **_: object) -> None:
    """Replace the chunks of all shards with one array for each non-empty set."""
    for name in set_names:
        starts = range(0, len(read_utf8_lines(get_source_path(sets, name))), SEGMENTS_PER_CHUNK)
        if paths := [_get_chunk_path(output_directory, name, start) for start in starts]:
            write_array(get_values_path(output_directory, name), np.concatenate([*map(np.load, paths)]))
        for path in paths:
            path.unlink()


def _get_chunk_path(directory: Path, set_name: str, start_index: int) -> Path:
    return directory / f"{set_name}.{start_index}.chunk"


def _read_segments(
    sets: Path, translations: Path, set_name: str, scorer: Scorer, direction: Direction
) -> list[Segment]:
    outputs = read_utf8_lines(get_translation_path(translations, set_name))
    if scorer.scores_sentences:
        return [Segment(output, direction.tgt) for output in outputs]
    sources = read_utf8_lines(get_source_path(sets, set_name))
    return [
        Segment(output, direction.tgt, source, direction.src, tuple(references))
        for output, source, *references in zip(
            outputs, sources, *read_references(sets, set_name), strict=True
        )
    ]


def _create_progress_callback(total_count: int) -> Callable[[int], None]:
    done_count = 0

    def on_progress(count: int) -> None:
        nonlocal done_count
        done_count += count
        report_progress(done_count, total_count)

    return on_progress
