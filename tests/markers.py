import os

import pytest

long_test = pytest.mark.skipif(
    not os.environ.get("TOXSIEVE_LONG_TESTS"), reason="TOXSIEVE_LONG_TESTS is not set"
)
