"""Beam search in PyTorch.

`BeamSearch` reproduces fairseq's generator on padded batches, and keeps all its state on the device.
`FairseqBeamSearch` runs that generator itself, for the architectures that `BeamSearch` does not support.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from types import SimpleNamespace
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from toxsieve.errors import UserError
from toxsieve.train.fused.layers import embed_tokens, encode_rows, project_memory, run_layers
from toxsieve.train.fused.operators import EAGER, compute_attention, compute_linear, make_attention_bias
from toxsieve.train.fused.packing import PackedRows, map_tensors, pack_rows
from toxsieve.train.tokenizer import EOS, PAD

BLOCK_SIZE = 64
"""Top-k is taken over the maxima of blocks of this many scores, and then inside the best blocks."""
MIN_ACTIVE_FRACTION = 0.8
"""Finished sentences are removed only below this fraction, since each removal copies the key-value cache."""
_ANY_TOKEN = -1


@dataclass
class _SearchState:
    """The first dimension of each tensor indexes the sentences that are still in the batch."""

    indices: Tensor
    max_lengths: Tensor
    active: Tensor
    tokens: Tensor
    """(sentence, hypothesis, step). The first token is the start symbol, and unwritten ones are EOS."""
    scores: Tensor
    """The log-probability of each hypothesis."""
    finished_counts: Tensor
    best_tokens: Tensor
    best_scores: Tensor
    """The log-probability of the best finished hypothesis, divided by `length ** length_penalty`."""

    def select_sentences(self, rows: Tensor) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))


class BeamSearch:
    """Beam search with a fairseq `model` in evaluation mode that satisfies `is_standard_transformer`."""

    def __init__(self, model: nn.Module, beam_size: int, length_penalty: float) -> None:
        self.model, self.beam_size, self.length_penalty = model, beam_size, length_penalty
        weight = model.decoder.output_projection.weight.detach()
        filler_count = -len(weight) % BLOCK_SIZE
        self._weight = functional.pad(weight, (0, 0, 0, filler_count))
        self._bias = functional.pad(weight.new_zeros(len(weight)), (0, filler_count), value=-torch.inf)

    @torch.inference_mode()
    def search(
        self, sources: Sequence[list[int]], max_lengths: Sequence[int], banned: Sequence[Sequence[int]] = ()
    ) -> list[list[int]]:
        """Return the token IDs of the best output for each source, without EOS.

        Args:
            sources: Token IDs without EOS, of any lengths.
            max_lengths: The maximum number of tokens in each output.
            banned: Sequences of token IDs that no output may contain.

        Raises:
            UserError: The model's scores are not finite.
        """
        step_count = max(max_lengths) + 1
        decoder = IncrementalDecoder(self.model, sources, self.beam_size, step_count)
        state, ban_table = self._make_state(max_lengths), self._make_ban_table(banned)
        best_tokens, best_scores = state.best_tokens.clone(), state.best_scores.clone()
        for step in range(step_count):
            features = decoder.compute_features(state.tokens[..., step])
            logits = compute_linear(features, self._weight, self._bias)
            log_probabilities = logits.log_softmax(1, dtype=torch.float32).unflatten(0, (-1, self.beam_size))
            del features, logits
            _mask_tokens(log_probabilities, state.tokens[..., : step + 1], ban_table)
            decoder.select_hypotheses(self._advance_beams(state, log_probabilities, step))
            del log_probabilities
            rows = state.active.nonzero().flatten()  # the only host synchronization of a step
            if len(rows) < MIN_ACTIVE_FRACTION * len(state.active):
                best_tokens[state.indices], best_scores[state.indices] = state.best_tokens, state.best_scores
                if not len(rows):
                    break
                state = state.select_sentences(rows)
                decoder.select_sentences(rows)
        if not best_scores.isfinite().all():
            hint = "Its weights are corrupt, or it requires decode.precision=float32."
            raise UserError(f"The model's scores are not finite in {self._weight.dtype}. {hint}")
        return [row[1 : row.index(EOS, 1)] for row in best_tokens.tolist()]

    def _make_state(self, max_lengths: Sequence[int]) -> _SearchState:
        batch_size, device = len(max_lengths), self._weight.device
        tokens = torch.full((batch_size, self.beam_size, max(max_lengths) + 2), EOS, device=device)
        scores = torch.full((batch_size, self.beam_size), -torch.inf, device=device)
        best_scores = scores[:, 0].clone()
        scores[:, 0] = 0  # the hypotheses are initially equal, so only one is expanded
        return _SearchState(
            indices=torch.arange(batch_size, device=device),
            max_lengths=torch.tensor(max_lengths, device=device),
            active=torch.ones(batch_size, dtype=torch.bool, device=device),
            tokens=tokens,
            scores=scores,
            finished_counts=torch.zeros(batch_size, dtype=torch.long, device=device),
            best_tokens=tokens[:, 0].clone(),
            best_scores=best_scores,
        )

    def _make_ban_table(self, banned: Sequence[Sequence[int]]) -> Tensor:
        """Return the sequences as rows, right-aligned. PAD is always banned."""
        sequences = [[PAD], *banned]
        width = max(map(len, sequences))
        rows = [[*[_ANY_TOKEN] * (width - len(sequence)), *sequence] for sequence in sequences]
        return torch.tensor(rows, device=self._weight.device)

    def _advance_beams(self, state: _SearchState, log_probabilities: Tensor, step: int) -> Tensor:
        """Finish or extend the hypotheses by one token, and return the parent of each new one."""
        # Each hypothesis has one EOS candidate, so at least `beam_size` of these continue.
        scores, parents, tokens = _find_candidates(log_probabilities, state.scores, 2 * self.beam_size)
        is_eos = (tokens == EOS) & (scores > -torch.inf)

        # As in fairseq, EOS finishes a hypothesis only among the top `beam_size`, or at the maximum length.
        finishing, at_limit = is_eos[:, : self.beam_size], (state.max_lengths == step)[:, None]
        eos_scores = scores[:, : self.beam_size].masked_fill(~finishing, -torch.inf)
        end_scores = torch.where(at_limit, state.scores + log_probabilities[..., EOS], eos_scores)
        end_score, column = end_scores.max(1, keepdim=True)
        end_parent = torch.where(at_limit, column, parents.gather(1, column))
        end_score = end_score[:, 0] / (step + 1) ** self.length_penalty
        improved = state.active & (end_score > state.best_scores)
        state.best_scores = torch.where(improved, end_score, state.best_scores)
        end_tokens = _gather_hypotheses(state.tokens, end_parent)[:, 0]
        state.best_tokens = torch.where(improved[:, None], end_tokens, state.best_tokens)
        state.finished_counts += finishing.sum(1)

        state.scores, columns = scores.masked_fill(is_eos, -torch.inf).topk(self.beam_size)
        parents = parents.gather(1, columns)
        state.tokens = _gather_hypotheses(state.tokens, parents)
        state.tokens[..., step + 1] = tokens.gather(1, columns)

        # Log-probabilities only decrease, so this is an upper bound on the final score of any hypothesis.
        divisor = (state.max_lengths + 1.0 if self.length_penalty > 0 else step + 2) ** self.length_penalty
        can_improve = state.scores[:, 0] / divisor > state.best_scores
        state.active &= (state.finished_counts < self.beam_size) & ~at_limit[:, 0] & can_improve
        return parents


def _mask_tokens(log_probabilities: Tensor, history: Tensor, ban_table: Tensor) -> None:
    """Forbid an empty output, and each token that would complete a banned sequence after `history`."""
    if history.size(2) == 1:
        log_probabilities[..., EOS] = -torch.inf
    prefixes, last_tokens = ban_table[:, :-1], ban_table[:, -1]
    recent = functional.pad(history, (prefixes.size(1), 0), value=PAD)[..., None, history.size(2) :]
    matches = ((recent == prefixes) | (prefixes == _ANY_TOKEN)).all(3)
    log_probabilities.scatter_add_(2, last_tokens.expand_as(matches), torch.where(matches, -torch.inf, 0.0))


def _find_candidates(log_probabilities: Tensor, scores: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return the scores, parents and tokens of each sentence's best `count` continuations, best first."""
    block_count = log_probabilities.size(2) // BLOCK_SIZE
    # A block takes every `block_count`-th token, so that neighboring threads read neighboring scores.
    blocks = log_probabilities.unflatten(2, (BLOCK_SIZE, block_count))
    maxima = (blocks.amax(2) + scores[..., None]).flatten(1)
    top_blocks = maxima.topk(min(count, maxima.size(1)), sorted=False).indices
    parents, offsets = top_blocks // block_count, top_blocks % block_count
    sentences = torch.arange(len(scores), device=scores.device)[:, None]
    candidates = blocks[sentences, parents, :, offsets] + scores.gather(1, parents)[..., None]
    best_scores, best = candidates.flatten(1).topk(count)
    columns, members = best // BLOCK_SIZE, best % BLOCK_SIZE
    return best_scores, parents.gather(1, columns), members * block_count + offsets.gather(1, columns)


def _gather_hypotheses(tokens: Tensor, indices: Tensor) -> Tensor:
    return tokens.gather(1, indices[..., None].expand(-1, -1, tokens.size(2)))


class IncrementalDecoder:
    """Runs the decoder one step at a time, for all hypotheses of a batch, with a key-value cache.

    The hypotheses of a sentence are the query positions of one attention call, so they share its cache. The
    self-attention cache has a slot for each (step, hypothesis), and is never reordered. Only the attention
    mask is, which selects the slots of each hypothesis's ancestors.
    """

    def __init__(self, model: nn.Module, sources: Sequence[list[int]], beam_size: int, steps: int) -> None:
        self.decoder, self.beam_size, self.step = model.decoder, beam_size, 0
        weight = model.decoder.embed_tokens.weight
        self.dtype, device = weight.dtype, weight.device
        packed = pack_rows([_pad_sources(sources)], [1])
        rows = PackedRows(**map_tensors(lambda tensor: tensor.to(device), packed))
        memory = encode_rows(model.encoder, rows, self.dtype, EAGER)
        self._memory_bias = make_attention_bias(rows.slots[:, None, None] == rows.token_count, self.dtype)
        is_other = ~torch.eye(beam_size, dtype=torch.bool, device=device)
        self._ancestor_bias = make_attention_bias(is_other, self.dtype).repeat(len(sources), 1, 1, steps)
        # By attention module: (key or value, sentence, head, slot, head size).
        self._memory: dict[nn.Module, Tensor] = {}
        self._cache: dict[nn.Module, Tensor] = {}
        for layer in model.decoder.layers:
            module = layer.encoder_attn
            self._memory[module] = rows.scatter_heads(project_memory(module, memory), 2, module.num_heads)
            shape = (2, len(sources), module.num_heads, steps * beam_size, module.head_dim)
            self._cache[layer.self_attn] = memory.new_empty(shape)

    def compute_features(self, tokens: Tensor) -> Tensor:
        """Feed the (sentence, hypothesis) `tokens`, and return a row of features for each."""
        self.step += 1
        positions = tokens.new_full((1,), self.step - 1)
        x = embed_tokens(self.decoder, tokens.flatten(), positions, self.dtype)
        return run_layers(self.decoder, x, self._attend_to_self, self._attend_to_memory, EAGER)

    def select_hypotheses(self, parents: Tensor) -> None:
        """Make hypothesis `j` of sentence `i` a continuation of its hypothesis `parents[i, j]`."""
        used = self._ancestor_bias[..., : self.step * self.beam_size]
        used.copy_(used.gather(2, parents[:, None, :, None].expand_as(used)))

    def select_sentences(self, indices: Tensor) -> None:
        """Remove all other sentences from the batch."""
        self._memory_bias, self._ancestor_bias = self._memory_bias[indices], self._ancestor_bias[indices]
        for module, memory in self._memory.items():
            self._memory[module] = memory.index_select(1, indices)
        used = slice(self.step * self.beam_size)
        for module, cache in self._cache.items():
            self._cache[module] = cache[:, : len(indices)]
            self._cache[module][..., used, :] = cache[..., used, :].index_select(1, indices)

    def _attend_to_self(self, module: nn.Module, projected: Tensor) -> Tensor:
        projections, end = self._split_heads(module, projected, 3), self.step * self.beam_size
        cache = self._cache[module][..., :end, :]
        cache[..., -self.beam_size :, :] = projections[1:]
        return _attend_to_cache(module, projections[0], cache, self._ancestor_bias[..., :end])

    def _attend_to_memory(self, module: nn.Module, query: Tensor) -> Tensor:
        query = self._split_heads(module, query, 1)[0]
        return _attend_to_cache(module, query, self._memory[module], self._memory_bias)

    def _split_heads(self, module: nn.Module, rows: Tensor, count: int) -> Tensor:
        return rows.view(-1, self.beam_size, count, module.num_heads, module.head_dim).permute(2, 0, 3, 1, 4)


def _attend_to_cache(module: nn.Module, query: Tensor, memory: Tensor, bias: Tensor) -> Tensor:
    output = compute_attention(module, query, memory[0], memory[1], bias)
    return output.transpose(1, 2).reshape(-1, module.embed_dim)


def _pad_sources(sources: Sequence[list[int]]) -> np.ndarray:
    width = max(map(len, sources))
    return np.array([[*source, EOS, *[PAD] * (width - len(source))] for source in sources])


class FairseqBeamSearch:
    """Has the interface of `BeamSearch`, but a batch must have one source length and one maximum length."""

    def __init__(self, model: nn.Module, beam_size: int, length_penalty: float) -> None:
        from fairseq.sequence_generator import SequenceGenerator

        model.prepare_for_inference_(SimpleNamespace(generation=None))
        self.device, dictionary = next(model.parameters()).device, model.decoder.dictionary
        self.generator = SequenceGenerator([model], dictionary, beam_size, len_penalty=length_penalty)

    @torch.inference_mode()
    def search(
        self, sources: Sequence[list[int]], max_lengths: Sequence[int], banned: Sequence[Sequence[int]] = ()
    ) -> list[list[int]]:
        """See `BeamSearch.search`."""
        tokens = torch.tensor([[*source, EOS] for source in sources], device=self.device)
        lengths = torch.full_like(tokens[:, 0], tokens.size(1))
        [self.generator.max_len_b] = set(max_lengths)
        self.generator.repeat_ngram_blocker = _SequenceBlocker(banned) if banned else None
        results = self.generator.generate([], {"net_input": {"src_tokens": tokens, "src_lengths": lengths}})
        return [best["tokens"][:-1].tolist() for best, *_ in results]


class _SequenceBlocker(nn.Module):
    """Replaces fairseq's n-gram blocker, and masks each token that would complete a banned sequence."""

    def __init__(self, banned: Sequence[Sequence[int]]) -> None:
        super().__init__()
        self.banned = [list(sequence) for sequence in banned]

    def forward(self, tokens: Tensor, scores: Tensor, batch_size: int, beam_size: int, step: int) -> Tensor:
        for *prefix, last_token in self.banned:
            if len(prefix) <= step:
                recent_tokens = tokens[:, step + 1 - len(prefix) : step + 1]
                scores[(recent_tokens == tokens.new_tensor(prefix)).all(1), last_token] = -torch.inf
        return scores
