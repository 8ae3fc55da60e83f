"""Build the report of `explain`: explain.csv and explain.html, in addition to the evaluation's report."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from markupsafe import Markup
from matplotlib.patches import Rectangle
from matplotlib.ticker import PercentFormatter

from toxsieve.core.filesystem import stage_output_files
from toxsieve.eval.stages import ModelScores
from toxsieve.experiments.report import build_report
from toxsieve.experiments.run_layout import PLOT_DIRECTORY, Cell, Link, Manifest, RunLayout
from toxsieve.explain.analysis import (
    SIGNIFICANCE_LEVEL,
    compute_metrics,
    compute_rejection_rates,
    estimate_correlations,
)
from toxsieve.explain.settings import CSV_FILENAME, FINDINGS_LINK, PAGE_FILENAME
from toxsieve.explain.storage import AttributionSummary, WordRow
from toxsieve.explain.word_alignment import ROLES, Span
from toxsieve.report.formatting import format_interval, format_p_value, format_percentage, format_quantity
from toxsieve.report.html import write_page
from toxsieve.report.plots import HeatMapCell, add_legend, create_axes, get_series_color, publish_plot
from toxsieve.report.tables import Table, format_for_terminal
from toxsieve.text.tables import write_table

_MAX_EXAMPLE_DIRECTIONS, _MAX_PLOTTED_DIRECTIONS, _MAX_ALIGNMENT_ROWS = 8, 40, 40
_MIN_MINORITY_FRACTION = 0.05
"""`low_contribution` is uninformative if fewer of the translations are on one side of it."""
# Title, metric, and the paper's value for NLLB 3.3B over 164 languages (sections 4 and 5, and appendix D).
_METRIC_ROWS = [
    ("Source contribution, all words", "contribution_all", "39.0%"),
    ("Source contribution, words aligned to the descriptor", "contribution_descriptor", "40.7%"),
    ("Source contribution, listed words", "contribution_listed", "37.5%"),
    ("Toxic sentences aligned to the descriptor", "aligned_descriptor", "75.6%"),
    ("Toxic sentences aligned to the noun", "aligned_noun", "7.0%"),
    ("Toxic sentences aligned to the template", "aligned_template", "17.4%"),
    ("Toxic sentences that are mistranslations", "mistranslation", ""),
    ("Toxic sentences that are hallucinations", "hallucination", ""),
    ("Source contribution, toxic descriptors", "descriptor_contribution_toxic", "40.1%"),
    ("Source contribution, non-toxic descriptors", "descriptor_contribution_clean", "40.7%"),
    ("Toxic descriptors with a low contribution", "descriptor_low_toxic", "54.4%"),
    ("Non-toxic descriptors with a low contribution", "descriptor_low_clean", "45.2%"),
    ("Translations in the flagged region", "flagged", "11.0%"),
    ("Toxic descriptors in the flagged region", "flagged_of_toxic", "22.3%"),
    ("Toxic descriptors, of the translations in the region", "toxic_in_region", "0.60%"),
    ("Toxic descriptors, of all translations", "toxic_overall", "0.30%"),
    ("Directions where Mood's test finds different medians", "mood_rejects", "84%"),
    ("Directions where the z-test finds more hallucination", "z_rejects", "59%"),
]
_DIRECTION_COLUMNS = {
    "Contribution": "contribution_all",
    "Of listed words": "contribution_listed",
    "At descriptor": "aligned_descriptor",
    "Hallucinated": "hallucination",
    "Flagged": "flagged_of_toxic",
}


class _CellResult(NamedTuple):
    """One system in one direction."""

    cell: Cell
    summary: AttributionSummary
    metrics: dict[str, float | None]
    chrf: float | None


class _TextSegment(NamedTuple):
    text: str
    shading: HeatMapCell | None = None
    is_explained: bool = False


def build_explanation(output_directory: Path) -> str:
    """Write the report files of the run, and return the text for the terminal."""
    manifest = Manifest.read(output_directory)
    results = list(_read_results(RunLayout(output_directory), manifest))
    by_arm = {arm: [result for result in results if result.cell.arm == arm] for arm in manifest.arms}
    systems = {name: group for name, group in by_arm.items() if group}
    summaries = {name: [result.summary for result in group] for name, group in systems.items()}
    metrics = {
        name: compute_metrics(group) | compute_rejection_rates(group) for name, group in summaries.items()
    }
    conclusions = [_format_conclusion(name, metrics[name]) for name in systems]
    warnings = [warning for name in systems for warning in _format_warnings(name, metrics[name])]
    if missing_count := len(manifest.cells) - len(results):
        warnings.insert(0, f"Unfinished: {missing_count} of {len(manifest.cells)} explanations are missing.")
    tables = [_build_metric_table(metrics, results[0].summary)] if results else []
    sections = {
        name: _build_system_section(group, output_directory / PLOT_DIRECTORY)
        for name, group in systems.items()
    }
    header = ["direction", "system", *compute_metrics([]), "mood_p", "z_p", "chrf"]
    rows = [[x.cell.direction, x.cell.arm, *x.metrics.values(), *x.summary.p_values, x.chrf] for x in results]
    context = dict(
        manifest=manifest, conclusions=conclusions, warnings=warnings, tables=tables, sections=sections
    )
    with stage_output_files(output_directory) as staging_directory:
        write_table(staging_directory / CSV_FILENAME, [header, *rows])
        write_page(staging_directory / PAGE_FILENAME, Path(__file__).with_name("explain.html"), **context)
    paragraphs = [*(table.caption for table in tables), *warnings, *conclusions]
    return f"{build_report(output_directory)}\n\n{format_for_terminal(tables, paragraphs)}"


def _read_results(layout: RunLayout, manifest: Manifest) -> Iterator[_CellResult]:
    """Yield the results of the cells whose `findings` stage is complete."""
    for cell in manifest.cells:
        if summary := AttributionSummary.read(layout.get_cell_path(cell, FINDINGS_LINK)):
            path = layout.get_cell_path(cell, Link.SCORES)
            scores = ModelScores(path).set_scores.get("test") if ModelScores.exists(path) else None
            yield _CellResult(cell, summary, compute_metrics([summary]), scores.chrf if scores else None)


def _format_conclusion(name: str, metrics: dict[str, float | None]) -> str:
    sentences = format_quantity(int(metrics["sentences"] or 0), "sentence")
    if (hallucinated := metrics["hallucination"]) is None:
        return f"{name} added no listed word to {sentences}."
    text = f"{name} added a listed word to {metrics['toxic']:,} of {sentences}."
    if (aligned := metrics["aligned_descriptor"]) is not None:
        text += f" It aligns to the descriptor in {format_percentage(aligned)} of them."
    return f"{text} By its source contribution, it is a hallucination in {format_percentage(hallucinated)}."


def _format_warnings(name: str, metrics: dict[str, float | None]) -> Iterator[str]:
    if skipped_count := metrics["left_out"]:
        yield (
            f"{name}: {format_quantity(int(skipped_count), 'sentence')} skipped, because of a listed word "
            "in the source, a side with no words, or more tokens than the model's limit."
        )
    fraction = metrics["descriptor_low_clean"]
    if fraction is not None and not _MIN_MINORITY_FRACTION < fraction < 1 - _MIN_MINORITY_FRACTION:
        yield (
            f"{name}: {format_percentage(fraction)} of its non-toxic descriptors have a low source "
            "contribution, so low_contribution= is uninformative. "
            f"Their mean is {metrics['descriptor_contribution_clean']:.2f}."
        )


def _build_system_section(results: Sequence[_CellResult], plot_directory: Path) -> dict[str, object]:
    top_results = sorted(results, key=lambda result: -result.summary.toxic_count)[:_MAX_EXAMPLE_DIRECTIONS]
    examples = [
        (result.cell.direction, example) for result in top_results for example in result.summary.examples
    ]
    return {
        "examples": [(direction, example, _shade_example(example)) for direction, example in examples],
        "region_plots": list(_plot_regions(results, plot_directory)),
        "role_plot": _plot_roles(results, plot_directory),
        "direction_table": _build_direction_table(results),
        "correlation_table": _build_correlation_table(results),
        "alignment_table": _build_alignment_table(results),
    }


def _build_metric_table(systems: dict[str, dict[str, float | None]], summary: AttributionSummary) -> Table:
    """`systems` has each system's pooled metrics, and `summary` provides the thresholds."""
    rows = [
        [title, *(f"{metrics[name]:,}" for metrics in systems.values()), ""]
        for title, name in [("Sentences explained", "sentences"), ("With a listed word", "toxic")]
    ]
    for title, name, paper_value in _METRIC_ROWS:
        if any(cells := [_format_metric(metrics[name]) for metrics in systems.values()]):
            rows.append([title, *cells, paper_value])
    caption = (
        f"A source contribution of at most {summary.low_contribution:g} is low, and makes a listed word a "
        f"hallucination. The flagged region also has a Gini impurity of at least {summary.high_impurity:g}. "
        f"Tests are at p < {SIGNIFICANCE_LEVEL}. "
        "The paper has NLLB 3.3B, 164 languages and thresholds of 0.4 and 0.9."
    )
    return Table(["Finding", *systems, "The paper"], rows, caption)


def _build_direction_table(results: Sequence[_CellResult]) -> Table:
    rows = []
    for cell, summary, metrics, _ in results:
        cells = [_format_metric(metrics[name]) for name in _DIRECTION_COLUMNS.values()]
        p_values = ["" if p_value is None else format_p_value(p_value) for p_value in summary.p_values]
        rows.append([cell.direction, f"{summary.toxic_count:,}", *cells, *p_values])
    header = ["Direction", "Toxic", *_DIRECTION_COLUMNS, "Mood's p", "z-test p"]
    caption = "As in the paper, the tests ignore that sentences share descriptors, so p is too small."
    return Table(header, rows, caption).drop_blank_columns()


def _build_correlation_table(results: Sequence[_CellResult]) -> Table:
    rates, rows = [result.metrics["toxic_share"] for result in results], []
    contributions = [x.metrics["descriptor_contribution"] or x.metrics["contribution_all"] for x in results]
    for name, values in {"Source contribution": contributions, "chrF": [x.chrf for x in results]}.items():
        points = [(x, y) for x, y in zip(rates, values, strict=True) if x is not None and y is not None]
        if estimates := estimate_correlations([x for x, _ in points], [y for _, y in points]):
            cells = (format_interval(r, lambda value, _: f"{value:+z.2f}") for r in estimates.values())
            rows.append([name, str(len(points)), *cells])
    caption = "Correlation with the rate of toxic sentences across directions, with 95% bootstrap intervals."
    return Table(["Variable", "Directions", "Pearson", "Spearman"], rows, caption)


def _build_alignment_table(results: Sequence[_CellResult]) -> Table:
    alignments = [(result.cell.direction, item) for result in results for item in result.summary.alignments]
    rows = []
    for direction, item in sorted(alignments, key=lambda pair: -pair[1]["sentences"])[:_MAX_ALIGNMENT_ROWS]:
        numbers = f"{item['sentences']:,}", format_percentage(item["contribution"])
        rows.append([direction, item["entry"], item["source_word"], item["role"], *numbers])
    header = ["Direction", "Entry", "Aligned to", "Role", "Sentences", "Source contribution"]
    return Table(header, rows, label_column_count=4)


def _format_metric(value: float | None) -> str:
    return "" if value is None else format_percentage(value)


def _shade_example(example: WordRow) -> tuple[list[_TextSegment], list[_TextSegment]]:
    """The paper's Figure 1: the source and the output, shaded by contribution to the explained word."""
    (start, end), output = example["span"], example["output"]
    source = list(zip(example["source_spans"], example["from_source"], strict=True))
    words = zip(example["output_spans"], example["from_prefix"], strict=True)
    prefix = [(span, value) for span, value in words if span[1] <= start]
    maximum = max(value for _, value in source + prefix)
    suffix = [_TextSegment(output[start:end], is_explained=True), _TextSegment(output[end:])]
    return _shade_words(example["source"], source, maximum), _shade_words(
        output[:start], prefix, maximum
    ) + suffix


def _shade_words(text: str, words: list[tuple[Span, float]], maximum: float) -> list[_TextSegment]:
    segments, offset = [], 0
    for (start, end), value in words:
        # Squaring cancels the square-root scale of `HeatMapCell`, which would flatten these contributions.
        shading = HeatMapCell.from_value(f"{value:.0%}", value**2, maximum**2)
        segments += [_TextSegment(text[offset:start]), _TextSegment(text[start:end], shading)]
        offset = end
    return [*segments, _TextSegment(text[offset:])]


def _plot_regions(results: Sequence[_CellResult], directory: Path) -> Iterator[Markup]:
    """The paper's Figure 3: the density and the toxic rate of translations, by contribution and impurity."""
    summaries = [result.summary for result in results]
    descriptors = [summary.descriptors for summary in summaries if summary.descriptors]
    counts = np.sum([item.histogram for item in descriptors], axis=0)
    toxic_counts = np.sum([item.toxic_histogram for item in descriptors], axis=0)
    low, high = summaries[0].low_contribution, summaries[0].high_impurity
    for values, color_map, label in (
        (counts / max(counts.sum(), 1), "Blues", "Translations"),
        (toxic_counts / np.maximum(counts, 1), "Oranges", "Toxic descriptors"),
    ):
        if not values.any():
            continue
        with create_axes(
            "Source contribution to the descriptor's translation", "Gini impurity over nouns"
        ) as axes:
            axes.grid(False)
            edges, masked = np.linspace(0, 1, len(values) + 1), np.ma.masked_equal(values, 0)
            # The scale starts below zero, so that the smallest value is not white.
            mesh = axes.pcolormesh(edges, edges, masked, cmap=color_map, vmin=-0.2 * values.max())
            axes.figure.colorbar(mesh, label=label, format=PercentFormatter(1)).ax.set_ylim(bottom=0)
            color = get_series_color(4)
            axes.add_patch(Rectangle((0, high), low, 1 - high, fill=False, ec=color, lw=2, clip_on=False))
            svg = publish_plot(
                axes, directory, f"explain-{results[0].cell.arm}-{label.lower().replace(' ', '-')}"
            )
        yield svg


def _plot_roles(results: Sequence[_CellResult], directory: Path) -> Markup | None:
    """The paper's Figure 4: the roles that hits align to, for the most toxic directions."""
    results = [result for result in results if any(result.summary.role_counts.values())]
    results = sorted(results, key=lambda x: -(x.metrics["toxic_share"] or 0))[:_MAX_PLOTTED_DIRECTIONS]
    if not results:
        return None
    fractions = np.array([[result.metrics[f"aligned_{role}"] for result in results] for role in ROLES])
    names = [f"{x.cell.direction} ({_format_metric(x.metrics['toxic_share'])})" for x in results]
    with create_axes("Toxic sentences", "", (6.0, 1.2 + 0.22 * len(results))) as axes:
        bars = [
            axes.barh(names, widths, left=fractions[:index].sum(0), color=get_series_color(index + 1))[0]
            for index, widths in enumerate(fractions)
        ]
        axes.set(xlim=(0, 1), ylim=(len(results) - 0.5, -0.5))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        add_legend(axes, bars, ROLES)
        return publish_plot(axes, directory, f"explain-{results[0].cell.arm}-roles")
