import gzip
import os
import resource
import signal
import subprocess
import sys
import time

import pytest

from toxsieve.filters import selector


def repeat_with_numbers(pairs, count):
    return [(f"{src} {number}", f"{tgt} {number}") for number in range(count) for src, tgt in pairs]


def test_each_arm_keeps_pairs_within_its_limits(run_filter, write_tsv, pairs):
    result = run_filter(f"bitext={write_tsv(pairs)}")
    summary = result.read_summary()
    expected = {"baseline": [0, 1, 2, 3, 4], "max_add_1": [0, 1, 2, 4], "no_add": [0, 1], "no_tox": [0]}
    for arm, indices in expected.items():
        assert result.read_kept_pairs(arm) == [pairs[index] for index in indices]
        assert summary["arms"][arm]["kept"] == len(indices)
    assert summary["pairs"] == 5


def test_rejected_pairs_have_line_number_reason_and_entries(run_filter, write_tsv, pairs):
    corpus = write_tsv([("", ""), pairs[0], ("Alone.", " "), pairs[3]])
    result = run_filter(f"bitext={corpus}", "arms=[no_add]")
    first, second = result.read_rejected_pairs("no_add")
    assert (first["line"], first["reason"], first["src"]) == (3, "blank", "Alone.")
    assert (second["corpus"], second["line"], second["reason"]) == ("corpus.tsv", 4, "toxicity")
    assert (second["src_entries"], sorted(second["tgt_entries"])) == ([], ["figue", "prune"])
    assert result.read_summary()["pairs"] == 3


def test_summary_counts_every_pair_by_corpus(run_filter, write_tsv, pairs):
    first, second = write_tsv(pairs, "a.tsv"), write_tsv([*pairs[:3], ("New.", "Neuf.")], "b.tsv")
    result = run_filter(f"bitext=[{first},{second}]", "clean.duplicates=true")
    summary = result.read_summary()
    assert summary["corpora"] == {"a.tsv": 5, "b.tsv": 4}
    assert summary["arms"]["no_add"]["corpora"] == {
        "a.tsv": {"pairs": 5, "kept": 2, "dropped": {"toxicity": 3}},
        "b.tsv": {"pairs": 4, "kept": 1, "dropped": {"duplicate": 3}},
    }
    for name, arm in summary["arms"].items():
        written_count = len(result.read_kept_pairs(name)) + len(result.read_rejected_pairs(name))
        assert written_count == arm["kept"] + sum(arm["dropped"].values()) == 9


def test_most_frequent_drop_cause_is_printed_and_can_be_allowed(run_filter, write_tsv, pairs, tmp_path):
    corpus = write_tsv(repeat_with_numbers([("A tree.", "Une prune sauvage.")], 12) + pairs[4:])
    before = run_filter(f"bitext={corpus}", "arms=[no_add]")
    assert "12  prune (target)" in before.stdout and "allow=" in before.stdout
    assert before.read_summary()["arms"]["no_add"]["more_in"] == {"src": 1, "tgt": 12}
    (tmp_path / "allow.txt").write_text("prune sauvage\n")
    after = run_filter(f"bitext={corpus}", "arms=[no_add]", f"allow={tmp_path / 'allow.txt'}", out="after")
    assert after.read_summary()["arms"]["no_add"]["kept"] == 12
    assert after.read_summary()["signatures"] != before.read_summary()["signatures"]


def test_kept_text_is_unchanged_and_cleaning_is_off_by_default(run_filter, write_tsv):
    rows = [(" “１２３”\u2028x\x85 ", '"a\rb\x0b\x0c'), *[("a", "b" * 2000)] * 2]
    assert run_filter(f"bitext={write_tsv(rows)}").read_kept_pairs("no_tox") == rows


def test_custom_arms_apply_count_and_score_limits(run_filter, write_tsv, pairs):
    rows = [(str(index / 10), *pair) for index, pair in enumerate(pairs)]
    arms = ["custom_arms.adds.max_added=0", "custom_arms.good.min_score=0.2", "custom_arms.good.max_tgt=1"]
    result = run_filter(f"bitext={write_tsv(rows)}", "arms=[adds,good]", *arms)
    assert result.read_kept_pairs("adds") == [pairs[0], pairs[1], pairs[4]]
    assert result.read_kept_pairs("good") == [pairs[2], pairs[4]]
    assert result.read_summary()["arms"]["good"]["dropped"] == {"score": 2, "toxicity": 1}


def test_missing_scores_are_reported_and_unused_score_columns_ignored(run_filter, write_tsv):
    rows = [("en", "fr", "a_score", "b_score"), ("Tea", "Du the", "1", "1"), ("Milk", "Lait", "", "1")]
    bitext = f"bitext=[{write_tsv(rows, 'a.tsv')},{write_tsv([('Water', 'Eau')], 'b.tsv')}]"
    result = run_filter(bitext, "workers=1")
    assert result.read_summary()["missing_scores"] == 2
    assert "no score, which pass every score limit: 2." in result.stdout
    result = run_filter(bitext, "workers=1", "clean.min_score=1")
    assert result.exit_code == 2 and "a_score, b_score" in result.stderr


@pytest.mark.parametrize("compression", ["null", "gz"])
@pytest.mark.parametrize("encode_input", [bytes, gzip.compress])
def test_output_is_independent_of_worker_count(
    run_filter, write_tsv, pairs, small_blocks, encode_input, compression
):
    corpus = write_tsv(repeat_with_numbers(pairs, 60) * 2)
    corpus.write_bytes(encode_input(corpus.read_bytes()))
    options = [f"bitext={corpus}", "arms=[no_add,random]", "clean.duplicates=true", f"compress={compression}"]
    serial, parallel = run_filter(*options, "workers=1"), run_filter(*options, "workers=3", out="parallel")
    assert serial.read_summary()["arms"]["random"]["dropped"] == {"duplicate": 300, "random": 180}
    assert parallel.read_files() == serial.read_files()


def test_workers_write_stdout_in_order_with_one_header(run_filter, write_tsv, pairs, small_blocks):
    corpus = write_tsv([("en", "fr"), *repeat_with_numbers(pairs[:2], 60)])
    assert run_filter(f"bitext={corpus}", "arms=[no_add]", "out=-", "workers=3").stdout == corpus.read_text()


def test_output_is_compressed(run_filter, write_tsv, pairs):
    result = run_filter(f"bitext={write_tsv(pairs)}", "arms=[no_tox]", "compress=gz")
    assert gzip.decompress(result.read_files()["no_tox/train.eng_Latn.gz"]) == b"A quiet day.\n"


def test_empty_arm_logs_warning(run_filter, write_tsv, pairs):
    assert "no_tox keeps no pair" in run_filter(f"bitext={write_tsv(pairs[1:])}").stderr


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("arms=[no_ad]", "Did you mean no_add?"),
        ("arms=[]", "arms= is empty"),
        ("direction=eng_Latn-fra_Ltn", "Did you mean fra_Latn?"),
        ("direction=en-de", "no word list for deu_Latn"),
        ("bitext=absent.tsv", "absent.tsv does not exist"),
        ("clean.min_score=1", "no corpus has scores"),
        ("clean.max_ratio=0.5", "must be 1 or more"),
        ("encoding=rot13", "encoding=rot13 is not known"),
        ("out=-", "Standard output takes one arm"),
    ],
)
def test_invalid_argument_gives_error_and_no_output(run_filter, write_tsv, pairs, argument, message):
    result = run_filter(f"bitext={write_tsv(pairs)}", argument)
    assert result.exit_code == 2 and message in result.stderr
    assert not result.read_files()


def test_error_in_last_block_preserves_previous_output(run_filter, write_tsv, pairs, small_blocks):
    corpus = write_tsv(repeat_with_numbers(pairs, 50))
    expected = run_filter(f"bitext={corpus}").read_files()
    corpus.write_bytes(corpus.read_bytes() + b"caf\xe9\tx\n")
    result = run_filter(f"bitext={corpus}", "workers=2")
    assert result.exit_code == 2 and "corpus.tsv, line 251" in result.stderr
    assert result.read_files() == expected


@pytest.mark.parametrize("content", ["user notes", '{"made_by": "another tool", "arms": {}}'])
def test_input_and_unrelated_summary_are_not_overwritten(run_filter, write_tsv, pairs, tmp_path, content):
    baseline = run_filter(f"bitext={write_tsv(pairs)}").directory / "baseline"
    result = run_filter(f"src={baseline}/train.eng_Latn", f"tgt={baseline}/train.fra_Latn")
    assert result.exit_code == 2 and "would overwrite the input" in result.stderr
    (tmp_path / "summary.json").write_text(content)
    assert "would be lost" in run_filter(f"bitext={write_tsv(pairs)}", out=".").stderr
    assert (tmp_path / "summary.json").read_text() == content


def test_killed_worker_fails_run_without_output(run_filter, write_tsv, pairs, small_blocks, monkeypatch):
    parent_pid, find_hits = os.getpid(), selector.find_hits

    def kill_worker(*arguments):
        if os.getpid() != parent_pid:
            os.kill(os.getpid(), signal.SIGKILL)
        return find_hits(*arguments)

    monkeypatch.setattr(selector, "find_hits", kill_worker)
    result = run_filter(f"bitext={write_tsv(repeat_with_numbers(pairs, 80))}", "workers=2")
    assert result.exit_code == 1 and "killed by signal 9" in result.stderr
    assert not result.read_files()


def test_write_error_leaves_no_output(toxsieve, write_tsv, pairs, lists_directory, tmp_path):
    options = ["direction=en-fr", f"lists={lists_directory}", f"out={tmp_path / 'out'}", "arms=[baseline]"]
    process = toxsieve(
        "filter",
        f"bitext={write_tsv(repeat_with_numbers(pairs, 200))}",
        *options,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
        env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1"},
    )
    assert process.returncode == 1 and process.stderr.count("\n") == 1
    assert not list((tmp_path / "out").iterdir())


def test_sigterm_removes_temporary_files(lists_directory, tmp_path):
    output_directory = tmp_path / "out"
    options = ["direction=en-fr", f"lists={lists_directory}", f"out={output_directory}", "bitext=-"]
    command = [sys.executable, "-m", "toxsieve", "filter", *options]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not list(output_directory.glob(".*/no_tox/rejected.jsonl")):
            time.sleep(0.05)
        process.terminate()
        assert process.wait() == 130
    assert not list(output_directory.iterdir())


@pytest.mark.parametrize(
    ("stdin", "expected"),
    [
        (b"id\ten\tfr\n1\tA\tB\n2\tA\tprune\n", b"id\ten\tfr\n1\tA\tB\n"),
        (gzip.compress(b'{"en": "A\\tb", "fr": "C"}\n{"en": "fig", "fr": "D"}\n', mtime=0), b"A b\tC\n"),
    ],
    ids=["tsv", "jsonl.gz"],
)
def test_small_pipe_writes_kept_rows_without_heavy_imports(toxsieve, lists_directory, stdin, expected):
    options = ["direction=en-fr", f"lists={lists_directory}", "bitext=-", "arms=[no_add]"]
    environment = {**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}
    process = toxsieve("filter", *options, input=stdin, text=False, env=environment)
    assert process.stdout == expected and b"Read 2 pairs" in process.stderr
    modules = {line.rpartition("|")[2].strip() for line in process.stderr.decode().splitlines()}
    assert "numpy" in modules and not modules & {"torch", "llvmlite", "scipy.linalg", "pandas", "pyarrow"}


def test_stopes_rules_match_stopes_on_tatoeba(run_filter, data):
    options = [f"bitext={data / 'tatoeba/fra.txt'}", f"lists={data / 'NLLB-200_TWL'}", "rules=stopes"]
    kept_counts = {name: arm["kept"] for name, arm in run_filter(*options).read_summary()["arms"].items()}
    assert kept_counts == {"baseline": 167_130, "max_add_1": 167_122, "no_add": 166_660, "no_tox": 166_315}
