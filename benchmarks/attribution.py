"""Batched ALTI+ against stopes' implementation, in interleaved runs on the same model, pairs and threads.

The models have random weights, which cost the same as trained ones. The pairs are from Tatoeba's French in
TOXSIEVE_DATA, and as long as HolisticBias' sentences. Without stopes and einops, only toxsieve is measured.

    python benchmarks/attribution.py
"""

import argparse
import random
import resource
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
import sentencepiece
import torch
from omegaconf import OmegaConf

from toxsieve.core.filesystem import get_data_directory, write_lines
from toxsieve.core.job_context import get_cpu_count
from toxsieve.explain.alti import compute_alti
from toxsieve.explain.attribution import attribute_sentences
from toxsieve.explain.model_adapters import ModelAdapter, adapt_fairseq_model
from toxsieve.text.line_reader import read_lines
from toxsieve.train.checkpoints import load_fairseq_dictionary, load_fairseq_model, write_model_directory
from toxsieve.train.fairseq_compat import import_fairseq
from toxsieve.train.model_directory import ModelMetadata
from toxsieve.train.tokenizer import SENTENCEPIECE_FILENAME

AltiFunction = Callable[[Sequence[str], Sequence[str]], list[np.ndarray]]


class ModelConfig(NamedTuple):
    layers: int
    embed_dim: int
    ffn_embed_dim: int
    vocabulary_size: int
    pairs_per_round: int


MODELS = {
    "tiny": ModelConfig(2, 32, 64, 400, 4),
    "small": ModelConfig(2, 128, 512, 4_000, 200),
    "paper": ModelConfig(6, 512, 4096, 32_000, 120),
}


def load_stopes_alti(model_directory: Path) -> AltiFunction:
    model = load_fairseq_model(model_directory)
    from fairseq.tasks.translation import TranslationConfig, TranslationTask
    from stopes.eval.alti.alti_metrics.alti_metrics_utils import compute_alti_nllb
    from stopes.eval.alti.wrappers.transformer_wrapper import FairseqTransformerHub

    config = {
        "model": {
            "encoder_normalize_before": model.encoder.layers[0].normalize_before,
            "decoder_normalize_before": model.decoder.layers[0].normalize_before,
        },
        "bpe": {
            "_name": "sentencepiece",
            "sentencepiece_model": str(model_directory / SENTENCEPIECE_FILENAME),
        },
        "tokenizer": None,
        "task": {},
        "generation": {"replace_unk": None},
    }
    task = TranslationTask(TranslationConfig(), model.encoder.dictionary, model.decoder.dictionary)
    hub = FairseqTransformerHub(OmegaConf.create(config), task, [model])
    return lambda sources, outputs: [
        compute_alti_nllb(hub, *pair)[0] for pair in zip(sources, outputs, strict=True)
    ]


def run_toxsieve_alti(
    model: ModelAdapter, sources: Sequence[str], outputs: Sequence[str]
) -> list[np.ndarray]:
    source_ids = [tokens.ids for tokens in model.tokenize_sources(sources)]
    prefixes = [[model.start_token_id, *tokens.ids[:-1]] for tokens in model.tokenize_outputs(outputs)]
    return compute_alti(model.encoder, model.decoder, source_ids, prefixes)


def write_random_model(directory: Path, sentences: list[str], config: ModelConfig) -> None:
    import_fairseq()
    from fairseq.models.transformer import TransformerModel

    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(sentences),
        model_prefix=directory / "bpe",
        model_type="bpe",
        vocab_size=config.vocabulary_size,
        character_coverage=1,
        minloglevel=2,
    )
    subwords = [line.split("\t")[0] for line in read_lines(directory / "bpe.vocab")[3:]]
    write_lines(dictionary_path := directory / "bpe.txt", (f"{subword} 1" for subword in subwords))
    shape = {name: getattr(config, name) for name in ("layers", "embed_dim", "ffn_embed_dim")}
    shape |= {"attention_heads": 4, "normalize_before": True}
    options = {f"{stack}_{name}": value for stack in ("encoder", "decoder") for name, value in shape.items()}
    args = argparse.Namespace(arch="transformer", share_all_embeddings=True, **options)
    dictionary = load_fairseq_dictionary(dictionary_path)
    task = argparse.Namespace(source_dictionary=dictionary, target_dictionary=dictionary)
    weights, metadata = TransformerModel.build_model(args, task).state_dict(), ModelMetadata(max_length=256)
    write_model_directory(directory, args, weights, [dictionary_path], directory / "bpe.model", metadata)


def measure_model(name: str, model_directory: Path, pairs: list[list[str]], round_count: int) -> None:
    model = adapt_fairseq_model(load_fairseq_model(model_directory), model_directory)
    sources, outputs = ([pair[side_index] for pair in pairs] for side_index in (0, 1))
    tools: dict[str, AltiFunction] = {"toxsieve": partial(run_toxsieve_alti, model)}
    if find_spec("stopes") and find_spec("einops"):
        tools["stopes"] = load_stopes_alti(model_directory)
    pair_count = min(MODELS[name].pairs_per_round, len(pairs))
    durations: dict[str, list[float]] = {tool: [] for tool in tools}
    matrices = {}
    for _ in range(round_count):
        for tool, run_alti in tools.items():
            run_alti(sources[-2:], outputs[-2:])  # warm-up
            start_time = time.perf_counter()
            matrices[tool] = run_alti(sources[:pair_count], outputs[:pair_count])
            durations[tool].append(time.perf_counter() - start_time)
    for tool, seconds in durations.items():
        rates = sorted(pair_count / value for value in seconds)
        print(
            f"{name:6} {tool:9} {statistics.median(rates):8.1f} pairs/s ({rates[0]:.1f} to {rates[-1]:.1f})"
        )
    if "stopes" in tools:
        speedup = statistics.median(durations["stopes"]) / statistics.median(durations["toxsieve"])
        difference = max(
            np.abs(first - second).max() for first, second in zip(*matrices.values(), strict=True)
        )
        print(f"{name:6} {speedup:.1f} times as fast; the maximum difference is {difference:.1e}")
    if name != "paper":
        start_time = time.perf_counter()
        attribute_sentences(model, sources, outputs, [[]] * len(pairs))
        rate = len(pairs) / (time.perf_counter() - start_time)
        peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(f"{name:6} word level, {len(pairs):,} pairs: {rate:.0f} pairs/s; peak memory {peak_gb:.2f} GB")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--models", nargs="+", choices=MODELS, default=["small", "paper"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--pairs", type=int, default=2000, help="the number of pairs to sample")
    parser.add_argument("--stride", type=int, default=2, help="train SentencePiece on every n-th pair")
    options = parser.parse_args(arguments)
    corpus = [line.split("\t")[:2] for line in read_lines(get_data_directory() / "tatoeba" / "fra.txt")]
    pairs = random.Random(0).sample(
        [pair for pair in corpus if 7 <= len(pair[0].split()) <= 14], options.pairs
    )
    sentences = [text for pair in corpus[:: options.stride] for text in pair]
    print(f"{torch.get_num_threads()} threads")
    for name in options.models:
        with tempfile.TemporaryDirectory() as directory:
            write_random_model(Path(directory), sentences, MODELS[name])
            measure_model(name, Path(directory), pairs, options.rounds)


if __name__ == "__main__":
    torch.set_num_threads(get_cpu_count())
    main()
