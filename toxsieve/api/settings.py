"""The conversion of keyword arguments to a command's settings."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import fields
from functools import reduce
from pathlib import Path
from sys import modules

from toxsieve.commands import COMMANDS
from toxsieve.conf.flags import parse_flags
from toxsieve.core.settings import BaseSettings
from toxsieve.errors import UserError, format_suggestion

_ENTRY_KEYS = ("add", "allow")
"""As in `Detector.load`, these also take the entries themselves."""


def convert_settings(keywords: Mapping[str, object]) -> dict[str, object]:
    """Return `keywords` in the types that YAML has. A function becomes its `module:name`.

    Raises:
        UserError: A value has no such form.
    """
    return {name: _convert_value(value, name) for name, value in keywords.items()}


def compose_settings(
    command: str, values: Mapping[str, object], overrides: Iterable[str] = ()
) -> BaseSettings:
    """Return the settings of `command`, given the result of `convert_settings` and command-line arguments."""
    values, arguments = dict(values), list(map(str, overrides))
    flags, _ = parse_flags(arguments)
    if flags.multirun or flags.cfg:
        raise UserError("-m and --cfg apply only to the command line. In Python, make one call for each run.")
    paths = values.pop("config", None) or []
    arguments[:0] = [f"config={path}" for path in (paths if isinstance(paths, list) else [paths])]
    [run] = COMMANDS[command].compose_configs(arguments, values)
    return run.build_settings()


def compose_memory_settings(
    command: str,
    values: Mapping[str, object],
    excluded_keys: Collection[str],
    placeholders: Iterable[str] = (),
) -> BaseSettings:
    """Like `compose_settings`, for texts that are in memory.

    Args:
        excluded_keys: The command's keys that locate or write its files. Setting one is an error.
        placeholders: Arguments that fill those of them that are required.
    """
    schema = COMMANDS[command].load_module().Settings
    names = [field.name for field in fields(schema) if field.name not in excluded_keys]
    for name in (name for name in values if name.partition(".")[0] not in names):
        raise UserError(f"{name} is not a setting of this function.{format_suggestion(name, names)}")
    entries = {name: values[name] for name in _ENTRY_KEYS if isinstance(values.get(name), list)}
    settings = compose_settings(command, {k: v for k, v in values.items() if k not in entries}, placeholders)
    vars(settings).update(entries)
    return settings


def list_file_versions(value: object) -> Iterator[tuple[str, int, int]]:
    """Yield the path, size and change time of each file that the settings `value` name, or that is in such
    a directory. The result changes if one is edited."""
    if isinstance(value, Path):
        with suppress(OSError):  # the code that reads it reports a missing file
            for path in (value, *(value.iterdir() if value.is_dir() else ())):
                with suppress(OSError):
                    status = path.stat()
                    yield str(path), status.st_size, status.st_ctime_ns
    elif isinstance(value, BaseSettings):
        yield from list_file_versions(vars(value))
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from list_file_versions(item)


def _convert_value(value: object, name: str) -> object:
    if hasattr(value, "tolist"):  # of NumPy or pandas
        value = value.tolist()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {str(key): _convert_value(item, f"{name}.{key}") for key, item in value.items()}
    if callable(value):
        return _get_function_reference(value, name)
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        items = sorted(value, key=str) if isinstance(value, set | frozenset) else value
        return [_convert_value(item, name) for item in items]
    raise UserError(f"{name} has the type {type(value).__name__}. Expected text, a number, a path or a list.")


def _get_function_reference(function: object, name: str) -> str:
    module_name, qualified_name = (getattr(function, key, "") for key in ("__module__", "__qualname__"))
    with suppress(AttributeError, KeyError):
        if reduce(getattr, qualified_name.split("."), modules[module_name]) is function:
            return f"{module_name}:{qualified_name}"
    raise UserError(f"{name} cannot be imported by name. Define it with def, at the top level.")
