"""The nodes of a stage graph, and their types."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated

from toxsieve.core.records import Stored


def declare_keys(*names: str, **renamed: str) -> dict[str, str]:
    """Map a stage function's parameters to their names in the cache key, which never change once released.

    Args:
        names: Parameters whose name in the key is their Python name.
        renamed: Parameters that were renamed. `partitions="parts"` keeps the key name `parts`.

    Raises:
        ValueError: A parameter or a key name is declared twice.
    """
    key_names = {name: name for name in names} | renamed
    if len(set(key_names.values())) < len(names) + len(renamed):
        raise ValueError(f"A parameter or a key name is declared twice in {names} and {renamed}.")
    return key_names


@dataclass(frozen=True)
class StageType:
    """A stage function and how to run it.

    Functions are referenced by name, so that planning imports neither torch nor fairseq.
    """

    name: str
    """The prefix of its stages' directory names. It never changes once released."""
    function: str
    """`module:name` of a function that takes an empty output directory and keyword arguments."""
    resources: str = "prepare"
    """The resource group: the field of `LauncherSettings` that sets its jobs' resources."""
    version: int = 1
    """Increment it when the function's output changes, to invalidate the cached stages."""
    sharded: bool = False
    """Whether the function takes a `shard` argument, and runs in one job for each shard."""
    join: str | None = None
    """`module:name` of a function to call, with the same arguments, on the merged output of the shards."""
    resumable: bool = False
    """Whether the function takes a `work` directory that survives a kill. It runs in one process per GPU."""
    deterministic: bool = True
    """Whether a rerun reproduces the output. If not, evicting a damaged stage also evicts its dependents."""
    keys: dict[str, str] = field(kw_only=True, hash=False)
    """The result of `declare_keys`, for every argument that a plan may pass."""

    def apply_key_names(self, arguments: Mapping[str, object]) -> dict[str, object]:
        """Return `arguments` under their names in the cache key. Raise TypeError if one is not declared."""
        if undeclared := sorted(arguments.keys() - self.keys.keys()):
            raise TypeError(
                f"The {self.name} stage declares no key name for {', '.join(undeclared)}. "
                'If a parameter was renamed, keep its key name with declare_keys(new_name="old_name").'
            )
        return {self.keys[name]: value for name, value in arguments.items()}


@dataclass(kw_only=True)
class Stage:
    """A node of the graph, as stages.json records it.

    Two stages with different cache keys may turn out to be equivalent once their dependencies have run. Each
    then has a `digest_stage` that publishes an equivalence digest (`Cache.read_equivalence_digest`). If the
    digests are equal, the later stage is skipped and its links point to the earlier one.
    """

    name: Annotated[str, Stored("name")]
    """`TYPE-KEY`, which is also the name of its directory in the cache."""
    type_name: Annotated[str, Stored("kind")]
    label: Annotated[str, Stored("label")]
    shard_count: Annotated[int, Stored("shards")] = 1
    dependencies: Annotated[list[str], Stored("needs")] = field(default_factory=list)
    """The names of the stages whose directories it reads."""
    digest_stage: Annotated[str | None, Stored("selection")] = None
    equivalence_candidates: Annotated[dict[str, str], Stored("stand_ins")] = field(default_factory=dict)
    """The names of the earlier stages that may be equivalent to it, by the name of their digest stage."""

    @property
    def signature(self) -> str:
        """What represents this stage in the cache keys of its dependents."""
        return self.name

    @property
    def title(self) -> str:
        return f"{self.type_name} {self.label}"

    @property
    def prerequisites(self) -> list[str]:
        """The names of the stages that must end first: its dependencies and its candidates' digest stages."""
        return [*self.dependencies, *self.equivalence_candidates]
