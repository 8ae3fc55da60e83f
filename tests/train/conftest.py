import pytest

from tests.train.helpers import get_demo_corpus


@pytest.fixture(autouse=True)
def single_thread(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    return get_demo_corpus(tmp_path_factory)
