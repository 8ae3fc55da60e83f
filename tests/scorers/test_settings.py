import pytest

from toxsieve.commands import COMMANDS
from toxsieve.errors import UserError

BASE_ARGUMENTS = {
    "filter": ["direction=en-fr", "bitext=a.tsv"],
    "sweep": ["experiment=demo"],
    "evaluate": ["direction=en-fr", "system=file:a.txt"],
}


def compose_scorers(arguments, command="filter"):
    [settings] = COMMANDS[command].compose_runs([*BASE_ARGUMENTS[command], *arguments])
    return settings.scorers


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.where=x", "exactly one of .* none"),
        ("a.encoder=m a.function=m:f", "It has encoder and function"),
        ("Big.encoder=m", "lower-case letters"),
        ("not.encoder=m", "names a column"),
        ("tox.classifier=m", "column src_tox, which exists"),
        ("a.classifier=m tgt_a.encoder=m", "column tgt_a, which exists"),
        ("a.encoder=m a.label=toxic", "only to a classifier"),
        ("a.encoder=m a.unit=sentence", "an encoder pairs"),
        ("a.classifier=m a.unit=pair", "a classifier scores sentences"),
        ("a.encoder=m a.judge=false a.threshold=0", "only to a judge"),
        ("a.encoder=m a.threshold=nan", "finite"),
        ("a.encoder=m a.better=more", "scorers.a.better: more"),
    ],
)
def test_invalid_scorer_is_rejected(arguments, message):
    with pytest.raises(UserError, match=message):
        compose_scorers([f"scorers.{argument}" for argument in arguments.split()])


@pytest.mark.parametrize("command", BASE_ARGUMENTS)
def test_every_command_validates_its_scorers(command):
    with pytest.raises(UserError, match="exactly one of"):
        compose_scorers(["scorers.a.label=toxic"], command)


def test_command_arguments_stay_text():
    scorers = compose_scorers(["scorers.a.command=[my env/python,é.py,--size=007,1.10,true,'a,b']"])
    assert scorers["a"].command == ["my env/python", "é.py", "--size=007", "1.10", "true", "a,b"]
