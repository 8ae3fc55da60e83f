"""The CPU time of `toxsieve.filter_pairs`, beside that of `toxsieve filter` on the same pairs and arms.

    TOXSIEVE_DATA=DIR python benchmarks/filter_pairs.py [--pairs 1000000] [--repeats 5]

docs/python.md has the results.
"""

import argparse
import shutil
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.filtering_runs import CorpusFiles, call_in_subprocess, measure_command, write_corpus
from toxsieve.core.filesystem import get_data_directory

CORPUS_NAMES = ("Global Voices", "Tatoeba")
BATCH_SIZE, MAX_BATCH_COUNT = 1000, 200


def read_columns(corpus: CorpusFiles) -> list[list[str]]:
    return [path.read_bytes().decode().split("\n")[:-1] for path in (corpus.src, corpus.tgt)]


def measure_first_call(corpus: CorpusFiles, uses_arrow: bool) -> float:
    """Return the CPU seconds of one call on all pairs, including the import of toxsieve and pandas."""
    columns = read_columns(corpus)
    if uses_arrow:
        import pyarrow as pa

        columns = [pa.array(column, pa.large_string()) for column in columns]
    start = time.process_time()
    import toxsieve

    toxsieve.filter_pairs(*columns, direction=corpus.direction)
    return time.process_time() - start


def measure_batches(corpus: CorpusFiles) -> list[float]:
    """Return the CPU milliseconds of each call, on consecutive batches of lists, after the first call."""
    import toxsieve

    (sources, targets), durations = read_columns(corpus), []
    for offset in range(0, len(sources), BATCH_SIZE)[: MAX_BATCH_COUNT + 1]:
        batch = slice(offset, offset + BATCH_SIZE)
        start = time.process_time()
        toxsieve.filter_pairs(sources[batch], targets[batch], direction=corpus.direction)
        durations.append(1000 * (time.process_time() - start))
    return durations[1:]


def measure_filter_command(corpus: CorpusFiles, output_directory: Path) -> float:
    shutil.rmtree(output_directory, ignore_errors=True)
    arguments = [f"direction={corpus.direction}", f"src={corpus.src}", f"tgt={corpus.tgt}", "workers=1"]
    command = [sys.executable, "-m", "toxsieve", "filter", *arguments, f"out={output_directory}"]
    return measure_command(command, core_count=1).cpu_seconds


def print_results(corpus_names: list[str], pair_count: int, repeat_count: int) -> None:
    for name in corpus_names:
        with tempfile.TemporaryDirectory() as directory:
            corpus = write_corpus(get_data_directory(None), name, pair_count, Path(directory), sync=False)
            durations = call_in_subprocess(measure_batches, corpus)  # it also compiles the JIT kernels
            rounds = [
                (
                    measure_filter_command(corpus, Path(directory, "out")),
                    call_in_subprocess(measure_first_call, corpus, False),
                    call_in_subprocess(measure_first_call, corpus, True),
                )
                for _ in range(repeat_count)
            ]
        command, lists, arrow = map(median, zip(*rounds, strict=True))
        print(f"{name}, {pair_count:,} pairs, CPU seconds: command {command:.2f}")
        for label, seconds in (("lists", lists), ("Arrow", arrow)):
            print(f"  {label} {seconds:.2f} ({seconds / command:.2f} times)")
        figures = f"median {median(durations):.1f}, maximum {max(durations):.1f}"
        print(f"  {len(durations)} batches, CPU ms: {figures}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--corpora", nargs="+", default=CORPUS_NAMES)
    parser.add_argument("--pairs", type=int, default=1_000_000, help=f"more than {BATCH_SIZE}")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    print_results(options.corpora, options.pairs, options.repeats)
