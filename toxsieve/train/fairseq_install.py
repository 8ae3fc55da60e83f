"""Installs fairseq in the user's cache. Its pins conflict with Hydra 1.3, so it cannot be a dependency."""

import logging
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from toxsieve.core.filesystem import ensure_built, get_cache_directory
from toxsieve.core.hashing import compute_file_digest
from toxsieve.errors import UserError

logger = logging.getLogger(__name__)

FAIRSEQ_VERSION = "0.12.2"
FAIRSEQ_SHA256 = "34f1b18426bf3844714534162f065ab733e049597476daa35fffb4d06a92b524"
FAIRSEQ_DISTRIBUTION = f"fairseq-{FAIRSEQ_VERSION}"
_ARCHIVE_FILENAME = f"{FAIRSEQ_DISTRIBUTION}.tar.gz"


def ensure_fairseq(archive: Path | None = None) -> Path:
    """Return the cache directory that contains fairseq's packages, extracting them on first use.

    Args:
        archive: The official source archive. By default, pip downloads it.

    Raises:
        UserError: The download fails, or `archive` is missing or has the wrong checksum.
    """

    def install_fairseq(directory: Path) -> None:
        with tempfile.TemporaryDirectory() as download_directory:
            _extract_archive(archive or _download_archive(Path(download_directory)), directory)

    return ensure_built(get_cache_directory() / FAIRSEQ_DISTRIBUTION, install_fairseq)


def _download_archive(directory: Path) -> Path:
    """Run pip, which has the user's index and proxy, and checks the hash before running setup.py."""
    logger.info("Downloading fairseq %s (first use only).", FAIRSEQ_VERSION)
    requirements = directory / "requirements.txt"
    requirements.write_text(f"fairseq=={FAIRSEQ_VERSION} --hash=sha256:{FAIRSEQ_SHA256}\n")
    command = [sys.executable, "-P", "-m", "pip", "download", "--no-deps", "--no-binary", "fairseq"]
    command += ["--no-input", "--disable-pip-version-check", "--retries", "2"]
    command += ["-r", str(requirements), "-d", str(directory)]
    process = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if process.returncode:
        reason = process.stderr.strip().rpartition("\n")[2]
        raise UserError(
            f"pip failed to download fairseq {FAIRSEQ_VERSION} ({reason}). Get {_ARCHIVE_FILENAME} from "
            f"https://pypi.org/project/fairseq/{FAIRSEQ_VERSION}/ and set train.archive=FILE."
        )
    return directory / _ARCHIVE_FILENAME


def _extract_archive(archive: Path, directory: Path) -> None:
    if not archive.is_file():
        raise UserError(f"train.archive={archive} is not a file.")
    if compute_file_digest(archive) != FAIRSEQ_SHA256:
        raise UserError(f"{archive} is not the official {_ARCHIVE_FILENAME} (SHA-256 {FAIRSEQ_SHA256}).")
    with tarfile.open(archive) as tar:
        for member in tar:
            path_parts = Path(member.name).parts[1:]
            if member.isfile() and path_parts[0] in ("fairseq", "fairseq_cli", "LICENSE"):
                path = directory.joinpath(*path_parts)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(tar.extractfile(member).read())  # type: ignore[union-attr]
