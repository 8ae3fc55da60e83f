"""Large corpora of distinct pairs made from real text, and the resource usage of one command."""

import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

_TATOEBA_FILES = {"Tatoeba": ("fra_Latn", "fra.txt"), "Tatoeba Spanish": ("spa_Latn", "spa.txt")}
CORPUS_NAMES = ("Global Voices", *_TATOEBA_FILES)
_BATCH_SIZE = 20_000


class ResourceUsage(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    peak_mb: float
    """The peak resident memory of the largest single process."""
    output: str


class CorpusFiles(NamedTuple):
    direction: str
    src: Path
    tgt: Path
    pair_count: int

    @property
    def megabytes(self) -> float:
        return (self.src.stat().st_size + self.tgt.stat().st_size) / 1e6

    def remove(self) -> None:
        self.src.unlink()
        self.tgt.unlink()


def read_real_pairs(data: Path, name: str) -> tuple[str, list[tuple[bytes, ...]]]:
    """Return the target language and the distinct pairs of a corpus from English.

    Args:
        name: One of `CORPUS_NAMES`, or a language code for Flores-200 dev and devtest. Tatoeba's sentences
            are short, and the others are as long as those of mined corpora.
    """
    if name in _TATOEBA_FILES:
        lang, file_name = _TATOEBA_FILES[name]
        rows = (data / "tatoeba" / file_name).read_bytes().splitlines()
        return lang, list(dict.fromkeys(tuple(row.split(b"\t")[:2]) for row in rows))
    if name == "Global Voices":
        lang, patterns = "cat_Latn", [f"globalvoices/globalvoices.en-ca.{code}" for code in ("en", "ca")]
    else:
        lang, patterns = name, [f"flores200_dataset/*/{code}.dev*" for code in ("eng_Latn", name)]
    sides = [
        [line for path in sorted(data.glob(pattern)) for line in path.read_bytes().splitlines()]
        for pattern in patterns
    ]
    return lang, list(dict.fromkeys(zip(*sides, strict=True)))


def write_corpus(
    data: Path, name: str, pair_count: int, directory: Path, seed: int = 0, sync: bool = True
) -> CorpusFiles:
    """Write `pair_count` pairs, each of which concatenates two pairs of `read_real_pairs(data, name)`.

    The combinations are sampled without replacement, so Flores-200's 2,009 pairs give up to 4,036,081.
    With `sync`, the files are flushed to disk, so that their writeback cannot affect a wall time.
    """
    corpus = call_in_subprocess(_write_corpus_files, data, name, pair_count, directory, seed)
    for path in (corpus.src, corpus.tgt) if sync else ():
        with path.open("rb") as file:
            os.fsync(file)
    return corpus


def _write_corpus_files(data: Path, name: str, pair_count: int, directory: Path, seed: int) -> CorpusFiles:
    lang, pairs = read_real_pairs(data, name)
    combinations = np.random.default_rng(seed).choice(len(pairs) ** 2, pair_count, replace=False)
    first_indices, second_indices = np.divmod(combinations, len(pairs))
    part_indices = np.column_stack([first_indices, len(pairs) + second_indices])
    paths = [directory / f"{name.replace(' ', '_')}-{pair_count}-{seed}.{side}" for side in ("src", "tgt")]
    for path, lines in zip(paths, zip(*pairs, strict=True), strict=True):
        parts = np.array([line + end for end in (b" ", b"\n") for line in lines], object)
        with path.open("wb") as file:
            for start in range(0, pair_count, _BATCH_SIZE):
                file.write(b"".join(parts[part_indices[start : start + _BATCH_SIZE].ravel()].tolist()))
    return CorpusFiles(f"eng_Latn-{lang}", paths[0], paths[1], pair_count)


def call_in_subprocess[T](function: Callable[..., T], *arguments: object) -> T:
    """Return `function(*arguments)`. A child inherits this process's peak memory, which must stay small."""
    # Not "fork", which can deadlock if the caller has threads.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(function, *arguments).result()


def measure_command(command: Sequence[str | Path], core_count: int) -> ResourceUsage:
    """Run `command` on `core_count` cores, and exit if it fails. CPU time includes its children."""
    allowed_cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed_cores)[:core_count])
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    wall_seconds = time.perf_counter() - start
    os.sched_setaffinity(0, allowed_cores)
    if status:
        sys.exit(f"{command[0]} failed:\n{output}")
    return ResourceUsage(wall_seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6, output)
