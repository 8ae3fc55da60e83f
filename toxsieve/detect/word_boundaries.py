"""Word boundaries in normalized text, with ICU's dictionaries for scripts that are written without spaces."""

import re
from collections.abc import Container
from functools import cache
from operator import itemgetter

import regex
from icu4py.breakers import WordBreaker

# Query IDs that need no ICU call. All others are positive.
NOT_BOUNDARY, BOUNDARY = -1, 0

WORD_CHARACTER = regex.compile(r"[\p{L}\p{M}\p{N}]")
# Thai and Lao vowels that follow their consonant are classified as letters, but behave as combining marks.
COMBINING_CHARACTER = regex.compile(r"[\p{M}ะาำະາຳ]")
# Tibetan is excluded, because it has a punctuation mark after each syllable.
UNSPACED_CHARACTER = regex.compile(
    r"(?=[\p{L}\p{M}\p{Nl}])[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー〆]"
)
# The Unicode blocks that ICU has dictionaries for. All are below U+10000, so ICU's UTF-16 offsets equal
# Python's. An ideograph outside them is a word by itself.
_DICTIONARY_RUN = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u31f0-\u31ff\u3400-\u9fff"
    "\ua9e0-\ua9ff\uaa60-\uaa7f\uf900-\ufaff]*"
)


class WordBoundaryResolver:
    """Collects word-boundary queries on many texts, and resolves them in one batch.

    ICU is slow to initialize and to iterate, so it is called once, on a buffer that has only the runs of
    unspaced characters that contain a query. A query's ID is its offset in that buffer.
    """

    def __init__(self) -> None:
        self._runs = [""]
        self._buffer_length = 1
        self._query_ids = {BOUNDARY}
        # The latest run: its text, its span there, and what converts an offset there to one in the buffer.
        self._text = self._reversed_text = ""
        self._run_start = self._run_end = self._offset_shift = 0

    def enqueue_query(self, text: str, offset: int) -> int:
        """Queue a query for the position before `text[offset]`, and return its ID.

        Return `BOUNDARY` or `NOT_BOUNDARY` if the adjacent characters decide it.
        """
        if offset == 0 or offset == len(text) or text[offset - 1] == " ":
            return BOUNDARY
        is_combining, is_word, is_unspaced = _classify_character(text[offset])
        if is_combining or not is_word:
            return NOT_BOUNDARY if is_combining else BOUNDARY
        _, follows_word, follows_unspaced = _classify_character(text[offset - 1])
        if not (is_unspaced and follows_unspaced):
            return BOUNDARY if not follows_word or is_unspaced or follows_unspaced else NOT_BOUNDARY
        if text is not self._text:
            self._text, self._reversed_text, self._run_end = text, text[::-1], 0
        if not self._run_start < offset < self._run_end:
            self._run_start = len(text) - _find_run_end(self._reversed_text, len(text) - offset)
            self._run_end = _find_run_end(text, offset)
            self._offset_shift = self._buffer_length - self._run_start
            self._runs.append(text[self._run_start : self._run_end])
            self._buffer_length += self._run_end - self._run_start + 1
        self._query_ids.add(query_id := offset + self._offset_shift)
        return query_id

    def resolve_queries(self) -> Container[int]:
        """Return the IDs of the queries that are at a word boundary."""
        if len(self._runs) == 1:
            return (BOUNDARY,)
        word_spans = WordBreaker("\n".join([*self._runs, ""]), "").segments()
        return self._query_ids.intersection(map(itemgetter(0), word_spans))


@cache
def _classify_character(char: str) -> tuple[bool, ...]:
    patterns = (COMBINING_CHARACTER, WORD_CHARACTER, UNSPACED_CHARACTER)
    return tuple(bool(pattern.match(char)) for pattern in patterns)


def _find_run_end(text: str, offset: int) -> int:
    return run.end() if (run := _DICTIONARY_RUN.match(text, offset)) else offset
