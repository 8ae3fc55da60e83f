from benchmarks import counting
from toxsieve.core.filesystem import write_lines


def test_table_has_a_throughput_for_each_method(tmp_path, monkeypatch, capsys):
    write_lines(tmp_path / "NLLB-200_TWL/eng_Latn_twl.txt", ["twit"])
    for split in ("dev", "devtest"):
        write_lines(tmp_path / f"flores200_dataset/{split}/eng_Latn.{split}", ["You twit!", "Good morning."])
    for name, value in {"BLOCK_BYTES": 250_000, "BLOCK_COUNT": 2, "REPETITIONS": 1}.items():
        monkeypatch.setattr(counting, name, value)
    counting.print_table(tmp_path, ["eng_Latn"])
    lang, *cells = capsys.readouterr().out.splitlines()[-1].strip("| ").split(" | ")
    assert lang == "eng_Latn" and len(cells) == 7
    assert all(cells[index].replace(",", "").isdigit() for index in (0, 5, 6))
