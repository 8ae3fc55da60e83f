"""The settings that locate a corpus and control how it is read."""

import re
from dataclasses import dataclass
from pathlib import Path

from toxsieve.core.settings import setting
from toxsieve.text.encodings import EncodingSettings
from toxsieve.text.file_formats import FORMAT_BY_NAME


@dataclass(kw_only=True)
class CorpusSettings(EncodingSettings):
    src: list[Path] = setting([], "source text files, with one sentence per line")
    tgt: list[Path] = setting([], "target text files, line-aligned with src")
    bitext: list[Path] = setting(
        [],
        "files with both sides: TSV, CSV, XLSX, JSON, JSON Lines, Parquet, Arrow, TMX, XLIFF, PO, zip,"
        " stopes' YAML; - is standard input",
    )
    columns: list[str] = setting(
        [], "source, target and optionally score: names, numbers from 1, or paths such as messages.0.content"
    )
    # A side file enters the key of the column stages that read it, and never that of the split.
    side_files: dict[str, list[Path]] = setting(
        {},
        "more columns for src and tgt, a value per line, as in side_files.bicleaner_score=scores.txt",
        keyed=False,
    )
    origin_column: str | None = setting(
        None, "the column that identifies the original side; by default origlang or original_language"
    )
    header: bool | None = setting(None, "whether a TSV or CSV has a header; by default, inferred from names")
    delimiter: str | None = setting(None, "the delimiter of a CSV; by default, inferred from its first rows")
    format: str | None = setting(
        None, "the format of bitext; by default, detected from its content", choices=tuple(FORMAT_BY_NAME)
    )
    sheet: str | None = setting(
        None, "the sheet of an XLSX corpus; by default the one that has the columns", omit_from_key_if=None
    )
    # These two enter the cache key through reader_revision.py, and only for a corpus whose pairs they change.
    declared_languages: str = setting(
        "obey",
        "whether the languages that language columns, XLIFF and PO declare orient and select the pairs",
        choices=("obey", "ignore"),
        keyed=False,
    )
    ragged_rows: str = setting(
        "drop",
        "how to handle a TSV or CSV row that has both texts, but an unexpected number of fields",
        choices=("drop", "keep"),
        keyed=False,
    )
    bad_bytes: str = setting("error", "how to handle an undecodable pair", choices=("error", "drop"))

    def get_validation_errors(self) -> list[str]:
        errors = super().get_validation_errors()
        if len(self.src) != len(self.tgt):
            errors.append(f"Each src= file needs a tgt= file: there are {len(self.src)} and {len(self.tgt)}.")
        for name in self.side_files:
            if not re.fullmatch(r"[a-zA-Z]\w*", name) or name.lower() in ("src", "tgt", "src_tox", "tgt_tox"):
                errors.append(
                    f"side_files.{name}: a column's name must be a new identifier, such as qe_score."
                )
        if len(self.columns) not in (0, 2, 3) or len(set(self.columns)) < len(self.columns):
            errors.append("columns= takes distinct columns: [source,target] or [source,target,score].")
        if "0" in (*self.columns, self.origin_column):
            errors.append("Column numbers in columns= and origin_column= start at 1.")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            errors.append("delimiter= must be one character, and not a quotation mark or a line break.")
        return errors
