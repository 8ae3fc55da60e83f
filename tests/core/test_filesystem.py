import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from toxsieve.core.filesystem import (
    create_scratch_directory,
    ensure_built,
    format_byte_count,
    read_versioned_json,
    stage_output_files,
    write_atomically,
    write_text,
)
from toxsieve.errors import UserError

KILLED_WRITER_SCRIPT = """
import os, sys
from pathlib import Path
from toxsieve.core.filesystem import create_scratch_directory, write_atomically
with write_atomically(Path(sys.argv[1], "a[1].txt")) as path, create_scratch_directory(path.parent):
    path.touch()
    os.kill(os.getpid(), 9)
"""


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


def test_next_writer_removes_the_temporary_paths_of_a_killed_process(tmp_path):
    for _ in range(2):
        subprocess.run([sys.executable, "-c", KILLED_WRITER_SCRIPT, tmp_path])
        assert len(list_names(tmp_path)) == 2
    with create_scratch_directory(tmp_path):
        write_text(tmp_path / "a[1].txt", "complete")
    assert list_names(tmp_path) == ["a[1].txt"]


def test_temporary_paths_of_live_processes_other_hosts_and_the_user_are_kept(tmp_path):
    foreign_names = [".a.00000000-999999999-00000000.tmp", ".a.user.tmp"]
    for name in foreign_names:
        (tmp_path / name).touch()
    with write_atomically(tmp_path / "a") as temporary_path:
        temporary_path.write_text("outer")
        write_text(tmp_path / "a", "inner")
    assert (tmp_path / "a").read_text() == "outer" and list_names(tmp_path) == [*foreign_names, "a"]
    with write_atomically(tmp_path / "a", is_only_writer=True) as temporary_path:
        temporary_path.touch()
    assert list_names(tmp_path) == [".a.user.tmp", "a"]


def test_staged_files_are_discarded_after_an_error(tmp_path):
    write_text(tmp_path / "a", "old")
    with pytest.raises(ZeroDivisionError), stage_output_files(tmp_path) as staging_directory:
        write_text(staging_directory / "a", "new")
        write_text(staging_directory / "b", str(1 / 0))
    assert list_names(tmp_path) == ["a"] and (tmp_path / "a").read_text() == "old"


def test_concurrent_callers_build_once_and_a_failed_build_publishes_nothing(tmp_path):
    path, attempts = tmp_path / "cache/model", []

    def build_slowly(temporary_path):
        attempts.append(temporary_path)
        temporary_path.write_text("partial")
        if len(attempts) == 1:
            raise UserError("first attempt")
        time.sleep(0.2)
        temporary_path.write_text("complete")

    with pytest.raises(UserError, match="first attempt"):
        ensure_built(path, build_slowly)
    assert not path.exists() and not attempts[0].exists()
    with ThreadPoolExecutor(4) as pool:
        contents = list(pool.map(lambda _: ensure_built(path, build_slowly).read_text(), range(4)))
    assert contents == ["complete"] * 4 and len(attempts) == 2


@pytest.mark.parametrize("content", [b"", b'{"format": ', b"[]", b"{}", b'{"format": "1"}', b"\xff"])
def test_damaged_record_raises_user_error(tmp_path, content):
    (tmp_path / "sweep.json").write_bytes(content)
    with pytest.raises(UserError, match="is damaged"):
        read_versioned_json(tmp_path / "sweep.json", 1)


@pytest.mark.parametrize(
    ("byte_count", "expected"),
    [
        (0, "0 B"),
        (999, "999 B"),
        (1540, "1.5 kB"),
        (999_700, "1.0 MB"),
        (180e9, "180 GB"),
        (2e15, "2,000 TB"),
    ],
)
def test_byte_count_is_formatted_in_decimal_units(byte_count, expected):
    assert format_byte_count(byte_count) == expected
