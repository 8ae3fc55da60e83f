"""The translation of command-line arguments into overrides that Hydra's grammar accepts.

That grammar rejects unquoted spaces and non-ASCII characters, so text values are quoted here.
"""

import itertools
import re
from pathlib import Path
from typing import NamedTuple

from hydra.core.override_parser.overrides_parser import OverridesParser

from toxsieve.conf.interpolation import escape_interpolation, is_list_reference
from toxsieve.conf.schema import ConfigKey, ConfigKeys
from toxsieve.errors import UserError, format_suggestion

_ITEM_PATTERN = re.compile(r"""\s*(?:\[[^\]]*\]|"[^"]*"|'[^']*')(?=\s*(?:,|$))|[^,]+""")
_QUOTED_PATTERN = re.compile(r"""(["'])(?:\\.|(?!\1)[^\\])*\1""", re.DOTALL)
_SWEEP_FUNCTION_PATTERN = re.compile(r"\w+\(.*\)")


class RunOverrides(NamedTuple):
    overrides: list[str]
    swept_values: dict[str, str]
    """The value, as typed, of each key that has several alternatives."""


def expand_overrides(
    arguments: list[str], keys: ConfigKeys, groups: list[str], multirun: bool
) -> list[RunOverrides]:
    """Return the overrides of each run: one run, or with `multirun` one for each combination of values.

    Raises:
        UserError: An argument is not `key=value` with a key in `keys` or `groups`.
    """
    alternatives = [_expand_argument(argument, keys, groups, multirun) for argument in arguments]
    return [
        RunOverrides(
            [override for part in parts for override in part.overrides],
            {name: value for part in parts for name, value in part.swept_values.items()},
        )
        for parts in itertools.product(*alternatives)
    ]


def find_values(name: str, arguments: list[str]) -> list[str]:
    """Return the value of each `name=` in `arguments`, for a key that is needed before Hydra runs."""
    return [argument.removeprefix(f"{name}=") for argument in arguments if argument.startswith(f"{name}=")]


def parse_list_argument(name: str, arguments: list[str]) -> list[str]:
    """Return the items of the last `name=` in `arguments`."""
    last_values = find_values(name, arguments)[-1:]
    return [item.strip().strip("'\"") for value in last_values for item in _split_items(value.strip("[]"))]


def format_unknown_key(name: str, keys: ConfigKeys, groups: list[str]) -> str:
    if name.startswith("hydra."):
        return f"{name} is not used. Set the output directory with out=, and the cluster with launcher=."
    known_names = [key.name for key in keys.list_siblings(name)] or [*keys.by_name, *groups]
    return f"{name} is not a key of this command.{format_suggestion(name, known_names)}"


def strip_quotes(value: str) -> str:
    """Return `value` without the quotes that Hydra's grammar would remove."""
    return value[1:-1] if _is_quoted_or_null(value) and value != "null" else value


def _expand_argument(
    argument: str, keys: ConfigKeys, groups: list[str], multirun: bool
) -> list[RunOverrides]:
    """Return one override for each alternative value in `argument`."""
    if argument.startswith("~"):
        name = argument[1:].partition("=")[0]
        parent = keys.find_dict_key(name)
        if name not in groups and not (parent and parent.name == name.rpartition(".")[0]):
            raise UserError(
                f"{argument} is invalid: ~ removes only a config group or an item of a dict. "
                f"Set {name}= instead."
            )
        return [RunOverrides([argument], {})]
    name, separator, value = argument.lstrip("+").partition("=")
    if not separator:
        raise UserError(f"Settings are given as key=value, and {argument} has no =.")
    values = _split_alternatives(keys.find_key(name), value) if multirun else [value]
    # OmegaConf converts strings to paths in a dict of lists only if the list already exists.
    setup = [_format_override(name, "[]", keys, groups)] if keys.is_list_in_dict(name) else []
    return [
        RunOverrides([*setup, _format_override(name, each, keys, groups)], {name: each} if values[1:] else {})
        for each in values
    ]


def _format_override(name: str, value: str, keys: ConfigKeys, groups: list[str]) -> str:
    key, parent = keys.find_key(name), keys.find_dict_key(name)
    if key is not None:
        value = _format_value(key, value, keys)
    if parent is not None:  # in a dict, every key is new to Hydra
        if key is None and not (value.startswith("{") and keys.list_siblings(name)):
            value = _format_dict_value(parent, value, keys)
        path = name.removeprefix(f"{parent.name}.").split(".")
        return f"++{parent.name}={''.join(f'{{{part}:' for part in path)}{value}{'}' * len(path)}"
    if key is None and name not in groups:
        if not (children := keys.list_children(name)):
            raise UserError(format_unknown_key(name, keys, groups))
        if not value.startswith("{"):
            raise UserError(f"{name} is a group of keys. Set one of them, such as {children[0]}=.")
    return f"{name}={value}"


def _split_alternatives(key: ConfigKey | None, value: str) -> list[str]:
    """Return the values that `-m` sweeps over. The path of an existing file is one value."""
    if key is not None and key.item_type is Path and Path(value).exists():
        return [value]
    if (key is None or not key.is_text) and _SWEEP_FUNCTION_PATTERN.fullmatch(value):  # such as range(1,4)
        [override] = OverridesParser.create().parse_overrides([f"key={value}"])
        return list(override.sweep_string_iterator()) if override.is_sweep_override() else [value]
    return _split_items(value) or [value]


def _split_items(value: str) -> list[str]:
    """Split `value` at the commas that are not inside a list, a dict or a quoted item."""
    items: list[str] = []
    for item in _ITEM_PATTERN.findall(value):
        if items and items[-1].startswith(("{", "${")) and items[-1].count("{") > items[-1].count("}"):
            items[-1] += f",{item}"
        else:
            items.append(item)
    return items


def _format_value(key: ConfigKey, value: str, keys: ConfigKeys) -> str:
    if key.is_list and is_list_reference(value, keys):
        return value
    if key.is_text:
        if not value and key.type is Path:
            raise UserError(f"{key.name}= is empty. Expected a path.")
        is_split = key.is_list and not _is_quoted_or_null(value)
        value = _format_text_list(key, value, keys) if is_split else _quote_text(value, keys)
    return f"[{value}]" if key.is_list and not value.startswith("[") and value != "null" else value


def _format_text_list(key: ConfigKey, value: str, keys: ConfigKeys) -> str:
    if value.startswith("[") and value.endswith("]"):
        items = _split_items(value[1:-1])
    else:
        items = [value] if key.item_type is Path else _split_items(value)
    return "[" + ",".join(_quote_text(item.strip(), keys) for item in items if item.strip()) + "]"


def _format_dict_value(key: ConfigKey, value: str, keys: ConfigKeys) -> str:
    """Quote `value`. A number, a Boolean or a list keeps its type, unless the values of `key` are text."""
    is_literal = not key.has_text_values and re.fullmatch(r"[\w.+-]+|\[.*\]", value, re.ASCII)
    return value if is_literal else _quote_text(value, keys)


def _is_quoted_or_null(value: str) -> bool:
    return value == "null" or bool(_QUOTED_PATTERN.fullmatch(value))


def _quote_text(text: str, keys: ConfigKeys) -> str:
    """Quote `text`, so that Hydra's grammar keeps it and OmegaConf interpolates only the settings `keys`."""
    if _is_quoted_or_null(text):
        return escape_interpolation(text, keys, is_quoted=True)
    text = escape_interpolation(text, keys)
    return "'" + re.sub(r"(\\*)('|\Z)", lambda match: match[1] * 2 + (match[2] and "\\'"), text) + "'"
