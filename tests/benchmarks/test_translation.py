import pytest

from tests.tiny_models import SENTENCES, write_hf_model
from toxsieve.core.filesystem import write_lines


@pytest.mark.filterwarnings("ignore:Recommended. pip install sacremoses")
def test_benchmark_runs_on_tiny_model(tmp_path, monkeypatch, capsys):
    model_directory = write_hf_model(tmp_path / "model", "marian")  # skips without transformers
    from benchmarks.translation import main

    monkeypatch.setenv("TOXSIEVE_CACHE", str(tmp_path / "user-cache"))
    write_lines(text_path := tmp_path / "text", [SENTENCES[0], SENTENCES[3]])
    main(f"--model {model_directory} --text {text_path} {text_path} --lines 2 --beam 2 --batch 1 2".split())
    header, *rows = capsys.readouterr().out.splitlines()
    assert header.startswith("2 lines, beam 2")
    names = [row[:20].strip() for row in rows]
    assert names == ["generate, batch 1", "generate, batch 2", "toxsieve, float32", "toxsieve, int8"]
    assert any("1.0x" in row and row.endswith("2 equal") for row in rows[:2])
