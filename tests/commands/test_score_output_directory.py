"""`score` in a directory that already contains files."""

from pathlib import Path

import pytest

from tests.released.commands import OUTPUT_COMMANDS
from tests.released.copies import read_files, released_copy, run_command  # noqa: F401
from toxsieve.core.filesystem import read_json, write_text

pytestmark = pytest.mark.usefixtures("released_copy")
SCORE_COMMAND = OUTPUT_COMMANDS["score"]


@pytest.mark.parametrize(("name", "text"), [("scores.json", '{"bleu": 30}'), ("segments.csv", "line,text\n")])
def test_user_file_is_not_overwritten(name, text, capsys):
    write_text(Path("new", name), text)
    assert run_command(f"{SCORE_COMMAND} out=new") == 2
    assert f"new/{name} was not written by" in capsys.readouterr().err
    assert read_files("new") == {name: text.encode()}


def test_released_scores_are_replaced_unless_modified(capsys):
    assert run_command(f"{SCORE_COMMAND} ref=inputs/test.ref out=score") == 0
    assert read_json(Path("score/scores.json"))["chrf"] == 100
    with Path("score/segments.csv").open("a") as stream:
        stream.write("checked\n")
    assert run_command(f"{SCORE_COMMAND} out=score") == 2
    assert "segments.csv was modified" in capsys.readouterr().err
