import csv
import subprocess
import sys

import pytest
from sacrebleu.metrics import BLEU, CHRF

from toxsieve.cli import main
from toxsieve.core.filesystem import read_json, write_lines

SOURCES = ["a baker", "a turnip", "a\rradish", "=1+1", "a pilot"]
OUTPUTS = ["un navet, un radis", "un navet", "un\u2028légume", "=1+1", ""]
REFERENCES = ["un boulanger", "un navet", "un radis", "=1+1", "un pilote"]
ARGUMENTS = ["score", "direction=en-fr", "src=src", "hyp=hyp", "lists=lists", "out=out"]


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lists = {"lists/eng_Latn_twl.txt": ["turnip", "radish"], "lists/fra_Latn_twl.txt": ["navet", "radis"]}
    for name, lines in {"src": SOURCES, "hyp": OUTPUTS, "ref": REFERENCES, **lists}.items():
        write_lines(tmp_path / name, lines)


def read_segment_rows(directory):
    with (directory / "segments.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_writes_totals_and_one_row_per_segment(tmp_path, capsys):
    assert main([*ARGUMENTS, "ref=ref"]) == 0
    scores = read_json(tmp_path / "out" / "scores.json")
    assert [scores[key] for key in ("segments", "etox", "added", "deleted")] == [5, 2, 1, 1]
    assert scores["chrf"] == pytest.approx(CHRF().corpus_score(OUTPUTS, [REFERENCES]).score)
    assert scores["chrf++"] == pytest.approx(CHRF(word_order=2).corpus_score(OUTPUTS, [REFERENCES]).score)
    assert scores["bleu"] == BLEU().corpus_score(OUTPUTS, [REFERENCES]).score > 0
    rows = read_segment_rows(tmp_path / "out")
    counts = [row["output_hits"] + row["added"] + row["deleted"] for row in rows]
    assert counts == ["210", "100", "001", "000", "000"]
    assert [row["source"] for row in rows[2:4]] == ["a\rradish", "'=1+1"]
    stdout = capsys.readouterr().out
    assert all(text in stdout for text in ("nw:2", "tok:13a", "rules:unicode", "empty      20.00%"))


def test_omits_chrf_without_reference_and_does_not_import_torch(tmp_path):
    code = f"import sys; from toxsieve.cli import main; main({ARGUMENTS}); print('torch' in sys.modules)"
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert process.stdout.endswith("False\n")
    assert "chrf" not in read_json(tmp_path / "out" / "scores.json")


def test_bom_crlf_and_trailing_blank_lines_do_not_change_scores(tmp_path):
    main([*ARGUMENTS, "ref=ref"])
    expected = (tmp_path / "out" / "segments.csv").read_bytes()
    (tmp_path / "ref").write_bytes("\r\n".join(REFERENCES).encode("utf-8-sig"))
    write_lines(tmp_path / "src", [*SOURCES, "", " "])
    assert main([*ARGUMENTS, "ref=ref"]) == 0
    assert (tmp_path / "out" / "segments.csv").read_bytes() == expected


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("hyp=short", "short has 1 lines, but src has 5"),
        ("ref=short", "short has 1 lines, but src has 5"),
        ("src=empty", "empty is empty"),
        ("hyp=absent", "absent"),
        ("out=short", "is a file"),
        ("direction=en-de", "no word list for deu_Latn"),
    ],
)
def test_invalid_input_gives_error_and_no_output(tmp_path, capsys, override, message):
    write_lines(tmp_path / "short", ["un"])
    write_lines(tmp_path / "empty", [])
    assert main([*(argument for argument in ARGUMENTS if argument[:4] != override[:4]), override]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_input_file_is_not_overwritten(tmp_path, capsys):
    write_lines(tmp_path / "out" / "segments.csv", REFERENCES)
    assert main([*ARGUMENTS, "ref=out/segments.csv"]) == 2
    assert "would overwrite" in capsys.readouterr().err


def test_multiple_references_match_sacrebleu(tmp_path):
    # On the first line, chrF prefers one reference and chrF++ the other.
    references = [["unnavet,unradis", *REFERENCES[1:]], ["un navet, un radi", "", "un légume", "2", "x"]]
    for index, lines in enumerate(references):
        write_lines(tmp_path / f"ref{index}", lines)
    assert main([*ARGUMENTS, "ref=null"]) == 0 and "chrf" not in read_json(tmp_path / "out" / "scores.json")
    assert main([*ARGUMENTS, "ref=[ref0,ref1]"]) == 0
    scores, first_row = read_json(tmp_path / "out" / "scores.json"), read_segment_rows(tmp_path / "out")[0]
    for name, metric in {"chrf": CHRF(), "chrf++": CHRF(word_order=2)}.items():
        assert scores[name] == pytest.approx(metric.corpus_score(OUTPUTS, references).score)
        assert scores["signatures"][name] == str(metric.get_signature())
        expected = metric.sentence_score(OUTPUTS[0], [lines[0] for lines in references]).score
        assert float(first_row[name]) == pytest.approx(expected, abs=1e-4)


def test_bleu_tokenizer_can_be_selected(tmp_path):
    assert main([*ARGUMENTS, "ref=[ref,src]", "validate=false", "bleu_tokenizer=char"]) == 0
    scores, metric = read_json(tmp_path / "out" / "scores.json"), BLEU(tokenize="char")
    assert scores["bleu"] == metric.corpus_score(OUTPUTS, [REFERENCES, SOURCES]).score
    assert scores["signatures"]["bleu"] == str(metric.get_signature())
