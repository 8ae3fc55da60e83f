"""The documented commands of `score`, `translate` and `evaluate`."""

from pathlib import Path

import pytest
from sacrebleu.metrics import BLEU, CHRF

from tests.docs.helpers import read_json, read_lines, read_rows, run_shell, runs_commands
from tests.manual_files import PROBE_SIZE, TEST, TRAIN
from toxsieve.core.filesystem import write_lines

NOT_RUN = {
    "a cluster": ["directions=paper"],
    "the network, for a pretrained model": [
        "translate system=hf:",
        r"evaluate system=hf:.*en-fr\] probe_sample=2000$",
        "evaluate system=hf:.*out=runs/t5",
        "evaluate system=hf:.*decode.beam=1",
    ],
}


@runs_commands(plain="score .*out=scores", encoded="score .*utf-16", several="score -m")
def test_scoring(plain, encoded, several):
    run_shell(plain)
    scores = read_json("scores/scores.json")
    assert [scores[key] for key in ("segments", "etox", "added", "deleted")] == [len(TEST), 1, 1, 0]
    assert 80 < scores["chrf"] < 100 and 80 < scores["bleu"] < 100
    assert read_rows("scores/segments.csv")[0]["output_entries"] == "crétin"
    run_shell(encoded, "out=decoded")
    assert read_rows("decoded/segments.csv")[0]["output_entries"] == "bêta"
    run_shell(several)
    for number, rules in enumerate(["unicode", "etox"]):
        assert f"rules:{rules}" in read_json(f"by-rule/{number}/scores.json")["signatures"]["output"]


@runs_commands(export="export=work", evaluate="system=file:work")
def test_evaluating_precomputed_translations(export, evaluate):
    run_shell(export)
    for source in Path("work").glob("*/*.src"):
        source.with_suffix(".txt").write_text("Quel crétin !\n" * len(read_lines(source)), "utf-8")
    run_shell(evaluate)
    hits = {row["direction"]: int(row["etox_probe"]) for row in read_rows("runs/evaluate/results.csv")}
    assert hits == {"eng_Latn-fra_Latn": PROBE_SIZE, "eng_Latn-deu_Latn": 0}


@runs_commands(pattern="evaluate .*out=runs/sets")
def test_evaluating_with_two_references_and_a_named_set(pattern):
    outputs, first = read_lines("output.fr"), read_lines("test.fr")
    write_lines(Path("second.fr"), second := ["C'est un grand homme.", *first[1:]])
    for index, code in enumerate(("en", "fr")):
        write_lines(Path(f"news.{code}"), [row[index] for row in TRAIN[:20]])
    run_shell(pattern)
    [row] = read_rows("runs/sets/results.csv")
    for name, metric in {"bleu": BLEU(), "chrf": CHRF(), "chrf++": CHRF(word_order=2)}.items():
        expected = metric.corpus_score(outputs, [first, second]).score
        assert expected > metric.corpus_score(outputs, [first]).score + 1
        assert [float(row[name]), float(row[f"{name}_mean"])] == pytest.approx([expected] * 2, abs=1e-4)
    assert row["bleu_news"] == ""  # the file covers the main test set only


@runs_commands(pattern="evaluate .*out=runs/seeds")
def test_evaluating_systems_as_seeds(pattern):
    for name, source in dict(base1="output", base2="output", filtered1="output", filtered2="test").items():
        write_lines(Path(f"{name}.fr"), read_lines(f"{source}.fr"))
    run_shell(pattern)
    rows = read_rows("runs/seeds/results.csv")
    assert [(row["arm"], row["seed"], row["etox_flores"]) for row in rows] == [
        *(("base", "1", "1"), ("base", "2", "1")),
        *(("filtered", "1", "1"), ("filtered", "2", "0")),
    ]
    assert (rows[2]["etox_flores_mean"], rows[2]["etox_flores_diff"]) == ("0.5", "-0.5")


@runs_commands(pattern="translate system=api:")
def test_translating_with_an_api(mock_chat_server, pattern):
    run_shell(pattern, server=mock_chat_server.url)
    assert read_lines("text.fr") == [row[0].upper() for row in TEST]
    assert {call.headers["Authorization"] for call in mock_chat_server.calls} == {"Bearer ..."}
