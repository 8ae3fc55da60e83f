"""The options under `train.fairseq.`."""

from dataclasses import replace

import pytest

from tests.train.helpers import SHORT_TRAINING
from toxsieve.errors import UserError
from toxsieve.train.checkpoints import load_fairseq_model
from toxsieve.train.fairseq_arguments import build_fairseq_arguments
from toxsieve.train.settings import TrainSettings, VocabSettings
from toxsieve.train.validation import validate_training_settings
from toxsieve.translate.fairseq_translator import FairseqTranslator
from toxsieve.translate.settings import DecodeSettings


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"clip_nrom": 1}, "Did you mean clip_norm"),
        ({"clip_norm": "much"}, "invalid float"),
        ({"optimizer": "adamant"}, "invalid choice"),
        ({"layernorm_embedding": 3}, "true or false"),
        ({"max-update": 5}, "Use model.updates="),
        ({"keep_last_epochs": 2}, "would have no effect"),
        ({"encoder_attention_heads": 3}, "divisible by num_heads"),
        ({"adam_betas": "(0.9,"}, "cannot train with train.fairseq.adam_betas"),
    ],
)
def test_an_invalid_option_is_rejected(options, message):
    with pytest.raises(UserError, match=message):
        validate_training_settings(SHORT_TRAINING, TrainSettings(fairseq=options), VocabSettings())


def test_other_fairseq_components_can_be_selected(demo, tmp_path, caplog):
    options = {"optimizer": "nag", "lr_scheduler": "cosine", "criterion": "cross_entropy"}
    options |= {"cross_self_attention": True}
    assert build_fairseq_arguments(SHORT_TRAINING, TrainSettings(fairseq=options)).optimizer == "nag"
    directory = demo.train_model(tmp_path, replace(SHORT_TRAINING, updates=8), fairseq=options)
    assert load_fairseq_model(directory).decoder.cross_self_attention
    assert len(FairseqTranslator(directory, DecodeSettings()).translate(demo.read_lines("test.src")[:2])) == 2
    assert "does not support this variant" in caplog.text
