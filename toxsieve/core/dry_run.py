"""The state of a dry run: that nothing may be written, and what a real run would download."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from toxsieve.core.filesystem import format_byte_count


class PendingDownload(NamedTuple):
    """A file that a real run would download. A figure that is not published is None."""

    path: Path
    byte_count: int | None = None
    pair_count: int | None = None
    """The number of sentence pairs, for a corpus."""
    size_source: str = ""
    """Where the figures are from, such as "OPUS's index"."""


_DOWNLOADS: ContextVar[dict[Path, PendingDownload] | None] = ContextVar("_DOWNLOADS", default=None)


@contextmanager
def enter_dry_run() -> Iterator[None]:
    token = _DOWNLOADS.set({})
    try:
        yield
    finally:
        _DOWNLOADS.reset(token)


def is_dry_run() -> bool:
    """Return whether the caller is inside `enter_dry_run`, and so must not download or store anything."""
    return _DOWNLOADS.get() is not None


def record_download(download: PendingDownload) -> None:
    """Add `download` to those of the current dry run. Outside a dry run, do nothing."""
    if (downloads := _DOWNLOADS.get()) is not None:
        downloads[download.path] = download


def list_pending_downloads() -> list[PendingDownload]:
    return list((_DOWNLOADS.get() or {}).values())


def format_pending_downloads() -> list[str]:
    """Return a line with the total size of the pending downloads, and one for each."""
    if not (downloads := list_pending_downloads()):
        return ["Downloads: no data is missing."]
    sizes = [download.byte_count for download in downloads if download.byte_count is not None]
    totals = [f"an estimated {format_byte_count(sum(sizes))}"] if sizes else []
    if unknown_count := len(downloads) - len(sizes):
        totals.append(f"{unknown_count} of unknown size")
    lines = [f"Downloads: {', and '.join(totals)}."]
    for download in downloads:
        size = "unknown" if download.byte_count is None else format_byte_count(download.byte_count)
        source = f"size from {download.size_source}" if download.size_source else "assumed size"
        lines.append(f"{size:>10}  {download.path}" + ("" if download.byte_count is None else f" ({source})"))
    return lines
