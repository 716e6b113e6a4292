"""The correction of checks that read a saved trace, in which masking may have hidden what they look for."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import msgspec

from dryrig.cases.case import Case
from dryrig.checks.framework.base import Check, Regex, with_nested
from dryrig.core.events import Card, Exchange, FileState, HookFiring, ModelRequest, StreamEvent, ToolCall
from dryrig.core.outcomes import CheckResult
from dryrig.core.secrets.redactor import Redactor
from dryrig.core.trace import Trace
from dryrig.evals.evidence import MASK

_MASKED_MESSAGE = "a secret was masked before this trace was saved, and the check may depend on it; run the case again"


def _response(trace: Trace) -> object:
    fields = [call.fields for call in trace.of_type(Exchange)]
    return [trace.final_text, trace.of_type(Card), trace.of_type(StreamEvent), fields]


def _requests(trace: Trace) -> object:
    if trace.target == "hook":
        return [firing.effect.model_text for firing in trace.of_type(HookFiring)]
    return trace.of_type(ModelRequest)


def _files(trace: Trace) -> list[FileState]:
    return [*trace.of_type(FileState), *(trace.home.files if trace.home else ())]


# What a check reads, by the start of its name. Any other check may read the whole trace.
_EVIDENCE_BY_PREFIX: dict[str, Callable[[Trace], object]] = {
    "output_": lambda trace: _response(trace) if trace.target == "pipeline" else trace.final_text,
    "tone": _response,
    "request_": _requests,
    "tool_": lambda trace: trace.of_type(ToolCall),
    "hook_": lambda trace: trace.of_type(HookFiring),
    "file_absent": lambda trace: [state.path for state in _files(trace)],
    "file_": _files,
    "field": _response,
    "card": _response,
}
# These checks pass when some text is absent.
_ABSENCE_CHECKS = ("output_lacks", "request_lacks", "tone", "file_absent")
# With one of these arguments, a check may pass on the mask where it would fail on the real text.
_NEGATABLE_ARGUMENTS = ("regex", "schema", "where", "function")
# These narrow what is counted, so a mask can hide an event from a check that sets an upper bound.
_FILTER_ARGUMENTS = ("input", "result", "command", "subject")
# A row does not show these arguments, so a saved row with the same text may come from another check.
_HIDDEN_ARGUMENTS = ("banned", "schema", "where", "function", "checks")
_MAX_SHOWN_LENGTH = 200


def allow_for_masks(
    case: Case, trace: Trace, rows: Sequence[CheckResult], saved: Sequence[CheckResult], redactor: Redactor
) -> Iterator[CheckResult]:
    """Yield `rows`, except that one which a mask may have misled becomes its saved row, or else inconclusive.

    `rows` are the current results on the masked trace. `saved` are the run's own, which saw the real text.
    """
    remaining = case.trace_checks[::-1]
    saved_rows = {(row.name, row.expected): row for row in saved}
    for row in rows:
        check = remaining.pop().check if remaining and remaining[-1].name == row.name else None
        if check is None or row.outcome not in ("pass", "fail") or not _reads_a_mask(check, trace):
            yield row
            continue
        arguments = check.arguments
        names_a_secret = any(_is_masked(redactor.clean(text)) for text in _texts(arguments))
        earlier = saved_rows.get((row.name, redactor.text(row.expected)))
        is_identifiable = not names_a_secret and arguments.keys().isdisjoint(_HIDDEN_ARGUMENTS) and _is_short(arguments)
        if earlier and is_identifiable and earlier.outcome in ("pass", "fail"):
            yield row if earlier.outcome == row.outcome else earlier
        elif earlier and earlier.outcome == row.outcome == "fail":
            yield row
        elif names_a_secret or (row.outcome == "pass" and any(map(_may_pass_on_a_mask, with_nested([check])))):
            yield msgspec.structs.replace(row, outcome="inconclusive", observed=_MASKED_MESSAGE, cause="")
        else:
            yield row


def _reads_a_mask(check: Check, trace: Trace) -> bool:
    reads = next((reads for start, reads in _EVIDENCE_BY_PREFIX.items() if check.key.startswith(start)), None)
    return _is_masked(reads(trace) if reads else trace)


def _may_pass_on_a_mask(check: Check) -> bool:
    arguments = check.arguments
    has_upper_bound = "_not_" in check.key or "times" in arguments or "at_most" in arguments
    return (
        check.key in _ABSENCE_CHECKS
        or not arguments.keys().isdisjoint(_NEGATABLE_ARGUMENTS)
        or (has_upper_bound and not arguments.keys().isdisjoint(_FILTER_ARGUMENTS))
        # A pattern can say what must not be there.
        or any(isinstance(value, Regex) for value in _leaves(arguments))
    )


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping):
        yield from _leaves(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


def _texts(arguments: Mapping[str, Any]) -> Iterator[str]:
    values = (value.regex if isinstance(value, Regex) else value for value in _leaves(arguments))
    return (value for value in values if isinstance(value, str))


def _is_short(arguments: Mapping[str, Any]) -> bool:
    """Return whether a row shows every argument in full. It omits the middle of long text."""
    return all(len(text) <= _MAX_SHOWN_LENGTH for text in _texts(arguments))


def _is_masked(value: object) -> bool:
    return MASK in msgspec.json.encode(value)
