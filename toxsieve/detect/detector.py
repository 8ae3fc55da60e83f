"""Finding the entries of a word list in text: the public `Detector`, its exact matcher, and its loader."""

import hashlib
import json
import sys
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sized
from functools import cache, cached_property
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import ahocorasick
import regex

from toxsieve.core.dry_run import is_dry_run
from toxsieve.datasets.catalog import get_word_lists_resource
from toxsieve.detect import word_boundaries, word_lists
from toxsieve.detect.inflections import load_inflections
from toxsieve.detect.rules import MatchRule, create_rule
from toxsieve.detect.settings import MatchSettings
from toxsieve.detect.word_boundaries import BOUNDARY, NOT_BOUNDARY
from toxsieve.errors import UserError
from toxsieve.text.encodings import Encodings, select_per_file_encodings
from toxsieve.text.languages import Direction, parse_language

if TYPE_CHECKING:
    import numpy as np

    from toxsieve.detect.prefilter import Prefilter
    from toxsieve.text.lines import Lines

PREFILTER_MIN_CHARACTERS = 400_000
"""A detector builds its prefilter after reading this many characters. Fewer do not amortize the cost."""
_NUMBA_IMPORT_FACTOR = 6
"""Multiplies that threshold until numba is imported, which takes as long as matching several MB."""
_BATCH_LINES = 8192
_ALLOWED = -1
"""In place of an entry index, it marks the match of an allowed phrase."""
# Hangul vowels and final consonants compose with the preceding character, as combining marks do.
_COMPOSING_CHARACTER = regex.compile(rf"{word_boundaries.COMBINING_CHARACTER.pattern}|[\u1160-\u11ff]")

type EntriesByLine = dict[int, tuple[str, ...]]
"""The distinct entries in each line that has a hit, by zero-based line index in increasing order."""
type _Match = tuple[int, int, int]
"""The start and end offsets in a view, and the entry index."""


class Hit(NamedTuple):
    """An entry, as written in its word list, that matches at `text[start:end]`."""

    entry: str
    start: int
    end: int


class Detector:
    """One language's word list under one matching rule. It is cheap to construct and to pickle.

    Args:
        lang: A Flores-200 code, which selects the language-specific normalization.
        entries: The words and phrases to find. Blank and repeated ones are ignored.
        rules: `unicode`, `stopes` or `etox`.
        allow: Words and phrases inside which no entry matches.
        inflected_forms: More words to find, each with the entry that it counts as. `load` derives them.

    Raises:
        UserError: `entries` is empty, or `rules` is unknown.
    """

    def __init__(
        self,
        lang: str,
        entries: Iterable[str],
        rules: str = "unicode",
        allow: Iterable[str] = (),
        inflected_forms: Mapping[str, str] | None = None,
    ) -> None:
        self.lang, self.rules = lang, rules
        self._rule = create_rule(rules, lang)
        self.entries = self._clean_entries(entries, "entries")
        self.allow = self._clean_entries(allow, "allow")
        self.inflected_forms: dict[str, str] | None = None
        if inflected_forms is not None:
            known_entries = set(self.entries)
            self.inflected_forms = {
                x: entry for x, entry in inflected_forms.items() if entry in known_entries
            }
        self._characters_read = 0
        if not self.entries:
            raise UserError(f"The word list for {lang} is empty. Write one entry per line.")

    @classmethod
    def load(
        cls,
        lang: str,
        lists: str | Path | None = None,
        rules: str = "unicode",
        add: word_lists.EntrySource = None,
        allow: word_lists.EntrySource = None,
        encoding: Encodings = (),
        validate: bool = True,
        inflections: bool = False,
    ) -> "Detector":
        """Read a language's word list from disk.

        Args:
            lang: A Flores-200 code such as `fra_Latn`, or an ISO 639 code such as `fr`.
            lists: A directory or a zip of word lists. By default Toxicity-200, downloaded if absent.
            rules: `unicode`, `stopes` or `etox`.
            add: More entries: a file, a directory of `<lang>.txt` files, or a list of strings.
            allow: Words and phrases inside which no entry matches, in the same forms as `add`.
            encoding: The encoding of these text files, or a list of `FILE:NAME` for those not in UTF-8.
            validate: If False, accept a file whose lines look like patterns or like several entries each.
            inflections: Also match the inflected forms of entries, except those that are frequent words.

        Raises:
            UserError: The language is unknown, or a file is missing, empty or malformed.
        """
        lang = parse_language(lang, word_lists.list_available_languages(lists))
        added = word_lists.read_custom_entries(lang, add, encoding, validate)
        allowed = word_lists.read_custom_entries(lang, allow, encoding, validate)
        entries = word_lists.read_word_list(lang, lists, encoding, validate) + added
        detector = cls(lang, entries, rules, allowed)
        if not inflections:
            return detector
        allowed_forms = set(map(detector.fold, detector.allow))
        active_entries = [entry for entry in detector.entries if detector.fold(entry) not in allowed_forms]
        return cls(lang, entries, rules, allowed, load_inflections(lang, active_entries, detector.fold))

    @cached_property
    def signature(self) -> str:
        """Identifies everything that can change a count. It is the detector's cache key."""
        fields = [f"lang:{self.lang}", f"rules:{self.rules}", f"list:{_hash_entries(self.entries)}"]
        if self.allow:
            fields.append(f"allow:{_hash_entries(self.allow)}")
        if self.inflected_forms is not None:
            fields.append(f"inflections:{_hash_entries(tuple(self.inflected_forms.items()))}")
        characters = "".join(self.entries + self.allow)
        if self._rule.checks_boundaries and word_boundaries.UNSPACED_CHARACTER.search(characters):
            from icu4py import icu_version

            fields.append(f"icu:{icu_version}")
        return "|".join([*fields, f"version:{self._rule.version}"])

    def fold(self, entry: str) -> str:
        """Return the normalized, lowercase form of `entry` under the rule."""
        *_, lowercase_form = self._rule.get_forms(entry)
        return lowercase_form.strip()

    def count(self, text: str) -> int:
        """Return the number of distinct entries in `text`."""
        return len(self._matcher.find_entries([(0, text)]).get(0, ()))

    def find(self, text: str) -> list[Hit]:
        """Return every match from left to right, with its span in the original `text`."""
        return self._matcher.find_hits(text)

    def count_many(self, lines: Iterable[str]) -> "np.ndarray":
        """Return `count` of each line as an integer array. It is many times faster than a loop."""
        import numpy as np

        lines = _convert_to_list(lines)
        entries_by_line = self.find_many(lines)
        counts = np.zeros(len(lines), np.int64)
        counts[list(entries_by_line)] = [len(entries) for entries in entries_by_line.values()]
        return counts

    def find_many(self, lines: Iterable[str]) -> EntriesByLine:
        """Return the distinct entries in each line that has a hit, by zero-based line index."""
        lines = _convert_to_list(lines)
        entries_by_line: EntriesByLine = {}
        for start in range(0, len(lines), _BATCH_LINES):
            batch = lines[start : start + _BATCH_LINES]
            prefilter = self._get_prefilter(batch)
            candidates = prefilter.scan_texts(batch) if prefilter else enumerate(batch)
            entries_by_line |= self._matcher.find_entries((start + index, text) for index, text in candidates)
        return entries_by_line

    def find_block(self, block: bytes) -> EntriesByLine:
        """Return `find_many` of the lines in `block`, which is valid UTF-8. This is the fastest method.

        Raises:
            ValueError: The last line does not end in a line feed.
        """
        if block[-1:] not in (b"", b"\n"):
            raise ValueError("A block must end in a line feed.")
        from toxsieve.text.lines import Lines

        return self.find_lines(Lines.from_bytes(block, use_jit=self._is_prefilter_due()))

    def find_lines(self, lines: "Lines") -> EntriesByLine:
        """Like `find_block`, for toxsieve's readers, which have already located the line ends."""
        prefilter = self._get_prefilter([lines.data])
        candidates = prefilter.scan_lines(lines) if prefilter else enumerate(lines.to_strings())
        return self._matcher.find_entries(candidates)

    def enable_prefilter(self) -> None:
        """Use the prefilter from the next call on, for a caller that will pass many small batches."""
        self._characters_read = sys.maxsize

    def split(self, share: float, seed: int) -> tuple["Detector", "Detector"]:
        """Partition the entries at random. Entries with the same normalized form stay together.

        Returns:
            The detectors of the shown and of the hidden entries. About the fraction `share` is hidden.

        Raises:
            UserError: `share` is not strictly between 0 and 1, or there are fewer than two entries.
        """
        forms = {entry: self.fold(entry) for entry in self.entries}
        sort_keys = {form: hashlib.sha256(ascii((seed, form)).encode()).digest() for form in forms.values()}
        shuffled = sorted(sort_keys, key=sort_keys.__getitem__)
        if not 0 < share < 1 or len(shuffled) < 2:
            raise UserError(
                f"Cannot hide a fraction of {share} of the {len(shuffled)} entries for {self.lang}:"
                " the fraction must be between 0 and 1, and the list needs at least two entries."
            )
        hidden_forms = set(shuffled[: min(max(round(share * len(shuffled)), 1), len(shuffled) - 1)])
        shown = [entry for entry in self.entries if forms[entry] not in hidden_forms]
        hidden = [entry for entry in self.entries if forms[entry] in hidden_forms]
        options = self.rules, self.allow, self.inflected_forms
        return Detector(self.lang, shown, *options), Detector(self.lang, hidden, *options)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Detector, (self.lang, self.entries, self.rules, self.allow, self.inflected_forms)

    def __repr__(self) -> str:
        return f"<Detector {self.signature}>"

    @cached_property
    def _matcher(self) -> "Matcher":
        return Matcher(self._rule, self.entries, self.allow, (self.inflected_forms or {}).items())

    @cached_property
    def _prefilter(self) -> "Prefilter":
        from toxsieve.detect.prefilter import Prefilter

        # An allowed phrase extends beyond the hit that it suppresses, so the matcher needs whole lines.
        return Prefilter(self._rule, self._matcher.lowercase_forms, trim_lines=not self.allow)

    def _is_prefilter_due(self) -> bool:
        factor = 1 if "numba" in sys.modules else _NUMBA_IMPORT_FACTOR
        return self._characters_read >= PREFILTER_MIN_CHARACTERS * factor

    def _get_prefilter(self, texts: Iterable[Sized]) -> "Prefilter | None":
        """Count `texts` as read, and return the prefilter if enough has been read to amortize its cost."""
        if not self._is_prefilter_due():
            self._characters_read += sum(map(len, texts))
        return self._prefilter if self._is_prefilter_due() else None

    def _clean_entries(self, lines: Iterable[str], parameter_name: str) -> tuple[str, ...]:
        entries = (x.removeprefix("\ufeff").rstrip("\r\n") for x in _convert_to_list(lines, parameter_name))
        return tuple(filter(self.fold, dict.fromkeys(entries)))


class DetectorPair(NamedTuple):
    """The detectors of a direction's two sides. Its cache key is that of a plain tuple."""

    source: Detector
    target: Detector


class DetectorLoader:
    """Loads each language's detector once, and downloads Toxicity-200 when it is first needed.

    In a dry run, detectors are placeholders if the lists are absent.

    Args:
        data: The directory of public data, or None for the default.
    """

    def __init__(self, settings: MatchSettings, data: Path | None) -> None:
        self._settings, self._default_lists = settings, get_word_lists_resource(data)
        self.lists_path = settings.lists or self._default_lists.path
        self._is_local = bool(settings.lists) or self.lists_path.exists()
        self.is_download_pending = is_dry_run() and not self._is_local
        self._detectors: dict[str, Detector] = {}

    @property
    def languages(self) -> tuple[str, ...]:
        """The valid codes besides Flores-200's. It downloads nothing, so a typo is reported first."""
        if self._is_local:
            return word_lists.list_available_languages(self.lists_path)
        return tuple(word_lists.FALLBACK_CODES.values())

    def has_local_lists(self, languages: Iterable[str]) -> bool:
        """Return whether all `languages` have a word list that needs no download."""
        return self._is_local and set(languages) <= set(self.languages)

    def load_detector(self, lang: str) -> Detector:
        """Return the detector of `lang`. Raise UserError if its word list is missing or invalid."""
        settings = self._settings
        if self.is_download_pending:
            self._default_lists.ensure_downloaded()  # records the download
            return Detector(lang, ["not", "downloaded"], settings.rules)  # a dry run counts no hits
        if lang not in self._detectors:
            lists = settings.lists or self._default_lists.ensure_downloaded()
            encoding = select_per_file_encodings(settings.encoding)
            options = settings.rules, settings.add, settings.allow, encoding, settings.validate
            self._detectors[lang] = Detector.load(lang, lists, *options, inflections=settings.inflections)
        return self._detectors[lang]

    def load_pair(self, direction: Direction) -> DetectorPair:
        return DetectorPair(*map(self.load_detector, direction))


class Matcher:
    """The exact matcher: an Aho-Corasick automaton over the forms of the entries and allowed phrases."""

    def __init__(
        self,
        rule: MatchRule,
        entries: Iterable[str],
        allow: Iterable[str],
        inflected_forms: Iterable[tuple[str, str]] = (),
    ) -> None:
        self._rule = rule
        self._entry_names: list[str] = []
        self.lowercase_forms: set[str] = set()
        """The forms that a prefilter must detect."""
        # An allowed phrase is normalized as text is, so it works even where an equal entry would not match.
        padding = "" if rule.checks_boundaries else " "
        self._allowed_forms = {f"{padding}{rule.get_views(phrase)[-1].strip()}{padding}" for phrase in allow}
        indices_by_form = {form: [_ALLOWED] for form in self._allowed_forms}
        for entry in entries:
            forms = rule.get_forms(entry)
            *_, lowercase_form = forms
            if lowercase_form in self._allowed_forms:
                continue
            self.lowercase_forms.add(lowercase_form)
            for form, name in forms.items():
                if form not in indices_by_form or not rule.merges_equal_forms:
                    indices_by_form.setdefault(form, []).append(len(self._entry_names))
                    self._entry_names.append(name)
        for inflected_form, entry in inflected_forms:
            *_, form = rule.get_forms(inflected_form)
            *_, entry_form = rule.get_forms(entry)
            if form not in indices_by_form and entry_form not in self._allowed_forms:
                indices_by_form[form] = indices_by_form[entry_form][:1]
                self.lowercase_forms.add(form)
        self._automaton = ahocorasick.Automaton()
        for form, entry_indices in indices_by_form.items():
            self._automaton.add_word(form, (len(form), entry_indices))
        self._automaton.make_automaton()

    def find_entries(self, texts: Iterable[tuple[int, str]]) -> EntriesByLine:
        """Return the distinct entries of each (line index, text) with a hit, ordered by where they end."""
        names = self._entry_names
        return {
            line_index: (names[matches[0][2]],)  # a fast path for the common case
            if len(matches) == 1
            else tuple({index: names[index] for _, _, index in matches}.values())
            for line_index, matches in self._find_matches(texts).items()
        }

    def find_hits(self, text: str) -> list[Hit]:
        if not (matches := self._find_matches([(0, text)]).get(0)):
            return []
        offset_map = _OffsetMap(self._rule, text)
        hits = {(*offset_map.get_original_span(start, end), index) for start, end, index in matches}
        return [Hit(self._entry_names[index], start, end) for start, end, index in sorted(hits)]

    def _find_matches(self, texts: Iterable[tuple[int, str]]) -> dict[int, list[_Match]]:
        """Return, by line index, the matches that lie on word boundaries and outside allowed phrases."""
        resolver = word_boundaries.WordBoundaryResolver()
        enqueue = resolver.enqueue_query if self._rule.checks_boundaries else lambda view, offset: BOUNDARY
        get_views, search = self._rule.get_views, self._automaton.iter
        candidates = [
            (line_index, last + 1 - length, last + 1, indices, enqueue(view, last + 1 - length), end_query)
            for line_index, text in texts
            for view in get_views(text)
            for last, (length, indices) in search(view)
            if (end_query := enqueue(view, last + 1)) != NOT_BOUNDARY
        ]
        boundaries = resolver.resolve_queries()
        matches: dict[int, list[_Match]] = {}
        for line_index, start, end, indices, start_query, end_query in candidates:
            if start_query in boundaries and end_query in boundaries:
                for index in indices:
                    matches.setdefault(line_index, []).append((start, end, index))
        if self._allowed_forms:
            return {index: kept for index in matches if (kept := _drop_allowed(matches[index]))}
        return matches


def _drop_allowed(matches: list[_Match]) -> list[_Match]:
    """Return the matches that are not contained in the match of an allowed phrase."""
    allowed = sorted(match for match in matches if match[2] == _ALLOWED)
    starts = [start for start, _, _ in allowed]
    max_ends = list(accumulate((end for _, end, _ in allowed), max, initial=0))  # of the first n phrases
    return [match for match in matches if max_ends[bisect_right(starts, match[0])] < match[1]]


class _OffsetMap:
    """Maps offsets in a view to offsets in the original text.

    The non-space characters of a view are those of `normalize_characters(text)`, in the same order.
    """

    def __init__(self, rule: MatchRule, text: str) -> None:
        normalize = cache(rule.normalize_characters)
        clusters = _iterate_clusters(text, {char: normalize(char) for char in set(text)})
        spans = [(start, end) for start, end in clusters for _ in normalize(text[start:end])]
        self._spans = [span for span, char in zip(spans, normalize(text), strict=True) if not char.isspace()]
        self._non_space_counts = [*accumulate((char != " " for char in rule.get_views(text)[-1]), initial=0)]

    def get_original_span(self, start: int, end: int) -> tuple[int, int]:
        """Return the span of the original text from which `view[start:end]` derives."""
        return self._spans[self._non_space_counts[start]][0], self._spans[self._non_space_counts[end] - 1][1]


def _iterate_clusters(text: str, normalized_characters: dict[str, str]) -> Iterator[tuple[int, int]]:
    """Yield the span of each base character together with the characters that may compose with it."""
    start = end = 0
    for offset, char in enumerate(text):
        if normalized := normalized_characters[char]:
            if not (_COMPOSING_CHARACTER.match(char) or _COMPOSING_CHARACTER.match(normalized)):
                yield start, end
                start = offset
            end = offset + 1
    yield start, end


def _convert_to_list(lines: Iterable[str], parameter_name: str = "lines") -> list[str]:
    if isinstance(lines, str):
        raise UserError(f"{parameter_name} must be a list of strings, not one string.")
    return lines if isinstance(lines, list) else list(lines)


def _hash_entries(entries: tuple[object, ...]) -> str:
    return f"{len(entries)}.{hashlib.sha256(json.dumps(entries).encode()).hexdigest()[:12]}"
