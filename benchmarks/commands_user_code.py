"""The function arm and the scorers that `commands.py` times. As a program, it is a command scorer."""

import json
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


def keep_short_pairs(pairs: "pd.DataFrame") -> "pd.Series":
    return (pairs["tgt_tox"] == 0) & (pairs["src"].str.len() < 100)


def compute_length_ratios(pairs: "pd.DataFrame") -> "pd.Series":
    return pairs["tgt"].str.len() / pairs["src"].str.len()


if __name__ == "__main__":
    print(*(len(row["tgt"]) / len(row["src"]) for row in map(json.loads, sys.stdin)), sep="\n")
