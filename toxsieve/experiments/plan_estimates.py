"""What a dry run of a sweep estimates: the disk space and the GPU-hours of the stages that have to run."""

import shutil
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tabulate import tabulate

from toxsieve.core.dry_run import list_pending_downloads
from toxsieve.core.filesystem import format_byte_count
from toxsieve.corpus.size_estimation import estimate_corpus_size
from toxsieve.errors import UserError
from toxsieve.experiments import stage_types
from toxsieve.experiments.evaluation_plan import format_missing_probes
from toxsieve.experiments.settings import SweepSettings
from toxsieve.experiments.sweep_inputs import SweepInputs
from toxsieve.filters.statistics import SplitSummary
from toxsieve.launch.cache import Cache, measure_sizes, select_files
from toxsieve.launch.graph import Graph
from toxsieve.launch.pending import PendingStages
from toxsieve.launch.plan_summary import get_planned_resources
from toxsieve.launch.stage import Stage
from toxsieve.train.cost import count_weights, estimate_vocabulary_sizes, format_training_cost
from toxsieve.train.dataset import get_id_dtype
from toxsieve.train.validation import resolve_vocabulary_settings

TEXT_BYTES_PER_PAIR = 200
"""Assumed for a corpus that has not been read."""
_TEXT_BYTES_PER_TOKEN = 4
"""Assumed. It is 3.6 for Tatoeba with 4,000 subwords, and 4.6 for Global Voices with 32,000."""
_BYTES_PER_WEIGHT = 8
"""A model directory has the float32 weights twice: for fairseq and for CTranslate2."""
_BYTES_PER_SET_LINE = 50
_DISK_CATEGORIES = ("corpus", "text", "models")
_ADDED_PAIR_STAGE_TYPES = (stage_types.CLEAN.name, stage_types.ENCODE.name)
"""An external arm also has these, for a number of pairs that is unknown until its match stage has run."""


class CorpusEstimate(NamedTuple):
    """The size of one direction's corpus, after `corpus_limit`."""

    pair_count: int
    text_bytes: float
    source: str


def describe_sweep_plan(
    graph: Graph, settings: SweepSettings, all_inputs: list[SweepInputs], pending: PendingStages
) -> list[str]:
    """Return the paragraphs on disk space, GPU-hours and missing probes. Some may be empty."""
    stages = [invocation.stage for invocation in graph.invocations]
    training_count = sum(
        stage.type_name == stage_types.TRAIN.name for stage in stages if stage.name in pending
    )
    return [
        _format_disk_estimate(graph.cache, settings, all_inputs, stages, pending) if pending else "",
        _format_gpu_estimate(settings, training_count),
        format_missing_probes({inputs.direction: inputs.sets for inputs in all_inputs}),
    ]


def estimate_stage_bytes(
    settings: SweepSettings, corpus: CorpusEstimate, set_line_count: int
) -> dict[str, dict[str, float]]:
    """Return the output size of one stage, by disk category and stage type. Other types are negligible."""
    pair_count, text_bytes = corpus.pair_count, corpus.text_bytes
    vocabulary_size = max(
        estimate_vocabulary_sizes(resolve_vocabulary_settings(settings.vocab, settings.train))
    )
    token_bytes = text_bytes / _TEXT_BYTES_PER_TOKEN * get_id_dtype(vocabulary_size).itemsize
    model_bytes = _BYTES_PER_WEIGHT * count_weights(settings.model, vocabulary_size)
    if init := settings.train.init:  # it overrides the architecture
        model_bytes = sum(measure_sizes(init).values()) if init.is_dir() else 2 * init.stat().st_size
    # The factors of `pair_count` are the item sizes of each stage's arrays.
    return {
        "corpus": {
            stage_types.SPLIT.name: text_bytes + 23 * pair_count,
            stage_types.CLEAN.name: pair_count,
            stage_types.SELECT.name: pair_count,
            stage_types.ENCODE.name: token_bytes + 8 * pair_count,
            stage_types.PACK.name: token_bytes + 24 * pair_count,
        },
        "text": {stage_types.TEXT.name: text_bytes},
        "models": {
            stage_types.TRAIN.name: model_bytes,
            stage_types.TRANSLATE.name: _BYTES_PER_SET_LINE * set_line_count,
        },
    }


def _estimate_corpus(
    cache: Cache, split: Stage, inputs: SweepInputs, limit: int | None
) -> CorpusEstimate | None:
    """Return the size from the best available source, or None if there is none."""
    if sizes := cache.read_sizes(split.name) or measure_sizes(cache.get_stage_directory(split.name)):
        with suppress(UserError, FileNotFoundError):  # the stage is damaged or evicted
            pair_count = SplitSummary.read(cache.get_retained_directory(split.name)).pair_count
            text_bytes = sum(select_files(sizes, ["[0-9]*.src", "[0-9]*.tgt"]).values())
            return CorpusEstimate(pair_count, text_bytes, "the cached corpus")
    if inputs.corpora:
        size = estimate_corpus_size(inputs.corpora, inputs.direction)
        estimate = CorpusEstimate(size.pair_count, size.text_bytes, "a sample of the corpus")
    else:
        download = next(
            (each for each in list_pending_downloads() if each.path in inputs.corpus.bitext), None
        )
        if download is None or download.pair_count is None:
            return None
        source = f"{download.size_source}, at an assumed {TEXT_BYTES_PER_PAIR} bytes a pair"
        estimate = CorpusEstimate(download.pair_count, TEXT_BYTES_PER_PAIR * download.pair_count, source)
    if limit is None or limit >= estimate.pair_count:
        return estimate
    return estimate._replace(pair_count=limit, text_bytes=estimate.text_bytes * limit / estimate.pair_count)


def _format_disk_estimate(
    cache: Cache,
    settings: SweepSettings,
    all_inputs: list[SweepInputs],
    stages: list[Stage],
    pending: PendingStages,
) -> str:
    splits = {stage.label: stage for stage in stages if stage.type_name == stage_types.SPLIT.name}
    stage_counts: dict[str, Counter[str]] = defaultdict(Counter)
    for stage in stages:
        direction, _, arm = stage.label.partition(" ")
        if not (arm and stage.type_name in _ADDED_PAIR_STAGE_TYPES):
            stage_counts[direction][stage.type_name] += stage.name in pending
    rows, total_bytes = [], 0.0
    for inputs in all_inputs:
        direction = str(inputs.direction)
        corpus = _estimate_corpus(cache, splits[direction], inputs, settings.corpus_limit)
        known_corpus = corpus or CorpusEstimate(0, 0, "unknown until it is downloaded, and left out")
        stage_bytes = estimate_stage_bytes(settings, known_corpus, inputs.sets.line_count)
        sizes = [
            sum(size * stage_counts[direction][name] for name, size in stage_bytes[category].items())
            for category in _DISK_CATEGORIES
        ]
        total_bytes += sum(sizes)
        pair_count = f"{corpus.pair_count:,}" if corpus else "-"
        rows.append(
            [direction, pair_count, *map(format_byte_count, [*sizes, sum(sizes)]), known_corpus.source]
        )
    headers = ["direction", "pairs", *_DISK_CATEGORIES, "total", "corpus size from"]
    alignments = ["left", *["right"] * (len(headers) - 2), "left"]
    has_external_arm = any(inputs.external_corpora for inputs in all_inputs)
    note = " It omits the pairs that external arms add to the corpus." if has_external_arm else ""
    return (
        f"Disk: an estimated {format_byte_count(total_bytes)} more in {cache.root}, which has "
        f"{format_byte_count(_measure_free_bytes(cache.root))} free. It is from each corpus's size, at an "
        f"assumed {_TEXT_BYTES_PER_TOKEN} bytes of text a token, and from the model's weight count.{note}\n"
        + tabulate(rows, headers, "plain", colalign=alignments, disable_numparse=True)
    )


def _measure_free_bytes(path: Path) -> int:
    return shutil.disk_usage(next(filter(Path.exists, (path, *path.parents)))).free


def _format_gpu_estimate(settings: SweepSettings, training_count: int) -> str:
    if not training_count:
        return "GPU-hours: none for training, since every model is cached."
    if settings.train.init is not None:
        return "GPU-hours: not estimated, since a fine-tuned model has the architecture of train.init."
    resources = get_planned_resources(settings.launcher, stage_types.TRAIN.resources)
    if not resources.gpus:
        return "GPU-hours: none for training, since launcher.train.gpus=0."
    return format_training_cost(
        settings.model, settings.vocab, training_count, resources.nodes * resources.gpus
    )
