"""Diagnose checkpoints that safe loading rejects, and convert those in the format of PyTorch before 1.6.

Usage: python -m toxsieve.pretrained.torch_checkpoints SOURCE DESTINATION

SOURCE is a checkpoint file or the directory of a Hugging Face model. Its pickles are parsed as opcodes and
copied, never executed, so `torch.load(weights_only=True)` still decides whether the result may be loaded.
"""

import pickle
import pickletools
import re
import shlex
import shutil
import sys
import zipfile
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

from toxsieve.core.filesystem import write_atomically
from toxsieve.errors import UserError

_LEGACY_HEADER = pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2)
"""The magic number that starts a file in the format that `torch.save` used before PyTorch 1.6."""
_GIT_LFS_HEADER = b"version https://git-lfs"
_STORAGE_TYPES_BY_SIZE = {1: "Bool Byte Char", 2: "BFloat16 Half Short", 4: "Float Int", 8: "Double Long"}
_ELEMENT_SIZES = {
    f"{module} {name}Storage": size
    for module in ("torch", "torch.cuda")
    for size, names in _STORAGE_TYPES_BY_SIZE.items()
    for name in names.split()
}
_STRING_OPCODES = ("BINUNICODE", "SHORT_BINSTRING")
_CHUNK_BYTES = 1 << 24


def _has_header(path: Path, header: bytes) -> bool:
    with path.open("rb") as stream:
        return stream.read(len(header)) == header


def diagnose_load_error(paths: Sequence[Path], error: Exception) -> UserError | None:
    """Return the cause of `error`, which loading `paths` raised, or None if it is merely corruption.

    Args:
        paths: One checkpoint, or the shards of one model.
    """
    for path in paths:
        if _has_header(path, _LEGACY_HEADER):
            # A Hugging Face model is converted with its config and tokenizer, which are beside its weights.
            is_model_directory = path.match("pytorch_model*.bin")
            source = path.parent if is_model_directory else path
            target = "converted-model" if is_model_directory else path.with_stem(f"{path.stem}-converted")
            command = [sys.executable, "-m", __name__, str(source), str(target)]
            return UserError(
                f"{path} has the file format of PyTorch before 1.6, which this PyTorch cannot load safely. "
                f"This command converts it without unpickling it: {shlex.join(command)}"
            )
        if _has_header(path, _GIT_LFS_HEADER):
            return UserError(f"{path} is a Git LFS pointer. Download its content with: git lfs pull")
    if paths and (name := re.search(r"GLOBAL (\S+)", str(error))):
        location = paths[0] if len(paths) == 1 else paths[0].parent
        return UserError(f"{location} is not loaded: it contains a {name[1]}, which could run code.")
    return None


def convert_path(source: Path, destination: Path) -> None:
    """Convert the file `source`, or copy the files of the directory `source` and convert the legacy ones."""
    if destination.exists():
        raise UserError(f"{destination} already exists. Choose another destination.")
    paths = [path for path in source.iterdir() if path.is_file()] if source.is_dir() else [source]
    if not (legacy_paths := [path for path in paths if _has_header(path, _LEGACY_HEADER)]):
        raise UserError(f"{source} has no checkpoint in the file format of PyTorch before 1.6.")
    with write_atomically(destination) as temporary_path:
        if source.is_dir():
            temporary_path.mkdir()
        for path in paths:
            copy = _convert_file if path in legacy_paths else shutil.copyfile
            copy(path, temporary_path / path.name if source.is_dir() else temporary_path)


def _convert_file(source: Path, destination: Path) -> None:
    """`source` has three header pickles, the object's pickle, a pickled list of keys, and their storages."""
    with source.open("rb") as stream, zipfile.ZipFile(destination, "w") as archive:
        try:
            for _ in range(3):
                deque(pickletools.genops(stream), maxlen=0)
            data, element_sizes = _convert_pickle(stream)
            archive.writestr("archive/data.pkl", data)
            archive.writestr("archive/version", "3\n")
            keys = [key for opcode, key, _ in pickletools.genops(stream) if opcode.name in _STRING_OPCODES]
            for key in keys:
                remaining_bytes = int.from_bytes(_read_exactly(stream, 8), "little") * element_sizes[key]
                with archive.open(f"archive/data/{key}", "w", force_zip64=True) as record:
                    while remaining_bytes:
                        chunk = _read_exactly(stream, min(remaining_bytes, _CHUNK_BYTES))
                        remaining_bytes -= record.write(chunk)
        except (ValueError, KeyError) as error:
            raise UserError(f"{source} is truncated, or has unsupported content: {error}.") from None


def _convert_pickle(stream: BinaryIO) -> tuple[bytes, dict[object, int]]:
    """Return the next pickle in `stream` in the zip format's form, and each storage's element size by key.

    A legacy persistent ID is ("storage", type, key, device, size, view). The zip format has no `view`.
    """
    start = stream.tell()
    memo: dict[object, object] = {}
    operands: deque[tuple[Any, Any]] = deque(maxlen=7)  # (value, offset) of an ID's fields and its TUPLE
    element_sizes, view_offsets = {}, []
    for opcode, value, offset in pickletools.genops(stream):
        if opcode.name in ("BINPUT", "LONG_BINPUT") and operands:
            memo[value] = operands[-1][0]
            continue
        if opcode.name == "BINPERSID":
            (tag, _), (storage_type, _), (key, _), _, _, (_, view_offset), _ = operands
            if tag != "storage":
                raise ValueError(f"the persistent ID at byte {offset} is not that of a whole storage")
            element_sizes[key] = _ELEMENT_SIZES[storage_type]
            view_offsets.append(view_offset - start)
        operands.append((memo[value] if opcode.name in ("BINGET", "LONG_BINGET") else value, offset))
    size = stream.tell() - start
    stream.seek(start)
    data = stream.read(size)
    bounds = zip([-1, *view_offsets], [*view_offsets, size], strict=True)
    return b"".join(data[after + 1 : before] for after, before in bounds), element_sizes


def _read_exactly(stream: BinaryIO, size: int) -> bytes:
    if len(data := stream.read(size)) < size:
        raise ValueError("unexpected end of file")
    return data


def main(arguments: list[str]) -> int:
    if len(arguments) != 2:
        print(__doc__, file=sys.stderr)
        return 2
    try:
        convert_path(*map(Path, arguments))
    except (UserError, OSError) as error:
        print(f"toxsieve: {error}", file=sys.stderr)
        return 2
    print(f"Wrote {arguments[1]}. Use it instead of {arguments[0]}.")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
