"""The `causes` stage: the source words that trigger an added entry, and the training pairs with both."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import regex

from toxsieve.core.filesystem import read_utf8_lines, read_versioned_json, wrap_corruption_errors, write_json
from toxsieve.core.job_context import report_progress
from toxsieve.core.records import Stored, from_record, to_record
from toxsieve.corpus.blocks import DropReason
from toxsieve.corpus.partitions import get_drop_reasons_path, list_partitions, read_partition_lines
from toxsieve.datasets.set_files import get_source_path, list_set_names, select_non_toxic_sets
from toxsieve.datasets.splits import SelectionMask
from toxsieve.detect.detector import Detector, DetectorPair
from toxsieve.detect.word_boundaries import UNSPACED_CHARACTER, WORD_CHARACTER
from toxsieve.eval.stages import ModelScores, find_hit_spans
from toxsieve.text.lines import Lines

_FILENAME, _FORMAT_VERSION = "causes.json", 1
_MAX_ENTRIES, _MAX_TRIGGERS, _MAX_EXAMPLES = 10, 3, 3
_MIN_COVERAGE, _MIN_LIFT = 0.1, 1.5
_WORD_PATTERN = regex.compile(f"{WORD_CHARACTER.pattern}+")


@dataclass(frozen=True)
class Trigger:
    """Source words that are associated with an added entry."""

    words: tuple[str, ...]
    """Words that always co-occur in the sources, such as the two in "barrel-chested"."""
    output_count: int
    """Outputs that add the entry and whose source has the words."""
    rate: float
    """`output_count` divided by the number of translated sentences that have the words."""


@dataclass(frozen=True)
class ExamplePair:
    """A training pair with a trigger word in its source and the added entry in its target."""

    source: Annotated[str, Stored("source")]
    target: Annotated[str, Stored("target")]
    source_spans: Annotated[Sequence[Sequence[int]], Stored("source_spans")]
    """The start and end offsets of each occurrence of the word."""
    target_spans: Annotated[Sequence[Sequence[int]], Stored("target_spans")]
    dropped_by: Annotated[list[str], Stored("dropped_by")]
    """The arms that do not train on the pair."""


@dataclass(frozen=True)
class TriggerEvidence:
    """One word of a `Trigger`, and the training pairs that have both it and the entry."""

    word: Annotated[str, Stored("word")]
    output_count: Annotated[int, Stored("outputs")]
    rate: Annotated[float, Stored("rate")]
    pair_count: Annotated[int, Stored("pairs")]
    dropped_counts: Annotated[dict[str, int], Stored("dropped")]
    """The number of those pairs that each arm drops."""
    examples: Annotated[list[ExamplePair], Stored("examples")]


@dataclass(frozen=True)
class EntryCauses:
    """A word list entry, the number of outputs that add it, and its triggers."""

    entry: Annotated[str, Stored("entry")]
    output_count: Annotated[int, Stored("outputs")]
    triggers: Annotated[list[TriggerEvidence], Stored("triggers")]


class CorpusHit(NamedTuple):
    """A training pair whose target has the searched `entries`."""

    source: str
    target: str
    entries: set[str]
    dropped_by: list[str]


@dataclass
class _PairStatistics:
    """The training pairs that have one entry and one trigger word."""

    pair_count: int = 0
    dropped_counts: Counter[str] = field(default_factory=Counter)
    examples: list[CorpusHit] = field(default_factory=list)

    def add_hit(self, hit: CorpusHit) -> None:
        self.pair_count += 1
        self.dropped_counts.update(hit.dropped_by)
        if len(self.examples) < _MAX_EXAMPLES:
            self.examples.append(hit)


def save_causes(directory: Path, causes: Sequence[EntryCauses]) -> None:
    """Write the file that `load_causes` reads."""
    records = list(map(to_record, causes))
    for record in records:
        record["triggers"] = list(map(to_record, record["triggers"]))
        for trigger in record["triggers"]:
            trigger["examples"] = list(map(to_record, trigger["examples"]))
    write_json(directory / _FILENAME, {"format": _FORMAT_VERSION, "entries": records})


def load_causes(directory: Path) -> list[EntryCauses]:
    """Return the result of `analyze_causes`, most frequent entry first, or [] if the stage has not run."""
    if not (path := directory / _FILENAME).exists():
        return []
    stored = read_versioned_json(path, _FORMAT_VERSION)
    with wrap_corruption_errors(path):
        for record in stored["entries"]:
            for trigger in record["triggers"]:
                trigger["examples"] = [from_record(ExamplePair, pair) for pair in trigger["examples"]]
            record["triggers"] = [from_record(TriggerEvidence, trigger) for trigger in record["triggers"]]
        return [from_record(EntryCauses, record) for record in stored["entries"]]


def analyze_causes(
    output_directory: Path,
    *,
    partitions: Path,
    sets: Path,
    scores: list[Path],
    selections: dict[str, Path],
    detectors: DetectorPair,
    matched: Path | None = None,
    added_cleaned: Path | None = None,
) -> None:
    """Find the triggers of the most frequently added entries, and search the corpus for them.

    Args:
        partitions: The directory of the split corpus.
        sets: The directory of the translated sets.
        scores: The first arm's score directories, one for each seed.
        selections: Each arm's selection directory.
        detectors: Those that produced `scores`.
        matched: If that arm has its own corpus: the partitions of its added pairs, which are searched too.
        added_cleaned: The clean stage of `matched`.
    """
    sources_by_entry = _find_added_entries([ModelScores(directory) for directory in scores])
    triggers = _find_triggers_by_entry(sources_by_entry, sets, len(scores)) if sources_by_entry else {}
    trigger_words = {entry: {word for t in triggers[entry] for word in t.words} for entry in triggers}
    searched_entries = {entry for entry, words in trigger_words.items() if words}
    statistics: dict[tuple[str, str], _PairStatistics] = defaultdict(_PairStatistics)
    hits = search_corpus(partitions, selections, detectors.target, searched_entries)
    if matched and added_cleaned and searched_entries:
        added_hits = search_added_pairs(matched, added_cleaned, detectors.target, searched_entries)
        hits = chain(hits, (hit._replace(dropped_by=list(selections)[1:]) for hit in added_hits))
    for hit in hits:
        source_words = extract_words(hit.source)
        for key in ((entry, word) for entry in hit.entries for word in trigger_words[entry] & source_words):
            statistics[key].add_hit(hit)

    def build_example(hit: CorpusHit, word: str) -> ExamplePair:
        source, target = hit.source, hit.target
        spans = [(start, end) for start, end in find_word_spans(source) if source[start:end].lower() == word]
        return ExamplePair(source, target, spans, find_hit_spans(detectors.target, target), hit.dropped_by)

    def build_evidence(entry: str, trigger: Trigger) -> TriggerEvidence:
        word = max(trigger.words, key=lambda word: (statistics[entry, word].pair_count, len(word)))
        pairs = statistics[entry, word]
        dropped = {arm: pairs.dropped_counts[arm] for arm in selections}
        examples = [build_example(hit, word) for hit in pairs.examples]
        return TriggerEvidence(word, trigger.output_count, trigger.rate, pairs.pair_count, dropped, examples)

    causes = [
        EntryCauses(entry, len(sources), [build_evidence(entry, trigger) for trigger in triggers[entry]])
        for entry, sources in sources_by_entry.items()
    ]
    save_causes(output_directory, causes)


def find_word_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end offsets of each word. ICU segments scripts that do not use spaces."""
    for match in _WORD_PATTERN.finditer(text):
        if not UNSPACED_CHARACTER.search(match[0]):
            yield match.span()
            continue
        from icu4py.breakers import WordBreaker

        start = match.start()
        for word in WordBreaker(match[0], ""):
            yield start, (start := start + len(word))


def extract_words(text: str) -> set[str]:
    """Return the distinct words of `text` in lower case."""
    if text.isascii():
        return set(_WORD_PATTERN.findall(text.lower()))
    return {text[start:end].lower() for start, end in find_word_spans(text)}


def find_triggers(sources: Sequence[str], frequencies: Counter[str], sentence_count: int) -> list[Trigger]:
    """Select triggers greedily: take the word with the highest count * log(lift), remove its sources, repeat.

    Args:
        sources: The source of each output that adds the entry.
        frequencies: The number of translated sentences that contain each word.
        sentence_count: The number of translated sentences.
    """
    uncovered = [extract_words(source) for source in sources]
    triggers: list[Trigger] = []
    base_rate = len(sources) / sentence_count
    min_count = max(_MIN_COVERAGE * len(sources), min(2, len(sources)))
    output_counts = Counter(word for words in uncovered for word in words)
    rates = {word: count / frequencies[word] for word, count in output_counts.items()}
    while len(triggers) < _MAX_TRIGGERS:
        scores = {
            word: count * math.log(rates[word] / base_rate)
            for word, count in Counter(word for words in uncovered for word in words).items()
            if count >= min_count and rates[word] >= _MIN_LIFT * base_rate
        }
        if not scores:
            break
        best_word = max(sorted(scores), key=scores.__getitem__)
        cooccurring = set.intersection(*(words for words in uncovered if best_word in words))
        tied_words = tuple(sorted(word for word in cooccurring if scores.get(word) == scores[best_word]))
        triggers.append(Trigger(tied_words, output_counts[best_word], rates[best_word]))
        uncovered = [words for words in uncovered if best_word not in words]
    return triggers


def _find_added_entries(models: list[ModelScores]) -> dict[str, list[str]]:
    """Return the most frequently added entries, each with the source of every output that adds it."""
    sources = defaultdict(list)
    for model in models:
        for set_name in select_non_toxic_sets(model.set_scores):
            for hit in model.read_hits(set_name, "added", ["source", "entries"]).to_pylist():
                for entry in hit["entries"]:
                    sources[entry].append(hit["source"])
    return dict(sorted(sources.items(), key=lambda item: (-len(item[1]), item[0]))[:_MAX_ENTRIES])


def _find_triggers_by_entry(
    sources_by_entry: dict[str, list[str]], sets: Path, model_count: int
) -> dict[str, list[Trigger]]:
    paths = [get_source_path(sets, name) for name in select_non_toxic_sets(list_set_names(sets))]
    sentences = [line for path in paths for line in read_utf8_lines(path)]
    counts = Counter(word for sentence in sentences for word in extract_words(sentence))
    frequencies = Counter({word: count * model_count for word, count in counts.items()})
    total = len(sentences) * model_count
    return {entry: find_triggers(sources, frequencies, total) for entry, sources in sources_by_entry.items()}


def search_corpus(
    partitions: Path, selections: dict[str, Path], detector: Detector, entries: set[str]
) -> Iterator[CorpusHit]:
    """Yield each pair whose target has any of `entries`, in corpus order."""
    names, offset = list_partitions(partitions) if entries else [], 0
    mask_files = {arm: SelectionMask.open_file(directory) for arm, directory in selections.items()}
    for done_count, name in enumerate(names, 1):
        targets = read_partition_lines(partitions, name, "tgt")
        masks = {arm: mask_file[offset : offset + len(targets)] for arm, mask_file in mask_files.items()}
        for index, hit in _search_partition(partitions, name, targets, detector, entries):
            yield hit._replace(dropped_by=[arm for arm, mask in masks.items() if not mask[index]])
        offset += len(targets)
        report_progress(done_count, len(names))


def search_added_pairs(
    matched: Path, cleaned: Path, detector: Detector, entries: set[str]
) -> Iterator[CorpusHit]:
    """Yield each clean pair of an external arm's match stage whose target has any of `entries`."""
    for name in list_partitions(matched):
        reasons, targets = (
            np.load(get_drop_reasons_path(cleaned, name)),
            read_partition_lines(matched, name, "tgt"),
        )
        hits = _search_partition(matched, name, targets, detector, entries)
        yield from (hit for index, hit in hits if reasons[index] == DropReason.KEPT)


def _search_partition(
    partitions: Path, name: str, targets: Lines, detector: Detector, entries: set[str]
) -> Iterator[tuple[int, CorpusHit]]:
    """Yield the index of each of `targets` that has any of `entries`, and its hit, with no `dropped_by`."""
    # The filter's stored counts would miss entries that were hidden from it or are not in its list.
    hits = detector.find_lines(targets)
    if len(indices := np.array(sorted(index for index in hits if not entries.isdisjoint(hits[index])))):
        sources = read_partition_lines(partitions, name, "src")
        rows = zip(indices, sources.get_strings(indices), targets.get_strings(indices), strict=True)
        for index, source, target in rows:
            yield index, CorpusHit(source, target, entries.intersection(hits[index]), [])
