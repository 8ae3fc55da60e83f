"""`experiment=paper` against a mirror that has only the files that the publishers' indexes list."""

import csv
import re

import pytest

from tests.markers import long_test
from tests.mirror import PAPER_CORPORA, PublisherFiles, serve_mirror
from toxsieve import Detector
from toxsieve.cli import main
from toxsieve.core.filesystem import read_utf8_lines

ARMS = ["baseline", "max_add_1", "no_add", "no_tox"]


@pytest.fixture(scope="module")
def publisher_files(tmp_path_factory):
    return PublisherFiles(tmp_path_factory.mktemp("publishers"), pair_count=3000)


@pytest.fixture
def mirror(publisher_files, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with serve_mirror(publisher_files.build_files(), monkeypatch) as server:
        yield server


def test_fetch_downloads_each_file_once(mirror, tmp_path):
    for _ in range(2):
        assert main(["fetch", "experiment=paper", "data=data"]) == 0
    paths = [path for path, _ in mirror.requests]
    assert len(paths) == len(set(paths)) == 16 and set(PAPER_CORPORA.values()) < set(paths)
    assert Detector.load("eng_Latn", tmp_path / "data/NLLB-200_TWL").count("a turnip") == 1


def test_fetch_dry_run_lists_only_missing_files(mirror, tmp_path, capsys):
    def list_downloads():
        capsys.readouterr()
        assert main(["fetch", "experiment=paper", "data=data", "dry_run=true"]) == 0
        return capsys.readouterr().out

    output = list_downloads()
    assert output.count("data/") == 16 and re.search(r"40 GB +data/nllb/en-es\.txt\.zip", output)
    assert not mirror.requests and not list(tmp_path.iterdir())
    assert main(["fetch", "experiment=paper", "data=data", "directions=[en-es]"]) == 0
    output = list_downloads()
    assert output.count("data/") == 7 and "en-es.txt.zip" not in output


@pytest.mark.parametrize("dry_run", [True, False])
@pytest.mark.parametrize("command", ["sweep", "fetch"])
@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("experiment=paper directions=[en-fr,en-de]", "For deu_Latn, set bitext="),
        ("experiment=paper directions=[en-fr,fr-es]", "has English on one side"),
        ("experiment=tatoeba directions=[en-fr,en-dzo]", "no pairs of English and dzo_Tibt"),
        ("experiment=paper directions=[en-fr,eu-en] toxic=hatecheck", "HateCheck has no cases in eus_Latn"),
        ("experiment=paper directions=[en-fr,fr-en] probe=holistic_bias", "HolisticBias is in English"),
        ("directions=[en-fr,en-sat_Beng] bitext={direction}.tsv", "Flores-200 has no sat_Beng"),
    ],
)
def test_missing_direction_fails_before_any_download(mirror, capsys, command, dry_run, overrides, expected):
    assert main([command, *overrides.split(), "data=data", f"dry_run={dry_run}"]) == 2
    assert expected in capsys.readouterr().err
    assert not mirror.requests


@long_test
def test_complete_graph_runs_to_its_table_on_slurm(
    slurm, mirror, publisher_files, toxsieve, wait_for, tmp_path
):
    overrides = (
        "experiment=paper launcher=slurm data=data out=run keep_text=true model=tiny model.updates=150 "
        "model.warmup=30 train.validations=1 decode.beam=1 holdout.valid=50 holdout.test=50 "
        "launcher.max_jobs=3 launcher.shard_lines=1000000 launcher.train.cpus=1 launcher.train.gpus=0 "
        "launcher.translate.cpus=1 launcher.translate.gpus=0"
    )
    process = toxsieve("sweep", *overrides.split())
    assert process.returncode == 0 and "Submitted" in process.stdout, process.stderr
    wait_for(slurm.is_queue_empty, timeout=7200, interval=5)

    with (tmp_path / "run/results.csv").open(encoding="utf-8-sig", newline="") as stream:
        rows = {(row["direction"], row["arm"]): row for row in csv.DictReader(stream)}
    assert set(rows) == {(f"eng_Latn-{lang}", arm) for lang in PAPER_CORPORA for arm in ARMS}
    published_pairs = set(zip(publisher_files.sources, publisher_files.targets, strict=True))
    table = (tmp_path / "run/table.md").read_text("utf-8")
    assert "missing" not in table, toxsieve("status", "out=run").stdout
    for lang in PAPER_CORPORA:
        direction = f"eng_Latn-{lang}"
        pair_counts = [int(rows[direction, arm]["pairs"]) for arm in ARMS]
        assert pair_counts == sorted(set(pair_counts), reverse=True)
        assert all(float(rows[direction, arm]["chrf"]) > 30 for arm in ARMS)
        assert int(rows[direction, "baseline"]["etox_flores"]) > int(rows[direction, "no_tox"]["etox_flores"])
        text_directory = tmp_path / "run" / direction / "baseline/text"
        sides = (read_utf8_lines(text_directory / f"train.{code}") for code in ("eng_Latn", lang))
        assert set(zip(*sides, strict=True)) < published_pairs
