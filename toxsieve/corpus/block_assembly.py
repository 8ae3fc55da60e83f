"""Assembly of blocks from the columns that a reader has extracted, oriented by their declared languages."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from functools import partial
from typing import NamedTuple

import numpy as np

from toxsieve.corpus import blocks
from toxsieve.corpus.blocks import Block, Chunk, DropReason, Origin, ReaderContext, RejectedRows
from toxsieve.corpus.column_values import Column, is_missing_value, parse_number
from toxsieve.corpus.columns import LANGUAGE_ROLES, TEXT_ROLES, ColumnKey, Role, orient_languages
from toxsieve.errors import UserError
from toxsieve.text.languages import Direction, get_tag_codes, rank_tag
from toxsieve.text.lines import MAX_LINE_BYTES, Lines

_OPPOSITE_ORIGINS = np.array([Origin.UNKNOWN, Origin.TGT, Origin.SRC, Origin.NEITHER], np.uint8)
_PAIR_SEPARATOR = re.compile(r"\s*(?:->|=>|[-_→>2/|,:]| to )\s*")
_UNDETERMINED_TAGS = ("und", "mul", "auto", "unk", "unknown", "nan")
_MAX_REPORTED_LABELS = 30


class Record(NamedTuple):
    """One pair from a reader that parses sequentially."""

    line_number: int
    values: Sequence[str]
    """One value for each role, the source and the target first."""
    is_malformed: bool = False
    row: bytes | None = None
    """The complete row with its line feed, if it will be written back."""


class _Orientation(IntEnum):
    """The relation of a row's declared languages to the direction."""

    FORWARD = 0
    REVERSE = 1
    OTHER_LANGUAGES = 2


def build_block(
    context: ReaderContext,
    columns: Mapping[ColumnKey, Lines],
    line_numbers: Sequence[int] | np.ndarray,
    rejected_rows: RejectedRows,
    rows: Lines | None = None,
    numbers: Mapping[str, Column] | None = None,
) -> Block:
    """Return the block of `columns`, with each pair oriented by its declared languages.

    Args:
        rows: The complete rows, as in `Block.rows`.
        numbers: The additional columns that need no parsing.
    """
    texts = [columns[role] for role in TEXT_ROLES if role in columns]
    direction, origin_labels = context.direction, columns.get(Role.ORIGIN)
    origins = None if origin_labels is None else _parse_origins(origin_labels, direction)
    label_columns = {role: columns[role] for role in LANGUAGE_ROLES if role in columns}
    if label_columns and (orientations := _get_orientations(context, label_columns)).any():
        context.trace.is_revised = True
        rejected_rows = {DropReason.LANGUAGE: orientations == _Orientation.OTHER_LANGUAGES, **rejected_rows}
        is_reversed = orientations == _Orientation.REVERSE
        texts[:2] = _swap_lines(texts[0], texts[1], is_reversed)
        if origin_labels is not None and origins is not None:
            reversed_origins = _parse_origins(origin_labels, Direction(direction.tgt, direction.src))
            origins = np.where(is_reversed, _OPPOSITE_ORIGINS[reversed_origins], origins)
    extra_columns: dict[str, Column] = {key: cells for key, cells in columns.items() if isinstance(key, str)}
    extra_columns |= numbers or {}
    return blocks.create_block(
        context, texts, line_numbers, rejected_rows, rows=rows, origins=origins, extra_columns=extra_columns
    )


def batch_records(
    context: ReaderContext, roles: list[ColumnKey], records: Iterable[Record]
) -> Iterator[Chunk]:
    """Group `records`, whose values have `roles`, into chunks of about 1 MB."""
    batch, size = [], 0
    for record in records:
        batch.append(record)
        size += len(record.values[0]) + len(record.values[1]) + 50
        if size > MAX_LINE_BYTES:
            yield _build_chunk(context, roles, batch)
            batch, size = [], 0
    if batch:
        yield _build_chunk(context, roles, batch)


def batch_translations(context: ReaderContext, records: Iterable[Record]) -> Iterator[Chunk]:
    """Group `records` of an original, its translation and the language tag of each into chunks."""
    if context.settings.columns:
        raise UserError(f"{context.file_name} declares its source and target, not columns. Remove columns=.")
    language_roles = orient_languages({Role.SRC_LANGUAGE: 0, Role.TGT_LANGUAGE: 1}, False, context)
    with_origins = (Record(number, (*values[:2], "src", *values[2:])) for number, values, *_ in records)
    return batch_records(context, [Role.SRC, Role.TGT, Role.ORIGIN, *language_roles], with_origins)


def require_declared_direction(context: ReaderContext, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """Yield `chunks`. Raise UserError, before the last one, if every pair declares other languages."""
    pending_chunk = None
    for chunk in chunks:
        if pending_chunk is not None:
            yield pending_chunk
        if not context.trace.has_language_labels or (chunk().drop_reasons == DropReason.KEPT).any():
            yield chunk
            yield from chunks
            return
        pending_chunk = chunk
    if context.trace.other_languages:
        raise UserError(
            f"{context.file_name} has no pair for direction={context.direction.format_with_regions()}. "
            f"It declares: {', '.join(sorted(context.trace.other_languages))}. Correct direction=, "
            "or add declared_languages=ignore if the file's labels are wrong."
        )
    if pending_chunk is not None:
        yield pending_chunk


def _build_chunk(context: ReaderContext, roles: list[ColumnKey], records: list[Record]) -> Chunk:
    line_numbers, rows, is_malformed, complete_rows = zip(*records, strict=True)
    columns = {
        role: Lines.from_strings(values).strip_cr_and_bom()
        for role, values in zip(roles, zip(*rows, strict=True), strict=False)
    }
    rejected_rows = {DropReason.MALFORMED: np.array(is_malformed)}
    copied_rows = None
    if records[0].row is not None:
        copied_rows = Lines(b"".join(complete_rows), np.cumsum(list(map(len, complete_rows))))
    return partial(build_block, context, columns, np.array(line_numbers), rejected_rows, copied_rows)


def _parse_origins(column: Lines, direction: Direction) -> np.ndarray:
    labels = column.to_strings(errors="replace")
    origin_by_label = {label: blocks.parse_origin(label, direction).value for label in set(labels)}
    return np.array([origin_by_label[label] for label in labels], np.uint8)


def _swap_lines(src: Lines, tgt: Lines, mask: np.ndarray) -> list[Lines]:
    """Return `src` and `tgt` with the lines in `mask` exchanged."""
    src_lines, tgt_lines = src.data.split(b"\n"), tgt.data.split(b"\n")
    for index in np.flatnonzero(mask).tolist():
        src_lines[index], tgt_lines[index] = tgt_lines[index], src_lines[index]
    return [Lines.from_bytes(b"\n".join(lines)) for lines in (src_lines, tgt_lines)]


def _get_orientations(context: ReaderContext, label_columns: Mapping[Role, Lines]) -> np.ndarray:
    """Return each row's `_Orientation`, given the columns that declare its languages."""
    rows = list(zip(*(lines.to_strings(errors="replace") for lines in label_columns.values()), strict=True))
    orientations, reported_labels = {}, context.trace.other_languages
    for row in dict.fromkeys(rows):
        labels = {role: label.strip() for role, label in zip(label_columns, row, strict=True)}
        orientations[row] = _get_orientation(labels, context.direction)
        if orientations[row] == _Orientation.OTHER_LANGUAGES and len(reported_labels) < _MAX_REPORTED_LABELS:
            reported_labels.add("-".join(label[:40] for label in labels.values() if label))
    return np.array([orientations[row] for row in rows], np.uint8)


def _get_orientation(labels: Mapping[Role, str], direction: Direction) -> _Orientation:
    def matches_side(tag: str, side_index: int) -> bool:
        if is_missing_value(tag) or tag.lower() in _UNDETERMINED_TAGS or parse_number(tag) is not None:
            return True  # the row declares no language
        return rank_tag(tag, direction[side_index], direction.regions[side_index]) > 0

    if (tag := labels.get(Role.EITHER_LANGUAGE)) is not None:
        is_other_language = get_tag_codes(tag) and not (matches_side(tag, 0) or matches_side(tag, 1))
        return _Orientation.OTHER_LANGUAGES if is_other_language else _Orientation.FORWARD
    if Role.LANGUAGE_PAIR in labels:
        src_tag, tgt_tag = _split_language_pair(labels[Role.LANGUAGE_PAIR])
    elif Role.REVERSED_LANGUAGE_PAIR in labels:
        tgt_tag, src_tag = _split_language_pair(labels[Role.REVERSED_LANGUAGE_PAIR])
    else:
        src_tag, tgt_tag = labels.get(Role.SRC_LANGUAGE, ""), labels.get(Role.TGT_LANGUAGE, "")
    if matches_side(src_tag, 0) and matches_side(tgt_tag, 1):
        return _Orientation.FORWARD
    if matches_side(src_tag, 1) and matches_side(tgt_tag, 0):
        return _Orientation.REVERSE
    return _Orientation.OTHER_LANGUAGES


def _split_language_pair(label: str) -> tuple[str, str]:
    """Return the two tags in `en-fr_CA` or `en2fr`, or two empty strings if `label` is no language pair."""
    label = label[:100]
    splits = [(label[: match.start()], label[match.end() :]) for match in _PAIR_SEPARATOR.finditer(label)]
    if re.fullmatch(r"[a-z]{4}", label):
        splits = [(label[:2], label[2:])]
    # In fr-CA-en the region is also a language code, and only the region is in upper case.
    splits.sort(key=lambda tags: (-sum(bool(get_tag_codes(tag)) for tag in tags), tags[1][:2].isupper()))
    return splits[0] if splits and any(map(get_tag_codes, splits[0])) else ("", "")
