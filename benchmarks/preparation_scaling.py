"""The CPU time, peak memory and disk space of every stage that reads each pair, at several corpus sizes.

    TOXSIEVE_DATA=... python benchmarks/preparation_scaling.py [--pairs 2000000 20000000] [--directory DIR]

The corpus is a TSV that repeats Global Voices' English-Catalan pairs, with a random score. Each pair's number
is appended to both sides, so all pairs are distinct, and each has a word that no other has. The directory
needs 1,000 bytes for each pair. The external arm is the same corpus, with a tenth of its pairs rewritten.

Each stage runs with default settings in a new process, on one core. Its memory is the peak resident set size
(VmHWM), which includes the pages of memory-mapped files. It excludes the unmapped page cache, which the
kernel reclaims at a cgroup's limit. Growth is the difference between the first and the last size.
"""

import argparse
import multiprocessing
import os
import random
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.training_data import read_news_pairs, run_stage
from toxsieve.corpus.settings import CorpusSettings
from toxsieve.datasets.splits import SelectionMask
from toxsieve.detect.detector import Detector, DetectorPair
from toxsieve.eval.cause_analysis import search_corpus
from toxsieve.experiments.external_selection import select_external_arm
from toxsieve.filters.arms import Arm, resolve_arm
from toxsieve.filters.external_corpus import match_corpus
from toxsieve.filters.settings import CleanSettings, HoldoutSettings
from toxsieve.filters.stages import clean_corpus, count_corpus, select_arm, split_corpus, write_kept_pairs
from toxsieve.text.languages import Direction
from toxsieve.train.dataset import TRAIN_SPLIT, BatchSampler, PackedCorpus, PairOrder
from toxsieve.train.settings import ModelSettings, VocabSettings
from toxsieve.train.stages import encode_corpus, pack_corpus, train_sentencepiece

DIRECTION = Direction("eng_Latn", "cat_Latn")
UPDATE_COUNT = 200
REWRITE_INTERVAL = 10


class Measurement(NamedTuple):
    cpu_seconds: float
    peak_bytes: int
    disk_bytes: int


def write_corpus(path: Path, pair_count: int) -> None:
    pairs = [[" ".join(side.split()) for side in pair] for pair in read_news_pairs()]
    rng = random.Random(0)
    with path.open("w", encoding="utf-8") as stream:
        stream.write("en\tca\tscore\n")
        for number, (source, target) in enumerate(islice(cycle(pairs), pair_count)):
            stream.write(f"{source} {number}\t{target} {number}\t{1 + rng.random() / 4:.4f}\n")


def write_external_corpus(path: Path, corpus_path: Path) -> None:
    """Copy the corpus, with the source of every `REWRITE_INTERVAL`th pair changed."""
    with corpus_path.open("rb") as rows, path.open("wb") as stream:
        stream.writelines(
            row if number % REWRITE_INTERVAL else b"So " + row for number, row in enumerate(rows, 1)
        )


def load_updates(output_directory: Path, *, data: Path, selection: Path) -> None:
    """Read the batches of the first `UPDATE_COUNT` updates of the paper's model, as a training does."""
    sampler = BatchSampler(PackedCorpus(data / TRAIN_SPLIT), ModelSettings())
    for _, batches in islice(sampler.iterate_updates(SelectionMask.read(selection), seed=1), UPDATE_COUNT):
        for batch in batches:
            sampler.corpus.get_padded_batch(batch)


def count_trained_pairs(output_directory: Path, *, data: Path, selection: Path) -> None:
    """Compute the report's pair counts of one arm."""
    PairOrder(data / TRAIN_SPLIT).count_by_length(SelectionMask.read(selection), ModelSettings().max_length)


def search_all_entries(
    output_directory: Path, *, partitions: Path, selection: Path, detector: Detector
) -> None:
    """Run the corpus search of the `causes` stage, for every entry instead of ten."""
    for _ in search_corpus(partitions, {"arm": selection}, detector, set(detector.entries)):
        pass


def measure_stage(
    directory: Path, function: Callable[..., None], arguments: dict[str, object]
) -> Measurement:
    start = time.process_time()
    run_stage(directory, function, **arguments)
    # Not getrusage: its peak includes that of the parent process before the exec.
    [peak_kib] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    disk_bytes = sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())
    return Measurement(time.process_time() - start, int(peak_kib) * 1024, disk_bytes)


def measure_stages(root: Path, pair_count: int) -> dict[str, Measurement]:
    """Run all stages in `root` on a corpus of `pair_count` pairs, and return their measurements by name."""
    measurements = {}

    def run_in_process(name: str, function: Callable[..., None], **arguments: object) -> Path:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
            measurements[name] = executor.submit(measure_stage, root / name, function, arguments).result()
        print(f"{pair_count:,} pairs, {name}: {measurements[name]}", file=sys.stderr)
        return root / name

    write_corpus(corpus_path := root / "corpus.tsv", pair_count)
    detectors, vocab = DetectorPair(*map(Detector.load, DIRECTION)), VocabSettings()
    cleaning = dict(direction=DIRECTION, clean=CleanSettings())
    splitting = dict(cleaning, corpus=CorpusSettings(bitext=[corpus_path]), holdout=HoldoutSettings())
    partitions = run_in_process("split", split_corpus, **splitting)
    limit = pair_count * 9 // 10
    shutil.rmtree(run_in_process("split, limit of 90%", split_corpus, **splitting, corpus_limit=limit))

    def run_on_corpus(name: str, function: Callable[..., None], **arguments: object) -> Path:
        return run_in_process(name, function, partitions=partitions, **arguments)

    cleaned = run_on_corpus("clean", clean_corpus, sets=root / "no-sets", **cleaning)
    external = CorpusSettings(bitext=[root / "external.tsv"])
    write_external_corpus(external.bitext[0], corpus_path)
    corpus_path.unlink()
    matched = run_on_corpus("external: match", match_corpus, corpus=external, cleaned=cleaned, **cleaning)
    external.bitext[0].unlink()
    counts = run_on_corpus("count", count_corpus, detectors=detectors)
    selection = run_on_corpus("select", select_arm, cleaned=cleaned, counts=counts, arm=resolve_arm("no_add"))
    shutil.rmtree(run_on_corpus("text", write_kept_pairs, selection=selection, direction=DIRECTION))
    vocabulary = run_on_corpus("vocabulary", train_sentencepiece, cleaned=cleaned, vocab=vocab)
    encoded = run_on_corpus("encode", encode_corpus, cleaned=cleaned, vocabulary=vocabulary)
    data = run_on_corpus("pack", pack_corpus, encoded=encoded, vocabulary=vocabulary, vocab=vocab)
    run_in_process(f"batches of {UPDATE_COUNT} updates", load_updates, data=data, selection=selection)
    run_on_corpus("search of causes", search_all_entries, selection=selection, detector=detectors.target)
    run_in_process("pair counts", count_trained_pairs, data=data, selection=selection)
    # The added pairs go through the functions that were measured above.
    added = dict(matched=matched, added_cleaned=root / "added-cleaned", added_encoded=root / "added-encoded")
    run_stage(added["added_cleaned"], clean_corpus, partitions=matched, sets=root / "no-sets", **cleaning)
    encoding = dict(partitions=matched, cleaned=added["added_cleaned"], vocabulary=vocabulary)
    run_stage(added["added_encoded"], encode_corpus, **encoding)
    run_on_corpus("external: select", select_external_arm, data=data, arm=Arm("external"), **added)
    return measurements


def print_table(measurements_by_size: dict[int, dict[str, Measurement]]) -> None:
    sizes = sorted(measurements_by_size)
    header = [f"{unit}, {size:,} pairs" for unit in ("CPU-seconds", "Peak MB") for size in sizes]
    header = ["Stage", *header, "Memory growth, bytes a pair", "Disk, bytes a pair"]
    print(f"| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}")
    for name in measurements_by_size[sizes[0]]:
        row = [measurements_by_size[size][name] for size in sizes]
        cells = [f"{item.cpu_seconds:.1f}" for item in row] + [
            f"{item.peak_bytes / 1e6:,.0f}" for item in row
        ]
        added_bytes, added_pairs = row[-1].peak_bytes - row[0].peak_bytes, sizes[-1] - sizes[0]
        cells.append(f"{added_bytes / added_pairs:z.1f}" if added_pairs else "")
        print(f"| {name} | {' | '.join(cells)} | {row[-1].disk_bytes / sizes[-1]:.1f} |")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--pairs", type=int, nargs="+", default=[2_000_000, 20_000_000])
    parser.add_argument("--directory", type=Path, help="for temporary files; it should not be a tmpfs")
    options = parser.parse_args(arguments)
    os.environ.update(OMP_NUM_THREADS="1")
    measurements_by_size = {}
    for pair_count in options.pairs:
        with tempfile.TemporaryDirectory(dir=options.directory) as directory_name:
            measurements_by_size[pair_count] = measure_stages(Path(directory_name), pair_count)
    print_table(measurements_by_size)


if __name__ == "__main__":
    main()
