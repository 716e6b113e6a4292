"""The tokens of an answer, and the cost that is assumed where none is reported, so that a limit holds."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from dryrig.core.reported_costs import amount, detail
from dryrig.llm.live import Price, Tokens

# US dollars for a million input tokens: no less than Claude Code counts for a current model of each family.
_CLAUDE_FAMILIES = {"haiku": 1.0, "sonnet": 3.0, "opus": 5.0, "fable": 10.0}
_OTHER_MODEL = 10.0
_BYTES_PER_TOKEN = 3


def openai_tokens(usage: Mapping[str, Any], sent_name: str, answered_name: str) -> Tokens | None:
    """OpenAI's APIs count cached tokens, read or written, among those sent."""
    sent, answered = (int(amount(usage.get(name)) or 0) for name in (sent_name, answered_name))
    read = min(int(detail(usage, f"{sent_name}_details", "cached_tokens") or 0), sent)
    written = min(int(detail(usage, f"{sent_name}_details", "cache_write_tokens") or 0), sent - read)
    return Tokens(sent - read - written, answered, read, written) if sent or answered else None


def is_claude(model_name: str) -> bool:
    """Whether the name tells how much the model can cost at most."""
    return any(family in model_name.lower() for family in _CLAUDE_FAMILIES)


def assumed_price(model_name: str) -> Price:
    rate = next((rate for family, rate in _CLAUDE_FAMILIES.items() if family in model_name.lower()), _OTHER_MODEL)
    return Price(input=rate, output=5 * rate, cache_read=rate / 10, cache_write=2 * rate)


def assumed_tokens(sent_bytes: int, answered_bytes: int = 0) -> Tokens:
    return Tokens(sent_bytes // _BYTES_PER_TOKEN, answered_bytes // _BYTES_PER_TOKEN)
