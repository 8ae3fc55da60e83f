"""The base class of all settings: dataclass fields with help text, choices and ranges."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import MISSING, dataclass, field, fields, is_dataclass
from typing import Any, get_args, get_origin, get_type_hints

from toxsieve.errors import UserError, format_suggestion

REQUIRED: Any = "???"
"""The default of a setting that the user must provide. It is OmegaConf's marker for a missing value."""


def setting(
    default: object,
    help: str,
    *,
    choices: tuple[str, ...] = (),
    minimum: float | None = None,
    maximum: float | None = None,
    keyed: bool = True,
    omit_from_key_if: object = MISSING,
) -> Any:
    """Declare a field of a settings class, as `dataclasses.field` does.

    Args:
        default: A value, `REQUIRED`, or a settings class or instance, which makes a nested group.
        help: The description that `--help` shows.
        choices: The valid values. Like the inclusive `minimum` and `maximum`, it applies to each list item.
        keyed: False if the setting cannot change a result, so that changing it reruns no stage.
        omit_from_key_if: For a setting added after a release, the value that gives the old behavior. At that
            value the setting is left out of cache keys, so cached stages stay valid. It is separate from
            `default` so that a later change of default cannot reuse results computed with the old one.
    """
    metadata: dict[str, object] = {"help": help, "choices": choices, "minimum": minimum, "maximum": maximum}
    metadata |= {"keyed": keyed, "omit_from_key_if": omit_from_key_if}
    if isinstance(default, type):
        return field(default_factory=default, metadata=metadata)
    if isinstance(default, list | dict | BaseSettings):
        return field(default_factory=lambda: deepcopy(default), metadata=metadata)
    return field(default=default, metadata=metadata)


@dataclass(kw_only=True)
class BaseSettings:
    """Subclasses are keyword-only dataclasses whose fields are all declared with `setting`.

    Constructing one with invalid values raises UserError.
    """

    def __post_init__(self) -> None:
        if errors := [*_find_value_errors(type(self), vars(self)), *self.get_validation_errors()]:
            raise UserError("\n".join(errors))

    def get_validation_errors(self) -> list[str]:
        """Return a message for each violated constraint that `setting` cannot declare."""
        return []

    def get_keyed_values(self) -> dict[str, object]:
        """Return the settings that belong in a cache key, by field name, which is also their public name."""
        return {
            declaration.name: value
            for declaration in fields(self)
            if declaration.metadata["keyed"]
            and (value := getattr(self, declaration.name)) != declaration.metadata["omit_from_key_if"]
        }


def validate_values(settings_type: type, values: Mapping[str, object]) -> None:
    """Check the nested dictionaries in `values` against the choices and ranges of `settings_type`.

    Call it before constructing the settings: a nested instance cannot report its own dotted key.

    Raises:
        UserError: With a line for each invalid value.
    """
    if errors := list(_find_value_errors(settings_type, values)):
        raise UserError("\n".join(errors))


def _find_value_errors(settings_type: type, values: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for declaration in fields(settings_type):
        key, value = prefix + declaration.name, values[declaration.name]
        if isinstance(value, dict):
            hint, groups = get_type_hints(settings_type)[declaration.name], {key: value}
            if get_origin(hint) is dict:  # named groups, as in custom_arms.NAME.max_added
                hint, groups = get_args(hint)[1], {f"{key}.{name}": group for name, group in value.items()}
            for group_key, group in groups.items():
                if isinstance(group, dict) and isinstance(hint, type) and is_dataclass(hint):
                    yield from _find_value_errors(hint, group, f"{group_key}.")
        choices, minimum, maximum = (declaration.metadata[name] for name in ("choices", "minimum", "maximum"))
        for item in value if isinstance(value, list) else [value]:
            if item is None or item == REQUIRED:
                continue
            if choices and item not in choices:
                yield f"Invalid value for {key}: {item}.{format_suggestion(str(item), choices)}"
            # The comparisons are negated so that NaN is invalid.
            if (minimum is not None and not item >= minimum) or (maximum is not None and not item <= maximum):
                bounds = [f"{sign} {x}" for sign, x in ((">=", minimum), ("<=", maximum)) if x is not None]
                yield f"Invalid value for {key}: {item}. Expected {' and '.join(bounds)}."
