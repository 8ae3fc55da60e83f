"""Selection, by name, of the columns that contain the source, the target, the score and their languages."""

import re
from collections.abc import Sequence
from enum import Enum, auto

from toxsieve.corpus.blocks import ReaderContext
from toxsieve.corpus.column_values import normalize_column_name
from toxsieve.errors import UserError
from toxsieve.text.languages import get_tag_codes, matches_language, normalize_label, rank_tag


class Role(Enum):
    """The content of a selected column."""

    SRC = auto()
    TGT = auto()
    SCORE = auto()
    ORIGIN = auto()
    SRC_LANGUAGE = auto()
    TGT_LANGUAGE = auto()
    LANGUAGE_PAIR = auto()
    REVERSED_LANGUAGE_PAIR = auto()
    """A language pair whose first language is that of the TGT column."""
    EITHER_LANGUAGE = auto()
    """The language of one side, such as the one that is not English."""


ColumnKey = Role | str
"""A role, or the name of an additional column that an arm reads."""
ColumnIndices = dict[ColumnKey, int]
"""The index of each selected column, SRC and TGT first."""
TEXT_ROLES = (Role.SRC, Role.TGT, Role.SCORE)
"""The roles of the items of `columns=`, in order."""
_LANGUAGE_COLUMN_NAMES = {
    Role.SRC_LANGUAGE: r"(src|source|from|input){language}|{language}(src|source|from|1)|sl",
    Role.TGT_LANGUAGE: r"(tgt|trg|target|to|output|translation){language}|{language}(tgt|trg|target|to|2)|tl",
    Role.LANGUAGE_PAIR: r"lp|(translation)?direction|({language})?pair",
    Role.EITHER_LANGUAGE: r"{language}",
}
LANGUAGE_ROLES = (*_LANGUAGE_COLUMN_NAMES, Role.REVERSED_LANGUAGE_PAIR)
_LANGUAGE_WORD = r"(lang|language|locale)(code|id|tag)?"
_SIDE_AFFIX = re.compile(r"^(src|source|tgt|trg|target|translation|text)[\W_]+|\W+$", re.IGNORECASE)
_METADATA_SUFFIX = re.compile(r"(?<!id)[-_](id|[a-z]{5,})$", re.IGNORECASE)
"""A suffix of a column name that is not a region or variant subtag, as in en_id or fr_score."""
_SIDE_NAMES = (
    re.compile(r"src|source|original|input|(text|sentence)(_?1)?"),
    re.compile(r"tgt|trg|target|translation|translated|output|(text|sentence)_?2"),
)
_TEXT_AFFIX = re.compile(r"^(text|sentence|translation)_(?=\D)|_?(text|sentence|segment|string)s?$")
_ORIGIN_NAME = re.compile(r"orig(inal)?_?(lang(uage)?|side)")
_SCORE_NAME = re.compile(r"(^|_)score$")


def find_text_columns(names: Sequence[str], context: ReaderContext) -> list[int] | None:
    """Return the indices in `names` of the source, the target and any score, or None if they are unclear."""
    if requested := context.settings.columns:
        indices = [index for column in requested if (index := _find_column(column, names)) is not None]
        return indices if len(set(indices)) == len(requested) else None
    src_indices, tgt_indices = (find_side_columns(names, context, side_index) for side_index in (0, 1))
    if len(src_indices) != 1 or len(tgt_indices) != 1 or src_indices == tgt_indices:
        return None
    return [*src_indices, *tgt_indices, *_find_score_columns(names)[:1]]


def is_header_row(context: ReaderContext, cells: Sequence[str]) -> bool:
    """Return whether the row `cells` identifies the text columns by name."""
    return not has_numbered_columns(context) and bool(find_text_columns(cells, context))


def assign_roles(names: Sequence[str], text_indices: Sequence[int], context: ReaderContext) -> ColumnIndices:
    """Return `text_indices` (source, target and optionally score), and the other columns to extract."""
    return _assign_standard_roles(names, text_indices, context) | _find_requested(
        names, text_indices, context
    )


def _find_requested(
    names: Sequence[str], text_indices: Sequence[int], context: ReaderContext
) -> ColumnIndices:
    """Return the columns of `context.column_request`, and record all available ones in the trace."""
    indices: dict[str, int] = {}
    for index in (index for index in range(len(names)) if index not in text_indices[:2]):
        name = normalize_column_name(names[index], index)
        if name in indices and name in context.column_request.names:
            raise UserError(f"{context.file_name} has several columns named {name}. Rename one of them.")
        indices[normalize_column_name("", index) if name in indices else name] = index
    context.trace.column_names = list(indices)
    return {name: index for name, index in indices.items() if name in context.column_request}


def _assign_standard_roles(
    names: Sequence[str], text_indices: Sequence[int], context: ReaderContext
) -> ColumnIndices:
    """Return `text_indices` with the origin and language columns."""
    indices: ColumnIndices = dict(zip(TEXT_ROLES, text_indices, strict=False))
    trace_name_selection(names, context)
    check_single_score([names[index] for index in _find_score_columns(names)], context)
    if (origin_index := _find_origin_column(names, context)) is not None:
        indices[Role.ORIGIN] = origin_index
    if all(_is_language_name(names[index], context) for index in text_indices[:2]):
        context.trace.identifies_languages = True
        return indices
    language_indices: ColumnIndices = {}
    for role, template in _LANGUAGE_COLUMN_NAMES.items():
        pattern = re.compile(template.format(language=_LANGUAGE_WORD))
        for index, name in enumerate(names):
            if index not in indices.values() and pattern.fullmatch(normalize_label(name).replace("_", "")):
                language_indices.setdefault(role, index)
    is_reversed = _is_reversed([_get_label(names[index]) for index in text_indices[:2]], text_indices)
    return indices | orient_languages(language_indices, is_reversed, context)


def orient_languages(indices: ColumnIndices, is_reversed: bool, context: ReaderContext) -> ColumnIndices:
    """Return the most specific language columns in `indices`, or none with `declared_languages=ignore`.

    Args:
        is_reversed: Whether `columns=` selects the file's target as the source.
    """
    if not indices or context.settings.declared_languages == "ignore":
        return {}
    trace = context.trace
    trace.has_language_labels = trace.identifies_languages = trace.needs_full_scan = True
    side_roles = (Role.SRC_LANGUAGE, Role.TGT_LANGUAGE)
    new_roles = side_roles[::-1] if is_reversed else side_roles
    by_side: ColumnIndices = {
        new: indices[old] for old, new in zip(side_roles, new_roles, strict=True) if old in indices
    }
    if len(by_side) < 2 and Role.LANGUAGE_PAIR in indices:
        pair_role = Role.REVERSED_LANGUAGE_PAIR if is_reversed else Role.LANGUAGE_PAIR
        return {pair_role: indices[Role.LANGUAGE_PAIR]}
    return by_side or indices


def check_single_score(candidates: Sequence[str], context: ReaderContext) -> None:
    """Raise UserError if a score threshold could apply to several of the `candidates` columns."""
    if len(candidates) > 1 and context.uses_scores and not context.settings.columns:
        raise UserError(
            f"{context.file_name} has several columns that can be the score: {', '.join(candidates)}. "
            "Select one with columns=[source,target,score]."
        )


def build_column_error(names: Sequence[str], context: ReaderContext, hint: str = "") -> UserError:
    """Return the error for a file whose `names` do not identify both sides. `hint` extends the advice."""
    expected = " and ".join(context.settings.columns) or context.direction.format_with_regions()
    available = ", ".join(name[:40] for name in names[:30]) or "nothing"
    return UserError(
        f"{context.file_name}: cannot identify the columns for {expected}. It has: {available}. "
        f"Check the direction, or select them with columns=[source,target]{hint}."
    )


def has_numbered_columns(context: ReaderContext) -> bool:
    """Return whether `columns=` is set and contains only numbers, so that it needs no header."""
    return bool(context.settings.columns) and all(column.isdecimal() for column in context.settings.columns)


def is_side_name(name: str, context: ReaderContext) -> bool:
    """Return whether `name` is a column name for either side, in any region."""
    return any(_find_candidates([name], context, side_index) for side_index in (0, 1))


def find_side_columns(names: Sequence[str], context: ReaderContext, side_index: int) -> list[int]:
    """Return the indices of the `names` that denote a side's language and region, or otherwise the side.

    Args:
        side_index: 0 for the source, 1 for the target.
    """
    language, region = context.direction[side_index], context.direction.regions[side_index]
    candidates = _find_candidates(names, context, side_index)
    tags = {index: _get_tag(names[index]) for index in candidates}
    if not all(rank_tag(tag, language, "") for tag in tags.values()):
        return candidates
    ranks = {index: rank_tag(tag, language, region) for index, tag in tags.items()}
    return [index for index, rank in ranks.items() if rank == max(ranks.values()) > 0]


def trace_name_selection(names: Sequence[str], context: ReaderContext) -> None:
    """Mark the corpus as revised if reader revision 1 did not interpret the header `names` in this way."""
    by_name = [_find_by_name(names, context, side_index) for side_index in (0, 1)]
    if not context.settings.columns:
        columns = find_text_columns(names, context)
        context.trace.is_revised |= columns is not None and by_name != [columns[:1], columns[1:2]]
    elif has_numbered_columns(context) and context.settings.header is None:
        side_count = sum(any(_find_by_name([name], context, index) for index in (0, 1)) for name in names)
        context.trace.is_revised |= side_count < 2 <= sum(is_side_name(name, context) for name in names)


def _find_column(column: str, names: Sequence[str]) -> int | None:
    """Return the index in `names` of an item of `columns=`, which is a name or a number from 1."""
    if column.isdecimal():
        return int(column) - 1 if int(column) <= len(names) else None
    for normalize in (str, normalize_label, _get_leaf_name):
        if indices := [index for index, name in enumerate(names) if normalize(name) == normalize(column)]:
            return indices[0]
    return None


def _find_origin_column(names: Sequence[str], context: ReaderContext) -> int | None:
    if not (requested := context.settings.origin_column):
        leaf_names = map(_get_leaf_name, names)
        return next((index for index, name in enumerate(leaf_names) if _ORIGIN_NAME.fullmatch(name)), None)
    if (index := _find_column(requested, names)) is None:
        available = ", ".join(name[:40] for name in names[:30] if name) or f"{len(names)} unnamed columns"
        raise UserError(f"{context.file_name} has no origin_column={requested}. It has: {available}.")
    return index


def _find_candidates(names: Sequence[str], context: ReaderContext, side_index: int) -> list[int]:
    # Tags come last, because fr_mt and fr_pe are valid tags that can name MT output next to `target`.
    return _find_by_name(names, context, side_index) or [
        index
        for index, tag in enumerate(map(_get_tag, names))
        if rank_tag(tag, context.direction[side_index], "") and not _METADATA_SUFFIX.search(tag)
    ]


def _find_by_name(names: Sequence[str], context: ReaderContext, side_index: int) -> list[int]:
    language, labels = context.direction[side_index], [_get_label(name) for name in names]
    by_language = [
        index
        for index, name in enumerate(names)
        if any(matches_language(tag, language) for tag in (labels[index], name.rpartition(".")[2].strip()))
    ]
    by_side = [index for index, label in enumerate(labels) if _SIDE_NAMES[side_index].fullmatch(label)]
    # `id` and `no` are row numbers more often than Indonesian and Norwegian.
    unambiguous = [index for index in by_language if labels[index] not in ("id", "no")]
    return unambiguous or by_side or by_language


def _find_score_columns(names: Sequence[str]) -> list[int]:
    return [index for index, name in enumerate(names) if _SCORE_NAME.search(normalize_label(name))]


def _is_reversed(labels: Sequence[str], text_indices: Sequence[int]) -> bool:
    """Return whether the selected source is the file's target, by the labels or otherwise by their order."""
    for is_reversed, (src_names, tgt_names) in ((False, _SIDE_NAMES), (True, _SIDE_NAMES[::-1])):
        if src_names.fullmatch(labels[0]) or tgt_names.fullmatch(labels[1]):
            return is_reversed
    return text_indices[0] > text_indices[1]


def _is_language_name(name: str, context: ReaderContext) -> bool:
    tag = _get_tag(name)
    return bool(get_tag_codes(tag)) or any(rank_tag(tag, language, "") for language in context.direction)


def _get_tag(name: str) -> str:
    """Return the language tag in a column name such as `pt_br_text` or `Target (pt-BR)`."""
    tag = name.rpartition(".")[2].strip()
    if get_tag_codes(label := _get_label(name)) and label != normalize_label(tag):
        tag = label
    return _SIDE_AFFIX.sub("", tag)


def _get_label(name: str) -> str:
    """Return the normalized `name` without a generic affix: `en` for `text_en` or `EN sentence`."""
    return _TEXT_AFFIX.sub("", _get_leaf_name(name)) or _get_leaf_name(name)


def _get_leaf_name(name: str) -> str:
    """Return the normalized last key of a dotted path: `en` for `translation.en`."""
    return normalize_label(name.rpartition(".")[2])
