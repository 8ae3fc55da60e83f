"""Each module runs its commands in a working directory of its own."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.chat_servers import mock_chat_server  # noqa: F401
from tests.docs.helpers import run_shell
from tests.manual_files import write_files
from toxsieve.train.fairseq_install import ensure_fairseq


@pytest.fixture(scope="module", autouse=True)
def working_directory(tmp_path_factory):
    """Change to a directory of mock inputs, where any download fails before it opens a socket."""
    ensure_fairseq()  # while pip still sees the user's config directory
    home = tmp_path_factory.mktemp("manual")
    write_files(home)
    run_shell.cache_clear()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        patch.setenv("TOXSIEVE_DATA", str(home / "data"))
        patch.setenv("TOXSIEVE_MIRROR", "offline://nowhere")
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.setenv("XDG_CONFIG_HOME", str(home / "config"))
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        yield


@pytest.fixture(scope="module")
def demo_run(demo):
    """A copy of the shared demo run at `runs/demo`, so that every stage is cached."""
    return shutil.copytree(demo, Path("runs/demo"), symlinks=True)
