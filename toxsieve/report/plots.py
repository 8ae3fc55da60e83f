"""The shared matplotlib style, rendering to inline SVG and to files, and heat maps."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.text import Text

# The Okabe-Ito palette, which is safe for color-blind readers.
_COLORS = ("#555555", "#E69F00", "#0072B2", "#CC79A7", "#009E73", "#D55E00", "#56B4E9")
_MARKERS = "osD^vPX*<>h"
_HEAT_MAP_COLORS = matplotlib.colormaps["Oranges"]
_FILE_FORMATS: dict[str, dict[str, None]] = {
    "pdf": {"CreationDate": None},  # so that equal results give equal files
    "png": {},
}
"""The metadata of each."""
_PNG_DPI, _LEGEND_ROW_INCHES = 200, 0.2
_LEGEND_CHARACTERS_PER_INCH = 12.5
_STYLE = {
    "pdf.fonttype": 42,  # TrueType: publishers reject the default, Type 3
    "pdf.use14corefonts": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "toxsieve",
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#999999",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#ececec",
    "legend.frameon": False,
    "legend.fontsize": 9,
}


def get_series_color(index: int) -> str:
    return _COLORS[index % len(_COLORS)]


def get_series_marker(index: int) -> str:
    return _MARKERS[index % len(_MARKERS)]


@contextmanager
def create_axes(x_label: str, y_label: str, size: tuple[float, float] = (5.0, 3.6)) -> Iterator[Axes]:
    """Yield the axes of a new figure. Call `render_svg` inside the block, where the style applies.

    Args:
        size: Width and height in inches. The default is legible on a phone.
    """
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # The browser renders the text with its own fonts, so matplotlib's need not have the glyphs.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        axes = Figure(size, layout="constrained").subplots()
        axes.set(xlabel=x_label, ylabel=y_label)
        yield axes


def add_legend(axes: Axes, handles: Sequence[Artist], names: Sequence[str]) -> None:
    """Add a legend above the axes. A long name is truncated at the start, since models differ at the end."""
    figure = _get_figure(axes)
    width, height = figure.get_size_inches()
    max_length = int(_LEGEND_CHARACTERS_PER_INCH * width) - 6
    labels = [name if len(name) <= max_length else f"…{name[1 - max_length :]}" for name in names]
    lengths = np.array([len(label) + 4 for label in labels])  # with the handle and the gap
    column_count = next(
        count
        for count in range(min(4, len(labels)), 0, -1)
        if count == 1 or sum(map(max, np.array_split(lengths, count))) <= _LEGEND_CHARACTERS_PER_INCH * width
    )
    figure.set_size_inches(width, height + _LEGEND_ROW_INCHES * ((len(labels) - 1) // column_count))
    figure.legend(
        handles,
        labels,
        loc="outside upper center",
        ncols=column_count,
        handlelength=1.4,
        columnspacing=1,
        handletextpad=0.3,
    )


def render_svg(axes: Axes) -> Markup:
    """Return the figure of `axes` as an `<svg>` element for the macro `render_plot`."""
    stream, figure = io.StringIO(), _get_figure(axes)
    figure.savefig(stream, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return Markup(re.sub(r"\A.*?(?=<svg)", "", stream.getvalue(), flags=re.DOTALL))


def publish_plot(axes: Axes, directory: Path, name: str) -> Markup:
    """Return the result of `render_svg`, and write the figure to `directory` as NAME.pdf and NAME.png."""
    figure = _get_figure(axes)
    # With a layout engine, each format would be drawn twice and laid out again.
    ConstrainedLayoutEngine().execute(figure)
    figure.set_layout_engine(None)
    svg = render_svg(axes)
    bounding_box = "tight" if _replace_missing_glyphs(figure) else None
    directory.mkdir(exist_ok=True)
    for suffix, metadata in _FILE_FORMATS.items():
        figure.savefig(
            directory / f"{name}.{suffix}", dpi=_PNG_DPI, metadata=metadata, bbox_inches=bounding_box
        )
    return svg


def _replace_missing_glyphs(figure: Figure) -> bool:
    """Write each character that no font of `font.family` has as its code point. Return whether any was."""
    families = matplotlib.rcParams["font.family"]
    fonts = [get_font(findfont(FontProperties(family=[family]))) for family in families]

    def replace_character(match: re.Match[str]) -> str:
        code_point = ord(match[0])
        return match[0] if any(font.get_char_index(code_point) for font in fonts) else f"(U+{code_point:04X})"

    has_changed = False
    for text in figure.findobj(Text):
        if (printable := re.sub(r"[^\n -~]", replace_character, text.get_text())) != text.get_text():
            text.set_text(printable)
            has_changed = True
    return has_changed


def _get_figure(axes: Axes) -> Figure:
    assert isinstance(axes.figure, Figure)
    return axes.figure


@dataclass(frozen=True)
class HeatMapCell:
    text: str
    background: str = "transparent"
    dark: bool = False
    """Whether `background` needs white text."""

    @classmethod
    def from_value(cls, text: str, value: float, max_value: float) -> Self:
        """Return a cell with `text`, shaded by the ratio of `value` to `max_value`."""
        # The square root keeps small rates visible beside a large one.
        intensity = 0.85 * (value / max_value) ** 0.5 if max_value else 0.0
        return cls(text, to_hex(_HEAT_MAP_COLORS(intensity)), intensity > 0.72)


@dataclass
class HeatMap:
    """A heat map. It is rendered as an HTML table, so that it can be searched and scrolled."""

    header: list[str]
    rows: list[tuple[str, list[HeatMapCell]]]
    """The label and the cells of each row."""
    caption: str = ""
