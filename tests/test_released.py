"""What release 910ed76 stored is still read in full, and its cache keys are still computed.

A failure here means that an upgrade would retrain users' models or break their runs. Fix the code, as
"Stages" in docs/architecture.md describes. `released/generate.py` runs only with the release.
"""

import re
import shutil
import tarfile
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

from tests.released.commands import (
    DIRECTION,
    FINISHED_RUNS,
    INTERRUPTED_RUN,
    MODEL_DIRECTORY,
    PLANNED_RUNS,
    REVIEWED_RUNS,
    UPDATE_COUNT,
    plan_stage_names,
    read_json,
    read_stage_names,
    run_without_jobs,
)
from toxsieve.cli import main
from toxsieve.core.filesystem import read_utf8_lines, write_json
from toxsieve.train.tokenizer import Tokenizer

FIXTURE_DIRECTORY = Path(__file__).with_name("released")
RESULT_TABLES = {
    "sweep": ["results.csv", "table.md", "table.tex"],
    "evaluate": ["results.csv", "table.md", "table.tex"],
    "explain": ["results.csv", "table.md", "table.tex", "explain.csv"],
    "fidelity": ["results.csv", "table.md", "verdicts.tsv"],
}


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The extracted archive, which no test modifies."""
    directory = tmp_path_factory.mktemp("released")
    with tarfile.open(FIXTURE_DIRECTORY / "runs.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    return directory


@pytest.fixture(autouse=True)
def enter_working_copy(released, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(released, tmp_path / "copy", symlinks=True))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


def read_table_numbers(path):
    """Return the numbers in the rows of a Markdown or LaTeX table, whose wording may change."""
    lines = path.read_text("utf-8").splitlines()
    rows = [line for line in lines if (line.startswith("|") or " & " in line) and "multicolumn" not in line]
    return re.findall(r"-?\d+(?:\.\d+)?", "\n".join(rows))


def assert_tables_equal(name, released):
    """A table may gain columns. The floats of a CSV or TSV may differ by the processor's rounding."""
    for table in RESULT_TABLES[name]:
        actual_path, expected_path = Path(name, table), released / name / table
        if separator := {".csv": ",", ".tsv": "\t"}.get(actual_path.suffix):
            actual, expected = (pd.read_csv(path, sep=separator) for path in (actual_path, expected_path))
            pd.testing.assert_frame_equal(actual[expected.columns], expected, rtol=1e-6, obj=table)
        else:
            actual, expected = map(read_table_numbers, (actual_path, expected_path))
            if actual_path.suffix == ".tex":  # it has fewer columns than the release's
                actual, expected = expected, actual
            assert expected and Counter(expected) <= Counter(actual)


def remove_tables(name):
    for table in RESULT_TABLES[name]:
        Path(name, table).unlink()


@pytest.mark.parametrize("name", FINISHED_RUNS)
def test_rerunning_a_command_submits_no_job(name, released, capsys):
    assert run_without_jobs(f"{FINISHED_RUNS[name]} out={name}") == 0
    assert read_stage_names(name) == read_stage_names(released / name)
    assert_tables_equal(name, released)
    assert main(["status", f"out={name}"]) == 0
    assert capsys.readouterr().out.endswith(f"\n{len(read_stage_names(name)) + 1} done.\n")


@pytest.mark.parametrize("name", FINISHED_RUNS)
def test_status_and_report_read_a_released_directory(name, released, capsys):
    assert main(["status", f"out={name}"]) == 0
    assert capsys.readouterr().out.endswith(f"\n{len(read_stage_names(name)) + 1} done.\n")
    remove_tables(name)
    assert main(["report", f"out={name}"]) == 0
    assert_tables_equal(name, released)


def test_a_released_sweep_gets_the_true_pair_counts_without_a_job():
    """The release's `pairs` were right for its `model.max_length`, so a smaller one is put in its record."""
    manifest = read_json(Path("sweep/sweep.json"))
    manifest["settings"]["model"]["max_length"] = 8
    write_json(Path("sweep/sweep.json"), manifest)
    assert run_without_jobs("report out=sweep") == 0
    tokenizer = Tokenizer(Path(MODEL_DIRECTORY))
    for row in pd.read_csv("sweep/results.csv").itertuples():
        paths = [Path("sweep", DIRECTION, row.arm, "text", f"train.{code}") for code in DIRECTION.split("-")]
        pairs = zip(*(tokenizer.source.encode(read_utf8_lines(path)) for path in paths), strict=True)
        is_short = [max(map(len, pair)) <= 8 for pair in pairs]
        assert (row.pairs, row.pairs_too_long) == (is_short.count(True), is_short.count(False))
        assert min(row.pairs, row.pairs_too_long) > 0
        assert (row.pairs_read, row.pairs_held_out, row.pairs_cleaned_away) == (3000, 40, 0)
        assert row.pairs_dropped_by_arm == (0 if row.arm == "baseline" else 696)


@pytest.mark.parametrize("command", ["report", FINISHED_RUNS["evaluate"]], ids=["report", "rerun"])
def test_a_released_evaluation_gets_the_new_columns_without_a_job(command):
    assert run_without_jobs(f"{command} out=evaluate") == 0
    [row] = pd.read_csv("evaluate/results.csv").itertuples()
    assert (row.added_test, row.test_sentences, row.toxic_sources_test) == (6, 20, 0)
    assert pd.isna(row.deleted_test)


@pytest.mark.parametrize("engine", ["ctranslate2", "torch"])
@pytest.mark.parametrize("set_name", ["test", "probe", "toxic"])
def test_a_released_model_reproduces_its_translations(engine, set_name):
    assert (
        run_without_jobs(
            f"translate system={MODEL_DIRECTORY} direction={DIRECTION} decode.engine={engine} "
            f"decode.device=cpu src=sweep/{DIRECTION}/sets/{set_name}.src out=actual.txt"
        )
        == 0
    )
    expected = Path(MODEL_DIRECTORY).with_name("translations") / f"{set_name}.txt"
    assert Path("actual.txt").read_text() == expected.read_text() != ""


@pytest.mark.parametrize("name", REVIEWED_RUNS)
def test_a_filled_in_review_sheet_gives_the_same_result(name, released):
    [result_path] = [*Path(name).glob("review/*.rates.json"), *Path(name).glob("review/*.scores.json")]
    result_path.unlink()
    remove_tables(name)
    assert main(["review", f"out={name}", f"answers=inputs/{name}-answers.csv"]) == 0
    assert read_json(result_path) == read_json(released / result_path)
    assert_tables_equal(name, released)


@pytest.mark.parametrize("name", REVIEWED_RUNS)
def test_an_exported_review_sheet_has_the_same_row_ids(name, released):
    sheet = Path(name, "review", REVIEWED_RUNS[name])
    sheet.unlink()
    assert main(["review", f"out={name}"]) == 0
    assert list(pd.read_csv(sheet)["id"]) == list(pd.read_csv(released / sheet)["id"])


def test_an_interrupted_training_resumes_and_finishes(released, toxsieve):
    [work_directory] = Path("interrupted/cache/work").iterdir()
    finished_stages = {path.name for path in Path("interrupted/cache/stages").iterdir()}
    process = toxsieve(*INTERRUPTED_RUN.split())
    assert process.returncode == 0, process.stderr
    assert read_stage_names("interrupted") == read_stage_names(released / "interrupted")

    jobs_directory = Path("interrupted/cache/jobs")
    assert finished_stages.isdisjoint(path.name for path in jobs_directory.iterdir())
    [log] = (jobs_directory / work_directory.name).glob("*_log.out")
    resumed_update = int(re.search(r"Resuming after update (\d+)", log.read_text())[1])
    model_directory = Path(f"interrupted/{DIRECTION}/baseline/seed1/model")
    curve = pd.read_json(model_directory / "curve.jsonl", lines=True).set_index("update")
    assert curve.index[0] < resumed_update < curve.index[-1] == UPDATE_COUNT
    losses = curve["valid_loss"].dropna()
    assert losses.loc[resumed_update + 1 :].max() < losses.loc[:resumed_update].min()

    actual, expected = (read_json(Path(path, "model.json")) for path in (model_directory, MODEL_DIRECTORY))
    assert actual["decode"] == expected["decode"]
    assert pd.read_csv("interrupted/results.csv")["chrf"].notna().all()


@pytest.mark.parametrize("name", PLANNED_RUNS)
def test_planning_computes_the_released_cache_keys(name):
    if "system=hf:" in PLANNED_RUNS[name]:
        pytest.importorskip("transformers")
    expected = read_json(FIXTURE_DIRECTORY / "stage_names.json")[name]
    assert plan_stage_names(PLANNED_RUNS[name], "planned") == expected
