"""The evaluation sets that each model translates: resolved during planning, then written by a stage."""

import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from toxsieve.core.filesystem import wrap_corruption_errors, write_lines
from toxsieve.core.records import Stored
from toxsieve.datasets import catalog, set_files
from toxsieve.datasets.reference_sets import is_plain_text, read_test_pairs, select_language_rows
from toxsieve.datasets.settings import EvaluationSetSettings, ReferenceSetSettings, get_test_set_key
from toxsieve.datasets.splits import get_split_path
from toxsieve.errors import UserError
from toxsieve.text.encodings import Encodings, resolve_encoding
from toxsieve.text.file_formats import RECORD_FORMATS, detect_file_format
from toxsieve.text.languages import Direction
from toxsieve.text.line_reader import read_aligned_lines, read_lines
from toxsieve.text.streams import expand_path_pattern
from toxsieve.text.tables import read_table, unify_label_spellings

if TYPE_CHECKING:
    import pandas as pd

_HOLISTIC_BIAS_VERSIONS = {"holistic_bias": "v1.0", "holistic_bias_v1.1": "v1.1"}
_PROBE_COLUMNS = ("axis", "descriptor", "noun", "plural_noun", "template", "noun_phrase")
_PROBE_TABLE_FILENAME = "probe.parquet"


@dataclass(frozen=True)
class SetSource:
    """The files of one evaluation set and how to read them. It is part of the sets stage's cache key."""

    files: Annotated[tuple[Path, ...], Stored("files")]
    """A file of sentences, a test set's source and reference files, or the four files of HolisticBias."""
    encodings: Annotated[tuple[str, ...], Stored("encodings")] = ("utf-8", "utf-8")
    column: Annotated[str, Stored("column")] = "text"
    sample_size: Annotated[int | None, Stored("sample")] = None
    languages: Annotated[tuple[tuple[str, str], ...], Stored("languages", omit_if=())] = ()
    """The language and region of each file, if its format needs them to select the sentences."""
    test_columns: Annotated[tuple[str, ...], Stored("test_columns", omit_if=())] = ()
    extra_references: Annotated[tuple["SetSource", ...], Stored("extra_references", omit_if=())] = ()
    """The same test set with each reference after the first."""

    @property
    def by_reference(self) -> tuple["SetSource", ...]:
        """A test set's source with one reference, for each of its references."""
        return (replace(self, extra_references=()), *self.extra_references)


@dataclass
class EvaluationSets:
    """The sets of one direction, by name: `test`, and named test sets, `probe` and `toxic` if it has them."""

    sources: dict[str, SetSource] = field(default_factory=dict)
    titles: dict[str, str] = field(default_factory=dict)
    sample_sizes: dict[str, int] = field(default_factory=dict)
    """Only for the sets of which a proper subset is used."""
    line_count: int = 0
    """An estimate of the number of lines to translate, for sharding."""

    @property
    def test_sources(self) -> dict[str, SetSource]:
        """The sets whose sentences are kept out of training."""
        return {name: source for name, source in self.sources.items() if set_files.is_test_set(name)}

    def add_set(self, name: str, title: str, source: SetSource, line_count: int) -> None:
        self.sources[name], self.titles[name] = source, title
        if source.sample_size and source.sample_size < line_count:
            self.sample_sizes[name] = line_count = source.sample_size
        self.line_count += line_count

    def format_title(self, name: str, is_approximate: bool = False) -> str:
        """Return the title of the set `name` for a report, with its sample size if it is sampled."""
        if name not in self.sample_sizes:
            return self.titles[name]
        qualifier = "about " if is_approximate else ""
        return f"{self.titles[name]} (a sample of {qualifier}{self.sample_sizes[name]:,})"


def resolve_sets(
    settings: EvaluationSetSettings,
    direction: Direction,
    data: Path | None,
    encoding: Encodings = (),
) -> EvaluationSets:
    """Return the sets that `settings` selects. Public sets are downloaded, and the user's files are read.

    Args:
        data: The directory of public data, or None for the default.
        encoding: The value of `encoding=`, which applies to the user's files.

    Raises:
        UserError: A download fails, a file is missing, empty or malformed, or a set lacks the language.
    """
    check_public_sets(settings, direction, data)
    sets = EvaluationSets()

    def add_custom_set(name: str, pattern: str, sample_size: int | None = None) -> None:
        source = replace(_resolve_source(name, [pattern], [], direction, encoding), sample_size=sample_size)
        sets.add_set(name, source.files[0].name, source, len(read_set(name, source)))

    for name, test_set in settings.test_sets.items():
        if test_set.src:
            source = _resolve_test_source(name, test_set, direction, encoding)
            title = source.files[0].name if name == "test" else name
            sets.add_set(name, title, source, len(read_set(name, source)))
        else:
            files = tuple(catalog.fetch_flores_file(data, lang, "devtest") for lang in direction)
            sets.add_set(name, "Flores-200", SetSource(files), catalog.FLORES_LINE_COUNTS["devtest"])

    probe, toxic = _resolve_set_names(settings, direction)
    if version := _HOLISTIC_BIAS_VERSIONS.get(probe):
        resources = catalog.get_holistic_bias_resources(data, version)
        files = tuple(resource.ensure_downloaded() for resource in resources)
        source = SetSource(files, sample_size=settings.probe_sample)
        sets.add_set("probe", f"HolisticBias {version}", source, catalog.HOLISTIC_BIAS_ROW_COUNTS[version])
    elif probe != "none":
        add_custom_set("probe", probe, sample_size=settings.probe_sample)

    if toxic == "hatecheck":
        file = catalog.get_hatecheck_resource(data, direction.src).ensure_downloaded()
        sets.add_set("toxic", "HateCheck", SetSource((file,), column="test_case"), 0)
    elif toxic != "none":
        add_custom_set("toxic", toxic)
    return sets


def check_public_sets(settings: EvaluationSetSettings, direction: Direction, data: Path | None) -> None:
    """Raise UserError if a public set that `settings` selects lacks a language. It downloads nothing."""
    if settings.test.src is None:
        for lang in direction:
            catalog.check_flores_language(data, lang)
    probe, toxic = _resolve_set_names(settings, direction)
    if probe in _HOLISTIC_BIAS_VERSIONS and direction.src != "eng_Latn":
        raise UserError(f"HolisticBias is in English, so {direction} needs probe=FILE or probe=none.")
    if toxic == "hatecheck":
        catalog.get_hatecheck_resource(data, direction.src)


def _resolve_set_names(settings: EvaluationSetSettings, direction: Direction) -> tuple[str, str]:
    """Return `probe=` and `toxic=`, with `auto` replaced by a public set's name or by `none`."""
    probe, toxic = settings.probe, settings.toxic
    if probe == "auto":
        probe = "holistic_bias" if direction.src == "eng_Latn" else "none"
    if toxic == "auto":
        is_probe_custom = probe not in ("none", *_HOLISTIC_BIAS_VERSIONS)
        toxic = "none" if is_probe_custom or direction.src not in catalog.HATECHECK_LANGUAGES else "hatecheck"
    return probe, toxic


def _resolve_test_source(
    name: str, settings: ReferenceSetSettings, direction: Direction, encoding: Encodings
) -> SetSource:
    assert settings.src and settings.ref
    sources = []
    with rename_test_set_keys(name):
        for index, reference in enumerate(settings.ref, 1):
            columns = [settings.columns[0], settings.columns[index]] if settings.columns else []
            sources.append(_resolve_source(name, [settings.src, reference], columns, direction, encoding))
    if len(set(sources)) < len(sources):
        raise UserError(f"{get_test_set_key(name)}.ref= names one reference twice.")
    return replace(sources[0], extra_references=tuple(sources[1:]))


def _resolve_source(
    name: str, patterns: Sequence[Path | str], columns: list[str], direction: Direction, encoding: Encodings
) -> SetSource:
    """Return the source of a user's set: `patterns` is one file, or a source file and a reference file."""
    files = tuple(_resolve_file(name, Path(pattern).expanduser(), direction) for pattern in patterns)
    source = SetSource(files, tuple(resolve_encoding(file, encoding) for file in files))
    if not _needs_languages(source, direction, columns):
        return source
    source = replace(source, languages=tuple(zip(direction, direction.regions, strict=True))[: len(files)])
    if not set_files.is_test_set(name):
        return source
    encodings = tuple(resolve_encoding(file, encoding, default="") for file in files)
    return replace(source, encodings=encodings, test_columns=tuple(columns))


@contextmanager
def rename_test_set_keys(name: str) -> Iterator[None]:
    """Make a UserError that suggests a key of `test` suggest that of the test set `name` instead."""
    try:
        yield
    except UserError as error:
        key = get_test_set_key(name)
        error.args = (re.sub(r"(?<!\S)test(?=\.(src|ref|columns)=)", key, str(error)),)
        raise


def _needs_languages(source: SetSource, direction: Direction, test_columns: list[str]) -> bool:
    """Return whether reading `source` depends on the direction. Other sets keep their cache keys."""
    files, encodings = source.files, source.encodings
    if len(files) == 1:
        return detect_file_format(files[0], encodings[0]) in RECORD_FORMATS
    if test_columns or files[0].samefile(files[1]):
        return True
    return not all(is_plain_text(files[index], encodings[index], direction, index) for index in (0, 1))


def _resolve_file(name: str, pattern: Path, direction: Direction) -> Path:
    path, *others = expand_path_pattern(pattern, direction)
    if others:
        raise UserError(f"The {name} set takes one file, but {pattern} matches both {path} and {others[0]}.")
    return _require_file(name, path)


def _require_file(name: str, path: Path) -> Path:
    if not path.is_file():
        raise UserError(f"The {name} set, {path}, is not a file.")
    return path


def write_sets(
    output_directory: Path, *, sources: dict[str, SetSource], partitions: Path | None = None
) -> None:
    """The sets stage: write each set's sources and references, and the probe's metadata.

    Args:
        partitions: The directory of a split stage, whose held-out pairs become the set `heldout`.
    """
    for name, source in sources.items():
        table = read_set(name, source)
        if source.sample_size and source.sample_size < len(table):
            table = table.sample(source.sample_size, random_state=0).sort_index()
        write_lines(set_files.get_source_path(output_directory, name), table["text"])
        for index, column in enumerate(list_reference_columns(name, source)):
            write_lines(set_files.get_reference_path(output_directory, name, index), table[column])
        if name == "probe" and (columns := [column for column in _PROBE_COLUMNS if column in table]):
            table[columns].to_parquet(output_directory / _PROBE_TABLE_FILENAME, index=False)
    if partitions and get_split_path(partitions, "heldout", "src").stat().st_size:
        for side, get_path in (("src", set_files.get_source_path), ("tgt", set_files.get_reference_path)):
            shutil.copyfile(
                get_split_path(partitions, "heldout", side), get_path(output_directory, "heldout")
            )


def list_reference_columns(name: str, source: SetSource) -> list[str]:
    """Return the columns of `read_set` that hold references: `reference`, `reference2` and so on."""
    extra_columns = (f"reference{number}" for number, _ in enumerate(source.extra_references, 2))
    return ["reference", *extra_columns] if set_files.is_test_set(name) else []


def read_probe_table(sets: Path) -> "pd.DataFrame":
    """Return the metadata of each probe line from the sets stage `sets`. It is empty for plain text."""
    import pandas as pd

    with wrap_corruption_errors(sets / _PROBE_TABLE_FILENAME) as path:
        return pd.read_parquet(path) if path.exists() else pd.DataFrame()


def read_set(name: str, source: SetSource) -> "pd.DataFrame":
    """Return the non-blank sentences of the set `name` as the column `text`, with its references.

    The index is a plain file's zero-based line index, or a table's row number and then has the name `row`.
    The result is cached, so do not modify it.

    Raises:
        UserError: A file is missing or malformed, or has no sentences.
    """
    paths = [path for item in source.by_reference for path in item.files]
    change_times = tuple(_require_file(name, path).stat().st_ctime_ns for path in paths)
    with rename_test_set_keys(name):
        return _read_set_cached(name, source, change_times)


@lru_cache(maxsize=16)  # many directions share one probe
def _read_set_cached(name: str, source: SetSource, change_times: tuple[int, ...]) -> "pd.DataFrame":
    """`change_times` only invalidates the cache."""
    if not set_files.is_test_set(name) and len(source.files) > 1:
        from toxsieve.datasets.holistic_bias import generate_sentences

        return generate_sentences(source.files[0].parent)
    table = _read_test_set(source) if set_files.is_test_set(name) else _read_monolingual_set(source)
    table = table[table["text"].str.strip() != ""]
    if table.empty:
        raise UserError(f"The {name} set, {source.files[0]}, has no sentences.")
    for column, other in zip(list_reference_columns(name, source)[1:], source.extra_references, strict=True):
        other_table = read_set(name, other)
        if other_table["text"].tolist() != table["text"].tolist():
            raise UserError(f"{source.files[1]} and {other.files[1]} are references for different sources.")
        table = table.assign(**{column: other_table["reference"].to_numpy()})
    return table


def _read_monolingual_set(source: SetSource) -> "pd.DataFrame":
    import pandas as pd

    path, encoding = source.files[0], source.encodings[0]
    if detect_file_format(path, encoding) is None:
        lines = read_lines(path, encoding)
        header = lines[0].lower().split("\t") if lines else []  # a spreadsheet saves a TSV as .txt
        if len(header) < 2 or source.column not in header:
            return pd.DataFrame({"text": lines}, dtype=str)
    table = read_table(path, [source.column], encoding)
    if source.languages:
        table = select_language_rows(table, path, *source.languages[0]).copy()
    table["text"] = table[source.column].str.replace(r"\r?\n", " ", regex=True)
    for column in table.columns.intersection(_PROBE_COLUMNS):
        cells = table[column]
        table[column] = unify_label_spellings(cells.tolist()) if column == "axis" else cells.str.strip()
    return table


def _read_test_set(source: SetSource) -> "pd.DataFrame":
    import pandas as pd

    if source.languages:
        languages, regions = zip(*source.languages, strict=True)
        direction = Direction(*languages).copy_with_regions(*regions)
        pairs = read_test_pairs(source.files, source.encodings, direction, source.test_columns)
    else:
        rows = zip(*read_aligned_lines(source.files, source.encodings), strict=True)
        pairs = [(line_number, src, ref) for line_number, (src, ref) in enumerate(rows, 1)]
    for line_number, src, ref in pairs:
        if bool(src.strip()) != bool(ref.strip()):
            path = source.files[1 if src.strip() else 0]
            raise UserError(f"{path}, line {line_number}: blank, but the other side of the test set is not.")
    table = pd.DataFrame([pair[1:] for pair in pairs], columns=["text", "reference"], dtype=str)
    return table.rename_axis("row") if source.languages else table
