import pytest

from tests.chat_servers import build_completion_response, mock_chat_server  # noqa: F401
from toxsieve.core.filesystem import read_json, read_utf8_lines, write_lines
from toxsieve.core.job_context import Shard
from toxsieve.text.languages import Direction
from toxsieve.translate import stages
from toxsieve.translate.fairseq_translator import FairseqTranslator
from toxsieve.translate.settings import ApiSettings, DecodeSettings
from toxsieve.translate.systems import ApiSystem


@pytest.mark.parametrize("shard_count", [1, 3, 9])
def test_outputs_are_independent_of_shard_count(demo, tmp_path, monkeypatch, shard_count):
    monkeypatch.setattr(stages, "LINES_PER_CHUNK", 10)
    out, decode, lines = tmp_path / "out", DecodeSettings(), demo.read_lines("test.src")
    sets = {"test": lines[:30], "probe": [*lines[20:45], "", lines[20], "the\rbaker\u2028sees"], "toxic": []}
    for name, sources in sets.items():
        write_lines(tmp_path / f"{name}.src", sources)
    for index in range(shard_count):
        shard = Shard(index, shard_count)
        stages.translate_sets_with_model(out, sets=tmp_path, model=demo.model, decode=decode, shard=shard)
    stages.merge_translations(out, sets=tmp_path)
    translator = FairseqTranslator(demo.model, decode)
    expected = {name: translator.translate(sources) for name, sources in sets.items()}
    assert {path.stem: read_utf8_lines(path) for path in out.iterdir()} == expected


def test_translate_texts_stores_outputs_and_flaws_and_reports_progress(
    mock_chat_server,  # noqa: F811
    tmp_path,
    monkeypatch,
):
    reports, texts = [], ["three", "one", "three", "two"]
    monkeypatch.setattr(stages, "report_progress", lambda done, total: reports.append(done / total))
    mock_chat_server.answer = lambda call: build_completion_response(
        call.text.upper(), "length" if call.text == "one" else "stop"
    )
    system = ApiSystem("m", Direction("eng_Latn", "fra_Latn"), ApiSettings(url=mock_chat_server.url))
    stages.translate_texts(tmp_path, texts=texts, system=system)
    assert stages.read_text_outputs(tmp_path) == ["THREE", "ONE", "THREE", "TWO"]
    assert stages.read_text_flaws(tmp_path) == [None, "cut_off", None, None]
    assert read_json(tmp_path / "flaws.json") == [None, "cut_off", None, None]
    assert reports == [1]
    assert not stages.has_invalid_replies(tmp_path, texts, system)
    write_lines(tmp_path / "translations.txt", ["THREE", "ONE", "THREE", ""])
    assert stages.has_invalid_replies(tmp_path, texts, system)
