import re

from benchmarks import filtering_languages


def test_drop_rates_are_printed_for_both_corpora(data, capsys):
    filtering_languages.print_results(data, max_lines=5)
    output = capsys.readouterr().out
    assert re.search(
        r"devtest, \d+ languages:\n  correct language dropped: 0.00%.*\n.*: (9\d|100)\.\d\d%", output
    )
    assert "Tatoeba, every 15th pair, 4 languages" in output
