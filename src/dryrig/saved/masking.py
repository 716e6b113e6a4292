"""Secrets are masked before a trace is saved, so a check that scores it later may not see what it looks for."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import msgspec

from dryrig.cases.case import Case
from dryrig.checks.base import Check
from dryrig.core.events import Card, Exchange, ModelRequest, ToolCall
from dryrig.core.outcomes import CheckResult
from dryrig.core.redaction import MIN_CREDENTIAL_LENGTH, Redactor
from dryrig.core.trace import Trace

MASK = b"*" * MIN_CREDENTIAL_LENGTH

_CANNOT_TELL = "a secret was masked before this trace was saved, and the check may depend on it; run the case again"


def _response(trace: Trace) -> object:
    return [trace.final_text, trace.of_type(Card), [call.fields for call in trace.of_type(Exchange)]]


# The checks that text can pass by being absent, and what each reads.
_READS: dict[str, Callable[[Trace], object]] = {
    "output_lacks": lambda trace: trace.final_text,
    "tone": lambda trace: [trace.final_text, trace.of_type(Card)],
    "request_lacks": lambda trace: trace.of_type(ModelRequest),
    "tool_not_used": lambda trace: [call.input for call in trace.of_type(ToolCall)],
    "subagent": lambda trace: trace.events,
}


def allowing_for_masks(
    case: Case, trace: Trace, rows: Sequence[CheckResult], saved: Sequence[CheckResult], redactor: Redactor
) -> Iterator[CheckResult]:
    """`rows` are today's results on a trace that holds a mask. `saved` are the run's, which saw the real text."""
    waiting = case.trace_checks[::-1]
    then = {(row.name, row.expected): row for row in saved}
    for row in rows:
        check = waiting.pop().check if waiting and waiting[-1].name == row.name else None
        earlier = then.get((row.name, redactor.text(row.expected)))
        if check is None or (earlier and earlier.outcome == row.outcome):
            yield row
        elif row.outcome == "pass" and _could_be_fooled(check, trace):
            # The same words can stand for another ban list.
            yield earlier if earlier and check.key != "tone" else _in_doubt(row)
        elif row.outcome == "fail" and redactor.text(row.expected) != row.expected:
            yield _in_doubt(row)
        else:
            yield row


def _could_be_fooled(check: Check, trace: Trace) -> bool:
    # A pattern can say what must not be there.
    reads = _response if getattr(check, "regex", None) else _READS.get(check.key)
    if check.key == "subagent" and not any(inner.key in _READS for inner in vars(check)["checks"]):
        return False
    return bool(reads and MASK in msgspec.json.encode(reads(trace)))


def _in_doubt(row: CheckResult) -> CheckResult:
    return msgspec.structs.replace(row, outcome="inconclusive", observed=_CANNOT_TELL, cause="")
