"""`filter output_format=input`."""

import datetime
import gzip
import io
import json
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.corpus_files import build_arrow, build_jsonl, build_parquet, build_tmx, write_file
from toxsieve.filters import table_sinks
from toxsieve.text import record_formats

OPTIONS = ["output_format=input", "arms=[no_add,baseline,none]", "custom_arms.none.keep=src_tox < 0"]


@pytest.fixture
def objects(pairs):
    """`no_add` keeps the first two of each five."""
    return [{"id": index, "en": src, "fr": tgt, "tags": ["é"]} for index, (src, tgt) in enumerate(pairs * 9)]


@pytest.fixture
def table(pairs, monkeypatch):
    monkeypatch.setattr(record_formats, "_ARROW_BATCH_SIZE", 4)
    monkeypatch.setattr(table_sinks, "_ROW_GROUP_BYTES", 900)
    rows = [*pairs, (None, None)] * 5
    columns = {
        "translation": [{"en": src, "fr": tgt} for src, tgt in rows],
        "quality": pa.array(range(30), pa.float32()),
        "price": [Decimal("1.10")] * 30,
        "time": pa.array(range(30), pa.timestamp("ns", "UTC")),
        "image": [b"\xff\0"] * 30,
        "domain": pa.array(["a", "b", None] * 10).dictionary_encode(),
        "view": pa.array(["a long enough text\nin two lines"] * 30, pa.string_view()),
        "vector": [[1.5, None]] * 30,
    }
    return pa.table(columns, metadata={"huggingface": "{}"})


def read_outputs(result, name):
    assert result.exit_code == 0, result.stderr
    return [result.read_files()[f"{arm}/{name}"] for arm in ("no_add", "baseline", "none")]


def assert_tables_match(outputs, original):
    rows = original.to_pylist()
    assert all(output.schema.equals(original.schema, check_metadata=True) for output in outputs)
    expected = [[row for row in rows if row["quality"] % 6 < limit] for limit in (2, 5, 0)]
    assert [output.to_pylist() for output in outputs] == expected


@pytest.mark.parametrize("codec", ["ZSTD", "NONE", "LZ4"])
def test_parquet_keeps_schema_values_and_codec(run_filter, table, tmp_path, codec):
    pq.write_table(table, path := tmp_path / "a.parquet", compression=codec, row_group_size=7)
    outputs = read_outputs(run_filter(f"bitext={path}", *OPTIONS), "a.parquet")
    assert_tables_match([pq.read_table(io.BytesIO(output)) for output in outputs], pq.read_table(path))
    columns = [pq.read_metadata(file).row_group(0).column(0) for file in (path, io.BytesIO(outputs[0]))]
    assert columns[0].compression == columns[1].compression


@pytest.mark.parametrize("kind", ["file", "stream"])
def test_arrow_keeps_its_container(run_filter, table, tmp_path, kind):
    with getattr(pa.ipc, f"new_{kind}")(path := tmp_path / "a.arrow", table.schema) as writer:
        writer.write_table(table)
    outputs = read_outputs(run_filter(f"bitext={path}", *OPTIONS, "workers=2"), "a.arrow")
    assert_tables_match([getattr(pa.ipc, f"open_{kind}")(output).read_all() for output in outputs], table)


def test_csv_rows_are_copied_as_written(run_filter, tmp_path, small_blocks):
    header, dropped = "\ufeffMy corpus\nid;en;fr;note\n", '2;It fell.;Une prune;"a\nb"\n3;;;no text\n\n'
    kept = '007;"A ""quiet""\n\nday.";"Une journée; calme.";=1+1\n'
    corpus = write_file(tmp_path / "a.csv", (header + (kept + dropped) * 20).replace("\n", "\r\n"))
    result = run_filter(f"bitext={corpus}", *OPTIONS, "workers=2")
    no_add, _, none = read_outputs(result, "a.csv")
    assert (no_add.decode(), none.decode()) == (header + kept * 20, header)
    assert [row["line"] for row in result.read_rejected_pairs("no_add")][:2] == [6, 13]


def test_each_table_is_written_under_its_own_name(
    run_filter, objects, pairs, write_tsv, tmp_path, small_blocks
):
    corpora = [
        write_file(tmp_path / "a.jsonl.gz", gzip.compress(build_jsonl(objects).encode())),
        write_file(tmp_path / "other/a.jsonl", build_jsonl(objects[:5])),
        write_file(tmp_path / "a.json", json.dumps(objects * 30)),
        write_tsv([(*pair, "x") for pair in pairs]),
    ]
    result = run_filter(f"bitext=[{','.join(map(str, corpora))}]", *OPTIONS, "compress=gz", "workers=2")
    kept = [item for item in objects if item["id"] % 5 < 2]

    def read_texts(name):
        return [gzip.decompress(output).decode() for output in read_outputs(result, f"{name}.gz")]

    assert read_texts("a.jsonl") == [build_jsonl(kept), build_jsonl(objects), ""]
    assert read_texts("a-2.jsonl")[0] == build_jsonl(kept[:2])
    assert list(map(json.loads, read_texts("a.json"))) == [kept * 30, objects * 30, []]
    assert read_texts("corpus.tsv")[0] == "".join(f"{src}\t{tgt}\tx\n" for src, tgt in pairs[:2])


def test_workbook_keeps_types_and_writes_no_formula(run_filter, pairs, tmp_path):
    workbook, date = openpyxl.Workbook(), datetime.datetime(2020, 1, 2)
    sheet = workbook.create_sheet("Pairs")
    rows = [(None, "Title"), (), (None, "en", "fr", "date", "rate", "note")]
    rows += [(None, *pair, date, 0.5, "=1+1") for pair in pairs[::-1]]
    for row in rows:
        sheet.append(row)
    for cell in sheet["F"][3:]:
        cell.data_type, cell.offset(column=-1).number_format = "s", "0%"
    workbook.save(path := tmp_path / "a.xlsx")
    output = read_outputs(run_filter(f"bitext={path}", *OPTIONS), "a.xlsx")[0]
    copy = openpyxl.load_workbook(io.BytesIO(output))["Pairs"]
    assert list(copy.values)[2:] == [rows[2], *rows[-2:]] and copy["B1"].value == "Title"
    assert (copy["F4"].data_type, copy["E4"].number_format) == ("s", "0%")


def test_one_table_is_written_to_standard_output(toxsieve, objects, lists_directory, tmp_path):
    options = [
        "filter",
        "direction=en-fr",
        f"lists={lists_directory}",
        "output_format=input",
        "arms=[no_add]",
    ]
    kept = [item for item in objects if item["id"] % 5 < 2]
    assert toxsieve(*options, "bitext=-", input=build_jsonl(objects)).stdout == build_jsonl(kept)
    corpus = write_file(tmp_path / "a.parquet", build_parquet(objects))
    process = toxsieve(*options, f"bitext={corpus}", "out=-", text=False)
    assert pq.read_table(io.BytesIO(process.stdout)).to_pylist() == kept
    process = toxsieve(*options, "bitext=-", input=build_arrow(objects), text=False)
    assert b"reads an Arrow file twice" in process.stderr and not process.stdout


def test_rerun_replaces_the_other_format_and_protects_its_input(run_filter, write_tsv, pairs):
    corpus = write_tsv(pairs)
    run_filter(f"bitext={corpus}", "arms=[no_add]")
    result = run_filter(f"bitext={corpus}", "arms=[no_add]", "output_format=input")
    files = result.read_files()
    assert {name for name in files if "/" in name} == {"no_add/corpus.tsv", "no_add/rejected.jsonl"}
    rerun = run_filter(f"bitext={result.directory}/no_add/corpus.tsv", "arms=[no_add]", "output_format=input")
    assert rerun.exit_code != 0 and rerun.read_files() == files


@pytest.mark.parametrize(
    ("name", "content", "option", "message"),
    [
        ("a.tmx", build_tmx({"en": "Tea", "fr": "Thé"}), "seed=0", "a.tmx is a TMX file. Remove it"),
        ("a.json", '[["Tea", "Thé"]]', "seed=0", "a JSON array of arrays"),
        ("a.parquet", build_parquet([{"en": "Tea", "fr": "Thé"}]), "compress=gz", "applies to text formats"),
    ],
    ids=["tmx", "arrays", "compress"],
)
def test_unsupported_output_is_an_error(run_filter, tmp_path, name, content, option, message):
    result = run_filter(f"bitext={write_file(tmp_path / name, content)}", "output_format=input", option)
    assert message in result.stderr and not result.read_files()
