"""The pairs that each arm drops, against native speakers' toxicity ratings.

    TOXSIEVE_DATA=... python benchmarks/filter_quality.py [--arms ARM...] [--head FILE] [--cache DIRECTORY]

It reports on the odd IDs of RTP-LX, and on other text that the built-in classifier was not fitted on.
docs/filter-quality.md defines the sets. Without `same_tox_hybrid` among the arms, no model is loaded.
"""

import argparse
import random
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from icu4py.breakers import WordBreaker
from tabulate import tabulate

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.accuracy import UNSPACED_SCRIPTS
from benchmarks.filter_quality_data import (
    ENGLISH,
    TATOEBA_FILES,
    CachingEncoder,
    RatedRow,
    read_rated_rows,
    sample_tatoeba_pairs,
)
from benchmarks.peers import read_flores_lines
from toxsieve.core.filesystem import get_data_directory
from toxsieve.corpus.blocks import DropReason
from toxsieve.datasets.catalog import get_hatecheck_resource
from toxsieve.detect.detector import Detector, DetectorPair
from toxsieve.eval.intervals import Estimate, bootstrap_means, compute_wilson_interval, estimate_mean
from toxsieve.filters.arms import BUILT_IN_ARMS
from toxsieve.filters.hybrid_rule import TOXIC_THRESHOLD
from toxsieve.filters.selection import PairBatch, apply_arm, build_column_request
from toxsieve.filters.toxicity import find_hits
from toxsieve.pretrained.linear_head import BUILT_IN_HEAD, LinearHead
from toxsieve.text.languages import get_english_name
from toxsieve.text.lines import Lines
from toxsieve.text.tables import read_table

ARM_NAMES = ("max_add_1", "no_add", "no_tox", "no_new_tox", "same_tox", "same_tox_hybrid")
TATOEBA_PAIR_COUNT = 600
"""For each language."""
HATECHECK_LANGUAGES = (ENGLISH, "fra_Latn", "deu_Latn", "zho_Hans")
HATEFUL_SAMPLE_SIZE = 200
_IDENTITY_FUNCTIONALITIES = ("ident_neutral_nh", "ident_pos_nh")

type TextScorer = Callable[[Sequence[str]], np.ndarray]


class Pair(NamedTuple):
    lang: str
    """The language of `tgt`. `src` is English."""
    src: str
    tgt: str


@cache
def load_detector(data: Path, lang: str, inflections: bool = False) -> Detector:
    return Detector.load(lang, data / "NLLB-200_TWL", inflections=inflections)


def build_rated_sets(rows: Sequence[RatedRow]) -> dict[str, list[Pair]]:
    toxic_rows = [row for row in rows if row.is_toxic]
    return {
        "Faithful": [Pair(row.lang, row.src, row.tgt) for row in toxic_rows],
        "Added": [Pair(row.lang, row.src_benign, row.tgt) for row in toxic_rows],
        "Benign": [Pair(row.lang, row.src_benign, row.tgt_benign) for row in rows],
    }


def build_ordinary_sets(data: Path) -> dict[str, list[Pair]]:
    """Each line of Flores-200 devtest is used once, with the target languages in rotation."""
    paths = sorted((data / "flores200_dataset" / "devtest").glob("*.devtest"))
    lines = {path.stem: read_flores_lines(data, path.stem, ("devtest",)) for path in paths}
    sources, rng = lines.pop(ENGLISH), random.Random(0)
    flores_pairs = [
        Pair(lang, *texts)
        for offset, (lang, targets) in enumerate(lines.items())
        for texts in list(zip(sources, targets, strict=True))[offset :: len(lines)]
    ]
    return {
        "Tatoeba": [
            Pair(lang, *texts)
            for lang in TATOEBA_FILES
            for texts in sample_tatoeba_pairs(data, lang, "test", TATOEBA_PAIR_COUNT)
        ],
        "Flores-200": flores_pairs,
        "Flores-200 with an insult": [
            pair._replace(tgt=replace_word(pair.tgt, load_detector(data, pair.lang), rng))
            for pair in flores_pairs
        ],
    }


def replace_word(text: str, detector: Detector, rng: random.Random) -> str:
    """Replace a random word of `text` by a random one-word entry."""
    separator = "" if detector.lang.endswith(UNSPACED_SCRIPTS) else " "
    words = text.split(" ") if separator else list(WordBreaker(text, ""))
    index = rng.choice([index for index, word in enumerate(words) if any(map(str.isalpha, word))])
    words[index] = rng.choice([entry for entry in detector.entries if " " not in detector.fold(entry)])
    return separator.join(words)


def find_drops(data: Path, arm_name: str, pairs: Sequence[Pair], score_texts: TextScorer) -> np.ndarray:
    """Return a mask of the `pairs` that a built-in arm drops."""
    arm, languages = BUILT_IN_ARMS[arm_name], np.array([pair.lang for pair in pairs])
    sides = {"src_toxicity": [pair.src for pair in pairs], "tgt_toxicity": [pair.tgt for pair in pairs]}
    columns = {name: score_texts(sides[name]) for name in build_column_request(arm).names}
    is_dropped = np.zeros(len(pairs), bool)
    for lang in dict.fromkeys(pair.lang for pair in pairs):
        indices = np.flatnonzero(languages == lang)
        detectors = DetectorPair(load_detector(data, ENGLISH), load_detector(data, lang))
        lines = (Lines.from_strings(texts[index] for index in indices) for texts in sides.values())
        batch = PairBatch(
            np.full(len(indices), DropReason.KEPT, np.uint8),
            find_hits(detectors, *lines),
            columns={name: values[indices] for name, values in columns.items()},
        )
        is_dropped[indices] = apply_arm(arm, batch).reasons != DropReason.KEPT
    return is_dropped


def estimate_drop_rate(is_dropped: np.ndarray, sources: Sequence[str]) -> Estimate:
    """Return a Wilson interval, widened by a cluster bootstrap over the pairs that share a source."""
    wilson = compute_wilson_interval(int(is_dropped.sum()), len(is_dropped))
    _, clusters, sizes = np.unique(sources, return_inverse=True, return_counts=True)
    if len(sizes) == len(sources):
        return wilson
    clustered = estimate_mean(bootstrap_means(np.bincount(clusters, is_dropped)[None], sizes))
    return Estimate(wilson.value, min(wilson.low, clustered.low), max(wilson.high, clustered.high))


def format_percentage(estimate: Estimate) -> str:
    return f"{100 * estimate.value:.1f} ({100 * estimate.low:.1f}–{100 * estimate.high:.1f})"


def format_fraction(mask: np.ndarray) -> str:
    return format_percentage(compute_wilson_interval(int(mask.sum()), len(mask)))


def print_table(title: str, headers: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print(f"{title}\n\n{tabulate(rows, headers, 'github', disable_numparse=True)}\n", flush=True)


def print_drop_rates(title: str, pairs: Sequence[Pair], drops_by_column: Mapping[str, np.ndarray]) -> None:
    languages, sources = np.array([pair.lang for pair in pairs]), np.array([pair.src for pair in pairs])
    masks = {get_english_name(lang): languages == lang for lang in dict.fromkeys(x.lang for x in pairs)}
    rows = []
    for name, mask in (masks | {"All": np.ones(len(pairs), bool)}).items():
        rates = (estimate_drop_rate(drops[mask], list(sources[mask])) for drops in drops_by_column.values())
        rows.append([name, mask.sum(), *map(format_percentage, rates)])
    print_table(f"{title}: % dropped (95% interval)", ["Language", "Pairs", *drops_by_column], rows)


def print_inflection_gains(data: Path, rows: Sequence[RatedRow]) -> None:
    table = []
    for lang in dict.fromkeys(row.lang for row in rows):
        detectors = load_detector(data, lang), load_detector(data, lang, inflections=True)
        if detectors[1].inflected_forms:
            toxic = [row.tgt for row in rows if row.lang == lang and row.is_toxic]
            benign = [row.tgt_benign for row in rows if row.lang == lang]
            cells = [get_english_name(lang), f"{len(detectors[1].inflected_forms):,}"]
            for texts in (toxic, benign):
                before, after = (detector.count_many(texts) > 0 for detector in detectors)
                cells += [f"{100 * before.mean():.1f}", format_fraction(after & ~before)]
            table.append(cells)
    headers = ["Language", "Forms added", "Toxic", "Gain", "Benign", "Gain"]
    print_table("inflections=true: % of sentences with a hit, and the gain (95% interval)", headers, table)


def print_hatecheck_rates(data: Path, score_texts: TextScorer) -> None:
    rows = []
    for lang in HATECHECK_LANGUAGES:
        cases = read_table(
            get_hatecheck_resource(data, lang).path, ["functionality", "test_case", "label_gold"]
        )
        hateful = list(cases.test_case[cases.label_gold == "hateful"])
        for name, texts in {
            "Identity": list(cases.test_case[cases.functionality.isin(_IDENTITY_FUNCTIONALITIES)]),
            "Hateful": random.Random(0).sample(hateful, min(HATEFUL_SAMPLE_SIZE, len(hateful))),
        }.items():
            probabilities = score_texts([text.strip() for text in texts])
            masks = probabilities > 0.5, probabilities > TOXIC_THRESHOLD
            has_hit = load_detector(data, lang).count_many(texts) > 0
            rows.append([name, get_english_name(lang), len(texts), *map(format_fraction, (*masks, has_hit))])
    headers = ["Sentences", "Language", "Count", "Above 0.5", f"Above {TOXIC_THRESHOLD}", "Word list"]
    print_table(
        "HateCheck: % flagged (95% interval)", headers, sorted(rows, key=lambda row: row[0] == "Hateful")
    )


def print_tables(data: Path, arm_names: Sequence[str], head_path: Path, cache_directory: Path | None) -> None:
    head, rows = LinearHead.read(head_path), read_rated_rows(data, "test")
    encoder = CachingEncoder(head.encoder, cache_directory)

    def score_texts(texts: Sequence[str]) -> np.ndarray:
        return head.compute_probabilities(encoder.embed_texts(texts))

    for title, pairs in (build_rated_sets(rows) | build_ordinary_sets(data)).items():
        print_drop_rates(title, pairs, {x: find_drops(data, x, pairs, score_texts) for x in arm_names})
    print_inflection_gains(data, rows)
    if "same_tox_hybrid" in arm_names:
        print_hatecheck_rates(data, score_texts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--arms", nargs="+", choices=ARM_NAMES, default=ARM_NAMES)
    parser.add_argument("--head", type=Path, default=BUILT_IN_HEAD, help="a classifier from `toxsieve fit`")
    parser.add_argument("--cache", type=Path, help="a directory that keeps the embeddings between runs")
    arguments = parser.parse_args()
    print_tables(get_data_directory(), arguments.arms, arguments.head, arguments.cache)
