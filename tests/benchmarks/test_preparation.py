import os
import re
import shutil
from unittest import mock

import pytest

from benchmarks import preparation


@pytest.mark.usefixtures("data")
def test_the_benchmark_times_each_available_side(capsys):
    with mock.patch.dict(os.environ):
        preparation.main(["--pairs=2000"])
    sides = re.findall(r"^(\w+) .* pairs/s$", capsys.readouterr().out, re.MULTILINE)
    assert sides == (["toxsieve", "fairseq"] if shutil.which("spm_encode") else ["toxsieve"])
