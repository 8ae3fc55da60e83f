import importlib.util
import json
import os
import subprocess
import sys
from collections import defaultdict

import numpy as np
import pytest
import sentencepiece
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu.metrics import BLEU

from toxsieve.core.filesystem import read_utf8_lines, write_lines, write_text
from toxsieve.datasets.catalog import get_nllb_vocabulary_resource
from toxsieve.errors import UserError
from toxsieve.eval import bleu
from toxsieve.eval.bleu import compute_bleu_scores, compute_corpus_bleu, load_bleu_scorers, select_tokenizer

# These trigger each rule of the 13a tokenizer, on both sides of each kind of whitespace.
FRAGMENTS = [
    "a",
    "b",
    "é",
    "猫",
    "1",
    ".",
    ",",
    "-",
    "(",
    "'",
    "&amp;",
    "<skipped>",
    *" " * 5,
    "\xa0",
    "\t",
    "\n",
]
TEXTS = st.lists(st.sampled_from(FRAGMENTS), max_size=14).map("".join)


@pytest.fixture(autouse=True)
def hide_installed_models(tmp_path, monkeypatch):
    monkeypatch.setattr(bleu, "_SACREBLEU_MODEL_PATH", tmp_path / "models" / "flores200sacrebleuspm")


def assert_equal_to_sacrebleu(scorer, metric, outputs, reference_sets):
    expected = metric.corpus_score(outputs, reference_sets)
    statistics = scorer.compute_statistics(outputs, reference_sets)
    sums = statistics.sum(axis=0)
    assert sums.tolist() == [expected.sys_len, expected.ref_len, *expected.counts, *expected.totals]
    assert compute_corpus_bleu(statistics) == expected.score
    assert compute_bleu_scores(sums[None].astype(float))[0] == pytest.approx(expected.score)
    assert scorer.get_signature(len(reference_sets)) == str(metric.get_signature())
    return expected.score


@pytest.mark.parametrize("tokenizer", ["13a", "zh", "char"])
@given(
    rows=st.lists(st.tuples(TEXTS, TEXTS, TEXTS), min_size=1, max_size=3), reference_count=st.integers(1, 2)
)
def test_statistics_score_and_signature_equal_sacrebleu(tokenizer, rows, reference_count):
    outputs, *reference_sets = map(list, zip(*rows, strict=True))
    scorer = load_bleu_scorers("fra_Latn", tokenizer=tokenizer)["bleu"]
    assert_equal_to_sacrebleu(scorer, BLEU(tokenize=tokenizer), outputs, reference_sets[:reference_count])


@given(st.lists(TEXTS, min_size=1, max_size=20))
def test_tokenizing_by_word_equals_tokenizing_by_line(texts):
    metric = BLEU()
    scorer = load_bleu_scorers("fra_Latn")["bleu"]
    assert scorer._tokenize(texts) == [metric.tokenizer(text).split() for text in texts]


def test_real_system_output_equals_sacrebleu_with_one_reference_and_with_two(data):
    """t5-small translates Tatoeba sentences that have two human translations."""
    pytest.importorskip("transformers")
    from tests.chat_servers import download_model_or_skip
    from toxsieve.text.languages import Direction
    from toxsieve.translate.settings import SystemSettings
    from toxsieve.translate.systems import resolve_system

    translations = defaultdict(list)
    for line in read_utf8_lines(data / "tatoeba" / "fra.txt"):
        source, target, *_ = line.split("\t")
        translations[source].append(target)
    sources = [text for text, targets in translations.items() if len(targets) > 1 and len(text) > 40][::100][
        :24
    ]
    directory = download_model_or_skip("google-t5/t5-small")
    system = resolve_system(f"hf:{directory}", Direction("eng_Latn", "fra_Latn"), SystemSettings())
    outputs = system.create_translator().translate(sources)
    reference_sets = [[translations[source][index] for source in sources] for index in (0, 1)]
    scorer = load_bleu_scorers("fra_Latn")["bleu"]
    one, two = (assert_equal_to_sacrebleu(scorer, BLEU(), outputs, reference_sets[:n]) for n in (1, 2))
    assert 15 < one < two < 80


def test_chinese_is_tokenized_as_sacrebleu_does_for_that_language(data):
    paths = (data / "flores200_dataset" / "devtest" / f"zho_{script}.devtest" for script in ("Hant", "Hans"))
    outputs, references = (read_utf8_lines(path)[:150] for path in paths)
    scorer = load_bleu_scorers("zho_Hans")["bleu"]
    assert assert_equal_to_sacrebleu(scorer, BLEU(trg_lang="zh"), outputs, [references]) > 5


@pytest.mark.parametrize(
    ("lang", "expected"),
    [
        *(("fra_Latn", "13a"), ("arb_Arab", "13a"), ("klingon", "13a"), ("yue_Hant", "zh")),
        *(("jpn_Jpan", "ja-mecab"), ("kor_Hang", "ko-mecab"), ("tha_Thai", "char")),
    ],
)
def test_tokenizer_is_selected_by_script(lang, expected):
    assert select_tokenizer(lang) == expected


@pytest.mark.skipif(bool(importlib.util.find_spec("MeCab")), reason="MeCab is installed")
def test_missing_tokenizer_omits_bleu_and_names_its_package(tmp_path, capsys):
    bleu._load_word_scorer.cache_clear()
    assert load_bleu_scorers("jpn_Jpan", tmp_path) == {}
    assert "pip install 'sacrebleu[ja]'" in capsys.readouterr().err


def test_spbleu_equals_sacrebleu_with_the_same_model_file(tmp_path):
    """A small model replaces NLLB's, which cannot be downloaded here. sacrebleu reads SACREBLEU on import."""
    rng = np.random.default_rng(0)
    words = ["le", "chat", "mange", "une", "souris", "grise", "été,", "猫", "ﬁn."]
    outputs, references = ([" ".join(rng.choice(words, 9)) for _ in range(60)] for _ in range(2))
    assert "spbleu" not in load_bleu_scorers("fra_Latn", tmp_path)
    bleu._SACREBLEU_MODEL_PATH.parent.mkdir()
    with bleu._SACREBLEU_MODEL_PATH.open("wb") as stream:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(references),
            model_writer=stream,
            vocab_size=40,
            model_type="bpe",
            minloglevel=2,
        )
    outputs[0] += " unknown ☃"
    write_lines(tmp_path / "hyp", outputs)
    write_lines(tmp_path / "ref", references)
    command = [sys.executable, "-m", "sacrebleu", "ref", "-i", "hyp", "-tok", "flores200", "-w", "10"]
    environment = os.environ | {"SACREBLEU": str(tmp_path)}
    expected = json.loads(subprocess.check_output(command, cwd=tmp_path, env=environment))

    def assert_spbleu_is_expected():
        scorer = load_bleu_scorers("fra_Latn", tmp_path)["spbleu"]
        score = compute_corpus_bleu(scorer.compute_statistics(outputs, [references]))
        assert (score, scorer.get_signature(1)) == (pytest.approx(expected["score"]), expected["signature"])

    assert_spbleu_is_expected()
    (path := get_nllb_vocabulary_resource(tmp_path).path).parent.mkdir()
    bleu._SACREBLEU_MODEL_PATH.rename(path)
    assert_spbleu_is_expected()


def test_corrupt_spbleu_model_is_reported(tmp_path):
    write_text(get_nllb_vocabulary_resource(tmp_path).path, "<html>")
    with pytest.raises(UserError, match="is not a SentencePiece model"):
        load_bleu_scorers("fra_Latn", tmp_path)
