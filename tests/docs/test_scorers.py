"""The documented commands and settings of scorers."""

from tests.docs.helpers import read_lines, run_shell, runs_commands
from tests.manual_files import TRAIN
from toxsieve.commands import COMMANDS

NOT_RUN = {
    "the network, for a pretrained model": [r"scorers\.bert\.classifier", r"scorers\.flagged\.classifier"],
    "COMET's environment and weights": [r"scorers\.comet\.command"],
}


@runs_commands(pattern=r"scorers\.ratio\.function")
def test_filtering_with_a_function_scorer(pattern):
    run_shell(pattern)
    expected = [source for source, target, _ in TRAIN if 0.8 < len(target) / len(source) < 1.25]
    assert read_lines("even/even/train.eng_Latn") == expected
    assert 0 < len(expected) < len(TRAIN)


def test_limited_scorer_example_composes():
    arguments = ["direction=en-fr", "bitext=b.tsv.gz", "config=confirmed.yaml"]
    [settings] = COMMANDS["filter"].compose_runs(arguments)
    assert settings.scorers["toxicity"].where == "tgt_tox > 0"
