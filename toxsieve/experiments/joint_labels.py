"""The settings by which several runs differ, and the few of them that label the rows of a joint table."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from itertools import combinations

from toxsieve.core.settings import BaseSettings
from toxsieve.experiments.run_layout import Manifest
from toxsieve.experiments.settings import EvaluateSettings, SweepSettings

GRID_KEYS = ("directions", "direction", "arms", "system", "names")
"""A table shows these as its rows and columns."""
_OPERATIONAL_KEYS = (
    "out",
    "cache",
    "data",
    "dry_run",
    "resume",
    "launcher",
    "validate",
    "keep_text",
    "export",
)
_LANGUAGE_SPECIFIC_KEYS = ("src", "tgt", "bitext", "columns", "test", "tests", "add", "allow")
_PRESET_KEY = "model"
_MAX_LABEL_COUNT = 3

type SettingValues = dict[str, list[str | None]]
"""By dotted key: the value in each run, in command-line syntax, or None where the key does not apply."""


def find_differing_settings(manifests: Sequence[Manifest]) -> SettingValues:
    """Return the settings that can affect a result and that two runs have with different values."""
    all_settings = [dict(_flatten_settings(manifest)) for manifest in manifests]
    keys = dict.fromkeys(key for settings in all_settings for key in settings)
    values = {key: [settings.get(key) for settings in all_settings] for key in keys}
    return {key: items for key, items in values.items() if len(set(items) - {None}) > 1}


def choose_labels(manifests: Sequence[Manifest]) -> list[dict[str, str]]:
    """Return each run's values of the settings that differ, or of a few that tell the same runs apart."""
    candidates = find_differing_settings(manifests)
    if not any(set(a.directions) & set(b.directions) for a, b in combinations(manifests, 2)):
        # Each direction has its own files, as a matter of course.
        candidates = {
            key: item for key, item in candidates.items() if _get_root(key) not in _LANGUAGE_SPECIFIC_KEYS
        }
    candidates = {key: item for key, item in candidates.items() if key not in GRID_KEYS}
    if len(candidates) > _MAX_LABEL_COUNT:
        typed = [_parse_command_line(manifest) for manifest in manifests]
        presets = [settings.get(_PRESET_KEY) for settings in typed]
        if all(presets) and len(set(presets)) > 1:
            candidates = {_PRESET_KEY: presets} | candidates
        typed_keys = {key for settings in typed for key in settings}
        candidates = _select_distinguishing(
            dict(sorted(candidates.items(), key=lambda item: item[0] not in typed_keys))
        )
    return [
        {key: values[index] or "" for key, values in candidates.items()} for index in range(len(manifests))
    ]


def _select_distinguishing(candidates: SettingValues) -> SettingValues:
    """Return, in order, each setting that separates two runs that the earlier ones do not."""
    selected: SettingValues = {}
    for key, values in candidates.items():
        if len(set(zip(*selected.values(), values, strict=True))) > len(
            set(zip(*selected.values(), strict=True))
        ):
            selected[key] = values
    return selected


def _parse_command_line(manifest: Manifest) -> dict[str, str]:
    invocation = manifest.get_invocation()
    arguments = (argument.partition("=") for argument in (invocation.command_line if invocation else ()))
    return {key: value for key, separator, value in arguments if separator}


def _flatten_settings(manifest: Manifest) -> Iterator[tuple[str, str]]:
    settings = {key: value for key, value in manifest.settings.items() if key not in _OPERATIONAL_KEYS}
    if custom_arms := settings.get("custom_arms"):
        settings["custom_arms"] = {name: item for name, item in custom_arms.items() if name in manifest.arms}
    if manifest.kind == "sweep":
        settings["seeds"] = manifest.seeds
    return _flatten_group(settings, SweepSettings if manifest.kind == "sweep" else EvaluateSettings, "")


def _flatten_group(
    values: Mapping[str, object], schema: type | None, prefix: str
) -> Iterator[tuple[str, str]]:
    """Yield the keyed settings. One that the run's release lacked has the value of its old behavior."""
    declarations = {item.name: item for item in fields(schema)} if schema else {}
    old_values = {
        name: old_value
        for name, item in declarations.items()
        if isinstance(old_value := item.metadata["omit_from_key_if"], str | float | int | list | None)
    }
    for name, value in (old_values | dict(values)).items():
        declaration = declarations.get(name)
        if declaration and not declaration.metadata["keyed"]:
            continue
        if isinstance(value, dict):
            default = (
                declaration.default_factory()
                if declaration and callable(declaration.default_factory)
                else None
            )
            yield from _flatten_group(
                value, type(default) if isinstance(default, BaseSettings) else None, f"{prefix}{name}."
            )
        else:
            yield prefix + name, _format_value(value)


def _format_value(value: object) -> str:
    if isinstance(value, list):
        return _format_value(value[0]) if len(value) == 1 else f"[{','.join(map(_format_value, value))}]"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _get_root(key: str) -> str:
    return key.partition(".")[0]
