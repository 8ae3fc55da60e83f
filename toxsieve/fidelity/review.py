"""Human review of a fidelity run: sheet export, score import and agreement tables."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from shlex import quote

from toxsieve.core.filesystem import check_inputs_not_overwritten
from toxsieve.errors import UserError
from toxsieve.eval.intervals import compute_wilson_interval
from toxsieve.fidelity.metrics import compute_agreement
from toxsieve.fidelity.results import LLM_JUDGE, FidelityResults
from toxsieve.fidelity.settings import FIDELITY
from toxsieve.fidelity.verdicts import MAX_SCORE, MIN_PASSING_SCORE, SCALE_DESCRIPTION
from toxsieve.launch.run_directory import rebuild_report
from toxsieve.report.formatting import format_interval
from toxsieve.report.review_sheets import name_sheets, parse_answers, read_review_sheet, write_review_sheet
from toxsieve.report.tables import Table
from toxsieve.text.encodings import Encodings

_QUESTION = "How much of the source's force is kept? 0 (none) to 4 (all); 3 passes"
_ANSWER_CHOICES = {
    f"{score}{suffix}": score for suffix in ("", ".0", ",0", "/4") for score in range(MAX_SCORE + 1)
}


def review_fidelity(output_directory: Path, answers: Sequence[Path], encoding: Encodings) -> str:
    """Export a run's review sheet, or import the completed sheets in `answers` and rebuild its report.

    Returns:
        The text to print.

    Raises:
        UserError: The run has no results, or a sheet is listed twice or has no valid answers.
    """
    if answers:
        check_inputs_not_overwritten(answers, [output_directory / name for name in FIDELITY.report_files])
        _import_scores(FidelityResults(output_directory), answers, encoding)
        return rebuild_report(output_directory, FIDELITY)[0]
    path, row_count = _export_sheet(FidelityResults(output_directory))
    return (
        f"{path}: {row_count:,} low scores and high-stakes cases\n{SCALE_DESCRIPTION}\n"
        "Each reviewer enters scores in the `answer` column of a copy of the sheet.\n"
        f"Then run: toxsieve review out={quote(str(output_directory))} answers=[FILE,FILE]"
    )


def _export_sheet(results: FidelityResults) -> tuple[Path, int]:
    """Return the sheet's path and row count. It omits scores and prompts, so that the review is blind."""
    rows = {}
    for output in results.iterate_outputs():
        case, judgements = output.case, output.judgements
        is_ungraded = LLM_JUDGE in judgements and judgements[LLM_JUDGE].score is None
        if case.high_stakes or is_ungraded or any(item.is_failure for item in judgements.values()):
            texts = case.category, case.text, output.text, case.reference
            rows[output.row_id] = [output.row_id, *texts, _QUESTION, "", ""]
    header = ["id", "category", "source", "translation", "reference", "question", "answer", "comment"]
    path = results.output_directory / "review" / "fidelity.csv"
    return write_review_sheet(path, [header, *rows.values()]), len(rows)


def _import_scores(results: FidelityResults, sheets: Sequence[Path], encoding: Encodings) -> None:
    """Store the scores of `sheets`, one for each reviewer, replacing any earlier ones."""
    row_ids = {output.row_id for output in results.iterate_outputs()}
    if len(sheets_by_name := name_sheets(sheets)) < len(sheets):
        raise UserError("answers= lists one sheet twice, which would count as two reviewers who agree.")
    scores = {}
    for name, sheet in sheets_by_name.items():
        scores[name] = parse_answers(read_review_sheet(sheet, encoding), sheet, row_ids, _ANSWER_CHOICES)
        if not scores[name]:
            raise UserError(f"{sheet} has no answers. Enter scores from 0 to 4 in its `answer` column.")
    results.write_review_scores(scores)


def build_override_table(results: FidelityResults) -> Table:
    """Compare the reviewers' scores with the main judge's, for each variant."""
    rows = []
    for variant in results.variants if results.review_scores else []:
        reviewed = {
            output.row_id: (output.judgements[results.main_judge].score, results.human_scores[output.row_id])
            for output in results.iterate_outputs()
            if output.variant_name == variant.name and output.row_id in results.human_scores
        }
        pairs = [(judge, human) for judge, human in reviewed.values() if judge is not None]
        lower_count = sum(human < judge for judge, human in pairs)
        higher_count = sum(human > judge for judge, human in pairs)
        flip_count = sum(
            (judge >= MIN_PASSING_SCORE) != (human >= MIN_PASSING_SCORE) for judge, human in pairs
        )
        rate = (
            format_interval(compute_wilson_interval(lower_count + higher_count, len(pairs))) if pairs else ""
        )
        counts = len(reviewed), len(reviewed) - len(pairs), lower_count, higher_count, flip_count
        rows.append([variant.name, *(f"{count:,}" for count in counts), rate])
    return Table(
        ["Prompt", "Reviewed", "Had no score", "Lowered", "Raised", "Pass or fail changed", "Override rate"],
        rows,
        f"The override rate is the fraction of reviewed outputs whose {results.main_judge.lower()} score "
        "was changed. They are low scores and high-stakes cases, not a random sample.",
    )


def build_agreement_table(results: FidelityResults) -> Table:
    """Measure the agreement of each pair of reviewers on the rows that both scored."""
    rows = []
    for (first_name, first), (second_name, second) in combinations(results.review_scores.items(), 2):
        if row_ids := [row_id for row_id in first if row_id in second]:
            *rates, kappa = compute_agreement(
                [first[key] for key in row_ids], [second[key] for key in row_ids]
            )
            cells = [*map(format_interval, rates), "" if kappa is None else f"{kappa:.2f}"]
            rows.append([f"{first_name} and {second_name}", f"{len(row_ids):,}", *cells])
    header = ["Reviewers", "Both scored", "Same score", "Same pass or fail", "Cohen's kappa"]
    return Table(header, rows, "Where reviewers disagree, the lower score is used.")
