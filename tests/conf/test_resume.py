import shlex
import shutil
from pathlib import Path

import pytest

from tests.released.commands import FINISHED_RUNS, PLANNED_RUNS, read_stage_names, run_without_jobs
from tests.released.copies import read_files, released_copy, run_until_first_job  # noqa: F401
from toxsieve.commands import COMMANDS
from toxsieve.core.filesystem import read_json, write_text
from toxsieve.launch.manifest import REDACTED

SECRET = "not-a-real-key-0123"


def read_manifest(directory):
    return read_json(Path(directory, "sweep.json"))


@pytest.mark.usefixtures("released_copy")
class TestResume:
    @pytest.mark.parametrize("command", FINISHED_RUNS)
    def test_a_released_run_resumes_with_no_job(self, command):
        expected = read_stage_names(command)
        assert run_without_jobs(f"{command} resume={command}") == 0
        assert read_stage_names(command) == expected
        assert read_manifest(command)["invocation"]["command_line"] == [command, f"resume={command}"]

    @pytest.mark.parametrize(
        "command",
        [
            *(PLANNED_RUNS[name] for name in ("custom_arms", "training_settings", "model_judge")),
            PLANNED_RUNS["api_settings"] + r" 'api.prompt=Cost: ${price} \${x}'",
        ],
        ids=["custom_arms", "training_settings", "model_judge", "api_settings"],
    )
    def test_a_run_resumes_with_the_same_settings_from_another_directory(self, command, monkeypatch):
        run_until_first_job(f"{command} 'out=my runs/a,b'")
        directory = Path("my runs/a,b").absolute()
        expected = read_stage_names(directory), read_manifest(directory)["settings"]
        monkeypatch.chdir("my runs")
        run_until_first_job(f"{command.split()[0]} resume=a,b")
        assert (read_stage_names(directory), read_manifest(directory)["settings"]) == expected
        assert Path.cwd() == directory.parent

    def test_a_moved_demo_is_still_synthetic(self):
        run_until_first_job("sweep experiment=demo out=demo")
        expected = read_stage_names("demo")
        shutil.move("demo", "moved")
        run_until_first_job("sweep resume=moved")
        assert read_stage_names("moved") == expected
        assert read_manifest("moved")["synthetic"] and not Path("demo").exists()

    def test_an_archived_run_resumes_on_the_cache_of_its_parent(self):
        run_until_first_job("sweep resume=sweep seeds=[2]")
        assert run_without_jobs("sweep resume=sweep/previous/1") == 0
        assert read_manifest("sweep/previous/1")["seeds"] == [1]

    def test_groups_files_and_keys_override_the_recorded_settings(self):
        write_text(Path("site.yaml"), "resume: sweep\nlauncher: {partition: gpu}\n")
        [settings] = COMMANDS["sweep"].compose_runs(["config=site.yaml", "launcher=slurm", "seeds=3"])
        assert (settings.launcher.name, settings.launcher.partition, settings.seeds) == ("slurm", "gpu", [3])
        assert (settings.model.width, settings.holdout.valid) == (24, 20)
        [settings] = COMMANDS["sweep"].compose_runs(["resume=sweep", "model=paper"])
        assert (settings.model.width, settings.holdout.valid) == (512, 20)

    @pytest.mark.parametrize(
        ("arguments", "message"),
        [
            ("resume=../evaluate", "Continue it with `toxsieve evaluate resume="),
            ("resume=lists", "it has no stages.json"),
            ("resume=../sweep probe=toxic.txt", "probe=toxic.txt is relative"),
            ("resume=../sweep allow=words.txt", "allow=words.txt is relative"),
        ],
    )
    def test_an_invalid_resume_is_rejected(self, arguments, message, monkeypatch, capsys):
        assert run_without_jobs("sweep resume=sweep") == 0
        monkeypatch.chdir("inputs")
        assert run_without_jobs(f"sweep {arguments}") == 2
        assert message in capsys.readouterr().err

    def test_an_api_key_is_not_recorded_and_is_requested_again(self, capsys):
        setup = shlex.quote(f"launcher.setup=[module load cuda,export TOXSIEVE_API_KEY={SECRET}]")
        assert run_without_jobs(f"evaluate resume=evaluate {setup}") == 0
        recorded = read_manifest("evaluate")["settings"]["launcher"]["setup"]
        assert recorded == ["module load cuda", f"export TOXSIEVE_API_KEY={REDACTED}"]
        assert SECRET not in str(read_files("evaluate"))
        assert run_without_jobs("evaluate resume=evaluate") == 2
        assert "Give launcher.setup again" in capsys.readouterr().err
        assert run_without_jobs("evaluate resume=evaluate launcher.setup=[]") == 0
