"""The names that fields have in stored files and cache keys, declared separately from their Python names."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, get_type_hints

_UNSET = object()


@dataclass(frozen=True)
class Stored:
    """Declares a field of a dataclass or a named tuple, as in `text: Annotated[str, Stored("text")]`."""

    name: str | None
    """The key in records, which never changes once released. None omits the field from every record."""
    omit_if: object = _UNSET
    """For a field added after a release: the value that gives the old behavior, which records leave out."""


@cache
def get_declarations(record_type: type) -> dict[str, Stored]:
    """Return each field's declaration by Python name.

    Raises:
        RuntimeError: A declaration is missing or repeated. A TypeError would be reported as a damaged file.
    """
    declarations: dict[str, Stored] = {}
    for field_name, hint in get_type_hints(record_type, include_extras=True).items():
        qualified_name = f"{record_type.__name__}.{field_name}"
        stored = next((item for item in getattr(hint, "__metadata__", ()) if isinstance(item, Stored)), None)
        if stored is None:
            raise RuntimeError(f'{qualified_name} needs a stored name: Annotated[TYPE, Stored("NAME")].')
        if stored.name is not None and any(stored.name == other.name for other in declarations.values()):
            raise RuntimeError(f"{qualified_name} repeats the stored name {stored.name!r}.")
        declarations[field_name] = stored
    return declarations


def to_record(instance: Any) -> dict[str, Any]:
    """Return the fields by stored name, in the order of their declaration. Values are not converted."""
    return {
        stored.name: value
        for field_name, stored in get_declarations(instance.__class__).items()
        if stored.name is not None and (value := getattr(instance, field_name)) != stored.omit_if
    }


def from_record[T](record_type: Callable[..., T], record: Mapping[str, object]) -> T:
    """Invert `to_record`. An absent field takes its `omit_if` value if it has one, else its default.

    Raises:
        KeyError: `record` has a name that is not declared.
        TypeError: `record` lacks a required field.
    """
    declarations = get_declarations(record_type)
    field_names = {stored.name: field_name for field_name, stored in declarations.items()}
    values = {name: stored.omit_if for name, stored in declarations.items() if stored.omit_if is not _UNSET}
    return record_type(**values | {field_names[name]: value for name, value in record.items()})
