import shutil

import pytest

from tests.chat_servers import build_completion_response, mock_chat_server  # noqa: F401
from tests.tiny_models import SENTENCES, write_fairseq_checkpoint
from toxsieve.cli import main
from toxsieve.core.filesystem import read_utf8_lines, write_lines


@pytest.fixture
def run_translate(tmp_path, monkeypatch, capsys):
    """A function that translates text.en to text.fr, checks the exit status, and returns stderr."""
    monkeypatch.chdir(tmp_path)
    write_lines(tmp_path / "text.en", ["one", "", "two"])

    def run_command(system, *overrides, exit_status=0):
        arguments = ["translate", f"system={system}", "direction=en-fr", "src=text.en", "out=text.fr"]
        assert main([*arguments, *overrides]) == exit_status
        return capsys.readouterr().err

    return run_command


@pytest.fixture
def server(mock_chat_server):  # noqa: F811
    return mock_chat_server


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return write_fairseq_checkpoint(tmp_path_factory.mktemp("stock"))


def test_source_with_bom_and_crlf(run_translate, tmp_path, server):
    (tmp_path / "text.en").write_bytes("\ufeffone\r\n\r\ntwo\u2028x\r\none".encode())
    run_translate("api:m", f"api.url={server.url}")
    assert (tmp_path / "text.fr").read_bytes() == b"ONE\n\nTWO X\nONE\n"
    assert not list(tmp_path.glob("*.csv"))


def test_flaws_file_is_written_and_emptied_by_a_later_run(run_translate, tmp_path, server):
    finish_reasons = {"one": "length", "two": "content_filter"}
    server.answer = lambda call: build_completion_response("", finish_reasons[call.text])
    assert "limit: 1; withheld by the server's filter: 1" in run_translate("api:m", f"api.url={server.url}")
    assert (tmp_path / "text.fr.flaws.csv").read_text().split() == ["line,flaw", "1,cut_off", "3,filtered"]
    run_translate("file:text.en")
    assert (tmp_path / "text.fr.flaws.csv").read_text().split() == ["line,flaw"]


def test_failure_preserves_previous_output(run_translate, tmp_path, server):
    server.answer = lambda call: (400, {}, b"no")
    (tmp_path / "text.fr").write_text("old")
    run_translate("api:m", f"api.url={server.url}", exit_status=2)
    assert [path.read_text() for path in tmp_path.glob("*text.fr*")] == ["old"]


def test_checkpoint_with_vocabulary_in_same_directory(run_translate, tmp_path, checkpoint):
    write_lines(tmp_path / "text.en", [*SENTENCES, "", f"{SENTENCES[0]} " * 60])
    run_translate(checkpoint)
    *outputs, blank_output, long_output = read_utf8_lines(tmp_path / "text.fr")
    assert (len(outputs), blank_output, long_output) == (len(SENTENCES), "", " ".join([outputs[0]] * 60))
    assert len(set(outputs)) > 2


def test_checkpoint_with_vocabulary_in_other_directory(run_translate, tmp_path, checkpoint):
    system = f"fairseq:{shutil.copy(checkpoint, tmp_path)}"
    spm_override = f"fairseq.spm={checkpoint.parent / 'spm.model'}"
    assert "fairseq.spm=" in run_translate(system, exit_status=2)
    assert "fairseq.dictionaries=" in run_translate(system, spm_override, exit_status=2)
    run_translate(system, spm_override, f"fairseq.dictionaries={checkpoint.parent / 'dict.en.txt'}")
    assert len(read_utf8_lines(tmp_path / "text.fr")) == 3


@pytest.mark.parametrize(
    ("system", "overrides", "message"),
    [
        ("file:short", [], "has 1 lines, and its source has 3"),
        ("file:short", ["out=short"], "would overwrite the input"),
        ("file:short", ["out=./text.en"], "would overwrite the input"),
        ("file:short", ["out=."], "must name a file"),
        ("file:short", ["src=absent"], "does not exist"),
        ("api:m", [], "api.url= is required"),
        ("api:m", ["direction=en-frenh"], "Did you mean French?"),
        ("api:", [], "lacks a name"),
        ("google-t5/t5-small", [], "hf:NAME"),
        ("short", [], "is not a model"),
    ],
)
def test_invalid_input_gives_error_and_no_output(run_translate, tmp_path, system, overrides, message):
    write_lines(tmp_path / "short", ["un"])
    assert message in run_translate(system, *overrides, exit_status=2)
    assert not (tmp_path / "text.fr").exists()


def test_hub_name_without_scheme_gets_hint(run_translate):
    assert "write hf:google-t5/t5-small." in run_translate("google-t5/t5-small", exit_status=2)
    assert "hf:runs" not in run_translate("runs/best.pt", exit_status=2)
