import re

from benchmarks.audit import main


def test_label_benchmark_runs(data, capsys):
    main(["labels", "--languages", "fra_Latn"])
    assert re.search(r"fra_Latn( +\| +(9\d|100)\.\d%){5}", capsys.readouterr().out)


def test_shift_benchmark_runs(data, capsys):
    main(["shifts", "--trials=2"])
    assert "2 within 49 lines" in capsys.readouterr().out


def test_speed_benchmark_runs(data, capsys):
    main(["speed", "--corpora", "Global Voices", "--pairs", "200"])
    assert re.search(r"Global Voices, 200 pairs, .* s, [1-9]\d+ MB", capsys.readouterr().out)


def test_allocator_benchmark_runs(data, capsys):
    main(["allocator", "--corpora", "Global Voices", "--pairs", "200"])
    assert re.findall(r"(\w+) allocator: [\d.]+ CPU s", capsys.readouterr().out) == ["tuned", "default"]
