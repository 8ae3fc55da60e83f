"""The implementation of the `score` command: score a file of translations, and write the results."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from toxsieve.core.filesystem import read_json, write_json
from toxsieve.core.output_directory import OutputDirectory
from toxsieve.core.records import to_record
from toxsieve.detect.detector import DetectorPair
from toxsieve.errors import UserError
from toxsieve.eval.bleu import BleuScorer
from toxsieve.eval.chrf import compute_chrf_score
from toxsieve.eval.metrics import SegmentScores, SetScores
from toxsieve.text.encodings import Encodings, resolve_encoding
from toxsieve.text.languages import Direction
from toxsieve.text.line_reader import read_aligned_lines, read_lines
from toxsieve.text.tables import write_table
from toxsieve.validation.sampling import TextSample
from toxsieve.validation.validator import validate_parallel_text, validate_text

_FORMAT_VERSION = 1
_SCORES_FILENAME, _SEGMENTS_FILENAME = "scores.json", "segments.csv"
# These identify the files of release 0.1.0, which kept no record of what it wrote.
_SCORE_KEYS = {"format", "segments", "etox", "signatures"}
_SEGMENTS_HEADER = b"line,source_hits,output_hits,"


class ScoreDirectory(OutputDirectory):
    """The output directory of `score`. Raises UserError if writing the scores would overwrite user data."""

    summary_name = _SCORES_FILENAME

    def __init__(self, path: Path, inputs: Iterable[Path | None]) -> None:
        super().__init__(path, "score", inputs)
        self.check_writable([_SCORES_FILENAME, _SEGMENTS_FILENAME])

    def find_unrecorded_files(self) -> list[str]:
        if not set(read_json(self.path / _SCORES_FILENAME)) >= _SCORE_KEYS:
            return []
        if not (self.path / _SEGMENTS_FILENAME).is_file():
            return [_SCORES_FILENAME]
        with (self.path / _SEGMENTS_FILENAME).open("rb") as stream:
            has_header = stream.read(len(_SEGMENTS_HEADER)) == _SEGMENTS_HEADER
        return [_SCORES_FILENAME, _SEGMENTS_FILENAME] if has_header else [_SCORES_FILENAME]


def score_files(
    paths: Sequence[Path],
    detectors: DetectorPair,
    bleu_scorers: Mapping[str, BleuScorer],
    out: Path | None,
    encoding: Encodings,
    validate: bool,
) -> SetScores:
    """Score line-aligned files, and return the totals.

    Args:
        paths: The source, the system's output, and any number of references.
        out: The directory for scores.json and segments.csv, or None to write nothing.
        validate: Whether to check that the files are plain text in the detectors' languages.

    Raises:
        UserError: The inputs are invalid, or `out` has files that must not be overwritten.
    """
    output_directory = ScoreDirectory(out, paths) if out else None
    direction = Direction(detectors.source.lang, detectors.target.lang)
    sources, outputs, *reference_sets = _read_inputs(paths, direction, encoding, validate)
    segments = SegmentScores(sources, outputs, detectors, reference_sets, bleu_scorers)
    totals = segments.compute_totals()
    if output_directory:
        with output_directory.stage_files() as staging_directory:
            write_table(staging_directory / _SEGMENTS_FILENAME, _build_segment_rows(segments))
            write_json(staging_directory / _SCORES_FILENAME, {"format": _FORMAT_VERSION, **to_record(totals)})
    return totals


def _read_inputs(
    paths: Sequence[Path], direction: Direction, encoding: Encodings, validate: bool
) -> list[list[str]]:
    """Return the lines of each of `paths`, which are ordered as in `score_files`."""
    try:
        files = read_aligned_lines(paths, [resolve_encoding(path, encoding) for path in paths])
    except UserError:
        # A log or a structured file has a different line count. Report its format, which is the cause.
        for path in filter(Path.is_file, paths if validate else ()):
            validate_text(TextSample.from_lines(path, None, read_lines(path, encoding), direction.src))
        raise
    if validate:
        source = TextSample.from_lines(paths[0], direction.src, files[0])
        for index, (path, lines) in enumerate(zip(paths[1:], files[1:], strict=True)):
            option, source_lang = ("ref", None) if index else ("hyp", direction.src)
            target = TextSample.from_lines(path, direction.tgt, lines, source_lang)
            validate_parallel_text(source, target, f"Exchange src= and {option}=")
    return files


def _build_segment_rows(segments: SegmentScores) -> Iterator[list[object]]:
    """Yield the header and the rows of segments.csv."""
    chrf_columns = {
        metric: compute_chrf_score(statistics, metric).round(4).tolist()
        for metric, statistics in segments.chrf_statistics.items()
    }
    text_columns = ["source_entries", "output_entries", "source", "output"]
    yield ["line", "source_hits", "output_hits", "added", "deleted", *chrf_columns, *text_columns]
    for index, texts in enumerate(zip(segments.sources, segments.outputs, strict=True)):
        source_hits, output_hits = segments.source_hits.get(index, ()), segments.output_hits.get(index, ())
        is_added, is_deleted = bool(output_hits and not source_hits), bool(source_hits and not output_hits)
        numbers = [index + 1, len(source_hits), len(output_hits), int(is_added), int(is_deleted)]
        numbers += [column[index] for column in chrf_columns.values()]
        yield [*numbers, "; ".join(source_hits), "; ".join(output_hits), *texts]
