import os
from contextlib import closing
from queue import SimpleQueue
from tempfile import TemporaryFile
from threading import Event
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from toxsieve.filters import writers
from toxsieve.filters.writers import RETAINED_BYTES, PageCacheEvictor, TsvWriter


def create_evictor(*descriptors):
    return closing(PageCacheEvictor([SimpleNamespace(fileno=number.__int__) for number in descriptors]))


@pytest.mark.parametrize("name", ["kept.tsv.gz", "kept.TSV", "kept.jsonl"])
def test_output_directory_with_corpus_extension_is_rejected(run_filter, write_tsv, pairs, name):
    result = run_filter(f"bitext={write_tsv(pairs)}", out=name)
    assert "out=-" in result.stderr and "compress=" in result.stderr and not result.directory.exists()


def test_printed_summary_ends_with_output_directory(run_filter, write_tsv, pairs):
    result = run_filter(f"bitext={write_tsv(pairs)}", out="v1.2")
    assert result.stdout.splitlines()[-1].startswith(f"Results: {result.directory}")


@given(st.lists(st.lists(st.binary(max_size=5), max_size=5), max_size=3), st.integers(1, 30))
@example([[b"%d\n" % number for number in range(2500)], [b"end"]], 3000)
def test_partial_writes_preserve_slice_order(outputs, max_write_size):
    pwritev = os.pwritev

    def write_partially(descriptor, slices, offset):
        assert len(slices) <= os.sysconf("SC_IOV_MAX")
        return pwritev(descriptor, [b"".join(slices)[:max_write_size]], offset)

    with TemporaryFile() as file, patch("os.pwritev", write_partially):
        writer = TsvWriter(file, preserve_rows=False)
        writer._is_seekable = True
        all_offsets = [writer.handle_request(writer.build_request([slices])) for slices in outputs]
        for slices, offsets in reversed(list(zip(outputs, all_offsets, strict=True))):
            writer.write_outputs([slices], offsets)
        assert file.read() == b"".join(map(b"".join, outputs))


def test_only_older_part_of_large_output_is_evicted(monkeypatch):
    calls, size = SimpleQueue(), RETAINED_BYTES
    monkeypatch.setattr(os, "posix_fadvise", lambda *arguments: calls.put(arguments[:3]))
    with create_evictor(7, 8, 9) as evictor:
        evictor.evict_old_pages([size // 2, 0, size // 2])
        evictor.evict_old_pages([3 * size, 0, size])
        evictor.evict_old_pages([3 * size + 1000, 0, size])
        evictor.evict_old_pages([3 * size, 0, 3 * size])
        actual = [calls.get(timeout=60) for _ in range(4)]
    # There is no call for descriptor 8, because a length of 0 means the entire file.
    assert actual == [(7, 0, 9 * size // 4), (9, 0, 3 * size // 4), *((n, 0, 5 * size // 2) for n in (7, 9))]


def test_slow_eviction_does_not_block_writer(monkeypatch):
    is_written, wait_results = Event(), SimpleQueue()
    monkeypatch.setattr(os, "posix_fadvise", lambda *_: wait_results.put(is_written.wait(60)))
    with create_evictor(7) as evictor:
        for factor in range(2, 50):
            evictor.evict_old_pages([factor * RETAINED_BYTES])
        is_written.set()
        assert wait_results.get(timeout=60)


@pytest.mark.parametrize("option", ["workers=1", "workers=3", "compress=gz"])
def test_eviction_does_not_change_output(run_filter, write_tsv, pairs, small_blocks, monkeypatch, option):
    bitext = f"bitext={write_tsv(pairs * 200)}"
    expected = run_filter(bitext, option, out="expected").read_files()
    monkeypatch.setattr(writers, "RETAINED_BYTES", 1000)
    with patch("os.posix_fadvise", wraps=os.posix_fadvise) as fadvise:
        assert run_filter(bitext, option).read_files() == expected
    assert fadvise.called == (option != "compress=gz")
