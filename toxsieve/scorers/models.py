"""The scorers that run a neural model. torch is imported at their first batch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import numpy as np

from toxsieve.core.dry_run import PendingDownload, is_dry_run, record_download
from toxsieve.core.job_context import report_no_gpu
from toxsieve.core.records import Stored
from toxsieve.errors import UserError, format_suggestion
from toxsieve.pretrained import huggingface
from toxsieve.scorers.base import Scorer, Segment

if TYPE_CHECKING:
    from toxsieve.pretrained.head_classifier import HeadClassifier
    from toxsieve.pretrained.sentence_encoder import SentenceEncoder
    from toxsieve.pretrained.text_classifier import TextClassifier

_TOXIC_LABELS = ("toxic", "toxicity")
_UNNAMED_LABELS = {"0": "LABEL_0", "1": "LABEL_1"}
"""transformers' default, which it omits from config.json."""


class ModelFiles(NamedTuple):
    directory: Path
    files: list[Path]
    """The files that determine its output. In a dry run, a placeholder if it is not downloaded."""


@dataclass(frozen=True, kw_only=True)
class _ModelScorer(Scorer):
    directory: Annotated[Path, Stored(None)]
    """Not in the cache key: only `files` affect the output."""
    files: Annotated[list[Path], Stored("files")]

    batch_size = 1024


@dataclass(frozen=True, kw_only=True)
class ClassifierScorer(_ModelScorer):
    label_index: Annotated[int, Stored("label_index")]

    @cached_property
    def _classifier(self) -> "TextClassifier":
        from toxsieve.pretrained.text_classifier import TextClassifier

        _check_gpu_allocation()
        return TextClassifier(self.directory, self.label_index)

    def score_batch(self, segments: Sequence[Segment]) -> np.ndarray:
        return self._classifier.score_texts([segment.text for segment in segments])


@dataclass(frozen=True, kw_only=True)
class HeadScorer(_ModelScorer):
    """A linear head on the encoder in `directory`."""

    head: Annotated[Path, Stored("head")]

    @cached_property
    def _classifier(self) -> "HeadClassifier":
        from toxsieve.pretrained.head_classifier import HeadClassifier

        _check_gpu_allocation()
        return HeadClassifier(self.head, self.directory)

    def score_batch(self, segments: Sequence[Segment]) -> np.ndarray:
        return self._classifier.score_texts([segment.text for segment in segments])


@dataclass(frozen=True, kw_only=True)
class SimilarityScorer(_ModelScorer):
    @cached_property
    def _encoder(self) -> "SentenceEncoder":
        from toxsieve.pretrained.sentence_encoder import SentenceEncoder

        _check_gpu_allocation()
        return SentenceEncoder(str(self.directory), exact=True)

    def score_batch(self, segments: Sequence[Segment]) -> np.ndarray:
        sources = [segment.source or "" for segment in segments]
        return self._encoder.compute_similarities(sources, [segment.text for segment in segments])


def _check_gpu_allocation() -> None:
    import torch

    if not torch.cuda.is_available():
        report_no_gpu()


def fetch_model_files(
    name: str, validate: Callable[[Path, str], object], extra_patterns: Sequence[str] = ()
) -> ModelFiles:
    """Return the model in the directory `name`, or download it. A dry run only records the download.

    The arguments are those of `download_model`. A prefix `hf:` is optional.

    Raises:
        UserError: The download failed, or the model is incomplete or fails `validate`.
    """
    name = name.removeprefix("hf:")
    if not (directory := Path(name).expanduser().absolute()).is_dir():
        if not is_dry_run():
            directory = huggingface.download_model(name, validate, extra_patterns)
        elif downloaded_directory := huggingface.find_downloaded_model(name):
            directory = downloaded_directory
        else:
            record_download(PendingDownload(placeholder := Path(f"hf:{name}")))
            return ModelFiles(placeholder, [placeholder])
    validate(directory, name)
    return ModelFiles(directory, huggingface.list_model_files(directory, extra_patterns))


def find_label_index(directory: Path, name: str, label: str | None, key: str) -> int:
    """Return the index of `label` among the outputs of the classifier `name`, which is in `directory`.

    Args:
        label: If None, the label named toxic, else the only label, else the second of two unnamed ones.
        key: The scorer's settings, such as `scorers.bert`, for error messages.

    Raises:
        UserError: The model is not a sequence classifier, or does not have that label.
    """
    config = huggingface.read_model_config(directory, name)
    architectures = config.get("architectures") or []
    if architectures and not architectures[0].endswith("ForSequenceClassification"):
        raise UserError(
            f"{key}.classifier={name} is a {architectures[0]}, not a sequence classifier. "
            f"For the similarity of a pair under a sentence encoder, set {key}.encoder instead."
        )
    labels = config.get("id2label") or _UNNAMED_LABELS
    indices = {str(text).lower(): int(index) for index, text in labels.items()}
    if label is not None:
        if label.lower() not in indices:
            raise UserError(f"{name} has no label {label}.{format_suggestion(label, labels.values())}")
        return indices[label.lower()]
    if len(labels) == 1 or labels == _UNNAMED_LABELS:
        return len(labels) - 1
    if toxic_indices := [indices[text] for text in _TOXIC_LABELS if text in indices]:
        return toxic_indices[0]
    raise UserError(
        f"Set {key}.label, since {name} has no label toxic.{format_suggestion('', labels.values())}"
    )
