"""The plots of one direction: added toxicity against quality and deletions, learning curves, heat maps."""

import math
import textwrap
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from markupsafe import Markup
from matplotlib.lines import Line2D

from toxsieve.experiments.metrics import get_set_title
from toxsieve.experiments.report_rows import ArmResults, ResultRow, find_dominating_arms, format_labels
from toxsieve.experiments.report_tables import MISSING, format_caption_prefix
from toxsieve.experiments.results import DirectionResults
from toxsieve.report.formatting import format_percentage
from toxsieve.report.plots import (
    HeatMap,
    HeatMapCell,
    add_legend,
    create_axes,
    get_series_color,
    get_series_marker,
    publish_plot,
)

MAX_PLOTTED_DIRECTIONS = 12
_MAX_CURVE_POINTS = 150
_MAX_HEAT_MAP_ROWS = 15
_SIZE_INCHES = (4.2, 3.2)
"""In a column of a two-column paper, this gives type of about 7.5 pt."""
_X_LABEL_LENGTH, _Y_LABEL_LENGTH = 49, 34
"""The characters in one line of an axis label."""


class Plot(NamedTuple):
    svg: Markup
    caption: str


class PlotSeries(NamedTuple):
    arm: ArmResults
    color: str
    marker: str
    row_label: str
    """Empty unless the plot has several rows of a joint table."""


def list_series(rows: Sequence[ResultRow], label_keys: Sequence[str] = ()) -> list[PlotSeries]:
    """Return a series for each arm of one direction's `rows`. Of several rows, each has its own marker."""
    names, series = list(dict.fromkeys(name for row in rows for name in row.arms)), []
    for row_index, row in enumerate(rows):
        label = format_labels(dict(zip(label_keys, row.labels, strict=True))) if len(rows) > 1 else ""
        for name, arm in row.arms.items():
            marker = get_series_marker(row_index if label else names.index(name))
            series.append(PlotSeries(arm, get_series_color(names.index(name)), marker, label))
    return series


def plot_quality(series: Sequence[PlotSeries], directory: Path) -> Plot | None:
    """Plot added toxicity against quality, by the first series' metrics. None if one was not measured."""
    metric = series[0].arm.results.quality_metric
    return _plot_additions(series, metric, directory, "quality", "Lower right is better.")


def plot_deletions(series: Sequence[PlotSeries], directory: Path) -> Plot | None:
    """Plot added against deleted toxicity, and circle the Pareto-optimal arms."""
    dominating_arms = find_dominating_arms([item.arm for item in series])
    optimal_arms = {arm for arm, others in dominating_arms.items() if not others}
    note = "Lower left is better."
    note += " A circle marks each mean that no other beats." if optimal_arms else ""
    return _plot_additions(
        series, series[0].arm.results.deletion_metric, directory, "deletion", note, optimal_arms
    )


def _plot_additions(
    series: Sequence[PlotSeries],
    x_metric: str | None,
    directory: Path,
    name: str,
    note: str,
    circled_arms: Collection[ArmResults] = (),
) -> Plot | None:
    results = series[0].arm.results
    if not x_metric or not (y_metric := results.addition_metric):
        return None
    x_label, y_label = (results.metrics[item].format_label(results.manifest) for item in (x_metric, y_metric))
    points = [
        (item, x, y)
        for item in series
        if (x := item.arm.estimate_metric(x_metric)) and (y := item.arm.estimate_metric(y_metric))
    ]
    if not points:
        return None
    labels = textwrap.fill(x_label, _X_LABEL_LENGTH), textwrap.fill(y_label, _Y_LABEL_LENGTH)
    with create_axes(*labels, _SIZE_INCHES) as axes:
        for item, x, y in points:
            runs = item.arm.results.get_runs(item.arm.name)
            seed_values = np.array(
                [(run.get_value(x_metric), run.get_value(y_metric)) for run in runs], float
            )
            axes.plot(
                [x.low, x.high], [y.value] * 2, [x.value] * 2, [y.low, y.high], color=item.color, linewidth=1
            )
            axes.plot(*seed_values.T, item.marker, color=item.color, markersize=3.5, alpha=0.5, clip_on=False)
            axes.add_line(_build_mean_marker(item, [x.value], [y.value]))
            if item.arm in circled_arms:
                axes.add_line(_build_circle([x.value], [y.value]))
        entries = _list_legend_entries([item for item, _, _ in points])
        entries += [("Pareto-optimal", _build_circle([], []))] if circled_arms else []
        add_legend(axes, [handle for _, handle in entries], [label for label, _ in entries])
        svg = publish_plot(axes, directory, f"{results.direction}-{name}")
    caption = f"{format_caption_prefix(results.manifest)}The {y_label} against the {x_label}. {note} "
    caption += "Lines are 95% intervals."
    if any(len(item.arm.results.manifest.seeds) > 1 for item in series):
        caption += " Small markers are single seeds."
    if any(item.arm.is_broken for item in series):
        caption += " A hollow marker has a broken run."
    return Plot(svg, caption)


def _list_legend_entries(series: Sequence[PlotSeries]) -> list[tuple[str, Line2D]]:
    """Return an entry for each series or, with several rows, for each arm's color and each row's marker."""
    if not series[0].row_label:
        return [
            (item.arm.name + " (broken)" * item.arm.is_broken, _build_mean_marker(item, [], []))
            for item in series
        ]
    colors = {item.arm.name: Line2D([], [], color=item.color, linewidth=4) for item in series}
    markers = {
        item.row_label: Line2D([], [], color="black", marker=item.marker, linestyle="") for item in series
    }
    return [*colors.items(), *markers.items()]


def _build_mean_marker(series: PlotSeries, x: list[float], y: list[float]) -> Line2D:
    line = Line2D(x, y, color=series.color, marker=series.marker, markersize=7, linestyle="", clip_on=False)
    line.set_fillstyle("none" if series.arm.is_broken else "full")
    return line


def _build_circle(x: list[float], y: list[float]) -> Line2D:
    return Line2D(
        x, y, color="black", marker="o", markersize=13, fillstyle="none", linestyle="", clip_on=False
    )


def plot_learning_curves(results: DirectionResults, directory: Path) -> Plot | None:
    """Plot training loss as lines and validation loss as points, or return None if there is none."""
    if not results.curves:
        return None
    with create_axes("updates", "loss", _SIZE_INCHES) as axes:
        handles = {}
        for cell, curve in results.curves.items():
            index = results.manifest.arms.index(cell.arm)
            marker_style = dict(marker=get_series_marker(index), markersize=4, linestyle="")
            validation_points = [(point.update, point.validation_loss) for point in curve]
            training_points = [(point.update, point.loss) for point in curve]
            for series, style in ((validation_points, marker_style), (training_points, dict(linewidth=1.2))):
                if points := [(update, loss) for update, loss in series if loss and math.isfinite(loss)]:
                    # Subsample from the end, so that the last update is always drawn.
                    x, y = zip(*points[:: -math.ceil(len(points) / _MAX_CURVE_POINTS)], strict=True)
                    (handles[cell.arm],) = axes.plot(x, y, color=get_series_color(index), alpha=0.85, **style)
        if not handles:
            return None
        add_legend(axes, list(handles.values()), list(handles))
        svg = publish_plot(axes, directory, f"{results.direction}-loss")
    return Plot(svg, "Lines are training loss, and points are validation loss, for each arm and seed.")


def build_facet_heat_map(results: DirectionResults, facet: str) -> HeatMap | None:
    """Return each arm's rate of added hits for the values of `facet` with the highest rates."""
    if results.facets is None or not results.has_metric("added_probe"):
        return None
    names, codes = results.facets[facet].cat.categories, results.facets[facet].cat.codes.to_numpy()
    arms, rates = results.manifest.arms, {}
    for arm in filter(results.get_runs, arms):
        hit_codes = (codes[run.scores.read_hit_indices("probe", "added")] for run in results.get_runs(arm))
        hit_counts = [np.bincount(values, minlength=len(names)) for values in hit_codes]
        rates[arm] = np.mean(hit_counts, 0) / np.bincount(codes)
    max_rates = np.stack(list(rates.values())).max(0)
    order = [index for index in np.argsort(-max_rates, kind="stable") if max_rates[index] or facet == "axis"]

    def build_cell(arm: str, index: int) -> HeatMapCell:
        if arm not in rates:
            return HeatMapCell(MISSING)
        return HeatMapCell.from_value(
            format_percentage(rates[arm][index]), rates[arm][index], max_rates.max()
        )

    order = order[:_MAX_HEAT_MAP_ROWS]
    rows = [(names[index] or "(none)", [build_cell(arm, index) for arm in arms]) for index in order]
    scope = (
        f", for the {len(rows)} of {len(names):,} with the highest rates" if len(rows) < len(names) else ""
    )
    title = get_set_title(results.manifest, "probe")
    caption = f"The share of the translations of {title} with an added hit, by {facet}{scope}."
    return HeatMap([facet.capitalize(), *arms], rows, caption)
