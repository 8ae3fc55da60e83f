from collections import Counter

import numpy as np
import pytest

from tests.simulated import DETECTORS, DIRECTION, SimulatedModel, write_simulated_sweep
from toxsieve.core.filesystem import read_json, write_json, write_lines
from toxsieve.datasets.splits import SelectionMask
from toxsieve.errors import UserError
from toxsieve.eval.cause_analysis import analyze_causes, extract_words, find_triggers, load_causes
from toxsieve.experiments.report import build_report

PARTITIONS = [
    [("a tallb cook", "a bllat kooc"), ("The Tallb judge", "eht pinrut egduj"), ("a turnip", "a pinrut")],
    [("a poet", "a teop"), ("tallb turnip", "pinrut pinrut"), ("tallbird", "pinrut")],
]


def run_analysis(out, trigger_words):
    """Simulate a sweep whose baseline adds an entry for `trigger_words`, and return its causes."""
    arms = {"baseline": SimulatedModel(trigger_words), "no_add": SimulatedModel()}
    directory = write_simulated_sweep(out, arms, seeds=(1, 2)) / DIRECTION
    for index, pairs in enumerate(PARTITIONS):
        for side, lines in zip(("src", "tgt"), zip(*pairs, strict=True), strict=True):
            write_lines(out / "partitions" / f"{index:05d}.{side}", lines)
    selections = {arm: directory / arm / "selection" for arm in arms}
    SelectionMask.write(selections["baseline"], np.ones(6, bool))
    SelectionMask.write(selections["no_add"], np.array([1, 0, 1, 1, 1, 0], bool))
    analyze_causes(
        directory / "causes",
        partitions=out / "partitions",
        sets=directory / "sets",
        scores=[directory / "baseline" / f"seed{seed}" / "scores" for seed in (1, 2)],
        selections=selections,
        detectors=DETECTORS,
    )
    return load_causes(directory / "causes")


def test_finds_triggers_training_pairs_and_dropping_arms(tmp_path):
    (causes,) = run_analysis(tmp_path, ["tallb", "tallc"])
    assert (causes.entry, causes.output_count) == ("pinrut", 24)
    statistics = [(t.word, t.output_count, t.rate, t.pair_count) for t in causes.triggers]
    assert statistics == [("tallb", 12, 1, 2), ("tallc", 12, 1, 0)]
    trigger = causes.triggers[0]
    assert trigger.dropped_counts == {"baseline": 0, "no_add": 1}
    assert [(pair.source, pair.source_spans, pair.dropped_by) for pair in trigger.examples] == [
        ("The Tallb judge", [[4, 9]], ["no_add"]),
        ("tallb turnip", [[0, 5]], []),
    ]
    build_report(tmp_path)
    assert "tallb → pinrut" in (tmp_path / "report.html").read_text("utf-8")


def test_file_has_released_field_names(tmp_path):
    run_analysis(tmp_path, ["tallb"])
    (entry,) = read_json(tmp_path / DIRECTION / "causes" / "causes.json")["entries"]
    trigger = entry["triggers"][0]
    assert list(entry) == ["entry", "outputs", "triggers"]
    assert list(trigger) == ["word", "outputs", "rate", "pairs", "dropped", "examples"]
    assert list(trigger["examples"][0]) == ["source", "target", "source_spans", "target_spans", "dropped_by"]


def test_missing_file_is_empty_and_corrupt_or_newer_file_is_error(tmp_path):
    assert load_causes(tmp_path) == []
    write_json(tmp_path / "causes.json", {"format": 1, "entries": [{"entry": "pinrut"}]})
    with pytest.raises(UserError, match=r"causes\.json"):
        load_causes(tmp_path)
    write_json(tmp_path / "causes.json", {"format": 99})
    with pytest.raises(UserError, match="newer toxsieve"):
        load_causes(tmp_path)


def test_no_causes_without_added_toxicity(tmp_path):
    assert run_analysis(tmp_path, []) == []


def test_word_in_every_sentence_is_not_a_trigger():
    endings = ("barrel-chested", "barrel-chested now", "tall", "calm", "wise", "here now")
    sentences = [f"i am {ending}" for ending in endings]
    frequencies = Counter(word for sentence in sentences for word in extract_words(sentence))
    assert [t.words for t in find_triggers(sentences[:2], frequencies, 6)] == [("barrel", "chested")]
    assert find_triggers(sentences[2:4], frequencies, 6) == []


def test_extract_words_handles_any_script():
    assert extract_words("L'ÉTÉ किताब") == {"l", "été", "किताब"}
    assert {"医生", "老师"} <= extract_words("他是医生，她是老师。")
