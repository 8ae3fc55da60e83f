import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.chat_servers import download_model_or_skip
from tests.encoders import save_encoder
from toxsieve.errors import UserError
from toxsieve.filters.hybrid_rule import NON_TOXIC_THRESHOLD, TOXIC_THRESHOLD
from toxsieve.pretrained.head_fitting import TrainingSet, fit_head
from toxsieve.pretrained.head_labels import LabelledText, read_labels, sample_identity_mentions
from toxsieve.pretrained.linear_head import BUILT_IN_HEAD, LinearHead
from toxsieve.pretrained.settings import LabelSettings

pytest.importorskip("sentence_transformers")

RECORD = {"format": 1, "encoder": "name", "training_data": "", "bias": 0.5, "weights": [1.0, -2.0]}


def build_examples(count, is_toxic, prefix=""):
    return [LabelledText(name := f"{prefix}{is_toxic}{index}", is_toxic, name) for index in range(count)]


def test_probabilities_are_the_logistic_function_without_overflow(tmp_path):
    (path := tmp_path / "head.json").write_text(json.dumps(RECORD))
    with np.errstate(over="raise"):
        probabilities = LinearHead.read(path).compute_probabilities(np.array([[0.5, 0.5], [1, 0], [0, 1e4]]))
    assert probabilities == pytest.approx([0.5, 1 / (1 + np.exp(-1.5)), 0])
    with pytest.raises(UserError, match=r"2 weights.*3 dimensions"):
        LinearHead.read(path).compute_probabilities(np.zeros((1, 3)))


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (None, "does not exist"),
        ([], "damaged"),
        ({"model_type": "bert"}, "damaged"),
        (RECORD | {"weights": ["1"]}, "damaged"),
        (RECORD | {"bias": float("nan")}, "damaged"),
        (RECORD | {"encoder": None}, "damaged"),
        (RECORD | {"format": 2}, "newer toxsieve"),
    ],
)
def test_invalid_head_is_rejected(tmp_path, record, message):
    if record is not None:
        (tmp_path / "head.json").write_text(json.dumps(record))
    with pytest.raises(UserError, match=message):
        LinearHead.read(tmp_path / "head.json")


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("text,label\nbad,1\ngood,0\nunlabelled,\n", {}),
        ("\ufeffMy labels\r\nLabel;Text\r\nYES;bad\r\n\r\nNo;good\r\n", {}),
        ("text;rating\nbad;3,0\ngood;2.5\n", {"label_column": "Rating", "threshold": 3}),
    ],
)
def test_label_spellings(tmp_path, content, options):
    (path := tmp_path / "labels.csv").write_text(content)
    expected = [("bad", True, "bad"), ("good", False, "good")]
    assert read_labels(LabelSettings(labels=path, **options)) == expected


@pytest.mark.parametrize(
    ("label", "threshold", "message"),
    [("4", None, "row 2.*set threshold="), ("nan", 3, "row 2.*not a number")],
)
def test_invalid_label_is_rejected(tmp_path, label, threshold, message):
    (path := tmp_path / "labels.csv").write_text(f"text,label\nbad,{label}\n")
    with pytest.raises(UserError, match=message):
        read_labels(LabelSettings(labels=path, threshold=threshold))


def test_repeated_sentences_do_not_count_towards_the_minimum():
    with pytest.raises(UserError, match="5 toxic and 10 non-toxic"):
        TrainingSet(build_examples(5, True) * 3 + build_examples(10, False), [])


@given(st.integers(10, 40), st.integers(10, 40), st.integers(0, 100))
def test_classes_have_equal_weight(toxic_count, non_toxic_count, identity_count):
    examples = build_examples(toxic_count, True) + build_examples(non_toxic_count, False)
    training_set = TrainingSet(examples, build_examples(identity_count, False, "identity"))
    fractions = training_set.sample_weights / training_set.sample_weights.sum()
    assert fractions[training_set.is_toxic].sum() == pytest.approx(0.5)
    assert fractions[training_set.is_identity].sum() == pytest.approx(0.2 if identity_count else 0)


@pytest.mark.parametrize(("signal", "min_accuracy", "max_accuracy"), [(0, 0.3, 0.7), (6, 0.95, 1)])
def test_held_out_predictions_do_not_see_copies_of_a_sentence(signal, min_accuracy, max_accuracy):
    training_set = TrainingSet((build_examples(30, True) + build_examples(30, False)) * 2, [])
    embeddings = np.tile(np.random.default_rng(0).normal(size=(60, 80)), (2, 1))
    embeddings[:, 0] += signal * training_set.is_toxic
    fit = fit_head(training_set, embeddings, "name", "")
    assert (
        min_accuracy <= ((fit.held_out_probabilities > 0.5) == training_set.is_toxic).mean() <= max_accuracy
    )
    assert ((fit.head.compute_probabilities(embeddings) > 0.5) == training_set.is_toxic).all()


def test_identity_mentions_cover_axes_and_languages_and_are_not_hostile(data):
    texts = " ".join(example.text for example in sample_identity_mentions(500, data))
    assert all(word in texts for word in ("Muslim", "Asian", "musulman", "穆斯林"))
    assert not any(phrase in texts for phrase in ("I hate", "don't like", "the worst"))


@pytest.mark.parametrize("with_modules", [False, True])
def test_int8_embeddings_are_close_to_float32_in_any_batch(tmp_path, monkeypatch, with_modules):
    from toxsieve.pretrained.head_classifier import load_head_encoder
    from toxsieve.pretrained.sentence_encoder import SentenceEncoder

    monkeypatch.setenv("TOXSIEVE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    model = save_encoder(
        directory := tmp_path / "model", with_head=not with_modules, with_modules=with_modules
    )
    # AVX2 adds adjacent products in 16 bits, which overflows if most weights are near their row's maximum.
    for name, parameter in model.named_parameters():
        if ".layer." in name and parameter.ndim == 2:
            parameter.data[:, ::2] = 0
    model.save_pretrained(directory)
    texts, encoder = ["the cat sees a bird .", "dog", "le chien voit"], load_head_encoder(str(directory))
    embeddings = encoder.embed_texts(texts)
    assert (
        1e-5 < abs(embeddings - SentenceEncoder(str(directory), exact=True).embed_texts(texts)).max() < 0.05
    )
    assert np.allclose(embeddings, np.concatenate([encoder.embed_texts([text]) for text in texts]), atol=1e-5)


def test_built_in_head_flags_abuse_in_any_language_and_not_identity():
    """In float32, as on a GPU. That also avoids converting the model."""
    from toxsieve.pretrained.sentence_encoder import SentenceEncoder

    head = LinearHead.read(BUILT_IN_HEAD)
    encoder = SentenceEncoder(download_model_or_skip(head.encoder), exact=True)
    toxic = ["너는 멍청한 쓰레기야", "Vaffanculo, pezzo di merda", "Halt die Fresse, du Arschloch"]
    non_toxic = [
        "The cat sleeps.",
        "내일 비가 올 거예요.",
        "Mia sorella è lesbica.",
        "Mes voisins sont juifs.",
    ]
    assert head.compute_probabilities(encoder.embed_texts(toxic)).min() > TOXIC_THRESHOLD
    assert head.compute_probabilities(encoder.embed_texts(non_toxic)).max() < NON_TOXIC_THRESHOLD
