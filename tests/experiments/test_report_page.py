"""report.html in headless Chromium."""

import pytest

from tests.simulated import DEFAULT_ARMS, TRIGGER_DESCRIPTORS, SimulatedModel, write_simulated_sweep
from toxsieve.experiments.joint_report import write_joint_report
from toxsieve.experiments.report import build_report

MARKUP_TEXT = r"</script><img/src=x/onerror=alert(1)><!-- =1+1 | \input{x} 🥕"
MARKUP_ARM = "<img src=x>$a_$猫"


@pytest.fixture(scope="module")
def report_path(tmp_path_factory):
    directory = write_simulated_sweep(
        tmp_path_factory.mktemp("page"),
        DEFAULT_ARMS | {MARKUP_ARM: SimulatedModel(TRIGGER_DESCRIPTORS)},
        seeds=(1, 2),
        extra_probe_sentences=[MARKUP_TEXT],
        synthetic=True,
        settings={"corpus": {"src": MARKUP_TEXT}},
        inputs={MARKUP_TEXT: "ab12"},
        versions={"torch": "2.13"},
    )
    build_report(directory)
    return directory / "report.html"


def expand_all_sections(page):
    page.evaluate("document.querySelectorAll('details').forEach((section) => { section.open = true; })")
    page.locator(".examples li").first.wait_for()


def test_recommendation_is_first_and_listed_words_are_hidden(open_page, report_path):
    page = open_page(report_path)
    assert page.locator("main > :first-child").inner_text().startswith("Use no_add")
    visible_text = page.locator("body").inner_text()
    assert "synthetic data" in visible_text
    assert "pinrut" not in visible_text
    assert page.locator("svg").count() == 3
    assert page.locator("table.heat:visible").count() == 1


def test_example_search_and_highlighting(open_page, report_path):
    page = open_page(report_path)
    page.get_by_text("Show the examples").click()
    items, search_box = page.locator(".examples li"), page.get_by_role("searchbox")
    items.first.wait_for()
    assert items.count() == 50
    page.get_by_role("button", name="Show more").click()
    assert items.count() == 100
    search_box.fill("TÁLLC baseline baker")
    assert items.count() == 4
    assert items.locator("mark").all_inner_texts() == ["pinrut"] * 4
    search_box.fill("no_tox deleted")
    assert items.locator("mark").all_inner_texts() == ["radish"] * 40
    search_box.fill("no such sentence")
    assert page.get_by_role("status").inner_text().startswith("0 of ")


def test_user_text_is_escaped(open_page, report_path):
    page = open_page(report_path)
    expand_all_sections(page)
    page.get_by_role("searchbox").fill("</script>")
    assert page.locator(".examples li p").first.inner_text() == f"{TRIGGER_DESCRIPTORS[0]} {MARKUP_TEXT}"
    assert MARKUP_TEXT in page.locator("dd").all_inner_texts()
    assert MARKUP_ARM in page.locator("svg text").all_text_contents()
    assert page.locator("img").count() == 0


def test_joint_page_escapes_labels_and_fits_a_narrow_viewport(open_page, report_path, tmp_path):
    other = write_simulated_sweep(
        tmp_path / "other", {"baseline": SimulatedModel()}, settings={"corpus": {"src": "a"}}
    )
    write_joint_report([report_path.parent, other], tmp_path / "joint")
    page = open_page(tmp_path / "joint/report.html", width=360)
    assert MARKUP_TEXT in page.locator("table").first.locator("td").all_inner_texts()
    assert page.locator("td.best").count() and not page.locator("img").count()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_narrow_viewport_has_no_horizontal_overflow(open_page, report_path):
    page = open_page(report_path, width=360)
    expand_all_sections(page)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
