"""The local source files that a user's Python module imports, found without running it."""

import ast
import os
from contextlib import suppress
from pathlib import Path


def list_source_files(path: Path, module_name: str, directory: Path) -> list[Path]:
    """Return `path`, and recursively the modules that it imports from its package or from `directory`."""
    files: dict[Path, None] = {}
    _add_source_files(path, module_name, directory, files)
    return list(files)


def _add_source_files(path: Path, module_name: str, directory: Path, files: dict[Path, None]) -> None:
    if path in files:
        return
    files[path] = None
    if path.suffix != ".py":
        return
    module_parts = module_name.split(".")
    package_parts = module_parts if path.stem == "__init__" else module_parts[:-1]
    root = path.parents[len(package_parts)]
    is_installed = root.name in ("site-packages", "dist-packages") or root == Path(os.__file__).parent
    for parts in _list_imports(path, package_parts):
        is_local = parts[0] != "toxsieve" and (not is_installed or parts[0] == module_parts[0])
        for search_root in (root, directory) if is_local else ():
            base = search_root.joinpath(*parts)
            for candidate in filter(Path.is_file, (base / "__init__.py", base.with_name(f"{base.name}.py"))):
                _add_source_files(candidate, ".".join(parts), directory, files)


def _list_imports(path: Path, package_parts: list[str]) -> list[list[str]]:
    """Return the dotted names, split, that the file `path` may import, and all their parent packages."""
    names = [package_parts]
    with suppress(SyntaxError):  # in a module that the function never imports
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                names += [alias.name.split(".") for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                base = package_parts[: len(package_parts) + 1 - node.level] if node.level else []
                base += node.module.split(".") if node.module else []
                names += [[*base, alias.name] for alias in node.names]
    return [parts[:length] for parts in names for length in range(1, len(parts) + 1)]
