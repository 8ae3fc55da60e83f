"""Opening of a corpus's files, including zip archives, and dispatch to the reader of their format.

To add a corpus format, register a `FileFormat` in `text/file_formats.py`, write a reader that yields chunks,
as `po.py` does, and call it in `_read_format`. An `encoding` here is "" if the user has specified none.
"""

import re
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from io import BufferedReader
from pathlib import Path

from toxsieve.core.filesystem import get_format_suffix
from toxsieve.corpus.blocks import Chunk, ReaderContext, TableSource
from toxsieve.corpus.columns import build_column_error, find_text_columns, trace_name_selection
from toxsieve.corpus.readers.delimited import read_delimited, read_fast_align, read_parallel_text, read_xlsx
from toxsieve.corpus.readers.json_records import read_json_array, read_jsonl, read_wikipedia
from toxsieve.corpus.readers.tmx_xliff import read_tmx, read_xliff
from toxsieve.errors import UserError
from toxsieve.text import file_formats, streams
from toxsieve.text.encodings import resolve_auxiliary_encodings
from toxsieve.text.file_formats import FileFormat, detect_format
from toxsieve.text.languages import get_candidate_codes
from toxsieve.text.line_reader import LineReader
from toxsieve.text.streams import BUFFER_SIZE, decompress_stream, get_display_name, open_decompressed

_RANDOM_ACCESS_FORMATS = (file_formats.ZIP, file_formats.PARQUET, file_formats.XLSX)
_REVISION_1_FORMAT_NAMES = ("tsv", "csv", "jsonl", "tmx", "parquet", "zip", "wikipedia", "stopes")
_IGNORED_MEMBER = re.compile(
    r"(^|/)(readme|licen[cs]e|_|\.)[^/]*$|^__macosx/|/$|(\.xml|\.ids|thumbs\.db|desktop\.ini)$", re.IGNORECASE
)
"""The members of an archive that are not part of the corpus."""
_GENERIC_SUFFIXES = re.compile(r"(\.(txt|gz|xz|bz2|zst))+$", re.IGNORECASE)


def read_file_pair(
    context: ReaderContext, paths: list[Path], encodings: list[str], side_files: Mapping[str, Path]
) -> Iterator[Chunk]:
    """Yield the chunks of a source file and a target file, with the requested columns of `side_files`."""
    context.require_table("one of two text files")
    context.trace.column_names = list(side_files)
    side_files = {name: path for name, path in side_files.items() if name in context.column_request}
    paths = [*paths, *side_files.values()]
    encodings = [
        *encodings,
        *resolve_auxiliary_encodings(list(side_files.values()), context.settings.encoding),
    ]
    with ExitStack() as stack:
        readers = [
            LineReader(
                stack.enter_context(open_decompressed(path)), get_display_name(path), encoding or "utf-8"
            )
            for path, encoding in zip(paths, encodings, strict=True)
        ]
        yield from read_parallel_text(context, readers, list(side_files))


def read_bitext(context: ReaderContext, path: Path, encoding: str) -> Iterator[Chunk]:
    """Yield the chunks of a file with both sides, in the format of `format=` or otherwise a detected one."""
    with open_decompressed(path) as stream:
        seekable_path = path if streams.is_regular_file(path) else None
        file_format = file_formats.FORMAT_BY_NAME.get(context.settings.format or "") or detect_format(
            stream.peek(BUFFER_SIZE), context.file_name, encoding, seekable_path
        )
        if file_format in _RANDOM_ACCESS_FORMATS and seekable_path is None:
            description = f"{context.file_name} is {file_format.description}"
            raise UserError(f"{description}, which cannot be read from a pipe. Specify its path.")
        if file_format is not None and file_format not in file_formats.TABLE_FORMATS:
            context.require_table(file_format.description)
        elif context.keeps_rows:
            context.trace.table = TableSource(file_format or file_formats.TSV)
        if file_format is file_formats.ZIP:
            yield from _read_zip(context, path, encoding)
        else:
            yield from _read_format(context, stream, path, file_format, encoding)


def _read_format(
    context: ReaderContext, stream: BufferedReader, path: Path, file_format: FileFormat | None, encoding: str
) -> Iterator[Chunk]:
    """Call the reader of `file_format`. Readers that need pyarrow or Babel are imported on demand."""
    context.trace.is_revised |= file_format is not None and file_format.name not in _REVISION_1_FORMAT_NAMES
    match file_format:
        case file_formats.PARQUET | file_formats.ARROW:
            from toxsieve.corpus.readers.arrow import read_arrow

            return read_arrow(context, stream, path, file_format, encoding)
        case file_formats.PO:
            from toxsieve.corpus.readers.po import read_po

            return read_po(context, stream, encoding)
        case file_formats.XLSX:
            return read_xlsx(context, path)
        case file_formats.TMX:
            return read_tmx(context, stream, encoding)
        case file_formats.XLIFF:
            return read_xliff(context, stream, encoding)
        case file_formats.WIKIPEDIA:
            return read_wikipedia(context, stream, encoding or "utf-8")
        case file_formats.JSON_ARRAY:
            return read_json_array(context, stream, encoding or "utf-8")
    reader = LineReader(stream, context.file_name, encoding or "utf-8")
    if file_format is file_formats.JSONL:
        return read_jsonl(context, reader)
    if file_format is file_formats.FAST_ALIGN and context.settings.delimiter is None:
        return read_fast_align(context, reader)
    # format=tsv declares that quotation marks are text. The suffix .tsv does not.
    is_certain = file_format is file_formats.CSV or context.settings.format == "tsv"
    return read_delimited(context, reader, file_format if is_certain else None)


def _read_zip(context: ReaderContext, path: Path, encoding: str) -> Iterator[Chunk]:
    """Read two text files and optionally their scores, as OPUS publishes them, or one file of any format."""
    with ExitStack() as stack:
        try:
            archive = stack.enter_context(zipfile.ZipFile(path))
            members = _select_members(archive.namelist(), context)
            files = {f"{path}/{member}": stack.enter_context(archive.open(member)) for member in members}
        except (zipfile.BadZipFile, RuntimeError) as error:
            raise UserError(f"{path} is truncated, corrupt or encrypted: {error}") from None
        member_streams = {name: decompress_stream(file, name) for name, file in files.items()}
        if len(member_streams) > 1:
            context.trace.identifies_languages = True
            readers = [
                LineReader(stream, name, encoding or "utf-8") for name, stream in member_streams.items()
            ]
            yield from read_parallel_text(context, readers)
            return
        [(name, stream)] = member_streams.items()
        file_format = detect_format(stream.peek(BUFFER_SIZE), name, encoding)
        if file_format in _RANDOM_ACCESS_FORMATS:
            raise UserError(f"{path} contains {file_format.description}. Extract it first.")
        yield from _read_format(replace(context, file_name=name), stream, path, file_format, encoding)


def _select_members(names: list[str], context: ReaderContext) -> list[str]:
    members = [name for name in names if not _IGNORED_MEMBER.search(name.replace("\\", "/"))]
    if len(members) == 1 and not get_candidate_codes(get_format_suffix(members[0])):
        return members
    # The label of train.en, train.en.txt.gz or en.txt is en. Its case is kept to identify a region: fr_CA.
    labels = [re.split(r"[./\\]", _GENERIC_SUFFIXES.sub("", member))[-1] for member in members]
    labels = ["score" if label == "scores" else label for label in labels]
    if indices := find_text_columns(labels, context):
        trace_name_selection(labels, context)
        return [members[index] for index in indices]
    raise build_column_error(members, context, ", or extract it and specify its files")
