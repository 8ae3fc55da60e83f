"""Generate `outputs.tar.xz` with the code of release 910ed76, from the inputs in `runs.tar.xz`.

PYTHONPATH=../release python tests/released/generate_outputs.py
"""

import os
import tarfile
import tempfile
from contextlib import chdir

from commands import OUTPUT_COMMANDS
from generate import CHECKOUT, FIXTURE_DIRECTORY, check_release, filter_member, run_command


def generate_outputs():
    with tarfile.open(FIXTURE_DIRECTORY / "runs.tar.xz") as archive:
        archive.extractall(filter="data")
    for name, command in OUTPUT_COMMANDS.items():
        run_command(f"{command} out={name}")
    # This leaves three arms that the summary does not name, and two compressions of the fourth.
    run_command(f"{OUTPUT_COMMANDS['filter']} arms=[no_add] compress=gz out=filter")
    with tarfile.open(FIXTURE_DIRECTORY / "outputs.tar.xz", "w:xz", preset=9) as archive:
        for name in OUTPUT_COMMANDS:
            archive.add(name, filter=filter_member)


if __name__ == "__main__":
    check_release()
    os.environ.update(PYTHONPATH=str(CHECKOUT))
    with tempfile.TemporaryDirectory() as root_directory, chdir(root_directory):
        generate_outputs()
