"""Reading token counts and costs from the `usage` object of a model's endpoint or from a pipeline."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any


def amount(value: object) -> float | None:
    """Return a count or a cost, or None if it is missing or implausible. Some servers send a decimal as text."""
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            value = float(value)
    return float(value) if (type(value) is float or type(value) is int) and 0 <= value < 1e15 else None


def detail(usage: Mapping[str, Any], table: str, name: str) -> float | None:
    """Return the amount in a nested table of `usage`, or None."""
    details = usage.get(table)
    return amount(details.get(name)) if isinstance(details, dict) else None


def reported_cost(usage: Mapping[str, Any]) -> float | None:
    """Return the reported cost in US dollars, or None if it is missing or incomplete.

    With the user's own provider key, OpenRouter's `cost` is only its fee, and the provider's charge is separate.
    """
    cost, is_own_key = amount(usage.get("cost")), usage.get("is_byok")
    upstream = detail(usage, "cost_details", "upstream_inference_cost")
    if is_own_key is False or upstream is None:
        return None if is_own_key else cost
    # Without such a key, both give the same charge.
    return cost if cost == upstream and not is_own_key else (cost or 0.0) + upstream
