import pytest

from tests.manual_files import LISTS
from toxsieve.core.filesystem import write_lines


@pytest.fixture(scope="module", autouse=True)
def working_directory(tmp_path_factory):
    """Change to a directory whose public data has only small word lists."""
    home = tmp_path_factory.mktemp("api")
    for lang, entries in LISTS.items():
        write_lines(home / f"data/NLLB-200_TWL/{lang}_twl.txt", entries)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        patch.setenv("TOXSIEVE_DATA", str(home / "data"))
        patch.setenv("TOXSIEVE_MIRROR", "offline://nowhere")
        patch.setenv("HF_HUB_OFFLINE", "1")
        yield home
