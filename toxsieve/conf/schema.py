"""The config keys of a settings class, and the `--help` text that lists them."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import MISSING, dataclass, fields, is_dataclass, replace
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

from toxsieve.conf.flags import FLAG_HELP, PACKAGE_DIRECTORY, list_group_options
from toxsieve.core.settings import REQUIRED

type ConfigGroups = Mapping[str, str | None]
"""The default option of each config group."""


@dataclass(frozen=True)
class ConfigKey:
    name: str
    """The dotted path, such as `train.precision`."""
    type: object
    """The field's annotation, without `| None`."""
    default: object
    help: str
    choices: tuple[str, ...]

    @property
    def is_list(self) -> bool:
        return get_origin(self.type) is list

    @property
    def is_dict(self) -> bool:
        return get_origin(self.type) is dict

    @property
    def item_type(self) -> object:
        return get_args(self.type)[0] if self.is_list else self.type

    @property
    def is_text(self) -> bool:
        return self.item_type in (str, Path)

    @property
    def has_text_values(self) -> bool:
        """Whether the key is a dict of strings, in which 007 must not become the number 7."""
        return self.type == dict[str, str | None]

    def list_item_keys(self, item_name: str) -> list["ConfigKey"]:
        """Return the keys of one item of a dict of settings or of lists, such as `custom_arms`, or none."""
        name, item_type = f"{self.name}.{item_name}", get_args(self.type)[1] if self.is_dict else None
        if get_origin(item_type) is list:
            return [replace(self, name=name, type=item_type, default=[])]
        return list(list_config_keys(item_type, f"{name}.")) if is_dataclass(item_type) else []


class ConfigKeys:
    """The keys of the settings class `schema`."""

    def __init__(self, schema: type) -> None:
        self.by_name = {key.name: key for key in list_config_keys(schema)}

    def find_key(self, name: str) -> ConfigKey | None:
        """Return the key `name`, which may be in an item of named settings, as `custom_arms.x.max_src` is."""
        return self.by_name.get(name) or next(
            (key for key in self.list_siblings(name) if key.name == name), None
        )

    def find_dict_key(self, name: str) -> ConfigKey | None:
        """Return the key of the dict that contains `name`, at any depth."""
        keys = (key for key in self.by_name.values() if key.is_dict)
        return next((key for key in keys if name.startswith(f"{key.name}.")), None)

    def list_siblings(self, name: str) -> list[ConfigKey]:
        """Return the keys of the item of named settings that contains `name`, if there is one."""
        if (parent := self.find_dict_key(name)) is None:
            return []
        return parent.list_item_keys(name.removeprefix(f"{parent.name}.").partition(".")[0])

    def list_children(self, section: str) -> list[str]:
        """Return the names of the keys in `section`, at any depth."""
        return [name for name in self.by_name if name.startswith(f"{section}.")]

    def is_list_in_dict(self, name: str) -> bool:
        """Return whether `name` is an item of a dict of lists, as `side_files.qe` is."""
        return [key.name for key in self.list_siblings(name)] == [name]

    def contains_name(self, name: str) -> bool:
        """Return whether `name` is a key or a section."""
        return name in self.by_name or bool(self.list_children(name))

    def contains_value(self, name: str) -> bool:
        """Return whether `name` is a key, or an entry of a free-form dict."""
        return bool(self.find_key(name) or (self.find_dict_key(name) and not self.list_siblings(name)))


def list_config_keys(settings: Any, prefix: str = "") -> Iterator[ConfigKey]:
    """Yield every key of a settings class, at any depth. For an instance, its values are the defaults."""
    hints = get_type_hints(settings if isinstance(settings, type) else type(settings))
    for field in fields(settings):
        class_default = field.default if field.default_factory is MISSING else field.default_factory()
        default = getattr(settings, field.name, class_default)
        if is_dataclass(default):
            yield from list_config_keys(default, f"{prefix}{field.name}.")
            continue
        hint = hints[field.name]
        hint = get_args(hint)[0] if isinstance(hint, UnionType) else hint
        yield ConfigKey(prefix + field.name, hint, default, field.metadata["help"], field.metadata["choices"])


def format_help(command: str, description: str, schema: type, groups: ConfigGroups) -> str:
    """Return the `--help` text of `command`, whose settings class is `schema`."""
    rows = [*FLAG_HELP.items(), ("config=FILE", "a YAML file of keys; may be given more than once")]
    group_values: dict[str, object] = {}
    for group, default in groups.items():
        options = list_group_options(group, [])
        group_values |= _read_option_values(PACKAGE_DIRECTORY / group / f"{default}.yaml") if default else {}
        rows.append((f"{group}={default or 'null'}", f"a config group: {', '.join(options)}, or your own"))
    for key in (
        key for parent in list_config_keys(schema) for key in (parent, *parent.list_item_keys("NAME"))
    ):
        text = f"{key.help} ({', '.join(key.choices)})" if key.choices else key.help
        rows.append((f"{key.name}={_format_default(group_values.get(key.name, key.default))}", text))
    table = "\n".join(f"  {syntax:30} {text}" for syntax, text in rows)
    usage = f"usage: toxsieve {command} [FLAG ...] key=value ..."
    return f"{usage}\n\n{description.strip()}\n\nKeys and defaults:\n{table}"


def _read_option_values(path: Path) -> dict[str, object]:
    """Return the values that a config group's option sets, by key. Importing Hydra would slow `--help`."""
    import yaml

    values = yaml.safe_load(text := path.read_text(encoding="utf-8"))
    prefix = "" if text.startswith("# @package _global_") else f"{path.parent.name}."
    return dict(_flatten_keys(values, prefix))


def _flatten_keys(values: Mapping[str, object], prefix: str) -> Iterator[tuple[str, object]]:
    for name, value in values.items():
        if isinstance(value, dict) and value:
            yield from _flatten_keys(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _format_default(default: object) -> str:
    if default == REQUIRED:
        return " (required)"
    return json.dumps(default, default=str, separators=(",", ":"), ensure_ascii=False).replace('"', "")
