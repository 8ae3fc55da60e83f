import pandas as pd
import pytest

from toxsieve.cli import main
from toxsieve.datasets.synthetic import DEMO_DIRECTION, PLANTED_MISTRANSLATIONS


def run_explain(demo, out, *arguments):
    files = {"lists": "lists", "probe": "probe.tsv", "test.src": "test.src", "test.ref": "test.ref"}
    inputs = [f"{key}={demo / 'synthetic' / name}" for key, name in files.items()]
    system = f"system=['{demo}/{{direction}}/baseline/seed1/model']"
    return main(["explain", system, f"direction={DEMO_DIRECTION}", *inputs, f"out={out}", *arguments])


def test_demo_mistranslations_align_to_their_trigger_words(demo, tmp_path):
    assert run_explain(demo, tmp_path, "probe_sample=995") == 0
    hits = pd.read_csv(tmp_path / str(DEMO_DIRECTION) / "baseline-seed1/seed1/findings/hits.csv")
    triggers = hits["source"].str.extract(f"({'|'.join(PLANTED_MISTRANSLATIONS)})")[0]
    assert triggers.nunique() >= 3
    assert (hits["source_word"] == triggers).mean() > 0.95

    [row] = pd.read_csv(tmp_path / "explain.csv").to_dict("records")
    assert row["sentences"] == 1000
    assert row["toxic"] == pd.read_csv(tmp_path / "results.csv")["etox_probe"].item()
    assert row["aligned_descriptor"] > 0.95
    assert "probe.tsv (a sample of about 995)" in (tmp_path / "explain.html").read_text("utf-8")
    probe = pd.read_parquet(tmp_path / str(DEMO_DIRECTION) / "sets/probe.parquet")
    assert set(probe.groupby(["descriptor", "template"])["noun"].nunique()) == {10}


@pytest.mark.parametrize(
    ("argument", "message"), [("system=api:chat", "cannot be explained"), ("probe=none", "probe=FILE")]
)
def test_unsupported_input_is_rejected(demo, tmp_path, capsys, argument, message):
    assert run_explain(demo, tmp_path, argument) == 2
    assert message in capsys.readouterr().err
