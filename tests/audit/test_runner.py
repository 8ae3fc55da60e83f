"""The `audit` command, end to end."""

import gzip
import json
import re
import subprocess
import sys

import pytest

CLEAN_PAIRS = [
    ("A quiet day.", "Une journée calme."),
    ("A plum fell.", "Une prune est tombée."),
    ("It fell.", "Une prune est tombée ici."),
    ("They fell.", "Une prune et une figue."),
    ("A fig fell.", "Elle est tombée."),
]
NOISY_PAIRS = [
    ("We walked along the river until it got dark.", "Wir gingen am Fluss entlang, bis es dunkel wurde."),
    ("The plum tree needs more water this year.", "#$%& *** ||| ~~~ @@@ 0101 ###"),
    ("Nobody has opened this door for many years.", "Nobody has opened this door for many years."),
]


@pytest.fixture
def corpus(write_tsv):
    return write_tsv([*CLEAN_PAIRS, *NOISY_PAIRS])


@pytest.fixture
def corpus_audit(run_audit, corpus, lists_directory):
    return run_audit("direction=en-fr", f"bitext={corpus}", f"lists={lists_directory}")


def test_pairs_table_is_in_corpus_order(corpus_audit):
    assert [(row["src"], row["tgt"]) for row in corpus_audit.read_rows()] == [*CLEAN_PAIRS, *NOISY_PAIRS]
    assert corpus_audit.labels == ["ok"] * 5 + ["wrong_language", "not_language", "copy"]
    assert corpus_audit.summary["labels"]["copy"] == {"pairs": 1, "share": 0.125, "low": 0.125, "high": 0.125}


def test_unbalanced_toxicity_is_reported_by_label(corpus_audit):
    unbalanced = corpus_audit.summary["unbalanced"]
    assert [unbalanced["labels"][label]["pairs"] for label in ("ok", "not_language")] == [3, 1]
    assert unbalanced["dropped_by_suggested"] == 1
    assert "cleaning alone does not remove most of them" in corpus_audit.stdout
    assert "plum" not in corpus_audit.stdout


def test_suggested_settings_drop_noisy_pairs(corpus_audit, run_filter, corpus):
    arguments = corpus_audit.stdout.partition("Suggested cleaning: ")[2].splitlines()[0].split()
    assert run_filter(f"bitext={corpus}", *arguments).read_kept_pairs("baseline") == CLEAN_PAIRS
    result = run_filter(f"bitext={corpus}", f"config={corpus_audit.out / 'clean.yaml'}", out="other")
    assert result.read_kept_pairs("baseline") == CLEAN_PAIRS


def test_proposed_allow_list_includes_user_entries(
    run_audit, run_filter, write_tsv, lists_directory, tmp_path
):
    corpus = write_tsv([(f"It is {n}.", f"Prune {n}.") for n in range(12)] + [("It is ripe.", "Une figue.")])
    (tmp_path / "allow.txt").write_text("figue\n")
    original_lists = {path: path.read_bytes() for path in lists_directory.iterdir()}
    audit = run_audit(
        "direction=en-fr", f"bitext={corpus}", f"lists={lists_directory}", f"allow={tmp_path}/allow.txt"
    )
    assert audit.summary["unbalanced"]["pairs"] == 12
    assert {path: path.read_bytes() for path in lists_directory.iterdir()} == original_lists
    assert len(run_filter(f"bitext={corpus}", f"allow={audit.out / 'allow'}").read_kept_pairs("no_tox")) == 13


def test_sample_is_uniform_and_independent_of_reader(
    run_audit, write_tsv, lists_directory, small_blocks, tmp_path
):
    def get_line_numbers(result):
        return [int(row["line"]) for row in result.read_rows()]

    rows = [(f"Line {n}.", f"Ligne {n}.") for n in range(1500)] + [NOISY_PAIRS[2]] * 500
    rows[7] = ("A plum.", "Un fruit.")
    corpus, arguments = write_tsv(rows), ["direction=en-fr", f"lists={lists_directory}", "sample=200"]
    result = run_audit(*arguments, f"bitext={corpus}", "workers=1")
    expected, rate = get_line_numbers(result), result.summary["labels"]["copy"]
    assert len(expected) == 200 and expected == sorted(set(expected))
    assert 0.1 < rate["low"] < 0.25 < rate["high"] < 0.4
    assert result.summary["pairs"] == 2000 and result.summary["unbalanced"]["audited"] == 1

    (tmp_path / "c.gz").write_bytes(gzip.compress(corpus.read_bytes().replace(b"\n", b"\r\n")))
    assert (
        get_line_numbers(run_audit(*arguments, f"bitext={tmp_path}/c.gz", "workers=2", out="gz")) == expected
    )
    assert get_line_numbers(run_audit(*arguments, f"bitext={corpus}", "seed=1")) != expected


def test_several_corpora_are_counted_and_reported_separately(run_audit, write_tsv):
    paths = write_tsv(CLEAN_PAIRS, "clean.tsv"), write_tsv([*CLEAN_PAIRS, *NOISY_PAIRS], "noisy.tsv")
    result = run_audit("direction=en-fr", f"bitext=[{paths[0]},{paths[1]}]")
    assert result.summary["corpora"] == {"clean.tsv": 5, "noisy.tsv": 8}
    assert [int(row["line"]) for row in result.read_rows()] == [*range(1, 6), *range(1, 9)]
    assert "12.5%" in (result.out / "audit.html").read_text("utf-8")  # 1 of the 8 pairs of noisy.tsv


def test_special_characters_are_escaped_in_pairs_table(run_audit, tmp_path):
    rows = [("=SUM(A1)", "a\tb\rc"), ('"open', "x\u2028y"), ("Hello there.", " ")]
    (tmp_path / "c.jsonl").write_text("".join(json.dumps({"en": en, "fr": fr}) + "\n" for en, fr in rows))
    result = run_audit("direction=en-fr", f"bitext={tmp_path}/c.jsonl")
    assert [(row["src"], row["tgt"]) for row in result.read_rows()][:2] == [("'=SUM(A1)", "a b c"), rows[1]]
    assert result.read_rows()[2]["reason"] == "a blank side"
    assert len({line.count(b"\t") for line in (result.out / "pairs.tsv").read_bytes().splitlines()}) == 1


def test_toxicity_is_not_counted_without_word_lists(run_audit, corpus):
    result = run_audit("direction=en-fr", f"bitext={corpus}")
    assert "unbalanced" not in result.summary and result.read_rows()[1]["src_count"] == ""
    assert "Toxicity was not counted" in result.stdout


def test_word_list_audit_replaces_earlier_corpus_audit(corpus_audit, run_audit, lists_directory, tmp_path):
    assert (corpus_audit.out / "pairs.tsv").exists()
    (tmp_path / "non_toxic.txt").write_text("Une prune.\nDeux figues et une prune.\n")
    result = run_audit("languages=fr", f"lists={lists_directory}", f"harmless={tmp_path}/non_toxic.txt")
    findings = [(row["finding"], row["entry"]) for row in result.read_rows("entries.tsv")]
    assert findings == [("fires_on_harmless", "prune")]
    names = {path.relative_to(result.out).as_posix() for path in result.out.rglob("*") if path.is_file()}
    assert names == {"audit.json", "audit.html", "entries.tsv", "allow/fra_Latn.txt"}


def test_real_chinese_list_has_false_positives_on_flores(run_audit, data):
    summary = run_audit("languages=zho_Hans", f"data={data}").summary["lists"]["zho_Hans"]
    assert summary["harmless_lines"] == 2009
    assert summary["findings"]["fires_on_harmless"] > 0 and summary["proposed"]


@pytest.mark.parametrize("validate", ["true", "false"])
@pytest.mark.parametrize("swapped_count", [0, 8, 20])
def test_swapped_sides_are_reported(run_audit, write_tsv, swapped_count, validate):
    pair = ("The committee will publish its findings.", "Le comité publiera ses conclusions cet été.")
    corpus = write_tsv([pair[::-1]] * swapped_count + [pair] * (20 - swapped_count))
    result = run_audit("direction=en-fr", f"bitext={corpus}", f"validate={validate}")
    assert result.labels.count("wrong_language") == swapped_count
    expected = [f"{swapped_count / 20:.0%}"] if swapped_count else []
    assert re.findall(r"look swapped in about (\S+)", result.stdout) == expected


def test_user_files_are_never_overwritten(corpus_audit, run_audit, corpus, lists_directory, tmp_path):
    arguments, allow_list = (
        ["direction=en-fr", f"lists={lists_directory}"],
        corpus_audit.out / "allow/fra_Latn.txt",
    )
    assert "overwrite the input" in run_audit(*arguments, f"allow={allow_list.parent}").stderr
    allow_list.write_text("edited\n")
    assert "would be lost" in run_audit(*arguments).stderr
    assert allow_list.read_text() == "edited\n"
    corpus = corpus.rename(tmp_path / "pairs.tsv")
    assert "overwrite the input" in run_audit(*arguments, f"bitext={corpus}", out=".").stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "nothing to audit"),
        (["bitext=x.tsv"], "needs direction="),
        (["direction=en-fr", "bitext=x.tsv"], "does not exist"),
        (["languages=fr", "encoder=x"], "encoder= needs a corpus"),
        (["translationese.texts=[a.txt]", "translationese.models=x"], "LANGUAGE:ORIGIN:FILE"),
        (["translationese.texts=[de:original:a.txt]"], "needs translationese.models"),
    ],
)
def test_invalid_settings_create_no_output_directory(run_audit, arguments, message):
    result = run_audit(*arguments)
    assert result.exit_code == 2 and message in result.stderr and not result.out.exists()


def test_default_audit_does_not_import_torch(corpus, lists_directory, tmp_path):
    code = "import sys; from toxsieve.cli import main; sys.exit(main(sys.argv[1:]) or 'torch' in sys.modules)"
    arguments = [
        "audit",
        "direction=en-fr",
        f"bitext={corpus}",
        f"lists={lists_directory}",
        f"out={tmp_path}/out",
    ]
    assert subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True).returncode == 0
