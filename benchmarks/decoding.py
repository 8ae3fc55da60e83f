"""Decoding speed of one model with toxsieve's engines, and with fairseq's generator and CTranslate2 directly.

    TOXSIEVE_DATA=... python benchmarks/decoding.py [--model DIRECTORY] [--json]

Without `--model`, it first trains a model on Tatoeba, which takes a GPU at the paper's size. The model must
translate from English. docs/measurements.md describes the method.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import ctranslate2
import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from benchmarks.training_data import (
    PRESETS,
    load_model_preset,
    prepare_corpus,
    read_french_pairs,
    read_news_pairs,
    run_stage,
)
from benchmarks.training_sides import HAS_GPU, format_hardware, read_clock
from toxsieve import holistic_bias
from toxsieve.core.batching import batch_by_length
from toxsieve.core.filesystem import write_lines
from toxsieve.datasets.splits import SelectionMask
from toxsieve.train.beam_search import FairseqBeamSearch
from toxsieve.train.checkpoints import load_fairseq_model
from toxsieve.train.model_directory import CTRANSLATE2_SUBDIRECTORY
from toxsieve.train.settings import TrainSettings
from toxsieve.train.stages import train_model
from toxsieve.train.tokenizer import EOS, PAD, Tokenizer
from toxsieve.translate.engines import load_ctranslate2_model
from toxsieve.translate.fairseq_translator import FairseqTranslator
from toxsieve.translate.settings import CPU_BATCH_TOKENS, DecodeSettings

type TokenIds = list[list[int]]
type Decoder = Callable[[TokenIds], TokenIds]

BATCH_TOKENS = (8192, 32768) if HAS_GPU else (512, 2048)
DEFAULT_NAME, UNPADDED_NAME = "toxsieve", f"fairseq, {CPU_BATCH_TOKENS} tokens of one length"


def train_benchmark_model(directory: Path, options: argparse.Namespace) -> Path:
    """Return a model that is trained just long enough for its outputs to have realistic lengths."""
    pairs, preset = read_french_pairs()[: options.pairs], load_model_preset(options.preset)
    data = prepare_corpus(directory, pairs, options.vocabulary_size)
    SelectionMask.write(directory, np.ones(len(pairs), bool))
    schedule = {"updates": options.updates, "warmup": options.updates // 5, "schedule": "linear"}
    model = replace(preset, update_tokens=min(preset.update_tokens, 32768), **schedule)
    train, start = TrainSettings(compile=True, validations=1), time.perf_counter()
    arguments = {"data": data, "selection": directory, "model": model, "train": train, "work": directory}
    model_directory = run_stage(directory / "model", train_model, seed=1, **arguments)
    print(f"Trained for {options.updates} updates in {time.perf_counter() - start:.0f} s.", flush=True)
    torch.cuda.empty_cache()
    return model_directory


def decode_with_fairseq(
    translator: FairseqTranslator,
    searcher: FairseqBeamSearch,
    batch_tokens: int,
    allow_padding: bool,
    sources: TokenIds,
) -> TokenIds:
    """Call fairseq's generator directly, with the maximum output lengths of `translator`."""
    outputs, lengths = {}, [len(source) + 1 for source in sources]
    for indices in batch_by_length(lengths, batch_tokens, allow_padding=allow_padding):
        padded = pad_sequence([torch.tensor([*sources[index], EOS]) for index in indices], True, PAD)
        padded = padded.to(searcher.device)
        searcher.generator.max_len_b = translator.batcher.get_max_output_length(len(sources[indices[-1]]))
        with torch.inference_mode():
            inputs = {"src_tokens": padded, "src_lengths": (padded != PAD).sum(1)}
            results = searcher.generator.generate([], {"net_input": inputs})
        outputs |= {i: best["tokens"][:-1].tolist() for i, (best, *_) in zip(indices, results, strict=True)}
    return [outputs[index] for index in range(len(sources))]


def decode_with_ctranslate2(
    translator: FairseqTranslator, model: ctranslate2.Translator, batch_tokens: int, sources: TokenIds
) -> TokenIds:
    """Call CTranslate2 directly, with the vocabulary and search parameters of `translator`."""
    futures, tokenizer, search = {}, translator.tokenizer, translator.decode_settings.search
    for indices in batch_by_length([len(source) + 1 for source in sources], batch_tokens):
        results = model.translate_batch(
            [[tokenizer.source.symbols[token_id] for token_id in sources[index]] for index in indices],
            beam_size=search.beam,
            length_penalty=search.length_penalty,
            max_decoding_length=translator.batcher.get_max_output_length(len(sources[indices[-1]])),
            asynchronous=True,
        )
        futures |= dict(zip(indices, results, strict=True))
    hypotheses = (futures[index].result().hypotheses[0] for index in range(len(sources)))
    return [[tokenizer.target.symbol_ids.get(piece, PAD) for piece in pieces] for pieces in hypotheses]


def load_decoders(model_directory: Path) -> dict[str, Decoder]:
    translator = FairseqTranslator(model_directory, DecodeSettings())
    decoders: dict[str, Decoder] = {DEFAULT_NAME: translator.translate_ids}
    if not HAS_GPU:
        torch_translator = FairseqTranslator(model_directory, DecodeSettings(engine="torch"))
        decoders["toxsieve, engine=torch"] = torch_translator.translate_ids
    config, search = translator.device_config, translator.decode_settings.search
    model = load_fairseq_model(model_directory).to(config.device, getattr(torch, config.precision))
    decode = partial(
        decode_with_fairseq, translator, FairseqBeamSearch(model, search.beam, search.length_penalty)
    )
    decoders[UNPADDED_NAME] = partial(decode, CPU_BATCH_TOKENS, False)
    decoders |= {f"fairseq, {tokens} tokens": partial(decode, tokens, True) for tokens in BATCH_TOKENS}
    try:
        model = load_ctranslate2_model(model_directory / CTRANSLATE2_SUBDIRECTORY, config)
        decode = partial(decode_with_ctranslate2, translator, model)
        decode(1, [[4]])  # cuBLAS is loaded on first use
    except RuntimeError as error:
        print(f"Skipping CTranslate2: {error}")
        return decoders
    batch_sizes = sorted({CPU_BATCH_TOKENS, *BATCH_TOKENS})
    return decoders | {f"CTranslate2, {tokens} tokens": partial(decode, tokens) for tokens in batch_sizes}


def compare_decoders(decoders: dict[str, Decoder], sources: TokenIds) -> dict[str, float]:
    """Print each decoder's speed, and return toxsieve's speedup over the fastest setting of each peer."""
    speeds, outputs = {}, {}
    for name, decode in decoders.items():
        decode(sorted(sources, key=len)[:8])  # warm-up
        start = read_clock()
        try:
            outputs[name] = decode(sources)
            speeds[name] = len(sources) / (read_clock() - start)
        except RuntimeError as error:
            if "out of memory" not in str(error):
                raise
            print(f"{name:<40}out of memory")
        torch.cuda.empty_cache()
    for name, speed in speeds.items():
        agreement = np.mean([a == b for a, b in zip(outputs[name], outputs[UNPADDED_NAME], strict=True)])
        details = f"{np.mean([*map(len, outputs[name])]):.1f} tokens each, {agreement:.1%} equal"
        print(f"{name:<40}{speed:>9,.0f} sentences/s, {details}", flush=True)
    prefixes = {
        "unpadded_fairseq": UNPADDED_NAME,
        "best_fairseq": "fairseq",
        "best_ctranslate2": "CTranslate2",
    }
    peers = {key: [speeds[n] for n in speeds if n.startswith(prefix)] for key, prefix in prefixes.items()}
    return {key: round(speeds[DEFAULT_NAME] / max(values), 2) for key, values in peers.items() if values}


def time_command(model_directory: Path, sentences: list[str], directory: Path) -> float:
    """Return the duration of `toxsieve translate` in seconds, including start-up and writing the output."""
    write_lines(directory / "source.txt", sentences)
    command = [sys.executable, "-m", "toxsieve", "translate", f"system={model_directory}", "direction=en-fr"]
    start = time.perf_counter()
    subprocess.run([*command, f"src={directory}/source.txt", f"out={directory}/output.txt"], check=True)
    return round(time.perf_counter() - start, 1)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", type=Path, help="a model directory")
    parser.add_argument("--sentences", type=int, default=5000 if HAS_GPU else 1000, help="of HolisticBias")
    parser.add_argument("--json", action="store_true", help="print the ratios as one line of JSON")
    training = parser.add_argument_group("training, without --model")
    training.add_argument("--preset", choices=PRESETS, default="paper" if HAS_GPU else None)
    training.add_argument("--updates", type=int, default=1200)
    training.add_argument("--pairs", type=int, help="use only this many pairs of the corpus")
    training.add_argument("--vocabulary-size", type=int, default=32_000)
    options = parser.parse_args(arguments)
    if not (options.model or options.preset):
        parser.error("without a GPU, --model or --preset is required")
    print(format_hardware())
    probe, news = list(holistic_bias()["text"]), [source for source, _ in read_news_pairs()]
    metrics: dict[str, object] = {}
    with tempfile.TemporaryDirectory() as directory:
        model_directory = options.model or train_benchmark_model(Path(directory), options)
        if HAS_GPU:
            metrics["holistic_bias_seconds"] = time_command(model_directory, probe, Path(directory))
        decoders, vocabulary = load_decoders(model_directory), Tokenizer(model_directory).source
        for name, lines, count in (
            ("probe", probe, options.sentences),
            ("news", news, options.sentences // 5),
        ):
            sources = vocabulary.encode(random.Random(0).sample(lines, count))
            sources = [source for source in sources if 0 < len(source) <= 128]
            print(f"{name}: {len(sources):,} sentences of {np.mean([*map(len, sources)]):.1f} tokens")
            metrics[name] = compare_decoders(decoders, sources)
    print(json.dumps(metrics, indent=None if options.json else 2))


if __name__ == "__main__":
    main()
