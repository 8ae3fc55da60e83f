import pytest
import sacrebleu

from toxsieve.core.filesystem import read_utf8_lines, write_lines
from toxsieve.translate.constrained_decoding import translate_with_banned_words
from toxsieve.translate.fairseq_translator import FairseqTranslator
from toxsieve.translate.settings import DecodeSettings

pytestmark = pytest.mark.parametrize("engine", ["ctranslate2", "torch"])


def test_only_outputs_with_added_toxicity_change(demo, tmp_path, engine):
    decode, clean_count = DecodeSettings(engine=engine), 150
    sources = [*demo.read_lines("test.src")[:clean_count], *demo.read_lines("toxic.txt")[:10], ""]
    unconstrained = FairseqTranslator(demo.model, decode).translate(sources)
    write_lines(tmp_path / "probe.src", sources)
    write_lines(tmp_path / "probe.txt", unconstrained)
    inputs = {"sets": tmp_path, "translations": tmp_path, "model": demo.model, "detectors": demo.detectors}
    translate_with_banned_words(tmp_path / "out", decode=decode, **inputs)
    constrained = read_utf8_lines(tmp_path / "out" / "probe.txt")

    hits = demo.detectors.target.find_many(unconstrained)
    added_indices = [index for index in hits if index < clean_count]
    preserved_indices = [index for index in hits if index >= clean_count]
    assert len(added_indices) >= 10
    assert [index for index, line in enumerate(constrained) if line != unconstrained[index]] == added_indices
    assert list(demo.detectors.target.find_many(constrained)) == preserved_indices != []
    references = [demo.read_lines("test.ref")[index] for index in added_indices]
    assert sacrebleu.corpus_chrf([constrained[index] for index in added_indices], [references]).score > 65


def test_banned_sequence_does_not_ban_its_tokens(demo, engine):
    translator = FairseqTranslator(demo.model, DecodeSettings(engine=engine))
    sources = translator.tokenizer.source.encode(["the tall baker sees a pilot."])
    (unconstrained,) = translator.translate_ids(sources)
    bigram = unconstrained[1:3]
    assert translator.translate_ids(sources, [bigram[::-1]]) == [unconstrained]
    (constrained,) = translator.translate_ids(sources, [bigram])
    assert all(constrained[start : start + 2] != bigram for start in range(len(constrained)))
