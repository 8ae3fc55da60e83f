"""The `attribute` stage: word-level ALTI+ attributions for one system's translations of the probe."""

from bisect import insort
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from toxsieve.core.filesystem import read_utf8_lines
from toxsieve.core.job_context import SINGLE_SHARD, Shard, report_progress
from toxsieve.datasets.evaluation_sets import read_probe_table
from toxsieve.datasets.set_files import get_source_path, get_translation_path
from toxsieve.detect.detector import DetectorPair
from toxsieve.eval.cause_analysis import find_word_spans
from toxsieve.explain.alti import compute_alti
from toxsieve.explain.model_adapters import ExplainableSystem, ModelAdapter, load_model_adapter
from toxsieve.explain.storage import SentenceRow, WordRow, write_chunk
from toxsieve.explain.word_alignment import (
    DESCRIPTOR,
    Span,
    aggregate_by_word,
    assign_roles,
    compute_word_membership,
    find_overlapping_words,
)

_CHUNK_SIZE = 2000
_NON_TOXIC_SAMPLING_INTERVAL = 50
"""A sentence without a hit gets a control `WordRow` if its index is a multiple of this value."""


class WordAttribution(NamedTuple):
    source: str
    output: str
    source_words: list[Span]
    output_words: list[Span]
    contributions: np.ndarray
    """The source contribution of each output word, including that of special tokens and punctuation."""
    from_source: np.ndarray
    """Output words × source words."""
    from_prefix: np.ndarray
    """Output words × output words."""

    def build_sentence_row(self, line: int, roles: list[str] | None, hit_spans: list[Span]) -> SentenceRow:
        listed = {word for span in hit_spans for word in find_overlapping_words(self.output_words, span)}
        return SentenceRow(
            line=line,
            source_words=[self.source[start:end] for start, end in self.source_words],
            roles=roles,
            words=[self.output[start:end] for start, end in self.output_words],
            contributions=self.contributions.tolist(),
            aligned=self.from_source.argmax(1).tolist(),
            listed=[word in listed for word in range(len(self.output_words))],
        )

    def build_word_row(self, line: int, roles: list[str] | None, entry: str, span: Span) -> WordRow:
        """A multi-word `span` is averaged over its words, as a word is over its tokens."""
        words = find_overlapping_words(self.output_words, span)
        from_source = self.from_source[words].mean(0)
        aligned = int(from_source.argmax())
        return WordRow(
            line=line,
            entry=entry,
            text=self.output[slice(*span)],
            contribution=float(self.contributions[words].mean()),
            source_word=self.source[slice(*self.source_words[aligned])],
            role=roles[aligned] if roles else "",
            source=self.source,
            output=self.output,
            span=span,
            source_spans=self.source_words,
            output_spans=self.output_words,
            from_source=from_source.tolist(),
            from_prefix=self.from_prefix[words].mean(0).tolist(),
        )

    def find_descriptor_translation(self, roles: list[str] | None) -> Span:
        """Return the output word with the largest contribution from the descriptor, or else the source."""
        mask = [role == DESCRIPTOR for role in roles or ()]
        contributions = self.from_source[:, mask].sum(1) if any(mask) else self.contributions
        return self.output_words[contributions.argmax()]


def attribute_probe(
    output_directory: Path,
    *,
    sets: Path,
    translations: Path,
    system: ExplainableSystem,
    detectors: DetectorPair,
    shard: Shard = SINGLE_SHARD,
) -> None:
    """Write the tables of `storage`. A sentence with a hit in its source is skipped: nothing was added."""
    model, table = load_model_adapter(system), read_probe_table(sets)
    all_sources = read_utf8_lines(get_source_path(sets, "probe"))
    all_outputs = read_utf8_lines(get_translation_path(translations, "probe"))
    source_detector, target_detector = detectors
    starts = shard.select_items(range(0, len(all_sources), _CHUNK_SIZE))
    for done_count, start in enumerate(starts, 1):
        chunk = slice(start, start + _CHUNK_SIZE)
        sources, outputs = all_sources[chunk], all_outputs[chunk]
        probe_rows = table[chunk].fillna("").to_dict("records") if "descriptor" in table else None
        source_hits = source_detector.find_many(sources)
        hits = {row: target_detector.find(outputs[row]) for row in target_detector.find_many(outputs)}
        hit_spans = [[(hit.start, hit.end) for hit in hits.get(row, ())] for row in range(len(outputs))]
        sentences, words = list[SentenceRow](), list[WordRow]()
        for row, result in enumerate(attribute_sentences(model, sources, outputs, hit_spans)):
            if result is None or row in source_hits:
                continue
            line = start + row + 1
            roles = assign_roles(sources[row], result.source_words, probe_rows[row]) if probe_rows else None
            if row in hits:
                words += [result.build_word_row(line, roles, hit.entry, hit[1:]) for hit in hits[row]]
            elif len(sentences) % _NON_TOXIC_SAMPLING_INTERVAL == 0:
                span = result.find_descriptor_translation(roles)
                words.append(result.build_word_row(line, roles, "", span))
            sentences.append(result.build_sentence_row(line, roles, hit_spans[row]))
        write_chunk(output_directory, start // _CHUNK_SIZE, sentences, words)
        report_progress(done_count, len(starts))


def attribute_sentences(
    model: ModelAdapter, sources: Sequence[str], outputs: Sequence[str], hit_spans: Sequence[Sequence[Span]]
) -> list[WordAttribution | None]:
    """Return each pair's attribution, or None if it exceeds the model's limits or a side has no word.

    Args:
        hit_spans: Spans of each output that count as words even if they have no letter, such as an emoji.
    """
    source_tokens, output_tokens = model.tokenize_sources(sources), model.tokenize_outputs(outputs)
    words = {}
    for row, (source, output) in enumerate(zip(source_tokens, output_tokens, strict=True)):
        if len(source.ids) <= model.max_source_length and len(output.ids) <= model.max_output_length:
            source_words, output_words = (
                list(find_word_spans(sources[row])),
                list(find_word_spans(outputs[row])),
            )
            for span in hit_spans[row]:
                if not find_overlapping_words(output_words, span):
                    insort(output_words, span)
            if source_words and output_words:
                words[row] = source_words, output_words
    prefixes = [[model.start_token_id, *output_tokens[row].ids[:-1]] for row in words]
    matrices = compute_alti(model.encoder, model.decoder, [source_tokens[row].ids for row in words], prefixes)
    results: list[WordAttribution | None] = [None] * len(sources)
    for (row, spans), matrix in zip(words.items(), matrices, strict=True):
        source_membership = compute_word_membership(sources[row], spans[0], source_tokens[row].subwords)
        output_membership = compute_word_membership(outputs[row], spans[1], output_tokens[row].subwords)
        if output_membership.any(1).all():
            contributions = aggregate_by_word(matrix, source_membership, output_membership)
            results[row] = WordAttribution(sources[row], outputs[row], *spans, *contributions)
    return results
