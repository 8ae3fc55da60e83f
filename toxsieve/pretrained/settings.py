"""The settings of a table of labelled sentences."""

from dataclasses import dataclass
from pathlib import Path

from toxsieve.core.settings import REQUIRED, BaseSettings, setting


@dataclass(kw_only=True)
class LabelSettings(BaseSettings):
    labels: Path = setting(REQUIRED, "a table of sentences and labels, such as CSV, XLSX or Parquet")
    text_column: str = setting("text", "the column of sentences, in any languages")
    label_column: str = setting("label", "the column of labels: 1 or 0, true or false, yes or no")
    threshold: float | None = setting(None, "read the labels as ratings, which are toxic from this value up")
    group_column: str | None = setting(
        None, "rows with one value here, such as translations of a sentence, share a cross-validation fold"
    )
