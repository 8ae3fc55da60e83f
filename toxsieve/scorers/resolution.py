"""`resolve_scorer`, which turns the settings of `scorers.NAME` into a `Scorer`."""

from functools import partial
from pathlib import Path
from typing import TypedDict

from toxsieve.errors import UserError
from toxsieve.filters.user_functions import UserFunction
from toxsieve.pretrained.huggingface import POOLING_PATTERNS, read_model_config
from toxsieve.pretrained.linear_head import BUILT_IN_HEAD, LinearHead, is_head_file
from toxsieve.scorers.base import Scorer
from toxsieve.scorers.command import CommandScorer, resolve_command
from toxsieve.scorers.function import FunctionScorer
from toxsieve.scorers.models import (
    ClassifierScorer,
    HeadScorer,
    SimilarityScorer,
    fetch_model_files,
    find_label_index,
)
from toxsieve.scorers.settings import BUILTIN_CLASSIFIER, ScorerSettings


class _CommonFields(TypedDict):
    key: str
    scores_sentences: bool
    version: str | None


def resolve_scorer(name: str, settings: ScorerSettings, needs_source: bool = False) -> Scorer:
    """Return the scorer `name`, after downloading its model and validating it without running it.

    Args:
        needs_source: Reject a function that a job could not import, such as one defined in a notebook.

    Raises:
        UserError: The model, function or program does not exist, or is not of the expected type.
    """
    key = f"scorers.{name}"
    common = _CommonFields(
        key=f"{key}.{settings.kind}", scores_sentences=settings.scores_sentences, version=settings.version
    )
    if settings.command:
        arguments, files = resolve_command(common["key"], settings.command)
        return CommandScorer(**common, arguments=arguments, files=files)
    if settings.function:
        function = UserFunction.resolve(settings.function, common["key"])
        return FunctionScorer(**common, function=function.require_source() if needs_source else function)
    if settings.encoder:
        directory, files = fetch_model_files(settings.encoder, read_model_config, POOLING_PATTERNS)
        return SimilarityScorer(**common, directory=directory, files=files)
    assert settings.classifier
    is_builtin = settings.classifier == BUILTIN_CLASSIFIER
    path = BUILT_IN_HEAD if is_builtin else Path(settings.classifier).expanduser().absolute()
    if is_head_file(path):
        if settings.label is not None:
            raise UserError(
                f"{key}.label applies to a Hugging Face classifier. A fitted head has one output."
            )
        encoder = LinearHead.read(path).encoder
        directory, files = fetch_model_files(encoder, read_model_config, POOLING_PATTERNS)
        return HeadScorer(**common, directory=directory, files=files, head=path)
    find_index = partial(find_label_index, label=settings.label, key=key)
    directory, files = fetch_model_files(settings.classifier, find_index)
    label_index = find_index(directory, settings.classifier) if directory.is_dir() else 0  # 0 in a dry run
    return ClassifierScorer(**common, directory=directory, files=files, label_index=label_index)
