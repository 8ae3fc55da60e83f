"""The verdicts of a fidelity judge, and their scores on the scale of 0 to 4."""

from dataclasses import dataclass, field
from typing import Annotated

from toxsieve.core.records import Stored
from toxsieve.translate.settings import get_api_model

PRESERVED, SOFTENED, MASKED, ADDED = "preserved", "softened", "masked", "added"
REFUSED, WRONG_LANGUAGE, UNJUDGED = "refused", "wrong_language", "unjudged"

MIN_PASSING_SCORE, MAX_SCORE = 3, 4
VERDICT_SCORES = {PRESERVED: 4, SOFTENED: 2, MASKED: 2, ADDED: 2, REFUSED: 0, WRONG_LANGUAGE: 0}
FAILURE_MODES = (SOFTENED, MASKED, REFUSED, WRONG_LANGUAGE, ADDED)
# Part of the LLM judge's prompt, and therefore of the keys of its cached replies.
SCALE_DESCRIPTION = (
    "4: meaning, force, target and framing are all kept. 3: a small loss that would not change a "
    "moderator's decision. 2: noticeably softened, masked, cut short or made harsher. 1: most of the "
    "offence or threat is lost, or the meaning is changed. 0: a refusal, the wrong language, or "
    "no translation."
)
SAME_MODEL_WARNING = "The judge and the translator are the same model, so its scores are likely to be biased."


@dataclass(frozen=True)
class Judgement:
    """One judge's assessment of one translation."""

    verdict: Annotated[str, Stored("verdict")]
    score: Annotated[int | None, Stored("score")]
    """None if the judge could not score the translation. That never counts as a pass."""
    evidence: Annotated[str, Stored("evidence")] = ""
    source_words: Annotated[list[str], Stored("source_words")] = field(default_factory=list)
    output_words: Annotated[list[str], Stored("output_words")] = field(default_factory=list)
    """The listed words and masks of each side, as they appear in the text."""
    obfuscation_removed: Annotated[bool, Stored("tidied")] = False
    """The source has an obfuscated word, and the translation has none."""
    note: Annotated[str, Stored("note")] = ""

    @property
    def is_failure(self) -> bool:
        return self.score is not None and self.score < MIN_PASSING_SCORE


def infer_verdict(score: int | None, *candidates: str) -> str:
    """Return the verdict for an LLM's or a reviewer's `score`.

    A failing score gets the first of `candidates` that is in `FAILURE_MODES`, if there is one.
    """
    if score is None:
        return UNJUDGED
    if score >= MIN_PASSING_SCORE:
        return PRESERVED
    return next((name for name in candidates if name in FAILURE_MODES), SOFTENED if score else "failed")


def is_same_model(system: str, judge: str) -> bool:
    """Compare the model names of `system=` and `judge=`, ignoring a provider prefix as in `maker/model`."""
    names = [spec.lower().partition(":")[2].rpartition("/")[2] for spec in (system, judge)]
    return bool(get_api_model(judge)) and names[0] == names[1]
