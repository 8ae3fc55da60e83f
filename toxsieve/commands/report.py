"""Rebuild the tables, plots and HTML report of a run, complete or not, or combine several runs.

toxsieve report out=runs/demo
toxsieve report runs=[runs/a,runs/b] out=runs/joint
"""

from dataclasses import dataclass
from pathlib import Path

from toxsieve.commands.run_types import find_run_type
from toxsieve.core.settings import REQUIRED, BaseSettings, setting
from toxsieve.launch.run_directory import rebuild_report


@dataclass(kw_only=True)
class Settings(BaseSettings):
    out: Path = setting(REQUIRED, "the directory of a run or a joint report; with runs=, where to write one")
    runs: list[Path] = setting([], "the sweeps or evaluations to combine in a joint report")
    names: list[str] = setting([], "the label of each of runs=; by default the settings that differ")

    def get_validation_errors(self) -> list[str]:
        if self.names and len(self.names) != len(self.runs):
            return [f"names= has {len(self.names)} names for the {len(self.runs)} directories of runs=."]
        if len(set(self.names)) < len(self.names) or not all(self.names):
            return ["names= needs a different, non-empty name for each run."]
        return []


def run(settings: Settings) -> None:
    from toxsieve.experiments.joint_report import rebuild_joint_report, write_joint_report
    from toxsieve.experiments.joint_runs import JointRecord
    from toxsieve.experiments.report_rows import RUN_LABEL_KEY

    if settings.runs:
        labels = [{RUN_LABEL_KEY: name} for name in settings.names]
        print(write_joint_report(settings.runs, settings.out, labels or None))
    elif JointRecord.exists(settings.out):
        print(rebuild_joint_report(settings.out))
    else:
        text, page_path = rebuild_report(settings.out, find_run_type(settings.out))
        print(f"{text}\n\nThe full report is {page_path}")
