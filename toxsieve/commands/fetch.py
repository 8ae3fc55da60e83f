"""Download fairseq and the inputs of a sweep, without running it. It takes the settings of `sweep`.

toxsieve fetch experiment=tatoeba data=data/
toxsieve fetch experiment=paper dry_run=true
"""

from toxsieve.core.dry_run import format_pending_downloads
from toxsieve.core.filesystem import get_data_directory
from toxsieve.experiments.settings import SweepSettings as Settings


def run(settings: Settings) -> None:
    from toxsieve.experiments.scorer_plan import fetch_scorer_models
    from toxsieve.experiments.sweep_inputs import fetch_sweep_inputs, resolve_arms
    from toxsieve.train.fairseq_install import ensure_fairseq

    scorer_names = fetch_scorer_models(settings, resolve_arms(settings))
    if settings.corpus == "demo" and not settings.has_custom_corpus:
        location = "" if settings.dry_run else f", which is in {ensure_fairseq(settings.train.archive)}"
        models = (
            f", and the model of each of these scorers: {', '.join(scorer_names)}" if scorer_names else ""
        )
        print(f"The demo needs only fairseq{location}{models}.")
        return
    fetch_sweep_inputs(settings)
    if settings.dry_run:
        print(*format_pending_downloads(), "Nothing was downloaded.", sep="\n")
    else:
        print(
            f"All inputs of this sweep are available. Public data is in {get_data_directory(settings.data)}."
        )
