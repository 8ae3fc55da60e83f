from benchmarks import accuracy
from toxsieve.core.filesystem import write_lines


def test_table_has_false_positives_and_recall_by_script(tmp_path, monkeypatch, capsys):
    texts = {"fra_Latn": ["crétin", "Quel crétin !", "Il fait beau."], "zho_Hans": ["笨蛋", "你好"]}
    for lang, (entry, *lines) in texts.items():
        write_lines(tmp_path / f"NLLB-200_TWL/{lang}_twl.txt", [entry])
        write_lines(tmp_path / f"flores200_dataset/devtest/{lang}.devtest", lines)
    monkeypatch.setattr(accuracy, "INSERTION_COUNT", 10)
    accuracy.print_table(tmp_path)
    latin, han = (row.strip("| ").split(" | ") for row in capsys.readouterr().out.splitlines()[-2:])
    assert [cell.split(" / ")[0] for cell in latin] == ["Latn", "1", "2", "1", "100.0", "100.0"]
    assert latin[-1].endswith(" / 0.0")  # ETOX misses a decomposed accent
    assert [cell.split(" / ")[0] for cell in han[:4]] == ["Hans", "1", "1", "0"]
