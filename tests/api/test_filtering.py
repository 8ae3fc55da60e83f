import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from datasets import Dataset
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.manual_files import ADDS_ONE, ADDS_TWO, TEST, TOXIC_ON_BOTH_SIDES, TRAIN
from toxsieve import Detector, UserError, filter_pairs
from toxsieve.api import filtering
from toxsieve.cli import main

SOURCES, TARGETS, _ = map(list, zip(TEST[0], TOXIC_ON_BOTH_SIDES, ADDS_ONE, ADDS_TWO, strict=True))
EXPECTED = {
    "src_tox": [0, 1, 0, 0],
    "tgt_tox": [0, 1, 1, 2],
    "baseline": [True, True, True, True],
    "max_add_1": [True, True, True, False],
    "no_add": [True, True, False, False],
    "no_tox": [True, False, False, False],
}
COLUMN_TYPES = {
    "list": list,
    "tuple": tuple,
    "iterator": iter,
    "numpy": np.array,
    "numpy objects": lambda texts: np.array(texts, object),
    "pandas": pd.Series,
    "pandas objects": lambda texts: pd.Series(texts, dtype=object),
    "pandas categories": lambda texts: pd.Series(texts, dtype="category"),
    "pandas array": pd.array,
    "arrow": pa.array,
    "arrow view": lambda texts: pa.array(texts, pa.string_view()),
    "arrow slice": lambda texts: pa.array(["twit", *texts], pa.large_string())[1:],
    "arrow chunks": lambda texts: pa.chunked_array([texts[:1], [], texts[1:]], pa.string()),
    "arrow dictionary": lambda texts: pa.array(texts).dictionary_encode(),
    "datasets": lambda texts: Dataset.from_dict({"text": texts[::-1]}).select([3, 2, 1, 0])["text"],
}


def filter_french(sources=SOURCES, targets=TARGETS, **options):
    return filter_pairs(sources, targets, direction="en-fr", **options)


def keep_books(batch):
    return (batch["origin"] == "books") | (batch["tgt_tox"] == 0)


def measure_target_length(batch):
    return batch["tgt"].str.len()


@pytest.mark.parametrize("convert", COLUMN_TYPES.values(), ids=COLUMN_TYPES)
def test_every_column_type_gives_the_same_table(convert):
    pd.testing.assert_frame_equal(filter_french(convert(SOURCES), convert(TARGETS)), pd.DataFrame(EXPECTED))


@pytest.mark.parametrize("name", [name for name in COLUMN_TYPES if name != "numpy"])
def test_a_null_is_reported_with_its_index(name):
    with pytest.raises(UserError, match=r"targets has a null at index 2\."):
        filter_french(targets=COLUMN_TYPES[name]([*TARGETS[:2], None, TARGETS[3]]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sources": pd.Series(["a", np.nan, "b", "c"], list("wxyz"))}, "null at index 1 (label 'x')"),
        ({"sources": ["a", "b", 3, "c"]}, "value of type int at index 2"),
        ({"sources": ["a", "b", b"c", "d"]}, "value of type bytes at index 2"),
        ({"sources": pa.array([1, 2, 3, 4])}, "value of type int at index 0"),
        ({"sources": [{"en": "a"}] * 4}, "value of type dict at index 0"),
        ({"sources": ["a", "b\udcff", "c", "d"]}, "lone surrogate, which is not text, at index 1"),
        ({"sources": "four"}, "sources has the type str. Expected a list"),
        ({"sources": pd.DataFrame({"en": SOURCES})}, "sources has the type DataFrame"),
        ({"sources": SOURCES[:3]}, "sources has 3 items, but targets has 4"),
        ({"sources": pd.Series(SOURCES), "targets": pd.Series(TARGETS)[::-1]}, "different indexes"),
        ({"sources": [*SOURCES[:3], "a " * 600_000]}, "longer than 1 MB"),
        ({"arms": ["no_ad"]}, "Did you mean no_add?"),
        ({"arms": []}, "arms is empty"),
        ({"rule": "etox"}, "Did you mean rules?"),
        ({"out": "x"}, "out is not a setting of this function"),
        ({"rules": "other"}, "Invalid value for rules"),
        ({"lists": "absent"}, "absent"),
        ({"arms": "a", "custom_arms": {"a": {"keep": "qe > 1"}}}, "There is no column qe"),
        ({"arms": "a", "custom_arms": {"a": {"min_score": 1}}}, "There is no column score"),
        ({"arms": "a", "custom_arms": {"a": {"keep": "qe > 1"}}, "columns": {"qe": [1]}}, "['qe'] has 1"),
        ({"arms": "a", "custom_arms": {"a": {"function": lambda batch: batch}}}, "Define it with def"),
    ],
)
def test_invalid_input_is_rejected(options, message):
    with pytest.raises(UserError, match=re.escape(message)):
        filter_french(**options)


def test_the_result_selects_rows_of_a_dataframe_with_any_index():
    table = pd.DataFrame({"en": SOURCES, "fr": TARGETS}, index=[7, 3, 3, 0])
    assert table[filter_french(table["en"], table["fr"])["no_add"]]["en"].tolist() == SOURCES[:2]


def test_no_pairs_give_an_empty_table_with_the_same_types():
    pd.testing.assert_frame_equal(filter_french([], []), pd.DataFrame(EXPECTED)[:0])


@pytest.mark.parametrize("output_format", [None, "pandas", "arrow"])
def test_a_batched_filter_of_a_dataset(output_format):
    table = Dataset.from_dict({"en": SOURCES * 3, "fr": TARGETS * 3}).with_format(output_format)
    kept = table.filter(
        lambda batch: filter_french(batch["en"], batch["fr"])["no_add"], batched=True, batch_size=5
    )
    assert kept.to_dict()["en"] == SOURCES[:2] * 3


def test_results_equal_those_of_the_command(monkeypatch):
    monkeypatch.setattr(filtering, "_BLOCK_BYTES", 1000)
    rows = [row[:2] for row in TRAIN * 2]
    rows[3:7] = [("", ""), (" ", "Quel crétin !"), ("You\nare a twit.\r\n", "Tu es\r\nun crétin."), ("A", "")]
    sources, targets = zip(*rows, strict=True)
    table = pa.table(
        {"en": sources, "fr": targets, "QE score": np.linspace(0, 1, len(rows), dtype=np.float32)}
    )
    pq.write_table(table, "table.parquet")
    arms = ["baseline", "no_tox", "same_tox", "good"]
    arguments = [f"arms={','.join(arms)}", "custom_arms.good.keep=qe_score > 0.3", "clean.duplicates=true"]
    assert main(["filter", "direction=en-fr", "bitext=table.parquet", "out=filtered", *arguments]) == 0
    options = {"custom_arms": {"good": {"keep": "qe_score > 0.3"}}, "clean": {"duplicates": True}}
    result = filter_french(table["en"], table["fr"], arms=arms, columns=table, **options)
    assert result.loc[3:6, "tgt_tox"].tolist() == [0, 1, 1, 0]
    for arm in arms:
        actual = [" ".join(source.split()) for source in np.array(sources)[result[arm]]]
        assert actual == [
            line.strip() for line in Path(f"filtered/{arm}/train.eng_Latn").read_text().splitlines()
        ]


@settings(max_examples=40)
@given(
    st.lists(st.lists(st.sampled_from(["twit", "dolt", "x", "é", " ", "\n", "\r\n", "\r", "\u2028", "\0"])))
)
def test_line_breaks_never_shift_a_row(parts):
    texts, detector = ["".join(words) for words in parts], Detector("eng_Latn", ["twit", "dolt"])
    result = filter_french(texts, ["crétin"] * len(texts), validate=False)
    assert result["src_tox"].tolist() == list(map(detector.count, texts))
    assert result["baseline"].tolist() == [bool(text.strip()) for text in texts]


def test_a_function_reads_the_other_columns():
    table = pd.DataFrame({"Origin": ["web", "web", "books", "web"], "tags": [[1], [], [2], []]})
    result = filter_french(arms="mine", custom_arms={"mine": {"function": keep_books}}, columns=table)
    assert result["mine"].tolist() == [True, False, True, False]


def test_an_edited_function_takes_effect_and_receives_strings_as_strings(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    path = tmp_path / "edited_filter.py"
    options = {"custom_arms": {"mine": {"function": f"{path}:keep"}}, "columns": {"id": list("0123")}}
    for index in (1, 2):
        path.write_text(f"def keep(pairs): return pairs.id == '{index}'")
        assert np.flatnonzero(filter_french(arms="mine", **options)["mine"]).tolist() == [index]


def test_a_missing_score_passes_a_limit():
    options = {"custom_arms": {"good": {"min_score": 0.5}}, "columns": {"score": [0.1, None, np.nan, 0.9]}}
    assert filter_french(arms="good", **options)["good"].tolist() == [False, True, True, True]


def test_the_values_of_a_scorer_are_returned():
    scorers = {"length": {"function": measure_target_length, "where": "tgt_tox > 0"}}
    result = filter_french(arms="short", custom_arms={"short": {"keep": "length < 20"}}, scorers=scorers)
    np.testing.assert_array_equal(result["length"], [np.nan, *map(len, TARGETS[1:])])
    assert result["short"].tolist() == [True, True, False, False]


def test_only_the_latest_settings_with_scorers_stay_loaded():
    for limit in (10, 20, 20):
        custom_arms = {"short": {"keep": f"length < {limit}"}}
        filter_french(
            arms="short", custom_arms=custom_arms, scorers={"length": {"function": measure_target_length}}
        )
    cache_info = filtering._load_filter.cache_info()
    assert (cache_info.currsize, cache_info.hits) == (1, 1)


def test_entries_come_from_a_list_or_from_the_current_content_of_a_file():
    assert filter_french(allow=["grand crétin"], add=["morning"])[["src_tox", "tgt_tox"]].sum().tolist() == [
        2,
        3,
    ]
    for entry, expected in (("grand crétin", [0, 1, 0, 2]), ("andouille", [0, 1, 1, 1])):
        (path := Path("allow.txt")).write_text(f"{entry}\n", "utf-8")
        assert filter_french(allow=path)["tgt_tox"].tolist() == expected


def test_the_first_batch_and_every_large_input_are_validated():
    filtering._load_filter.cache_clear()
    sources, targets, _ = map(list, zip(*TRAIN, strict=True))
    filter_french(sources[:2], targets[:2])  # too few to detect a defect
    for _ in range(2):
        with pytest.raises(UserError, match="Exchange sources and targets"):
            filter_french(targets, sources)
    partly_swapped = sources * 3 + targets, targets * 3 + sources
    assert len(filter_french(*partly_swapped)) == 4 * len(TRAIN)
    assert len(filter_french(sources, sources)) == len(TRAIN)  # an untranslated section of the corpus
    with pytest.raises(UserError, match="the sides are swapped"):
        filter_french(*(texts * 30 for texts in partly_swapped))


def test_torch_is_not_imported():
    code = (
        "import sys, toxsieve; texts = ['You are a twit.'], ['Tu es un crétin.'];"
        "toxsieve.filter_pairs(*texts, direction='en-fr'); toxsieve.run_sweep;"
        "toxsieve.score_translations(*texts, texts[1], direction='en-fr'); print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
