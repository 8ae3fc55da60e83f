"""Cancel a run's jobs, and no others. Complete stages and checkpoints are kept, so the run can be resumed.

toxsieve cancel out=runs/paper
"""

import os
import signal
import socket

from toxsieve.commands.run_types import open_run
from toxsieve.commands.status import Settings
from toxsieve.errors import UserError
from toxsieve.launch.slurm_queue import cancel_run


def run(settings: Settings) -> None:
    run_directory = open_run(settings.out)
    if launcher := run_directory.find_launcher():
        if launcher.host != socket.gethostname():
            raise UserError(f"This run's launcher is on {launcher.host}. Cancel it from there.")
        os.kill(launcher.pid, signal.SIGTERM)
    if run_directory.launcher == "slurm":
        print(f"Cancelled {cancel_run(run_directory)} jobs.")
    else:
        print("Stopped the run." if launcher else "Nothing was running.")
