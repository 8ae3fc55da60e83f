"""The cleaning steps that an audit can suggest, applied by `filter` and by the sweep's stages."""

import numpy as np
import pytest

from tests.encoders import save_encoder
from toxsieve.corpus.blocks import DropReason
from toxsieve.corpus.settings import CorpusSettings
from toxsieve.filters.settings import CleanSettings, HoldoutSettings
from toxsieve.filters.stages import clean_corpus, split_corpus
from toxsieve.text.languages import Direction

ROWS = [(f"Number {n}.", f"Numéro {n}.", ["en", "fr", "en", ""][n % 4]) for n in range(40)]


@pytest.fixture
def mixed_origin_corpus(write_tsv):
    return write_tsv([("en", "fr", "origlang"), *ROWS])


def test_audit_counts_origins_and_filter_selects_one(run_audit, run_filter, mixed_origin_corpus):
    counts = run_audit("direction=en-fr", f"bitext={mixed_origin_corpus}", "sample=5").summary["original"]
    assert counts == {"src": 20, "tgt": 10, "unknown": 10, "neither": 0}
    result = run_filter(f"bitext={mixed_origin_corpus}", "clean.original=tgt")
    assert result.read_kept_pairs("baseline") == [row[:2] for row in ROWS if row[2] == "fr"]
    assert {row["reason"] for row in result.read_rejected_pairs("baseline")} == {"direction"}


def test_origin_is_read_from_real_tmx(run_audit, data):
    result = run_audit("direction=fr-en", f"bitext={data}/formats/all.en-fr.tmx", "sample=5")
    assert result.summary["original"]["tgt"] == 3071


def test_origin_filter_rejects_corpus_without_origins(run_filter, write_tsv):
    result = run_filter(f"bitext={write_tsv(row[:2] for row in ROWS)}", "clean.original=src")
    assert result.exit_code == 2 and "corpus.tsv does not record" in result.stderr


def test_sweep_trains_and_validates_on_selected_origin(mixed_origin_corpus, tmp_path):
    partitions, cleaned, sets = directories = [tmp_path / name for name in ("partitions", "cleaned", "sets")]
    for directory in directories:
        directory.mkdir()
    options = {"direction": Direction("eng_Latn", "fra_Latn"), "clean": CleanSettings(original="src")}
    corpus = CorpusSettings(bitext=[mixed_origin_corpus])
    split_corpus(partitions, corpus=corpus, holdout=HoldoutSettings(), **options)
    clean_corpus(cleaned, partitions=partitions, sets=sets, **options)
    is_dropped = np.load(cleaned / "00000.npy") == DropReason.DIRECTION
    assert is_dropped.tolist() == [row[2] != "en" for row in ROWS]
    validation_sources = set((partitions / "valid.src").read_text().splitlines())
    assert validation_sources and validation_sources <= {row[0] for row in ROWS if row[2] == "en"}


def test_filter_drops_pairs_flagged_by_encoder(run_audit, run_filter, write_tsv, tmp_path, small_blocks):
    pytest.importorskip("transformers")
    save_encoder(model := tmp_path / "model")
    # The last words are out of vocabulary, so both sides of the first pair have the same embedding.
    rows = [("the cat abc", "the cat xyz"), ("the dog", "un oiseau.")] * 30
    corpus = write_tsv(rows)
    audit = run_audit("direction=en-fr", f"bitext={corpus}", f"encoder={model}", "min_similarity=0.99")
    assert audit.labels == ["ok", "misaligned"] * 30
    assert float(audit.read_rows()[0]["similarity"]) == pytest.approx(1, abs=0.005)
    result = run_filter(
        f"bitext={corpus}", f"config={audit.out}/clean.yaml", "clean.duplicates=false", "workers=2"
    )
    assert result.read_kept_pairs("baseline") == rows[::2]
    assert {row["reason"] for row in result.read_rejected_pairs("baseline")} == {"similarity"}
