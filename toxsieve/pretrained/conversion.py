"""The cache of models that were converted to another format, such as CTranslate2's."""

from collections.abc import Callable, Sequence
from pathlib import Path

from toxsieve.core.filesystem import ensure_built, get_cache_directory
from toxsieve.core.hashing import capture_inputs, compute_file_digest, compute_value_digest, verify_inputs

_CONVERSION_FORMAT_VERSION = 1


def ensure_converted(prefix: str, files: Sequence[Path], convert: Callable[[Path], None]) -> Path:
    """Return the directory of a converted model in the user's cache, converting it on first use.

    Args:
        prefix: The start of the directory name. The rest is a digest of `files`.
        convert: Writes the model in `files` to an empty directory. Concurrent jobs wait for the first.
    """
    snapshots = capture_inputs(files)
    digest = compute_value_digest([_CONVERSION_FORMAT_VERSION, *map(compute_file_digest, files)])

    def build_directory(directory: Path) -> None:
        directory.mkdir()
        convert(directory)
        verify_inputs(snapshots)

    return ensure_built(get_cache_directory() / "models" / f"{prefix}-{digest}", build_directory)
