"""The `tensorboard/` directory of a sweep: a link to each training's event files, by direction, arm and seed.

The files are in the cache with the job's logs, so they follow a model into every run that reuses it.
"""

import os
from collections.abc import Mapping
from pathlib import Path

from toxsieve.core.cell_paths import CELL_GLOB, get_cell_directory
from toxsieve.experiments.run_layout import Cell
from toxsieve.launch.cache import Cache
from toxsieve.launch.stage import Stage
from toxsieve.train.events import EVENT_DIRECTORY_NAME, is_tensorboard_installed


def update_event_links(output_directory: Path, cache: Cache, trainings: Mapping[Cell, Stage]) -> None:
    """Replace the links of an earlier plan with those of `trainings`. Other files are left as they are."""
    root = output_directory / EVENT_DIRECTORY_NAME
    if not (root.is_dir() or (is_tensorboard_installed() and not os.path.lexists(root))):
        return
    for path in list(root.glob(CELL_GLOB)):
        if path.is_symlink():
            path.unlink()
    for cell, stage in trainings.items():
        if not (path := root / get_cell_directory(cell.direction, cell.arm, cell.seed)).exists():
            target = cache.get_log_directory(stage.name) / EVENT_DIRECTORY_NAME
            for directory in (target, path.parent):  # a dangling link would fail `cp -rL`
                directory.mkdir(parents=True, exist_ok=True)
            path.symlink_to(os.path.relpath(target, path.parent.resolve()), target_is_directory=True)
