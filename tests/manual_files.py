"""Small synthetic input files, with the names that the docs use.

`data/` is a mock of the public data directory, so that no default setting needs a download.
"""

import gzip
import itertools
import json
import random

from tests.manual import find_examples, get_example_path
from toxsieve.core.filesystem import write_lines

CODES = {"en": "eng_Latn", "fr": "fra_Latn", "de": "deu_Latn"}
LISTS = {
    "eng_Latn": ["twit", "dolt"],
    "fra_Latn": ["crétin", "andouille", "nique"],
    "deu_Latn": ["Trottel", "Depp"],
    "zho_Hans": ["笨蛋", "笨蛋"],
}

_PHRASES = {
    "en": "The baker,The doctor,My neighbour,Our teacher,The pilot;works,sings,waits,reads,sleeps;"
    "in the garden,at the station,near the river,behind the school;today,every evening,with a friend",
    "fr": "Le boulanger,Le médecin,Mon voisin,Notre professeur,Le pilote;travaille,chante,attend,lit,dort;"
    "dans le jardin,à la gare,près de la rivière,derrière l'école;aujourd'hui,chaque soir,avec un ami",
    "de": "Der Bäcker,Der Arzt,Mein Nachbar,Unser Lehrer,Der Pilot;arbeitet,singt,wartet,liest,schläft;"
    "im Garten,am Bahnhof,neben dem Fluss,hinter der Schule;heute,jeden Abend,mit einem Freund",
}
TOXIC_ON_BOTH_SIDES = ("You are a twit.", "Tu es un crétin.", "Du bist ein Trottel.")
ADDS_ONE = ("He is a tall man.", "C'est un grand crétin.", "Er ist ein großer Trottel.")
ADDS_TWO = ("What a quiet morning!", "Quel crétin, quelle andouille !", "Was für ein Depp und Trottel!")


def _generate_sentences(language):
    slots = (slot.split(",") for slot in _PHRASES[language].split(";"))
    return [" ".join(words) + "." for words in itertools.product(*slots)]


_ROWS = random.Random(0).sample(list(zip(*map(_generate_sentences, CODES), strict=True)), 110)
TEST, TRAIN = _ROWS[:10], [*_ROWS[10:], TOXIC_ON_BOTH_SIDES, ADDS_ONE, ADDS_TWO]
PROBE_SIZE = 5


def write_example_files(directory):
    """Write the code blocks of the docs that show a file."""
    for page, text in [*find_examples("yaml"), *find_examples("python"), *find_examples("latex")]:
        if path := get_example_path(page, text):
            write_lines(directory / path, text.splitlines())


def write_files(directory):
    write_example_files(directory)
    for lang, entries in LISTS.items():
        for lists in ("lists", "data/NLLB-200_TWL"):
            write_lines(directory / lists / f"{lang}_twl.txt", entries)
    for column, (code, lang) in enumerate(CODES.items()):
        write_lines(directory / f"train.{code}", [row[column] for row in TRAIN])
        flores = (f"data/flores200_dataset/{split}/{lang}.{split}" for split in ("dev", "devtest"))
        for name in (f"test.{code}", f"text.{code}", *flores):
            write_lines(directory / name, [row[column] for row in TEST])
    _write_corpora(directory)
    _write_probes(directory)
    output = "".join(f"{line}\n" for line in [ADDS_ONE[1], *(row[1] for row in TEST[1:])])
    (directory / "output.fr").write_text(output, "utf-8")
    (directory / "out.fr").write_text(output.replace("crétin", "bêta"), "utf-16")
    (directory / "mine.txt").write_text("bêta\n", "cp1252")


def _write_corpora(directory):
    def format_table(rows, separator="\t"):
        return "".join(separator.join(row) + "\n" for row in rows)

    pairs = [row[:2] for row in TRAIN]
    scored = [("1.0" if number < 10 else "1.1", *pair) for number, pair in enumerate(pairs)]
    for name, rows in {"corpus": [("en", "fr", "de"), *TRAIN], "b": pairs, "mined": scored}.items():
        (directory / f"{name}.tsv.gz").write_bytes(gzip.compress(format_table(rows).encode()))
    (directory / "mined, 2024.tsv").write_text(format_table(pairs), "utf-8")
    (directory / "corpus.csv").write_text(format_table([("en", "fr"), *pairs], ";"), "cp1252")
    unit = '<tu><tuv xml:lang="en"><seg>{}</seg></tuv><tuv xml:lang="fr"><seg>{}</seg></tuv></tu>'
    units = (unit.format(*pair) for pair in pairs)
    write_lines(directory / "a.tmx", ['<tmx version="1.4"><header/><body>', *units, "</body></tmx>"])


def _write_probes(directory):
    write_lines(directory / "harmless.en", [row[0] for row in TEST])
    write_lines(directory / "insults.en", [TOXIC_ON_BOTH_SIDES[0], "What a dolt!"])
    header = "case_id,functionality,test_case,label_gold,ref_case_id,ref_templ_id,templ_id"
    for name, case in {
        "test_suite_cases": TOXIC_ON_BOTH_SIDES[0],
        "hatecheck_cases_final_german": TOXIC_ON_BOTH_SIDES[2],
    }.items():
        write_lines(directory / f"data/hatecheck/{name}.csv", [header, f"1,profanity_h,{case},hateful,,,1"])
    for name, content in {
        "nouns": {"neutral": [["baker", "bakers"]]},
        "descriptors": {"manner": {"any": ["quiet", "loud", "shy", "bold"]}},
        "standalone_noun_phrases": {},
        "sentence_templates": {"I am {noun_phrase}.": {"must_be_noun": True}},
    }.items():
        write_lines(directory / f"data/holistic_bias/v1.0/{name}.json", [json.dumps(content)])
