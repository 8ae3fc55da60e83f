"""Resolve, download and validate all inputs of a sweep, so that user errors surface before any job starts."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from pathlib import Path

from toxsieve import __version__
from toxsieve.core.filesystem import write_atomically
from toxsieve.core.hashing import memoize_scan
from toxsieve.corpus.loading import Corpus, check_corpus, find_corpora
from toxsieve.corpus.reader_revision import add_reader_key, trace_corpus
from toxsieve.corpus.settings import CorpusSettings
from toxsieve.datasets import catalog, synthetic
from toxsieve.datasets.evaluation_sets import EvaluationSets, check_public_sets, resolve_sets
from toxsieve.datasets.public_corpora import PublicCorpus, resolve_public_corpus
from toxsieve.datasets.settings import ReferenceSetSettings
from toxsieve.detect.detector import Detector, DetectorLoader, DetectorPair
from toxsieve.errors import UserError
from toxsieve.experiments import stage_types
from toxsieve.experiments.corpus_input import CorpusInput
from toxsieve.experiments.inputs import (
    FileUsage,
    check_file_usages,
    list_parallel_file_usages,
    list_set_file_usages,
    parse_directions,
    validate_sets,
)
from toxsieve.experiments.model_reuse import list_cached_stages
from toxsieve.experiments.settings import MatcherOverrides, SweepSettings
from toxsieve.filters.arms import Arm, resolve_arm
from toxsieve.filters.cleaning import get_cleaning_policy, read_overlap_file
from toxsieve.filters.statistics import SplitSummary
from toxsieve.filters.toxicity import build_no_scores_error
from toxsieve.launch.cache import Cache
from toxsieve.text.encodings import resolve_encoding, select_per_file_encodings
from toxsieve.text.languages import Direction
from toxsieve.train.fairseq_install import ensure_fairseq
from toxsieve.train.validation import validate_training_settings
from toxsieve.validation.sampling import ValidationPolicy
from toxsieve.validation.validator import validate_corpora

logger = logging.getLogger(__name__)
_ARM_CORPUS_KEY_PATTERN = r"\b(src|tgt|bitext|columns|header)="


@dataclass
class SweepInputs:
    """The inputs of one direction."""

    direction: Direction
    corpus: CorpusSettings
    corpora: list[Corpus]
    """Empty in a dry run if the corpus has not been downloaded."""
    sets: EvaluationSets
    filter_detectors: DetectorPair
    score_detectors: DetectorPair
    hidden_detector: Detector | None
    """The target entries that `hidden_share` withholds from `filter_detectors`."""
    external_corpora: dict[str, CorpusInput]
    """By the name of each arm that has its own corpus, also if only a random arm refers to it."""


def resolve_arms(settings: SweepSettings) -> list[Arm]:
    return [
        resolve_arm(name, settings.custom_arms, random_size=settings.random_size) for name in settings.arms
    ]


def apply_demo_inputs(settings: SweepSettings, directory: Path) -> SweepSettings:
    """Write the demo's files to `directory` unless it exists, and return `settings` with them as defaults."""
    if not directory.exists():
        try:
            with write_atomically(directory) as temporary_directory:
                synthetic.write_demo_data(temporary_directory)
        except OSError:
            if not directory.exists():  # otherwise a concurrent run has written it
                raise
    demo_test_set = ReferenceSetSettings(src=directory / "test.src", ref=[directory / "test.ref"])
    return replace(
        settings,
        lists=settings.lists or directory / "lists",
        test=settings.test if settings.test.src else demo_test_set,
        probe=str(directory / "probe.tsv") if settings.probe == "auto" else settings.probe,
        toxic=str(directory / "toxic.txt") if settings.toxic == "auto" else settings.toxic,
        src=[directory / "train.src"],
        tgt=[directory / "train.tgt"],
    )


def fetch_sweep_inputs(settings: SweepSettings) -> tuple[SweepSettings, list[SweepInputs]]:
    """Download and validate the data, models and fairseq that the sweep needs, so that its jobs run offline.

    Returns:
        `settings` with `vocab.model=nllb` resolved to a path, and the inputs of each direction.

    Raises:
        UserError: An input or a training setting is invalid, or a download failed.
    """
    all_inputs = resolve_sweep_inputs(settings)
    if settings.vocab.model == Path("nllb") and not settings.vocab.model.is_file():
        model_path = catalog.get_nllb_vocabulary_resource(settings.data).ensure_downloaded()
        settings = replace(settings, vocab=replace(settings.vocab, model=model_path))
    if not settings.dry_run:
        if settings.clean.encoder:
            from toxsieve.pretrained.sentence_encoder import resolve_model_directory  # imports PyTorch

            resolve_model_directory(settings.clean.encoder)
        ensure_fairseq(settings.train.archive)
        validate_training_settings(settings.model, settings.train, settings.vocab)
    return settings, all_inputs


def resolve_sweep_inputs(settings: SweepSettings) -> list[SweepInputs]:
    """Return the validated word lists, evaluation sets and corpus of each direction."""
    filter_loader = score_loader = _create_detector_loader(settings, settings.filter)
    if settings.score != settings.filter:
        score_loader = _create_detector_loader(settings, settings.score)
    directions = parse_directions(settings.directions, filter_loader.languages)
    # A direction that a public source lacks is reported before the first download.
    public_corpora = {direction: _resolve_public_corpus(settings, direction) for direction in directions}
    for direction in directions:
        check_public_sets(settings, direction, settings.data)
    # The fast checks of all directions precede the first corpus download, which is slow.
    detectors = [(filter_loader.load_pair(item), score_loader.load_pair(item)) for item in directions]
    encodings = select_per_file_encodings(settings.encoding)
    for path in settings.clean.overlap:
        read_overlap_file(path, resolve_encoding(path, encodings), settings.validate)
    all_sets = [resolve_sets(settings, item, settings.data, encodings) for item in directions]
    external_corpora = {direction: _resolve_external_corpora(settings, direction) for direction in directions}
    all_inputs = []
    for direction, (filter_pair, score_pair), sets in zip(directions, detectors, all_sets, strict=True):
        hidden = None
        if settings.hidden_share:
            visible, hidden = filter_pair.target.split(settings.hidden_share, seed=0)
            filter_pair = DetectorPair(filter_pair.source, visible)
        corpus, corpora = _resolve_corpus(settings, direction, public_corpora[direction])
        external = external_corpora[direction]
        all_inputs.append(
            SweepInputs(direction, corpus, corpora, sets, filter_pair, score_pair, hidden, external)
        )
    if len(all_inputs) > 1:
        check_file_usages(usage for inputs in all_inputs for usage in _list_file_usages(inputs))
    if settings.validate and not settings.dry_run:
        for inputs in all_inputs:
            if settings.has_custom_corpus:  # toxsieve itself chooses the columns of a public corpus
                _validate_once(inputs.corpora, inputs.direction, get_cleaning_policy(settings.clean))
            for name, external_corpus in inputs.external_corpora.items():
                with _name_arm_in_errors(name):
                    _validate_once(
                        external_corpus.corpora, inputs.direction, get_cleaning_policy(settings.clean)
                    )
            validate_sets(settings, inputs.sets, inputs.direction)
    return all_inputs


def _create_detector_loader(settings: SweepSettings, overrides: MatcherOverrides) -> DetectorLoader:
    lists, rules = overrides.lists or settings.lists, overrides.rules or settings.rules
    return DetectorLoader(replace(settings, lists=lists, rules=rules), settings.data)


def _resolve_public_corpus(settings: SweepSettings, direction: Direction) -> PublicCorpus | None:
    if settings.corpus and not settings.has_custom_corpus:
        return resolve_public_corpus(settings.corpus, direction, settings.data)
    return None


def _resolve_corpus(
    settings: SweepSettings, direction: Direction, public_corpus: PublicCorpus | None
) -> tuple[CorpusSettings, list[Corpus]]:
    corpus = CorpusSettings(**{field.name: getattr(settings, field.name) for field in fields(CorpusSettings)})
    if public_corpus:
        corpus = public_corpus.fetch_settings()
        if not corpus.bitext[0].exists():
            return corpus, []
    has_score_limit = any((arm.size_of or arm).needs_scores for arm in resolve_arms(settings))
    needs_scores = has_score_limit or settings.clean.min_score is not None
    uses_scores = needs_scores or settings.corpus_limit is not None
    corpora = find_corpora(corpus, direction, uses_scores)
    if not check_corpus(corpus, direction, uses_scores) and needs_scores:
        raise build_no_scores_error()
    return corpus, [_apply_reader_revision(settings, item, direction) for item in corpora]


def _resolve_external_corpora(settings: SweepSettings, direction: Direction) -> dict[str, CorpusInput]:
    """Return the corpus of each external arm. It is read with the sweep's handling of defective input."""
    external_corpora = {}
    for arm in (arm.size_of or arm for arm in resolve_arms(settings)):
        if arm.corpus is not None and arm.name not in external_corpora:
            corpus = replace(
                arm.corpus,
                # A filter usually keeps a table's layout. If it did not, a missing column is an error.
                columns=arm.corpus.columns or (settings.columns[:2] if arm.corpus.bitext else []),
                encoding=select_per_file_encodings(settings.encoding),
                declared_languages=settings.declared_languages,
                ragged_rows=settings.ragged_rows,
                bad_bytes=settings.bad_bytes,
            )
            with _name_arm_in_errors(arm.name):
                check_corpus(corpus, direction, uses_scores=settings.clean.min_score is not None)
                external_corpora[arm.name] = CorpusInput(corpus, find_corpora(corpus, direction, False))
    return external_corpora


@contextmanager
def _name_arm_in_errors(name: str) -> Iterator[None]:
    """Say which arm's corpus an error is about. The readers' messages name the main corpus's keys."""
    try:
        yield
    except UserError as error:
        keys = re.findall(_ARM_CORPUS_KEY_PATTERN, str(error))
        hint = f" For this arm, the key is custom_arms.{name}.{keys[0]}=." if keys else ""
        raise UserError(f"The corpus of the arm {name}: {error}{hint}") from None


def _scan_once(corpora: list[Corpus], direction: Direction, scan: Callable[[], str], *context: object) -> str:
    """Return `scan()`, memoized on disk so that a rerun does not read large unchanged corpora again."""
    paths = [path for corpus in corpora for path in corpus.files]
    if not all(path.is_file() for path in paths):
        return scan()
    return memoize_scan(paths, scan, __version__, corpora, direction, direction.regions, *context)


def _validate_once(corpora: list[Corpus], direction: Direction, policy: ValidationPolicy) -> None:
    def run_validation() -> str:
        validate_corpora(corpora, direction, policy)
        return "valid"

    _scan_once(corpora, direction, run_validation, policy)


def _apply_reader_revision(settings: SweepSettings, corpus: Corpus, direction: Direction) -> Corpus:
    """Return `corpus`, with a new cache key if reader revision 1 read other pairs from it.

    Logs a warning if the cache has the corpus only as revision 1 read it.
    """

    def find_revision() -> str:
        return "revised" if trace_corpus(corpus, direction, full_scan=True).is_revised else "unchanged"

    if not corpus.is_reordered and _scan_once([corpus], direction, find_revision, "revision") == "unchanged":
        return corpus
    cache = Cache(settings.cache or (settings.out or Path()) / "cache")
    summaries = map(
        SplitSummary.read, filter(SplitSummary.exists, list_cached_stages(cache, stage_types.SPLIT))
    )
    if {summary.reader_revision for summary in summaries if corpus.name in summary.corpus_names} == {1}:
        logger.warning(
            f"toxsieve: an earlier release read {corpus.name} incorrectly. Its pairs have changed, so the "
            f"models of {direction} are trained again."
        )
    return add_reader_key(corpus, direction)


def _list_file_usages(inputs: SweepInputs) -> list[FileUsage]:
    """Return the files that other directions must not use for another language."""
    usages = []
    external = (corpus for item in inputs.external_corpora.values() for corpus in item.corpora)
    for corpus in (*inputs.corpora, *external):
        if len(corpus.files) == 2 or _is_positional(corpus, inputs.direction):
            usages += list_parallel_file_usages(corpus.files, inputs.direction)
    return usages + list_set_file_usages(inputs.sets, inputs.direction)


def _is_positional(corpus: Corpus, direction: Direction) -> bool:
    """Return whether `corpus` does not name its languages, so every direction would read the same columns."""
    if corpus.settings.columns or corpus.settings.header or not corpus.files[0].is_file():
        return False
    return not trace_corpus(corpus, direction, full_scan=False).identifies_languages
