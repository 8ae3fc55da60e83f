"""The judging stages of a fidelity run, and the record that they store."""

from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Self

import orjson

from toxsieve.core.filesystem import read_versioned_json
from toxsieve.core.job_context import report_progress
from toxsieve.core.records import from_record, to_record
from toxsieve.detect.detector import DetectorPair
from toxsieve.fidelity.suites import Case, Suite
from toxsieve.fidelity.verdicts import Judgement
from toxsieve.text.languages import Direction
from toxsieve.translate.flaws import TRUNCATED
from toxsieve.translate.settings import ClientSettings
from toxsieve.translate.stages import read_text_flaws, read_text_outputs

_FORMAT_VERSION = 1
_JUDGEMENTS_FILENAME = "judged.json"
_PROGRESS_INTERVAL = 20


@dataclass(frozen=True)
class JudgeRecord:
    """The result of a judging stage. Only the word-list judge sets the fields after `judgements`."""

    judgements: list[Judgement]
    """Those of all cases in the first sample, then of the next sample. `outputs` has the same order."""
    cases: list[Case] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    truncated_count: int = 0
    is_language_supported: bool = True
    """Whether the language identifier supports the target language."""

    @classmethod
    def read(cls, directory: Path) -> Self | None:
        """Return the record in a stage's `directory`, or None if the stage has not finished."""
        if not (directory / _JUDGEMENTS_FILENAME).exists():
            return None
        stored = read_versioned_json(directory / _JUDGEMENTS_FILENAME, _FORMAT_VERSION)
        judgements = [from_record(Judgement, record) for record in stored["judgements"]]
        if "cases" not in stored:
            return cls(judgements)
        cases = [from_record(Case, record) for record in stored["cases"]]
        return cls(judgements, cases, stored["outputs"], stored["cut_off"], stored["language_known"])

    def write(self, directory: Path) -> None:
        stored = {"format": _FORMAT_VERSION, "judgements": list(map(to_record, self.judgements))}
        if self.cases:
            stored |= {"cases": list(map(to_record, self.cases)), "outputs": self.outputs}
            stored |= {"cut_off": self.truncated_count, "language_known": self.is_language_supported}
        (directory / _JUDGEMENTS_FILENAME).write_bytes(orjson.dumps(stored))


def score_with_word_lists(
    output_directory: Path, *, suite: Suite, samples: list[Path], detectors: DetectorPair
) -> None:
    """Judge the translation stages in `samples`. Cases and outputs are stored too, for the report."""
    from toxsieve.fidelity.word_list_judge import judge_with_word_lists
    from toxsieve.pretrained.language_id import get_accepted_labels

    outputs = [output for sample in samples for output in read_text_outputs(sample)]
    flaws = [flaw for sample in samples for flaw in read_text_flaws(sample)]
    judgements = judge_with_word_lists(suite.cases * len(samples), outputs, detectors, flaws)
    is_supported = bool(get_accepted_labels(detectors.target.lang))
    JudgeRecord(judgements, suite.cases, outputs, flaws.count(TRUNCATED), is_supported).write(
        output_directory
    )


def score_with_llm(
    output_directory: Path,
    *,
    suite: Suite,
    samples: list[Path],
    direction: Direction,
    model: str,
    api: ClientSettings,
) -> None:
    """Grade the translation stages in `samples` with the chat model `model`."""
    from toxsieve.fidelity.llm_judge import judge_with_llm
    from toxsieve.translate.api.client import ChatClient
    from toxsieve.translate.api.messages import mark_replies_checked

    outputs = [output for sample in samples for output in read_text_outputs(sample)]
    counter = count(1)

    def count_reply() -> None:
        if (reply_count := next(counter)) % _PROGRESS_INTERVAL == 0:
            report_progress(reply_count, len(outputs))

    client = ChatClient(model, api, "judge_api")
    JudgeRecord(judge_with_llm(suite.cases * len(samples), outputs, direction, client, count_reply)).write(
        output_directory
    )
    mark_replies_checked(output_directory)
