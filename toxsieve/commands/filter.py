"""Filter a parallel corpus by the toxicity of its two sides, in one pass for all arms.

  toxsieve filter direction=en-fr src=train.en tgt=train.fr out=filtered
  toxsieve filter direction=en-fr bitext=[a.tmx,b.tsv.gz] arms=[no_add] clean.enabled=true out=filtered
  zcat corpus.tsv.gz | toxsieve filter direction=en-fr bitext=- arms=[no_add] out=- > kept.tsv
  toxsieve filter direction=en-fr bitext=a.parquet output_format=input out=filtered arms=[good] \\
    custom_arms.good.keep='tgt_tox == 0 or bicleaner_score > 0.8'

It writes <arm>/train.<lang>, <arm>/rejected.jsonl and summary.json. Cleaning is off by default.
"""

import logging
import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from toxsieve.core.settings import REQUIRED, setting
from toxsieve.corpus.settings import CorpusSettings
from toxsieve.detect.settings import MatchSettings
from toxsieve.errors import UserError
from toxsieve.filters.arms import DEFAULT_ARMS, override_matcher, resolve_arm
from toxsieve.filters.settings import ArmDefinitionSettings, CleanSettings
from toxsieve.scorers.settings import ScorersSettings
from toxsieve.text.file_formats import has_corpus_suffix

if TYPE_CHECKING:
    from toxsieve.corpus.loading import Corpus
    from toxsieve.detect.detector import DetectorLoader
    from toxsieve.filters.cleaning import Cleaner
    from toxsieve.filters.selector import ArmSelector
    from toxsieve.filters.writers import PairWriter
    from toxsieve.text.languages import Direction

logger = logging.getLogger(__name__)

_STANDARD_STREAM = Path("-")
_MAX_DEFAULT_WORKERS = 8
"""One process splits the input for all workers, so more seldom help, and each holds blocks in memory."""


@dataclass(kw_only=True)
class Settings(ScorersSettings, ArmDefinitionSettings, MatchSettings, CorpusSettings):
    direction: str = setting(REQUIRED, "the source and target language, as in eng_Latn-fra_Latn or en-fr")
    out: Path | None = setting(None, "the output directory; - writes one arm to standard output, as TSV")
    arms: list[str] = setting(
        list(DEFAULT_ARMS),
        "the arms to write: these, no_new_tox, same_tox, same_tox_hybrid, random, or custom ones",
    )
    seed: int = setting(0, "the seed of the random arm", minimum=0)
    clean: CleanSettings = setting(CleanSettings(enabled=False), "cleaning, the same for all arms")
    output_format: str = setting(
        "text",
        "a text file for each side, or each table in its own format with all columns",
        choices=("text", "input"),
    )
    compress: str | None = setting(None, "compress the output files", choices=("gz", "xz", "bz2", "zst"))
    workers: int | None = setting(None, "worker processes; by default one per core, up to 8", minimum=1)
    data: Path | None = setting(None, "the directory that has Toxicity-200, or to download it to")


def run(settings: Settings) -> None:
    out = _resolve_output_path(settings)

    from toxsieve.core.hashing import capture_inputs, verify_inputs
    from toxsieve.core.job_context import get_cpu_count
    from toxsieve.corpus.loading import find_corpora, list_corpus_files
    from toxsieve.detect.detector import DetectorLoader
    from toxsieve.filters.pipeline import filter_corpora
    from toxsieve.text.languages import parse_direction

    loader = DetectorLoader(settings, settings.data)
    direction = parse_direction(settings.direction, loader.languages)
    find_corpora(settings, direction)  # a missing file is reported before the word lists are downloaded
    selector = build_selector(settings, loader, direction)
    request = selector.column_request
    uses_scores = settings.clean.min_score is not None or selector.needs_scores or "score" in request.names
    corpora = find_corpora(settings, direction, uses_scores, request)
    cleaner = build_cleaner(settings, direction)
    inputs = [*list_corpus_files(settings, direction), *settings.clean.overlap, settings.add, settings.allow]
    is_piped = out == _STANDARD_STREAM
    snapshots = capture_inputs(inputs if is_piped else ())  # a FilterDirectory verifies its inputs itself
    corpora = [replace(corpus, keeps_rows=settings.output_format == "input") for corpus in corpora]
    with _open_writer(settings, out, corpora, direction, inputs) as writer:
        summary = filter_corpora(
            corpora,
            writer,
            direction=direction,
            cleaner=cleaner,
            selector=selector,
            worker_count=settings.workers or min(get_cpu_count(), _MAX_DEFAULT_WORKERS),
            validate=settings.validate,
        )
    verify_inputs(snapshots)
    print(summary.format_text(), file=sys.stderr if is_piped else sys.stdout)
    for name in (name for name, arm in summary.arms.items() if not arm.kept_count):
        logger.warning("toxsieve: the arm %s keeps no pair.", name)
    if not is_piped:
        print(f"\nResults: {out} (a directory for each arm, and summary.json)")


def build_selector(settings: Settings, loader: "DetectorLoader", direction: "Direction") -> "ArmSelector":
    """Resolve the arms, their scorers and their word lists. `loader` has the shared lists."""
    from toxsieve.detect.detector import DetectorLoader, DetectorPair
    from toxsieve.filters.selector import ArmSelector
    from toxsieve.scorers.columns import ColumnScorers

    def load_own_detectors(matcher: Mapping[str, object]) -> DetectorPair:
        return DetectorLoader(override_matcher(settings, matcher), settings.data).load_pair(direction)

    names = dict.fromkeys(settings.arms)
    arms = [resolve_arm(name, settings.custom_arms, settings.seed, settings.random_size) for name in names]
    scorers = ColumnScorers(settings.scorers, arms, direction)
    for name in sorted(settings.scorers.keys() - scorers.used_names):
        logger.warning("toxsieve: no arm reads scorers.%s, so it is not run.", name)
    return ArmSelector(arms, loader.load_pair(direction), load_own_detectors, scorers)


def build_cleaner(settings: Settings, direction: "Direction") -> "Cleaner":
    from toxsieve.filters.cleaning import Cleaner
    from toxsieve.text.encodings import resolve_auxiliary_encodings

    encodings = resolve_auxiliary_encodings(settings.clean.overlap, settings.encoding)
    return Cleaner(settings.clean, direction, encodings=encodings, validate=settings.validate)


def _open_writer(
    settings: Settings, out: Path, corpora: list["Corpus"], direction: "Direction", inputs: list[Path | None]
) -> AbstractContextManager["PairWriter"]:
    from toxsieve.filters import table_writer, writers

    writes_tables = settings.output_format == "input"
    if out == _STANDARD_STREAM:
        if not writes_tables:
            return nullcontext(writers.TsvWriter(sys.stdout.buffer, preserve_rows=len(corpora) == 1))
        if len(corpora) > 1:
            raise UserError(
                "With output_format=input, standard output takes one table. Set out= to a directory."
            )
        return nullcontext(table_writer.TableStreamWriter(corpora, [sys.stdout.buffer]))
    names = [f"train.{language}" for language in direction]
    if writes_tables:
        table_writer.check_tables(corpora, direction)
        names = list(table_writer.choose_table_names(corpora).values())
    arm_names = list(dict.fromkeys(settings.arms))
    directory = writers.FilterDirectory(out, inputs, settings, arm_names, names, settings.compress)
    if writes_tables:
        return writers.open_directory_writer(directory, partial(table_writer.TableDirectoryWriter, corpora))
    return writers.open_directory_writer(directory)


def _resolve_output_path(settings: Settings) -> Path:
    """Return the output directory, or "-". Raise UserError if it conflicts with the other settings."""
    out = settings.out or (_STANDARD_STREAM if _STANDARD_STREAM in settings.bitext else None)
    if out is None:
        raise UserError("out= is required: an output directory, or - for standard output.")
    if has_corpus_suffix(out) and not out.is_dir():
        raise UserError(
            f"out= must be a directory, but {out} looks like a file. For one TSV, write an arm to standard "
            "output: arms=[no_add] out=- > kept.tsv. For compressed files in a directory, add compress=gz. "
            "To keep a table's format and columns, add output_format=input."
        )
    if not settings.arms:
        raise UserError(f"arms= is empty. Choose from: {', '.join(DEFAULT_ARMS)}.")
    matched_arms = {settings.random_size, *(arm.random_size for arm in settings.custom_arms.values())}
    if unused_arms := [name for name in settings.custom_arms if name not in {*settings.arms, *matched_arms}]:
        logger.warning("toxsieve: %s is not in arms=, so it is not written.", ", ".join(unused_arms))
    if out == _STANDARD_STREAM and len(set(settings.arms)) > 1:
        raise UserError("Standard output takes one arm. Add arms=[no_add], or set out= to a directory.")
    if out == _STANDARD_STREAM and settings.compress:
        raise UserError("compress= requires an output directory. Pipe standard output through a compressor.")
    return out
