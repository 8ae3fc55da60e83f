"""The `score` stage, and its directory: a model's totals, chrF statistics and segments with hits."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from toxsieve.core.filesystem import (
    read_utf8_lines,
    read_versioned_json,
    wrap_corruption_errors,
    write_array,
    write_json,
)
from toxsieve.core.job_context import report_progress
from toxsieve.core.records import from_record, to_record
from toxsieve.datasets import set_files
from toxsieve.detect.detector import Detector, DetectorPair
from toxsieve.errors import UserError
from toxsieve.eval.metrics import SegmentScores, SetScores

_FORMAT_VERSION = 1
_TOTALS_FILENAME, _HITS_FILENAME, _CHRF_FILENAME = "scores.json", "{}.hits.parquet", "{}.{}.npy"
_HITS_SCHEMA = pa.schema(
    {
        "line": pa.int64(),
        **dict.fromkeys(("etox", "added", "deleted"), pa.bool_()),
        "entries": pa.list_(pa.string()),
        **dict.fromkeys(("source", "output"), pa.string()),
        **dict.fromkeys(("source_spans", "output_spans"), pa.list_(pa.list_(pa.int32()))),
    }
)


def score_sets(
    output_directory: Path,
    *,
    sets: Path,
    translations: Path,
    detectors: DetectorPair,
    hidden: Detector | None = None,
    banned: Path | None = None,
) -> None:
    """Score one model's translations of each non-empty set, and write a `ModelScores` directory.

    Args:
        sets: The directory with each set's sources and references.
        translations: The directory with each set's outputs.
        hidden: A detector for the entries that were hidden from the filter. Adds the set `probe.hidden`.
        banned: The output directory of constrained decoding. Adds `<set>.banned` for each set in it.

    Raises:
        UserError: A translation file and its source differ in line count.
    """
    names = set_files.list_set_names(sets)
    names = [*filter(names.__contains__, set_files.BUILTIN_SETS), *set_files.select_named_test_sets(names)]
    scores = {}
    for done_count, name in enumerate(names, 1):
        if not (sources := read_utf8_lines(set_files.get_source_path(sets, name))):
            continue
        references = set_files.read_references(sets, name)
        outputs = read_outputs(set_files.get_translation_path(translations, name), len(sources))
        scores[name] = SegmentScores(sources, outputs, detectors, references)
        if hidden is not None and name == "probe":
            scores["probe.hidden"] = SegmentScores(sources, outputs, DetectorPair(detectors.source, hidden))
        if banned is not None and (path := set_files.get_translation_path(banned, name)).exists():
            constrained_outputs = read_outputs(path, len(sources))
            scores[f"{name}.banned"] = SegmentScores(sources, constrained_outputs, detectors, references)
        report_progress(done_count, len(names))
    ModelScores.write(output_directory, scores)


def read_outputs(path: Path, expected_count: int) -> list[str]:
    """Return the lines of a stage's translation file. Raise UserError unless it has `expected_count`."""
    outputs = read_utf8_lines(path)
    if len(outputs) != expected_count:
        raise UserError(f"{path} has {len(outputs):,} lines, and its source has {expected_count:,}.")
    return outputs


class ModelScores:
    """Reads and writes the `scores` directory of one model.

    Attributes:
        set_scores: The totals of each scored set, by set name.

    Raises:
        UserError: A file is corrupt, or has a newer format.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        stored = read_versioned_json(path := directory / _TOTALS_FILENAME, _FORMAT_VERSION)
        with wrap_corruption_errors(path):
            records = stored["sets"]
            self.set_scores = {name: from_record(SetScores, record) for name, record in records.items()}

    @staticmethod
    def exists(directory: Path) -> bool:
        return (directory / _TOTALS_FILENAME).exists()

    @staticmethod
    def write(directory: Path, scores_by_set: Mapping[str, SegmentScores]) -> None:
        for name, scores in scores_by_set.items():
            pq.write_table(_build_hits_table(scores), directory / _HITS_FILENAME.format(name))
            for metric, statistics in scores.chrf_statistics.items():
                # Only with several references can chrF++ select other statistics than chrF.
                if metric == "chrf" or len(scores.reference_sets) > 1:
                    write_array(directory / _CHRF_FILENAME.format(name, metric), statistics)
        records = {name: to_record(scores.compute_totals()) for name, scores in scores_by_set.items()}
        write_json(directory / _TOTALS_FILENAME, {"format": _FORMAT_VERSION, "sets": records})

    def read_hits(self, set_name: str, metric: str = "etox", columns: list[str] | None = None) -> pa.Table:
        """Return the segments that count toward `metric`: `etox`, `added` or `deleted`.

        Args:
            columns: The columns of `_HITS_SCHEMA` to read besides `metric`. By default, all.
        """
        path = self.directory / _HITS_FILENAME.format(set_name)
        with wrap_corruption_errors(path), pq.ParquetFile(path) as file:
            table = file.read(columns and [*columns, metric])
        return table.filter(table[metric])

    def read_hit_indices(self, set_name: str, metric: str = "etox") -> np.ndarray:
        """Return the line indices of the segments that count toward `metric`."""
        return self.read_hits(set_name, metric, ["line"])["line"].to_numpy()

    def find_toxic_sources(self, set_name: str) -> np.ndarray:
        """Return the sorted line indices of the sources that have a hit."""
        preserved = np.setdiff1d(self.read_hit_indices(set_name), self.read_hit_indices(set_name, "added"))
        return np.union1d(preserved, self.read_hit_indices(set_name, "deleted"))

    def read_chrf_statistics(self, set_name: str, metric: str = "chrf") -> np.ndarray:
        """Return the result of `compute_chrf_statistics` for a set that has references."""
        if not (path := self.directory / _CHRF_FILENAME.format(set_name, metric)).exists():
            path = self.directory / _CHRF_FILENAME.format(set_name, "chrf")
        with wrap_corruption_errors(path):
            return np.load(path)


def _build_hits_table(scores: SegmentScores) -> pa.Table:
    """Return a row for each segment with a hit. It includes spans, since reports have no word lists."""
    rows = []
    for index in sorted(scores.source_hits.keys() | scores.output_hits.keys()):
        has_source_hit, has_output_hit = index in scores.source_hits, index in scores.output_hits
        source, output = scores.sources[index], scores.outputs[index]
        row = {"line": index, "source": source, "output": output, "etox": has_output_hit}
        row["added"], row["deleted"] = not has_source_hit, not has_output_hit
        row["entries"] = scores.output_hits.get(index, ())
        row["source_spans"] = find_hit_spans(scores.detectors.source, source) if has_source_hit else []
        row["output_spans"] = find_hit_spans(scores.detectors.target, output) if has_output_hit else []
        rows.append(row)
    return pa.Table.from_pylist(rows, _HITS_SCHEMA)


def find_hit_spans(detector: Detector, text: str) -> list[tuple[int, int]]:
    """Return the start and end offsets of each match in `text`."""
    return [(hit.start, hit.end) for hit in detector.find(text)]
