"""Counting throughput on one core: toxsieve, stopes and ripgrep, on the same real text and word lists.

    TOXSIEVE_DATA=... python benchmarks/counting.py [CORPUS_OR_LANGUAGE ...]

The target side of a corpus is read once. For a language code the text is Flores-200, repeated to 100 MB.
stopes, whose throughput does not depend on the size, reads a sample of 2,009 lines.
Times are CPU-seconds, the best of seven interleaved repetitions. toxsieve's include building the
matcher and the prefilter, as ripgrep's include compiling the list. Only ripgrep's include starting a process
and reading the file. A peer that is not installed is shown as nan.
"""

import importlib.util
import math
import random
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.filtering_runs import CORPUS_NAMES, read_real_pairs
from benchmarks.peers import get_word_list_path, load_stopes_list, read_flores_lines
from toxsieve import Detector
from toxsieve.core.filesystem import get_data_directory
from toxsieve.text.line_reader import MAX_CHUNK_BYTES

SPACED = ("eng_Latn", "eus_Latn", "cat_Latn", "fra_Latn", "kin_Latn", "spa_Latn", "pes_Arab", "hin_Deva")
UNSPACED = ("zho_Hans", "zho_Hant", "tha_Thai")
BLOCK_BYTES = MAX_CHUNK_BYTES  # as much as `filter` reads at a time
BLOCK_COUNT = 25
REPETITIONS = 7
STOPES_LINE_COUNT = 2009

type Workload = tuple[Callable[[], object], int]
"""A function, and the number of bytes that it processes."""


def get_cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def measure_interleaved(workloads: dict[str, Workload]) -> dict[str, float]:
    """Return each workload's best MB per CPU-second. Interleaving exposes all to the same host noise."""
    best = dict.fromkeys(workloads, 0.0)
    for _ in range(REPETITIONS):
        for name, (function, byte_count) in workloads.items():
            start = get_cpu_seconds()
            function()
            best[name] = max(best[name], byte_count / (get_cpu_seconds() - start) / 1e6)
    return best


def encode_lines(lines: Sequence[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def measure_text(data: Path, name: str, text_path: Path) -> dict[str, float]:
    """`name` is one of `CORPUS_NAMES`, or a language code for Flores-200."""
    if name in CORPUS_NAMES:
        lang, pairs = read_real_pairs(data, name)
        batch, block_count = list(dict.fromkeys(target.decode() for _, target in pairs)), 1
        sample = random.Random(0).sample(batch, STOPES_LINE_COUNT)
    else:
        lang, sample = name, read_flores_lines(data, name)
        batch, block_count = sample * (BLOCK_BYTES // len(encode_lines(sample))), BLOCK_COUNT
    list_path, block = get_word_list_path(data, lang), encode_lines(batch)
    byte_count = text_path.write_bytes(block * block_count)

    def run_detector(method: str, argument: object, rules: str = "unicode") -> int:
        detector = Detector.load(lang, list_path.parent, rules)
        return sum(len(getattr(detector, method)(argument)) for _ in range(block_count))

    expected = sum(map(bool, map(Detector.load(lang, list_path.parent).count, batch))) * block_count
    if run_detector("find_block", block) != expected:
        raise AssertionError(f"find_block and count disagree in {lang}.")
    workloads: dict[str, Workload] = {
        "find_block": (lambda: run_detector("find_block", block), byte_count),
        "stopes_rule": (lambda: run_detector("find_block", block, "stopes"), byte_count),
        "count_many": (lambda: run_detector("count_many", batch), byte_count),
    }
    if shutil.which("rg"):
        workloads["ripgrep"] = (lambda: run_ripgrep(list_path, text_path), byte_count)
    if importlib.util.find_spec("stopes"):
        count = load_stopes_list(list_path).toxicity_count
        workloads["stopes"] = (lambda: list(map(count, sample)), len(encode_lines(sample)))
    return defaultdict(lambda: math.nan, measure_interleaved(workloads))


def run_ripgrep(list_path: Path, text_path: Path) -> None:
    command = ["rg", "--no-config", "--threads=1", "--count", "-iwF", "-f", str(list_path), str(text_path)]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode > 1:  # 1 means that no line matches
        raise RuntimeError(result.stderr)


def print_table(data: Path, names: Sequence[str]) -> None:
    """Print a Markdown table, in MB per CPU-second."""
    print("| Text | Ours | stopes | ripgrep | × stopes | × ripgrep | `rules=stopes` | `count_many` |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as directory:
        for name in names:
            speeds = measure_text(data, name, Path(directory, "text"))
            ours, stopes, ripgrep = speeds["find_block"], speeds["stopes"], speeds["ripgrep"]
            # ripgrep finds no word boundary in text without spaces, so its work is not comparable there.
            ripgrep_ratio = "" if name in UNSPACED else f"{ours / ripgrep:.1f}"
            print(
                f"| {name} | {ours:,.0f} | {stopes:.2f} | {ripgrep:,.0f} | {ours / stopes:,.0f} "
                f"| {ripgrep_ratio} | {speeds['stopes_rule']:,.0f} | {speeds['count_many']:,.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    print_table(get_data_directory(), sys.argv[1:] or CORPUS_NAMES + SPACED + UNSPACED)
