from dataclasses import dataclass, field

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from toxsieve.scorers.base import Scorer, Segment


@dataclass(frozen=True, kw_only=True)
class RecordingScorer(Scorer):
    batches: list = field(default_factory=list)
    batch_size = 3

    def score_batch(self, segments):
        self.batches.append(segments)
        return np.array([int(f"1{segment.text}") for segment in segments], float)


@given(st.lists(st.text("01", max_size=3), max_size=30))
def test_values_keep_input_order_and_each_distinct_segment_is_scored_once(texts):
    scorer, progress_counts = RecordingScorer(key="scorers.a", scores_sentences=True), []
    values = scorer.score_segments([Segment(text, "eng_Latn") for text in texts], progress_counts.append)
    assert values.tolist() == [int(f"1{text}") for text in texts]
    assert sorted(segment.text for batch in scorer.batches for segment in batch) == sorted(set(texts))
    assert all(0 < len(batch) <= scorer.batch_size for batch in scorer.batches)
    assert sum(progress_counts) == len(texts)
