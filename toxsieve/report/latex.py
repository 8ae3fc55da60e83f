"""Tables for a paper, as LaTeX floats that fit the page of a two-column document."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, groupby
from pathlib import Path

from toxsieve.report.latex_text import CODE_POINT_MACRO, escape_latex, estimate_width, protect_row, wrap_text
from toxsieve.report.tables import Table

_PREAMBLE_PATH = Path(__file__).with_name("templates") / "preamble.tex"
# Widths are in points at 9 pt. The text of an ACL paper is 455 pt wide, and a column 219 pt.
_MAX_PANEL_WIDTH, _MAX_SINGLE_COLUMN_WIDTH = 480, 200
_MAX_LABEL_WIDTH, _MIN_HEADING_WIDTH, _MAX_CAPTION_WORD_WIDTH = 115, 75, 90
_COLUMN_SEPARATION, _INTERVAL_SCALE = 6, 0.85
_LINES_PER_FLOAT, _LINES_WITH_CAPTION, _CAPTION_LINE_WIDTH = 42, 52, 400
_FLOATS_PER_FLUSH = 12
"""LaTeX fails if more than 52 floats are pending, so a very long table outputs them with \\clearpage."""
_POINTS_PER_EM = 9
_ALIGNMENT_COMMANDS = {"l": r"\raggedright", "c": r"\centering", "r": r"\raggedleft"}
_OUTER_RULE, _INNER_RULE = r"\toxsieverule{.08em}", r"\toxsieverule{.05em}"


@dataclass(frozen=True)
class NumberCell:
    text: str = ""
    marks: str = ""
    """Footnote marks, which are printed as a superscript."""
    is_bold: bool = False
    detail: str = ""
    """Follows in smaller type, as an interval does."""

    def to_text(self) -> str:
        return f"{self.text}{self.marks} {self.detail}".strip()

    def to_latex(self, has_detail_column: bool) -> str:
        source = escape_latex(_replace_hyphens(self.text))
        if self.is_bold:
            source = rf"\textbf{{{source}}}"
        if self.marks:
            macro = "toxsievemark" if len(self.marks) == 1 else "textsuperscript"
            source += rf"\{macro}{{{escape_latex(self.marks)}}}"
        if has_detail_column:
            source += rf" & \toxsievedetail{{{escape_latex(_replace_hyphens(self.detail))}}}"
        return source

    def estimate_widths(self) -> tuple[float, float]:
        """Return the width of the value, and that of the detail with its gap."""
        detail_width = estimate_width(_replace_hyphens(f"  {self.detail}")) if self.detail else 0
        return estimate_width(_replace_hyphens(self.text + self.marks[1:])), _INTERVAL_SCALE * detail_width


@dataclass(frozen=True)
class PaperRow:
    labels: Sequence[str]
    cells: Sequence[NumberCell]


@dataclass(kw_only=True)
class PaperTable:
    """Label columns, then number columns. Any heading, label or part of the caption may be a `Name`."""

    label_header: Sequence[str]
    header: Sequence[str]
    rows: Sequence[PaperRow]
    caption: Sequence[str]
    """The parts of the caption, which are concatenated."""
    groups: Sequence[str] = field(default_factory=list)
    """Empty, or a group heading above each number column. Equal adjacent headings are merged."""

    def to_table(self) -> Table:
        """Return the same table for the page, Markdown and the terminal."""
        label_count = len(self.label_header)
        return Table(
            [*self.label_header, *self.header],
            [[*row.labels, *(cell.to_text() for cell in row.cells)] for row in self.rows],
            "".join(self.caption),
            [*[""] * label_count, *self.groups] if self.groups else [],
            label_count,
            bold_cells={
                (row_index, column)
                for row_index, row in enumerate(self.rows)
                for column, cell in enumerate(row.cells, label_count)
                if cell.is_bold
            },
        )

    def to_latex(self, label: str) -> str:
        """Return a document that compiles by itself and can also be input into another.

        A table that is too wide is split into panels between groups, and one that is too long is continued
        in further floats. Only the first float has the caption and `label`.
        """
        layout = _TableLayout(self)
        caption_line_count = int(sum(map(estimate_width, self.caption)) / _CAPTION_LINE_WIDTH) + 2
        floats = layout.paginate_rows(
            first_float_line_count=min(_LINES_PER_FLOAT, _LINES_WITH_CAPTION - caption_line_count)
        )
        is_narrow = len(floats) == 1 and layout.total_width <= _MAX_SINGLE_COLUMN_WIDTH
        # In a single column the caption is twice as long.
        is_narrow = is_narrow and len(self.rows) + 2 * caption_line_count < _LINES_PER_FLOAT
        environment = "table" if is_narrow else "table*"
        lines = [_PREAMBLE_PATH.read_text("utf-8").rstrip(), rf"\providecommand\toxsievelabel{{{label}}}%"]
        for index, tabulars in enumerate(floats):
            if index and index % _FLOATS_PER_FLUSH == 0:
                lines.append(r"\clearpage")
            lines += [
                rf"\begin{{{environment}}}[tp]",
                r"\centering\sloppy",
                "\\par\\medskip\n".join(tabulars),
            ]
            if index:
                lines.append(r"\par\medskip\tablename~\thetable{} (continued)")
            else:
                lines += [rf"\caption[]{{{_format_caption(self.caption)}}}", r"\label{\toxsievelabel}"]
            lines.append(rf"\end{{{environment}}}")
        return "\n".join([*lines, "\\toxsieveend\n"])


@dataclass(frozen=True)
class _ColumnGroup:
    heading_lines: list[str]
    columns: list[int]
    width: float


class _TableLayout:
    """Wraps the text of a table, and divides its columns into panels and its rows into floats."""

    def __init__(self, table: PaperTable) -> None:
        self._table = table
        # All label columns together leave at least half of the page to the numbers.
        self._label_width = min(_MAX_LABEL_WIDTH, _MAX_PANEL_WIDTH / 2 / len(table.label_header))
        self._row_labels = [list(map(self._wrap_label, row.labels)) for row in table.rows]
        self._label_header = list(map(self._wrap_label, table.label_header))
        label_columns = zip(self._label_header, *self._row_labels, strict=True)
        labels_width = sum(
            max(estimate_width(line) for lines in column for line in lines) + _COLUMN_SEPARATION
            for column in label_columns
        )
        self._header: list[list[str]] = []
        # Details get a left-aligned column of their own, so that the values stay aligned.
        self._has_details = [
            any(row.cells[column].detail for row in table.rows) for column in range(len(table.header))
        ]
        groups = list(self._build_groups())
        self.total_width = labels_width + sum(group.width for group in groups)
        self._panels = _divide_evenly(groups, _MAX_PANEL_WIDTH - labels_width)

    def paginate_rows(self, first_float_line_count: int) -> list[list[str]]:
        """Return the tabulars of each float. Rows with the same first label stay together if they fit."""
        floats: list[list[str]] = [[]]
        free_count = first_float_line_count
        heights = [
            max(map(len, labels)) + 0.4 * self._starts_block(index)
            for index, labels in enumerate(self._row_labels)
        ]
        for panel in self._panels:
            header_height = max(map(len, [*self._label_header, *self._header])) + 2
            header_height += max((len(group.heading_lines) for group in panel), default=0)
            start = 0
            while start < len(heights):
                fit_count = sum(total <= free_count - header_height for total in accumulate(heights[start:]))
                end = start + fit_count
                if end < len(heights):
                    if floats[-1]:  # a further panel starts a new float instead of being split
                        floats.append([])
                        free_count = _LINES_PER_FLOAT
                        continue
                    end = next(filter(self._starts_block, range(end, start, -1)), max(end, start + 1))
                floats[-1].append(self._format_tabular(panel, range(start, end)))
                free_count -= header_height + round(sum(heights[start:end]))
                start = end
        return floats

    def _wrap_label(self, text: str) -> list[str]:
        return wrap_text(text, self._label_width)

    def _starts_block(self, index: int) -> bool:
        """Return whether row `index` is the first of several label columns' rows with its first label."""
        rows = self._table.rows
        return len(rows[index].labels) > 1 and rows[index].labels[0] != rows[index - 1].labels[0]

    def _build_groups(self) -> Iterator[_ColumnGroup]:
        table, widths = self._table, []
        for column, heading in enumerate(table.header):
            width = sum(
                map(max, zip(*(row.cells[column].estimate_widths() for row in table.rows), strict=True))
            )
            self._header.append(wrap_text(heading, max(width, _MIN_HEADING_WIDTH)))
            widths.append(max(width, *map(estimate_width, self._header[-1])) + _COLUMN_SEPARATION)
        if not table.groups:
            yield from (_ColumnGroup([], [column], width) for column, width in enumerate(widths))
        for heading, items in groupby(range(len(table.groups)), table.groups.__getitem__):
            columns = list(items)
            width = sum(widths[column] for column in columns)
            lines = wrap_text(heading, max(width, _MIN_HEADING_WIDTH))
            yield _ColumnGroup(
                lines, columns, max(width, max(map(estimate_width, lines)) + _COLUMN_SEPARATION)
            )

    def _format_tabular(self, panel: list[_ColumnGroup], row_indices: range) -> str:
        label_count = len(self._label_header)
        columns = [column for group in panel for column in group.columns]
        alignments = "".join("r@{}l" if self._has_details[column] else "r" for column in columns)
        lines = [rf"\toxsievefit{{\begin{{tabular}}{{{'l' * label_count}{alignments}}}", _OUTER_RULE]
        if self._table.groups:
            spans = [sum(1 + self._has_details[column] for column in group.columns) for group in panel]
            headings = map(_format_spanning_cell, (group.heading_lines for group in panel), spans)
            rules = [r"\omit"] * label_count + [rf"\toxsievespan{{{span}}}" for span in spans]
            lines.append(_format_row([*[""] * label_count, *headings]))
            lines.append(rf"\noalign{{\vskip.3ex}}{'&'.join(rules)}\cr\noalign{{\vskip.5ex}}")
        header = [_stack_lines(heading, "b", "l") for heading in self._label_header]
        header += [
            _format_spanning_cell(self._header[column], 2)
            if self._has_details[column]
            else _stack_lines(self._header[column], "b", "r")
            for column in columns
        ]
        lines += [_format_row(header), _INNER_RULE]
        for index in row_indices:
            row, labels = (
                self._table.rows[index],
                [_stack_lines(item, "t", "l") for item in self._row_labels[index]],
            )
            if index != row_indices[0]:
                if self._starts_block(index):
                    lines.append(r"\noalign{\vskip1ex}")
                # A leading label is printed only where it changes. The last always is.
                previous_labels = self._table.rows[index - 1].labels
                for column in range(label_count - 1):
                    if row.labels[column] != previous_labels[column]:
                        break
                    labels[column] = ""
            lines.append(
                _format_row(
                    [*labels, *(row.cells[column].to_latex(self._has_details[column]) for column in columns)]
                )
            )
        return "\n".join([*lines, _OUTER_RULE, r"\end{tabular}}"])


def _divide_evenly(groups: list[_ColumnGroup], max_width: float) -> list[list[_ColumnGroup]]:
    """Divide `groups` into the fewest panels of equal length that each fit `max_width`."""
    for panel_count in range(1, len(groups)):
        size = -(-len(groups) // panel_count)
        panels = [groups[start : start + size] for start in range(0, len(groups), size)]
        if all(sum(group.width for group in panel) <= max_width for panel in panels):
            return panels
    return [[group] for group in groups] or [[]]


def _stack_lines(lines: list[str], baseline: str, alignment: str) -> str:
    sources = r"\\".join(protect_row(escape_latex(line)) for line in lines)
    if len(lines) == 1:
        return sources
    if CODE_POINT_MACRO in sources:
        # A character's width depends on whether the engine can print it, so TeX chooses the line breaks.
        width, command = max(map(estimate_width, lines)) / _POINTS_PER_EM, _ALIGNMENT_COMMANDS[alignment]
        text = r"\allowbreak{}".join(map(escape_latex, lines))
        return rf"\parbox[{baseline}]{{{width:.1f}em}}{{{command}\strut {text}\strut}}"
    return rf"\begin{{tabular}}[{baseline}]{{@{{}}{alignment}@{{}}}}{sources}\end{{tabular}}"


def _format_spanning_cell(lines: list[str], column_count: int) -> str:
    return rf"\multicolumn{{{column_count}}}{{c}}{{{_stack_lines(lines, 'b', 'c')}}}"


def _format_row(sources: Sequence[str]) -> str:
    return protect_row(" & ".join(sources)) + r" \\"


def _format_caption(parts: Sequence[str]) -> str:
    """Escape `parts`, and allow line breaks inside long words, which TeX cannot hyphenate."""

    def format_word(word: str) -> str:
        return r"\allowbreak{}".join(map(escape_latex, wrap_text(word, _MAX_CAPTION_WORD_WIDTH)))

    return "".join(
        " ".join(word and format_word(type(part)(word)) for word in part.split(" ")) for part in parts
    )


def _replace_hyphens(text: str) -> str:
    """Replace the hyphen before each number by a minus sign."""
    return re.sub(r"-(?=\d)", "−", text)
