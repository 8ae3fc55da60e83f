"""The error messages for a `pytorch_model.bin` that PyTorch rejects."""

import shutil

import pytest

from tests.pretrained.test_torch_checkpoints import run_advised_command, save_legacy
from tests.tiny_models import SENTENCES
from tests.translate.hf.helpers import create_translator
from toxsieve.errors import UserError

transformers = pytest.importorskip("transformers")
pytestmark = pytest.mark.filterwarnings("ignore:Recommended. pip install sacremoses")


@pytest.fixture
def model_directory(get_tiny_model, tmp_path):
    """A Marian model without its weights."""
    return shutil.copytree(
        get_tiny_model("marian"), tmp_path / "model", ignore=shutil.ignore_patterns("*.safetensors")
    )


def test_legacy_model_translates_after_suggested_conversion(get_tiny_model, model_directory, tmp_path):
    weights = transformers.AutoModelForSeq2SeqLM.from_pretrained(get_tiny_model("marian")).state_dict()
    save_legacy(weights, model_directory / "pytorch_model.bin")
    converted_directory = run_advised_command(lambda: create_translator(model_directory), tmp_path)
    assert create_translator(converted_directory).translate(SENTENCES) == create_translator(
        get_tiny_model("marian")
    ).translate(SENTENCES)


@pytest.mark.parametrize(
    ("content", "message"),
    [("version https://git-lfs.github.com/spec/v1\n", "is a Git LFS pointer"), ("<html>", "is damaged")],
)
def test_file_without_weights_is_not_reported_as_unsafe(model_directory, content, message):
    (model_directory / "pytorch_model.bin").write_text(content)
    with pytest.raises(UserError, match=message):
        create_translator(model_directory)
