"""Parsing of the formats whose rows are objects: JSON Lines, JSON arrays, Parquet and Arrow IPC."""

import io
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import orjson

from toxsieve.errors import UserError
from toxsieve.text.csv_sniffing import Row
from toxsieve.text.encodings import build_decoding_error
from toxsieve.text.file_formats import JSON_ARRAY, JSONL, PARQUET, FileFormat
from toxsieve.text.line_reader import read_lines
from toxsieve.text.lines import MAX_LINE_BYTES, Lines
from toxsieve.text.streams import BUFFER_SIZE, UNDECODABLE_MARKER, UncompressedFile, open_decompressed

if TYPE_CHECKING:
    import pyarrow as pa

JsonObject = dict[str, object]
KeyPath = tuple[str, ...]
"""The keys and list indices that lead to a nested value, such as ("messages", "0", "content")."""
BatchReader = Callable[[list[str] | None], Iterator["pa.RecordBatch"]]
"""Yields batches that include the given columns, or all columns for None."""

LIST_INDEX = re.compile(r"-?\d{1,9}")
NON_SCALAR_TYPES = (list, dict, bytes)
_MAX_DEPTH = 4
_MAX_FIELD_COUNT = 1000
_MAX_ITEM_CHARACTERS = 4 * MAX_LINE_BYTES
_ARROW_BATCH_SIZE = 4096
_ITEM_SEPARATORS = re.compile(r"[\s,\ufeff]*")
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_LENIENT_DECODER = json.JSONDecoder(parse_constant=lambda _: None)
"""Reads NaN, which is not JSON but which Python writes for a missing value, as null."""


def has_list_index(column: str) -> bool:
    """Return whether the dotted path `column` has a list index, as `messages.0.content` does."""
    return any(LIST_INDEX.fullmatch(key) for key in column.split(".")[1:])


def iterate_key_paths(item: JsonObject, prefix: KeyPath = ()) -> Iterator[KeyPath]:
    """Yield the path of each value in `item` that is not an object. Lists are not entered."""
    for key, value in item.items():
        if isinstance(value, dict) and len(prefix) < _MAX_DEPTH:
            yield from iterate_key_paths(value, (*prefix, key))
        else:
            yield (*prefix, key)


def get_values(values: Sequence[object], key_path: KeyPath) -> Sequence[object]:
    """Return the value at `key_path` in each of `values`, or None where there is none."""
    for key in key_path:
        if LIST_INDEX.fullmatch(key):
            values = [_get_element(value, key) for value in values]
        else:
            values = [value.get(key) if isinstance(value, dict) else None for value in values]
    return values


def _get_element(container: object, key: str) -> object:
    if isinstance(container, list):
        return container[int(key)] if -len(container) <= int(key) < len(container) else None
    return container.get(key) if isinstance(container, dict) else None


def format_cells(values: Sequence[object]) -> list[str]:
    """Return `values` as strings, with "" for None."""
    return ["" if value is None else str(value) for value in values]


def parse_json_lines(
    lines: Lines, line_numbers: range, file_name: str, drops_bad_bytes: bool = False
) -> tuple[list[JsonObject], list[int]]:
    """Return an object for each line, empty for a blank one, and the indices of the undecodable lines.

    Raises:
        UserError: A line is not a JSON object, or is undecodable while `drops_bad_bytes` is false.
    """
    lines, invalid_indices = lines.strip_cr_and_bom().validate_utf8(file_name, line_numbers, drops_bad_bytes)
    objects, replaced_indices = [], set(invalid_indices)
    for index, line in enumerate(lines.data.split(b"\n")[:-1]):
        try:
            item = orjson.loads(line)
        except orjson.JSONDecodeError as error:
            item = {} if not line.strip() or index in replaced_indices else _parse_with_nan(line)
            if "surrogate" in error.msg and drops_bad_bytes:  # an escaped lone surrogate: half an emoji
                item = {}
                invalid_indices.append(index)
        if not isinstance(item, dict):
            raise UserError(
                f"{file_name}, line {line_numbers[index]}: not a valid JSON object. Expected JSON Lines, "
                "with one object on each line, or a JSON array of objects."
            )
        objects.append(item)
    return objects, invalid_indices


def _parse_with_nan(line: bytes) -> object:
    """Return the value of a `line` that contains NaN, or None if it has none or is otherwise invalid."""
    try:
        return _LENIENT_DECODER.decode(line.decode()) if b"NaN" in line else None
    except (ValueError, RecursionError):
        return None


def iterate_array_items[T](
    text_chunks: Iterator[str], file_name: str, item_types: tuple[type[T], ...]
) -> Iterator[tuple[int, T]]:
    """Parse a JSON array as a stream, and yield each item with the number of its first line.

    Arrays of objects may be concatenated. This does not use ijson, which reports no line numbers, rejects
    NaN, and silently replaces an escaped lone surrogate by other characters.

    Args:
        item_types: The accepted types. All items must have the same one.

    Raises:
        UserError: The text is not such an array, or an item exceeds 4 MB.
    """
    text, offset, line_number, is_inside_array = "", 0, 1, False
    expected_types: tuple[type, ...] = item_types
    while True:
        start = _ITEM_SEPARATORS.match(text, offset).end()  # type: ignore[union-attr]
        offset, line_number = start, line_number + text.count("\n", offset, start)
        if text.startswith("]" if is_inside_array else "[", offset):
            expected_types = (dict,) if is_inside_array else expected_types
            offset, is_inside_array = offset + 1, not is_inside_array
            continue
        try:
            item, end = _LENIENT_DECODER.raw_decode(text, offset)
        except (ValueError, RecursionError):
            if len(text) - offset < _MAX_ITEM_CHARACTERS and (chunk := next(text_chunks, "")):
                text, offset = text[offset:] + chunk, 0
                continue
            if offset == len(text) and not is_inside_array:
                return
            if text.startswith(UNDECODABLE_MARKER, offset):
                raise build_decoding_error(file_name, line_number) from None
            raise UserError(
                f"{file_name}, line {line_number}: truncated, over 4 MB, or invalid JSON."
            ) from None
        if not is_inside_array or type(item) not in expected_types:
            raise UserError(
                f"{file_name}, line {line_number}: unexpected JSON value {text[offset:end][:40]!r}. "
                'Expected an array of objects, such as [{"source": "...", "target": "..."}].'
            )
        expected_types = (type(item),)
        yield line_number, item
        offset, line_number = end, line_number + text.count("\n", offset, end)


@contextmanager
def open_batches(
    stream: io.BufferedReader, path: Path, file_name: str, file_format: FileFormat
) -> Iterator[tuple["pa.Schema", BatchReader]]:
    """Yield the schema and a reader of batches. Parquet is read from `path`, and Arrow IPC from `stream`."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        if file_format is PARQUET:
            with pq.ParquetFile(path, buffer_size=BUFFER_SIZE, pre_buffer=False) as file:
                read_batches = partial(file.iter_batches, _ARROW_BATCH_SIZE, use_threads=False)
                yield file.schema_arrow, lambda names: read_batches(columns=names)
            return
        options = pa.ipc.IpcReadOptions(use_threads=False)
        if stream.peek(BUFFER_SIZE).startswith(b"ARROW1"):  # the IPC file format has its index at the end
            is_mappable = isinstance(stream, UncompressedFile)
            source = pa.memory_map(str(path)) if is_mappable else pa.py_buffer(stream.read())
            reader = pa.ipc.open_file(source, options=options)
            batches = map(reader.get_batch, range(reader.num_record_batches))
        else:
            reader = batches = pa.ipc.open_stream(stream, options=options)
        slices = (
            batch.slice(start, _ARROW_BATCH_SIZE)
            for batch in batches
            for start in range(0, len(batch), _ARROW_BATCH_SIZE)
        )
        yield reader.schema, lambda _: slices
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise UserError(
            f"{file_name} cannot be read as {file_format.description} of text. It may be truncated ({error})."
        ) from None


def convert_to_objects(batch: "pa.RecordBatch") -> list[JsonObject]:
    return batch.to_pylist(maps_as_pydicts="lossy")


def read_record_rows(path: Path, file_format: FileFormat, encoding: str, columns: Sequence[str]) -> list[Row]:
    """Return the dotted field names as row 0, then a row for each record. A null is an empty cell.

    Args:
        columns: The caller's required columns. A list has no column unless one of these is a path into it.
    """
    records = {number: item for number, item in _iterate_objects(path, file_format, encoding) if item}
    objects = list(records.values())
    key_paths = dict.fromkeys(key_path for item in objects for key_path in iterate_key_paths(item))
    if len(key_paths) > _MAX_FIELD_COUNT:
        raise UserError(f"{path} has {len(key_paths):,} different fields. Expected one object per sentence.")
    key_paths |= dict.fromkeys(tuple(name.split(".")) for name in columns if has_list_index(name))
    cells_by_name = {}
    for key_path in key_paths:
        values = get_values(objects, key_path)
        if not any(isinstance(value, NON_SCALAR_TYPES) for value in values):
            cells_by_name[".".join(key_path)] = format_cells(values)
    row_cells = map(list, zip(*cells_by_name.values(), strict=True))
    rows = [(0, list(cells_by_name)), *zip(records, row_cells, strict=False)]
    for row_number, cells in rows:
        if match := _SURROGATE.search("".join(cells)):
            raise UserError(f"{path}, row {row_number}: {match[0]!a} is an unpaired surrogate. Remove it.")
    return rows


def _iterate_objects(path: Path, file_format: FileFormat, encoding: str) -> Iterator[tuple[int, JsonObject]]:
    if file_format is JSONL:
        lines = Lines.from_strings(read_lines(path, encoding))
        yield from enumerate(parse_json_lines(lines, range(1, len(lines) + 1), str(path))[0], 1)
    elif file_format is JSON_ARRAY:
        text = "\n".join(read_lines(path, encoding))
        # Items are numbered instead of lines, which a minified array lacks.
        for number, (_, item) in enumerate(iterate_array_items(iter([text]), str(path), (dict, str)), 1):
            yield number, item if isinstance(item, dict) else {"text": item}
    else:
        with open_decompressed(path) as file, open_batches(file, path, str(path), file_format) as (_, read):
            yield from enumerate((item for batch in read(None) for item in convert_to_objects(batch)), 1)
