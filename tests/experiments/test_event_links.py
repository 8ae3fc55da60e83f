import sys

from toxsieve.experiments.event_links import update_event_links
from toxsieve.experiments.run_layout import Cell
from toxsieve.launch.cache import Cache
from toxsieve.launch.stage import Stage


def link_trainings(run, **names_by_arm):
    trainings = {
        Cell("en-fr", arm, 1): Stage(name=name, type_name="train", label="")
        for arm, name in names_by_arm.items()
    }
    update_event_links(run, Cache(run / "cache"), trainings)


def test_links_follow_the_plan_and_a_copied_directory_is_kept(tmp_path):
    (copied := tmp_path / "tensorboard/en-fr/copied/seed1").mkdir(parents=True)
    link_trainings(tmp_path, changed="train-1", removed="train-2")
    link_trainings(tmp_path, changed="train-3", copied="train-4")
    targets = {path.parent.name: path.resolve(strict=True) for path in tmp_path.glob("tensorboard/*/*/*")}
    assert targets == {"changed": tmp_path / "cache/jobs/train-3/tensorboard", "copied": copied}


def test_a_file_of_that_name_is_kept(tmp_path):
    (tmp_path / "tensorboard").write_text("notes")
    link_trainings(tmp_path, baseline="train-1")
    assert (tmp_path / "tensorboard").read_text() == "notes"


def test_there_is_no_directory_without_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    link_trainings(tmp_path, baseline="train-1")
    assert list(tmp_path.iterdir()) == []
