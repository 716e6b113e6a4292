"""The retry policy."""

import pytest

from dryrig.http.retry import RetryPolicy


@pytest.mark.parametrize("status", [None, 200, 307, 401, 403, 500, 503])
def test_a_request_that_may_have_been_served_is_not_retried_even_if_asked(status):
    assert RetryPolicy().delay(status, {"retry-after": "1"}, 0) is None


def test_the_backoff_doubles_up_to_its_limit():
    delays = [RetryPolicy().delay(429, {}, attempt) for attempt in (0, 1, 2, 3, 4, 5, 5000)]
    assert delays == [0.25, 0.5, 1, 2, 4, 4, 4]


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "0"}, 0),
        ({"retry-after": "7", "retry-after-ms": "1500"}, 1.5),
        ({"retry-after": "Fri, 01 Jan 2100 00:00:30 GMT", "date": "Fri, 01 Jan 2100 00:00:00 GMT"}, 30),
        ({"retry-after": "soon"}, 0.25),
        ({"retry-after": "-1"}, 0.25),
    ],
)
def test_the_server_may_name_the_delay(headers, seconds):
    assert RetryPolicy().delay(529, headers, 0) == seconds


def test_some_statuses_are_retried_only_if_the_server_asks():
    policy = RetryPolicy(statuses_if_asked=(503,))
    assert (policy.delay(503, {}, 0), policy.delay(503, {"retry-after": "2"}, 0)) == (None, 2)
