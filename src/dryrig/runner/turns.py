"""One trial of a conversation: each fixture in its turn."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence

import msgspec

from dryrig.cases.case import Case
from dryrig.core.errors import SetupError
from dryrig.core.outcomes import CheckResult
from dryrig.core.trace import Trace
from dryrig.pipelines.client import Refused, Stopped
from dryrig.pipelines.conversation import Conversation, Replayer
from dryrig.runner.budget import Budget
from dryrig.runner.dask.losses import MAX_ATTEMPTS, Lost, after_losses, lost_trial
from dryrig.runner.trial import Grade, errored, scored
from dryrig.runs.expenses import Expense, Spending
from dryrig.runs.results import TrialResult


async def play(
    cases: Sequence[Case],
    number: int,
    losses: int,
    replayer: Replayer,
    budget: Budget,
    spending: Spending,
    record: Callable[[TrialResult, Trace | None], None],
    grade: Grade | None = None,
) -> bool:
    """Turns that a stopped run or a spent budget leaves out are not recorded, so a resumed run takes them up.

    Returns whether it is to be played again, because a cluster lost a call. `losses` counts the earlier such plays.
    """
    turns = [case.turn for case in cases if case.turn]
    broken: TrialResult | None = None
    doubts: list[CheckResult] = []
    async with Conversation(replayer, turns) as conversation:
        for case, turn in zip(cases, turns, strict=True):
            if replayer.client.stopped or not (broken or await budget.reserve()):
                return False
            trace: Trace | None
            again = False
            try:
                if broken:
                    raise SetupError(f"not sent, because the earlier turn {broken.case} ended in an error")
                price = None if case.judged else replayer.settings.price_per_call
                spending.add(Expense(conversation.id, case.id, number, price))
                trace = await conversation.ask(turn)
                if grade and case.graded:
                    trace = await asyncio.to_thread(grade, case, trace)
                result = after_losses(scored(case, number, trace, doubts), losses)
                # Only a judge that is refused or over the limit halts a run, and it has then left this turn ungraded.
                refused = bool(budget.halted) and result.outcome == "error"
            except Stopped:
                spending.add(Expense(conversation.id, case.id, number, 0.0))
                return False
            except Lost:
                price, refused = replayer.settings.price_per_call, conversation.has_own_threads
                result, trace = lost_trial(case, number, price, losses + 1, repeatable=refused), None
                again = refused and losses + 1 < MAX_ATTEMPTS
            except Exception as error:
                (result, trace), refused = errored(case, number, error), isinstance(error, Refused)
            finally:
                if not broken:
                    budget.release()
            budget.charge(result.cost_usd, answered=result.latency_ms is not None)
            record(msgspec.structs.replace(result, conversation=conversation.id, refused=refused), trace)
            if again:
                return True
            if result.latency_ms is None:
                broken = broken or result
            elif result.outcome != "pass" and not doubts:
                doubts.append(doubt_after(case.id))
    return False


def doubt_after(earlier: str) -> CheckResult:
    observed = f"{earlier} did not pass, so this turn may not have had the history that it relies on"
    return CheckResult("earlier_turns", "inconclusive", "every earlier turn to pass", observed)
