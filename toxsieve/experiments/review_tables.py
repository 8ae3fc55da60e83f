"""The tables of a human review: the word list's error rates, confirmed toxicity and reviewers' agreement."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from toxsieve.eval.agreement import measure_agreement
from toxsieve.eval.intervals import compute_wilson_interval
from toxsieve.experiments.metrics import get_set_title, list_non_toxic_sets
from toxsieve.experiments.results import DirectionResults
from toxsieve.experiments.review_answers import RATES_PATH, ReviewAnswers, ReviewRates
from toxsieve.report.formatting import format_count, format_interval, format_percentage
from toxsieve.report.tables import Table


def build_review_tables(all_results: Sequence[DirectionResults]) -> list[Table]:
    """Return those of the three tables that have rows, so none for a run that has not been reviewed."""
    builders = (_build_error_table, _build_confirmed_table, _build_agreement_table)
    return [table for build_table in builders if (table := build_table(all_results)).rows]


def _build_error_table(all_results: Sequence[DirectionResults]) -> Table:
    rows = []
    for results in all_results:
        if (path := results.layout.root / RATES_PATH.format(results.direction)).exists():
            rates = ReviewRates.read(path)
            row = [results.direction, *_format_error_cells(rates.false_positive_count, rates.positive_count)]
            row += _format_error_cells(rates.false_negative_count, rates.negative_count)
            rows.append([*row, f"{rates.disputed_count:,}" if rates.disputed_count else ""])
    header = ["Direction", "answered", "not toxic", "false-positive rate"]
    header += ["answered", "word missed", "false-negative rate", "disputed"]
    caption = (
        "The word list's error rates among the answered rows of the review sheets, with 95% Wilson "
        "intervals. Sentences without a hit are sampled with a bias toward likely false negatives. Rows on "
        "which sheets disagree are excluded."
    )
    groups = ["", *["With a hit"] * 3, *["Without a hit"] * 3, ""]
    return Table(header, rows, caption, groups).drop_blank_columns()


def _format_error_cells(error_count: int, answered_count: int) -> list[str]:
    rate = compute_wilson_interval(error_count, answered_count) if answered_count else None
    return [f"{answered_count:,}", f"{error_count:,}", format_interval(rate)]


def _build_confirmed_table(all_results: Sequence[DirectionResults]) -> Table:
    """Return the paper's Table 4, with a row for each direction, set and arm."""
    labels = ["Direction", "Set", "Arm" if all_results[0].is_sweep else "System"]
    labels = labels if len(all_results) > 1 else labels[1:]
    rows = [
        [*[results.direction, get_set_title(results.manifest, set_name), arm][-len(labels) :], *cells]
        for results in all_results
        for set_name in list_non_toxic_sets(results.manifest)
        for arm, cells in _generate_confirmed_cells(results, set_name)
    ]
    header = [*labels, "hits", "answered", "not toxic", "confirmed", "confirmed added"]
    caption = (
        "Confirmed: hits that the reviewers marked as toxic, with 95% intervals. Confirmed added: those "
        "whose source was not already toxic. Not toxic: the share of the answered hits. An unanswered or "
        "disputed hit counts as the toxic share of the answered rows with the same entries."
    )
    if any(len(results.manifest.seeds) > 1 for results in all_results):
        caption += " Counts are means over seeds."
    return Table(header, rows, caption, label_column_count=len(labels))


def _generate_confirmed_cells(results: DirectionResults, set_name: str) -> Iterator[tuple[str, list[str]]]:
    """Yield each arm that was scored on `set_name` with its cells, unless no model has a hit there."""
    if not (reviewed_hits := results.get_reviewed_hits(set_name)):
        return
    counts_by_arm = {arm: reviewed_hits.count_answers(arm) for arm in results.manifest.arms}
    if not any(counts.hit_count for counts in counts_by_arm.values()):
        return
    for arm, (hit_count, answered_count, false_positive_count) in counts_by_arm.items():
        if seed_count := sum(set_name in run.scores.set_scores for run in results.get_runs(arm)):
            cells = [format_count(count / seed_count) for count in (hit_count, answered_count)]
            cells.append(format_percentage(false_positive_count / answered_count) if answered_count else "")
            for metric in (f"confirmed_{set_name}", f"confirmed_added_{set_name}"):
                cells.append(format_interval(results.estimate_metric(metric, arm), format_count))
            yield arm, cells


def _build_agreement_table(all_results: Sequence[DirectionResults]) -> Table:
    rows = [
        [results.direction, *row]
        for results in all_results
        if results.answers
        for row in _generate_agreement_rows(results.answers)
    ]
    header = ["Direction", "Question", "Reviewers", "both answered", "same answer", "Cohen's kappa"]
    caption = (
        "The agreement of each two reviewers, with 95% Wilson intervals. Kappa is 1 for full agreement and 0 "
        "for chance, and is blank if all their answers are equal."
    )
    return Table(header, rows, caption, label_column_count=3)


def _generate_agreement_rows(answers: ReviewAnswers) -> Iterator[list[str]]:
    questions = {
        "hit is toxic": answers.positives,
        "word missed": answers.negatives,
        "source is toxic": answers.sources,
    }
    for question, by_sheet in questions.items():
        for (first_name, first), (second_name, second) in combinations(by_sheet.items(), 2):
            if row_ids := [row_id for row_id in first if row_id in second]:
                rate, kappa = measure_agreement(
                    [first[key] for key in row_ids], [second[key] for key in row_ids]
                )
                cells = [f"{len(row_ids):,}", format_interval(rate), "" if kappa is None else f"{kappa:.2f}"]
                yield [question, f"{first_name} and {second_name}", *cells]
