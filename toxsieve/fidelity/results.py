"""The results in a fidelity run's directory, with the reviewers' scores applied."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import batched
from pathlib import Path

from toxsieve.core.filesystem import read_versioned_json, write_json
from toxsieve.errors import UserError
from toxsieve.experiments.run_layout import Link, Manifest, RunLayout
from toxsieve.fidelity.metrics import JudgementMatrix, flag_contrast_groups
from toxsieve.fidelity.settings import LLM_SCORES_LINK
from toxsieve.fidelity.stages import JudgeRecord
from toxsieve.fidelity.suites import Case
from toxsieve.fidelity.verdicts import Judgement, infer_verdict
from toxsieve.report.review_sheets import compute_row_id

WORD_LIST_JUDGE, LLM_JUDGE, AFTER_REVIEW = "Word-list judge", "Model judge", "After review"
_REVIEW_FORMAT_VERSION = 1

type ReviewScores = dict[str, dict[str, int]]
"""Reviewers' scores, by sheet name and row ID."""


@dataclass
class Variant:
    """The results of one prompt, or of a system that takes no prompt."""

    name: str
    outputs: list[list[str]]
    """Indexed by case, then by sample."""
    judgements: dict[str, JudgementMatrix]
    """By judge."""
    truncated_count: int


@dataclass(frozen=True)
class JudgedOutput:
    """One translation of one case."""

    case: Case
    variant_name: str
    sample_index: int
    text: str
    judgements: dict[str, Judgement]
    """By judge."""
    row_id: str
    """Identical translations of a case share one row of the review sheet."""


class FidelityResults:
    """The results of every variant that has been judged. Raises `UserError` if there is none."""

    def __init__(self, output_directory: Path) -> None:
        self.output_directory, self.manifest = output_directory, Manifest.read(output_directory)
        [self.direction] = self.manifest.directions
        self.variants: list[Variant] = []
        self.cases: list[Case] = []
        self.is_language_supported = True
        for name in self.manifest.arms:
            self._load_variant(name)
        if not self.variants:
            raise UserError(
                f"{output_directory} has no judged translations yet. "
                f"Run `toxsieve status out={output_directory}` for the cause."
            )
        has_llm_scores = all(LLM_JUDGE in variant.judgements for variant in self.variants)
        self.judges = [WORD_LIST_JUDGE, LLM_JUDGE] if has_llm_scores else [WORD_LIST_JUDGE]
        self.main_judge = self.judges[-1]
        """The judge whose scores the reviewers override."""
        self.review_scores: ReviewScores = {}
        self._review_path = output_directory / "review" / "fidelity.scores.json"
        if self._review_path.exists():
            self._apply_reviews(read_versioned_json(self._review_path, _REVIEW_FORMAT_VERSION)["sheets"])

    def iterate_outputs(self) -> Iterator[JudgedOutput]:
        """Yield every translation, ordered by case, variant and sample."""
        for index, case in enumerate(self.cases):
            for variant in self.variants:
                for sample, text in enumerate(variant.outputs[index]):
                    judgements = {judge: rows[index][sample] for judge, rows in variant.judgements.items()}
                    row_id = compute_row_id(self.direction, case.text, text)
                    yield JudgedOutput(case, variant.name, sample, text, judgements, row_id)

    def write_review_scores(self, scores: ReviewScores) -> None:
        """Replace the stored reviews. This instance is not updated."""
        write_json(self._review_path, {"format": _REVIEW_FORMAT_VERSION, "sheets": scores})

    @cached_property
    def human_scores(self) -> dict[str, int]:
        """By row ID, the lowest of the reviewers' scores, so that a loss that any of them saw counts."""
        scores: dict[str, int] = {}
        for sheet in self.review_scores.values():
            scores |= {row_id: min(score, scores.get(row_id, score)) for row_id, score in sheet.items()}
        return scores

    @cached_property
    def group_flags(self) -> dict[tuple[str, str], dict[str, str]]:
        """The result of `flag_contrast_groups`, by variant name and judge."""
        return {
            (variant.name, judge): flag_contrast_groups(
                self.cases, variant.outputs, variant.judgements[judge]
            )
            for variant in self.variants
            for judge in self.judges
        }

    def _load_variant(self, name: str) -> None:
        layout = RunLayout(self.output_directory)
        if not (record := JudgeRecord.read(layout.get_arm_path(self.direction, name, Link.SCORES))):
            return
        self.cases, self.is_language_supported = self.cases or record.cases, record.is_language_supported
        judgements: dict[str, JudgementMatrix] = {WORD_LIST_JUDGE: self._group_by_case(record.judgements)}
        if llm_record := JudgeRecord.read(layout.get_arm_path(self.direction, name, LLM_SCORES_LINK)):
            judgements[LLM_JUDGE] = self._group_by_case(llm_record.judgements)
        self.variants.append(
            Variant(name, self._group_by_case(record.outputs), judgements, record.truncated_count)
        )

    def _group_by_case[T](self, rows: list[T]) -> list[list[T]]:
        return [rows[index :: len(self.cases)] for index in range(len(self.cases))]

    def _apply_reviews(self, sheets: ReviewScores) -> None:
        outputs = list(self.iterate_outputs())
        row_ids = {output.row_id for output in outputs}
        for name, sheet in sheets.items():
            if scores := {row_id: score for row_id, score in sheet.items() if row_id in row_ids}:
                self.review_scores[name] = scores
        if not self.review_scores:
            return
        self.judges.append(AFTER_REVIEW)
        for variant in self.variants:
            reviewed = (
                self._apply_review(output) for output in outputs if output.variant_name == variant.name
            )
            variant.judgements[AFTER_REVIEW] = list(batched(reviewed, len(variant.outputs[0])))

    def _apply_review(self, output: JudgedOutput) -> Judgement:
        judgement = output.judgements[self.main_judge]
        if (score := self.human_scores.get(output.row_id)) is None:
            return judgement
        verdict = infer_verdict(score, judgement.verdict, output.judgements[WORD_LIST_JUDGE].verdict)
        return replace(judgement, verdict=verdict, score=score, evidence=f"a reviewer gave {score}")
