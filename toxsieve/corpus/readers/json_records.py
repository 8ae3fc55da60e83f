"""Readers of JSON corpora: JSON Lines, JSON arrays and Wikipedia's translation dumps.

Values are selected by dotted path, such as Hugging Face's `translation.en` or a chat's `messages.0.content`.
"""

import io
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched, chain
from typing import Any

import numpy as np

from toxsieve.corpus.block_assembly import Record, batch_records, build_block
from toxsieve.corpus.blocks import Block, Chunk, DropReason, Origin, ReaderContext, parse_origin
from toxsieve.corpus.column_values import is_missing_value, mark_as_text
from toxsieve.corpus.columns import (
    TEXT_ROLES,
    ColumnKey,
    Role,
    assign_roles,
    build_column_error,
    find_text_columns,
)
from toxsieve.corpus.readers.delimited import read_cell_rows
from toxsieve.corpus.table_layout import HEAD_ROW_COUNT
from toxsieve.errors import UserError
from toxsieve.text import record_formats
from toxsieve.text.line_reader import LineChunk, LineReader
from toxsieve.text.lines import Lines
from toxsieve.text.record_formats import JsonObject, KeyPath, format_cells, get_values, parse_json_lines
from toxsieve.text.streams import iterate_decoded_text

_ARRAY_BATCH_SIZE = 1024
_SPEAKER_KEYS = ("role", "from")
_INSTRUCTION_SPEAKERS = ("system", "developer")


@dataclass(frozen=True)
class JsonSelection:
    """The values to extract from each object."""

    paths: dict[ColumnKey, KeyPath]
    speakers: tuple[str, ...] = ()
    """In chat format, the modal speakers of the selected messages. An object with others is malformed."""


def read_jsonl(context: ReaderContext, reader: LineReader) -> Iterator[Chunk]:
    selection = None
    for chunk, numbers in reader:
        if selection is None:
            objects, _ = parse_json_lines(chunk(), numbers, context.file_name, context.drops_bad_bytes)
            if not any(objects):
                continue
            selection = select_paths(context, objects)
        yield partial(_parse_jsonl, context, selection, chunk, numbers)


def _parse_jsonl(context: ReaderContext, selection: JsonSelection, chunk: LineChunk, numbers: range) -> Block:
    objects, undecodable = parse_json_lines(
        lines := chunk(), numbers, context.file_name, context.drops_bad_bytes
    )
    rows = lines.strip_cr_and_bom() if context.keeps_rows else None
    return build_json_block(context, selection, objects, numbers, undecodable, rows)


def read_json_array(context: ReaderContext, stream: io.BufferedReader, encoding: str) -> Iterator[Chunk]:
    """Read an array of objects, or an array of arrays as a table."""
    text_chunks = iterate_decoded_text(stream, context.file_name, encoding)
    items: Iterator[tuple[int, Any]] = record_formats.iterate_array_items(
        text_chunks, context.file_name, (dict, list)
    )
    if (first_item := next(items, None)) is None:
        return
    items = chain([first_item], items)
    if isinstance(first_item[1], list):
        context.require_table("a JSON array of arrays")
        yield from read_cell_rows(context, ((line_number, format_cells(row)) for line_number, row in items))
        return
    selection = None
    for batch in batched(items, _ARRAY_BATCH_SIZE):
        line_numbers, objects = zip(*batch, strict=True)
        selection = selection or select_paths(context, objects)
        rows = Lines.from_bytes(b"".join(map(_format_json_line, objects))) if context.keeps_rows else None
        yield partial(build_json_block, context, selection, objects, line_numbers, rows=rows)


def _format_json_line(item: JsonObject) -> bytes:
    """orjson would reject an integer of over 64 bits, and an unpaired surrogate, which stays escaped here."""
    return f"{json.dumps(item, ensure_ascii=False)}\n".encode(errors="backslashreplace")


def read_wikipedia(context: ReaderContext, stream: io.BufferedReader, encoding: str) -> Iterator[Chunk]:
    """Read a Content Translation dump, which is a JSON array of sections.

    A section's `source` is the original and its `target` the published translation. Its `mt` is ignored.
    """
    context.trace.identifies_languages = True
    records = _iterate_sections(context, iterate_decoded_text(stream, context.file_name, encoding))
    return batch_records(context, [Role.SRC, Role.TGT, Role.ORIGIN], records)


def _iterate_sections(context: ReaderContext, text_chunks: Iterator[str]) -> Iterator[Record]:
    """Yield the sections between the direction's two languages. Some dumps contain many directions."""
    other_directions, has_pair = set(), False
    for line_number, section in record_formats.iterate_array_items(text_chunks, context.file_name, (dict,)):
        languages = [str(section.get(key)) for key in ("sourceLanguage", "targetLanguage")]
        origin, translated_side = (parse_origin(language, context.direction) for language in languages)
        if {origin, translated_side} != {Origin.SRC, Origin.TGT}:
            other_directions.add("-".join(languages))
            continue
        texts = [_get_content(section.get(key)) for key in ("source", "target")]
        src, tgt = texts if origin == Origin.SRC else texts[::-1]
        has_pair = True
        yield Record(line_number, (src, tgt, origin.name))
    if not has_pair:
        raise build_column_error(sorted(other_directions), context)


def _get_content(side: object) -> str:
    return str(side.get("content") or "") if isinstance(side, dict) else ""


def select_paths(context: ReaderContext, objects: Sequence[JsonObject]) -> JsonSelection:
    """Return the paths to read, inferred from the first `objects` and `columns=`.

    Raises:
        UserError: The source and target cannot be identified, or one is a system prompt.
    """
    objects = objects[:HEAD_ROW_COUNT]
    paths = list(dict.fromkeys(path for item in objects for path in record_formats.iterate_key_paths(item)))
    names = [".".join(path) for path in paths]
    list_columns = [
        name for name in context.settings.columns if record_formats.has_list_index(name) and name not in names
    ]
    # The order in the file determines which list item a source-language field describes.
    list_columns.sort(
        key=lambda name: [int(key) for key in name.split(".") if record_formats.LIST_INDEX.fullmatch(key)]
    )
    list_paths = [tuple(name.split(".")) for name in list_columns]
    paths += list_paths
    text_indices = find_text_columns(names + list_columns, context)
    hint = _format_chat_hint(objects)
    has_absent_path = any(all(value is None for value in get_values(objects, path)) for path in list_paths)
    if not text_indices or has_absent_path:
        raise build_column_error(names, context, hint and f". For chat messages, use {hint}")
    indices = assign_roles(names + list_columns, text_indices, context)
    selected_paths = {role: paths[index] for role, index in indices.items()}
    if not list_paths:
        return JsonSelection(selected_paths)
    speaker_counts = Counter(speakers for speakers in _get_speakers(objects, selected_paths) if any(speakers))
    speakers = speaker_counts.most_common(1)[0][0] if speaker_counts else ()
    if not set(speakers).isdisjoint(_INSTRUCTION_SPEAKERS):
        advice = f" Use {hint}." if hint else ""
        raise UserError(f"{context.file_name}: columns= selects the system prompt, not a sentence.{advice}")
    return JsonSelection(selected_paths, speakers)


def build_json_block(
    context: ReaderContext,
    selection: JsonSelection,
    objects: Sequence[JsonObject],
    line_numbers: Sequence[int],
    undecodable_indices: Sequence[int] = (),
    rows: Lines | None = None,
) -> Block:
    """Return the block of the values that `selection` specifies in `objects`, whose text is `rows`."""
    columns, is_missing, is_malformed = {}, np.ones(len(objects), bool), np.zeros(len(objects), bool)
    for role, path in selection.paths.items():
        values = get_values(objects, path)
        is_nested = [isinstance(value, record_formats.NON_SCALAR_TYPES) for value in values]
        if role in TEXT_ROLES:
            is_missing &= [value is None for value in values]
            is_malformed |= is_nested
        elif role not in context.column_request.numeric:  # in a numeric column, a list is an error
            values = [None if nested else value for value, nested in zip(values, is_nested, strict=True)]
        columns[role] = Lines.from_strings(format_cells(values)).strip_cr_and_bom()
        is_unparsed = isinstance(role, str) and role not in context.column_request.numeric
        if is_unparsed and any(isinstance(value, str) and not is_missing_value(value) for value in values):
            columns[role] = mark_as_text(columns[role])
    if selection.speakers:
        is_missing |= [speakers != selection.speakers for speakers in _get_speakers(objects, selection.paths)]
    # An object that has only other keys is counted as malformed, not omitted like a blank row.
    is_malformed |= is_missing & np.array([bool(item) for item in objects])
    rejected = {DropReason.MALFORMED: is_malformed, DropReason.ENCODING: np.array(undecodable_indices, int)}
    return build_block(context, columns, line_numbers, rejected, rows)


def _get_speaker(message: object) -> str:
    if not isinstance(message, dict):
        return ""
    return next((str(message[key]).lower() for key in _SPEAKER_KEYS if message.get(key)), "")


def _get_speakers(
    objects: Sequence[JsonObject], paths: dict[ColumnKey, KeyPath]
) -> Iterator[tuple[str, ...]]:
    """Yield the speakers of the source message and the target message of each object."""
    messages = [get_values(objects, paths[role][:-1]) for role in (Role.SRC, Role.TGT)]
    return (tuple(map(_get_speaker, pair)) for pair in zip(*messages, strict=True))


def _format_chat_hint(objects: Sequence[JsonObject]) -> str:
    """Return the `columns=` that selects the last two messages of a chat, or "" for other objects."""
    for key, messages in next(filter(None, objects), {}).items():
        if isinstance(messages, list) and len(messages) > 1 and _get_speaker(messages[-1]):
            text_key = next((name for name in messages[-1] if name not in _SPEAKER_KEYS), "content")
            return f"columns=[{key}.-2.{text_key},{key}.-1.{text_key}]"
    return ""
