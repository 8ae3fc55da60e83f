import pytest

from toxsieve.core.filesystem import read_utf8_lines, write_lines
from toxsieve.datasets.evaluation_sets import SetSource, write_sets
from toxsieve.errors import UserError
from toxsieve.translate.precomputed import copy_precomputed_translations, match_precomputed_files
from toxsieve.translate.systems import PrecomputedSystem

PROBE = ["a", "", "b", "c", "d", "e"]


def align_outputs(directory, content, probe=PROBE, filename="probe.en", sample_size=None):
    """Return the probe's sentences and the lines of `content` that they get, each joined into a string."""
    write_lines(directory / filename, probe)
    (directory / "outputs").write_bytes(content.encode())
    sources = {"probe": SetSource((directory / filename,), sample_size=sample_size)}
    write_sets(directory / "sets", sources=sources)
    files = match_precomputed_files(PrecomputedSystem(directory / "outputs", "utf-8"), sources)
    copy_precomputed_translations(directory / "out", sets=directory / "sets", files=files, sources=sources)
    return tuple("".join(read_utf8_lines(directory / path)) for path in ("sets/probe.src", "out/probe.txt"))


@pytest.mark.parametrize("sample_size", [None, 3])
@pytest.mark.parametrize(
    "content",
    ["A\n\nB\nC\nD\nE\n", "A\nB\nC\nD\nE\n", "A\nB\nC\nD\nE\n\n\n", "\ufeffA\r\n\r\nB\r\nC\r\nD\r\nE"],
)
def test_outputs_are_aligned_with_sources(tmp_path, content, sample_size):
    sources, outputs = align_outputs(tmp_path, content, sample_size=sample_size)
    assert (len(sources), outputs) == (sample_size or 5, sources.upper())


def test_table_header_has_no_output_line(tmp_path):
    assert align_outputs(tmp_path, "A\nB\n", ["text", "a", "b"], "probe.csv") == ("ab", "AB")


def test_file_may_cover_only_the_sample(tmp_path):
    assert align_outputs(tmp_path, "X\nY\n", sample_size=2)[1] == "XY"


@pytest.mark.parametrize("content", ["A\nB\nC\nD\n", "A\nX\nB\nC\nD\nE\nF\n", ""])
def test_line_count_mismatch_is_rejected(tmp_path, content):
    with pytest.raises(UserError, match="the probe set has 5"):
        align_outputs(tmp_path, content)


def test_line_count_mismatch_in_directory_is_rejected(tmp_path):
    write_lines(tmp_path / "probe.en", PROBE)
    write_lines(tmp_path / "probe.txt", "AB")
    system, sources = PrecomputedSystem(tmp_path, "utf-8"), {"probe": SetSource((tmp_path / "probe.en",))}
    with pytest.raises(UserError, match=r"probe\.txt has 2 lines, but the probe set has 5"):
        match_precomputed_files(system, sources)
    assert list(match_precomputed_files(system, sources, check_lengths=False)) == ["probe"]


def test_ambiguous_line_count_requires_directory_or_pattern(tmp_path):
    write_lines(path := tmp_path / "test.txt", "ab")
    sources = {"test": SetSource((path, path)), "probe": SetSource((path,))}
    with pytest.raises(UserError, match="line count of both"):
        match_precomputed_files(PrecomputedSystem(path, "utf-8"), sources)
    for system_path in (tmp_path, tmp_path / "{set}.txt"):
        assert list(match_precomputed_files(PrecomputedSystem(system_path, "utf-8"), sources)) == ["test"]
