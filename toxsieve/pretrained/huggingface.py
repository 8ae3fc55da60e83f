"""Downloading Hugging Face models, and loading them without executing any code from their files."""

import importlib.util
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from toxsieve.core.filesystem import read_json
from toxsieve.errors import UserError
from toxsieve.pretrained.torch_checkpoints import diagnose_load_error

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

_METADATA_PATTERNS = [
    *("config.json", "generation_config.json", "*token*.json", "*vocab*.json", "vocab.txt", "merges.txt"),
    *("*.model", "*.spm"),
]
# A repository often has its weights in several formats. Only the first one present is downloaded.
_WEIGHT_PATTERNS = [
    ["model*.safetensors", "model.safetensors.index.json"],
    ["pytorch_model*.bin", "pytorch_model.bin.index.json"],
]
POOLING_PATTERNS = (
    "modules.json",
    "*_Pooling/config.json",
    "*_Dense/config.json",
    "*_Dense/model.safetensors",
)
"""The files of the sentence-transformers modules that follow an encoder."""


def read_model_config(directory: Path, name: str = "") -> dict[str, Any]:
    """Return config.json. If it has no `model_type`, raise a UserError about `name`, or else `directory`."""
    try:
        config = read_json(directory / "config.json")
        config["model_type"]
    except (OSError, ValueError, KeyError, TypeError):
        raise UserError(
            f"{name or directory} is not a Hugging Face model: it has no config.json with a model_type."
        ) from None
    return config


def download_model(
    name: str, validate: Callable[[Path, str], object] = read_model_config, extra_patterns: Sequence[str] = ()
) -> Path:
    """Download `NAME` or `NAME@REVISION` from the hub, and return its directory. Offline, use the cache.

    Args:
        validate: Called with the directory and `hf:NAME`, to reject a model before its weights download.
        extra_patterns: Glob patterns of files to download besides the config, tokenizer and weights.

    Raises:
        UserError: The download failed.
    """
    _import_transformers()
    from huggingface_hub import snapshot_download

    repository, _, revision = name.partition("@")

    def download_files(patterns: list[str]) -> Path:
        with wrap_load_errors(f"hf:{name} is not a directory, and cannot be fetched from Hugging Face"):
            return Path(snapshot_download(repository, revision=revision or None, allow_patterns=patterns))

    directory = download_files([*_METADATA_PATTERNS, *extra_patterns])
    validate(directory, f"hf:{name}")
    for patterns in _WEIGHT_PATTERNS:
        if _glob_files(download_files(patterns), patterns):
            break
    return directory


def find_downloaded_model(name: str) -> Path | None:
    """Return the directory of `NAME` or `NAME@REVISION` if the hub's cache has its weights. It is offline."""
    if importlib.util.find_spec("huggingface_hub") is None:
        return None
    from huggingface_hub import try_to_load_from_cache

    repository, _, revision = name.partition("@")
    with wrap_load_errors(f"hf:{name} is not a directory, nor a model on Hugging Face"):
        config_path = try_to_load_from_cache(repository, "config.json", revision=revision or None)
    if not isinstance(config_path, str):
        return None
    directory = Path(config_path).parent
    return directory if any(_glob_files(directory, patterns) for patterns in _WEIGHT_PATTERNS) else None


def list_model_files(directory: Path, extra_patterns: Sequence[str] = ()) -> list[Path]:
    """Return the files that determine the model's output. Raise UserError if there are no weights."""
    for patterns in _WEIGHT_PATTERNS:
        if weight_files := _glob_files(directory, patterns):
            return [*_glob_files(directory, [*_METADATA_PATTERNS, *extra_patterns]), *weight_files]
    raise UserError(f"{directory} has no weights: neither model.safetensors nor pytorch_model.bin.")


def load_tokenizer(directory: Path) -> "PreTrainedTokenizerBase":
    """Load the model's tokenizer. Raise UserError if it is missing or damaged."""
    with wrap_load_errors(f"The tokenizer in {directory} cannot be loaded"):
        tokenizer = _import_transformers().AutoTokenizer.from_pretrained(directory, trust_remote_code=False)
    # Without a vocabulary file, transformers silently builds a tokenizer of special tokens only.
    names = ["tokenizer.json", *tokenizer.vocab_files_names.values()]
    if not any((directory / name).exists() for name in names):
        raise UserError(f"{directory} has no tokenizer. Save it there with the tokenizer's save_pretrained.")
    return tokenizer


def load_partial_model(
    directory: Path, auto_class: str, dtype: str = "float32", attention: str = "eager"
) -> tuple["PreTrainedModel", list[str]]:
    """Like `load_model`, but also return the names of the missing weights, which are randomly initialized."""
    pickle_files = _glob_files(directory, ["pytorch_model*.bin"])
    with wrap_load_errors(f"The model in {directory} cannot be loaded", pickle_files):
        model, loading_info = getattr(_import_transformers(), auto_class).from_pretrained(
            directory,
            dtype=dtype,
            trust_remote_code=False,
            weights_only=True,
            attn_implementation=attention,  # a config may name a kernel on the hub, which is code
            output_loading_info=True,
        )
    return model.eval(), sorted(loading_info["missing_keys"])


def load_model(
    directory: Path,
    auto_class: str,
    dtype: str = "float32",
    attention: str = "eager",
    optional_prefixes: Sequence[str] = (),
) -> "PreTrainedModel":
    """Load a model in evaluation mode.

    Args:
        auto_class: The name of a class in transformers, such as `AutoModel`.
        attention: transformers' `attn_implementation`.
        optional_prefixes: Weights whose names start with one of these may be missing.

    Raises:
        UserError: The files are damaged or incomplete, or loading them would execute code.
    """
    model, missing = load_partial_model(directory, auto_class, dtype, attention)
    if missing := [name for name in missing if not name.startswith(tuple(optional_prefixes))]:
        raise UserError(f"The weights in {directory} lack {missing[0]}, which would be randomly initialized.")
    return model


def import_optional_module(name: str) -> ModuleType:
    """Import a package of the extra `hf`. Raise UserError if it is not installed."""
    if importlib.util.find_spec(name) is None:
        raise UserError("Hugging Face models need the extra `hf`: pip install '.[hf]' in the repository.")
    return importlib.import_module(name)


def _import_transformers() -> ModuleType:
    transformers = import_optional_module("transformers")
    transformers.logging.set_verbosity_error()
    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()
    return transformers


def _glob_files(directory: Path, patterns: list[str]) -> list[Path]:
    return sorted({path for pattern in patterns for path in directory.glob(pattern)})


@contextmanager
def wrap_load_errors(message: str, pickle_files: Sequence[Path] = ()) -> Iterator[None]:
    """Convert any exception, since a damaged file can cause any, to a UserError that starts with `message`.

    Args:
        pickle_files: The files to diagnose if `torch.load(weights_only=True)` rejects one.
    """
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        if "weights_only" in str(error):
            fallback = UserError(f"{message}: its weights file is damaged, or is not a PyTorch file.")
            raise diagnose_load_error(pickle_files, error) or fallback from None
        raise UserError(f"{message}: {' '.join(str(error).split())[:300]}") from None
