"""The distinction between a reference to a setting, `${key}`, and other text that contains `${`."""

import re

from toxsieve.conf.schema import ConfigKeys
from toxsieve.errors import UserError, format_suggestion

_OPENING_PATTERN = re.compile(r"(?P<backslashes>\\*)\$\{(?=(?P<name>[\w.\[\]-]+)\}|(?P<resolver>oc\.)|)")
_REFERENCE_PATTERN = re.compile(r"\$\{([\w.-]+)\}")
_INDEX_PATTERN = re.compile(r"(\.\d+|\[\d+\])$")


def escape_interpolation(text: str, keys: ConfigKeys | None = None, is_quoted: bool = False) -> str:
    """Escape each `${` that does not start a reference to one of `keys`, so that OmegaConf keeps it.

    Args:
        is_quoted: `text` is in Hydra's quotes, inside which its own escapes and resolvers also apply.

    Raises:
        UserError: A dotted name starts with a section of `keys`, but is not one of them.
    """

    def escape_match(match: re.Match[str]) -> str:
        name = _INDEX_PATTERN.sub("", match["name"] or "")
        if (keys and keys.contains_value(name)) or (
            is_quoted and (match["backslashes"] or match["resolver"])
        ):
            return match[0]
        if keys and "." in name and keys.contains_name(name.partition(".")[0]) and not match["backslashes"]:
            raise UserError(f"${{{name}}} is not a key's value.{format_suggestion(name, keys.by_name)}")
        return match["backslashes"] * 2 + "\\${"

    return _OPENING_PATTERN.sub(escape_match, text)


def escape_values(value: object, keys: ConfigKeys | None = None) -> object:
    """Apply `escape_interpolation` to each string in nested dicts and lists."""
    if isinstance(value, dict):
        return {name: escape_values(item, keys) for name, item in value.items()}
    if isinstance(value, list):
        return [escape_values(item, keys) for item in value]
    return escape_interpolation(value, keys) if isinstance(value, str) else value


def is_list_reference(text: str, keys: ConfigKeys) -> bool:
    """Return whether all of `text` is a reference to a setting that is a list."""
    match = _REFERENCE_PATTERN.fullmatch(text)
    key = keys.find_key(match[1]) if match else None
    return key is not None and key.is_list
