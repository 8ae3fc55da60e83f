"""Tokenize lines into hashed stems, numbers and punctuation marks, in one compiled pass.

A stem is a word's first four letters without case or accents, so names and cognates match across languages.
"""

import unicodedata
from functools import cache
from typing import NamedTuple

import numpy as np

from toxsieve.core.jit import jit_helper, jit_kernel
from toxsieve.detect.word_boundaries import UNSPACED_CHARACTER
from toxsieve.text.lines import Lines

TOKEN_TYPE_COUNT = 6
SHORT_WORD, WORD, NAME, NUMBER, PUNCTUATION, NGRAM = range(TOKEN_TYPE_COUNT)
"""Token types. A `NAME` is capitalized and not line-initial. An `NGRAM` is in a script without spaces."""

# Character classes.
_SEPARATOR, _LETTER, _UPPERCASE, _DIGIT, _PUNCTUATION, _HAN, _UNSPACED, _IGNORED = range(8)
_STEM_LENGTH = 4
_CANONICAL_MARKS = {mark: group[0] for group in ("?؟", '"“”„«»「」', *"!(%@/|") for mark in group}
_FNV_OFFSET_BASIS, _FNV_PRIME = np.uint32(0x811C9DC5), np.uint32(0x01000193)


class HashedTokens(NamedTuple):
    hashes: np.ndarray
    types: np.ndarray
    offsets: np.ndarray
    """The index of each line's first token, followed by the total token count."""


def hash_tokens(lines: Lines) -> HashedTokens:
    code_points = np.frombuffer(lines.data.decode().encode("utf-32-le"), np.uint32)
    hashes, types = np.empty(len(code_points), np.uint32), np.empty(len(code_points), np.uint8)
    offsets = np.zeros(len(lines) + 1, np.int64)
    _scan_tokens(code_points, *_build_character_tables(), hashes, types, offsets)
    return HashedTokens(hashes[: offsets[-1]], types[: offsets[-1]], offsets)


def compute_bit_signatures(lines: Lines) -> np.ndarray:
    """Return a 256-bit Bloom filter for each line, of the tokens that a translation may preserve."""
    signatures = np.zeros((len(lines), 4), np.uint64)
    _set_signature_bits(*hash_tokens(lines), signatures)
    return signatures


@cache
def _build_character_tables() -> tuple[np.ndarray, np.ndarray]:
    """Return the character class and the normalized value of each code point up to U+FFFF."""
    classes, normalized = np.zeros(0x10000, np.uint8), np.arange(0x10000, dtype=np.uint32)
    for code in range(0x10000):
        character = chr(code)
        category, base = unicodedata.category(character), unicodedata.normalize("NFKD", character)[0]
        if category == "Nd":
            classes[code], normalized[code] = _DIGIT, int(character)
        elif base in _CANONICAL_MARKS:
            classes[code], normalized[code] = _PUNCTUATION, ord(_CANONICAL_MARKS[base])
        elif category[0] in "LM" and UNSPACED_CHARACTER.match(character):
            classes[code] = _HAN if code >= 0x3400 else _UNSPACED
        elif category[0] == "M" or category == "Cf":
            classes[code] = _IGNORED
        elif category[0] == "L":
            classes[code] = _UPPERCASE if character.isupper() else _LETTER
            # NFKD would reduce a Hangul syllable to its initial consonant.
            normalized[code] = code if "\uac00" <= character <= "\ud7af" else ord(base.lower()[0])
    return classes, normalized


@jit_helper
def _update_hash(state: np.uint32, code: np.uint32) -> np.uint32:
    """Apply one step of FNV-1a."""
    return np.uint32((state ^ code) * _FNV_PRIME)


@jit_kernel
def _scan_tokens(
    code_points: np.ndarray,
    classes: np.ndarray,
    normalized: np.ndarray,
    hashes: np.ndarray,
    types: np.ndarray,
    offsets: np.ndarray,
) -> None:
    """Fill `hashes`, `types` and `offsets`. `code_points` ends with LF, which terminates the inner loops."""
    index = token_count = line = 0
    while index < len(code_points):
        code = min(code_points[index], 0xFFFF)
        character_class, state, length = classes[code], _FNV_OFFSET_BASIS, 0
        if character_class in (_LETTER, _UPPERCASE):
            is_name = character_class == _UPPERCASE and token_count > offsets[line]
            while character_class in (_LETTER, _UPPERCASE, _IGNORED):
                if length < _STEM_LENGTH and character_class != _IGNORED:
                    state, length = _update_hash(state, normalized[code]), length + 1
                index += 1
                code = min(code_points[index], 0xFFFF)
                character_class = classes[code]
            types[token_count] = NAME if is_name else WORD if length == _STEM_LENGTH else SHORT_WORD
        elif character_class == _DIGIT:
            # Zeros are skipped, so that 25,000 matches 25 000, 25000 and 25 thousand.
            while classes[code] == _DIGIT:
                if normalized[code] and length < _STEM_LENGTH:
                    state, length = _update_hash(state, normalized[code]), length + 1
                index += 1
                code = min(code_points[index], 0xFFFF)
            if not length:
                continue
            types[token_count] = NUMBER
        else:
            index += 1
            if code == 10:
                line += 1
                offsets[line] = token_count
            if character_class in (_SEPARATOR, _IGNORED):
                continue
            state = _update_hash(state, normalized[code])
            if character_class == _UNSPACED:  # a single alphabetic letter is uninformative: hash a trigram
                for next_code in code_points[index : index + 2]:
                    if classes[min(next_code, 0xFFFF)] != _UNSPACED:
                        break
                    state = _update_hash(state, next_code)
            types[token_count] = PUNCTUATION if character_class == _PUNCTUATION else NGRAM
        hashes[token_count] = state
        token_count += 1


@jit_kernel
def _set_signature_bits(hashes: np.ndarray, types: np.ndarray, offsets: np.ndarray, bits: np.ndarray) -> None:
    for line in range(len(bits)):
        for index in range(offsets[line], offsets[line + 1]):
            if WORD <= types[index] <= PUNCTUATION:
                bit = np.uint32(hashes[index] * np.uint32(0x9E3779B1)) >> 24  # Fibonacci hashing to 8 bits
                bits[line, bit >> 6] |= np.uint64(1) << np.uint64(bit & 63)
