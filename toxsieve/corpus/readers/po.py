"""The reader of gettext PO catalogs, which Babel parses."""

import io
import re
from collections.abc import Iterator

from babel.messages.catalog import Catalog, Message
from babel.messages.pofile import PoFileError, PoFileParser

from toxsieve.corpus.block_assembly import Record, batch_translations
from toxsieve.corpus.blocks import Chunk, ReaderContext
from toxsieve.errors import UserError
from toxsieve.text.encodings import format_encoding_hint
from toxsieve.text.line_reader import LineReader
from toxsieve.text.streams import BUFFER_SIZE

_CHARSET = re.compile(rb'(?i)Content-Type:[^"]*charset=(?!CHARSET)([\w.:-]+)')
_HEADER_FIELD = re.compile(r"^([\w-]+):[ \t]*(.*)$", re.MULTILINE)
_COMPLETE_LINE = re.compile(r'\s*+(#.*|[^"]*"([^"\\]|\\.)*+"\s*)?', re.DOTALL)


class _MessageList(Catalog):
    """Keeps every message in order. A Catalog merges equal IDs and rejects headers with unusual dates."""

    num_plurals = 8
    """More than any language has, so that a file without Plural-Forms is complete."""

    def __init__(self) -> None:
        super().__init__()
        self.messages: list[Message] = []

    def __setitem__(self, id: object, message: Message) -> None:
        self.messages.append(message)


def read_po(context: ReaderContext, stream: io.BufferedReader, encoding: str) -> Iterator[Chunk]:
    """Read a PO file. An empty `encoding` selects the charset that the header declares."""
    charset, file_name = _CHARSET.search(stream.peek(BUFFER_SIZE)), context.file_name
    try:
        reader = LineReader(stream, file_name, encoding or (charset[1].decode() if charset else "utf-8"))
    except LookupError:
        raise UserError(f"{file_name} has an unknown charset: {format_encoding_hint(file_name)}") from None
    catalog = _MessageList()
    try:
        PoFileParser(catalog, ignore_obsolete=True, abort_invalid=True).parse(_iterate_lines(context, reader))
    except UserError:
        raise
    except (PoFileError, ValueError, TypeError) as error:
        location = f", line {error.lineno + 1}" if isinstance(error, PoFileError) else ""
        cause = re.sub(r" on \d+$", "", str(error))  # Babel appends a line number that counts from 0
        raise UserError(f"{file_name}{location}: not a valid PO file ({cause}).") from None
    return batch_translations(context, _iterate_records(catalog.messages))


def _iterate_lines(context: ReaderContext, reader: LineReader) -> Iterator[str]:
    for line_chunk, line_numbers in reader:
        lines = line_chunk().strip_cr_and_bom()
        if not context.drops_bad_bytes:
            lines.validate_utf8(context.file_name, line_numbers, replace_invalid=False)
        for line_number, text in zip(line_numbers, lines.to_strings(errors="surrogateescape"), strict=True):
            # Babel would take the last character of an unterminated string for its quotation mark.
            if not _COMPLETE_LINE.fullmatch(text):
                raise UserError(
                    f"{context.file_name}, line {line_number}: not a valid PO file. "
                    "Expected a comment or a string in quotation marks."
                )
            yield text


def _iterate_records(messages: list[Message]) -> Iterator[Record]:
    """Yield a record for each translated plural form. A fuzzy translation is blank, as gettext ignores it."""
    languages = ("", "")
    for message in messages:
        if not message.id and message.context is None:
            header = {name.lower(): value for name, value in _HEADER_FIELD.findall(str(message.string))}
            languages = (header.get("x-source-language", ""), header.get("language", ""))
            continue
        sources, targets = (
            [value] if isinstance(value, str) else list(value or [""])
            for value in (message.id, message.string)
        )
        pairs = [(sources[-1 if index else 0], text) for index, text in enumerate(targets) if text]
        for src, tgt in pairs if pairs and not message.fuzzy else [(sources[0], "")]:
            yield Record(message.lineno or 0, (src, tgt, *languages))
