import re

from benchmarks import filter_pairs


def test_the_ratios_and_the_batch_times_are_printed(data, capsys):
    filter_pairs.print_results(["fra_Latn"], pair_count=2000, repeat_count=1)
    output = capsys.readouterr().out
    assert len(re.findall(r"\(\d+\.\d\d times\)", output)) == 2 and "1 batches, CPU ms: median" in output
