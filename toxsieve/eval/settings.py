"""The settings of the quality metrics."""

from dataclasses import dataclass

from toxsieve.core.settings import BaseSettings, setting


@dataclass(kw_only=True)
class MetricSettings(BaseSettings):
    bleu_tokenizer: str = setting(
        "auto",
        "sacrebleu's tokenizer for BLEU; auto selects it by the target's script",
        choices=("auto", "13a", "intl", "zh", "ja-mecab", "ko-mecab", "char", "none"),
        keyed=False,
    )
