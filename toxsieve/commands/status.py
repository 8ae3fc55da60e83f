"""Show each stage of a run: its state, its progress and loss, and for a failure its cause and log.

toxsieve status out=runs/demo
"""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from shlex import quote

from toxsieve.commands.run_types import open_run
from toxsieve.core.settings import REQUIRED, BaseSettings, setting
from toxsieve.launch.status import Status, get_stage_states


@dataclass(kw_only=True)
class Settings(BaseSettings):
    out: Path = setting(REQUIRED, "the output directory of a sweep, evaluate, explain or fidelity run")


def run(settings: Settings) -> None:
    states = get_stage_states(run_directory := open_run(settings.out))
    title_width = max(len(state.stage.title) for state in states)
    for state in states:
        print(f"{state.stage.title:{title_width}}  {state.status:8} {state.detail}".rstrip())
        if state.status is Status.FAILED:
            print(f"    log: {state.log_path}")
    counts = Counter(state.status for state in states)
    print("\n" + ", ".join(f"{count} {status}" for status, count in counts.items()) + ".")
    if counts[Status.FAILED] or counts[Status.STOPPED]:
        argument = quote(f"resume={settings.out}")
        print(f"To run only the incomplete stages: toxsieve {run_directory.run_type.command} {argument}")
    if run_directory.open_report().has_outdated_table():
        print(f"The tables in {settings.out} are from earlier inputs or settings until this run completes.")
