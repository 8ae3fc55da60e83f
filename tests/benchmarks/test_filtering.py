import re
from functools import cache

import pytest

from benchmarks import filtering, filtering_runs
from toxsieve.cli import main

NUMBER = r"[+-]?[\d,.]+"
TINY_OPTIONS = ["--corpus=fra_Latn", "--pairs=40", "--repeats=1"]


def test_corpus_has_distinct_aligned_concatenations(tmp_path):
    (tmp_path / "tatoeba").mkdir()
    (tmp_path / "tatoeba/fra.txt").write_text("a\tA\nb\tB\nb\tB\nc\tC\n")
    corpus = filtering_runs.write_corpus(tmp_path, "Tatoeba", 9, tmp_path)
    sources = corpus.src.read_text().splitlines()
    assert sorted(sources) == [f"{first} {second}" for first in "abc" for second in "abc"]
    assert corpus.tgt.read_text().splitlines() == [source.upper() for source in sources]


def test_throughput_is_compared_with_stopes(data, capsys):
    filtering.main(["throughput", *TINY_OPTIONS])
    comparison = rf"{NUMBER} \| \d+" if filtering.find_spec("stopes") else r"not installed \|"
    assert re.search(rf"\| fra_Latn \| 0 \| {NUMBER} \| {comparison} \|", capsys.readouterr().out)


@pytest.mark.parametrize(
    ("section", "expected"),
    [
        ("startup", rf"40 pairs: {NUMBER} s"),
        ("scaling", r"\| fra_Latn \| .* \| True \|"),
        ("memory", rf"200 pairs: .*\n  with deduplication: {NUMBER} MB"),
        ("cleaning", rf"fra_Latn, all cleaning: {NUMBER} pairs per CPU-second"),
        ("validation", rf"\| fra_Latn \| 2 \| {NUMBER} s \| {NUMBER}%"),
        ("eviction", rf"\| fra_Latn \| 2 \| {NUMBER} s \| {NUMBER}%"),
    ],
)
def test_section_runs_valid_commands(data, section, expected, monkeypatch, capsys):
    """To save start-up time, `filter` runs in this process with a mock measurement, except with `-c`."""
    measure_once = cache(filtering_runs.measure_command)

    def run_command(command, core_count):
        if command[1] == "-c":
            return measure_once(tuple(command), core_count)
        assert main(command[3:]) == 0
        return filtering_runs.ResourceUsage(1.0, 1.0, 100.0, "")

    monkeypatch.setattr(filtering, "measure_command", run_command)
    monkeypatch.setattr(filtering.shutil, "which", lambda name: None)  # OpusFilter takes minutes
    filtering.main([section, *TINY_OPTIONS])
    assert re.search(expected, capsys.readouterr().out)
