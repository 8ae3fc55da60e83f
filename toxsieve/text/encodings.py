"""The `encoding=` setting, which names the input files that are not UTF-8. No encoding is ever guessed."""

import codecs
import glob
import io
import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from toxsieve.core.settings import BaseSettings, setting
from toxsieve.errors import UserError

STDIN_NAME = "standard input"
"""The file name of stdin in messages."""
Encodings = str | Sequence[str]
"""One or more items of `encoding=`: `FILE:NAME`, or a bare `NAME` for the files that no other item names."""


class ResolvedEncoding(str):
    """The codec name that `resolve_encoding` has selected for one file."""

    is_bare = False
    """Whether it comes from an item without `FILE:`, which must not be applied to a UTF-8 file."""


@dataclass(kw_only=True)
class EncodingSettings(BaseSettings):
    # A stage's cache key has the resolved encodings of its own files, so an item for another has no effect.
    encoding: list[str] = setting(
        [],
        "encodings of files that are not UTF-8: [FILE:cp1252,FILE:utf-16]; a bare name applies to the"
        " command's main input, never to word lists",
        keyed=False,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        _parse_items(self.encoding)


def resolve_encoding(path: Path, encodings: Encodings, default: str = "utf-8") -> str:
    """Return the codec name for `path`: that of the last item that names it, else of the last bare item.

    An item's FILE may have wildcards, or name a member of the archive at `path`.

    Args:
        encodings: The value of `encoding=`. An earlier result of this function is returned unchanged.
        default: The result if no item applies.

    Raises:
        UserError: An item names an unknown codec.
    """
    if isinstance(encodings, ResolvedEncoding):
        return encodings
    items, absolute_path = _parse_items(encodings), Path(os.path.abspath(path))
    file_codecs = [codec for pattern, codec in items if pattern and _matches_path(pattern, absolute_path)]
    bare_codecs = [codec for pattern, codec in items if not pattern]
    encoding = ResolvedEncoding((file_codecs or bare_codecs or [default])[-1])
    encoding.is_bare = bool(bare_codecs) and not file_codecs
    return encoding


def select_per_file_encodings(encodings: Encodings) -> list[str]:
    """Return the `FILE:NAME` items, for auxiliary inputs such as word lists, which bare items never reach."""
    return [f"{pattern}:{codec}" for pattern, codec in _parse_items(encodings) if pattern]


def resolve_auxiliary_encodings(paths: Sequence[Path], encodings: Encodings) -> list[str]:
    """Return the codec name for each of `paths`, ignoring the bare items of `encodings`."""
    return [resolve_encoding(path, select_per_file_encodings(encodings)) for path in paths]


def is_utf8_codec(encoding: str) -> bool:
    return codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")


def can_misdecode_utf8(encoding: str) -> bool:
    """Return whether `encoding` comes from a bare `encoding=NAME` that is not UTF-8."""
    return isinstance(encoding, ResolvedEncoding) and encoding.is_bare and not is_utf8_codec(encoding)


class Utf8Guard:
    """Raises UserError if the bytes that a bare `encoding=` is about to decode are non-ASCII UTF-8."""

    _SUFFICIENT_CONTINUATION_BYTES = 1000
    """This many valid continuation bytes identify a long file as UTF-8 before its end."""

    def __init__(self, file_name: str, encoding: str) -> None:
        self._file_name, self._encoding = file_name, encoding
        self._decoder = codecs.getincrementaldecoder("utf-8")()
        self._is_active = can_misdecode_utf8(encoding)
        self._continuation_byte_count = 0

    def check_bytes(self, data: bytes, is_final: bool) -> None:
        if not self._is_active:
            return
        try:
            self._continuation_byte_count += len(data) - len(self._decoder.decode(data, is_final))
        except UnicodeDecodeError:
            self._is_active = False
            return
        if self._continuation_byte_count >= (1 if is_final else self._SUFFICIENT_CONTINUATION_BYTES):
            raise UserError(
                f"{self._file_name} is UTF-8 text, which encoding={self._encoding} would corrupt. Remove "
                f"encoding=, or name only the files that need it: 'encoding=[FILE:{self._encoding}]'."
            )


def build_decoding_error(file_name: str, line_number: int | None = None) -> UserError:
    """Return the error for undecodable bytes in an input file."""
    location = f"{file_name}, line {line_number}" if line_number else file_name
    hint = format_encoding_hint(file_name)
    return UserError(f"{location}: the bytes cannot be decoded. Save the file as UTF-8, or {hint}")


def format_encoding_hint(file_name: str) -> str:
    """Return the end of a sentence that suggests an `encoding=` item for this file, and for no other."""
    item = "NAME" if file_name == STDIN_NAME else f"{file_name}:NAME"
    argument = f'encoding=["{item}"]' if "," in item else f"encoding=[{item}]"
    return f"add {shlex.quote(argument)}, where NAME is its encoding, such as cp1252 or utf-16."


def _parse_items(encodings: Encodings) -> list[tuple[str, str]]:
    """Return the file pattern, which is empty for a bare item, and the codec name of each item."""
    items = []
    for item in [encodings] if isinstance(encodings, str) else encodings:
        pattern, _, codec = map(str.strip, item.rpartition(":"))
        try:
            io.TextIOWrapper(io.BytesIO(), codec)  # unlike codecs.lookup, it rejects rot13 and base64
        except (LookupError, ValueError):
            raise UserError(f"encoding={item} is not known. Examples: cp1252, utf-16, gb18030.") from None
        items.append((pattern, codec))
    return items


def _matches_path(pattern: str, absolute_path: Path) -> bool:
    expanded = Path(os.path.expanduser(pattern))
    # Brackets in the name of the working directory are not wildcards.
    absolute_pattern = os.path.normpath(glob.escape(os.getcwd()) / expanded)
    is_path_or_member = Path(os.path.abspath(expanded)).is_relative_to(absolute_path)
    return is_path_or_member or absolute_path.match(absolute_pattern)
