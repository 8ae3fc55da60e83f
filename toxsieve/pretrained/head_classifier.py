"""Classifying texts with a sentence encoder and a `LinearHead`. Importing this module imports torch."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from toxsieve.pretrained.linear_head import LinearHead
from toxsieve.pretrained.sentence_encoder import SentenceEncoder


def load_head_encoder(name: str) -> SentenceEncoder:
    """Load the encoder `name` in the precision that heads are both fitted and applied in."""
    return SentenceEncoder(name, exact=True, allow_int8=True)


class HeadClassifier:
    """Scores each text alone.

    Args:
        encoder_directory: The head's encoder, if it is already downloaded.
    """

    def __init__(self, head_path: Path, encoder_directory: Path | None = None) -> None:
        self._head = LinearHead.read(head_path)
        self._encoder = load_head_encoder(str(encoder_directory or self._head.encoder))

    def score_texts(self, texts: Sequence[str]) -> np.ndarray:
        """Return the probability that each of `texts` is toxic. It is 0 for a text with no letters."""
        probabilities = np.zeros(len(texts))
        if indices := [index for index, text in enumerate(texts) if any(map(str.isalpha, text))]:
            embeddings = self._encoder.embed_texts([texts[index] for index in indices])
            probabilities[indices] = self._head.compute_probabilities(embeddings)
        return probabilities
