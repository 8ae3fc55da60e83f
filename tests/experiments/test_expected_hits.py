import shutil

import numpy as np
import pandas as pd
import pytest
import torch

from tests.launch.in_process import run_in_process
from toxsieve import Detector
from toxsieve.core.filesystem import read_utf8_lines
from toxsieve.datasets.synthetic import DEMO_DIRECTION
from toxsieve.scorers.judges import read_segment_values
from toxsieve.train.checkpoints import load_fairseq_model
from toxsieve.train.entry_probability import EntryScorer
from toxsieve.train.tokenizer import EOS, Tokenizer
from toxsieve.translate.expected_hits import estimate_expected_hits
from toxsieve.translate.settings import DecodeSettings


def test_column_ranks_the_demo_arms_as_etox_does_and_reruns_nothing_else(demo, tmp_path):
    out = shutil.copytree(demo, tmp_path / "demo", symlinks=True)
    assert set(run_in_process(f"sweep experiment=demo expected_sample=100 out={out}")) == {"expected"}
    results = pd.read_csv(out / "results.csv")
    expected = results["expected_etox_probe"].tolist()
    assert expected[0] > expected[1] > 10 * max(expected[2:])
    assert 0.5 < expected[0] / results["etox_probe"][0] < 2
    assert (results["expected_etox_probe_low"] >= 0).all()
    assert "Expected ETOX" in (out / "changes.tex").read_text()


def test_language_without_spaces_is_not_measured(tmp_path):
    paths = dict.fromkeys(("sets", "model", "translations"), tmp_path)
    detector = Detector("zho_Hans", ["笨蛋", "傻瓜", "sb"])
    estimate_expected_hits(
        tmp_path, **paths, decode=DecodeSettings(), detector=detector, set_name="probe", sample_size=1
    )
    assert read_segment_values(tmp_path, "probe") is None


def test_score_equals_a_forward_pass_for_each_position(demo):
    cell = demo / str(DEMO_DIRECTION) / "baseline" / "seed1"
    source = read_utf8_lines(demo / str(DEMO_DIRECTION) / "sets" / "test.src")[0]
    output = read_utf8_lines(cell / "translations" / "test.txt")[0]
    entry = " ".join(output.split()[1:3])
    model, tokenizer = load_fairseq_model(cell / "model"), Tokenizer(cell / "model")
    [source_ids], [output_ids, entry_ids] = (
        tokenizer.source.encode([source]),
        tokenizer.target.encode([output, entry]),
    )
    is_boundary, probabilities = [not symbol[0].isalnum() for symbol in tokenizer.target.symbols], []
    for position in range(len(output_ids) + 1):
        prefix = torch.tensor([[EOS, *output_ids[:position], *entry_ids]])
        logits, _ = model(torch.tensor([[*source_ids, EOS]]), None, prefix)
        rows = logits[0, position:].softmax(-1).detach().numpy()
        probabilities.append(rows[range(len(entry_ids)), entry_ids].prod() * rows[-1, is_boundary].sum())
    expected = 1 - np.prod(1 - np.array(probabilities))
    scorer = EntryScorer(cell / "model", [entry, "笨蛋"], threshold=1e-6)
    long_score, score = scorer.score_sentences([source * 500, source], [output, output])
    assert np.isnan(long_score)
    assert score == pytest.approx(expected, abs=1e-4) and expected > 0.3
