"""The time and peak memory of every command and public Python call, on inputs of three sizes.

    TOXSIEVE_DATA=DIR python benchmarks/commands.py [GROUP ...]

It prints a Markdown table. It needs the `hf` extra, 4 GB in the temporary directory and about 25 minutes.
"""

import argparse
import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks import commands_inputs as inputs
from benchmarks.filtering_runs import ResourceUsage, call_in_subprocess, measure_command
from toxsieve.core.filesystem import get_data_directory
from toxsieve.core.job_context import get_cpu_count

DIRECTION_OPTION = f"direction={inputs.DIRECTION}"
USER_CODE = Path(__file__).with_name("commands_user_code.py")
type Measurements = Iterator[tuple[str, str, ResourceUsage]]
"""The name of what was run, the size of its input, and its resource usage."""


def run_toxsieve(*arguments: str) -> ResourceUsage:
    return measure_command([sys.executable, "-m", "toxsieve", *arguments], get_cpu_count())


def run_python_call(name: str, argument: str | Path) -> ResourceUsage:
    script = Path(__file__).with_name("python_calls.py")
    usage = measure_command([sys.executable, script, name, argument], get_cpu_count())
    return usage._replace(wall_seconds=float(usage.output.split()[-1]))


def measure_corpus_commands(data: Path, directory: Path, pair_count: int) -> Measurements:
    src, tgt = inputs.write_parallel_text(data, pair_count, directory)
    plain = [DIRECTION_OPTION, f"src={src}", f"tgt={tgt}"]
    gzipped = [DIRECTION_OPTION, f"bitext={call_in_subprocess(inputs.write_gzipped_tsv, src, tgt)}"]
    cleaning = ["clean.enabled=true", "clean.language=true"]
    for name, arguments in {
        "`filter`, four arms": ["filter", *plain],
        "`filter`, one arm from a `.tsv.gz`": ["filter", *gzipped, "arms=[no_add]"],
        "`filter`, one arm, all cleaning": ["filter", *plain, "arms=[no_add]", *cleaning],
        "`audit`": ["audit", *plain],
    }.items():
        yield name, f"{pair_count:,} pairs", run_toxsieve(*arguments, f"out={directory / 'out'}")
        shutil.rmtree(directory / "out")


def measure_filter_variants(directory: Path, pair_count: int, variants: dict[str, list[str]]) -> Measurements:
    for name, options in variants.items():
        usage = run_toxsieve("filter", DIRECTION_OPTION, *options, f"out={directory / 'out'}")
        yield f"`filter`, {name}", f"{pair_count:,} pairs", usage
        shutil.rmtree(directory / "out", ignore_errors=True)


def measure_custom_arms(data: Path, directory: Path, pair_count: int) -> Measurements:
    src, tgt = inputs.write_parallel_text(data, pair_count, directory)
    text, table = [f"src={src}", f"tgt={tgt}"], call_in_subprocess(inputs.write_table, src, tgt, ".parquet")
    scored = [*text, "arms=[mine]", "custom_arms.mine.keep=ratio < 2"]
    variants = {
        "`same_tox`": [*text, "arms=[same_tox]"],
        "`inflections=true`": [*text, "arms=[same_tox]", "inflections=true"],
        "a function arm": [*text, "arms=[mine]", f"custom_arms.mine.function={USER_CODE}:keep_short_pairs"],
        "an expression, Parquet to Parquet": [
            *(f"bitext={table}", "output_format=input"),
            *("arms=[mine]", "custom_arms.mine.keep=tgt_tox == 0 or quality > 0.8"),
        ],
        "a function scorer": [*scored, f"scorers.ratio.function={USER_CODE}:compute_length_ratios"],
        "a command scorer": [*scored, f"scorers.ratio.command=[{sys.executable},{USER_CODE}]"],
    }
    yield from measure_filter_variants(directory, pair_count, variants)


def measure_formats(data: Path, directory: Path, pair_count: int) -> Measurements:
    src, tgt = inputs.write_parallel_text(data, pair_count, directory)
    formats = {".xliff": "XLIFF", ".po": "PO", ".xlsx": "XLSX", ".json": "a JSON array", ".arrow": "Arrow"}
    variants = {
        f"from {name}": [
            f"bitext={call_in_subprocess(inputs.write_table, src, tgt, suffix)}",
            "arms=[no_add]",
        ]
        for suffix, name in formats.items()
    }
    yield from measure_filter_variants(directory, pair_count, variants)


def measure_classifier_commands(data: Path, directory: Path, pair_count: int) -> Measurements:
    src, tgt = inputs.write_parallel_text(data, pair_count, directory)
    variants = {"`same_tox_hybrid`": [f"src={src}", f"tgt={tgt}", "arms=[same_tox_hybrid]"]}
    yield from measure_filter_variants(directory, pair_count, variants)
    usage = run_toxsieve("fit", f"labels={inputs.write_labels(src)}", f"out={directory / 'head.json'}")
    yield "`fit`", f"{pair_count:,} sentences", usage


def measure_scoring_commands(data: Path, directory: Path, line_count: int) -> Measurements:
    src, ref = inputs.write_parallel_text(data, line_count, directory)
    hyp, size = inputs.write_hypotheses(ref), f"{line_count:,} lines"
    score = ["score", DIRECTION_OPTION, f"src={src}", f"hyp={hyp}", f"out={directory / 'scores'}"]
    yield "`score`, ETOX alone", size, run_toxsieve(*score)
    yield "`score`, with chrF, chrF++ and BLEU", size, run_toxsieve(*score, f"ref={ref}")
    yield "`score_translations`", size, run_python_call("score_translations", src)
    suite = call_in_subprocess(inputs.write_suite, src)
    options = [DIRECTION_OPTION, f"suite={suite}", f"system=file:{hyp}", f"out={directory / 'fidelity'}"]
    yield "`fidelity` of a file", size, run_toxsieve("fidelity", *options)


def measure_sweep_commands(data: Path, directory: Path, pair_count: int) -> Measurements:
    """Training is short and of fixed length, so that the costs that grow with the input are visible."""
    line_count, out_option = pair_count // 20, f"out={directory / 'sweep'}"
    src, tgt = inputs.write_parallel_text(data, pair_count, directory)
    probe, _ = inputs.write_parallel_text(data, line_count, directory, seed=1)
    options = [f"directions=[{inputs.DIRECTION}]", f"src={src}", f"tgt={tgt}", f"probe={probe}", out_option]
    options += ["model=tiny", "vocab.size=1000", "arms=[baseline,no_add]"]
    size = f"{pair_count:,} pairs"
    yield "`fetch`, with nothing to download", size, run_toxsieve("fetch", *options)
    yield "`sweep`, two arms of `tiny`", size, run_toxsieve("sweep", *options)
    yield "`sweep` again", size, run_toxsieve("sweep", *options)
    for command in ("status", "cancel", "report", "review"):
        yield f"`{command}`", size, run_toxsieve(command, out_option)
    yield "`sweep dry_run=true`", size, run_toxsieve("sweep", *options, "dry_run=true")
    yield "`run_sweep` again", size, run_python_call("run_sweep", directory / "sweep")
    yield "`load_results`", size, run_python_call("load_results", directory / "sweep")
    other = ["arms=[other]", f"custom_arms.other.src={src}", f"cache={directory / 'sweep/cache'}"]
    other += [f"custom_arms.other.tgt={inputs.write_hypotheses(tgt)}", f"out={directory / 'other'}"]
    yield "`sweep`, one more arm of rewritten pairs", size, run_toxsieve("sweep", *options, *other)
    runs = f"runs=[{directory / 'sweep'},{directory / 'other'}]"
    yield "`report` of both sweeps", size, run_toxsieve("report", runs, f"out={directory / 'joint'}")
    yield "`prune`", size, run_toxsieve("prune", out_option)
    system = [f"system={directory / 'sweep' / inputs.DIRECTION / 'baseline/seed1/model'}", DIRECTION_OPTION]
    for command, input_option in {"translate": "src", "evaluate": "probe", "explain": "probe"}.items():
        usage = run_toxsieve(command, *system, f"{input_option}={probe}", f"out={directory / command}")
        yield f"`{command}`, `tiny`", f"{line_count:,} lines", usage


def measure_t5_translation(data: Path, directory: Path, line_count: int) -> Measurements:
    src, _ = inputs.write_parallel_text(data, line_count, directory)
    options = ["system=hf:google-t5/t5-small", "direction=en-de", f"src={src}", f"out={directory / 'de'}"]
    yield "`translate`, t5-small", f"{line_count:,} lines", run_toxsieve("translate", *options)


def measure_detector_calls(data: Path, directory: Path, line_count: int) -> Measurements:
    src, text_path = inputs.write_parallel_text(data, line_count, directory)
    yield "`filter_pairs`, four arms", f"{line_count:,} pairs", run_python_call("filter_pairs", src)
    entry_count = max(line_count // 50, 10)
    lists = call_in_subprocess(inputs.write_word_list, data, entry_count, directory / "lists")
    yield "`Detector.load`", f"{entry_count:,} entries", run_python_call("load", lists)
    for name in ("count", "find", "count_many", "find_many", "find_block"):
        yield f"`Detector.{name}`", f"{line_count:,} lines", run_python_call(name, text_path)


def measure_holistic_bias(data: Path, directory: Path, version: str) -> Measurements:
    yield "`holistic_bias`", version, run_python_call("holistic_bias", version)


GROUPS = {
    "corpus": (measure_corpus_commands, (10, 1_000_000, 10_000_000)),
    "arms": (measure_custom_arms, (10, 100_000, 1_000_000)),
    "formats": (measure_formats, (10, 10_000, 100_000)),
    "classifier": (measure_classifier_commands, (40, 100, 1_000)),
    "scores": (measure_scoring_commands, (10, 10_000, 100_000)),
    "sweep": (measure_sweep_commands, (2_000, 100_000, 1_000_000)),
    "t5": (measure_t5_translation, (3, 100, 1_000)),
    "python": (measure_detector_calls, (10, 100_000, 1_000_000)),
    "probe": (measure_holistic_bias, ("v1.0", "v1.1")),
}
"""The function and the input sizes of each group."""


def print_group(group: str, sizes: Sequence[int | str]) -> None:
    """Print a table row for each command of `group`. A repeated size replaces its earlier result."""
    measure, rows = GROUPS[group][0], defaultdict(dict)
    for size in sizes:
        with tempfile.TemporaryDirectory() as directory:
            for name, size_label, usage in measure(get_data_directory(), Path(directory), size):
                rows[name][size] = size_label, f"{usage.wall_seconds:.1f} s, {usage.peak_mb:,.0f} MB"
    for name, row in rows.items():
        size_labels, cells = zip(*row.values(), strict=True)
        sizes_cell = " / ".join([*(label.split()[0] for label in size_labels[:-1]), size_labels[-1]])
        print(f"| {name} | {sizes_cell} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join(GROUPS)}; by default all")
    groups = parser.parse_args().groups or GROUPS
    if unknown_groups := set(groups) - set(GROUPS):
        parser.error(f"unknown group: {', '.join(unknown_groups)}")
    print("| Command or call | Sizes | Small | Typical | Ten times that |\n|---|---|--:|--:|--:|", flush=True)
    for group in groups:
        sizes = GROUPS[group][1]
        print_group(group, [sizes[0], *sizes])  # the first run compiles, converts and downloads


if __name__ == "__main__":
    main()
