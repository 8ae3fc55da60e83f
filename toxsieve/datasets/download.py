"""Resumable HTTP downloads with retries, and safe extraction of archives."""

import logging
import os
import tarfile
import zipfile
import zlib
from pathlib import Path

import httpx

from toxsieve.core.console import ProgressBar
from toxsieve.core.filesystem import write_json
from toxsieve.core.hashing import compute_file_digest
from toxsieve.core.retries import (
    MAX_RETRY_AFTER_SECONDS,
    RetryableError,
    call_with_retries,
    is_retryable_status,
    parse_retry_after,
)
from toxsieve.errors import UserError, wrap_disk_full_errors

logger = logging.getLogger(__name__)

MAX_ATTEMPTS = 5
MAX_EXTRACTED_BYTES = 4 << 30  # only small data is extracted; mined corpora are read from their archives


def download_file(url: str, destination: Path) -> Path:
    """Download `url` to `DESTINATION.part` and return that path, for the caller to validate and rename.

    The URL and SHA-256 are recorded in `DESTINATION.source.json`. `TOXSIEVE_MIRROR` replaces `https://`.

    Raises:
        UserError: The download fails permanently, or `MAX_ATTEMPTS` times in a row without progress, or
            the server's `Retry-After` exceeds `MAX_RETRY_AFTER_SECONDS`.
    """
    if mirror := os.environ.get("TOXSIEVE_MIRROR"):
        url = f"{mirror.rstrip('/')}/{url.removeprefix('https://')}"
    partial_path, etag_path = Path(f"{destination}.part"), Path(f"{destination}.part.version")

    def attempt_download() -> None:
        initial_size = _get_size(partial_path)
        try:
            _resume_download(url, partial_path, etag_path)
        except httpx.HTTPError as error:
            if _is_retryable(error):
                made_progress = _get_size(partial_path) > initial_size
                raise RetryableError(
                    _describe_error(error), made_progress, _get_retry_after(url, error)
                ) from None
            raise

    try:
        with wrap_disk_full_errors(destination.parent):
            call_with_retries(attempt_download, MAX_ATTEMPTS)
    except (RetryableError, httpx.HTTPError) as error:
        raise UserError(
            f"Could not download {url} ({_describe_error(error)}). Download it manually, "
            f"save it as {destination}, and run the command again."
        ) from None
    etag_path.unlink()
    write_json(Path(f"{destination}.source.json"), {"url": url, "sha256": compute_file_digest(partial_path)})
    return partial_path


def _resume_download(url: str, partial_path: Path, etag_path: Path) -> None:
    """Append the rest of `url` to `partial_path`. `etag_path` stores its ETag, or else its Last-Modified."""
    headers = {"Accept-Encoding": "identity", "User-Agent": "toxsieve"}
    if _get_size(partial_path) and _get_size(etag_path):
        # With If-Range, the server sends the complete file if it has changed, so versions are never mixed.
        headers |= {"Range": f"bytes={_get_size(partial_path)}-", "If-Range": etag_path.read_text()}
    with httpx.stream("GET", url, headers=headers, follow_redirects=True, timeout=60) as response:
        if response.status_code == httpx.codes.REQUESTED_RANGE_NOT_SATISFIABLE:
            partial_path.unlink(missing_ok=True)
        response.raise_for_status()
        start = _get_size(partial_path) if response.status_code == httpx.codes.PARTIAL_CONTENT else 0
        total = start + int(response.headers.get("Content-Length", 0))
        progress = ProgressBar(desc=partial_path.stem, initial=start, total=total, unit="B", unit_scale=True)
        with progress, partial_path.open("ab" if start else "wb") as stream:
            etag_path.write_text(response.headers.get("ETag") or response.headers.get("Last-Modified", ""))
            for chunk in response.iter_bytes():
                progress.update(stream.write(chunk))


def _is_retryable(error: httpx.HTTPError) -> bool:
    if isinstance(error, httpx.HTTPStatusError):
        # After a 416 the partial file is removed, so the next attempt requests the complete file.
        return is_retryable_status(error.response.status_code) or error.response.status_code == 416
    return isinstance(error, httpx.TransportError)


def _get_retry_after(url: str, error: httpx.HTTPError) -> float:
    """Return the seconds of the response's `Retry-After`, or 0. Raise UserError if they exceed the limit."""
    if not isinstance(error, httpx.HTTPStatusError):
        return 0
    seconds = parse_retry_after(error.response.headers.get("Retry-After")) or 0
    message = f"{url} sent a Retry-After of {seconds:.0f} s."
    if seconds > MAX_RETRY_AFTER_SECONDS:
        raise UserError(f"{message} The limit is {MAX_RETRY_AFTER_SECONDS} s. Run the command again then.")
    if seconds:
        logger.info(message)
    return seconds


def _describe_error(error: Exception) -> str:
    """Return the first line of the message without httpx's URL, or the type's name if that is empty."""
    return str(error).partition("\n")[0].partition(" for url")[0].rstrip(":") or type(error).__name__


def _get_size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def extract_archive(archive_path: Path, directory: Path) -> None:
    """Extract a zip or tar archive. Nothing is written outside `directory`.

    Raises:
        UserError: The archive is corrupt, or larger than `MAX_EXTRACTED_BYTES` when extracted.
    """
    try:
        if zipfile.is_zipfile(archive_path):
            with zipfile.ZipFile(archive_path) as zip_file:
                _check_extracted_size(archive_path, sum(member.file_size for member in zip_file.infolist()))
                zip_file.extractall(directory)
        else:
            with tarfile.open(archive_path) as tar_file:
                _check_extracted_size(archive_path, sum(member.size for member in tar_file))
                tar_file.extractall(directory, filter="data")
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        cause = _describe_error(error)
        raise UserError(f"Cannot extract {archive_path} ({cause}). Delete it to download it again.") from None


def _check_extracted_size(archive_path: Path, size: int) -> None:
    if size > MAX_EXTRACTED_BYTES:
        raise UserError(
            f"{archive_path} extracts to {size:,} bytes, above the limit of {MAX_EXTRACTED_BYTES:,}. "
            "Delete it to download it again."
        )
