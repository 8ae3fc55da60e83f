from unittest import mock

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.train.helpers import write_sentencepiece_model
from toxsieve.text.line_reader import read_lines
from toxsieve.text.lines import Lines
from toxsieve.train import corpus_encoding
from toxsieve.train.corpus_encoding import CorpusEncoder
from toxsieve.train.dataset import flatten_sentences
from toxsieve.train.tokenizer import SentencePieceModel

SENTENCES = ["a ab abc aab b ba 1 2", "é ab éa <x> aaa a b", "ab ab c a b"] * 5
FRAGMENTS = [*"abc  \t\r\0é\u0301\u2581\u200c\u00a0\u00a8\u2028\ufffd☃ａ", "ab", "<x>", "<unk>"]


def train_model(directory, sentences=SENTENCES, **options):
    options = {"model_type": "bpe", "normalization_rule_name": "identity", **options}
    return SentencePieceModel(write_sentencepiece_model(directory / "model", sentences, **options))


def assert_same_encoding(encoder, model, texts):
    with mock.patch.object(corpus_encoding, "MIN_LINES_FOR_WORDS", 1):
        actual = encoder.encode_lines(Lines.from_strings(texts))
    np.testing.assert_equal(actual, flatten_sentences(model.encode(texts)))


@pytest.fixture(
    scope="module",
    params=[
        {},
        {"normalization_rule_name": "nmt_nfkc", "byte_fallback": True, "user_defined_symbols": "<x>"},
    ],
    ids=["identity", "nfkc"],
)
def encoder_and_model(request, tmp_path_factory):
    model = train_model(tmp_path_factory.mktemp("model"), **request.param)
    encoder = CorpusEncoder(model)
    assert encoder.can_encode_words
    return encoder, model


@settings(max_examples=200, deadline=None)
@given(st.lists(st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join), max_size=6))
@example(["a\u2581 b", "", " ☃ ☃ ", "a \u0301"])
def test_encoding_by_word_equals_encoding_by_sentence(encoder_and_model, texts):
    assert_same_encoding(*encoder_and_model, texts)


@pytest.mark.parametrize(
    "options",
    [
        {"model_type": "unigram"},
        {"model_type": "word"},
        {"split_by_whitespace": False},
        {"add_dummy_prefix": False},
        {"remove_extra_whitespaces": False},
        {"treat_whitespace_as_suffix": True},
    ],
    ids=str,
)
def test_model_with_dependent_words_is_encoded_by_sentence(tmp_path, options):
    encoder = CorpusEncoder(model := train_model(tmp_path, **options))
    assert not encoder.can_encode_words
    assert_same_encoding(encoder, model, ["a b  ab ☃ ☃", *SENTENCES])


@pytest.mark.parametrize("rule", ["61 20 62\t63", "61\t63 2581", "61\t63 20 20"])
def test_normalization_rule_that_involves_a_word_boundary_is_applied(tmp_path, rule):
    (rules_path := tmp_path / "rules.tsv").write_text(f"{rule}\n")
    model = train_model(tmp_path, normalization_rule_name="", normalization_rule_tsv=str(rules_path))
    assert_same_encoding(CorpusEncoder(model), model, ["a b"])


def test_real_text_in_every_script_is_encoded_identically(tmp_path, data):
    paths = sorted((data / "flores200_dataset/devtest").iterdir())
    texts = [line for path in paths for line in read_lines(path)[:10]]
    model = train_model(tmp_path, texts[::4], vocab_size=4000, character_coverage=0.98)
    encoder = CorpusEncoder(model)
    assert encoder.can_encode_words
    assert_same_encoding(encoder, model, texts)
