"""The user's YAML files. Those of `config=`, `--config-name` and config groups accept the same forms."""

import re
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from io import StringIO
from pathlib import Path
from typing import cast

from hydra.core.object_type import ObjectType
from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import DictConfig, OmegaConf

from toxsieve.conf.interpolation import is_list_reference
from toxsieve.conf.schema import ConfigGroups, ConfigKeys
from toxsieve.core.settings import REQUIRED
from toxsieve.errors import UserError
from toxsieve.text.encodings import build_decoding_error, resolve_encoding

_SELF = "_self_"
_GROUP_PREFIX_PATTERN = re.compile(r"^(override |optional )*/?")


@dataclass
class ConfigFile:
    """A mapping of settings, with its choices of config group options taken out."""

    config: DictConfig
    choices: dict[str, str] = field(default_factory=dict)
    """The option of each config group that the file selects."""
    overriding_groups: set[str] = field(default_factory=set)
    """The groups that follow `_self_` in its defaults list, and so take precedence over its keys."""


@dataclass(frozen=True)
class ConfigReader:
    """Reads config files for the command that has `keys` and `groups`."""

    keys: ConfigKeys
    groups: ConfigGroups
    encodings: list[str]

    def read_file(self, path: Path) -> ConfigFile:
        """Raise UserError if `path` is not a readable YAML mapping."""
        if not path.exists() or path.is_dir():
            raise UserError(f"config={path} is not a file.")
        return self.normalize_values(self._read_yaml(path)[1])

    def read_option(self, path: Path, group: str) -> tuple[DictConfig, str | None]:
        """Return the config and the Hydra package of an option of `group`, or of an included file."""
        text, values = self._read_yaml(path)
        package = ConfigSource._get_header_dict(text)["package"]
        names = {str(name).partition(".")[0] for name in values} - {"defaults"}
        is_global = package == "_global_" or (package is None and self._are_top_level(names, group))
        if not is_global:
            prefix = f"{group if package in (None, '_group_') else package}."
            return self._build_config(values, prefix), package
        file = self.normalize_values(values)
        entries = [
            f"/{name}/{option}@_global_" if name == group else {f"override /{name}": option}
            for name, option in sorted(file.choices.items(), key=lambda choice: choice[0] != group)
        ]
        if entries:
            file.config.defaults = [*file.config.get("defaults", ()), *entries]
        return file.config, "_global_"

    def normalize_values(self, values: Mapping[str, object]) -> ConfigFile:
        """Accept dotted keys, a single value for a list, and group options as keys or in a defaults list."""
        values, choices, overriding_groups = dict(values), {}, set()
        entries, other_entries = values.pop("defaults", None) or [], []
        if not isinstance(entries, list):
            raise UserError(f"defaults: {entries} is not a list. Expected items such as `- model: tiny`.")
        for entry in entries:
            name, option = next(iter(entry.items())) if isinstance(entry, dict) and entry else ("", None)
            if (group := _GROUP_PREFIX_PATTERN.sub("", str(name))) not in self.groups:
                other_entries.append(entry)
                continue
            if option is not None:
                choices[group] = str(option)
            if _SELF in other_entries:
                overriding_groups.add(group)
        for group in self.groups:
            if isinstance(option := values.get(group), str):
                choices[group] = option
            if option is None or isinstance(option, str):  # a key without a value selects no option
                values.pop(group, None)
        config = self._build_config(values | ({"defaults": other_entries} if other_entries else {}))
        return ConfigFile(config, choices, overriding_groups)

    def _are_top_level(self, names: set[str], group: str) -> bool:
        """Return whether the keys `names`, from an option of `group`, are not those of its own section."""
        if not self.keys.list_children(group):
            return True
        return any(
            (name in self.groups or self.keys.contains_name(name))
            and not self.keys.contains_name(f"{group}.{name}")
            for name in names
        )

    def _build_config(self, values: Mapping[str, object], prefix: str = "") -> DictConfig:
        config = OmegaConf.create()
        for name, value in values.items():
            value = self._wrap_single_values(f"{prefix}{name}", value)
            for part in reversed(str(name).split(".")):
                value = {part: value}
            config.merge_with(cast("dict[str, object]", value))
        return config

    def _wrap_single_values(self, name: str, value: object) -> object:
        if isinstance(value, dict):
            return {child: self._wrap_single_values(f"{name}.{child}", item) for child, item in value.items()}
        key = self.keys.find_key(name)
        if key is None or not key.is_list or value in (None, REQUIRED):
            return value
        text = value if isinstance(value, str) else ""
        if text.startswith(("${oc.decode:", "${oc.dict.", "${oc.select:")) or is_list_reference(
            text, self.keys
        ):
            return value
        items = value if isinstance(value, list) else [value]
        if key.item_type is Path and self.keys.is_list_in_dict(name):  # OmegaConf would reject a string
            return [Path(item) if isinstance(item, str) and "${" not in item else item for item in items]
        return items

    def _read_yaml(self, path: Path) -> tuple[str, dict[str, object]]:
        try:
            text = path.read_text(encoding=resolve_encoding(path, self.encodings)).removeprefix("\ufeff")
        except UnicodeError:
            raise build_decoding_error(str(path)) from None
        stream = StringIO(text)
        stream.name = str(path)  # for PyYAML's messages
        config = OmegaConf.load(stream)
        if not isinstance(config, DictConfig):
            raise UserError(f"{path} is not a YAML mapping. Expected `key: value` lines.")
        return text, cast("dict[str, object]", OmegaConf.to_container(config))


def find_named_config(name: str, directories: list[Path]) -> Path:
    """Return the file that `--config-name` names. Raise UserError if no directory has it."""
    filenames = [name] if name.endswith((".yaml", ".yml")) else [f"{name}.yaml", f"{name}.yml"]
    for directory in [*directories, Path()]:
        for filename in filenames:
            if (path := directory / Path(filename).expanduser()).is_file():
                return path
    locations = ", ".join(map(str, directories))
    raise UserError(
        f"--config-name {name}: there is no {filenames[0]} in {locations} or the working directory."
    )


class UserConfigSource(ConfigSource):
    """A directory of the user's, whose files Hydra reads through the `ConfigReader` in `reader`."""

    reader: ContextVar[ConfigReader] = ContextVar("reader")

    @staticmethod
    def scheme() -> str:
        return "toxsieve"

    def load_config(self, config_path: str) -> ConfigResult:
        group = config_path.rpartition("/")[0]
        config, package = self.reader.get().read_option(self._get_file_path(config_path), group)
        return ConfigResult(self.provider, self.full_path(), config, {"package": package})

    def available(self) -> bool:
        return self.is_group("")

    def is_group(self, config_path: str) -> bool:
        reader = self.reader.get()
        # Otherwise Hydra would take `data=` for a group's option if the user has a directory named data.
        is_setting = config_path not in reader.groups and reader.keys.contains_name(config_path)
        return not is_setting and Path(self.path, config_path).is_dir()

    def is_config(self, config_path: str) -> bool:
        return self._get_file_path(config_path).is_file()

    def _get_file_path(self, config_path: str) -> Path:
        return Path(self.path, self._normalize_file_name(config_path))

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        names: list[str] = []
        for path in Path(self.path, config_path).iterdir():
            self._list_add_result(names, str(Path(config_path, path.name)), path.name, results_filter)
        return sorted(set(names))
