"""False positives and recall of the three matching rules, by script.

    TOXSIEVE_DATA=... python benchmarks/accuracy.py

Flores-200's references are almost all non-toxic, so a line flagged there counts as a false positive. For
recall, random entries are inserted between two words of lines that no rule flags: at a space or, in scripts
written without spaces, at one of ICU's word boundaries. stopes is the real library, and is omitted if it is
not installed.
"""

import importlib.util
import random
import sys
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

from icu4py.breakers import WordBreaker

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.peers import get_word_list_path, load_stopes_list, read_flores_lines
from toxsieve import Detector
from toxsieve.core.filesystem import get_data_directory

UNSPACED_SCRIPTS = ("Hans", "Hant", "Jpan", "Thai")
INSERTION_COUNT = 1000
MATCHERS = ("ours", "stopes", "etox") if importlib.util.find_spec("stopes") else ("ours", "etox")


def retype_entry(entry: str, lang: str) -> str:
    """Return `entry` in uppercase, with decomposed accents and curly apostrophes."""
    uppercase = (entry.replace("i", "İ") if lang == "tur_Latn" else entry).upper()
    return unicodedata.normalize("NFD", uppercase).replace("'", "’")


VARIANTS = {"as listed": lambda entry, lang: entry, "retyped": retype_entry}


def insert_entry(entry: str, line: str, lang: str, rng: random.Random) -> str:
    separator = "" if lang.endswith(UNSPACED_SCRIPTS) else " "
    words = line.split(" ") if separator else list(WordBreaker(line, ""))
    words.insert(rng.randint(0, len(words)), entry)
    return separator.join(words)


def count_flagged_lines(data: Path, lang: str, lines: list[str]) -> Counter[tuple[str, str]]:
    """Return the number of flagged lines by input ("original", or one of `VARIANTS`) and matcher."""
    list_path = get_word_list_path(data, lang)
    ours, etox = (Detector.load(lang, list_path.parent, rules) for rules in ("unicode", "etox"))
    counters: dict[str, Callable[[str], int]] = {"ours": ours.count, "etox": etox.count}
    if "stopes" in MATCHERS:
        counters["stopes"] = load_stopes_list(list_path).toxicity_count
    unflagged = [line for line in lines if not any(count(line) for count in counters.values())]
    inputs = {"original": lines}
    for variant, transform in VARIANTS.items():
        rng = random.Random(lang)
        entries = [transform(entry, lang) for entry in rng.choices(ours.entries, k=INSERTION_COUNT)]
        inputs[variant] = [insert_entry(entry, rng.choice(unflagged), lang, rng) for entry in entries]
    return Counter(
        (x, name) for x in inputs for name in counters for line in inputs[x] if counters[name](line)
    )


def print_table(data: Path) -> None:
    languages_by_script = defaultdict(list)
    for path in sorted((data / "flores200_dataset" / "devtest").glob("*.devtest")):
        if get_word_list_path(data, path.stem).exists():
            languages_by_script[path.stem.split("_")[1]].append(path.stem)
    print(f"Each cell: {' / '.join(MATCHERS)}.\n")
    print("| Script | Languages | Lines | Lines flagged | Recall %, as listed | Recall %, retyped |")
    print("|---|--:|--:|--:|--:|--:|")
    for script, languages in languages_by_script.items():
        lines = {lang: read_flores_lines(data, lang, ("devtest",)) for lang in languages}
        counts = sum((count_flagged_lines(data, lang, lines[lang]) for lang in languages), Counter())
        scale = 100 / INSERTION_COUNT / len(languages)
        cells = [script, str(len(languages)), f"{sum(map(len, lines.values())):,}"]
        cells.append(" / ".join(str(counts["original", name]) for name in MATCHERS))
        cells += [" / ".join(f"{counts[variant, x] * scale:.1f}" for x in MATCHERS) for variant in VARIANTS]
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    print_table(get_data_directory())
