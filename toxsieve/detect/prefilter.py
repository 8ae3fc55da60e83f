"""The prefilter: a fast scan that selects the few lines that the exact matcher must check.

It has false positives but no false negatives. It has three parts:

1. A `CharacterNormalizer` approximates the matching rule by a mapping of single characters, and converts each
   form of an entry to *patterns*. The invariant: if a form matches a text, then either one of its patterns
   occurs in the text's mapped characters (concatenated, padded with a space at each end, and with runs of
   spaces collapsed), or the text has an *unsupported* character, which has no mapping.
2. A `PatternAutomaton` is the Aho-Corasick automaton of those patterns, as a DFA over characters.
3. The kernels in `prefilter_kernels.py` lazily compose both into a DFA over UTF-8 bytes, and run it.
"""

import re
from collections.abc import Collection
from functools import cache
from itertools import groupby, permutations
from threading import Lock
from unicodedata import combining, normalize

import numpy as np

from toxsieve.detect import prefilter_kernels as kernels
from toxsieve.detect.rules import MatchRule, UnicodeRule
from toxsieve.detect.word_boundaries import COMBINING_CHARACTER, UNSPACED_CHARACTER, WORD_CHARACTER
from toxsieve.text.lines import Lines

_CODE_POINT_COUNT = 0x110000
_WARMUP_BYTES = 1 << 15
"""An empty table first scans this many bytes, because unregistered characters make a scan slow."""
_WHITESPACE = re.compile(r"\s+")
_ROOT_STATE = 0
_OTHER_SYMBOL, _SPACE_SYMBOL = 0, 1

type Candidates = list[tuple[int, str]]
"""The index of each line that may have a hit, and a substring that has the same entries as the line."""


class Prefilter:
    """Selects candidate lines. It is thread-safe.

    Args:
        forms: The lowercase forms of the entries under `rule`.
        trim_lines: Return only the part of a line that may contain a match, where that is safe.
        table_size: The number of 4-byte cells in the transition table, which is cleared when it is full.
    """

    def __init__(
        self, rule: MatchRule, forms: Collection[str], trim_lines: bool, table_size: int = 2**23
    ) -> None:
        self._normalizer = (
            UnicodeNormalizer(rule, forms) if isinstance(rule, UnicodeRule) else CharacterNormalizer(rule)
        )
        patterns = [pattern for form in forms for pattern in self._normalizer.get_patterns(form)]
        self._automaton = PatternAutomaton(patterns)
        self._trim_lines = trim_lines and self._normalizer.covers_matches and not self._automaton.is_truncated
        self._lock = Lock()
        # `np.zeros` commits no memory until a page is written.
        self._tables = kernels.ScanTables(
            byte_transitions=np.zeros(table_size, np.uint32),
            row_states=np.zeros((table_size // 16, 3), np.int32),
            state_rows=np.zeros(len(self._automaton.transitions), np.int64),
            counters=np.array([kernels.ROW_SIZE, 0], np.int64),
            symbol_transitions=self._automaton.transitions,
            is_accepting=self._automaton.is_accepting,
            space_state=int(self._automaton.transitions[_ROOT_STATE, _SPACE_SYMBOL]),
            symbol_offsets=np.zeros(_CODE_POINT_COUNT, np.int32),
            symbols=np.zeros(1, np.int32),
            new_code_points=np.empty(_CODE_POINT_COUNT, np.int32),
        )
        self._register_code_points(list(range(128)))

    def scan_texts(self, texts: list[str]) -> Candidates:
        if len(lines := _join_lines(texts)) != len(texts):
            lines = _join_lines([text.replace("\n", " ") for text in texts])  # equivalent under every rule
        return self.scan_lines(lines)

    def scan_lines(self, lines: Lines) -> Candidates:
        data = lines.array
        with self._lock:
            tables = self._tables
            if tables.counters[kernels.USED_CELLS] + kernels.ROW_SIZE > len(tables.byte_transitions):
                tables.byte_transitions[:] = tables.state_rows[:] = 0
                tables.counters[kernels.USED_CELLS] = kernels.ROW_SIZE
            if tables.counters[kernels.USED_CELLS] == kernels.ROW_SIZE:
                self._compute_bitmap(data[:_WARMUP_BYTES])
            bitmap = self._compute_bitmap(data)
            indices, output = kernels.extract_lines(data, lines.ends, bitmap, self._tables, self._trim_lines)
        texts = str(output.data, "utf-8", "surrogatepass").split("\n")[:-1]
        return list(zip(indices.tolist(), texts, strict=True))

    def _compute_bitmap(self, data: np.ndarray) -> np.ndarray:
        """Scan `data`, and scan it again if it had code points that were not registered."""
        while True:
            bitmap = np.zeros(len(data) // 64 + 1, np.int64)
            kernels.scan_block(data, bitmap, np.empty(2 * kernels.LANE_COUNT, np.int64), self._tables)
            if not (new_count := self._tables.counters[kernels.NEW_CODE_POINTS]):
                return bitmap
            self._tables.counters[kernels.NEW_CODE_POINTS] = 0
            self._register_code_points(self._tables.new_code_points[:new_count].tolist())

    def _register_code_points(self, code_points: list[int]) -> None:
        """Store the symbols of each code point's mapping in the tables."""
        symbols, new_symbols, offsets = self._tables.symbols, list[int](), []
        for code_point in code_points:
            mapping = self._normalizer.map_character(chr(code_point))
            offsets.append(kernels.UNSUPPORTED if mapping is None else len(symbols) + len(new_symbols))
            if mapping is not None:
                new_symbols += [len(mapping), *self._automaton.get_symbols(mapping)]
        self._tables = self._tables._replace(symbols=np.append(symbols, np.array(new_symbols, np.int32)))
        self._tables.symbol_offsets[code_points] = offsets


class CharacterNormalizer:
    """The approximation of `stopes` and `etox`, in which only a sigma's lowercase depends on its context."""

    def __init__(self, rule: MatchRule) -> None:
        self._rule = rule
        self.covers_matches = True
        """Whether every pattern so far covers the whole of its match, so that lines may be trimmed."""

    def map_character(self, char: str) -> str | None:
        """Return the mapping of `char`, or None if it is unsupported."""
        return _canonicalize_text(self._rule.normalize_characters(char))

    def get_patterns(self, form: str) -> list[str]:
        self.covers_matches &= not (form.startswith("  ") or form.endswith("  "))
        return [_canonicalize_text(form)]


class UnicodeNormalizer(CharacterNormalizer):
    """The approximation of `unicode`. It decomposes text, so precomposed and combining accents map alike."""

    _MAX_PATTERNS_PER_FORM = 32
    _NON_HANGUL_RUN = re.compile("[^가-힣]+")
    # Hangul stays composed, so its conjoining vowels and finals are unsupported. So is the Greek iota
    # subscript, a combining mark that case-folds to a letter.
    _UNSUPPORTED_CHARACTER = re.compile("[\u1160-\u11ff\u0345]")
    # These marks end composed characters (≠, バ) after which a word may start.
    _WORD_FINAL_MARKS = "\u0338\u3099\u309a"

    def __init__(self, rule: UnicodeRule, forms: Collection[str]) -> None:
        super().__init__(rule)
        self._has_dotless_i = rule.normalizer.has_dotless_i
        # Both ways of inserting spaces keep the invariant. This selects the one with fewer false positives.
        self._splits_letters = 2 * sum(bool(UNSPACED_CHARACTER.match(form)) for form in forms) > len(forms)
        self._pad_cached = cache(self._pad_character)

    def map_character(self, char: str) -> str | None:
        normalized = self._decompose_text(self._rule.normalize_characters(char))
        if self._UNSUPPORTED_CHARACTER.search(self._decompose_text(char)):
            return None if normalized else ""  # normalization removes the Hangul fillers
        # A combining dot above turns the dotless capital I into a dotted one.
        if self._has_dotless_i and normalized and combining(normalized[0]):
            return None
        return _canonicalize_text("".join(map(self._pad_cached, normalized)))

    def get_patterns(self, form: str) -> list[str]:
        """Return a pattern for each order in which the combining marks of a letter can be typed."""
        self.covers_matches &= form == form.strip("-")
        prefixes, decomposed = [" "], self._decompose_text(form)
        if not any(map(combining, decomposed)):
            return [_canonicalize_text(f" {''.join(map(self._pad_cached, decomposed))} ")]
        for is_marks, chars in groupby(decomposed, key=lambda char: combining(char) > 0):
            run = list(map(self._pad_cached, chars))
            is_too_many = len(run) > 4 or len(prefixes) * len(run) > self._MAX_PATTERNS_PER_FORM
            if is_marks and len(run) > 1 and is_too_many:
                # A prefix occurs wherever the complete pattern does, so the invariant holds.
                self.covers_matches = False
                return list(map(_canonicalize_text, prefixes))
            orders = set(permutations(run)) if is_marks else [tuple(run)]
            prefixes = [prefix + "".join(order) for prefix in prefixes for order in orders]
        return [_canonicalize_text(f"{prefix} ") for prefix in prefixes]

    def _decompose_text(self, text: str) -> str:
        return text if text.isascii() else self._NON_HANGUL_RUN.sub(lambda x: normalize("NFKD", x[0]), text)

    def _pad_character(self, char: str) -> str:
        """Return `char` with a space on each side on which a match could start or end."""
        if char.isspace() or char == "-":
            return " "
        if self._splits_letters:
            return char if COMBINING_CHARACTER.match(char) else f" {char}"
        is_spaced_letter = WORD_CHARACTER.match(char) and not UNSPACED_CHARACTER.match(char)
        return char if is_spaced_letter and char not in self._WORD_FINAL_MARKS else f" {char} "


class PatternAutomaton:
    """The Aho-Corasick automaton of `patterns`, with its failure links resolved into a dense DFA.

    Patterns are truncated to fit `max_states`, and characters share symbols to fit `max_cells`. Both only
    add false positives.

    Attributes:
        transitions: The next state, indexed by state and symbol.
        is_accepting: For each state, whether a pattern ends there.
        is_truncated: Whether any pattern was truncated.
    """

    def __init__(self, patterns: Collection[str], max_states: int = 2**16, max_cells: int = 2**22) -> None:
        text = "".join(patterns)
        alphabet = sorted(set(text) - {" "})
        max_symbols = max_cells // min(len(text) + 1, max_states)
        self._symbols = {char: 2 + i % max_symbols for i, char in enumerate(alphabet)} | {" ": _SPACE_SYMBOL}
        encoded = text.translate(str.maketrans(self._symbols)).encode("utf-32-le", "surrogatepass")
        symbols, lengths = np.frombuffer(encoded, "<u4"), np.fromiter(map(len, patterns), np.int64)
        self._build_table(symbols, lengths, 2 + min(len(alphabet), max_symbols), max_states)

    def get_symbols(self, text: str) -> list[int]:
        return [self._symbols.get(char, _OTHER_SYMBOL) for char in text]

    def _build_table(self, symbols: np.ndarray, lengths: np.ndarray, width: int, max_states: int) -> None:
        """Build the trie breadth-first: each iteration advances all unfinished patterns by one symbol.

        `symbols` has the concatenated patterns. An edge is encoded as `parent * width + symbol`.
        """
        capacity = min(len(symbols) + 2, max_states)
        table, is_accepting = np.full((capacity, width), _ROOT_STATE, np.uint16), np.zeros(capacity, bool)
        ends = np.cumsum(lengths)
        offsets, states = ends - lengths, np.full(len(ends), _ROOT_STATE)
        state_count, space_states = 1, []
        # The root has an edge for the space even if no pattern starts with one.
        edges = np.array([_ROOT_STATE * width + _SPACE_SYMBOL])
        while len(offsets) or state_count == 1:
            edges = np.append(states * width + symbols[offsets], edges)
            edges, inverse = np.unique(edges, return_inverse=True)
            if state_count + len(edges) >= max_states:
                is_accepting[states] = True
                break
            parents, edge_symbols = divmod(edges, width)
            children = np.arange(state_count, state_count + len(edges))
            failure_states = table[parents, edge_symbols]
            table[parents, edge_symbols] = children
            table[children], is_accepting[children] = table[failure_states], is_accepting[failure_states]
            space_states += children[edge_symbols == _SPACE_SYMBOL].tolist()
            states, offsets = children[inverse[: len(offsets)]], offsets + 1
            state_count, edges = state_count + len(edges), edges[:0]
            is_accepting[states[offsets == ends]] = True
            states, offsets, ends = (column[offsets < ends] for column in (states, offsets, ends))
        table[space_states, _SPACE_SYMBOL] = space_states  # collapses runs of spaces
        self.transitions, self.is_accepting = table[:state_count], is_accepting[:state_count]
        self.is_truncated = bool(len(offsets))


def _join_lines(texts: list[str]) -> Lines:
    return Lines.from_bytes("\n".join([*texts, ""]).encode("utf-8", "surrogatepass"), use_jit=True)


def _canonicalize_text(text: str) -> str:
    """Collapse whitespace, and merge the two lowercase sigmas."""
    return _WHITESPACE.sub(" ", text).replace("ς", "σ")
