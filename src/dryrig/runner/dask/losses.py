"""What becomes of a trial whose worker died."""

from __future__ import annotations

import os

from msgspec.structs import replace

from dryrig.cases.case import Case
from dryrig.core.errors import RunError
from dryrig.core.text import count
from dryrig.runner.trial import errored
from dryrig.runs.results import TrialResult

MAX_ATTEMPTS = 3


class Lost(BaseException):
    """Work was handed to a worker and no answer came, so it may have been done. Like Cancelled, it is no outcome."""


def lost_trial(case: Case, number: int, cost: float | None, losses: int, *, repeatable: bool = True) -> TrialResult:
    """An error that keeps the attempt's cost on record, until a later attempt takes its place."""
    cause = "the cluster lost this trial" + (f" {losses} times" if losses > 1 else "")
    sequel = "--resume tries it again" if repeatable else "it may have reached its thread, so it is not sent again"
    result, _ = errored(case, number, RunError(f"{cause}; {sequel}"))
    return replace(result, cost_usd=cost, conversation=os.urandom(6).hex(), refused=repeatable)


def after_losses(result: TrialResult, losses: int) -> TrialResult:
    if not losses:
        return result
    note = f"trial {result.trial} was started afresh after the loss of {count(losses, 'worker')}, and counts once"
    return replace(result, notes=(*result.notes, note))
