"""An output depends neither on the engine nor on the other sentences of its batch."""

import shutil
from functools import cache, partial

import pytest
import torch

from tests.tiny_models import SENTENCES
from tests.translate.hf.helpers import create_translator

transformers = pytest.importorskip("transformers")
pytestmark = pytest.mark.filterwarnings("ignore:Recommended. pip install sacremoses")

WORDS = " ".join(SENTENCES).split()
SOURCES = [" ".join(WORDS[start : start + 1 + start % 7]) for start in range(14)]


@pytest.fixture(scope="module")
def get_biased_model(get_tiny_model, tmp_path_factory):
    """A function that copies a family's model, with EOS and padding made likely enough to be generated."""

    @cache
    @torch.no_grad()
    def write_model(family, eos_scale):
        directory = shutil.copytree(get_tiny_model(family), tmp_path_factory.mktemp(family) / "model")
        model = transformers.AutoModelForSeq2SeqLM.from_pretrained(directory)
        if family == "marian":
            model.final_logits_bias[0, model.config.pad_token_id] += 5
            model.final_logits_bias[0, model.config.eos_token_id] += eos_scale
        else:
            model.lm_head.weight[model.config.eos_token_id] *= eos_scale
        model.save_pretrained(directory)
        return directory

    return write_model


def translate_with_flaws(directory, **decode):
    translator = create_translator(directory, max_ratio=0.5, **decode)
    return list(zip(translator.translate(SOURCES), translator.get_flaws(SOURCES), strict=True))


@pytest.mark.parametrize(("beam", "length_penalty"), [(1, 1), (4, 1), (4, 0)])
@pytest.mark.parametrize(("family", "eos_scale"), [("marian", 3), ("nllb", -2)])
def test_both_engines_match_unbatched_outputs(get_biased_model, family, eos_scale, beam, length_penalty):
    translate = partial(
        translate_with_flaws, get_biased_model(family, eos_scale), beam=beam, length_penalty=length_penalty
    )
    expected = translate(engine="ctranslate2", batch_tokens=1)
    assert len(set(expected)) > 5
    assert translate(engine="ctranslate2") == expected
    assert translate(engine="torch") == expected
