"""What requests to a real model cost. An unknown cost is assumed to be high, so that a cost limit holds."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from typing import Any

from dryrig.core.reported_costs import amount, detail
from dryrig.core.trace import Usage
from dryrig.llm.remote import ModelAnswer, Price, RemoteModel, Tokens

# US dollars per million input tokens: at least what Claude Code counts for a current model of each family.
_FAMILY_RATES = {"haiku": 1.0, "sonnet": 3.0, "opus": 5.0, "fable": 10.0}
_UNKNOWN_MODEL_RATE = 10.0
_BYTES_PER_TOKEN = 3


class CostMeter:
    """Charges the requests of one run, or one grade, to the model. Each `start` is followed by `refund` or `settle`.

    `assumed_output` is the number of output tokens to charge for a request that reports none.
    """

    def __init__(self, model: RemoteModel, assumed_output: int = 0) -> None:
        self._model = model
        self._assumed_output = assumed_output
        # Each answer, with its cost if that is known.
        self._answers: list[tuple[ModelAnswer, float | None]] = []
        # Requests that may have been served, but whose answer did not arrive.
        self._unanswered = 0
        self._charged = 0.0
        self._may_be_too_low = False
        self._lock = threading.Lock()

    def start(self) -> None:
        with self._lock:
            self._unanswered += 1

    def refund(self) -> None:
        """Record that a request is known not to have been served."""
        with self._lock:
            self._unanswered -= 1

    def settle(self, model_name: str, price: Price | None, request_bytes: int, answer: ModelAnswer | None) -> None:
        """Charge a request that may have been served. `answer` is None if it is missing or unreadable."""
        tokens, cost = (answer.tokens, answer.cost_usd) if answer else (None, None)
        if cost is None and tokens and price:
            cost = price.cost_of(tokens)
        if cost is None:
            answer_bytes = len(repr(answer.turn)) if answer else 0
            guess = Tokens(request_bytes // _BYTES_PER_TOKEN, self._assumed_output or answer_bytes // _BYTES_PER_TOKEN)
            self._charge((price or assumed_price(model_name)).cost_of(tokens or guess))
        else:
            self._charge(cost)
        if answer:
            with self._lock:
                self._may_be_too_low |= cost is None and not (tokens and _family_rate(model_name))
                self._unanswered -= 1
                self._answers.append((answer, cost))

    def finish(self, estimate: float | None = None, *, over_budget: bool = False) -> Usage:
        """Return the usage. The CLI's `estimate` replaces the assumed charges, if it covers every request."""
        # The charge that stopped a run must be saved with its trial, or a resumed run would spend it again.
        usage = self._usage(estimate or (self._charged if over_budget else None))
        if estimate and usage.cost_source == "estimated":
            self._charge((usage.cost_usd or estimate) - self._charged)
        elif self._may_be_too_low:
            self._model.is_cost_unknown = True
        return usage

    def _usage(self, estimate: float | None) -> Usage:
        with self._lock:
            answers = [answer for answer, _ in self._answers]
            costs = [cost for _, cost in self._answers if cost is not None]
        counts = [answer.tokens for answer in answers if answer.tokens]
        totals = sum(tokens.total_input for tokens in counts), sum(tokens.output for tokens in counts)
        if self._unanswered:
            return Usage(*totals)
        if not answers:
            return Usage(cost_usd=0.0)
        if len(costs) == len(answers):
            is_reported = all(answer.cost_usd is not None for answer in answers)
            return Usage(*totals, round(sum(costs, 0.0), 12), "reported" if is_reported else "priced")
        if not estimate or len(counts) < len(answers):
            return Usage(*totals)
        # The CLI's estimate does not know about costs that were reported or priced.
        return Usage(*totals, max(estimate, self._charged) if costs else estimate, "estimated")

    def _charge(self, cost: float) -> None:
        with self._lock:
            self._charged += cost
        self._model.charge(cost)


def openai_tokens(usage: Mapping[str, Any], input_key: str, output_key: str) -> Tokens | None:
    """Return the counts in an OpenAI `usage` object, whose input count includes cached tokens. None if it has none."""
    total_input = int(amount(usage.get(input_key)) or 0)
    output = int(amount(usage.get(output_key)) or 0)
    if not total_input and not output:
        return None
    read = min(int(detail(usage, f"{input_key}_details", "cached_tokens") or 0), total_input)
    written = min(int(detail(usage, f"{input_key}_details", "cache_write_tokens") or 0), total_input - read)
    return Tokens(total_input - read - written, output, read, written)


def assumed_price(model_name: str) -> Price:
    """Return a high price for a model whose price was not given."""
    rate = _family_rate(model_name) or _UNKNOWN_MODEL_RATE
    return Price(input=rate, output=5 * rate, cache_read=rate / 10, cache_write=2 * rate)


def _family_rate(model_name: str) -> float | None:
    return next((rate for family, rate in _FAMILY_RATES.items() if family in model_name.lower()), None)
