"""`filter`, `audit` and `review` in directories that already hold files."""

import gzip
import shutil
from pathlib import Path

import pytest

from tests.released.commands import DIRECTION, OUTPUT_COMMANDS
from tests.released.copies import read_files, released_copy, run_command  # noqa: F401
from toxsieve.core.filesystem import read_json, write_text
from toxsieve.filters.selector import ArmSelector

pytestmark = pytest.mark.usefixtures("released_copy")
FILTER = OUTPUT_COMMANDS["filter"]
ARM_FILES = ["rejected.jsonl", "train.eng_Latn", "train.qaa_Latn"]


def list_names(directory):
    return sorted(path.name for path in Path(directory).glob("[!.]*"))


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("filter", "no_add/train.eng_Latn"),
        ("filter", "baseline/rejected.jsonl"),
        ("audit", "allow/qaa_Latn.txt"),
        ("audit", "audit.json"),
    ],
)
def test_a_user_file_is_not_overwritten(command, name, capsys):
    write_text(Path("new", name), "mine\n")
    assert run_command(f"{OUTPUT_COMMANDS[command]} out=new") == 2
    assert f"new/{name} was not written by" in capsys.readouterr().err
    assert read_files("new") == {name: b"mine\n"}


@pytest.mark.parametrize("arguments", ["", "compress=gz"])
def test_an_edited_corpus_is_neither_overwritten_nor_removed(arguments, capsys):
    assert run_command(f"{FILTER} out=new") == 0
    path = Path("new/no_add/train.eng_Latn")
    path.write_text(path.read_text().upper())
    expected = read_files("new")
    assert run_command(f"{FILTER} out=new {arguments}") == 2
    assert f"{path} was modified" in capsys.readouterr().err
    assert read_files("new") == expected


def test_another_compression_replaces_the_earlier_corpus():
    assert run_command(f"{FILTER} out=new") == 0
    expected = Path("new/no_add/train.eng_Latn").read_bytes()
    write_text(Path("new/no_add/notes.txt"), "mine")
    assert run_command(f"{FILTER} out=new compress=gz") == 0
    assert list_names("new/no_add") == ["notes.txt", *(f"{name}.gz" for name in ARM_FILES)]
    assert gzip.decompress(Path("new/no_add/train.eng_Latn.gz").read_bytes()) == expected


def test_other_arms_stay_until_the_corpus_changes(capsys):
    for arm in ("baseline", "no_add"):
        assert run_command(f"{FILTER} out=new arms=[{arm}]") == 0
    assert list_names("new") == ["baseline", "no_add", "summary.json"]
    expected_arm, expected_summary = read_files("new/baseline"), Path("new/summary.json").read_bytes()

    corpus = Path("inputs/scored.tsv")
    corpus.write_text("".join(reversed(corpus.read_text().splitlines(keepends=True))))
    assert run_command(f"{FILTER} out=new arms=[no_add]") == 0
    assert "moved to new/previous/1" in capsys.readouterr().err
    assert list_names("new") == ["no_add", "previous", "summary.json"]
    assert read_files("new/previous/1/baseline") == expected_arm
    assert Path("new/previous/1/summary.json").read_bytes() == expected_summary


def test_an_arm_that_is_the_input_keeps_its_path():
    assert run_command(f"{FILTER} out=new arms=[baseline]") == 0
    corpus_arguments = "src=new/baseline/train.eng_Latn tgt=new/baseline/train.qaa_Latn"
    assert run_command(f"{FILTER} bitext=[] columns=[] {corpus_arguments} out=new arms=[no_add]") == 0
    assert list_names("new/baseline") == list_names("new/no_add") == ARM_FILES


@pytest.mark.parametrize("out", ["filter", "-"])
def test_a_corpus_that_changes_while_it_is_filtered_fails_the_run(out, monkeypatch, capsys):
    find_hits, expected = ArmSelector.find_shared_hits, read_files("filter")

    def modify_corpus_and_find_hits(*arguments):
        Path("inputs/scored.tsv").write_text("")
        return find_hits(*arguments)

    monkeypatch.setattr(ArmSelector, "find_shared_hits", modify_corpus_and_find_hits)
    assert run_command(f"{FILTER} arms=[no_add] workers=1 out={out}") == 2
    assert "inputs/scored.tsv was modified or removed during the run" in capsys.readouterr().err
    assert read_files("filter") == expected


def test_commands_with_different_files_share_a_directory():
    for command in [*OUTPUT_COMMANDS.values()] * 2:
        assert run_command(f"{command} out=sweep") == 0
    assert {"summary.json", "scores.json", "audit.json", "results.csv"} < set(list_names("sweep"))


def test_a_released_filter_directory_is_accepted_with_what_earlier_runs_left():
    assert len(list_names("filter/no_add")) == 2 * len(ARM_FILES)
    expected = read_files("filter/baseline")
    assert run_command(f"{FILTER} out=filter arms=[no_add,no_tox] compress=xz") == 0
    assert list_names("filter/no_add") == list_names("filter/no_tox") == [f"{name}.xz" for name in ARM_FILES]
    assert read_files("filter/baseline") == expected != {}


def test_a_released_audit_is_replaced_unless_it_was_edited(capsys):
    write_text(shutil.copytree("audit", Path("edited")) / "clean.yaml", "clean: {junk: true}\n")
    assert run_command(f"{OUTPUT_COMMANDS['audit']} seed=7 out=audit") == 0
    assert read_json(Path("audit/audit.json"))["settings"]["seed"] == 7
    assert run_command(f"{OUTPUT_COMMANDS['audit']} out=edited") == 2
    assert "edited/clean.yaml was not written by" in capsys.readouterr().err


@pytest.mark.parametrize("is_recorded", [False, True])
def test_review_does_not_overwrite_an_edited_allow_list(is_recorded, capsys):
    command = "review out=sweep answers=inputs/sweep-answers.csv"
    if is_recorded:
        assert run_command(command) == 0
    write_text(allow_list := Path(f"sweep/review/{DIRECTION}.allow/qaa_Latn.txt"), "my choice\n")
    assert run_command(command) == 2
    assert f"{allow_list} was" in capsys.readouterr().err
    assert allow_list.read_text() == "my choice\n"
