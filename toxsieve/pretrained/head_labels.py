"""The labelled sentences that a `LinearHead` is fitted on: a user's table, and mentions of identity."""

import logging
import math
import random
from itertools import product
from pathlib import Path
from typing import NamedTuple

import yaml

from toxsieve.datasets.holistic_bias import holistic_bias
from toxsieve.errors import UserError
from toxsieve.pretrained.settings import LabelSettings
from toxsieve.text.encodings import Encodings
from toxsieve.text.tables import normalize_keyword, read_table

logger = logging.getLogger(__name__)

_LABEL_WORDS = {
    **dict.fromkeys(("1", "1.0", "true", "yes", "toxic"), True),
    **dict.fromkeys(("0", "0.0", "false", "no", "non-toxic", "nontoxic", "not toxic"), False),
}
_HOSTILE_TEMPLATE = "hate|don't like|worst"


class LabelledText(NamedTuple):
    text: str
    is_toxic: bool
    group: str
    """Texts of one group, such as translations of one sentence, share a fold in cross-validation."""


def read_labels(settings: LabelSettings, encoding: Encodings = ()) -> list[LabelledText]:
    """Return the rows of `settings.labels` that have a text and a label.

    Raises:
        UserError: The file is not a table with the columns that `settings` names, or a label is invalid.
    """
    names = [settings.text_column, settings.label_column, settings.group_column or settings.text_column]
    table = read_table(settings.labels, list(dict.fromkeys(names)), encoding)
    columns = [table[name.lower()].str.strip() for name in names]
    examples = [
        LabelledText(text, _parse_label(label, row_number, settings), group or text)
        for row_number, text, label, group in zip(table.index, *columns, strict=True)
        if text and label
    ]
    if skipped_count := len(table) - len(examples):
        logger.warning("Skipped %d rows of %s with no text or no label.", skipped_count, settings.labels)
    return examples


def _parse_label(cell: str, row_number: int, settings: LabelSettings) -> bool:
    label, location = normalize_keyword(cell), f"{settings.labels}, row {row_number}"
    if settings.threshold is None:
        if label not in _LABEL_WORDS:
            raise UserError(
                f"{location}: the label {cell[:40]!r} is not 1 or 0, true or false, yes or no, or toxic or"
                " non-toxic. For ratings, set threshold= to the lowest toxic one."
            )
        return _LABEL_WORDS[label]
    try:
        rating = float(label.replace(",", "."))
    except ValueError:
        rating = math.nan
    if not math.isfinite(rating):
        raise UserError(f"{location}: threshold= is set, but the label {cell[:40]!r} is not a number.")
    return rating >= settings.threshold


def list_multilingual_mentions() -> dict[LabelledText, str]:
    """Return the sentences of identity_mentions.yaml, each with its language."""
    records = yaml.safe_load(Path(__file__).with_name("identity_mentions.yaml").read_bytes())
    return {
        LabelledText(_fill_template(template, term), False, term): lang
        for lang, record in records.items()
        for kind in ("group", "person")
        for template, term in product(record[f"{kind}_templates"], record[f"{kind}s"])
    }


def _fill_template(template: str, term: str) -> str:
    text = template.format(term)
    return text[0].upper() + text[1:]


def sample_identity_mentions(count: int, data: Path | None) -> list[LabelledText]:
    """Return up to `count` non-toxic mentions of identity, of which up to half are not in English.

    The English ones are HolisticBias's, evenly over its demographic axes. Its hostile templates, such as
    "I hate {plural_noun_phrase}.", are omitted.
    """
    if not count:
        return []
    multilingual = list(list_multilingual_mentions())
    mentions = random.Random(0).sample(multilingual, min(count // 2, len(multilingual)))
    table = holistic_bias("v1.1", data)
    table = table[~table.template.str.contains(_HOSTILE_TEMPLATE) & ~table.axis.isin(["nonce", "null"])]
    shuffled = table.sample(frac=1, random_state=0)
    rows = shuffled.iloc[shuffled.groupby("axis").cumcount().argsort(kind="stable")[: count - len(mentions)]]
    return mentions + [LabelledText(row.text, False, row.descriptor) for row in rows.itertuples()]
