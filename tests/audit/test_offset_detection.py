import random

import pytest

from benchmarks.audit_noise import read_devtest, shift_block
from toxsieve.audit import offset_detection
from toxsieve.core.filesystem import write_lines
from toxsieve.text.line_reader import read_lines


@pytest.fixture(scope="module")
def sources(data):
    return read_lines(data / "globalvoices/globalvoices.en-ca.en")


@pytest.fixture(scope="module")
def targets(data):
    return read_lines(data / "globalvoices/globalvoices.en-ca.ca")


@pytest.fixture
def audit_lines(run_audit, tmp_path):
    def run_command(sources, targets, *arguments):
        write_lines(src := tmp_path / "a.en", sources)
        write_lines(tgt := tmp_path / "a.ca", targets)
        return run_audit("direction=en-ca", f"src={src}", f"tgt={tgt}", "workers=1", *arguments)

    return run_command


def assert_blocks_detected(result, *expected):
    blocks = result.summary["shifts"]
    assert [block["offset"] for block in blocks] == [offset for _, _, offset in expected]
    for block, (first_line, last_line, _) in zip(blocks, expected, strict=True):
        assert abs(block["first"] - first_line) <= 5 and abs(block["last"] - last_line) <= 5


def test_blocks_are_detected_outside_the_sample(sources, targets, audit_lines):
    for block in ((3000, 50, 1), (10_000, 50, -1), (18_000, 200, 2)):
        targets = shift_block(targets, *block)
    result = audit_lines(sources, targets, "sample=100")
    assert_blocks_detected(result, (3001, 3050, 1), (10_001, 10_050, -1), (18_001, 18_200, 2))
    assert "shifted in 3 blocks" in result.stdout


def test_pairs_in_shifted_block_are_flagged(sources, targets, audit_lines):
    labels = audit_lines(sources[:600], shift_block(targets[:600], 300, 50, 1)).labels
    assert set(labels[305:345]) <= {"misaligned", "wrong_language", "not_language"}
    assert labels[:290].count("ok") > 250


@pytest.mark.parametrize(("start", "size"), [(460, 50), (380, 50), (100, 1000)])
def test_block_is_merged_across_windows(sources, targets, audit_lines, monkeypatch, start, size):
    monkeypatch.setattr(offset_detection, "_WINDOW_SIZE", 500)
    monkeypatch.setattr(offset_detection, "_WINDOW_OVERLAP", 100)
    result = audit_lines(sources[:1500], shift_block(targets[:1500], start, size, 1), "sample=10")
    assert_blocks_detected(result, (start + 1, start + size, 1))


def test_block_can_extend_to_end_of_file(sources, targets, audit_lines):
    result = audit_lines(sources[:800], targets[:20] + targets[21:801], "sample=10")
    assert_blocks_detected(result, (21, 800, -1))


def test_shuffled_lines_are_not_a_block(sources, targets, audit_lines):
    shuffled = targets[:2000] + random.Random(0).sample(targets[2000:6000], 4000)
    assert audit_lines(sources[:6000], shuffled, "sample=10").summary["shifts"] == []


def test_repeated_lines_are_not_a_block(data, audit_lines):
    sides = [read_devtest(data, lang)[:100] for lang in ("eng_Latn", "cat_Latn")]
    repeated = [[line for line in side for _ in range(8)] for side in sides]
    assert audit_lines(*repeated, "sample=10").summary["shifts"] == []
