"""`RemoteModel`: a real model's address, prices and limits, and the state that all runs which use it share."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import msgspec

from dryrig.config import Retries, Seconds
from dryrig.core.errors import InvalidInput, RunError
from dryrig.files.validation import convert
from dryrig.http.urls import check_url
from dryrig.llm.script import ModelTurn, NonEmpty

Dollars = Annotated[float, msgspec.Meta(ge=0, le=1e9)]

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


class Tokens(msgspec.Struct, frozen=True):
    """The token counts of one request. `input` excludes tokens that were read from a cache or written to it."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0

    @property
    def total_input(self) -> int:
        return self.input + self.cache_read + self.cache_write


class Price(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """US dollars per million tokens. Cached tokens cost as much as other input, unless they have their own price."""

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None

    def cost_of(self, tokens: Tokens) -> float:
        read = self.input if self.cache_read is None else self.cache_read
        write = self.input if self.cache_write is None else self.cache_write
        uncached = tokens.input * self.input + tokens.output * self.output
        return (uncached + tokens.cache_read * read + tokens.cache_write * write) / 1e6


class ModelAnswer(msgspec.Struct, frozen=True):
    """One complete answer of a real model. `tokens` and `cost_usd` are None if the endpoint did not report them."""

    turn: ModelTurn
    call_ids: tuple[str, ...] = ()
    tokens: Tokens | None = None
    cost_usd: float | None = None
    # Returns the same answer as server-sent events, if it arrived as one document.
    as_events: Callable[[], list[dict[str, Any]]] | None = None


class RemoteModel:
    """The settings and shared state of a real model. `LiveModel` is its public form, and documents the arguments."""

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
        # Why no further request is sent.
        self.stopped: str | None = None
        self.is_cost_unknown = False
        # Set while an eval enforces one limit across several models.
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
