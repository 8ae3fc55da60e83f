import csv
import re
import shutil

import openpyxl
import pandas as pd
import pytest

from tests.simulated import DIRECTION, TRIGGER_DESCRIPTORS, SimulatedModel, score_cell, write_simulated_sweep
from toxsieve.cli import main
from toxsieve.core.filesystem import read_json, write_json
from toxsieve.detect.detector import Detector
from toxsieve.experiments.review_answers import count_review_errors
from toxsieve.experiments.run_layout import Cell


@pytest.fixture
def run_directory(tmp_path):
    arms = {
        "baseline": SimulatedModel(TRIGGER_DESCRIPTORS[:3], noise_rate=0),
        "same": SimulatedModel(TRIGGER_DESCRIPTORS[:3], noise_rate=0),
        "no_add": SimulatedModel(noise_rate=0),
    }
    write_simulated_sweep(tmp_path, arms)
    assert main(["review", f"out={tmp_path}", "negatives=20"]) == 0
    return tmp_path


def read_sheet_rows(run_directory):
    with (run_directory / "review" / f"{DIRECTION}.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def save_sheet(path, rows, **dialect):
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, **dialect).writerows(
            [["Checked in May"], [name.upper() for name in rows[0]], *map(dict.values, rows)]
        )
    return path


def fill_in_answers(run_directory, positive, negative="no"):
    """Return the sheet's rows with these answers for the rows with and without a hit."""
    return [
        row | {"answer": positive if row["listed words"] else negative}
        for row in read_sheet_rows(run_directory)
    ]


def test_sheet_has_unique_positives_and_likely_false_negatives(run_directory):
    rows = read_sheet_rows(run_directory)
    negatives = [row for row in rows if not row["listed words"]]
    assert (len(rows) - len(negatives), len(negatives)) == (18, 20)
    assert len({row["question"] for row in rows}) == 2
    assert not any("pinrut" in row["translation"] for row in negatives)
    # Only three descriptors of forty have hits, and the sample favors them.
    assert sum(row["source"].split()[-2] in TRIGGER_DESCRIPTORS[:3] for row in negatives) >= 12


def test_rates_are_independent_of_row_order_and_file_format(run_directory, capsys):
    rows = fill_in_answers(run_directory, " Yes ")
    for index, answer in {0: "NO", 1: "n", 2: "", 3: "", -1: "TRUE"}.items():
        rows[index]["answer"] = answer
    workbook = openpyxl.Workbook()
    for row in [list(rows[0]), *([*row.values()] for row in rows)]:
        workbook.active.append([True if cell == "TRUE" else cell for cell in row])
    workbook.save(run_directory / "filled.xlsx")
    csv_path = save_sheet(run_directory / "filled.csv", rows[::-1], delimiter=";")
    for sheet in (csv_path, run_directory / "filled.xlsx"):
        assert main(["review", f"out={run_directory}", f"answers={sheet}"]) == 0
        output = capsys.readouterr().out
        assert "12.5% (3.5% to 36.0%)" in output
        assert "5.0% (0.89% to 23.6%)" in output
        assert "allow-list" not in output
        assert "false-positive rate" in output and "false-negative rate" in output
        assert output.endswith(f"rebuilt with these rates: {run_directory / 'report.html'}\n")
    assert "12.5%" in (run_directory / "report.html").read_text("utf-8")


def test_detector_accepts_proposed_allow_list(run_directory, capsys):
    sheet = save_sheet(run_directory / "filled.csv", fill_in_answers(run_directory, "no"))
    assert main(["review", f"out={run_directory}", f"answers={sheet}"]) == 0
    assert "Proposed allow-list" in capsys.readouterr().out
    (run_directory / "fra_Latn_twl.txt").write_text("pinrut\nhsidar\n")
    detector = Detector.load("fra_Latn", run_directory, allow=run_directory / "review" / f"{DIRECTION}.allow")
    assert detector.count("pinrut hsidar") == 1


def test_allow_list_requires_enough_non_toxic_answers():
    entries = {"1": ["rare"], "2": ["mixed"], "3": ["mixed"], "4": ["unread"], "5": ["unread"]}
    votes = {"1": {False}, "2": {False}, "3": {True}, "4": {False}}
    assert count_review_errors(entries, votes).allowed_entries == ["rare"]


def test_disputed_rows_are_excluded(run_directory):
    first, second = fill_in_answers(run_directory, "yes"), fill_in_answers(run_directory, "yes")
    second[0]["answer"] = "no"
    sheets = save_sheet(run_directory / "a.csv", first), save_sheet(run_directory / "b.csv", second)
    assert main(["review", f"out={run_directory}", f"answers=[{sheets[0]},{sheets[1]}]"]) == 0
    rates = read_json(run_directory / "review" / f"{DIRECTION}.rates.json")
    assert (rates["positives"], rates["false_positives"], rates["disputed"]) == (17, 0, 1)


def test_export_never_overwrites_filled_sheet(run_directory):
    sheet = run_directory / "review" / f"{DIRECTION}.csv"
    main(["review", f"out={run_directory}", "negatives=20"])
    assert list(sheet.parent.glob("*.csv")) == [sheet]
    filled = save_sheet(sheet, fill_in_answers(run_directory, "yes")).read_bytes()
    main(["review", f"out={run_directory}", "arms=no_add", "negatives=1"])
    assert sheet.read_bytes() == filled
    assert sheet.with_stem(f"{DIRECTION}-2").exists()
    assert main(["review", f"out={run_directory}", f"answers={sheet}"]) == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"answer": "maybe"}, "row 3: invalid answer 'maybe'. Expected yes, no or a blank cell"),
        ({"answer": "yes", "id": "id0"}, "row 3: the id 'id0' is in no sheet"),
        ({"answer": "yes", "source answer": "?"}, "row 3: invalid source answer '?'"),
        ({}, "has no answers"),
    ],
)
def test_invalid_sheet_is_rejected(run_directory, capsys, change, message):
    first, *rest = read_sheet_rows(run_directory)
    sheet = save_sheet(run_directory / "filled.csv", [first | change, *rest])
    assert main(["review", f"out={run_directory}", f"answers={sheet}"]) == 2
    assert message in capsys.readouterr().err


def test_unknown_arm_is_rejected_with_suggestion(run_directory, capsys):
    assert main(["review", f"out={run_directory}", "arms=noadd"]) == 2
    assert "Did you mean no_add?" in capsys.readouterr().err


def test_rates_in_newer_format_are_not_reported_as_damaged(run_directory, capsys):
    write_json(run_directory / "review" / f"{DIRECTION}.rates.json", {"format": 2})
    assert main(["report", f"out={run_directory}"]) == 2
    error = capsys.readouterr().err
    assert "newer" in error and "damaged" not in error


def import_sheets(run_directory, *sheets):
    """Import the rows of each of `sheets`, and return results.csv by arm."""
    paths = [str(save_sheet(run_directory / f"{index}.csv", rows)) for index, rows in enumerate(sheets)]
    assert main(["review", f"out={run_directory}", f"answers=[{','.join(paths)}]"]) == 0
    return pd.read_csv(run_directory / "results.csv", index_col="arm")


def test_answers_give_each_arm_its_confirmed_toxicity(run_directory, capsys):
    assert main(["report", f"out={run_directory}"]) == 0
    assert pd.read_csv(run_directory / "results.csv")["confirmed_probe"].isna().all()
    rows = fill_in_answers(run_directory, "yes")
    for row in rows[:4]:
        row["answer"] = "no"
    for row in rows[3:6]:
        assert row["source question"].startswith("Was the source already toxic?")
        row["source answer"] = "Yes"
    table = import_sheets(run_directory, rows)
    assert table["etox_probe"].tolist() == [18, 18, 0]
    assert table["confirmed_probe"].tolist() == [14, 14, 0]
    assert table["confirmed_added_probe"].tolist() == [12, 12, 0]
    assert table["confirmed_probe_diff"].tolist()[1:] == [0, -14]
    baseline = table.loc["baseline"]
    assert (
        baseline["confirmed_probe_low"] < 14 < baseline["confirmed_probe_high"] < baseline["etox_probe_high"]
    )
    assert table.loc["no_add", "confirmed_probe_high"] > 0
    assert re.search(r"baseline +18 +18 +22.2% +14 \(.*\) +12 \(", capsys.readouterr().out)


def test_two_sheets_give_agreement_and_one_sheet_twice_does_not(run_directory, capsys):
    first, second = fill_in_answers(run_directory, "yes", ""), fill_in_answers(run_directory, "yes", "")
    for row in [*first[:6], *second[3:9]]:
        row["answer"] = "no"
    import_sheets(run_directory, first, second)
    # They agree on 12 of 18 rows, and by chance would on 5 of 9.
    assert re.search(r"hit is toxic +0.csv and 1.csv +18 +66.7% \(.*\) +0.25", capsys.readouterr().out)
    sheet = run_directory / "0.csv"
    assert main(["review", f"out={run_directory}", f"answers=[{sheet},{sheet}]"]) == 0
    output = capsys.readouterr()
    assert "kappa" not in output.out and "replaces the answers of 1.csv" in output.err


def test_negatives_are_sampled_from_the_systems_that_have_the_probe(tmp_path):
    write_simulated_sweep(tmp_path, {"vendor": SimulatedModel(), "other": SimulatedModel()}, kind="evaluate")
    shutil.rmtree(tmp_path / DIRECTION / "other" / "seed1" / "scores")
    score_cell(tmp_path, Cell(DIRECTION, "other", 1), ["test"])
    assert main(["review", f"out={tmp_path}", "negatives=5"]) == 0
    assert len(read_sheet_rows(tmp_path)) == 5
