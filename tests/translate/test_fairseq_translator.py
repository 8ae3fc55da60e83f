from unittest import mock

import pytest

from toxsieve.translate import fairseq_translator
from toxsieve.translate.fairseq_translator import FairseqTranslator
from toxsieve.translate.settings import DecodeSettings


def create_translator(demo, **settings):
    return FairseqTranslator(demo.model, DecodeSettings(**{"device": "cpu", **settings}))


@pytest.mark.parametrize("beam", [1, 4])
def test_engines_give_identical_outputs(demo, beam):
    lines = demo.read_lines("test.src")[:100]
    expected = create_translator(demo, engine="torch", beam=beam).translate(lines)
    assert create_translator(demo, engine="ctranslate2", beam=beam).translate(lines) == expected


@pytest.mark.parametrize("engine", ["ctranslate2", "torch"])
@pytest.mark.parametrize("line_count", [1, 7, 9, 17])
def test_batched_outputs_equal_unbatched_outputs(demo, engine, line_count):
    sentences = demo.read_lines("test.src")
    lines = [sentences[0], "", " ".join(sentences[:20]), "☃", *sentences[1:]][:line_count]
    translator = create_translator(demo, engine=engine, batch_tokens=30)
    outputs = translator.translate(lines)
    assert outputs == [translator.translate([line])[0] for line in lines]
    if line_count > 1:
        assert outputs[1] == ""
        assert translator.check_lengths([lines[2]]) == [False]
        assert len(outputs[2].split()) > 2 * len(outputs[0].split())


def test_duplicate_sentence_is_decoded_once(demo, monkeypatch):
    translator = create_translator(demo)
    generate = mock.Mock(wraps=translator.engine.generate)
    monkeypatch.setattr(translator.engine, "generate", generate)
    assert len(translator.translate(demo.read_lines("test.src")[:2] * 5)) == 10
    assert sum(len(batch.sources) for call in generate.call_args_list for batch in call.args[0]) == 2


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"device": "cpu"}, ("ctranslate2", "cpu", "float32")),
        ({"device": "auto"}, ("torch", "cuda", "float16")),
        ({"device": "auto", "precision": "int8"}, ("ctranslate2", "cuda", "int8")),
        ({"device": "auto", "engine": "ctranslate2"}, ("ctranslate2", "cuda", "float16")),
    ],
)
def test_engine_selection(demo, monkeypatch, settings, expected):
    """The GPU and the engines are mocked: only the selection is tested."""
    assert demo.model.is_dir()  # trains the model before CUDA is mocked
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("toxsieve.translate.engines.check_gpu_support", lambda: None)
    monkeypatch.setattr(fairseq_translator, "CTranslate2Engine", lambda *args: ("ctranslate2", *args[1]))
    monkeypatch.setattr(fairseq_translator, "FairseqTorchEngine", lambda *args: ("torch", *args[1]))
    assert create_translator(demo, **settings).engine == expected
