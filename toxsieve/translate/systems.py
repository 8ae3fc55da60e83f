"""Translation systems, and `resolve_system`, which turns a value of `system=` into one.

A system is a small description that is cheap to create and to pickle. Its stored fields are its cache key.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from toxsieve.core.cell_paths import MODEL_GLOB
from toxsieve.core.dry_run import PendingDownload, is_dry_run, record_download
from toxsieve.core.records import Stored
from toxsieve.errors import UserError
from toxsieve.pretrained.conversion import ensure_converted
from toxsieve.pretrained.huggingface import find_downloaded_model, list_model_files
from toxsieve.text.encodings import resolve_encoding
from toxsieve.text.languages import Direction, matches_language
from toxsieve.text.line_reader import count_content_lines, read_lines, trim_to_length
from toxsieve.text.streams import resolve_placeholders
from toxsieve.train.fairseq_install import ensure_fairseq
from toxsieve.train.model_directory import is_model_directory, validate_model_directory
from toxsieve.translate.base import Translator, replace_line_breaks
from toxsieve.translate.hf.tokenizer import HfTokenizer, download_seq2seq_model, read_seq2seq_config
from toxsieve.translate.settings import (
    SYSTEM_SPEC_HELP,
    ApiSettings,
    DecodeSettings,
    HfSettings,
    SystemSettings,
    parse_system_spec,
)

_DIRECTION_PATTERN = re.compile(r"[a-z]{3}_[A-Z][a-z]{3}-[a-z]{3}_[A-Z][a-z]{3}")
_HUB_NAME_PATTERN = re.compile(r"\w[\w.-]*/\w[\w.-]*")


@dataclass(frozen=True)
class TrainedSystem:
    """A model directory that toxsieve wrote."""

    model_directory: Annotated[Path, Stored("folder")]
    decode: Annotated[DecodeSettings, Stored("decode")]

    def create_translator(self) -> Translator:
        from toxsieve.translate.fairseq_translator import FairseqTranslator

        return FairseqTranslator(self.model_directory, self.decode)


@dataclass(frozen=True)
class CheckpointSystem:
    """A stock fairseq checkpoint and its vocabulary."""

    checkpoint: Annotated[Path, Stored("checkpoint")]
    sentencepiece_model: Annotated[Path, Stored("pieces")]
    dictionaries: Annotated[list[Path], Stored("dictionaries")]
    decode: Annotated[DecodeSettings, Stored("decode")]

    @property
    def model_directory(self) -> Path:
        """The checkpoint as a toxsieve model directory. The first access imports it into the user's cache."""
        return ensure_converted("fairseq", get_input_paths(self), self._import_checkpoint)

    def create_translator(self) -> Translator:
        return TrainedSystem(self.model_directory, self.decode).create_translator()

    def _import_checkpoint(self, out: Path) -> None:
        from toxsieve.train.checkpoints import import_checkpoint

        import_checkpoint(
            out,
            checkpoint_path=self.checkpoint,
            dictionary_paths=self.dictionaries,
            sentencepiece_path=self.sentencepiece_model,
        )


@dataclass(frozen=True)
class HfSystem:
    """A Hugging Face sequence-to-sequence model."""

    model_directory: Annotated[Path, Stored(None)]
    """Not in the cache key: only `files` affect the output."""
    files: Annotated[list[Path], Stored("files")]
    direction: Annotated[Direction, Stored("direction")]
    settings: Annotated[HfSettings, Stored("settings")]
    decode: Annotated[DecodeSettings, Stored("decode")]

    def create_translator(self) -> Translator:
        from toxsieve.translate.hf.translator import HfTranslator

        return HfTranslator(self.model_directory, self.direction, self.settings, self.decode)


@dataclass(frozen=True)
class ApiSystem:
    """A model behind an OpenAI-compatible chat API."""

    model: Annotated[str, Stored("model")]
    direction: Annotated[Direction, Stored("direction")]
    settings: Annotated[ApiSettings, Stored("settings")]
    sample_index: Annotated[int, Stored("sample")] = 0

    def create_translator(self) -> Translator:
        from toxsieve.translate.api.translator import ChatTranslator

        return ChatTranslator(self.model, self.direction, self.settings, self.sample_index)


@dataclass(frozen=True)
class PrecomputedSystem:
    """A file of existing translations."""

    path: Annotated[Path, Stored("path")]
    encoding: Annotated[str, Stored("encoding")]

    def create_translator(self) -> Translator:
        return _PrecomputedTranslator(self.path, read_lines(self.path, self.encoding))


class _PrecomputedTranslator(Translator):
    """Matches outputs to sources by line number, so one call must get all sources."""

    lines_per_call = None

    def __init__(self, path: Path, outputs: list[str]) -> None:
        self._path, self._outputs = path, outputs

    def translate(self, lines: Sequence[str]) -> list[str]:
        if (outputs := trim_to_length(self._outputs, count_content_lines(lines))) is None:
            output_count = len(self._outputs)
            raise UserError(f"{self._path} has {output_count:,} lines, and its source has {len(lines):,}.")
        return [replace_line_breaks(output) for output in outputs] + [""] * (len(lines) - len(outputs))

    def translate_segments(self, texts: Sequence[str]) -> list[str]:
        return self.translate(texts)


System = TrainedSystem | CheckpointSystem | HfSystem | ApiSystem | PrecomputedSystem


def get_input_paths(system: System) -> list[Path]:
    """Return the paths that `system` reads, starting with the model itself."""
    match system:
        case TrainedSystem():
            return [system.model_directory, *system.model_directory.rglob("*")]
        case CheckpointSystem():
            return [system.checkpoint, system.sentencepiece_model, *system.dictionaries]
        case HfSystem():
            return system.files
        case PrecomputedSystem():
            return [system.path]
    return []


def resolve_system(text: str, direction: Direction, settings: SystemSettings) -> System:
    """Return the system for one direction, after downloading it and validating it without running it.

    Args:
        text: A value of `system=`, which may have the placeholders of `Direction.expand_placeholders`.

    Raises:
        UserError: The system does not exist, is incomplete, or does not support `direction`.
    """
    scheme, name = parse_system_spec(text)
    name = direction.expand_placeholders(name) if scheme == "api" else resolve_placeholders(name, direction)
    if scheme == "api":
        system = ApiSystem(name, direction, settings.api)
        system.create_translator()  # validates the URL and the API key, and sends nothing
        return system
    path = Path(name).expanduser().absolute()
    if scheme == "file":
        return PrecomputedSystem(path, resolve_encoding(path, settings.encoding))
    if scheme == "hf" and not path.is_dir():
        locate_model = find_downloaded_model if is_dry_run() else download_seq2seq_model
        if downloaded_directory := locate_model(name):
            return _resolve_hf_system(downloaded_directory, direction, settings)
        record_download(PendingDownload(Path(text)))
        return HfSystem(Path(name), [Path(name)], direction, settings.hf, settings.decode)
    usage = f"system= takes {SYSTEM_SPEC_HELP}."
    if not path.exists():
        is_hub_name = _HUB_NAME_PATTERN.fullmatch(name) and path.suffix != ".pt" and not path.parent.exists()
        hint = f" For a model on Hugging Face, write hf:{text}." if is_hub_name and not scheme else ""
        raise UserError(f"{name} does not exist.{hint} {usage}")
    for directory in (path, path / "model"):
        if is_model_directory(directory):
            return _resolve_trained_system(directory, direction, settings)
    if scheme == "hf" or (not scheme and (path / "config.json").is_file()):
        return _resolve_hf_system(path, direction, settings)
    if path.is_file() and (scheme == "fairseq" or path.suffix == ".pt"):
        return _resolve_checkpoint_system(path, direction, settings)
    candidates = sorted(path.glob(MODEL_GLOB)) + sorted(path.glob("*.pt"))
    raise UserError(f"{name} is not a model. " + (f"Did you mean {candidates[0]}?" if candidates else usage))


def _resolve_trained_system(directory: Path, direction: Direction, settings: SystemSettings) -> System:
    validate_model_directory(directory)
    trained_direction = directory.parts[-4] if directory.match(MODEL_GLOB) else ""
    if _DIRECTION_PATTERN.fullmatch(trained_direction) and trained_direction != str(direction):
        hint = "In a path, {direction} expands to each direction."
        raise UserError(f"{directory} translates {trained_direction}, not {direction}. {hint}")
    return TrainedSystem(directory, settings.decode)


def _resolve_hf_system(directory: Path, direction: Direction, settings: SystemSettings) -> System:
    read_seq2seq_config(directory)
    files = list_model_files(directory)
    HfTokenizer(directory, direction, settings.hf)  # validates the language tags
    return HfSystem(directory, files, direction, settings.hf, settings.decode)


def _resolve_checkpoint_system(checkpoint: Path, direction: Direction, settings: SystemSettings) -> System:
    spm_path = settings.fairseq.spm or _find_only_sibling(checkpoint, "*.model", "fairseq.spm=FILE")
    dictionaries = settings.fairseq.dictionaries or _find_dictionaries(checkpoint, direction)
    if len(dictionaries) > 2:
        raise UserError("fairseq.dictionaries takes one file for both sides, or [SOURCE,TARGET].")
    for path in (spm_path, *dictionaries):
        if not path.is_file():
            raise UserError(f"{path} is not a file.")
    if not is_dry_run():
        ensure_fairseq()  # compute nodes may have no network access
    dictionaries = [path.absolute() for path in dictionaries]
    return CheckpointSystem(checkpoint, spm_path.absolute(), dictionaries, settings.decode)


def _find_dictionaries(checkpoint: Path, direction: Direction) -> list[Path]:
    """Return one dictionary for each side, named as by `fairseq-preprocess`, or one for both sides."""
    labels = {path: path.stem[len("dict.") :] for path in sorted(checkpoint.parent.glob("dict*.txt"))}
    paths_by_side = [
        [path for path, label in labels.items() if label == side or matches_language(label, lang)]
        for side, lang in direction._asdict().items()
    ]
    if all(len(paths) == 1 for paths in paths_by_side):
        return [path for [path] in paths_by_side]
    return [_find_only_sibling(checkpoint, "dict*.txt", "fairseq.dictionaries=[SOURCE,TARGET]")]


def _find_only_sibling(checkpoint: Path, pattern: str, option: str) -> Path:
    """Return the one file beside `checkpoint` that matches `pattern`, or tell the user to set `option`."""
    paths = sorted(checkpoint.parent.glob(pattern))
    if len(paths) != 1:
        names = ", ".join(path.name for path in paths) or "none"
        raise UserError(f"Set {option} for {checkpoint}. Files beside it that match {pattern}: {names}.")
    return paths[0]
