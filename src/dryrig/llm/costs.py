"""Token counts and prices, and the high cost that is assumed when none is reported, so that a cost limit holds."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec

from dryrig.core.reported_costs import amount, detail

Dollars = Annotated[float, msgspec.Meta(ge=0, le=1e9)]

# US dollars per million input tokens: at least what Claude Code counts for a current model of each family.
_FAMILY_RATES = {"haiku": 1.0, "sonnet": 3.0, "opus": 5.0, "fable": 10.0}
_UNKNOWN_MODEL_RATE = 10.0
_BYTES_PER_TOKEN = 3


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


def openai_tokens(usage: Mapping[str, Any], input_key: str, output_key: str) -> Tokens | None:
    """Return the counts in an OpenAI `usage` object, whose input count includes cached tokens. None if it has none."""
    total_input = int(amount(usage.get(input_key)) or 0)
    output = int(amount(usage.get(output_key)) or 0)
    if not total_input and not output:
        return None
    read = min(int(detail(usage, f"{input_key}_details", "cached_tokens") or 0), total_input)
    written = min(int(detail(usage, f"{input_key}_details", "cache_write_tokens") or 0), total_input - read)
    return Tokens(total_input - read - written, output, read, written)


def has_known_max_price(model_name: str) -> bool:
    """Return whether the name shows the most that the model can cost."""
    return any(family in model_name.lower() for family in _FAMILY_RATES)


def assumed_price(model_name: str) -> Price:
    """Return a high price for a model whose price was not given."""
    rate = next((rate for family, rate in _FAMILY_RATES.items() if family in model_name.lower()), _UNKNOWN_MODEL_RATE)
    return Price(input=rate, output=5 * rate, cache_read=rate / 10, cache_write=2 * rate)


def assumed_tokens(request_bytes: int, answer_bytes: int = 0) -> Tokens:
    """Return a high token count for a request whose usage was not reported."""
    return Tokens(request_bytes // _BYTES_PER_TOKEN, answer_bytes // _BYTES_PER_TOKEN)
