"""Loading a supported Hugging Face model, and tokenizing with the language tags that its family expects."""

import re
import warnings
from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from toxsieve.errors import UserError
from toxsieve.pretrained.huggingface import download_model, load_model, load_tokenizer, read_model_config
from toxsieve.text.languages import Direction, find_closest_tag, get_candidate_codes, get_english_name
from toxsieve.translate.settings import HfSettings

SUPPORTED_MODEL_TYPES = {"m2m_100": "NLLB, M2M-100", "marian": "Marian", "t5": "T5"}
MAX_SOURCE_TOKENS = 256
"""Longer sources are split. These models were trained on sentences, and omit text well below their limit."""
_LANGUAGE_TAG_PATTERNS = {
    "m2m_100": re.compile(r"([a-z]{3}_[A-Z][a-z]{3})|__(\w+)__"),
    "marian": re.compile(r">>(\w+)<<"),
    "t5": re.compile(r"<2(\w+)>"),
}
_T5_TASK_PATTERN = re.compile(r"translation_(\w+)_to_(\w+)")


@cache
def download_seq2seq_model(name: str) -> Path:
    """Download `OWNER/NAME[@REVISION]` and return its directory. An unsupported model fails at its config."""
    return download_model(name, validate=read_seq2seq_config)


def read_seq2seq_config(model_directory: Path, name: str = "") -> dict[str, Any]:
    """Return the model's config.json. `name`, if any, replaces the directory in messages.

    Raises:
        UserError: The model is quantized, or its type is not in `SUPPORTED_MODEL_TYPES`.
    """
    config, label = read_model_config(model_directory, name), name or model_directory
    if config["model_type"] not in SUPPORTED_MODEL_TYPES:
        raise UserError(
            f"{label} has the model type {config['model_type']}, and toxsieve supports "
            f"{', '.join(SUPPORTED_MODEL_TYPES.values())}. A chat model can be served, and used as api:MODEL."
        )
    if config.get("quantization_config"):
        raise UserError(f"{label} is quantized. Use the original model, with decode.precision=int8.")
    return config


def load_seq2seq_model(model_directory: Path, dtype: str = "float32") -> Any:
    """Return the model as transformers' `AutoModelForSeq2SeqLM` loads it."""
    return load_model(model_directory, "AutoModelForSeq2SeqLM", dtype)


@cache
def _load_tokenizer_and_tags(model_directory: Path) -> tuple[Any, dict[str, int], dict[str, str]]:
    """Return the tokenizer, its vocabulary, and its language tokens by tag. Cached across directions."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Recommended: pip install sacremoses")  # Marian never calls it
        tokenizer = load_tokenizer(model_directory)
    vocabulary = tokenizer.get_vocab() | getattr(tokenizer, "lang_token_to_id", {})
    pattern = _LANGUAGE_TAG_PATTERNS[read_seq2seq_config(model_directory)["model_type"]]
    matches = filter(None, map(pattern.fullmatch, vocabulary))
    return tokenizer, vocabulary, {match[match.lastindex or 0]: match[0] for match in matches}


class HfTokenizer:
    """A model's tokenizer for one direction.

    Attributes:
        tokenizer: The transformers tokenizer.
        source_prefix_ids: The language tag or task prefix that precedes each source.
        source_suffix_ids: The tokens that follow each source, including EOS.
        target_prefix_ids: The tokens that are forced at the start of each output.

    Raises:
        UserError: The model does not support `direction`, or `settings` names an unknown tag.
    """

    def __init__(self, model_directory: Path, direction: Direction, settings: HfSettings) -> None:
        self.model_directory, self.config = model_directory, read_seq2seq_config(model_directory)
        self.model_name = _format_model_name(model_directory)
        self.tokenizer, self._vocabulary, self._tags = _load_tokenizer_and_tags(model_directory)
        self._control_ids = {*self.tokenizer.all_special_ids, *map(self._vocabulary.get, self._tags.values())}
        self._direction, self._settings = direction, settings
        self.max_positions = self.config.get("max_position_embeddings", 2 * MAX_SOURCE_TOKENS)
        self.max_source_length = min(MAX_SOURCE_TOKENS, self.max_positions)
        self.source_prefix_ids: list[int] = []
        self.source_suffix_ids: list[int] = [self.tokenizer.eos_token_id]
        self.target_prefix_ids: list[int] = []
        model_type = self.config["model_type"]
        if model_type == "m2m_100":
            is_tag_last = getattr(self.tokenizer, "legacy_behaviour", False)  # fine-tuned in that format
            (self.source_suffix_ids if is_tag_last else self.source_prefix_ids).append(
                self._get_tag_id("src")
            )
            self.target_prefix_ids = [self._get_tag_id("tgt")]
        elif model_type == "t5" and (settings.prefix is not None or not self._tags):
            prefix = self._get_task_prefix() if settings.prefix is None else settings.prefix
            [self.source_prefix_ids] = self._encode_plain_text(text=[prefix.strip()])
        elif model_type == "t5":
            # As in MADLAD-400's training, the tag is tokenized as text, which may add a leading space token.
            token = self.tokenizer.convert_ids_to_tokens(self._get_tag_id("tgt"))
            self.source_prefix_ids = self.tokenizer(token, add_special_tokens=False)["input_ids"]
        else:
            if settings.src_tag is None:
                self._check_declared_language("src")
            if self._tags or settings.tgt_tag:
                self.source_prefix_ids = [self._get_tag_id("tgt")]
            else:
                self._check_declared_language("tgt")

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Return the encoder input for each text, with the source prefix and suffix."""
        rows = self._encode_plain_text(text=list(texts))
        return [[*self.source_prefix_ids, *ids, *self.source_suffix_ids] for ids in rows]

    def decode(self, rows: list[list[int]]) -> list[str]:
        """Return the text of each output. `rows` must not include `target_prefix_ids`."""
        return self.tokenizer.batch_decode(rows, skip_special_tokens=True, clean_up_tokenization_spaces=False)

    def tokenize_sources(self, texts: Sequence[str]) -> list[tuple[list[int], list[str]]]:
        """Return each text's token IDs and subwords, without tags or EOS."""
        rows = self._encode_plain_text(text=list(texts))
        return [(ids, [self._source_subwords[token_id] for token_id in ids]) for ids in rows]

    def tokenize_targets(self, texts: Sequence[str]) -> list[tuple[list[int], list[str]]]:
        """Like `tokenize_sources`, for texts in the target language."""
        if self.config["model_type"] != "marian":  # only Marian has a separate target tokenizer
            return self.tokenize_sources(texts)
        rows = self._encode_plain_text(text_target=list(texts))
        return [(ids, self.tokenizer.convert_ids_to_tokens(ids)) for ids in rows]

    @cached_property
    def _source_subwords(self) -> dict[int, str]:
        """By token ID. If a Marian model has two vocabularies, `convert_ids_to_tokens` uses the target's."""
        return {token_id: subword for subword, token_id in self._vocabulary.items()}

    def _encode_plain_text(self, **texts: list[str]) -> list[list[int]]:
        """Tokenize so that `</s>` or `fra_Latn` in a text is ordinary text, not a control token."""
        rows = self.tokenizer(**texts, add_special_tokens=False, split_special_tokens=True, verbose=False)
        # Some tokenizers still produce control tokens, because these are also ordinary subwords.
        control_ids, unk_id = self._control_ids, self.tokenizer.unk_token_id
        return [[unk_id if token in control_ids else token for token in ids] for ids in rows["input_ids"]]

    def _get_tag_id(self, side: str) -> int:
        """Return the token ID of the language tag for `side`, which is `src` or `tgt`."""
        lang, option = getattr(self._direction, side), f"hf.{side}_tag"
        if (user_tag := getattr(self._settings, f"{side}_tag")) is not None:
            if (token := self._tags.get(user_tag, user_tag)) not in self._vocabulary:
                raise UserError(f"{option}={user_tag} is not a token of {self.model_name}.")
            return self._vocabulary[token]
        if (tag := find_closest_tag(lang, self._tags)) is None:
            raise UserError(f"{self.model_name} has no tag for {lang}. To use another tag, set {option}=.")
        return self._vocabulary[self._tags[tag]]

    def _get_task_prefix(self) -> str:
        """Return T5's prefix. An undeclared direction is an error, because T5 would output German."""
        tasks, direction = self.config.get("task_specific_params") or {}, self._direction
        matches = list(filter(None, map(_T5_TASK_PATTERN.fullmatch, tasks)))
        for match in matches:
            if find_closest_tag(direction.src, [match[1]]) and find_closest_tag(direction.tgt, [match[2]]):
                return tasks[match[0]].get("prefix", "")
        if supported := ", ".join("-".join(match.groups()) for match in matches):
            hint = "To try anyway, set hf.prefix=."
            raise UserError(f"{self.model_name} translates {supported}, not {direction}. {hint}")
        return f"translate {get_english_name(direction.src)} to {get_english_name(direction.tgt)}:"

    def _check_declared_language(self, side: str) -> None:
        """Check Marian's declared language or list, such as `es+de`. A language family cannot be checked."""
        source, target = (getattr(self.tokenizer, f"{key}_lang", None) or "" for key in ("source", "target"))
        declared = [get_candidate_codes(label) for label in (source if side == "src" else target).split("+")]
        lang = getattr(self._direction, side)
        if all(declared) and get_candidate_codes(lang) and not any(lang in codes for codes in declared):
            hint = f" If it was fine-tuned on {lang}, set hf.src_tag={source}." if side == "src" else ""
            raise UserError(f"{self.model_name} translates {source}-{target}, not {self._direction}.{hint}")


def _format_model_name(model_directory: Path) -> str:
    """Return `hf:OWNER/NAME` for `models--OWNER--NAME/snapshots/COMMIT` in the hub cache, else the path."""
    if model_directory.match("models--*/snapshots/*"):
        return "hf:" + "/".join(model_directory.parts[-3].split("--")[1:])
    return str(model_directory)
