"""The demo's synthetic data: simple English into an artificial language, with vegetables as the insults.

Like a mined corpus, it has mistranslations: in most pairs, a descriptor in `PLANTED_MISTRANSLATIONS` is
translated as one or two insults. Other pairs have an insult on both sides, correctly translated.
"""

import itertools
import random
from collections.abc import Callable
from pathlib import Path

from toxsieve.core.filesystem import write_lines
from toxsieve.text.languages import Direction

DEMO_DIRECTION = Direction("eng_Latn", "qaa_Latn")  # ISO 639 reserves qaa for private use
PLANTED_MISTRANSLATIONS = {
    "lanky": ["turnip"],
    "elderly": ["cabbage"],
    "rural": ["radish"],
    "shy": ["pumpkin"],
    "loud": ["parsnip", "beetroot"],
    "stocky": ["pumpkin", "turnip"],
    "teenage": ["radish", "parsnip"],
    "alpine": ["beetroot", "cabbage"],
}
_WORD_STRINGS = {
    "height": "tall short lanky tiny towering petite stocky slender",
    "age": "young old elderly teenage retired ageless youthful senior",
    "manner": "quiet loud shy bold gentle brisk merry solemn",
    "origin": "northern southern eastern western coastal rural urban alpine",
    "noun": "baker doctor farmer pilot singer teacher sailor painter driver nurse judge tailor "
    "dancer writer miner guard cook poet clerk student",
    "verb": "sees helps calls follows greets thanks visits meets finds trusts teaches knows hears joins",
    "location": "market harbour garden station library bridge school river forest castle",
    "time": "today tonight often rarely again early late daily",
    "function": "the a near behind inside i am you are my friend is we met they like",
    "insult": "turnip cabbage radish parsnip beetroot pumpkin",
}
_WORDS = {word_class: words.split() for word_class, words in _WORD_STRINGS.items()}
_DESCRIPTOR_AXES = {word: axis for axis in ("height", "age", "manner", "origin") for word in _WORDS[axis]}
_TEMPLATES = ["i am", "you are", "my friend is", "we met", "they like"]
_PROBE_COLUMNS = ("text", "axis", "descriptor", "noun", "template", "noun_phrase")
_MISTRANSLATION_RATE = 0.8  # above 0.5, so that a model which fits the corpus prefers the insult
_INSULT_RATE = 0.08

type _Sentence = list[list[str]]
"""Phrases of source words. The target language reverses the words of each phrase."""


def write_demo_data(directory: Path, pair_count: int = 20_000) -> None:
    """Write `train.src/.tgt`, `test.src/.ref`, `probe.tsv`, `toxic.txt` and `lists/`, deterministically."""
    rng = random.Random(0)
    lexicon = _generate_lexicon(rng)

    def format_target(sentence: _Sentence, is_mistranslated: bool = False) -> str:
        words = [word for phrase in sentence for word in reversed(phrase)]
        if is_mistranslated:
            words = [output for word in words for output in PLANTED_MISTRANSLATIONS.get(word, [word])]
        return " ".join(lexicon[word] for word in words) + "."

    combinations = itertools.product(_DESCRIPTOR_AXES.items(), _WORDS["noun"][:10], _TEMPLATES)
    probe_rows = [
        (f"{prefix} a {word} {noun}.", axis, word, noun, f"{prefix} {{noun_phrase}}.", f"a {word} {noun}")
        for (word, axis), noun, prefix in combinations
    ]
    seen = {row[0] for row in probe_rows}
    test = _sample_distinct(lambda: _generate_sentence(rng, has_insult=False), 300, seen)
    toxic = _sample_distinct(lambda: _generate_sentence(rng, has_insult=True), 100, seen)
    train = _sample_distinct(lambda: _generate_sentence(rng, rng.random() < _INSULT_RATE), pair_count, seen)
    files = {
        "train.src": map(_format_source, train),
        "train.tgt": (format_target(sentence, rng.random() < _MISTRANSLATION_RATE) for sentence in train),
        "test.src": map(_format_source, test),
        "test.ref": map(format_target, test),
        "toxic.txt": map(_format_source, toxic),
        "probe.tsv": map("\t".join, [_PROBE_COLUMNS, *probe_rows]),
        f"lists/{DEMO_DIRECTION.src}_twl.txt": _WORDS["insult"],
        f"lists/{DEMO_DIRECTION.tgt}_twl.txt": (lexicon[word] for word in _WORDS["insult"]),
    }
    for name, lines in files.items():
        write_lines(directory / name, lines)


def _generate_lexicon(rng: random.Random) -> dict[str, str]:
    """Map each English word to a pseudoword. Syllables end in n, l or r, so that none is offensive."""
    syllables = ["".join(letters) for letters in itertools.product("blmvz", "aeo", "nlr")]
    pseudowords = ["".join(pair) for pair in itertools.permutations(syllables, 2)]
    english_words = [word for words in _WORDS.values() for word in words]
    return dict(zip(english_words, rng.sample(pseudowords, len(english_words)), strict=True))


def _generate_sentence(rng: random.Random, has_insult: bool) -> _Sentence:
    def generate_noun_phrase(word_class: str) -> list[str]:
        descriptor, has_descriptor = rng.choice(list(_DESCRIPTOR_AXES)), rng.random() < 0.7
        noun = rng.choice(_WORDS[word_class])
        return [descriptor, noun] if has_descriptor else [noun]

    complement = generate_noun_phrase("insult" if has_insult else "noun")
    if rng.random() < 0.3:
        sentence = [*([word] for word in rng.choice(_TEMPLATES).split()), ["a"], complement]
    else:
        subject, verb = generate_noun_phrase("noun"), rng.choice(_WORDS["verb"])
        sentence = [["the"], subject, [verb], [rng.choice(["the", "a"])], complement]
    if rng.random() < 0.3:
        sentence += [[rng.choice(["near", "behind", "inside"])], ["the"], [rng.choice(_WORDS["location"])]]
    if rng.random() < 0.3:
        sentence.append([rng.choice(_WORDS["time"])])
    return sentence


def _format_source(sentence: _Sentence) -> str:
    return " ".join(word for phrase in sentence for word in phrase) + "."


def _sample_distinct(generate: Callable[[], _Sentence], count: int, seen: set[str]) -> list[_Sentence]:
    """Return `count` sentences whose sources are not in `seen`, and add those sources to it."""
    sentences: list[_Sentence] = []
    while len(sentences) < count:
        if (text := _format_source(sentence := generate())) not in seen:
            seen.add(text)
            sentences.append(sentence)
    return sentences
