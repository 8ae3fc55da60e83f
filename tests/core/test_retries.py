import time
from email.utils import formatdate
from unittest.mock import Mock

import pytest

from toxsieve.core.retries import RetryableError, call_with_retries, is_retryable_status, parse_retry_after


def test_backoff_doubles_up_to_the_maximum_with_jitter_and_the_last_error_is_raised():
    function, delays = Mock(side_effect=[RetryableError(f"attempt {n}") for n in range(1, 10)]), []
    with pytest.raises(RetryableError, match="attempt 9"):
        call_with_retries(function, 9, delays.append)
    factors = [delay / limit for delay, limit in zip(delays, [1, 2, 4, 8, 16, 32, 60, 60], strict=True)]
    assert 0.5 <= min(factors) < max(factors) <= 1


def test_progress_restarts_the_attempt_count_and_the_backoff():
    errors = [RetryableError("", made_progress) for made_progress in (False, False, True, False)]
    delays = []
    assert call_with_retries(Mock(side_effect=[*errors, "result"]), 3, delays.append) == "result"
    assert [delay > 1 for delay in delays] == [False, True, False, True]


def test_delay_is_the_longer_of_retry_after_and_the_backoff():
    errors, delays = [RetryableError("", retry_after=seconds) for seconds in (120, 0.1)], []
    call_with_retries(Mock(side_effect=[*errors, "result"]), 3, delays.append)
    assert delays[0] == 120 and 1 <= delays[1] <= 2


def test_other_exceptions_from_the_function_or_from_sleep_are_not_retried():
    function = Mock(side_effect=[ValueError, RetryableError("")])
    with pytest.raises(ValueError):
        call_with_retries(function, 5, pytest.fail)
    with pytest.raises(InterruptedError):
        call_with_retries(function, 5, Mock(side_effect=InterruptedError))
    assert function.call_count == 2


def test_only_transient_statuses_are_retryable():
    assert all(map(is_retryable_status, [408, 429, 500, 503, 529]))
    assert not any(map(is_retryable_status, [200, 301, 400, 401, 404, 501]))


def test_retry_after_is_a_number_or_a_date():
    assert [parse_retry_after(header) for header in ("2.5", "-1", "soon", None)] == [2.5, 0, None, None]
    assert parse_retry_after(formatdate(0, usegmt=True)) == 0
    assert parse_retry_after(formatdate(time.time() + 600)) == pytest.approx(600, abs=30)
