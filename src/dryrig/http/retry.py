"""What an HTTP status asks of a client: to wait, or to stop."""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Mapping
from datetime import UTC

from dryrig.core.lazy_regex import lazy_pattern

STOPPING_STATUSES = {401: "the key was refused", 402: "the account is out of credit"}
# A rate limit and an overload. Neither request was served, and both pass.
WAITING_STATUSES = (429, 529)

# Anthropic sends these with 400 or 429, OpenAI with 400 or 429, and OpenRouter with 403.
_NO_CREDIT = lazy_pattern(
    r"credit.balance.(?:is.)?too.low|reached your (?:specified )?(?:workspace )?API usage limit"
    r"|enforced_spend_limit_reached|billing_error|insufficient_quota|billing_hard_limit_reached|key limit exceeded",
    re.IGNORECASE,
)

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 4.0


def why_stop(status: int, error: str) -> str | None:
    """Why no later request would be served either. `error` is the text of the service's error, if it sent one."""
    if status in STOPPING_STATUSES:
        return STOPPING_STATUSES[status]
    return "the account is out of credit, or at its spend limit" if _NO_CREDIT.search(error) else None


def pause_after(headers: Mapping[str, str], retries: int) -> float:
    """The seconds to wait after a 429 or 529: what the server asks for, or else a pause that grows."""
    asked = asked_pause(headers)
    return min(_FIRST_PAUSE * 2.0**retries, _LONGEST_PAUSE) if asked is None else asked


def asked_pause(headers: Mapping[str, str]) -> float | None:
    """The seconds that `retry-after-ms` or `Retry-After` asks for. Names are in lower case."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with contextlib.suppress(ValueError):
            if (seconds := float(headers.get(name, "")) * unit) >= 0:
                return seconds
    until = _moment(headers.get("retry-after", ""))
    # By the server's own clock, which may differ from ours.
    return None if until is None else max(until - (_moment(headers.get("date", "")) or time.time()), 0.0)


def _moment(text: str) -> float | None:
    from email.utils import parsedate_to_datetime

    try:
        moment = parsedate_to_datetime(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None
