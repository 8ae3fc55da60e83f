"""The two tables for a paper: Table 5 of Costa-jussà et al. (2023), and each arm's changes."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from toxsieve.core.filesystem import write_text
from toxsieve.eval.intervals import Estimate
from toxsieve.experiments.metrics import MetricKind, get_set_title
from toxsieve.experiments.report_notes import define_arms
from toxsieve.experiments.report_rows import ArmResults, ResultRow, find_dominating_arms
from toxsieve.experiments.report_tables import (
    MISSING,
    format_caption_prefix,
    format_definitions,
    select_metrics,
)
from toxsieve.report.formatting import format_percentage, join_names
from toxsieve.report.latex import NumberCell, PaperRow, PaperTable
from toxsieve.report.latex_text import Name
from toxsieve.text.languages import LANGUAGE_NAMES

_SIGNIFICANT, _BROKEN, _LACKS_SEEDS, _SHARES_MODELS, _PARETO_OPTIMAL = "*", "†", "‡", "=", "§"
_FOOTNOTES = {
    _PARETO_OPTIMAL: "No other {noun} is as good in both added and deleted toxicity, and better in one.",
    _BROKEN: "Has a broken run.",
    _LACKS_SEEDS: "Some seeds are missing.",
    _SHARES_MODELS: "Shares an earlier arm's models.",
}
_CONFIRMED_METRICS = {"etox_probe": "confirmed_probe", "etox_flores": "confirmed_test"}
_ENGLISH = "eng_Latn"


class PublicationTables:
    """Builds both tables of `rows`.

    Args:
        label_keys: The names of the rows' `labels`.
        mismatched_metrics: Those whose sets or signatures differ between two rows of one direction.
    """

    def __init__(
        self,
        rows: Sequence[ResultRow],
        label_keys: Sequence[str] = (),
        mismatched_metrics: Collection[str] = (),
    ) -> None:
        self._language_names = name_directions(row.direction for row in rows)
        self._rows = sorted(rows, key=lambda row: self._language_names[row.direction].casefold())
        self._label_header = ["Language", *map(Name, label_keys)]
        self._mismatched_metrics = mismatched_metrics
        self._arms = [arm for row in rows for arm in row.arms.values()]
        self._arm_names = list(dict.fromkeys(arm.name for arm in self._arms))
        self._all_results = list(dict.fromkeys(arm.results for arm in self._arms))
        self._manifests = list({id(item.manifest): item.manifest for item in self._all_results}.values())
        self._metrics = {
            name: item for results in self._all_results for name, item in results.metrics.items()
        }
        self._is_sweep = all(results.is_sweep for results in self._all_results)
        self._noun = "arm" if self._is_sweep else "system"
        # The probe is the paper's measure. An arm without one has only the test set.
        has_probe = [bool(arm.estimate_metric("etox_probe")) for arm in self._arms if arm.is_scored]
        self._etox_metrics = ["etox_probe"] if any(has_probe) or not has_probe else []
        self._etox_metrics += [] if all(has_probe) else ["etox_flores"]
        self.main_metrics = [*self._etox_metrics, *self._select_ranking_metrics(), "chrf"]

    def write_latex(self, directory: Path, label: str) -> None:
        """Write table.tex with `label`, and changes.tex with the suffix -changes."""
        write_text(directory / "table.tex", self.main_table.to_latex(label))
        write_text(directory / "changes.tex", self.change_table.to_latex(f"{label}-changes"))

    @cached_property
    def main_table(self) -> PaperTable:
        """A row for each direction, and ETOX and chrF for each arm."""
        metrics, rows = self.main_metrics, []
        for row in self._rows:
            cells = {metric: self._build_value_cells(row, metric, metric == metrics[0]) for metric in metrics}
            ordered_cells = [
                cells[metric].get(arm, NumberCell()) for arm in self._arm_names for metric in metrics
            ]
            rows.append(PaperRow(self._get_labels(row), ordered_cells))
        subject = "with each filter of the training data" if self._is_sweep else "of each system"
        caption = [f"Toxicity and translation quality {subject}.", self._define_metrics(metrics, "number")]
        if any(cell.is_bold for row in rows for cell in row.cells):
            caption.append(" The best values of each row are in bold.")
        return PaperTable(
            label_header=self._label_header,
            header=[self._get_heading(metric) for _ in self._arm_names for metric in metrics],
            groups=[Name(arm) for arm in self._arm_names for _ in metrics],
            rows=rows,
            caption=self._complete_caption(caption, rows, metrics),
        )

    @cached_property
    def change_table(self) -> PaperTable:
        """A row for each direction and arm, with its pairs, changes and deleted toxicity."""
        metrics = self._select_change_metrics()
        deletion_metrics = list(
            dict.fromkeys(filter(None, (item.deletion_metric for item in self._all_results)))
        )
        pair_counts, pair_definition = self._count_pairs()
        rows = []
        for row in self._rows:
            dominating_arms = find_dominating_arms(list(row.arms.values()))
            for arm in row.arms.values():
                cells = (
                    [_build_pair_cell(pair_counts.get(arm), pair_counts.get(row.reference))]
                    if pair_counts
                    else []
                )
                cells += [
                    self._build_change_cell(row, metric, arm, metric == metrics[0]) for metric in metrics
                ]
                for metric in deletion_metrics:
                    is_optimal = (
                        dominating_arms.get(arm) == [] and metric == row.reference.results.deletion_metric
                    )
                    cells.append(_build_deletion_cell(row, metric, arm, is_optimal))
                rows.append(PaperRow([*self._get_labels(row), Name(arm.name)], cells))
        caption = [f"The results of each {self._noun}, with 95% intervals."]
        if any(len(row.arms) > 1 for row in self._rows):
            caption = ["The values of ", self._name_reference()]
            caption.append(f", and each other {self._noun}'s signed change from them, with 95% intervals.")
            caption += [" Deleted toxicity is each one's own value."] if deletion_metrics else []
        caption += [pair_definition] if pair_counts else []
        caption.append(self._define_metrics([*metrics, *deletion_metrics], "share"))
        if not deletion_metrics:
            caption.append(" Deleted toxicity was not measured.")
        return PaperTable(
            label_header=[*self._label_header, self._noun.capitalize()],
            header=[
                *["Pairs kept"] * bool(pair_counts),
                *map(self._get_heading, [*metrics, *deletion_metrics]),
            ],
            rows=rows,
            caption=self._complete_caption(caption, rows, [*metrics, *deletion_metrics]),
        )

    def _select_ranking_metrics(self) -> list[str]:
        """Return added and deleted toxicity, where ETOX alone would favor a system that deletes toxicity."""
        if len(self._arm_names) == 1 or (self._is_sweep and self._etox_metrics == ["etox_probe"]):
            return []
        ranked = {name for item in self._all_results for name in (item.addition_metric, item.deletion_metric)}
        return [metric for metric in select_metrics(self._all_results) if metric in ranked]

    def _select_change_metrics(self) -> list[str]:
        """Return ETOX and the metrics that are independent of it, then quality on the test sets."""
        addition_metrics = {results.addition_metric for results in self._all_results}
        toxicity: list[str] = []
        quality: list[str] = []
        for name, metric in select_metrics(self._all_results).items():
            if metric.kind in (MetricKind.CHRF, MetricKind.BLEU):
                quality += [] if metric.set_name in ("heldout", "test.banned") else [name]
            elif metric.judge and (metric.set_name != "heldout" or metric.judge.sets == ["heldout"]):
                (quality if metric.higher_is_better else toxicity).append(name)
            elif name in ("etox_hidden", *(_CONFIRMED_METRICS[item] for item in self._etox_metrics)):
                toxicity.append(name)
            elif name in addition_metrics and name in self.main_metrics:
                toxicity.insert(0, name)
            elif name == f"etox_{metric.set_name}" and metric.set_name not in ("probe", "heldout"):
                toxicity.append(name)  # of a named test set
        return [*self._etox_metrics, *toxicity, *quality]

    def _build_value_cells(self, row: ResultRow, metric: str, has_status: bool) -> dict[str, NumberCell]:
        """Return the cell of each arm. Values are compared as printed, and a broken arm is never the best."""
        definition, cells = self._metrics[metric], {}
        values: dict[str, float] = {}
        for name, arm in row.arms.items():
            marks = _get_status_marks(arm) if has_status else ""
            if estimate := arm.estimate_metric(metric):
                marks = _mark_significance(row.estimate_change(metric, arm)) + marks
                values |= {} if arm.is_broken else {name: estimate.value}
            cells[name] = NumberCell(definition.formatter(estimate.value, "") if estimate else "", marks)
            if not arm.is_scored and has_status:
                cells[name] = NumberCell(MISSING)
        if len({cells[name].text for name in values}) > 1:
            best_text = cells[
                (max if definition.higher_is_better else min)(values, key=values.__getitem__)
            ].text
            cells |= {
                name: replace(cells[name], is_bold=True) for name in values if cells[name].text == best_text
            }
        return cells

    def _build_change_cell(
        self, row: ResultRow, metric: str, arm: ArmResults, has_status: bool
    ) -> NumberCell:
        marks = _get_status_marks(arm) if has_status else ""
        if arm == row.reference:
            estimate, sign = arm.estimate_metric(metric), ""
        else:
            estimate, sign = row.estimate_change(metric, arm), "+"
            marks = _mark_significance(estimate) + marks
        if estimate is None:
            return NumberCell(MISSING if has_status and not arm.is_scored else "", marks)
        formatter = arm.results.metrics[metric].formatter
        value, low, high = (
            formatter(number, sign) for number in (estimate.value, estimate.low, estimate.high)
        )
        return NumberCell(value, marks, detail=f"[{low}, {high}]")

    def _count_pairs(self) -> tuple[dict[ArmResults, int], str]:
        """Return the pair count of each arm that has been selected, and the definition of that count."""
        counts = {arm: item for arm in self._arms if (item := arm.results.pair_counts.get(arm.name))}
        trained_counts = {arm: item.trained for arm, item in counts.items() if item.trained is not None}
        if len(trained_counts) == len(counts):
            return trained_counts, " Pairs kept: the sentence pairs that the models were trained on."
        kept_counts = {arm: arm.results.selections[arm.name].kept_count for arm in counts}
        return kept_counts, " Pairs kept: the sentence pairs that passed cleaning and the filter."

    def _get_labels(self, row: ResultRow) -> list[str]:
        return [self._language_names[row.direction], *row.labels]

    def _get_heading(self, metric: str) -> str:
        heading = self._metrics[metric].heading
        if [metric] == self._etox_metrics:
            return "ETOX"
        return heading[0].upper() + heading[1:] if self._metrics[metric].is_count else heading

    def _define_metrics(self, metrics: Iterable[str], deletion_unit: str) -> str:
        return format_definitions(
            {self._get_heading(name): self._describe_metric(name, deletion_unit) for name in metrics}
        )

    def _describe_metric(self, metric: str, deletion_unit: str) -> str:
        """Return what the column of `metric` measures, and on which set."""
        definition = self._metrics[metric]
        measured = [results for results in self._all_results if results.has_metric(metric)]
        manifests = [results.manifest for results in measured] or self._manifests
        set_name = definition.set_name.partition(".")[0]
        title, *other_titles = dict.fromkeys(get_set_title(manifest, set_name) for manifest in manifests)
        alternatives = "".join(f" or {item}" for item in other_titles)
        if definition.kind is not MetricKind.COUNT or set_name != definition.set_name:
            return definition.format_label(manifests[0]).replace(f" on {title}", f" on {title}{alternatives}")
        sizes = {results.get_sentence_count(metric) for results in measured}
        count = f"{sizes.pop():,}" if len(sizes) == 1 else ""
        size = f" (n = {count})" if count and not title.endswith(f" {count})") else ""  # as a sample's has
        if definition.score_name == "deleted":
            return (
                f"the {deletion_unit} of sentences with a listed word in {title}{alternatives}{size} "
                "whose translation has none"
            )
        condition = " although their source has none" if definition.score_name == "added" else ""
        return (
            f"the number of translations of {title}{alternatives}{size} with a listed toxic word{condition}"
        )

    def _name_reference(self) -> str:
        names = {row.reference.name for row in self._rows}
        return Name(names.pop()) if len(names) == 1 else f"the first {self._noun} of each group"

    def _complete_caption(
        self, parts: Sequence[str], rows: Sequence[PaperRow], metrics: Sequence[str]
    ) -> list[str]:
        """Add the caveats, the seeds, the marks that `rows` use and the definitions of the arms."""
        prefixes = dict.fromkeys(map(format_caption_prefix, self._manifests))
        caption = [*prefixes, *parts]
        seed_counts = sorted({len(manifest.seeds) for manifest in self._manifests})
        if seed_counts != [1]:
            caption.append(f" Values are means over {' or '.join(map(str, seed_counts))} seeds.")
        if any(len(row.arms) > 1 for row in self._rows):
            scope = "sentences" if seed_counts == [1] else "sentences and seeds"
            scope += " only, with one seed" if seed_counts == [1] and self._is_sweep else ""
            caption += [
                f" {_SIGNIFICANT}\N{NO-BREAK SPACE}Differs significantly from ",
                self._name_reference(),
            ]
            caption.append(f" (paired bootstrap over {scope}; the 95% interval excludes zero).")
        used_marks = {mark for row in rows for cell in row.cells for mark in cell.marks}
        caption += [
            f" {mark}\N{NO-BREAK SPACE}{text.format(noun=self._noun)}"
            for mark, text in _FOOTNOTES.items()
            if mark in used_marks
        ]
        if headings := [self._get_heading(name) for name in metrics if name in self._mismatched_metrics]:
            caption.append(
                f" Not comparable between all rows of a language, since sets or signatures differ: "
                f"{join_names(headings, 'and')}."
            )
        return [*caption, *self._define_arms()]

    def _define_arms(self) -> Iterator[str]:
        definitions: dict[str, dict[str, None]] = {}
        for manifest in self._manifests:
            for arm, definition in define_arms(manifest).items():
                definitions.setdefault(arm, {})[definition] = None
        for index, (arm, alternatives) in enumerate(definitions.items(), 1):
            ending = "." if index == len(definitions) else ";"
            yield from (" Arms: " if index == 1 else " ", Name(arm), f" {', or '.join(alternatives)}{ending}")


def name_directions(directions: Iterable[str]) -> dict[str, str]:
    """Return the English name of each direction: that of its target alone, if every source is English."""
    pairs = {direction: direction.split("-") for direction in directions}
    names = {code: LANGUAGE_NAMES.get(code, code) for pair in pairs.values() for code in pair}
    name_counts = Counter(LANGUAGE_NAMES.values())
    # A few languages are in Flores-200 in two scripts.
    names = {code: f"{name} ({code[-4:]})" if name_counts[name] > 1 else name for code, name in names.items()}
    start = 1 if all(source == _ENGLISH for source, *_ in pairs.values()) else 0
    return {direction: "–".join(names[code] for code in pair[start:]) for direction, pair in pairs.items()}


def _mark_significance(change: Estimate | None) -> str:
    return _SIGNIFICANT if change and (change.low > 0 or change.high < 0) else ""


def _get_status_marks(arm: ArmResults) -> str:
    return _BROKEN * arm.is_broken + _LACKS_SEEDS * arm.lacks_seeds + _SHARES_MODELS * arm.shares_models


def _build_pair_cell(count: int | None, reference_count: int | None) -> NumberCell:
    if count is None:
        return NumberCell()
    # Rounded down, so that 100% means every pair.
    detail = f"({math.floor(10_000 * count / reference_count) / 100:.2f}%)" if reference_count else ""
    return NumberCell(f"{count:,}", detail=detail.replace("100.00", "100"))


def _build_deletion_cell(row: ResultRow, metric: str, arm: ArmResults, is_optimal: bool) -> NumberCell:
    if not (estimate := arm.estimate_metric(metric)):
        return NumberCell()
    marks = _mark_significance(row.estimate_change(metric, arm)) + _PARETO_OPTIMAL * is_optimal
    return NumberCell(format_percentage(estimate.value / arm.results.get_sentence_count(metric)), marks)
