"""Language codes: Flores-200 codes, translation directions, BCP 47 tags and scripts."""

import re
from collections.abc import Collection, Iterable
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from toxsieve.errors import UserError, format_suggestion

if TYPE_CHECKING:
    import regex

_TABLE_ROWS = [row.split("\t") for row in Path(__file__).with_suffix(".tsv").read_text("utf-8").splitlines()]
"""The Flores-200 code, the English name and the space-separated aliases of each language."""
LANGUAGE_NAMES = {code: name for code, name, *_ in _TABLE_ROWS}
"""The English name of each Flores-200 code."""
FLORES_CODES = tuple(LANGUAGE_NAMES)
_TWO_LETTER_CODES = {
    code: next((alias for alias in "".join(alias_cells).split() if len(alias) == 2), None)
    for code, _, *alias_cells in _TABLE_ROWS
}

_REGION_SUFFIX = re.compile(r"[-_ ]\(?([A-Z]{2}|\d{3}|us|gb|au|nz|br|mx|ch|at)\)?\s*$")
"""Only common regions match in lower case, where others could be a language (fr-de) or a word (en_id)."""
_TAG_QUALIFIER = re.compile(r"\.utf-?8|\s*\([^)]{4,}\)?", re.IGNORECASE)
"""The last part of `fr_FR.UTF-8` or `French (Canada)`."""
_POSIX_SCRIPTS = {"@latin": "-Latn", "@cyrillic": "-Cyrl"}
_NONSTANDARD_MODEL_TAGS = {"sat_Beng": "sat_Olck", "ns": "nso_Latn", "zh": "zho_Hans"}
"""Tags of NLLB and M2M-100 that are in no standard, or that are narrower than the standard's."""
_SCRIPT_NAMES = {"Arab": "Arabic", "Deva": "Devanagari", "Latn": "Latin", "Tfng": "Tifinagh"}
_UNICODE_SCRIPTS = {
    "Hans": ("Han",),
    "Hant": ("Han", "Bopomofo"),
    "Jpan": ("Han", "Hiragana", "Katakana"),
    "Hang": ("Hangul", "Han"),
    "Kore": ("Hangul", "Han"),
}
"""The Unicode Script values of each ISO 15924 code that does not correspond to exactly one."""
_CHINESE_CHARSETS = {"Hans": ("gb2312", "big5"), "Hant": ("big5", "gb2312")}
"""The national character set that covers each Chinese script, then the one that covers the other."""


class _LanguagePair(NamedTuple):
    src: str
    tgt: str


class Direction(_LanguagePair):
    """A translation direction: the codes of the source language and the target language."""

    regions = ("", "")
    """The region that the user gave for each side, such as BR, or "". It selects among a file's variants.

    It is not an element of the tuple, so comparisons, paths and cache keys ignore it.
    """

    def copy_with_regions(self, src_region: str, tgt_region: str) -> "Direction":
        direction = Direction(*self)
        direction.regions = (src_region, tgt_region)
        return direction

    def format_with_regions(self) -> str:
        return "-".join(map(format_language, self, self.regions))

    def __str__(self) -> str:
        return f"{self.src}-{self.tgt}"

    def expand_placeholders(self, text: str, use_short_codes: bool = False) -> str:
        """Replace `{src}`, `{tgt}` and `{direction}` in `text` by the codes. Other braces are unchanged.

        `{src_short}`, `{tgt_short}` and `{direction_short}` have short codes with any region: `en-pt_BR`.

        Args:
            use_short_codes: Expand every placeholder as its short form.
        """
        short_codes = tuple(map(format_language, map(get_short_code, self), self.regions))
        for suffix, (src, tgt) in (("", short_codes if use_short_codes else self), ("_short", short_codes)):
            for name, value in (("src", src), ("tgt", tgt), ("direction", f"{src}-{tgt}")):
                text = text.replace(f"{{{name}{suffix}}}", value)
        return text


def get_short_code(code: str) -> str:
    """Return the ISO 639-1 code for `code`, or else its part before the script: `es`, but `ast`."""
    return _TWO_LETTER_CODES.get(code) or code.partition("_")[0]


def normalize_label(label: str) -> str:
    """Return the lower-case words of `label` joined by underscores: `zh_tw` for `zh-TW` or `ZH (TW)`."""
    return "_".join(re.findall(r"[^\W_]+", label.lower()))


def get_region(tag: str) -> str:
    """Return the region subtag of `tag` in upper case, such as BR for `pt_br`, or ""."""
    subtags = normalize_label(tag).partition("_x_")[0].split("_")[1:]
    region = next((subtag for subtag in subtags if re.fullmatch(r"[a-z]{2}|\d{3}", subtag)), "").upper()
    return "GB" if region == "UK" else region


def format_language(language: str, region: str) -> str:
    return f"{language}_{region}" if region else language


def _build_alias_index() -> dict[str, list[str]]:
    codes_by_alias: dict[str, list[str]] = {}
    for code, name, *alias_cells in _TABLE_ROWS:
        language, script = code.lower().split("_")
        stems = [language, normalize_label(name), *"".join(alias_cells).split()]
        for alias in {*stems, *(f"{stem}_{script}" for stem in stems)}:
            codes_by_alias.setdefault(alias, []).append(code)
    return codes_by_alias


_CODES_BY_ALIAS = _build_alias_index()


def get_candidate_codes(label: str) -> list[str]:
    """Return the Flores-200 codes that `label` can denote: one for `fr-CA` or `French`, two for `zh`."""
    codes = _CODES_BY_ALIAS.get(normalize_label(label))
    return codes or _CODES_BY_ALIAS.get(normalize_label(_REGION_SUFFIX.sub("", label)), [])


def matches_language(label: str, language: str) -> bool:
    """Return whether a `label` in a file (a column name, suffix or TMX attribute) can denote `language`."""
    if normalize_label(label) == normalize_label(language):
        return True
    # In a file, fr-fr is not a direction, so the second subtag is a region in any letter case.
    codes = get_candidate_codes(label) or get_candidate_codes(re.sub(r"-[a-z]{2}$", "", label))
    return not set(codes).isdisjoint(get_candidate_codes(language))


def parse_language(text: str, extra_codes: Collection[str] = ()) -> str:
    """Return the code of a language that the user wrote as `fra_Latn`, `fr` or `French`.

    Args:
        extra_codes: Codes that have a word list. They are accepted even if Flores-200 lacks them.

    Raises:
        UserError: `text` is unknown or ambiguous.
    """
    codes = _find_argument_codes(text, extra_codes)
    if len(codes) > 1:
        raise UserError(f"The language {text} is ambiguous. Use {' or '.join(codes)}.")
    if not codes:
        hint = format_suggestion(text, [*FLORES_CODES, *extra_codes, *LANGUAGE_NAMES.values()])
        raise UserError(f"{text} is not a Flores-200 code, such as fra_Latn, and has no word list.{hint}")
    return codes[0]


def parse_direction(text: str, extra_codes: Collection[str] = ()) -> Direction:
    """Return the direction that the user wrote as `eng_Latn-fra_Latn`, `en-fr` or `en-zh-TW`.

    Args:
        extra_codes: As for `parse_language`.

    Raises:
        UserError: `text` does not name two different, known languages.
    """
    splits = [(text[: match.start()], text[match.end() :]) for match in re.finditer(r"(?<=.)-(?=.)", text)]
    if not splits:
        raise UserError(f"{text} is not a direction. Expected SOURCE-TARGET: eng_Latn-fra_Latn or en-fr.")
    # In zh-TW-en the region is also a language code, and only the region is in upper case.
    splits.sort(key=lambda tags: tags[1][:2].isupper())
    valid_splits = [tags for tags in splits if all(_find_argument_codes(tag, extra_codes) for tag in tags)]
    tags = (valid_splits or splits)[0]
    direction = Direction(*(parse_language(tag, extra_codes) for tag in tags))
    if direction.src == direction.tgt:
        raise UserError(f"The direction {text} has the same language on both sides.")
    return direction.copy_with_regions(*map(get_region, tags))


def _find_argument_codes(text: str, extra_codes: Collection[str]) -> list[str]:
    for code in (*extra_codes, *FLORES_CODES):
        if normalize_label(code) == normalize_label(text):
            return [code]
    # An underscore never separates the sides of a direction, so a region follows it in any letter case.
    return get_candidate_codes(text) or get_candidate_codes(re.sub(r"_[A-Za-z]{2}$", "", text))


@lru_cache(maxsize=4096)
def get_tag_codes(tag: str) -> tuple[str, ...]:
    """Return the Flores-200 codes that a BCP 47 tag or POSIX locale can denote, in any letter case.

    Region and variant subtags are ignored.
    """
    if codes := get_candidate_codes(tag):
        return tuple(codes)
    tag = _TAG_QUALIFIER.sub("", tag).strip()
    for modifier, script in _POSIX_SCRIPTS.items():
        if tag.endswith(modifier):
            tag = re.split(r"[-_@]", tag)[0] + script
    subtags = re.split(r"[-_@]", tag.lower())
    for length in range(len(subtags), 0, -1):
        if codes := get_candidate_codes("_".join(subtags[:length])):
            # Three letters are an extended language and four a script: zh-yue and sr-Latn are not zh and sr.
            is_other_language = length < len(subtags) and re.fullmatch(r"[a-z]{3,4}", subtags[length])
            return () if is_other_language else tuple(codes)
    return ()


@lru_cache(maxsize=4096)
def rank_tag(tag: str, language: str, region: str) -> int:
    """Return how closely `tag` denotes `language` in `region`: 0 if it does not, else higher is closer.

    An empty `region` accepts every region, and prefers a tag without one.
    """
    codes, expected_codes = get_tag_codes(tag), get_candidate_codes(language)
    if expected_codes:
        is_match = not set(codes).isdisjoint(expected_codes)
    else:  # a language outside Flores-200
        is_match = normalize_label(tag).partition("_")[0] == normalize_label(language).partition("_")[0]
    tag_region = get_region(tag)
    if not is_match or (region and tag_region not in ("", region)):
        return 0
    # zh-TW is closer to zho_Hant than zh is, which denotes both scripts.
    return 1 + (tag_region == region) + (2 if len(codes) == 1 else 0)


def find_closest_tag(code: str, tags: Iterable[str]) -> str | None:
    """Return the one of a model's `tags`, such as `fr`, `fra` or `fra_Latn`, that denotes `code`, or None."""
    matches = [tag for tag in tags if matches_language(_NONSTANDARD_MODEL_TAGS.get(tag, tag), code)]
    # cmn_Hans is preferred to cmn, and pt to pt_BR.
    matches.sort(key=lambda tag: (tag != code, len(get_candidate_codes(tag)) > 1, len(tag)))
    return matches[0] if matches else None


def get_english_name(code: str) -> str:
    """Return `French` for `fra_Latn`. The script is appended for a language that Flores-200 has in two."""
    name = LANGUAGE_NAMES.get(code, code)
    if list(LANGUAGE_NAMES.values()).count(name) > 1:
        return f"{name} ({_SCRIPT_NAMES[get_script(code)]} script)"
    return name


def get_script(code: str) -> str:
    """Return the script part of a language code: `Latn` for `fra_Latn`."""
    return code.rpartition("_")[2]


@cache
def get_script_pattern(code: str) -> "regex.Pattern[str] | None":
    """Return a pattern that matches one letter of the script of `code`, or None if it names no script."""
    import regex  # slow to import, and not needed for --help

    script = get_script(code)
    if not re.fullmatch("[A-Z][a-z]{3}", script):
        return None
    names = _UNICODE_SCRIPTS.get(script, [script])
    try:
        return regex.compile("|".join(rf"\p{{Script={name}}}" for name in names))
    except regex.error:
        return None


def is_wrong_chinese_script(text: str, code: str) -> bool:
    """Return whether `text` is clearly Traditional Chinese while `code` is Simplified, or the reverse."""
    if (charsets := _CHINESE_CHARSETS.get(get_script(code))) is None:
        return False
    missing_in_expected, missing_in_other = (text.encode(name, "replace").count(b"?") for name in charsets)
    return missing_in_expected >= 3 * (missing_in_other + 1)
