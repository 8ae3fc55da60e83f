from pathlib import Path

import pytest

from tests.parallel_text import ENGLISH, FRENCH, SPANISH, number_sentences
from toxsieve.cli import main
from toxsieve.commands import COMMANDS
from toxsieve.core.filesystem import write_lines
from toxsieve.experiments.sweep_inputs import resolve_sweep_inputs
from toxsieve.filters.statistics import FilterSummary
from toxsieve.text import line_reader

CORPUS_ARGUMENTS = "lists=lists src=en tgt=fr out=out"
SWEEP_ARGUMENTS = (
    f"directions=[en-fr] {CORPUS_ARGUMENTS} test.src=test.en test.ref=test.fr probe=none toxic=none"
)


@pytest.fixture(autouse=True)
def write_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(line_reader, "MAX_CHUNK_BYTES", 2000)
    files = {
        "lists/eng_Latn_twl.txt": ["garden"],
        "lists/fra_Latn_twl.txt": ["jardin"],
        "en": number_sentences(ENGLISH, 300),
        "fr": number_sentences(FRENCH, 300),
        "mixed": number_sentences(FRENCH, 240) + number_sentences(SPANISH, 60),
        "test.en": ENGLISH,
        "test.fr": FRENCH,
        "test.sgm": [f'<seg id="1">{text}</seg>' for text in FRENCH],
    }
    for name, lines in files.items():
        write_lines(tmp_path / name, lines)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("src=fr tgt=en", "Exchange src= and tgt="),
        ("tgt=mixed", "Spanish from about line 24"),
        ("test.src=test.fr test.ref=test.en", "Exchange test.src= and test.ref="),
        ("clean.overlap=[test.sgm]", "SGML"),
    ],
)
def test_invalid_input_stops_sweep_unless_validation_is_disabled(overrides, expected, capsys):
    arguments = f"{SWEEP_ARGUMENTS} {overrides}".split()
    assert main(["sweep", *arguments]) == 2
    assert expected in capsys.readouterr().err and not Path("out").exists()
    [settings] = COMMANDS["sweep"].compose_runs([*arguments, "validate=false"])
    assert len(resolve_sweep_inputs(settings)) == 1


@pytest.mark.parametrize("override", ["tgt=mixed", "clean.overlap=[test.sgm]"])
def test_invalid_input_stops_filter_unless_validation_is_disabled(override):
    arguments = f"filter direction=en-fr {CORPUS_ARGUMENTS} {override}".split()
    assert main(arguments) == 2
    assert main([*arguments, "validate=false"]) == 0
    assert FilterSummary.read(Path("out")).pair_count == 300
