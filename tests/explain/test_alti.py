from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from benchmarks.attribution import load_stopes_alti, run_toxsieve_alti
from tests.tiny_models import SENTENCES, build_hf_model, write_fairseq_checkpoint, write_hf_model
from toxsieve.errors import UserError
from toxsieve.explain import alti
from toxsieve.explain.attribution import attribute_sentences
from toxsieve.explain.model_adapters import adapt_fairseq_model, adapt_huggingface_model, load_model_adapter
from toxsieve.text.languages import parse_direction
from toxsieve.train.checkpoints import import_checkpoint, load_fairseq_model
from toxsieve.train.tokenizer import EOS, PAD
from toxsieve.translate.settings import SystemSettings
from toxsieve.translate.systems import resolve_system

pytestmark = pytest.mark.filterwarnings("ignore:Recommended. pip install sacremoses")
OUTPUTS = SENTENCES[2:] + SENTENCES[:2]
parametrize_norm = pytest.mark.parametrize("pre_norm", [True, False])


@pytest.fixture(scope="module")
def get_model_directory(tmp_path_factory):
    @cache
    def create_model(pre_norm=True, **options):
        inputs, model_directory = tmp_path_factory.mktemp("fairseq"), tmp_path_factory.mktemp("model")
        import_checkpoint(
            model_directory,
            checkpoint_path=write_fairseq_checkpoint(inputs, pre_norm, **options),
            dictionary_paths=[inputs / "dict.en.txt"],
            sentencepiece_path=inputs / "spm.model",
        )
        return model_directory

    return create_model


def load_adapter(model_directory):
    return adapt_fairseq_model(load_fairseq_model(model_directory), model_directory)


def assert_matrices_close(actual, expected, tolerance=1e-5):
    for pair in zip(actual, expected, strict=True):
        np.testing.assert_allclose(*pair, rtol=0, atol=tolerance)


@parametrize_norm
def test_alti_matches_stopes(get_model_directory, pre_norm):
    directory = get_model_directory(pre_norm)
    pytest.importorskip("stopes")
    expected = load_stopes_alti(directory)(SENTENCES, OUTPUTS)
    assert_matrices_close(run_toxsieve_alti(load_adapter(directory), SENTENCES, OUTPUTS), expected, 1e-4)


@parametrize_norm
def test_result_is_independent_of_batching_and_tiling(get_model_directory, pre_norm, monkeypatch):
    model = load_adapter(get_model_directory(pre_norm))
    expected = [run_toxsieve_alti(model, [s], [o])[0] for s, o in zip(SENTENCES, OUTPUTS, strict=True)]
    assert_matrices_close(run_toxsieve_alti(model, SENTENCES, OUTPUTS), expected)
    monkeypatch.setattr(alti, "_CPU_TILE_FLOATS", 3000)
    assert_matrices_close(run_toxsieve_alti(model, SENTENCES, OUTPUTS), expected)


@parametrize_norm
def test_nllb_and_marian_match_fairseq_with_same_weights(get_model_directory, pre_norm):
    pytest.importorskip("transformers")
    fairseq_model = load_fairseq_model(get_model_directory(pre_norm))
    encoder = fairseq_model.encoder
    hf_model = build_hf_model(not pre_norm, len(encoder.dictionary), PAD, EOS).eval()
    weights = fairseq_model.state_dict() | {"shared.weight": encoder.embed_tokens.weight}
    positions = encoder.embed_positions(torch.zeros(1, 64, dtype=torch.long))[0]
    hf_model.model.load_state_dict(
        {name: weights.get(name, positions) for name in hf_model.model.state_dict()}
    )
    adapter = adapt_fairseq_model(fairseq_model, get_model_directory(pre_norm))
    source = torch.tensor([adapter.tokenize_sources(SENTENCES)[0].ids])
    prefix = torch.tensor([[EOS, *adapter.tokenize_outputs(OUTPUTS)[0].ids[:-1]]])
    logits = hf_model(input_ids=source, decoder_input_ids=prefix).logits
    torch.testing.assert_close(logits, fairseq_model(source, None, prefix)[0], atol=1e-4, rtol=0)

    # Only the layers are compared, so the Hugging Face tokenizer is a stub.
    hf_adapter = adapt_huggingface_model(hf_model, SimpleNamespace(max_source_length=64, max_positions=64))
    hf_layers = adapter._replace(encoder=hf_adapter.encoder, decoder=hf_adapter.decoder)
    expected = run_toxsieve_alti(adapter, SENTENCES, OUTPUTS)
    assert_matrices_close(run_toxsieve_alti(hf_layers, SENTENCES, OUTPUTS), expected)


def test_single_layer_and_empty_output(get_model_directory):
    [matrix] = run_toxsieve_alti(load_adapter(get_model_directory(layer_count=1)), ["Yes"], [""])
    assert matrix.shape[0] == 1
    assert matrix.sum() == pytest.approx(1)


def test_zero_attention_output_gives_identity_contributions(get_model_directory):
    layer = load_adapter(get_model_directory()).encoder.layers[0]
    with torch.no_grad():
        for weight in layer.self_attn.out_proj.parameters():
            weight.zero_()
        states, mask = torch.zeros(1, 3, 64), torch.ones(1, 1, 3, dtype=torch.bool)
        _, contributions = alti.run_attention(layer.self_attn, layer.self_attn_layer_norm, True, states, mask)
    assert torch.equal(contributions[0], torch.eye(3))


@pytest.mark.parametrize(
    ("option", "message"),
    [("cross_self_attention", "standard Transformer"), ("no_cross_attention", "needs cross-attention")],
)
def test_unsupported_architecture_is_rejected(get_model_directory, option, message):
    with pytest.raises(UserError, match=message):
        load_adapter(get_model_directory(**{option: True}))


@pytest.mark.parametrize("family", ["nllb", "m2m100", "marian_many"])
def test_language_tags_count_as_source_but_belong_to_no_word(tmp_path, family):
    system = resolve_system(str(write_hf_model(tmp_path, family)), parse_direction("en-fr"), SystemSettings())
    sources, outputs = [SENTENCES[0], SENTENCES[0] * 20, "Yes", "Yes"], [SENTENCES[2], "Yes", "!", "!"]
    results = attribute_sentences(load_model_adapter(system), sources, outputs, [[], [], [], [(0, 1)]])
    result, too_long, without_words, punctuation_hit = results
    assert too_long is without_words is None
    assert punctuation_hit.output_words == [(0, 1)]
    assert result.from_source.shape == (4, 5)
    assert (result.from_source > 0).all()
    assert (result.from_source.sum(1) < result.contributions).all()
    assert not np.triu(result.from_prefix, 1).any()
