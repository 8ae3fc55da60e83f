"""Small models with random weights, in the fairseq and Hugging Face formats."""

import argparse
import io
import json

import pytest
import sentencepiece
import torch

SENTENCES = [
    "I am a tall baker.",
    "Hi! My friend is a quiet sailor, and we met near the harbour today.",
    "They like young doctors.",
    "Yes",
    "What do you think about the old farmers who live behind the castle?",
]
LAYER_COUNT, HIDDEN_SIZE, FEED_FORWARD_SIZE, HEAD_COUNT = 2, 64, 64, 4


def write_sentencepiece_model(path):
    """Train a SentencePiece model on `SENTENCES`, and return its subwords without the special ones."""
    model = io.BytesIO()
    options = {"vocab_size": 70, "model_type": "bpe", "character_coverage": 1, "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(SENTENCES), model_writer=model, **options)
    path.write_bytes(model.getvalue())
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return [processor.id_to_piece(token_id) for token_id in range(3, len(processor))]


@torch.no_grad()
def randomize_weights(model, standard_deviation):
    """New models have zero biases and unit gains, which would hide a bug in the handling of either."""
    generator = torch.Generator().manual_seed(0)
    for name, weight in model.named_parameters():
        if "embed_positions" not in name:
            noise = torch.randn(weight.shape, generator=generator) * standard_deviation
            weight.copy_(noise + (1 if "norm.weight" in name else 0))
    return model.eval()


def write_fairseq_checkpoint(directory, pre_norm=True, layer_count=LAYER_COUNT, **options):
    """Write `checkpoint_best.pt` and its vocabulary as stock fairseq does, and return the checkpoint path."""
    from toxsieve.train.checkpoints import load_fairseq_dictionary
    from toxsieve.train.fairseq_compat import import_fairseq

    import_fairseq()
    from fairseq.models.transformer import TransformerModel

    directory.mkdir(parents=True, exist_ok=True)
    entries = "".join(f"{subword} 1\n" for subword in write_sentencepiece_model(directory / "spm.model"))
    for lang in ("en", "fr"):
        (directory / f"dict.{lang}.txt").write_text(entries, "utf-8")
    args = argparse.Namespace(arch="transformer", share_all_embeddings=True, **options)
    side_options = {"layers": layer_count, "embed_dim": HIDDEN_SIZE, "ffn_embed_dim": FEED_FORWARD_SIZE}
    side_options |= {"attention_heads": HEAD_COUNT, "normalize_before": pre_norm}
    for side in ("encoder", "decoder"):
        for name, value in side_options.items():
            setattr(args, f"{side}_{name}", value)
    dictionary = load_fairseq_dictionary(directory / "dict.en.txt")
    task = argparse.Namespace(source_dictionary=dictionary, target_dictionary=dictionary)
    model = randomize_weights(TransformerModel.build_model(args, task), 0.18)
    torch.save({"args": args, "model": model.state_dict()}, directory / "checkpoint_best.pt")
    return directory / "checkpoint_best.pt"


def write_hf_model(directory, family):
    """Write a model with its family's real tokenizer class, and return `directory`.

    Args:
        family: `nllb`, `m2m100`, `marian` (English to French) or `marian_many` (several target languages).
    """
    transformers = pytest.importorskip("transformers")
    directory.mkdir(parents=True, exist_ok=True)
    spm_path, vocab_path = directory / "sentencepiece.bpe.model", directory / "vocab.json"
    symbols = ["<s>", "<pad>", "</s>", "<unk>", *write_sentencepiece_model(spm_path)]
    if is_marian := family.startswith("marian"):
        language_tags = [">>deu<<", ">>fra<<"] if family == "marian_many" else []
        symbols = ["</s>", *symbols[3:], *language_tags, "<pad>"]
    token_ids = {symbol: token_id for token_id, symbol in enumerate(symbols)}
    vocab_path.write_text(json.dumps(token_ids))
    if family == "nllb":
        splits = [(symbol[:n], symbol[n:]) for symbol in symbols[4:] for n in range(len(symbol))]
        merges = [split for split in splits if set(split) <= token_ids.keys()]
        tokenizer = transformers.NllbTokenizer(vocab=token_ids, merges=merges)
    elif family == "m2m100":
        tokenizer = transformers.M2M100Tokenizer(str(vocab_path), str(spm_path))
    else:
        languages = {"source_lang": "en", "target_lang": "fr" if family == "marian" else "mul"}
        tokenizer = transformers.MarianTokenizer(str(spm_path), str(spm_path), str(vocab_path), **languages)
    tokenizer.save_pretrained(directory)
    vocabulary_size = len(symbols) if is_marian else len(symbols) + 210  # these append language tags
    model = build_hf_model(is_marian, vocabulary_size, token_ids["<pad>"], token_ids["</s>"], hidden_size=32)
    randomize_weights(model, 0.25).save_pretrained(directory)
    return directory


def build_hf_model(is_marian, vocabulary_size, pad_id, eos_id, hidden_size=HIDDEN_SIZE):
    """Return a newly initialized Marian or M2M-100 model."""
    import transformers

    options = {"vocab_size": vocabulary_size, "d_model": hidden_size, "max_position_embeddings": 64}
    options |= {"pad_token_id": pad_id, "eos_token_id": eos_id}
    options |= {"scale_embedding": True, "activation_function": "relu"}
    for side in ("encoder", "decoder"):
        options |= {f"{side}_layers": LAYER_COUNT, f"{side}_attention_heads": HEAD_COUNT}
        options[f"{side}_ffn_dim"] = FEED_FORWARD_SIZE
    if is_marian:
        return transformers.MarianMTModel(transformers.MarianConfig(decoder_start_token_id=pad_id, **options))
    return transformers.M2M100ForConditionalGeneration(transformers.M2M100Config(**options))
