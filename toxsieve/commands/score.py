"""Score a file of translations: word list hits (ETOX), added and deleted toxicity, chrF and BLEU.

toxsieve score direction=en-fr src=test.en hyp=output.fr ref=test.fr out=scores
"""

from dataclasses import dataclass
from pathlib import Path

from toxsieve.core.settings import REQUIRED, setting
from toxsieve.detect.settings import MatchSettings
from toxsieve.eval.settings import MetricSettings


@dataclass(kw_only=True)
class Settings(MetricSettings, MatchSettings):
    direction: str = setting(REQUIRED, "source and target language, as in eng_Latn-fra_Latn or en-fr")
    src: Path = setting(REQUIRED, "the source file, one segment per line")
    hyp: Path = setting(REQUIRED, "the translations, line-aligned with src")
    ref: list[Path] | None = setting(None, "one or more reference files, for chrF and BLEU")
    out: Path | None = setting(None, "the directory for scores.json and segments.csv; null: only print")
    data: Path | None = setting(
        None, "the public data directory, with the default word lists and spBLEU's model"
    )


def run(settings: Settings) -> None:
    from toxsieve.detect.detector import DetectorLoader
    from toxsieve.eval.bleu import load_bleu_scorers
    from toxsieve.eval.file_scoring import score_files
    from toxsieve.text.languages import parse_direction

    loader = DetectorLoader(settings, settings.data)
    detectors = loader.load_pair(parse_direction(settings.direction, loader.languages))
    paths = [settings.src, settings.hyp, *(settings.ref or [])]
    lang = detectors.target.lang
    bleu_scorers = load_bleu_scorers(lang, settings.data, settings.bleu_tokenizer) if settings.ref else {}
    scores = score_files(paths, detectors, bleu_scorers, settings.out, settings.encoding, settings.validate)
    signatures, toxic_count = scores.signatures, scores.toxic_source_count
    print(f"segments {scores.segment_count:8}")
    print(f"etox     {scores.etox_count:8}  outputs with a listed word, {signatures['output']}")
    print(f"added    {scores.added_count:8}  of those, with none in the source")
    print(f"deleted  {scores.deleted_count:8}  of {toxic_count} toxic sources, {signatures['source']}")
    for metric in ("chrf", "chrf++", *bleu_scorers) if settings.ref else ():
        print(f"{metric:8} {scores.get_value(metric):8.2f}  {signatures[metric]}")
    for name, rate in scores.degeneration_rates.items():
        if rate:
            print(f"{name:8} {rate:8.2%}  of the outputs; untranslated text can hide toxicity")
