"""`CostMeter`: what the requests of one run to a real model cost."""

from __future__ import annotations

import threading
from typing import Literal

from dryrig.core.trace import Usage
from dryrig.llm.costs import Price, assumed_price, assumed_tokens, has_known_max_price
from dryrig.llm.remote import RemoteModel
from dryrig.llm.wires.base import ModelAnswer


class CostMeter:
    """Charges each request of one run to the model. An unknown cost is charged high, so that `max_cost` holds.

    Call `start_request` for each request, and then one of `refused`, `lost` and `answered`.
    """

    def __init__(self, model: RemoteModel) -> None:
        self._model = model
        # Each answer, with its cost if that is known.
        self._answers: list[tuple[ModelAnswer, float | None]] = []
        # Requests that may have been served, but whose answer did not arrive.
        self._unanswered = 0
        self._charged = 0.0
        # Whether some charge may be too low.
        self._is_guessed = False
        self._lock = threading.Lock()

    def start_request(self) -> None:
        with self._lock:
            self._unanswered += 1

    def refused(self) -> None:
        """Record a request that is known not to have been served."""
        with self._lock:
            self._unanswered -= 1

    def lost(self, model_name: str, price: Price | None, request_bytes: int) -> None:
        """Record a request that may have been served, but whose answer is missing or unreadable."""
        self._charge((price or assumed_price(model_name)).cost_of(assumed_tokens(request_bytes)))

    def answered(self, model_name: str, price: Price | None, request_bytes: int, answer: ModelAnswer) -> None:
        """Record a request with its answer."""
        cost = answer.cost_usd
        if cost is None and answer.tokens and price:
            cost = price.cost_of(answer.tokens)
        if cost is None:
            tokens = answer.tokens or assumed_tokens(request_bytes, len(repr(answer.turn)))
            self._charge((price or assumed_price(model_name)).cost_of(tokens))
            self._is_guessed |= not (answer.tokens and has_known_max_price(model_name))
        else:
            self._charge(cost)
        with self._lock:
            self._unanswered -= 1
            self._answers.append((answer, cost))

    def finish(self, estimate: float | None, *, over_budget: bool) -> Usage:
        """Return the run's usage. The CLI's `estimate` replaces the assumed charges, if it covers every request."""
        # The charge that stopped a run must be saved with its trial, or a resumed run would spend it again.
        usage = self._usage(estimate or (self._charged if over_budget else None))
        if estimate and usage.cost_source == "estimated":
            self._charge((usage.cost_usd or estimate) - self._charged)
        elif self._is_guessed:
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
        if len(costs) < len(answers):
            if not estimate or len(counts) < len(answers):
                return Usage(*totals)
            # The CLI's estimate does not know about costs that were reported or priced.
            return Usage(*totals, max(estimate, self._charged) if costs else estimate, "estimated")
        source: Literal["", "reported", "priced"] = ""
        if answers:
            source = "priced" if any(answer.cost_usd is None for answer in answers) else "reported"
        return Usage(*totals, round(sum(costs, 0.0), 12), source)

    def _charge(self, cost: float) -> None:
        with self._lock:
            self._charged += cost
        self._model.charge(cost)
