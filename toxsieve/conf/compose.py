"""The composition of a command line into typed settings, with Hydra."""

import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import dataclass, fields
from pathlib import Path
from typing import cast

import yaml
from hydra import compose, initialize_config_module
from hydra.conf import HydraConf
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.errors import HydraException, MissingConfigException
from hydra.version import VersionBase
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from toxsieve.conf import overrides
from toxsieve.conf.config_files import ConfigFile, ConfigReader, UserConfigSource, find_named_config
from toxsieve.conf.flags import parse_flags
from toxsieve.conf.interpolation import escape_values
from toxsieve.conf.schema import ConfigGroups, ConfigKeys
from toxsieve.core.settings import BaseSettings, validate_values
from toxsieve.errors import UserError, format_suggestion
from toxsieve.text.encodings import select_per_file_encodings

_STORED_PREFIX = "_toxsieve_"
"""It keeps the names in Hydra's `ConfigStore` apart from those of the user's files."""


@dataclass(frozen=True)
class RunConfig[T: BaseSettings]:
    """The composed, but not yet validated, settings of one run."""

    schema: type[T]
    config: DictConfig
    swept_values: dict[str, str]
    """The value, as typed, of each key that `-m` varies."""
    parent_directory: Path | None = None
    """The `out=` that it shares with other runs, in which it has a numbered subdirectory."""

    def resolve_values(self) -> dict[str, object]:
        """Return the settings as nested dicts. A required one that is not set is `REQUIRED`."""
        with _wrap_config_errors(self.schema):
            values = cast("dict[str, object]", OmegaConf.to_container(self.config, resolve=True))
        validate_values(self.schema, values)
        return values

    def build_settings(self) -> T:
        """Raise UserError if a setting is missing or invalid."""
        with _wrap_config_errors(self.schema):
            if missing_names := sorted(OmegaConf.missing_keys(self.config)):
                keys = filter(None, map(ConfigKeys(self.schema).find_key, missing_names))
                lines = [f"{key.name}= is required: {key.help}." for key in keys]
                raise UserError("\n".join(lines) or f"{missing_names[0]}= is required.")
            self.resolve_values()
            return cast("T", _expand_user_paths(OmegaConf.to_object(self.config)))


def compose_runs[T: BaseSettings](schema: type[T], groups: ConfigGroups, arguments: list[str]) -> list[T]:
    """Return the settings of each run of `compose_configs`."""
    return [run.build_settings() for run in compose_configs(schema, groups, arguments)]


def compose_configs[T: BaseSettings](
    schema: type[T],
    groups: ConfigGroups,
    arguments: list[str],
    command: str | None = None,
    values: Mapping[str, object] | None = None,
) -> list[RunConfig[T]]:
    """Return the config of each run: one, or with `-m` one for each combination of values.

    In increasing precedence: defaults, the run in `resume=`, config groups, the file of `--config-name`,
    `config=` files, `values`, `key=value`.

    Args:
        schema: The settings class.
        arguments: The command line after the name of the command.
        command: If given, the run in `resume=` must have been created by it.
        values: Settings in the forms that a config file takes. As on the command line, only a reference to
            a setting is interpolated.

    Raises:
        UserError: An argument or a config file is invalid.
    """
    flags, arguments = parse_flags(arguments)
    search_path = flags.list_config_directories()
    paths = [Path(path).expanduser() for path in overrides.find_values("config", arguments)]
    if flags.config_name:
        paths.insert(0, find_named_config(flags.config_name, search_path))
        search_path.append(paths[0].parent)
    arguments = [argument for argument in arguments if not argument.startswith("config=")]
    keys = ConfigKeys(schema)
    with _wrap_config_errors(schema):
        encodings = select_per_file_encodings(overrides.parse_list_argument("encoding", arguments))
        reader = ConfigReader(keys, groups, encodings)
        files = [reader.read_file(path) for path in paths]
        if values:
            files.append(
                reader.normalize_values({name: escape_values(values[name], keys) for name in values})
            )
        resumed_run = recorded = None
        if "resume" in keys.by_name and (resume_directory := _find_resume_directory(files, arguments)):
            from toxsieve.conf.resume import RecordedRun  # other commands need not import `experiments`

            resumed_run = RecordedRun(resume_directory, command)
            recorded = reader.normalize_values(resumed_run.values).config  # a key may now take a list
        choices = [f"{group}={option}" for file in files for group, option in file.choices.items()]
        runs = overrides.expand_overrides(arguments, keys, list(groups), flags.multirun)
        with _initialize_hydra(reader):
            _register_configs(schema, groups, files, search_path, recorded)
            configs = [compose(f"{_STORED_PREFIX}root", [*choices, *run.overrides]) for run in runs]
        if resumed_run:
            resumed_run.check_configs(configs, keys)
        parents = _assign_output_directories(configs)
    return [
        RunConfig(schema, config, run.swept_values, parent)
        for config, run, parent in zip(configs, runs, parents, strict=True)
    ]


def _find_resume_directory(files: list[ConfigFile], arguments: list[str]) -> Path | None:
    """Find `resume=` before Hydra runs, since the recorded settings are one of its inputs."""
    values = [file.config["resume"] for file in files if "resume" in file.config]
    values += overrides.find_values("resume", arguments)
    if not values or values[-1] in (None, "null", ""):
        return None
    return Path(overrides.strip_quotes(str(values[-1]))).expanduser()


@contextmanager
def _initialize_hydra(reader: ConfigReader) -> Iterator[None]:
    """Initialize Hydra's global state, and restore it afterwards: the caller may be a Hydra application."""
    store = ConfigStore.instance()
    with ExitStack() as stack:
        stack.callback(GlobalHydra.set_instance, GlobalHydra.instance())
        stack.callback(VersionBase.set_instance, VersionBase.instance())
        GlobalHydra.set_instance(copy(GlobalHydra.instance()))
        VersionBase.set_instance(copy(VersionBase.instance()))
        GlobalHydra.instance().clear()
        Plugins.instance().register(UserConfigSource)
        stack.callback(setattr, store, "repo", store.repo)
        store.repo = {"hydra": dict(store.repo["hydra"])}
        stack.callback(UserConfigSource.reader.reset, UserConfigSource.reader.set(reader))
        stack.enter_context(initialize_config_module("toxsieve.conf", version_base="1.3"))
        yield


def _register_configs(
    schema: type, groups: ConfigGroups, files: list[ConfigFile], search: list[Path], base: DictConfig | None
) -> None:
    """Store the root config, and those in its defaults list, in Hydra's `ConfigStore`."""
    store = ConfigStore.instance()

    def store_config(name: str, config: object) -> str:
        store.store(_STORED_PREFIX + name, config)
        return _STORED_PREFIX + name

    # Hydra's own launcher, logging and help are never used, and composing them takes a third of the time.
    disabled_groups = [dict.fromkeys(choice) for choice in HydraConf().defaults]
    store.store("config", HydraConf(defaults=disabled_groups), group="hydra", provider="hydra")
    defaults: list[object] = [store_config("schema", schema), "_self_"]
    if base is not None:  # the recorded settings have every key, so a group applies only if selected again
        defaults.append(store_config("recorded", base))
    group_entries = {group: {group: default if base is None else None} for group, default in groups.items()}
    defaults += group_entries.values()
    for index, file in enumerate(files):
        positions = [defaults.index(group_entries[group]) for group in file.overriding_groups if index == 0]
        defaults.insert(min(positions, default=len(defaults)), store_config(f"file{index}", file.config))
    urls = [f"{UserConfigSource.scheme()}://{path.resolve()}" for path in search if path.is_dir()]
    store_config("root", {"defaults": defaults, "hydra": {"searchpath": escape_values(urls)}})


def _assign_output_directories(configs: list[DictConfig]) -> list[Path | None]:
    """Give the runs that have the same `out=` a numbered subdirectory each, and one cache.

    Returns:
        For each run, the `out=` that it shares, or None.
    """
    paths = [config.get("out") for config in configs]
    parents = [path if paths.count(path) > 1 else None for path in paths]
    for index, (config, parent) in enumerate(zip(configs, parents, strict=True)):
        if len(configs) > 1 and "cache" in config and config.get("out") is None:
            raise UserError("-m needs out=, under which each run gets its own directory.")
        if parent is not None:
            if "cache" in config and config.cache is None:
                config.cache = parent / "cache"
            config.out = parent / str(index)
    return [parent and parent.expanduser() for parent in parents]


def _expand_user_paths(value: object) -> object:
    """Expand `~` in every path. Not every shell expands `key=~/path`, and YAML never does."""
    if isinstance(value, BaseSettings):
        for field in fields(value):
            setattr(value, field.name, _expand_user_paths(getattr(value, field.name)))
    elif isinstance(value, dict):
        return {name: _expand_user_paths(item) for name, item in value.items()}
    elif isinstance(value, list):
        return list(map(_expand_user_paths, value))
    return value.expanduser() if isinstance(value, Path) else value


@contextmanager
def _wrap_config_errors(schema: type) -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise UserError(_format_config_error(error, ConfigKeys(schema))) from None


def _format_config_error(error: BaseException, keys: ConfigKeys) -> str:
    if isinstance(error, MissingConfigException) and error.missing_cfg_file:
        group, _, option = error.missing_cfg_file.rpartition("/")
        return f"Invalid value for {group}: {option}.{format_suggestion(option, error.options or [])}"
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, OmegaConfBaseException) and cause.full_key:
            name, first_line = str(cause.full_key), str(cause).splitlines()[0]
            if re.match(r"Key '.*' (not in|is not in struct)", first_line):
                return overrides.format_unknown_key(name, keys, [])
            return f"{name}: {first_line}"
        cause = cause.__cause__ or cause.__context__
    return " ".join(line for line in str(error).splitlines() if not line.startswith("See https://"))
