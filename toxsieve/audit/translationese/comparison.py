"""Measure each text set with each model, and test the differences between the sets.

The two metrics are masked-token accuracy and the trace: the sum of the singular values of a batch's sentence
embeddings. Batches are the observations. torch is imported only when a model is loaded.
"""

import random
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple, TypedDict

import numpy as np

from toxsieve.audit.translationese.samples import SetLabel
from toxsieve.core.console import ProgressBar
from toxsieve.core.records import Stored, to_record
from toxsieve.eval.intervals import Estimate

if TYPE_CHECKING:
    from torch import Tensor

METRICS = ("accuracy", "trace")
SPECTRUM_STATISTICS = ("trace", "spectral_radius", "condition_number", "log_determinant")


class AnovaEffect(NamedTuple):
    factor: Annotated[str, Stored("factor")]
    degrees_of_freedom: Annotated[int, Stored("freedom")]
    """Zero if the factor is confounded with the others."""
    sum_of_squares: Annotated[float, Stored("squares")]
    variance_fraction: Annotated[float, Stored("share")]
    f_statistic: Annotated[float | None, Stored("f")] = None
    p_value: Annotated[float | None, Stored("p")] = None


class ComparisonSummary(TypedDict):
    """The value of `translationese` in audit.json."""

    batch: int
    sets: list[dict[str, object]]
    differences: list[dict[str, object]]
    variance: dict[str, list[dict[str, object]]]
    """Records of `AnovaEffect`, by metric."""


@dataclass
class SetMeasurements:
    """The measurements of one model on one set."""

    model: str
    label: SetLabel
    mean_length: float
    """In characters per sentence. It affects both metrics."""
    spectra: np.ndarray
    """The singular values of each batch."""
    is_correct: list[list[bool]] = field(default_factory=list)
    """By batch and sentence, whether the masked token was predicted. Empty if the model cannot predict."""

    @property
    def factors(self) -> dict[str, str]:
        return {"model": self.model, "language": self.label.language, "origin": self.label.origin}

    def get_batch_values(self, metric: str) -> list[float]:
        """Return each batch's value of `metric`, which is `accuracy` or one of `SPECTRUM_STATISTICS`."""
        if metric == "accuracy":
            return [float(np.mean(batch)) for batch in self.is_correct]
        return [compute_spectrum_statistics(spectrum)[metric] for spectrum in self.spectra]


class Contrast(NamedTuple):
    baseline: SetMeasurements
    other: SetMeasurements

    def estimate_differences(self) -> dict[str, Estimate]:
        """Return `other` minus `baseline`, for each metric that both have."""
        values = {metric: [result.get_batch_values(metric) for result in self] for metric in METRICS}
        return {metric: estimate_mean_difference(*pair) for metric, pair in values.items() if all(pair)}


class TranslationeseComparison(NamedTuple):
    batch_size: int
    results: list[SetMeasurements]

    def iterate_contrasts(self) -> Iterator[Contrast]:
        """Contrast each set with the first one of the same model and language."""
        baselines: dict[tuple[str, str], SetMeasurements] = {}
        for result in self.results:
            baseline = baselines.setdefault((result.model, result.label.language), result)
            if baseline is not result:
                yield Contrast(baseline, result)

    def compute_effects(self, metric: str) -> list[AnovaEffect]:
        rows = [
            (result.factors, value) for result in self.results for value in result.get_batch_values(metric)
        ]
        factors = {name: [levels[name] for levels, _ in rows] for name in self.results[0].factors}
        return compute_anova([value for _, value in rows], factors) if rows else []

    def build_summary(self) -> ComparisonSummary:
        sets: list[dict[str, object]] = [
            {**result.factors, "characters": result.mean_length}
            | {metric: result.get_batch_values(metric) for metric in ("accuracy", *SPECTRUM_STATISTICS)}
            | {"singular_values": result.spectra.mean(axis=0).round(6).tolist()}
            for result in self.results
        ]
        differences: list[dict[str, object]] = [
            {**contrast.other.factors, "less": contrast.baseline.label.origin}
            | {metric: to_record(estimate) for metric, estimate in contrast.estimate_differences().items()}
            for contrast in self.iterate_contrasts()
        ]
        variance = {metric: list(map(to_record, self.compute_effects(metric))) for metric in METRICS}
        return ComparisonSummary(batch=self.batch_size, sets=sets, differences=differences, variance=variance)


def compare_text_sets(
    models: Sequence[str], batches: Mapping[SetLabel, list[list[str]]], seed: int
) -> TranslationeseComparison:
    """Measure `batches`, from `sample_batches`, with each of the Hugging Face encoders `models`."""
    from toxsieve.pretrained.sentence_encoder import SentenceEncoder, resolve_model_directory

    directories = {model: resolve_model_directory(model) for model in models}  # fail early on a wrong name
    results = {}
    with ProgressBar(total=2 * len(directories) * len(batches), unit=" sets", leave=False) as progress:
        for model, directory in directories.items():
            encoder = SentenceEncoder(model, exact=True)  # bfloat16 error would appear as singular values
            for label, set_batches in batches.items():
                sentences = [text for batch in set_batches for text in batch]
                embeddings = np.split(encoder.embed_texts(sentences), len(set_batches))
                spectra = np.array([compute_singular_values(batch) for batch in embeddings])
                mean_length = sum(map(len, sentences)) / len(sentences)
                results[model, label] = SetMeasurements(model, label, mean_length, spectra)
                progress.update()
            del encoder
            predictor = MaskedTokenPredictor(directory) if _supports_masked_lm(directory) else None
            for label, set_batches in batches.items():
                if predictor and predictor.is_usable:
                    is_correct = [predictor.evaluate_texts(batch, seed) for batch in set_batches]
                    # A batch is empty if the model's vocabulary lacks the script.
                    results[model, label].is_correct = is_correct if all(is_correct) else []
                progress.update()
            del predictor
    return TranslationeseComparison(len(set_batches[0]), list(results.values()))


def _supports_masked_lm(model_directory: Path) -> bool:
    from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

    from toxsieve.pretrained.huggingface import read_model_config

    config = read_model_config(model_directory)
    return config["model_type"] in MODEL_FOR_MASKED_LM_MAPPING_NAMES and not config.get("is_encoder_decoder")


class MaskedTokenPredictor:
    def __init__(self, model_directory: Path) -> None:
        from toxsieve.pretrained.huggingface import load_partial_model
        from toxsieve.pretrained.sentence_encoder import BatchTokenizer, select_device_and_dtype

        self._device, dtype = select_device_and_dtype(exact=True)
        self._batcher = BatchTokenizer(model_directory)
        model, missing_weights = load_partial_model(model_directory, "AutoModelForMaskedLM", dtype)
        self._model = model.to(self._device).requires_grad_(False)
        self.is_usable = not missing_weights and self._batcher.tokenizer.mask_token_id is not None
        """A sentence encoder is often saved without its LM head, which would then be randomly initialized."""

    def evaluate_texts(self, texts: Sequence[str], seed: int) -> list[bool]:
        """Mask a random token of each text, and return whether the top prediction is that token.

        Texts that consist of special tokens only are omitted.
        """
        tokenizer, inputs, positions, expected_ids = self._batcher.tokenizer, [], [], []
        special_ids = set(tokenizer.all_special_ids)
        for text, ids in zip(texts, self._batcher.encode_texts(texts), strict=True):
            if candidates := [index for index, token_id in enumerate(ids) if token_id not in special_ids]:
                position = random.Random(f"{seed} {text}").choice(candidates)
                inputs.append([*ids[:position], tokenizer.mask_token_id, *ids[position + 1 :]])
                positions.append(position)
                expected_ids.append(ids[position])
        predicted_ids = np.empty(len(inputs), np.int64)
        for rows, batch in self._batcher.iterate_batches(inputs, self._device):
            predicted_ids[rows] = self._predict_tokens(batch, [positions[row] for row in rows])
        return (predicted_ids == expected_ids).tolist()

    def _predict_tokens(self, batch: dict[str, "Tensor"], positions: list[int]) -> list[int]:
        rows = list(range(len(positions)))

        def select_positions(module: object, inputs: object, output: dict[str, "Tensor"]) -> None:
            output["last_hidden_state"] = output["last_hidden_state"][rows, positions, None]

        # Applying the LM head at every position would cost as much as all encoder layers.
        with self._model.base_model.register_forward_hook(select_positions):
            logits = self._model(**batch).logits
        return (logits[:, 0] if logits.shape[1] == 1 else logits[rows, positions]).argmax(-1).tolist()


def compute_singular_values(embeddings: np.ndarray) -> np.ndarray:
    """Return the singular values of the L2-normalized rows of `embeddings`, in descending order."""
    rows = embeddings.astype(np.float64)
    return np.linalg.svdvals(rows / np.linalg.norm(rows, axis=1, keepdims=True))


def drop_negligible_values(spectrum: np.ndarray) -> np.ndarray:
    """Drop the values that are zero up to rounding error, which would dominate a ratio or a product."""
    return spectrum[spectrum > spectrum[0] * np.finfo(np.float32).eps]


def compute_spectrum_statistics(spectrum: np.ndarray) -> dict[str, float]:
    spectrum = drop_negligible_values(spectrum)
    values = (spectrum.sum(), spectrum[0], spectrum[0] / spectrum[-1], np.log(spectrum).sum())
    return dict(zip(SPECTRUM_STATISTICS, map(float, values), strict=True))


def compute_anova(values: Sequence[float], factors: Mapping[str, Sequence[str]]) -> list[AnovaEffect]:
    """Run a type II analysis of variance. `factors` has each factor's level for each of `values`.

    Returns:
        The factors with several levels, their interactions, and the residual that they are tested against.
    """
    from scipy import special

    def fit_model(*columns: Sequence[object]) -> tuple[float, int]:
        """Return the residual sum of squares and the rank of the design matrix."""
        dummies = [
            [item == level for item in column] for column in columns for level in dict.fromkeys(column)
        ]
        design = np.array([np.ones(len(values)), *dummies]).T
        weights, _, rank, _ = np.linalg.lstsq(design, values)
        return float(((values - design @ weights) ** 2).sum()), int(rank)

    varying = {name: levels for name, levels in factors.items() if len(set(levels)) > 1}
    additive, saturated = fit_model(*varying.values()), fit_model(list(zip(*factors.values(), strict=True)))
    total, residual, residual_df = fit_model()[0], saturated[0], len(values) - saturated[1]
    nested_models = {
        name: (fit_model(*(varying[other] for other in varying if other != name)), additive)
        for name in varying
    }
    if saturated[1] > additive[1]:
        nested_models["interactions"] = (additive, saturated)
    effects = []
    for name, (reduced, full) in nested_models.items():
        df = full[1] - reduced[1]
        squares = max(reduced[0] - full[0], 0) if df else 0.0
        f_statistic = squares / df / (residual / residual_df) if df and residual else None
        p_value = None if f_statistic is None else float(special.fdtrc(df, residual_df, f_statistic))
        effects.append(AnovaEffect(name, df, squares, squares / total if total else 0, f_statistic, p_value))
    return [*effects, AnovaEffect("between batches", residual_df, residual, residual / total if total else 0)]


def estimate_mean_difference(first: Sequence[float], second: Sequence[float]) -> Estimate:
    """Return the mean of `second` minus the mean of `first`, with Welch's 95% confidence interval."""
    from scipy import stats  # slow to import, and most audits compare no sets

    difference = float(np.mean(second) - np.mean(first))
    if not (np.var(first) or np.var(second)):  # scipy's interval is undefined
        return Estimate(difference, difference, difference)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Precision loss")  # raised if one sample is constant
        low, high = stats.ttest_ind(second, first, equal_var=False).confidence_interval()
    return Estimate(difference, float(low), float(high))
