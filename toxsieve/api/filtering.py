"""`filter_pairs`: the arms of the `filter` command, on texts in memory."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from toxsieve.api.columns import check_alignment, convert_column, convert_texts, sample_texts
from toxsieve.api.settings import compose_memory_settings, convert_settings, list_file_versions
from toxsieve.commands.filter import Settings, build_cleaner, build_selector
from toxsieve.core.filesystem import get_data_directory
from toxsieve.corpus.blocks import Block, DropReason, ReaderContext, create_block, mark_dropped
from toxsieve.corpus.column_values import normalize_column_name
from toxsieve.corpus.readers.arrow import apply_declared_type, convert_to_lines
from toxsieve.corpus.settings import CorpusSettings
from toxsieve.detect.detector import DetectorLoader
from toxsieve.errors import UserError
from toxsieve.filters.arms import COUNT_COLUMNS, DEFAULT_ARMS
from toxsieve.filters.cleaning import Cleaner, HashSet64, get_cleaning_policy
from toxsieve.filters.selector import ArmSelector
from toxsieve.filters.toxicity import find_hits
from toxsieve.filters.user_functions import unload_edited_modules
from toxsieve.text.languages import Direction, parse_direction
from toxsieve.text.lines import Lines
from toxsieve.validation.sampling import SAMPLE_SIZE, DefectCategory, ValidationPolicy
from toxsieve.validation.validator import validate_parallel_text

_FILE_KEYS = {field.name for field in fields(CorpusSettings)} - {"encoding"}
_FILE_KEYS |= {"out", "output_format", "compress", "workers"}
_BLOCK_BYTES = 4 << 20
_MAX_BATCH_PAIRS = 10_000
"""A call with no more pairs may be one batch of a corpus. As in the command, the first is rejected only if
nearly all its pairs have a defect. Later ones are not validated, which would take ten times as long."""
_BATCH_SAMPLE_SIZE = 60


def filter_pairs(
    sources: Iterable[str],
    targets: Iterable[str],
    *,
    direction: str,
    arms: str | Sequence[str] = DEFAULT_ARMS,
    columns: Mapping[str, Iterable[object]] | pd.DataFrame | pa.Table | None = None,
    **settings: object,
) -> pd.DataFrame:
    """Count the listed entries of each pair, and decide whether each arm keeps it.

    Word lists and models are loaded once and reused by later calls with the same settings.

    Args:
        sources: A list, or a pandas, NumPy, Arrow or `datasets` column. A line break counts as a space.
        targets: Their translations, in the same order.
        direction: The source and target language, as in `en-fr`.
        arms: The names of built-in arms, or of those in `custom_arms`.
        columns: The other columns that the arms read, by name. It may be the complete table.
        **settings: Keys of `toxsieve filter`, such as `lists`, `allow`, `custom_arms` and `scorers`.

    Returns:
        A row for each pair: the counts `src_tox` and `tgt_tox`, the scorers' columns that the arms read, and
        for each arm whether it keeps the pair. It has the index of `sources` if that is a Series. No arm
        keeps a pair with a blank side.

    Raises:
        UserError: A text is null, the lengths differ, the texts are not in the languages of `direction`, or
            a setting is invalid.
    """
    unload_edited_modules()
    values = convert_settings({**settings, "direction": direction, "arms": arms})
    source_array, target_array = convert_texts(sources, "sources"), convert_texts(targets, "targets")
    # The working directory and the environment are in the key because they locate the word lists.
    key = (json.dumps(values), Path.cwd(), get_data_directory(None))
    pair_filter = _load_filter(key, tuple(list_file_versions(_compose_filter_settings(key))))
    arguments: dict[str, object] = {"sources": sources, "targets": targets}
    arrays, extra_arrays = {"sources": source_array, "targets": target_array}, {}
    for name, column in pair_filter.select_columns({} if columns is None else columns).items():
        label = f"columns[{name!r}]"
        arguments[label] = column
        arrays[label] = extra_arrays[name] = convert_column(column, label)
    index = check_alignment(arrays, arguments)
    result = pair_filter.filter_arrays(source_array, target_array, extra_arrays)
    return pd.DataFrame(result, index, copy=False)


@dataclass
class _PairFilter:
    settings: Settings
    direction: Direction
    selector: ArmSelector
    cleaner: Cleaner
    validated_count: int = 0
    """The number of pairs in the calls that have passed validation."""

    def select_columns(
        self, table: Mapping[str, Iterable[object]] | pd.DataFrame | pa.Table
    ) -> dict[str, Iterable[object]]:
        """Return the columns of `table` that are read, by normalized name. All must exist."""
        labels = getattr(table, "column_names", None) or list(table.keys())
        names = {normalize_column_name(str(label), index): label for index, label in enumerate(labels)}
        request = self.selector.column_request
        needs_scores = self.selector.needs_scores or self.settings.clean.min_score is not None
        required_names = request.names | ({"score"} if needs_scores else set())
        for name in sorted(required_names - names.keys()):
            raise UserError(f"There is no column {name}. Pass it as columns={{{name!r}: VALUES}}.")
        return {
            name: table[label] for name, label in names.items() if name in request or name in required_names
        }

    def filter_arrays(
        self, sources: pa.ChunkedArray, targets: pa.ChunkedArray, columns: Mapping[str, pa.ChunkedArray]
    ) -> dict[str, np.ndarray]:
        """Return the columns of `filter_pairs`' result."""
        if self.settings.validate and len(sources):
            self._validate_texts(sources, targets)
        counts = np.zeros((2, len(sources)), np.int64)
        masks = {arm.name: np.zeros(len(sources), bool) for arm in self.selector.arms}
        scored = {name: np.full(len(sources), np.nan) for name in sorted(self.selector.scored_names)}
        seen_pairs = HashSet64()
        for start, block in self._generate_blocks(sources, targets, columns):
            hits = find_hits(self.selector.detectors, block.src, block.tgt)
            cleaned = self.cleaner.clean_block(block)
            mark_dropped(cleaned.reasons, cleaned.find_duplicates(seen_pairs), DropReason.DUPLICATE)
            counts[:, block.line_numbers] = hits.counts
            selections = self.selector.select_pairs(block, cleaned.reasons, hits, start)
            for mask, selection in zip(masks.values(), selections, strict=True):
                mask[block.line_numbers] = selection.reasons == DropReason.KEPT
            for name, values in scored.items():
                values[block.line_numbers] = selections[0].columns[name]
        return dict(zip(COUNT_COLUMNS, counts, strict=True)) | scored | masks

    def _validate_texts(self, sources: pa.ChunkedArray, targets: pa.ChunkedArray) -> None:
        policy, size = get_cleaning_policy(self.cleaner.settings), SAMPLE_SIZE
        if len(sources) <= _MAX_BATCH_PAIRS:
            if self.validated_count >= _BATCH_SAMPLE_SIZE:
                return
            ignored = policy.ignored | policy.tolerated | DefectCategory.IGNORED_IN_FIRST_BLOCK
            policy, size = ValidationPolicy(~DefectCategory.NONE, ignored), _BATCH_SAMPLE_SIZE
        source = sample_texts(sources, "sources", self.direction.src, size)
        target = sample_texts(targets, "targets", self.direction.tgt, size)
        validate_parallel_text(source, target, "Exchange sources and targets", policy)
        self.validated_count += len(sources)

    def _generate_blocks(
        self, sources: pa.ChunkedArray, targets: pa.ChunkedArray, columns: Mapping[str, pa.ChunkedArray]
    ) -> Iterator[tuple[int, Block]]:
        """Yield each block with the index of its first pair. Its `line_numbers` are the pairs' indices."""
        request = self.selector.column_request
        context = ReaderContext("pairs", "columns", self.direction, self.settings, column_request=request)
        # A nested column has no cells, so it is omitted unless an arm names it.
        columns = {k: v for k, v in columns.items() if k in request.names or not pa.types.is_nested(v.type)}
        sizes = sum(pc.binary_length(side).to_numpy().astype(np.int64) + 1 for side in (sources, targets))
        starts = np.flatnonzero(np.diff(np.cumsum(sizes) // _BLOCK_BYTES, prepend=-1)).tolist()
        for start, end in pairwise([*starts, len(sources)]):
            cells = {name: _convert_cells(array[start:end], name) for name, array in columns.items()}
            texts = [_convert_cells(side[start:end], "texts") for side in (sources, targets)]
            if "score" in cells:
                texts.append(cells.pop("score"))
            cells = {k: apply_declared_type(v, columns[k].type, k, context) for k, v in cells.items()}
            names = ["sources", "targets", *["columns"] * len(columns)]
            block = create_block(context, texts, range(start, end), {}, file_names=names, extra_columns=cells)
            yield start, block


def _convert_cells(array: pa.ChunkedArray, name: str) -> Lines:
    try:
        return convert_to_lines(array.cast(pa.string()).combine_chunks()).strip_cr_and_bom()
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        raise UserError(f"columns[{name!r}] has the type {array.type}. Expected numbers or text.") from None


type _SettingsKey = tuple[str, Path, Path]


@lru_cache(maxsize=64)
def _compose_filter_settings(key: _SettingsKey) -> Settings:
    return cast("Settings", compose_memory_settings("filter", json.loads(key[0]), _FILE_KEYS))


@lru_cache(maxsize=64)
def _load_filter(key: _SettingsKey, file_versions: tuple[object, ...]) -> _PairFilter:
    """Load the word lists and models. `file_versions` is only a part of the cache key."""
    settings = _compose_filter_settings(key)
    if not settings.arms:
        raise UserError(f"arms is empty. Choose from: {', '.join(DEFAULT_ARMS)}.")
    loader = DetectorLoader(settings, settings.data)
    direction = parse_direction(settings.direction, loader.languages)
    selector = build_selector(settings, loader, direction)
    for name in set(settings.arms).intersection([*COUNT_COLUMNS, *selector.scored_names]):
        raise UserError(f"The arm {name} has the name of another column of the result. Rename it.")
    if selector.has_scorers:  # a model takes gigabytes, so only those of the latest settings are kept
        _load_filter.cache_clear()
    for detectors in (selector.detectors, *selector.own_detectors.values()):
        for detector in detectors:
            detector.enable_prefilter()
    return _PairFilter(settings, direction, selector, build_cleaner(settings, direction))
