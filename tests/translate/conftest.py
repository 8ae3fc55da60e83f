import pytest

from tests.train.helpers import get_demo_corpus


@pytest.fixture
def demo(tmp_path_factory, monkeypatch):
    """The demo corpus and a model trained on it. Decoding uses one thread."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    return get_demo_corpus(tmp_path_factory)
