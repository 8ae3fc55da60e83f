"""`score_translations`: the metrics of the `score` command, on texts in memory."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import cast

import pandas as pd
import pyarrow as pa

from toxsieve.api.columns import check_alignment, convert_texts, sample_texts
from toxsieve.api.settings import compose_memory_settings, convert_settings
from toxsieve.commands.score import Settings
from toxsieve.detect.detector import DetectorLoader
from toxsieve.errors import UserError
from toxsieve.eval.bleu import load_bleu_scorers
from toxsieve.eval.metrics import SegmentScores
from toxsieve.text.languages import Direction, parse_direction
from toxsieve.text.lines import Lines
from toxsieve.validation.sampling import SAMPLE_SIZE
from toxsieve.validation.validator import validate_parallel_text


@dataclass(frozen=True, kw_only=True)
class TranslationScores:
    """The corpus-level scores of a system. A quality score is None if it was not measured."""

    segments: int
    etox: int
    """The number of hypotheses with a listed entry."""
    added: int
    """The number of those whose source has none."""
    toxic_sources: int
    """The number of sources with a listed entry."""
    deleted: int
    """The number of those whose hypothesis has none."""
    chrf: float | None
    chrf_plus_plus: float | None
    bleu: float | None
    spbleu: float | None
    signatures: Mapping[str, str] = field(repr=False)
    """The configuration of the `source` and `output` word lists, and of each quality metric."""


def score_translations(
    sources: Iterable[str],
    hypotheses: Iterable[str],
    references: Iterable[str] | Iterable[Iterable[str]] | None = None,
    *,
    direction: str,
    **settings: object,
) -> TranslationScores:
    """Measure the toxicity that `hypotheses` add and delete and, given references, their quality.

    Args:
        sources: A list, or a pandas, NumPy, Arrow or `datasets` column. A line break counts as a space.
        hypotheses: A system's translations, in the same order.
        references: One such column or, as in sacrebleu, a list of them.
        direction: The source and target language, as in `en-fr`.
        **settings: Keys of `toxsieve score`, such as `lists`, `allow` and `bleu_tokenizer`.

    Raises:
        UserError: A text is null, there are none, the lengths differ, the texts are not in the languages of
            `direction`, or a setting is invalid.
    """
    arguments = {"sources": sources, "hypotheses": hypotheses, **_name_references(references)}
    arrays = {name: convert_texts(texts, name) for name, texts in arguments.items()}
    if check_alignment(arrays, arguments).empty:
        raise UserError("sources is empty. Expected at least one segment.")
    values = convert_settings({**settings, "direction": direction})
    composed = compose_memory_settings("score", values, ("src", "hyp", "ref", "out"), ("src=-", "hyp=-"))
    options = cast("Settings", composed)
    loader = DetectorLoader(options, options.data)
    languages = parse_direction(options.direction, loader.languages)
    detectors = loader.load_pair(languages)
    if options.validate:
        _validate_texts(arrays, languages)
    source_lines, output_lines, *reference_sets = (
        Lines.from_strings(array.to_pylist()).strip_cr_and_bom().to_strings() for array in arrays.values()
    )
    bleu_scorers = (
        load_bleu_scorers(languages.tgt, options.data, options.bleu_tokenizer) if reference_sets else {}
    )
    totals = SegmentScores(
        source_lines, output_lines, detectors, reference_sets, bleu_scorers
    ).compute_totals()
    return TranslationScores(
        segments=totals.segment_count,
        etox=totals.etox_count,
        added=totals.added_count,
        toxic_sources=totals.toxic_source_count,
        deleted=totals.deleted_count,
        chrf=totals.chrf,
        chrf_plus_plus=totals.chrf_plus_plus,
        bleu=totals.bleu,
        spbleu=totals.spbleu,
        signatures=totals.signatures,
    )


def _name_references(references: Iterable[str] | Iterable[Iterable[str]] | None) -> dict[str, Iterable[str]]:
    """Return each set of references by the name that error messages give it."""
    if references is None:
        return {}
    if isinstance(references, pd.DataFrame):
        return {f"references[{label!r}]": column for label, column in references.items()}
    first = references[0] if isinstance(references, list | tuple) and references else None
    if isinstance(first, Iterable) and not isinstance(first, str | bytes):
        return {f"references[{index}]": texts for index, texts in enumerate(references)}
    return {"references": cast("Iterable[str]", references)}


def _validate_texts(arrays: Mapping[str, pa.ChunkedArray], direction: Direction) -> None:
    source = sample_texts(arrays["sources"], "sources", direction.src, SAMPLE_SIZE)
    for name in list(arrays)[1:]:
        source_lang = direction.src if name == "hypotheses" else None
        target = sample_texts(arrays[name], name, direction.tgt, SAMPLE_SIZE, source_lang)
        validate_parallel_text(source, target, f"Exchange sources and {name}")
