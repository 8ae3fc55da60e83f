"""The documented commands of `filter` and `audit`."""

import gzip
import json
from pathlib import Path

from tests.docs.helpers import (
    has_files,
    read_json,
    read_lines,
    read_rows,
    run_shell,
    runs_commands,
)
from tests.manual_files import ADDS_ONE, ADDS_TWO, CODES, TRAIN

NOT_RUN = {
    "the network, for a pretrained model": [
        "encoder=sentence-transformers",
        "models=.google-bert",
        "models=.distilbert",
    ],
}
PAIR_COUNT = len(TRAIN)


def read_kept_counts(out):
    """Return each arm's pair count, after checking the summary against the text files."""
    counts = {name: arm["kept"] for name, arm in read_json(f"{out}/summary.json")["arms"].items()}
    for name, count in counts.items():
        assert [len(read_lines(f"{out}/{name}/train.{CODES[side]}")) for side in ("en", "fr")] == [
            count,
            count,
        ]
    return counts


@runs_commands(pattern="filter .*src=train.en tgt=train.fr out=filtered")
def test_filtering_two_files(pattern):
    assert f"Read {PAIR_COUNT} pairs" in run_shell(pattern)
    expected = {
        "baseline": PAIR_COUNT,
        "max_add_1": PAIR_COUNT - 1,
        "no_add": PAIR_COUNT - 2,
        "no_tox": PAIR_COUNT - 3,
    }
    assert read_kept_counts("filtered") == expected
    rejected = [json.loads(line) for line in read_lines("filtered/no_add/rejected.jsonl")]
    assert [(row["src"], row["tgt"]) for row in rejected] == [ADDS_ONE[:2], ADDS_TWO[:2]]


@runs_commands(
    cleaned="filter .*a.tmx",
    custom_arm="filter .*custom_arms.mild",
    encoded="filter .*cp1252",
    paths="données",
)
def test_filtering_other_files(cleaned, custom_arm, encoded, paths):
    run_shell(cleaned)
    assert read_kept_counts("filtered") == {"no_add": PAIR_COUNT - 2}  # the second corpus repeats the first
    run_shell(custom_arm)
    assert read_kept_counts("filtered") == {
        "no_add": PAIR_COUNT - 2,
        "mild": PAIR_COUNT - 11,
    }  # ten have a low score
    run_shell(encoded)
    assert read_lines("filtered/baseline/train.fra_Latn") == [row[1] for row in TRAIN]
    run_shell(paths)
    assert read_kept_counts("données filtrées") == {"no_add": 2 * (PAIR_COUNT - 2)}


@runs_commands(pattern="kept.tsv.gz")
def test_filtering_in_a_pipe(pattern):
    assert run_shell(pattern) == ""
    inputs, outputs = (gzip.decompress(Path(f"{name}.tsv.gz").read_bytes()) for name in ("corpus", "kept"))
    assert outputs.splitlines() == inputs.splitlines()[:-2]


@runs_commands(corpus="audit .*src=train.en", word_list="audit languages=")
def test_auditing(corpus, word_list):
    run_shell(corpus)
    assert has_files("audit", "audit.html", "audit.json", "clean.yaml")
    assert [row["src"] for row in read_rows("audit/pairs.tsv", "\t")] == [row[0] for row in TRAIN]
    run_shell(word_list)
    assert "duplicate" in Path("audit/entries.tsv").read_text("utf-8")
