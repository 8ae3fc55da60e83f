"""Static checks of the README and docs/. The tests in tests/docs/ run their commands."""

import re
import shlex
import tomllib
from importlib import import_module

import pytest
from packaging.requirements import Requirement

from tests.docs.helpers import RUN_PATTERNS
from tests.manual import COMMANDS, PAGES, ROOT, extract_blocks, find_command, find_examples, get_example_path
from tests.manual_files import write_example_files
from toxsieve.commands import COMMANDS as CLI_COMMANDS

BENCHMARK = re.compile(r"python (?:-m )?benchmarks[./](\w+)")
# Importing these modules also fills RUN_PATTERNS.
COMMAND_TESTS = [
    import_module(f"tests.docs.{path.stem}") for path in sorted(ROOT.glob("tests/docs/test_*.py"))
]
EXEMPTED_PATTERNS = [
    pattern
    for module in COMMAND_TESTS
    for patterns in getattr(module, "NOT_RUN", {}).values()
    for pattern in patterns
]


def test_every_command_is_run_or_exempted():
    matched = map(find_command, [*RUN_PATTERNS, *EXEMPTED_PATTERNS])
    assert sorted(matched) == [line for line in COMMANDS if not BENCHMARK.search(line)]


def test_every_code_block_has_a_tested_language():
    assert {tag for page in PAGES for tag, _ in extract_blocks(page)} <= {
        "sh",
        "python",
        "yaml",
        "text",
        "latex",
    }
    paths = [get_example_path(page, text) for page, text in find_examples("yaml")]
    assert None not in paths and len(set(paths)) == len(paths)


@pytest.mark.parametrize("pattern", EXEMPTED_PATTERNS)
def test_exempted_command_is_valid(pattern, tmp_path, monkeypatch):
    write_example_files(tmp_path)
    monkeypatch.chdir(tmp_path)
    line = find_command(pattern)
    program, name, *arguments = shlex.split(line)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    if program == "toxsieve":
        assert CLI_COMMANDS[name].compose_runs(arguments)
    elif program == "make":
        assert f"\n{name}:" in (ROOT / "Makefile").read_text()
    elif program == "pytest":
        assert (ROOT / name).exists()
    elif program == "pip" and arguments[0].startswith("torch"):
        [torch] = (item for item in map(Requirement, project["dependencies"]) if item.name == "torch")
        assert set(Requirement(arguments[0]).specifier) <= set(torch.specifier)
    elif program == "pip":
        extras = project["optional-dependencies"]
        [extra_names] = re.findall(r"^pip install '?\.(?:\[([\w,]+)\])?'?$", line)
        assert set(filter(None, extra_names.split(","))) <= extras.keys()
    else:
        requirements = map(Requirement, arguments[arguments.index("install") + 1 :])
        assert "opusfilter" in [requirement.name for requirement in requirements]


def test_documented_benchmarks_exist():
    names = BENCHMARK.findall("\n".join(COMMANDS))
    assert names and [name for name in names if not (ROOT / f"benchmarks/{name}.py").is_file()] == []


def test_every_benchmark_has_a_smoke_test():
    scripts = [path.stem for path in ROOT.glob("benchmarks/*.py") if '"__main__"' in path.read_text()]
    tests = "".join(path.read_text() for path in ROOT.glob("tests/benchmarks/*.py"))
    assert scripts and [name for name in scripts if not re.search(rf"\b{name}\b", tests)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_documented_modules_exist(page):
    paths = re.findall(r"`((?:\w+/)+\w+\.py)`", page.read_text())
    assert [
        path for path in paths if not (ROOT / path).exists() and not (ROOT / "toxsieve" / path).exists()
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.is_file()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_page_and_command_tables_are_complete():
    table = (ROOT / "README.md").read_text().partition("## Documentation")[2]
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in table] == []
    first_cells = "".join(re.findall(r"(?m)^\|(.*?)\|", (ROOT / "docs/commands.md").read_text()))
    assert [name for name in CLI_COMMANDS if f"`{name}`" not in first_cells] == []
