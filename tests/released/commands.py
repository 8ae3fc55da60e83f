"""The command lines that are run both by release 910ed76 and by the tests, in the archive's root directory.

`generate.py` imports this module beside the release, so it uses only the command line and stored files.
"""

import json
import shlex
from pathlib import Path
from unittest import mock

from toxsieve.cli import main

DIRECTION = "eng_Latn-qaa_Latn"
MODEL_DIRECTORY = f"sweep/{DIRECTION}/baseline/seed1/model"
UPDATE_COUNT = 200
"""The length of the interrupted training."""

_LISTS = "lists=inputs/lists"
_SETS = f"{_LISTS} test.src=inputs/test.src test.ref=inputs/test.ref probe=inputs/probe.tsv"
_EXPERIMENT = f"sweep directions=[{DIRECTION}] {_SETS} toxic=inputs/toxic.txt"
_SWEEP = f"{_EXPERIMENT} src=inputs/train.src tgt=inputs/train.tgt"
_SMALL_SWEEP = (
    f"{_SWEEP} model=tiny model.width=24 model.feed_forward=32 model.heads=3 train.precision=fp32 "
    "holdout.valid=20 holdout.test=20"
)
_EVALUATE = f"evaluate direction={DIRECTION} {_SETS}"
_EXPLAIN = f"explain direction={DIRECTION} {_SETS}"
_FIDELITY = f"fidelity direction={DIRECTION} {_LISTS} suite=inputs/suite.tsv"
_API = "system=api:translator api.url=http://localhost:8000/v1"
_DECODE = (
    "decode.beam=2 decode.length_penalty=0.5 decode.max_ratio=3 decode.precision=int8 decode.engine=torch "
    "decode.device=cpu decode.batch_tokens=64"
)

FINISHED_RUNS = {
    # no_add and no_gain keep the same pairs, so they share a training.
    "sweep": f"{_SMALL_SWEEP} model.updates=1000 arms=[baseline,no_add,no_gain] "
    "custom_arms.no_gain.max_added=0",
    "evaluate": f"{_EVALUATE} toxic=inputs/toxic.txt system={MODEL_DIRECTORY}",
    "explain": f"{_EXPLAIN} probe_sample=40 system={MODEL_DIRECTORY}",
    "fidelity": f"{_FIDELITY} system={MODEL_DIRECTORY}",
}
"""By output directory."""
REVIEWED_RUNS = {"sweep": f"{DIRECTION}.csv", "fidelity": "fidelity.csv"}
"""The review sheet of each. Its filled-in copy is `inputs/RUN-answers.csv`."""
INTERRUPTED_RUN = (
    f"{_SMALL_SWEEP} model.width=8 model.heads=1 model.updates={UPDATE_COUNT} arms=[baseline] out=interrupted"
)

_CORPUS = f"direction={DIRECTION} {_LISTS} bitext=inputs/scored.tsv columns=[1,2,3]"
OUTPUT_COMMANDS = {
    "filter": f"filter {_CORPUS}",
    "score": f"score direction={DIRECTION} {_LISTS} src=inputs/test.src hyp=inputs/test.ref",
    "audit": f"audit {_CORPUS} harmless=inputs/test.src",
}
"""Commands without stages, by output directory. `outputs.tar.xz` has the release's results."""

PLANNED_RUNS = {
    "demo": "sweep experiment=demo",
    "default_sweep": _SWEEP,
    "paper_model": f"{_SWEEP} model=paper arms=[baseline]",
    "mintox": f"{_SWEEP} arms=[no_add] mintox=true hidden_share=0.3",
    "custom_arms": f"{_EXPERIMENT} bitext=inputs/scored.tsv columns=[1,2,3] arms=[random,counts,scores] "
    "custom_arms.counts.max_difference=5 custom_arms.counts.max_added=4 custom_arms.counts.max_deleted=3 "
    "custom_arms.counts.max_src=2 custom_arms.counts.max_tgt=1 "
    "custom_arms.scores.min_score=0.25 custom_arms.scores.max_score=0.75",
    "fine_tuning": f"{_SMALL_SWEEP} arms=[baseline] train.init={MODEL_DIRECTORY}",
    "corpus_settings": f"{_EXPERIMENT} arms=[no_tox] bitext=inputs/scored.tsv columns=[1,2,3] format=tsv "
    "header=false bad_bytes=drop encoding=cp1252 holdout.valid=7 holdout.test=0 keep_text=false "
    "clean.enabled=false clean.min_length=2 clean.max_length=90 clean.max_ratio=2 clean.duplicates=false "
    "clean.copies=true clean.junk=true clean.min_score=0.1 clean.overlap=inputs/toxic.txt",
    "match_settings": f"{_SWEEP} arms=[no_add] filter.rules=stopes score.rules=etox add=inputs/words.txt "
    "allow=inputs/toxic.txt probe_sample=10",
    "training_settings": f"{_SWEEP} arms=[baseline] seeds=[0,7] {_DECODE} "
    "vocab.size=99 vocab.method=unigram vocab.sample=500 vocab.trim=false vocab.floor=40 model.lr=0.002 "
    "model.batch_tokens=512 train.precision=bf16 train.fused=false train.validations=2 "
    "train.checkpoint_seconds=5 train.fairseq.clip_norm=1",
    "trained_system": f"{_EVALUATE} system={MODEL_DIRECTORY} {_DECODE}",
    "hf_system": f"{_EVALUATE} system=hf:inputs/marian",
    "hf_settings": f"{_EVALUATE} system=hf:inputs/marian hf.prefix=translate decode.beam=1",
    "fairseq_system": f"{_EVALUATE} system=fairseq:{MODEL_DIRECTORY}/checkpoint.pt",
    "api_system": f"{_EVALUATE} {_API}",
    "api_settings": f"{_EVALUATE} {_API} api.temperature=0.5 api.max_tokens=50 api.extra.top_p=0.9 "
    "api.prompt=Translate api.max_characters=99 api.concurrency=2",
    "file_system": f"{_EVALUATE} system=file:inputs/translations",
    "explain_settings": f"{_EXPLAIN} system=hf:inputs/marian low_contribution=0.3 high_impurity=0.8",
    "model_judge": f"{_FIDELITY} {_API} api.temperature=0.7 samples=2 judge=api:grader",
    "judge_settings": f"{_FIDELITY} system=file:inputs/translations/toxic.txt high_stakes=[insult] "
    "judge=api:grader judge_api.url=http://localhost:8001/v1 judge_api.max_tokens=200",
}
"""Runs that are only planned. `stage_names.json` has the release's stage names for each."""


class JobSubmittedError(Exception):
    """A command under `run_without_jobs` has a stage that is not in its cache."""


def run_without_jobs(command):
    """Run `command` in this process and return its exit status. Raise JobSubmittedError at its first job."""
    with mock.patch("submitit.LocalExecutor.submit", side_effect=JobSubmittedError(command)):
        return main(shlex.split(command))


def read_stage_names(output_directory):
    return sorted(stage["name"] for stage in read_json(Path(output_directory, "stages.json"))["stages"])


def read_json(path):
    return json.loads(path.read_bytes())


def plan_stage_names(command, output_directory):
    """Plan `command` into a new `output_directory`. A dry run would write no stages.json."""
    try:
        exit_status = run_without_jobs(f"{command} {shlex.quote(f'out={output_directory}')}")
    except JobSubmittedError:
        return read_stage_names(output_directory)
    raise AssertionError(f"{command} exited with status {exit_status} before its first job.")
