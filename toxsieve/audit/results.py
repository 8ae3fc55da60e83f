"""The results of an audit, and their machine-readable files: audit.json, the TSV tables and the proposals."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TypedDict

import numpy as np
import yaml

from toxsieve import __version__
from toxsieve.audit.corpus_audit import CorpusAudit
from toxsieve.audit.settings import AuditSettings
from toxsieve.audit.translationese.comparison import ComparisonSummary, TranslationeseComparison
from toxsieve.audit.word_list_audit import WordListAudit
from toxsieve.core.filesystem import read_json, write_json, write_lines, write_text
from toxsieve.core.hashing import compute_file_digest
from toxsieve.core.output_directory import OutputDirectory
from toxsieve.core.records import to_record
from toxsieve.corpus.blocks import Origin
from toxsieve.eval.intervals import Estimate, compute_wilson_interval
from toxsieve.text.tables import write_table

PAGE_FILENAME, _SUMMARY_FILENAME = "audit.html", "audit.json"
_PAIRS_FILENAME, _ENTRIES_FILENAME, _CLEAN_FILENAME = "pairs.tsv", "entries.tsv", "clean.yaml"
_ALLOW_LIST_PATH = "allow/{}.txt"
_FORMAT_VERSION = 1


class LabelRate(TypedDict):
    pairs: int
    share: float
    low: float
    high: float


class UnbalancedSummary(TypedDict):
    pairs: int
    audited: int
    labels: dict[str, LabelRate]
    dropped_by_suggested: int


class WordListSummary(TypedDict):
    signature: str
    entries: int
    harmless_lines: int
    findings: dict[str, int]
    proposed: list[str]


class AuditSummary(TypedDict, total=False):
    """The schema of audit.json. The keys of an analysis that did not run are absent."""

    format: int
    made_by: str
    direction: str
    pairs: int
    audited: int
    corpora: dict[str, int]
    labels: dict[str, LabelRate]
    shifts: list[dict[str, object]]
    """Records of `MisalignedRange`."""
    original: dict[str, int]
    suggested: dict[str, object]
    unbalanced: UnbalancedSummary
    lists: dict[str, WordListSummary]
    translationese: ComparisonSummary
    settings: dict[str, object]
    files: dict[str, str]
    """The SHA-256 of every other output file, by relative path."""


class AuditDirectory(OutputDirectory):
    """A later audit replaces an earlier one's files, unless they were modified."""

    summary_name = _SUMMARY_FILENAME
    summary_lists_files = True

    def __init__(self, path: Path, languages: Iterable[str], inputs: Iterable[Path]) -> None:
        """Raise UserError if an audit of the word lists of `languages` would lose a file in `path`."""
        super().__init__(path, "audit", inputs)
        names = [PAGE_FILENAME, _PAIRS_FILENAME, _ENTRIES_FILENAME, _CLEAN_FILENAME]
        self.check_writable([*names, *map(_ALLOW_LIST_PATH.format, languages), _SUMMARY_FILENAME])

    def find_unrecorded_files(self) -> list[str]:
        summary: AuditSummary = read_json(self.path / _SUMMARY_FILENAME)
        return [_SUMMARY_FILENAME] + [
            name
            for name, digest in dict(summary["files"]).items()
            if (self.path / name).is_file() and compute_file_digest(self.path / name) == digest
        ]


@dataclass
class AuditResults:
    subject: str
    """The subtitle of the page."""
    settings: AuditSettings
    corpus: CorpusAudit | None = None
    word_lists: dict[str, WordListAudit] = field(default_factory=dict)
    """By language."""
    comparison: TranslationeseComparison | None = None

    def write_files(self, directory: Path) -> None:
        """Write everything but the page. Call it last: audit.json lists all files in `directory`."""
        summary = AuditSummary(format=_FORMAT_VERSION, made_by=f"toxsieve {__version__}")
        if audit := self.corpus:
            summary |= _summarize_corpus(audit)
            _write_pairs(directory / _PAIRS_FILENAME, audit)
            config = yaml.safe_dump({"clean": audit.suggested_options}, sort_keys=False)
            write_text(directory / _CLEAN_FILENAME, config)
        if self.word_lists:
            summary["lists"] = {lang: _summarize_word_list(item) for lang, item in self.word_lists.items()}
            _write_findings(directory, self.word_lists)
        if self.comparison:
            summary["translationese"] = self.comparison.build_summary()
        summary["settings"] = asdict(self.settings)
        paths = filter(Path.is_file, sorted(directory.rglob("*")))
        summary["files"] = {str(path.relative_to(directory)): compute_file_digest(path) for path in paths}
        write_json(directory / _SUMMARY_FILENAME, summary)


def estimate_proportion(count: int, sample_size: int, population_size: int) -> Estimate:
    """Return Wilson's interval, or a zero-width one if the sample is the entire population."""
    if sample_size < population_size:
        return compute_wilson_interval(count, sample_size)
    return Estimate(*[count / sample_size] * 3)


def _estimate_label_rates(audit: CorpusAudit, mask: np.ndarray, population_size: int) -> dict[str, LabelRate]:
    sample_size, rates = int(mask.sum()), {}
    for label, count in audit.count_labels(mask).items() if sample_size else ():
        rate = estimate_proportion(count, sample_size, population_size)
        rates[label] = LabelRate(pairs=count, share=rate.value, low=rate.low, high=rate.high)
    return rates


def _summarize_corpus(audit: CorpusAudit) -> AuditSummary:
    scan = audit.scan
    summary = AuditSummary(
        direction=str(audit.direction),
        pairs=audit.pair_count,
        audited=audit.sample_size,
        corpora=scan.pair_counts,
        labels=_estimate_label_rates(audit, scan.in_uniform_sample, audit.pair_count),
        shifts=[to_record(block) for block in scan.offset_blocks],
        original={origin.name.lower(): int(scan.origin_counts[origin]) for origin in Origin},
        suggested=audit.suggested_options,
    )
    if audit.detectors:
        summary["unbalanced"] = UnbalancedSummary(
            pairs=scan.unbalanced_count,
            audited=int(scan.in_unbalanced_sample.sum()),
            labels=_estimate_label_rates(audit, scan.in_unbalanced_sample, scan.unbalanced_count),
            dropped_by_suggested=int(audit.is_dropped[scan.in_unbalanced_sample].sum()),
        )
    return summary


def _summarize_word_list(audit: WordListAudit) -> WordListSummary:
    return WordListSummary(
        signature=audit.detector.signature,
        entries=audit.entry_count,
        harmless_lines=audit.non_toxic_line_count,
        findings=Counter(finding.type for finding in audit.findings),
        proposed=audit.proposed_entries,
    )


def _write_pairs(path: Path, audit: CorpusAudit) -> None:
    mask, labels = audit.scan.in_uniform_sample, audit.labels
    pairs, similarities = audit.scan.pairs[mask], labels.similarity[mask].tolist()
    hit_counts = pairs["hit_counts"].T.tolist() if audit.detectors else [[None] * len(pairs)] * 2
    columns = {
        "corpus": pairs["corpus"],
        "line": pairs["line"].tolist(),
        "label": labels.label[mask],
        "reason": labels.reason[mask],
        "src_language": labels.languages[0][mask],
        "tgt_language": labels.languages[1][mask],
        "src_count": hit_counts[0],
        "tgt_count": hit_counts[1],
        "similarity": [None if np.isnan(value) else round(value, 4) for value in similarities],
        "src": map(_replace_delimiters, pairs["src"]),
        "tgt": map(_replace_delimiters, pairs["tgt"]),
    }
    write_table(path, [list(columns), *zip(*columns.values(), strict=True)])


def _write_findings(directory: Path, word_lists: dict[str, WordListAudit]) -> None:
    """Write entries.tsv and each language's proposed allow-list."""
    rows: list[tuple[object, ...]] = [("language", "line", "finding", "entry", "detail")]
    for lang, audit in word_lists.items():
        for finding_type, entry, line_number, detail in audit.findings:
            rows.append((lang, line_number, finding_type, _replace_delimiters(entry), detail))
        entries = dict.fromkeys([*audit.detector.allow, *audit.proposed_entries])
        write_lines(directory / _ALLOW_LIST_PATH.format(lang), entries)
    write_table(directory / _ENTRIES_FILENAME, rows)


def _replace_delimiters(text: str) -> str:
    """Replace tabs and CRs by spaces, so that `cut` and `awk` see one row per line with the same columns."""
    return text.replace("\t", " ").replace("\r", " ")
