"""The call of an arm's function: the DataFrame that it receives, and the mask that it returns."""

from collections.abc import Callable, Mapping

import numpy as np

from toxsieve.corpus.column_values import Column, infer_values
from toxsieve.errors import UserError
from toxsieve.filters.arms import COUNT_COLUMNS, get_function_name
from toxsieve.filters.user_functions import restore_row_order
from toxsieve.text.lines import Lines


def apply_function(
    function: Callable[..., object],
    texts: tuple[Lines, Lines],
    columns: Mapping[str, Column],
    mask: np.ndarray,
) -> np.ndarray:
    """Call `function` on the pairs that `mask` selects, and return a mask of those that it keeps.

    Raises:
        UserError: `function` does not return one Boolean for each row.
    """
    if not (row_count := int(np.count_nonzero(mask))):
        return mask
    import pandas as pd

    values: dict[str, object] = {"src": texts[0].select(mask).to_strings()}
    values["tgt"] = texts[1].select(mask).to_strings()
    for name in (*COUNT_COLUMNS, *columns):
        if name not in values:
            values[name] = _convert_column(columns[name], mask)
    result = restore_row_order(function(pd.DataFrame(values)), row_count)
    decisions = np.asarray(result, dtype=object if isinstance(result, list | tuple) else None)
    kind = pd.api.types.infer_dtype(decisions.ravel(), skipna=False)
    if decisions.shape != (row_count,) or kind != "boolean":
        description = f" of {kind} values with shape {decisions.shape}" if decisions.ndim else ""
        raise UserError(
            f"The function {get_function_name(function)} returned {type(result).__name__}{description}. "
            f"Expected a mask: True or False for each of the {row_count:,} rows."
        )
    is_kept = mask.copy()
    is_kept[mask] = decisions
    return is_kept


def _convert_column(column: Column, mask: np.ndarray) -> np.ndarray | list[str]:
    """Return the values that `mask` selects."""
    values = column[mask] if isinstance(column, np.ndarray) else infer_values(column.select(mask))
    if isinstance(values, np.ndarray) and values.dtype != object and np.isnan(values).all():
        # Without a value the type is unknown. A column of None supports both `.str` and comparisons.
        return np.full(len(values), None)
    return values
