"""Fitting a `LinearHead`, with the strength of its regularization chosen by cross-validation."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from toxsieve.errors import UserError
from toxsieve.pretrained.head_labels import LabelledText
from toxsieve.pretrained.huggingface import import_optional_module
from toxsieve.pretrained.linear_head import LinearHead

if TYPE_CHECKING:
    from sklearn.linear_model import LogisticRegression

FOLD_COUNT = 5
MIN_GROUPS_PER_CLASS = 10
_L2_STRENGTHS = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0)
_IDENTITY_WEIGHT = 0.4
"""The fraction of the non-toxic class's weight that mentions of identity have, however many they are."""

type Fold = tuple[np.ndarray, np.ndarray]
"""The indices of the training examples and of the held-out ones."""


class TrainingSet:
    """Labelled texts, followed by non-toxic mentions of identity. The two classes have equal weight.

    Raises:
        UserError: A class of `examples` has fewer than `MIN_GROUPS_PER_CLASS` groups.
    """

    def __init__(self, examples: Sequence[LabelledText], identity_mentions: Sequence[LabelledText]) -> None:
        counts = [len({x.group for x in examples if x.is_toxic == label}) for label in (True, False)]
        if min(counts) < MIN_GROUPS_PER_CLASS:
            raise UserError(
                f"The labels have {counts[0]} toxic and {counts[1]} non-toxic sentences, counting a repeated"
                f" sentence or a group once. At least {MIN_GROUPS_PER_CLASS} of each are needed."
            )
        self.examples = [*examples, *identity_mentions]
        self.texts = [example.text for example in self.examples]
        self.is_toxic = np.array([example.is_toxic for example in self.examples])
        self.is_identity = np.arange(len(self.examples)) >= len(examples)
        identity_weight = _IDENTITY_WEIGHT if identity_mentions else 0
        kinds = np.where(self.is_identity, 2, self.is_toxic)
        totals = np.array([1 - identity_weight, 1, identity_weight]) * len(kinds) / 2
        self.sample_weights = totals[kinds] / np.bincount(kinds)[kinds]

    def split_folds(self) -> list[Fold]:
        splitter_type = import_optional_module("sklearn").model_selection.StratifiedGroupKFold
        splitter = splitter_type(FOLD_COUNT, shuffle=True, random_state=0)
        return list(splitter.split(self.texts, self.is_toxic, [example.group for example in self.examples]))

    def fit_model(self, embeddings: np.ndarray, l2_strength: float, rows: np.ndarray) -> "LogisticRegression":
        """Fit a model on the examples at the indices `rows`."""
        model_type = import_optional_module("sklearn").linear_model.LogisticRegression
        model = model_type(alpha=l2_strength, max_iter=1000)
        return model.fit(embeddings[rows], self.is_toxic[rows], sample_weight=self.sample_weights[rows])


class HeadFit(NamedTuple):
    head: LinearHead
    l2_strength: float
    held_out_probabilities: np.ndarray
    """For each example, the probability from the fold that it was not fitted on."""


def fit_head(training_set: TrainingSet, embeddings: np.ndarray, encoder: str, training_data: str) -> HeadFit:
    """Fit a head with the L2 strength that has the lowest cross-validated log loss.

    Args:
        embeddings: A row for each text of `training_set`.
        encoder, training_data: The fields of the head.
    """
    log_loss = import_optional_module("sklearn").metrics.log_loss
    labels, folds = training_set.is_toxic, training_set.split_folds()
    probabilities = {strength: np.empty(len(labels)) for strength in _L2_STRENGTHS}
    for strength, values in probabilities.items():
        for train_rows, test_rows in folds:
            model = training_set.fit_model(embeddings, strength, train_rows)
            values[test_rows] = model.predict_proba(embeddings[test_rows])[:, 1]
    best_strength = min(
        probabilities,
        key=lambda x: log_loss(labels, probabilities[x], sample_weight=training_set.sample_weights),
    )
    model = training_set.fit_model(embeddings, best_strength, np.arange(len(labels)))
    bias, *weights = (round(float(value), 4) for value in (*model.intercept_, *model.coef_[0]))
    head = LinearHead(encoder=encoder, training_data=training_data, bias=bias, weights=weights)
    return HeadFit(head, best_strength, probabilities[best_strength])
