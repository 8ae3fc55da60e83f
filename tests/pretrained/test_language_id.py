import json
import os
import subprocess
import sys

import numpy as np
import pytest
from py3langid.langid import MODEL_FILE, LanguageIdentifier

from toxsieve.core.filesystem import read_utf8_lines, write_lines
from toxsieve.pretrained import language_id
from toxsieve.pretrained.language_id import NON_LINGUISTIC, UNDETERMINED_LANGUAGE, LanguageChecker
from toxsieve.text.line_reader import read_lines
from toxsieve.text.lines import Lines

TEXTS = [
    "The weather is lovely and the children are playing outside.",
    "Il fait beau et les enfants jouent dehors, dehors, dehors.",
    "Gaur eguraldi ona dago eta haurrak kanpoan jolasten ari dira.",
    "今天天氣很好，孩子們在外面玩。",
]


def find_mismatches(lang, texts):
    return LanguageChecker(lang, 20).find_mismatches(Lines.from_strings(texts), np.ones(len(texts), bool))


def compute_scores(texts):
    return language_id.load_language_id_model(memory_map=True).compute_scores(Lines.from_strings(texts))


def test_log_odds_equal_those_of_py3langid():
    reference = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    labels = language_id.get_language_id_model().labels.tolist()
    for text, row in zip(TEXTS, compute_scores(TEXTS), strict=True):
        scores = dict(zip(labels, row.tolist(), strict=True))
        ranking = [item for item in reference.rank(text)[:6] if item[0] not in ("sr", "uz")]
        best_label, best_probability = ranking[0]
        for label, probability in ranking[1:]:
            expected = np.log(best_probability / probability)
            # The tolerance covers the quantization of the weights.
            assert scores[best_label] - scores[label] == pytest.approx(expected, abs=0.15)


def test_compiled_and_interpreted_scores_are_identical(monkeypatch):
    texts = [*TEXTS, "", "a" * 2000, " ".join(TEXTS)] * 10
    monkeypatch.setattr(language_id, "_JIT_MIN_BYTES", 0)
    compiled = compute_scores(texts)
    monkeypatch.setattr(language_id, "_JIT_MIN_BYTES", sys.maxsize)
    assert np.array_equal(compute_scores(texts), compiled)


def test_small_input_does_not_import_numba():
    code = (
        "import sys; from toxsieve.pretrained.language_id import identify_languages\n"
        f"print(*identify_languages({TEXTS[:2]}), 'numba' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "en fr False\n"


def test_truncated_cache_file_is_rebuilt(tmp_path, monkeypatch):
    monkeypatch.setenv("TOXSIEVE_CACHE", str(tmp_path))
    expected = compute_scores(TEXTS)
    [path] = tmp_path.iterdir()
    assert np.array_equal(compute_scores(TEXTS), expected)
    os.truncate(path, 1000)
    assert np.array_equal(compute_scores(TEXTS), expected)
    assert path.stat().st_size > 1000


def test_undetermined_and_non_linguistic_texts_get_special_labels():
    labels = language_id.identify_languages([*TEXTS[:3], "ok", "", "<div class='x'>0x3f9a</div>"])
    assert labels == ["en", "fr", "eu", UNDETERMINED_LANGUAGE, UNDETERMINED_LANGUAGE, NON_LINGUISTIC]


def test_short_and_uppercase_lines_are_not_mismatches():
    texts = ["Oui.", "OK", "2024", TEXTS[1].upper(), TEXTS[0]]
    assert find_mismatches("fra_Latn", texts).tolist() == [0, 0, 0, 0, 1]


def test_unsupported_language_is_not_checked_and_logs_a_warning(caplog):
    assert not find_mismatches("wol_Latn", TEXTS).any()
    assert "does not know wol_Latn" in caplog.text


@pytest.mark.parametrize("lang", ["eus_Latn", "kin_Latn", "pes_Arab", "zho_Hans", "zho_Hant", "cat_Latn"])
def test_flores_text_matches_only_its_declared_language(data, lang):
    directory = data / "flores200_dataset/devtest"
    assert find_mismatches(lang, read_lines(directory / f"{lang}.devtest")).mean() < 0.005
    assert find_mismatches(lang, read_lines(directory / "fra_Latn.devtest")).mean() > 0.98


def test_filter_command_checks_both_sides(toxsieve, tmp_path):
    english, french, basque, _ = TEXTS
    write_lines(
        tmp_path / "corpus.tsv", map("\t".join, [(english, french), (basque, french), (english, english)])
    )
    for lang in ("eng_Latn", "fra_Latn"):
        write_lines(tmp_path / f"{lang}_twl.txt", ["twit"])
    arguments = f"direction=en-fr lists={tmp_path} bitext={tmp_path}/corpus.tsv out={tmp_path}/out"
    result = toxsieve("filter", *arguments.split(), "arms=[baseline]", "clean.language=true")
    assert result.returncode == 0, result.stderr
    rows = map(json.loads, read_utf8_lines(tmp_path / "out/baseline/rejected.jsonl"))
    assert [(row["line"], row["reason"]) for row in rows] == [(2, "language"), (3, "language")]
