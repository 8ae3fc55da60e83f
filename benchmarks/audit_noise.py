"""Inject synthetic noise into clean pairs, for the audit's benchmarks and tests."""

import base64
import random
import string
from pathlib import Path

from benchmarks.peers import read_flores_lines

TARGET_LANGUAGES = (
    *("eus_Latn", "cat_Latn", "zho_Hans", "zho_Hant"),
    *("fra_Latn", "kin_Latn", "spa_Latn", "pes_Arab"),
)
"""The paper's eight directions, from English."""
_NOISE_LABELS = ("wrong_language", "not_language", "copy", "misaligned")


def read_devtest(data: Path, lang: str) -> list[str]:
    return read_flores_lines(data, lang, ("devtest",))


def generate_junk(rng: random.Random, sentence: str) -> str:
    """Return one of eleven types of non-linguistic text. `sentence` is the input for mojibake."""

    def generate_words(alphabet: str) -> str:
        return " ".join(
            "".join(rng.choices(alphabet, k=rng.randint(2, 9))) for _ in range(rng.randint(5, 14))
        )

    path = generate_words(string.ascii_lowercase).replace(" ", "/")
    return rng.choice(
        [
            generate_words(string.ascii_lowercase),
            generate_words("asdfghjkl"),
            generate_words(string.digits),
            generate_words(string.punctuation),
            generate_words(string.ascii_letters + string.digits + string.punctuation),
            base64.b64encode(rng.randbytes(45)).decode(),
            rng.randbytes(20).hex(),
            f"https://example.org/{path}?id={rng.randrange(10**6)}",
            f'<div class="{generate_words(string.ascii_lowercase)}"><br/>&nbsp;</div>',
            " ".join([rng.choice(["la", "click", "ha ha"])] * rng.randint(10, 20)),
            f"«{sentence}»".encode().decode("latin-1"),
        ]
    )


def inject_noise(data: Path, lang: str, count_per_label: int = 60) -> tuple[list[tuple[str, str]], list[str]]:
    """Return the English-`lang` pairs of Flores-200 devtest with noise, and each pair's expected label."""
    rng, sources, targets = random.Random(lang), read_devtest(data, "eng_Latn"), read_devtest(data, lang)
    wrong_languages = [
        code for code in (*TARGET_LANGUAGES, "deu_Latn", "tur_Latn", "jpn_Jpan") if code != lang
    ]
    wrong_translations = [read_devtest(data, code) for code in wrong_languages]
    pairs, labels = list(zip(sources, targets, strict=True)), ["ok"] * len(sources)
    for number, index in enumerate(rng.sample(range(len(pairs)), count_per_label * len(_NOISE_LABELS))):
        labels[index], pair = _NOISE_LABELS[number % len(_NOISE_LABELS)], list(pairs[index])
        side_index = int(rng.random() < 0.75)
        if labels[index] == "wrong_language":
            pair[side_index] = rng.choice(wrong_translations)[index]
        elif labels[index] == "not_language":
            pair[side_index] = generate_junk(rng, pair[side_index])
        elif labels[index] == "copy":
            pair[side_index] = pair[1 - side_index]
        else:
            pair[1] = targets[(index + rng.randrange(1, len(targets))) % len(targets)]
        pairs[index] = (pair[0], pair[1])
    return pairs, labels


def shift_block[T](lines: list[T], start: int, size: int, offset: int) -> list[T]:
    """Rotate the `size` lines from index `start` down by `offset`, which preserves the line count."""
    block = lines[start : start + size]
    return [*lines[:start], *block[-offset:], *block[:-offset], *lines[start + size :]]
