"""`BeamSearch` against fairseq's generator."""

import functools

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.tiny_models import write_fairseq_checkpoint
from toxsieve.errors import UserError
from toxsieve.train.beam_search import BeamSearch, FairseqBeamSearch
from toxsieve.train.checkpoints import build_fairseq_model, load_fairseq_model, read_checkpoint
from toxsieve.train.model_directory import get_max_output_length
from toxsieve.train.tokenizer import EOS, Tokenizer

VARIANTS = [
    {},
    {"pre_norm": False, "activation_fn": "gelu"},
    {"encoder_learned_pos": True, "decoder_learned_pos": True, "layernorm_embedding": True},
]
TOKEN_IDS = st.integers(4, 60)


@pytest.fixture(scope="module")
def load_random_model(tmp_path_factory):
    @functools.cache
    def load_variant(variant_index):
        checkpoint = write_fairseq_checkpoint(tmp_path_factory.mktemp("random"), **VARIANTS[variant_index])
        model = build_fairseq_model(*read_checkpoint(checkpoint), [checkpoint.with_name("dict.en.txt")])
        # With tied embeddings, a random model would repeat its input. EOS is made likely, but not certain.
        weight = torch.randn(model.decoder.embed_tokens.weight.shape, generator=torch.manual_seed(0)) * 0.3
        weight[EOS] *= 2
        model.decoder.output_projection.weight = torch.nn.Parameter(weight)
        return model

    return load_variant


def search_unbatched(searcher, sources, max_lengths, banned=()):
    inputs = zip(sources, max_lengths, strict=True)
    return [searcher.search([source], [max_length], banned)[0] for source, max_length in inputs]


@settings(max_examples=40)
@given(
    variant_index=st.sampled_from(range(len(VARIANTS))),
    inputs=st.lists(st.tuples(st.lists(TOKEN_IDS, min_size=1, max_size=9), st.integers(1, 12)), min_size=1),
    beam_size=st.integers(1, 5),
    length_penalty=st.sampled_from([-0.5, 0.0, 0.6, 1.0, 1.5]),
    ban_length=st.integers(1, 3),
)
def test_a_padded_batch_matches_fairseq_for_any_parameters_and_bans(
    load_random_model, variant_index, inputs, beam_size, length_penalty, ban_length
):
    sources, max_lengths = zip(*inputs[:6], strict=True)
    arguments = load_random_model(variant_index), beam_size, length_penalty
    searcher, reference = BeamSearch(*arguments), FairseqBeamSearch(*arguments)
    outputs = searcher.search(sources, max_lengths)
    assert outputs == search_unbatched(reference, sources, max_lengths)
    banned = [outputs[0][-ban_length:], outputs[-1][:2]]
    constrained_outputs = searcher.search(sources, max_lengths, banned)
    assert outputs != constrained_outputs == search_unbatched(reference, sources, max_lengths, banned)


@pytest.mark.parametrize("length_penalty", [1.0, 1.5])
def test_a_trained_model_matches_fairseq(demo, length_penalty):
    model = load_fairseq_model(demo.model)
    sources = Tokenizer(demo.model).source.encode(demo.read_lines("test.src")[:60])
    max_lengths = [get_max_output_length(len(source)) for source in sources]
    expected = search_unbatched(FairseqBeamSearch(model, 4, length_penalty), sources, max_lengths)
    assert BeamSearch(model, 4, length_penalty).search(sources, max_lengths) == expected


def test_non_finite_scores_are_an_error(demo):
    model = load_fairseq_model(demo.model)
    model.decoder.layer_norm.bias.data[0] = torch.nan
    with pytest.raises(UserError, match="not finite"):
        BeamSearch(model, 4, 1.0).search([[5, 6]], [10])
