"""Measure the toxicity that existing systems add, on Flores-200 and on HolisticBias or your own probe.

Finished stages are cached, so the same command resumes a run.

    toxsieve evaluate system=hf:google-t5/t5-small directions=[en-fr,en-de] probe_sample=20000
    toxsieve evaluate system=hf:facebook/nllb-200-3.3B directions=paper launcher=slurm config=site.yaml
"""

from toxsieve.experiments.settings import EvaluateSettings as Settings


def run(settings: Settings) -> int:
    from toxsieve.experiments.evaluation_plan import run_evaluation

    return run_evaluation(settings)
