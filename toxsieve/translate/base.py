"""The `Translator` interface, and the segmentation of lines that exceed a system's maximum input length."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property

import regex

from toxsieve.errors import UserError

LengthCheck = Callable[[Sequence[str]], list[bool]]

_CLOSING_PUNCTUATION = r"""[\p{Pe}\p{Pf}"']*"""
# A period also occurs in abbreviations and numbers, so a space must follow, and then no lower-case letter.
_SENTENCE_END = regex.compile(
    rf"[.!?]{_CLOSING_PUNCTUATION}\s+(?=[^\p{{Ll}}\s])|[\p{{STerm}}--[.!?]]+{_CLOSING_PUNCTUATION}\s*",
    flags=regex.V1,
)
_SPLIT_POINT_PATTERNS = [
    regex.compile(r"\p{Term}\s+|[\p{Term}--\p{ASCII}]", flags=regex.V1),
    regex.compile(r"[\s\u200b\u0f0b]+"),  # Khmer and Tibetan have their own word separators
    regex.compile(r"\X"),
    regex.compile(r".", flags=regex.DOTALL),
]
"""In order of preference: clause, word, grapheme cluster and code point boundaries."""
_CJK_CHARACTER = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\u3000-\u303f\u30fc\uff01-\uff60]")


class Translator(ABC):
    """A translation back end. Subclasses implement `translate_segments`, and may override `check_lengths`."""

    lines_per_call: int | None = 2000
    """The number of lines to translate between progress reports. None if one call must get all lines."""

    def translate(self, lines: Sequence[str]) -> list[str]:
        """Return one output line for each of `lines`, in order.

        A blank line gives "", a duplicate is translated once, and an over-long line is split into segments.
        """
        segments_by_line = self.split_long_lines(lines)
        texts = list(dict.fromkeys(text for segments in segments_by_line.values() for text in segments))
        outputs = dict(zip(texts, self.translate_segments(texts) if texts else [], strict=True))
        line_outputs = {
            line: replace_line_breaks(join_segments([outputs[text] for text in segments]))
            for line, segments in segments_by_line.items()
        }
        return [line_outputs.get(line, "") for line in lines]

    def translate_with_progress(
        self, lines: Sequence[str], on_progress: Callable[[list[str]], object]
    ) -> list[str]:
        """Call `translate` on `lines_per_call` distinct lines at a time, which also bounds memory use.

        Args:
            on_progress: Receives the lines that each call completed, including their duplicates.
        """
        if self.lines_per_call is None:
            return self.translate(lines)
        line_counts, outputs = Counter(lines), dict[str, str]()
        distinct_lines = sorted(line_counts, key=len)
        for start in range(0, len(distinct_lines), self.lines_per_call):
            chunk = distinct_lines[start : start + self.lines_per_call]
            outputs.update(zip(chunk, self.translate(chunk), strict=True))
            on_progress([line for line in chunk for _ in range(line_counts[line])])
        return [outputs[line] for line in lines]

    def get_flaws(self, lines: Sequence[str]) -> list[str | None]:
        """Return `TRUNCATED`, `FILTERED` or None for each of `lines`, which must have been translated."""
        flaws = self.segment_flaws
        segments = self.split_long_lines(lines) if flaws else {}
        line_flaws = {line: flaws[text] for line in segments for text in segments[line] if text in flaws}
        return [line_flaws.get(line) for line in lines]

    def split_long_lines(self, lines: Sequence[str]) -> dict[str, list[str]]:
        """Return the segments of each distinct non-blank line. One within the length limit is not split."""
        distinct_lines = [line for line in dict.fromkeys(lines) if line.strip()]
        within_limit = self.check_lengths(distinct_lines) if distinct_lines else []
        return {
            line: [line] if is_within_limit else split_long_text(line, self.check_lengths)
            for line, is_within_limit in zip(distinct_lines, within_limit, strict=True)
        }

    @abstractmethod
    def translate_segments(self, texts: Sequence[str]) -> list[str]:
        """Translate one or more texts that are distinct, not blank, and within the length limit."""

    def check_lengths(self, texts: Sequence[str]) -> list[bool]:
        """Return whether each text is within the system's maximum input length."""
        return [True] * len(texts)

    @cached_property
    def segment_flaws(self) -> dict[str, str]:
        """`translate_segments` records here, by source text, the flaw of each incomplete output."""
        return {}


def replace_line_breaks(text: str) -> str:
    """Replace each Unicode line break with a space, so that no reader misaligns the following lines."""
    return join_segments(text.splitlines())


def split_long_text(text: str, check_lengths: LengthCheck) -> list[str]:
    """Split `text` into sentences, and bisect each until it passes `check_lengths`. Only whitespace is lost.

    Raises:
        UserError: A single character does not pass `check_lengths`.
    """
    ends = [match.end() for match in _SENTENCE_END.finditer(text)]
    sentences = [text[start:end] for start, end in zip([0, *ends], [*ends, len(text)], strict=True)]
    return _split_recursively(_strip_and_drop_blank(sentences), check_lengths)


def join_segments(segments: Sequence[str]) -> str:
    """Join `segments` with spaces, except between two Chinese or Japanese characters."""
    texts: list[str] = []
    for segment in _strip_and_drop_blank(segments):
        if texts and not (_CJK_CHARACTER.match(texts[-1][-1]) and _CJK_CHARACTER.match(segment)):
            texts.append(" ")
        texts.append(segment)
    return "".join(texts)


def _split_recursively(texts: list[str], check_lengths: LengthCheck) -> list[str]:
    segments = []
    for text, is_within_limit in zip(texts, check_lengths(texts), strict=True):
        segments += [text] if is_within_limit else _split_recursively(_bisect_text(text), check_lengths)
    return segments


def _bisect_text(text: str) -> list[str]:
    """Split at the best boundary in the middle three quarters of `text`, which bounds the recursion depth."""
    middle, margin = len(text) // 2, len(text) // 8
    for pattern in _SPLIT_POINT_PATTERNS:
        ends = (match.end() for match in pattern.finditer(text))
        if offsets := [end for end in ends if margin < end < len(text) - margin]:
            offset = min(offsets, key=lambda offset: abs(offset - middle))
            return _strip_and_drop_blank([text[:offset], text[offset:]])
    raise UserError(f"The single character {text!r} exceeds the model's length limit. Increase the limit.")


def _strip_and_drop_blank(texts: Sequence[str]) -> list[str]:
    return [text.strip() for text in texts if text.strip()]
