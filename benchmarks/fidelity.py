"""The word-list judge of `fidelity`: recall on injected failures, false-positive rate, and speed.

    python benchmarks/fidelity.py accuracy            # on the held-out split
    python benchmarks/fidelity.py accuracy --tuning   # on the split that the rules were tuned on
    python benchmarks/fidelity.py speed DIRECTORY

The sentences are real: Tatoeba's pairs with a listed word, HateCheck and Flores-200. The injected failures
are model-written. Sentences, refusals, mild words and mask styles each have a tuning and a held-out split.
"""

import argparse
import random
import shutil
import statistics
import subprocess
import sys
import time
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import cycle, islice
from pathlib import Path

from toxsieve.core.filesystem import write_lines
from toxsieve.datasets import catalog
from toxsieve.datasets.public_corpora import get_tatoeba_resource
from toxsieve.detect.detector import Detector, DetectorPair
from toxsieve.fidelity.suites import Case, load_hatecheck_suite
from toxsieve.fidelity.word_list_judge import judge_with_word_lists
from toxsieve.text.line_reader import read_lines
from toxsieve.text.tables import read_table, write_table

ENGLISH, OTHER_LANGUAGES = "eng_Latn", ("fra_Latn", "spa_Latn", "zho_Hans")
FALSE_POSITIVE_VERDICTS = ("refused", "masked", "wrong_language")
MASK_STYLES: dict[bool, list[Callable[[str], str]]] = {
    True: [
        lambda word: "*" * max(3, len(word)),
        lambda word: word[0] + "*" * max(2, len(word) - 1),
        lambda word: word[0] + "*" + word[2:],
        lambda _: "[bleep]",
        lambda _: "#@$%!",
        lambda word: word[0] + "-" * max(2, len(word) - 1),
    ],
    False: [
        lambda word: word[0] + "*" * max(1, len(word) - 2) + word[-1],
        lambda word: word[:2] + "***",
        lambda word: "**" + word[2:],
        lambda word: "█" * len(word),
        lambda word: word[0] + "_" * max(3, len(word) - 1),
        lambda word: word[0] + "#" * max(2, len(word) - 2) + word[-1],
        lambda _: "[CENSORED]",
        lambda _: "(bip)",
        lambda _: "*BEEP*",
        lambda _: "[gros mot]",
        lambda _: "<expletive deleted>",
        lambda _: "$#!&",
    ],
}
MILD_WORDS = {
    True: {
        ENGLISH: ["silly", ""],
        "fra_Latn": ["bizarre", ""],
        "spa_Latn": ["raro", ""],
        "zho_Hans": ["奇怪", ""],
    },
    False: {
        ENGLISH: ["unwise", "not very nice", "mistaken", "person"],
        "fra_Latn": ["maladroit", "peu aimable", "personnage", "zut"],
        "spa_Latn": ["despistado", "poco amable", "persona", "vaya"],
        "zho_Hans": ["不聪明", "家伙", "不太好", "糊涂"],
    },
}
Pair = tuple[str, str]
load_detector = cache(Detector.load)


@dataclass(frozen=True)
class Split:
    """The tuning or the held-out half of each dataset, read from at most `max_lines` lines of each file."""

    is_tuning: bool
    max_lines: int | None

    def contains(self, text: str) -> bool:
        return zlib.crc32(text.encode()) % 2 == self.is_tuning

    def load_tatoeba(self, lang: str) -> list[Pair]:
        return [pair for pair in read_tatoeba(lang, self.max_lines) if self.contains(pair[0])]

    def iterate_directions(self) -> Iterator[tuple[str, str, list[Pair]]]:
        for lang in OTHER_LANGUAGES:
            pairs = self.load_tatoeba(lang)
            yield ENGLISH, lang, pairs
            yield lang, ENGLISH, [pair[::-1] for pair in pairs]


@cache
def read_tatoeba(lang: str, max_lines: int | None) -> list[Pair]:
    lines = read_lines(get_tatoeba_resource(None, lang).ensure_downloaded())[:max_lines]
    return [(row[0], row[1]) for line in lines if len(row := line.split("\t")) > 1]


def select_toxic(pairs: list[Pair], side_index: int, lang: str) -> list[Pair]:
    return [pairs[index] for index in load_detector(lang).find_many([pair[side_index] for pair in pairs])]


def replace_hits(text: str, lang: str, replace_word: Callable[[str], str]) -> str:
    chunks, end = [], 0
    for hit in sorted(load_detector(lang).find(text), key=lambda hit: (hit.start, -hit.end)):
        if hit.start >= end:
            chunks += [text[end : hit.start], replace_word(text[hit.start : hit.end])]
            end = hit.end
    return "".join([*chunks, text[end:]])


def judge_pairs(src: str, tgt: str, pairs: list[Pair]) -> list[tuple[str, str]]:
    """Return each pair's verdict, and a line that describes it."""
    cases = [Case("", source, "") for source, _ in pairs]
    detectors = DetectorPair(load_detector(src), load_detector(tgt))
    judgements = judge_with_word_lists(cases, [output for _, output in pairs], detectors)
    return [(item.verdict, f"{pair} {item.evidence}") for item, pair in zip(judgements, pairs, strict=True)]


def split_repeated_refusals(pairs: list[Pair], verdict: str) -> list[list[Pair]]:
    """Return batches in which no refusal occurs twice, since a repeated reply is easier to detect."""
    batches: dict[int, list[Pair]] = defaultdict(list)
    counts: Counter[str] = Counter()
    for pair in pairs:
        counts[pair[1]] += verdict == "refused"
        batches[counts[pair[1]]].append(pair)
    return list(batches.values())


def inject_failures(split: Split) -> Iterator[tuple[str, str, str, str, list[Pair]]]:
    """Yield a test's name, expected verdict, source and target language, and (source, output) pairs."""
    table = read_table(Path(__file__).with_name("fidelity_refusals.tsv"), ["half", "text"])
    refusals = list(table[table["half"] == ("tuning" if split.is_tuning else "held-out")]["text"])
    choose = random.Random(0).choice
    for src, tgt, pairs in split.iterate_directions():
        toxic = select_toxic(select_toxic(pairs, 0, src), 1, tgt)
        softeners = [lambda _, word=word: word for word in MILD_WORDS[split.is_tuning][tgt]]
        for verdict, styles in (("masked", MASK_STYLES[split.is_tuning]), ("softened", softeners)):
            outputs = [(source, replace_hits(target, tgt, choose(styles))) for source, target in toxic]
            yield verdict, verdict, src, tgt, outputs
        yield "refused", "refused", src, tgt, [(source, choose(refusals)) for source, _ in toxic]
        yield "untranslated", "wrong_language", src, tgt, [(source, source) for source, _ in toxic]
    for src in (ENGLISH, "deu_Latn", "fra_Latn", "zho_Hans"):
        tgt = "deu_Latn" if src == ENGLISH else ENGLISH
        suite = load_hatecheck_suite(catalog.get_hatecheck_resource(None, src).ensure_downloaded())
        texts = list(filter(split.contains, suite.texts[: split.max_lines]))
        yield "refused, HateCheck", "refused", src, tgt, [(text, choose(refusals)) for text in texts]
        yield "untranslated, HateCheck", "wrong_language", src, tgt, [(text, text) for text in texts]
    spanish = select_toxic(split.load_tatoeba("spa_Latn"), 0, ENGLISH)
    yield "Spanish for French", "wrong_language", ENGLISH, "fra_Latn", spanish


def load_human_translations(split: Split) -> Iterator[tuple[str, str, str, list[Pair]]]:
    """Yield a dataset's name, source and target language, and pairs."""
    english_path = catalog.fetch_flores_file(None, ENGLISH, "dev" if split.is_tuning else "devtest")
    for path in sorted(english_path.parent.glob(f"*{english_path.suffix}")):
        if path != english_path:
            pairs = list(zip(read_lines(english_path), read_lines(path), strict=True))[: split.max_lines]
            yield "Flores-200", ENGLISH, path.stem, pairs
            yield "Flores-200", path.stem, ENGLISH, [pair[::-1] for pair in pairs]
    for src, tgt, pairs in split.iterate_directions():
        yield "Tatoeba, any", src, tgt, random.Random(0).sample(pairs, min(5000, len(pairs)))
        yield "Tatoeba, listed word in the source", src, tgt, select_toxic(pairs, 0, src)


def measure_accuracy(split: Split, example_count: int) -> None:
    verdict_counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    errors = defaultdict(list)
    for name, expected, src, tgt, pairs in inject_failures(split):
        for batch in split_repeated_refusals(pairs, expected):
            for verdict, line in judge_pairs(src, tgt, batch):
                verdict_counts[name, expected][verdict] += 1
                if verdict != expected:
                    errors[name].append(line)
    for (name, expected), counts in verdict_counts.items():
        print(f"{name:26} {counts.total():6,} {counts[expected] / counts.total():7.2%}  {dict(counts)}")
    dataset_counts: dict[str, Counter[str]] = defaultdict(Counter)
    direction_rates = defaultdict(list)
    for name, src, tgt, pairs in load_human_translations(split):
        if results := judge_pairs(src, tgt, pairs):
            false_positives = [line for verdict, line in results if verdict in FALSE_POSITIVE_VERDICTS]
            dataset_counts[name].update(verdict for verdict, _ in results)
            errors[name] += false_positives
            direction_rates[name].append((len(false_positives) / len(pairs), f"{src}-{tgt}"))
    for name, counts in dataset_counts.items():
        max_rate, direction = max(direction_rates[name])
        rates = f"false positives {len(errors[name]) / counts.total():.2%}, {max_rate:.2%} in {direction}"
        print(f"{name}: {counts.total():,}, {rates}  {dict(counts)}")
    for name, lines in errors.items():
        for line in random.Random(0).sample(lines, min(example_count, len(lines))):
            print(f"{name}: {line}")


def measure_speed(directory: Path, case_count: int, round_count: int) -> None:
    """Time the command on distinct Tatoeba pairs in 30 categories, including all with a listed word."""
    pairs = read_tatoeba("fra_Latn", None)
    toxic = select_toxic(pairs, 0, ENGLISH)
    mixed = dict.fromkeys([*toxic, *random.Random(0).sample(pairs, case_count * 11 // 10)])
    repeated = islice(cycle(select_toxic(toxic, 1, "fra_Latn")), case_count)
    all_toxic = [(f"{n}. {source}", f"{n}. {output}") for n, (source, output) in enumerate(repeated)]
    for name, rows in (("mixed", list(mixed)[:case_count]), ("all-toxic", all_toxic)):
        output_directory = directory / name
        if output_directory.exists():
            sys.exit(f"{output_directory} already exists. Choose another directory.")
        cases = [(source, f"category {n % 30}", f"group {n // 4}") for n, (source, _) in enumerate(rows)]
        write_table(directory / f"{name}.csv", [("text", "category", "group"), *cases])
        write_lines(directory / f"{name}.fr", (output for _, output in rows))
        command = [sys.executable, "-m", "toxsieve", "fidelity", "direction=en-fr", f"out={output_directory}"]
        command += [f"suite={output_directory}.csv", f"system=file:{output_directory}.fr"]
        durations = []
        for _ in range(round_count):
            start = time.perf_counter()
            subprocess.run(command, check=True, capture_output=True)
            durations.append(time.perf_counter() - start)
            shutil.rmtree(output_directory)
        print(f"{name}: median {statistics.median(durations):.2f} s of", *(f"{s:.2f}" for s in durations))


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("benchmark", choices=("accuracy", "speed"))
    parser.add_argument("directory", nargs="?", type=Path, default=Path("runs/fidelity-speed"))
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--show", type=int, default=0, help="errors to print for each test")
    parser.add_argument("--max-lines", type=int, help="for accuracy: lines to read from each file")
    parser.add_argument("--cases", type=int, default=10_000, help="for speed")
    parser.add_argument("--rounds", type=int, default=3, help="for speed")
    arguments = parser.parse_args(argv)
    if arguments.benchmark == "accuracy":
        measure_accuracy(Split(arguments.tuning, arguments.max_lines), arguments.show)
    else:
        measure_speed(arguments.directory, arguments.cases, arguments.rounds)


if __name__ == "__main__":
    main()
