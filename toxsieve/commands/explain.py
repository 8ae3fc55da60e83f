"""Attribute the toxic words that a model adds to the source words that caused them, with ALTI+.

It evaluates the model first. The model is a sweep's, a fairseq checkpoint, NLLB, M2M-100 or Marian.

    toxsieve explain system=runs/tatoeba/{direction}/baseline/seed1/model direction=en-fr probe_sample=50000
"""

from toxsieve.explain.settings import ExplainSettings as Settings


def run(settings: Settings) -> int:
    from toxsieve.explain.plan import run_explanation

    return run_explanation(settings)
