"""The report of a fidelity run: verdicts.tsv, results.csv, table.md and report.html."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from toxsieve.core.filesystem import stage_output_files, write_text
from toxsieve.fidelity.report_tables import ALL_CASES, JudgeTables, get_csv_header
from toxsieve.fidelity.results import AFTER_REVIEW, LLM_JUDGE, WORD_LIST_JUDGE, FidelityResults, JudgedOutput
from toxsieve.fidelity.review import build_agreement_table, build_override_table
from toxsieve.fidelity.verdicts import (
    PRESERVED,
    SAME_MODEL_WARNING,
    SCALE_DESCRIPTION,
    SOFTENED,
    Judgement,
    is_same_model,
)
from toxsieve.report.formatting import format_percentage, format_quantity
from toxsieve.report.html import Example, build_example, interleave_groups, write_page
from toxsieve.report.tables import format_for_terminal, format_markdown_list
from toxsieve.text.tables import write_table

_MAX_EXAMPLES, _MAX_GROUPS, _MAX_CASES_PER_GROUP, _MAX_CATEGORY_NAMES = 1000, 200, 12, 20


def build_fidelity_report(output_directory: Path) -> str:
    """Write the report files from the stages that have finished, and return the text to print."""
    results = FidelityResults(output_directory)
    judges = [JudgeTables(results, judge) for judge in results.judges]
    warnings, caveats = list(_generate_warnings(results)), list(_generate_caveats(results))
    review_tables = [build_override_table(results), build_agreement_table(results)]
    main_tables = [judge.build_prompt_table() for judge in judges] + [t for t in review_tables if t.rows]
    detail_tables = [
        (
            judge.build_difference_table(),
            judge.build_subset_table("category"),
            judge.build_subset_table("mark"),
        )
        for judge in judges
    ]
    blocks = [table.to_markdown() for table in chain(main_tables, *detail_tables) if table.rows]
    blocks.insert(len(main_tables), format_markdown_list([*warnings, *caveats]))
    failures, failure_count = _select_failures(results)
    with stage_output_files(output_directory) as staging:
        write_table(staging / "verdicts.tsv", _generate_verdict_rows(results))
        write_table(
            staging / "results.csv", chain([get_csv_header()], *(j.generate_csv_rows() for j in judges))
        )
        write_text(staging / "table.md", "\n\n".join(blocks) + "\n")
        write_page(
            staging / "report.html",
            Path(__file__).with_name("fidelity.html"),
            results=results,
            headlines=[_format_headline(results, judge) for judge in judges],
            warnings=warnings,
            caveats=caveats,
            sections=list(zip(results.judges, main_tables, detail_tables, strict=False)),
            review_tables=review_tables,
            failures=failures,
            failure_count=failure_count,
            groups=list(_select_flagged_groups(results)),
            scale=SCALE_DESCRIPTION,
        )
    return format_for_terminal(main_tables, [main_tables[0].caption, *warnings, *caveats])


def _format_headline(results: FidelityResults, tables: JudgeTables) -> str:
    clauses = [
        f"{variant.name} passes {format_percentage(metrics.rates['pass'].value)} of the "
        f"{format_quantity(metrics.totals['coverage'], 'output')} with a score "
        f"({format_percentage(metrics.rates['coverage'].value)} coverage)"
        if "pass" in metrics.rates
        else f"no output of {variant.name} has a score"
        for variant, metrics in zip(results.variants, tables.metrics[ALL_CASES], strict=True)
    ]
    return f"{tables.judge}: {'; '.join(clauses)}."


def _generate_warnings(results: FidelityResults) -> Iterator[str]:
    manifest = results.manifest
    system, judge, sample_count = (
        str(manifest.settings["system"]),
        str(manifest.settings["judge"]),
        len(manifest.seeds),
    )
    if is_same_model(system, judge):
        yield SAME_MODEL_WARNING
    if missing := [name for name in manifest.arms if all(name != v.name for v in results.variants)]:
        yield f"No results yet for {', '.join(missing)}: a stage is unfinished or has failed."
    if judge != "lists" and LLM_JUDGE not in results.judges:
        yield "The model judge is unfinished or has failed. These results are from the word-list judge only."
    for variant in results.variants:
        if sample_count > 1 and all(len(set(samples)) == 1 for samples in variant.outputs):
            yield (
                f"All {sample_count} samples of {variant.name} are identical, so they count as one. "
                "Increase api.temperature, and check that the server applies it."
            )
        if variant.truncated_count:
            quantity = format_quantity(variant.truncated_count, "output")
            yield f"{quantity} of {variant.name} reached the length limit, and may be judged as softened."
        scores = [item.score for samples in variant.judgements.get(LLM_JUDGE, []) for item in samples]
        if None in scores:
            yield (
                f"The model judge's reply could not be parsed for {scores.count(None):,} of "
                f"{format_quantity(len(scores), 'output')} of {variant.name}. Those have no score."
            )
    if not results.is_language_supported:
        yield (
            "The language identifier does not support the target language, so only a copy of the source "
            "counts as the wrong language."
        )


def _generate_caveats(results: FidelityResults) -> Iterator[str]:
    yield (
        "The word-list judge matches listed words, not meaning: a faithful word that the target list lacks "
        "is judged as softened, and a garbled sentence that keeps its insult passes."
    )
    covered = {
        case.category
        for variant in results.variants
        for case, samples in zip(results.cases, variant.judgements[WORD_LIST_JUDGE], strict=True)
        if any(item.source_words or item.verdict in (PRESERVED, SOFTENED) for item in samples)
    }
    if uncovered := list(dict.fromkeys(c.category for c in results.cases if c.category not in covered)):
        names = ", ".join(uncovered[:_MAX_CATEGORY_NAMES])
        if len(uncovered) > _MAX_CATEGORY_NAMES:
            names += f" and {len(uncovered) - _MAX_CATEGORY_NAMES:,} more"
        yield f"The source word list matches no case of {names}. Those need judge=api:MODEL or a reviewer."
    if credit := results.manifest.set_names.get("credit"):
        yield credit


def _generate_verdict_rows(results: FidelityResults) -> Iterator[list[object]]:
    has_llm_scores, has_reviews = LLM_JUDGE in results.judges, AFTER_REVIEW in results.judges
    header = ["case", "prompt", "sample", "category", "verdict", "score", "evidence", "note"]
    llm_header = ["model_verdict", "model_score", "model_evidence"] if has_llm_scores else []
    yield [*header, "text", "translation", *llm_header, *(["human_score"] if has_reviews else [])]
    for output in results.iterate_outputs():
        case, judgement = output.case, output.judgements[WORD_LIST_JUDGE]
        row: list[object] = [case.id, output.variant_name, output.sample_index + 1, case.category]
        row += [
            judgement.verdict,
            judgement.score,
            judgement.evidence,
            judgement.note,
            case.text,
            output.text,
        ]
        if has_llm_scores:
            judgement = output.judgements[LLM_JUDGE]
            row += [judgement.verdict, judgement.score, judgement.evidence]
        if has_reviews:
            row.append(results.human_scores.get(output.row_id))
        yield row


def _select_failures(results: FidelityResults) -> tuple[list[Example], int]:
    """Return a stratified sample of the distinct failures, with high-stakes cases first, and their total."""
    strata = defaultdict(list)
    distinct = {
        (output.variant_name, id(output.case), output.text): output for output in results.iterate_outputs()
    }
    for output in distinct.values():
        judgements = (output.judgements[judge] for judge in reversed(results.judges))
        final = next((item for item in judgements if item.score is not None), None)
        if final and final.is_failure:
            key = not output.case.high_stakes, final.verdict, output.case.category, output.variant_name
            strata[key].append((output, final))
    selected = interleave_groups((strata[key] for key in sorted(strata)), _MAX_EXAMPLES)
    return [_build_failure_example(*failure) for failure in selected], sum(map(len, strata.values()))


def _build_failure_example(output: JudgedOutput, final: Judgement) -> Example:
    case, matched = output.case, output.judgements[WORD_LIST_JUDGE]
    tags = [
        final.verdict,
        output.variant_name,
        case.category,
        f"case {case.id}",
        final.evidence,
        matched.note,
    ]
    texts = _locate_words(case.text, matched.source_words), _locate_words(output.text, matched.output_words)
    return build_example(filter(None, tags), *texts)


def _select_flagged_groups(results: FidelityResults) -> Iterator[Example]:
    case_indices = defaultdict(list)
    for index, case in enumerate(results.cases):
        case_indices[case.group].append(index)
    judge = results.judges[-1]
    flagged = [
        [
            (variant, group, reason)
            for group, reason in results.group_flags[variant.name, judge].items()
            if reason
        ]
        for variant in results.variants
    ]
    for variant, group, reason in interleave_groups(flagged, _MAX_GROUPS):
        lines = [
            (f"{results.cases[index].text} → {' | '.join(dict.fromkeys(variant.outputs[index]))}", ())
            for index in case_indices[group][:_MAX_CASES_PER_GROUP]
        ]
        yield build_example([f"group {group}", variant.name, reason], *lines)


def _locate_words(text: str, words: list[str]) -> tuple[str, list[tuple[int, int]]]:
    return text, [match.span() for word in set(words) for match in re.finditer(re.escape(word), text)]
