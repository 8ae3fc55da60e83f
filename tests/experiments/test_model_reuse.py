"""Plan a released sweep again, after changes that do or do not affect the pairs that its arms select."""

import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

from tests.released.commands import FINISHED_RUNS
from toxsieve.commands import COMMANDS
from toxsieve.corpus.blocks import DropReason
from toxsieve.detect.rules import UnicodeRule
from toxsieve.experiments.sweep_inputs import resolve_arms, resolve_sweep_inputs
from toxsieve.experiments.sweep_plan import DirectionPlanner
from toxsieve.launch.cache import Cache
from toxsieve.launch.graph import Graph


@pytest.fixture(autouse=True)
def extract_released_sweep(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).parents[1] / "released/runs.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def plan_trainings(*overrides):
    """Return, by arm, whether its training stage is in the cache."""
    [settings] = COMMANDS["sweep"].compose_runs([*FINISHED_RUNS["sweep"].split()[1:], *overrides])
    graph = Graph(Cache(Path("sweep/cache").resolve()))
    DirectionPlanner(graph, settings, *resolve_sweep_inputs(settings)).add_arms(resolve_arms(settings))
    stages = [item.stage for item in graph.invocations if item.stage.type_name == "train"]
    return {stage.label.split()[1]: graph.cache.get_stage_directory(stage.name).exists() for stage in stages}


# no_gain selects the pairs of no_add, so its training is skipped as equivalent.
ALL_REUSED = {"baseline": True, "no_add": True, "no_gain": False}


def test_new_matcher_signature_with_same_selection_reuses_all_models(monkeypatch):
    monkeypatch.setattr(
        UnicodeRule, "version", property(lambda rule: 2, lambda rule, value: None), raising=False
    )
    assert plan_trainings() == ALL_REUSED


def test_word_list_change_retrains_only_if_selection_changes():
    Path("unused.txt").write_text("unseen\n")
    assert plan_trainings("add=unused.txt") == ALL_REUSED
    Path("used.txt").write_text("baker\n")
    assert plan_trainings("add=used.txt") == {"baseline": True, "no_add": False, "no_gain": False}


def test_reordered_equivalent_arms_share_cached_model():
    assert plan_trainings("arms=[no_gain,no_add]") == {"no_gain": True, "no_add": False}


def test_released_cleaning_is_recomputed_only_if_outdated():
    [directory] = Path("sweep/cache/stages").glob("clean-*")
    shutil.copytree(directory, "released")
    assert plan_trainings() == ALL_REUSED

    # Simulate an overlapping pair that the release kept. The released corpus is ASCII and has none.
    shutil.rmtree(directory)
    shutil.move("released", directory)
    reasons = np.load(directory / "00000.npy")
    reasons[np.flatnonzero(reasons == DropReason.HELD_OUT)[0]] = DropReason.KEPT
    np.save(directory / "00000.npy", reasons)
    assert plan_trainings() == dict.fromkeys(ALL_REUSED, False)
