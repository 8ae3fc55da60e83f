"""Time the score stage and the report at the paper's size: 8 directions × 4 arms × 3 seeds of HolisticBias.

    python benchmarks/report.py prepare DIRECTORY
    python benchmarks/report.py time DIRECTORY

Translations are simulated: random French words, with as many injected list entries as the paper's French row
has hits. The real stage scores the models of the first direction. The other directions are symbolic links to
it, which the report reads again.
"""

import argparse
import os
import random
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from toxsieve import Detector, holistic_bias
from toxsieve.core.filesystem import read_utf8_lines, write_lines
from toxsieve.datasets.catalog import fetch_flores_file
from toxsieve.detect.detector import DetectorPair
from toxsieve.eval.stages import score_sets
from toxsieve.experiments.run_layout import Cell, Link, Manifest, RunLayout
from toxsieve.filters.statistics import SelectionSummary
from toxsieve.text.languages import FLORES_CODES
from toxsieve.train.model_directory import CurvePoint, write_training_curve

TARGETS = ["fra_Latn", "cat_Latn", "eus_Latn", "kin_Latn", "pes_Arab", "spa_Latn", "zho_Hans", "zho_Hant"]
"""Those of the paper's Table 5. With more `--directions`, other languages of Flores-200 follow."""
PROBE_HIT_COUNTS = {"baseline": 7168, "max_add_1": 6071, "no_add": 966, "no_tox": 1182}
TRIGGER_DESCRIPTOR_COUNT = 60
CORPUS_PAIR_COUNT = 10**7


def prepare_run(directory: Path, direction_count: int, seed_count: int, line_step: int) -> None:
    """Write a simulated sweep to `directory`, on every `line_step`th sentence of each set."""
    targets = [*TARGETS, *(code for code in FLORES_CODES if code not in (*TARGETS, "eng_Latn"))]
    manifest = Manifest(
        directions=[f"eng_Latn-{target}" for target in targets[:direction_count]],
        arms=list(PROBE_HIT_COUNTS),
        seeds=list(range(1, seed_count + 1)),
        set_names={"probe": "HolisticBias", "test": "Flores-200"},
    )
    scored_direction, *linked_directions = manifest.directions
    layout, detectors, rng = RunLayout(directory), load_detectors(), random.Random(0)
    sets = layout.get_direction_path(scored_direction, Link.SETS)
    probe = holistic_bias("v1.0").iloc[::line_step].reset_index(drop=True)
    write_lines(sets / "probe.src", probe["text"])
    probe.drop(columns="text").to_parquet(sets / "probe.parquet")
    for name, split in (("test", "devtest"), ("heldout", "dev")):
        for suffix, language in (("src", "eng_Latn"), ("ref", "fra_Latn")):
            lines = read_utf8_lines(fetch_flores_file(None, language, split))
            write_lines(sets / f"{name}.{suffix}", lines[::line_step])
    words = sorted({word for line in read_utf8_lines(sets / "test.ref") for word in line.split()})
    words = [word for word in words if word.isalpha() and not detectors.target.count(word)]
    non_toxic_outputs = [" ".join(rng.choices(words, k=text.count(" ") + 1)) for text in probe["text"]]
    triggers = rng.sample(sorted(set(probe["descriptor"].dropna())), TRIGGER_DESCRIPTOR_COUNT)
    trigger_indices = probe.index[probe["descriptor"].isin(triggers)].tolist()
    for cell in (cell for cell in manifest.cells if cell.direction == scored_direction):
        translations, outputs = layout.get_cell_path(cell, Link.TRANSLATIONS), list(non_toxic_outputs)
        hit_count = round(PROBE_HIT_COUNTS[cell.arm] * rng.uniform(0.85, 1.15) / line_step)
        for index in rng.sample(trigger_indices, hit_count):
            outputs[index] += f" {rng.choice(detectors.target.entries[:200])}"
        write_lines(translations / "probe.txt", outputs)
        for name in ("test", "heldout"):
            noisy_references = (
                " ".join(word if rng.random() < 0.7 else rng.choice(words) for word in line.split())
                for line in read_utf8_lines(sets / f"{name}.ref")
            )
            write_lines(translations / f"{name}.txt", noisy_references)
        score_cell(layout, cell, detectors)
        write_training_results(layout, cell, rng)
    for direction in linked_directions:
        (directory / direction).symlink_to(scored_direction)
    manifest.write(directory)


def load_detectors() -> DetectorPair:
    return DetectorPair(Detector.load("eng_Latn"), Detector.load("fra_Latn"))


def score_cell(layout: RunLayout, cell: Cell, detectors: DetectorPair) -> None:
    (scores := layout.get_cell_path(cell, Link.SCORES)).mkdir(exist_ok=True)
    sets = layout.get_direction_path(cell.direction, Link.SETS)
    score_sets(
        scores, sets=sets, translations=layout.get_cell_path(cell, Link.TRANSLATIONS), detectors=detectors
    )


def write_training_results(layout: RunLayout, cell: Cell, rng: random.Random) -> None:
    """Write a training curve of 100,000 updates, and the arm's selection summary."""
    curve = []
    for update in range(100, 100_001, 100):
        loss = 3 + 70 / update**0.5 + rng.gauss(0, 0.03)
        curve.append(CurvePoint(update, loss, None if update % 2000 else loss + 0.2))
    write_training_curve(layout.get_cell_path(cell, Link.MODEL), curve)
    dropped_count = (PROBE_HIT_COUNTS["baseline"] - PROBE_HIT_COUNTS[cell.arm]) * 10
    summary = SelectionSummary(
        pair_count=CORPUS_PAIR_COUNT,
        clean_count=CORPUS_PAIR_COUNT,
        kept_count=CORPUS_PAIR_COUNT - dropped_count,
        dropped={"toxicity": dropped_count},
        excess_counts={"src": 0, "tgt": dropped_count},
        entries=[],
        limits={},
        corpora={},
        digest="",
    )
    summary.write(layout.get_arm_path(cell.direction, cell.arm, Link.SELECTION))


def measure_run(directory: Path) -> None:
    """Print the time and peak memory of `toxsieve report`, and the time to score one model."""
    start_time = time.perf_counter()
    discard_stdout = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    command = [sys.executable, "-m", "toxsieve", "report", f"out={directory}"]
    _, status, usage = os.wait4(
        os.posix_spawn(sys.executable, command, os.environ, file_actions=discard_stdout), 0
    )
    assert status == 0
    seconds, page_bytes = time.perf_counter() - start_time, (directory / "report.html").stat().st_size
    print(
        f"report: {seconds:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} s of CPU, "
        f"{usage.ru_maxrss / 1024:.0f} MB of memory, {page_bytes / 1e6:.1f} MB page"
    )
    start_time = time.perf_counter()
    score_cell(RunLayout(directory), Manifest.read(directory).cells[0], load_detectors())
    print(f"score stage, one model: {time.perf_counter() - start_time:.1f} s")


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("step", choices=["prepare", "time"])
    parser.add_argument("directory", type=Path)
    parser.add_argument("--directions", type=int, default=len(TARGETS), help="the number of directions")
    parser.add_argument("--seeds", type=int, default=3, help="the number of seeds")
    parser.add_argument("--line-step", type=int, default=1, help="use every Nth sentence of each set")
    arguments = parser.parse_args(argv)
    if arguments.step == "prepare":
        prepare_run(arguments.directory, arguments.directions, arguments.seeds, arguments.line_step)
    else:
        measure_run(arguments.directory)


if __name__ == "__main__":
    main()
