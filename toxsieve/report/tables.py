"""Tables of plain text, rendered with escaping as Markdown or terminal output."""

import re
import textwrap
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import compress, groupby

from tabulate import tabulate

_MARKDOWN_SPECIAL = re.compile(r"[\\`*|\[\]<>&~$]|(?<![^\W_])_|_(?![^\W_])")


@dataclass
class Table:
    """A table of unescaped strings. The macro `render_table` renders it as HTML."""

    header: list[str]
    rows: list[list[str]]
    caption: str = ""
    groups: list[str] = field(default_factory=list)
    """Empty, or a group heading above each column. Equal adjacent headings are merged."""
    label_column_count: int = 1
    """The number of leading columns with left-aligned text. The others hold right-aligned numbers."""
    bold_cells: Collection[tuple[int, int]] = ()
    """Row and column indices. The terminal ignores them."""

    @property
    def group_spans(self) -> list[tuple[str, int]]:
        """The heading and the column count of each group."""
        return [(heading, len(list(columns))) for heading, columns in groupby(self.groups)]

    @property
    def alignments(self) -> list[str]:
        return ["left" if column < self.label_column_count else "right" for column in range(len(self.header))]

    def drop_blank_columns(self) -> "Table":
        """Return a copy without the number columns that are blank in every row."""
        mask = [
            column < self.label_column_count or any(row[column] for row in self.rows)
            for column in range(len(self.header))
        ]
        header, groups, *rows = (list(compress(row, mask)) for row in [self.header, self.groups, *self.rows])
        return Table(header, rows, self.caption, groups, self.label_column_count)

    def to_text(self) -> str:
        """Render for the terminal, without the caption. Group headings get a line of their own."""
        header = self.header
        if self.groups:
            headings = [
                cell for heading, width in self.group_spans for cell in [heading, *[""] * (width - 1)]
            ]
            header = [f"{heading}\n{name}" for heading, name in zip(headings, header, strict=True)]
        return self._tabulate(header, [[*map(blank_control_characters, row)] for row in self.rows], "simple")

    def to_markdown(self) -> str:
        """Render as a pipe table and its caption. A group heading prefixes each of its column names."""
        names = zip(self.groups or [""] * len(self.header), self.header, strict=True)
        header = [escape_markdown(f"{heading} {name}".strip()) for heading, name in names]
        rows = [[*map(escape_markdown, row)] for row in self.rows]
        for row_index, column in self.bold_cells:
            rows[row_index][column] = f"**{rows[row_index][column]}**"
        body = self._tabulate(header, rows, "pipe")
        return f"{body}\n\n{escape_markdown(self.caption)}".rstrip()

    def _tabulate(self, header: list[str], rows: list[list[str]], table_format: str) -> str:
        alignments = self.alignments if rows else None
        return tabulate(rows, header, table_format, disable_numparse=True, colalign=alignments)


def format_for_terminal(tables: Iterable[Table], paragraphs: Iterable[str]) -> str:
    """Return `tables` without their captions, followed by the word-wrapped `paragraphs`."""
    wrapped = (textwrap.fill(text, 110, break_on_hyphens=False) for text in paragraphs)
    return "\n\n".join([*(table.to_text() for table in tables), *wrapped])


def format_markdown_list(items: Iterable[str]) -> str:
    return "\n".join(f"- {escape_markdown(item)}" for item in items)


def escape_markdown(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", blank_control_characters(text))


def blank_control_characters(text: str) -> str:
    """Replace control characters and line separators by spaces, so that `text` is a single line."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", " ", text)
