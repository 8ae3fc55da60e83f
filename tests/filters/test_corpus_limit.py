import math
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toxsieve.core import array_file
from toxsieve.corpus.blocks import Block
from toxsieve.filters.cleaning import Cleaner
from toxsieve.filters.corpus_limit import limit_corpus
from toxsieve.filters.settings import CleanSettings
from toxsieve.text.languages import Direction
from toxsieve.text.lines import Lines

CLEANER = Cleaner(CleanSettings(), Direction("eng_Latn", "fra_Latn"))


def build_blocks(scores, block_size):
    """Return distinct pairs whose line number is their index. A block of only NaN scores has none."""
    blocks = []
    for start in range(0, len(scores), block_size):
        block_scores = np.array(scores[start : start + block_size], float)
        indices = start + np.arange(len(block_scores))
        lines, reasons = Lines.from_strings(map(str, indices)), np.zeros(len(indices), np.uint8)
        is_unscored = np.isnan(block_scores).all()
        blocks.append(Block("", lines, lines, indices, reasons, None if is_unscored else block_scores))
    return blocks


@pytest.fixture(scope="module")
def select_indices(tmp_path_factory):
    directory = tmp_path_factory.mktemp("scratch")

    def apply_limit(scores, limit, block_size=1000):
        blocks = build_blocks(scores, block_size)
        with mock.patch.object(array_file, "CHUNK_LENGTH", block_size):
            limited = limit_corpus(blocks, CLEANER, limit, directory)
        return [index for block in limited.select_blocks(blocks) for index in block.line_numbers.tolist()]

    return apply_limit


@settings(max_examples=60, deadline=None)
@given(
    scores=st.lists(st.sampled_from([math.nan, 1.06, 1.06 + 1e-12, 0.0]) | st.floats(), min_size=1),
    limit=st.integers(1, 12),
    block_size=st.integers(1, 5),
)
def test_limit_takes_the_best_scores_for_any_block_size(select_indices, scores, limit, block_size):
    indices = select_indices(scores, limit, block_size)
    assert indices == select_indices(scores, limit) == sorted(set(indices))
    assert len(indices) == min(limit, len(scores))
    ranked = sorted((score for score in scores if not math.isnan(score)), reverse=True)
    selected = sorted((scores[index] for index in indices if not math.isnan(scores[index])), reverse=True)
    assert selected == ranked[: math.ceil(len(indices) * len(ranked) / len(scores))]


@pytest.mark.parametrize("score", [math.nan, 1.06], ids=["unscored", "tied"])
def test_sample_is_uniform_and_contains_every_smaller_sample(select_indices, score):
    indices = select_indices([score] * 4000, 400)
    assert np.bincount(np.array(indices) // 1000, minlength=4).min() > 70
    assert set(select_indices([score] * 4000, 100)) < set(indices)


def test_second_pass_stops_after_the_last_selected_pair(tmp_path):
    blocks = build_blocks(range(100, 0, -1), 10)
    unread_blocks = iter(blocks)
    list(limit_corpus(blocks, CLEANER, 25, tmp_path).select_blocks(unread_blocks))
    assert len(list(unread_blocks)) == 7
