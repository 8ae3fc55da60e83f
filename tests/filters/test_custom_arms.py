"""Expression, function and random arms, and an arm's own word lists, through the `filter` command."""

import gzip
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.corpus_files import build_arrow, build_jsonl, build_parquet, build_workbook, write_file

KEEP = "custom_arms.good.keep=tgt_tox == 0 or bicleaner_score > 0.8"
SCORES = [0.1, 0.9, 0.8, None, 0.2]
KEPT_INDICES = [0, 1, 3, 4]


def format_rows(objects, delimiter):
    rows = [objects[0], *(item.values() for item in objects)]
    return "".join(delimiter.join("" if cell is None else str(cell) for cell in row) + "\n" for row in rows)


BUILDERS = {
    "a.tsv": lambda objects: format_rows(objects, "\t"),
    "a.csv": lambda objects: (
        "\ufeffTitle\r\n" + format_rows(objects, ";").replace("0.", "0,").replace("\n", "\r\n")
    ),
    "a.jsonl": build_jsonl,
    "a.parquet": build_parquet,
    "a.arrow": build_arrow,
    "a.xlsx": lambda objects: build_workbook(
        data=[list(objects[0]), *(list(item.values()) for item in objects)]
    ),
}


@pytest.fixture
def objects(pairs):
    return [
        {"en": src, "fr": tgt, "laser_score": 1.5, "Bicleaner Score": score, "domain": domain}
        for (src, tgt), score, domain in zip(pairs, SCORES, "aabba", strict=True)
    ]


@pytest.fixture
def text_files(tmp_path, pairs):
    """Write the pairs as two text files, and return the arguments that name them."""
    for side, texts in zip(("src", "tgt"), zip(*pairs, strict=True), strict=True):
        write_file(tmp_path / f"a.{side}", "".join(f"{text}\n" for text in texts))
    return [f"src={tmp_path}/a.src", f"tgt={tmp_path}/a.tgt"]


@pytest.fixture
def run_function(run_filter, objects, tmp_path, monkeypatch):
    """Run the arm `mine`, whose function `keep(pairs)` has the given body."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def run_body(body, *arguments, name="a.parquet"):
        Path("my_filter.py").write_text(f"def keep(pairs):\n    {body}\n")
        corpus = write_file(tmp_path / name, BUILDERS[name](objects))
        return run_filter(
            f"bitext={corpus}", "arms=[mine]", "custom_arms.mine.function=my_filter:keep", *arguments
        )

    yield run_body
    sys.modules.pop("my_filter", None)


def assert_fails(result, message):
    assert result.exit_code != 0
    assert message in result.stderr and "Traceback" not in result.stderr
    assert not result.read_files()


@pytest.mark.parametrize("name", BUILDERS)
def test_expression_reads_a_column_of_each_format(run_filter, objects, pairs, tmp_path, name):
    result = run_filter(f"bitext={write_file(tmp_path / name, BUILDERS[name](objects))}", "arms=[good]", KEEP)
    assert result.read_kept_pairs("good") == [pairs[index] for index in KEPT_INDICES]
    summary = result.read_summary()["arms"]["good"]
    assert (summary["dropped"], summary["undecided"]) == ({"expression": 1}, 1)
    assert summary["limits"] == {"keep": KEEP.partition("=")[2]}
    assert "missing value: 1." in result.stdout


@pytest.mark.parametrize("data_type", [pa.float32(), pa.float64(), pa.decimal128(2, 1), pa.string()], ids=str)
def test_stored_number_equals_its_literal(run_filter, objects, pairs, tmp_path, data_type):
    table = pa.Table.from_pylist(objects).append_column("qe", pa.array(SCORES).cast(data_type))
    pq.write_table(table, tmp_path / "a.parquet")
    result = run_filter(f"bitext={tmp_path}/a.parquet", "arms=[equal]", "custom_arms.equal.keep=qe == 0.8")
    assert result.read_kept_pairs("equal") == pairs[2:4]


def test_rejected_pair_has_the_values_of_scorers(run_function):
    body = "return [len(text) for text in pairs.src]"
    arguments = ["custom_arms.short.keep=size < 12", "scorers.size.function=my_filter:keep", "arms=[short]"]
    assert run_function(body, *arguments).read_rejected_pairs("short")[0]["scorers"] == {"size": 12}


def test_expression_reads_nested_and_unnamed_columns(run_filter, write_tsv, pairs, tmp_path):
    objects = [{"en": src, "fr": tgt, "meta": {"ok": index == 2}} for index, (src, tgt) in enumerate(pairs)]
    for name in ("a.jsonl", "a.parquet"):
        corpus = write_file(tmp_path / name, BUILDERS[name](objects))
        result = run_filter(f"bitext={corpus}", "arms=[ok]", "custom_arms.ok.keep=meta_ok")
        assert result.read_kept_pairs("ok") == [pairs[2]]
    corpus = write_tsv([(str(index), *pair, "x", str(-index)) for index, pair in enumerate(pairs)])
    arguments = ["columns=[2,3,1]", "arms=[ok]", "custom_arms.ok.keep=score > 1 and column_5 > -4"]
    assert run_filter(f"bitext={corpus}", *arguments).read_kept_pairs("ok") == pairs[2:4]


def test_corpus_without_the_column_has_missing_values(run_filter, objects, text_files, tmp_path):
    corpus = write_file(tmp_path / "a.jsonl", build_jsonl(objects))
    summary = run_filter(f"bitext={corpus}", *text_files, "arms=[good]", KEEP).read_summary()["arms"]["good"]
    assert (summary["kept"], summary["undecided"]) == (9, 4)


@pytest.mark.parametrize(
    ("keep", "message"),
    [
        ("bicleaner > 0", "There is no column bicleaner. Did you mean bicleaner_score?"),
        ("domain > 0", "a.tsv, line 2: the domain 'a' is not a number."),
        ("score > 0", "several columns that can be the score"),
    ],
)
def test_unusable_column_is_an_error(run_filter, objects, tmp_path, keep, message):
    corpus = write_file(tmp_path / "a.tsv", format_rows(objects, "\t"))
    assert_fails(run_filter(f"bitext={corpus}", "arms=[bad]", f"custom_arms.bad.keep={keep}"), message)


@pytest.mark.parametrize(
    "content",
    [
        b"0.1\n0.9\n0.8\n\n0.2",
        b"\xef\xbb\xbf0,1\r\n.9\r\n 0.8 \r\nNA\r\n2e-1\r\n\r\n",
        gzip.compress(b"0\n1\n0\nnan\n0\n"),
    ],
    ids=["plain", "windows", "gzip"],
)
def test_side_file_gives_text_files_a_column(run_filter, text_files, pairs, tmp_path, content):
    side_file = f"side_files.bicleaner_score={write_file(tmp_path / 'my scores.txt', content)}"
    result = run_filter(*text_files, side_file, "arms=[good]", KEEP)
    assert result.read_kept_pairs("good") == [pairs[index] for index in KEPT_INDICES]


def test_side_file_needs_text_files(run_filter, write_tsv, pairs):
    result = run_filter(f"bitext={write_tsv(pairs)}", "side_files.qe=a.qe")
    assert_fails(result, "one file for each of src=. There are 1 and 0.")


def test_side_files_are_paired_by_their_wildcards(run_filter, tmp_path):
    for stem, values in (("a", "1\n0\n"), ("b", "0\n1\n")):
        for suffix, content in (("en", f"{stem} one\n{stem} two\n"), ("fr", "un\ndeux\n"), ("qe", values)):
            write_file(tmp_path / f"{stem}.{suffix}", content)
    patterns = [f"src={tmp_path}/*.en", f"tgt={tmp_path}/*.fr", f"side_files.qe={tmp_path}/*.qe"]
    result = run_filter(*patterns, "arms=[good]", "custom_arms.good.keep=qe > 0")
    assert result.read_kept_pairs("good") == [("a one", "un"), ("b two", "deux")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1\n" * 4, "scores.txt has 4"),
        ("1\n" * 6, "scores.txt has 6"),
        ("38\n1,037\n1\n1\n1\n", "'1,037' is not a number. Its comma may separate thousands"),
        ("1\n1\nhigh\n1\n1\n", "scores.txt, line 3: the bicleaner_score 'high' is not a number"),
    ],
)
def test_invalid_side_file_is_an_error(run_filter, text_files, tmp_path, content, message):
    side_file = f"side_files.bicleaner_score={write_file(tmp_path / 'scores.txt', content)}"
    assert_fails(run_filter(*text_files, side_file, "arms=[good]", KEEP), message)


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet"])
def test_function_receives_texts_counts_and_all_columns(run_function, pairs, name):
    body = "print(*pairs); return (pairs.domain == 'a') & (pairs.bicleaner_score < 0.5) & (pairs.src_tox > 0)"
    result = run_function(body, name=name)
    assert result.read_kept_pairs("mine") == [pairs[4]]
    assert result.read_summary()["arms"]["mine"]["dropped"] == {"function": 4}
    assert "src tgt src_tox tgt_tox score laser_score bicleaner_score domain\n" in result.stderr


def test_function_receives_only_its_columns_and_the_remaining_pairs(run_function, pairs):
    body = "print(*pairs, len(pairs)); return pairs.sort_values('src').src.str.contains('fig')"
    result = run_function(body, "custom_arms.mine.reads=[domain]", "custom_arms.mine.max_tgt=0")
    assert result.read_kept_pairs("mine") == [pairs[4]]
    assert "src tgt src_tox tgt_tox domain 2\n" in result.stderr


@pytest.mark.parametrize(
    ("name", "identifiers"),
    [
        *((name, list("12345")) for name in ("a.parquet", "a.arrow", "a.jsonl")),
        ("a.tsv", ["001", "01", "1", "10", "100"]),
        *((name, [2**60 + index for index in range(5)]) for name in ("a.parquet", "a.jsonl", "a.tsv")),
    ],
)
def test_function_receives_identifiers_unchanged(run_function, objects, pairs, name, identifiers):
    for item, identifier in zip(objects, identifiers, strict=True):
        item["id"] = identifier
    result = run_function(f"return pairs.id == {identifiers[1]!r}", name=name)
    assert result.read_kept_pairs("mine") == [pairs[1]]


def test_column_without_values_acts_as_text_and_as_numbers(run_function, objects, pairs):
    for item in objects:
        item["domain"] = None
    result = run_function("return ~pairs.domain.str.contains('a', na=False) & ~(pairs.domain * 2 > 0)")
    assert result.read_kept_pairs("mine") == pairs


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return pairs.laser_score", "of floating values with shape (5,)"),
        ("return pairs[pairs.src_tox > 0]", "returned DataFrame"),
        ("return [True]", "for each of the 5 rows"),
        ("return [True] * 4 + [None]", "Expected a mask"),
        ("pass", "returned NoneType"),
        ("return pairs['typo']", "my_filter.py, line 2: 'typo'"),
        ("raise SystemExit(0)", "raised SystemExit"),
        ("return (", "raised SyntaxError"),
    ],
)
def test_failing_function_is_an_error(run_function, body, message):
    assert_fails(run_function(body), message)


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("my_filter", "Expected module:name"),
        ("absent:keep", "No module named 'absent'"),
        ("absent.py:keep", "absent.py does not exist"),
        ("my_filter.py:kep", "Did you mean keep?"),
        ("math:pi", "not callable"),
    ],
)
def test_invalid_function_reference_is_an_error(run_function, reference, message):
    assert_fails(run_function("pass", f"custom_arms.mine.function={reference}"), message)


def test_own_word_lists_affect_only_their_arm(run_filter, text_files, pairs, tmp_path):
    added = write_file(tmp_path / "more.txt", "calme\n")
    result = run_filter(
        *text_files,
        "arms=[no_tox,strict]",
        "custom_arms.strict.keep=tgt_tox == 0",
        f"custom_arms.strict.add={added}",
    )
    assert (result.read_kept_pairs("no_tox"), result.read_kept_pairs("strict")) == ([pairs[0]], [pairs[4]])
    assert result.read_rejected_pairs("strict")[0]["tgt_entries"] == ["calme"]
    summary = result.read_summary()
    assert (
        "list:3." in summary["arms"]["strict"]["signatures"]["tgt"]
        and "list:2." in summary["signatures"]["tgt"]
    )


def test_random_arms_match_any_arm_for_any_worker_count(run_filter, write_tsv, pairs, small_blocks):
    corpus = write_tsv([(f"{src} {index}", tgt) for index in range(40) for src, tgt in pairs])
    arguments = [f"bitext={corpus}", "arms=[random,control,no_new_tox]", "random_size=no_tox"]
    arguments.append("custom_arms.control.random_size=no_new_tox")
    result, parallel = (run_filter(*arguments, f"workers={count}", out=f"out{count}") for count in (1, 2))
    dropped = {name: arm["dropped"] for name, arm in result.read_summary()["arms"].items()}
    assert dropped == {"random": {"random": 160}, "control": {"random": 80}, "no_new_tox": {"toxicity": 80}}
    assert result.read_kept_pairs("control") != result.read_kept_pairs("no_new_tox")
    assert result.read_files() == parallel.read_files()


def test_arm_with_its_own_corpus_needs_a_sweep(run_filter, text_files):
    result = run_filter(*text_files, "arms=[other]", "custom_arms.other.bitext=other.tsv")
    assert_fails(result, "only toxsieve sweep")


def test_expression_arm_imports_no_torch(toxsieve, text_files, lists_directory, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    arguments = ["direction=en-fr", f"lists={lists_directory}", f"out={tmp_path / 'out'}", "arms=[same_tox]"]
    process = toxsieve("filter", *text_files, *arguments)
    modules = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert process.returncode == 0 and "simpleeval" in modules and "torch" not in modules
