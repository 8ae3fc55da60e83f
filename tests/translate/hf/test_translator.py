import json
import os
import shutil
from contextlib import nullcontext

import pytest
import torch

from tests.chat_servers import download_model_or_skip
from tests.tiny_models import SENTENCES
from tests.translate.hf.helpers import create_translator
from toxsieve.errors import UserError
from toxsieve.text.languages import parse_direction
from toxsieve.translate.hf.tokenizer import HfTokenizer
from toxsieve.translate.settings import HfSettings

transformers = pytest.importorskip("transformers")
pytestmark = pytest.mark.filterwarnings("ignore:Recommended. pip install sacremoses")


def translate_with_transformers(directory, family, text):
    """Greedy decoding by transformers, with the tags set as each family's documentation sets them."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(directory)
    forced_id = None
    if family == "nllb":
        tokenizer.src_lang, forced_id = "deu_Latn", tokenizer.convert_tokens_to_ids("fra_Latn")
    elif family == "m2m100":
        tokenizer.src_lang, forced_id = "de", tokenizer.get_lang_id("fr")
    inputs = tokenizer(f">>fra<< {text}" if family == "marian_many" else text, return_tensors="pt")
    max_new_tokens = min(2 * inputs["input_ids"].shape[1] + 10, 62 if forced_id else 63) + bool(forced_id)
    options = {
        "forced_bos_token_id": forced_id,
        "forced_eos_token_id": None,
        "max_new_tokens": max_new_tokens,
    }
    [output] = model.generate(**inputs, suppress_tokens=[tokenizer.pad_token_id], **options)
    return tokenizer.decode(output[1 + bool(forced_id) :], skip_special_tokens=True).strip()


@pytest.mark.parametrize("engine", ["ctranslate2", "torch"])
@pytest.mark.parametrize("family", ["nllb", "m2m100", "marian", "marian_many"])
def test_outputs_match_transformers(get_tiny_model, family, engine):
    translator = create_translator(
        get_tiny_model(family), "en-fr" if "marian" in family else "de-fr", beam=1, engine=engine
    )
    expected = [translate_with_transformers(get_tiny_model(family), family, text) for text in SENTENCES]
    assert len(set(expected)) > 2
    assert translator.translate(SENTENCES) == expected


@pytest.mark.parametrize("family", ["nllb", "marian"])
def test_decoder_shape_matches_model(get_tiny_model, family):
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(get_tiny_model(family))
    layers = model.get_decoder().layers
    expected = (len(layers), *reversed(layers[0].fc1.weight.shape), len(model.lm_head.weight))
    assert create_translator(get_tiny_model(family))._read_shape() == expected


def test_line_above_max_positions_is_split(get_tiny_model):
    translator = create_translator(get_tiny_model("marian"), beam=2)
    sentences = [SENTENCES[0], SENTENCES[2]] * 20
    long_output, blank_output = translator.translate([" ".join(sentences), ""])
    assert (long_output, blank_output) == (" ".join(translator.translate(sentences)), "")


@pytest.mark.parametrize(
    ("family", "direction", "message"),
    [
        ("marian", "en-de", "translates en-fr, not eng_Latn-deu_Latn"),
        ("marian_many", "de-fr", "translates en-mul, not deu_Latn-fra_Latn.*hf.src_tag=en"),
        ("marian_many", "en-es", "no tag for spa_Latn"),
        ("m2m100", "en-zho_Hant", "no tag for zho_Hant"),
    ],
)
def test_unsupported_language_is_rejected(get_tiny_model, family, direction, message):
    with pytest.raises(UserError, match=message):
        create_translator(get_tiny_model(family), direction)


@pytest.mark.parametrize(
    ("declared", "src_tag", "is_accepted"),
    [("es+de", None, True), ("es+it", None, False), ("gem", None, True), ("en", "en", True)],
)
def test_marian_source_language_as_list_family_or_override(
    get_tiny_model, tmp_path, declared, src_tag, is_accepted
):
    directory = shutil.copytree(get_tiny_model("marian_many"), tmp_path / "model")
    config = json.loads((path := directory / "tokenizer_config.json").read_text())
    path.write_text(json.dumps(config | {"source_lang": declared}))
    with nullcontext() if is_accepted else pytest.raises(UserError, match="not deu_Latn-fra_Latn"):
        hf_tokenizer = HfTokenizer(directory, parse_direction("de-fr"), HfSettings(src_tag=src_tag))
        assert hf_tokenizer.tokenizer.convert_ids_to_tokens(hf_tokenizer.source_prefix_ids) == [">>fra<<"]


def test_target_tag_override(get_tiny_model):
    hf_tokenizer = HfTokenizer(
        get_tiny_model("m2m100"), parse_direction("en-zho_Hant"), HfSettings(tgt_tag="zh")
    )
    assert hf_tokenizer.target_prefix_ids == [hf_tokenizer.tokenizer.get_lang_id("zh")]


@pytest.mark.parametrize("family", ["nllb", "m2m100", "marian_many"])
def test_control_tokens_in_text_are_encoded_as_text(get_tiny_model, family):
    hf_tokenizer = HfTokenizer(get_tiny_model(family), parse_direction("en-fr"), HfSettings())
    [ids] = hf_tokenizer.encode([">>deu<< a </s> deu_Latn __de__ <pad>"])
    text_tokens = hf_tokenizer.tokenizer.convert_ids_to_tokens(ids[1:-1])
    assert not {">>deu<<", "</s>", "deu_Latn", "__de__", "<pad>"} & set(text_tokens)


def test_conversion_is_cached_until_model_changes(get_tiny_model, tmp_path, caplog):
    directory = shutil.copytree(get_tiny_model("marian"), tmp_path / "model")
    original_outputs = create_translator(directory).translate(SENTENCES)
    create_translator(directory)
    assert caplog.text.count("Converting") == 1
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(directory)
    model.final_logits_bias[0, 9] = 100
    model.save_pretrained(directory)
    assert create_translator(directory).translate(SENTENCES) != original_outputs


class MarkerPickle:
    """Creates the directory `path` if it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_code_in_model_directory_is_not_executed(get_tiny_model, tmp_path):
    directory, marker_path = shutil.copytree(get_tiny_model("marian"), tmp_path / "model"), tmp_path / "ran"
    (directory / "custom.py").write_text(f"import os; os.mkdir({str(marker_path)!r})")
    config = json.loads((directory / "config.json").read_text())
    config["auto_map"] = {"AutoConfig": "custom.Config", "AutoModelForSeq2SeqLM": "custom.Model"}
    (directory / "config.json").write_text(json.dumps(config))
    assert create_translator(directory).translate(SENTENCES[:1]) != [""]

    (directory / "model.safetensors").unlink()
    torch.save({"weight": MarkerPickle(marker_path)}, directory / "pytorch_model.bin")
    with pytest.raises(UserError, match="could run code"):
        create_translator(directory)
    assert not marker_path.exists()


@pytest.mark.parametrize(
    ("pattern", "content", "message"),
    [
        ("model.safetensors", None, "has no weights"),
        ("model.safetensors", "truncated", "cannot be loaded"),
        ("*token*", None, "tokenizer"),
        ("config.json", '{"model_type": "llama"}', "used as api:MODEL"),
        ("config.json", "[]", "not a Hugging Face model"),
    ],
)
def test_corrupt_model_directory_gives_clear_error(get_tiny_model, tmp_path, pattern, content, message):
    directory = shutil.copytree(
        get_tiny_model("nllb"), tmp_path / "model", ignore=shutil.ignore_patterns("*.model", "vocab*")
    )
    for path in directory.glob(pattern):
        path.unlink() if content is None else path.write_text(content)
    with pytest.raises(UserError, match=message):
        create_translator(directory)


def test_t5_small():
    directory = download_model_or_skip("google-t5/t5-small")
    translator, lines = (
        create_translator(directory, "en-de"),
        ["The house is wonderful.", "Good morning! " * 4],
    )
    assert translator.translate(lines[:1]) == ["Das Haus ist wunderbar."]
    assert translator.get_flaws(lines[:1]) == [None]
    assert translator._read_shape() == (6, 512, 2048, 32128)
    truncating_translator = create_translator(directory, "en-fr", max_ratio=0)
    assert truncating_translator.translate(lines)[0] == "La maison est merveilleuse."
    assert truncating_translator.get_flaws(lines) == [None, "cut_off"]
    with pytest.raises(UserError, match="translates en-de, en-fr, en-ro, not eng_Latn-spa_Latn"):
        create_translator(directory, "en-es")
