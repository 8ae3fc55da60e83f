"""The single pass of the `filter` command: read, clean, count, and write every arm."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import NamedTuple

import numpy as np

from toxsieve.core.console import ProgressBar
from toxsieve.core.worker_pool import WorkGenerator, run_in_worker_pool
from toxsieve.corpus.blocks import Chunk, DropReason, TableSource, mark_dropped
from toxsieve.corpus.loading import Corpus
from toxsieve.detect.detector import DetectorPair
from toxsieve.filters.cleaning import Cleaner, CleaningResult, HashSet64, get_cleaning_policy
from toxsieve.filters.selector import ArmSelector
from toxsieve.filters.statistics import FilterStatistics, FilterSummary
from toxsieve.filters.toxicity import build_no_scores_error
from toxsieve.filters.writers import PairWriter, WriteRequest
from toxsieve.text.languages import Direction
from toxsieve.validation.validator import BlockPosition, BlockSample, CorpusValidator, read_chunks


class _BlockMetadata(NamedTuple):
    corpus_name: str
    pair_count: int
    has_scores: bool
    missing_score_count: int
    column_names: Sequence[str]


def _get_signatures(detectors: DetectorPair) -> dict[str, str]:
    return {"src": detectors.source.signature, "tgt": detectors.target.signature}


def filter_corpora(
    corpora: Sequence[Corpus],
    writer: PairWriter,
    *,
    direction: Direction,
    cleaner: Cleaner,
    selector: ArmSelector,
    worker_count: int,
    validate: bool = True,
) -> FilterSummary:
    """Filter `corpora` in `worker_count` processes, and pass the pairs of each arm to `writer`.

    Deduplication and output offsets are computed in the parent process in input order, so the output is
    independent of `worker_count`.

    Raises:
        UserError: A corpus is empty, unreadable or invalid, or no corpus has a column that an arm reads.
    """
    arms, column_names = selector.arms, dict[str, None]()
    needs_scores = cleaner.settings.min_score is not None or selector.needs_scores
    if cleaner.settings.encoder or selector.has_scorers:
        worker_count = 1  # torch uses every core itself, and its threads do not survive a fork
    seen_pairs, arm_statistics = HashSet64(), [FilterStatistics(arm) for arm in arms]
    pair_counts = {corpus.name: 0 for corpus in corpora}
    total_count, has_scores, missing_score_count = 0, False, 0
    validator = CorpusValidator(corpora, direction, get_cleaning_policy(cleaner.settings))

    def process_block(item: tuple[Chunk, BlockPosition]) -> WorkGenerator:
        """Run in a worker. The two yields call `register_block` and `commit_block` in the parent."""
        chunk, position = item
        block = chunk()
        name = block.corpus_name
        metadata = _BlockMetadata(
            name, len(block), block.scores is not None, block.count_missing_scores(), block.column_names
        )
        sample = validator.sample_block(block, position) if validate else None
        hits = selector.find_shared_hits(block)
        cleaned = cleaner.clean_block(block)
        start_index, is_duplicate = yield metadata, sample, cleaned._replace(source_hashes=None)
        mark_dropped(cleaned.reasons, is_duplicate, DropReason.DUPLICATE)
        block_statistics, outputs = [FilterStatistics(arm) for arm in arms], []
        selections = selector.select_pairs(block, cleaned.reasons, hits, start_index)
        for selection, statistics in zip(selections, block_statistics, strict=True):
            statistics.record_reasons(name, selection.reasons)
            statistics.record_drop_causes(selection)
            outputs += writer.format_block(block, selection, start_index)
        offsets = yield block_statistics, name, block.table, writer.build_request(outputs)
        writer.write_outputs(outputs, offsets)

    def register_block(
        metadata: _BlockMetadata, sample: BlockSample | None, cleaned: CleaningResult
    ) -> tuple[int, np.ndarray]:
        """Return the index of the block's first pair in the input, and a mask of its duplicates."""
        nonlocal total_count, has_scores, missing_score_count
        if sample is not None:
            validator.add_sample(sample)
        has_scores |= metadata.has_scores
        column_names.update(dict.fromkeys(metadata.column_names))
        if metadata.corpus_name == corpora[-1].name:
            if needs_scores and not has_scores:
                raise build_no_scores_error()
            corpora[-1].column_request.check_available(column_names)
        missing_score_count += metadata.missing_score_count
        pair_counts[metadata.corpus_name] += metadata.pair_count
        total_count += metadata.pair_count
        progress.update(metadata.pair_count)
        return total_count - metadata.pair_count, cleaned.find_duplicates(seen_pairs)

    def commit_block(
        block_statistics: list[FilterStatistics],
        corpus_name: str,
        table: TableSource | None,
        request: WriteRequest,
    ) -> list[int]:
        for totals, statistics in zip(arm_statistics, block_statistics, strict=True):
            totals.merge(statistics)
        writer.start_block(corpus_name, table)
        return writer.handle_request(request)

    with ProgressBar(unit=" pairs", unit_scale=True, leave=False, delay=1) as progress:
        chunks = read_chunks(corpora, direction)
        run_in_worker_pool(process_block, chunks, (register_block, commit_block), worker_count)
    if empty_corpora := [corpus for corpus in corpora if not pair_counts[corpus.name]]:
        raise empty_corpora[0].build_no_pairs_error()
    arm_signatures = {name: _get_signatures(pair) for name, pair in selector.own_detectors.items()}
    arm_summaries = {
        arm.name: replace(totals.build_summary(), signatures=arm_signatures.get(arm.name))
        for arm, totals in zip(arms, arm_statistics, strict=True)
    }
    summary = FilterSummary(
        direction=str(direction),
        pair_count=total_count,
        corpus_pair_counts=pair_counts,
        missing_score_count=missing_score_count if has_scores else None,
        signatures=_get_signatures(selector.detectors),
        clean_settings=asdict(cleaner.settings),
        arms=arm_summaries,
    )
    writer.finish(summary)
    return summary
