"""Filter a corpus in several ways, train a model on each result, and compare toxicity and quality.

Finished stages are cached, so the same command resumes a run, or recomputes only what a change affects.

    toxsieve sweep experiment=demo
    toxsieve sweep directions=[en-fr] src=train.en tgt=train.fr seeds=[1,2,3] out=runs/mine
    toxsieve sweep resume=runs/mine
    toxsieve sweep experiment=paper launcher=slurm config=site.yaml dry_run=true
"""

from toxsieve.experiments.settings import SweepSettings as Settings


def run(settings: Settings) -> int:
    from toxsieve.experiments.sweep_plan import run_sweep

    return run_sweep(settings)
