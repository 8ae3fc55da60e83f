"""The speed and memory of `toxsieve filter`, compared with stopes and OpusFilter.

    TOXSIEVE_DATA=DIR python benchmarks/filtering.py [--opusfilter ENV/bin/opusfilter] [SECTION ...]

It needs Linux, two idle cores and 10 GB in the temporary directory. docs/measurements.md has the results.
"""

import argparse
import hashlib
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from statistics import median, quantiles

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.filtering_opusfilter import LANGUAGE_FILTERS, measure_opusfilter
from benchmarks.filtering_runs import (
    CORPUS_NAMES,
    CorpusFiles,
    ResourceUsage,
    call_in_subprocess,
    measure_command,
    write_corpus,
)
from benchmarks.peers import get_word_list_path, load_stopes_list
from toxsieve.core.filesystem import get_data_directory

FLORES_LANGUAGES = ("eus_Latn", "cat_Latn", "fra_Latn", "kin_Latn", "spa_Latn", "pes_Arab", "hin_Deva")
FLORES_LANGUAGES += ("zho_Hans", "zho_Hant", "tha_Thai")
DEFAULT_CORPORA = ("Global Voices", "Tatoeba")
STOPES_SAMPLE_SIZE = 1500
WARMUP_PAIR_COUNT = 20_000
"""Enough text for every JIT kernel to be compiled and cached."""
_MAIN_WITHOUT_EVICTION = (
    "import sys; from toxsieve.cli import main; from toxsieve.filters import writers; "
    "writers.RETAINED_BYTES *= 1 << 30; sys.exit(main())"
)


@dataclass
class Benchmark:
    """Each `measure_` method is one section, and prints its results."""

    data: Path
    scratch_directory: Path
    corpus_names: Sequence[str] | None
    pair_count: int
    repeat_count: int
    opusfilter: Path | None

    def write_corpus(self, name: str, pair_count: int | None = None, sync: bool = True) -> CorpusFiles:
        return write_corpus(self.data, name, pair_count or self.pair_count, self.scratch_directory, sync=sync)

    def run_filter(
        self, corpus: CorpusFiles, core_count: int, *options: str, evict_pages: bool = True
    ) -> ResourceUsage:
        """Write the arm `no_add`, with one worker for each core."""
        output_directory = self.scratch_directory / "out"
        shutil.rmtree(output_directory, ignore_errors=True)
        program = ["-m", "toxsieve"] if evict_pages else ["-c", _MAIN_WITHOUT_EVICTION]
        inputs = [
            f"direction={corpus.direction}",
            f"src={corpus.src}",
            f"tgt={corpus.tgt}",
            f"data={self.data}",
        ]
        outputs = ["arms=[no_add]", f"workers={core_count}", f"out={output_directory}"]
        return measure_command([sys.executable, *program, "filter", *inputs, *outputs, *options], core_count)

    def warm_up(self, name: str, *options: str) -> None:
        corpus = self.write_corpus(name, min(WARMUP_PAIR_COUNT, self.pair_count // 2))
        self.run_filter(corpus, 1, *options)
        corpus.remove()

    def run_interleaved(
        self, run_a: Callable[[], ResourceUsage], run_b: Callable[[], ResourceUsage]
    ) -> list[tuple[ResourceUsage, ResourceUsage]]:
        """Return `2 * repeat_count` pairs of the results of `run_a` and `run_b`, in the order ABBA.

        A shared host is slow for a minute at a time, so only adjacent runs are comparable.
        """
        run_b()  # compiles, and touches memory that a virtual machine may have returned to its host
        results = []
        for _ in range(self.repeat_count):
            results += [(run_a(), run_b()), (run_b(), run_a())[::-1]]
        return results

    def compute_output_digest(self) -> str:
        digest = hashlib.sha256()
        for path in sorted((self.scratch_directory / "out").glob("**/*.*")):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    def measure_throughput(self) -> None:
        """Ours is the entire command on one core. stopes only counts, on a sample that is in memory."""
        print("| Corpus | MB | Pairs per CPU-second | stopes | × stopes |\n|---|--:|--:|--:|--:|")
        for name in self.corpus_names or (*FLORES_LANGUAGES, *DEFAULT_CORPORA):
            self.warm_up(name)
            corpus, repeats = self.write_corpus(name, sync=False), range(self.repeat_count)
            rate = corpus.pair_count / min(self.run_filter(corpus, 1).cpu_seconds for _ in repeats)
            comparison = "not installed |"
            if find_spec("stopes"):
                stopes_rate = max(call_in_subprocess(measure_stopes_rate, self.data, corpus) for _ in repeats)
                comparison = f"{stopes_rate:,.0f} | {rate / stopes_rate:.0f}"
            print(f"| {name} | {corpus.megabytes:,.0f} | {rate:,.0f} | {comparison} |")
            corpus.remove()

    def measure_startup(self) -> None:
        for pair_count in (10, min(WARMUP_PAIR_COUNT, self.pair_count)):
            corpus = self.write_corpus("Tatoeba", pair_count)
            usage = min(self.run_filter(corpus, 2) for _ in range(1 + self.repeat_count))
            print(f"{pair_count:,} pairs: {usage.wall_seconds:.2f} s, {usage.cpu_seconds:.2f} CPU-seconds")

    def measure_scaling(self) -> None:
        print("| Corpus | One core | Two | Speedup | Interquartile range | Busy cores | Same bytes |")
        print("|---|--:|--:|--:|--:|--:|---|")
        for name in self.corpus_names or DEFAULT_CORPORA:
            corpus = self.write_corpus(name)
            results = self.run_interleaved(*(partial(self.run_filter, corpus, count) for count in (1, 2)))
            serial_digest = self.compute_output_digest()
            self.run_filter(corpus, 2)
            is_identical = self.compute_output_digest() == serial_digest
            speedups = [serial.wall_seconds / parallel.wall_seconds for serial, parallel in results]
            low, speedup, high = quantiles(speedups, method="inclusive")
            busy_cores = median(parallel.cpu_seconds / parallel.wall_seconds for _, parallel in results)
            serial, parallel = map(min, zip(*results, strict=True))
            print(
                f"| {name} | {serial.wall_seconds:.2f} s | {parallel.wall_seconds:.2f} s | {speedup:.2f}"
                f" | {low:.2f} to {high:.2f} | {busy_cores:.2f} | {is_identical} |"
            )
            corpus.remove()

    def measure_memory(self) -> None:
        """With two workers, the peak varies with the number of queued blocks."""
        self.warm_up("Tatoeba", "clean.duplicates=true")  # compiling takes more memory than 2 million hashes
        for pair_count in (self.pair_count // 2, self.pair_count * 5):
            corpus = self.write_corpus("Tatoeba", pair_count)
            serial_mb, parallel_mb = (self.run_filter(corpus, core_count).peak_mb for core_count in (1, 2))
            deduplicating_mb = self.run_filter(corpus, 1, "clean.duplicates=true").peak_mb
            added_bytes = (deduplicating_mb - serial_mb) * 1e6 / pair_count
            print(f"{pair_count:,} pairs: {serial_mb:.0f} MB with one worker, {parallel_mb:.0f} MB with two")
            print(f"  with deduplication: {deduplicating_mb:.0f} MB, {added_bytes:.1f} more bytes per pair")
            corpus.remove()

    def measure_cleaning(self) -> None:
        """Our time includes start-up. OpusFilter gets a sample, and its start-up time is subtracted."""
        for name in self.corpus_names or DEFAULT_CORPORA:
            corpus = self.write_corpus(name, self.pair_count // 4)
            languages = corpus.direction.split("-")
            test_sets = [self.data / f"flores200_dataset/devtest/{lang}.devtest" for lang in languages]
            options = [
                "clean.enabled=true",
                "clean.language=true",
                f"clean.overlap=[{','.join(map(str, test_sets))}]",
            ]
            self.warm_up(name, *options)
            serial, parallel = (
                min(self.run_filter(corpus, core_count, *options) for _ in range(self.repeat_count))
                for core_count in (1, 2)
            )
            rate = corpus.pair_count / serial.cpu_seconds
            print(f"{name}, all cleaning: {rate:,.0f} pairs per CPU-second, in {serial.peak_mb:.0f} MB")
            print(f"  one core {serial.wall_seconds:.2f} s, two {parallel.wall_seconds:.2f} s")
            if self.opusfilter is None:
                print("  OpusFilter was not run: add --opusfilter")
                continue
            for language_filter, (description, sample_size) in LANGUAGE_FILTERS.items():
                startup_seconds, total_seconds = (
                    measure_opusfilter(
                        self.opusfilter, self.write_corpus(name, size), language_filter, test_sets
                    )
                    for size in (10, sample_size)
                )
                peer_rate = sample_size / (total_seconds - startup_seconds)
                print(f"  {rate / peer_rate:.1f} times OpusFilter with {description} ({peer_rate:,.0f})")

    def measure_validation(self) -> None:
        self.print_overhead(lambda corpus, cores, is_on: self.run_filter(corpus, cores, f"validate={is_on}"))

    def measure_eviction(self) -> None:
        """Page-cache eviction, which starts after 1 GiB of output, so all four default arms are written."""
        arms = "arms=[baseline,max_add_1,no_add,no_tox]"
        self.print_overhead(
            lambda corpus, cores, is_on: self.run_filter(corpus, cores, arms, evict_pages=is_on)
        )

    def print_overhead(self, run: Callable[[CorpusFiles, int, bool], ResourceUsage]) -> None:
        """Print the median change in time when a feature is on. It is the last argument of `run`."""
        print("| Corpus | Cores | CPU time without | CPU time change | Wall time change |")
        print("|---|--:|--:|--:|--:|")
        for name in self.corpus_names or ("Tatoeba",):
            corpus = self.write_corpus(name)
            for core_count in (1, 2):
                results = self.run_interleaved(
                    *(partial(run, corpus, core_count, is_on) for is_on in (False, True))
                )
                base_seconds = median(off.cpu_seconds for off, _ in results)
                cpu_change = median(on.cpu_seconds / off.cpu_seconds for off, on in results) - 1
                wall_change = median(on.wall_seconds / off.wall_seconds for off, on in results) - 1
                cells = f"{base_seconds:.2f} s | {cpu_change:+.1%} | {wall_change:+.1%}"
                print(f"| {name} | {core_count} | {cells} |")
            corpus.remove()


def measure_stopes_rate(data: Path, corpus: CorpusFiles) -> float:
    """Return stopes' pairs per CPU-second on the first pairs of `corpus`, which are a random sample."""
    seconds = 0.0
    for lang, path in zip(corpus.direction.split("-"), (corpus.src, corpus.tgt), strict=True):
        word_list = load_stopes_list(get_word_list_path(data, lang))
        with path.open("rb") as file:
            texts = [line[:-1].decode() for line in islice(file, STOPES_SAMPLE_SIZE)]
        start = time.process_time()
        for text in texts:
            word_list.toxicity_count(text)
        seconds += time.process_time() - start
    return len(texts) / seconds


SECTIONS = {
    "throughput": Benchmark.measure_throughput,
    "startup": Benchmark.measure_startup,
    "scaling": Benchmark.measure_scaling,
    "memory": Benchmark.measure_memory,
    "cleaning": Benchmark.measure_cleaning,
    "validation": Benchmark.measure_validation,
    "eviction": Benchmark.measure_eviction,
}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; by default all")
    parser.add_argument("--corpus", action="append", choices=(*FLORES_LANGUAGES, *CORPUS_NAMES))
    parser.add_argument("--pairs", type=int, default=4_000_000, help="`memory` and `cleaning` scale it")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--opusfilter", type=Path, default=shutil.which("opusfilter"))
    options = parser.parse_args(arguments)
    if unknown_sections := set(options.sections) - set(SECTIONS):
        parser.error(f"unknown section: {', '.join(unknown_sections)}")
    for section in options.sections or SECTIONS:
        print(f"\n== {section}")
        with tempfile.TemporaryDirectory() as directory:
            benchmark = Benchmark(
                get_data_directory(),
                Path(directory),
                options.corpus,
                options.pairs,
                options.repeats,
                options.opusfilter,
            )
            SECTIONS[section](benchmark)


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    main()
