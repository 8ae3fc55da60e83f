"""Type into an interactive bash, press Tab, and read the resulting command line."""

import os
import re
import shlex
import sys
from pathlib import Path

import pexpect
import pytest

from toxsieve.cli import main
from toxsieve.core.filesystem import write_lines

_CONTROL_SEQUENCE = re.compile(r"\x1b\[[?\d;]*[a-zA-Z]|\x07")


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    home = tmp_path_factory.mktemp("completion")
    for name in ("corpora/mined 2024.tsv", "conf/launcher/cluster.yaml", "conf/main.yaml"):
        write_lines(home / name, [""])
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "HOME": str(home), "TERM": "dumb", "INPUTRC": os.devnull}
    arguments = ["--norc", "--noprofile"]
    options = {"cwd": home, "env": environment, "encoding": "utf-8", "dimensions": (500, 300), "timeout": 120}
    with pexpect.spawn("bash", arguments, **options) as process:
        process.sendline('''bind '"\\C-t": kill-whole-line'; eval "$(toxsieve -sc install=bash)"''')
        process.sendline("""bind -x '"\\C-p": printf "<%s>END\\n" "$READLINE_LINE"'; echo READY$?""")
        process.expect("READY0")
        yield process


def complete_line(shell, typed):
    """Return the line after `typed`, and all that the shell printed."""
    shell.send(f"{typed}\x10\x14")
    shell.expect(r"<(toxsieve.*)>END")
    return shell.match[1], _CONTROL_SEQUENCE.sub("", shell.before)


@pytest.mark.parametrize(
    ("typed", "expected_suffix"),
    [
        ("swe", "ep "),
        ("sweep --config-n", "ame "),
        ("sweep --cfg ", "job "),
        ("sweep model.upd", "ate"),
        ("sweep seeds=1 -m holdout.v", "alid="),
        ("sweep custom_arms.mild.max_add", "ed="),
        ("sweep experiment=de", "mo "),
        ("sweep -cd conf launcher=cl", "uster "),
        ("sweep -cd conf --config-name m", "ain "),
        ("sweep mintox=t", "rue "),
        ("score -m rules=unicode,et", "ox "),
        ("filter arms=baseline,no_a", "dd "),
        ("filter bitext=corp", "ora/"),
        ("filter bitext=corpora/m", r"ined\ 2024.tsv "),
        ("score model", ""),
        ("unknown dir", ""),
    ],
)
def test_tab_completes_the_word(shell, typed, expected_suffix):
    line, _ = complete_line(shell, f"toxsieve {typed}\t")
    assert line == f"toxsieve {typed}{expected_suffix}"


def test_tab_closes_a_list(shell):
    line, _ = complete_line(shell, "toxsieve filter bitext=[a.tsv,conf/m\t")
    assert shlex.split(line) == ["toxsieve", "filter", "bitext=[a.tsv,conf/main.yaml]"]


def test_two_tabs_list_the_choices(shell):
    _, output = complete_line(shell, "toxsieve sweep model=\t\t")
    assert "base paper small tiny" in " ".join(output.split())


def test_an_unknown_shell_is_rejected(capsys):
    assert main(["-sc", "install=csh"]) == 2 and "install=bash" in capsys.readouterr().err
