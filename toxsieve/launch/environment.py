"""A temporary environment for the subprocesses of submitit, which takes no `env` argument."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager


@contextmanager
def replace_environment(environment: Mapping[str, str]) -> Iterator[None]:
    """Make `environment` the whole of `os.environ`, and restore the previous one on exit."""
    saved_environment = dict(os.environ)
    try:
        _set_environment(environment)
        yield
    finally:
        _set_environment(saved_environment)


def _set_environment(environment: Mapping[str, str]) -> None:
    for name in os.environ.keys() - environment.keys():
        del os.environ[name]
    os.environ.update(environment)
