import json
import re

from benchmarks.audit_paracrawl import ParaCrawlRelease, main


def test_comparison_runs_without_opusfilter(data, capsys):
    main(["--max-pairs=200"])
    assert re.findall(r"^\| (toxsieve|OpusFilter)", capsys.readouterr().out, re.M) == ["toxsieve"] * 2


def test_comparison_tunes_cached_scores(data, tmp_path, capsys):
    """OpusFilter and LaBSE are mocked by cached scores that equal the gold labels."""
    for name in ("v3", "v7"):
        is_noisy = ParaCrawlRelease(name, 200).is_noisy
        (tmp_path / f"opusfilter-{name}.json").write_text(
            json.dumps({"oracle": is_noisy.astype(int).tolist()})
        )
        (tmp_path / f"labse-{name}.json").write_text(json.dumps((~is_noisy).astype(int).tolist()))
    main(["--max-pairs=200", "--opusfilter=unused", "--labse", f"--cache={tmp_path}"])
    output = capsys.readouterr().out
    assert re.search(r"OpusFilter, best F1 +\| +1\.00", output)
    assert "toxsieve, LaBSE" in output


def test_grid_search_runs(data, capsys):
    main(["--tune", "--max-pairs=60"])
    assert re.search(r"max_partial_score=4.75.*: F1 0\.\d+ on v3", capsys.readouterr().out)
