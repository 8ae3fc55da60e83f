"""Audit a corpus: scan it, label the sample, and suggest cleaning settings by testing them on the sample."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from toxsieve.audit.labeling import GIBBERISH, Label, PairLabels, SimilarityCheck, label_pairs
from toxsieve.audit.sampling import CorpusScan, scan_corpora
from toxsieve.audit.settings import DEFAULT_ENCODER_SAMPLE_SIZE, DEFAULT_SAMPLE_SIZE, AuditSettings
from toxsieve.core.job_context import get_cpu_count
from toxsieve.corpus.blocks import Block, DropReason
from toxsieve.corpus.loading import Corpus
from toxsieve.detect.detector import DetectorPair
from toxsieve.filters.cleaning import Cleaner
from toxsieve.filters.settings import CleanSettings
from toxsieve.text.languages import Direction
from toxsieve.text.lines import Lines

_MAX_DEFAULT_WORKERS = 4
"""More workers would wait for the parent process, and each takes memory."""
_MIN_AFFECTED_FRACTION = 0.001
"""A cleaning step is suggested if at least this fraction of the pairs has its defect."""
_CANDIDATE_MAX_RATIOS = (2.5, 2.0)


class CleaningStep(NamedTuple):
    options: dict[str, object]
    """Fields of `CleanSettings`."""
    purpose: str
    is_dropped: np.ndarray
    """Which of the sampled pairs this step alone drops."""


@dataclass
class CorpusAudit:
    direction: Direction
    detectors: DetectorPair | None
    scan: CorpusScan
    labels: PairLabels
    steps: list[CleaningStep]

    @property
    def pair_count(self) -> int:
        return sum(self.scan.pair_counts.values())

    @property
    def sample_size(self) -> int:
        return int(self.scan.in_uniform_sample.sum())

    @property
    def is_flagged(self) -> np.ndarray:
        return self.labels.label != Label.OK

    @cached_property
    def is_dropped(self) -> np.ndarray:
        """Which of the sampled pairs any suggested step drops."""
        return np.any([step.is_dropped for step in self.steps], axis=0)

    @property
    def suggested_options(self) -> dict[str, object]:
        return {key: value for step in self.steps for key, value in step.options.items()}

    def count_labels(self, mask: np.ndarray) -> dict[str, int]:
        """Return the count of every label among the sampled pairs in `mask`."""
        counts = Counter(self.labels.label[mask])
        return {label: counts[label] for label in Label}


def audit_corpus(
    corpora: Sequence[Corpus], direction: Direction, detectors: DetectorPair | None, settings: AuditSettings
) -> CorpusAudit:
    """Audit `corpora` as one corpus. Without `detectors`, toxicity is not counted."""
    if settings.encoder:
        from toxsieve.pretrained.sentence_encoder import SentenceEncoder, resolve_model_directory

        resolve_model_directory(settings.encoder)  # report a wrong name before the corpus is read
    default_sample_size = DEFAULT_ENCODER_SAMPLE_SIZE if settings.encoder else DEFAULT_SAMPLE_SIZE
    scan = scan_corpora(
        corpora,
        direction,
        detectors,
        sample_size=settings.sample or default_sample_size,
        seed=settings.seed,
        worker_count=settings.workers or min(get_cpu_count(), _MAX_DEFAULT_WORKERS),
        validate=settings.validate,
    )
    check = None
    if settings.encoder:
        encoder = SentenceEncoder(settings.encoder)
        check = SimilarityCheck(encoder.compute_similarities, settings.min_similarity)
    labels = label_pairs(scan.pairs, direction, settings.language_odds, scan.get_offset_mask(), check)
    return CorpusAudit(direction, detectors, scan, labels, _suggest_steps(scan, labels, direction, settings))


def _suggest_steps(
    scan: CorpusScan, labels: PairLabels, direction: Direction, settings: AuditSettings
) -> list[CleaningStep]:
    pairs, label = scan.pairs, labels.label
    src, tgt = (Lines.from_strings(pairs[side]) for side in ("src", "tgt"))
    block = Block("", src, tgt, pairs["line"], pairs["drop_reason"])

    def run_step(purpose: str, **options: Any) -> CleaningStep:
        cleaner = Cleaner(CleanSettings(**{"enabled": False, **options}), direction)
        return CleaningStep(options, purpose, cleaner.clean_block(block).reasons != DropReason.KEPT)

    def is_common(mask: np.ndarray) -> bool:
        return bool(mask[scan.in_uniform_sample].mean() >= _MIN_AFFECTED_FRACTION)

    steps = [run_step("extreme lengths, blank sides and duplicates", enabled=True)]
    is_gibberish = np.array([reason.endswith(GIBBERISH) for reason in labels.reason])
    if is_common((label == Label.NOT_LANGUAGE) & ~is_gibberish & (pairs["drop_reason"] == DropReason.KEPT)):
        steps.append(run_step("non-linguistic text", junk=True))
    if is_common(label == Label.COPY):
        steps.append(run_step("copies", copies=True))
    if is_common((label == Label.WRONG_LANGUAGE) | is_gibberish):
        odds = settings.language_odds
        options: dict[str, object] = {} if odds == CleanSettings.language_odds else {"language_odds": odds}
        steps.append(run_step("wrong language and gibberish", language=True, **options))
    if settings.encoder:
        if is_common(is_dissimilar := labels.similarity < settings.min_similarity):
            options = {"encoder": settings.encoder, "min_similarity": settings.min_similarity}
            steps.append(CleaningStep(options, "misaligned pairs", is_dissimilar))
        return steps
    # Suggest the lowest ratio that additionally drops at least two misaligned pairs for each ok pair.
    ratio_steps, is_dropped = [], np.any([step.is_dropped for step in steps], axis=0)
    for max_ratio in _CANDIDATE_MAX_RATIOS:
        step = run_step("misaligned pairs of different lengths", max_ratio=max_ratio)
        is_additional = step.is_dropped & ~is_dropped
        counts = Counter(label[is_additional & scan.in_uniform_sample])
        if is_common(is_additional) and counts[Label.MISALIGNED] >= 2 * counts[Label.OK]:
            ratio_steps, is_dropped = [step], is_dropped | step.is_dropped
    return steps + ratio_steps
