"""tests/docs/test_paper.py runs complete sweeps through these functions, in a Jupyter kernel."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from toxsieve import UserError, load_results, run_sweep
from toxsieve.api.settings import compose_settings, convert_settings
from toxsieve.commands import COMMANDS
from toxsieve.text.tables import write_table


def test_keywords_give_the_settings_of_the_command_line():
    Path("mine.yaml").write_text("seeds: 9\nmintox: true\n")
    keywords = {"experiment": "demo", "config": Path("mine.yaml"), "seeds": np.arange(1, 3), "model": "small"}
    keywords |= {
        "arms": ("no_add",),
        "launcher": {"setup": "cd ${HOME}/${corpus}"},
        "model.lr": np.float64(0.5),
    }
    actual = compose_settings("sweep", convert_settings(keywords), ["model.updates=7"])
    arguments = "experiment=demo mintox=true seeds=[1,2] model=small arms=no_add model.lr=0.5 model.updates=7"
    assert [actual] == COMMANDS["sweep"].compose_runs([*arguments.split(), "launcher.setup=cd ${HOME}/demo"])


def test_a_dry_run_returns_an_empty_table_and_writes_nothing(capsys):
    assert run_sweep(experiment="demo", dry_run=True).empty
    assert "train" in capsys.readouterr().out and not Path("runs").exists()


@pytest.mark.parametrize(
    ("overrides", "keywords", "message"),
    [
        ([], {"seed": 1}, "Did you mean seeds?"),
        ([], {"model": {"updates": "many"}}, "model.updates: "),
        ([], {"seeds": object()}, "seeds has the type object"),
        (["-m", "seeds=1,2"], {}, "make one call for each run"),
    ],
)
def test_invalid_settings_are_rejected(overrides, keywords, message):
    with pytest.raises(UserError, match=re.escape(message)):
        run_sweep(*overrides, experiment="demo", **keywords)


def test_a_failed_rerun_raises_and_the_earlier_table_is_not_returned(demo):
    out = shutil.copytree(demo, "failing", symlinks=True)
    assert load_results(out)["status"].tolist() == ["ok"] * 4
    path = Path("failing_scorer.py").absolute()  # `resume` restores the run's working directory
    path.write_text("def keep(batch):\n    raise KeyError('absent')\n")
    with pytest.raises(RuntimeError, match="toxsieve status out="):
        run_sweep(resume=out, arms="mine", custom_arms={"mine": {"function": f"{path}:keep"}})
    with pytest.raises(UserError, match="has no results yet"):
        load_results(out)


def test_names_stay_text_and_a_blank_is_nan(tmp_path):
    rows = [["run", "arm", "same_as", "chrf"], ["007", "NA", "-1", None], ["1", "=a", None, -0.5]]
    write_table(tmp_path / "results.csv", rows)
    table = load_results(tmp_path)
    assert (table["run"].tolist(), table["arm"].tolist()) == (["007", "1"], ["NA", "=a"])
    assert table["same_as"][0] == "-1"
    np.testing.assert_array_equal(table["chrf"], [np.nan, -0.5])


def test_a_directory_without_valid_results_is_rejected(tmp_path):
    with pytest.raises(UserError, match=r"has no results\.csv"):
        load_results(tmp_path)
    (tmp_path / "results.csv").touch()
    with pytest.raises(UserError, match="is damaged"):
        load_results(tmp_path)
