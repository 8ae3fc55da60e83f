"""The stage graph and its cache keys. Both are complete before any stage runs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, is_dataclass
from pathlib import Path
from typing import Any

from toxsieve.core.dry_run import is_dry_run
from toxsieve.core.filesystem import get_format_suffix
from toxsieve.core.hashing import InputChangedError, InputSnapshot, compute_value_digest, verify_inputs
from toxsieve.core.records import to_record
from toxsieve.core.settings import BaseSettings
from toxsieve.errors import UserError
from toxsieve.launch.cache import Cache
from toxsieve.launch.stage import Stage, StageType


@dataclass(frozen=True)
class KeyReferences:
    """The files and the stages that one cache key includes."""

    input_files: list[Path] = field(default_factory=list)
    stage_names: set[str] = field(default_factory=set)


class KeySerializer:
    """Converts stage arguments to the JSON values that a cache key hashes.

    A file is represented by the digest of its content, which is computed once. In a dry run, one that is
    not yet downloaded is represented by its path.

    Args:
        hash_files: If false, every file is represented by its path, so no key matches a cached stage's.
    """

    def __init__(self, hash_files: bool = True) -> None:
        self.hash_files = hash_files
        self.snapshots: dict[Path, InputSnapshot] = {}

    def compute_cache_key(
        self, stage_type: StageType, arguments: Mapping[str, object], references: KeyReferences
    ) -> str:
        """Return the digest of the stage type's version and `arguments`, and fill in `references`."""
        serialized = self.serialize_value(stage_type.apply_key_names(arguments), references)
        return compute_value_digest([stage_type.version, serialized])

    def serialize_value(self, value: object, references: KeyReferences) -> object:
        """Return the JSON value for `value`, and add the files and stages in it to `references`."""
        if isinstance(value, Path):
            is_hashed = self.hash_files and (not is_dry_run() or value.exists())
            return self._serialize_path(value, references) if is_hashed else str(value)
        if isinstance(value, Stage):
            references.stage_names.add(value.name)
        if hasattr(value, "signature"):
            return value.signature
        if isinstance(value, BaseSettings):
            value = value.get_keyed_values()
        elif is_dataclass(value):
            value = to_record(value)
        if isinstance(value, dict):
            return {str(name): self.serialize_value(item, references) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.serialize_value(item, references) for item in value]
        return value

    def _serialize_path(self, path: Path, references: KeyReferences) -> object:
        if path.is_dir():
            children = sorted(child for child in path.iterdir() if not child.name.startswith("."))
            return {child.name: self._serialize_path(child, references) for child in children}
        if not path.is_file():
            cause = "is not a regular file, so it cannot be read twice" if path.exists() else "does not exist"
            raise UserError(f"{path} {cause}.")
        if path not in self.snapshots:
            self.snapshots[path] = InputSnapshot.capture(path, with_digest=True)
        references.input_files.append(path)
        return [get_format_suffix(path), self.snapshots[path].sha256]  # the suffix may select the reader


@dataclass(frozen=True)
class FileListing:
    """The input files that a stage lists at run time, through wildcards or an index file."""

    list_files: Callable[[], list[Path]]
    expected: list[Path]


@dataclass(frozen=True)
class StageInvocation:
    """Everything that a job needs in order to run a stage."""

    stage_type: StageType
    stage: Stage
    arguments: dict[str, Any]
    inputs: list[InputSnapshot]
    """The state of the raw input files when they were hashed."""
    depth: int
    """The length of the longest chain of stages that ends in this one."""
    listing: FileListing | None = None

    def verify_inputs(self) -> None:
        """Raise InputChangedError unless the input files still match the stage's cache key."""
        verify_inputs(self.inputs)
        if self.listing and (files := self.listing.list_files()) != self.listing.expected:
            names = ", ".join(sorted(map(str, set(files) ^ set(self.listing.expected))))
            raise InputChangedError(
                f"The list of input files changed during the run ({names or 'their order'}). "
                "Run the command again when nothing is writing to them."
            )


class Graph:
    """The stages of one run, in a cache that other runs may share."""

    def __init__(self, cache: Cache, hash_files: bool = True) -> None:
        """`hash_files` is that of `KeySerializer`."""
        self.cache = cache
        self.key_serializer = KeySerializer(hash_files)
        self.links: dict[str, str] = {}
        """The name of the stage that each symbolic link in the run directory points to, by relative path."""
        self._invocations: dict[str, StageInvocation] = {}

    def add_stage(
        self,
        stage_type: StageType,
        label: str,
        arguments: Mapping[str, object],
        *,
        shard_count: int = 1,
        link: Path | str | None = None,
        keyed_as: Mapping[str, object] | None = None,
        unkeyed_arguments: Mapping[str, object] | None = None,
        listing: FileListing | None = None,
        digest_stage: Stage | None = None,
        equivalence_candidates: Sequence[Stage] = (),
    ) -> Stage:
        """Add a stage and return it. If the graph has a stage with the same cache key, return that one.

        Args:
            label: Identifies the stage in progress lines and job names. It is not part of the key.
            arguments: The function's keyword arguments. A `Stage`, also inside a list or dict, becomes a
                dependency, and the function receives its directory.
            link: The path, relative to the run directory, of a symbolic link to the stage's output.
            keyed_as: Values that replace arguments in the key, such as the files that a wildcard matches.
            unkeyed_arguments: More keyword arguments, which are left out of the key and passed as they are.
            listing: Lists the files of `keyed_as` again in the job, which fails if they differ.
            digest_stage: A dependency, direct or not, that publishes this stage's equivalence digest.
            equivalence_candidates: Earlier stages that replace this one if they have the same digest.

        Raises:
            UserError: A path in `arguments` is neither a regular file nor a directory.
            TypeError: A `Stage` is inside another container, such as a tuple.
        """
        references = KeyReferences()
        name = self.compute_stage_name(stage_type, {**arguments, **(keyed_as or {})}, references)
        if name not in self._invocations:
            stage = Stage(name=name, type_name=stage_type.name, label=label, shard_count=shard_count)
            resolved = self._resolve_value(dict(arguments), stage.dependencies)
            resolved.update(unkeyed_arguments or {})
            if unresolved_names := sorted(references.stage_names.difference(stage.dependencies)):
                raise TypeError(
                    f"The key of {stage.title} has {', '.join(unresolved_names)}, which its function would "
                    "not receive as a directory. Pass a Stage directly, or inside a list or dict."
                )
            if digest_stage is not None:
                stage.digest_stage = digest_stage.name
                stage.equivalence_candidates = {
                    other.digest_stage: other.name for other in equivalence_candidates if other.digest_stage
                }
            depth = 1 + max((self._invocations[other].depth for other in stage.prerequisites), default=0)
            inputs = [self.key_serializer.snapshots[path] for path in dict.fromkeys(references.input_files)]
            self._invocations[name] = StageInvocation(stage_type, stage, resolved, inputs, depth, listing)
        if link:
            self.links[str(link)] = name
        return self._invocations[name].stage

    @property
    def invocations(self) -> list[StageInvocation]:
        """All stages, in topological order."""
        return sorted(self._invocations.values(), key=lambda invocation: invocation.depth)

    @property
    def nondeterministic_names(self) -> set[str]:
        return {name for name, each in self._invocations.items() if not each.stage_type.deterministic}

    def compute_stage_name(
        self, stage_type: StageType, arguments: Mapping[str, object], references: KeyReferences | None = None
    ) -> str:
        """Return the name that `add_stage` would give the stage, without adding it."""
        key = self.key_serializer.compute_cache_key(stage_type, arguments, references or KeyReferences())
        return f"{stage_type.name}-{key}"

    def resolve_arguments(self, arguments: Mapping[str, object]) -> dict[str, Any]:
        """Return `arguments` as a stage function receives them: each `Stage` replaced by its directory."""
        return self._resolve_value(dict(arguments), [])

    def _resolve_value(self, value: object, dependencies: list[str]) -> Any:
        if isinstance(value, Stage):
            dependencies.append(value.name)
            return self.cache.get_stage_directory(value.name)
        if type(value) is dict:
            return {name: self._resolve_value(item, dependencies) for name, item in value.items()}
        if type(value) is list:
            return [self._resolve_value(item, dependencies) for item in value]
        return value
