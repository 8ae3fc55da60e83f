"""The tables and plots of the translationese comparison."""

import numpy as np
from markupsafe import Markup

from toxsieve.audit.translationese.comparison import (
    METRICS,
    SPECTRUM_STATISTICS,
    Contrast,
    SetMeasurements,
    TranslationeseComparison,
    drop_negligible_values,
)
from toxsieve.eval.intervals import compute_wilson_interval
from toxsieve.report.formatting import format_interval, format_p_value, format_percentage
from toxsieve.report.plots import add_legend, create_axes, get_series_color, get_series_marker, render_svg
from toxsieve.report.tables import Table

_MAX_PLOTTED_RANK = 10


def build_tables(comparison: TranslationeseComparison) -> list[Table]:
    return [_build_set_table(comparison), _build_difference_table(comparison), _build_anova_table(comparison)]


def render_plots(comparison: TranslationeseComparison) -> dict[str, tuple[Markup, Markup, Markup]]:
    """Return each model's plots of the traces, the spectra and the ratios of spectra, as SVG."""
    plots = {}
    for model in dict.fromkeys(result.model for result in comparison.results):
        results = [result for result in comparison.results if result.model == model]
        contrasts = [contrast for contrast in comparison.iterate_contrasts() if contrast.other.model == model]
        contrasts = contrasts or [Contrast(results[0], other) for other in results[1:]]
        plots[model] = _plot_traces(results), _plot_spectra(results), _plot_ratios(contrasts)
    return plots


def _build_set_table(comparison: TranslationeseComparison) -> Table:
    rows = []
    for result in comparison.results:
        outcomes = [outcome for batch in result.is_correct for outcome in batch]
        accuracy = format_interval(compute_wilson_interval(sum(outcomes), len(outcomes))) if outcomes else ""
        statistics = map(result.get_batch_values, SPECTRUM_STATISTICS)
        cells = [f"{np.mean(values):,.2f} ±{np.std(values, ddof=1):,.2f}" for values in statistics]
        rows.append([result.model, *result.label, f"{result.mean_length:.0f}", accuracy, *cells])
    caption = (
        f"{len(comparison.results[0].spectra)} batches of {comparison.batch_size:,} sentences from each set. "
        "Accuracy has a 95% interval, and is blank for a model without a masked-token head. "
        "± is the standard deviation between batches."
    )
    names = [name.replace("_", " ").capitalize() for name in SPECTRUM_STATISTICS]
    header = ["Model", "Language", "Origin", "Characters", "Masked token", *names]
    return Table(header, rows, caption, label_column_count=3)


def _build_difference_table(comparison: TranslationeseComparison) -> Table:
    rows = []
    for contrast in comparison.iterate_contrasts():
        (baseline, other), differences = contrast, contrast.estimate_differences()
        accuracy = format_interval(differences.get("accuracy"), lambda x, sign: f"{100 * x:{sign}.1f}", "+")
        trace = format_interval(differences["trace"], lambda x, sign: f"{x:{sign}.2f}", "+")
        name = f"{other.label.origin} − {baseline.label.origin}"
        rows.append([other.model, other.label.language, name, accuracy, trace])
    header = ["Model", "Language", "Difference", "Masked token, points", "Trace"]
    caption = "Within one model and language, with Welch's 95% interval over batches."
    return Table(header, rows, caption, label_column_count=3)


def _build_anova_table(comparison: TranslationeseComparison) -> Table:
    rows = []
    for metric in reversed(METRICS):
        for factor, df, _, fraction, f_statistic, p_value in comparison.compute_effects(metric):
            test = ["", ""] if p_value is None else [f"{f_statistic:,.1f}", format_p_value(p_value)]
            rows.append([metric, factor, str(df), format_percentage(fraction) if df else "", *test])
    header = ["Metric", "Factor", "Degrees of freedom", "Variance explained", "F", "p"]
    caption = (
        "Type II analysis of variance over batches. A factor with 0 degrees of freedom is confounded with "
        "the others: provide both origins in one language."
    )
    return Table(header, rows, caption, label_column_count=2)


def _plot_traces(results: list[SetMeasurements]) -> Markup:
    with create_axes("Trace", "", (5.0, 1.0 + 0.4 * len(results))) as axes:
        for row, result in enumerate(results):
            traces, color = result.get_batch_values("trace"), get_series_color(row)
            axes.plot(traces, [-row] * len(traces), get_series_marker(row), color=color, alpha=0.7)
        axes.set_yticks(-np.arange(len(results)), [" ".join(result.label) for result in results])
        axes.margins(y=0.2)
        return render_svg(axes)


def _plot_spectra(results: list[SetMeasurements]) -> Markup:
    with create_axes("Rank", "Singular value") as axes:
        for index, result in enumerate(results):
            values = result.spectra.mean(axis=0)[:_MAX_PLOTTED_RANK]
            ranks = np.arange(len(values)) + 1
            axes.plot(ranks, values, color=get_series_color(index), marker=get_series_marker(index))
        axes.set_ylim(bottom=0)
        add_legend(axes, axes.get_lines(), [" ".join(result.label) for result in results])
        return render_svg(axes)


def _plot_ratios(contrasts: list[Contrast]) -> Markup:
    with create_axes("Rank", "Ratio of singular values") as axes:
        for index, contrast in enumerate(contrasts, 1):
            baseline, other = (drop_negligible_values(result.spectra.mean(axis=0)) for result in contrast)
            count = min(len(baseline), len(other))
            axes.plot(np.arange(count) + 1, baseline[:count] / other[:count], color=get_series_color(index))
        names = [" / ".join(" ".join(result.label) for result in contrast) for contrast in contrasts]
        add_legend(axes, axes.get_lines(), names)
        axes.axhline(1, color=get_series_color(0), linestyle="--", linewidth=1)
        return render_svg(axes)
