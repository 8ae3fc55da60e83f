"""BERT encoders in int8 on the CPU, through CTranslate2. Importing this module imports torch."""

import logging
from functools import partial
from pathlib import Path

import ctranslate2
import numpy as np
import torch

from toxsieve.core.job_context import get_cpu_count
from toxsieve.pretrained.conversion import ensure_converted
from toxsieve.pretrained.huggingface import list_model_files, load_model, read_model_config

logger = logging.getLogger(__name__)


def supports_int8(directory: Path) -> bool:
    """Return whether `Int8Encoder` can run the model in `directory` on this CPU."""
    config = read_model_config(directory)
    return (
        config["model_type"] == "bert"
        and config.get("hidden_act", "gelu") == "gelu"
        and config.get("position_embedding_type", "absolute") == "absolute"
        and "int8" in ctranslate2.get_supported_compute_types("cpu")
    )


class Int8Encoder:
    """Activations are quantized token by token, so the other texts of a batch do not affect the scale."""

    def __init__(self, directory: Path) -> None:
        convert = partial(_convert_encoder, directory)
        converted = ensure_converted("encoder-int8", list_model_files(directory), convert)
        self._encoder = ctranslate2.Encoder(
            str(converted), compute_type="int8", intra_threads=get_cpu_count()
        )

    def embed_tokens(self, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        """Return the last hidden state for the `input_ids` and `attention_mask` of `batch`."""
        rows = zip(batch["input_ids"].tolist(), batch["attention_mask"].sum(dim=1).tolist(), strict=True)
        output = self._encoder.forward_batch([token_ids[:length] for token_ids, length in rows])
        return torch.from_numpy(np.array(output.last_hidden_state))


def _convert_encoder(directory: Path, output_directory: Path) -> None:
    """The stock converter is not used, because it would accept missing weights."""
    from ctranslate2.converters.transformers import BertLoader

    logger.info("Converting %s for CTranslate2 (once).", directory)
    model = load_model(directory, "AutoModel", optional_prefixes=("pooler.",)).requires_grad_(False)
    spec = BertLoader().get_model_spec(model)
    spec.register_vocabulary(list(map(str, range(model.config.vocab_size))))
    spec.config.unk_token, spec.config.layer_norm_epsilon = "0", model.config.layer_norm_eps
    spec.validate()
    spec.optimize(quantization="int8")
    spec.save(str(output_directory))
