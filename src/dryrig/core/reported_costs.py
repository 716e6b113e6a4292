"""The figures in the `usage` of an answer, from a model's endpoint or from a pipeline."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any


def amount(value: object) -> float | None:
    """A count or a cost, unless it is absent or absurd. Some servers send a decimal as text."""
    if value is None:
        return None
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            value = float(value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return float(value) if 0 <= value < 1e15 else None


def detail(usage: Mapping[str, Any], table: str, name: str) -> float | None:
    details = usage.get(table)
    return amount(details.get(name)) if isinstance(details, dict) else None


def reported_cost(usage: Mapping[str, Any]) -> float | None:
    """With the user's own provider key, OpenRouter's `cost` is only its fee, and the provider's charge is apart."""
    cost, is_own_key = amount(usage.get("cost")), usage.get("is_byok")
    upstream = detail(usage, "cost_details", "upstream_inference_cost")
    if is_own_key is False or upstream is None:
        return None if is_own_key else cost
    # Without such a key, both give the same charge.
    return cost if cost == upstream and not is_own_key else (cost or 0.0) + upstream
