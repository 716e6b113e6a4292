"""Secrets are masked before a trace is saved, so a check that scores it later may not see what it looks for."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import msgspec

from dryrig.cases.case import Case
from dryrig.checks.base import Check, Regex, checks_inside, fields_of
from dryrig.core.events import Card, Exchange, FileState, HookFiring, ModelRequest, StreamEvent, ToolCall
from dryrig.core.outcomes import CheckResult
from dryrig.core.redaction import MIN_CREDENTIAL_LENGTH, Redactor
from dryrig.core.trace import Trace

MASK = b"*" * MIN_CREDENTIAL_LENGTH

_CANNOT_TELL = "a secret was masked before this trace was saved, and the check may depend on it; run the case again"


def _response(trace: Trace) -> object:
    fields = [call.fields for call in trace.of_type(Exchange)]
    return [trace.final_text, trace.of_type(Card), trace.of_type(StreamEvent), fields]


def _requests(trace: Trace) -> object:
    if trace.target == "hook":
        return [firing.effect.model_text for firing in trace.of_type(HookFiring)]
    return trace.of_type(ModelRequest)


# What a check reads, by the start of its name. Any other check may read the whole trace.
_READS: dict[str, Callable[[Trace], object]] = {
    "output_": lambda trace: _response(trace) if trace.target == "pipeline" else trace.final_text,
    "tone": _response,
    "request_": _requests,
    "tool_": lambda trace: trace.of_type(ToolCall),
    "hook_": lambda trace: trace.of_type(HookFiring),
    "file_absent": lambda trace: [state.path for state in trace.of_type(FileState)],
    "file_": lambda trace: trace.of_type(FileState),
    "field": _response,
    "card": _response,
}
# These pass when text is absent.
_OF_ABSENCE = ("output_lacks", "request_lacks", "tone", "file_absent")
# With one of these arguments, a check may pass on stars where it would fail on the text.
_FORBIDDING = ("regex", "schema", "where", "function")
# These narrow what is counted, so a mask can hide an event from a check that sets a ceiling.
_FILTERS = ("input", "result", "command", "subject")
# A row does not spell these arguments out, so an earlier row in the same words may be of another check.
_UNSPOKEN = ("banned", "schema", "where", "function", "checks")
_LONGEST_SPELT_OUT = 200


def allowing_for_masks(
    case: Case, trace: Trace, rows: Sequence[CheckResult], saved: Sequence[CheckResult], redactor: Redactor
) -> Iterator[CheckResult]:
    """`rows` are today's results on a trace that holds a mask. `saved` are the run's, which saw the real text."""
    waiting = case.trace_checks[::-1]
    then = {(row.name, row.expected): row for row in saved}
    for row in rows:
        check = waiting.pop().check if waiting and waiting[-1].name == row.name else None
        if check is None or row.outcome not in ("pass", "fail") or not _reads_a_mask(check, trace):
            yield row
            continue
        arguments = _arguments(check)
        names_a_secret = any(_is_masked(redactor.clean(text)) for text in _texts(arguments))
        earlier = then.get((row.name, redactor.text(row.expected)))
        is_told_apart = not names_a_secret and arguments.keys().isdisjoint(_UNSPOKEN) and _is_short(arguments)
        if earlier and is_told_apart and earlier.outcome in ("pass", "fail"):
            yield row if earlier.outcome == row.outcome else earlier
        elif earlier and earlier.outcome == row.outcome == "fail":
            yield row
        elif names_a_secret or (row.outcome == "pass" and _could_be_fooled(check)):
            yield msgspec.structs.replace(row, outcome="inconclusive", observed=_CANNOT_TELL, cause="")
        else:
            yield row


def _reads_a_mask(check: Check, trace: Trace) -> bool:
    reads = next((reads for start, reads in _READS.items() if check.key.startswith(start)), None)
    return _is_masked(reads(trace) if reads else trace)


def _could_be_fooled(check: Check) -> bool:
    arguments = _arguments(check)
    has_ceiling = "_not_" in check.key or "times" in arguments or "at_most" in arguments
    return (
        check.key in _OF_ABSENCE
        or not arguments.keys().isdisjoint(_FORBIDDING)
        or (has_ceiling and not arguments.keys().isdisjoint(_FILTERS))
        # A pattern can say what must not be there.
        or any(isinstance(value, Regex) for value in _leaves(arguments))
        or any(map(_could_be_fooled, checks_inside(check)))
    )


def _arguments(check: Check) -> dict[str, Any]:
    """Those that differ from their defaults."""
    values = ((name, getattr(check, name), field.default) for name, (field, _) in fields_of(type(check)).items())
    return {name: value for name, value, default in values if value != default}


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(item)
    else:
        yield value


def _texts(arguments: Mapping[str, Any]) -> Iterator[str]:
    values = (value.regex if isinstance(value, Regex) else value for value in _leaves(arguments))
    return (value for value in values if isinstance(value, str))


def _is_short(arguments: Mapping[str, Any]) -> bool:
    """A row leaves out the middle of long text."""
    return all(len(text) <= _LONGEST_SPELT_OUT for text in _texts(arguments))


def _is_masked(value: object) -> bool:
    return MASK in msgspec.json.encode(value)
