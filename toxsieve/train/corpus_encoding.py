"""SentencePiece encoding of a corpus partition, which encodes each distinct word once if that is exact."""

import re
from functools import cached_property

import numpy as np
from sentencepiece import SentencePieceNormalizer, SentencePieceProcessor

from toxsieve.text.lines import Lines
from toxsieve.train.dataset import FlatSentences, expand_ids, flatten_sentences
from toxsieve.train.tokenizer import SentencePieceModel

MIN_LINES_FOR_WORDS = 10_000
"""Fewer lines are encoded as sentences, which takes less time than `_has_independent_words` can."""
_SPACE_SYMBOL = "\u2581"
"""The character with which SentencePiece represents a space."""
_LINE_WITH_SPACE_SYMBOL = re.compile(f"^.*{_SPACE_SYMBOL}.*".encode(), re.MULTILINE)


class CorpusEncoder:
    """Gives the same piece IDs as `SentencePieceModel.encode`, faster for many lines."""

    def __init__(self, model: SentencePieceModel) -> None:
        self._model = model

    @cached_property
    def can_encode_words(self) -> bool:
        return _has_independent_words(self._model.processor)

    def encode_lines(self, lines: Lines) -> FlatSentences:
        if len(lines) < MIN_LINES_FOR_WORDS or not self.can_encode_words:
            return flatten_sentences(self._model.encode(lines.to_strings()))
        distinct_words, word_ids = _split_words(lines)
        return expand_ids(word_ids, flatten_sentences(self._model.encode(distinct_words)))


def _split_words(lines: Lines) -> tuple[list[str], FlatSentences]:
    """Return the distinct space-separated words of `lines`, and each line as indices of those."""
    import pyarrow as pa

    data = lines.data
    if _SPACE_SYMBOL.encode() in data:
        # SentencePiece strips a literal space symbol at the end of its input, so such a line is not split.
        # `normalize_text` converts the tabs back to spaces.
        data = _LINE_WITH_SPACE_SYMBOL.sub(lambda match: match[0].replace(b" ", b"\t"), data)
    data = data.replace(b"\n", b" ")
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord(" ")) + 1
    buffers = [None, pa.py_buffer(np.concatenate([[0], ends])), pa.py_buffer(data)]
    words = pa.Array.from_buffers(pa.large_string(), len(ends), buffers).dictionary_encode()
    word_counts = np.diff(np.searchsorted(ends, lines.ends, side="right"), prepend=0)
    return [word[:-1] for word in words.dictionary.to_pylist()], (np.from_dlpack(words.indices), word_counts)


def _has_independent_words(processor: SentencePieceProcessor) -> bool:
    """Return whether the encoding of every sentence is the concatenation of the encodings of its words."""
    # A unigram model sums float scores along the sentence, so earlier words can change how a tie is rounded.
    if not _is_bpe(processor) or processor.normalize(" 1  2 ") != f"{_SPACE_SYMBOL}1{_SPACE_SYMBOL}2":
        return False
    piece_ids = list(range(processor.get_piece_size()))
    pieces = processor.id_to_piece(piece_ids)
    # Consecutive unknown characters are merged, and an unused piece is split as it was last formed.
    if _SPACE_SYMBOL not in pieces or any(processor.is_unused(piece_ids)):
        return False
    if any(_SPACE_SYMBOL in piece[1:] or " " in piece for piece in pieces):
        return False
    try:
        rules = SentencePieceNormalizer(model_proto=processor.serialized_model_proto()).Decompile()
    except RuntimeError as error:
        return "No precompiled charsmap" in str(error)  # the identity normalizer, which has no rules
    return not any(" " in old or _SPACE_SYMBOL in new or new.endswith("  ") for old, new in rules)


def _is_bpe(processor: SentencePieceProcessor) -> bool:
    """The API has no model type. Only BPE supports sampling but not n-best encoding."""
    try:
        processor.encode("a", enable_sampling=True, alpha=0.1, nbest_size=-1)
    except RuntimeError:
        return False
    try:
        processor.nbest_encode("a", nbest_size=2)
    except RuntimeError:
        return True
    return False
