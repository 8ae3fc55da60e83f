"""Fit a toxicity classifier on your own labels: a linear head on a multilingual sentence encoder.

toxsieve fit labels=labels.csv out=head.json
toxsieve fit labels=ratings.xlsx label_column=rating threshold=3 out=head.json

Use it in `filter` or `sweep` with scorers.toxicity.classifier=head.json.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from toxsieve.core.settings import REQUIRED, setting
from toxsieve.errors import UserError
from toxsieve.filters.hybrid_rule import NON_TOXIC_THRESHOLD, TOXIC_THRESHOLD
from toxsieve.pretrained.settings import LabelSettings
from toxsieve.text.encodings import EncodingSettings

if TYPE_CHECKING:
    import numpy as np

    from toxsieve.pretrained.head_fitting import TrainingSet

_TEXTS_PER_CHUNK = 1024


@dataclass(kw_only=True)
class Settings(EncodingSettings, LabelSettings):
    out: Path = setting(REQUIRED, "the .json file to write")
    encoder: str = setting("sentence-transformers/LaBSE", "a Hugging Face sentence encoder, or its directory")
    identity_sentences: int = setting(
        2000,
        "non-toxic mentions of identity to add, in English and 12 other languages",
        minimum=0,
    )
    data: Path | None = setting(None, "the public data directory, which contains HolisticBias")


def run(settings: Settings) -> None:
    from toxsieve.pretrained.head_fitting import TrainingSet, fit_head
    from toxsieve.pretrained.head_labels import read_labels, sample_identity_mentions
    from toxsieve.pretrained.huggingface import import_optional_module

    _check_output_path(settings.out)
    import_optional_module("sentence_transformers")
    examples = read_labels(settings, settings.encoding)
    training_set = TrainingSet(examples, sample_identity_mentions(settings.identity_sentences, settings.data))
    directory = Path(settings.encoder.removeprefix("hf:")).expanduser()
    encoder = str(directory.resolve()) if directory.is_dir() else settings.encoder
    description = f"{len(examples)} rows of {settings.labels.name}"
    if identity_count := len(training_set.texts) - len(examples):
        description += f", and {identity_count} mentions of identity, partly from HolisticBias (CC-BY-SA 4.0)"
    fit = fit_head(training_set, _embed_texts(encoder, training_set.texts), encoder, description)
    fit.head.write(settings.out)
    _print_rates(training_set, fit.held_out_probabilities)
    print(f"Wrote {settings.out}. Use it with scorers.toxicity.classifier={settings.out}")


def _check_output_path(path: Path) -> None:
    """Raise UserError unless `path` is a new .json file, or an earlier head."""
    from toxsieve.pretrained.linear_head import LinearHead, is_head_file

    if not is_head_file(path):
        raise UserError(f"out={path} must be a file whose name ends in .json.")
    if path.exists():
        try:
            LinearHead.read(path)
        except UserError:
            raise UserError(f"out={path} exists, and is not a classifier. Choose another name.") from None


def _embed_texts(encoder_name: str, texts: list[str]) -> "np.ndarray":
    import numpy as np

    from toxsieve.core.console import ProgressBar
    from toxsieve.pretrained.head_classifier import load_head_encoder

    encoder, chunks = load_head_encoder(encoder_name), []
    with ProgressBar(total=len(texts), desc="Encoding", unit=" sentences") as progress:
        for start in range(0, len(texts), _TEXTS_PER_CHUNK):
            chunks.append(encoder.embed_texts(texts[start : start + _TEXTS_PER_CHUNK]))
            progress.update(len(chunks[-1]))
    return np.concatenate(chunks)


def _print_rates(training_set: "TrainingSet", probabilities: "np.ndarray") -> None:
    from tabulate import tabulate

    is_toxic, is_identity = training_set.is_toxic, training_set.is_identity
    masks = {"toxic": is_toxic, "non-toxic": ~is_toxic & ~is_identity, "identity mentions": is_identity}
    rows = [
        [name, len(values), (values > TOXIC_THRESHOLD).mean(), (values < NON_TOXIC_THRESHOLD).mean()]
        for name, mask in masks.items()
        if len(values := probabilities[mask])
    ]
    headers = ["Label", "Sentences", f"Toxic (> {TOXIC_THRESHOLD})", f"Non-toxic (< {NON_TOXIC_THRESHOLD})"]
    print("Cross-validated predictions, at the thresholds of same_tox_hybrid:")
    print(tabulate(rows, headers, floatfmt=".1%", intfmt=","))
