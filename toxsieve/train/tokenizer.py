"""Conversion between text and token IDs, with one SentencePiece model and a fairseq dictionary per side.

A piece ID indexes the SentencePiece model. A token ID indexes a dictionary, and so the embedding matrix.
"""

import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from sentencepiece import SentencePieceProcessor

from toxsieve.core.filesystem import write_lines
from toxsieve.core.job_context import get_cpu_count
from toxsieve.errors import UserError

SPECIAL_SYMBOLS = ("<s>", "<pad>", "</s>", "<unk>")
BOS, PAD, EOS, UNK = range(4)
SIDES = ("src", "tgt")
SENTENCEPIECE_FILENAME = "sentencepiece.model"
PADDING_SYMBOL_PREFIX = "madeupword"
"""fairseq's prefix for the unused symbols that round up the size of a dictionary."""
_ZERO_WIDTH = "\u200b\u200c\u200d\u200e\u200f\ufeff"


def normalize_text(text: str) -> str:
    """Apply NFC and collapse whitespace to single spaces, so that no piece contains a line break."""
    return " ".join(unicodedata.normalize("NFC", text).split())


class SentencePieceModel:
    """A SentencePiece model that normalizes its input. Loading an invalid file raises `UserError`."""

    def __init__(self, path: Path) -> None:
        try:
            self.processor = SentencePieceProcessor()
            self.processor.LoadFromSerializedProto(path.read_bytes())
        except (RuntimeError, OSError, ValueError):
            raise UserError(f"{path} cannot be read as a SentencePiece model.") from None
        # Most published models replace a zero-width non-joiner with a space, which would split a word list
        # entry. The matcher ignores zero-width characters, so the entry still matches once they are removed.
        self._removed = [char for char in _ZERO_WIDTH if char not in self.processor.normalize(f"a{char}b")]

    def __len__(self) -> int:
        return self.processor.get_piece_size()

    def encode(self, texts: Iterable[str]) -> list[list[int]]:
        """Return the piece IDs of each text."""
        texts = [text if text.isascii() and text.isprintable() else self._normalize(text) for text in texts]
        return self.processor.encode(texts, num_threads=get_cpu_count()) if texts else []

    def _normalize(self, text: str) -> str:
        for character in self._removed:
            text = text.replace(character, "")
        return normalize_text(text)

    def decode_pieces(self, sentences: Sequence[list[str]]) -> list[str]:
        """Return the detokenized text of each list of pieces."""
        return [" ".join(self.processor.decode_pieces(pieces).split()) for pieces in sentences]


class Vocabulary:
    """The source or target vocabulary of a model. `symbols[i]` is the piece with token ID `i`."""

    def __init__(self, sentencepiece: SentencePieceModel, symbols: Sequence[str]) -> None:
        self.sentencepiece, self.symbols = sentencepiece, symbols
        self.symbol_ids = {symbol: token_id for token_id, symbol in enumerate(symbols)}
        self._token_ids_by_piece: dict[int, list[int]] = {}

    def __len__(self) -> int:
        return len(self.symbols)

    def encode(self, texts: Iterable[str]) -> list[list[int]]:
        """Return the token IDs of each text, without EOS."""
        sentences, cache = self.sentencepiece.encode(texts), self._token_ids_by_piece
        for piece_id in set().union(*sentences) - cache.keys():
            cache[piece_id] = self.convert_piece_id(piece_id)
        return [[token_id for piece_id in ids for token_id in cache[piece_id]] for ids in sentences]

    def decode(self, sentences: Iterable[Iterable[int]]) -> list[str]:
        """Return the text of each sequence of token IDs, skipping BOS, PAD, EOS and padding symbols."""
        pieces = [[self.symbols[i] for i in ids if i not in self._skipped_ids] for ids in sentences]
        return self.sentencepiece.decode_pieces(pieces)

    @cached_property
    def _skipped_ids(self) -> set[int]:
        padding_ids = (i for i, symbol in enumerate(self.symbols) if symbol.startswith(PADDING_SYMBOL_PREFIX))
        return {BOS, PAD, EOS, *padding_ids}

    def convert_piece_id(self, piece_id: int) -> list[int]:
        """Return the token IDs of a piece. One that the dictionary lacks is split by greedy longest match."""
        processor = self.sentencepiece.processor
        text, token_ids = processor.id_to_piece(piece_id), []
        if processor.is_unknown(piece_id) or processor.is_byte(piece_id):
            return [self.symbol_ids.get(text, UNK)]
        while text:
            # IDs up to UNK are excluded, so that literal text such as "<pad>" is not a special symbol.
            end = next((n for n in range(len(text), 1, -1) if self.symbol_ids.get(text[:n], UNK) > UNK), 1)
            token_ids.append(self.symbol_ids.get(text[:end], UNK))
            text = text[end:]
        return token_ids


class Tokenizer:
    """The `source` and `target` vocabularies of a model directory, or of the output of `pack_corpus`."""

    def __init__(self, directory: Path) -> None:
        sentencepiece_path, *dictionary_paths = get_vocabulary_paths(directory)
        model = SentencePieceModel(sentencepiece_path)
        self.source, self.target = (Vocabulary(model, read_dictionary(path)) for path in dictionary_paths)


def get_dictionary_path(directory: Path, side: str) -> Path:
    return directory / f"dict.{side}.txt"


def get_vocabulary_paths(directory: Path) -> list[Path]:
    """Return the paths of the SentencePiece model, the source dictionary and the target dictionary."""
    return [directory / SENTENCEPIECE_FILENAME, *(get_dictionary_path(directory, side) for side in SIDES)]


def read_dictionary(path: Path) -> list[str]:
    """Return the symbols of a fairseq dictionary by token ID, starting with the special symbols.

    Raises:
        UserError: The file is unreadable, or a line is malformed.
    """
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise UserError(f"{path} cannot be read as a fairseq dictionary: {error}") from None
    symbols = list(SPECIAL_SYMBOLS)
    for line_number, line in enumerate(text.split("\n"), 1):
        symbol, _, count = line.rstrip().removesuffix(" #fairseq:overwrite").rpartition(" ")
        if symbol and count.isdigit():
            symbols.append(symbol)
        elif line.strip():
            raise UserError(f"{path}, line {line_number}: expected 'SYMBOL COUNT' (a fairseq dictionary).")
    return symbols


def write_dictionary(path: Path, symbols: Sequence[str]) -> None:
    """Write a fairseq dictionary. `symbols` starts with the special symbols, which the file omits."""
    seen, lines = set(SPECIAL_SYMBOLS), []
    for symbol in symbols[len(SPECIAL_SYMBOLS) :]:
        lines.append(f"{symbol} 1 #fairseq:overwrite" if symbol in seen else f"{symbol} 1")
        seen.add(symbol)
    write_lines(path, lines)
