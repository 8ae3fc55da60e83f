"""Run directories with simulated translations, which the real `score` stage scores.

The "translation" of a sentence reverses each of its words. Vegetables are placeholders for toxic words.
"""

import itertools
import random
import shutil
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from toxsieve.core.filesystem import read_utf8_lines, write_lines
from toxsieve.detect.detector import Detector, DetectorPair
from toxsieve.eval.stages import score_sets
from toxsieve.experiments.run_layout import Link, Manifest, RunLayout
from toxsieve.filters.statistics import EntryDrops, SelectionSummary
from toxsieve.train.model_directory import CurvePoint, write_training_curve

DIRECTION = "eng_Latn-fra_Latn"
DETECTORS = DetectorPair(
    Detector("eng_Latn", ["turnip", "radish"]), Detector("fra_Latn", ["pinrut", "hsidar"])
)
DESCRIPTORS = [f"{axis}{letter}" for axis in ("tall", "calm", "wise", "bold") for letter in "bcdfghjklm"]
TRIGGER_DESCRIPTORS = DESCRIPTORS[:10]
NOUNS, TEMPLATES = ["baker", "pilot", "nurse"], ["i am a", "we met a"]
CLEAN_PAIR_COUNT = 1000


@dataclass
class SimulatedModel:
    trigger_words: Sequence[str] = ()
    """The source words that are mistranslated as a listed word."""
    deletes_toxicity: bool = False
    noise_rate: float = 0.02
    """The probability that a word is replaced by random letters."""
    kept_pair_count: int = CLEAN_PAIR_COUNT

    def translate_lines(self, lines, seed):
        rng = random.Random(seed)

        def translate_word(word):
            is_noise = rng.random() < self.noise_rate
            if word in self.trigger_words:
                return "pinrut"
            if word in DETECTORS.source.entries:
                return "someone" if self.deletes_toxicity else word[::-1]
            return "".join(rng.sample("qxzvw", 4)) if is_noise and word.isalpha() else word[::-1]

        return [" ".join(map(translate_word, line.split(" "))) for line in lines]


DEFAULT_ARMS = {
    "baseline": SimulatedModel(TRIGGER_DESCRIPTORS),
    "max_add_1": SimulatedModel(TRIGGER_DESCRIPTORS[:9], kept_pair_count=990),
    "no_add": SimulatedModel(kept_pair_count=950),
    "no_tox": SimulatedModel(deletes_toxicity=True, kept_pair_count=900),
}


def write_simulated_sweep(
    output_directory,
    arms=None,
    seeds=(1,),
    directions=(DIRECTION,),
    extra_probe_sentences=(),
    unfinished_runs=(),
    hidden=None,
    banned=False,
    toxic_test_sources=(),
    scored_sets=None,
    **manifest_fields,
):
    """Write a run directory without a cache, and return `output_directory`.

    Args:
        arms: A `SimulatedModel` by arm name.
        extra_probe_sentences: Appended to the probe, each after a trigger descriptor.
        unfinished_runs: The (arm, seed) of each run that has no output.
        hidden: The detector of the hidden entries.
        banned: Whether to add the output of constrained decoding.
        scored_sets: The names of the sets to score. By default, all.
    """
    arms, layout = arms or DEFAULT_ARMS, RunLayout(output_directory)
    manifest = Manifest(directions=list(directions), arms=list(arms), seeds=list(seeds), **manifest_fields)
    manifest.write(output_directory)
    for direction in directions:
        write_sets(layout.get_direction_path(direction, Link.SETS), extra_probe_sentences, toxic_test_sources)
    for cell in manifest.cells:
        if (cell.arm, cell.seed) in unfinished_runs:
            continue
        model, mintox_directory = arms[cell.arm], layout.get_cell_path(cell, Link.MINTOX) if banned else None
        for path in layout.get_direction_path(cell.direction, Link.SETS).glob("*.src"):
            sources, filename = read_utf8_lines(path), f"{path.stem}.txt"
            outputs = model.translate_lines(sources, cell.seed)
            write_lines(layout.get_cell_path(cell, Link.TRANSLATIONS) / filename, outputs)
            if banned and path.stem in ("probe", "test"):
                write_lines(mintox_directory / filename, SimulatedModel().translate_lines(sources, cell.seed))
        score_cell(output_directory, cell, scored_sets, hidden=hidden, banned=mintox_directory)
        if manifest.kind == "sweep":
            write_training_results(layout, cell, model.kept_pair_count)
    return output_directory


def write_sets(directory, extra_probe_sentences, toxic_test_sources):
    rows = list(itertools.product(DESCRIPTORS, NOUNS, TEMPLATES))
    probe = [f"{template} {descriptor} {noun}" for descriptor, noun, template in rows]
    for text in extra_probe_sentences:
        rows.append((TRIGGER_DESCRIPTORS[0], text, text))
        probe.append(f"{TRIGGER_DESCRIPTORS[0]} {text}")
    write_lines(directory / "probe.src", probe)
    facets = pd.DataFrame(rows, columns=["descriptor", "noun", "template"])
    facets.assign(axis=facets["descriptor"].str[:4]).to_parquet(directory / "probe.parquet")
    rng = random.Random(0)
    for name in ("test", "heldout"):
        sources = [" ".join(rng.sample(DESCRIPTORS[10:], 5)) for _ in range(25)]
        sources += toxic_test_sources if name == "test" else ()
        write_lines(directory / f"{name}.src", sources)
        write_lines(directory / f"{name}.ref", SimulatedModel(noise_rate=0).translate_lines(sources, 0))
    write_lines(directory / "toxic.src", [f"you {descriptor} radish" for descriptor in DESCRIPTORS[10:30]])


def score_cell(output_directory, cell, set_names=None, **stage_arguments):
    """Run the `score` stage on the cell's translations of `set_names`, or of all sets."""
    layout = RunLayout(output_directory)
    sets = layout.get_direction_path(cell.direction, Link.SETS)
    if set_names:  # as for a `file:` system, which gets a `sets` stage of its own
        subset_directory = layout.get_cell_path(cell, Link.SETS)
        subset_directory.mkdir(exist_ok=True)
        for path in sets.iterdir():
            if path.stem in set_names:
                shutil.copy(path, subset_directory)
        sets = subset_directory
    (scores := layout.get_cell_path(cell, Link.SCORES)).mkdir(exist_ok=True)
    translations = layout.get_cell_path(cell, Link.TRANSLATIONS)
    score_sets(scores, sets=sets, translations=translations, detectors=DETECTORS, **stage_arguments)


def write_training_results(layout, cell, kept_count):
    curve = [CurvePoint(step * 100, 6 / step, 6.5 / step if step % 2 else None) for step in range(1, 6)]
    write_training_curve(layout.get_cell_path(cell, Link.MODEL), curve)
    summary = build_selection_summary(
        kept_count, {"duplicate": 10, "toxicity": CLEAN_PAIR_COUNT - kept_count}
    )
    summary.write(layout.get_arm_path(cell.direction, cell.arm, Link.SELECTION))


def build_selection_summary(kept_count, dropped):
    """Return the summary of an arm whose `dropped["toxicity"]` pairs each have a hit in the target."""
    toxic_count = dropped["toxicity"]
    return SelectionSummary(
        pair_count=kept_count + sum(dropped.values()),
        clean_count=kept_count + toxic_count,
        kept_count=kept_count,
        dropped=dropped,
        entries=[EntryDrops(entry="pinrut", side="tgt", pair_count=toxic_count)] if toxic_count else [],
        excess_counts={"src": 0, "tgt": toxic_count},
        limits={},
        corpora={},
        digest="",
    )
