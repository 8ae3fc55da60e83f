"""The GPU's memory size is mocked here. tests/train/test_gpu_training.py exhausts a real GPU's."""

from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toxsieve.translate.batching import Batcher, DecoderShape
from toxsieve.translate.engines import DeviceConfig
from toxsieve.translate.settings import DecodeSettings

PAPER_SHAPE = DecoderShape(6, 512, 4096, 32_000)


def create_batcher(device="cuda", gigabytes=80, shape=PAPER_SHAPE, **settings):
    decode, device_config = DecodeSettings(**settings), DeviceConfig(device, "float16")
    with mock.patch("toxsieve.translate.batching.get_gpu_memory", return_value=gigabytes * 10**9):
        return Batcher(decode, device_config, lambda n: 2 * n + 10, lambda: shape, allow_padding=True)


def get_first_batch_size(**options):
    generate = mock.Mock(side_effect=lambda batches: [row for batch in batches for row in batch.sources])
    create_batcher(**options).decode_in_batches([[4] * 15] * 10_000, generate)
    return len(generate.call_args.args[0][0].sources)


def test_batch_size_depends_on_memory_model_and_settings():
    size = get_first_batch_size()
    assert size >= 5000
    assert get_first_batch_size(gigabytes=8) == size // 10
    assert get_first_batch_size(beam=8) < 0.6 * size
    assert get_first_batch_size(shape=PAPER_SHAPE._replace(vocabulary_size=256_000)) < size / 2
    assert get_first_batch_size(batch_tokens=160) == 10
    assert get_first_batch_size(device="cpu") == 128


@given(lengths=st.lists(st.integers(1, 30), max_size=40), capacity=st.integers(1, 10))
def test_out_of_memory_shrinks_batches_and_preserves_order(lengths, capacity):
    def echo_sources(batches):
        if any(len(batch.sources) > capacity for batch in batches):
            raise RuntimeError("CUDA failed with error out of memory")
        return [source for batch in batches for source in batch.sources]

    sources = [[index] * length for index, length in enumerate(lengths)]
    assert create_batcher().decode_in_batches(sources, echo_sources) == sources


@pytest.mark.parametrize("message", ["CUDA out of memory", "an illegal memory access"])
def test_persistent_error_is_raised(message):
    with pytest.raises(RuntimeError, match=message):
        create_batcher().decode_in_batches([[4]] * 9, mock.Mock(side_effect=RuntimeError(message)))
