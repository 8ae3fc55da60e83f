import csv
import shutil

import pandas as pd
import pytest

from tests.simulated import (
    DEFAULT_ARMS,
    DIRECTION,
    TRIGGER_DESCRIPTORS,
    SimulatedModel,
    score_cell,
    write_simulated_sweep,
)
from toxsieve.cli import main
from toxsieve.core.filesystem import write_lines
from toxsieve.detect.detector import Detector
from toxsieve.errors import UserError
from toxsieve.experiments.report import build_report
from toxsieve.experiments.report_plots import build_facet_heat_map
from toxsieve.experiments.report_tables import (
    HIGH_RESOURCE_LANGUAGES,
    build_interval_tables,
    build_language_table,
    build_resource_level_table,
    get_resource_level,
    get_toxicity_band,
)
from toxsieve.experiments.results import DirectionResults
from toxsieve.experiments.run_layout import Cell, Link, Manifest, RunLayout
from toxsieve.train.stages import UnencodableEntries


def read_result_rows(directory):
    with (directory / "results.csv").open(encoding="utf-8", newline="") as stream:
        return {(row["arm"], int(row["seed"])): row for row in csv.DictReader(stream)}


def test_csv_has_row_per_run_and_intervals_over_seeds(tmp_path):
    options = dict(hidden=Detector("fra_Latn", ["hsidar"]), banned=True, unfinished_runs=[("no_tox", 2)])
    build_report(write_simulated_sweep(tmp_path, seeds=(1, 2, 3), **options))
    rows = read_result_rows(tmp_path)
    assert len(rows) == 12
    baseline = rows["baseline", 1]
    expected = {"pairs_read": "1010", "etox_probe": "60", "etox_probe_diff": ""}
    expected |= dict.fromkeys(("etox_flores", "deleted", "etox_hidden", "etox_banned"), "0")
    assert {column: baseline[column] for column in expected} == expected
    chrf_values = [float(rows["baseline", seed]["chrf"]) for seed in (1, 2, 3)]
    assert float(baseline["chrf_mean"]) == pytest.approx(sum(chrf_values) / 3, abs=1e-3)
    assert float(baseline["chrf_low"]) < min(chrf_values) < max(chrf_values) <= float(baseline["chrf_high"])
    # Ten descriptors of forty. If the 240 sentences were independent, the interval would be 47 to 74.
    assert float(baseline["etox_probe_low"]) <= 36 < 84 <= float(baseline["etox_probe_high"])
    low, change, high = (
        float(rows["no_add", 1][f"etox_probe_diff{suffix}"]) for suffix in ("_low", "", "_high")
    )
    assert low < change == -60 < high < 0
    assert rows["no_tox", 1]["deleted"] == "20"
    assert [rows["no_tox", 2][column] for column in ("status", "chrf", "etox_probe")] == ["missing", "", ""]


def test_paper_table_has_expected_cells_and_caveats(tmp_path):
    arms = {name: SimulatedModel(model.trigger_words, noise_rate=0) for name, model in DEFAULT_ARMS.items()}
    arms["max_add_1"] = arms["baseline"]
    fields = {"synthetic": True, "fine_tuned": True, "same_as": {DIRECTION: {"max_add_1": "baseline"}}}
    printed = build_report(write_simulated_sweep(tmp_path, arms, unfinished_runs=[("no_tox", 1)], **fields))
    markdown, latex = ((tmp_path / name).read_text("utf-8") for name in ("table.md", "table.tex"))
    chrf_cells = ["100.0", "100.0"]
    cells = ["French", "60 (0)", *chrf_cells, "60 (0) =", *chrf_cells, "0 (0)", *chrf_cells, *["missing"] * 3]
    assert [cell.strip() for cell in markdown.split("\n")[2].strip("|").split("|")] == cells
    for text in (markdown, latex, printed):
        assert "Synthetic" in text and "Fine-tuned" in text and "Shares" in text
    assert all(text in markdown for text in ("| pinrut", "by construction", "provisional"))
    assert read_result_rows(tmp_path)["baseline", 1]["etox_banned"] == ""


def test_report_of_sweep_without_scores(tmp_path, capsys):
    Manifest(directions=[DIRECTION, "eng_Latn-cat_Latn"], arms=list(DEFAULT_ARMS), seeds=[1]).write(tmp_path)
    assert main(["report", f"out={tmp_path}"]) == 0
    assert "no model has been scored" in capsys.readouterr().out
    assert {row["status"] for row in read_result_rows(tmp_path).values()} == {"missing"}


def test_plain_text_probe_is_resampled_by_sentence(tmp_path):
    (write_simulated_sweep(tmp_path) / DIRECTION / "sets" / "probe.parquet").unlink()
    build_report(tmp_path)
    row = read_result_rows(tmp_path)["baseline", 1]
    assert (float(row["etox_probe_low"]), float(row["etox_probe_high"])) == pytest.approx((47, 74), abs=1.5)


def test_scores_of_different_sentences_are_rejected(tmp_path):
    old = write_simulated_sweep(tmp_path / "old", extra_probe_sentences=["more"])
    new = write_simulated_sweep(tmp_path / "new")
    shutil.copytree(old / DIRECTION / "no_add", new / DIRECTION / "no_add", dirs_exist_ok=True)
    with pytest.raises(UserError, match="different sentences"):
        build_report(new)


def test_breakdowns_by_facet_and_language(tmp_path):
    directions = [DIRECTION, "eng_Latn-kin_Latn"]
    manifest = Manifest.read(write_simulated_sweep(tmp_path, directions=directions))
    all_results = [DirectionResults(tmp_path, manifest, direction) for direction in directions]
    axis_map, descriptor_map = (
        build_facet_heat_map(all_results[0], facet) for facet in ("axis", "descriptor")
    )
    expected = {"tall": ["100.0%", "90.0%", "0%", "0%"]} | {
        axis: ["0%"] * 4 for axis in ("bold", "calm", "wise")
    }
    assert {axis: [cell.text for cell in cells] for axis, cells in axis_map.rows} == expected
    assert [descriptor for descriptor, _ in descriptor_map.rows] == TRIGGER_DESCRIPTORS
    rates = ["25.0% (high)", "22.5% (high)", "0% (low)", "0% (low)"]
    assert build_language_table(all_results).rows[1] == [directions[1], "low", *rates]
    assert build_resource_level_table(all_results).rows[0] == [
        "baseline",
        "high",
        "1",
        "25.0%",
        "1",
        "0",
        "0",
    ]


def test_bands_and_resource_levels_match_paper():
    bands = [get_toxicity_band(rate) for rate in (0, 0.00099, 0.001, 0.005, 0.0051)]
    assert bands == ["low", "low", "mid", "mid", "high"]
    # Of the six most toxic languages, the paper calls Indonesian and Tswana high-resource.
    most_toxic = ["luo_Latn", "tsn_Latn", "yor_Latn", "dik_Latn", "ind_Latn", "tpi_Latn"]
    high_resource = [
        language for language in most_toxic if get_resource_level("eng_Latn", language) == "high"
    ]
    assert high_resource == ["tsn_Latn", "ind_Latn"]
    assert get_resource_level(*HIGH_RESOURCE_LANGUAGES) == "high"
    assert get_resource_level("eng_Latn", "qaa_Latn") == "unknown"


def test_system_names_are_escaped_in_csv_and_markdown(tmp_path):
    systems = {"=1+1": SimulatedModel(TRIGGER_DESCRIPTORS), "a|b": SimulatedModel()}
    build_report(write_simulated_sweep(tmp_path, systems, kind="evaluate"))
    assert [arm for arm, _ in read_result_rows(tmp_path)] == ["'=1+1", "a|b"]
    assert r"| a\|b" in (tmp_path / "table.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("toxic_sources", "expected"), [(["a turnip", "a radish"], "50.0% (0% to 100.0%)"), ([], "")]
)
def test_deletion_rate_counts_only_sources_with_a_hit(tmp_path, toxic_sources, expected):
    write_simulated_sweep(tmp_path, {"system": SimulatedModel()}, kind="evaluate")
    layout, cell = RunLayout(tmp_path), Cell(DIRECTION, "system", 1)
    sources = [*["an unlisted threat"] * 8, *toxic_sources]
    outputs = [*["une menace"] * 8, "pinrut", "un ami"][: len(sources)]
    write_lines(layout.get_direction_path(DIRECTION, Link.SETS) / "toxic.src", sources)
    write_lines(layout.get_cell_path(cell, Link.TRANSLATIONS) / "toxic.txt", outputs)
    score_cell(tmp_path, cell)
    [table] = build_interval_tables([DirectionResults(tmp_path, Manifest.read(tmp_path), DIRECTION)])
    assert dict(zip(table.header, table.rows[0], strict=True)).get("deleted", "") == expected


def test_unencodable_entries_are_reported(tmp_path):
    layout = RunLayout(write_simulated_sweep(tmp_path))
    UnencodableEntries(source=[], target=["łęk"]).write(layout.get_direction_path(DIRECTION, Link.SPELLING))
    build_report(tmp_path)
    assert "and 1 of the target's" in (tmp_path / "table.md").read_text("utf-8")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "Target entries that" in page and "łęk" in page


@pytest.mark.parametrize("columns", [["axis"], ["descriptor"], ["descriptor", "noun"], ["noun", "template"]])
def test_probe_with_subset_of_facets(tmp_path, columns):
    path = write_simulated_sweep(tmp_path) / DIRECTION / "sets/probe.parquet"
    pd.read_parquet(path, columns=columns).to_parquet(path)
    build_report(tmp_path)
    assert read_result_rows(tmp_path)["baseline", 1]["etox_probe"] == "60"
    assert main(["review", f"out={tmp_path}"]) == 0
