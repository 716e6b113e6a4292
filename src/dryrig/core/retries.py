"""What an HTTP status asks of a client: to wait, or to stop."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Mapping
from datetime import UTC

STOPPING_STATUSES = {401: "the key was refused", 402: "the account is out of credit"}

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 4.0


def pause_after(headers: Mapping[str, str], retries: int) -> float:
    """The seconds to wait after a 429: what the server asks for, or else a pause that grows."""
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
