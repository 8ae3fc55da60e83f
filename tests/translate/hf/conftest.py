from functools import cache

import pytest

from tests.tiny_models import write_hf_model


@pytest.fixture(scope="session")
def get_tiny_model(tmp_path_factory):
    """A function from a model family to its small model's directory, which tests must not modify."""
    return cache(lambda family: write_hf_model(tmp_path_factory.mktemp(family), family))


@pytest.fixture(autouse=True)
def isolated_user_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TOXSIEVE_CACHE", str(tmp_path / "user-cache"))
