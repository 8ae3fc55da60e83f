import json

import numpy as np
import pytest

from tests.encoders import save_encoder
from toxsieve.errors import UserError

sentence_transformers = pytest.importorskip("sentence_transformers")

TEXTS = ["the cat sees a bird .", "dog", "le chien voit un chat", "dog"]


def load_encoder(directory):
    from toxsieve.pretrained.sentence_encoder import SentenceEncoder

    return SentenceEncoder(str(directory), exact=True)


@pytest.mark.parametrize("with_modules", [False, True])
def test_batched_embeddings_equal_the_model_output_for_single_texts(tmp_path, with_modules):
    from transformers import AutoTokenizer

    model = save_encoder(tmp_path, with_head=False, with_modules=with_modules)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path)
    outputs = [model(**tokenizer(text, return_tensors="pt")) for text in TEXTS]
    pooled = [
        output.pooler_output if with_modules else output.last_hidden_state.mean(1) for output in outputs
    ]
    expected = [(vector / vector.norm())[0].detach().numpy() for vector in pooled]
    assert np.allclose(load_encoder(tmp_path).embed_texts(TEXTS), expected, atol=1e-5)


@pytest.mark.parametrize("mode", ["max", "lasttoken"])
def test_other_pooling_modes_equal_sentence_transformers(tmp_path, mode):
    save_encoder(tmp_path, with_head=False, with_modules=True)
    (tmp_path / "1_Pooling/config.json").write_text(
        json.dumps({"embedding_dimension": 16, "pooling_mode": mode})
    )
    reference = sentence_transformers.SentenceTransformer(str(tmp_path), device="cpu", local_files_only=True)
    expected = reference.encode(TEXTS, normalize_embeddings=True)
    assert np.allclose(load_encoder(tmp_path).embed_texts(TEXTS), expected, atol=1e-5)


def test_text_longer_than_the_model_limit_is_truncated(tmp_path):
    save_encoder(tmp_path)
    similarities = load_encoder(tmp_path).compute_similarities(["cat " * 500], ["cat " * 400 + "dog"])
    assert similarities == pytest.approx([1])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "1_Pooling/config.json",
            {"embedding_dimension": 16, "pooling_mode": "median"},
            "cannot be used.*median",
        ),
        ("modules.json", [{"path": "", "type": "custom.Module"}], "unsupported .* module: Module"),
        ("config.json", {}, "not a Hugging Face model"),
    ],
)
def test_unsupported_model_files_are_rejected(tmp_path, name, content, message):
    save_encoder(tmp_path, with_head=False, with_modules=True)
    (tmp_path / name).write_text(json.dumps(content))
    with pytest.raises(UserError, match=message):
        load_encoder(tmp_path)


def test_missing_encoder_weights_are_rejected(tmp_path):
    model = save_encoder(tmp_path, with_head=False, with_modules=True)
    weights = {name: value for name, value in model.state_dict().items() if "query" not in name}
    model.save_pretrained(tmp_path, state_dict=weights)
    with pytest.raises(UserError, match=r"lack .*query"):
        load_encoder(tmp_path)


def test_directory_without_a_model_is_rejected(tmp_path):
    with pytest.raises(UserError, match="not a Hugging Face model"):
        load_encoder(tmp_path)
