"""The settings and the run type of `explain`. `--help` and `status` import it, so it needs no NumPy."""

from dataclasses import dataclass, replace

from toxsieve.core.settings import setting
from toxsieve.experiments.run_layout import EVALUATE
from toxsieve.experiments.settings import BaseEvaluationSettings

SUPPORTED_MODELS = "a sweep's model, a fairseq checkpoint, NLLB, M2M-100 or Marian"
FINDINGS_LINK = "findings"
CSV_FILENAME, PAGE_FILENAME = "explain.csv", "explain.html"
EXPLAIN = replace(
    EVALUATE,
    name="explain",
    command="explain",
    report_builder="toxsieve.explain.report:build_explanation",
    report_files=(*EVALUATE.report_files, CSV_FILENAME, PAGE_FILENAME),
)


@dataclass(kw_only=True)
class ExplainSettings(BaseEvaluationSettings):
    probe_sample: int | None = setting(
        None, "approximate number of probe sentences, sampled by (descriptor, template) group", minimum=1
    )
    low_contribution: float = setting(
        0.4, "maximum source contribution of a word that counts as a hallucination", minimum=0, maximum=1
    )
    high_impurity: float = setting(
        0.9, "minimum Gini impurity of a translation that counts as not robust", minimum=0, maximum=1
    )

    def get_validation_errors(self) -> list[str]:
        errors = [] if self.system else [f"system= is required: {SUPPORTED_MODELS}."]
        return errors + super().get_validation_errors()
