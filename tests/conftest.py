import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hydra.core.singleton import Singleton
from hydra.version import VersionBase
from hypothesis import HealthCheck, settings

from toxsieve.core.console import configure_logging

pytest_plugins = ["tests.launch_fixtures"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")
if not shutil.which("nvidia-smi"):
    os.environ["TRITON_INTERPRET"] = "1"  # read when Triton is imported


def pytest_collection_modifyitems(items):
    """Schedule the slowest files first, so that no core is idle at the end."""
    slow = ["test_slurm_sweep.py", "test_sweep.py", "test_paper.py", "test_slurm.py", "test_training.py"]
    slow += ["test_full_disk.py", "test_kills.py"]
    items.sort(key=lambda item: item.path.name not in slow)


@pytest.fixture(scope="session")
def data():
    """The directory of real public data."""
    if not os.environ.get("TOXSIEVE_DATA"):
        pytest.skip("TOXSIEVE_DATA is not set")
    return Path(os.environ["TOXSIEVE_DATA"]).resolve()


@pytest.fixture(scope="session")
def toxsieve():
    """Run the command in a subprocess, as a user does. Keyword arguments go to `subprocess.run`."""

    def run_command(*arguments, **options):
        command = [sys.executable, "-m", "toxsieve", *map(str, arguments)]
        return subprocess.run(command, **{"capture_output": True, "text": True, **options})

    return run_command


@pytest.fixture(autouse=True)
def reset_global_state():
    configure_logging()  # a job that runs in this process changes the log format
    yield
    # Composing settings sets Hydra's version for the process, and stock fairseq needs it unset.
    Singleton._instances.pop(VersionBase, None)


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not path:
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def open_page(browser):
    """Open a file in headless Chromium. The test fails if the page logs an error or makes a request."""
    context, errors = browser.new_context(offline=True), []

    def open_file(path, width=1280):
        page = context.new_page()
        page.set_default_timeout(120_000)
        page.set_viewport_size({"width": width, "height": 800})
        page.on(
            "console", lambda message: message.type in ("error", "warning") and errors.append(message.text)
        )
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("request", lambda request: request.url != path.as_uri() and errors.append(request.url))
        page.goto(path.as_uri())
        return page

    yield open_file
    context.close()
    assert errors == []
