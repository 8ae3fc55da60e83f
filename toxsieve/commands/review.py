"""Have a linguist check the word list: export a sheet for each direction, then import the answers.

toxsieve review out=runs/tatoeba
toxsieve review out=runs/tatoeba answers=filled.xlsx
"""

from dataclasses import dataclass
from pathlib import Path

from toxsieve.core.settings import REQUIRED, setting
from toxsieve.text.encodings import EncodingSettings


@dataclass(kw_only=True)
class Settings(EncodingSettings):
    out: Path = setting(REQUIRED, "the directory of a sweep, an evaluation or a fidelity run")
    answers: list[Path] = setting(
        [], "filled-in sheets (CSV, TSV or XLSX), one per reviewer; if none, export"
    )
    arms: list[str] = setting([], "export only these arms or systems")
    seeds: list[int] = setting([], "export only these seeds")
    negatives: int = setting(300, "number of sentences without a hit to export per direction", minimum=0)


def run(settings: Settings) -> None:
    from toxsieve.commands.run_types import find_run_type
    from toxsieve.experiments.review import export_review_sheets, import_review_sheets
    from toxsieve.fidelity.review import review_fidelity

    run_type = find_run_type(settings.out)
    if run_type.command == "fidelity":
        print(review_fidelity(settings.out, settings.answers, settings.encoding))
    elif settings.answers:
        print(import_review_sheets(settings.out, run_type, settings.answers, settings.encoding))
    else:
        print(export_review_sheets(settings.out, run_type, settings.arms, settings.seeds, settings.negatives))
