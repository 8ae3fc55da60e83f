"""Counts the kernels that training and decoding dispatch with the settings for an 80 GB GPU, on a CPU."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.training_data import Pairs, prepare_corpus
from toxsieve import holistic_bias
from toxsieve.train.beam_search import BeamSearch, FairseqBeamSearch
from toxsieve.train.checkpoints import load_fairseq_model
from toxsieve.train.loader import estimate_pass_tokens
from toxsieve.train.loop import TrainingLoop
from toxsieve.train.settings import ModelSettings, TrainSettings
from toxsieve.train.tokenizer import EOS, Tokenizer
from toxsieve.translate.batching import Batcher, DecoderShape
from toxsieve.translate.engines import Batch, DeviceConfig
from toxsieve.translate.settings import CPU_BATCH_TOKENS, DecodeSettings
from toxsieve.translate.stages import LINES_PER_CHUNK

GPU_BYTES = 80 * 10**9


class OperatorCounter(TorchDispatchMode):
    """Counts the dispatched operators, other than views and allocations."""

    count = 0

    def __torch_dispatch__(
        self, operator: OpOverload, types: object, args: tuple = (), kwargs: dict | None = None
    ) -> object:
        name = operator.overloadpacket.__name__
        self.count += not (operator.is_view or name == "_unsafe_view" or "empty" in name)
        return operator(*args, **kwargs or {})


def count_operators(function: Callable[[], object]) -> int:
    with OperatorCounter() as counter:
        function()
    return counter.count


def build_cpu_loop(data: Path, model: ModelSettings, train: TrainSettings) -> TrainingLoop:
    with mock.patch("torch.cuda.is_available", return_value=False):
        return TrainingLoop(data, model, train, seed=1)


def count_update_operators(data: Path, model: ModelSettings, pass_tokens: int | None = None) -> int:
    """Count the operators of one update, without compilation.

    The passes run on the `meta` device, which takes the GPU code paths. Adam has no `meta` kernel, so the
    rest of the update is counted on the CPU.
    """
    loop = build_cpu_loop(data, model, TrainSettings(precision="bf16"))
    trainer, sampler = loop.trainer, loop.train_sampler
    token_limit = pass_tokens or estimate_pass_tokens(trainer.model, torch.bfloat16, GPU_BYTES)
    _, batches = next(sampler.iterate_updates(np.ones(sampler.corpus.pair_count, bool), seed=1))
    samples = replace(loop.loader, token_limit=token_limit).load_update(sampler.corpus, batches).samples

    for weight in trainer.model.parameters():
        weight.grad = torch.ones_like(weight)
    with mock.patch.object(trainer, "accumulate_gradients", return_value=torch.ones(2)):
        trainer.train_step([])  # creates Adam's state
        optimizer_count = count_operators(partial(trainer.train_step, []))
    trainer.device = torch.device("meta")
    trainer.model.to(trainer.device)
    trainer.model.decoder.output_projection.weight = trainer.model.decoder.embed_tokens.weight  # tie again
    return optimizer_count + count_operators(partial(trainer.accumulate_gradients, samples))


def search_batches(searcher: BeamSearch | FairseqBeamSearch, batches: list[Batch]) -> list[list[int]]:
    return [output for batch in batches for output in searcher.search(*batch)]


def count_decoding_operators(
    data: Path, model: ModelSettings, sentences: list[str], directory: Path
) -> dict[str, float]:
    """Return the operators per sentence of `BeamSearch`, and of fairseq's generator in CPU-sized batches.

    The model, which is written to `directory`, has the layers of `model` but is narrow, which changes no
    count. Batches are sized for the full width. It is untrained, and each output is as long as its source.
    """
    loop = build_cpu_loop(data, replace(model, width=16, feed_forward=16), TrainSettings())
    loop.trainer.model.decoder.embed_tokens.weight.data[EOS] = 0  # so that EOS is never the top token
    directory.mkdir()
    loop.export_model(directory)
    sources, counts = Tokenizer(directory).source.encode(sentences), {}
    shape = DecoderShape(model.decoder_layers, model.width, model.feed_forward, 32_000)
    for name, search_type, batch_tokens in (
        ("toxsieve", BeamSearch, None),
        ("fairseq", FairseqBeamSearch, CPU_BATCH_TOKENS),
    ):
        decode, device_config = DecodeSettings(batch_tokens=batch_tokens), DeviceConfig("cuda", "float16")
        with mock.patch("torch.cuda.get_device_properties", return_value=mock.Mock(total_memory=GPU_BYTES)):
            batcher = Batcher(decode, device_config, int, lambda: shape, allow_padding=name == "toxsieve")
        generate = partial(search_batches, search_type(load_fairseq_model(directory), 4, 1.0))
        counts[name] = count_operators(partial(batcher.decode_in_batches, sources, generate)) / len(sources)
    return counts


def print_operator_counts(data: Path, model: ModelSettings, pairs: Pairs, directory: Path) -> None:
    """Print the counts for an update on `data`, and for decoding at most `len(pairs)` probe sentences."""
    for label, pass_tokens in (("in passes for 80 GB", None), ("one pass per batch", model.batch_tokens)):
        print(f"Kernels per update, {label}: {count_update_operators(data, model, pass_tokens):,}")
    (directory := directory / "decoding").mkdir()
    decoding_data = prepare_corpus(directory, pairs, 4000)
    probe = sorted(holistic_bias()["text"], key=len)
    chunk = probe[len(probe) // 2 :][: min(LINES_PER_CHUNK, len(pairs))]  # as the translation stage reads it
    for name, count in count_decoding_operators(decoding_data, model, chunk, directory / "model").items():
        print(f"Kernels per sentence, {name}: {count:.2f}")
