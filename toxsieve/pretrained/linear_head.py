"""A logistic regression on a sentence encoder's embeddings, stored as one JSON file. It imports no torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np

from toxsieve.core.filesystem import read_versioned_json, wrap_corruption_errors, write_json
from toxsieve.core.records import Stored, from_record, to_record
from toxsieve.errors import UserError

BUILT_IN_HEAD = Path(__file__).with_name("toxicity_head.json")
"""The classifier of `same_tox_hybrid`. benchmarks/filter_quality_head.py fits it."""
_FORMAT = 1


def is_head_file(path: Path) -> bool:
    """Return whether `path` names a head, as opposed to a Hugging Face model. It need not exist."""
    return path.suffix.lower() == ".json" and not path.is_dir()


@dataclass(frozen=True, kw_only=True)
class LinearHead:
    encoder: Annotated[str, Stored("encoder")]
    """A name for `resolve_model_directory`."""
    training_data: Annotated[str, Stored("training_data")]
    """A description of the labels, with their credit."""
    bias: Annotated[float, Stored("bias")]
    weights: Annotated[list[float], Stored("weights")]

    @classmethod
    def read(cls, path: Path) -> "LinearHead":
        """Raise UserError if `path` is missing, or is not a head."""
        if not path.is_file():
            raise UserError(f"The classifier {path} does not exist. `toxsieve fit` writes such a file.")
        record = read_versioned_json(path, _FORMAT)
        with wrap_corruption_errors(path):
            head = from_record(cls, {name: value for name, value in record.items() if name != "format"})
            if not isinstance(head.encoder, str) or not np.isfinite([head.bias, *head.weights]).all():
                raise ValueError("Expected an encoder name and finite weights.")
        return head

    def write(self, path: Path) -> None:
        write_json(path, {"format": _FORMAT, **to_record(self)})

    def compute_probabilities(self, embeddings: np.ndarray) -> np.ndarray:
        """Return the probability of the positive class for each row of `embeddings`.

        Raises:
            UserError: The rows do not have one value for each weight.
        """
        if embeddings.shape[1] != len(self.weights):
            raise UserError(
                f"The classifier has {len(self.weights)} weights, but its encoder {self.encoder} has"
                f" {embeddings.shape[1]} dimensions. Fit it again with `toxsieve fit`."
            )
        return np.exp(-np.logaddexp(0, -(embeddings @ np.array(self.weights) + self.bias)))
