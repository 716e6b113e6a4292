"""Checks on tool calls, skills and MCP servers."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, field
from typing import Annotated, Any, Literal

import msgspec

from dryrig.checks.absence import Absence
from dryrig.checks.base import (
    FUNCTION,
    Check,
    Count,
    Finding,
    Name,
    Regex,
    Text,
    pattern_of,
    refuse_useless_pattern,
    show,
)
from dryrig.checks.bounds import Bounds
from dryrig.checks.causes import call_troubles, fate, likely_cause, listed, names
from dryrig.checks.composed import ask
from dryrig.checks.near_misses import refuse_misspelt_name, refuse_unmatchable_input
from dryrig.core.errors import InvalidInput, MissingEvidence
from dryrig.core.events import Event, ModelRequest, Session, SkillLoad, ToolCall
from dryrig.core.regex_search import Limited
from dryrig.core.text import count, shorten
from dryrig.core.trace import Trace
from dryrig.files.validation import convert, inside

# `ran` is ok or failed, and `any` is every call that the model asked for.
Status = Literal["ok", "ran", "any", "failed", "blocked", "denied", "rejected"]
INFERRED = "inferred from a read of the skill's file: the CLI does not report that a skill was used"


class _OnCalls(Check):
    """`name` is a tool's name, or a regular expression for all of it. `input` lists arguments that must be there."""

    name: Text
    _: KW_ONLY
    input: dict[str, Any] | None = None
    result: Text | None = None
    where: Callable[[ToolCall], object] | None = field(default=None, metadata=FUNCTION)
    status: Status = "ran"

    def validate(self) -> None:
        with inside("name"):
            name_pattern(self.name)
        with inside("input"):
            check_patterns(self.input)

    def which(self) -> str:
        words = str(self.name) + (f" with {shorten(json.dumps(self.input, default=str))}" if self.input else "")
        words += f" giving {show(self.result)}" if self.result else ""
        words += " that the function accepts" if self.where else ""
        return words + {"ok": " that succeeds", "ran": " that runs", "any": ""}.get(
            self.status, f" that is {self.status}"
        )

    def named(self, trace: Trace) -> list[ToolCall]:
        return [call for call in trace.tool_calls if has_name(call.name, self.name, trace, call.native_name)]

    def fits(self, call: ToolCall, trace: Trace) -> bool:
        if self.status not in ("any", call.status) and not (self.status == "ran" and call.ran):
            return False
        possible = [call.final_input] if call.certain else [call.input, *call.rewrites]
        # An argument may also be given by the name that the CLI's own tool has for it.
        native = {} if call.rewrites else call.native_input or {}
        answers = {holds(self.input or {}, native | given, trace.cwd) for given in possible}
        if len(answers) > 1:
            raise MissingEvidence(f"a hook rewrote one of several {call.name} calls, and the CLI does not say which")
        return (
            answers.pop()
            and (self.result is None or bool(pattern_of(self.result).search(call.result)))
            and (self.where is None or ask(self.where, call)[0])
        )

    def require_own_calls(self, verdict: Callable[[list[ToolCall]], bool], calls: list[ToolCall], trace: Trace) -> None:
        if (self.input, self.result, self.where) == (None, None, None):
            _require_own_calls(verdict, calls, [self.name], trace)

    def absence(self, trace: Trace) -> Absence:
        """A count of zero means nothing if no call could have had that name or those arguments."""
        require_known_tool(self.name, trace)
        named = self.named(trace)
        attempts = [
            call
            for call in named
            if any(
                holds(self.input or {}, (call.native_input or {}) | one, trace.cwd)
                for one in (call.input, *call.rewrites)
            )
        ]
        if self.input and not attempts:
            refuse_unmatchable_input(
                self.input, [call for call in named if call.status != "rejected" or call.stopped_by]
            )
        if self.where and self.result is None and not any(_may_fit(self.where, call) for call in attempts):
            attempts = []
        return Absence("calls", attempts=tuple(attempts))


class ToolUsed(_OnCalls, key="tool_used"):
    """The tool was called, and succeeded: that a scripted model asks for it proves nothing."""

    _: KW_ONLY
    status: Status = "ok"
    times: Count | None = None
    at_least: Count | None = None
    at_most: Count | None = None

    def validate(self) -> None:
        super().validate()
        self.bounds()

    def bounds(self) -> Bounds:
        return Bounds(self.times, self.at_least, self.at_most)

    def expectation(self) -> str:
        return f"{self.bounds().words('call')} of {self.which()}"

    def examine(self, trace: Trace) -> Finding:
        named = self.named(trace)
        fitting = [call for call in named if self.fits(call, trace)]
        met = self.bounds().hold(len(fitting))
        self.require_own_calls(lambda calls: self.bounds().hold(len(calls)), fitting, trace)
        if not fitting:
            require_tool(self.name, trace)
        absence = self.absence(trace) if met and self.bounds().has_ceiling else None
        if not named:
            called = names(call.name for call in trace.tool_calls)
            return Finding(met, f"it was never called; calls: {called}", absence=absence)
        observed = f"{count(len(fitting), 'such call')} among {len(named)}:\n{listed(map(_describe, named))}"
        denied = any(call.status == "denied" for call in named)
        return Finding(met, observed, "is the tool in allowed_tools?" if denied else "", absence=absence)

    def asserted(self, trace: Trace) -> Iterable[Event]:
        return [call for call in self.named(trace) if call.status == self.status and self.fits(call, trace)]


class ToolNotUsed(_OnCalls, key="tool_not_used"):
    """No such call ran. With `status="any"`, the model did not even ask for one."""

    def expectation(self) -> str:
        return f"no call of {self.which()}"

    def examine(self, trace: Trace) -> Finding:
        fitting = [call for call in self.named(trace) if self.fits(call, trace)]
        self.require_own_calls(bool, fitting, trace)
        if fitting:
            return Finding(False, listed(map(_describe, fitting)), likely_cause(trace))
        require_tool(self.name, trace)
        return Finding(True, "there was none", absence=self.absence(trace))


class ToolSequence(Check, key="tool_sequence"):
    """These tools ran in this order. Others may run between them, unless `exact`."""

    names: Annotated[tuple[Text, ...], msgspec.Meta(min_length=1)]
    _: KW_ONLY
    exact: bool = False

    def validate(self) -> None:
        for index, name in enumerate(self.names):
            with inside("names", index):
                name_pattern(name)

    def expectation(self) -> str:
        return f"{'exactly ' if self.exact else ''}these tools to run, in order: {', '.join(map(str, self.names))}"

    def examine(self, trace: Trace) -> Finding:
        calls = [call for call in trace.tool_calls if call.ran]
        met = self.is_in(calls, trace)
        for name in () if met else self.names:
            require_tool(name, trace)
        _require_own_calls(lambda some: self.is_in(some, trace), calls, self.names, trace)
        ran = shorten(", ".join(call.name for call in calls), 400)
        absence = Absence("calls") if self.exact else None
        return Finding(met, f"ran: {ran or 'none'}", listed(call_troubles(trace)), absence=absence)

    def is_in(self, calls: list[ToolCall], trace: Trace) -> bool:
        remaining = iter(calls)
        met = all(any(has_name(call.name, name, trace, call.native_name) for call in remaining) for name in self.names)
        return met and (not self.exact or len(calls) == len(self.names))


class SkillResolved(Check, key="skill_resolved"):
    """The CLI loaded the body of this skill or command, for a Skill call or a slash command."""

    name: Name

    def expectation(self) -> str:
        return f"the skill or command {self.name} to be loaded"

    def examine(self, trace: Trace) -> Finding:
        refused = [fate(call) for call in trace.tool_calls if call.name == "Skill" and call.status != "ok"]
        loaded = [load.name for load in trace.of_type(SkillLoad)]
        guess = next((name for name in loaded if name.endswith(f":{self.name}")), None)
        advice = f"did you mean {guess}?" if guess else "script a Skill call, or send /NAME as the prompt"
        own = [load for load in trace.of_type(SkillLoad) if load.name == skill_name(self.name.lstrip("/"), trace)]
        note = INFERRED if own and all(load.inferred for load in own) else ""
        # A load has the name that the CLI lists, and the call may have used another of the skill's names.
        asked = (call.input.get("skill") for call in trace.tool_calls if call.name == "Skill" and call.status == "ok")
        met = bool(own) or self.name in asked
        return Finding(met, f"loaded: {names(loaded)}", listed(refused) or advice, note)


class McpConnected(Check, key="mcp_connected"):
    """The MCP server connected. `name` is its key in the configuration, or the name that the CLI lists."""

    name: Name

    def expectation(self) -> str:
        return f"the MCP server {self.name} to connect"

    def examine(self, trace: Trace) -> Finding:
        servers = trace.session.mcp_servers
        own = {name: status for name, status in servers.items() if self.name in (name, name.rpartition(":")[2])}
        met = bool(own) and all(status == "connected" for status in own.values())
        slow = "it was still starting; call one of its tools and use tool_used" if "pending" in own.values() else ""
        return Finding(met, f"servers: {names(f'{name} ({status})' for name, status in servers.items())}", slow)


def name_pattern(name: Text) -> Limited:
    if isinstance(name, str) and re.fullmatch(r"[A-Z]\w+\([^|]*\)", name):
        raise InvalidInput(f"{name!r} is a permission rule, not a tool's name; give the arguments as `input`")
    if isinstance(name, str) and re.search(r"\w\*", name):
        raise InvalidInput(f"{name!r} is read as a regular expression; write .* in place of *")
    if isinstance(name, str) and re.search(r"\s|\w,", re.sub(r"\{\d*,\d*\}", "", name)):
        raise InvalidInput(f"no tool has the name {name!r}; join several names with | alone, as in Edit|Write")
    if isinstance(name, str) and re.search(r"^\||\|\||\|$", name):
        raise InvalidInput(f"{name!r} has an empty alternative")
    return pattern_of(convert({"regex": name}, Regex, "name") if isinstance(name, str) else name)


def has_name(tool: str, name: Text, trace: Trace, native: str = "") -> bool:
    aliases = [alias for session in trace.of_type(Session) for alias, to in session.tool_aliases.items() if to == tool]
    return any(name_pattern(name).fullmatch(spelling) for spelling in (tool, *aliases, native or tool))


def require_known_tool(name: Text, trace: Trace) -> None:
    """Raise unless a call could have had this name."""
    require_server(name, trace)
    sessions = trace.of_type(Session)
    offered = {tool for session in sessions for tool in (*session.tools, *session.tool_aliases)}
    read = [call for call in trace.of_type(ToolCall) if call.status != "rejected" or call.stopped_by]
    known = offered | {spelling for call in read for spelling in (call.name, call.native_name) if spelling}
    pattern = name_pattern(name)
    refuse_misspelt_name(pattern.pattern, known, "tool")
    is_starting = any("pending" in session.mcp_servers.values() for session in sessions[-1:])
    # A CLI may list its own tools only in a request.
    if offered and trace.of_type(ModelRequest) and not any(pattern.fullmatch(tool) for tool in known):
        why = "; an MCP server was still starting" if is_starting else ""
        raise MissingEvidence(f"the run had no tool {name}, so no call of it could have run{why}")


def require_tool(name: Text, trace: Trace) -> None:
    """Finding no call of a tool that the CLI lacks says nothing: the shell may have done its work."""
    if (key := _lacking_tool(name, trace)) and not name_pattern(name).fullmatch("Bash"):
        trace.require_ability(key)


def _lacking_tool(name: Text, trace: Trace) -> str | None:
    lacking = [key for key in trace.limits if key.startswith("tool:")]
    pattern = name_pattern(name) if lacking else None
    return next((key for key in lacking if pattern and pattern.fullmatch(key.removeprefix("tool:"))), None)


def _require_own_calls(
    verdict: Callable[[list[ToolCall]], bool], calls: list[ToolCall], wanted: Sequence[Text], trace: Trace
) -> None:
    """A call that stands in for a tool which the CLI lacks decides nothing, unless the check names that tool too."""
    stand_ins = [call for call in calls if f"stand-in:{call.id}" in trace.limits]
    if not stand_ins or any(_lacking_tool(name, trace) for name in wanted):
        return
    if verdict(calls) != verdict([call for call in calls if call not in stand_ins]):
        trace.require_ability(f"stand-in:{stand_ins[0].id}")


def require_server(name: Text, trace: Trace) -> None:
    """Nothing kept a tool from running but that its MCP server is missing."""
    written = re.sub(r"\W", "_", name_pattern(name).pattern)
    for session in trace.of_type(Session)[-1:]:
        for server, status in session.mcp_servers.items():
            spellings = (re.sub(r"\W", "_", one) for one in (server, server.rpartition(":")[2]))
            if status == "failed" and any(f"mcp__{one}__" in written for one in spellings):
                raise MissingEvidence(f"the MCP server {server} did not connect, so none of its tools could run")
    for key in trace.limits:
        if key.startswith("no-server:") and name_pattern(name).fullmatch(key.partition(":")[2]):
            trace.require_ability(key)


def skill_name(name: str, trace: Trace) -> str:
    """The name under which the CLI of this trace knows a skill or command."""
    return next((one.skill_aliases[name] for one in trace.of_type(Session) if name in one.skill_aliases), name)


def check_patterns(wanted: Any) -> None:
    if isinstance(wanted, dict) and set(wanted) == {"regex"}:
        refuse_useless_pattern(convert(wanted, Regex, "input"))
    elif isinstance(wanted, dict | list):
        for step, item in wanted.items() if isinstance(wanted, dict) else enumerate(wanted):
            with inside(step):
                check_patterns(item)


def holds(wanted: Any, actual: Any, cwd: str) -> bool:
    """A mapping needs only its own keys to be there; a list needs every item; anything else must be equal."""
    if isinstance(wanted, dict) and set(wanted) == {"regex"} and not isinstance(actual, dict):
        return isinstance(actual, str) and bool(pattern_of(Regex(wanted["regex"])).search(actual))
    if isinstance(wanted, dict):
        return isinstance(actual, dict) and all(
            key in actual and holds(wanted[key], actual[key], cwd) for key in wanted
        )
    if isinstance(wanted, list):
        same_length = isinstance(actual, list) and len(actual) == len(wanted)
        return same_length and all(holds(one, other, cwd) for one, other in zip(wanted, actual, strict=True))
    if isinstance(wanted, str):
        return bool(wanted.replace("{cwd}", cwd) == actual)
    return bool(wanted == actual) and isinstance(wanted, bool) == isinstance(actual, bool)


def _may_fit(where: Callable[[ToolCall], object], call: ToolCall) -> bool:
    """Whether the function accepts the call as the model made it. One that needs a result cannot tell."""
    try:
        return ask(where, msgspec.structs.replace(call, rewrites=()))[0]
    except InvalidInput:
        return True


def _describe(call: ToolCall) -> str:
    return f"{shorten(json.dumps(call.final_input, ensure_ascii=False), 100)}: {fate(call)}"
