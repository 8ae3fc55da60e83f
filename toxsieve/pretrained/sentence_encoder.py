"""Sentence embeddings from a Hugging Face encoder. Importing this module imports torch."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path

import numpy as np
import torch

from toxsieve.core.batching import batch_by_length
from toxsieve.core.filesystem import read_json
from toxsieve.core.job_context import check_gpu_support, get_cpu_count
from toxsieve.core.process_tuning import has_cpu_bf16
from toxsieve.errors import UserError
from toxsieve.pretrained import huggingface
from toxsieve.pretrained.huggingface import load_model, read_model_config

MAX_TOKENS = 256
"""Longer texts are truncated."""
_BATCH_TOKENS = 2048


@cache
def resolve_model_directory(name: str) -> Path:
    """Return the directory `name`, or download `NAME` or `NAME@REVISION`. A prefix `hf:` is optional."""
    name = name.removeprefix("hf:")
    if (directory := Path(name).expanduser()).is_dir():
        read_model_config(directory)
        return directory
    return huggingface.download_model(name, extra_patterns=huggingface.POOLING_PATTERNS)


def select_device_and_dtype(exact: bool) -> tuple[str, str]:
    """Return the torch device and dtype for an encoder, and set torch's thread count.

    Args:
        exact: Never use bfloat16. On a CPU that has it, it is over twice as fast, but changes the third
            decimal of a cosine similarity.
    """
    torch.set_num_threads(get_cpu_count())
    if torch.cuda.is_available():
        check_gpu_support()
        return "cuda", "float32"
    return "cpu", "bfloat16" if not exact and has_cpu_bf16() else "float32"


class BatchTokenizer:
    """Tokenizes texts for the model in `directory`, and pads them in batches of similar length."""

    def __init__(self, directory: Path) -> None:
        self.tokenizer = huggingface.load_tokenizer(directory)
        position_count = read_model_config(directory).get("max_position_embeddings", MAX_TOKENS + 2)
        # RoBERTa-style models reserve two positions.
        self._max_length = min(MAX_TOKENS, position_count - 2, self.tokenizer.model_max_length)

    def encode_texts(self, texts: Sequence[str]) -> list[list[int]]:
        """Return the token IDs of each text, truncated to the model's maximum length."""
        if not texts:
            return []
        prefixes = [text[: 20 * MAX_TOKENS] for text in texts]
        return self.tokenizer(prefixes, truncation=True, max_length=self._max_length)["input_ids"]

    def iterate_batches(
        self, token_ids: list[list[int]], device: str
    ) -> Iterator[tuple[list[int], dict[str, torch.Tensor]]]:
        """Yield each batch's indices into `token_ids`, and the model's keyword arguments for it."""
        for indices in batch_by_length(list(map(len, token_ids)), _BATCH_TOKENS):
            shape = len(indices), max(len(token_ids[indices[-1]]), 1)
            padded = torch.full(shape, self.tokenizer.pad_token_id or 0)
            mask = torch.zeros_like(padded)
            for row, index in enumerate(indices):
                padded[row, : len(token_ids[index])] = torch.tensor(token_ids[index], dtype=torch.long)
                mask[row, : len(token_ids[index])] = 1
            yield indices, {"input_ids": padded.to(device), "attention_mask": mask.to(device)}


class SentenceEncoder:
    """A transformer encoder, followed by the model's sentence-transformers modules or by mean pooling.

    The encoder is not loaded through `SentenceTransformer`, which would accept missing weights.

    Args:
        name: As for `resolve_model_directory`.
        exact: As for `select_device_and_dtype`.
        allow_int8: On a CPU, quantize a BERT encoder. It is 2.5 times as fast as float32, and changes the
            third decimal of a cosine similarity.
    """

    def __init__(self, name: str, exact: bool = False, allow_int8: bool = False) -> None:
        directory = resolve_model_directory(name)
        self._device, dtype = select_device_and_dtype(exact)
        self._tokenizer = BatchTokenizer(directory)
        self._embed_tokens = _load_token_encoder(directory, self._device, dtype, allow_int8)
        with huggingface.wrap_load_errors(f"The sentence-transformers files of {name} cannot be used"):
            self._pooling = _load_pooling(directory, name).to(self._device)

    @torch.inference_mode()
    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        """Return a unit-length row for each of `texts`, which must not be empty."""
        rows_by_text = {text: row for row, text in enumerate(dict.fromkeys(texts))}
        token_ids = self._tokenizer.encode_texts(list(rows_by_text))
        order, embeddings = [], []
        for indices, batch in self._tokenizer.iterate_batches(token_ids, self._device):
            features = batch | {"token_embeddings": self._embed_tokens(batch).float()}
            embeddings.append(self._pooling(features)["sentence_embedding"].cpu())
            order += indices
        unit_vectors = torch.nn.functional.normalize(torch.cat(embeddings)).numpy()
        return unit_vectors[np.argsort(order)][[rows_by_text[text] for text in texts]]

    def compute_similarities(self, sources: Sequence[str], targets: Sequence[str]) -> np.ndarray:
        """Return the cosine similarity of each pair."""
        if not sources:
            return np.empty(0)
        source_embeddings, target_embeddings = np.split(self.embed_texts([*sources, *targets]), 2)
        return (source_embeddings * target_embeddings).sum(axis=1)


def _load_token_encoder(
    directory: Path, device: str, dtype: str, allow_int8: bool
) -> Callable[[dict[str, torch.Tensor]], torch.Tensor]:
    """Return a function from a batch of `BatchTokenizer` to the encoder's last hidden state."""
    if allow_int8 and device == "cpu":
        from toxsieve.pretrained.int8_encoder import Int8Encoder, supports_int8

        if supports_int8(directory):
            return Int8Encoder(directory).embed_tokens
    model = load_model(directory, "AutoModel", dtype, optional_prefixes=("pooler.", "decoder."))
    encoder = (model.get_encoder() if model.config.is_encoder_decoder else model).to(device)
    return lambda batch: encoder(**batch).last_hidden_state


def _load_pooling(directory: Path, name: str) -> torch.nn.Module:
    """Load the modules that follow the encoder in modules.json. No class that a file names is imported."""
    modules = huggingface.import_optional_module("sentence_transformers").sentence_transformer.modules
    config = huggingface.import_optional_module("transformers").AutoConfig.for_model(
        **read_model_config(directory)
    )
    pooling = torch.nn.Sequential(modules.Pooling(config.hidden_size, "mean"))
    for entry in read_json(path) if (path := directory / "modules.json").exists() else []:
        class_name = entry["type"].rpartition(".")[2]
        options = {"subfolder": entry["path"], "local_files_only": True, "trust_remote_code": False}
        if class_name == "Pooling":
            pooling[0] = modules.Pooling.load(str(directory), **options)
        elif class_name == "Dense":
            pooling.append(modules.Dense.load(str(directory), **options))
        elif class_name not in ("Transformer", "Normalize"):
            raise UserError(f"{name} has an unsupported sentence-transformers module: {class_name}.")
    return pooling
