"""The five outcomes, and the result of one check."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, get_args

import msgspec

Outcome = Literal["pass", "fail", "error", "skipped", "inconclusive"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)

_WORST_FIRST: tuple[Outcome, ...] = ("fail", "error", "inconclusive", "skipped", "pass")


def worst(outcomes: Iterable[Outcome]) -> Outcome:
    """The outcome of a whole. Nothing at all is no evidence, so it does not pass."""
    present = set(outcomes)
    for outcome in _WORST_FIRST:
        if outcome in present:
            return outcome
    return "inconclusive"


class CheckResult(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """What one check made of one trace. A note changes no outcome."""

    name: str
    outcome: Outcome
    expected: str = ""
    observed: str = ""
    cause: str = ""
    note: str = ""
    # The place in a response that the check looked at, and which of a fixture's seven dimensions it belongs to.
    where: str = ""
    dimension: str = ""
    # It passed, but nothing in the script could have made it fail. The note says why.
    untried: bool = False

    @property
    def message(self) -> str:
        if self.outcome == "pass" and not self.note:
            return ""
        delta = {"expected": self.expected, "observed": self.observed, "where": self.where, "cause": self.cause}
        rows = {**({} if self.outcome == "pass" else delta), "note": self.note}
        hanging = "\n" + " " * len("observed: ")
        return "\n".join(f"{label + ':':<10}" + text.replace("\n", hanging) for label, text in rows.items() if text)
