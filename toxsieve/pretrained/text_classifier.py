"""A Hugging Face sequence classifier. Importing this module imports torch."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from toxsieve.errors import UserError
from toxsieve.pretrained.huggingface import load_model
from toxsieve.pretrained.sentence_encoder import BatchTokenizer, select_device_and_dtype


class TextClassifier:
    """Scores the label at `label_index`, with the activation of transformers' text-classification pipeline.

    Raises:
        UserError: The model in `directory` cannot be loaded, or has no padding token.
    """

    def __init__(self, directory: Path, label_index: int) -> None:
        self._device, dtype = select_device_and_dtype(exact=True)
        self._tokenizer, self._label_index = BatchTokenizer(directory), label_index
        self._model = load_model(directory, "AutoModelForSequenceClassification", dtype).to(self._device)
        if self._model.config.pad_token_id is None or self._tokenizer.tokenizer.pad_token_id is None:
            raise UserError(f"The classifier in {directory} has no padding token, which batches need.")

    @torch.inference_mode()
    def score_texts(self, texts: Sequence[str]) -> np.ndarray:
        """Return the label's probability for each of `texts`, or the output of a regression model."""
        values, config = np.empty(len(texts)), self._model.config
        token_ids = self._tokenizer.encode_texts(texts)
        for indices, batch in self._tokenizer.iterate_batches(token_ids, self._device):
            outputs = self._model(**batch).logits.float()
            if config.problem_type != "regression":
                is_independent = config.problem_type == "multi_label_classification" or config.num_labels == 1
                outputs = outputs.sigmoid() if is_independent else outputs.softmax(-1)
            values[indices] = outputs[:, self._label_index].cpu().numpy()
        return values
