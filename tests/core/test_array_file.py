import os
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toxsieve.core import array_file
from toxsieve.core.array_file import ArrayFile, open_array_writer


@settings(max_examples=30)
@given(st.lists(st.lists(st.integers(0, 2**16 - 1))), st.sampled_from(["u2", "i8"]), st.slices(20))
def test_writer_equals_numpy_save_and_slices_equal_array(tmp_path_factory, chunks, dtype, index_range):
    directory = tmp_path_factory.mktemp("arrays")
    with open_array_writer(directory / "actual.npy", dtype) as append_values:
        for chunk in chunks:
            append_values(np.array(chunk))
    np.save(directory / "expected.npy", expected := np.array([x for chunk in chunks for x in chunk], dtype))
    assert (directory / "actual.npy").read_bytes() == (directory / "expected.npy").read_bytes()
    index_range = slice(index_range.start, index_range.stop)
    assert ArrayFile(directory / "actual.npy")[index_range].tolist() == expected[index_range].tolist()


@pytest.mark.parametrize("max_loaded_bytes", [0, 1000])
@settings(max_examples=20, deadline=None)
@given(starts=st.lists(st.integers(0, 49), min_size=1), width=st.integers(1, 9))
def test_rows_equal_slices_up_to_the_end_of_the_array(tmp_path_factory, max_loaded_bytes, starts, width):
    np.save(path := tmp_path_factory.mktemp("arrays") / "a.npy", values := np.arange(1, 51, dtype=np.uint16))
    with mock.patch.object(array_file, "MAX_LOADED_BYTES", max_loaded_bytes):
        rows = ArrayFile(path).read_rows(np.array(starts), width)
    for start, row in zip(starts, rows, strict=True):
        assert row[: 50 - start].tolist() == values[start : start + width].tolist()


def test_truncation_is_an_error_before_and_after_opening(tmp_path, monkeypatch):
    monkeypatch.setattr(array_file, "MAX_LOADED_BYTES", 0)
    np.save(path := tmp_path / "a.npy", np.arange(100))
    opened = ArrayFile(path)
    os.truncate(path, 500)
    with pytest.raises(EOFError, match=r"a\.npy is truncated"):
        opened.read_rows(np.array([0, 45]), 4)
    with pytest.raises(ValueError, match="file size"):
        ArrayFile(path)
