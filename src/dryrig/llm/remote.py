"""`RemoteModel`: a real model's address, prices and limits, and the state that all runs which use it share."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Mapping
from typing import Annotated

import msgspec

from dryrig.config import Retries, Seconds
from dryrig.core.errors import InvalidInput, RunError
from dryrig.files.validation import convert
from dryrig.http.urls import check_url
from dryrig.llm.costs import Dollars, Price
from dryrig.llm.script import NonEmpty

# The variables that may hold a key, each with the variable that names its endpoint. None of them ever enters a run.
KEY_VARIABLES = {
    "ANTHROPIC_API_KEY": "ANTHROPIC_BASE_URL",
    "ANTHROPIC_AUTH_TOKEN": "ANTHROPIC_BASE_URL",
    "CLAUDE_CODE_OAUTH_TOKEN": "ANTHROPIC_BASE_URL",
    "OPENAI_API_KEY": "OPENAI_BASE_URL",
    "CODEX_API_KEY": "OPENAI_BASE_URL",
}


class ModelRefused(RunError):
    """Raised when a request was rejected or never sent. It cost nothing, so a resumed run tries it again."""


class OverBudget(ModelRefused):
    """Raised when `max_cost` has been reached, or cannot be enforced."""


class RemoteModel:
    """The settings and shared state of a real model. `LiveModel` is its public form, and documents the arguments.

    Attributes:
        spent: US dollars charged so far, including what is assumed for requests of unknown cost.
        stopped: Why no further request is sent, or None.
        is_cost_unknown: Whether a run or a grade has ended with no way to tell its cost.
        on_charge: Called with the cost of each request, while an eval enforces a limit across models.
    """

    def __init__(
        self,
        name: str,
        base_url: str | None = None,
        *,
        key: str | None = None,
        key_for: str | None = None,
        price: Mapping[str, float] | None = None,
        prices: Mapping[str, Mapping[str, float]] | None = None,
        retries: int = 6,
        max_retry_wait: float = 60.0,
        max_requests: int = 50,
        max_cost: float | None = None,
    ) -> None:
        self.name: str = convert(name, NonEmpty, "the model's name")
        self.base_url = None if base_url is None else check_url(base_url, "the model's base URL")
        if not isinstance(key, str | None):
            raise InvalidInput("key must be text")
        self.key = key
        self.key_for: str | None = self.base_url if key_for is None else convert(key_for, str, "key_for")
        self.price: Price | None = convert(price, Price | None, "price")
        self.prices: dict[str, Price] = convert(prices or {}, dict[str, Price], "prices")
        self.retries: int = convert(retries, Retries, "retries")
        self.max_retry_wait: float = convert(max_retry_wait, Seconds, "max_retry_wait")
        self.max_requests: int = convert(max_requests, Annotated[int, msgspec.Meta(ge=1, le=1000)], "max_requests")
        self.max_cost: float | None = convert(max_cost, Dollars | None, "max_cost")
        self.spent = 0.0
        self.stopped: str | None = None
        self.is_cost_unknown = False
        self.on_charge: Callable[[float], None] | None = None
        self._resume_at = 0.0
        self._lock = threading.Lock()

    @property
    def secrets(self) -> frozenset[str]:
        """Every key that could be sent to this model."""
        keys = [self.key, *map(os.environ.get, KEY_VARIABLES)]
        return frozenset(key.strip() for key in keys if key and key.strip())

    @property
    def is_free(self) -> bool:
        return self.price == Price(0, 0) and all(price == self.price for price in self.prices.values())

    @property
    def is_over_budget(self) -> bool:
        return self.max_cost is not None and (self.spent >= self.max_cost or self.is_cost_unknown) and not self.is_free

    def check_budget(self) -> None:
        """Raise OverBudget if no further request may start."""
        if not self.is_over_budget:
            return
        if self.is_cost_unknown:
            raise OverBudget(
                f"the cost of {self.name} is unknown, so the limit of {self.max_cost:g} USD cannot be enforced; "
                "the endpoint must report it, or report tokens for which you give a price"
            )
        raise OverBudget(f"the cost limit of {self.max_cost:g} USD was reached")

    def charge(self, cost: float) -> None:
        """Add `cost` to what has been spent."""
        with self._lock:
            self.spent += cost
        if on_charge := self.on_charge:
            on_charge(cost)

    def pause(self, seconds: float) -> None:
        """Hold back the requests of every run for at least this long."""
        with self._lock:
            self._resume_at = max(self._resume_at, time.monotonic() + seconds)

    @property
    def pause_left(self) -> float:
        return max(self._resume_at - time.monotonic(), 0.0)
