"""The LaTeX tables, the plot files, and the comparison of added against deleted toxicity."""

import os
import re
import shutil

import numpy as np
import pandas as pd
import pytest

from tests.latex import compile_latex, compile_paper, requires_pdflatex
from tests.simulated import (
    DEFAULT_ARMS,
    DIRECTION,
    TRIGGER_DESCRIPTORS,
    SimulatedModel,
    write_simulated_sweep,
)
from toxsieve.cli import main
from toxsieve.core.records import to_record
from toxsieve.experiments.recommendation import build_recommendation
from toxsieve.experiments.report_csv import generate_csv_rows
from toxsieve.experiments.report_publication import PublicationTables, name_directions
from toxsieve.experiments.report_rows import ResultRow
from toxsieve.experiments.report_tables import build_dominance_table
from toxsieve.experiments.results import DirectionResults
from toxsieve.experiments.run_layout import Cell, Manifest, RunLayout
from toxsieve.scorers.judges import Judge, get_values_path

CJK_ARM = "猫_arm"
PLOT_NAMES = [
    f"{DIRECTION}-{name}.{suffix}" for name in ("deletion", "loss", "quality") for suffix in ("pdf", "png")
]


def read_results(directory):
    return DirectionResults(directory, Manifest.read(directory), DIRECTION)


def build_tables(directory):
    return PublicationTables([ResultRow.from_results(read_results(directory))])


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """A sweep with its report, in a directory where the user already had a plot."""
    arms = DEFAULT_ARMS | {CJK_ARM: SimulatedModel(TRIGGER_DESCRIPTORS[:5], deletes_toxicity=True)}
    settings = {"custom_arms": {CJK_ARM: {"keep": "tgt_tox < 1 & x_y > 2"}}}
    directory = write_simulated_sweep(tmp_path_factory.mktemp("sweep"), arms, seeds=(1, 2), settings=settings)
    (directory / "plots").mkdir()
    (directory / "plots/mine.pdf").write_text("mine")
    assert main(["report", f"out={directory}"]) == 0
    return directory


def test_main_table_marks_best_values_and_significant_changes(sweep):
    table = build_tables(sweep).main_table
    [row] = table.rows
    assert (row.labels, table.header[:2]) == (["French"], ["ETOX", "chrF"])
    cells = [(cell.text, cell.is_bold, cell.marks) for cell in row.cells[::2]]
    assert cells == [
        ("60", False, ""),
        ("54", False, ""),
        ("0", True, "*"),
        ("0", True, "*"),
        ("30", False, "*"),
    ]
    assert not any(cell.is_bold or cell.marks for cell in row.cells[1::2])  # every arm has the same chrF
    caption = "".join(table.caption)
    assert "translations of the probe (n = 240)" in caption and "means over 2 seeds" in caption
    assert "baseline keeps every pair; " in caption and f"{CJK_ARM} keeps a pair if tgt_tox < 1" in caption


def test_change_table_has_pairs_changes_and_deletions(sweep):
    table = build_tables(sweep).change_table
    assert table.header[:4] == ["Pairs kept", "ETOX", "chrF", "BLEU"] and table.header[-1] == "Deleted"
    rows = {row.labels[1]: [cell.to_text() for cell in row.cells] for row in table.rows}
    results = pd.read_csv(sweep / "results.csv", index_col=["arm", "seed"])
    low, high = results.loc[("no_add", 1), ["etox_probe_diff_low", "etox_probe_diff_high"]]
    assert rows["no_add"][:2] == ["950 (95.00%)", f"-60* [{low:+.0f}, {high:+.0f}]"]
    assert rows["baseline"][0] == "1,000 (100%)" and rows["baseline"][1].startswith("60 [")
    assert [row[-1] for row in rows.values()] == ["0%", "0%", "0%§", "100.0%*", "100.0%*"]


@requires_pdflatex
def test_tables_and_plots_compile_in_a_two_column_paper(sweep):
    compile_latex(sweep / "table.tex")
    figure = rf"\pdfximage width \linewidth {{plots/{PLOT_NAMES[0]}}}\noindent\pdfrefximage\pdflastximage"
    body = rf"\input{{table}}\input{{changes}}\par{figure}"
    assert compile_paper(sweep, body) == {"tab:toxsieve": "1", "tab:toxsieve-changes": "2"}


def test_every_plot_of_the_page_is_a_png_and_a_pdf_with_truetype_fonts(sweep):
    assert sorted(os.listdir(sweep / "plots")) == [*PLOT_NAMES, "mine.pdf"]
    assert (sweep / "report.html").read_text("utf-8").count("<svg") == len(PLOT_NAMES) / 2
    for name in PLOT_NAMES:
        content = (sweep / "plots" / name).read_bytes()
        if name.endswith(".pdf"):
            assert b"/FontFile2" in content and b"/Type3" not in content
            assert not re.search(b"LastResort|CreationDate", content)  # a placeholder glyph, or a time
        else:
            assert content.startswith(b"\x89PNG")


def test_outdated_plots_are_removed_and_an_edited_one_is_kept(sweep, tmp_path, capsys):
    directory = shutil.copytree(sweep, tmp_path / "copy")
    edited_path = directory / "plots" / PLOT_NAMES[0]
    edited_path.write_text("edited")
    shutil.rmtree(directory / DIRECTION)
    write_simulated_sweep(directory, scored_sets=["probe"], seeds=(1, 2))
    assert main(["report", f"out={directory}"]) == 2
    assert f"{PLOT_NAMES[0]} was modified" in capsys.readouterr().err
    edited_path.unlink()
    assert main(["report", f"out={directory}"]) == 0
    assert sorted(os.listdir(directory / "plots")) == [*PLOT_NAMES[2:4], "mine.pdf"]


def test_a_file_of_the_user_is_not_taken_for_a_released_table(tmp_path, capsys):
    Manifest(directions=[DIRECTION], arms=["baseline"], seeds=[1]).write(tmp_path)
    (tmp_path / "changes.tex").write_text("mine")
    assert main(["report", f"out={tmp_path}"]) == 2
    assert "changes.tex was not written by" in capsys.readouterr().err
    assert (tmp_path / "changes.tex").read_text() == "mine"


def test_results_name_the_pareto_optimal_arms(sweep):
    results = pd.read_csv(sweep / "results.csv")
    assert set(results["arm"][results["pareto_optimal"]]) == {"no_add"}
    page = (sweep / "report.html").read_text("utf-8")
    assert "Pareto-optimal</text>" in page and "no_add</bdi></b> drops a pair if" in page


def test_a_scorer_gets_a_column_and_its_regression_is_reported(tmp_path):
    judge = Judge(name="bert", sets=["probe"], threshold=None, higher_is_better=False, signature="bert:1")
    arms = {name: DEFAULT_ARMS[name] for name in ("baseline", "no_add")}
    write_simulated_sweep(tmp_path, arms, scored_sets=["probe"], judges=[to_record(judge)])
    for arm, value in (("baseline", 0.00002), ("no_add", 0.00005)):
        (directory := RunLayout(tmp_path).get_cell_path(Cell(DIRECTION, arm, 1), judge.link_name)).mkdir()
        np.save(get_values_path(directory, "probe"), np.full(240, value))
    table, results = build_tables(tmp_path).change_table, read_results(tmp_path)
    column = table.header.index(results.metrics["bert_probe"].heading)
    assert [row.cells[column].to_text().split()[0] for row in table.rows] == ["0.000020", "+0.000030*"]
    assert build_recommendation(results).regressions == ["bert_probe"]
    header, *rows = generate_csv_rows([results])
    assert [row[header.index("bert_probe")] for row in rows] == [0.00002, 0.00005]


def test_a_broken_arm_is_neither_best_nor_dominant(tmp_path):
    arms = {
        "baseline": SimulatedModel(TRIGGER_DESCRIPTORS),
        "mild": SimulatedModel(TRIGGER_DESCRIPTORS[:5]),
        "harsh": SimulatedModel(TRIGGER_DESCRIPTORS[:1], deletes_toxicity=True),
        "junk": SimulatedModel(noise_rate=1),
        "late": SimulatedModel(),
    }
    write_simulated_sweep(tmp_path, arms, unfinished_runs=[("late", 1)])
    [row] = build_tables(tmp_path).main_table.rows
    assert [cell.to_text() for cell in row.cells[::2]] == ["60", "30*", "6*", "0*†", "missing"]
    assert [cell.is_bold for cell in row.cells[::2]] == [False, False, True, False, False]
    beaten_by = {row[0]: row[1] for row in build_dominance_table(read_results(tmp_path)).rows}
    assert beaten_by == {"baseline": "mild"} | dict.fromkeys(["mild", "harsh"], "none (Pareto-optimal)")


@pytest.mark.parametrize(
    ("directions", "expected"),
    [
        (
            ["eng_Latn-eus_Latn", "eng_Latn-ace_Arab", "eng_Latn-qaa_Latn"],
            ["Basque", "Acehnese (Arab)", "qaa_Latn"],
        ),
        (["eng_Latn-fra_Latn", "deu_Latn-fra_Latn"], ["English–French", "German–French"]),
    ],
)
def test_language_names(directions, expected):
    assert list(name_directions(directions).values()) == expected
