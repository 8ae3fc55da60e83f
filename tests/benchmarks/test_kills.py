import shutil
import sys

from benchmarks import kills


def test_one_kill_of_a_sweep_whose_stages_are_cached(demo, tmp_path, monkeypatch, capsys):
    """Training would take too long, so the overrides restore the demo's settings and reuse its cache."""
    cache = shutil.copytree(demo / "cache", tmp_path / "cache")
    demo_settings = ["model.updates=500", "model.warmup=100", "mintox=false", "probe_sample=null"]
    monkeypatch.setattr(sys, "argv", ["kills", "--kills", "1", *demo_settings, f"cache={cache}"])
    assert kills.main() == 0
    assert "1 of 1 reruns ended with the same tables" in capsys.readouterr().out
