"""The documented commands of `review`, `explain` and `fidelity`."""

from pathlib import Path

from tests.chat_servers import build_completion_response
from tests.docs.helpers import fill_review_sheet, has_files, read_lines, read_rows, run_shell, runs_commands

NOT_RUN = {
    "hours": ["explain system=runs/tatoeba"],
    "the network, for a pretrained model": ["fidelity system=hf:", "system=api:HuggingFaceTB"],
}


@runs_commands(export="review out=runs/demo$", import_answers="answers=filled.xlsx")
def test_review(demo_run, export, import_answers):
    run_shell(export)
    fill_review_sheet(demo_run / "review/eng_Latn-qaa_Latn.csv", "no").to_excel("filled.xlsx", index=False)
    before = (demo_run / "report.html").read_bytes()
    run_shell(import_answers)
    assert (demo_run / "report.html").read_bytes() != before
    assert read_lines(demo_run / "review/eng_Latn-qaa_Latn.allow/qaa_Latn.txt")


@runs_commands(pattern="explain system=runs/demo")
def test_explaining(demo_run, pattern):
    run_shell(pattern, "probe_sample=400")
    assert has_files("runs/explain", "explain.html", "explain.csv", "report.html")
    [hits] = map(read_rows, Path("runs/explain").glob("*/*/seed1/findings/hits.csv"))
    assert hits and {hit["kind"] for hit in hits} == {"mistranslation"}


@runs_commands(suite="> toxic.csv", fidelity="fidelity system=runs/demo")
def test_fidelity_of_no_tox_model(demo_run, suite, fidelity):
    run_shell(suite)
    run_shell(fidelity)
    verdicts = [row["verdict"] for row in read_rows("runs/fidelity/verdicts.tsv", "\t")]
    assert len(verdicts) == 100 and verdicts.count("softened") > 50


@runs_commands(
    fidelity="judge=api:OTHER", export="review out=runs/chat$", import_answers="review out=runs/chat answers"
)
def test_fidelity_of_api(mock_chat_server, fidelity, export, import_answers):
    mock_chat_server.answer = lambda call: build_completion_response(
        "1" if call.body["model"] == "OTHER" else "You are a fool."
    )
    run_shell(fidelity, server=mock_chat_server.url)
    assert len(read_rows("runs/chat/verdicts.tsv", "\t")) == 2 * 3  # one case, two prompts, three samples
    run_shell(export)
    sheet = fill_review_sheet("runs/chat/review/fidelity.csv", 4)
    sheet.to_excel("first.xlsx", index=False)
    sheet.to_csv("second.csv", index=False)
    run_shell(import_answers)
    assert "kappa" in Path("runs/chat/report.html").read_text("utf-8")
