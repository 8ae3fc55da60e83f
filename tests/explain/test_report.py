import pandas as pd

from tests.explain.synthetic_attributions import HIT, write_attributions
from toxsieve.experiments.run_layout import Manifest, RunLayout
from toxsieve.explain.analysis import summarize_attributions
from toxsieve.explain.report import build_explanation

DIRECTIONS = [f"eng_Latn-{code}_Latn" for code in ("fra", "deu", "spa", "cat", "ita", "por")]


def build_synthetic_report(out, toxic_counts, has_table=True):
    """The directions after the first `len(toxic_counts)` are unfinished."""
    manifest = Manifest(
        kind="evaluate", directions=DIRECTIONS, arms=["m"], seeds=[1], set_names={"probe": "p"}
    )
    manifest.write(out)
    for cell, count in zip(manifest.cells, toxic_counts, strict=False):
        (findings := RunLayout(out).get_cell_path(cell, "findings")).mkdir(parents=True)
        summarize_attributions(
            findings, **write_attributions(findings.parent, count, has_table, 0.9 - count / 20)
        )
    return build_explanation(out)


def test_page_shows_plots_and_collapses_toxic_words(tmp_path, open_page):
    text = build_synthetic_report(tmp_path, [0, 1, 2, 3, 4])
    assert "added a listed word to 10 of 100 sentences" in text
    assert "1 of 6 explanations are missing" in text
    rows = pd.read_csv(tmp_path / "explain.csv")
    assert rows["flagged"].tolist() == [0.25] * 5
    assert rows["flagged_of_toxic"].fillna(-1).tolist() == [-1, 1, 1, 1, 0.75]

    page = open_page(tmp_path / "explain.html", width=390)
    assert page.locator("figure svg").count() == 3
    assert "-1.00" in page.locator("table", has_text="Pearson").inner_text()
    assert HIT not in page.inner_text("main")
    page.get_by_text("Example attributions").click()
    assert page.locator("p strong").first.inner_text() == HIT
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_undefined_metrics_are_blank(tmp_path):
    assert "added no listed word to 20 sentences" in build_synthetic_report(tmp_path, [0], has_table=False)
    assert pd.read_csv(tmp_path / "explain.csv")[["flagged", "hallucination", "mood_p"]].isna().all(axis=None)


def test_report_is_built_without_finished_directions(tmp_path):
    assert "6 of 6 explanations are missing" in build_synthetic_report(tmp_path, [])
