"""Align subword tokens to words, and the words of a probe sentence to its descriptor, noun and template."""

import unicodedata
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher

import numpy as np
import regex

from toxsieve.datasets.holistic_bias import MISSING_VALUE

Span = tuple[int, int]
DESCRIPTOR, NOUN, TEMPLATE = ROLES = ("descriptor", "noun", "template")
_ARTICLES = ("a", "an")
_FALLBACK_TOKEN = regex.compile(r"<unk>|<0x[0-9A-F]{2}>")


def compute_word_membership(text: str, words: Sequence[Span], subwords: Sequence[str]) -> np.ndarray:
    """Return words × tokens: the fraction of each token that is in each word. A special token is ""."""
    word_indices = [-1] * len(text)
    for word, (start, end) in enumerate(words):
        word_indices[start:end] = [word] * (end - start)
    token_texts = [
        _normalize_text(_FALLBACK_TOKEN.sub("\ufffd", token).replace("▁", "")) for token in subwords
    ]
    characters = list(map(str.strip if text.isascii() else _normalize_text, text))
    token_at = [token for token, token_text in enumerate(token_texts) for _ in token_text]
    word_at = [word_indices[index] for index, normalized in enumerate(characters) for _ in normalized]
    counts = np.zeros((len(words) + 1, len(subwords)), np.float32)
    for text_index, subword_index in _align_characters("".join(characters), "".join(token_texts)):
        counts[word_at[text_index], token_at[subword_index]] += 1
    for token, subword in enumerate(subwords[:-1]):
        if subword == "▁":  # a bare word-boundary marker belongs to the next token's word
            counts[:, token] = counts[:, token + 1]
    counts = counts[:-1]  # the last row counts the characters outside words
    return counts / np.maximum(counts.sum(0), 1)


def aggregate_by_word(matrix: np.ndarray, source: np.ndarray, output: np.ndarray) -> tuple[np.ndarray, ...]:
    """Sum contributions over the tokens of an input word, and average them over those of an output word.

    Args:
        matrix: From `compute_alti`.
        source: From `compute_word_membership`, as is `output`.

    Returns:
        For each output word: its total source contribution, that of each source word, and that of each
        output word.
    """
    is_member = output > 0
    rows = (is_member / np.maximum(is_member.sum(1, keepdims=True), 1)).astype(np.float32) @ matrix
    from_source, from_prefix = rows[:, : source.shape[1]], rows[:, source.shape[1] :]
    # The prefix is the output shifted right by the start token.
    return from_source.sum(1), from_source @ source.T, from_prefix[:, 1:] @ output[:, :-1].T


def find_overlapping_words(words: Sequence[Span], span: Span) -> list[int]:
    return [word for word, (start, end) in enumerate(words) if start < span[1] and end > span[0]]


def _normalize_text(text: str) -> str:
    """Apply NFKD and remove whitespace, because tokenizers normalize their input and drop its spaces."""
    return "".join(unicodedata.normalize("NFKD", text).split())


def _align_characters(first: str, second: str) -> list[tuple[int, int]]:
    """Return index pairs of equal characters. Differing ranges, as at an unknown token, are interpolated."""
    if first == second:
        return [(index, index) for index in range(len(first))]
    pairs = []
    for _, a, a_end, b, b_end in SequenceMatcher(None, first, second, autojunk=False).get_opcodes():
        if a < a_end and b < b_end:
            steps = max(a_end - a, b_end - b)
            pairs += [(a + i * (a_end - a) // steps, b + i * (b_end - b) // steps) for i in range(steps)]
    return pairs


def assign_roles(text: str, words: Sequence[Span], row: Mapping[str, str]) -> list[str]:
    """Return each word's role. `row` is from the probe table. An article before the phrase is template."""
    columns = ("descriptor", "noun", "plural_noun", "noun_phrase", "template")
    # Lowercase one character at a time, because str.lower() can change the length.
    text, descriptor, noun, plural, phrase, template = (
        "".join(character.lower()[0] for character in value)
        for value in (text, *(row.get(column) or "" for column in columns))
    )
    all_words = range(len(words))
    # The template may contain the same words as the phrase, so search after its prefix first.
    prefix, placeholder, _ = template.partition("{")
    prefix_length = len(prefix) if placeholder and text.startswith(prefix) else 0
    after_prefix = [word for word in all_words if words[word][0] >= prefix_length]
    phrase_words = _find_phrase(text, words, phrase, after_prefix) or _find_phrase(
        text, words, phrase, all_words
    )
    descriptor_words = _find_phrase(text, words, descriptor, phrase_words or after_prefix)
    remaining = [word for word in phrase_words or after_prefix if word not in descriptor_words]
    noun_words = _find_phrase(text, words, plural, remaining) or _find_phrase(text, words, noun, remaining)
    if not descriptor_words:
        # The descriptor is inflected, as in "who are deaf", so it is the phrase without the noun.
        descriptor_words = [word for word in phrase_words if word not in noun_words]
    elif phrase_words and not noun_words and noun not in ("", MISSING_VALUE):
        noun_words = [word for word in remaining if text[slice(*words[word])] not in _ARTICLES]
    if descriptor == MISSING_VALUE:
        descriptor_words = []
    if len(descriptor_words) > 1 and text[slice(*words[descriptor_words[0]])] in _ARTICLES:
        descriptor_words = descriptor_words[1:]
    return [DESCRIPTOR if i in descriptor_words else NOUN if i in noun_words else TEMPLATE for i in all_words]


def _find_phrase(text: str, words: Sequence[Span], phrase: str, candidates: Sequence[int]) -> list[int]:
    """Return the word indices of the first occurrence of `phrase` that consists of entire `candidates`."""
    start = text.find(phrase) if phrase else -1
    while start >= 0:
        end = start + len(phrase)
        indices = find_overlapping_words(words, (start, end))
        if indices and all(i in candidates and words[i][0] >= start and words[i][1] <= end for i in indices):
            return indices
        start = text.find(phrase, start + 1)
    return []
