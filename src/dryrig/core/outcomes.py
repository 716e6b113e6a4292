"""The five outcomes, and the result of one check."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, get_args

import msgspec

Outcome = Literal["pass", "fail", "error", "skipped", "inconclusive"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)

_WORST_FIRST: tuple[Outcome, ...] = ("fail", "error", "inconclusive", "skipped", "pass")
_LABEL_WIDTH = len("observed: ")


def worst(outcomes: Iterable[Outcome]) -> Outcome:
    """Return the combined outcome. With no outcomes there is no evidence, so the result is `inconclusive`."""
    present = set(outcomes)
    for outcome in _WORST_FIRST:
        if outcome in present:
            return outcome
    return "inconclusive"


class CheckResult(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """The result of one check on one trace.

    Attributes:
        name: The name of the check, or the key of a fixture's assert.
        outcome: `pass`, `fail`, `error`, `skipped` or `inconclusive`.
        expected: What the check expects.
        observed: What the trace shows, or why it shows nothing.
        cause: The likely cause of a failure.
        note: Further information, which changes no outcome.
        where: The place in a pipeline's response that the check looked at.
        dimension: Which of a fixture's seven dimensions the check belongs to.
        untried: Whether the check passed although nothing in the script could have made it fail.
    """

    name: str
    outcome: Outcome
    expected: str = ""
    observed: str = ""
    cause: str = ""
    note: str = ""
    where: str = ""
    dimension: str = ""
    untried: bool = False

    @property
    def measured(self) -> bool:
        """False for a stability check that passed without looking at a class, as it does with a single trial."""
        return self.dimension != "stability" or self.outcome != "pass" or bool(self.where)

    @property
    def message(self) -> str:
        """The result as labelled lines. Empty for a pass without a note."""
        rows = {}
        if self.outcome != "pass":
            rows = {"expected:": self.expected, "observed:": self.observed, "where:": self.where, "cause:": self.cause}
        rows["note:"] = self.note
        indented_newline = "\n" + " " * _LABEL_WIDTH
        return "\n".join(
            label.ljust(_LABEL_WIDTH) + text.replace("\n", indented_newline) for label, text in rows.items() if text
        )
