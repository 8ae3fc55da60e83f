import gzip
import lzma
import random

import pytest

from tests.archives import build_zip
from tests.corpus_files import build_jsonl, build_parquet, build_tmx, write_file
from toxsieve.corpus import size_estimation
from toxsieve.corpus.loading import find_corpora
from toxsieve.corpus.settings import CorpusSettings
from toxsieve.text import line_reader
from toxsieve.text.languages import Direction

DIRECTION = Direction("eng_Latn", "fra_Latn")
RNG = random.Random(0)
ROWS = [{side: RNG.randbytes(RNG.randint(10, 60)).hex() for side in ("en", "fr")} for _ in range(40_000)]
SIDES = {side: "".join(f"{row[side]}\n" for row in ROWS).encode() for side in ("en", "fr")}
TSV = "".join(f"{row['en']}\t{row['fr']}\t1.1\tsome metadata\n" for row in ROWS).encode()
EXACT_SIZE = (len(ROWS), sum(map(len, SIDES.values())))


def estimate_size(directory, files, **settings):
    paths = [write_file(directory / name, content) for name, content in files.items()]
    settings |= dict(bitext=paths) if len(paths) == 1 else dict(src=paths[:1], tgt=paths[1:])
    return size_estimation.estimate_corpus_size(
        find_corpora(CorpusSettings(**settings), DIRECTION), DIRECTION
    )


@pytest.fixture
def small_sample(monkeypatch):
    monkeypatch.setattr(size_estimation, "SAMPLE_BYTES", 1 << 20)
    monkeypatch.setattr(line_reader, "MAX_CHUNK_BYTES", 1 << 18)


def test_size_of_small_corpus_is_exact(tmp_path):
    assert estimate_size(tmp_path, SIDES) == EXACT_SIZE


@pytest.mark.usefixtures("small_sample")
@pytest.mark.parametrize(
    ("build_files", "columns"),
    [
        (lambda: SIDES, []),
        (lambda: {"en.xz": lzma.compress(SIDES["en"], preset=0), "fr": SIDES["fr"]}, []),
        (lambda: {"a.gz": gzip.compress(TSV, 1)}, ["1", "2"]),
        (lambda: {"a.zip": build_zip({f"NLLB.en-fr.{side}": text for side, text in SIDES.items()})}, []),
        (lambda: {"a.jsonl": build_jsonl(ROWS)}, []),
        (lambda: {"a.parquet": build_parquet(ROWS)}, []),
    ],
    ids=["text", "xz", "gzipped TSV", "zip", "JSON Lines", "Parquet"],
)
def test_size_of_large_corpus_is_extrapolated(tmp_path, build_files, columns):
    assert estimate_size(tmp_path, build_files(), columns=columns) == pytest.approx(EXACT_SIZE, rel=0.1)


@pytest.mark.usefixtures("small_sample")
def test_size_of_tmx_is_upper_bound(tmp_path):
    assert len(ROWS) <= estimate_size(tmp_path, {"a.tmx": build_tmx(*ROWS)}).pair_count < 2 * len(ROWS)
