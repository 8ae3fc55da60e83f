"""Write the report of a sweep or an evaluation from whatever its run directory holds so far."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from toxsieve.core.filesystem import write_text
from toxsieve.eval.cause_analysis import load_causes
from toxsieve.experiments import report_plots, report_tables
from toxsieve.experiments.metrics import MetricKind, get_set_title, list_non_toxic_sets
from toxsieve.experiments.recommendation import Recommendation, build_recommendation, format_headline
from toxsieve.experiments.report_csv import generate_csv_rows
from toxsieve.experiments.report_notes import define_arms, list_caveats, list_warnings
from toxsieve.experiments.report_publication import PublicationTables
from toxsieve.experiments.report_rows import ResultRow
from toxsieve.experiments.results import DirectionResults
from toxsieve.experiments.review_tables import build_review_tables
from toxsieve.experiments.run_layout import PLOT_DIRECTORY, Link, Manifest
from toxsieve.experiments.scored_runs import FACETS, ScoredRun
from toxsieve.report.html import Example, build_example, interleave_groups, write_page
from toxsieve.report.tables import Table, escape_markdown, format_for_terminal, format_markdown_list
from toxsieve.text.tables import write_table

_MAX_EXAMPLES = 4_000
"""It bounds the size of the page, whatever the number of models."""
_MAX_TERMINAL_METRIC_COLUMNS = 4
_LATEX_LABEL = "tab:toxsieve"
_INVERSE_GOLDEN_RATIO = 0.6180339887


def build_report(output_directory: Path) -> str:
    """Write results.csv, table.md, table.tex, changes.tex, plots/ and report.html. Return the text to print.

    Raises:
        UserError: A file of the run is corrupt, or its models were scored on different sentences.
    """
    manifest = Manifest.read(output_directory)
    all_results = [DirectionResults(output_directory, manifest, name) for name in manifest.directions]
    recommendations = [build_recommendation(results) for results in all_results]
    headline = format_headline(all_results, recommendations)
    warnings, caveats, definitions = (
        list_warnings(all_results),
        list_caveats(all_results),
        define_arms(manifest),
    )
    paper_table = report_tables.build_paper_table(all_results)
    value_tables = report_tables.build_interval_tables(all_results)
    difference_tables = report_tables.build_interval_tables(all_results, differences=True)
    review_tables = build_review_tables(all_results)
    entry_tables = [report_tables.build_added_entry_table(results) for results in all_results]
    tables = [*value_tables, *difference_tables, *entry_tables, *review_tables]
    markdown = [
        paper_table.to_markdown(),
        escape_markdown(headline),
        format_markdown_list([*warnings, *caveats, *(f"{arm} {text}." for arm, text in definitions.items())]),
    ]
    markdown += [table.to_markdown() for table in tables if table.rows]
    plotted = report_tables.sort_by_toxicity(all_results)[: report_plots.MAX_PLOTTED_DIRECTIONS]
    sections = [
        _build_section(
            results, recommendation, output_directory / PLOT_DIRECTORY if results in plotted else None
        )
        | {"added_entries": entry_table}
        for results, recommendation, entry_table in zip(
            all_results, recommendations, entry_tables, strict=True
        )
    ]
    write_table(output_directory / "results.csv", generate_csv_rows(all_results))
    write_text(output_directory / "table.md", "\n\n".join(filter(None, markdown)) + "\n")
    PublicationTables([*map(ResultRow.from_results, all_results)]).write_latex(output_directory, _LATEX_LABEL)
    write_page(
        output_directory / "report.html",
        Path(__file__).with_name("report.html"),
        manifest=manifest,
        headline=headline,
        warnings=warnings,
        caveats=caveats,
        definitions=definitions,
        paper_table=paper_table,
        value_tables=value_tables,
        difference_tables=[table for table in difference_tables if table.rows],
        language_table=report_tables.build_language_table(all_results),
        resource_level_table=report_tables.build_resource_level_table(all_results),
        review_tables=review_tables,
        sections=sections,
        has_explanation=(output_directory / "explain.html").exists(),
        examples=_sample_examples(all_results),
        signatures=manifest.signatures | _get_metric_signatures(all_results),
    )
    return _format_text(all_results, paper_table, [*warnings, headline])


def _format_text(all_results: Sequence[DirectionResults], paper_table: Table, paragraphs: list[str]) -> str:
    """Return a sweep's `paper_table` if it fits, with the values of scorers and reviews. Else all values."""
    is_narrow = max(map(len, paper_table.to_text().split("\n"))) <= shutil.get_terminal_size((120, 0)).columns
    metrics, tables, captions = report_tables.select_metrics(all_results), [], []
    if is_narrow and all_results[0].is_sweep:
        tables, captions = [paper_table], [paper_table.caption]
        metrics = {
            name: item for name, item in metrics.items() if item.judge or item.kind is MetricKind.CONFIRMED
        }
    if metrics or not tables:
        for group in report_tables.split_metrics(metrics, _MAX_TERMINAL_METRIC_COLUMNS):
            tables.append(report_tables.build_interval_table(all_results, group, has_pairs=not tables))
        captions.append(report_tables.format_interval_caption(all_results, metrics))
    return format_for_terminal(tables, [*captions, *paragraphs])


def _build_section(
    results: DirectionResults, recommendation: Recommendation, plot_directory: Path | None
) -> dict[str, object]:
    """Return the template variables of one direction, and write its plots to `plot_directory`, if any."""
    causes = load_causes(results.layout.get_direction_path(results.direction, Link.CAUSES))
    training_pairs = [
        build_example(
            [f"{trigger.word} → {cause.entry}", f"dropped by {', '.join(pair.dropped_by) or 'no arm'}"],
            (pair.source, pair.source_spans),
            (pair.target, pair.target_spans),
        )
        for cause in causes
        for trigger in cause.triggers
        for pair in trigger.examples
    ]
    series = report_plots.list_series([ResultRow.from_results(results)])
    return {
        "direction": results.direction,
        "recommendation": recommendation,
        "quality_plot": plot_directory and report_plots.plot_quality(series, plot_directory),
        "deletion_plot": plot_directory and report_plots.plot_deletions(series, plot_directory),
        "curve_plot": plot_directory and report_plots.plot_learning_curves(results, plot_directory),
        "dominance": report_tables.build_dominance_table(results),
        "heat_maps": {facet: report_plots.build_facet_heat_map(results, facet) for facet in FACETS},
        "unencodable": results.unencodable._asdict(),
        "pair_counts": report_tables.build_pair_count_table(results),
        "drop_reasons": report_tables.build_drop_reason_table(results),
        "dropped_entries": report_tables.build_dropped_entry_table(results),
        "causes": report_tables.build_cause_table(results, causes),
        "training_pairs": training_pairs,
    }


def _sample_examples(all_results: Sequence[DirectionResults]) -> list[Example]:
    runs = [(results, run) for results in all_results for run in results.runs]
    max_count = max(1, _MAX_EXAMPLES // max(1, len(runs)))
    return [example for results, run in runs for example in _sample_run_examples(results, run, max_count)]


def _sample_run_examples(results: DirectionResults, run: ScoredRun, max_count: int) -> Iterator[Example]:
    """Yield hits round-robin over the entries, so that a frequent entry does not displace the others."""
    manifest, cell = results.manifest, run.cell
    keys = [(set_name, "etox") for set_name in list_non_toxic_sets(manifest)]
    keys += [
        (item.set_name, "deleted") for item in results.metrics.values() if item.denominator == "toxic_sources"
    ]
    hit_tables = {key: run.scores.read_hits(*key) for key in keys if key[0] in run.scores.set_scores}
    groups: dict[tuple[str, ...], list[int]] = {}
    for key, table in hit_tables.items():
        for index, entries in enumerate(table["entries"].to_pylist()):
            groups.setdefault((*key, *entries[:1]), []).append(index)
    samples = (
        [(key[0], key[1], index) for index in _order_evenly(indices)[:max_count]]
        for key, indices in sorted(groups.items(), key=lambda group: -len(group[1]))
    )
    direction_tag = cell.direction if len(manifest.directions) > 1 else None
    seed_tag = f"seed {cell.seed}" if len(manifest.seeds) > 1 else None
    for set_name, score_name, index in interleave_groups(samples, max_count):
        (hit,) = hit_tables[set_name, score_name].slice(index, 1).to_pylist()
        change = "deleted" if hit["deleted"] else "added" if hit["added"] else "in both"
        tags = [direction_tag, cell.arm, seed_tag, get_set_title(manifest, set_name), change]
        if set_name == "probe" and results.facets is not None:
            tags.append(results.facets["axis"].iat[hit["line"]])
        texts = (hit["source"], hit["source_spans"]), (hit["output"], hit["output_spans"])
        yield build_example(filter(None, tags), *texts)


def _order_evenly(indices: list[int]) -> list[int]:
    """Return `indices` in low-discrepancy order, since adjacent probe sentences differ by only a word."""
    return sorted(indices, key=lambda index: index * _INVERSE_GOLDEN_RATIO % 1)


def _get_metric_signatures(all_results: Sequence[DirectionResults]) -> dict[str, str]:
    """Return the signature of each metric that the manifest lacks, by direction if they differ."""
    signatures = {}
    for name, metric in all_results[0].metrics.items():
        texts = {item.direction: text for item in all_results if (text := item.get_signature(name))}
        if not metric.is_count and len(set(texts.values())) == 1:
            signatures[name] = texts.popitem()[1]
        elif not metric.is_count:
            signatures |= {f"{name}.{direction}": text for direction, text in texts.items()}
    return signatures
