"""The CPU time of `toxsieve filter` with an expression or a function, relative to the built-in arm `no_add`.

    TOXSIEVE_DATA=DIR python benchmarks/arm_costs.py [--corpus NAME] [--pairs N] [--repeats N]

Each custom arm keeps almost the same pairs as `no_add`, so that the outputs are of equal size.
docs/custom-arms.md has the results.
"""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.filtering_runs import CORPUS_NAMES, CorpusFiles, measure_command, write_corpus
from toxsieve.core.filesystem import get_data_directory

COUNT_EXPRESSION = "keep=src_tox == tgt_tox"
COLUMN_EXPRESSION = "keep=src_tox == tgt_tox or quality > 0.99"
FUNCTION_SOURCE = "def keep(pairs):\n    return pairs.src_tox == pairs.tgt_tox\n"


def write_inputs(corpus: CorpusFiles, directory: Path) -> dict[str, list[str]]:
    """Write `corpus` in each format with a random column `quality`. Return each format's arguments.

    The column is not named as a score, which `no_add` would parse too.
    """
    import pyarrow as pa
    import pyarrow.parquet as pq

    quality = np.random.default_rng(0).random(corpus.pair_count)
    sources, targets = (
        path.read_text().replace("\t", " ").split("\n")[:-1] for path in (corpus.src, corpus.tgt)
    )
    (directory / "quality.txt").write_text("".join(f"{value}\n" for value in quality))
    rows = zip(["src", *sources], ["tgt", *targets], ["quality", *quality], strict=True)
    (directory / "corpus.tsv").write_text("".join(f"{src}\t{tgt}\t{value}\n" for src, tgt, value in rows))
    pq.write_table(
        pa.table({"src": sources, "tgt": targets, "quality": quality}), directory / "corpus.parquet"
    )
    return {
        "text files": [
            f"src={corpus.src}",
            f"tgt={corpus.tgt}",
            f"side_files.quality={directory}/quality.txt",
        ],
        "TSV": [f"bitext={directory}/corpus.tsv", "format=tsv"],
        "Parquet": [f"bitext={directory}/corpus.parquet"],
    }


def measure_ratios(
    arguments: list[str], condition: str, out: Path, repeat_count: int
) -> tuple[float, list[float]]:
    """Return the median CPU time of `no_add`, and the custom arm's ratio to it in each two adjacent runs."""

    def measure_arm(*arm_arguments: str) -> float:
        shutil.rmtree(out, ignore_errors=True)
        command = [sys.executable, "-m", "toxsieve", "filter", *arguments, *arm_arguments, f"out={out}"]
        return measure_command([*command, "workers=1"], 1).cpu_seconds

    arms = [["arms=[no_add]"], ["arms=[custom]", f"custom_arms.custom.{condition}"]]
    measure_arm(*arms[1])  # compiles the kernels
    results = []
    for repeat_index in range(repeat_count):
        step = -1 if repeat_index % 2 else 1
        results.append([measure_arm(*arm) for arm in arms[::step]][::step])
    return median(built_in for built_in, _ in results), [custom / built_in for built_in, custom in results]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--corpus", default="Tatoeba", help=f"{', '.join(CORPUS_NAMES)} or a Flores-200 code")
    parser.add_argument("--pairs", type=int, default=2_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    options, data = parser.parse_args(arguments), get_data_directory()
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        corpus = write_corpus(data, options.corpus, options.pairs, directory, sync=False)
        inputs = write_inputs(corpus, directory)
        (directory / "benchmark_arm.py").write_text(FUNCTION_SOURCE)
        cases = [
            ("text files", "expression on counts", COUNT_EXPRESSION),
            *((name, "expression on a column", COLUMN_EXPRESSION) for name in inputs),
            ("text files", "function", f"function={directory}/benchmark_arm.py:keep"),
        ]
        print("| Input | Arm | `no_add` | Median change | Range |\n|---|---|--:|--:|--:|")
        for input_name, arm_name, condition in cases:
            command = [f"direction={corpus.direction}", f"data={data}", *inputs[input_name]]
            seconds, ratios = measure_ratios(command, condition, directory / "out", options.repeats)
            changes = f"{median(ratios) - 1:+.0%} | {min(ratios) - 1:+.0%} to {max(ratios) - 1:+.0%}"
            print(f"| {input_name} | {arm_name} | {seconds:.2f} s | {changes} |", flush=True)


if __name__ == "__main__":
    main()
