"""The two records in a run directory: the manifest, without credentials, and the run's stage graph."""

import os
import re
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

from toxsieve.core.filesystem import read_versioned_json, wrap_corruption_errors, write_json
from toxsieve.core.records import Stored, from_record, to_record
from toxsieve.errors import UserError
from toxsieve.launch.cache import Cache
from toxsieve.launch.stage import Stage

MANIFEST_FILENAME = "sweep.json"
RUN_RECORD_FILENAME = "stages.json"
_MANIFEST_FORMAT = 1
_RUN_RECORD_FORMAT = 2

COMMAND_LINE: ContextVar[tuple[str, ...]] = ContextVar("COMMAND_LINE", default=())
"""The arguments of the running `toxsieve` command."""

REDACTED = "<redacted>"
_MIN_SECRET_LENGTH = 8
"""A shorter value of a variable is a placeholder such as EMPTY, and would match ordinary text."""
_SECRET_NAME = r"(?:[\w.-]*?(?:api.?key|[_.-]key|secret|password|passwd|authorization)|key|[\w.-]*?token)"
_SPECIAL_TOKEN_NAME = r"[\w.-]*(?:bos|eos|pad|unk|stop)_token"
_PREFIXED_KEY = re.compile(r"(?<![\w/.-])(?:sk-[\w-]{32,}|hf_[A-Za-z0-9]{32,})")
# A value that starts with $ or ` is a shell expansion, which holds no secret itself.
_LITERAL_VALUE = r"""(?:"(?![$`])[^"]+"|'[^']+'|(?![$`"'])(?:Bearer )?[^\s,;&"'\]}]+)"""


class CommandInvocation(NamedTuple):
    """How a run was started."""

    command_line: Annotated[list[str], Stored("command_line")]
    working_directory: Annotated[str, Stored("working_directory")]
    """The base of the relative paths in the run's settings."""
    data_directory: Annotated[str, Stored("data_directory")]
    """The directory of public data, which an environment variable may have set."""


@dataclass(kw_only=True)
class BaseManifest:
    """The provenance of a run, which `launch_graph` fills in. A subclass adds what its report needs."""

    inputs: Annotated[dict[str, str], Stored("inputs")] = field(default_factory=dict)
    """The SHA-256 of each raw input, by path."""
    settings: Annotated[dict[str, Any], Stored("settings")] = field(default_factory=dict)
    versions: Annotated[dict[str, str], Stored("versions")] = field(default_factory=dict)
    invocation: Annotated[dict[str, object] | None, Stored("invocation", omit_if=None)] = None
    """The record of a `CommandInvocation`. Release 0.1.0 wrote none."""
    format: Annotated[int, Stored("format")] = _MANIFEST_FORMAT

    @classmethod
    def read(cls, directory: Path) -> Self:
        """Read the manifest in `directory`. Raise UserError if it is absent, corrupt or in a newer format."""
        values = _read_record_file(path := directory / MANIFEST_FILENAME, _MANIFEST_FORMAT)
        with wrap_corruption_errors(path):
            return from_record(cls, values)

    def write(self, directory: Path) -> None:
        write_json(directory / MANIFEST_FILENAME, to_record(self))

    def record_invocation(self, settings: Mapping[str, object], data_directory: Path) -> None:
        """Store `settings` and the current command line, with their credentials redacted."""
        groups = (group for group in settings.values() if isinstance(group, dict))
        variables = [group["key_variable"] for group in groups if isinstance(group.get("key_variable"), str)]
        self.settings = redact_secrets({k: v for k, v in settings.items() if k != "resume"}, variables)
        command_line = redact_secrets(COMMAND_LINE.get(), variables)
        invocation = CommandInvocation(command_line, str(Path.cwd()), str(data_directory.absolute()))
        self.invocation = to_record(invocation)

    def get_invocation(self) -> CommandInvocation | None:
        with wrap_corruption_errors(Path(MANIFEST_FILENAME)):
            return from_record(CommandInvocation, self.invocation) if self.invocation else None


@dataclass(kw_only=True)
class RunRecord:
    """The stage graph of a run, as stages.json stores it."""

    cache_path: Annotated[str, Stored("cache")]
    """Relative to the run directory, so that both can be moved together."""
    launcher: Annotated[str, Stored("launcher")]
    run_type: Annotated[str, Stored("run_type")]
    """A `RunType.name`. For format 1, the `module:name` that the report builder had in release 0.1.0."""
    command: Annotated[str | None, Stored("command")] = None
    """Absent in format 1."""
    links: Annotated[dict[str, str], Stored("links")]
    stages: Annotated[list[Stage], Stored("stages")]

    @classmethod
    def read(cls, directory: Path) -> Self:
        """Read the record in `directory`. Raise UserError if it is absent, corrupt or in a newer format."""
        values = _read_record_file(path := directory / RUN_RECORD_FILENAME, _RUN_RECORD_FORMAT)
        with wrap_corruption_errors(path):
            if values.pop("format") == 1:
                values["run_type"] = values.pop("report")["function"]
            return from_record(cls, values | {"stages": [from_record(Stage, s) for s in values["stages"]]})

    def write(self, directory: Path) -> None:
        values = to_record(self) | {"stages": [to_record(stage) for stage in self.stages]}
        write_json(directory / RUN_RECORD_FILENAME, {"format": _RUN_RECORD_FORMAT, **values})

    def open_cache(self, directory: Path) -> Cache:
        """Return the cache of the run, given the `directory` that this record was read from."""
        return Cache((directory / self.cache_path).resolve())


def _read_record_file(path: Path, max_format: int) -> dict[str, Any]:
    if not path.is_file():
        raise UserError(f"{path.parent} is not a run directory: it has no {path.name}.")
    return read_versioned_json(path, max_format)


def redact_secrets(value: object, key_variables: list[str]) -> Any:
    """Return a copy of nested dicts, lists and strings with each credential replaced by `REDACTED`.

    A credential is the value of an environment variable, shell assignment, option or dict entry whose name
    is in `key_variables` or ends like `API_KEY`, `token` or `password`; a bearer token; the user part of
    a URL; or a word with the prefix and length of a provider's key.
    """
    name = "|".join([rf"(?!{_SPECIAL_TOKEN_NAME}\b){_SECRET_NAME}", *map(re.escape, key_variables)])
    name_pattern = re.compile(name, re.IGNORECASE)
    inline_pattern = re.compile(
        rf"((?<![\w.-])(?:(?:{name})(?:=|: ?)|--(?:{name}) +|Bearer +)){_LITERAL_VALUE}|(://)[^/\s@]+(?=@)",
        re.IGNORECASE,
    )
    secrets = [
        secret.strip()
        for variable, secret in os.environ.items()
        if name_pattern.fullmatch(variable) and len(secret.strip()) >= _MIN_SECRET_LENGTH
    ]

    def redact_item(item: object, item_name: str = "") -> object:
        if isinstance(item, dict):
            return {key: redact_item(child, str(key)) for key, child in item.items()}
        if isinstance(item, list | tuple):
            return [redact_item(child) for child in item]
        if not isinstance(item, str):
            return item
        if name_pattern.fullmatch(item_name):
            return REDACTED
        for secret in secrets:
            item = item.replace(secret, REDACTED)
        return _PREFIXED_KEY.sub(REDACTED, inline_pattern.sub(rf"\1\2{REDACTED}", item))

    return redact_item(value)
