import string

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu.metrics import CHRF

from toxsieve.eval.chrf import WORD_ORDERS, compute_chrf_score, compute_chrf_statistics, get_chrf_signatures

TEXTS = st.text("ab c,.é猫😀\u2028", max_size=14)


def assert_statistics_match_sacrebleu(outputs, references):
    expected = CHRF(word_order=2)._extract_corpus_statistics(outputs, [references])
    assert compute_chrf_statistics(outputs, references).tolist() == expected


@given(st.lists(st.tuples(TEXTS, TEXTS), min_size=1, max_size=4))
def test_scores_and_signatures_match_sacrebleu(pairs):
    outputs, references = map(list, zip(*pairs, strict=True))
    assert_statistics_match_sacrebleu(outputs, references)
    statistics = compute_chrf_statistics(outputs, references)
    for name, order in WORD_ORDERS.items():
        metric = CHRF(word_order=order)
        corpus_score = metric.corpus_score(outputs, [references]).score
        assert compute_chrf_score(statistics.sum(0), name) == pytest.approx(corpus_score)
        sentence_score = metric.sentence_score(outputs[0], references[:1]).score
        assert compute_chrf_score(statistics, name)[0] == pytest.approx(sentence_score)
        assert get_chrf_signatures()[name] == str(metric.get_signature())


def test_punctuation_is_tokenized_as_in_sacrebleu():
    marks = f"{string.punctuation}«…。"
    outputs = [f"{mark} {mark}a b{mark} {mark}c{mark} {mark}{mark} d{mark}e" for mark in marks]
    assert_statistics_match_sacrebleu(outputs, [f"{mark} a b {mark} {mark}c d e" for mark in marks])


def test_flores_statistics_match_sacrebleu(data):
    paths = (data / "flores200_dataset" / "devtest" / f"{lang}.devtest" for lang in ("spa_Latn", "cat_Latn"))
    assert_statistics_match_sacrebleu(*(path.read_text("utf-8").split("\n")[:250] for path in paths))


def test_length_mismatch_raises():
    with pytest.raises(ValueError, match="1 outputs for 3"):
        compute_chrf_statistics(["a"], ["a", "b", "c"])
