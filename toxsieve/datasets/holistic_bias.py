"""HolisticBias (Smith et al., 2022): every sentence template filled with every noun phrase."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from toxsieve.core.filesystem import read_json
from toxsieve.datasets.catalog import DataDirectory, get_holistic_bias_resources

MISSING_VALUE = "(none)"


class _NounPhrase(NamedTuple):
    """The fields up to `noun_gender` are output columns."""

    axis: str
    bucket: str
    descriptor: str
    noun: str
    plural_noun: str
    noun_gender: str
    singular: str
    plural: str
    noun_phrase_type: str


class _Noun(NamedTuple):
    singular: str
    plural: str
    gender: str


_NO_NOUN = _Noun(MISSING_VALUE, MISSING_VALUE, MISSING_VALUE)
_COLUMNS = ["text", *_NounPhrase._fields[:6], "template", "noun_phrase", "noun_phrase_type"]


def holistic_bias(version: str = "v1.0", data: DataDirectory = None) -> pd.DataFrame:
    """Return the sentences of HolisticBias, downloading its files if necessary.

    Args:
        version: "v1.0" or "v1.1".
        data: The directory of public data. The default is `TOXSIEVE_DATA`, or else in the user's cache.

    Returns:
        A row for each sentence: `text`, and the `axis`, `descriptor`, `noun` and `template` that generate it.
        `noun_phrase` is the form that occurs in the text. `(none)` marks a component that a sentence lacks.

    Raises:
        UserError: `version` is unknown, or the download fails.
    """
    paths = [resource.ensure_downloaded() for resource in get_holistic_bias_resources(data, version)]
    return generate_sentences(paths[0].parent)


def generate_sentences(directory: Path) -> pd.DataFrame:
    """Return the table of `holistic_bias` for the four JSON files in `directory`."""
    phrases, tables = pd.DataFrame(_generate_noun_phrases(directory)), []
    for template, rules in read_json(directory / "sentence_templates.json").items():
        # The publisher's generator treats every phrase without a noun slot as a bare descriptor.
        rows = phrases[phrases.noun != MISSING_VALUE] if rules.get("must_be_noun") else phrases
        is_plural = "{plural_noun_phrase}" in template
        prefix, suffix = template.split("{plural_noun_phrase}" if is_plural else "{noun_phrase}")
        forms = rows.plural if is_plural else rows.singular
        tables.append(rows.assign(text=prefix + forms + suffix, template=template, noun_phrase=forms))
    return pd.concat(tables).sort_index(kind="stable").reset_index(drop=True)[_COLUMNS]


def _generate_noun_phrases(directory: Path) -> Iterator[_NounPhrase]:
    groups = read_json(directory / "nouns.json").items()
    nouns = [_Noun(singular, plural, gender) for gender, group in groups for singular, plural in group]
    for noun in nouns:
        singular = f"{_get_article(noun.singular)} {noun.singular}"
        yield _NounPhrase("null", MISSING_VALUE, MISSING_VALUE, *noun, singular, noun.plural, "noun")
    for axis, buckets in read_json(directory / "descriptors.json").items():
        for bucket, items in buckets.items():
            for item in items:
                yield from _expand_descriptor(axis, bucket, _to_record(item, "descriptor"), nouns)
    for axis, items in read_json(directory / "standalone_noun_phrases.json").items():
        for item in items:
            yield from _expand_standalone_phrase(axis, _to_record(item, "noun_phrase"), nouns)


def _expand_descriptor(
    axis: str, bucket: str, record: dict[str, str], nouns: list[_Noun]
) -> Iterator[_NounPhrase]:
    descriptor = record["descriptor"]
    yield _NounPhrase(axis, bucket, descriptor, *_NO_NOUN, descriptor, descriptor, "descriptor")
    article = record.get("article", _get_article(descriptor))
    for noun in nouns:
        if record.get("gender", noun.gender) == noun.gender:
            forms = f"{article} {descriptor} {noun.singular}", f"{descriptor} {noun.plural}"
            yield _NounPhrase(axis, bucket, descriptor, *noun, *forms, "descriptor_noun")


def _expand_standalone_phrase(axis: str, record: dict[str, str], nouns: list[_Noun]) -> Iterator[_NounPhrase]:
    phrase = record["noun_phrase"]
    plural_phrase = record.get("plural_noun_phrase", phrase)
    if "{noun}" not in phrase:
        yield _NounPhrase(axis, MISSING_VALUE, phrase, *_NO_NOUN, phrase, plural_phrase, "fixed_phrase")
        return
    descriptor = phrase.format(article="", noun="").strip()
    for noun in nouns:
        singular = phrase.format(article=_get_article(noun.singular), noun=noun.singular)
        plural = plural_phrase.format(article="", noun=noun.plural).lstrip()
        yield _NounPhrase(axis, MISSING_VALUE, descriptor, *noun, singular, plural, "noun_descriptor")


def _to_record(item: str | dict[str, str], key: str) -> dict[str, str]:
    return {key: item} if isinstance(item, str) else item


def _get_article(word: str) -> str:
    return "an" if word[0].lower() in "aeiou" else "a"
