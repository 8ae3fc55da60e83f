from benchmarks import process_exit


def test_table_has_a_time_for_both_variants(monkeypatch, capsys):
    monkeypatch.setattr(process_exit, "REPETITIONS", 1)
    process_exit.print_table()
    rows = [row.strip("| ").split(" | ") for row in capsys.readouterr().out.splitlines()[2:]]
    assert [variant for variant, seconds in rows if float(seconds) > 0] == ["Skipped", "Run"]
