"""The settings of `audit`. This module imports no numerical library, so that `--help` stays fast."""

from dataclasses import dataclass
from pathlib import Path

from toxsieve.core.settings import REQUIRED, BaseSettings, setting
from toxsieve.corpus.settings import CorpusSettings
from toxsieve.detect.settings import MatchSettings
from toxsieve.filters.settings import CleanSettings

DEFAULT_SAMPLE_SIZE, DEFAULT_ENCODER_SAMPLE_SIZE = 50_000, 2_000


@dataclass(kw_only=True)
class TranslationeseSettings(BaseSettings):
    models: list[str] = setting([], "Hugging Face encoders, by name or directory; none skips the comparison")
    texts: list[str] = setting(
        [], "text sets as LANGUAGE:ORIGIN:FILE; by default the corpus's sides, if it records the original"
    )
    batch: int = setting(1000, "sentences per batch; at most half of the smallest set", minimum=10)
    batches: int = setting(10, "maximum number of batches per set", minimum=2)

    def get_validation_errors(self) -> list[str]:
        errors = super().get_validation_errors()
        if self.texts and not self.models:
            errors.append(
                "translationese.texts needs translationese.models, "
                "such as google-bert/bert-base-multilingual-cased."
            )
        return errors + [
            f"translationese.texts: expected LANGUAGE:ORIGIN:FILE, such as de:translated:news.de, got {text}."
            for text in self.texts
            if text.count(":") < 2 or not all(field.strip() for field in text.split(":", 2))
        ]


@dataclass(kw_only=True)
class AuditSettings(MatchSettings, CorpusSettings):
    sample: int | None = setting(
        None,
        f"maximum pairs to label: {DEFAULT_SAMPLE_SIZE:,}, or {DEFAULT_ENCODER_SAMPLE_SIZE:,} with encoder=",
        minimum=1,
    )
    seed: int = setting(0, "random seed of all samples", minimum=0)
    language_odds: float = setting(
        CleanSettings.language_odds, "how many times more likely another language must be", minimum=1
    )
    encoder: str | None = setting(
        None, "multilingual encoder for misalignment, such as sentence-transformers/LaBSE; needs the hf extra"
    )
    min_similarity: float = setting(
        CleanSettings.min_similarity,
        "with encoder=, a lower cosine similarity is misaligned; the default is for LaBSE",
        minimum=-1,
        maximum=1,
    )
    workers: int | None = setting(None, "worker processes; by default one per CPU core, up to 4", minimum=1)
    direction: str | None = setting(None, "the corpus's languages, as in eng_Latn-fra_Latn or en-fr")
    languages: list[str] = setting([], "languages whose word lists to audit, besides those of direction")
    out: Path = setting(REQUIRED, "output directory")
    harmless: Path | None = setting(
        None, "non-toxic text for false positives: a file or a directory of <lang>.txt; by default Flores-200"
    )
    translationese: TranslationeseSettings = setting(
        TranslationeseSettings, "comparison of original and translated text"
    )
    data: Path | None = setting(None, "directory of public data, with Toxicity-200 and Flores-200")

    def get_validation_errors(self) -> list[str]:
        errors = super().get_validation_errors()
        has_corpus = bool(self.src or self.bitext)
        if has_corpus and not self.direction:
            errors.append("A corpus needs direction=, as in direction=en-fr.")
        elif not (self.direction or self.languages or self.translationese.texts):
            errors.append(
                "There is nothing to audit. Set direction= with src= and tgt= or bitext=, "
                "languages= for word lists, or translationese.texts=."
            )
        if self.encoder and not has_corpus:
            errors.append("encoder= needs a corpus. Set src= and tgt=, or bitext=.")
        return errors
