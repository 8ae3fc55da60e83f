"""`resume=DIR`: the recorded settings of a run, as the base of a new command line."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, chdir, nullcontext
from pathlib import Path
from typing import cast

from omegaconf import DictConfig, ListConfig, OmegaConf

from toxsieve.conf.interpolation import escape_values
from toxsieve.conf.schema import ConfigKey, ConfigKeys
from toxsieve.core.filesystem import get_data_directory
from toxsieve.errors import UserError
from toxsieve.experiments.run_layout import Manifest, read_run_command
from toxsieve.launch.manifest import REDACTED, RunRecord

_DEMO_KEYS = ("src", "tgt", "lists", "test", "probe", "toxic")
_SYSTEM_PREFIX = re.compile(r"^(hf|fairseq|file):")


class RecordedRun:
    """The run that `resume=` names."""

    def __init__(self, directory: Path, command: str | None = None) -> None:
        """Raise UserError unless `directory` holds a run whose settings `command`, if given, accepts."""
        self.directory = directory.resolve()
        self.cache = RunRecord.read(self.directory).open_cache(self.directory)
        self.manifest = Manifest.read(directory)
        self.invocation = self.manifest.get_invocation()
        recorded = read_run_command(self.directory)
        if command and recorded != ("sweep" if command == "fetch" else command):
            raise UserError(
                f"{self.directory} is a run of `{recorded}`. "
                f"Continue it with `toxsieve {recorded} resume={self.directory}`."
            )

    def find_working_directory(self) -> Path | None:
        """Return the base of the recorded relative paths, if it exists and is not the current directory."""
        path = Path(self.invocation.working_directory) if self.invocation else Path()
        return path if path.is_dir() and not path.samefile(".") else None

    @property
    def values(self) -> dict[str, object]:
        """The recorded settings, with `out` and `cache` at the run's current location."""
        settings = self.manifest.settings | {"out": str(self.directory), "cache": None}
        if self.cache.root != (self.directory / "cache").resolve():
            settings["cache"] = str(self.cache.root)
        if self.invocation and settings.get("data") is None:  # the environment set it, and may now differ
            data_directory = Path(self.invocation.data_directory)
            if data_directory.is_dir() and data_directory != get_data_directory().absolute():
                settings["data"] = str(data_directory)
        if self.manifest.synthetic:
            settings = _drop_demo_paths(settings, Path(self.manifest.settings["out"], "synthetic"))
        return cast("dict[str, object]", escape_values(settings))

    def check_configs(self, configs: Iterable[DictConfig], keys: ConfigKeys) -> None:
        """Raise UserError if a composed config lacks a credential or has an ambiguous relative path."""
        recorded, working_directory = OmegaConf.create(self.values), self.find_working_directory()
        for config, key in ((each, key) for each in configs for key in _list_keys(each, keys)):
            if REDACTED in str(value := OmegaConf.select(config, key.name)):
                raise UserError(f"{key.name} held a credential, which is not stored. Give {key.name} again.")
            if working_directory is None or not key.is_text or key.name == "resume":
                continue
            for item in _collect_items(value) - _collect_items(OmegaConf.select(recorded, key.name)):
                path = Path(_SYSTEM_PREFIX.sub("", item)).expanduser()
                if not path.is_absolute() and (key.item_type is Path or os.path.exists(path)):
                    raise UserError(
                        f"{key.name}={item} is relative, and the run continues in {working_directory}. "
                        "Give an absolute path, or run the command from there."
                    )


def enter_working_directory(run_directory: Path) -> AbstractContextManager[None]:
    """Return a context in which the recorded relative paths of `run_directory` are valid."""
    path = RecordedRun(run_directory).find_working_directory()
    return chdir(path) if path else nullcontext()


def _list_keys(config: DictConfig, keys: ConfigKeys) -> Iterator[ConfigKey]:
    """Yield `keys`, and the keys of each item of named settings in `config`."""
    for key in keys.by_name.values():
        yield key
        if isinstance(items := OmegaConf.select(config, key.name), DictConfig):
            for item_name in items:
                yield from key.list_item_keys(str(item_name))


def _collect_items(value: object) -> set[str]:
    return {str(item) for item in (value if isinstance(value, ListConfig) else [value]) if item is not None}


def _drop_demo_paths(settings: Mapping[str, object], demo_directory: Path) -> dict[str, object]:
    """Remove the paths that `experiment=demo` filled in, which would be treated as the user's own corpus."""

    def is_demo_path(value: object) -> bool:
        if isinstance(value, dict | list):
            return any(map(is_demo_path, value.values() if isinstance(value, dict) else value))
        return isinstance(value, str) and Path(value).parent == demo_directory

    return {key: value for key, value in settings.items() if key not in _DEMO_KEYS or not is_demo_path(value)}
