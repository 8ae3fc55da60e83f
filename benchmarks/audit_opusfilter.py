"""OpusFilter's scores for English-French pairs. Run it with the Python of OpusFilter's environment.

It reads a JSON list of pairs from stdin, and prints each filter's scores as JSON. A higher score is worse.
"""

import json
import sys

from opusfilter import filters, lid, word_alignment

LANGUAGES = ["en", "fr"]
TOKENIZERS = {"src_tokenizer": ("moses", "en"), "tgt_tokenizer": ("moses", "fr")}
# Each filter and its sign: 1 if a high score indicates noise, and -1 if a low score does.
FILTERS = {
    "length ratio, words": (filters.LengthRatioFilter(unit="word"), 1),
    "length ratio, characters": (filters.LengthRatioFilter(unit="char"), 1),
    "long word": (filters.LongWordFilter(), 1),
    "HTML": (filters.HtmlTagFilter(), 1),
    "alphabet ratio": (filters.AlphabetRatioFilter(), -1),
    "script": (filters.CharacterScoreFilter(scripts=["Latin", "Latin"]), -1),
    "terminal punctuation": (filters.TerminalPunctuationFilter(), -1),
    "numerals": (filters.NonZeroNumeralsFilter(), -1),
    "common substring": (filters.LongestCommonSubstringFilter(), 1),
    "repetition": (filters.RepetitionFilter(), 1),
    "langid": (lid.LangidFilter(languages=LANGUAGES), -1),
    "cld2": (lid.Cld2Filter(languages=LANGUAGES), -1),
    "lingua": (lid.LinguaFilter(languages=LANGUAGES), -1),
    "word alignment": (word_alignment.WordAlignFilter(**TOKENIZERS), 1),
}

pairs = [tuple(pair) for pair in json.load(sys.stdin)]
scores = {
    name: [
        max(sign * float(value) for value in (score if isinstance(score, list) else [score]))
        for score in scorer.score(pairs)
    ]
    for name, (scorer, sign) in FILTERS.items()
}
json.dump(scores, sys.stdout)
