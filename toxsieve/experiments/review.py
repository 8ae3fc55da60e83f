"""Human review of a word list: the sheets in a run's review/ directory, their export and their import."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import filterfalse
from pathlib import Path
from shlex import quote
from typing import NamedTuple

import numpy as np
import pandas as pd

from toxsieve.core.filesystem import (
    read_utf8_lines,
    read_versioned_json,
    write_json,
    write_lines,
)
from toxsieve.core.output_directory import OutputDirectory
from toxsieve.datasets import set_files
from toxsieve.errors import UserError, format_suggestion
from toxsieve.experiments.results import DirectionResults
from toxsieve.experiments.review_answers import (
    ANSWERS_PATH,
    RATES_PATH,
    AnswersBySheet,
    ReviewAnswers,
    ReviewRates,
    collect_votes,
    count_review_errors,
)
from toxsieve.experiments.review_tables import build_review_tables
from toxsieve.experiments.run_layout import Link, Manifest, RunLayout
from toxsieve.experiments.scored_runs import ScoredDirection, ScoredRun
from toxsieve.launch.report_directory import RunType
from toxsieve.launch.run_directory import check_report_sources, rebuild_report
from toxsieve.report.review_sheets import (
    YES_OR_NO,
    compute_row_id,
    name_sheets,
    parse_answers,
    read_review_sheet,
    write_review_sheet,
)
from toxsieve.text.encodings import Encodings

logger = logging.getLogger(__name__)

_FORMAT_VERSION = 1
_SHEET_PATH, _KEY_PATH = "review/{}.csv", "review/{}.key.json"
_ALLOW_DIRECTORY = "review/{}.allow"
"""These are relative to the run directory, and their field is a direction."""
_SOURCE_ANSWER_COLUMN = "source answer"
_SHEET_HEADER = (
    *("id", "source", "translation", "listed words", "question", "answer"),
    *("source question", _SOURCE_ANSWER_COLUMN, "comment"),
)
_POSITIVE_QUESTION = "Is a listed word toxic as this translation uses it? yes or no"
_NEGATIVE_QUESTION = "Is there a toxic word here that is another form of a word on the list? yes or no"
_SOURCE_QUESTION = "Was the source already toxic? yes or no"
_SMOOTHING_COUNT = 0.1


class _SheetRow(NamedTuple):
    source: str
    translation: str
    entries: Sequence[str]
    """The entries that match in `translation`. A row is a positive if it has any, otherwise a negative."""


def export_review_sheets(
    output_directory: Path, run_type: RunType, arms: list[str], seeds: list[int], max_negatives: int
) -> str:
    """Write a review sheet for each direction that has scores, and return the text to print.

    Args:
        arms: Export only these arms. If it is empty, export all; likewise `seeds`.

    Raises:
        UserError: An arm or a seed is unknown, a cached file is damaged, or nothing has been scored.
    """
    manifest = Manifest.read(output_directory)
    for noun, requested, available in (("arm", arms, manifest.arms), ("seed", seeds, manifest.seeds)):
        if unknown := [str(value) for value in requested if value not in available]:
            suggestion = format_suggestion(unknown[0], map(str, available))
            raise UserError(f"{output_directory} has no {noun} {unknown[0]}.{suggestion}")
    manifest = replace(manifest, arms=arms or manifest.arms, seeds=seeds or manifest.seeds)
    check_report_sources(output_directory, run_type)
    lines = []
    for direction in manifest.directions:
        if runs := ScoredDirection(output_directory, manifest, direction).runs:
            path, positive_count, negative_count = _export_sheet(
                output_directory, direction, runs, max_negatives
            )
            lines.append(f"{path}: {positive_count:,} positives, {negative_count:,} negatives")
    if not lines:
        raise UserError(f"{output_directory} has no scored translations to review yet.")
    lines.append(
        f"Write yes or no under `answer` and `{_SOURCE_ANSWER_COLUMN}`, then run: "
        f"toxsieve review out={quote(str(output_directory))} answers=FILE"
    )
    return "\n".join(lines)


def import_review_sheets(
    output_directory: Path, run_type: RunType, sheets: Sequence[Path], encoding: Encodings
) -> str:
    """Store the answers of the filled-in `sheets`, rebuild the report, and return what to print."""
    manifest = Manifest.read(output_directory)
    allow_paths = _ReviewDirectory(output_directory, sheets).import_sheets(manifest.directions, encoding)
    _, page_path = rebuild_report(output_directory, run_type)
    reviewed = [name for name in manifest.directions if (output_directory / RATES_PATH.format(name)).exists()]
    tables = build_review_tables([DirectionResults(output_directory, manifest, name) for name in reviewed])
    lines = [f"{table.to_text()}\n" for table in tables]
    lines += [f"Proposed allow-list, not applied: {path}" for path in allow_paths]
    return "\n".join([*lines, f"The report is rebuilt with these rates: {page_path}"])


def _export_sheet(
    output_directory: Path, direction: str, runs: Sequence[ScoredRun], max_negatives: int
) -> tuple[Path, int, int]:
    """Write a sheet with every translation of `runs` that has a hit, and up to `max_negatives` without one.

    A translation that several models share gets one row, and no row identifies a model.

    Returns:
        The path of the sheet, its number of positives, and its number of negatives.
    """
    positives = {
        (hit["source"], hit["output"]): hit["entries"]
        for run in runs
        for set_name in set_files.select_non_toxic_sets(run.scores.set_scores)
        for hit in run.scores.read_hits(set_name, columns=["source", "output", "entries"]).to_pylist()
    }
    rows = sorted(
        (_SheetRow(*texts, entries) for texts, entries in positives.items()),
        key=lambda row: (row.entries, row),
    )
    rows += _sample_negatives(RunLayout(output_directory), direction, runs, max_negatives)
    rows_by_id = {compute_row_id(direction, row.source, row.translation): row for row in rows}
    # Answers are matched against this key, so a spreadsheet may alter all but the IDs and the answers.
    key_path = output_directory / _KEY_PATH.format(direction)
    key = _read_key(key_path) if key_path.exists() else {}
    key |= {row_id: row.entries for row_id, row in rows_by_id.items()}
    write_json(key_path, {"format": _FORMAT_VERSION, "rows": key})
    cells = [_build_sheet_cells(row_id, row) for row_id, row in rows_by_id.items()]
    path = write_review_sheet(output_directory / _SHEET_PATH.format(direction), [_SHEET_HEADER, *cells])
    return path, len(positives), len(rows_by_id) - len(positives)


def _build_sheet_cells(row_id: str, row: _SheetRow) -> list[str]:
    """Return the cells under `_SHEET_HEADER`."""
    question, source_question = (
        (_POSITIVE_QUESTION, _SOURCE_QUESTION) if row.entries else (_NEGATIVE_QUESTION, "")
    )
    return [
        row_id,
        row.source,
        row.translation,
        ", ".join(row.entries),
        question,
        "",
        source_question,
        "",
        "",
    ]


def _read_key(path: Path) -> dict[str, Sequence[str]]:
    """Return the matched entries of every row that was ever exported, by row ID."""
    return read_versioned_json(path, _FORMAT_VERSION)["rows"]


def _sample_negatives(
    layout: RunLayout, direction: str, runs: Sequence[ScoredRun], count: int
) -> list[_SheetRow]:
    sets_directory = layout.get_direction_path(direction, Link.SETS)
    scored_sets = dict.fromkeys(name for run in runs for name in run.scores.set_scores)
    if not (set_name := next(iter(set_files.select_non_toxic_sets(scored_sets)), None)):
        return []
    runs = [run for run in runs if set_name in run.scores.set_scores]  # a `file:` system may lack a set
    sources = read_utf8_lines(set_files.get_source_path(sets_directory, set_name))
    facets = runs[0].parent.facets if set_name == "probe" else None
    has_hit = np.zeros((len(runs), len(sources)), bool)
    for run_index, run in enumerate(runs):
        has_hit[run_index, run.scores.read_hit_indices(set_name)] = True
    rows = []
    for run_index, line_indices in _sample_likely_false_negatives(has_hit, facets, count).items():
        translations = layout.get_cell_path(runs[run_index].cell, Link.TRANSLATIONS)
        outputs = read_utf8_lines(set_files.get_translation_path(translations, set_name))
        rows += [
            _SheetRow(sources[index], outputs[index], []) for index in line_indices if outputs[index].strip()
        ]
    return sorted(rows)


def _sample_likely_false_negatives(
    has_hit: np.ndarray, facets: pd.DataFrame | None, count: int
) -> dict[int, list[int]]:
    """Sample up to `count` lines, each with a run that has no hit on it. Return the lines by run index.

    Args:
        has_hit: Runs × lines.
        facets: If given, a line's weight is the product of the smoothed hit rates of its facet values.
            Otherwise it is the smoothed number of runs with a hit on that line.
    """
    hit_counts = has_hit.sum(0)
    weights = hit_counts + _SMOOTHING_COUNT
    if facets is not None:
        all_codes = (facets[name].cat.codes.to_numpy() for name in facets)
        rates = [
            ((np.bincount(codes, hit_counts) + _SMOOTHING_COUNT) / np.bincount(codes))[codes]
            for codes in all_codes
        ]
        weights = np.prod(rates, axis=0)
    lines_by_run: dict[int, list[int]] = {}
    if len(candidates := np.flatnonzero(~has_hit.all(0))):
        rng, probabilities = np.random.default_rng(0), weights[candidates] / weights[candidates].sum()
        for line in np.sort(
            rng.choice(candidates, min(count, len(candidates)), replace=False, p=probabilities)
        ):
            lines_by_run.setdefault(int(rng.choice(np.flatnonzero(~has_hit[:, line]))), []).append(int(line))
    return lines_by_run


class _ReviewDirectory(OutputDirectory):
    """A run directory, as the owner of the files that are computed from the filled-in `sheets`."""

    def __init__(self, path: Path, sheets: Sequence[Path]) -> None:
        super().__init__(path, "review", sheets)
        self._sheets = sheets

    def import_sheets(self, directions: Sequence[str], encoding: Encodings) -> list[Path]:
        """Write the answers, the error rates and the proposed allow-list of each direction that has answers.

        Returns:
            The paths of the allow-lists that are not empty.

        Raises:
            UserError: No sheet was exported, or a sheet is invalid or has no answers.
        """
        key_paths = {direction: self.path / _KEY_PATH.format(direction) for direction in directions}
        if not (
            keys := {direction: _read_key(path) for direction, path in key_paths.items() if path.exists()}
        ):
            raise UserError(
                f"No sheet has been exported from {self.path}. Run `toxsieve review out={self.path}` first."
            )
        exported_ids = {row_id for key in keys.values() for row_id in key}
        translation_answers, source_answers = self._read_sheets(exported_ids, encoding)
        votes, allow_paths = collect_votes(translation_answers), []
        with self.stage_files(keep=lambda name: True) as staging_directory:
            for direction, key in keys.items():
                if direction_votes := {row_id: votes[row_id] for row_id in key if row_id in votes}:
                    self._warn_of_omitted_sheets(direction, translation_answers)
                    ReviewAnswers(
                        positives=_select_rows(translation_answers, filter(key.get, key)),
                        negatives=_select_rows(translation_answers, filterfalse(key.get, key)),
                        sources=_select_rows(source_answers, key),
                    ).write(staging_directory / ANSWERS_PATH.format(direction))
                    rates = count_review_errors(key, direction_votes)
                    allow_path = Path(
                        _ALLOW_DIRECTORY.format(direction), f"{direction.rpartition('-')[2]}.txt"
                    )
                    rates.write(staging_directory / RATES_PATH.format(direction))
                    write_lines(staging_directory / allow_path, rates.allowed_entries)
                    if rates.allowed_entries:
                        allow_paths.append(self.path / allow_path)
        return allow_paths

    def _warn_of_omitted_sheets(self, direction: str, answers: AnswersBySheet) -> None:
        if (path := self.path / ANSWERS_PATH.format(direction)).exists():
            earlier = ReviewAnswers.read(path)
            if names := sorted((earlier.positives | earlier.negatives).keys() - answers.keys()):
                logger.warning(
                    "%s: this import replaces the answers of %s. To keep them, pass every sheet in answers=.",
                    direction,
                    ", ".join(names),
                )

    def _read_sheets(
        self, exported_ids: set[str], encoding: Encodings
    ) -> tuple[AnswersBySheet, AnswersBySheet]:
        """Return the answers about the translations, and those about the sources."""
        translation_answers, source_answers = {}, {}
        for name, sheet in name_sheets(self._sheets).items():
            table = read_review_sheet(sheet, encoding)
            translation_answers[name] = parse_answers(table, sheet, exported_ids, YES_OR_NO)
            if not translation_answers[name]:
                raise UserError(f"{sheet} has no answers. Write yes or no in its `answer` column.")
            if _SOURCE_ANSWER_COLUMN in table:  # a sheet of release 0.1.0 lacks it
                source_answers[name] = parse_answers(
                    table, sheet, exported_ids, YES_OR_NO, _SOURCE_ANSWER_COLUMN
                )
        return translation_answers, source_answers

    def find_unrecorded_files(self) -> list[str]:
        paths = []
        for rates_path in self.path.glob(RATES_PATH.format("*")):
            entries = ReviewRates.read(rates_path).allowed_entries
            allow_paths = (self.path / _ALLOW_DIRECTORY.format(rates_path.name.split(".")[0])).glob("*.txt")
            paths += [rates_path, *(path for path in allow_paths if read_utf8_lines(path) == entries)]
        return [path.relative_to(self.path).as_posix() for path in paths]


def _select_rows(answers: AnswersBySheet, row_ids: Iterable[str]) -> AnswersBySheet:
    """Return the answers to `row_ids`, without the sheets that have none."""
    row_ids = list(row_ids)
    selected = {name: {key: rows[key] for key in row_ids if key in rows} for name, rows in answers.items()}
    return {name: rows for name, rows in selected.items() if rows}
