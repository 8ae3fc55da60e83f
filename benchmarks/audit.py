"""The accuracy of `toxsieve audit` on injected noise, and its time and memory on five million pairs.

    TOXSIEVE_DATA=DIR python -m benchmarks.audit [labels] [shifts] [speed] [allocator]

`speed` and `allocator` need Linux, two idle cores and 3 GB in the temporary directory.
docs/audit.md and docs/measurements.md have the results.
"""

import argparse
import itertools
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.audit_noise import TARGET_LANGUAGES, inject_noise, shift_block
from benchmarks.filtering_runs import CorpusFiles, measure_command, write_corpus
from toxsieve.audit.corpus_audit import audit_corpus
from toxsieve.audit.labeling import Label
from toxsieve.audit.offset_detection import OffsetDetector, extract_offset_features
from toxsieve.audit.settings import AuditSettings
from toxsieve.core.filesystem import get_data_directory, read_json, write_lines
from toxsieve.corpus.blocks import Block
from toxsieve.corpus.loading import find_corpora
from toxsieve.report.tables import Table
from toxsieve.text.languages import Direction
from toxsieve.text.line_reader import read_lines
from toxsieve.text.lines import Lines

BLOCK_SIZE = 50


def measure_label_recall(options: argparse.Namespace, directory: Path) -> None:
    rows, paths = [], (directory / "src", directory / "tgt")
    for lang in options.languages:
        pairs, labels = inject_noise(get_data_directory(), lang)
        for side_index, path in enumerate(paths):
            write_lines(path, (pair[side_index] for pair in pairs))
        direction, expected = Direction("eng_Latn", lang), np.array(labels)
        settings = AuditSettings(direction=str(direction), src=[paths[0]], tgt=[paths[1]], out=directory)
        predicted = audit_corpus(find_corpora(settings, direction), direction, None, settings).labels.label
        rows.append([lang, *(f"{(predicted[expected == label] == label).mean():.1%}" for label in Label)])
    print(Table(["From English to", *Label], rows).to_markdown())


def find_shifted_blocks(features: np.ndarray) -> list[tuple[int, int]]:
    detector = OffsetDetector("")
    detector.add_features(features)
    return [(block.first_line, block.last_line) for block in detector.finish_decoding()]


def measure_shift_detection(options: argparse.Namespace, directory: Path) -> None:
    paths = (get_data_directory() / f"globalvoices/globalvoices.en-ca.{code}" for code in ("en", "ca"))
    src, tgt = (Lines.from_strings(read_lines(path)) for path in paths)
    features = extract_offset_features(
        Block("", src, tgt, np.arange(len(src)) + 1, np.zeros(len(src), np.uint8))
    )
    rng, errors, false_positive_count = random.Random(1), [], 0
    for _ in range(options.trials):
        start, shifted = rng.randrange(len(features) - BLOCK_SIZE), features.copy()
        order = shift_block(list(range(len(features))), start, BLOCK_SIZE, rng.choice([1, -1]))
        for field in ("lengths", "signatures"):
            shifted[field][:, 1] = features[field][order, 1]
        distances = [
            max(abs(first_line - start - 1), abs(last_line - start - BLOCK_SIZE))
            for first_line, last_line in find_shifted_blocks(shifted)
        ]
        errors.append(min(distances, default=np.inf))
        false_positive_count += sum(distance > 100 for distance in distances)
    counts = [f"{(np.array(errors) <= limit).sum()} within {limit}" for limit in (1, 5, BLOCK_SIZE - 1)]
    print(f"The unmodified corpus has {len(find_shifted_blocks(features))} shifted blocks.")
    print(
        f"Of {options.trials} blocks of {BLOCK_SIZE} lines, injected separately: {', '.join(counts)} lines."
    )
    print(f"False positives: {false_positive_count}")


def get_memory_mb(pid: int) -> float:
    """Return the proportional set size of a process tree, which counts each shared page once."""
    try:
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        kibibytes = int(Path(f"/proc/{pid}/smaps_rollup").read_text().partition("Pss:")[2].split()[0])
    except (OSError, IndexError):  # the process has exited
        return 0
    return kibibytes * 1024 / 1e6 + sum(get_memory_mb(int(child)) for child in children)


def build_audit_arguments(corpus: CorpusFiles, directory: Path) -> list[str]:
    inputs = [f"direction={corpus.direction}", f"src={corpus.src}", f"tgt={corpus.tgt}"]
    return [
        "audit",
        *inputs,
        f"lists={get_data_directory()}/NLLB-200_TWL",
        "workers=2",
        f"out={directory}/out",
    ]


def iterate_corpora(options: argparse.Namespace, directory: Path) -> Iterator[tuple[str, CorpusFiles]]:
    """Yield each corpus with its title, and delete its files afterward."""
    for name, pair_count in itertools.product(options.corpora, options.pairs):
        corpus = write_corpus(get_data_directory(), name, pair_count, directory)
        yield f"{name}, {pair_count:,} pairs, {corpus.megabytes:,.0f} MB", corpus
        corpus.remove()


def measure_speed(options: argparse.Namespace, directory: Path) -> None:
    for title, corpus in iterate_corpora(options, directory):
        command = [sys.executable, "-m", "toxsieve", *build_audit_arguments(corpus, directory)]
        start_time, peak_mb = time.perf_counter(), 0.0
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None:
                peak_mb = max(peak_mb, get_memory_mb(process.pid))
                time.sleep(0.1)
        seconds = time.perf_counter() - start_time
        if process.returncode:
            sys.exit(f"toxsieve audit exited with status {process.returncode}.")
        block_count = len(read_json(directory / "out/audit.json")["shifts"])
        print(f"{title}: {seconds:.1f} s, {peak_mb:.0f} MB, {block_count} shifted blocks", flush=True)


def measure_allocator_tuning(options: argparse.Namespace, directory: Path) -> None:
    """Compare the CPU time with and without `tune_allocator`, with a small sample to isolate the scan."""
    imports = "import sys; from toxsieve import cli; from toxsieve.core import process_tuning"
    for title, corpus in iterate_corpora(options, directory):
        for name, patch in (("tuned", "pass"), ("default", "process_tuning.tune_allocator = lambda: None")):
            code = f"{imports}; {patch}; sys.exit(cli.main())"
            command = [sys.executable, "-c", code, *build_audit_arguments(corpus, directory), "sample=2000"]
            print(
                f"{title}, {name} allocator: {measure_command(command, 2).cpu_seconds:.1f} CPU s", flush=True
            )


def main(arguments: list[str] | None = None) -> None:
    sections = {
        "labels": measure_label_recall,
        "shifts": measure_shift_detection,
        "speed": measure_speed,
        "allocator": measure_allocator_tuning,
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sections", nargs="*", choices=sections, help="by default all")
    parser.add_argument("--languages", nargs="+", default=TARGET_LANGUAGES, help="for labels")
    parser.add_argument("--trials", type=int, default=200, help="for shifts")
    parser.add_argument(
        "--corpora", nargs="+", default=["Tatoeba", "Global Voices"], help="for speed and allocator"
    )
    parser.add_argument(
        "--pairs", nargs="+", type=int, default=[10_000, 5_000_000], help="for speed and allocator"
    )
    options = parser.parse_args(arguments)
    for section in options.sections or sections:
        with tempfile.TemporaryDirectory() as directory:
            sections[section](options, Path(directory))


if __name__ == "__main__":
    main()
