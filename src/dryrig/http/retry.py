"""The retry policy: which HTTP responses mean "try again later", and which mean "stop"."""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Mapping
from datetime import UTC
from typing import NamedTuple

# After one of these, no later request would be served either.
STOPPING_STATUSES = {401: "the key was refused", 402: "the account is out of credit"}

# Anthropic and OpenAI send these with 400 or 429, and OpenRouter with 403.
_NO_CREDIT = (
    r"credit.balance.(?:is.)?too.low|reached your (?:specified )?(?:workspace )?API usage limit"
    r"|enforced_spend_limit_reached|billing_error|insufficient_quota|billing_hard_limit_reached|key limit exceeded"
)


class RetryPolicy(NamedTuple):
    """Decides whether a rejected request may be sent again, and after how long. It does no I/O and keeps no state.

    List only statuses that prove that the request was not served, or a retry could repeat a write or a charge.
    """

    statuses: tuple[int, ...] = (429, 529)
    # These are retried only if the response has a `Retry-After` header.
    statuses_if_asked: tuple[int, ...] = ()
    first_backoff: float = 0.25
    max_backoff: float = 4.0

    def delay(self, status: int | None, headers: Mapping[str, str], attempt: int) -> float | None:
        """Return the seconds to wait after `attempt` retries, or None if the request must not be sent again."""
        if status in self.statuses:
            requested = requested_delay(headers)
            return self.backoff(attempt) if requested is None else requested
        return requested_delay(headers) if status in self.statuses_if_asked else None

    def backoff(self, attempt: int) -> float:
        """Return the exponential delay that follows `attempt` retries."""
        return min(self.first_backoff * 2.0 ** min(attempt, 64), self.max_backoff)


def why_stop(status: int, error: str) -> str | None:
    """Return why no later request would be served, or None. `error` is the text of the service's error."""
    if status in STOPPING_STATUSES:
        return STOPPING_STATUSES[status]
    return "the account is out of credit, or at its spend limit" if re.search(_NO_CREDIT, error, re.I) else None


def requested_delay(headers: Mapping[str, str]) -> float | None:
    """Return the seconds that `retry-after-ms` or `retry-after` asks for, or None if neither is usable."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with contextlib.suppress(ValueError):
            if (seconds := float(headers.get(name, "")) * unit) >= 0:
                return seconds
    until = _parse_http_date(headers.get("retry-after", ""))
    if until is None:
        return None
    # The server's clock may differ from ours.
    now = _parse_http_date(headers.get("date", "")) or time.time()
    return max(until - now, 0.0)


def _parse_http_date(text: str) -> float | None:
    from email.utils import parsedate_to_datetime

    try:
        date = parsedate_to_datetime(text)
        return date.replace(tzinfo=date.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None
