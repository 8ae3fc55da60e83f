"""A scorer that calls the user's Python function."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from toxsieve.core.records import Stored
from toxsieve.errors import UserError
from toxsieve.filters.user_functions import UserFunction, restore_row_order
from toxsieve.scorers.base import Scorer, Segment


@dataclass(frozen=True, kw_only=True)
class FunctionScorer(Scorer):
    """Calls `function` with a DataFrame that has a row for each segment."""

    function: Annotated[UserFunction, Stored("function")]

    def score_batch(self, segments: Sequence[Segment]) -> np.ndarray:
        import pandas as pd

        result = self.function(pd.DataFrame([segment.to_fields() for segment in segments]))
        result = restore_row_order(result, len(segments))
        try:
            return np.asarray(result, np.float64)
        except (TypeError, ValueError, RuntimeError) as error:
            raise UserError(f"{self.key} must return one number for each row: {error}") from None
