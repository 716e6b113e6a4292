"""Holding the models of a run to its cost limit, request by request."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence

from dryrig.llm.live import LiveModel

_NO_LIMIT = 1e9


@contextlib.contextmanager
def limited(
    models: Sequence[LiveModel], judges: Sequence[LiveModel], left: float | None, on_charge: Callable[[float], None]
) -> Iterator[None]:
    """The models under test share `left` with each other and with the judges.

    A judge is stopped only once it has spent that much itself, so that a trial which was paid for gets its grade. It
    may be the caller's own object, and is left as it was found.
    """
    everyone = list(dict.fromkeys([*models, *judges]))
    own_limits = [model.max_cost for model in everyone]
    lock = threading.Lock()

    def charged(payer: LiveModel, cost: float) -> None:
        with lock:
            for other in models:
                if other is not payer and other.max_cost is not None:
                    other.max_cost = max(other.max_cost - cost, 0.0)
        on_charge(cost)

    for model, own in zip(everyone, own_limits, strict=True):
        if left is not None:
            model.max_cost = min(model.spent + left, _NO_LIMIT if own is None else own)
        model.on_charge = functools.partial(charged, model)
    try:
        yield
    finally:
        for model, own in zip(everyone, own_limits, strict=True):
            model.max_cost, model.on_charge = own, None
