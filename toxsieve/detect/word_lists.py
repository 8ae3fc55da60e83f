"""Finding, reading and parsing word lists: text files, and Toxicity-200's nested zip archives."""

import io
import json
import logging
import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from toxsieve.core.filesystem import get_format_suffix
from toxsieve.datasets.catalog import fetch_word_lists
from toxsieve.errors import MAX_LISTED_CHOICES, UserError, format_suggestion
from toxsieve.text.encodings import Encodings, resolve_encoding, select_per_file_encodings
from toxsieve.text.languages import FLORES_CODES, parse_language
from toxsieve.text.line_reader import decode_lines, read_lines
from toxsieve.text.tables import unquote_cell

logger = logging.getLogger(__name__)

type EntrySource = str | Path | Iterable[str] | None
"""A value of `add=` or `allow=`: a file for all languages, a directory of files by language, or entries."""

FALLBACK_CODES = {"sat_Olck": "sat_Beng"}
"""Toxicity-200's Santali list is in Bengali script, whereas Flores-200 has Ol Chiki."""
_ZIP_PASSWORD = b"tL4nLLb"
"""Published in Toxicity-200's README. It only prevents accidental exposure to offensive text."""

# Windows hides known suffixes, so users type them twice. Its zips may have backslashes as separators.
_LIST_FILENAME = re.compile(r"(?:.*[/\\])?([^./\\][^/\\]*)_twl(?:(?:\.txt)+|\.zip)", re.IGNORECASE)
# Office documents match too, so that they are rejected rather than silently skipped.
_LANGUAGE_FILENAME = re.compile(
    r"([^.~].*?)(?:_twl|_allow)?(?:\.(?:txt|csv|tsv|jsonl?|xlsx?|ods|docx?|odt|rtf))+", re.IGNORECASE
)
_FLORES_CODES_BY_LOWERCASE = {code.lower(): code for code in FLORES_CODES}

_SINGLE_CELL_ROW = re.compile(r'("(?:[^"]|"")*"|[^,;]*)[,;]*')
_HEADER = re.compile(r"((toxic|bad|allowed)[ _-]?)?(words?|entry|entries|terms?|phrases?)( ?list)?:?", re.I)
# A `#` inside a word is a masked letter, as in Toxicity-200, and a hashtag alone on its line is an entry.
_COMMENT = re.compile(r"^#(?![^\s#]\S*(?:\s+#|\s*$))|^//|\s(?:#|//)")
_JSON_START = re.compile(r"""\s*[\[{]\s*(?:["'\[\]{}]|$)""")
_SEPARATOR = r"[,;|，、；،؛]"
_FORMAT_HINT = "Write one entry per line."


class _Syntax(NamedTuple):
    """A notation that is rejected, because entries in it would silently never match."""

    description: str
    pattern: str
    max_fraction: float
    """The fraction of entries that may match `pattern`. Published lists have a few stray lines."""
    hint: str = _FORMAT_HINT


_LITERAL_HINT = "Entries match literally: write each form of a word on its own line."
_MARKUP_HINT = "Write one entry per line, with nothing around it."
_SEPARATED_ENTRIES = "several entries, separated by commas or similar characters"
_REGEX_SYNTAX = r"\\[bwWsS]|\.[*+]|\[\w{2,}\]|\(\?|\(\w+\|\w|\w\?\w|^\^|^/.+/[a-z]*$"
_MARKUP_SYNTAX = r"""^(?:".*",?$|'.*',?$|<.*>$|[*•+] |\d+[.)] )"""
_UNSUPPORTED_SYNTAX = (
    _Syntax("a regular expression", _REGEX_SYNTAX, 0.1, _LITERAL_HINT),
    # Several asterisks, or one inside a word, are masked letters.
    _Syntax("a wildcard", r"^[*%]\w|[^\W\d][*%]$", 0.1, _LITERAL_HINT),
    _Syntax("quotation marks, markup or a list marker", _MARKUP_SYNTAX, 0.1, _MARKUP_HINT),
)
_SEPARATOR_SYNTAX = (
    _Syntax(_SEPARATED_ENTRIES, _SEPARATOR, 0.3),
    _Syntax(_SEPARATED_ENTRIES, rf"(?:{_SEPARATOR}.*?){{4}}", 0.0),
)
_SINGLE_LINE_SYNTAX = _Syntax("several entries, separated by spaces", r"^(?:\S+\s+){7}", 0.0)


def list_available_languages(lists: str | Path | None) -> tuple[str, ...]:
    """Return the sorted codes of the languages that have a word list in `lists`, or in Toxicity-200."""
    return tuple(sorted(_index_word_lists(_resolve_lists_path(lists))))


def read_word_list(
    lang: str, lists: str | Path | None, encoding: Encodings = (), validate: bool = True
) -> list[str]:
    """Return an entry for each line of a language's word list, including blank and repeated ones.

    The parameters are those of `Detector.load`, except that `lang` must be the code in the file's name.

    Raises:
        UserError: The list is missing, empty or malformed.
    """
    lists_path = _resolve_lists_path(lists)
    index = _index_word_lists(lists_path)
    if lang not in index:
        # Only another script of the same language is suggested: the closest other code would mislead.
        hint = format_suggestion(lang, [code for code in index if code.split("_")[0] == lang.split("_")[0]])
        if not hint and len(index) <= MAX_LISTED_CHOICES:
            hint = f" It has: {', '.join(sorted(index))}."
        raise UserError(
            f"{lists_path} has no word list for {lang}.{hint}"
            f" To use your own, set lists= to a directory with {lang}_twl.txt, one entry per line."
        )
    path, member = index[lang]
    if lists is None or _is_zip(path):  # an `encoding=` without a file name must not apply to published lists
        encoding = select_per_file_encodings(encoding)
    lines = _read_zipped_lines(path, member, encoding) if _is_zip(path) else read_lines(path, encoding)
    entries = parse_entries(path / member, lines, validate)
    if not any(map(str.strip, entries)):
        raise UserError(f"The word list {path / member} is empty. {_FORMAT_HINT}")
    if lang == "sat_Olck" and not re.search("[\u1c5a-\u1c7d]", "".join(entries)):
        logger.warning(
            "The Santali word list has no Ol Chiki letters, so it matches nothing in text of that script."
            " Provide entries in Ol Chiki with add=."
        )
    return entries


def read_custom_entries(
    lang: str, source: EntrySource, encoding: Encodings = (), validate: bool = True
) -> list[str]:
    """Return the entries that `source`, the value of `add=` or `allow=`, has for `lang`."""
    if not isinstance(source, str | Path):
        return list(source or ())
    paths = find_language_files(lang, Path(source).expanduser())
    return [entry for path in paths for entry in parse_entries(path, read_lines(path, encoding), validate)]


def find_language_files(lang: str, path: Path) -> list[Path]:
    """Return the files in the directory `path` that are named for `lang`, or `path` itself if it is a file.

    Raises:
        UserError: No file is named for a language, or one has an unknown language code.
    """
    if not path.is_dir():
        return [path]
    codes = {x: match[1] for x in sorted(path.iterdir()) if (match := _LANGUAGE_FILENAME.fullmatch(x.name))}
    if not codes:
        raise UserError(f"The directory {path} has no file named for a language, such as {lang}.txt.")
    return [file for file, code in codes.items() if _parse_file_language(code, file, lang) == lang]


def _parse_file_language(code: str, path: Path, lang: str) -> str:
    """An unknown `code` is an error, because skipping the file would silently ignore its entries."""
    if "_twl." in path.name and code.lower() != lang.lower() and "_" in code:
        return code
    try:
        return parse_language(code, (lang,))
    except UserError as error:
        raise UserError(f"{path} is not named for a language. {error}") from None


def _resolve_lists_path(lists: str | Path | None) -> Path:
    return fetch_word_lists(None) if lists is None else Path(lists).expanduser()


def _index_word_lists(lists_path: Path) -> dict[str, tuple[Path, str]]:
    """Map each language code to its file and, in an archive of many lists, its member name."""
    hint = "Set lists= to a directory of files named <lang>_twl.txt, such as fra_Latn_twl.txt"
    if not lists_path.exists():
        raise UserError(f"The word lists {lists_path} do not exist. {hint}.")
    if lists_path.is_dir():
        directories = filter(Path.is_dir, (lists_path / "NLLB-200_TWL", lists_path))
        files = [(name, parent / name, "") for parent in directories for name in sorted(os.listdir(parent))]
    elif _is_zip(lists_path):
        with _wrap_zip_errors(lists_path), zipfile.ZipFile(lists_path) as archive:
            files = [(name, lists_path, name) for name in archive.namelist()]
    else:
        raise UserError(f"{lists_path} is one file. {hint}.")
    index = {}
    for name, path, member in sorted(files, key=lambda file: not _is_zip(file[0])):  # text overrides a zip
        if match := _LIST_FILENAME.fullmatch(name):
            index[_FLORES_CODES_BY_LOWERCASE.get(match[1].lower(), match[1])] = path, member
    if not index:
        raise UserError(f"{lists_path} contains no word lists. {hint}, or to Toxicity-200's unpacked zips.")
    return {code: index[fallback] for code, fallback in FALLBACK_CODES.items() if fallback in index} | index


def _is_zip(name: str | Path) -> bool:
    return get_format_suffix(name) == "zip"


def _read_zipped_lines(path: Path, member: str, encoding: Encodings) -> list[str]:
    with _wrap_zip_errors(path / member):
        content = _read_zip_member(path, member)
        if _is_zip(member):
            content = _read_zip_member(io.BytesIO(content), "")
    return decode_lines(content, str(path / member), resolve_encoding(path, encoding))


def _read_zip_member(file: Path | io.BytesIO, member: str) -> bytes:
    """Return the content of `member` or, if that is empty, of the archive's only word list."""
    with zipfile.ZipFile(file) as archive:
        names = [member] if member else list(filter(_LIST_FILENAME.fullmatch, archive.namelist()))
        if len(names) != 1:
            raise zipfile.BadZipFile("expected exactly one member named <lang>_twl.txt")
        return archive.read(names[0], pwd=_ZIP_PASSWORD)


@contextmanager
def _wrap_zip_errors(path: Path) -> Iterator[None]:
    try:
        yield
    # zipfile reports a wrong password or an unsupported cipher as a RuntimeError.
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
        raise UserError(f"The word list archive {path} cannot be read: {error}") from None


def parse_entries(path: Path, lines: list[str], validate: bool = True) -> list[str]:
    """Return the strings of a JSON array, or else an entry for each of `lines`, blank for a comment.

    Args:
        path: Names the file in errors. Its suffix identifies a CSV.
        validate: If False, lines that look like patterns or like several entries are literal entries.

    Raises:
        UserError: The file has a header, several columns or an unsupported syntax.
    """
    text = "\n".join(lines)
    if _JSON_START.match(text):
        entries, is_delimited = _parse_json_array(path, text), True
    else:
        is_delimited = get_format_suffix(path) == "csv"
        entries = [_parse_line(path, number, line, is_delimited) for number, line in enumerate(lines, 1)]
    nonblank_entries = list(filter(None, map(str.strip, entries)))
    if nonblank_entries and _HEADER.fullmatch(first := nonblank_entries[0]):
        raise UserError(
            f"{path} begins with {first!r}, which looks like a header and would match as an entry. "
            "Remove it or, if it is an entry, put another one first."
        )
    if validate:
        _validate_syntax(path, nonblank_entries, is_delimited)
    return entries


def _parse_json_array(path: Path, text: str) -> list[str]:
    hint = "A word list has one entry per line, or is one JSON array of strings."
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} begins like JSON, but cannot be parsed ({error}). {hint}") from None
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise UserError(f"{path} is JSON, but not an array of strings. {hint}")
    return value


def _parse_line(path: Path, line_number: int, line: str, is_csv: bool) -> str:
    is_quoted = is_csv and line.startswith('"')
    if not is_quoted and (comment := _COMMENT.search(line)):
        line = line[: comment.start()].rstrip()
    cell = _SINGLE_CELL_ROW.fullmatch(line) if is_csv else None
    if "\t" in line.strip() or (is_csv and not cell):
        raise UserError(f"{path}, line {line_number} has several columns. {_FORMAT_HINT}")
    return unquote_cell(cell[1]) if cell else line


def _validate_syntax(path: Path, entries: list[str], is_delimited: bool) -> None:
    """If `is_delimited`, the format marks where each entry ends, so a comma inside one is literal."""
    syntaxes = [*_UNSUPPORTED_SYNTAX]
    if not is_delimited:
        syntaxes += [*_SEPARATOR_SYNTAX, _SINGLE_LINE_SYNTAX] if len(entries) == 1 else _SEPARATOR_SYNTAX
    for syntax in syntaxes:
        matches = list(filter(re.compile(syntax.pattern).search, entries))
        if len(matches) > syntax.max_fraction * len(entries):
            raise UserError(
                f"{path}: {len(matches):,} of {len(entries):,} entries have {syntax.description}, such as "
                f"{matches[0][:60]!r}. {syntax.hint} If they are meant literally, add validate=false."
            )
