"""The precedence of sbatch options and variables, and the validation of the `sbatch` settings."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toxsieve.commands import COMMANDS
from toxsieve.errors import UserError
from toxsieve.launch.sbatch import build_job_request, parse_rejection
from toxsieve.launch.settings import LauncherSettings, Resources
from toxsieve.launch.slurm_client import SlurmClient
from toxsieve.launch.slurm_target import resolve_resources

MEMORY_VARIABLES = {
    "SBATCH_MEM_PER_NODE": "mem",
    "SBATCH_MEM_PER_CPU": "mem-per-cpu",
    "SBATCH_MEM_PER_GPU": "mem-per-gpu",
}
memory_options = st.dictionaries(st.sampled_from(list(MEMORY_VARIABLES.values())), st.just("1G"), max_size=1)


def build_request(variables=None, sbatch=None, **resources):
    launcher = LauncherSettings(name="slurm", sbatch=sbatch or {}, train=Resources(**resources))
    resolved = resolve_resources(launcher, "train", has_gpus=lambda _: False)
    return build_job_request(SlurmClient({}), launcher, resolved, variables or {}, is_distributed=True)


def compose_launcher(*arguments):
    [settings] = COMMANDS["sweep"].compose_runs(["experiment=demo", "launcher=slurm", *arguments])
    return settings.launcher


@pytest.mark.parametrize(
    ("variables", "sbatch", "expected_options"),
    [
        ({}, {}, {"gres": "gpu:h100:4"}),
        ({}, {"gres": "false"}, {}),
        ({}, {"gres": "gpu:a100:4"}, {"gres": "gpu:a100:4"}),
        ({}, {"gres": "lscratch:100"}, {"gres": "gpu:h100:4,lscratch:100"}),
        ({}, {"gpus_per_node": "4"}, {"gpus-per-node": "4"}),
        ({}, {"gpus-per-node": "4", "gres": "tmp:1G"}, {"gpus-per-node": "4", "gres": "tmp:1G"}),
        ({"SBATCH_GRES": "gpu:1,tmp:1G", "SBATCH_GPUS": "2"}, {}, {"gres": "gpu:h100:4,tmp:1G"}),
    ],
)
def test_gpus_are_requested_once_and_other_generic_resources_are_kept(variables, sbatch, expected_options):
    request = build_request(variables, sbatch, gpus=4, gpu_type="h100")
    assert {name: value for name, value in request.options.items() if name[0] == "g"} == expected_options
    assert request.options["ntasks-per-node"] == "4" and not variables.keys() & request.environment.keys()


@given(st.sampled_from(list(MEMORY_VARIABLES)), st.sampled_from([None, 8]), memory_options, memory_options)
def test_only_the_most_specific_memory_request_reaches_sbatch(variable, memory_gb, shared, own):
    launcher = LauncherSettings(sbatch=shared, train=Resources(memory_gb=memory_gb, sbatch=own))
    request = build_job_request(SlurmClient({}), launcher, launcher.train, {variable: "2G"}, False)
    sent = request.options | request.environment
    expected = own or shared or ({"mem": "8G"} if memory_gb else {variable: "2G"})
    assert {name: sent[name] for name in sent.keys() & {variable, *MEMORY_VARIABLES.values()}} == expected


def test_a_submitter_inside_a_job_passes_on_none_of_its_job_variables(monkeypatch):
    for name in ("SLURM_JOB_ID", "SLURM_ARRAY_TASK_ID", "SLURM_MEM_PER_CPU", "RANK"):
        monkeypatch.setenv(name, "1")
    environment = build_request({"SBATCH_RESERVATION": "course"}).environment
    assert [name for name in environment if name.startswith(("SLURM_", "SBATCH_", "RANK"))] == [
        "SBATCH_RESERVATION"
    ]


@pytest.mark.parametrize(
    ("argument", "expected_option"),
    [
        ("exclusive=true", "--exclusive"),
        ("exclusive=", "--exclusive"),
        ("exclusive=user", "--exclusive=user"),
        ("mail_type=END,FAIL", "--mail-type=END,FAIL"),
        ("account=007", "--account=007"),
        ("wckey=1e3", "--wckey=1e3"),
        ("constraint=[a|b]", "--constraint='[a|b]'"),
    ],
)
def test_an_option_on_the_command_line_reaches_sbatch_as_typed(argument, expected_option):
    sbatch = compose_launcher(f"launcher.train.sbatch.{argument}").train.sbatch
    assert expected_option in build_request(sbatch=sbatch).format_options()


@pytest.mark.parametrize(
    ("argument", "expected_message"),
    [
        ("launcher.sbatch.comment=mine", "launcher.sbatch.comment cannot be set"),
        ("launcher.train.sbatch.test_only=true", "launcher.train.sbatch.test-only cannot be set"),
        ("launcher.train.sbatch.clusters=a", "Use launcher.cluster"),
        ("launcher.sbatch.time=null", "launcher.sbatch.time needs a value"),
        ("launcher.sbatch.p=gpu", "Expected the long name"),
        ("launcher.sbatch.exclude=a\nb", "contains a line break"),
    ],
)
def test_an_unusable_option_is_refused(argument, expected_message):
    with pytest.raises(UserError, match=expected_message):
        compose_launcher(argument)


def test_a_rejection_lists_each_message_once():
    output = "sbatch: error: No --mem.\n-----\nsbatch: error: Batch job submission failed: Denied\nNo --mem\n"
    assert parse_rejection(output) == "No --mem; Denied"
