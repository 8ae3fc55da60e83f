from dataclasses import asdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.train.helpers import TINY_MODEL
from toxsieve.core.filesystem import read_json, write_json
from toxsieve.errors import UserError
from toxsieve.train.model_directory import (
    CurvePoint,
    ModelMetadata,
    get_max_output_length,
    get_max_source_length,
    get_position_count,
    read_training_curve,
    write_training_curve,
)


def test_metadata_round_trips_under_the_released_keys(tmp_path):
    record = {"format": 1, "max_length": 26, "model": asdict(TINY_MODEL), "fairseq": {}, "fine_tuned": False}
    record |= {"seed": 0, "precision": "fp32", "device": "cpu", "ranks": 2, "decode": {"beam": 3}}
    write_json(path := tmp_path / "model.json", record)
    expected_bytes, metadata = path.read_bytes(), ModelMetadata.read(tmp_path)
    assert (metadata.max_length, metadata.training_max_length) == (26, TINY_MODEL.max_length)
    assert (metadata.world_size, metadata.search) == (2, {"beam": 3})
    path.unlink()
    metadata.write(tmp_path)
    assert path.read_bytes() == expected_bytes


def test_metadata_omits_unset_fields_and_ignores_unknown_keys(tmp_path):
    ModelMetadata(max_length=256).write(tmp_path)
    assert read_json(tmp_path / "model.json") == {"format": 1, "max_length": 256}
    write_json(tmp_path / "model.json", {"format": 1, "max_length": 256, "comment": "imported"})
    assert ModelMetadata.read(tmp_path) == ModelMetadata(max_length=256)


def test_curve_round_trips_under_the_released_keys(tmp_path):
    assert read_training_curve(tmp_path) == []
    write_training_curve(tmp_path, curve := [CurvePoint(5, 2.5, None), CurvePoint(10, 1.5, 2.0)])
    assert (
        (tmp_path / "curve.jsonl").read_text().startswith('{"update": 5, "loss": 2.5, "valid_loss": null}\n')
    )
    assert read_training_curve(tmp_path) == curve


@pytest.mark.parametrize("content", ['{"format": 1}\n', '{"form\n'])
@pytest.mark.parametrize(
    ("filename", "read"), [("model.json", ModelMetadata.read), ("curve.jsonl", read_training_curve)]
)
def test_a_corrupt_record_is_reported_with_its_path(tmp_path, filename, read, content):
    (tmp_path / filename).write_text(content)
    with pytest.raises(UserError, match=filename):
        read(tmp_path)


def test_length_limits_have_the_released_values():
    assert (get_max_output_length(7), get_max_output_length(7, 1.5)) == (24, 20)
    assert (get_position_count(600), get_max_source_length(1024)) == (1212, 506)


@given(st.integers(12, 5000))
def test_max_source_length_is_the_longest_that_fits(position_count):
    length = get_max_source_length(position_count)
    assert get_position_count(length) <= position_count < get_position_count(length + 1)
