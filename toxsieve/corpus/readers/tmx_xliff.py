"""The streaming readers of TMX and XLIFF, and their shared XML parser. Entities are never expanded."""

import io
import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple
from xml.parsers import expat

from toxsieve.corpus.block_assembly import Record, batch_records, batch_translations
from toxsieve.corpus.blocks import Chunk, ReaderContext
from toxsieve.corpus.columns import Role, build_column_error
from toxsieve.errors import UserError
from toxsieve.text.encodings import build_decoding_error, format_encoding_hint
from toxsieve.text.file_formats import get_xml_encoding
from toxsieve.text.languages import matches_language, normalize_label, rank_tag
from toxsieve.text.lines import MAX_LINE_BYTES, build_line_length_error
from toxsieve.text.streams import BUFFER_SIZE, UNDECODABLE_MARKER, iterate_decoded_text

_PARSER_MARKER = "\ufdd0"
"""A noncharacter that replaces `UNDECODABLE_MARKER` inside expat, which rejects surrogates."""
_FORBIDDEN_CHARACTER = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]"
    r"|&#(?:x0*(?i:[0-8bcef]|1[0-9a-f]|fff[ef]|d[89a-f][0-9a-f]{2})|0*(?:[0-8]|1[124-9]|2[0-9]|3[01]));"
)
"""A character that XML 1.0 forbids, literally or as a character reference."""
_INCOMPLETE_REFERENCE = re.compile(r"&#?\w*\Z")
_STANDALONE_ELEMENTS = ("ph", "x")
_CODE_ELEMENTS = (*_STANDALONE_ELEMENTS, "bpt", "ept", "it", "ut", "bx", "ex", "sc", "ec")
_TYPE_ATTRIBUTES = ("type", "ctype", "subType")
_BREAK_TYPE = re.compile(r"(^|[-:_])(lb|pb|cb|br|p|li|tab|nbsp|(line|page)?_?break|newline)$", re.IGNORECASE)
_BREAK_CODE = re.compile(
    r"</?(\w+:)?(br|p|li|div|td|tr|tab|h[1-6])\b|\\(line|par|tab|[nrt])\b|&nbsp;|^\s+$", re.IGNORECASE
)
_FORMATTING_CODE = re.compile(
    r"</?(a|b|i|u|em|strong|span|font|sub|sup|cf|wbr)\b|^\{\\|^\}$|shy|soft_?hyphen|\xad", re.IGNORECASE
)
_XLIFF_UNIT_ELEMENTS = ("trans-unit", "segment")
_XLIFF_TEXT_ELEMENTS = ("source", "seg-source", "target")
_UNTRANSLATED_STATES = ("new", "needs-translation", "initial")
_Spans = list[tuple[str | None, "_SegmentBuilder"]]
"""An XLIFF text element: each `<mrk mtype="seg">` with its `mid`, and the text between with None."""


def read_tmx(context: ReaderContext, stream: io.BufferedReader, encoding: str) -> Iterator[Chunk]:
    context.trace.identifies_languages = context.trace.needs_full_scan = True
    reader = _TmxReader(context)
    return batch_records(context, [Role.SRC, Role.TGT, Role.ORIGIN], reader.read_records(stream, encoding))


def read_xliff(context: ReaderContext, stream: io.BufferedReader, encoding: str) -> Iterator[Chunk]:
    return batch_translations(context, _XliffReader(context).read_records(stream, encoding))


class _SegmentBuilder:
    """Collects a segment's text without its inline codes, which contain the document's markup.

    A code that separates two words becomes a space, so that word lists still match both.
    """

    def __init__(self) -> None:
        self.size = 0
        self.has_inserted_space = False
        self._fragments: list[str] = []
        self._follows_break = self._follows_placeholder = False

    def add_text(self, text: str) -> None:
        if self._fragments and (self._follows_break or self._follows_placeholder):
            neighbors = (self._fragments[-1][-1], text[0])
            is_between_words = all(map(_is_spaced_word_character, neighbors))
            if is_between_words or (self._follows_break and not any(map(str.isspace, neighbors))):
                self._fragments.append(" ")
                self.has_inserted_space = True
        self._follows_break = self._follows_placeholder = False
        self._fragments.append(text)
        self.size += len(text)

    def add_code(self, element: str, attributes: dict[str, str], content: str) -> None:
        code = content or attributes.get("equiv-text") or attributes.get("equiv", "")
        code_type = "-".join(attributes[name] for name in _TYPE_ATTRIBUTES if name in attributes)
        if _BREAK_TYPE.search(code_type) or _BREAK_CODE.search(code):
            self._follows_break = True
        elif element in _STANDALONE_ELEMENTS and not any(map(_FORMATTING_CODE.search, (code, code_type))):
            self._follows_placeholder = True

    def get_text(self) -> str:
        return "".join(self._fragments)


def _is_spaced_word_character(character: str) -> bool:
    """Return whether `character` is a letter, mark or digit of a script other than the East Asian ones."""
    return unicodedata.category(character)[0] in "LMN" and unicodedata.east_asian_width(character) != "W"


class _XmlReader(ABC):
    """Subclasses handle the structure: they set `segment` to collect text, and append to `records`."""

    def __init__(self, context: ReaderContext) -> None:
        self.context = context
        self.records: list[Record] = []
        self.segment: _SegmentBuilder | None = None
        self.unit_line_number = 0
        self._code_depth = 0
        self._code: tuple[str, dict[str, str], list[str]] = ("", {}, [])
        """The element name, attributes and content of the inline code that is being parsed."""
        self.parser = expat.ParserCreate("utf-8")
        self.parser.buffer_text = True
        self.parser.StartElementHandler = self._on_start
        self.parser.EndElementHandler = self._on_end
        self.parser.CharacterDataHandler = self._on_text
        self.parser.EntityDeclHandler = self.parser.SkippedEntityHandler = self._reject_entity

    @abstractmethod
    def start_element(self, name: str, attributes: dict[str, str]) -> None: ...

    @abstractmethod
    def end_element(self, name: str) -> None: ...

    def handle_other_text(self, text: str) -> None:  # noqa: B027
        """Handle character data outside a segment."""

    def is_code(self, name: str, attributes: dict[str, str]) -> bool:
        """Return whether the content of an element inside a segment is excluded from its text."""
        return name in _CODE_ELEMENTS

    def read_records(self, stream: io.BufferedReader, encoding: str) -> Iterator[Record]:
        """Parse `stream`. An empty `encoding` selects the one that the document declares."""
        file_name, byte_count = self.context.file_name, 0
        for text in chain(self._decode_stream(stream, encoding), [""]):
            data = text.replace(UNDECODABLE_MARKER, _PARSER_MARKER).encode()
            try:
                self.parser.Parse(data, not data)
            except expat.ExpatError as error:
                cause = expat.ErrorString(error.code)
                if "\0" in text[:100] or (UNDECODABLE_MARKER in text and "token" in cause):
                    raise build_decoding_error(file_name, error.lineno) from None
                message = f"{file_name}, line {error.lineno}: truncated, or not valid XML ({cause})."
                if _FORBIDDEN_CHARACTER.search(text):
                    message += " To drop pairs with control characters, add bad_bytes=drop."
                raise UserError(message) from None
            yield from self.records
            self.records = []
            byte_count += len(data)
            # expat buffers a tag or comment until it ends, and may defer parsing until the buffer doubles.
            if data and byte_count - self.parser.CurrentByteIndex > 4 * MAX_LINE_BYTES:
                raise build_line_length_error(file_name, self.parser.CurrentLineNumber)

    def _decode_stream(self, stream: io.BufferedReader, encoding: str) -> Iterator[str]:
        """Yield non-empty text. With `bad_bytes=drop`, forbidden characters are marked as undecodable."""
        file_name, remainder = self.context.file_name, ""
        encoding = encoding or get_xml_encoding(stream.peek(BUFFER_SIZE))
        text_chunks = iterate_decoded_text(stream, file_name, encoding)
        try:
            first_chunk = next(text_chunks, "").removeprefix("\ufeff")
        except LookupError:
            hint = format_encoding_hint(file_name)
            raise UserError(f"{file_name} declares an unknown encoding, so {hint}") from None
        for text in chain([first_chunk], text_chunks):
            if self.context.drops_bad_bytes:
                text = remainder + text
                match = _INCOMPLETE_REFERENCE.search(text, len(text) - 16)
                text, remainder = (text[: match.start()], match[0]) if match else (text, "")
                text = _FORBIDDEN_CHARACTER.sub(UNDECODABLE_MARKER, text)
            if text:
                yield text

    def _on_start(self, name: str, attributes: dict[str, str]) -> None:
        name = name.rpartition(":")[2]
        if self._code_depth:
            self._code_depth += 1
        elif self.segment is not None and self.is_code(name, attributes):
            self._code_depth, self._code = 1, (name, attributes, [])
        else:
            self.start_element(name, attributes)

    def _on_end(self, name: str) -> None:
        if not self._code_depth:
            self.end_element(name.rpartition(":")[2])
            return
        self._code_depth -= 1
        if not self._code_depth and self.segment is not None:
            element, attributes, content = self._code
            self.segment.add_code(element, attributes, "".join(content))

    def _on_text(self, text: str) -> None:
        if self.segment is None:
            self.handle_other_text(text)
        elif self._code_depth:
            self._code[2].append(text)
        else:
            self.segment.add_text(text.replace(_PARSER_MARKER, UNDECODABLE_MARKER))
            if self.segment.size > MAX_LINE_BYTES:
                raise build_line_length_error(self.context.file_name, self.unit_line_number)

    def _reject_entity(self, name: str, *_: object) -> None:
        location = f"{self.context.file_name}, line {self.parser.CurrentLineNumber}"
        raise UserError(f"{location}: the XML entity {name} is not expanded. Replace it by its text.")


class _TagMatch(NamedTuple):
    ranks: tuple[int, ...]
    """The rank of a language tag for each side, or 0 where it does not denote that side."""
    matches_in_revision_1: tuple[bool, ...]


class _TmxReader(_XmlReader):
    def __init__(self, context: ReaderContext) -> None:
        super().__init__(context)
        self.tag_matches: dict[str, _TagMatch] = {}
        self.has_pair = self.has_segment = self.is_in_origin_property = False
        self.current_match: _TagMatch | None = None
        self.variants: list[tuple[_TagMatch, _SegmentBuilder]] = []
        self.origin = self.default_origin = ""

    def read_records(self, stream: io.BufferedReader, encoding: str) -> Iterator[Record]:
        yield from super().read_records(stream, encoding)
        if self.tag_matches and not self.has_segment:
            raise UserError(
                f"{self.context.file_name}: its <tuv> elements lack the <seg> that TMX requires. "
                "Export it again as TMX 1.4."
            )
        if not self.has_pair:
            raise build_column_error(list(self.tag_matches), self.context)

    def start_element(self, name: str, attributes: dict[str, str]) -> None:
        if name == "tuv":
            self.current_match = self._match_tag(attributes.get("xml:lang") or attributes.get("lang", ""))
        elif name == "seg":
            self.has_segment = True
            if self.current_match is not None:
                self.segment = _SegmentBuilder()
                self.variants.append((self.current_match, self.segment))
        elif name == "tu":
            self.unit_line_number, self.variants, self.current_match = self.parser.CurrentLineNumber, [], None
            self.origin = self._get_origin_label(attributes) or self.default_origin
        elif name == "prop":
            self.is_in_origin_property = attributes.get("type") == "origin"
        elif name == "header":
            self.default_origin = self._get_origin_label(attributes)

    def end_element(self, name: str) -> None:
        if name == "seg":
            self.segment = None
        elif name == "tu":
            src, tgt = self._select_text(0), self._select_text(1)
            self.has_pair = self.has_pair or bool(src and tgt)
            self.records.append(Record(self.unit_line_number, (src, tgt, self.origin)))
        elif name == "prop":
            self.is_in_origin_property = False

    def handle_other_text(self, text: str) -> None:
        if self.is_in_origin_property and text.strip() == "mt":
            self.current_match = None  # Wikipedia's dumps have MT output before the published translation

    def _select_text(self, side_index: int) -> str:
        """Return the first of the unit's closest non-empty variants for a side, or ""."""
        selected, selected_rank, selected_in_revision_1 = None, 0, None
        for match, segment in self.variants:
            if segment.size and match.ranks[side_index] > selected_rank:
                selected, selected_rank = segment, match.ranks[side_index]
            if segment.size and match.matches_in_revision_1[side_index]:
                selected_in_revision_1 = selected_in_revision_1 or segment
        if selected is not selected_in_revision_1 or (selected and selected.has_inserted_space):
            self.context.trace.is_revised = True
        return selected.get_text() if selected else ""

    def _get_origin_label(self, attributes: dict[str, str]) -> str:
        tag, requested_tags = attributes.get("srclang", ""), self.context.settings.columns
        sides = zip(("src", "tgt"), map(normalize_label, requested_tags), strict=False)
        return next((side for side, label in sides if label == normalize_label(tag)), tag)

    def _match_tag(self, tag: str) -> _TagMatch | None:
        """Return how `tag` matches the sides, or None if it matches neither."""
        if tag not in self.tag_matches:
            direction, requested_tags = self.context.direction, self.context.settings.columns[:2]
            matches = [normalize_label(tag) == normalize_label(name) for name in requested_tags or direction]
            ranks = list(map(int, matches))
            if not requested_tags:
                ranks = [rank_tag(tag, *side) for side in zip(direction, direction.regions, strict=True)]
                matches = matches if any(matches) else [matches_language(tag, name) for name in direction]
            # A tag that matches both sides equally, as zh matches both scripts, denotes neither.
            self.tag_matches[tag] = _TagMatch(
                tuple(rank if rank > min(ranks) else 0 for rank in ranks),
                tuple(match and not all(matches) for match in matches),
            )
        match = self.tag_matches[tag]
        return match if any(match.ranks) or any(match.matches_in_revision_1) else None


class _XliffReader(_XmlReader):
    def __init__(self, context: ReaderContext) -> None:
        super().__init__(context)
        self.ancestors: list[tuple[str, dict[str, str]]] = [("", {})]
        self.tags = {"source": "", "target": ""}
        self.spans: dict[str, _Spans] = {}
        self.text_attributes: dict[str, dict[str, str]] = {}
        self.text_element = ""

    def is_code(self, name: str, attributes: dict[str, str]) -> bool:
        # Trados keeps the text of a tracked deletion.
        return super().is_code(name, attributes) or attributes.get("mtype") == "x-sdl-deleted"

    def start_element(self, name: str, attributes: dict[str, str]) -> None:
        parent = self.ancestors[-1][0]
        self.ancestors.append((name, attributes))
        if self.segment is not None:
            if attributes.get("mtype") == "seg":
                self._start_span(attributes.get("mid", ""))
            elif name == "cp":
                self.segment.add_text(_decode_code_point(attributes.get("hex", "")))
        elif name in _XLIFF_TEXT_ELEMENTS and parent in _XLIFF_UNIT_ELEMENTS:
            # The parent excludes the suggestions in alt-trans and match.
            self.text_element, self.text_attributes[name] = name, attributes
            self._start_span(None)
        elif name in _XLIFF_UNIT_ELEMENTS:
            self.unit_line_number, self.spans, self.text_attributes = self.parser.CurrentLineNumber, {}, {}
        elif name == "xliff":
            self.tags = {"source": attributes.get("srcLang", ""), "target": attributes.get("trgLang", "")}
        elif name == "file" and "source-language" in attributes:
            self.tags = {side: attributes.get(f"{side}-language", "") for side in self.tags}

    def end_element(self, name: str) -> None:
        _, attributes = self.ancestors.pop()
        if self.segment is None:
            if name in _XLIFF_UNIT_ELEMENTS:
                self._add_unit(attributes)
        elif name == self.text_element:
            self.segment = None
        elif attributes.get("mtype") == "seg":
            self._start_span(None)

    def _start_span(self, segment_id: str | None) -> None:
        self.segment = _SegmentBuilder()
        self.spans.setdefault(self.text_element, []).append((segment_id, self.segment))

    def _add_unit(self, attributes: dict[str, str]) -> None:
        source, segmented_source, target = (self.spans.get(name, []) for name in _XLIFF_TEXT_ELEMENTS)
        sources, targets = _get_segments(segmented_source), _get_segments(target)
        if not (sources and targets):
            sources, targets = {"": _join_spans(source)}, {"": _join_spans(target)}
        languages = [
            self.text_attributes.get(side, {}).get("xml:lang", tag) for side, tag in self.tags.items()
        ]
        state = self.text_attributes.get("target", {}).get("state") or attributes.get("state")
        for segment_id in sources | targets:
            src, tgt = sources.get(segment_id, ""), targets.get(segment_id, "")
            tgt = "" if state in _UNTRANSLATED_STATES and src == tgt else tgt  # an untranslated copy
            self.records.append(Record(self.unit_line_number, (src, tgt, *languages)))


def _get_segments(spans: _Spans) -> dict[str, str]:
    return {segment_id: builder.get_text() for segment_id, builder in spans if segment_id is not None}


def _join_spans(spans: _Spans) -> str:
    return "".join(builder.get_text() for _, builder in spans)


def _decode_code_point(hex_digits: str) -> str:
    try:
        return chr(int(hex_digits, 16))
    except (ValueError, OverflowError):
        return UNDECODABLE_MARKER
