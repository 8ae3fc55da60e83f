"""What `dry_run=true` reads from the cache and estimates. The runs are those of release 910ed76."""

import os
import re
from pathlib import Path

import pytest

from tests.launch.in_process import run_in_process
from tests.released.commands import DIRECTION, FINISHED_RUNS, run_without_jobs
from tests.released.copies import read_files, released_copy, run_command  # noqa: F401
from toxsieve.detect import word_lists
from toxsieve.launch.cache import measure_sizes

pytestmark = pytest.mark.usefixtures("released_copy")
SWEEP = f"{FINISHED_RUNS['sweep']} out=sweep"
PAPER = "sweep experiment=paper data=absent directions=[en-es]"


@pytest.fixture
def run_dry(capsys, monkeypatch):
    """Return the output of a dry run, after checking that it changed no file, not even a memoized digest."""
    monkeypatch.setattr("toxsieve.core.hashing._MIN_MEMOIZED_BYTES", 0)
    monkeypatch.setattr("toxsieve.core.hashing.get_cache_directory", lambda: Path("user-cache"))
    monkeypatch.setenv("TOXSIEVE_MIRROR", "offline://nowhere")

    def list_modification_times():
        return {path: path.lstat().st_mtime_ns for path in Path().rglob("*")}

    def run_dry_command(command):
        expected, _ = list_modification_times(), capsys.readouterr()
        assert run_command(f"{command} dry_run=true") == 0
        assert list_modification_times() == expected
        return capsys.readouterr().out

    return run_dry_command


def list_pending_types(output):
    return sorted(re.findall(r"^(\w+) .*  to run", output, re.MULTILINE))


def parse_disk_row(output):
    """Return the bytes of the corpus, the text, the models and their total, for the only direction."""
    row = output.partition("corpus size from\n")[2].partition("\n")[0]
    sizes = re.findall(r"([\d.]+) ([kMGT]?)B", row)
    return [float(value) * 1000 ** " kMGT".index(prefix or " ") for value, prefix in sizes]


@pytest.mark.parametrize("name", FINISHED_RUNS)
def test_every_stage_of_a_finished_run_is_cached(name, run_dry):
    output = run_dry(f"{FINISHED_RUNS[name]} out={name}")
    assert "  cached\n" in output and not list_pending_types(output)
    assert "Jobs: none." in output and "Retraining" not in output


@pytest.mark.parametrize("override", ["decode.beam=1", "add=unused.txt"])
def test_the_stages_to_run_are_those_that_the_real_run_computes(override, run_dry):
    Path("unused.txt").write_text("unseen\n")
    command = f"{SWEEP} arms=[baseline,no_add] {override}"
    output = run_dry(command)
    assert list_pending_types(output) == run_in_process(command) != []
    assert "Retraining" not in output and "every model is cached" in output


def test_a_file_of_translations_is_matched_to_the_set_that_the_real_run_chose(run_dry):
    path = f"sweep/{DIRECTION}/baseline/seed1/translations/probe.txt"
    command = f"{FINISHED_RUNS['evaluate']} system=file:{path} out=new"
    assert run_in_process(command) and not list_pending_types(run_dry(command))


def test_the_setting_that_retrains_is_named(run_dry):
    output = run_dry(f"{SWEEP} model.lr=0.5 decode.beam=1").replace(f"{DIRECTION} ", "").replace(" seed1", "")
    assert "\nRetraining baseline, no_add: model.lr changed from 0.01 to 0.5.\n" in output
    assert list_pending_types(output).count("train") == 2 and re.search(r"^train +2 ", output, re.MULTILINE)
    assert re.search("train no_gain +shares train no_add", output)


def test_a_setting_that_the_release_lacked_is_named(run_dry):
    output = run_dry(f"{SWEEP} corpus_limit=1000")
    assert ": corpus_limit changed from null to 1000." in output
    assert re.search(rf"^{DIRECTION} +1,000 ", output, re.MULTILINE)


def test_a_damaged_model_is_to_run_with_its_translations_and_is_not_evicted(run_dry):
    assert run_without_jobs(SWEEP) == 0
    os.truncate(next(Path("sweep/cache/stages").glob("train-*/model.json")), 10)
    output = run_dry(SWEEP)
    assert {"train", "export", "translate", "score"} <= set(list_pending_types(output))
    assert output.count("its cached files are damaged") == 1 and "has no undamaged copy" in output


def test_a_pruned_stage_is_to_run_only_if_it_is_needed(run_dry):
    assert run_without_jobs(SWEEP) == run_command("prune out=sweep intermediate=true untracked=true") == 0
    assert run_dry(SWEEP).count("pruned, and not needed") == 4
    output = run_dry(f"{SWEEP} seeds=[1,2]")
    assert re.findall(r"(\w+) \S+ +to run: it was pruned", output) == ["split", "encode", "pack"]
    Path("unused.txt").write_text("unseen\n")
    assert ", only if the selected pairs change: the word list" in run_dry(f"{SWEEP} add=unused.txt")


def test_a_missing_download_is_not_reported_as_a_retraining(run_dry, monkeypatch):
    """The sweep's own word lists stand in for public ones that were deleted after it ran."""
    monkeypatch.setattr(word_lists, "FALLBACK_CODES", {"qaa_Latn": "qaa_Latn"})
    command = f"{SWEEP} data=absent lists=null"
    output = run_dry(command)
    assert "absent/NLLB-200_TWL" in output and "They may be cached" in output and "Retraining" not in output
    assert "train" in list_pending_types(output) and "model.lr changed" in run_dry(f"{command} model.lr=0.5")


def test_the_disk_estimate_is_close_to_the_size_of_a_real_run(run_dry):
    def measure_stages(*type_names):
        paths = (path for name in type_names for path in Path("sweep/cache/stages").glob(f"{name}-*"))
        return sum(sum(measure_sizes(path).values()) for path in paths)

    output = run_dry(f"{FINISHED_RUNS['sweep']} arms=[baseline] out=new")
    corpus_bytes, text_bytes, _, _ = parse_disk_row(output)
    assert corpus_bytes == pytest.approx(
        measure_stages("split", "clean", "count", "encode", "pack"), rel=0.15
    )
    assert text_bytes == pytest.approx(
        sum(map(len, read_files(f"sweep/{DIRECTION}/baseline/text/").values())), rel=0.05
    )
    assert "Disk: an estimated" in output and "a sample of the corpus" in output


def test_the_estimates_for_a_corpus_that_is_not_downloaded_follow_the_settings(run_dry):
    output = run_dry(PAPER)
    corpus_bytes, text_bytes, model_bytes, _ = parse_disk_row(output)
    assert 180e9 < corpus_bytes < 300e9 and text_bytes == 0 and model_bytes > 4 * 4 * 256_000 * 512
    assert re.search(r"Downloads: an estimated 4\d GB", output) and "GPU-hours for 4 models" in output
    assert parse_disk_row(run_dry(f"{PAPER} keep_text=true"))[1] == pytest.approx(320e9, rel=0.05)
    limited_bytes = parse_disk_row(run_dry(f"{PAPER} corpus_limit=4090000"))[0]
    assert limited_bytes == pytest.approx(corpus_bytes / 100, rel=0.05)


@pytest.mark.parametrize("command", ["sweep corpus=tatoeba", "evaluate system=hf:maker/model"])
def test_a_direction_without_a_probe_is_named(command, run_dry):
    assert "No probe for fra_Latn-eng_Latn:" in run_dry(f"{command} data=absent directions=[en-fr,fr-en]")
    assert "No probe" not in run_dry(f"{command} data=absent directions=[en-fr]")


def test_a_model_in_the_hubs_cache_needs_no_download(run_dry, monkeypatch):
    pytest.importorskip("transformers")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(Path("hub").resolve()))
    command = f"{FINISHED_RUNS['evaluate']} system=hf:maker/model out=new"
    assert "Downloads: 1 of unknown size" in run_dry(command)
    repository, commit = Path("hub/models--maker--model"), "0" * 40
    for name in ("refs", "snapshots"):
        (repository / name).mkdir(parents=True)
    (repository / "refs/main").write_text(commit)
    Path("inputs/marian").rename(repository / "snapshots" / commit)
    assert "no data is missing" in run_dry(command)
