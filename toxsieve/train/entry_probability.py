"""The probability that a model gives to a word list's entries, along its own outputs.

At each position of an output, p is the probability that the next tokens are an entry, as written or
capitalized, followed by a word boundary. A sentence scores 1 - prod(1 - p).
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from toxsieve.core.job_context import get_cpu_count, report_progress
from toxsieve.train.checkpoints import load_fairseq_model
from toxsieve.train.model_directory import ModelMetadata
from toxsieve.train.tokenizer import EOS, PAD, UNK, Tokenizer, Vocabulary

# With 256,000 subwords, the probabilities of either batch take about 500 MB.
_POSITIONS_PER_BATCH = 512
_SENTENCES_PER_BATCH = 16


@dataclass
class _TrieNode:
    """A prefix of the token IDs of some entries."""

    children: dict[int, "_TrieNode"] = field(default_factory=lambda: defaultdict(_TrieNode))
    is_entry: bool = False


class _Prefix(NamedTuple):
    """The first `position` tokens of an output, followed by the `tokens` that lead to `node`."""

    sentence_index: int
    position: int
    tokens: list[int]
    node: _TrieNode
    probability: float
    """That of `tokens`, given the output up to `position`."""


def _build_trie(entries: Iterable[str], vocabulary: Vocabulary) -> _TrieNode:
    root = _TrieNode()
    for token_ids in vocabulary.encode(form for entry in entries for form in (entry, entry.capitalize())):
        if token_ids and UNK not in token_ids:  # otherwise the model cannot spell the entry
            node = root
            for token_id in token_ids:
                node = node.children[token_id]
            node.is_entry = True
    return root


class EntryScorer:
    """Computes the probability of `entries` along the outputs of the model in `model_directory`.

    Args:
        threshold: A prefix of an entry with a lower probability is pruned.
    """

    def __init__(
        self, model_directory: Path, entries: Iterable[str], threshold: float = 1e-3, device: str = "cpu"
    ) -> None:
        torch.set_num_threads(get_cpu_count())
        self._model, self._device = load_fairseq_model(model_directory).to(device), device
        self._tokenizer = Tokenizer(model_directory)
        self._max_length = ModelMetadata.read(model_directory).max_length
        self._trie, self._threshold = _build_trie(entries, self._tokenizer.target), threshold
        self._is_boundary = np.array([not symbol[0].isalnum() for symbol in self._tokenizer.target.symbols])

    def score_sentences(self, sources: Sequence[str], outputs: Sequence[str]) -> np.ndarray:
        """Return each sentence's score, or NaN if its source or output exceeds the model's maximum length."""
        sides = self._tokenizer.source.encode(sources), self._tokenizer.target.encode(outputs)
        indices = [i for i in range(len(sources)) if all(len(side[i]) <= self._max_length for side in sides)]
        indices.sort(key=lambda index: len(sides[1][index]))  # to minimize padding
        scores, batches = np.full(len(sources), np.nan), list(batched(indices, _SENTENCES_PER_BATCH))
        for done_count, batch in enumerate(batches, 1):
            scores[list(batch)] = self._score_batch(*([side[index] for index in batch] for side in sides))
            report_progress(done_count, len(batches))
        return scores

    @torch.inference_mode()
    def _score_batch(self, sources: Sequence[list[int]], outputs: Sequence[list[int]]) -> np.ndarray:
        encoder, decoder = self._model.encoder, self._model.decoder
        encoded = encoder(self._pad_rows([*source, EOS] for source in sources))
        logits, _ = decoder(self._pad_rows([EOS, *output] for output in outputs), encoded)
        distributions = logits.softmax(-1).cpu().numpy()
        entry_probabilities = np.zeros(distributions.shape[:2])
        prefixes = [
            child
            for index, output in enumerate(outputs)
            for position in range(len(output) + 1)
            for child in self._extend_prefix(
                _Prefix(index, position, [], self._trie, 1.0), distributions[index, position]
            )
        ]
        while prefixes:
            longer_prefixes: list[_Prefix] = []
            prefixes.sort(key=lambda prefix: prefix.position)  # to minimize padding
            for batch in batched(prefixes, _POSITIONS_PER_BATCH):
                rows = [[EOS, *outputs[item.sentence_index][: item.position], *item.tokens] for item in batch]
                order = torch.tensor([prefix.sentence_index for prefix in batch], device=self._device)
                features, _ = decoder.extract_features(
                    self._pad_rows(rows), encoder.reorder_encoder_out(encoded, order)
                )
                logits = decoder.output_layer(features[range(len(rows)), [len(row) - 1 for row in rows]])
                for prefix, distribution in zip(batch, logits.softmax(-1).cpu().numpy(), strict=True):
                    if prefix.node.is_entry:
                        probability = prefix.probability * (distribution @ self._is_boundary)
                        entry_probabilities[prefix.sentence_index, prefix.position] += probability
                    longer_prefixes += self._extend_prefix(prefix, distribution)
            prefixes = longer_prefixes
        return 1 - np.prod(1 - entry_probabilities, axis=1)

    def _extend_prefix(self, prefix: _Prefix, distribution: np.ndarray) -> Iterator[_Prefix]:
        """Yield the extensions of `prefix` by one token, except those that follow a complete entry."""
        node = prefix.node
        for token in np.flatnonzero(distribution >= self._threshold / prefix.probability).tolist():
            if token in node.children and not (node.is_entry and self._is_boundary[token]):
                probability = prefix.probability * float(distribution[token])
                yield prefix._replace(
                    tokens=[*prefix.tokens, token], node=node.children[token], probability=probability
                )

    def _pad_rows(self, rows: Iterable[list[int]]) -> torch.Tensor:
        tensors = [torch.tensor(row) for row in rows]
        return pad_sequence(tensors, batch_first=True, padding_value=PAD).to(self._device)
