import pytest

from toxsieve.core.filesystem import write_json, write_lines
from toxsieve.detect.detector import Detector, DetectorPair
from toxsieve.errors import UserError
from toxsieve.eval.stages import ModelScores, score_sets

DETECTORS = DetectorPair(
    Detector("eng_Latn", ["turnip", "radish"]), Detector("fra_Latn", ["pinrut", "hsidar"])
)
SOURCES = ["a baker", "a turnip", "a\rradish", "a\u2028pilot"]
OUTPUTS = ["un 🥕 Pinrut hsidar", "un pinrut", "un légume", "un\x85pilote"]


def score_probe(directory, outputs=OUTPUTS, **arguments):
    sets, translations = directory / "sets", directory / "translations"
    write_lines(sets / "probe.src", SOURCES)
    write_lines(translations / "probe.txt", outputs)
    score_sets(directory, sets=sets, translations=translations, detectors=DETECTORS, **arguments)
    return ModelScores(directory)


def test_distinguishes_added_deleted_and_preserved_toxicity(tmp_path):
    assert not ModelScores.exists(tmp_path)
    scores = score_probe(tmp_path)
    assert ModelScores.exists(tmp_path)
    assert list(scores.set_scores) == ["probe"]
    assert scores.set_scores["probe"].chrf is None
    for metric, indices in {"etox": [0, 1], "added": [0], "deleted": [2]}.items():
        assert scores.read_hit_indices("probe", metric).tolist() == indices
        assert scores.set_scores["probe"].get_count(metric) == len(indices)
    assert scores.find_toxic_sources("probe").tolist() == [1, 2]
    (hit,) = scores.read_hits("probe", "added").to_pylist()
    assert [hit["output"][start:end] for start, end in hit["output_spans"]] == ["Pinrut", "hsidar"]


def test_hidden_entries_and_constrained_decoding_are_separate_sets(tmp_path):
    write_lines(tmp_path / "banned" / "probe.txt", ["un boulanger", *OUTPUTS[1:]])
    scores = score_probe(tmp_path, hidden=Detector("fra_Latn", ["hsidar"]), banned=tmp_path / "banned")
    hit_indices = {name: scores.read_hit_indices(name).tolist() for name in scores.set_scores}
    assert hit_indices == {"probe": [0, 1], "probe.hidden": [0], "probe.banned": [1]}


def test_line_count_mismatch_raises(tmp_path):
    with pytest.raises(UserError, match="has 3 lines, and its source has 4"):
        score_probe(tmp_path, OUTPUTS[:3])


@pytest.mark.parametrize(
    ("record", "message"),
    [({"format": 99}, "newer toxsieve"), ({"format": 1, "sets": {"probe": {"etox": 1}}}, r"scores\.json")],
)
def test_newer_or_corrupt_totals_are_rejected(tmp_path, record, message):
    write_json(tmp_path / "scores.json", record)
    with pytest.raises(UserError, match=message):
        ModelScores(tmp_path)
