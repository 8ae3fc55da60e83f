import pytest

from toxsieve.detect import detector


@pytest.fixture(scope="module")
def force_prefilter():
    """Make `find_many` and `find_block` use the prefilter regardless of the input size."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(detector, "PREFILTER_MIN_CHARACTERS", 0)
        yield


@pytest.fixture(scope="session")
def lists(data):
    return data / "NLLB-200_TWL"
