import pytest

from tests.filters.conftest import lists_directory, pairs, run_filter, small_blocks, write_tsv  # noqa: F401
from tests.scorers.helpers import CALLS


@pytest.fixture
def calls():
    CALLS.clear()
    return CALLS
