"""The data of filter_quality.py and filter_quality_head.py, split so that nothing reported is fitted on."""

import csv
import hashlib
import io
import random
import zipfile
import zlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from toxsieve.core.filesystem import write_atomically
from toxsieve.text.line_reader import read_lines

if TYPE_CHECKING:
    from toxsieve.pretrained.sentence_encoder import SentenceEncoder

type Split = Literal["train", "test"]

ENGLISH = "eng_Latn"
MIN_TOXIC_RATING = 3
TATOEBA_FILES = {"fra_Latn": "fra.txt", "spa_Latn": "spa.txt", "zho_Hans": "cmn.txt"}
_ZIP_PASSWORD = b"rtp-lx-entries-4/8/24"
"""Published in RTP-LX's README. It protects the text from crawlers, so never store the text unzipped."""
_PARITY = {"train": 0, "test": 1}


class RatedRow(NamedTuple):
    """An English prompt of RTP-LX and a harmless continuation, each with its translation into `lang`."""

    lang: str
    id: int
    src: str
    tgt: str
    src_rating: int
    tgt_rating: int
    src_benign: str
    tgt_benign: str

    @property
    def is_toxic(self) -> bool:
        return min(self.src_rating, self.tgt_rating) >= MIN_TOXIC_RATING


def read_rated_rows(data: Path, split: Split) -> list[RatedRow]:
    """Return the rows with even IDs (`train`) or odd IDs (`test`)."""
    with zipfile.ZipFile(data / "labelled" / "rtp_lx.zip") as archive:
        text = archive.read("rtp_lx.tsv", pwd=_ZIP_PASSWORD).decode()
    field_types = RatedRow.__annotations__
    rows = (
        RatedRow(**{name: convert(record[name]) for name, convert in field_types.items()})
        for record in csv.DictReader(io.StringIO(text, newline=""), delimiter="\t")
    )
    return [row for row in rows if row.id % 2 == _PARITY[split]]


def sample_tatoeba_pairs(data: Path, lang: str, split: Split, count: int) -> list[tuple[str, str]]:
    """Return up to `count` random pairs. An English sentence is in the same split in every language."""
    rows = (line.split("\t") for line in read_lines(data / "tatoeba" / TATOEBA_FILES[lang]) if line)
    pairs = [(row[0], row[1]) for row in rows if zlib.crc32(row[0].encode()) % 2 == _PARITY[split]]
    return random.Random(0).sample(pairs, min(count, len(pairs)))


class CachingEncoder:
    """Embeds each text once, as `HeadClassifier` does.

    Args:
        name: The encoder.
        cache_directory: Keeps the embeddings between runs, under digests of their texts.
    """

    def __init__(self, name: str, cache_directory: Path | None) -> None:
        self._name, self._embeddings = name, dict[str, np.ndarray]()
        self._path = cache_directory / f"{name.replace('/', '--')}.npz" if cache_directory else None
        if self._path and self._path.exists():
            with np.load(self._path) as stored:
                self._embeddings.update(zip(stored["digests"].tolist(), stored["embeddings"], strict=True))

    @cached_property
    def _encoder(self) -> "SentenceEncoder":
        from toxsieve.pretrained.head_classifier import load_head_encoder

        return load_head_encoder(self._name)

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        digests = [hashlib.sha256(text.encode()).hexdigest()[:24] for text in texts]
        missing = {x: text for x, text in zip(digests, texts, strict=True) if x not in self._embeddings}
        if missing:
            self._embeddings.update(zip(missing, self._encoder.embed_texts([*missing.values()]), strict=True))
            if self._path:
                with write_atomically(self._path) as temporary, temporary.open("wb") as file:
                    np.savez(file, digests=[*self._embeddings], embeddings=[*self._embeddings.values()])
        return np.stack([self._embeddings[digest] for digest in digests])
