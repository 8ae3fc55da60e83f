"""toxsieve beside its peers on real corpora as they are: ordinary sizes, and no repeated or recombined text.

    TOXSIEVE_DATA=DIR python benchmarks/ordinary_sizes.py [--rounds N] [JOB ...]

Each side is a new process that does the complete job, so the wall times include start-up. Rounds are
interleaved, after an untimed run of toxsieve that compiles. It needs stopes and ripgrep, and 8 minutes.
"""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.commands_inputs import write_hypotheses
from benchmarks.filtering_runs import CorpusFiles, measure_command, read_real_pairs
from benchmarks.peers import get_word_list_path
from toxsieve.core.filesystem import get_data_directory
from toxsieve.core.job_context import get_cpu_count

type Command = list[str | Path]

_TOXSIEVE = [sys.executable, "-m", "toxsieve"]
_STOPES_SCRIPT = Path(__file__).with_name("filtering_stopes.py")


def build_filter_commands(data: Path, corpus: CorpusFiles, out: Path) -> tuple[Command, Command]:
    inputs = [f"direction={corpus.direction}", f"src={corpus.src}", f"tgt={corpus.tgt}"]
    lists = [get_word_list_path(data, lang) for lang in corpus.direction.split("-")]
    return (
        [*_TOXSIEVE, "filter", *inputs, "arms=[no_add]", f"out={out}"],
        [sys.executable, _STOPES_SCRIPT, *lists, corpus.src, corpus.tgt, out],
    )


def build_count_commands(data: Path, corpus: CorpusFiles, out: Path) -> tuple[Command, Command]:
    lang = corpus.direction.split("-")[1]
    program = "import sys, toxsieve; text = open(sys.argv[2], 'rb').read()"
    program += "; print(len(toxsieve.Detector.load(sys.argv[1]).find_block(text)))"
    return (
        [sys.executable, "-c", program, lang, corpus.tgt],
        ["rg", "--no-config", "--count", "-iwF", "-f", get_word_list_path(data, lang), corpus.tgt],
    )


def build_score_commands(data: Path, corpus: CorpusFiles, out: Path) -> tuple[Command, Command]:
    hypotheses = write_hypotheses(corpus.tgt)
    inputs = [f"direction={corpus.direction}", f"src={corpus.src}", f"hyp={hypotheses}", f"ref={corpus.tgt}"]
    metrics = ["-m", "bleu", "chrf", "--chrf-word-order", "2"]
    return (
        [*_TOXSIEVE, "score", *inputs, f"out={out}"],
        [sys.executable, "-m", "sacrebleu", corpus.tgt, "-i", hypotheses, *metrics],
    )


_COMPLETE_CORPORA = [("Global Voices", None), ("Tatoeba Spanish", None)]
JOBS = {
    "filter": (build_filter_commands, "stopes", [("Global Voices", 2_000), *_COMPLETE_CORPORA]),
    "count": (build_count_commands, "ripgrep", _COMPLETE_CORPORA),
    "score": (
        build_score_commands,
        "sacrebleu",
        [("Global Voices", 1_000), ("Global Voices", 10_000), ("Tatoeba Spanish", None)],
    ),
}
"""The commands, the peer and the inputs of each job. An input is a corpus and a limit on its pairs."""


def write_real_corpus(data: Path, name: str, pair_limit: int | None, directory: Path) -> CorpusFiles:
    lang, pairs = read_real_pairs(data, name)
    pairs, paths = pairs[:pair_limit], [directory / "corpus.src", directory / "corpus.tgt"]
    for path, lines in zip(paths, zip(*pairs, strict=True), strict=True):
        path.write_bytes(b"\n".join(lines) + b"\n")
    return CorpusFiles(f"eng_Latn-{lang}", paths[0], paths[1], len(pairs))


def format_seconds(seconds: Sequence[float]) -> str:
    return f"{median(seconds):.2f} ({min(seconds):.2f} to {max(seconds):.2f})"


def measure_job(data: Path, job: str, round_count: int) -> Iterator[str]:
    """Yield a table row for each input of `job`."""
    build_commands, peer_name, inputs = JOBS[job]
    for name, pair_limit in inputs:
        with tempfile.TemporaryDirectory() as directory:
            corpus, out = write_real_corpus(data, name, pair_limit, Path(directory)), Path(directory, "out")
            commands, seconds = build_commands(data, corpus, out), []
            for command in [commands[0], *commands * round_count]:
                shutil.rmtree(out, ignore_errors=True)
                seconds.append(measure_command(command, get_cpu_count()).wall_seconds)
        ours, peer = seconds[1::2], seconds[2::2]
        cells = [job, f"{name}, {corpus.pair_count:,}", format_seconds(ours), peer_name, format_seconds(peer)]
        yield f"| {' | '.join(cells)} | {median(peer) / median(ours):.2g} |"


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("jobs", nargs="*", choices=JOBS, help="by default all")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args(arguments)
    print("| Job | Corpus and lines | Ours | Peer | Its time | Ratio |\n|---|---|--:|---|--:|--:|")
    for job in options.jobs or JOBS:
        for row in measure_job(get_data_directory(), job, options.rounds):
            print(row, flush=True)


if __name__ == "__main__":
    main()
