import sys
from dataclasses import replace

import pytest

from tests.train.event_files import read_scalars
from tests.train.helpers import SHORT_TRAINING
from toxsieve.core.job_context import PROGRESS_VARIABLE
from toxsieve.train import events
from toxsieve.train.model_directory import read_training_curve
from toxsieve.train.plugins.trainer import Trainer
from toxsieve.train.stages import train_model

MODEL = replace(SHORT_TRAINING, updates=12, schedule="inverse_sqrt")


@pytest.fixture
def event_directory(tmp_path, monkeypatch):
    monkeypatch.setenv(PROGRESS_VARIABLE, str(tmp_path / "progress-0.json"))
    return tmp_path / events.EVENT_DIRECTORY_NAME


def test_a_resumed_training_shows_each_update_once(demo, tmp_path, event_directory, monkeypatch):
    def save_until_update_8(trainer, path, progress, save_progress=Trainer.save_progress):
        if trainer.get_num_updates() == 8:
            raise KeyboardInterrupt
        if trainer.get_num_updates() <= 4:
            save_progress(trainer, path, progress)

    arguments = demo.make_training_arguments(tmp_path / "job", MODEL, checkpoint_seconds=0, validations=2)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "save_progress", save_until_update_8)
        train_model(**arguments)
    assert [step for step, _ in read_scalars(event_directory)["loss/training"]] == list(range(1, 9))

    train_model(**arguments)
    scalars, curve = read_scalars(event_directory), read_training_curve(arguments["output_directory"])
    assert scalars["loss/training"] == [
        (point.update, pytest.approx(point.loss, abs=1e-4)) for point in curve
    ]
    assert scalars["loss/validation"] == [(n, pytest.approx(curve[n - 1].validation_loss)) for n in (6, 12)]
    # Update N uses the rate that the schedule gives after N - 1 updates.
    expected_rates = [(n, pytest.approx(MODEL.lr * (MODEL.warmup / (n - 1)) ** 0.5)) for n in range(6, 13)]
    assert scalars["learning_rate"][5:] == expected_rates
    assert [step for step, rate in scalars["tokens_per_second"] if rate > 0] == list(range(1, 13))


def test_a_step_aggregates_its_updates_and_excludes_the_time_between_steps(event_directory, monkeypatch):
    with events.open_event_log(1) as log:
        for update_number, start_time, end_time in ((2, 10.0, 14.0), (4, 100.0, 102.0)):
            monkeypatch.setattr(events, "monotonic", lambda value=start_time: value)
            log.start_update(300, 0.25)
            monkeypatch.setattr(events, "monotonic", lambda value=end_time: value)
            log.start_update(500, 0.5)
            log.write_updates(update_number, [3.0, 2.0])
    assert read_scalars(event_directory) == {
        "loss/training": [(2, 2.5), (4, 2.5)],
        "learning_rate": [(2, 0.5), (4, 0.5)],
        "tokens_per_second": [(2, 200.0), (4, 400.0)],
    }


def test_nothing_is_written_without_the_extra(event_directory, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    with events.open_event_log(1) as log:
        log.start_update(300, 0.25)
        log.write_updates(1, [3.0])
    assert not event_directory.exists()
