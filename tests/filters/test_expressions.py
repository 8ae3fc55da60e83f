import builtins
import math
import pickle
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from toxsieve.errors import UserError
from toxsieve.filters.expressions import Expression

COLUMNS = st.sampled_from(["a", "b"])
NUMBERS = st.recursive(
    COLUMNS | st.sampled_from(["0", "1", "0.5"]),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from("+-*"), inner)
        | st.builds("abs({})".format, inner)
        | st.builds("{}({}, {})".format, st.sampled_from(["min", "max"]), inner, inner)
    ),
    max_leaves=3,
)
CONDITIONS = st.recursive(
    st.builds("{} {} {}".format, COLUMNS, st.sampled_from(["==", "!=", "<", "<=", ">", ">="]), NUMBERS)
    | st.builds("isnan({})".format, COLUMNS),
    lambda inner: (
        st.builds("{} {} {}".format, inner, st.sampled_from(["and", "or"]), inner)
        | st.builds("not ({})".format, inner)
        | st.builds("({}) == ({})".format, inner, inner)
    ),
    max_leaves=5,
)
ROWS = [(a, b) for a in (None, -1, 0, 0.5, 2) for b in (None, 0, 1)]


@given(CONDITIONS)
def test_logic_equals_that_of_sqlite(text):
    with closing(sqlite3.connect(":memory:")) as database:
        database.create_function("isnan", 1, lambda value: value is None)
        query = f"select {text} from (select ? as a, ? as b)"
        expected = [database.execute(query, row).fetchone()[0] for row in ROWS]
    is_kept, is_unknown = Expression.parse(text).compute_truth(
        dict(zip("ab", np.array(ROWS, float).T, strict=True))
    )
    assert is_kept.tolist() == [value != 0 for value in expected]
    assert is_unknown.tolist() == [value is None for value in expected]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0 < a <= 2", [False, True, True]),
        ("(a > 0) + (a > 1) == 2", [False, False, True]),
        (" A  ==\n True", [False, True, False]),
        ("a", [False, True, True]),
        ("1 / a > 9 ** 9 ** 9 - 1 or -a == -2", [False, False, True]),
        ("max > 0 and max(a, max) == 2", [False, False, True]),
    ],
)
def test_python_semantics_apply_to_each_pair(text, expected):
    expression = pickle.loads(pickle.dumps(Expression.parse(text)))
    assert expression.evaluate({"a": np.arange(3), "max": np.ones(3)}).tolist() == expected


def test_evaluation_calls_neither_eval_nor_exec(monkeypatch):
    columns = {"a": np.array([0, 1, math.nan])}
    Expression.parse("a").evaluate(columns)  # an import calls exec
    with monkeypatch.context() as patch:
        patch.delattr(builtins, "eval")
        patch.delattr(builtins, "exec")
        is_kept = Expression.parse("not a > 0").evaluate(columns)
    assert is_kept.tolist() == [True, False, True]


def test_signature_ignores_spacing():
    assert Expression.parse("(a>1)or b").signature == Expression.parse("a > 1 or b").signature == "a > 1 or b"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is invalid"),
        ("a = 1", "is invalid"),
        ("a == 0 | b > 1", "use and, or and not"),
        ("meta.score > 1", "as meta_score"),
        ("open('x') > a", r"open\('x'\) is not supported"),
        ("a == 'news'", "'news' is not supported"),
        ("a in [1]", "not supported"),
        ("abs(a, a)", "not supported"),
        ("1 > 0", "reads no column"),
        ("a > 1" + "0" * 400, "would be rounded"),
        ("-" * 500 + "a", "nests more than"),
        ("a < (a < a < a) < a", "chained comparison"),
        ("a or " * 500 + "a", "The limit is 2,000"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_expression_is_rejected(text, message):
    with pytest.raises(UserError, match=f"^where.*{message}"):
        Expression.parse(text, "where")
