"""The model, criterion, optimizer and task that toxsieve registers with fairseq, all as `PLUGIN_NAME`.

Do not rename `Criterion` or `Adam`: fairseq stores both class names in a checkpoint, and asserts on resuming
that they are unchanged.
"""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import torch
from fairseq.criterions import label_smoothed_cross_entropy as smoothed
from fairseq.criterions import register_criterion
from fairseq.data import Dictionary
from fairseq.models import FairseqDecoder, FairseqEncoder, register_model, register_model_architecture
from fairseq.models.transformer import TransformerModel
from fairseq.optim import adam, register_optimizer
from fairseq.tasks import LegacyFairseqTask, register_task
from torch import Tensor, nn

from toxsieve.train.checkpoints import load_fairseq_dictionary
from toxsieve.train.fairseq_compat import remove_encoder_fast_path
from toxsieve.train.fused.layers import compute_features
from toxsieve.train.fused.loss import compute_label_smoothed_loss
from toxsieve.train.fused.operators import EAGER
from toxsieve.train.fused.packing import PackedRows
from toxsieve.train.loader import Sample

PLUGIN_NAME = "toxsieve"

type StepResult = tuple[Tensor, int, dict[str, object]]
"""The summed loss, the sample size and the logging output, as fairseq's criteria return them."""


@register_model(PLUGIN_NAME)
class FusedTransformer(TransformerModel):
    """fairseq's transformer, with the same parameter names, and a second forward pass on packed rows."""

    def __init__(self, args: Namespace, encoder: FairseqEncoder, decoder: FairseqDecoder) -> None:
        super().__init__(args, encoder, decoder)
        remove_encoder_fast_path(self)
        self.operators = EAGER

    def compute_packed_features(self, source: PackedRows, target: PackedRows, dtype: torch.dtype) -> Tensor:
        """Like `extract_features`, without padding. Validation is too short to amortize a compilation."""
        return compute_features(self, source, target, dtype, self.operators if self.training else EAGER)

    def train(self, mode: bool = True) -> Self:
        """Skip the module traversal, which is slow relative to a small model's update, if `mode` is set."""
        return self if mode == self.training else super().train(mode)


@register_model_architecture(PLUGIN_NAME, PLUGIN_NAME)
def _set_architecture_defaults(args: Namespace) -> None:
    """Do nothing: `build_fairseq_arguments` sets the defaults, after it has read `train.init`."""


@register_criterion(PLUGIN_NAME, dataclass=smoothed.LabelSmoothedCrossEntropyCriterionConfig)
class Criterion(smoothed.LabelSmoothedCrossEntropyCriterion):
    """fairseq's label-smoothed cross-entropy, computed by the fused layers on a packed sample."""

    def forward(self, model: FusedTransformer, sample: Sample, dtype: torch.dtype) -> StepResult:
        source, decoder_input = PackedRows(**sample["source"]), PackedRows(**sample["decoder_input"])
        features = model.compute_packed_features(source, decoder_input, dtype)
        weight = model.decoder.output_projection.weight
        loss, nll_loss = compute_label_smoothed_loss(features, weight, sample["target"], self.eps)
        sample_size = sample["nsentences"] if self.sentence_avg else sample["ntokens"]
        log = {"loss": loss.detach(), "nll_loss": nll_loss, "sample_size": sample_size}
        return loss, sample_size, log | {name: sample[name] for name in ("ntokens", "nsentences")}


@register_optimizer(PLUGIN_NAME, dataclass=adam.FairseqAdamConfig)
class Adam(adam.FairseqAdam):
    """fairseq's Adam, with one multi-tensor call for each operation on the weights."""

    def __init__(self, cfg: adam.FairseqAdamConfig, params: list[Tensor]) -> None:
        super().__init__(cfg, params)
        self._optimizer = torch.optim.AdamW(params, **self.optimizer_config, fused=True)

    def multiply_grads(self, c: Tensor | float) -> None:
        torch._foreach_mul_(self._get_gradients(), c)

    def clip_grad_norm(self, max_norm: float, aggregate_norm_fn: object = None) -> Tensor:
        norm = torch.nn.utils.get_total_norm(self._get_gradients(), foreach=True)
        if max_norm > 0:
            torch.nn.utils.clip_grads_with_norm_(self.params, max_norm, norm, foreach=True)
        return norm

    def _get_gradients(self) -> list[Tensor]:
        return [weight.grad for weight in self.params if weight.grad is not None]


@register_task(PLUGIN_NAME)
class MixedPrecisionTask(LegacyFairseqTask):
    """Translation in `dtype`, with float32 weights.

    fairseq's own 16-bit modes do not save the float32 weights in checkpoints, so a resumed run would differ.
    """

    def __init__(self, args: Namespace, dictionary_paths: Sequence[Path], dtype: torch.dtype) -> None:
        super().__init__(args)
        self._dictionaries = [load_fairseq_dictionary(dictionary_paths[index]) for index in (0, -1)]
        self.dtype = dtype
        self.loss_scale = 1.0

    @property
    def source_dictionary(self) -> Dictionary:
        return self._dictionaries[0]

    @property
    def target_dictionary(self) -> Dictionary:
        return self._dictionaries[1]

    def train_step(
        self, sample: Sample, model: nn.Module, criterion: nn.Module, optimizer: Adam, update_num: int
    ) -> StepResult:
        loss, sample_size, log = self.valid_step(sample, model, criterion)
        optimizer.backward(loss * self.loss_scale)
        return loss.detach(), sample_size, log

    def valid_step(self, sample: Sample, model: nn.Module, criterion: nn.Module) -> StepResult:
        """Run only the forward pass."""
        if isinstance(criterion, Criterion):  # the fused layers cast explicitly
            return criterion(model, sample, self.dtype)
        with torch.autocast(sample["target"].device.type, self.dtype, enabled=self.dtype != torch.float32):
            return criterion(model, sample)
