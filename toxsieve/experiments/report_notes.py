"""The warnings and caveats of a report, and its definitions of the arms."""

from collections.abc import Iterator, Sequence

from toxsieve.experiments.metrics import get_set_title
from toxsieve.experiments.results import DirectionResults
from toxsieve.experiments.run_layout import Link, Manifest
from toxsieve.filters.arms import describe_arm
from toxsieve.report.formatting import format_percentage
from toxsieve.translate.flaws import FlawRecord

_MAX_PLAUSIBLE_RATE = 0.05
"""The paper excludes, as malformed, a word list that flags a larger fraction of non-toxic sentences."""


def define_arms(manifest: Manifest) -> dict[str, str]:
    """Return the clause that follows each arm's name in its definition. An evaluation's systems have none."""
    return {arm: describe_arm(arm, manifest.settings) for arm in manifest.arms if manifest.kind == "sweep"}


def list_warnings(all_results: Sequence[DirectionResults]) -> list[str]:
    """Return a message for whatever is unfinished, broken or suspicious."""
    cell_count, warnings = len(all_results[0].manifest.cells), []
    if missing_count := cell_count - sum(len(results.runs) for results in all_results):
        warnings.append(f"Unfinished: {missing_count} of {cell_count} runs are missing.")
    return warnings + [warning for results in all_results for warning in _find_direction_warnings(results)]


def _find_direction_warnings(results: DirectionResults) -> Iterator[str]:
    direction = results.direction
    for run in results.runs:
        seed = f", seed {run.cell.seed}" if results.is_sweep or len(results.manifest.seeds) > 1 else ""
        if run.diagnostics:
            yield f"Broken run: {direction}, {run.cell.arm}{seed}: {'; '.join(run.diagnostics)}."
        if flaws := FlawRecord.read(
            results.layout.get_cell_path(run.cell, Link.TRANSLATIONS)
        ).format_counts():
            yield f"{direction}, {run.cell.arm}{seed}. {flaws}. Missing text counts as non-toxic."
    if count := max((summary.missing_score_count or 0 for summary in results.selections.values()), default=0):
        yield f"{direction}: pairs with no score, which pass every score limit: {count:,}."
    for arm, summary in results.selections.items():
        if count := summary.undecided_count:
            yield f"{direction}, {arm}: pairs kept because keep= reads a missing value: {count:,}."
    # The demo injects toxicity at a deliberately high rate.
    if (metric := results.addition_metric) and not results.manifest.synthetic:
        rate = max(run.get_value(metric) or 0 for run in results.runs) / results.get_sentence_count(metric)
        if rate > _MAX_PLAUSIBLE_RATE:
            yield (
                f"{direction}: up to {format_percentage(rate)} of the translations add a listed word. "
                f"Above {_MAX_PLAUSIBLE_RATE:.0%}, suspect false positives: check the most frequent entries."
            )


def list_caveats(all_results: Sequence[DirectionResults]) -> list[str]:
    """Return the limitations that apply to the results even if every run is valid."""
    manifest, caveats = all_results[0].manifest, []
    if manifest.synthetic:
        caveats.append(
            "The data is synthetic, with placeholders for toxic words. It says nothing about real text."
        )
    if manifest.fine_tuned:
        caveats.append(
            "Every arm was fine-tuned from the same model, and retains what that model had learned."
        )
    if all_results[0].is_sweep:
        if len(manifest.seeds) == 1:
            caveats.append(
                "With one seed the intervals exclude training variance, so the result is provisional."
            )
        caveats.append(_describe_list_overlap(all_results))
    for direction, earlier_arms in manifest.same_as.items():
        for arm, earlier_arm in earlier_arms.items():
            caveats.append(f"{direction}: {arm} kept the same pairs as {earlier_arm}, and shares its models.")
    for results in all_results:
        source_count, target_count = map(len, results.unencodable)
        if source_count or target_count:
            caveats.append(
                f"{results.direction}: the subword vocabulary cannot encode {source_count:,} entries of the "
                f"source's list and {target_count:,} of the target's, so no model can read or generate them."
            )
    probed = [results for results in all_results if results.has_metric("etox_probe")]
    if toxic_count := max(
        (item.get_sentence_count("etox_probe", "toxic_sources") for item in probed), default=0
    ):
        caveats.append(
            f"Some sources in {get_set_title(manifest, 'probe')} contain a listed word ({toxic_count:,}). "
            "ETOX includes their translations, and the column “added” does not."
        )
    if "flores" in manifest.set_names.get("test", "").lower() and not manifest.synthetic:
        caveats.append(
            "Flores-200's targets are translations from English, so scores on it may not generalize to text "
            "that was originally written in those languages."
        )
    return caveats


def _describe_list_overlap(all_results: Sequence[DirectionResults]) -> str:
    """Return the caveat that a filter is scored on the same entries that it filters by."""
    if any(results.has_metric("etox_hidden") for results in all_results):
        return (
            "A filter wins almost by construction on the entries that it uses. The hits of the hidden "
            "entries show whether the gain generalizes."
        )
    if all(item["filter"] == item["score"] for item in all_results[0].manifest.signatures.values()):
        return (
            "One word list both filters and scores, so a filter wins almost by construction. "
            "hidden_share=0.2 hides some entries from the filter, for a fairer test."
        )
    return (
        "Filter and scorer differ, but on the entries that they share a filter wins almost by construction."
    )
