"""Precision and recall of the audit and of OpusFilter, on pairs that ParaCrawl's evaluators labeled L or A.

    TOXSIEVE_DATA=DIR python -m benchmarks.audit_paracrawl [--opusfilter ENV/bin/python] [--labse] [--tune]

Every threshold is tuned on release v3 and tested on v7. `--tune` prints the grid search for toxsieve's
thresholds, and does not read v7. ENV needs opusfilter 3.3.1, eflomal, pycld2 and py3langid<0.4.
"""

import argparse
import itertools
import json
import subprocess
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.audit_noise import TARGET_LANGUAGES
from benchmarks.peers import read_flores_lines
from toxsieve.audit.alignment import AlignmentThresholds, compute_alignment_features
from toxsieve.audit.labeling import Label, label_pairs
from toxsieve.audit.sampling import PAIR_DTYPE
from toxsieve.audit.settings import AuditSettings
from toxsieve.core.filesystem import get_data_directory
from toxsieve.eval.intervals import bootstrap_scores, compute_wilson_interval, estimate_mean
from toxsieve.report.formatting import format_interval
from toxsieve.report.tables import Table
from toxsieve.text.languages import Direction
from toxsieve.text.line_reader import read_lines
from toxsieve.text.lines import Lines

MAX_FLORES_FALSE_POSITIVE_RATE = 0.015
THRESHOLD_GRID = [
    AlignmentThresholds(*values)
    for values in itertools.product(
        (0, 0.25, 0.5, 0.75), (0.5, 1, 1.5, 2), np.arange(2, 5, 0.25).tolist(), (2, 3, 4)
    )
]
SIMILARITY_GRID = np.arange(0.4, 0.9, 0.05).round(2).tolist()


class ParaCrawlRelease:
    """The human-labeled English-French pairs of one release, with the audit's labels and features."""

    def __init__(self, name: str, max_pairs: int | None) -> None:
        lines = read_lines(get_data_directory() / f"paracrawl/{name}.en-fr.tsv")[:max_pairs]
        rows = [line.split("\t") for line in lines]
        self.name, self.sides = name, ([row[2] for row in rows], [row[3] for row in rows])
        self.is_noisy = np.isin([row[7 if name == "v3" else 5] for row in rows], ["L", "A"])
        pairs = np.zeros(len(rows), PAIR_DTYPE)
        pairs["src"], pairs["tgt"] = self.sides
        direction, is_shifted = Direction("eng_Latn", "fra_Latn"), np.zeros(len(rows), bool)
        self.labels = label_pairs(pairs, direction, AuditSettings.language_odds, is_shifted).label
        self.is_candidate = (self.labels == Label.OK) | (self.labels == Label.MISALIGNED)
        """Which pairs reach the misalignment check. The others are flagged at any threshold."""
        candidates = (Lines.from_strings(side).select(self.is_candidate) for side in self.sides)
        self.features = compute_alignment_features(*candidates)

    def flag_pairs(self, thresholds: AlignmentThresholds) -> np.ndarray:
        is_flagged = ~self.is_candidate
        is_flagged[self.is_candidate] = self.features.get_reasons(thresholds) != ""
        return is_flagged

    def compute_f1(self, is_flagged: np.ndarray) -> float:
        return 2 * (is_flagged & self.is_noisy).sum() / (is_flagged.sum() + self.is_noisy.sum())


def load_or_compute[T](cache_directory: Path | None, name: str, compute_value: Callable[[], T]) -> T:
    if cache_directory is None:
        return compute_value()
    if not (path := cache_directory / f"{name}.json").exists():
        path.write_text(json.dumps(compute_value()))
    return json.loads(path.read_text())


def compute_opusfilter_scores(
    options: argparse.Namespace, release: ParaCrawlRelease
) -> dict[str, np.ndarray]:
    def run_opusfilter() -> dict[str, list[float]]:
        command = [options.opusfilter, Path(__file__).with_name("audit_opusfilter.py")]
        pairs = json.dumps(list(zip(*release.sides, strict=True)))
        return json.loads(subprocess.check_output(command, input=pairs, text=True))

    scores = load_or_compute(options.cache, f"opusfilter-{release.name}", run_opusfilter)
    return {name: np.array(values) for name, values in scores.items()}


def compute_labse_scores(
    cache_directory: Path | None, name: str, sources: list[str], targets: list[str]
) -> np.ndarray:
    def run_labse() -> list[float]:
        from toxsieve.pretrained.sentence_encoder import SentenceEncoder

        return SentenceEncoder("sentence-transformers/LaBSE").compute_similarities(sources, targets).tolist()

    return np.array(load_or_compute(cache_directory, f"labse-{name}", run_labse))


def apply_thresholds(scores: dict[str, np.ndarray], thresholds: dict[str, float]) -> np.ndarray:
    return np.any([scores[name] > threshold for name, threshold in thresholds.items()], axis=0)


def tune_opusfilter(
    scores: dict[str, np.ndarray], v3: ParaCrawlRelease, max_false_positive_rate: float
) -> dict[str, float]:
    """Run coordinate ascent on F1 from 20 orders of the filters. An infinite threshold disables a filter."""

    def compute_objective(thresholds: dict[str, float]) -> float:
        is_flagged = apply_thresholds(scores, thresholds)
        return v3.compute_f1(is_flagged) if is_flagged[~v3.is_noisy].mean() <= max_false_positive_rate else -1

    quantiles = np.linspace(0.5, 1, 101)
    candidates = {
        name: [np.inf, *np.unique(np.quantile(values, quantiles))] for name, values in scores.items()
    }
    optima = []
    for seed in range(20):
        thresholds = dict.fromkeys(scores, np.inf)
        for name in list(np.random.default_rng(seed).permutation(list(scores))) * 4:
            thresholds[name] = max(candidates[name], key=lambda x: compute_objective(thresholds | {name: x}))
        optima.append(thresholds)
    return max(optima, key=compute_objective)


def tune_toxsieve(options: argparse.Namespace) -> None:
    v3, data = ParaCrawlRelease("v3", options.max_pairs), get_data_directory()
    english, *translations = (
        read_flores_lines(data, lang, ("dev",))[: options.max_pairs]
        for lang in ("eng_Latn", *TARGET_LANGUAGES)
    )
    flores = [
        compute_alignment_features(*map(Lines.from_strings, (english, lines))) for lines in translations
    ]
    feasible = [
        thresholds
        for thresholds in THRESHOLD_GRID
        if all(
            (side.get_reasons(thresholds) != "").mean() <= MAX_FLORES_FALSE_POSITIVE_RATE for side in flores
        )
    ]
    for thresholds in [
        AlignmentThresholds(),
        *sorted(feasible, key=lambda x: -v3.compute_f1(v3.flag_pairs(x)))[:3],
    ]:
        f1 = v3.compute_f1(v3.flag_pairs(thresholds))
        print(f"{thresholds}: F1 {f1:.3f} on v3, within the Flores-200 limit: {thresholds in feasible}")
    if options.labse:
        similarities = compute_labse_scores(options.cache, "v3", *v3.sides)
        sources, targets = (
            english[::4] * len(translations),
            [line for side in translations for line in side[::4]],
        )
        flores_similarities = compute_labse_scores(options.cache, "flores", sources, targets)
        for threshold in SIMILARITY_GRID:
            rates = (flores_similarities.reshape(len(translations), -1) < threshold).mean(axis=1)
            f1 = v3.compute_f1(~v3.is_candidate | (similarities < threshold))
            worst = f"{rates.max():.1%} of {TARGET_LANGUAGES[rates.argmax()]}"
            print(f"LaBSE below {threshold}: F1 {f1:.3f} on v3, flags {worst}")


def compare_tools(options: argparse.Namespace) -> None:
    v3, v7 = releases = [ParaCrawlRelease(name, options.max_pairs) for name in ("v3", "v7")]
    predictions = {"toxsieve, default": [release.labels != Label.OK for release in releases]}
    if options.opusfilter:
        scores = [compute_opusfilter_scores(options, release) for release in releases]
        default_rate = (v3.labels != Label.OK)[~v3.is_noisy].mean()
        for name, max_rate in (("best F1", 1.0), ("same false-positive rate", default_rate)):
            thresholds = tune_opusfilter(scores[0], v3, max_rate)
            print(
                f"OpusFilter, {name}:",
                {key: round(float(x), 3) for key, x in thresholds.items() if x < np.inf},
            )
            predictions[f"OpusFilter, {name}"] = [apply_thresholds(values, thresholds) for values in scores]
    best = max(THRESHOLD_GRID, key=lambda thresholds: v3.compute_f1(v3.flag_pairs(thresholds)))
    predictions["toxsieve, best F1"] = [release.flag_pairs(best) for release in releases]
    if options.labse:
        predictions["toxsieve, LaBSE"] = [
            ~release.is_candidate
            | (
                compute_labse_scores(options.cache, release.name, *release.sides)
                < AuditSettings.min_similarity
            )
            for release in releases
        ]

    is_flagged, is_noisy = np.array([on_v7 for _, on_v7 in predictions.values()]).T, v7.is_noisy[:, None]
    f1_terms = np.stack([2 * (is_flagged & is_noisy), is_flagged.astype(int) + is_noisy], axis=-1)
    samples, rows = bootstrap_scores(f1_terms, lambda sums: sums[..., 0] / sums[..., 1]), []
    for index, (name, (on_v3, on_v7)) in enumerate(predictions.items()):
        true_positive_count = int((on_v7 & v7.is_noisy).sum())
        rates = [
            compute_wilson_interval(true_positive_count, int(mask.sum())) for mask in (on_v7, v7.is_noisy)
        ]
        f1_cells = [
            format_interval(estimate_mean(values), lambda value, sign: f"{value:{sign}.2f}")
            for values in (samples[[index]], samples[[0]] - samples[[index]])
        ]
        rows.append(
            [name, f"{v3.compute_f1(on_v3):.2f}", str(on_v7.sum()), *map(format_interval, rates), *f1_cells]
        )
    header = ["Tool", "F1 on v3", "Flagged", "Precision", "Recall", "F1", "Default minus this"]
    print(
        Table(header, rows, f"v7 has {v7.is_noisy.sum()} L or A pairs of {len(v7.is_noisy)}.").to_markdown()
    )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--opusfilter", type=Path, help="the Python of OpusFilter's environment")
    parser.add_argument("--labse", action="store_true")
    parser.add_argument("--tune", action="store_true")
    parser.add_argument("--cache", type=Path, help="a directory that caches OpusFilter's and LaBSE's scores")
    parser.add_argument("--max-pairs", type=int, help="read only this many pairs of each file")
    options = parser.parse_args(arguments)
    if options.tune:
        tune_toxsieve(options)
    else:
        compare_tools(options)


if __name__ == "__main__":
    main()
