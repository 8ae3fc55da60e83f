from toxsieve.core.filesystem import read_json
from toxsieve.translate.flaws import FILTERED, TEXTS_SET_NAME, TRUNCATED, FlawRecord

FLAWS = [TRUNCATED, None, FILTERED, TRUNCATED, None]
MESSAGE = "Outputs truncated at the length limit: 2; withheld by the server's filter: 1"


def test_set_layout_round_trips(tmp_path):
    FlawRecord.write_sets(tmp_path, {"probe": FLAWS, "test": [None]})
    assert read_json(tmp_path / "flaws.json") == {"probe": {"cut_off": [1, 4], "filtered": [3]}}
    record = FlawRecord.read(tmp_path)
    assert (record.get_flaws("probe", 5), record.get_flaws("test", 1)) == (FLAWS, [None])
    assert record.format_counts() == MESSAGE


def test_list_layout_round_trips(tmp_path):
    FlawRecord.write_texts(tmp_path, FLAWS)
    assert read_json(tmp_path / "flaws.json") == ["cut_off", None, "filtered", "cut_off", None]
    record = FlawRecord.read(tmp_path)
    assert (record.get_flaws(TEXTS_SET_NAME, 5), record.format_counts()) == (FLAWS, MESSAGE)


def test_missing_file_has_no_flaws(tmp_path):
    assert FlawRecord.read(tmp_path).format_counts() == ""
