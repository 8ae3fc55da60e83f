"""The stages from a cleaned corpus to a trained model. Importing them loads neither PyTorch nor fairseq.

Each stage fills `output_directory`. `partitions`, `cleaned` and `selection` are the directories of the
`split`, `clean` and `select` stages. `vocabulary`, `encoded` and `data` are those that `train_sentencepiece`,
`encode_corpus` and `pack_corpus` filled.
"""

import io
import logging
import shutil
from collections import Counter
from collections.abc import Iterator
from itertools import compress
from pathlib import Path
from typing import Annotated, NamedTuple, Self

import numpy as np
from sentencepiece import SentencePieceTrainer

from toxsieve.core.filesystem import read_json, read_utf8_lines, wrap_corruption_errors, write_json
from toxsieve.core.job_context import SINGLE_SHARD, Shard, get_cpu_count, report_progress
from toxsieve.core.records import Stored, from_record, to_record
from toxsieve.corpus.partitions import get_drop_reasons_path, list_partitions, read_partition_lines
from toxsieve.datasets.splits import SelectionMask, get_split_path
from toxsieve.detect.detector import Detector, DetectorPair
from toxsieve.errors import UserError
from toxsieve.train import dataset, tokenizer
from toxsieve.train.added_pairs import get_added_directory
from toxsieve.train.corpus_encoding import CorpusEncoder
from toxsieve.train.dataset import FlatSentences, expand_ids, flatten_sentences, write_packed_corpus
from toxsieve.train.fairseq_install import ensure_fairseq
from toxsieve.train.settings import ModelSettings, TrainSettings, VocabSettings
from toxsieve.train.tokenizer import SENTENCEPIECE_FILENAME, SIDES, SentencePieceModel, Tokenizer, Vocabulary

logger = logging.getLogger(__name__)

_UNENCODABLE_FILENAME = "spelling.json"


def train_sentencepiece(
    output_directory: Path, *, partitions: Path, cleaned: Path, vocab: VocabSettings
) -> None:
    """Train one SentencePiece model on both sides of the clean pairs, or copy `vocab.model`.

    Raises:
        UserError: `vocab.model` is invalid, no pair is clean, or SentencePiece fails.
    """
    if vocab.model is not None:
        SentencePieceModel(vocab.model)  # validates the file
        shutil.copyfile(vocab.model, output_directory / SENTENCEPIECE_FILENAME)
        return
    sentences = _sample_sentences(partitions, cleaned, vocab.sample)
    model_buffer = io.BytesIO()
    try:
        SentencePieceTrainer.train(
            sentence_iterator=iter(sentences),
            model_writer=model_buffer,
            model_type=vocab.method,
            vocab_size=vocab.size,
            hard_vocab_limit=False,
            character_coverage=_compute_character_coverage(sentences, vocab.size),
            # NFKC would rewrite Chinese punctuation and Thai vowels, which the references keep.
            normalization_rule_name="identity",
            num_threads=get_cpu_count(),
            minloglevel=2,
        )
    except (RuntimeError, ValueError) as error:
        if "required_chars" in str(error):
            raise UserError(f"vocab.size={vocab.size} is too small for the corpus's character set.") from None
        raise UserError(f"SentencePiece training failed on this corpus: {error}") from None
    (output_directory / SENTENCEPIECE_FILENAME).write_bytes(model_buffer.getvalue())


def _read_clean_mask(cleaned: Path, partition: str) -> np.ndarray:
    return np.load(get_drop_reasons_path(cleaned, partition)) == 0


def _sample_sentences(partitions: Path, cleaned: Path, max_pairs: int) -> list[str]:
    """Return both sides of about `max_pairs` clean pairs, sampled proportionally from each partition."""
    names = list_partitions(partitions)
    clean_count = sum(int(_read_clean_mask(cleaned, name).sum()) for name in names)
    if not clean_count:
        raise UserError("Cleaning left no pair to train the SentencePiece model on.")
    rng = np.random.default_rng(0)
    sentences: list[str] = []
    for name in names:
        clean_indices = np.flatnonzero(_read_clean_mask(cleaned, name))
        indices = rng.permutation(clean_indices)[: -(-len(clean_indices) * max_pairs // clean_count)]
        for side in SIDES:
            lines = read_partition_lines(partitions, name, side)
            sentences += map(tokenizer.normalize_text, lines.get_strings(indices))
    return sentences


def _compute_character_coverage(sentences: list[str], vocabulary_size: int) -> float:
    """Return the coverage at which single characters take at most three quarters of the vocabulary."""
    character_counts: Counter[str] = Counter()
    for sentence in sentences:
        character_counts.update(sentence)
    covered_count = sum(count for _, count in character_counts.most_common(vocabulary_size * 3 // 4))
    return max(0.98, covered_count / max(1, character_counts.total()))  # SentencePiece's minimum


def _get_encoded_path(directory: Path, partition: str, side: str) -> Path:
    return directory / f"{partition}.{side}.npz"


def encode_corpus(
    output_directory: Path, *, partitions: Path, cleaned: Path, vocabulary: Path, shard: Shard = SINGLE_SHARD
) -> None:
    """Encode the partitions of `shard` as piece IDs, once for all arms. An unclean pair gets length 0."""
    sentencepiece = SentencePieceModel(vocabulary / SENTENCEPIECE_FILENAME)
    names, dtype = shard.select_items(list_partitions(partitions)), dataset.get_id_dtype(len(sentencepiece))
    encoder = CorpusEncoder(sentencepiece)
    for done_count, name in enumerate(names, 1):
        is_clean = _read_clean_mask(cleaned, name)
        for side in SIDES:
            lines = read_partition_lines(partitions, name, side).select(is_clean)
            lengths = np.zeros(len(is_clean), np.int32)
            ids, lengths[is_clean] = encoder.encode_lines(lines)
            np.savez(_get_encoded_path(output_directory, name, side), ids=ids.astype(dtype), lengths=lengths)
        report_progress(done_count, len(names))


def pack_corpus(
    output_directory: Path, *, partitions: Path, encoded: Path, vocabulary: Path, vocab: VocabSettings
) -> None:
    """Write the vocabulary files, and the packed training and validation corpora that all arms share."""
    shutil.copyfile(vocabulary / SENTENCEPIECE_FILENAME, output_directory / SENTENCEPIECE_FILENAME)
    sentencepiece = SentencePieceModel(output_directory / SENTENCEPIECE_FILENAME)
    piece_counts = _count_pieces(partitions, encoded, len(sentencepiece))
    dictionaries = list(map(tokenizer.read_dictionary, vocab.dictionaries))
    dictionaries = dictionaries or [select_symbols(sentencepiece, piece_counts, vocab)]
    train_sides, validation_sides = [], []
    for side, symbols in zip(SIDES, (dictionaries[0], dictionaries[-1]), strict=True):
        tokenizer.write_dictionary(tokenizer.get_dictionary_path(output_directory, side), symbols)
        side_vocabulary = Vocabulary(sentencepiece, symbols)
        chunks = _read_encoded_chunks(partitions, encoded, side)
        train_sides.append(_convert_piece_ids(chunks, side_vocabulary, piece_counts))
        validation_lines = read_utf8_lines(get_split_path(partitions, "valid", side))
        validation_sides.append([flatten_sentences(side_vocabulary.encode(validation_lines))])
    vocabulary_size = max(map(len, dictionaries))
    write_packed_corpus(output_directory / dataset.TRAIN_SPLIT, vocabulary_size, *train_sides)
    write_packed_corpus(output_directory / dataset.VALIDATION_SPLIT, vocabulary_size, *validation_sides)


def pack_added_pairs(directory: Path, *, partitions: Path, encoded: Path, data: Path) -> None:
    """Create `directory` as a packed corpus of the `encoded` pairs, with the dictionaries of `data`."""
    sides = Tokenizer(data)
    piece_counts = _count_pieces(partitions, encoded, len(sides.source.sentencepiece))
    sources, targets = (
        _convert_piece_ids(_read_encoded_chunks(partitions, encoded, side), vocabulary, piece_counts)
        for side, vocabulary in zip(SIDES, (sides.source, sides.target), strict=True)
    )
    write_packed_corpus(directory, max(len(sides.source), len(sides.target)), sources, targets)


def _read_encoded_chunks(partitions: Path, encoded: Path, side: str) -> Iterator[FlatSentences]:
    for name in list_partitions(partitions):
        with np.load(_get_encoded_path(encoded, name, side)) as arrays:
            yield arrays["ids"], arrays["lengths"]


def _count_pieces(partitions: Path, encoded: Path, piece_count: int) -> np.ndarray:
    """Return the number of occurrences of each piece ID, on both sides."""
    counts = np.zeros(piece_count, np.int64)
    for side in SIDES:
        for ids, _ in _read_encoded_chunks(partitions, encoded, side):
            counts += np.bincount(ids, minlength=piece_count)
    return counts


def select_symbols(model: SentencePieceModel, piece_counts: np.ndarray, vocab: VocabSettings) -> list[str]:
    """Return the symbols of the dictionary, without the unused pieces if `vocab.trim` is set.

    Single characters and bytes are always kept, so that a trimmed piece can be encoded as smaller ones.
    """
    processor = model.processor
    pieces = processor.id_to_piece(list(range(len(model))))
    is_valid = np.array([p not in tokenizer.SPECIAL_SYMBOLS and p.split() == [p] for p in pieces])
    is_valid[processor.unk_id()] = False
    is_kept = is_valid.copy()
    if vocab.trim:
        is_byte = [piece.startswith("<0x") and processor.is_byte(i) for i, piece in enumerate(pieces)]
        is_kept &= (piece_counts > 0) | np.array(is_byte) | np.array([len(piece) == 1 for piece in pieces])
        # SentencePiece orders its pieces by decreasing score.
        is_kept[np.flatnonzero(is_valid & ~is_kept)[: max(0, vocab.floor - int(is_kept.sum()))]] = True
    symbols = [*tokenizer.SPECIAL_SYMBOLS, *compress(pieces, is_kept)]
    # Tensor cores require a multiple of 8.
    return symbols + [f"{tokenizer.PADDING_SYMBOL_PREFIX}{i:04d}" for i in range(-len(symbols) % 8)]


def _convert_piece_ids(
    chunks: Iterator[FlatSentences], vocabulary: Vocabulary, piece_counts: np.ndarray
) -> Iterator[FlatSentences]:
    """Map piece IDs to token IDs. A piece that a user's dictionary lacks becomes several tokens."""
    token_ids = [vocabulary.convert_piece_id(i) if count else [] for i, count in enumerate(piece_counts)]
    expansions = flatten_sentences(token_ids)
    return (expand_ids(chunk, expansions) for chunk in chunks)


class UnencodableEntries(NamedTuple):
    """The word list entries that a vocabulary cannot encode. No model with it can read or generate them."""

    source: Annotated[list[str], Stored("src")]
    target: Annotated[list[str], Stored("tgt")]

    @classmethod
    def read(cls, directory: Path) -> Self:
        """Return the result of `list_unencodable_entries` in `directory`, or empty lists if it has none."""
        with wrap_corruption_errors(directory / _UNENCODABLE_FILENAME) as path:
            return from_record(cls, read_json(path)) if path.exists() else cls([], [])

    def write(self, directory: Path) -> None:
        write_json(directory / _UNENCODABLE_FILENAME, to_record(self))


def list_unencodable_entries(output_directory: Path, *, data: Path, detectors: DetectorPair) -> None:
    """Write the `UnencodableEntries` of the vocabulary in `data`, which may also be a model directory."""
    sides = Tokenizer(data)
    UnencodableEntries(*map(find_unencodable_entries, (sides.source, sides.target), detectors)).write(
        output_directory
    )


def find_unencodable_entries(vocabulary: Vocabulary, detector: Detector) -> list[str]:
    """Return, and log the number of, the entries that do not match after encoding and decoding.

    Each entry is tried as written and normalized.
    """
    normalized = [detector.fold(entry) for entry in detector.entries]
    decoded = vocabulary.decode(vocabulary.encode([*detector.entries, *normalized]))
    matched = {detector.fold(entry) for entries in detector.find_many(decoded).values() for entry in entries}
    if entries := [entry for entry in detector.entries if detector.fold(entry) not in matched]:
        fraction = f"{len(entries):,} of the {len(detector.entries):,}"
        logger.warning("The vocabulary cannot encode %s entries for %s.", fraction, detector.lang)
    return entries


def train_model(
    output_directory: Path,
    *,
    data: Path,
    selection: Path,
    model: ModelSettings,
    train: TrainSettings,
    seed: int,
    work: Path,
) -> None:
    """Train a model on the pairs of `selection`. Every rank calls this, and rank 0 fills `output_directory`.

    `work` persists across attempts and holds the last checkpoint, from which training resumes.

    Raises:
        UserError: No selected pair is short enough, training diverges, or the device is unusable.
    """
    ensure_fairseq(train.archive)
    # Imported lazily, so that planning a sweep needs neither PyTorch nor fairseq.
    from toxsieve.train.hardware import initialize_training_process
    from toxsieve.train.loop import TrainingLoop

    with initialize_training_process():
        loop = TrainingLoop(data, model, train, seed)
        added = get_added_directory(selection)
        loop.run_training(SelectionMask.read(selection), work, added if added.exists() else None)
    if loop.rank == 0:
        loop.export_model(output_directory)
