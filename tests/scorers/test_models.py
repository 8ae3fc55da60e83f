import numpy as np
import pytest

from tests.encoders import save_encoder
from tests.scorers.helpers import save_classifier
from toxsieve.core.dry_run import enter_dry_run, list_pending_downloads
from toxsieve.core.job_context import GPU_VARIABLE
from toxsieve.errors import UserError
from toxsieve.launch.graph import KeyReferences, KeySerializer
from toxsieve.scorers.base import Segment
from toxsieve.scorers.resolution import resolve_scorer
from toxsieve.scorers.settings import ScorerSettings

transformers = pytest.importorskip("transformers")

TEXTS = ["the cat sees a bird .", "dog", "", "le chien voit un chat"]
SEGMENTS = [Segment(text, "eng_Latn") for text in TEXTS]


def resolve_settings(**values):
    return resolve_scorer("a", ScorerSettings(**values))


@pytest.mark.parametrize(
    ("labels", "problem_type", "label", "expected_label"),
    [
        (("neutral", "Toxic", "other"), None, None, "Toxic"),
        (("toxic", "insult"), "multi_label_classification", "INSULT", "insult"),
        (("LABEL_0", "LABEL_1"), None, None, "LABEL_1"),
        (("rude",), None, None, "rude"),
        (("rating",), "regression", None, "rating"),
    ],
)
def test_batched_values_equal_the_transformers_pipeline(
    tmp_path, labels, problem_type, label, expected_label
):
    directory = str(save_classifier(tmp_path, labels, problem_type))
    pipeline = transformers.pipeline("text-classification", directory, top_k=None, device="cpu")
    expected = [
        item["score"] for items in pipeline(TEXTS) for item in items if item["label"] == expected_label
    ]
    values = resolve_settings(classifier=directory, label=label).score_segments(SEGMENTS)
    assert np.ptp(expected) > 0.01
    np.testing.assert_allclose(values, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("label", "message"), [(None, "Set scorers.a.label.*good, bad"), ("baad", "Did you mean bad")]
)
def test_unknown_or_ambiguous_label_is_rejected(tmp_path, label, message):
    with pytest.raises(UserError, match=message):
        resolve_settings(classifier=str(save_classifier(tmp_path, ("good", "bad"))), label=label)


def test_encoder_is_rejected_as_a_classifier(tmp_path):
    save_encoder(tmp_path, with_head=False)
    with pytest.raises(UserError, match=r"is a BertModel.*scorers\.a\.encoder"):
        resolve_settings(classifier=str(tmp_path))


def test_similarity_equals_sentence_transformers_and_its_key_has_the_pooling(tmp_path):
    from sentence_transformers import SentenceTransformer

    def serialize_scorer():
        return KeySerializer().serialize_value(resolve_settings(encoder=str(tmp_path)), KeyReferences())

    save_encoder(tmp_path, with_head=False, with_modules=True)
    model = SentenceTransformer(str(tmp_path), device="cpu", local_files_only=True)
    embeddings = model.encode(TEXTS, normalize_embeddings=True)
    segments = [Segment(text, "fra_Latn", TEXTS[0], "eng_Latn") for text in TEXTS]
    values = resolve_settings(encoder=str(tmp_path)).score_segments(segments)
    np.testing.assert_allclose(values, embeddings @ embeddings[0], atol=1e-5)
    key = serialize_scorer()
    (tmp_path / "1_Pooling/config.json").write_text('{"embedding_dimension": 16, "pooling_mode": "max"}')
    assert serialize_scorer() != key


def test_job_with_a_requested_gpu_fails_without_one(tmp_path, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setenv(GPU_VARIABLE, "launcher.translate.gpus=1")
    with pytest.raises(UserError, match="can use no GPU"):
        resolve_settings(classifier=str(save_classifier(tmp_path))).score_segments(SEGMENTS)


def test_dry_run_records_the_download():
    with enter_dry_run():
        resolve_settings(classifier="maker/model")
        assert [str(download.path) for download in list_pending_downloads()] == ["hf:maker/model"]
