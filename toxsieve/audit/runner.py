"""Run the `audit` command: load its inputs, run the requested analyses, and publish the results."""

from dataclasses import replace

from toxsieve.audit.corpus_audit import audit_corpus
from toxsieve.audit.report import format_terminal_report, write_audit_page
from toxsieve.audit.results import PAGE_FILENAME, AuditDirectory, AuditResults
from toxsieve.audit.settings import AuditSettings
from toxsieve.audit.translationese import samples
from toxsieve.audit.translationese.comparison import compare_text_sets
from toxsieve.audit.word_list_audit import audit_word_list
from toxsieve.corpus.loading import find_corpora, list_corpus_files
from toxsieve.datasets.catalog import FLORES_LINE_COUNTS, get_flores_path
from toxsieve.detect.detector import DetectorLoader
from toxsieve.detect.word_lists import find_language_files, read_word_list
from toxsieve.text.encodings import select_per_file_encodings
from toxsieve.text.languages import parse_direction, parse_language
from toxsieve.text.line_reader import read_lines
from toxsieve.validation.sampling import TextSample
from toxsieve.validation.validator import validate_text


def run_audit(settings: AuditSettings) -> str:
    """Write the audit's files to `settings.out`, and return the report for the terminal.

    Raises:
        UserError: An input is invalid, or a file in `settings.out` would be lost.
    """
    # Patterns in a word list are reported as findings, so the lists are not validated.
    loader = DetectorLoader(replace(settings, validate=False), settings.data)
    direction = parse_direction(settings.direction, loader.languages) if settings.direction else None
    extra_languages = [parse_language(text, loader.languages) for text in settings.languages]
    languages = list(dict.fromkeys([*(direction or ()), *extra_languages]))
    corpora, inputs = [], []
    if direction and (settings.src or settings.bitext):
        corpora = find_corpora(settings, direction, uses_scores=False)
        inputs += list_corpus_files(settings, direction)
    list_paths = [path for path in (settings.add, settings.allow, settings.harmless) if path]
    # A corpus can be audited without word lists, so they are downloaded only if a setting refers to them.
    needs_lists = settings.lists or settings.languages or list_paths or not corpora
    list_languages = languages if needs_lists or loader.has_local_lists(languages) else []
    detectors = {lang: loader.load_detector(lang) for lang in list_languages}
    non_toxic_lines = {lang: _read_non_toxic_lines(lang, settings) for lang in detectors}
    translationese = settings.translationese
    text_sets = samples.read_text_sets(translationese.texts, settings.encoding, settings.validate)
    batches = samples.sample_batches(text_sets, translationese, settings.seed) if text_sets else None
    inputs += [path for _, path in samples.parse_text_files(translationese.texts)]
    inputs += [file for path in list_paths for file in (path, *path.glob("*.txt"))]
    output_directory = AuditDirectory(settings.out, detectors, inputs)

    names = [str(direction or ", ".join(languages)), *(corpus.name for corpus in corpora[:3])]
    results, usage = AuditResults(" · ".join(filter(None, names)) or "Translationese", settings), {}
    if direction and corpora:
        detector_pair = loader.load_pair(direction) if detectors else None
        results.corpus = audit_corpus(corpora, direction, detector_pair, settings)
        usage = dict(zip(direction, results.corpus.scan.entry_usage, strict=True))
    encodings = select_per_file_encodings(settings.encoding)
    for lang, detector in detectors.items():
        lines = read_word_list(lang, loader.lists_path, encodings, validate=False)
        results.word_lists[lang] = audit_word_list(detector, lines, non_toxic_lines[lang], usage.get(lang))
    if translationese.models:
        if batches is None:
            text_sets = samples.extract_corpus_sets(results.corpus) if results.corpus else {}
            batches = samples.sample_batches(text_sets, translationese, settings.seed)
        results.comparison = compare_text_sets(translationese.models, batches, settings.seed)
    with output_directory.stage_files() as staging_directory:
        write_audit_page(staging_directory / PAGE_FILENAME, results)
        results.write_files(staging_directory)
    return f"{format_terminal_report(results)}\nThe page is {settings.out / PAGE_FILENAME}"


def _read_non_toxic_lines(lang: str, settings: AuditSettings) -> list[str]:
    """Return the distinct lines of `settings.harmless`, or else of Flores-200 if it is already downloaded."""
    if settings.harmless:
        lines = []
        declared_lang = lang if settings.harmless.is_dir() else None  # a single file serves all languages
        for path in find_language_files(lang, settings.harmless):
            file_lines = read_lines(path, select_per_file_encodings(settings.encoding))
            if settings.validate:
                validate_text(TextSample.from_lines(path, declared_lang, file_lines))
            lines += file_lines
    else:
        paths = [get_flores_path(settings.data, lang, split) for split in FLORES_LINE_COUNTS]
        lines = [line for path in paths if path.is_file() for line in read_lines(path)]
    return [line for line in dict.fromkeys(lines) if line.strip()]
