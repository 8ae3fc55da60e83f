"""Find the defects of a word list, and propose entries for an allow-list. The list is not modified."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from enum import StrEnum, auto
from typing import NamedTuple

import regex

from toxsieve.audit.sampling import EntryUsage
from toxsieve.detect.detector import Detector, Hit
from toxsieve.text.languages import get_script, get_script_pattern

_LETTER = regex.compile(r"[\p{L}--[\p{Common}\p{Inherited}]]", regex.V1)
_MIXED_SCRIPTS = regex.compile(r"\p{Latin}\p{Cyrillic}|\p{Cyrillic}\p{Latin}")
_SYNTAX = regex.compile(r"[\t|\\\[\]{}\ufffd]|^\s*[#*^]|\*\s*$|\.[*+]|\w[,;] *\w|\(\w+\)|\w ?/ ?\w")
"""Patterns, comments and several entries on one line, all of which the detector matches literally."""
_COMPOUND_PREFIX, _COMPOUND_SUFFIX = regex.compile(r"(?:\w+-)*", regex.REVERSE), regex.compile(r"(?:-\w+)*")
_MIN_FALSE_POSITIVES = 2
_MIN_PAIR_COUNT = 10
_MAX_NO_COUNTERPART_RATE, _MIN_CONFIRMED_RATE = 0.1, 0.5
"""Bounds on the fraction of an entry's pairs in which the other side has a hit too."""


class FindingType(StrEnum):
    DUPLICATE = auto()
    WRONG_SCRIPT = auto()
    NEVER_MATCHES = auto()
    FALSE_POSITIVE = "fires_on_harmless"
    NO_COUNTERPART = auto()


class Finding(NamedTuple):
    type: FindingType
    entry: str
    line_number: int | None
    """None for an entry from `add=`."""
    detail: str


class WordListAudit(NamedTuple):
    detector: Detector
    entry_count: int
    non_toxic_line_count: int
    has_corpus: bool
    findings: list[Finding]
    proposed_entries: list[str]
    """For the allow-list."""
    false_positives: list[tuple[str, list[Hit]]]
    """The non-toxic lines that have hits."""


def audit_word_list(
    detector: Detector, lines: Sequence[str], non_toxic_lines: Sequence[str], usage: EntryUsage | None = None
) -> WordListAudit:
    """Audit the list of `detector`.

    Args:
        lines: The unprocessed lines of the list's file.
        non_toxic_lines: Text in which every hit is a false positive.
        usage: The entries' occurrences in a corpus, if one is audited.
    """
    has_corpus, usage = usage is not None, usage or EntryUsage()
    entries: list[tuple[int | None, str]] = [(n, line) for n, line in enumerate(lines, 1) if line.strip()]
    entries += [(None, entry) for entry in sorted(set(detector.entries) - set(lines))]
    line_numbers = {detector.fold(entry): line_number for line_number, entry in reversed(entries)}
    findings = list(_find_entry_defects(detector, entries))

    def add_finding(finding_type: FindingType, entry: str, detail: str) -> None:
        findings.append(Finding(finding_type, entry, line_numbers.get(detector.fold(entry)), detail))

    matches = detector.find_many(non_toxic_lines)
    false_positives = [(non_toxic_lines[row], detector.find(non_toxic_lines[row])) for row in matches]
    for entry, count in Counter(entry for row in matches for entry in matches[row]).most_common():
        detail = f"in {count:,} of {len(non_toxic_lines):,} non-toxic lines"
        add_finding(FindingType.FALSE_POSITIVE, entry, detail)
    # If a hit is part of a compound, the compound is proposed, and the entry itself stays in effect.
    proposed = [
        word
        for entry, word_counts in _count_enclosing_words(false_positives).items()
        for word, count in word_counts.most_common()
        if word != entry or (count >= _MIN_FALSE_POSITIVES and not _is_confirmed(entry, usage))
    ]
    one_sided_words = _count_enclosing_words([(text, detector.find(text)) for text in usage.one_sided_lines])
    for entry, count in usage.pair_counts.most_common():
        both_sides_count = usage.both_sides_counts[entry]
        if count >= _MIN_PAIR_COUNT and both_sides_count <= _MAX_NO_COUNTERPART_RATE * count:
            detail = f"a hit on the other side in {both_sides_count:,} of {count:,} pairs"
            add_finding(FindingType.NO_COUNTERPART, entry, detail)
            word_counts = one_sided_words[entry]
            compounds = [word for word in word_counts if word != entry]
            proposed += [entry] if 2 * word_counts[entry] >= word_counts.total() else compounds
    findings.sort(key=lambda finding: list(FindingType).index(finding.type))
    proposed = list(dict.fromkeys(proposed))
    return WordListAudit(
        detector, len(entries), len(non_toxic_lines), has_corpus, findings, proposed, false_positives
    )


def _find_entry_defects(detector: Detector, entries: list[tuple[int | None, str]]) -> Iterator[Finding]:
    """Yield the findings that need no text besides `entries`, which are (line number, line) tuples."""
    script, first_occurrences = get_script_pattern(detector.lang), dict[str, str]()
    detector = Detector(detector.lang, detector.entries, detector.rules)  # without the allow-list
    for number, line in entries:
        entry, normalized = line.strip(), detector.fold(line)
        if not normalized:
            yield Finding(FindingType.NEVER_MATCHES, entry, number, "empty after normalization")
        elif normalized in first_occurrences:
            yield Finding(FindingType.DUPLICATE, entry, number, f"same as {first_occurrences[normalized]}")
        elif normalized not in {detector.fold(hit.entry) for hit in detector.find(f"1 {entry} 1")}:
            yield Finding(FindingType.NEVER_MATCHES, entry, number, f"no match with rules={detector.rules}")
        elif _SYNTAX.search(entry):
            yield Finding(FindingType.NEVER_MATCHES, entry, number, "special characters match only literally")
        first_occurrences.setdefault(normalized, f"line {number}" if number else entry)
        if script and _LETTER.search(normalized) and not script.search(normalized):
            yield Finding(FindingType.WRONG_SCRIPT, entry, number, f"no {get_script(detector.lang)} letter")
        elif _MIXED_SCRIPTS.search(normalized):
            yield Finding(FindingType.WRONG_SCRIPT, entry, number, "Latin and Cyrillic letters in one word")


def _count_enclosing_words(lines: list[tuple[str, list[Hit]]]) -> defaultdict[str, Counter[str]]:
    """For each entry, count the lines by the result of `_get_enclosing_word`."""
    counts = defaultdict[str, Counter[str]](Counter)
    for text, hits in lines:
        for entry, word in dict.fromkeys((hit.entry, _get_enclosing_word(text, hit)) for hit in hits):
            counts[entry][word] += 1
    return counts


def _get_enclosing_word(text: str, hit: Hit) -> str:
    """Return the hyphenated compound that contains `hit`, or else its entry."""
    start, end = (
        _COMPOUND_PREFIX.match(text, 0, hit.start).start(),
        _COMPOUND_SUFFIX.match(text, hit.end).end(),
    )
    return hit.entry if (start, end) == (hit.start, hit.end) else text[start:end].lower()


def _is_confirmed(entry: str, usage: EntryUsage) -> bool:
    """Return whether the other language's list also matches in most pairs that contain `entry`."""
    pair_count, both_sides_count = usage.pair_counts[entry], usage.both_sides_counts[entry]
    return pair_count >= _MIN_PAIR_COUNT and both_sides_count >= _MIN_CONFIRMED_RATE * pair_count
