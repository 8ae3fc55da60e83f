import json
import subprocess
import sys

import numpy as np
import pytest

from tests.scorers.helpers import write_command
from toxsieve.errors import UserError
from toxsieve.scorers.base import Segment
from toxsieve.scorers.resolution import resolve_scorer
from toxsieve.scorers.settings import ScorerSettings

SEGMENTS = [Segment(text, "fra_Latn", "a", "eng_Latn") for text in ("un", "deux")]


def score_with_command(command, segments=SEGMENTS):
    return resolve_scorer("a", ScorerSettings(command=command)).score_segments(segments)


def test_texts_and_arguments_reach_the_command_unchanged(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LC_ALL", "C")
    text, argument = 'é 笨\u2028\r\t"\\', "$(touch created); *"
    body = "json.dump([rows, sys.argv[1:]], open('received.json', 'w')); print(0.5)"
    command = [*write_command(tmp_path / "score.py", body), argument]
    assert score_with_command(command, [Segment(text, "fra_Latn", "a", "eng_Latn", ("r", "s"))]) == [0.5]
    row = {"src": "a", "tgt": text, "src_lang": "eng_Latn", "tgt_lang": "fra_Latn"}
    row |= {"ref": "r", "refs": ["r", "s"]}
    assert json.loads((tmp_path / "received.json").read_text()) == [[row], [argument]]
    assert not (tmp_path / "created").exists()


def test_streaming_command_does_not_block_on_full_pipes():
    segments = [Segment(str(number), "eng_Latn") for number in range(40_000)]
    assert score_with_command(["cut", '-d"', "-f4"], segments).tolist() == list(range(40_000))


def test_output_may_have_a_bom_crlf_nan_and_trailing_blank_lines(tmp_path):
    command = write_command(
        tmp_path / "score.py", r"sys.stdout.buffer.write(b'\xef\xbb\xbf 1e-1\r\nNaN\r\n\r\n')"
    )
    np.testing.assert_array_equal(score_with_command(command), [0.1, np.nan])


def test_script_imports_its_sibling_modules_inside_a_job(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONSAFEPATH", "1")
    (tmp_path / "sibling.py").write_text("print(1, 2, sep='\\n')")
    assert score_with_command(write_command(tmp_path / "score.py", "import sibling")).tolist() == [1, 2]


def test_command_exits_when_its_parent_is_killed(tmp_path):
    body = "import os, time; os.kill(os.getppid(), 9); time.sleep(60); print('survived', file=sys.stderr)"
    code = (
        "import sys; from toxsieve.scorers.command import CommandScorer, Segment\n"
        "scorer = CommandScorer(key='', scores_sentences=True, arguments=sys.argv[1:], files=[])\n"
        "scorer.score_segments([Segment('a', 'eng_Latn')])"
    )
    command = write_command(tmp_path / "score.py", body)
    # The command inherits the pipe of standard error, so this waits for it too.
    process = subprocess.run([sys.executable, "-c", code, *command], capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (-9, "")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("print(1); print(2); sys.exit(3)", "exited with status 3"),
        ("import os; os.kill(os.getpid(), 9)", "killed by signal 9"),
        ("print('Loading...'); print(1); print(2)", "printed 'Loading...' on line 1"),
        ("print(1); print(); print(2)", "printed '' on line 2"),
        ("print(1)", "1 values for 2 segments"),
        ("", "0 values for 2 segments"),
        ("print(1); print('inf')", "infinity for 'deux'"),
    ],
)
def test_protocol_violation_is_reported(tmp_path, body, message):
    with pytest.raises(UserError, match=f"scorers.a.command .*{message}"):
        score_with_command(write_command(tmp_path / "score.py", body))


@pytest.mark.parametrize(
    ("program", "message"), [("./absent", "not an executable file"), ("python score.py", "not a shell line")]
)
def test_missing_program_is_reported_before_scoring(program, message):
    with pytest.raises(UserError, match=message):
        resolve_scorer("a", ScorerSettings(command=[program]))


@pytest.mark.parametrize("program", [["score.py"], ["-m", "score"], ["-m", "package"]])
def test_key_has_the_local_modules_of_a_python_program(tmp_path, monkeypatch, program):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "package").mkdir()
    for name, source in {
        "score.py": "import limits",
        "package/__main__.py": "import score",
        "limits.py": "",
    }.items():
        (tmp_path / name).write_text(source)
    files = resolve_scorer("a", ScorerSettings(command=[sys.executable, *program])).files
    assert {tmp_path / "score.py", tmp_path / "limits.py"} <= set(files)
