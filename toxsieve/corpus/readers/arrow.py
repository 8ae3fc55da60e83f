"""The reader of Parquet and Arrow IPC corpora, with flat, struct, list or map columns."""

import io
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from toxsieve.corpus.block_assembly import build_block
from toxsieve.corpus.blocks import Block, Chunk, ReaderContext
from toxsieve.corpus.column_values import Column, mark_as_text, select_values
from toxsieve.corpus.columns import LANGUAGE_ROLES, TEXT_ROLES, ColumnKey, assign_roles, find_text_columns
from toxsieve.corpus.readers.json_records import build_json_block, select_paths
from toxsieve.errors import UserError
from toxsieve.text.encodings import Utf8Guard
from toxsieve.text.file_formats import FileFormat
from toxsieve.text.lines import MAX_LINE_BYTES, Lines
from toxsieve.text.record_formats import convert_to_objects, has_list_index, open_batches
from toxsieve.text.streams import MARK_UNDECODABLE


def read_arrow(
    context: ReaderContext, stream: io.BufferedReader, path: Path, file_format: FileFormat, encoding: str
) -> Iterator[Chunk]:
    """Read Parquet or Arrow IPC. `encoding` applies only to binary columns, since strings must be UTF-8."""
    with open_batches(stream, path, context.file_name, file_format) as (schema, read_batches):
        schema = _flatten_structs(schema.empty_table()).schema
        has_list_path = any(map(has_list_index, set(context.settings.columns) - set(schema.names)))
        if has_list_path or not (text_indices := find_text_columns(schema.names, context)):
            yield from _read_as_objects(context, read_batches(None))
            return
        names = {
            role: schema.names[index]
            for role, index in assign_roles(schema.names, text_indices, context).items()
            if not (role in LANGUAGE_ROLES and pa.types.is_nested(schema.types[index]))
            and (not isinstance(role, str) or schema.names.count(schema.names[index]) == 1)
            and (not isinstance(role, str) or _has_text_form(role, schema.types[index], context))
        }
        guard, first_row_number = Utf8Guard(context.file_name, encoding), 1
        for batch in read_batches(list(dict.fromkeys(names.values()))):
            table = _flatten_structs(pa.Table.from_batches([batch]))
            columns = {
                role: _to_numbers(table[name])
                if role in context.column_request.numeric and _is_numeric(table[name].type)
                else convert_to_lines(_to_utf8(table[name], context, encoding, guard))
                for role, name in names.items()
            }
            for role, column in columns.items():
                if isinstance(role, str) and isinstance(column, Lines):
                    columns[role] = apply_declared_type(column, table[names[role]].type, role, context)
            yield from _split_batch(context, columns, first_row_number + np.arange(len(table)))
            first_row_number += len(table)
        guard.check_bytes(b"", is_final=True)


def apply_declared_type(cells: Lines, data_type: pa.DataType, name: str, context: ReaderContext) -> Lines:
    """Return the `cells` of the additional column `name`, marked if it has strings that are not parsed."""
    value_type = data_type.value_type if pa.types.is_dictionary(data_type) else data_type
    is_text = value_type in (pa.string(), pa.large_string(), pa.string_view())
    return mark_as_text(cells) if is_text and name not in context.column_request.numeric else cells


def _has_text_form(name: str, data_type: pa.DataType, context: ReaderContext) -> bool:
    """Return whether an additional column can be extracted. Raise UserError if not, and an arm names it."""
    if pa.types.is_dictionary(data_type):
        data_type = data_type.value_type
    is_opaque = isinstance(data_type, pa.BaseExtensionType) or "binary" in str(data_type)
    is_scalar = not (is_opaque or pa.types.is_nested(data_type) or pa.types.is_interval(data_type))
    if not is_scalar and name in context.column_request.names:
        raise UserError(f"{context.file_name}: the column {name} has the type {data_type}. Expected numbers.")
    return is_scalar


def _read_as_objects(context: ReaderContext, batches: Iterator[pa.RecordBatch]) -> Iterator[Chunk]:
    """Read list and map columns, which `_flatten_structs` does not expand."""
    selection, row_numbers = None, range(1)
    for objects in map(convert_to_objects, batches):
        selection = selection or select_paths(context, objects)
        row_numbers = range(row_numbers.stop, row_numbers.stop + len(objects))
        yield partial(build_json_block, context, selection, objects, row_numbers)


def _flatten_structs(table: pa.Table) -> pa.Table:
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def _is_numeric(data_type: pa.DataType) -> bool:
    return pa.types.is_floating(data_type) or pa.types.is_integer(data_type) or pa.types.is_boolean(data_type)


def _to_numbers(column: pa.ChunkedArray) -> np.ndarray:
    if column.type == pa.float32():  # through its shortest decimal, so that a stored 0.8 is not over 0.8
        column = column.cast(pa.string())
    return column.cast(pa.float64(), safe=False).to_numpy()


def _to_utf8(array: pa.ChunkedArray, context: ReaderContext, encoding: str, guard: Utf8Guard) -> pa.Array:
    column = array.combine_chunks()
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if column.type not in (pa.binary(), pa.large_binary(), pa.binary_view()):
        column = column.cast(pa.string())
        if not context.drops_bad_bytes:
            try:
                column.validate(full=True)
            except pa.ArrowInvalid:
                raise UserError(
                    f"{context.file_name} has a string that is not UTF-8, which its format forbids. "
                    "Export the file again, or add bad_bytes=drop to drop such pairs."
                ) from None
    elif encoding:
        values = [value or b"" for value in column.to_pylist()]
        guard.check_bytes(b"".join(values), is_final=False)
        texts = (value.decode(encoding, MARK_UNDECODABLE) for value in values)
        return pa.array([text.encode(errors="surrogatepass") for text in texts], pa.binary())
    return column


def convert_to_lines(column: pa.Array) -> Lines:
    """Append a line feed to each value. Arrow stores values contiguously, so its buffers are the result."""
    column = column.cast(pa.binary()).fill_null(b"")
    column = pc.replace_substring(pc.replace_substring(column, "\r\n", " "), "\n", " ")
    terminated = pc.binary_join_element_wise(column, b"", b"\n")
    _, offsets, data = terminated.buffers()
    ends = np.frombuffer(offsets, np.int32)[1 : len(terminated) + 1].astype(np.int64)
    return Lines(data[: ends[-1]].to_pybytes(), ends)


def _split_batch(
    context: ReaderContext, columns: Mapping[ColumnKey, Column], numbers: np.ndarray
) -> Iterator[Chunk]:
    """Split a batch, whose row `numbers` are given, into chunks with a bounded number of bytes."""
    text_columns = [
        lines for role, lines in columns.items() if role in TEXT_ROLES and isinstance(lines, Lines)
    ]
    for lines in text_columns:
        lines.check_lengths(context.file_name, numbers)
    chunk_indices = sum(lines.starts for lines in text_columns) // (2 * MAX_LINE_BYTES)
    for chunk_index in np.unique(chunk_indices):
        mask = chunk_indices == chunk_index
        chunk_columns = {role: select_values(column, mask) for role, column in columns.items()}
        yield partial(_parse_columns, context, chunk_columns, numbers[mask])


def _parse_columns(
    context: ReaderContext, columns: Mapping[ColumnKey, Column], row_numbers: np.ndarray
) -> Block:
    cells = {role: column.strip_cr_and_bom() for role, column in columns.items() if isinstance(column, Lines)}
    numbers = {str(name): column for name, column in columns.items() if name not in cells}
    return build_block(context, cells, row_numbers, {}, numbers=numbers)
