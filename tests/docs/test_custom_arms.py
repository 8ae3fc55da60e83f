"""The documented commands of custom arms."""

from pathlib import Path

import pandas as pd

from tests.docs.helpers import read_json, run_shell, runs_commands
from tests.manual_files import TRAIN
from toxsieve.core.filesystem import write_lines

PAIR_COUNT = len(TRAIN)


def count_drops(out):
    return {name: PAIR_COUNT - arm["kept"] for name, arm in read_json(f"{out}/summary.json")["arms"].items()}


@runs_commands(expression="filter .*rated.parquet.*good.keep", function="filter .*keep_unless_shouted")
def test_arms_on_a_table(expression, function):
    table = pd.DataFrame(TRAIN, columns=["en", "fr", "de"])
    table["bicleaner_score"] = [0.1] * (PAIR_COUNT - 3) + [0.9, 0.5, 0.5]
    table.to_parquet("rated.parquet")
    run_shell(expression)
    pd.testing.assert_frame_equal(pd.read_parquet("kept/good/rated.parquet"), table[:-2])
    run_shell(function)
    assert count_drops("calm") == {"calm": 1}


@runs_commands(
    side_file="filter .*side_files.qe", own_lists="filter .*strict.add", controls="filter .*out=controls"
)
def test_arms_on_text_files(side_file, own_lists, controls):
    write_lines(Path("train.qe"), ["0.4"] + ["0.5"] * (PAIR_COUNT - 1))
    write_lines(Path("extra.txt"), ["pilote"])
    for pattern in (side_file, own_lists, controls):
        run_shell(pattern)
    assert count_drops("confident") == {"confident": 3}
    assert count_drops("compared") == {"no_tox": 3, "strict": 3 + sum("pilote" in row[1] for row in TRAIN)}
    assert count_drops("controls") == {"same_tox": 2, "random": 2, "control": 3}
