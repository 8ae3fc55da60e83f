"""Detect lines that are not plain sentences: identifiers, structured data, logs and tokenized text."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from toxsieve.text.languages import get_candidate_codes
from toxsieve.validation.junk_detection import classify_junk
from toxsieve.validation.sampling import DefectCategory, TextSample, Threshold, ValidationPolicy

_MAJORITY = (Threshold(0.6, 1, min_range_fraction=0.1),)
# For records of several lines, of which only some are recognizable.
_MINORITY = (Threshold(0.2, 1, min_range_fraction=0.05),)
# For markers that ordinary text lacks. A large subword vocabulary splits few words of short sentences.
_MARKER = (Threshold(0.03, 3, min_range_fraction=0.01, min_range_count=5), *_MINORITY)
_TOKENIZED = (Threshold(0.5, 2, min_range_fraction=0.1),)
_JUNK_SAMPLE_SIZE = 40
_MIN_LABEL_COLUMN_LINES = 20
_MAX_LABEL_FRACTION = 0.1
"""The maximum number of distinct values in a column of labels, as a fraction of that on the other side."""

_EXTRACT_HINT = "Extract the sentences, one per line."
_DETOKENIZE_HINT = "Word list entries do not match such text, so detokenize it first"
_MOSES_HINT = f"{_DETOKENIZE_HINT}, as with `sacremoses detokenize`."
_SORTED_JUNK = DefectCategory.JUNK | DefectCategory.IGNORED_IN_FIRST_BLOCK


class _Check(NamedTuple):
    description: str
    matcher: str | Callable[[str], object]
    """A predicate, or a regular expression to search for. Most are never needed, so they are not compiled."""
    thresholds: tuple[Threshold, ...]
    hint: str | None = None
    """None selects the sample's `selection_hint`."""
    substrings: tuple[str, ...] = ("",)
    """A prefilter: every matching line, with a line feed at each end, contains one of these."""
    category: DefectCategory = DefectCategory.FORMAT


def _is_character_tokenized(text: str) -> bool:
    return not text[1::2].strip() and len(set(filter(str.isalpha, text))) >= 4


def _is_language_code(text: str) -> bool:
    return bool(re.fullmatch(r"[a-zA-Z]{2,3}(?:[-_][a-zA-Z]{2,4})?", text) and get_candidate_codes(text))


_CHECKS = (
    _Check(
        "decoder log output",
        r"^(?:[STHDPAWIE]-\d+\t|(?:SENT|PRED|GOLD) (?:\d+|SCORE): )",
        _MINORITY,
        "Extract the detokenized translations, one per line and in the order of the sources.",
        ("\t", "SENT ", "PRED "),
    ),
    _Check(
        "log output",
        r"^\[?\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d\S*(?:\] | \| | [A-Z]{4,}\b)",
        _MINORITY,
        _EXTRACT_HINT,
        ("\n20", "\n[20"),
    ),
    _Check("fields separated by |||, as in an n-best list", r" \|\|\| ", _MAJORITY, _EXTRACT_HINT, ("|||",)),
    _Check(
        "JSON",
        r"""^(?:(?:\[\s*)?\{\s*["'].*[}\]],?$|\[\s*["'\[].*\],?$|"[\w -]+": ?\S|".*",$|[\[\]{}]{1,2},?$)""",
        _MAJORITY,
        f"{_EXTRACT_HINT} Read a JSON corpus with bitext=.",
        ("\n{", "\n[", '\n"'),
    ),
    _Check("JSON escapes", r"\\u[0-9a-fA-F]{4}", _MARKER, "Decode the strings first.", ("\\u",)),
    _Check(
        "SGML, XML or HTML markup",
        r"^<(?!(?:[ibu]|font|unk)\b)[/?!]?[a-zA-Z].*>$",  # except subtitle formatting and unknown tokens
        _MAJORITY,
        _EXTRACT_HINT,
        ("\n<",),
    ),
    _Check("subtitle timestamps", r"^[\d:.,]+ --> \d", _MINORITY, _EXTRACT_HINT, ("-->",)),
    _Check(
        "URLs",
        r"^(?:[a-zA-Z]{3,5}://|www\.)\S+$",
        (Threshold(0.6, 1),),
        substrings=("://", "www."),
        category=DefectCategory.JUNK,
    ),
    _Check("language codes", _is_language_code, (Threshold(0.8, 2),)),
    _Check(
        "numbers or identifiers",
        re.compile(r"(?=[!-~]++$).*?(?:\d|\w[_/]\w|\w\.\w+\.\w)|[ .,:;+\[\]-]*\d[\d .,:;+\[\]-]*$").match,
        (Threshold(0.8, 1),),  # a range is not sufficient: sorting makes a corpus's numbers contiguous
        category=_SORTED_JUNK,
    ),
    _Check(
        "tab-separated columns",
        "\t",
        (Threshold(0.9, 2),),
        "Use one column. Read a corpus with columns with bitext=, and references with ref=[FILE,FILE].",
        ("\t",),
        DefectCategory.COLUMNS,
    ),
    _Check(
        "subword (BPE or WordPiece) separators",
        r"[^\s@]@@(?: |$)|\w ##[^\W\d]|\S</w>|￭",
        _MARKER,
        f"{_DETOKENIZE_HINT}, by joining the subwords of each word.",
        ("@@", " ##", "</w>", "￭"),
    ),
    _Check(
        "subword (SentencePiece or byte-level BPE) markers",
        # Ġ is also a Maltese capital, but does not begin two consecutive words that are otherwise lowercase.
        r"(?:^| )▁[^\s▁]|\w▁\w+▁\w| Ġ[a-z]+ Ġ[a-z]+ Ġ?[a-z.]",
        _MARKER,
        f"{_DETOKENIZE_HINT}, with the decoder of its tokenizer.",
        ("▁", "Ġ"),
    ),
    _Check(
        "Moses-tokenized text",
        r"\w&apos; \w| &apos;(?:[stdm]|ll|re|ve)\b| @[-,.]@ ",
        _MARKER,
        _MOSES_HINT,
        ("&apos;", " @"),
    ),
    _Check(
        "tokenized text, with a space before each period as Moses writes it",
        # In the scripts from U+0590 on, such as Arabic, that space is common in untokenized text.
        lambda text: text.endswith(" 。") or (text.endswith(" .") and "." != text[-3] < "\u0590"),
        _TOKENIZED,
        _MOSES_HINT,
        (" .\n", " 。\n"),
    ),
    _Check(
        "tokenized text, with a space beside each apostrophe as Moses writes it",
        r"(?i)(?:^| )(?:[cdjl]|qu)' \w|\w (?:'(?:s|m|ll|re|ve)|n't)(?: |$)",
        (Threshold(0.3, 2),),
        _MOSES_HINT,
        ("' ", " '", " n't"),
    ),
    _Check("text tokenized into characters", _is_character_tokenized, _TOKENIZED, f"{_DETOKENIZE_HINT}."),
    _Check(
        "HTML escapes inside words",
        r"\w&(?:#\d+|#x[\da-fA-F]+|apos|rsquo|[a-z](?:acute|grave|circ|uml|cedil|tilde));\w",
        (Threshold(0.25, 1),),
        "Word list entries do not match such text, so unescape it first.",
        ("&",),
    ),
)
_MOJIBAKE_CHECK = _Check(
    "mojibake",
    lambda text: classify_junk(text) == "garbled",
    (Threshold(0.5, 2),),
    "Check encoding=, or repair the file if it was decoded incorrectly before it was saved.",
    category=DefectCategory.JUNK,
)
_JUNK_CHECK = _Check(
    "symbols, addresses, code or repetition", classify_junk, (Threshold(0.8, 3),), category=_SORTED_JUNK
)


def find_format_error(sample: TextSample, policy: ValidationPolicy) -> str | None:
    """Return a message that names the cause and the fix, if the lines of `sample` are not plain sentences."""
    # Junk detection is slow, and a small sample is sufficient for a defect that most lines have.
    junk_sample = sample.subsample(_JUNK_SAMPLE_SIZE)
    junk_checks = (_MOJIBAKE_CHECK,) if sample.is_system_output else (_MOJIBAKE_CHECK, _JUNK_CHECK)
    return _run_checks(_CHECKS, sample, policy) or _run_checks(junk_checks, junk_sample, policy)


def _run_checks(checks: Sequence[_Check], sample: TextSample, policy: ValidationPolicy) -> str | None:
    joined_text = "\n".join(["", *sample.texts, ""])
    is_checked = np.array([bool(text) for text in sample.texts], bool)
    for check in checks:
        if not any(substring in joined_text for substring in check.substrings):
            continue
        matches = re.compile(check.matcher).search if isinstance(check.matcher, str) else check.matcher
        is_defective = np.array([bool(matches(text)) for text in sample.texts], bool)
        for threshold in check.thresholds:
            threshold = policy.adjust_threshold(threshold, check.category)
            if evidence := threshold.find_evidence(is_defective, is_checked):
                return (
                    f"{sample.name} is not plain sentences: it has {check.description} "
                    f"{evidence.format_extent(sample)}. {evidence.format_example(sample)} "
                    f"{check.hint or sample.selection_hint}"
                )
    return None


def find_label_column_error(sample: TextSample, other: TextSample) -> str | None:
    """Return an error message if `sample` repeats a few labels, such as domains, and `other` is varied."""
    values, other_count = sorted(set(sample.texts) - {""}), len(set(other.texts))
    has_few_values = (
        other_count >= _MIN_LABEL_COLUMN_LINES and len(values) <= _MAX_LABEL_FRACTION * other_count
    )
    has_only_labels = values and all(value.isascii() and " " not in value for value in values)
    if sample.is_system_output or not (has_few_values and has_only_labels):
        return None
    return (
        f"{sample.name} is not plain sentences: it has only labels, such as {values[0][:70]!r}. "
        f"{sample.selection_hint}"
    )
