"""Claude Code's debug log. It alone names the hook behind each firing, and shows the events that the stream omits."""

from __future__ import annotations

import json
import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime

from dryrig.agents.clis.claude.hooks.events import EVENTS

_LINE = re.compile(r"^(\d{4}-\S+Z) \[\w+\] (.*)$", re.MULTILINE)
# The log's own redaction can swallow the closing bracket.
_NAMED = rf"(?P<event>{'|'.join(EVENTS)})(?::(?P<subject>.*?))? \[(?P<command>.*?)\]? (?:\(plugin [^()]*\) )?"
_STREAMED = re.compile(
    rf"Hooks: {_NAMED}(?P<how>finished with status (?P<status>\S+)|timed out after \S+|[a-z ]+) \((?P<ms>\d+)ms\)",
    re.DOTALL,
)
_ASIDE = re.compile(rf"{_NAMED}(?P<how>completed with status (?P<status>\S+)|cancelled|failed to run.*)", re.DOTALL)
_REJECTED = re.compile(
    rf"{_NAMED}failed to run: Hook JSON output validation failed.*?The hook's output was: (?P<output>.*?)\n\nExpected",
    re.DOTALL,
)
_MATCHING = re.compile(r"Getting matching hook commands for (\w+) with query: ?(.*)")
_REMOTE = re.compile(
    r"Hooks: (?:HTTP hook POST to (?P<http>\S+)"
    r"|mcp_tool (?:calling |hook skipped . MCP server ')(?P<mcp_tool>[^\s']+)(?: with .*|' not connected))"
)
_FAILED_CLOSED = re.compile(r'Hooks: (\w+) (\w+) hook [a-z ]+; blocking \(onFailure: "block"\)')
_HALTS = re.compile(r"Hook (\w+) \(.*\) requested preventContinuation", re.DOTALL)
_SAME_MOMENT = 0.002
_BACKGROUNDED = re.compile(r"Hooks: Registering async hook \S+ \((\w+)")
_FIRST_LINE = "Hooks: Parsed initial response: "
_COMPACTION_BLOCKED = "Compaction blocked by PreCompact hook: "
_INVALID_SETTING = re.compile(r"Invalid setting skipped[^:]*: (.*)", re.DOTALL)
_MCP_ERROR = re.compile(r'MCP server "([^"\n]*)" (?:Server stderr: |(?=Connection failed|Failed to ))(.*)', re.DOTALL)
_MAX_MCP_ERROR = 8000


@dataclass
class Logged:
    """One hook that the CLI started. `reply` is its JSON, where the log shows that."""

    at: float
    event: str
    subject: str
    command: str
    kind: str = "command"
    exit_code: int | None = None
    timed_out: bool = False
    in_background: bool = False
    duration_ms: float | None = None
    answered_in_json: bool = False
    reply: str | None = None
    # The CLI took its failure for a block, as its `onFailure` asks.
    failed_closed: bool = False
    # The same for the hooks that one event started.
    batch: int = 0


@dataclass
class DebugLog:
    hooks: list[Logged] = field(default_factory=list)
    compaction_refusals: list[tuple[float, str]] = field(default_factory=list)
    # The events on which a hook asked to end the turn, as a prompt hook's refusal does without `continueOnBlock`.
    halted_on: set[str] = field(default_factory=set)
    invalid_settings: list[str] = field(default_factory=list)
    mcp_errors: dict[str, str] = field(default_factory=dict)


def parse_time(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def read_debug_log(text: str) -> DebugLog:
    log = DebugLog()
    asked = matched = ("", "")
    lookups: Counter[str] = Counter()
    # For each event: the look-ups since it last had no hook running, and how many of their hooks have not ended.
    running: dict[str, list[tuple[float, str]]] = {}
    unended: Counter[str] = Counter()
    first_line: str | None = None
    backgrounded: str | None = None
    just_ended: Logged | None = None
    for stamp, message in _LINE.findall(text):
        if message.startswith('"'):
            message = _unquoted(message)
        previous, just_ended = just_ended, None
        if (found := _REJECTED.match(message)) and (ended := _last_run(log, found)):
            # The hook was logged when it ended, and is now logged again for what it printed.
            ended.reply, ended.answered_in_json = found["output"], True
        elif found := _STREAMED.fullmatch(message) or _ASIDE.fullmatch(message):
            just_ended = _logged(stamp, found)
            just_ended.reply, first_line = first_line, None
            just_ended.batch = lookups[just_ended.event]
            just_ended.subject = just_ended.subject or _subject_at_start(just_ended, running.get(just_ended.event, []))
            unended[just_ended.event] -= 1
            # Beside the conversation, a hook that goes to the background is logged as if it had succeeded.
            if found.re is _ASIDE and just_ended.event == backgrounded and just_ended.exit_code == 0:
                just_ended.in_background, just_ended.exit_code, backgrounded = True, None, None
            log.hooks.append(just_ended)
        elif found := _BACKGROUNDED.match(message):
            backgrounded = found[1]
        elif message.startswith(_FIRST_LINE):
            first_line = message.removeprefix(_FIRST_LINE)
        elif previous and message.startswith("Successfully parsed and validated hook JSON"):
            previous.answered_in_json = True
        elif found := _MATCHING.fullmatch(message):
            asked = found[1], "" if found[2] == "undefined" else found[2]
        elif found := re.match(r"Matched ([1-9]\d*) unique hooks", message):
            event, subject = matched = asked
            if unended[event] <= 0:
                running[event], unended[event] = [], 0
            running[event].append((parse_time(stamp), subject))
            unended[event] += int(found[1])
            lookups[event] += 1
        elif (found := _REMOTE.fullmatch(message)) and found.lastgroup and matched[0] in EVENTS:
            log.hooks.append(Logged(parse_time(stamp), *matched, found[found.lastgroup], kind=found.lastgroup))
        elif found := _FAILED_CLOSED.fullmatch(message):
            _mark_failed_closed(log.hooks, event=found[1], kind=found[2])
        elif found := _HALTS.fullmatch(message):
            log.halted_on.add(found[1])
        elif message.startswith(_COMPACTION_BLOCKED):
            log.compaction_refusals.append((parse_time(stamp), message.removeprefix(_COMPACTION_BLOCKED)))
        elif (found := _INVALID_SETTING.fullmatch(message)) and found[1] not in log.invalid_settings:
            log.invalid_settings.append(found[1])
        elif (found := _MCP_ERROR.fullmatch(message)) and found[2] not in (said := log.mcp_errors.get(found[1], "")):
            log.mcp_errors[found[1]] = f"{said}\n{found[2]}".strip()[-_MAX_MCP_ERROR:]
    return log


def _last_run(log: DebugLog, found: re.Match[str]) -> Logged | None:
    runs = (hook for hook in reversed(log.hooks) if (hook.event, hook.command) == (found["event"], found["command"]))
    return next(runs, None)


def _logged(stamp: str, found: re.Match[str]) -> Logged:
    how, status, ms = found["how"], found["status"], found.groupdict().get("ms")
    return Logged(
        at=parse_time(stamp),
        event=found["event"],
        subject=found["subject"] or "",
        command=found["command"],
        exit_code=int(status) if status and status.isdigit() else None,
        timed_out=how.startswith(("timed out", "cancelled")),
        in_background="background" in how,
        duration_ms=float(ms) if ms else None,
    )


def _mark_failed_closed(hooks: list[Logged], *, event: str, kind: str) -> None:
    """The line names no hook, but follows the ending of the one that it is about."""
    for hook in reversed(hooks):
        if (hook.event, hook.kind) == (event, kind) and not hook.failed_closed:
            hook.failed_closed = True
            return


def _subject_at_start(hook: Logged, lookups: list[tuple[float, str]]) -> str:
    """Some events leave the subject out of a hook's name. The look-ups that may have started it must agree."""
    started = hook.at - (hook.duration_ms or 0) / 1000
    subjects = {subject for at, subject in lookups if at <= started + _SAME_MOMENT}
    return subjects.pop() if len(subjects) == 1 else ""


def _unquoted(message: str) -> str:
    """A message of several lines is logged as one JSON string, which redaction may have left invalid."""
    try:
        return str(json.loads(message))
    except ValueError:
        return message.strip('"').replace("\\n", "\n").replace('\\"', '"')
