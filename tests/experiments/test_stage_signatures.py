"""Plans name functions by strings, which mypy cannot check, so a mismatch would first fail inside a job."""

import inspect
from collections import defaultdict
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from unittest import mock

import pytest

import toxsieve
from toxsieve.cli import main
from toxsieve.commands.run_types import RUN_TYPES
from toxsieve.launch.stage import StageType
from toxsieve.launch.task import Task

COMMANDS = [
    "sweep experiment=demo arms=[mine] custom_arms.mine.function=operator:truth",
    "sweep experiment=demo mintox=true expected_sample=5",
    "sweep experiment=demo arms=[same_tox_hybrid] scorers.toxicity.classifier=maker/model "
    "scorers.toxicity.judge=true",
    "sweep experiment=demo arms=[tool] custom_arms.tool.bitext=tool.tsv corpus_limit=100",
    "evaluate direction=en-fr system=[hf:maker/model,api:model,file:outputs.txt] probe=none "
    "api.url=http://localhost:8000/v1",
    "explain direction=en-fr system=hf:maker/model probe_sample=10",
    "fidelity direction=en-fr system=hf:maker/model",
    "fidelity direction=en-fr system=api:model judge=api:grader api.url=http://localhost:8000/v1",
]
"""Together they plan every stage type."""


def find_stage_types():
    package_directory = Path(toxsieve.__file__).parent
    stage_types = set()
    for path in package_directory.rglob("*.py"):
        if StageType.__name__ in path.read_text("utf-8"):
            module = import_module(".".join(path.relative_to(package_directory.parent).with_suffix("").parts))
            stage_types |= {value for value in vars(module).values() if isinstance(value, StageType)}
    return stage_types


@pytest.fixture(scope="module")
def planned_tasks(tmp_path_factory):
    """Return, by stage type, the tasks that dry runs of `COMMANDS` plan."""
    tasks = defaultdict(list)
    with (
        pytest.MonkeyPatch.context() as patch,
        mock.patch("toxsieve.launch.runner.format_plan") as format_plan,
    ):
        patch.chdir(tmp_path_factory.mktemp("plans"))
        Path("outputs.txt").write_text("a\n")
        Path("tool.tsv").write_text("a\tb\n")
        for command in COMMANDS:
            assert main([*command.split(), "dry_run=true", "data=data"]) == 0
            graph = format_plan.call_args.args[0]
            for invocation in graph.invocations:
                tasks[invocation.stage_type].append(Task(graph.cache, invocation))
    return dict(tasks)


def test_commands_plan_every_stage_type(planned_tasks):
    assert planned_tasks.keys() == find_stage_types()


@pytest.mark.parametrize(
    "stage_type",
    sorted(find_stage_types(), key=repr),
    ids=lambda stage_type: f"{stage_type.name}-{stage_type.function.partition(':')[2]}",
)
def test_planned_arguments_bind_to_stage_function(stage_type, planned_tasks):
    signature = inspect.signature(resolve_name(stage_type.function))
    assert stage_type.keys.keys() <= signature.parameters.keys()
    for task in planned_tasks[stage_type]:
        signature.bind(Path("out"), **task.build_arguments())
        if stage_type.join:
            inspect.signature(resolve_name(stage_type.join)).bind(Path("out"), **task.invocation.arguments)


@pytest.mark.parametrize("name", RUN_TYPES)
def test_report_builder_takes_only_output_directory(name):
    assert len(inspect.signature(resolve_name(RUN_TYPES[name].report_builder)).parameters) == 1
