"""The settings under `vocab.`, `model.` and `train.`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from toxsieve.core.settings import BaseSettings, setting


@dataclass(kw_only=True)
class VocabSettings(BaseSettings):
    size: int = setting(32000, "maximum number of subwords, shared by both languages", minimum=32)
    method: str = setting("bpe", "SentencePiece training algorithm", choices=("bpe", "unigram"))
    sample: int = setting(1_000_000, "maximum number of pairs to train SentencePiece on", minimum=1)
    model: Path | None = setting(None, "an existing SentencePiece model to use instead of training one")
    dictionaries: list[Path] = setting([], "fairseq dictionaries of train.init: shared, or source and target")
    trim: bool = setting(True, "keep only single characters and the subwords that occur in the corpus")
    floor: int = setting(0, "minimum number of subwords after trimming", minimum=0)

    def get_validation_errors(self) -> list[str]:
        if len(self.dictionaries) > 2:
            return ["vocab.dictionaries takes one shared dictionary, or a source and a target dictionary."]
        if self.dictionaries and self.model is None:
            return ["vocab.dictionaries requires vocab.model=, the corresponding SentencePiece model."]
        return []


@dataclass(kw_only=True)
class ModelSettings(BaseSettings):
    """Architecture and hyperparameters. The defaults are those of the paper."""

    encoder_layers: int = setting(6, "number of encoder layers", minimum=1)
    decoder_layers: int = setting(6, "number of decoder layers", minimum=1)
    width: int = setting(512, "dimension of the embeddings and of each layer's output", minimum=4)
    feed_forward: int = setting(4096, "hidden dimension of the feed-forward layers", minimum=1)
    heads: int = setting(4, "number of attention heads", minimum=1)
    dropout: float = setting(0.3, "dropout rate of embeddings and layer outputs", minimum=0, maximum=0.95)
    attention_dropout: float = setting(0.2, "dropout rate of attention weights", minimum=0, maximum=0.95)
    activation_dropout: float = setting(0.2, "dropout rate in feed-forward layers", minimum=0, maximum=0.95)
    label_smoothing: float = setting(0.1, "label smoothing", minimum=0, maximum=0.95)
    lr: float = setting(1e-3, "peak learning rate, reached at the end of the warm-up", minimum=0)
    schedule: str = setting(
        "inverse_sqrt", "learning rate decay; linear ends at zero", choices=("inverse_sqrt", "linear")
    )
    warmup: int = setting(400, "number of warm-up updates", minimum=1)
    updates: int = setting(100_000, "total number of updates", minimum=1)
    update_tokens: int = setting(2**17, "tokens per update, independent of the number of GPUs", minimum=16)
    batch_tokens: int = setting(4096, "padded tokens in each batch of an update", minimum=16)
    max_length: int = setting(256, "maximum sentence length in subwords", minimum=8)

    def get_validation_errors(self) -> list[str]:
        if self.heads > 0 and self.width % self.heads:
            return [f"model.width={self.width} must be a multiple of model.heads={self.heads}."]
        return []


@dataclass(kw_only=True)
class TrainSettings(BaseSettings):
    init: Path | None = setting(None, "a model directory or fairseq checkpoint to fine-tune on each arm")
    precision: str = setting(
        "auto",
        "auto: bf16 if the hardware supports it, else fp16 on a GPU and fp32 on a CPU",
        choices=("auto", "bf16", "fp16", "fp32"),
    )
    fairseq: dict[str, Any] = setting({}, "other options of fairseq-train, as in train.fairseq.clip_norm=1")
    fused: bool = setting(True, "use the faster fused layers, loss and Adam; false uses fairseq's")
    pass_tokens: int | None = setting(
        None,
        "tokens per forward pass; null: what fits in GPU memory, or one batch on a CPU",
        minimum=1,
        keyed=False,
    )
    compile: bool | None = setting(
        None, "use compiled GPU kernels; null: if the run is long enough to amortize compilation", keyed=False
    )
    validations: int = setting(10, "number of times to compute the validation loss", minimum=0)
    checkpoint_seconds: float = setting(300, "interval between checkpoints", minimum=0, keyed=False)
    archive: Path | None = setting(None, "path of fairseq-0.12.2.tar.gz, for offline machines", keyed=False)
