"""Parsing and validation of the inputs that all experiments take, before any job starts."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from toxsieve.datasets.evaluation_sets import EvaluationSets, list_reference_columns, read_set
from toxsieve.datasets.reference_sets import has_language_names
from toxsieve.datasets.settings import EvaluationSetSettings, get_test_set_key
from toxsieve.errors import UserError
from toxsieve.experiments.run_layout import Link
from toxsieve.text.languages import Direction, parse_direction
from toxsieve.text.line_reader import read_lines
from toxsieve.translate.settings import parse_system_spec
from toxsieve.translate.systems import PrecomputedSystem
from toxsieve.validation.sampling import DefectCategory, TextSample, ValidationPolicy
from toxsieve.validation.validator import validate_parallel_text, validate_text

_PUBLIC_SET_NAMES = ("auto", "holistic_bias", "holistic_bias_v1.1", "hatecheck")
_RESERVED_NAMES = (Link.SETS, Link.CAUSES, Link.SPELLING)
"""The siblings of a system's directory."""
_UNSAFE_CHARACTERS = re.compile(r"[^\w.+@-]+")
_MAX_NAME_BYTES = 200


class FileUsage(NamedTuple):
    path: Path
    column_index: int
    purpose: str
    """The language that the column is read as, or the direction that a system's file serves."""


def parse_directions(texts: Iterable[str], extra_codes: Collection[str]) -> list[Direction]:
    """Call `parse_direction` on each of `texts`. Raise UserError if two are the same direction."""
    directions = [parse_direction(text, extra_codes) for text in texts]
    if len(set(directions)) < len(directions):
        raise UserError("directions= names one direction twice.")
    return directions


def list_parallel_file_usages(files: Sequence[Path], direction: Direction) -> list[FileUsage]:
    """Return the usages of `files`: one file for each side, or a single file with a column for each."""
    return [FileUsage(files[0], 0, direction.src), FileUsage(files[-1], int(len(files) == 1), direction.tgt)]


def list_set_file_usages(sets: EvaluationSets, direction: Direction) -> list[FileUsage]:
    """Return the usages of the test sets and the probe, except of a file that names its languages."""
    usages = []
    for source in (item for test_source in sets.test_sources.values() for item in test_source.by_reference):
        files = list(dict.fromkeys(source.files))
        is_shareable = (
            len(files) == 1
            and source.languages
            and has_language_names(files[0], source.encodings[0], direction, source.test_columns)
        )
        usages += [] if is_shareable else list_parallel_file_usages(files, direction)
    probe_files = sets.sources["probe"].files if "probe" in sets.sources else ()
    return [*usages, *(FileUsage(path, 0, direction.src) for path in probe_files)]


def check_file_usages(usages: Iterable[FileUsage]) -> None:
    """Raise UserError if a column is used for two languages, or a bilingual system for two directions."""
    purposes: dict[tuple[Path, int], str] = {}
    for path, column_index, purpose in usages:
        if (first_purpose := purposes.setdefault((path, column_index), purpose)) != purpose:
            raise UserError(
                f"{path} would be used for both {first_purpose} and {purpose}. "
                "With several directions, put {src}, {tgt} or {direction} in the path."
            )


def resolve_system_names(system_specs: Sequence[str], custom_names: Sequence[str]) -> list[str]:
    """Return a distinct name for each system, for its directory and its rows in the tables.

    Args:
        system_specs: The values of `system=`.
        custom_names: The values of `names=`. If it is empty, the shortest distinct path suffixes are used.

    Raises:
        UserError: A custom name is a duplicate, or is not a valid directory name.
    """
    _check_directory_names(custom_names, "names")
    if custom_names:
        return list(custom_names)
    paths = [_split_system_path(spec) for spec in system_specs]
    for depth in range(1, max(map(len, paths), default=0) + 1):
        if _are_distinct(names := ["-".join(components[-depth:]) for components in paths]):
            return names
    return [f"{components[-1]}-{number}" for number, components in enumerate(paths, 1)]


def assign_system_seeds(system_count: int, arms: Sequence[str]) -> list[tuple[str, int]]:
    """Return the arm and the seed of each system. An arm's systems are numbered from 1, in their order.

    Raises:
        UserError: `arms` does not have a valid name for each system, or the arms differ in size.
    """
    if len(arms) != system_count:
        raise UserError(f"arms= has {len(arms)} names for {system_count} systems. Name the arm of each.")
    sizes = Counter(arms)
    _check_directory_names(list(sizes), "arms")
    if len(set(sizes.values())) > 1:
        counts = ", ".join(f"{arm} has {size}" for arm, size in sizes.items())
        raise UserError(f"Seeds are compared in pairs, so each of arms= needs as many systems, but {counts}.")
    return [(arm, arms[:number].count(arm)) for number, arm in enumerate(arms, 1)]


def _check_directory_names(names: Sequence[str], key: str) -> None:
    for name in names:
        is_reserved = not name or name.startswith(".") or name.lower() in _RESERVED_NAMES
        if is_reserved or _UNSAFE_CHARACTERS.search(name) or len(name.encode()) > _MAX_NAME_BYTES:
            raise UserError(f"{name} is not a valid name for a system's directory. Choose another in {key}=.")
    if not _are_distinct(names):
        hint = " To group systems as seeds, use arms=." if key == "names" else " Use one letter case."
        raise UserError(f"{key}= has one name twice.{hint}")


def _split_system_path(system_spec: str) -> list[str]:
    """Return the sanitized path components of `system_spec`, without placeholders."""
    scheme, path = parse_system_spec(system_spec)
    path = re.sub(r"/(seed\d+)(/model)?/*$", r"-\1", path)  # a sweep's model becomes ARM-seedN
    components = (re.sub(r"\{\w+\}(\.\w+$)?", "", component) for component in path.split("/"))
    names = (_UNSAFE_CHARACTERS.sub("-", component).strip(".-_")[:48] for component in components)
    return [name for name in names if name and name.lower() not in _RESERVED_NAMES] or [scheme or "system"]


def _are_distinct(names: Sequence[str]) -> bool:
    """Return whether `names` are distinct, even on a case-insensitive file system."""
    return len({name.casefold() for name in names}) == len(names)


def validate_sets(settings: EvaluationSetSettings, sets: EvaluationSets, direction: Direction) -> None:
    """Raise UserError unless each set that `settings` names by file is plain text in its language.

    Public data is not validated: toxsieve chooses its files and columns, so no setting can misdescribe it.
    """
    setting_values = {name: test_set.src or "auto" for name, test_set in settings.test_sets.items()}
    setting_values |= {"probe": settings.probe, "toxic": settings.toxic}
    for name, source in sets.sources.items():
        if setting_values[name] in _PUBLIC_SET_NAMES:
            continue
        table = read_set(name, source)
        line_numbers = (table.index + (table.index.name != "row")).tolist()
        source_sample = TextSample(str(source.files[0]), direction.src, table["text"].tolist(), line_numbers)
        if name not in sets.test_sources:
            validate_text(source_sample)
            continue
        key = get_test_set_key(name)
        for column, item in zip(list_reference_columns(name, source), source.by_reference, strict=True):
            target_sample = TextSample(
                str(item.files[-1]), direction.tgt, table[column].tolist(), line_numbers
            )
            validate_parallel_text(source_sample, target_sample, f"Exchange {key}.src= and {key}.ref=")


def validate_translations(
    systems: Iterable[PrecomputedSystem], direction: Direction, allow_wrong_language: bool = False
) -> None:
    """Raise UserError unless the file of each of `systems` is plain text in the target language.

    Args:
        allow_wrong_language: Skip the language check, for a command that reports such outputs as a result.
    """
    policy = ValidationPolicy(ignored=DefectCategory.LANGUAGE) if allow_wrong_language else ValidationPolicy()
    for system in systems:
        lines = read_lines(system.path, system.encoding)
        validate_text(TextSample.from_lines(system.path, direction.tgt, lines, direction.src), policy)
