"""Write the joint report of several sweeps or evaluations."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from toxsieve.core.filesystem import write_text
from toxsieve.core.output_directory import OutputDirectory
from toxsieve.errors import UserError
from toxsieve.experiments import joint_tables
from toxsieve.experiments.joint_runs import JointRecord, JointResults
from toxsieve.experiments.recommendation import build_recommendation, format_headline
from toxsieve.experiments.report_notes import list_caveats, list_warnings
from toxsieve.experiments.report_plots import (
    MAX_PLOTTED_DIRECTIONS,
    Plot,
    list_series,
    plot_deletions,
    plot_quality,
)
from toxsieve.experiments.report_publication import PublicationTables, name_directions
from toxsieve.experiments.report_tables import sort_by_toxicity
from toxsieve.experiments.results import DirectionResults
from toxsieve.experiments.run_layout import PLOT_DIRECTORY
from toxsieve.launch.manifest import MANIFEST_FILENAME
from toxsieve.report.formatting import format_quantity, join_names
from toxsieve.report.html import write_page
from toxsieve.report.tables import format_for_terminal, format_markdown_list
from toxsieve.text.tables import write_table

_PAGE_FILENAME = "report.html"
_MAX_PRINTED_COMPARISONS = 16
_LATEX_LABEL = "tab:toxsieve-joint"


def write_joint_report(
    run_directories: Sequence[Path], output_directory: Path, labels: Sequence[Mapping[str, str]] | None = None
) -> str:
    """Combine finished or unfinished runs in `output_directory`, and return the text to print.

    Args:
        labels: For each run, the settings that label it. By default, those in which the runs differ.

    Raises:
        UserError: A run is invalid, or a file in `output_directory` would be lost.
    """
    if (output_directory / MANIFEST_FILENAME).exists():
        raise UserError(
            f"{output_directory} holds a run, whose report the joint one would replace. Choose another out=."
        )
    directory = OutputDirectory(output_directory, "report")
    directory.check_writable(["results.csv", _PAGE_FILENAME])
    joint = JointResults(run_directories, labels)
    paths = [os.path.relpath(path.resolve(), output_directory.resolve()) for path in run_directories]
    with directory.stage_files() as staging_directory:
        JointRecord(paths, None if labels is None else list(map(dict, labels))).write(staging_directory)
        text = _write_files(joint, staging_directory)
    return f"{text}\n\nThe joint report is {output_directory / _PAGE_FILENAME}"


def rebuild_joint_report(output_directory: Path) -> str:
    """Call `write_joint_report` with the runs and labels that `output_directory` records."""
    record = JointRecord.read(output_directory)
    return write_joint_report(record.resolve_runs(output_directory), output_directory, record.labels)


def _write_files(joint: JointResults, directory: Path) -> str:
    comparisons, mismatches = list(joint_tables.compare_runs(joint)), joint_tables.list_mismatches(joint)
    publication = PublicationTables(
        joint.rows, joint.label_keys, {name for item in mismatches.values() for name in item}
    )
    first_table, second_table = publication.main_table.to_table(), publication.change_table.to_table()
    comparison_tables = joint_tables.build_comparison_tables(joint, comparisons)
    setting_table = joint_tables.build_setting_table(joint)
    conclusions, warnings, caveats = [], [*mismatches], []
    for run in joint.runs:
        all_results, name = list(run.results.values()), run.format_name()
        conclusions.append(
            f"{name}: {format_headline(all_results, [*map(build_recommendation, all_results)])}"
        )
        warnings += [f"{name}: {warning}" for warning in list_warnings(all_results)]
        caveats.append(list_caveats(all_results))
    notes = _merge_caveats(joint, caveats)
    summary = (
        f"{format_quantity(len(joint.runs), 'run')} in {format_quantity(len(joint.comparisons), 'direction')}"
    )
    summary += f", labelled by {join_names(joint.label_keys, 'and')}." if joint.label_keys else "."

    write_table(directory / "results.csv", joint_tables.generate_joint_csv_rows(joint))
    write_table(directory / "comparisons.csv", joint_tables.generate_comparison_rows(joint, comparisons))
    publication.write_latex(directory, _LATEX_LABEL)
    markdown = [first_table.to_markdown(), format_markdown_list([*conclusions, *warnings, *notes])]
    markdown += [
        table.to_markdown() for table in (second_table, *comparison_tables, setting_table) if table.rows
    ]
    write_text(directory / "table.md", "\n\n".join(markdown) + "\n")
    write_page(
        directory / _PAGE_FILENAME,
        Path(__file__).with_name("joint_report.html"),
        runs=joint.runs,
        summary=summary,
        conclusions=conclusions,
        warnings=warnings,
        notes=notes,
        main_table=first_table,
        change_table=second_table,
        comparison_tables=comparison_tables,
        setting_table=setting_table,
        plots=_plot_directions(joint, directory / PLOT_DIRECTORY),
    )
    differences = joint_tables.build_comparison_tables(joint, comparisons, publication.main_metrics)
    tables = [first_table, *(table for table in differences if len(table.rows) <= _MAX_PRINTED_COMPARISONS)]
    return format_for_terminal(tables, [*(table.caption for table in tables), *warnings, *conclusions])


def _merge_caveats(joint: JointResults, caveats_by_run: Sequence[Sequence[str]]) -> list[str]:
    """Return each caveat once, after the names of its runs unless it applies to all."""
    names: dict[str, list[str]] = {}
    for run, caveats in zip(joint.runs, caveats_by_run, strict=True):
        for caveat in caveats:
            names.setdefault(caveat, []).append(run.format_name())
    return [
        text if len(items) == len(joint.runs) else f"{'; '.join(items)}: {text}"
        for text, items in names.items()
    ]


def _plot_directions(joint: JointResults, directory: Path) -> dict[str, list[Plot]]:
    """Return the plots of the most toxic directions, by language."""
    first_results = [
        results
        for comparison in joint.comparisons.values()
        if (results := next((item for item in comparison.results_by_run.values() if item.runs), None))
    ]
    language_names = name_directions(joint.comparisons)
    return {
        language_names[first.direction]: plots
        for first in sort_by_toxicity(first_results)[:MAX_PLOTTED_DIRECTIONS]
        if (plots := list(_plot_direction(joint, first, directory)))
    }


def _plot_direction(joint: JointResults, first: DirectionResults, directory: Path) -> Iterator[Plot]:
    """Plot the arms that are comparable with those of `first` on both axes."""
    is_comparable = joint.comparisons[first.direction].is_comparable
    all_series = list_series(
        [row for row in joint.rows if row.direction == first.direction], joint.label_keys
    )
    for plot_series, x_metric in (
        (plot_quality, first.quality_metric),
        (plot_deletions, first.deletion_metric),
    ):
        series = [
            item
            for item in all_series
            if all(
                name and is_comparable(name, item.arm.results, first)
                for name in (first.addition_metric, x_metric)
            )
        ]
        if series and (plot := plot_series(series, directory)):
            note = " Runs that are unscored, or not comparable with the first, are left out."
            yield plot if len(series) == len(all_series) else plot._replace(caption=plot.caption + note)
