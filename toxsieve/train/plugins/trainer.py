"""fairseq's trainer, with updates that do not synchronize with the device, and atomic checkpoints."""

import math
import os
from argparse import Namespace
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TypedDict

import torch
from fairseq import criterions, models, registry, trainer, utils
from fairseq.logging import metrics
from fairseq.optim.dynamic_loss_scaler import DynamicLossScaler
from omegaconf import DictConfig, OmegaConf
from torch import Tensor

from toxsieve.core.filesystem import write_atomically
from toxsieve.errors import UserError
from toxsieve.train.checkpoints import build_fairseq_model, load_weights_only, read_checkpoint
from toxsieve.train.compilation import build_compiled_operators, select_operators
from toxsieve.train.fairseq_compat import build_config_group, build_config_groups
from toxsieve.train.fused.packing import map_tensors
from toxsieve.train.loader import Sample
from toxsieve.train.model_directory import get_checkpoint_path
from toxsieve.train.plugins.components import PLUGIN_NAME, Criterion, MixedPrecisionTask, StepResult


class Progress(TypedDict):
    """The state of the training loop. Checkpoints store it under these keys."""

    position: int
    """The `start` argument of `BatchSampler.iterate_updates`."""
    losses: list[float]
    """The loss of each update since the last point of the curve."""
    curve: list[dict[str, object]]
    """The record of each `CurvePoint`."""


class PassOutOfMemoryError(Exception):
    """A forward or backward pass ran out of memory, before any weight update or collective operation."""


def make_divergence_error(update_number: int) -> UserError:
    return UserError(f"Training diverged at update {update_number}. Lower model.lr or raise model.warmup.")


def _build_trainer_config(args: Namespace) -> DictConfig:
    """Return the result of fairseq's `convert_namespace_to_omegaconf`, which spends seconds in Hydra."""
    groups = build_config_groups(args) | {"model": args, "task": {"_name": PLUGIN_NAME}}
    for name in ("criterion", "optimizer", "lr_scheduler"):
        choice = getattr(args, name)
        schema = registry.REGISTRIES[name]["dataclass_registry"].get(choice)
        groups[name] = {**build_config_group(schema(), args), "_name": choice} if schema else args
    config = OmegaConf.create(groups, flags={"allow_objects": True})
    OmegaConf.resolve(config)
    return config


class Trainer(trainer.Trainer):
    def __init__(self, args: Namespace, dictionary_paths: Sequence[Path], dtype: torch.dtype) -> None:
        metrics.reset()
        utils.set_torch_seed(args.seed)
        config, task = _build_trainer_config(args), MixedPrecisionTask(args, dictionary_paths, dtype)
        criterion = criterions.build_criterion(config.criterion, task)
        super().__init__(config, task, models.build_model(args, task), criterion)
        self.dictionary_paths, self.is_fused = dictionary_paths, isinstance(criterion, Criterion)
        self.compile_pending = False
        """If true, the next update compiles the operators, and verifies them on its first pass."""
        self.scaler = None
        if dtype == torch.float16:
            window, min_scale = args.fp16_scale_window or 256, args.min_loss_scale
            self.scaler = DynamicLossScaler(args.fp16_init_scale, 2.0, window, min_loss_scale=min_scale)

    def load_initial_weights(self, init: Path) -> None:
        """Load the weights of the model to fine-tune, without its optimizer state."""
        model = build_fairseq_model(*read_checkpoint(get_checkpoint_path(init)), self.dictionary_paths)
        self.get_model().load_state_dict(model.state_dict())

    def train_step(self, samples: list[Sample]) -> Tensor:
        """Perform one update from this rank's passes, of which there may be none.

        The steps are those of fairseq's method, which copies the gradient norm and the loss to the host at
        every update. This one does so only in fp16, to retry an update that overflows: fairseq would skip
        it, and arms would no longer train on the same pairs.

        Returns:
            A tensor on the device: the loss over all ranks in bits per token, and the gradient norm.

        Raises:
            PassOutOfMemoryError: The update can be retried with smaller passes.
        """
        self.model.train()
        self.criterion.train()
        while True:
            self.task.loss_scale = self.scaler.loss_scale if self.scaler else 1.0
            try:
                if self.compile_pending and samples:
                    self._compile_operators(samples[0])
                totals = self.accumulate_gradients(samples)
            except torch.OutOfMemoryError:
                raise PassOutOfMemoryError from None
            loss, sample_size = self._sum_over_ranks(totals)
            # The all-reduce averages the gradients of the ranks.
            self.optimizer.all_reduce_grads(self.model)
            self.optimizer.all_reduce_grads(self.criterion)
            factor = self.data_parallel_world_size / self.task.loss_scale / sample_size
            self.optimizer.multiply_grads(factor.float())
            gradient_norm = self.clip_grad_norm(self.task.args.clip_norm)
            if not self._has_overflowed(gradient_norm):
                break
        self.task.optimizer_step(self.optimizer, model=self.model, update_num=self.get_num_updates())
        self.set_num_updates(self.get_num_updates() + 1)
        if (interval := self.task.args.empty_cache_freq) and self.get_num_updates() % interval == 0:
            torch.cuda.empty_cache()
        return torch.stack([loss / sample_size / math.log(2), gradient_norm])

    def accumulate_gradients(self, samples: list[Sample]) -> Tensor:
        """Set this rank's gradients to the sum over `samples`. Return the summed loss and sample size."""
        utils.set_torch_seed(self.task.args.seed + self.get_num_updates())
        self.zero_grad()
        step = partial(self.task.train_step, optimizer=self.optimizer, update_num=self.get_num_updates())
        return self._sum_over_samples(step, samples)

    @torch.no_grad()
    def compute_validation_loss(self, samples: Iterable[Sample]) -> float | None:
        """Return the loss over all ranks in bits per token, without dropout, or None without samples."""
        self.model.eval()
        self.criterion.eval()
        totals = self._sum_over_samples(self.task.valid_step, samples)
        loss, sample_size = self._sum_over_ranks(totals).tolist()
        return loss / sample_size / math.log(2) if sample_size else None

    def _sum_over_samples(self, step: Callable[..., StepResult], samples: Iterable[Sample]) -> Tensor:
        totals = torch.zeros(2, dtype=torch.float64, device=self.device)
        for sample in samples:
            device_sample = map_tensors(lambda tensor: tensor.to(self.device, non_blocking=True), sample)
            loss, sample_size, _ = step(device_sample, self.model, self.criterion)
            totals[0].add_(loss)
            totals[1].add_(sample_size)
        return totals

    def _sum_over_ranks(self, totals: Tensor) -> Tensor:
        if self.data_parallel_world_size > 1:
            torch.distributed.all_reduce(totals)
        return totals

    def _compile_operators(self, sample: Sample) -> None:
        model = self.get_model()
        # At this loss scale, fp16 gradients do not overflow, however many tokens the pass has.
        loss_scale, self.task.loss_scale = self.task.loss_scale, min(1.0, 1024 / sample["ntokens"])
        try:
            build_operators = partial(build_compiled_operators, model, self.task.dtype)
            select_operators(model, build_operators, partial(self.accumulate_gradients, [sample]))
        finally:
            self.task.loss_scale = loss_scale
        self.compile_pending = False

    def _has_overflowed(self, gradient_norm: Tensor) -> bool:
        """Check for an fp16 overflow, and adjust the loss scale."""
        if not self.scaler:
            return False
        try:
            self.scaler.check_overflow(float(gradient_norm))
        except OverflowError:
            return True
        except FloatingPointError:
            raise make_divergence_error(self.get_num_updates() + 1) from None
        self.scaler.update()
        return False

    def save_progress(self, path: Path, progress: Progress) -> None:
        """Atomically replace the checkpoint at `path`, after the new one is flushed to disk."""
        self.consolidate_optimizer()
        state = self.state_dict()
        # The meters are omitted, and rebuilt on resuming. fairseq requires an epoch, although there is none.
        state["extra_state"] = {"train_iterator": {"epoch": 1}, "progress": progress}
        state["extra_state"]["scaler"] = vars(self.scaler) if self.scaler else {}
        with write_atomically(path, is_only_writer=True) as temporary, temporary.open("wb") as stream:
            torch.save(state, stream)
            stream.flush()
            os.fsync(stream.fileno())

    def load_progress(self, path: Path) -> Progress:
        """Restore the trainer from a checkpoint of `save_progress`, and return the loop's state."""
        # Rejects an unsafe file: fairseq does not pass `weights_only`, and the environment may disable it.
        load_weights_only(path, mmap=True)
        extra_state = self.load_checkpoint(str(path))
        if self.scaler:
            vars(self.scaler).update(extra_state["scaler"])
        return extra_state["progress"]
