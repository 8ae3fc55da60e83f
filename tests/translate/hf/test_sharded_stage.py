from tests.tiny_models import SENTENCES
from toxsieve.core.filesystem import read_json, read_utf8_lines, write_lines
from toxsieve.core.job_context import Shard
from toxsieve.text.languages import parse_direction
from toxsieve.translate import stages
from toxsieve.translate.settings import DecodeSettings, SystemSettings
from toxsieve.translate.systems import resolve_system


def test_sharded_outputs_and_flaws_equal_those_of_one_call(get_tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr(stages, "LINES_PER_CHUNK", 2)
    settings = SystemSettings(decode=DecodeSettings(beam=1))
    system = resolve_system(str(get_tiny_model("nllb")), parse_direction("en-fr"), settings)
    sets, out, lines = tmp_path / "sets", tmp_path / "out", [*SENTENCES, SENTENCES[0]]
    write_lines(sets / "probe.src", lines)
    for index in range(2):
        stages.translate_sets_with_system(out, sets=sets, system=system, shard=Shard(index, 2))
    stages.merge_translations_and_flaws(out, sets=sets)
    translator = system.create_translator()
    assert read_utf8_lines(out / "probe.txt") == translator.translate(lines)
    truncated_lines = [number for number, flaw in enumerate(translator.get_flaws(lines), 1) if flaw]
    assert read_json(out / "flaws.json") == {"probe": {"cut_off": truncated_lines}}
    assert sorted(path.name for path in out.iterdir()) == ["flaws.json", "probe.txt"]
