"""Render the results of an audit as audit.html and as text for the terminal."""

import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import numpy as np

from toxsieve.audit.corpus_audit import CorpusAudit
from toxsieve.audit.labeling import SIDE_NAMES, Label
from toxsieve.audit.results import AuditResults, estimate_proportion
from toxsieve.audit.word_list_audit import FindingType, WordListAudit
from toxsieve.corpus.blocks import Origin
from toxsieve.eval.intervals import compute_wilson_interval
from toxsieve.pretrained.language_id import get_accepted_labels
from toxsieve.report.formatting import format_interval, format_percentage, format_quantity
from toxsieve.report.html import Example, build_example, write_page
from toxsieve.report.tables import Table
from toxsieve.validation.validator import estimate_swapped_fraction

_MAX_EXAMPLES_PER_LABEL, _MAX_FINDINGS_PER_TYPE, _MAX_TABLE_ROWS = 40, 200, 50
_MIN_LEXICON_PAIRS = 500


def write_audit_page(path: Path, results: AuditResults) -> None:
    tables, plots = [], {}
    if results.comparison:
        from toxsieve.audit.translationese import report  # matplotlib is slow to import

        tables, plots = report.build_tables(results.comparison), report.render_plots(results.comparison)
    write_page(
        path,
        Path(__file__).with_name("audit.html"),
        results=results,
        conclusions=list(_format_conclusions(results)),
        warnings=list(_format_warnings(results)),
        corpus=_build_corpus_section(results.corpus) if results.corpus else None,
        word_list_table=_build_word_list_table(results.word_lists),
        word_list_sections={
            lang: _build_word_list_section(item) for lang, item in results.word_lists.items()
        },
        translationese_tables=tables,
        translationese_plots=plots,
        settings=asdict(results.settings),
        signatures={lang: audit.detector.signature for lang, audit in results.word_lists.items()},
    )


def format_terminal_report(results: AuditResults) -> str:
    """Return the main tables and the conclusions. They quote no entry and no sentence."""
    tables = [_build_label_table(results.corpus)] if results.corpus else []
    tables.append(_build_word_list_table(results.word_lists))
    if results.comparison:
        from toxsieve.audit.translationese.report import build_tables

        tables += build_tables(results.comparison)
    paragraphs = [table.to_text() for table in tables if table.rows]
    paragraphs.append("\n".join([*_format_conclusions(results), *_format_warnings(results)]))
    if results.corpus:
        paragraphs.append(f"Suggested cleaning: {_format_arguments(results.corpus.suggested_options)}")
    return "\n\n".join(paragraphs)


def _format_conclusions(results: AuditResults) -> Iterator[str]:
    if results.corpus:
        yield from _format_corpus_conclusions(results.corpus)
    for lang, audit in results.word_lists.items():
        count = len(audit.proposed_entries)
        proposals = f", and {count:,} proposed for the allow-list" if count else ""
        findings = format_quantity(len(audit.findings), "finding")
        yield f"The {lang} list ({audit.entry_count:,} entries) has {findings}{proposals}."
    if results.comparison:
        labels = {result.label for result in results.comparison.results}
        yield f"{len(labels)} text sets were compared for translationese."


def _format_corpus_conclusions(audit: CorpusAudit) -> Iterator[str]:
    scan, counts = audit.scan, audit.count_labels(audit.scan.in_uniform_sample)
    if flagged_count := audit.sample_size - counts.pop(Label.OK):
        percentage, label = (
            format_percentage(flagged_count / audit.sample_size),
            max(counts, key=counts.__getitem__),
        )
        yield f"{percentage} of the audited pairs are flagged, most often as {label}."
    else:
        yield "No audited pair is flagged."
    if blocks := scan.offset_blocks:
        longest = max(blocks, key=lambda block: block.last_line - block.first_line)
        prefix = f"{len(blocks):,} blocks. The longest is " if len(blocks) > 1 else ""
        location = f"lines {longest.first_line} to {longest.last_line} of {longest.corpus}"
        yield f"The sides are shifted in {prefix}{location}."
    if scan.unbalanced_count:
        flagged = audit.is_flagged[scan.in_unbalanced_sample].mean()
        dropped = audit.is_dropped[scan.in_unbalanced_sample].mean()
        outcome = (
            "removes nearly all"
            if dropped >= 0.9
            else "removes most"
            if dropped > 0.5
            else "does not remove most"
        )
        yield (
            f"Toxicity is unbalanced in {format_quantity(scan.unbalanced_count, 'pair')}. Of those, "
            f"{format_percentage(flagged)} are flagged and the suggested cleaning drops "
            f"{format_percentage(dropped)}, so cleaning alone {outcome} of them."
        )
    elif audit.detectors:
        yield "No pair has unbalanced toxicity."


def _format_warnings(results: AuditResults) -> Iterator[str]:
    if audit := results.corpus:
        pairs = audit.scan.pairs[audit.scan.in_uniform_sample]
        if fraction := estimate_swapped_fraction(list(pairs["src"]), list(pairs["tgt"]), audit.direction):
            yield (
                f"The sides look swapped in about {fraction:.0%} of the pairs: "
                "the source is in the target's language, and the target in the source's."
            )
        for lang, side in zip(audit.direction, SIDE_NAMES, strict=True):
            if not get_accepted_labels(lang):
                yield (
                    f"The language identifier does not support {lang}, so the {side} is checked only for its "
                    "script, for junk, and for the other side's language."
                )
        if not audit.detectors:
            yield "Toxicity was not counted. Set lists= to word lists for both languages."
        if audit.sample_size < _MIN_LEXICON_PAIRS and not results.settings.encoder:
            yield "The sample is too small to induce a reliable lexicon, so misaligned pairs will be missed."
    for lang, word_list in results.word_lists.items():
        if not word_list.non_toxic_line_count:
            yield f"No non-toxic text to test the {lang} list on. Set harmless=, or data= with Flores-200."


def _build_corpus_section(audit: CorpusAudit) -> dict[str, object]:
    scan = audit.scan
    return {
        "label_table": _build_label_table(audit),
        "corpus_table": _build_corpus_table(audit),
        "reason_table": _build_reason_table(audit),
        "offset_table": _build_offset_table(audit),
        "toxicity_table": _build_toxicity_table(audit),
        "origin_table": _build_origin_table(audit),
        "cleaning_table": _build_cleaning_table(audit),
        "arguments": _format_arguments(audit.suggested_options),
        "flagged_examples": list(_sample_examples(audit, audit.is_flagged & scan.in_uniform_sample)),
        "unbalanced_examples": list(_sample_examples(audit, scan.in_unbalanced_sample)),
    }


def _sample_examples(audit: CorpusAudit, mask: np.ndarray) -> Iterator[Example]:
    """Yield a random sample of each label in `mask`, so that labeling errors appear at their true rate."""
    pairs = audit.scan.pairs
    for label in Label:
        indices = np.flatnonzero(mask & (audit.labels.label == label))
        for index in np.sort(indices[np.argsort(pairs["key"][indices])[:_MAX_EXAMPLES_PER_LABEL]]):
            pair = pairs[index]
            tags = [label, audit.labels.reason[index], f"{pair['corpus']}, line {pair['line']}"]
            texts = [
                (text, [hit[1:] for hit in audit.detectors[side_index].find(text)] if audit.detectors else [])
                for side_index, text in enumerate((pair["src"], pair["tgt"]))
            ]
            yield build_example(filter(None, tags), *texts)


def _build_label_table(audit: CorpusAudit) -> Table:
    rows = [
        [label, f"{count:,}", _format_proportion(count, audit.sample_size, audit.pair_count)]
        for label, count in audit.count_labels(audit.scan.in_uniform_sample).items()
    ]
    caption = f"The entire corpus, {format_quantity(audit.pair_count, 'pair')}."
    if audit.sample_size < audit.pair_count:
        caption = (
            f"A uniform sample of {audit.sample_size:,} of {audit.pair_count:,} pairs, with 95% intervals."
        )
    return Table(["Label", "Pairs", "Percentage"], rows, caption)


def _build_reason_table(audit: CorpusAudit) -> Table:
    is_flagged = audit.scan.in_uniform_sample & audit.is_flagged
    counts = Counter(zip(audit.labels.label[is_flagged], audit.labels.reason[is_flagged], strict=True))
    rows = [[*key, f"{count:,}"] for key, count in counts.most_common(_MAX_TABLE_ROWS)]
    rows.sort(key=lambda row: list(Label).index(Label(row[0])))
    return Table(["Label", "Reason", "Pairs"], rows, "Languages are ISO 639 codes.", label_column_count=2)


def _build_corpus_table(audit: CorpusAudit) -> Table:
    """The table is empty for a single corpus."""
    scan, rows = audit.scan, []
    for name, pair_count in scan.pair_counts.items() if len(scan.pair_counts) > 1 else ():
        counts = audit.count_labels(scan.in_uniform_sample & (scan.pairs["corpus"] == name)).values()
        cells = [_format_proportion(count, sum(counts), pair_count) for count in counts]
        rows.append([name, f"{pair_count:,}", *cells])
    return Table(["Corpus", "Pairs", *Label], rows)


def _build_toxicity_table(audit: CorpusAudit) -> Table:
    scan, hit_counts = audit.scan, audit.scan.pairs["hit_counts"]
    sample_size, totals = int(scan.in_unbalanced_sample.sum()), audit.count_labels(scan.in_uniform_sample)
    unbalanced = audit.count_labels(scan.in_uniform_sample & (hit_counts[:, 0] != hit_counts[:, 1]))
    rows = []
    for label, count in audit.count_labels(scan.in_unbalanced_sample).items() if sample_size else ():
        rate = compute_wilson_interval(unbalanced[label], totals[label]) if totals[label] else None
        proportion = _format_proportion(count, sample_size, scan.unbalanced_count)
        rows.append([label, f"{count:,}", proportion, format_interval(rate)])
    caption = (
        f"{sample_size:,} of the {scan.unbalanced_count:,} unbalanced pairs, whose sides have different hit "
        "counts. The last column is the percentage of all pairs with that label that are unbalanced."
    )
    return Table(["Label", "Unbalanced pairs", "Percentage", "Rate within the label"], rows, caption)


def _build_offset_table(audit: CorpusAudit) -> Table:
    blocks, rows = audit.scan.offset_blocks, []
    longest = set(sorted(blocks, key=lambda block: block.first_line - block.last_line)[:_MAX_TABLE_ROWS])
    for block in filter(longest.__contains__, blocks):
        offset = f"{abs(block.offset)} {'below' if block.offset > 0 else 'above'} its source"
        rows.append([block.corpus, offset, str(block.first_line), str(block.last_line)])
    caption = "Blocks with a line offset between the sides. Every line of the corpus was searched."
    if len(rows) < len(blocks):
        caption += f" These are the {len(rows)} longest of {len(blocks):,}. audit.json lists all."
    header = ["Corpus", "Each translation is", "First line", "Last line"]
    return Table(header, rows, caption, label_column_count=2)


def _build_origin_table(audit: CorpusAudit) -> Table:
    """The table is empty if no pair records its original side."""
    counts, (src, tgt) = audit.scan.origin_counts, audit.direction
    names = {
        Origin.SRC: (f"The source, {src}", "clean.original=src"),
        Origin.TGT: (f"The target, {tgt}", "clean.original=tgt"),
        Origin.NEITHER: ("A third language", ""),
        Origin.UNKNOWN: ("Not recorded", ""),
    }
    rows = [
        [*names[origin], f"{counts[origin]:,}", format_percentage(counts[origin] / audit.pair_count)]
        for origin in names
        if counts[Origin.UNKNOWN] < audit.pair_count
    ]
    caption = "From the metadata of all pairs. Some tools write one default srclang for an entire TMX file."
    header = ["Original", "To keep only these", "Pairs", "Percentage"]
    return Table(header, rows, caption, label_column_count=2)


def _build_cleaning_table(audit: CorpusAudit) -> Table:
    scan, is_ok = audit.scan, ~audit.is_flagged
    masks = [scan.in_uniform_sample & ~is_ok, scan.in_uniform_sample & is_ok, scan.in_unbalanced_sample]
    steps = [(_format_arguments(step.options), step.purpose, step.is_dropped) for step in audit.steps]
    rows = [
        [name, purpose, *(format_percentage(is_dropped[mask].mean()) if mask.any() else "" for mask in masks)]
        for name, purpose, is_dropped in [*steps, ("All settings", "", audit.is_dropped)]
    ]
    header = ["Setting", "Removes", "Flagged pairs", "ok pairs", "Unbalanced pairs"]
    caption = (
        "Measured on the audited pairs. Duplicates, which a sample cannot show, are dropped in addition."
    )
    groups = ["", "", *["Percentage dropped"] * 3]
    return Table(header, rows, caption, groups, label_column_count=2).drop_blank_columns()


def _build_word_list_table(word_lists: dict[str, WordListAudit]) -> Table:
    """A count is blank if the text for that check was not available."""
    rows = []
    for lang, audit in word_lists.items():
        counts = Counter(finding.type for finding in audit.findings)
        has_text = {
            FindingType.FALSE_POSITIVE: audit.non_toxic_line_count,
            FindingType.NO_COUNTERPART: audit.has_corpus,
        }
        cells = [f"{counts[name]:,}" if has_text.get(name, True) else "" for name in FindingType]
        rows.append([lang, f"{audit.entry_count:,}", *cells])
    return Table(["List", "Entries", *FindingType], rows)


def _build_word_list_section(audit: WordListAudit) -> tuple[Table, list[Example]]:
    """Return the table of findings, and examples of false positives."""
    rows = [
        [finding.type, finding.entry, finding.detail, str(finding.line_number or "")]
        for finding_type in FindingType
        for finding in [item for item in audit.findings if item.type == finding_type][:_MAX_FINDINGS_PER_TYPE]
    ]
    caption = "The remaining findings are in entries.tsv." if len(rows) < len(audit.findings) else ""
    examples = [
        build_example(dict.fromkeys(hit.entry for hit in hits), (text, [hit[1:] for hit in hits]))
        for text, hits in audit.false_positives[:_MAX_FINDINGS_PER_TYPE]
    ]
    return Table(["Finding", "Entry", "Detail", "Line"], rows, caption, label_column_count=3), examples


def _format_proportion(count: int, sample_size: int, population_size: int) -> str:
    if not sample_size:
        return ""
    rate = estimate_proportion(count, sample_size, population_size)
    return format_interval(rate) if sample_size < population_size else format_percentage(rate.value)


def _format_arguments(options: dict[str, object]) -> str:
    """Return `CleanSettings` fields as command-line arguments."""
    return shlex.join(f"clean.{key}={'true' if value is True else value}" for key, value in options.items())
