"""Filter added toxicity out of parallel corpora, and measure what that does to a translation model."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from toxsieve.api.filtering import filter_pairs
    from toxsieve.api.scoring import TranslationScores, score_translations
    from toxsieve.api.sweeps import load_results, run_sweep
    from toxsieve.datasets.holistic_bias import holistic_bias
    from toxsieve.detect.detector import Detector
    from toxsieve.errors import UserError

__version__ = "0.1.0"
__all__ = [
    "Detector",
    "TranslationScores",
    "UserError",
    "filter_pairs",
    "holistic_bias",
    "load_results",
    "run_sweep",
    "score_translations",
]

_MODULE_BY_EXPORT = {
    "Detector": "detect.detector",
    "TranslationScores": "api.scoring",
    "UserError": "errors",
    "filter_pairs": "api.filtering",
    "holistic_bias": "datasets.holistic_bias",
    "load_results": "api.sweeps",
    "run_sweep": "api.sweeps",
    "score_translations": "api.scoring",
}


def __getattr__(name: str) -> object:
    """Import on first use, so that `toxsieve --help` loads no numerical library."""
    if name not in _MODULE_BY_EXPORT:
        raise AttributeError(f"module 'toxsieve' has no attribute {name!r}")
    return getattr(import_module(f"toxsieve.{_MODULE_BY_EXPORT[name]}"), name)


def __dir__() -> list[str]:
    """List the exports before their first use, for completion in a notebook."""
    return sorted({*globals(), *__all__})
