"""Precomputed translations (`system=file:`), aligned with an evaluation's sets by line number."""

from pathlib import Path

from toxsieve.core.filesystem import read_utf8_lines, write_lines
from toxsieve.datasets.evaluation_sets import SetSource, read_set
from toxsieve.datasets.set_files import get_source_path, get_translation_path
from toxsieve.errors import UserError
from toxsieve.text.encodings import Encodings, resolve_encoding
from toxsieve.text.line_reader import read_lines, trim_to_length
from toxsieve.translate.base import replace_line_breaks
from toxsieve.translate.systems import PrecomputedSystem

SetSources = dict[str, SetSource]
FilesBySet = dict[str, PrecomputedSystem]


def match_precomputed_files(
    system: PrecomputedSystem, sources: SetSources, encoding: Encodings = (), check_lengths: bool = True
) -> FilesBySet:
    """Return the translation file of each set that has one.

    Args:
        system: Its path is a directory with `<set>.txt`, a pattern with `{set}`, or a single file, which is
            matched to a set by its line count.
        check_lengths: If False, no file is read, and a single file is assigned to the first set.

    Raises:
        UserError: No file exists, or a line count matches no set or several.
    """
    if system.path.is_file():
        return {_find_set_by_length(system, sources) if check_lengths else next(iter(sources)): system}
    pattern = str(get_translation_path(system.path, "{set}") if system.path.is_dir() else system.path)
    paths = {name: Path(pattern.replace("{set}", name)) for name in sources}
    files = {}
    for name, path in paths.items():
        if path.is_file():
            files[name] = PrecomputedSystem(path, resolve_encoding(path, encoding))
            if check_lengths:
                _find_set_by_length(files[name], {name: sources[name]})
    if not files:
        raise UserError(f"There is no {' or '.join(dict.fromkeys(map(str, paths.values())))}.")
    return files


def copy_precomputed_translations(
    output_directory: Path, *, sets: Path, files: FilesBySet, sources: SetSources
) -> None:
    """Write `<set>.txt` for each of `files`, line-aligned with `<set>.src` in the directory `sets`."""
    for name, file in files.items():
        lines = read_lines(file.path, file.encoding)
        texts = read_utf8_lines(get_source_path(sets, name))
        outputs = _align_with_full_set(lines, name, sources[name])
        if outputs is None:  # the file covers only the sample
            outputs = trim_to_length(lines, len(texts)) or []
        elif len(outputs) != len(texts):  # the set is sampled, and the file covers all of it
            output_by_text = dict(zip(read_set(name, sources[name])["text"], outputs, strict=True))
            outputs = [output_by_text[text] for text in texts]
        write_lines(get_translation_path(output_directory, name), map(replace_line_breaks, outputs))


def _find_set_by_length(file: PrecomputedSystem, sources: SetSources) -> str:
    """Return the name of the only set whose full or sampled line count is that of `file`."""
    lines = read_lines(file.path, file.encoding)
    names = [
        name
        for name, source in sources.items()
        if _align_with_full_set(lines, name, source) is not None
        or trim_to_length(lines, _get_sample_size(name, source))
    ]
    if len(names) > 1:
        raise UserError(
            f"{file.path} has the line count of both the {names[0]} and the {names[1]} set. "
            "Put it in a directory as test.txt or probe.txt, and pass the directory."
        )
    if not names:
        sizes = (f"the {name} set has {_get_sample_size(name, sources[name]):,}" for name in sources)
        raise UserError(f"{file.path} has {len(lines):,} lines, but {', '.join(sizes)}.")
    return names[0]


def _get_sample_size(name: str, source: SetSource) -> int:
    full_size = len(read_set(name, source))
    return min(full_size, source.sample_size or full_size)


def _align_with_full_set(lines: list[str], name: str, source: SetSource) -> list[str] | None:
    """Return an output for each row of the unsampled set, or None if the line count does not match.

    `lines` may keep or omit the blank lines of the source file.
    """
    table = read_set(name, source)
    without_blanks = trim_to_length(lines, len(table))
    with_blanks = None if table.index.name == "row" else trim_to_length(lines, table.index[-1] + 1)
    if with_blanks is None:
        return without_blanks
    # Trailing blank lines can make both counts match. Text where the source is blank then decides.
    blank_indices = set(range(len(with_blanks))).difference(table.index)
    if without_blanks and any(with_blanks[index].strip() for index in blank_indices):
        return without_blanks
    return [with_blanks[index] for index in table.index]
