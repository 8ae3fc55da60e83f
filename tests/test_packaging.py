"""The tests run on an editable install with every extra, which hides what a user's install would lack."""

import ast
import re
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
DISTRIBUTIONS = {
    "ahocorasick": "pyahocorasick",
    "huggingface_hub": "huggingface-hub",
    "hydra": "hydra-core",
    "sentence_transformers": "sentence-transformers",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
}


def iterate_imported_modules():
    for path in ROOT.glob("toxsieve/**/*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module
            elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_optional_module"):
                yield node.args[0].value


def test_declared_dependencies_match_imports():
    modules = {name.partition(".")[0] for name in iterate_imported_modules()}
    modules -= {*sys.stdlib_module_names, "toxsieve", "fairseq", "triton"}  # PyTorch pins and installs Triton
    for_fairseq = {"bitarray", "pip"}
    declared = PROJECT["project"]["dependencies"] + PROJECT["project"]["optional-dependencies"]["hf"]
    names = {re.match(r"[\w-]+", requirement)[0] for requirement in declared}
    assert names == {DISTRIBUTIONS.get(module, module) for module in modules} | for_fairseq


def test_every_data_file_is_package_data():
    patterns = ["*.py", ".*", *PROJECT["tool"]["setuptools"]["package-data"]["*"]]
    files = [
        path for path in ROOT.glob("toxsieve/**/*") if path.is_file() and "__pycache__" not in path.parts
    ]
    assert files
    assert [path for path in files if not any(map(path.match, patterns))] == []
