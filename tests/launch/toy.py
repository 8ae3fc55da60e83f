"""A graph of stages that do no work, so that a test decides when and how each one ends.

Run it as a module, with a run's settings. The stages read and write these files in the control directory,
where a shard or a rank appends its index to NAME:

    NAME.hold    keeps the stage running
    NAME.fail    makes it raise
    NAME.cpu     makes it find no usable GPU
    NAME.starts  gets a JSON line at each start
    NAME.ended   gets the time of its end
"""

import json
import logging
import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from toxsieve.conf.compose import compose_runs
from toxsieve.core.console import configure_logging
from toxsieve.core.job_context import SINGLE_SHARD, get_gpu_index, report_no_gpu, report_progress
from toxsieve.core.settings import setting
from toxsieve.errors import UserError
from toxsieve.experiments.run_layout import SWEEP, Manifest
from toxsieve.launch.runner import create_graph, launch_graph, resolve_output_directory
from toxsieve.launch.settings import RunSettings
from toxsieve.launch.stage import StageType, declare_keys

FUNCTION, KEYS = "tests.launch.toy:run_stage", declare_keys("control", "name", "dependency")
COUNT = StageType("count", FUNCTION, sharded=True, keys=KEYS)
TRAIN = StageType("train", FUNCTION, "train", resumable=True, keys=KEYS)
SCORE = StageType("score", FUNCTION, "score", keys=KEYS)
RECORDED_VARIABLES = ("SLURMD_NODENAME", "SLURM_CLUSTER_NAME", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")


@dataclass(kw_only=True)
class Settings(RunSettings):
    control: str = setting("", "the control directory")
    arms: list[str] = setting(["a", "b"], "each has a train stage and a score stage")
    shards: int = setting(1, "the shard count of the first stage")


def run_stage(output_directory, *, control, name, dependency=None, shard=SINGLE_SHARD, work=None):
    control_directory, rank = Path(control), int(os.environ.get("RANK", 0))
    if shard.count > 1 or rank:
        name += str(shard.index or rank)
    gpus = os.environ.get("CUDA_VISIBLE_DEVICES")
    start = {
        "time": time.time(),
        "resumed": work is not None and (work / "checkpoint").exists(),
        "gpus": gpus,
        "selected_gpu": gpus and gpus.split(",")[get_gpu_index(gpus.count(",") + 1)],
        "environment": {key: os.environ.get(key) for key in RECORDED_VARIABLES},
        "pid": os.getpid(),
    }
    logging.getLogger("toxsieve.toy").info("Running %s.", name)
    if work and not rank:
        (work / "checkpoint").touch()
    if (control_directory / f"{name}.cpu").exists():
        report_no_gpu()
    report_progress(1, 4, loss=2.5)
    (output_directory / name).write_text(" ".join(sorted(os.listdir(dependency))) if dependency else "")
    with (control_directory / f"{name}.starts").open("a") as stream:
        stream.write(json.dumps(start) + "\n")
    while (control_directory / f"{name}.hold").exists():
        time.sleep(0.1)
    if (control_directory / f"{name}.fail").exists():
        raise RuntimeError(f"injected failure in {name}")
    (control_directory / f"{name}.ended").write_text(str(time.time()))


def run_graph(settings):
    settings = resolve_output_directory(settings, "toy")
    graph, common = create_graph(settings), {"control": settings.control}
    count = graph.add_stage(
        COUNT, "xx-yy", common | {"name": "count"}, shard_count=settings.shards, link="count"
    )
    for arm in settings.arms:
        label = f"xx-yy {arm}"
        model = graph.add_stage(TRAIN, label, common | {"name": f"train-{arm}", "dependency": count})
        graph.add_stage(SCORE, label, common | {"name": f"score-{arm}", "dependency": model}, link=arm)
    manifest = Manifest(directions=["eng_Latn-fra_Latn"], arms=settings.arms, seeds=[1])
    return launch_graph(graph, settings, manifest, SWEEP)


if __name__ == "__main__":
    configure_logging()
    try:
        sys.exit(max(map(run_graph, compose_runs(Settings, {"launcher": "local"}, sys.argv[1:]))))
    except (UserError, KeyboardInterrupt) as error:
        sys.exit(str(error) or 130)
