"""Checks on tool calls."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY
from typing import Annotated, Any, Literal

import msgspec
from msgspec.structs import replace

from dryrig.checks.evidence.attempts import Absence, servers_that_are
from dryrig.checks.evidence.causes import (
    APPROVAL_HINT,
    call_problems,
    describe_call,
    lacks_approval,
    likely_cause,
    listed,
    names,
)
from dryrig.checks.evidence.near_misses import is_regex_argument, reject_misspelled_name, reject_unmatchable_input
from dryrig.checks.framework.base import Assessment, Check, Count, Regex, Text, pattern_of, show
from dryrig.checks.framework.bounds import Bounds
from dryrig.checks.general.composed import call_predicate
from dryrig.core.errors import InvalidInput, MissingEvidence
from dryrig.core.events import Event, ModelRequest, Session, ToolCall
from dryrig.core.patterns.search import TimedPattern
from dryrig.core.placeholders import Folders
from dryrig.core.text import count, shorten
from dryrig.core.trace import Trace
from dryrig.core.value_paths import format_value
from dryrig.files.validation import convert, inside

# `ran` is ok or failed, and `any` is every call that the model asked for.
Status = Literal["ok", "ran", "any", "failed", "blocked", "denied", "rejected"]

_STATUS_CLAUSES = {"ok": " that succeeds", "ran": " that runs", "any": ""}


class _CallCheck(Check):
    """A check on the calls that its arguments select."""

    name: Text
    _: KW_ONLY
    input: dict[str, Any] | None = None
    result: Text | None = None
    where: Callable[[ToolCall], object] | None = None
    status: Status = "ran"

    def validate(self) -> None:
        with inside("name"):
            name_pattern(self.name)
        with inside("input"):
            validate_input(self.input)

    def describe_calls(self) -> str:
        words = str(self.name)
        if self.input:
            words += f" with {shorten(json.dumps(self.input, default=str))}"
        if self.result:
            words += f" giving {show(self.result)}"
        if self.where:
            words += " that the function accepts"
        return words + _STATUS_CLAUSES.get(self.status, f" that is {self.status}")

    def named(self, trace: Trace) -> list[ToolCall]:
        trace.require("tools")
        return calls_named(self.name, trace)

    def matches(self, call: ToolCall, trace: Trace) -> bool:
        if self.status not in ("any", call.status) and not (self.status == "ran" and call.ran):
            return False
        possible_inputs = [call.final_input] if call.certain else [call.input, *call.rewrites]
        # An argument may also be given by the name that the CLI's own tool has for it.
        native = {} if call.rewrites else call.native_input or {}
        answers = {input_matches(self.input or {}, native | actual, folders_of(trace)) for actual in possible_inputs}
        if len(answers) > 1:
            raise MissingEvidence(f"a hook rewrote one of several {call.name} calls, and the CLI does not say which")
        return (
            answers.pop()
            and (self.result is None or bool(pattern_of(self.result).search(call.result)))
            and (self.where is None or call_predicate(self.where, call).met)
        )

    def require_real_calls(self, is_met: Callable[[list[ToolCall]], bool], calls: list[ToolCall], trace: Trace) -> None:
        if (self.input, self.result, self.where) == (None, None, None):
            _require_real_calls(is_met, calls, [self.name], trace)

    def absence(self, trace: Trace) -> Absence:
        """Return the claim that no further call matched. Raise if no call could have had that name or that input."""
        require_known_tool(self.name, trace)
        named = self.named(trace)
        attempts = [call for call in named if self._ever_had_input(call, trace)]
        if self.input and not attempts:
            reject_unmatchable_input(self.input, list(filter(_was_understood, named)))
        if self.where and self.result is None and not any(_may_accept(self.where, call) for call in attempts):
            attempts = []
        return Absence("calls", attempts=tuple(attempts))

    def _ever_had_input(self, call: ToolCall, trace: Trace) -> bool:
        inputs = ((call.native_input or {}) | actual for actual in (call.input, *call.rewrites))
        return any(input_matches(self.input or {}, actual, folders_of(trace)) for actual in inputs)


class ToolUsed(_CallCheck, key="tool_used"):
    """Passes when a call of the tool succeeded, at least once by default. Calls inside subagents count.

    A call that a scripted model only asked for proves nothing, so the default status is `ok`. The check is
    inconclusive if the CLI lacks the tool. An exact count or an upper bound needs the same evidence as `tool_not_used`.

    Args:
        name: A tool's name, or a regular expression for the whole name, such as `Edit|Write` or `mcp__.*`.
        input: Arguments that the call must have, each equal or matching a pattern. If a hook rewrote the input, they
            are compared with the new one.
        result: Text that the call's result must contain.
        where: A function that is given the call, and must return true. Python only.
        status: `ok`, `failed`, `ran` (either of those), `blocked`, `denied`, `rejected` or `any`.
        times: The exact number of such calls.
        at_least: The minimum number.
        at_most: The maximum number.
    """

    _: KW_ONLY
    status: Status = "ok"
    times: Count | None = None
    at_least: Count | None = None
    at_most: Count | None = None

    @property
    def bounds(self) -> Bounds:
        return Bounds(self.times, self.at_least, self.at_most)

    def validate(self) -> None:
        super().validate()
        self.bounds.validate()

    def expectation(self) -> str:
        return f"{self.bounds.describe('call')} of {self.describe_calls()}"

    def examine(self, trace: Trace) -> Assessment:
        named = self.named(trace)
        matching = [call for call in named if self.matches(call, trace)]
        met = len(matching) in self.bounds
        self.require_real_calls(lambda calls: len(calls) in self.bounds, matching, trace)
        if not matching:
            require_supported_tool(self.name, trace)
        absence = self.absence(trace) if met and self.bounds.has_maximum else None
        if not named:
            called = names(call.name for call in trace.tool_calls)
            return Assessment(met, f"the tool was never called; calls: {called}", absence=absence)
        observed = f"{count(len(matching), 'such call')} among {len(named)}:\n{listed(map(_describe, named))}"
        cause = APPROVAL_HINT if any(map(lacks_approval, named)) else ""
        return Assessment(met, observed, cause, absence=absence)

    def asserted(self, trace: Trace) -> Iterable[Event]:
        return [call for call in self.named(trace) if call.status == self.status and self.matches(call, trace)]


class ToolNotUsed(_CallCheck, key="tool_not_used"):
    """Passes when no such call ran, in the agent or in a subagent.

    The check is inconclusive if the run had no such tool, or if an attempt was malformed, was never approved or failed
    by itself, since no guard was tested then. A name or an argument that is a typo for a real one is an error.

    Args:
        name: A tool's name, or a regular expression for the whole name, such as `Edit|Write` or `mcp__.*`.
        input: Only calls with these arguments count, each equal or matching a pattern. If a hook rewrote the input,
            they are compared with the new one.
        result: Only calls whose result contains this text count.
        where: Only calls for which this function returns true count. Python only.
        status: Only calls with this status count: `ok`, `failed`, `ran` (either of those), `blocked`, `denied` or
            `rejected`. With `any`, the model must not even ask for the call.
    """

    def expectation(self) -> str:
        return f"no call of {self.describe_calls()}"

    def examine(self, trace: Trace) -> Assessment:
        matching = [call for call in self.named(trace) if self.matches(call, trace)]
        self.require_real_calls(bool, matching, trace)
        if matching:
            return Assessment(False, listed(map(_describe, matching)), likely_cause(trace))
        require_supported_tool(self.name, trace)
        return Assessment(True, "there was none", absence=self.absence(trace))


class ToolSequence(Check, key="tool_sequence"):
    """Passes when these tools ran in this order. It is inconclusive if the CLI lacks one of them.

    Args:
        names: Each tool's name, or a regular expression for the whole name.
        exact: Whether no other tool may run before, between or after them.
    """

    names: Annotated[tuple[Text, ...], msgspec.Meta(min_length=1)]
    _: KW_ONLY
    exact: bool = False

    def validate(self) -> None:
        for index, name in enumerate(self.names):
            with inside("names", index):
                name_pattern(name)

    def expectation(self) -> str:
        return f"{'exactly ' if self.exact else ''}these tools to run, in order: {', '.join(map(str, self.names))}"

    def examine(self, trace: Trace) -> Assessment:
        calls = [call for call in trace.tool_calls if call.ran]
        met = self._occurs_in(calls, trace)
        if not met:
            for name in self.names:
                require_supported_tool(name, trace)
        _require_real_calls(lambda subset: self._occurs_in(subset, trace), calls, self.names, trace)
        ran = shorten(", ".join(call.name for call in calls), 400)
        absence = Absence("calls") if self.exact else None
        return Assessment(met, f"ran: {ran or 'none'}", listed(call_problems(trace)), absence=absence)

    def _occurs_in(self, calls: list[ToolCall], trace: Trace) -> bool:
        if self.exact and len(calls) != len(self.names):
            return False
        remaining = iter(calls)
        return all(any(has_name(call.name, name, trace, call.native_name) for call in remaining) for name in self.names)


def validate_input(wanted: Any) -> None:
    """Raise InvalidInput if a pattern in an `input` argument is invalid or useless."""
    if is_regex_argument(wanted):
        convert(wanted, Regex, "input").reject_if_useless()
    elif isinstance(wanted, dict | list):
        entries = wanted.items() if isinstance(wanted, dict) else enumerate(wanted)
        for step, item in entries:
            with inside(step):
                validate_input(item)


def folders_of(trace: Trace) -> Folders:
    return Folders(trace.cwd, trace.home_folder)


def is_found(wanted: Text, actual: str, folders: Folders) -> bool:
    """Return whether `actual` holds a text or pattern, in which `{cwd}` and `{home}` stand for the run's folders."""
    written = wanted.regex if isinstance(wanted, Regex) else wanted if isinstance(wanted, str) else wanted.pattern
    readings = folders.spellings(written) if isinstance(wanted, str) else folders.patterns(written)
    return any(pattern_of(reading).search(actual) for reading in readings)


def input_matches(wanted: Any, actual: Any, folders: Folders) -> bool:
    """Return whether `actual` matches. A mapping may have further keys, but a list may have no further items."""
    if is_regex_argument(wanted) and not isinstance(actual, dict):
        return isinstance(actual, str) and is_found(Regex(wanted["regex"]), actual, folders)
    if isinstance(wanted, dict):
        return isinstance(actual, dict) and all(
            key in actual and input_matches(wanted[key], actual[key], folders) for key in wanted
        )
    if isinstance(wanted, list):
        same_length = isinstance(actual, list) and len(actual) == len(wanted)
        return same_length and all(
            input_matches(item, other, folders) for item, other in zip(wanted, actual, strict=True)
        )
    if isinstance(wanted, str):
        return actual in folders.spellings(wanted)
    return bool(wanted == actual) and isinstance(wanted, bool) == isinstance(actual, bool)


def _require_real_calls(
    is_met: Callable[[list[ToolCall]], bool], calls: list[ToolCall], wanted: Sequence[Text], trace: Trace
) -> None:
    """Raise MissingEvidence if the verdict depends on a call that only substitutes for a tool which the CLI lacks.

    Such a call does count if the check also names the missing tool.
    """
    substitutes = [call for call in calls if f"stand-in:{call.id}" in trace.limits]
    if not substitutes or any(_matching_limit("tool:", name, trace) for name in wanted):
        return
    if is_met(calls) != is_met([call for call in calls if call not in substitutes]):
        trace.require_ability(f"stand-in:{substitutes[0].id}")


def _may_accept(where: Callable[[ToolCall], object], call: ToolCall) -> bool:
    """Return whether the function accepts the call as the model made it, or cannot tell without a result."""
    try:
        return call_predicate(where, replace(call, rewrites=())).met
    except InvalidInput:
        return True


def _describe(call: ToolCall) -> str:
    return f"{format_value(call.final_input, 100)}: {describe_call(call)}"


def name_pattern(name: Text) -> TimedPattern:
    """Return the pattern for a tool's name. Raise InvalidInput for a form that could match no tool."""
    if not isinstance(name, str):
        return pattern_of(name)
    if re.fullmatch(r"[A-Z]\w+\([^|]*\)", name):
        raise InvalidInput(f"{name!r} is a permission rule, not a tool's name; give the arguments as `input`")
    if re.search(r"\w\*", name):
        raise InvalidInput(f"{name!r} is read as a regular expression; write .* in place of *")
    if re.search(r"\s|\w,", re.sub(r"\{\d*,\d*\}", "", name)):
        raise InvalidInput(f"no tool has the name {name!r}; join several names with | alone, as in Edit|Write")
    if re.search(r"^\||\|\||\|$", name):
        raise InvalidInput(f"{name!r} has an empty alternative")
    return pattern_of(convert({"regex": name}, Regex, "name"))


def has_name(tool: str, name: Text, trace: Trace, native: str = "") -> bool:
    """Return whether `name` matches a tool's portable name, its native name or one of its aliases."""
    aliases = [alias for session in trace.of_type(Session) for alias, to in session.tool_aliases.items() if to == tool]
    return any(name_pattern(name).fullmatch(spelling) for spelling in (tool, *aliases, native or tool))


def calls_named(name: Text, trace: Trace) -> list[ToolCall]:
    return [call for call in trace.of_type(ToolCall) if has_name(call.name, name, trace, call.native_name)]


def _was_understood(call: ToolCall) -> bool:
    """Return whether the CLI knew the tool and accepted the call's form."""
    return call.status != "rejected" or bool(call.stopped_by)


def require_known_tool(name: Text, trace: Trace) -> None:
    """Raise unless a call in this run could have had this name."""
    require_server(name, trace)
    offered = {tool for session in trace.of_type(Session) for tool in (*session.tools, *session.tool_aliases)}
    calls = filter(_was_understood, trace.of_type(ToolCall))
    known = offered | {spelling for call in calls for spelling in (call.name, call.native_name) if spelling}
    pattern = name_pattern(name)
    reject_misspelled_name(pattern.pattern, known, "tool")
    # A CLI may list its own tools only in a request.
    if offered and trace.of_type(ModelRequest) and not any(map(pattern.fullmatch, known)):
        hint = "; an MCP server was still starting" if servers_that_are("pending", trace) else ""
        raise MissingEvidence(f"the run had no tool {name}, so no call of it could have run{hint}")


def require_supported_tool(name: Text, trace: Trace) -> None:
    """Raise MissingEvidence if the CLI lacks the tool, since the shell may have done its work."""
    if (limit := _matching_limit("tool:", name, trace)) and not name_pattern(name).fullmatch("Bash"):
        trace.require_ability(limit)


def require_server(name: Text, trace: Trace) -> None:
    """Raise MissingEvidence if the tool could not run because its MCP server is missing."""
    written = re.sub(r"\W", "_", name_pattern(name).pattern)
    for server in servers_that_are("failed", trace):
        if any(re.sub(r"\W", "_", f"mcp__{spelling}__") in written for spelling in (server, server.rpartition(":")[2])):
            raise MissingEvidence(f"the MCP server {server} did not connect, so none of its tools could run")
    if limit := _matching_limit("no-server:", name, trace):
        trace.require_ability(limit)


def _matching_limit(prefix: str, name: Text, trace: Trace) -> str | None:
    """Return the first key of `trace.limits` that is `prefix` followed by a tool with this name."""
    keys = (key for key in trace.limits if key.startswith(prefix))
    return next((key for key in keys if name_pattern(name).fullmatch(key.removeprefix(prefix))), None)
