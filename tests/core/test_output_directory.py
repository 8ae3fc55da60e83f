import json
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.released.copies import read_files
from toxsieve.core.filesystem import write_text
from toxsieve.core.output_directory import OutputDirectory
from toxsieve.errors import UserError

CONTENTS = st.dictionaries(st.sampled_from(["a", "b", "sub/c", "sub/d"]), st.sampled_from(["1", "2", "33"]))


def publish_contents(path, contents, command="first", inputs=()):
    with OutputDirectory(path, command, inputs).stage_files() as staging_directory:
        for name, text in contents.items():
            write_text(staging_directory / name, text)


def read_visible_files(path):
    return {name: data.decode() for name, data in read_files(path).items() if not name.startswith(".")}


@given(st.lists(st.tuples(st.sampled_from(["first", "second", "user"]), CONTENTS), max_size=6))
def test_a_command_replaces_exactly_its_own_unmodified_files(steps):
    with tempfile.TemporaryDirectory() as name:
        path, expected = Path(name), {}
        for index, (writer, contents) in enumerate(steps):
            contents = {name: f"{text} from step {index}" for name, text in contents.items()}
            if writer == "user":
                for name, text in contents.items():
                    write_text(path / name, text)
                    expected[name] = (expected.get(name, ("user",))[0], text, True)
            elif any(
                is_edited if owner == writer else name in contents
                for name, (owner, _, is_edited) in expected.items()
            ):
                with pytest.raises(UserError, match="would be lost"):
                    publish_contents(path, contents, writer)
            else:
                publish_contents(path, contents, writer)
                expected = {name: entry for name, entry in expected.items() if entry[0] != writer}
                expected |= {name: (writer, text, False) for name, text in contents.items()}
            assert read_visible_files(path) == {name: text for name, (_, text, _) in expected.items()}


@given(CONTENTS, CONTENTS, CONTENTS, st.integers(0, 12))
def test_a_rerun_succeeds_after_an_interruption_at_any_rename(old, interrupted, new, rename_count):
    def replace_until_interrupted(source, target):
        if patched.call_count > rename_count:
            raise KeyboardInterrupt
        os.replace(source, target)

    with tempfile.TemporaryDirectory() as name:
        publish_contents(path := Path(name), old)
        with (
            suppress(KeyboardInterrupt),
            mock.patch.object(
                Path, "replace", autospec=True, side_effect=replace_until_interrupted
            ) as patched,
        ):
            publish_contents(path, interrupted)
        publish_contents(path, new)
        assert read_visible_files(path) == new


def test_conflict_error_names_the_command_that_wrote_the_file(tmp_path):
    publish_contents(tmp_path, {"a": "1"})
    with pytest.raises(UserError, match="but by `toxsieve first`"):
        publish_contents(tmp_path, {"a": "2"}, "second")


def test_a_dangling_symbolic_link_is_not_replaced(tmp_path):
    (tmp_path / "a").symlink_to("absent")
    with pytest.raises(UserError, match="was not written by"):
        publish_contents(tmp_path, {"a": "1"})
    assert (tmp_path / "a").readlink() == Path("absent")


def test_a_recorded_name_outside_the_directory_is_not_removed(tmp_path):
    publish_contents(tmp_path / "out", {"a": "1"})
    write_text(tmp_path / "a", "1")
    record_file = tmp_path / "out/.toxsieve-first.json"
    record = json.loads(record_file.read_text())
    record_file.write_text(json.dumps(record | {"files": {"../a": record["files"]["a"]}}))
    publish_contents(tmp_path / "out", {"b": "1"})
    assert (tmp_path / "a").read_text() == "1"


def test_an_input_is_not_removed_as_a_stale_file(tmp_path):
    publish_contents(tmp_path, {"a": "1"})
    with pytest.raises(UserError, match="would overwrite the input"):
        publish_contents(tmp_path, {"b": "1"}, inputs=[tmp_path / "a"])
    assert read_visible_files(tmp_path) == {"a": "1"}
