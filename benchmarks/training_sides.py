"""The trainers that the training benchmark compares. Each runs in its own process, to isolate its memory."""

import gc
import resource
import time
import warnings
from collections.abc import Callable
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from unittest import mock

import numpy as np
import torch

from toxsieve.core import process_tuning
from toxsieve.core.job_context import get_cpu_count
from toxsieve.train.dataset import TRAIN_SPLIT, BatchSampler, PackedCorpus
from toxsieve.train.fairseq_compat import remove_encoder_fast_path
from toxsieve.train.fused.operators import compute_linear
from toxsieve.train.loader import RankUpdate, UpdateLoader
from toxsieve.train.loop import TrainingLoop
from toxsieve.train.settings import ModelSettings, TrainSettings
from toxsieve.train.tokenizer import PAD

# isort: split
# Importing `loop` above makes fairseq importable.
from fairseq import options, tasks
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.trainer import Trainer

HAS_GPU = torch.cuda.is_available()


@dataclass
class Measurement:
    update_count: int
    source_tokens: int
    target_tokens: int
    seconds: float
    peak_gigabytes: float

    @property
    def tokens_per_second(self) -> float:
        return self.target_tokens / self.seconds


def format_hardware() -> str:
    device_name = torch.cuda.get_device_name() if HAS_GPU else "CPU"
    return f"{device_name}, {get_cpu_count()} threads, PyTorch {torch.__version__}"


def read_clock() -> float:
    """Return the time, after the GPU has finished its queued work."""
    if HAS_GPU:
        torch.cuda.synchronize()
    return time.perf_counter()


def measure_updates(
    loader: UpdateLoader, sampler: BatchSampler, run_update: Callable[[RankUpdate], object], update_count: int
) -> Measurement:
    """Time the first `update_count` updates, including data loading, after a warm-up.

    On a GPU the warm-up runs the same updates, so that no library sees a new shape while it is timed.
    """
    mask = np.ones(sampler.corpus.pair_count, bool)
    for count in (update_count if HAS_GPU else 1, update_count):
        passes, start = [], read_clock()
        with closing(loader.prefetch_updates(sampler.corpus, sampler.iterate_updates(mask, 1))) as updates:
            for _, update in islice(updates, count):
                run_update(update)
                passes += update.passes
            seconds = read_clock() - start
    batches = [batch for pass_batches in passes for batch in pass_batches]
    token_counts = [sum(int((batch[side] != PAD).sum()) for batch in batches) for side in (0, 1)]
    # On a GPU this is the allocator's reserved memory, because fairseq resets the peak at every update.
    max_rss_bytes = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak_bytes = torch.cuda.memory_reserved() if HAS_GPU else max_rss_bytes
    return Measurement(update_count, *token_counts, seconds, peak_bytes / 1e9)


class Side:
    def __init__(self, tune_allocator: bool = True) -> None:
        torch.set_num_threads(get_cpu_count())
        with nullcontext() if tune_allocator else mock.patch.object(process_tuning, "tune_allocator"):
            process_tuning.configure_numerical_process()  # fairseq's side benefits too

    def release_memory(self) -> None:
        gc.collect()
        torch.cuda.empty_cache()


class ToxsieveSide(Side):
    def __init__(
        self, data: Path, model: ModelSettings, train: TrainSettings, tune_allocator: bool = True
    ) -> None:
        super().__init__(tune_allocator)
        self.loop = TrainingLoop(data, model, train, seed=1)

    def measure_training(self, update_count: int, world_size: int = 1) -> Measurement:
        """With `world_size`, run only the first rank's shard of each update, without the all-reduce."""
        loader = replace(self.loop.loader, world_size=world_size)
        return measure_updates(loader, self.loop.train_sampler, self.loop.run_update, update_count)

    def measure_matmul_rate(self) -> float:
        """Return the best FLOP/s of a large square matrix multiplication, in the training precision."""
        trainer, width = self.loop.trainer, self.loop.model_settings.width
        size, repeat_count, rates = (16 * width, 10, []) if HAS_GPU else (4 * width, 1, [])
        left, right = torch.randn(2, size, size, device=trainer.device).to(trainer.task.dtype)
        for _ in range(5):
            start = read_clock()
            for _ in range(repeat_count):
                compute_linear(left, right)
            rates.append(repeat_count * 2 * size**3 / (read_clock() - start))
        return max(rates)


class FairseqSide(Side):
    def __init__(self, data: Path, model: ModelSettings, precision: str) -> None:
        super().__init__()
        self.corpus, self.model = PackedCorpus(data / TRAIN_SPLIT), model
        self.trainer = build_fairseq_trainer(data, model, precision)

    def measure_training(self, update_count: int, batch_tokens: int) -> Measurement | None:
        """Return None if `batch_tokens` do not fit in memory. Batches are built in the background."""
        loader = UpdateLoader(token_limit=batch_tokens, packed=False, device=self.trainer.device)
        sampler = BatchSampler(self.corpus, replace(self.model, batch_tokens=batch_tokens))
        try:
            return measure_updates(loader, sampler, self._run_update, update_count)
        except torch.OutOfMemoryError:
            return None

    def _run_update(self, update: RankUpdate) -> None:
        self.trainer.train_step(update.samples, raise_oom=True)


def build_fairseq_trainer(data: Path, model: ModelSettings, precision: str) -> Trainer:
    """Return fairseq's own trainer, task, model, criterion and Adam, as `fairseq-train` builds them."""
    flags = f"""--source-lang src --target-lang tgt --arch transformer --share-all-embeddings
        --encoder-normalize-before --decoder-normalize-before --encoder-ffn-embed-dim {model.feed_forward}
        --encoder-layers {model.encoder_layers} --decoder-layers {model.decoder_layers}
        --encoder-embed-dim {model.width} --encoder-attention-heads {model.heads}
        --decoder-attention-heads {model.heads}
        --dropout {model.dropout} --attention-dropout {model.attention_dropout}
        --activation-dropout {model.activation_dropout} --criterion label_smoothed_cross_entropy
        --label-smoothing {model.label_smoothing} --optimizer adam --adam-betas (0.9,0.98) --lr {model.lr}
        --lr-scheduler inverse_sqrt --warmup-updates {model.warmup} --distributed-world-size 1"""
    args = options.parse_args_and_arch(options.get_training_parser(), [str(data), *flags.split()])
    # Set after parsing, since the parser interprets --bf16 as a request for a TPU.
    args.bf16, args.fp16, args.amp = (precision == name for name in ("bf16", "fp16", "amp"))
    args.fp16_init_scale = args.amp_init_scale = 1 / 16  # no update overflows, so none is skipped or retried
    with warnings.catch_warnings(action="ignore"):  # fairseq uses deprecated Hydra features
        config = convert_namespace_to_omegaconf(args)
    task = tasks.setup_task(config.task)
    network = task.build_model(config.model)
    remove_encoder_fast_path(network)  # in fairseq's favor: these unused weights would cost time and memory
    return Trainer(config, task, network, task.build_criterion(config.criterion))
