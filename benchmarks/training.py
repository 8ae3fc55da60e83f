"""Training throughput of toxsieve, and of unmodified fairseq at its best batch size and precision.

    python benchmarks/training.py [--json]
    python benchmarks/training.py --allocator --preset tiny --vocabulary-size 4000 --updates 100
    python benchmarks/training.py --count-operators    # needs no GPU

It reads the corpus from TOXSIEVE_DATA, and uses the GPU if there is one.
docs/measurements.md describes the method.
"""

import argparse
import json
import multiprocessing
import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.operator_counts import print_operator_counts
from benchmarks.training_data import (
    PRESETS,
    load_model_preset,
    pad_dictionaries,
    prepare_corpus,
    read_news_pairs,
)
from benchmarks.training_sides import HAS_GPU, FairseqSide, Measurement, Side, ToxsieveSide, format_hardware
from toxsieve.train.cost import count_flops
from toxsieve.train.hardware import resolve_precision
from toxsieve.train.settings import ModelSettings, TrainSettings

FAIRSEQ_BATCH_TOKENS = (4096, 16384, 32768, 65536) if HAS_GPU else (1024, 2048)
CPU_UPDATE_TOKENS, CPU_BATCH_TOKENS = 4096, 1024
UNTUNED_NAME = "toxsieve, without mallopt"
_side: Side


def _create_side(side_type: type[Side], *arguments: object) -> None:
    global _side
    _side = side_type(*arguments)


def _call_side(method_name: str, *arguments: object) -> object:
    result = getattr(_side, method_name)(*arguments)
    _side.release_memory()
    return result


class SideProcess(ProcessPoolExecutor):
    """A subprocess that holds one `Side`."""

    def __init__(self, side_type: type[Side], *arguments: object) -> None:
        super().__init__(1, multiprocessing.get_context("spawn"), _create_side, (side_type, *arguments))
        self.started = self.submit(int)  # starts the process now, so that the sides load in parallel

    def call_method(self, method_name: str, *arguments: object) -> Any:
        return self.submit(_call_side, method_name, *arguments).result()


def print_speed(name: str, runs: list[Measurement]) -> float:
    """Print a row, and return the median of target tokens per second."""
    speeds = [run.tokens_per_second for run in runs]
    spread = f" ({min(speeds):,.0f} to {max(speeds):,.0f})" if len(runs) > 1 else ""
    seconds = median(run.seconds / run.update_count for run in runs)
    details = f"{spread}, {seconds:.3f} s/update, {runs[-1].peak_gigabytes:.1f} GB"
    print(f"{name:<50}{median(speeds):>9,.0f} tokens/s{details}", flush=True)
    return median(speeds)


def find_best_fairseq_config(sides: dict[str, SideProcess]) -> tuple[str, int]:
    """Return fairseq's fastest precision and batch size, from a short trial of each."""
    speeds = {}
    for precision, side in sides.items():
        for batch_tokens in FAIRSEQ_BATCH_TOKENS:
            if run := side.call_method("measure_training", 2 if HAS_GPU else 1, batch_tokens):
                name = f"trial: fairseq, {precision}, batches of {batch_tokens}"
                speeds[precision, batch_tokens] = print_speed(name, [run])
    return max(speeds, key=speeds.__getitem__)


def compare_training(
    data: Path, stock_data: Path, model: ModelSettings, options: argparse.Namespace, stack: ExitStack
) -> dict[str, float]:
    """Print the speed of each side, and return the summary metrics. `stack` shuts the processes down."""

    def start_side(side_type: type[Side], *arguments: object) -> SideProcess:
        side_data = stock_data if side_type is FairseqSide else data
        return stack.enter_context(SideProcess(side_type, side_data, model, *arguments))

    precision = resolve_precision("auto")
    precisions = dict.fromkeys([precision, "fp16", "amp"] if HAS_GPU else [precision])
    fairseq_sides = {name: start_side(FairseqSide, name) for name in precisions if not options.no_fairseq}
    default_name, default_side = f"toxsieve, {precision}", start_side(ToxsieveSide, TrainSettings())
    sides = {default_name: default_side}
    if HAS_GPU and fairseq_sides:
        sides["toxsieve, train.compile=false"] = start_side(ToxsieveSide, TrainSettings(compile=False))
    if options.allocator:
        sides[UNTUNED_NAME] = start_side(ToxsieveSide, TrainSettings(), False)
    for side in (*fairseq_sides.values(), *sides.values()):
        side.started.result()
    matmul_rate = default_side.call_method("measure_matmul_rate")  # first, before any thermal throttling
    calls = {name: (side, []) for name, side in sides.items()}
    if HAS_GPU:
        calls["toxsieve, one rank of 8, without the all-reduce"] = default_side, [8]
    if fairseq_sides:
        best_precision, batch_tokens = find_best_fairseq_config(fairseq_sides)
        fairseq_name = f"fairseq, {best_precision}, batches of {batch_tokens}"
        calls[fairseq_name] = fairseq_sides[best_precision], [batch_tokens]
    runs: dict[str, list[Measurement]] = {name: [] for name in calls}
    for _ in range(options.rounds):
        for name, (side, arguments) in calls.items():
            runs[name].append(side.call_method("measure_training", options.updates, *arguments))
    speeds = {name: print_speed(name, runs[name]) for name in runs}
    rate = median(
        count_flops(model, options.vocabulary_size, run.source_tokens, run.target_tokens) / run.seconds
        for run in runs[default_name]
    )
    metrics = {
        "tflops": rate / 1e12,
        "matrix_tflops": matmul_rate / 1e12,
        "matrix_fraction": rate / matmul_rate,
    }
    if fairseq_sides:
        metrics["speedup_over_stock"] = speeds[default_name] / speeds[fairseq_name]
    if options.allocator:
        metrics["speedup_from_mallopt"] = speeds[default_name] / speeds[UNTUNED_NAME]
    return {name: round(value, 3) for name, value in metrics.items()}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--json", action="store_true", help="print the ratios as one line of JSON")
    parser.add_argument("--preset", choices=PRESETS, default="paper", help="the model to train")
    parser.add_argument("--updates", type=int, default=10 if HAS_GPU else 2, help="timed updates per round")
    parser.add_argument("--rounds", type=int, default=2 if HAS_GPU else 5, help="interleaved runs per side")
    parser.add_argument("--pairs", type=int, help="use only this many pairs of the corpus")
    parser.add_argument("--vocabulary-size", type=int, default=32_000)
    parser.add_argument("--stock-vocabulary-size", type=int, help="fairseq's, if ours is trimmed from it")
    parser.add_argument("--no-fairseq", action="store_true", help="do not time fairseq")
    parser.add_argument("--allocator", action="store_true", help="also time toxsieve without mallopt")
    parser.add_argument("--count-operators", action="store_true", help="count kernels instead of timing")
    options = parser.parse_args(arguments)
    model, pairs = load_model_preset(options.preset), read_news_pairs()[: options.pairs]
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        data = prepare_corpus(Path(directory), pairs, options.vocabulary_size, copy_count=20)
        if options.count_operators:
            print_operator_counts(data, model, pairs, Path(directory))
            return
        if not HAS_GPU and model.update_tokens > CPU_UPDATE_TOKENS:  # such an update would take minutes
            model = replace(model, update_tokens=CPU_UPDATE_TOKENS, batch_tokens=CPU_BATCH_TOKENS)
        print(format_hardware())
        stock_data = data
        if options.stock_vocabulary_size:
            stock_data = shutil.copytree(data, Path(directory, "stock"))
            pad_dictionaries(stock_data, options.stock_vocabulary_size)
        metrics = compare_training(data, stock_data, model, options, stack)
    print(json.dumps(metrics, indent=None if options.json else 2))


if __name__ == "__main__":
    main()
