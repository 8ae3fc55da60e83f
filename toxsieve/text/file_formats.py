"""The registry of file formats, and format detection by magic bytes, text signature and suffix."""

import re
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from toxsieve.core.filesystem import COMPRESSION_SUFFIXES, get_format_suffix
from toxsieve.errors import UserError
from toxsieve.text.streams import BUFFER_SIZE, build_corruption_error, open_decompressed

FAST_ALIGN_SEPARATOR = " ||| "
_XML_DECLARATION = re.compile(rb"\s*<\?xml[^>]*encoding\s*=\s*['\"]([\w.:-]+)")
_ENCODING_BY_PREFIX = {
    b"\xef\xbb": "utf-8",
    b"\xff\xfe": "utf-16",
    b"\xfe\xff": "utf-16",
    b"<\0": "utf-16-le",
    b"\0<": "utf-16-be",
}


@dataclass(frozen=True)
class FileFormat:
    name: str | None
    """The value of `format=`, or None for a format that is recognized only to be rejected."""
    description: str
    suffixes: tuple[str, ...] = ()
    magic: bytes = b""
    """A regular expression for the first bytes of a binary format."""
    signature: str = ""
    """A regular expression for the start of a text format, after any BOM and white space."""
    member: str = ""
    """A regular expression for a member name that identifies a zip-based format."""
    hint: str = "Save it as plain text, or as a table such as CSV or XLSX."
    """The advice in the error message for an unsupported format."""

    def __reduce__(self) -> tuple[object, ...]:
        """Unpickle as the registered instance, since formats are compared by identity."""
        return _get_registered_format, (self.description,)


def _get_registered_format(description: str) -> FileFormat:
    return next(item for item in FILE_FORMATS if item.description == description)


def _build_xml_signature(root: str) -> str:
    """Return a signature for an XML prolog followed by a `root` element."""
    return rf"(?:<\?.*?\?>\s*|<!--.*?-->\s*|<!DOCTYPE[^[>]*(?:\[.*?\]\s*)?>\s*)*+<(?:\w+:)?{root}[\s>]"


_EXTRACT_HINT = "Extract it, and name the files inside."
_SAVE_HINT = "Save it as .xlsx or .csv."

TSV = FileFormat("tsv", "a TSV file", ("tsv",))
CSV = FileFormat("csv", "a CSV file", ("csv",))
XLSX = FileFormat("xlsx", "an Excel workbook", ("xlsx", "xlsm"), member=r"xl/workbook\.xml")
JSONL = FileFormat(
    "jsonl", "a JSON Lines file", ("jsonl", "ndjson", "json"), signature=r'\{\s*"[^"\t\n]*"\s*:'
)
JSON_ARRAY = FileFormat("json", "a JSON array", signature=r'\[\s*(?:\{\s*"[^"\t\n]*"\s*:|\[\s*"[^\t]*?"\s*,)')
PARQUET = FileFormat("parquet", "a Parquet file", ("parquet",), magic=rb"PAR1\x15")
ARROW = FileFormat("arrow", "an Arrow file", ("arrow", "arrows", "feather"), magic=rb"ARROW1\0|\xff{4}")
TMX = FileFormat("tmx", "a TMX file", ("tmx",), signature=_build_xml_signature("tmx") + r"|<\?xml.*<tuv\s")
XLIFF = FileFormat(
    "xliff",
    "an XLIFF file",
    ("xlf", "xliff", "sdlxliff", "mqxliff", "mxliff"),
    signature=_build_xml_signature("xliff"),
)
PO = FileFormat("po", "a gettext PO file", ("po", "pot"), signature=r'(?:#[^\r\n]*\s+)*+msg(?:id|ctxt) +"')
WIKIPEDIA = FileFormat(
    "wikipedia",
    "a Wikipedia translation dump",
    signature=r'\[\s*\{(?=.*"sourceLanguage")(?=.*"(?:source|target)"\s*:\s*(?:\{|null\s*,\s*"mt"))',
)
FAST_ALIGN = FileFormat("fast_align", "a fast_align file")
ZIP = FileFormat("zip", "a zip archive", ("zip",), magic=rb"PK\x03\x04|PK\x05\x06")
STOPES = FileFormat("stopes", "a stopes corpus list", ("yaml", "yml"))

FILE_FORMATS = (
    *(TSV, CSV, XLSX, WIKIPEDIA, JSON_ARRAY, JSONL, PARQUET, ARROW, XLIFF, TMX, PO, FAST_ALIGN, ZIP, STOPES),
    FileFormat(None, "a tar archive", magic=rb".{257}ustar(?:  )?\0", hint=_EXTRACT_HINT),
    FileFormat(None, "a 7z archive", magic=rb"7z\xbc\xaf", hint=_EXTRACT_HINT),
    FileFormat(None, "a RAR archive", magic=rb"Rar!\x1a", hint=_EXTRACT_HINT),
    FileFormat(None, "an LZ4 file", magic=rb"\x04\x22\x4d\x18", hint="Decompress it."),
    FileFormat(
        None,
        "an Excel 97-2003 (XLS) or Word 97-2003 file, or a password-protected Office file",
        magic=rb"\xd0\xcf\x11\xe0",
        hint="Save it as .xlsx or .csv, without a password.",
    ),
    FileFormat(None, "a binary Excel workbook (XLSB)", member=r"xl/workbook\.bin", hint=_SAVE_HINT),
    FileFormat(None, "a Word document (DOCX)", member=r"word/document\d*\.xml"),
    FileFormat(None, "a PowerPoint presentation (PPTX)", member=r"ppt/presentation\.xml"),
    FileFormat(None, "an OpenDocument file (ODS or ODT)", member=r"content\.xml", hint=_SAVE_HINT),
    FileFormat(None, "an Apple Numbers or Pages document", member=r"Index/Document\.iwa", hint=_SAVE_HINT),
    FileFormat(None, "an EPUB book", member=r"META-INF/container\.xml"),
    FileFormat(None, "a PyTorch checkpoint", member=r"[^/]+/data\.pkl"),
    FileFormat(None, "an RTF document", magic=rb"\{\\rtf"),
    FileFormat(None, "a PDF document", magic=rb"%PDF-"),
    FileFormat(None, "an SQLite database, such as a Trados memory (SDLTM)", magic=rb"SQLite format 3\0"),
    FileFormat(
        None,
        "a compiled gettext catalog (MO)",
        magic=rb"\xde\x12\x04\x95|\x95\x04\x12\xde",
        hint="Convert it to PO with msgunfmt.",
    ),
    FileFormat(None, "a Python pickle", magic=rb"\x80[\x02-\x05]"),
    FileFormat(None, "a NumPy array", magic=rb"\x93NUMPY"),
    FileFormat(None, "an HDF5 file", magic=rb"\x89HDF"),
    FileFormat(None, "an Avro file", magic=rb"Obj\x01"),
    FileFormat(None, "an ORC file", magic=rb"ORC.{0,200}\0"),
    FileFormat(None, "a fairseq binary index", magic=rb"MMIDIDX\0"),
    FileFormat(None, "a Git LFS pointer", magic=rb"version https://git-lfs", hint="Run git lfs pull."),
    FileFormat(None, "a TBX termbase", signature=_build_xml_signature("(?:martif|tbx)")),
    FileFormat(None, "a Qt Linguist (TS) file", signature=_build_xml_signature("TS")),
    FileFormat(None, "an Android resource file", signature=_build_xml_signature("resources")),
    FileFormat(
        None, "an Excel 2003 XML workbook", signature=_build_xml_signature("Workbook"), hint=_SAVE_HINT
    ),
    FileFormat(None, "an HTML page", signature=_build_xml_signature("(?i:html)") + "|(?i:<!DOCTYPE html)"),
    FileFormat(None, "a WMT SGML file", signature=_build_xml_signature("(?:src|ref|tst)set")),
    FileFormat(None, "an XML file other than TMX or XLIFF", signature=r"<\?xml\s"),
    FileFormat(None, "a SubRip (SRT) subtitle file", signature=r"\d+\s+\d\d:\d\d:\d\d,\d+ -->"),
    FileFormat(None, "a WebVTT subtitle file", signature=r"WEBVTT\s"),
    FileFormat(None, "an ASS subtitle file", signature=r"\[Script Info\]"),
    FileFormat(None, "a CoNLL-U treebank", signature=r"# (?:sent_id =|newdoc|global\.columns)"),
)
"""The first format that matches wins, so a specific signature precedes a general one."""
FORMAT_BY_NAME = {file_format.name: file_format for file_format in FILE_FORMATS if file_format.name}
RECORD_FORMATS = (JSONL, JSON_ARRAY, PARQUET, ARROW)
"""Formats whose rows are objects with named fields."""
TABLE_FORMATS = (TSV, CSV, XLSX, *RECORD_FORMATS)


def get_suffix_format(path: str | Path) -> FileFormat | None:
    """Return the readable format that the suffix of `path` indicates, ignoring a compression suffix."""
    return next((item for item in FILE_FORMATS if get_format_suffix(path) in item.suffixes), None)


def has_corpus_suffix(path: Path) -> bool:
    """Return whether `path` has the suffix of a corpus file, a text file or a compressed file."""
    return path.suffix[1:].lower() in ("txt", *COMPRESSION_SUFFIXES) or get_suffix_format(path) is not None


def build_format_error(file_name: str, file_format: FileFormat, expected: str = "") -> UserError:
    """Return the error for an unsupported format, or for a readable one where `expected` is required."""
    if file_format.name is None:
        return UserError(
            f"{file_name} is {file_format.description}, which toxsieve does not read. {file_format.hint}"
        )
    return UserError(f"{file_name} is {file_format.description}. Expected {expected}.")


def check_not_binary(head: bytes, file_name: str) -> None:
    """Raise UserError if `head`, the start of a supposed text file, has the magic bytes of another format."""
    if (file_format := _match_magic(head)) is ZIP:
        raise UserError(f"{file_name} is a zip archive, XLSX, DOCX or ODS file. Save it as plain text.")
    if file_format is not None:
        raise build_format_error(file_name, file_format, "plain text")


def get_xml_encoding(head: bytes) -> str:
    """Return the encoding that an XML document declares, as appendix F of XML 1.0 specifies."""
    declaration = _XML_DECLARATION.match(head)
    return _ENCODING_BY_PREFIX.get(head[:2]) or (declaration[1].decode() if declaration else "utf-8")


def detect_format(head: bytes, file_name: str, encoding: str, path: Path | None = None) -> FileFormat | None:
    """Return the format of a file that starts with `head`, or None for plain or delimited text.

    Args:
        encoding: The value of `encoding=` for the file, or "".
        path: The file, if it is seekable. It is needed to distinguish zip-based formats.

    Raises:
        UserError: The format is recognized but has no reader, or a zip file is corrupt.
    """
    file_format = _match_magic(head) or _detect_text_format(head, file_name, encoding)
    if file_format is ZIP and path is not None:
        try:
            with zipfile.ZipFile(path) as archive:
                file_format = _match_members(archive.namelist())
        except zipfile.BadZipFile as error:
            raise build_corruption_error(file_name, error) from None
    if file_format is ZIP and get_suffix_format(file_name) is XLSX:
        return XLSX
    if file_format is not None and file_format.name is None:
        raise build_format_error(file_name, file_format)
    return file_format


def detect_file_format(path: Path, encoding: str) -> FileFormat | None:
    """Return the format of `path`, like `detect_format`. A pipe is not consumed, so its suffix decides."""
    if not path.is_file():
        return get_suffix_format(path)
    with open_decompressed(path) as stream:
        return detect_format(stream.peek(BUFFER_SIZE), str(path), encoding, path)


def _detect_text_format(head: bytes, file_name: str, encoding: str) -> FileFormat | None:
    text = head.decode(encoding or _ENCODING_BY_PREFIX.get(head[:2], "utf-8"), "replace")
    text = text.removeprefix("\ufeff").lstrip()
    suffix_format, content_format = get_suffix_format(file_name), _match_signature(text)
    if suffix_format is TSV and content_format in RECORD_FORMATS:
        return TSV  # its first field is JSON
    if content_format is not None:
        return content_format
    if suffix_format is JSONL and text.startswith("["):
        return JSON_ARRAY
    lines = [line for line in text.split("\n") if line.strip()]
    fast_align_line_count = sum(FAST_ALIGN_SEPARATOR in line and "\t" not in line for line in lines)
    if suffix_format in (None, TSV, CSV) and fast_align_line_count * 2 > len(lines):
        return FAST_ALIGN
    return None if suffix_format in (ZIP, STOPES) else suffix_format


def _match_magic(head: bytes) -> FileFormat | None:
    """Return the binary format of a file that starts with `head`."""
    return next((item for item in FILE_FORMATS if item.magic and re.match(item.magic, head, re.DOTALL)), None)


def _match_signature(text: str) -> FileFormat | None:
    """Return the text format of a file that starts with `text`."""
    formats = (item for item in FILE_FORMATS if item.signature)
    return next((item for item in formats if re.match(item.signature, text, re.DOTALL)), None)


def _match_members(member_names: Iterable[str]) -> FileFormat:
    """Return the format of a zip file that contains `member_names`."""
    listing, formats = "\n".join(member_names), (item for item in FILE_FORMATS if item.member)
    return next((item for item in formats if re.search(f"(?m)^{item.member}$", listing)), ZIP)
