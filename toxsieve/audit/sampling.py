"""The single pass over the corpora: computes the cheap statistics exactly, and samples pairs for labeling."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from toxsieve.audit.offset_detection import MisalignedRange, OffsetDetector, extract_offset_features
from toxsieve.core.console import ProgressBar
from toxsieve.core.worker_pool import WorkGenerator, run_in_worker_pool
from toxsieve.corpus.blocks import Block, Chunk, Origin
from toxsieve.corpus.loading import Corpus
from toxsieve.datasets.splits import BottomKSampler
from toxsieve.detect.detector import DetectorPair
from toxsieve.filters.toxicity import BlockHits, find_hits
from toxsieve.text.languages import Direction
from toxsieve.validation.sampling import DefectCategory, ValidationPolicy
from toxsieve.validation.validator import BlockPosition, BlockSample, CorpusValidator, read_chunks

PAIR_DTYPE = np.dtype(
    [
        ("index", np.int64),  # across all corpora, from 0
        ("key", np.float64),  # the random key for bottom-k sampling
        ("corpus", object),
        ("line", np.int64),
        ("drop_reason", np.uint8),
        ("origin", np.uint8),
        ("hit_counts", np.int32, 2),
        ("src", object),
        ("tgt", object),
    ]
)
_MAX_UNBALANCED_SAMPLE_SIZE = 5_000
"""Unbalanced pairs are rare, so they are sampled separately."""
_VALIDATION_POLICY = ValidationPolicy(
    tolerated=DefectCategory.JUNK | DefectCategory.LANGUAGE, ignored=DefectCategory.SWAP
)
"""The audit labels these defects. In nearly every pair they indicate a wrong setting, and are an error."""


@dataclass
class EntryUsage:
    """The occurrences of one word list's entries in the corpora."""

    pair_counts: Counter[str] = field(default_factory=Counter)
    both_sides_counts: Counter[str] = field(default_factory=Counter)
    """The subset of `pair_counts` in which the other side has a hit too."""
    one_sided_lines: list[str] = field(default_factory=list)
    """A sample of the lines that have a hit while the other side has none."""


@dataclass
class CorpusScan:
    pairs: np.ndarray
    """The union of both samples in corpus order, as rows of `PAIR_DTYPE`."""
    in_uniform_sample: np.ndarray
    in_unbalanced_sample: np.ndarray
    """Which of `pairs` are in the sample of the pairs whose hit counts differ."""
    pair_counts: dict[str, int]
    """By corpus name."""
    unbalanced_count: int
    offset_blocks: list[MisalignedRange]
    entry_usage: tuple[EntryUsage, EntryUsage]
    origin_counts: np.ndarray
    """Indexed by `Origin`."""

    def get_offset_mask(self) -> np.ndarray:
        """Return which of `pairs` are in a shifted block."""
        mask = np.zeros(len(self.pairs), bool)
        indices = {name: np.flatnonzero(self.pairs["corpus"] == name) for name in self.pair_counts}
        line_numbers = {name: self.pairs["line"][indices[name]] for name in indices}
        for block in self.offset_blocks:
            start, end = np.searchsorted(line_numbers[block.corpus], [block.first_line, block.last_line + 1])
            mask[indices[block.corpus][start:end]] = True
        return mask


def scan_corpora(
    corpora: Sequence[Corpus],
    direction: Direction,
    detectors: DetectorPair | None,
    *,
    sample_size: int,
    seed: int,
    worker_count: int,
    validate: bool,
) -> CorpusScan:
    """Read `corpora` once. The result is independent of `worker_count` and of the block size.

    Raises:
        UserError: A corpus is empty or unreadable, or fails validation.
    """
    rng, usage = np.random.default_rng(seed), (EntryUsage(), EntryUsage())
    samplers = BottomKSampler(sample_size), BottomKSampler(min(sample_size, _MAX_UNBALANCED_SAMPLE_SIZE))
    offset_detectors = {corpus.name: OffsetDetector(corpus.name) for corpus in corpora}
    pair_counts, unbalanced_count = dict.fromkeys(offset_detectors, 0), 0
    origin_counts = np.zeros(len(Origin), np.int64)
    validator = CorpusValidator(corpora, direction, _VALIDATION_POLICY)

    def process_block(item: tuple[Chunk, BlockPosition]) -> WorkGenerator:
        """Run in a worker. The parent draws the keys first, so only the candidates' text is sent to it."""
        parse_chunk, position = item
        block = parse_chunk()
        sample = validator.sample_block(block, position) if validate else None
        block = replace(block, rows=None)
        hits, features = find_hits(detectors, block.src, block.tgt), extract_offset_features(block)
        start, keys, masks = yield block.corpus_name, features, hits, block.origins, sample
        yield tuple(_build_rows(block, hits, start, keys, mask) for mask in masks)

    def merge_statistics(
        name: str,
        features: np.ndarray,
        hits: BlockHits,
        origins: np.ndarray | None,
        sample: BlockSample | None,
    ) -> tuple[int, np.ndarray, list[np.ndarray]]:
        """Return the index of the block's first pair, the pairs' keys, and each sampler's candidate mask."""
        nonlocal unbalanced_count, origin_counts
        if sample is not None:
            validator.add_sample(sample)
        offset_detectors[name].add_features(features)
        for side_usage, side, other in ((usage[0], hits.src, hits.tgt), (usage[1], hits.tgt, hits.src)):
            side_usage.pair_counts.update(entry for entries in side.values() for entry in entries)
            side_usage.both_sides_counts.update(entry for row in side.keys() & other for entry in side[row])
        if origins is not None:
            origin_counts += np.bincount(origins, minlength=len(Origin))
        start, keys = sum(pair_counts.values()), rng.random(hits.pair_count)
        is_unbalanced = hits.counts[0] != hits.counts[1]
        pair_counts[name] += hits.pair_count
        unbalanced_count += int(is_unbalanced.sum())
        progress.update(hits.pair_count)
        return start, keys, [samplers[0].offer_keys(keys), samplers[1].offer_keys(keys, is_unbalanced)]

    def add_candidates(*candidates: np.ndarray) -> None:
        for sampler, rows in zip(samplers, candidates, strict=True):
            sampler.add_rows(rows["key"], rows)

    with ProgressBar(unit=" pairs", unit_scale=True, leave=False, delay=1) as progress:
        steps = (merge_statistics, add_candidates)
        run_in_worker_pool(process_block, read_chunks(corpora, direction), steps, worker_count)
    for corpus in corpora:
        if not pair_counts[corpus.name]:
            raise corpus.build_no_pairs_error()
    origin_counts[Origin.UNKNOWN] += sum(pair_counts.values()) - origin_counts.sum()
    samples = [sampler.get_rows() for sampler in samplers]
    pairs = np.concatenate(samples)
    pairs = pairs[np.unique(pairs["index"], return_index=True)[1]]
    in_uniform, in_unbalanced = (np.isin(pairs["index"], rows["index"]) for rows in samples)
    for index, side in enumerate(("src", "tgt")):
        is_one_sided = in_unbalanced & (pairs["hit_counts"][:, 1 - index] == 0)
        usage[index].one_sided_lines = pairs[side][is_one_sided].tolist()
    blocks = [block for detector in offset_detectors.values() for block in detector.finish_decoding()]
    return CorpusScan(
        pairs, in_uniform, in_unbalanced, pair_counts, unbalanced_count, blocks, usage, origin_counts
    )


def _build_rows(block: Block, hits: BlockHits, start: int, keys: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the pairs of `block` in `mask` as rows of `PAIR_DTYPE`. `start` is its first pair's index."""
    block = block.select(mask)
    rows = np.zeros(len(block), PAIR_DTYPE)
    rows["index"], rows["key"] = start + np.flatnonzero(mask), keys[mask]
    rows["corpus"], rows["line"] = block.corpus_name, block.line_numbers
    rows["drop_reason"], rows["hit_counts"] = block.drop_reasons, hits.counts.T[mask]
    rows["src"], rows["tgt"] = block.src.to_strings(), block.tgt.to_strings()
    if block.origins is not None:
        rows["origin"] = block.origins
    return rows
