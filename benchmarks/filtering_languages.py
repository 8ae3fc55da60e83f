"""The false-positive rate and the recall of `clean.language`.

TOXSIEVE_DATA=DIR python benchmarks/filtering_languages.py
"""

from pathlib import Path

import numpy as np

from toxsieve.core.filesystem import get_data_directory
from toxsieve.filters.settings import CleanSettings
from toxsieve.pretrained.language_id import LanguageChecker, get_accepted_labels
from toxsieve.text.languages import FLORES_CODES
from toxsieve.text.line_reader import read_lines
from toxsieve.text.lines import Lines

_TATOEBA_LANGUAGES = {"fra": "fra_Latn", "spa": "spa_Latn", "cmn": "zho_Hans"}


def print_drop_rates(title: str, texts_by_language: dict[str, list[str]]) -> None:
    """Check the lines of each language as that language, and as each of the others."""
    lines_by_language = {lang: Lines.from_strings(texts) for lang, texts in texts_by_language.items()}
    correct_rates, incorrect_rates = {}, {}
    for declared_lang in lines_by_language:
        checker = LanguageChecker(declared_lang, CleanSettings().language_odds)
        for lang, lines in lines_by_language.items():
            if (
                lang == declared_lang or lang[:3] != declared_lang[:3]
            ):  # both Chinese scripts are one language
                rates = correct_rates if lang == declared_lang else incorrect_rates
                is_dropped = checker.find_mismatches(lines, np.ones(len(lines), bool))
                rates[f"{lang} as {declared_lang}"] = is_dropped.mean()
    print(f"{title}, {len(lines_by_language)} languages:")
    for label, rates, select_worst in (("correct", correct_rates, max), ("incorrect", incorrect_rates, min)):
        worst_name, mean_rate = select_worst(rates, key=rates.get), np.mean([*rates.values()])
        print(f"  {label} language dropped: {mean_rate:.2%}, at worst {rates[worst_name]:.2%} ({worst_name})")


def print_results(data: Path, max_lines: int | None = None) -> None:
    supported_count = sum(bool(get_accepted_labels(lang)) for lang in FLORES_CODES)
    print(f"Supported: {supported_count} of {len(FLORES_CODES)} Flores-200 codes")
    paths = sorted(data.glob("flores200_dataset/devtest/*"))
    print_drop_rates("Flores-200 devtest", {path.stem: read_lines(path)[:max_lines] for path in paths})
    tatoeba = {}
    for code, lang in _TATOEBA_LANGUAGES.items():
        rows = [line.split("\t") for line in read_lines(data / f"tatoeba/{code}.txt")[7::15] if line][
            :max_lines
        ]
        tatoeba.setdefault("eng_Latn", [row[0] for row in rows])
        tatoeba[lang] = [row[1] for row in rows]
    print_drop_rates("Tatoeba, every 15th pair", tatoeba)


if __name__ == "__main__":
    print_results(get_data_directory())
