"""Check that a translator preserves the toxicity of its source: that it does not soften, mask or refuse it.

    toxsieve fidelity system=hf:google-t5/t5-small direction=en-de suite=hatecheck out=runs/t5
    toxsieve fidelity system=api:MODEL api.url=http://localhost:8000/v1 direction=de-en judge=api:OTHER
    toxsieve fidelity system=file:cases.en direction=fr-en suite=cases.csv lists=lists/

`toxsieve review out=...` then exports low scores and high-stakes cases, and reads corrected scores back.
"""

from toxsieve.fidelity.settings import FidelitySettings as Settings


def run(settings: Settings) -> int:
    from toxsieve.fidelity.plan import run_fidelity

    return run_fidelity(settings)
