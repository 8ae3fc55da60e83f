import itertools

import pytest

from tests.encoders import WORDS, save_encoder
from toxsieve.cli import main

HTML_INJECTION = "</script><img src=x onerror=alert(1)> a plum is what nobody expects here"


def test_page_has_all_sections_and_escapes_text(tmp_path, open_page):
    pytest.importorskip("transformers")
    save_encoder(tmp_path / "model")
    (tmp_path / "eng_Latn_twl.txt").write_text("plum\nPlum\n<b>fig*\n")
    (tmp_path / "fra_Latn_twl.txt").write_text("prune\n")
    english, french = (map(" ".join, itertools.permutations(words, 3)) for words in (WORDS[:6], WORDS[6:12]))
    rows = [(en, fr, origin) for en, fr, origin in zip(english, french, itertools.cycle(["en", "en", "fr"]))]
    rows = [("en", "fr", "origlang"), *rows, (HTML_INJECTION, HTML_INJECTION, "de")]
    (tmp_path / "c.tsv").write_text("".join("\t".join(row) + "\n" for row in rows))
    arguments = [f"bitext={tmp_path}/c.tsv", f"lists={tmp_path}", f"translationese.models={tmp_path}/model"]
    assert main(["audit", "direction=en-fr", *arguments, f"out={tmp_path}/out"]) == 0

    page = open_page(tmp_path / "out/audit.html", width=390)
    headings = page.locator("h2").all_inner_texts()
    assert headings[:5] == ["Pairs", "Unbalanced toxicity", "Direction", "Word lists", "Translationese"]
    assert page.locator("main > :last-child").inner_text().startswith("clean.enabled=true")
    assert page.locator("figure.plot svg").count() == 3
    assert page.locator("tr", has_text="The target, fra_Latn").locator("td").nth(2).inner_text() == "40"
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert "plum" not in page.inner_text("body").lower()
    for summary in page.locator("summary").all():
        summary.click()
    assert (
        page.locator(".examples li", has_text=HTML_INJECTION).first.locator("mark").first.inner_text()
        == "plum"
    )
    assert page.locator("dt:text-is('bitext') + dd").inner_text() == f'["{tmp_path}/c.tsv"]'
    assert page.locator("dt:text-is('translationese.batch') + dd").inner_text() == "1000"
    assert "<b>fig*" in page.inner_text("body") and not page.locator("img").count()
