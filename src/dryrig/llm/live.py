"""A real model: where it is, what it costs, and what every run that shares it must keep to."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Mapping
from typing import Annotated
from urllib.parse import urlsplit

import msgspec

from dryrig.config import Retries, Seconds
from dryrig.core.errors import InvalidInput, RunError
from dryrig.core.events import Grade
from dryrig.core.judge_access import ask_judge
from dryrig.files.validation import convert
from dryrig.llm.script import NonEmpty

Dollars = Annotated[float, msgspec.Meta(ge=0, le=1e9)]
# The variables that may hold a key, each with the one that names its endpoint. None of them ever enters a run.
KEY_VARIABLES = {
    "ANTHROPIC_API_KEY": "ANTHROPIC_BASE_URL",
    "ANTHROPIC_AUTH_TOKEN": "ANTHROPIC_BASE_URL",
    "CLAUDE_CODE_OAUTH_TOKEN": "ANTHROPIC_BASE_URL",
    "OPENAI_API_KEY": "OPENAI_BASE_URL",
    "CODEX_API_KEY": "OPENAI_BASE_URL",
}


class ModelRefused(RunError):
    """The model turned the run away, or was not asked, so a resumed run tries it again."""


class OverBudget(ModelRefused):
    """The run was ended because `max_cost` had been spent, or could not be kept."""


class Tokens(msgspec.Struct, frozen=True):
    """`input` is without the tokens that were read from a cache or written to it."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0


class Price(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """US dollars for a million tokens. Cached tokens cost as much as other input, unless they have a price."""

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None

    def of(self, tokens: Tokens) -> float:
        read, write = (self.input if price is None else price for price in (self.cache_read, self.cache_write))
        fresh = tokens.input * self.input + tokens.output * self.output
        return (fresh + tokens.cache_read * read + tokens.cache_write * write) / 1e6


class LiveModel:
    """A real model. Making one spends nothing; passing it to a run does.

    `base_url` and `key` default to the variables that the CLI itself would read. A key that a provider issued goes only
    to that provider, or to the endpoint that it is paired with: `key_for`, which by default is `base_url`.

    `price` maps `input` and `output` to US dollars for a million tokens, and `prices` has one for each other model that
    the CLI may ask, such as a subagent's. `max_requests` bounds one run, and `max_cost` all the runs that share this
    object. They also share one pause after a 429 or 529, and stop together when the key or the credit is refused.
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
        self.base_url = None if base_url is None else checked_url(base_url)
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
        # Why no further request is sent.
        self.stopped: str | None = None
        # With what is assumed for requests whose cost is not known.
        self.spent = 0.0
        # A run or a grade has ended with nothing to tell its cost by.
        self.is_cost_unknown = False
        # Told the cost of each request, while a run holds this model to its limit.
        self.on_charge: Callable[[float], None] | None = None
        self._resume_at = 0.0
        self._lock = threading.Lock()

    def __repr__(self) -> str:
        return f"LiveModel({self.name!r})"

    @property
    def secrets(self) -> frozenset[str]:
        keys = [self.key, *map(os.environ.get, KEY_VARIABLES)]
        return frozenset(key.strip() for key in keys if key and key.strip())

    @property
    def is_over_budget(self) -> bool:
        return self.max_cost is not None and (self.spent >= self.max_cost or self.is_cost_unknown) and not self.is_free

    def check_budget(self) -> None:
        """Raise OverBudget if no further request may start."""
        if not self.is_over_budget:
            return
        if self.is_cost_unknown:
            raise OverBudget(
                f"the cost of {self.name} is unknown, so the limit of {self.max_cost:g} USD cannot be kept; "
                "the endpoint must report it, or report tokens for which you give a price"
            )
        raise OverBudget(f"the cost limit of {self.max_cost:g} USD was reached")

    @property
    def is_free(self) -> bool:
        return self.price == Price(0, 0) and all(price == self.price for price in self.prices.values())

    def grade(self, criterion: str, text: str) -> Grade:
        """Ask this model whether `text` meets `criterion`, as `checks.rubric` does. It spends."""
        from dryrig.llm.judge import grade

        return ask_judge(lambda: grade(self, criterion, text))

    def charge(self, cost: float) -> None:
        with self._lock:
            self.spent += cost
        if on_charge := self.on_charge:
            on_charge(cost)

    def pause(self, seconds: float) -> None:
        with self._lock:
            self._resume_at = max(self._resume_at, time.monotonic() + seconds)

    @property
    def pause_left(self) -> float:
        return max(self._resume_at - time.monotonic(), 0.0)


def checked_url(url: object, name: str = "the model's base URL") -> str:
    """The URL is left out of the error, since a wrong one is often a key in the wrong place."""
    try:
        parts = urlsplit(url.strip()) if isinstance(url, str) and url.isascii() and url.strip().isprintable() else None
        if parts and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and " " not in parts.path:
            if "@" in parts.netloc:
                raise InvalidInput(f"{name} holds a user or password; give the key in a variable instead")
            return parts.geturl()
    except InvalidInput:
        raise
    except ValueError:
        pass
    raise InvalidInput(f"{name} must look like https://HOST or http://127.0.0.1:PORT")
