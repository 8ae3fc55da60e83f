"""From text to the packed corpus: SentencePiece training, encoding, trimming and unencodable entries."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.train.helpers import run_preprocessing, run_stage, write_sentencepiece_model
from toxsieve.core.filesystem import read_json
from toxsieve.core.job_context import Shard
from toxsieve.detect.detector import Detector, DetectorPair
from toxsieve.errors import UserError
from toxsieve.train.dataset import TRAIN_SPLIT, PackedCorpus
from toxsieve.train.settings import VocabSettings
from toxsieve.train.stages import UnencodableEntries, encode_corpus, list_unencodable_entries
from toxsieve.train.tokenizer import (
    EOS,
    SENTENCEPIECE_FILENAME,
    UNK,
    Tokenizer,
    read_dictionary,
    write_dictionary,
)

ZWNJ = "\u200c"


def decode_pairs(data, indices):
    tokenizer = Tokenizer(data)
    source, target = PackedCorpus(data / TRAIN_SPLIT).get_padded_batch(np.array(indices))
    assert ((source == EOS).sum(1) == 1).all()
    sides = tokenizer.source.decode(source.tolist()), tokenizer.target.decode(target.tolist())
    return list(zip(*sides, strict=True))


def test_every_pair_round_trips(demo):
    assert decode_pairs(demo.data, range(len(demo.pairs))) == demo.pairs


@pytest.mark.parametrize("separator", ["\r", "\u2028", "\x85", "\x0b", "\t"])
def test_only_a_line_feed_ends_a_line_and_unclean_pairs_keep_their_index(tmp_path, separator):
    pairs = [(f"a{separator}x", "A"), ("q", "Q"), ("b", f"B{separator}y"), ("１，", "’z")]
    data = run_preprocessing(tmp_path, pairs, VocabSettings(), unclean_indices=[1], partition_size=2)
    assert sorted(PackedCorpus(data / TRAIN_SPLIT).sorted_indices[:]) == [0, 2, 3]
    assert decode_pairs(data, [0, 2, 3]) == [("a x", "A"), ("b", "B y"), ("１，", "’z")]
    assert "q" not in Tokenizer(data).source.symbol_ids


def test_sharded_encoding_matches_a_single_process(demo, tmp_path):
    inputs = {name: demo.root / name for name in ("partitions", "vocabulary")}
    for index in range(3):
        encode_corpus(tmp_path, cleaned=inputs["partitions"], shard=Shard(index, 3), **inputs)
    expected_paths = sorted((demo.root / "encoded").iterdir())
    assert [path.name for path in expected_paths] == sorted(path.name for path in tmp_path.iterdir())
    for path in expected_paths:
        np.testing.assert_equal(dict(np.load(path)), dict(np.load(tmp_path / path.name)))


@pytest.fixture(scope="module")
def trimmed_vocabulary(demo, tmp_path_factory):
    """The demo's vocabulary, trimmed to a corpus of two pairs."""
    vocab = VocabSettings(model=demo.data / SENTENCEPIECE_FILENAME)
    return Tokenizer(run_preprocessing(tmp_path_factory.mktemp("trimmed"), demo.pairs[:2], vocab)).source


@settings(max_examples=50)
@given(st.data())
def test_a_trimmed_piece_is_encoded_as_smaller_ones(demo, trimmed_vocabulary, data):
    words = st.sampled_from(" ".join(demo.pairs[index][index % 2] for index in range(99)).split())
    text = " ".join(data.draw(st.lists(words | st.text("abelmnorz", min_size=1), min_size=1, max_size=6)))
    assert len(trimmed_vocabulary) < len(trimmed_vocabulary.sentencepiece) / 5
    assert trimmed_vocabulary.decode(trimmed_vocabulary.encode([text])) == [text]


def test_trimming_has_a_floor_and_can_be_disabled(demo, tmp_path):
    def get_vocabulary_size(name, **options):
        vocab = VocabSettings(model=demo.data / SENTENCEPIECE_FILENAME, **options)
        return len(Tokenizer(run_preprocessing(tmp_path / name, demo.pairs[:2], vocab)).target)

    assert get_vocabulary_size("floor", floor=100) == 104
    assert get_vocabulary_size("untrimmed", trim=False) >= len(Tokenizer(demo.data).target.sentencepiece)


def test_the_corpus_is_encoded_with_user_dictionaries(demo, tmp_path):
    symbols = Tokenizer(demo.data).source.symbols
    paths = [tmp_path / "source.txt", tmp_path / "target.txt"]
    write_dictionary(paths[0], symbols[:4] + [symbol for symbol in symbols[4:] if len(symbol) in (1, 4)])
    write_dictionary(paths[1], symbols[:4] + symbols[:3:-1])
    vocab = VocabSettings(model=demo.data / SENTENCEPIECE_FILENAME, dictionaries=paths)
    data = run_preprocessing(tmp_path, demo.pairs[:60], vocab, unclean_indices=[0, 7, 24], partition_size=25)
    assert [Tokenizer(data).source.symbols, Tokenizer(data).target.symbols] == [*map(read_dictionary, paths)]
    indices = sorted(set(range(60)) - {0, 7, 24})
    assert decode_pairs(data, indices) == [demo.pairs[index] for index in indices]


def test_byte_fallback_and_literal_special_symbols_round_trip_after_trimming(tmp_path):
    options = {"byte_fallback": True, "user_defined_symbols": ["<pad>"]}
    vocab = VocabSettings(model=write_sentencepiece_model(tmp_path / "user.model", ["a b <p d>"], **options))
    source = Tokenizer(run_preprocessing(tmp_path, [("a <pad> b", "<b>")] * 9, vocab)).source
    assert source.decode(source.encode(["a <pad> ☃ b"])) == ["a <pad> ☃ b"]


def test_a_dictionary_may_have_a_bom_and_crlf_but_no_malformed_line(tmp_path):
    (path := tmp_path / "dict.txt").write_bytes("\ufeff▁a 5\r\n</s> 1 #fairseq:overwrite\r\n\r\n".encode())
    assert read_dictionary(path)[4:] == ["▁a", "</s>"]
    path.write_text("<unk>\t0\n")
    with pytest.raises(UserError, match="line 1"):
        read_dictionary(path)


def test_a_corpus_of_only_overlong_lines_is_an_error(tmp_path):
    with pytest.raises(UserError, match="SentencePiece training failed"):
        run_preprocessing(tmp_path, [("a" * 70_000, "b " * 5000)], VocabSettings())


def test_characters_may_exceed_the_vocabulary_size_only_if_they_are_rare(tmp_path):
    rare_pairs, vocab = [(chr(0x4E00 + index), "a b") for index in range(100)], VocabSettings(size=64)
    data = run_preprocessing(tmp_path / "rare", rare_pairs + [("common text", "texte courant")] * 900, vocab)
    assert UNK not in Tokenizer(data).source.encode(["common text"])[0]
    with pytest.raises(UserError, match=r"vocab.size=64 is too small"):
        run_preprocessing(tmp_path / "frequent", rare_pairs, vocab)


@pytest.mark.parametrize("rule", [None, "nmt_nfkc"])
def test_an_entry_with_a_zwnj_matches_and_an_unencodable_one_is_reported(tmp_path, caplog, rule):
    entry = f"گل{ZWNJ}کلم"
    pairs, model = [("a cauliflower", f"یک {entry}")] * 20, None
    if rule:  # the normalization of published models, which replaces a ZWNJ with a space
        sentences = [side for pair in pairs for side in pair]
        model = write_sentencepiece_model(tmp_path / "user.model", sentences, normalization_rule_name=rule)
    data = run_preprocessing(tmp_path, pairs, VocabSettings(model=model))
    detectors = DetectorPair(
        Detector("eng_Latn", ["Cauliflower", "turnip"]), Detector("pes_Arab", [entry, "شلغم"])
    )
    assert detectors.target.count(decode_pairs(data, [0])[0][1]) == 1
    out = run_stage(tmp_path / "entries", list_unencodable_entries, data=data, detectors=detectors)
    assert read_json(out / "spelling.json") == {"src": ["turnip"], "tgt": ["شلغم"]}
    assert UnencodableEntries.read(out) == (["turnip"], ["شلغم"])
    assert UnencodableEntries.read(data) == ([], [])
    assert "cannot encode 1 of the 2 entries for pes_Arab" in caplog.text
