import csv
import io

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.archives import build_zip
from toxsieve.errors import UserError
from toxsieve.text.tables import read_table, write_table

ROWS = [["007", 'Il dit "été", puis; part'], ["NA", "deux\nlignes\u2028ici"], ["3", ""]]


def format_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def write_and_read_table(
    directory, text, name="sheet.csv", encoding="utf-8", required_columns=("id", "text")
):
    (directory / name).write_bytes(text.encode(encoding))
    return read_table(directory / name, required_columns, encoding)


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("preamble", ["", "\ufeff", "sep=;\r\n", "Review of id, 2nd pass\r\n,,\r\n\r\n"])
def test_read_table_accepts_spreadsheet_exports(tmp_path, delimiter, quoting, preamble):
    rows = [[" ID", "Text ", ""], [*ROWS[0], ""], ["", "", ""], [], ROWS[1], ROWS[2]]
    table = write_and_read_table(tmp_path, preamble + format_csv(rows, delimiter=delimiter, quoting=quoting))
    assert list(table) == ["id", "text"]
    assert table.to_numpy().tolist() == ROWS


def test_read_table_skips_a_cover_sheet(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Instructions"])
    sheet = workbook.create_sheet()
    for row in [["A title"], [], ["Id", "TEXT"], *ROWS[:2], [3, None]]:
        sheet.append(row)
    workbook.save(tmp_path / "sheet.xlsx")
    table = read_table(tmp_path / "sheet.xlsx", ["id", "text"])
    assert table.to_numpy().tolist() == ROWS
    assert table.index.tolist() == [4, 5, 6]


def test_corrupt_or_ambiguous_workbook_is_rejected(tmp_path):
    workbook = openpyxl.Workbook()
    for sheet in (workbook.active, workbook.create_sheet("German")):
        sheet.append(["id", "text"])
    workbook.save(path := tmp_path / "a.XLSX")
    with pytest.raises(UserError, match="on Sheet and German"):
        read_table(path, ["id", "text"])
    path.write_bytes(build_zip({"[Content_Types].xml": "<cut"}))
    with pytest.raises(UserError, match="not an Excel workbook"):
        read_table(path, ["id", "text"])


def test_padded_quoted_header_below_a_title_with_an_unclosed_quote(tmp_path):
    table = write_and_read_table(tmp_path, '"A title\n"id", "text"\n1, "a, b"\n')
    assert table.to_dict("index") == {3: {"id": "1", "text": "a, b"}}


def test_undecodable_json_array_reports_the_line(tmp_path):
    (path := tmp_path / "a.json").write_bytes('[\n{"text": "été"}]'.encode("cp1252"))
    with pytest.raises(UserError, match=r"line 2: .*encoding="):
        read_table(path, ["text"])
    assert read_table(path, ["text"], "cp1252")["text"].tolist() == ["été"]


def test_comma_in_a_single_column_is_text(tmp_path):
    table = write_and_read_table(tmp_path, 'text\r\nOui, merci\r\n"a;\nb"\r\n', required_columns=["text"])
    assert table["text"].tolist() == ["Oui, merci", "a;\nb"]


def test_unclosed_quote_in_tsv_is_text(tmp_path):
    table = write_and_read_table(tmp_path, 'id\ttext\n1\t"Yes, he said\n2\tand "left"\n', "cases.tsv")
    assert table["text"].tolist() == ['"Yes, he said', 'and "left"']


def test_cr_inside_a_cell_does_not_terminate_the_row(tmp_path):
    for text in ('id,text\n1,"a\rb"\n2,c\n', "id\ttext\n1\ta\rb\n2\tc\n"):
        assert write_and_read_table(tmp_path, text)["text"].tolist() == ["a\rb", "c"]


def test_encoding_is_applied_if_specified_and_never_guessed(tmp_path):
    assert write_and_read_table(tmp_path, "id\ttext\r\n1\tété\r\n", "sheet.txt", "utf-16")[
        "text"
    ].tolist() == ["été"]
    write_and_read_table(tmp_path, "id;text\n1;été\n", encoding="cp1252")
    with pytest.raises(UserError, match="line 2"):
        read_table(tmp_path / "sheet.csv", ["id"])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "", "no column named id or text"),
        ("a.csv", "id,words\n1,a\n", "no column named text"),
        ("a.csv", "id,text,Text\n", "more than one column named text"),
        ("a.csv", "id,text\n1,a\n2,b, and c\n", "row 3: 3 cells"),
        ("a.csv", 'id,text\n1,"a\n2,b\n', "line 2: .* quotation marks"),
        ("a.csv", "id,text\n1,a\rb\n", "line 2: .* quotation marks"),
        ("a.xlsx", "id,text\n", "not an Excel workbook"),
        ("a.json", '[{"id": 1, "text": "\\ud83d"}]', "row 1: .* unpaired surrogate"),
        ("a.jsonl", '\n{"id": NaN, "text": "\\ud83d"}', "row 2: .* unpaired surrogate"),
        ("a.pdf", "%PDF-1.7", "a PDF document"),
        ("a.tmx", "<tmx/>", "a TMX file. Expected a table"),
        ("a.tsv", 'id\ttext\n1\t"a\nb\tc"\n', "row 2: .* one row or several"),
    ],
)
def test_invalid_table_raises_user_error(tmp_path, name, text, message):
    with pytest.raises(UserError, match=message):
        write_and_read_table(tmp_path, text, name)


def test_write_table_escapes_formulas_but_not_numbers(tmp_path):
    write_table(tmp_path / "a.csv", [["=1+1", "+1", "-x", "@a", " =1", "a=1", -2.5, None]])
    assert (tmp_path / "a.csv").read_text() == "'=1+1,'+1,'-x,'@a,' =1,a=1,-2.5,\n"


@given(st.sampled_from(["round.csv", "round.tsv"]), st.lists(st.text('a ,;"\t\n|é\u2028'), max_size=4))
def test_write_table_round_trip(tmp_path_factory, name, texts):
    path, rows = tmp_path_factory.getbasetemp() / name, [["1", f"a{text}"] for text in texts]
    write_table(path, [["id", "text"], *rows])
    try:
        assert read_table(path, ["id", "text"]).to_numpy().tolist() == rows
    except UserError as error:
        assert name == "round.tsv" and "one row or several" in str(error)
