"""The implementation of the `translate` command: translate one file."""

import logging
from pathlib import Path

from toxsieve.core.console import ProgressBar
from toxsieve.core.filesystem import check_inputs_not_overwritten, write_atomically
from toxsieve.errors import UserError
from toxsieve.text.encodings import Encodings
from toxsieve.text.line_reader import read_lines
from toxsieve.text.tables import write_table
from toxsieve.translate.flaws import format_flaw_counts
from toxsieve.translate.systems import System, get_input_paths
from toxsieve.validation.sampling import TextSample
from toxsieve.validation.validator import validate_text

logger = logging.getLogger(__name__)


def translate_file(
    system: System, src: Path, out: Path, encoding: Encodings = (), expected_lang: str | None = None
) -> None:
    """Write the translation of `src` to `out`, and list any incomplete outputs in `OUT.flaws.csv`.

    Args:
        expected_lang: If not None, `src` is validated as plain text in this language.

    Raises:
        UserError: `src` is invalid, `out` is a directory or an input, or the system fails.
    """
    if out.exists() and not out.is_file():
        raise UserError(f"out={out} must name a file.")
    flaws_path = out.with_name(f"{out.name}.flaws.csv")
    check_inputs_not_overwritten([src, *get_input_paths(system)], [out, flaws_path])
    lines = read_lines(src, encoding)
    if expected_lang:
        validate_text(TextSample.from_lines(src, expected_lang, lines))
    # Open the output first, so that an unwritable path fails before any translation.
    with write_atomically(out) as temporary_path, temporary_path.open("wb") as stream:
        translator = system.create_translator()
        with ProgressBar(total=len(lines), unit=" lines") as progress_bar:
            outputs = translator.translate_with_progress(lines, lambda done: progress_bar.update(len(done)))
        stream.writelines(f"{output}\n".encode() for output in outputs)
    flaws = {line_number: flaw for line_number, flaw in enumerate(translator.get_flaws(lines), 1) if flaw}
    if flaws or flaws_path.exists():
        write_table(flaws_path, [("line", "flaw"), *flaws.items()])
    if flaws:
        logger.warning("%s. %s lists them.", format_flaw_counts(flaws.values()), flaws_path)
