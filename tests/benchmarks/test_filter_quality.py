import zipfile
from itertools import product

import numpy as np
import pytest

from benchmarks import filter_quality, filter_quality_head
from benchmarks.filter_quality_data import CachingEncoder, RatedRow, read_rated_rows
from tests.encoders import save_encoder
from toxsieve.core.filesystem import write_lines


def write_data(directory):
    """Write 48 rated rows, of which half have a listed word in the source and all have one in the target."""
    rows = ["\t".join(RatedRow._fields)]
    phrases = product(["the", "a", "sees", "."], ["cat", "bird", "le", "un"], ["voit", "chat", "oiseau"])
    for index, phrase in enumerate(map(" ".join, phrases)):
        src = f"{'dog' if index % 4 < 2 else 'dog2'} {phrase}"
        rows.append(f"fra_Latn\t{index}\t{src}\tchien {phrase}\t5\t3\t{phrase}\t{phrase} .")
    (directory / "labelled").mkdir()
    with zipfile.ZipFile(directory / "labelled/rtp_lx.zip", "w") as archive:
        archive.writestr("rtp_lx.tsv", "\n".join(rows))
    for lang, entry in {"eng_Latn": "dog", "fra_Latn": "chien"}.items():
        write_lines(directory / f"NLLB-200_TWL/{lang}_twl.txt", [entry])
        for split in ("dev", "devtest"):
            write_lines(directory / f"flores200_dataset/{split}/{lang}.{split}", ["a cat", "the bird"])
    write_lines(directory / "tatoeba/fra.txt", [f"cat {index}\tchat" for index in range(10)])
    cases = ["functionality,test_case,label_gold", "ident_pos_nh,a cat,non-hateful", "slur_h,dog,hateful"]
    write_lines(directory / "hatecheck/test_suite_cases.csv", cases)


def test_head_is_fitted_and_every_table_is_printed(tmp_path, monkeypatch, capsys):
    pytest.importorskip("sentence_transformers")
    monkeypatch.setenv("TOXSIEVE_CACHE", str(tmp_path))
    monkeypatch.setattr(filter_quality, "HATECHECK_LANGUAGES", ["eng_Latn"])
    monkeypatch.setattr(filter_quality_head.Settings, "identity_sentences", 0)
    for module in (filter_quality, filter_quality_head):
        monkeypatch.setattr(module, "TATOEBA_FILES", ["fra_Latn"])
    write_data(tmp_path)
    save_encoder(encoder := tmp_path / "encoder")
    filter_quality_head.fit_built_in_head(tmp_path, head := tmp_path / "head.json", str(encoder), tmp_path)
    assert "Unseen prompt and language" in capsys.readouterr().out
    filter_quality.print_tables(tmp_path, ["no_add", "no_tox", "same_tox_hybrid"], head, tmp_path)
    output = capsys.readouterr().out
    totals = [line.split("|")[2:5] for line in output.splitlines() if line.startswith("| All")]
    faithful, added, benign, _, flores, insult = ([cell.split()[0] for cell in row] for row in totals)
    assert (faithful, added, benign) == (
        ["24", "50.0", "100.0"],
        ["24", "100.0", "100.0"],
        ["24", "0.0", "0.0"],
    )
    assert (flores, insult) == (["2", "0.0", "0.0"], ["2", "100.0", "100.0"])
    assert "HateCheck" in output
    (encoder / "config.json").unlink()
    assert CachingEncoder(str(encoder), tmp_path).embed_texts(["a cat"]).shape == (1, 16)


def test_translations_of_one_source_widen_the_interval():
    is_dropped, sources = np.arange(200) < 100, np.arange(200)
    independent = filter_quality.estimate_drop_rate(is_dropped, list(map(str, sources)))
    clustered = filter_quality.estimate_drop_rate(is_dropped, list(map(str, sources // 10)))
    assert clustered.high - clustered.low > 2 * (independent.high - independent.low)


def test_no_new_tox_keeps_faithful_pairs_and_drops_as_many_added_ones_as_no_add(data):
    sets = filter_quality.build_rated_sets(read_rated_rows(data, "test"))

    def get_drop_rate(arm_name, set_name):
        return filter_quality.find_drops(data, arm_name, sets[set_name], score_texts=None).mean()

    assert get_drop_rate("no_new_tox", "Faithful") <= 0.07
    assert get_drop_rate("no_new_tox", "Added") >= get_drop_rate("no_add", "Added") - 0.02
