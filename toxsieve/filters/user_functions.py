"""A user's Python function, named by `module:name` or `file.py:name`."""

import importlib
import importlib.util
import inspect
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from pathlib import Path
from types import ModuleType
from typing import Annotated, Self

from toxsieve.core.records import Stored
from toxsieve.core.source_files import list_source_files
from toxsieve.errors import UserError, format_suggestion

_IMPORTED_FILES: dict[str, tuple[Path, bytes]] = {}
"""The file and its content for each of the user's modules that this module imported, by module name."""


@dataclass(frozen=True)
class UserFunction:
    """A picklable reference to a function. As a stage argument, it is keyed by its name and source files."""

    key: Annotated[str, Stored(None)]
    """The setting and its value, for error messages."""
    directory: Annotated[Path, Stored(None)]
    """The directory that is appended to `sys.path`."""
    module_name: Annotated[str, Stored("module")]
    function_name: Annotated[str, Stored("function")]
    source_files: Annotated[tuple[Path, ...], Stored("sources")]
    """The files of the module and of the local modules that it imports. Empty in an interactive session."""

    @classmethod
    def resolve(cls, reference: str, key: str = "function") -> Self:
        """Import the function that `reference`, the value of the setting `key`, names.

        Raises:
            UserError: `reference` is malformed, its module cannot be imported, or it is not callable.
        """
        key = f"{key}={reference}"
        module_name, _, function_name = reference.rpartition(":")
        directory = Path.cwd()
        if module_name.endswith(".py"):
            if not (path := Path(module_name).expanduser().absolute()).is_file():
                raise UserError(f"{key}: {module_name} does not exist.")
            directory, module_name = path.parent, path.stem
        if not all(module_name.split(".")) or not all(map(str.isidentifier, function_name.split("."))):
            raise UserError(f"{key} is invalid. Expected module:name or file.py:name.")
        unload_edited_modules()
        importlib.invalidate_caches()  # a notebook may have just written the file
        module, function = _import_function(key, directory, module_name, function_name)
        paths = (_list_module_files(item, directory) for item in (module, inspect.getmodule(function)))
        return cls(key, directory, module_name, function_name, tuple(dict.fromkeys(chain(*paths))))

    def require_source(self) -> Self:
        """Return `self`. Raise UserError if another process could not import the function."""
        if not self.source_files or self.module_name == "__main__":
            raise UserError(
                f"{self.key}: a sweep's jobs must import the function. Move it to a module's file."
            )
        return self

    def __call__(self, *arguments: object) -> object:
        """Return the function's result. Raise UserError, with its traceback, if it raises an exception."""
        _, function = _import_function(self.key, self.directory, self.module_name, self.function_name)
        with run_user_code(self.key):
            return function(*arguments)


@contextmanager
def run_user_code(key: str) -> Iterator[None]:
    """Convert an exception to a UserError about the setting `key`, and send `print` to standard error.

    Standard output may be the filtered corpus.
    """
    try:
        with redirect_stdout(sys.stderr):
            yield
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own_directories = (str(Path(__file__).parent), str(Path(importlib.__file__).parent), "<frozen")
        user_frames = [frame for frame in frames if not frame.filename.startswith(own_directories)]
        location = f" in {user_frames[0].filename}, line {user_frames[0].lineno}" if user_frames else ""
        raise UserError(f"{key} raised {type(error).__name__}{location}: {error}") from error


def restore_row_order(result: object, row_count: int) -> object:
    """Return a function's `result`, in input order if it is a Series whose rows were sorted or grouped."""
    import pandas as pd

    if isinstance(result, pd.Series) and result.index.isin(pd.RangeIndex(row_count)).all():
        return result.sort_index() if result.index.is_unique else result
    return result


def unload_edited_modules() -> None:
    """Make the next call of a `UserFunction` import it again, if one of its source files was edited.

    Modules that the caller had already imported are left as they are.
    """
    if any(not path.is_file() or path.read_bytes() != content for path, content in _IMPORTED_FILES.values()):
        for name, (path, _) in _IMPORTED_FILES.items():
            sys.modules.pop(name, None)
            with suppress(OSError):  # bytecode misses an edit of equal size within the same second
                os.unlink(importlib.util.cache_from_source(path))
        _IMPORTED_FILES.clear()


def _import_module(name: str, directory: Path) -> ModuleType:
    earlier_names = set(sys.modules)
    module = importlib.import_module(name)
    if name not in earlier_names:
        source_files = _list_module_files(module, directory)
        for new_name in sys.modules.keys() - earlier_names:
            if (path := _get_module_file(sys.modules[new_name])) and path in source_files:
                _IMPORTED_FILES[new_name] = path, path.read_bytes()
    return module


def _import_function(
    key: str, directory: Path, module_name: str, function_name: str
) -> tuple[ModuleType, Callable[..., object]]:
    if str(directory) not in sys.path:
        sys.path.append(str(directory))  # last, so that no file of the user's shadows a library
    with run_user_code(key):
        module = _import_module(module_name, directory)
    local_path = directory / f"{module_name}.py"
    if local_path.is_file() and not local_path.samefile(getattr(module, "__file__", None) or os.devnull):
        raise UserError(f"{key}: another module is already named {module_name}. Rename {local_path}.")
    try:
        function: object = reduce(getattr, function_name.split("."), module)
    except AttributeError:
        names = [name for name, value in vars(module).items() if inspect.isfunction(value)]
        suggestion = format_suggestion(function_name, names)
        raise UserError(f"{key}: {module_name} has no attribute {function_name}.{suggestion}") from None
    if not callable(function):
        raise UserError(f"{key}: {function_name} is not callable.")
    return module, function


def _get_module_file(module: ModuleType | None) -> Path | None:
    file_name = getattr(module, "__file__", None)
    return Path(file_name) if isinstance(file_name, str) and Path(file_name).is_file() else None


def _list_module_files(module: ModuleType | None, directory: Path) -> list[Path]:
    path = _get_module_file(module)
    return list_source_files(path, module.__name__, directory) if module and path else []
