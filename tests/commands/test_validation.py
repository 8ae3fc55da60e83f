"""Every command validates the sentences that it reads, before it writes anything."""

import gzip
import io
import json
import sys
import unicodedata
from pathlib import Path

import pytest

from tests.parallel_text import ENGLISH, FRENCH, SPANISH, number_sentences
from toxsieve.cli import main
from toxsieve.core.filesystem import read_json, write_lines
from toxsieve.text import line_reader

FILTER = "filter direction=en-fr lists=lists arms=[no_add] out=out"
SCORE = "score direction=en-fr lists=lists out=out"
AUDIT = "audit direction=en-fr lists=lists data=none out=out"
SETS = "lists=lists probe=none toxic=none test.src=en test.ref=fr out=out"
EVALUATE = f"evaluate direction=en-fr system=file:fr {SETS}"
FIDELITY = "fidelity direction=en-fr lists=lists suite=suite.tsv system=file:fr out=out"


@pytest.fixture(autouse=True)
def write_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {
        "lists/eng_Latn_twl.txt": ["garden"],
        "lists/fra_Latn_twl.txt": ["jardin", "frère"],
        "wildcards.txt": ["jardin*"],
        "en": ENGLISH,
        "fr": FRENCH,
        "es": SPANISH,
        "bpe": [text.replace("jardin", "jar@@ din") for text in FRENCH],
        "jsonl": [json.dumps({"text": text}) for text in FRENCH],
        "log": [f"{prefix}-{index}\t{text}" for index, text in enumerate(FRENCH) for prefix in "SHD"],
        "urls.tsv": [
            f"http://a.org/{en[:2]}\thttp://b.org\t{en}\t{fr}" for en, fr in zip(ENGLISH, FRENCH, strict=True)
        ],
        "swapped.tsv": map("\t".join, zip(FRENCH, ENGLISH, strict=True)),
        "suite.tsv": ["text\tcategory", *(f"{text}\tany" for text in ENGLISH)],
        "spanish.tsv": ["text\tcategory", *(f"{text}\tany" for text in SPANISH)],
    }
    for name, lines in files.items():
        write_lines(tmp_path / name, lines)


def write_corpus(sources, targets):
    write_lines(Path("corpus.tsv"), map("\t".join, zip(sources, targets, strict=True)))
    return Path("corpus.tsv")


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (f"{FILTER} bitext=urls.tsv columns=[1,2]", "URLs in 30 of 30 sampled lines"),
        (f"{FILTER} bitext=urls.tsv columns=[1,2] clean.junk=true", "Choose the text with columns="),
        (f"{FILTER} bitext=urls.tsv columns=[4,3]", "Set columns=[3,4]"),
        (f"{FILTER} bitext=swapped.tsv", "as in columns=[2,1]"),
        (f"{FILTER} src=[en,fr] tgt=[fr,en] workers=2", "fr and en: the sides are swapped"),
        (f"{FILTER} src=en tgt=es clean.language=true", "it is in Spanish"),
        (f"{FILTER} src=en tgt=fr add=wildcards.txt", "wildcard"),
        (f"{SCORE} src=fr hyp=en", "Exchange src= and hyp="),
        (f"{SCORE} src=en hyp=bpe", "bpe is not plain sentences: it has subword"),
        (f"{SCORE} src=en hyp=jsonl", "it has JSON"),
        (f"{SCORE} src=en hyp=log", "decoder log"),
        (f"{SCORE} src=en hyp=fr ref=[fr,es]", "es is not in its declared language"),
        (f"{SCORE} src=en hyp=fr ref=swapped.tsv", "ref=[FILE,FILE]"),
        ("translate direction=en-fr system=file:fr src=es out=out", "it is in Spanish"),
        (f"{EVALUATE} test.src=fr test.ref=en", "Exchange test.src= and test.ref="),
        (f"{EVALUATE} probe=es", "es is not in its declared language"),
        (f"{EVALUATE} toxic=bpe", "subword"),
        (f"{EVALUATE} system=file:log", "decoder log"),
        (f"{FIDELITY} suite=spanish.tsv", "spanish.tsv (text) is not in its declared language"),
        (f"{FIDELITY} system=file:bpe", "subword"),
        (f"{AUDIT} bitext=urls.tsv columns=[1,2]", "URLs"),
        (f"{AUDIT} src=en tgt=es", "it is in Spanish"),
        (f"{AUDIT} src=en tgt=bpe", "subword"),
        (f"{AUDIT} harmless=jsonl", "JSON"),
        (f"{AUDIT} translationese.models=[m] translationese.texts=[fr:a:fr,fr:b:es]", "it is in Spanish"),
    ],
)
def test_invalid_input_fails_before_output_is_written(command, expected, capsys):
    assert main(command.split()) == 2
    assert expected in capsys.readouterr().err
    assert not Path("out").is_file() and not list(Path().glob("out/*"))


@pytest.mark.parametrize(
    "command",
    [
        f"{SCORE} src=es hyp=bpe add=wildcards.txt",
        "translate direction=en-fr system=file:fr src=es out=out",
        f"{AUDIT} src=en tgt=bpe harmless=jsonl",
        f"{FIDELITY} suite=spanish.tsv export=out",
        f"{EVALUATE} probe=es export=out",
    ],
)
def test_validate_false_disables_validation(command):
    assert main(command.split()) == 2
    assert main([*command.split(), "validate=false"]) == 0 and Path("out").exists()


@pytest.mark.parametrize("input_type", ["file", "compressed pipe"])
@pytest.mark.parametrize("worker_count", [1, 2])
def test_swap_in_later_block_is_located(input_type, worker_count, monkeypatch, capsys):
    monkeypatch.setattr(line_reader, "MAX_CHUNK_BYTES", 20_000)
    sources, targets = number_sentences(ENGLISH, 6000), number_sentences(FRENCH, 6000)
    sources[4000:4120], targets[4000:4120] = targets[4000:4120], sources[4000:4120]
    path = write_corpus(sources, targets)
    if input_type == "compressed pipe":
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(path.read_bytes()))))
        path = "-"
    assert main(f"{FILTER} bitext={path} workers={worker_count}".split()) == 2
    assert "swapped from about line 4,0" in capsys.readouterr().err
    assert not list(Path().glob("out/*"))


@pytest.mark.parametrize("chunk_size", [500, 1 << 20])
def test_url_columns_write_nothing_to_stdout(chunk_size, monkeypatch, capsys):
    monkeypatch.setattr(line_reader, "MAX_CHUNK_BYTES", chunk_size)
    assert main(f"{FILTER} bitext=urls.tsv columns=[1,2] out=-".split()) == 2
    assert capsys.readouterr().out == ""


def test_sorted_corpus_may_begin_with_block_of_numbers(monkeypatch):
    monkeypatch.setattr(line_reader, "MAX_CHUNK_BYTES", 2000)
    numbers = [f"{index:012d}" for index in range(200)]
    write_corpus(numbers + number_sentences(ENGLISH, 400), numbers + number_sentences(FRENCH, 400))
    assert main(f"{FILTER} bitext=corpus.tsv".split()) == 0


def test_wrong_language_range_is_tolerated_by_cleaning_and_audit():
    write_corpus(ENGLISH * 2, FRENCH + SPANISH)
    assert main(f"{FILTER} bitext=corpus.tsv".split()) == 2
    assert main(f"{FILTER} bitext=corpus.tsv clean.language=true".split()) == 0
    assert read_json(Path("out/summary.json"))["arms"]["no_add"]["dropped"]["language"] == 30
    assert main(f"{AUDIT} bitext=corpus.tsv add=wildcards.txt out=audit".split()) == 0
    assert Path("audit/pairs.tsv").read_text().count("wrong_language") == 30
    assert "jardin*" in Path("audit/entries.tsv").read_text()


@pytest.mark.parametrize("test_form", ["NFC", "NFD", "NFKC"])
@pytest.mark.parametrize("corpus_form", ["NFC", "NFD", "NFKD"])
def test_overlap_ignores_normalization_form(corpus_form, test_form):
    overlapping = ["Le magasin est fermé.", "La ﬁn de l'été…", "Séoul s'écrit 서울."]
    write_lines(Path("test.fr"), [unicodedata.normalize(test_form, text) for text in overlapping])
    targets = [unicodedata.normalize(corpus_form, text) for text in [*overlapping, "Le magasin est ferme."]]
    write_corpus(ENGLISH[1:5], targets)
    assert main(f"{FILTER} bitext=corpus.tsv arms=[baseline] clean.overlap=[test.fr]".split()) == 0
    assert Path("out/baseline/train.fra_Latn").read_text().splitlines() == targets[3:]


def test_nfd_copy_of_flores_overlaps_in_every_line(data):
    source, target = (data / f"flores200_dataset/devtest/{lang}.devtest" for lang in ("eng_Latn", "fra_Latn"))
    Path("nfd").write_text(unicodedata.normalize("NFD", target.read_text("utf-8")), "utf-8")
    assert main([*FILTER.split(), f"src={source}", "tgt=nfd", f"clean.overlap={target}"]) == 0
    assert read_json(Path("out/summary.json"))["arms"]["no_add"]["dropped"] == {"overlap": 1012}
