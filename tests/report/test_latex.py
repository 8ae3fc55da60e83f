import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.latex import compile_latex, compile_paper, requires_pdflatex
from toxsieve.report.latex import NumberCell, PaperRow, PaperTable
from toxsieve.report.latex_text import Name, escape_latex, estimate_width, wrap_text

SPECIAL_TEXTS = [
    *("[1] *&%$#_~^", "*</script>", r"\input{x}}", 'a|b--c"!`', "éßłő «猫» 🥕"),
    *("без_мата", "عربي", "line\n\nbreak", "x" * 64, "facebook/nllb-200-distilled-600M"),
]
DEFAULT_CELL = NumberCell("-1,234", "*")


def build_table(labels, groups, cell=DEFAULT_CELL, caption=("Caption.",)):
    """Return a table with two columns for each of `groups`, and a row for each of `labels`."""
    return PaperTable(
        label_header=["Language", "Arm"][: len(labels[0])],
        header=["ETOX", "chrF"] * len(groups),
        groups=[Name(group) for group in groups for _ in range(2)],
        rows=[PaperRow(row, [cell] * 2 * len(groups)) for row in labels],
        caption=caption,
    )


@requires_pdflatex
def test_special_characters_and_long_names_compile_within_the_page(tmp_path):
    labels = [(text, Name(text)) for text in SPECIAL_TEXTS]
    caption = [part for text in SPECIAL_TEXTS for part in (f" {text} ", Name(text))]
    table = build_table(labels, SPECIAL_TEXTS, NumberCell("1%", "*†‡=§", True, "[-1, +2]"), caption)
    (tmp_path / "names.tex").write_text(table.to_latex("tab:names"), "utf-8")
    assert (tmp_path / "names.tex").read_bytes().isascii()
    compile_latex(tmp_path / "names.tex")
    assert compile_paper(tmp_path, r"\input{names}") == {"tab:names": "1"}


@requires_pdflatex
def test_long_table_is_continued_under_one_number_and_label(tmp_path):
    labels = [(f"Language {index}", Name(f"arm{arm}")) for index in range(164) for arm in range(16)]
    source = build_table(labels, ["a"]).to_latex("tab:long")
    assert source.count(r"\begin{table*}") > 52  # the number of floats that LaTeX can hold back
    assert len(re.findall(r"^Language \d+ &", source, re.MULTILINE)) == 164  # no language is split
    assert source.count(r"\toxsievename{arm") == len(labels)
    (tmp_path / "long.tex").write_text(source)
    (tmp_path / "short.tex").write_text(build_table([["French"]], ["a"]).to_latex("tab:short"))
    body = r"\input{long}\def\toxsievelabel{tab:mine}\input{short}\input{short}"
    assert compile_paper(tmp_path, body) == {"tab:long": "1", "tab:mine": "2", "tab:short": "3"}


@pytest.mark.parametrize(
    ("group_count", "environment", "expected_sizes"),
    [(1, "table", [1]), (4, "table*", [4]), (7, "table*", [4, 3])],
)
def test_width_selects_the_float_and_its_panels(group_count, environment, expected_sizes):
    source = build_table([["French"]], [f"arm{index}" for index in range(group_count)]).to_latex("tab:x")
    assert re.findall(r"\\begin\{(table\*?)\}", source) == [environment]
    assert [panel.count(r"\multicolumn") for panel in source.split(r"\begin{tabular}")[1:]] == expected_sizes


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a--b", "a-{}-b"),
        ("é猫", r"\'{e}\toxsievechar{732B}"),
        (Name("no_add"), r"\toxsievename{no\_add}"),
        (r"\input{x}", r"\textbackslash{}input\{x\}"),
    ],
)
def test_escaping(text, expected):
    assert escape_latex(text) == expected


@settings(derandomize=True)
@given(st.text("aW_ /猫", max_size=60), st.sampled_from([str, Name]), st.integers(45, 200))
def test_wrapped_lines_fit_and_lose_nothing(text, text_type, max_width):
    lines = wrap_text(text_type(text), max_width)
    assert "".join(lines) == text
    assert all(type(line) is text_type and estimate_width(line) <= max_width for line in lines)


def test_bold_cells_are_kept_in_markdown():
    table = build_table([["French"]], ["a"], NumberCell("12", "*", is_bold=True)).to_table()
    assert table.to_markdown().split("\n")[2].count(r"**12\***") == 2
