import pytest

from tests.train.helpers import TINY_MODEL
from toxsieve.train.cost import count_flops, estimate_hours, format_training_cost
from toxsieve.train.loop import TrainingLoop
from toxsieve.train.settings import ModelSettings, TrainSettings, VocabSettings
from toxsieve.train.tokenizer import SENTENCEPIECE_FILENAME, SentencePieceModel


def test_flops_are_six_per_weight_of_the_real_model(demo):
    trainer = TrainingLoop(demo.data, TINY_MODEL, TrainSettings(), seed=1).trainer
    weight_count = sum(weight.numel() for weight in trainer.model.parameters() if weight.dim() == 2)
    assert count_flops(TINY_MODEL, len(trainer.task.target_dictionary), 1, 1) == 6 * weight_count


def test_eight_gpus_take_fewer_hours_and_more_gpu_hours():
    one_gpu_hours, eight_gpu_hours = (
        estimate_hours(ModelSettings(), 32_000, gpu_count) for gpu_count in (1, 8)
    )
    assert one_gpu_hours / 8 < eight_gpu_hours < one_gpu_hours


def test_the_table_uses_the_vocabulary_size_and_the_model_count(demo):
    model_path = demo.data / SENTENCEPIECE_FILENAME
    summary, _, *rows = format_training_cost(
        ModelSettings(), VocabSettings(model=model_path), 10, 8
    ).splitlines()
    for row, expected_gpu_count in zip(rows, (1, 8), strict=True):
        size, gpu_count, hours, total = (float(cell.replace(",", "")) for cell in row.split())
        assert (size, gpu_count) == (len(SentencePieceModel(model_path)), expected_gpu_count)
        assert total == pytest.approx(10 * gpu_count * hours, rel=0.1)
    assert f"an estimated {total:,.1f} for training" in summary
    assert "not estimated" in format_training_cost(TINY_MODEL, VocabSettings(), 10, 1)
