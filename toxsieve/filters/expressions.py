"""The syntax of `keep=` and `where=` expressions.

`--help` imports this module, so it must not import numpy.
"""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import TYPE_CHECKING, Self

from toxsieve.errors import UserError

if TYPE_CHECKING:
    import numpy as np

MAX_EXPRESSION_LENGTH = 2000
_MAX_DEPTH = 100
_ARGUMENT_COUNTS = {"abs": 1, "isnan": 1, "min": 2, "max": 2}
_ARITHMETIC_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow)
_COMPARISON_OPERATORS = (ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_SYNTAX_HINT = (
    "Expected column names, numbers, comparisons, and, or, not, + - * / **, abs(x), isnan(x), min(x, y) and "
    "max(x, y)."
)


@dataclass(frozen=True)
class Expression:
    """A condition on the numeric columns of a pair, in Python's syntax."""

    text: str
    """The source, with normalized spacing."""
    columns: frozenset[str]
    """The names that it reads, in lower case."""
    tree: ast.expr = field(compare=False, repr=False)
    """The syntax tree, in which `and` and `or` are the element-wise `&` and `|`."""

    @classmethod
    def parse(cls, text: str, key: str = "keep") -> Self:
        """Return the expression in `text`, which is the value of the setting `key`.

        Raises:
            UserError: `text` is too long, has invalid or unsupported syntax, or reads no column.
        """
        if len(text) > MAX_EXPRESSION_LENGTH:
            raise UserError(f"{key} has {len(text):,} characters. The limit is {MAX_EXPRESSION_LENGTH:,}.")
        columns: set[str] = set()
        try:
            source = ast.parse(" ".join(text.split()), mode="eval").body
            tree = _vectorize_node(source, columns, depth=0)
        except (SyntaxError, ValueError) as error:
            cause = error.msg if isinstance(error, SyntaxError) else error
            raise UserError(f"{key}={text!r} is invalid: {cause}. {_SYNTAX_HINT}") from None
        if not columns:
            raise UserError(f"{key}={text!r} reads no column, such as src_tox or tgt_tox.")
        return cls(ast.unparse(source), frozenset(columns), tree)

    @property
    def signature(self) -> str:
        """What represents the expression in cache keys."""
        return self.text

    def compute_truth(self, columns: Mapping[str, "np.ndarray"]) -> tuple["np.ndarray", "np.ndarray"]:
        """Return a mask of the pairs for which it is not false, and a mask of those for which it is unknown.

        It is unknown if the result depends on a NaN, as with NULL in SQL.
        """
        from toxsieve.filters.expression_evaluation import evaluate_tree

        return evaluate_tree(self.text, self.tree, {name: columns[name] for name in self.columns})

    def evaluate(self, columns: Mapping[str, "np.ndarray"]) -> "np.ndarray":
        """Return a mask of the pairs for which the expression is true or unknown."""
        return self.compute_truth(columns)[0]


def _vectorize_node(node: ast.expr, columns: set[str], depth: int) -> ast.expr:
    """Return a copy of `node` without short-circuit operators, and add the names that it reads to `columns`.

    Raises:
        ValueError: `node` has unsupported syntax, or is nested too deeply.
    """
    if depth > _MAX_DEPTH:
        raise ValueError(f"it nests more than {_MAX_DEPTH} operations")

    def vectorize(child: ast.expr, sibling_count: int = 1) -> ast.expr:
        return _vectorize_node(child, columns, depth + sibling_count)

    def join_operands(operands: list[ast.expr], operator: ast.operator) -> ast.expr:
        return reduce(lambda left, right: ast.BinOp(left, operator, right), operands)

    match node:
        case ast.Name(name):
            columns.add(name.lower())
            return ast.Name(name.lower())
        case ast.Constant(int(value)) if value >= 2**53:
            raise ValueError("an integer of 2**53 or more would be rounded, so compare it in a function")
        case ast.Constant(int(value) | float(value)):
            return ast.Constant(float(value))
        case ast.BoolOp(boolean_operator, values):
            operands = [vectorize(value, len(values)) for value in values]
            return join_operands(
                operands, ast.BitOr() if isinstance(boolean_operator, ast.Or) else ast.BitAnd()
            )
        case ast.Compare(left, comparisons, rest) if all(
            isinstance(item, _COMPARISON_OPERATORS) for item in comparisons
        ):
            if len(rest) > 1 and any(
                isinstance(n, ast.Compare) for item in rest[:-1] for n in ast.walk(item)
            ):
                raise ValueError(
                    "a chained comparison contains another comparison"
                )  # exponential to evaluate
            operands = [vectorize(operand, len(rest)) for operand in (left, *rest)]
            triples = zip(operands, comparisons, operands[1:], strict=False)
            return join_operands([ast.Compare(a, [item], [b]) for a, item, b in triples], ast.BitAnd())
        case ast.UnaryOp(ast.Not() | ast.USub() | ast.UAdd() as unary_operator, operand):
            return ast.UnaryOp(unary_operator, vectorize(operand))
        case ast.BinOp(left, operator, right) if isinstance(operator, _ARITHMETIC_OPERATORS):
            return ast.BinOp(vectorize(left), operator, vectorize(right))
        case ast.Call(ast.Name(name), arguments, []) if _ARGUMENT_COUNTS.get(name) == len(arguments):
            return ast.Call(ast.Name(name), list(map(vectorize, arguments)), [])
        case ast.BinOp(_, ast.BitAnd() | ast.BitOr()) | ast.UnaryOp(ast.Invert()):
            raise ValueError("use and, or and not instead of &, | and ~")
        case ast.Attribute():
            raise ValueError(
                f"write a nested column with underscores, as {ast.unparse(node).replace('.', '_')}"
            )
    raise ValueError(f"{ast.unparse(node)} is not supported")
