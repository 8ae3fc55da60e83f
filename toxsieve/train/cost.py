"""The FLOP count of a training run, and its estimated time on H100 GPUs. Does not import PyTorch."""

from tabulate import tabulate

from toxsieve.train.settings import ModelSettings, VocabSettings
from toxsieve.train.tokenizer import SentencePieceModel

_LONG_TRAINING_FLOPS = 3e16
_NLLB_VOCABULARY_SIZE = 256_000

# The three H100 constants are assumptions. `benchmarks/training.py` measures the first two.
_H100_FLOPS_PER_SECOND = 0.4 * 7.9e14
"""40% of the throughput of a large bf16 matrix multiplication."""
_HOST_SECONDS_PER_LAYER = 0.002
"""The time to launch a layer's roughly 200 kernels: a lower bound, however few tokens a rank has."""
_NVLINK_BYTES_PER_SECOND = 3e11
"""Two thirds of the nominal bandwidth in each direction."""
_NON_PADDING_FRACTION = 0.92
"""The fraction of `model.update_tokens` that is not padding. The fused layers skip padding."""


def count_flops(model: ModelSettings, vocab_size: int, source_tokens: float, target_tokens: float) -> float:
    """Return the FLOPs of the forward and backward passes: six per linear-layer weight and token."""
    square, feed_forward = model.width**2, 2 * model.width * model.feed_forward
    per_source = model.encoder_layers * (4 * square + feed_forward) + model.decoder_layers * 2 * square
    per_target = model.decoder_layers * (6 * square + feed_forward) + vocab_size * model.width
    return 6.0 * (source_tokens * per_source + target_tokens * per_target)


def is_long_training(model: ModelSettings, vocabulary_size: int) -> bool:
    """Return whether training takes minutes on a fast GPU, which is enough to amortize compilation."""
    token_count = model.updates * model.update_tokens
    return count_flops(model, vocabulary_size, token_count, token_count) >= _LONG_TRAINING_FLOPS


def estimate_hours(model: ModelSettings, vocabulary_size: int, gpu_count: int) -> float:
    """Return the duration of one training run on `gpu_count` H100s of one node."""
    rank_tokens = _NON_PADDING_FRACTION * model.update_tokens / gpu_count
    device_seconds = count_flops(model, vocabulary_size, rank_tokens, rank_tokens) / _H100_FLOPS_PER_SECOND
    host_seconds = (model.encoder_layers + model.decoder_layers) * _HOST_SECONDS_PER_LAYER
    gradient_bytes = 4 * count_weights(model, vocabulary_size)
    all_reduce_seconds = 2 * (1 - 1 / gpu_count) * gradient_bytes / _NVLINK_BYTES_PER_SECOND
    return model.updates * (max(device_seconds, host_seconds) + all_reduce_seconds) / 3600


def count_weights(model: ModelSettings, vocabulary_size: int) -> int:
    """Return the number of weights in the embedding and the linear layers."""
    return round(count_flops(model, vocabulary_size, 1, 1) / 6)


def format_training_cost(
    model: ModelSettings, vocab: VocabSettings, training_count: int, gpu_count: int
) -> str:
    """Return the GPU-hours of `training_count` models on `gpu_count` GPUs each, and on other counts."""
    sizes = estimate_vocabulary_sizes(vocab)
    if not is_long_training(model, max(sizes)):
        return (
            "GPU-hours: not estimated, since the FLOP count does not predict the time of a model this small."
        )
    gpu_counts = sorted({1, 8, gpu_count})
    hours = {(size, gpus): estimate_hours(model, size, gpus) for size in sizes for gpus in gpu_counts}
    totals = dict.fromkeys(f"{hours[size, gpu_count] * gpu_count * training_count:,.1f}" for size in sizes)
    rows = [(size, gpus, value, value * gpus * training_count) for (size, gpus), value in hours.items()]
    headers = "vocabulary", "GPUs/model", "hours/model", f"GPU-hours for {training_count} models"
    lines = [
        f"GPU-hours: an estimated {' to '.join(totals)} for training on H100s, from the model's FLOP "
        "count at an assumed 40% of their bf16 rate. Translation is not included.",
        tabulate(rows, headers, "plain", floatfmt=",.1f", intfmt=","),
    ]
    if len(sizes) > 1:
        lines.append("The vocabulary is trimmed to the subwords that the corpus uses.")
    return "\n".join(lines)


def estimate_vocabulary_sizes(vocab: VocabSettings) -> list[int]:
    """Return the size, or a typical and the maximum size if it depends on the corpus."""
    if vocab.model is None:
        return [vocab.size]
    # In a dry run, only NLLB's model can be missing, because it is not downloaded.
    size = len(SentencePieceModel(vocab.model)) if vocab.model.is_file() else _NLLB_VOCABULARY_SIZE
    return sorted({min(size, VocabSettings().size), size}) if vocab.trim else [size]
