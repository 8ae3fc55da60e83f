"""The training loop: updates, validation, progress reports, checkpoints and export."""

import logging
import math
import time
from contextlib import closing
from dataclasses import asdict, replace
from itertools import batched, chain
from pathlib import Path
from statistics import fmean

import numpy as np
import torch

from toxsieve.core.job_context import get_gpu_memory, report_progress
from toxsieve.core.records import from_record, to_record
from toxsieve.train.added_pairs import MixedSampler
from toxsieve.train.checkpoints import write_model_directory
from toxsieve.train.cost import is_long_training
from toxsieve.train.dataset import TRAIN_SPLIT, VALIDATION_SPLIT, BatchSampler, PackedCorpus
from toxsieve.train.events import EventLog, open_event_log
from toxsieve.train.fairseq_arguments import build_fairseq_arguments
from toxsieve.train.hardware import DTYPES, get_rank_and_world_size, resolve_precision
from toxsieve.train.loader import RankUpdate, UpdateLoader, estimate_pass_tokens
from toxsieve.train.model_directory import RESERVED_POSITIONS, CurvePoint, ModelMetadata, write_training_curve
from toxsieve.train.plugins.trainer import PassOutOfMemoryError, Progress, Trainer, make_divergence_error
from toxsieve.train.settings import ModelSettings, TrainSettings
from toxsieve.train.tokenizer import get_vocabulary_paths

logger = logging.getLogger(__name__)

LAST_CHECKPOINT_FILENAME = "checkpoint_last.pt"
CURVE_POINT_COUNT = 100
REPORT_INTERVAL_SECONDS = 2


class TrainingLoop:
    """One rank of a training run on `data`, the output directory of `pack_corpus`."""

    def __init__(self, data: Path, model: ModelSettings, train: TrainSettings, seed: int) -> None:
        self.args = build_fairseq_arguments(model, train)
        position_count = min(self.args.max_source_positions, self.args.max_target_positions)
        model = replace(model, max_length=min(model.max_length, position_count - RESERVED_POSITIONS))
        self.model_settings, self.train_settings, self.seed = model, train, seed
        self.rank, self.world_size = get_rank_and_world_size()
        self.sentencepiece_path, *dictionary_paths = get_vocabulary_paths(data)
        self.train_sampler = BatchSampler(PackedCorpus(data / TRAIN_SPLIT), model)
        self.validation_sampler = BatchSampler(PackedCorpus(data / VALIDATION_SPLIT), model)
        self.precision = resolve_precision(train.precision)
        self.args.seed, self.args.distributed_world_size = seed, self.world_size
        self.args.distributed_rank = self.rank
        self.trainer = Trainer(self.args, dictionary_paths, DTYPES[self.precision])
        self.trainer.compile_pending = self._should_compile()
        token_limit, packed = self._choose_pass_tokens(), self.trainer.is_fused
        self.loader = UpdateLoader(token_limit, packed, self.trainer.device, self.rank, self.world_size)
        self.progress = Progress(position=0, losses=[], curve=[])
        self._pending_statistics: list[torch.Tensor] = []

    def _should_compile(self) -> bool:
        if not (self.trainer.cuda and self.trainer.is_fused):
            return False
        if self.train_settings.compile is not None:
            return self.train_settings.compile
        return is_long_training(self.model_settings, len(self.trainer.task.target_dictionary))

    def _choose_pass_tokens(self) -> int:
        if self.train_settings.pass_tokens is not None:
            return self.train_settings.pass_tokens
        if not (self.trainer.cuda and self.trainer.is_fused):  # larger passes are no faster on a CPU
            return self.model_settings.batch_tokens
        return estimate_pass_tokens(self.trainer.get_model(), self.trainer.task.dtype, get_gpu_memory())

    def run_training(self, mask: np.ndarray, work_directory: Path, added: Path | None = None) -> None:
        """Train on the pairs in `mask`, resuming from the checkpoint in `work_directory` if there is one.

        `added` is the packed corpus of the pairs that only this arm has, if any.
        """
        checkpoint_path, update_count = work_directory / LAST_CHECKPOINT_FILENAME, self.model_settings.updates
        self._restore_state(checkpoint_path)
        sampler = self._create_sampler(added)
        batches = sampler.iterate_updates(mask, self.seed, self.progress["position"])
        save_time = report_time = time.monotonic()
        first_update = self.trainer.get_num_updates() + 1
        with (
            closing(self.loader.prefetch_updates(sampler.corpus, batches)) as updates,
            open_event_log(first_update) as events,
        ):
            for update_number in range(first_update, update_count + 1):
                self.progress["position"], update = next(updates)
                # The ranks' shards are about equal, and an exact sum would need a collective operation.
                token_count = self.world_size * sum(sample["ntokens"] for sample in update.samples)
                events.start_update(token_count, self.trainer.get_lr())
                self._pending_statistics.append(self.run_update(update))
                now = time.monotonic()
                should_report = now - report_time >= REPORT_INTERVAL_SECONDS or update_number == update_count
                should_save = self.rank == 0 and now - save_time >= self.train_settings.checkpoint_seconds
                should_validate = self._is_due(update_number, self.train_settings.validations)
                should_add_point = should_validate or self._is_due(update_number, CURVE_POINT_COUNT)
                if not (should_report or should_save or should_add_point):
                    continue
                losses = self._flush_statistics()
                events.write_updates(update_number, losses)
                if should_add_point:
                    self._add_curve_point(update_number, should_validate, events)
                if should_report:
                    if self.rank == 0:
                        report_progress(update_number, update_count, losses[-1])
                    report_time = time.monotonic()
                if should_save:
                    self.trainer.save_progress(checkpoint_path, self.progress)
                    save_time = time.monotonic()

    def _create_sampler(self, added: Path | None) -> BatchSampler | MixedSampler:
        if added and len(added_sampler := BatchSampler(PackedCorpus(added), self.model_settings)):
            return MixedSampler(self.train_sampler, added_sampler)
        return self.train_sampler

    def run_update(self, update: RankUpdate) -> torch.Tensor:
        """Return the result of `Trainer.train_step`, halving the passes until they fit in memory."""
        while True:
            try:
                return self.trainer.train_step(update.samples)
            except PassOutOfMemoryError:
                update = self.loader.halve_passes(update)

    def _restore_state(self, checkpoint_path: Path) -> None:
        if checkpoint_path.exists():
            self.progress = self.trainer.load_progress(checkpoint_path)
            logger.info("Resuming after update %d.", self.trainer.get_num_updates())
        elif self.train_settings.init is not None:
            self.trainer.load_initial_weights(self.train_settings.init)

    def _is_due(self, update_number: int, event_count: int) -> bool:
        """Return whether one of `event_count` evenly spaced events falls on this update."""
        total = self.model_settings.updates
        return update_number * event_count // total > (update_number - 1) * event_count // total

    def _flush_statistics(self) -> list[float]:
        """Synchronize with the device, check the pending updates for divergence, and return their losses."""
        statistics = torch.stack(self._pending_statistics).tolist()
        self._pending_statistics.clear()
        first_update = self.trainer.get_num_updates() - len(statistics) + 1
        for update_number, (loss, gradient_norm) in enumerate(statistics, first_update):
            if not math.isfinite(gradient_norm):
                raise make_divergence_error(update_number)
            self.progress["losses"].append(loss)
        return self.progress["losses"][-len(statistics) :]

    def _add_curve_point(self, update_number: int, should_validate: bool, events: EventLog) -> None:
        validation_loss = self._compute_validation_loss() if should_validate else None
        point = CurvePoint(update_number, round(fmean(self.progress["losses"]), 4), validation_loss)
        self.progress["curve"].append(to_record(point))
        self.progress["losses"].clear()
        if validation_loss is not None:
            events.write_validation_loss(update_number, validation_loss)
        if should_validate and self.rank == 0:
            logger.info("Update %d: training loss %s, validation loss %s.", *point)

    def _compute_validation_loss(self) -> float | None:
        """Validation cannot run out of memory: its passes are no larger, and save no activations."""
        sampler, step = self.validation_sampler, self.validation_sampler.batches_per_update
        batches = [sampler[index] for index in range(len(sampler))]
        updates = (self.loader.load_update(sampler.corpus, group) for group in batched(batches, step))
        loss = self.trainer.compute_validation_loss(chain.from_iterable(update.samples for update in updates))
        return None if loss is None else round(loss, 4)

    def export_model(self, output_directory: Path) -> None:
        """Write the current weights and the training curve to `output_directory`, as a model directory."""
        weights, dictionary_paths = self.trainer.get_model().cpu().state_dict(), self.trainer.dictionary_paths
        metadata = ModelMetadata(
            max_length=self.model_settings.max_length,
            model_settings=asdict(self.model_settings),
            fairseq_options=self.train_settings.fairseq,
            fine_tuned=self.train_settings.init is not None,
            seed=self.seed,
            precision=self.precision,
            device=self.trainer.device.type,
            world_size=self.world_size,
        )
        write_model_directory(
            output_directory, self.args, weights, dictionary_paths, self.sentencepiece_path, metadata
        )
        write_training_curve(
            output_directory, (from_record(CurvePoint, record) for record in self.progress["curve"])
        )
