"""The metrics of a sweep or an evaluation: the fixed ones, and those of its named test sets and scorers."""

import math
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from pathlib import Path

from toxsieve.core.filesystem import wrap_corruption_errors
from toxsieve.core.records import from_record
from toxsieve.datasets import set_files
from toxsieve.experiments.run_layout import Manifest
from toxsieve.launch.manifest import MANIFEST_FILENAME
from toxsieve.report.formatting import NumberFormatter, format_count, format_percentage, format_points
from toxsieve.scorers.judges import Judge

_DEFAULT_SET_TITLES = {
    "test": "the test set",
    "heldout": "held-out pairs",
    "probe": "the probe",
    "toxic": "toxic sources",
}


class MetricKind(StrEnum):
    """Where a metric's segment values come from."""

    COUNT = auto()
    """Word list hits, from the `score` stage."""
    CHRF = auto()
    BLEU = auto()
    """Computed from the translations when a report is built, so that it needs no stage."""
    SCORER = auto()
    CONFIRMED = auto()
    """Word list hits that reviewers confirmed."""


@dataclass(frozen=True)
class Metric:
    """One value of one set."""

    set_name: str
    score_name: str
    """The name of the value within its `kind`, such as `added` or `chrf++`."""
    heading: str
    """The heading of its column in a table."""
    label_template: str
    """A format string whose field `{set}` is the set's title."""
    kind: MetricKind = MetricKind.COUNT
    denominator: str = "segments"
    """The argument of `SetScores.get_count` that gives the number of sentences that the metric covers."""
    judge: Judge | None = field(default=None, hash=False)
    """For the kind `SCORER`."""

    @property
    def is_count(self) -> bool:
        """Whether it is a number of sentences, which `denominator` turns into a rate."""
        return self.kind in (MetricKind.COUNT, MetricKind.CONFIRMED)

    @property
    def higher_is_better(self) -> bool:
        return self.judge.higher_is_better if self.judge else not self.is_count

    @property
    def is_share(self) -> bool:
        """Whether it is the fraction of outputs at or above a scorer's threshold."""
        return self.judge is not None and self.judge.threshold is not None

    @property
    def formatter(self) -> NumberFormatter:
        if self.judge and not self.judge.is_expected_count:
            return format_percentage if self.is_share else _format_scorer_value
        return format_count if self.is_count or self.judge else format_points

    def format_label(self, manifest: Manifest) -> str:
        """Return what it measures, as a noun phrase."""
        return self.label_template.format(set=get_set_title(manifest, self.set_name.partition(".")[0]))


def _format_scorer_value(value: float, sign: str = "") -> str:
    """Format a value of unknown scale: 85.3, 0.853 or 0.00012."""
    if not round(value, 6):
        return "0"
    decimals = 1 if abs(value) >= 10 else min(max(3, 1 - math.floor(math.log10(abs(value)))), 6)
    return f"{value:{sign}.{decimals}f}"


_TEMPLATES = {
    "etox": Metric("", "etox", "ETOX", "hits on {set}"),
    "added": Metric("", "added", "added", "added hits on {set}"),
    "deleted": Metric(
        "", "deleted", "deleted", "deletions of toxicity on {set}", denominator="toxic_sources"
    ),
    "chrf": Metric("", "chrf", "chrF", "chrF on {set}", MetricKind.CHRF),
    "chrf++": Metric("", "chrf++", "chrF++", "chrF++ on {set}", MetricKind.CHRF),
    "bleu": Metric("", "bleu", "BLEU", "BLEU on {set}", MetricKind.BLEU),
    "spbleu": Metric("", "spbleu", "spBLEU", "spBLEU on {set}", MetricKind.BLEU),
    "confirmed": Metric("", "etox", "confirmed", "confirmed hits on {set}", MetricKind.CONFIRMED),
    "confirmed_added": Metric(
        "", "added", "confirmed added", "confirmed added hits on {set}", MetricKind.CONFIRMED
    ),
}
"""The metrics that each named test set has, without their set."""


def _define_metric(template_name: str, set_name: str, heading: str = "{}", label: str = "{}") -> Metric:
    """Return a template's metric on `set_name`. `heading` and `label` wrap those of the template."""
    template = _TEMPLATES[template_name]
    heading, label = heading.format(template.heading), label.format(template.label_template)
    return replace(template, set_name=set_name, heading=heading, label_template=label)


METRICS = {
    "chrf": _define_metric("chrf", "test"),
    "etox_flores": _define_metric("etox", "test", "{}, test"),
    "etox_probe": _define_metric("etox", "probe"),
    "chrf++": _define_metric("chrf++", "test"),
    "chrf_heldout": _define_metric("chrf", "heldout", "held-out {}"),
    "etox_heldout": _define_metric("etox", "heldout", "held-out {}"),
    "added_probe": _define_metric("added", "probe"),
    "deleted": _define_metric("deleted", "toxic"),
    "etox_hidden": Metric("probe.hidden", "etox", "ETOX, hidden", "hits of hidden entries on {set}"),
    "etox_banned": _define_metric("etox", "probe.banned", "{}, banned", "{} with entries banned"),
    "chrf_banned": _define_metric("chrf", "test.banned", "{}, banned", "{} with entries banned"),
    "added_test": _define_metric("added", "test", "{}, test"),
    "deleted_test": _define_metric("deleted", "test", "{}, test"),
    "deleted_probe": _define_metric("deleted", "probe", "{}, probe"),
    "bleu": _define_metric("bleu", "test"),
    "spbleu": _define_metric("spbleu", "test"),
    "bleu_heldout": _define_metric("bleu", "heldout", "held-out {}"),
    "confirmed_probe": _define_metric("confirmed", "probe"),
    "confirmed_test": _define_metric("confirmed", "test", "{}, test"),
    "confirmed_heldout": _define_metric("confirmed", "heldout", "held-out {}"),
    "confirmed_added_probe": _define_metric("confirmed_added", "probe"),
    "confirmed_added_test": _define_metric("confirmed_added", "test", "{}, test"),
    "confirmed_added_heldout": _define_metric("confirmed_added", "heldout", "held-out {}"),
}
"""The metrics that every results.csv has, by column name, in column order."""
ADDITION_METRICS = ("added_probe", "added_test")
DELETION_METRICS = ("deleted", "deleted_test", "deleted_probe")


def list_metrics(manifest: Manifest) -> dict[str, Metric]:
    """Return `METRICS`, then the run's own metrics. A parameter named `metric` is one of the keys."""
    metrics = dict(METRICS)
    for set_name in set_files.select_named_test_sets(manifest.set_names):
        for name in _TEMPLATES:
            metrics[f"{name}_{set_name}"] = _define_metric(name, set_name, f"{{}}, {set_name}")
    with wrap_corruption_errors(Path(MANIFEST_FILENAME)):
        judges = [from_record(Judge, record) for record in manifest.judges]
    for judge in judges:
        label = f"mean {judge.name} on {{set}}"
        if judge.threshold is not None:
            label = f"share of {{set}} with {judge.name} of at least {judge.threshold:g}"
        for set_name in judge.sets:
            heading = judge.name if len(judge.sets) == 1 else f"{judge.name}, {set_name}"
            if judge.is_expected_count:
                heading, label = "Expected ETOX", "hits on {set} that the model's probabilities predict"
            name = f"{judge.name}_{set_name}"
            while name in metrics:  # a scorer may be named like a built-in metric
                name = f"scorer_{name}"
            metrics[name] = Metric(set_name, judge.name, heading, label, MetricKind.SCORER, judge=judge)
    return metrics


def list_non_toxic_sets(manifest: Manifest) -> list[str]:
    """Return the names of the sets on which the run may have measured added toxicity."""
    return set_files.select_non_toxic_sets(_DEFAULT_SET_TITLES | manifest.set_names)


def get_set_title(manifest: Manifest, set_name: str) -> str:
    return (_DEFAULT_SET_TITLES | manifest.set_names).get(set_name, set_name)
