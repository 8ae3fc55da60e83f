from itertools import product

import pytest

from tests.encoders import save_encoder
from toxsieve.commands import fit
from toxsieve.errors import UserError

pytest.importorskip("sentence_transformers")


@pytest.fixture
def settings(tmp_path, monkeypatch):
    """Labels in which the sentences that begin with "dog" are toxic."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TOXSIEVE_CACHE", str(tmp_path / "cache"))
    save_encoder(tmp_path / "encoder")
    words = product(["dog", "cat"], ["the", "a", "le", "un", "sees", "voit"], ["bird", "oiseau", "chat", "."])
    rows = [f"{' '.join(sentence)},{sentence[0] == 'dog'}" for sentence in words]
    (labels := tmp_path / "labels.csv").write_text("\n".join(["text,label", *rows]))
    return fit.Settings(labels=labels, out=tmp_path / "head.json", encoder="encoder", identity_sentences=0)


def test_fitted_head_classifies_from_any_working_directory(settings, monkeypatch, capsys):
    from toxsieve.pretrained.head_classifier import HeadClassifier

    settings.out.write_text('{"format": 1, "encoder": "", "training_data": "", "bias": 0, "weights": []}')
    fit.run(settings)
    assert "non-toxic           24" in capsys.readouterr().out
    monkeypatch.chdir("encoder")
    toxic, non_toxic, *no_letters = HeadClassifier(settings.out).score_texts(
        ["dog a .", "cat a .", "", "12."]
    )
    assert toxic > 0.5 > non_toxic > 0
    assert no_letters == [0, 0]


@pytest.mark.parametrize(
    ("name", "message"), [("labels.csv", "ends in .json"), ("encoder/config.json", "exists")]
)
def test_other_files_are_not_overwritten(settings, tmp_path, name, message):
    settings.out = tmp_path / name
    content = settings.out.read_bytes()
    with pytest.raises(UserError, match=message):
        fit.run(settings)
    assert settings.out.read_bytes() == content
