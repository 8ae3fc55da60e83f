"""A small encoder with random weights, saved as a Hugging Face model."""

import json

WORDS = ["the", "cat", "dog", "sees", "a", "bird", "le", "chat", "chien", "voit", "un", "oiseau", "."]


def save_encoder(directory, *, with_head=True, predicted_word=None, with_modules=False):
    """Save and return the model. Its masked-token head always predicts `predicted_word`, if that is set.

    `with_modules` adds sentence-transformers modules like LaBSE's.
    """
    import torch
    import transformers
    from safetensors.torch import save_file

    torch.manual_seed(0)
    vocabulary = {word: i for i, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS])}
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    config = transformers.BertConfig(
        vocab_size=len(vocabulary), max_position_embeddings=32, initializer_range=0.5, **sizes
    )
    model = (transformers.BertForMaskedLM if with_head else transformers.BertModel)(config).eval()
    if predicted_word:
        model.cls.predictions.bias.data[vocabulary[predicted_word]] = 1000
    model.save_pretrained(directory)
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(directory)
    if with_modules:
        modules = {"": "Transformer", "1_Pooling": "Pooling", "2_Dense": "Dense"}
        pooling = {"word_embedding_dimension": 16, "pooling_mode_cls_token": True}
        dense = {"in_features": 16, "out_features": 16, "bias": True, "activation_function": "torch.nn.Tanh"}
        for name, value in {
            "modules.json": [
                {"name": path or "0", "path": path, "type": f"sentence_transformers.models.{class_name}"}
                for path, class_name in modules.items()
            ],
            "1_Pooling/config.json": pooling,
            "2_Dense/config.json": dense,
        }.items():
            (directory / name).parent.mkdir(exist_ok=True)
            (directory / name).write_text(json.dumps(value))
        weights = {f"linear.{key}": value for key, value in model.pooler.dense.state_dict().items()}
        save_file(weights, directory / "2_Dense/model.safetensors")
    return model
