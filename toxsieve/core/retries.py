"""The retry policy for HTTP requests: exponential backoff with jitter, and `Retry-After` parsing."""

import random
import time
from collections.abc import Callable
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tenacity import RetryCallState

INITIAL_BACKOFF_SECONDS = 1.0
MAX_BACKOFF_SECONDS = 60.0
MAX_RETRY_AFTER_SECONDS = 900
"""The longest `Retry-After` to wait for. A caller fails immediately on a longer one."""


class RetryableError(Exception):
    """A transient failure of one attempt.

    Args:
        made_progress: Restart the attempt count and the backoff. A long download may be interrupted often,
            so only consecutive attempts without progress count toward the limit.
        retry_after: The minimum number of seconds before the next attempt.
    """

    def __init__(self, message: str, made_progress: bool = False, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.made_progress, self.retry_after = made_progress, retry_after


def is_retryable_status(status_code: int) -> bool:
    """Return whether an HTTP status is a timeout, a conflict, a rate limit or a transient server error."""
    return status_code in (408, 409, 425, 429) or (500 <= status_code < 600 and status_code not in (501, 505))


def parse_retry_after(header: str | None) -> float | None:
    """Return the delay in seconds that a `Retry-After` header gives as a number or a date, or else None."""
    if header is None:
        return None
    try:
        return max(0.0, float(header))
    except ValueError:
        pass
    try:
        date = parsedate_to_datetime(header)
    except ValueError:
        return None
    return max(0.0, date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time())


def call_with_retries[T](
    function: Callable[[], T], max_attempts: int, sleep: Callable[[float], object] = time.sleep
) -> T:
    """Return `function()`, and call it again after a backoff whenever it raises RetryableError.

    Args:
        sleep: Waits for a number of seconds between two attempts. It may raise an exception to cancel.

    Raises:
        RetryableError: The error of the last of `max_attempts` consecutive failed attempts.
    """
    # Imported on demand, so that a run without requests works in an environment that lacks tenacity.
    from tenacity import Retrying, retry_if_exception_type, stop_after_attempt

    return Retrying(
        retry=retry_if_exception_type(RetryableError),
        after=_reset_attempts_after_progress,
        stop=stop_after_attempt(max_attempts),
        wait=_compute_delay,
        sleep=sleep,  # type: ignore[arg-type]
        reraise=True,
    )(function)


def _compute_delay(state: "RetryCallState") -> float:
    from tenacity import wait_exponential

    error = state.outcome and state.outcome.exception()
    # The jitter keeps concurrent workers from retrying at the same time.
    backoff = wait_exponential(INITIAL_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS)(state) * random.uniform(0.5, 1)
    return max(backoff, error.retry_after) if isinstance(error, RetryableError) else backoff


def _reset_attempts_after_progress(state: "RetryCallState") -> None:
    error = state.outcome and state.outcome.exception()
    if isinstance(error, RetryableError) and error.made_progress:
        state.attempt_number = 1
