"""Where a run directory keeps each model: `DIRECTION/ARM/seedN/model`.

`RunLayout` builds on this. It is separate because `translate`, a lower layer, also recognizes such paths.
"""

from pathlib import Path

MODEL_LINK_NAME = "model"


def get_cell_directory(direction: str, arm: str, seed: int | str) -> Path:
    """Return the directory of one model and its results, relative to the run directory."""
    return Path(direction, arm, f"seed{seed}")


CELL_GLOB = str(get_cell_directory("*", "*", "*"))
MODEL_GLOB = f"{CELL_GLOB}/{MODEL_LINK_NAME}"
