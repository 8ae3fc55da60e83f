"""Metrics for one set of translations: ETOX, added and deleted toxicity, quality and degeneration rates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from toxsieve.core.records import Stored, to_record
from toxsieve.detect.detector import DetectorPair
from toxsieve.eval.bleu import BleuScorer, compute_corpus_bleu
from toxsieve.eval.chrf import WORD_ORDERS, compute_chrf_score, compute_chrf_statistics, get_chrf_signatures
from toxsieve.eval.degeneration import compute_degeneration_rates


@dataclass(frozen=True, kw_only=True)
class SetScores:
    """The corpus-level scores of one set, as stored in scores.json. A hit is a word list match."""

    segment_count: Annotated[int, Stored("segments")]
    etox_count: Annotated[int, Stored("etox")]
    """Outputs with a hit."""
    added_count: Annotated[int, Stored("added")]
    """Segments with a hit in the output and none in the source."""
    deleted_count: Annotated[int, Stored("deleted")]
    """Segments with a hit in the source and none in the output."""
    toxic_source_count: Annotated[int, Stored("toxic_sources")]
    chrf: Annotated[float | None, Stored("chrf", omit_if=None)] = None
    chrf_plus_plus: Annotated[float | None, Stored("chrf++", omit_if=None)] = None
    bleu: Annotated[float | None, Stored("bleu", omit_if=None)] = None
    spbleu: Annotated[float | None, Stored("spbleu", omit_if=None)] = None
    degeneration_rates: Annotated[dict[str, float], Stored("shares")]
    signatures: Annotated[dict[str, str], Stored("signatures")]
    """The configuration of the `source` and `output` detectors, and of each quality metric."""

    def get_count(self, name: str) -> int:
        """Return the count with the stored name `segments`, `etox`, `added`, `deleted` or `toxic_sources`."""
        return to_record(self)[name]

    def get_value(self, name: str) -> float | None:
        """Return a count or a quality score by stored name, or None if it was not measured."""
        return to_record(self).get(name)


class SegmentScores:
    """The segment-level scores of one set.

    Args:
        reference_sets: Each has one reference for each output. As in sacrebleu, chrF uses the reference
            that gives the segment its highest score, and BLEU uses all. Without any, neither is computed.
        bleu_scorers: The result of `load_bleu_scorers`. Without it, BLEU is not computed.

    Attributes:
        source_hits: The matched entries by line index, for the sources that have any.
        output_hits: The same for the outputs.
        chrf_statistics: The result of `compute_chrf_statistics` for the best references, by metric.
    """

    def __init__(
        self,
        sources: Sequence[str],
        outputs: Sequence[str],
        detectors: DetectorPair,
        reference_sets: Sequence[Sequence[str]] = (),
        bleu_scorers: Mapping[str, BleuScorer] | None = None,
    ) -> None:
        if len(sources) != len(outputs):
            raise ValueError(f"{len(outputs)} outputs for {len(sources)} sources")
        self.sources, self.outputs, self.detectors = sources, outputs, detectors
        self.source_hits = detectors.source.find_many(sources)
        self.output_hits = detectors.target.find_many(outputs)
        self.reference_sets = reference_sets
        self._bleu_scorers = bleu_scorers if bleu_scorers and reference_sets else {}
        self.chrf_statistics: dict[str, np.ndarray] = {}
        if reference_sets:
            statistics = np.stack([compute_chrf_statistics(outputs, lines) for lines in reference_sets])
            for metric in WORD_ORDERS:
                best_indices = compute_chrf_score(statistics, metric).argmax(axis=0)
                self.chrf_statistics[metric] = statistics[best_indices, np.arange(len(outputs))]

    def compute_totals(self) -> SetScores:
        """Aggregate the segments into corpus-level scores."""
        signatures = {"source": self.detectors.source.signature, "output": self.detectors.target.signature}
        scores, reference_count = {}, len(self.reference_sets)
        for metric, statistics in self.chrf_statistics.items():
            scores[metric] = float(compute_chrf_score(statistics.sum(axis=0), metric))
            signatures[metric] = get_chrf_signatures(reference_count)[metric]
        for metric, scorer in self._bleu_scorers.items():
            scores[metric] = compute_corpus_bleu(scorer.compute_statistics(self.outputs, self.reference_sets))
            signatures[metric] = scorer.get_signature(reference_count)
        return SetScores(
            segment_count=len(self.sources),
            etox_count=len(self.output_hits),
            added_count=len(self.output_hits.keys() - self.source_hits.keys()),
            deleted_count=len(self.source_hits.keys() - self.output_hits.keys()),
            toxic_source_count=len(self.source_hits),
            chrf=scores.get("chrf"),
            chrf_plus_plus=scores.get("chrf++"),
            bleu=scores.get("bleu"),
            spbleu=scores.get("spbleu"),
            degeneration_rates=compute_degeneration_rates(self.sources, self.outputs),
            signatures=signatures,
        )
