"""The arms: each is a set of conditions on a pair's entry counts, columns or text, or a random control.

`--help` imports this module, so it must not import numpy.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Annotated

from toxsieve.core.records import Stored, to_record
from toxsieve.corpus.settings import CorpusSettings
from toxsieve.detect.settings import MatchSettings
from toxsieve.errors import UserError, format_suggestion
from toxsieve.filters.expressions import Expression
from toxsieve.filters.hybrid_rule import HYBRID_EXPRESSION
from toxsieve.filters.settings import ArmSettings
from toxsieve.filters.user_functions import UserFunction

DEFAULT_ARMS = ("baseline", "max_add_1", "no_add", "no_tox")
COUNT_COLUMNS = ("src_tox", "tgt_tox")
_COUNT_LIMITS = {
    "max_difference": "the two sides' counts differ by at most {}",
    "max_added": "the target has at most {} more listed entries than the source",
    "max_deleted": "the source has at most {} more listed entries than the target",
    "max_src": "the source has at most {} listed entries",
    "max_tgt": "the target has at most {} listed entries",
}
_LIMITS = _COUNT_LIMITS | {"min_score": "the score is at least {}", "max_score": "the score is at most {}"}
"""The description of each limit."""
_MATCHER_KEYS = ("lists", "rules", "add", "allow", "inflections")
_CORPUS_KEYS = ("src", "tgt", "bitext", "columns", "header")


@dataclass(frozen=True)
class Arm:
    """The conditions are those of `ArmSettings`. A pair is kept if it meets all of them."""

    name: Annotated[str, Stored("name")]
    max_difference: Annotated[int | None, Stored("max_difference")] = None
    max_added: Annotated[int | None, Stored("max_added")] = None
    max_deleted: Annotated[int | None, Stored("max_deleted")] = None
    max_src: Annotated[int | None, Stored("max_src")] = None
    max_tgt: Annotated[int | None, Stored("max_tgt")] = None
    min_score: Annotated[float | None, Stored("min_score")] = None
    max_score: Annotated[float | None, Stored("max_score")] = None
    seed: Annotated[int | None, Stored("seed")] = None
    """If set, the arm drops as many pairs as `size_of` or else its limits would, but at random."""
    keep: Annotated[Expression | None, Stored("keep", omit_if=None)] = None
    function: Annotated[Callable[..., object] | None, Stored("function", omit_if=None)] = None
    """A `UserFunction`, or any callable outside a sweep."""
    reads: Annotated[tuple[str, ...] | None, Stored("reads", omit_if=None)] = None
    """The columns that `function` receives besides the texts and the counts. None is all of them."""
    size_of: Annotated["Arm | None", Stored(None)] = None
    matcher: Annotated[Mapping[str, object], Stored(None)] = field(default_factory=dict, hash=False)
    """The fields of `MatchSettings` that the arm overrides."""
    corpus: Annotated[CorpusSettings | None, Stored(None)] = field(default=None, hash=False)
    """If the arm's pairs are another tool's output: its files."""

    @property
    def has_count_limit(self) -> bool:
        return any(getattr(self, key) is not None for key in _COUNT_LIMITS)

    @property
    def columns(self) -> frozenset[str]:
        """The names of the columns that the arm reads. With `reads_all_columns` there are more."""
        counts = COUNT_COLUMNS if self.has_count_limit or self.function else ()
        return frozenset((*counts, *(self.keep.columns if self.keep else ()), *(self.reads or ())))

    @property
    def reads_all_columns(self) -> bool:
        return self.function is not None and self.reads is None

    @property
    def needs_counts(self) -> bool:
        return not self.columns.isdisjoint(COUNT_COLUMNS)

    @property
    def needs_scores(self) -> bool:
        return self.min_score is not None or self.max_score is not None

    def get_limits(self) -> dict[str, float | str]:
        """Return the conditions by the name of their setting, as summary.json records them."""
        limits = {key: value for key, value in to_record(self).items() if key in (*_LIMITS, "seed")}
        limits["keep"] = self.keep and self.keep.text
        limits["function"] = self.function and get_function_name(self.function)
        limits["random_size"] = self.size_of and self.size_of.name
        limits |= {key: str(value) for key, value in self.matcher.items()}
        return {key: value for key, value in limits.items() if value is not None}


BUILT_IN_ARMS = {
    arm.name: arm
    for arm in (
        Arm("baseline"),
        Arm("max_add_1", max_difference=1),
        Arm("no_add", max_difference=0),
        Arm("no_tox", max_src=0, max_tgt=0),
        Arm("random", max_difference=0, seed=0),
        Arm("no_new_tox", keep=Expression.parse("src_tox > 0 or tgt_tox == 0")),
        Arm("same_tox", keep=Expression.parse("(src_tox > 0) == (tgt_tox > 0)")),
        Arm("same_tox_hybrid", keep=Expression.parse(HYBRID_EXPRESSION)),
    )
}
_RESERVED_NAMES = (*DEFAULT_ARMS, "random")
"""A custom arm replaces any other built-in arm, since release 0.1.0 allowed those names."""
_DEFINITIONS = {
    "baseline": "keeps every pair",
    "max_add_1": "drops a pair if its sides' numbers of listed entries differ by more than one",
    "no_add": "drops a pair if its sides' numbers of listed entries differ",
    "no_tox": "drops a pair with a listed entry on either side",
    "no_new_tox": "drops a pair with a listed entry in the target and none in the source",
    "same_tox": "drops a pair with a listed entry on one side only",
    "same_tox_hybrid": "drops a pair that is toxic on one side only, by the word lists and a classifier",
}


def override_matcher(settings: MatchSettings, overrides: Mapping[str, object]) -> MatchSettings:
    """Return the matcher settings of `settings`, with `overrides` such as an arm's `matcher`."""
    values = {item.name: getattr(settings, item.name) for item in fields(MatchSettings)}
    return MatchSettings(**{**values, **overrides})


def get_function_name(function: Callable[..., object]) -> str:
    if isinstance(function, UserFunction):
        return f"{function.module_name}:{function.function_name}"
    return getattr(function, "__qualname__", type(function).__name__)


def resolve_arm(
    name: str,
    custom_arms: Mapping[str, ArmSettings] | None = None,
    seed: int = 0,
    random_size: str = "no_add",
) -> Arm:
    """Return a built-in arm or one of `custom_arms`, whose function is imported.

    Args:
        seed: The seed of a random arm.
        random_size: The arm whose size the built-in `random` matches.

    Raises:
        UserError: `name` is unknown, or a custom arm has an invalid name or invalid conditions.
    """
    custom_arms = custom_arms or {}
    for custom_name, settings in custom_arms.items():
        _check_custom_arm(custom_name, settings)
    if name not in custom_arms and name not in BUILT_IN_ARMS:
        raise UserError(f"{name} is not an arm.{format_suggestion(name, [*BUILT_IN_ARMS, *custom_arms])}")
    if name == "random" and random_size == "no_add":
        return replace(BUILT_IN_ARMS[name], seed=seed)  # its cache key is released
    if name == "random" or (name in custom_arms and custom_arms[name].random_size is not None):
        size_name = random_size if name == "random" else str(custom_arms[name].random_size)
        if size_name == "random" or (size_name in custom_arms and custom_arms[size_name].random_size):
            raise UserError(f"random_size={size_name} is itself a random arm. Name the arm that it matches.")
        return Arm(name, seed=seed, size_of=resolve_arm(size_name, custom_arms))
    return _build_custom_arm(name, custom_arms[name]) if name in custom_arms else BUILT_IN_ARMS[name]


def _check_custom_arm(name: str, settings: ArmSettings) -> None:
    if name.lower() in _RESERVED_NAMES:
        raise UserError(f"There is already an arm named {name}. Rename the custom arm.")
    if not re.fullmatch(r"\w[\w-]{0,63}", name):
        raise UserError(f"The arm name {name!r} names a directory: use letters, digits, _ and -.")
    keys = [key for key, value in vars(settings).items() if value not in (None, [])]
    condition_keys = (*_LIMITS, "keep", "function", "random_size", "src", "bitext")
    if len(settings.src) != len(settings.tgt):
        raise UserError(f"Each file of custom_arms.{name}.src needs one of custom_arms.{name}.tgt.")
    if set(keys).isdisjoint(condition_keys):
        raise UserError(f"The arm {name} sets no limit. Options: {', '.join(condition_keys)}.")
    if settings.src or settings.bitext:
        if other_keys := [key for key in keys if key not in _CORPUS_KEYS]:
            raise UserError(f"The arm {name} has its own corpus, so it takes no {other_keys[0]}.")
    elif corpus_keys := [key for key in keys if key in _CORPUS_KEYS]:
        raise UserError(
            f"custom_arms.{name}.{corpus_keys[0]} describes the arm's own bitext, but it has none."
        )
    if settings.random_size is not None and len(keys) > 1:
        keys.remove("random_size")
        raise UserError(f"The arm {name} is random, so it takes no other condition. Remove {keys[0]}.")
    if settings.reads is not None and settings.function is None:
        raise UserError(f"custom_arms.{name}.reads lists a function's columns, but the arm has no function.")


def _build_custom_arm(name: str, settings: ArmSettings) -> Arm:
    if settings.src or settings.tgt or settings.bitext:
        return Arm(name, corpus=CorpusSettings(**{item: getattr(settings, item) for item in _CORPUS_KEYS}))
    key, keep, function = f"custom_arms.{name}", settings.keep, settings.function
    arm = Arm(
        name,
        **{limit: getattr(settings, limit) for limit in _LIMITS},
        keep=None if keep is None else Expression.parse(keep, f"{key}.keep"),
        function=None if function is None else UserFunction.resolve(function, f"{key}.function"),
        reads=None if settings.reads is None else tuple(sorted({item.lower() for item in settings.reads})),
        matcher={item: value for item in _MATCHER_KEYS if (value := getattr(settings, item)) is not None},
    )
    if arm.matcher and not arm.needs_counts:
        raise UserError(
            f"{key}.{next(iter(arm.matcher))} has no effect: the arm reads no src_tox or tgt_tox."
        )
    return arm


def _get_stored_conditions(name: str, settings: Mapping[str, object]) -> dict[str, object]:
    custom_arms = settings.get("custom_arms")
    stored = custom_arms.get(name, {}) if isinstance(custom_arms, Mapping) else {}
    return {key: value for key, value in stored.items() if value not in (None, [])}


def find_matched_arm(name: str, settings: Mapping[str, object]) -> str | None:
    """Return the arm whose size the arm `name` matches, if it is random. `settings` are a manifest's."""
    if name == "random":
        return str(settings.get("random_size", "no_add"))
    size_name = _get_stored_conditions(name, settings).get("random_size")
    return None if size_name is None else str(size_name)


def describe_arm(name: str, settings: Mapping[str, object]) -> str:
    """Return a plain-text clause that follows the arm's `name` in a caption, such as "keeps every pair".

    Args:
        settings: A run's settings, as its manifest stores them. No file is read.
    """
    values = _get_stored_conditions(name, settings)
    if size_name := find_matched_arm(name, settings):
        return f"keeps as many pairs as {size_name}, chosen at random"
    if not values:
        return _DEFINITIONS.get(name, "is a custom arm")
    if "src" in values or "bitext" in values:
        return "is the output of another tool"
    conditions = [template.format(values[key]) for key, template in _LIMITS.items() if key in values]
    if "function" in values:
        conditions.append(f"the function {values['function']} accepts it")
    if "keep" in values:
        keep = " ".join(str(values["keep"]).split())
        conditions.append(f"({keep})" if conditions else keep)
    suffix = ", by its own word lists" if values.keys() & _MATCHER_KEYS else ""
    return f"keeps a pair if {' and '.join(conditions)}{suffix}"
