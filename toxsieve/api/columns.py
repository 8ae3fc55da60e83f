"""The conversion of a caller's lists and pandas, NumPy or Arrow columns to Arrow arrays, with checks."""

import os
from collections.abc import Iterable, Mapping, Sized

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from toxsieve.errors import UserError
from toxsieve.validation.sampling import TextSample, get_sample_indices

_NON_COLUMN_TYPES = (str, bytes, os.PathLike, Mapping, set, frozenset, pd.DataFrame, pa.Table, pa.RecordBatch)
_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view(), pa.null())
_CONVERSION_ERRORS = (pa.ArrowException, TypeError, UnicodeError, OverflowError)


def convert_column(values: Iterable[object], name: str) -> pa.ChunkedArray:
    """Return `values`, the argument `name`, as an Arrow array. NaN and pandas' NA become null.

    Raises:
        UserError: `values` is not one column, or has values of several types.
    """
    if isinstance(values, _NON_COLUMN_TYPES) or not isinstance(values, Iterable):
        raise UserError(f"{name} has the type {type(values).__name__}. Expected a list or a column.")
    if isinstance(values, pd.Series | pd.Index | np.ndarray | list | tuple):
        pass
    elif hasattr(values, "__arrow_c_stream__") or hasattr(values, "__arrow_c_array__"):
        values = values if isinstance(values, pa.Array) else pa.chunked_array(values)
    else:
        values = list(values)
    try:
        array = (
            values if isinstance(values, pa.Array | pa.ChunkedArray) else pa.array(values, from_pandas=True)
        )
    except _CONVERSION_ERRORS as error:
        _raise_for_first_non_text(values, name)
        raise UserError(f"{name} is not a column: {error}.") from None
    array = pa.chunked_array([array]) if isinstance(array, pa.Array) else array
    return array.cast(array.type.value_type) if pa.types.is_dictionary(array.type) else array


def convert_texts(values: Iterable[str], name: str) -> pa.ChunkedArray:
    """Like `convert_column`. Also raise UserError, with its index, for a value that is null or not text."""
    array = convert_column(values, name)
    if array.null_count:
        raise _build_null_error(values, name, pc.index(array.is_null(), True).as_py())
    if len(array) and array.type not in _TEXT_TYPES:
        _raise_for_first_non_text(values if isinstance(values, list) else array[:1].to_pylist(), name)
    return array if array.type in (pa.string(), pa.large_string()) else array.cast(pa.large_string())


def check_alignment(columns: Mapping[str, Sized], arguments: Mapping[str, object]) -> pd.Index:
    """Return the index of the first of `arguments` that is a pandas Series, or else positions.

    Raises:
        UserError: `columns`, the converted `arguments`, differ in length, or two Series in their index.
    """
    (first_name, first), *others = columns.items()
    for name, column in others:
        if len(column) != len(first):
            raise UserError(f"{first_name} has {len(first):,} items, but {name} has {len(column):,}.")
    indexes = [(name, value.index) for name, value in arguments.items() if isinstance(value, pd.Series)]
    for name, index in indexes[1:]:
        if not index.equals(indexes[0][1]):
            raise UserError(
                f"{indexes[0][0]} and {name} have different indexes. Align them, or pass .to_numpy() to "
                "pair them by position."
            )
    return indexes[0][1] if indexes else pd.RangeIndex(len(first))


def sample_texts(
    texts: pa.ChunkedArray, name: str, lang: str, size: int, source_lang: str | None = None
) -> TextSample:
    """Return up to `size` of `texts`, for validation. Arrays of equal length give aligned samples."""
    indices = get_sample_indices(len(texts), size).tolist()
    sampled = [texts[index].as_py() for index in indices]  # `take` would concatenate the chunks
    hints = "Pass the sentences themselves.", "Correct the direction or the input."
    return TextSample(name, lang, sampled, indices, source_lang, *hints, unit="item")


def _raise_for_first_non_text(values: Iterable[object], name: str) -> None:
    for index, value in enumerate(values):
        if pd.isna(value) is True:
            raise _build_null_error(values, name, index)
        if not isinstance(value, str):
            raise UserError(
                f"{name} has a value of type {type(value).__name__} at index {index}. Expected str."
            )
        try:
            value.encode()
        except UnicodeError:
            raise UserError(f"{name} has a lone surrogate, which is not text, at index {index}.") from None


def _build_null_error(values: object, name: str, index: int) -> UserError:
    has_label = isinstance(values, pd.Series) and not values.index.equals(pd.RangeIndex(len(values)))
    label = (
        f" (label {values.index.tolist()[index]!r})" if isinstance(values, pd.Series) and has_label else ""
    )
    return UserError(f"{name} has a null at index {index}{label}. Drop that row, or fill it with text.")
