"""Input validation for every command: each side must be plain sentences in its declared language.

A text in memory is validated at once, and a corpus while it is streamed, on a sample from every block.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from toxsieve.corpus.blocks import Block, Chunk, DropReason
from toxsieve.corpus.loading import Corpus
from toxsieve.errors import UserError
from toxsieve.text.languages import Direction
from toxsieve.text.streams import get_display_name
from toxsieve.validation import language_checks
from toxsieve.validation.format_checks import find_format_error, find_label_column_error
from toxsieve.validation.language_checks import LanguageScores, find_language_error, find_swapped_pairs
from toxsieve.validation.sampling import (
    SAMPLE_SIZE,
    STRICT_POLICY,
    DefectCategory,
    TextSample,
    ValidationPolicy,
    get_sample_indices,
    truncate_texts,
)

_MIN_SAMPLE_SIZE = 60
"""The sample size for the early check of a first block, and for each corpus if there are very many."""
_COLUMNS_HINT = "Choose the text with columns=[SOURCE,TARGET], by name or by number from 1."
_LANGUAGE_HINT = "Correct the direction or the input. To drop a minority of pairs, add clean.language=true."


def validate_text(sample: TextSample, policy: ValidationPolicy = STRICT_POLICY) -> None:
    """Raise UserError unless `sample` is plain sentences, in its language if it declares one.

    Args:
        sample: It may have all lines of the input: at most `SAMPLE_SIZE` are checked.
        policy: The defects that the caller handles itself.
    """
    sample = sample.subsample(SAMPLE_SIZE)
    _raise_if_error(find_format_error(sample, policy))
    if sample.lang:
        _raise_if_error(find_language_error(LanguageScores(sample), sample.source_lang, policy))


def validate_parallel_text(
    source: TextSample, target: TextSample, swap_hint: str, policy: ValidationPolicy = STRICT_POLICY
) -> None:
    """Like `validate_text`, for two aligned sides. `swap_hint` tells the user how to exchange them."""
    source, target = source.subsample(SAMPLE_SIZE), target.subsample(SAMPLE_SIZE)
    for sample, other in ((source, target), (target, source)):
        _raise_if_error(find_format_error(sample, policy) or find_label_column_error(sample, other))
    source_scores, target_scores = scores = LanguageScores(source), LanguageScores(target)
    if DefectCategory.SWAP in policy.ignored and find_swapped_pairs(*scores, STRICT_POLICY):
        return  # the swap explains why the languages are not the declared ones
    _raise_if_error(language_checks.find_swap_error(source_scores, target_scores, policy, swap_hint))
    _raise_if_error(find_language_error(source_scores, target.lang, policy))
    _raise_if_error(find_language_error(target_scores, source.lang, policy))


def estimate_swapped_fraction(sources: Sequence[str], targets: Sequence[str], direction: Direction) -> float:
    """Return the fraction of sampled pairs with swapped sides, or 0.0 if validation would accept them."""
    source_scores, target_scores = (
        LanguageScores(TextSample("", lang, list(texts), range(len(texts))).subsample(SAMPLE_SIZE))
        for lang, texts in zip(direction, (sources, targets), strict=True)
    )
    evidence = find_swapped_pairs(source_scores, target_scores, STRICT_POLICY)
    return evidence.fraction if evidence else 0.0


def _raise_if_error(message: str | None) -> None:
    if message:
        raise UserError(f"{message} If this is a false positive, add validate=false.")


class BlockPosition(NamedTuple):
    corpus_index: int
    block_index: int
    is_last: bool
    """Whether this is the last block of its corpus."""


class BlockSample(NamedTuple):
    """The part of a block that a worker sends to the parent process for validation."""

    position: BlockPosition
    pair_count: int
    """The number of readable pairs in the block."""
    pairs: list[tuple[int, str, str]]
    """The line number, source and target of each sampled pair."""
    has_scores: bool
    is_positional: bool
    """Whether the text is the first two columns of a TSV with no header."""


def read_chunks(corpora: Sequence[Corpus], direction: Direction) -> Iterator[tuple[Chunk, BlockPosition]]:
    """Yield every chunk with its position. One chunk is read ahead, to know which is a corpus's last."""
    for corpus_index, corpus in enumerate(corpora):
        chunk_pairs = pairwise(chain(corpus.iterate_chunks(direction), [None]))
        for block_index, (chunk, next_chunk) in enumerate(chunk_pairs):
            assert chunk is not None
            yield chunk, BlockPosition(corpus_index, block_index, next_chunk is None)


def validate_corpora(corpora: Sequence[Corpus], direction: Direction, policy: ValidationPolicy) -> None:
    """Read all of `corpora`, and raise UserError if one is invalid."""
    validator = CorpusValidator(corpora, direction, policy)
    for chunk, position in read_chunks(corpora, direction):
        validator.add_sample(validator.sample_block(chunk(), position))


class CorpusValidator:
    """Validates `corpora` in another loop's pass over `read_chunks`.

    Any process may call `sample_block`. One process passes the results to `add_sample`, in input order.
    """

    def __init__(self, corpora: Sequence[Corpus], direction: Direction, policy: ValidationPolicy) -> None:
        self._corpora, self._direction, self._policy = corpora, direction, policy
        self._sample_size = max(SAMPLE_SIZE // len(corpora), _MIN_SAMPLE_SIZE)
        self._block_samples: list[BlockSample] = []

    def sample_block(self, block: Block, position: BlockPosition) -> BlockSample:
        """Return as many pairs as are needed if `block` is the last, since the corpus's length is unknown."""
        size = -(-self._sample_size // (position.block_index + 1))
        readable_indices = np.flatnonzero(block.drop_reasons == DropReason.KEPT)
        indices = readable_indices[get_sample_indices(len(readable_indices), size)]
        sources, targets = (truncate_texts(side.get_strings(indices)) for side in (block.src, block.tgt))
        pairs = list(zip(block.line_numbers[indices].tolist(), sources, targets, strict=True))
        has_scores = block.scores is not None
        is_positional = block.rows is not None and not has_scores and not block.header
        return BlockSample(position, len(readable_indices), pairs, has_scores, is_positional)

    def add_sample(self, block_sample: BlockSample) -> None:
        """Validate the corpus after its last block, and raise UserError if it is invalid.

        The first block is also validated by itself, to fail early if nearly all its lines have a defect.
        """
        self._block_samples.append(block_sample)
        if block_sample.position.is_last:
            self._validate_samples(self._sample_size, self._policy)
            self._block_samples = []
        elif block_sample.position.block_index == 0:
            ignored = self._policy.ignored | self._policy.tolerated | DefectCategory.IGNORED_IN_FIRST_BLOCK
            self._validate_samples(_MIN_SAMPLE_SIZE, ValidationPolicy(~DefectCategory.NONE, ignored))

    def _select_pairs(self, size: int) -> list[tuple[int, str, str]]:
        """Return up to `size` pairs, to which each block contributes in proportion to its length."""
        cumulative_counts = np.cumsum([0, *(sample.pair_count for sample in self._block_samples)])
        quotas = np.diff(cumulative_counts * size // max(cumulative_counts[-1], 1)).tolist()
        return [
            sample.pairs[index]
            for sample, quota in zip(self._block_samples, quotas, strict=True)
            for index in get_sample_indices(len(sample.pairs), quota)
        ]

    def _validate_samples(self, size: int, policy: ValidationPolicy) -> None:
        if not (pairs := self._select_pairs(size)):
            return
        first_block = self._block_samples[0]
        corpus = self._corpora[first_block.position.corpus_index]
        line_numbers, *sides = zip(*pairs, strict=True)
        names, selection_hint = [get_display_name(path) for path in corpus.files], TextSample.selection_hint
        if len(names) == 1:
            names, selection_hint = [f"{names[0]} (source)", f"{names[0]} (target)"], _COLUMNS_HINT
        source, target = (
            TextSample(name, lang, list(texts), line_numbers, None, selection_hint, _LANGUAGE_HINT)
            for name, lang, texts in zip(names[:2], self._direction, sides, strict=True)
        )
        validate_parallel_text(source, target, _format_swap_hint(corpus, first_block), policy)


def _format_swap_hint(corpus: Corpus, first_block: BlockSample) -> str:
    if corpus.list_path:
        return f"Correct its entry in {corpus.list_path}"
    if len(corpus.files) == 2:
        return "Exchange src= and tgt="
    if columns := corpus.settings.columns:
        return f"Set columns=[{','.join([columns[1], columns[0], *columns[2:]])}]"
    if first_block.is_positional:
        return "List the source column first, as in columns=[2,1]"
    return f"Set columns=[source,target{',score' if first_block.has_scores else ''}]"
