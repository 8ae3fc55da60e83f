"""Evaluation of an expression's syntax tree on arrays, by simpleeval, in three-valued logic.

numexpr and pandas are not used, because both pass the expression to `eval`. A value is a float array, or a
Boolean array if it is a truth value that is known for every pair. NaN is an unknown number or truth value.
"""

import ast
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from simpleeval import SimpleEval

type _Value = np.ndarray | float


def _find_unknown(value: _Value) -> np.ndarray:
    return np.isnan(value) if np.result_type(value).kind == "f" else np.zeros((), bool)


def _mark_unknown(truth: np.ndarray, is_unknown: np.ndarray) -> np.ndarray:
    return np.where(is_unknown, np.nan, truth) if is_unknown.any() else truth


def _is_not_false(value: _Value) -> np.ndarray:
    return np.asarray(value, bool)  # NaN converts to True


def _compare(comparison: np.ufunc, left: _Value, right: _Value) -> np.ndarray:
    return _mark_unknown(comparison(left, right), _find_unknown(left) | _find_unknown(right))


def _apply_not(value: _Value) -> np.ndarray:
    return _mark_unknown(~_is_not_false(value), _find_unknown(value))


def _apply_and(left: _Value, right: _Value) -> np.ndarray:
    truth = _is_not_false(left) & _is_not_false(right)
    return _mark_unknown(truth, truth & (_find_unknown(left) | _find_unknown(right)))


def _apply_or(left: _Value, right: _Value) -> np.ndarray:
    return _apply_not(_apply_and(_apply_not(left), _apply_not(right)))


def _use_floats(function: np.ufunc) -> Callable[..., np.ndarray]:
    """Return `function` on float64, so that True + True is 2 and no integer overflows."""
    return partial(function, dtype=np.float64)


_OPERATORS = {
    ast.Eq: partial(_compare, np.equal),
    ast.NotEq: partial(_compare, np.not_equal),
    ast.Lt: partial(_compare, np.less),
    ast.LtE: partial(_compare, np.less_equal),
    ast.Gt: partial(_compare, np.greater),
    ast.GtE: partial(_compare, np.greater_equal),
    ast.Not: _apply_not,
    ast.BitAnd: _apply_and,
    ast.BitOr: _apply_or,
    ast.UAdd: _use_floats(np.positive),
    ast.USub: _use_floats(np.negative),
    ast.Add: _use_floats(np.add),
    ast.Sub: _use_floats(np.subtract),
    ast.Mult: _use_floats(np.multiply),
    ast.Div: _use_floats(np.divide),
    ast.Pow: _use_floats(np.power),
}
_FUNCTIONS = {"abs": _use_floats(np.absolute), "isnan": np.isnan, "min": np.minimum, "max": np.maximum}


def evaluate_tree(
    text: str, tree: ast.expr, columns: Mapping[str, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the two masks of `Expression.compute_truth`. `text` is the source of `tree`."""
    with np.errstate(all="ignore"):  # as in IEEE 754, 1/0 is infinite and 0/0 is NaN
        value = SimpleEval(_OPERATORS, _FUNCTIONS, columns).eval(text, previously_parsed=tree)
    return _is_not_false(value), np.broadcast_to(_find_unknown(value), value.shape)
