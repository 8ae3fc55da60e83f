"""Test sets that are not plain text: one file with both sides, or a table for each side, as in FLORES+."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from toxsieve.corpus.blocks import DropReason, ReaderContext
from toxsieve.corpus.columns import find_side_columns
from toxsieve.corpus.loading import Corpus
from toxsieve.corpus.reader_revision import trace_corpus
from toxsieve.corpus.settings import CorpusSettings
from toxsieve.errors import UserError
from toxsieve.text import file_formats
from toxsieve.text.csv_sniffing import DELIMITERS, split_header_line
from toxsieve.text.file_formats import FileFormat, detect_file_format
from toxsieve.text.languages import Direction, format_language, get_tag_codes, normalize_label, rank_tag
from toxsieve.text.line_reader import count_content_lines, read_lines
from toxsieve.text.tables import open_workbook, read_table, unquote_cell

if TYPE_CHECKING:
    import pandas as pd

_HEADER_SEARCH_ROWS = 3
_LANGUAGE_COLUMNS = (("iso_639_3", "iso_15924"), ("iso_639_3",), ("language",), ("lang",), ("locale",))
_FALLBACK_TEXT_COLUMNS = ("reference", "ref", "text", "sentence", "segment")


class _SideTexts(NamedTuple):
    line_numbers: list[int]
    """The line or row number of each text in its file."""
    texts: list[str]
    ids: list[str] | None = None


def is_plain_text(path: Path, encoding: str, direction: Direction, side_index: int) -> bool:
    """Return whether each line of one side's file is a sentence, with no header, columns or quoting."""
    if detect_file_format(path, encoding) not in (None, file_formats.TSV, file_formats.CSV):
        return False
    return _read_side(path, encoding, direction, side_index, None).texts == read_lines(path, encoding)


def read_test_pairs(
    paths: Sequence[Path], encodings: Sequence[str], direction: Direction, columns: Sequence[str]
) -> list[tuple[int, str, str]]:
    """Return the source's line or row number, the source and the reference of each pair.

    Args:
        paths: The source file and the reference file, which may be the same.
        encodings: The encoding of each, or "" for the one that its format specifies.
        columns: The source column and the reference column, or empty to select them by name.

    Raises:
        UserError: A file is malformed, or the two sides differ in their IDs or number of sentences.
    """
    if paths[0].samefile(paths[1]) and not _has_row_per_language(paths[0], encodings[0]):
        return list(_iterate_bitext_pairs(paths[0], encodings[0], direction, columns))
    src, ref = (
        _read_side(path, encodings[index] or "utf-8", direction, index, columns[index] if columns else None)
        for index, path in enumerate(paths)
    )
    references = ref.texts
    if src.ids and ref.ids and not set(src.ids).isdisjoint(ref.ids):
        if unmatched_ids := set(src.ids).symmetric_difference(ref.ids):
            example_id = min(unmatched_ids)
            raise UserError(f"Only one of {paths[0]} and {paths[1]} has a sentence with id {example_id}.")
        reference_by_id = dict(zip(ref.ids, ref.texts, strict=True))
        references = [reference_by_id[sentence_id] for sentence_id in src.ids]
    if (src_count := count_content_lines(src.texts)) != (ref_count := count_content_lines(references)):
        raise UserError(
            f"{paths[1]} has {ref_count:,} sentences, but {paths[0]} has {src_count:,}. They must be aligned."
        )
    return list(islice(zip(src.line_numbers, src.texts, references, strict=False), src_count))


def select_language_rows(table: "pd.DataFrame", path: Path, language: str, region: str) -> "pd.DataFrame":
    """Return the rows of a monolingual table that declare `language`, or all if none declares a known one."""
    names = next((names for names in _LANGUAGE_COLUMNS if set(names) <= set(table)), None)
    if names is None:
        return table
    tags = ["_".join(cell.strip() for cell in cells).strip("_") for cells in table[list(names)].to_numpy()]
    if any(is_match := [rank_tag(tag, language, region) > 0 for tag in tags]):
        return table[[match or not tag for match, tag in zip(is_match, tags, strict=True)]]
    if known_tags := sorted(set(filter(get_tag_codes, tags))):
        raise UserError(
            f"{path} has no sentence in {format_language(language, region)}. "
            f"Its {names[0]} column declares: {', '.join(known_tags[:30])}."
        )
    return table


def has_language_names(path: Path, encoding: str, direction: Direction, columns: Sequence[str]) -> bool:
    """Return whether a file with both sides identifies its languages, and so can serve several directions."""
    if _has_row_per_language(path, encoding):
        return True
    corpus = _build_corpus(path, encoding, columns)
    return trace_corpus(corpus, direction, full_scan=False).identifies_languages


def _build_corpus(path: Path, encoding: str, columns: Sequence[str]) -> Corpus:
    return Corpus(path.name, [path], CorpusSettings(columns=list(columns)), resolved_encodings=[encoding])


def _has_row_per_language(path: Path, encoding: str) -> bool:
    file_format = detect_file_format(path, encoding)
    return file_format in file_formats.RECORD_FORMATS and "iso_639_3" in read_table(path, [], encoding or ())


def _iterate_bitext_pairs(
    path: Path, encoding: str, direction: Direction, columns: Sequence[str]
) -> Iterator[tuple[int, str, str]]:
    try:
        for chunk in _build_corpus(path, encoding, columns).iterate_chunks(direction):
            block = chunk()
            block = block.select(block.drop_reasons != DropReason.LANGUAGE)
            if (is_malformed := block.drop_reasons == DropReason.MALFORMED).any():
                line_number = block.line_numbers[is_malformed][0]
                raise UserError(f"{path}, line {line_number}: the test set's row is malformed.")
            sources, references = block.src.to_strings(), block.tgt.to_strings()
            yield from zip(block.line_numbers.tolist(), sources, references, strict=True)
    except UserError as error:
        raise UserError(_adapt_corpus_message(str(error))) from None


def _adapt_corpus_message(message: str) -> str:
    """Return a corpus reader's message with the test set's option names, and without corpus-only hints."""
    corpus_hint = r",? (or add (header|declared_languages)=[^.]*|Select one with sheet=NAME\.)"
    message = re.sub(corpus_hint, "", message).replace("src= and tgt=", "test.src= and test.ref=")
    return re.sub(r"\bcolumns=", "test.columns=", message)


def _read_side(
    path: Path, encoding: str, direction: Direction, side_index: int, column: str | None
) -> _SideTexts:
    file_format = detect_file_format(path, encoding)
    if file_format is not None and file_format not in file_formats.TABLE_FORMATS:
        expected = "one language. For a file with both sides, set both test.src= and test.ref= to it"
        raise file_formats.build_format_error(str(path), file_format, expected)
    context = ReaderContext(path.name, str(path), direction, CorpusSettings())
    if file_format in file_formats.RECORD_FORMATS:
        table = read_table(path, [column] if column else [], encoding)
        if not (column := column or _find_text_column(list(table), context, side_index)):
            raise UserError(
                f"{path} has no field named text, or named for its language. It has: "
                f"{', '.join(list(table)[:30]) or 'nothing'}. "
                "Select fields with test.columns=[source,reference]."
            )
    else:
        rows = _read_header_candidates(path, file_format, encoding)
        candidates = filter(None, (_find_text_column(row, context, side_index) for row in rows))
        if not (column := column or next(candidates, None)):
            return _read_headerless_side(path, file_format, encoding)
        table = read_table(path, [column], encoding)
    table = select_language_rows(table, path, direction[side_index], direction.regions[side_index])
    ids = table["id"].str.strip().tolist() if "id" in table and column.lower() != "id" else None
    texts = table[column.lower()].str.replace(r"\r?\n", " ", regex=True).tolist()
    return _SideTexts(table.index.tolist(), texts, ids if ids and len(set(ids)) == len(ids) else None)


def _find_text_column(names: list[str], context: ReaderContext, side_index: int) -> str | None:
    if len(indices := find_side_columns(names, context, side_index)) == 1 and names[indices[0]] != "id":
        return names[indices[0]].strip()
    matches = (name for label in _FALLBACK_TEXT_COLUMNS for name in names if normalize_label(name) == label)
    return next(map(str.strip, matches), None)


def _read_header_candidates(path: Path, file_format: FileFormat | None, encoding: str) -> list[list[str]]:
    if file_format is file_formats.XLSX:
        with open_workbook(path) as sheets:
            return [cells for rows in sheets.values() for _, cells in islice(rows(), _HEADER_SEARCH_ROWS)]
    lines = [line for line in read_lines(path, encoding) if line.strip()] if file_format else []
    delimiters = DELIMITERS if file_format is file_formats.CSV else "\t"
    return [split_header_line(line, delimiters) for line in lines[:_HEADER_SEARCH_ROWS]]


def _read_headerless_side(path: Path, file_format: FileFormat | None, encoding: str) -> _SideTexts:
    if file_format is file_formats.XLSX:
        with open_workbook(path) as sheets:
            nonempty_sheets = [rows for iterate_rows in sheets.values() if (rows := list(iterate_rows()))]
        rows = nonempty_sheets[0] if nonempty_sheets else []
        if len(nonempty_sheets) > 1 or any(any(cells[:-1]) for _, cells in rows):
            raise UserError(
                f"{path} has several sheets or columns and no header. Name the sentence column text."
            )
        texts = [re.sub(r"\r?\n", " ", cells[-1]) for _, cells in rows]
        return _SideTexts([row_number for row_number, _ in rows], texts)
    lines = read_lines(path, encoding)
    texts = list(map(unquote_cell, lines)) if file_format is file_formats.CSV else lines
    return _SideTexts(list(range(1, len(texts) + 1)), texts)
