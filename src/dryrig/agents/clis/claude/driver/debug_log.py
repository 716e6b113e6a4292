"""Claude Code's debug log. Only it names the hook behind each firing, and shows the events that the stream omits."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Collection
from datetime import datetime

from msgspec import Struct

_LINE = re.compile(r"^(\d{4}-\S+Z) \[\w+\] (.*)$", re.MULTILINE)
# What follows the event in a hook's name. The log's own redaction can swallow the closing bracket.
_SUBJECT_AND_COMMAND = r"(?::(?P<subject>.*?))? \[(?P<command>.*?)\]? (?:\(plugin [^()]*\) )?"
_STREAMED_ENDING = r"(?P<ending>finished with status (?P<status>\S+)|timed out after \S+|[a-z ]+) \((?P<ms>\d+)ms\)"
_UNSTREAMED_ENDING = r"(?P<ending>completed with status (?P<status>\S+)|cancelled|failed to run.*)"
_INVALID_OUTPUT = (
    r"failed to run: Hook JSON output validation failed.*?The hook's output was: (?P<output>.*?)\n\nExpected"
)
_LOOKUP = re.compile(r"Getting matching hook commands for (\w+) with query: ?(.*)")
_MATCHED = re.compile(r"Matched ([1-9]\d*) unique hooks")
_REMOTE = re.compile(
    r"Hooks: (?:HTTP hook POST to (?P<http>\S+)"
    r"|mcp_tool (?:calling |hook skipped . MCP server ')(?P<mcp_tool>[^\s']+)(?: with .*|' not connected))"
)
_FAILED_CLOSED = re.compile(r'Hooks: (\w+) (\w+) hook [a-z ]+; blocking \(onFailure: "block"\)')
_HALTED = re.compile(r"Hook (\w+) \(.*\) requested preventContinuation", re.DOTALL)
_BACKGROUNDED = re.compile(r"Hooks: Registering async hook \S+ \((\w+)")
_FIRST_LINE = "Hooks: Parsed initial response: "
_VALID_JSON = "Successfully parsed and validated hook JSON"
_COMPACTION_BLOCKED = "Compaction blocked by PreCompact hook: "
_INVALID_SETTING = re.compile(r"Invalid setting skipped[^:]*: (.*)", re.DOTALL)
_MCP_ERROR = re.compile(
    r'MCP server "([^"\n]*)" (?:Server stderr: |(?=Connection failed|Failed to |Skipping tool ))(.*)', re.DOTALL
)
_MAX_MCP_ERROR = 8000
# Timestamps this many seconds apart may be of the same moment.
_CLOCK_TOLERANCE = 0.002
# The start of the command of dryrig's own hook, which records what the others read.
RECORDER_PREFIX = ": dryrig-recorder;"


class LoggedHook(Struct):
    """One hook that the CLI started. `at` is when it was logged, by `time.time`."""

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
    # That JSON, where the log shows it.
    answer: str | None = None
    # Whether the CLI treated its failure as a block, as `onFailure` asks.
    failed_closed: bool = False
    # The same for the hooks that one event started.
    batch: int = 0


def parse_time(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


class DebugLog:
    """What the log's `text` says. `events` are the names of the CLI's hook events."""

    def __init__(self, text: str, events: Collection[str]) -> None:
        self.hooks: list[LoggedHook] = []
        self.compaction_blocks: list[tuple[float, str]] = []
        # The events on which a hook asked to end the turn, as a prompt hook's block does by default.
        self.halted_on: set[str] = set()
        self.invalid_settings: list[str] = []
        self.mcp_errors: dict[str, str] = {}

        self._events = events
        name = f"(?P<event>{'|'.join(events)}){_SUBJECT_AND_COMMAND}"
        self._streamed = re.compile(f"Hooks: {name}{_STREAMED_ENDING}", re.DOTALL)
        self._unstreamed = re.compile(name + _UNSTREAMED_ENDING, re.DOTALL)
        self._invalid_output = re.compile(name + _INVALID_OUTPUT, re.DOTALL)
        # The event and subject of the last lookup, and of the last one that matched a hook.
        self._looked_up = self._matched = ("", "")
        self._batches: Counter[str] = Counter()
        # For each event: the time and subject of its lookups since it last had no hook running, and how many now run.
        self._open_lookups: dict[str, list[tuple[float, str]]] = {}
        self._running: Counter[str] = Counter()
        self._first_line: str | None = None
        self._backgrounded_event: str | None = None
        self._just_ended: LoggedHook | None = None
        # Each message with its timestamp.
        self.lines = [(timestamp, _unquote(message)) for timestamp, message in _LINE.findall(text)]
        for timestamp, message in self.lines:
            self._read_line(timestamp, message)

    def _read_line(self, timestamp: str, message: str) -> None:
        previous, self._just_ended = self._just_ended, None
        if (match := self._invalid_output.match(message)) and (hook := self._last(match["event"], match["command"])):
            # The hook was logged when it ended, and is logged again for what it printed.
            hook.answer, hook.answered_in_json = match["output"], True
        elif match := self._streamed.fullmatch(message) or self._unstreamed.fullmatch(message):
            self._read_ending(parse_time(timestamp), match)
        elif match := _BACKGROUNDED.match(message):
            self._backgrounded_event = match[1]
        elif message.startswith(_FIRST_LINE):
            self._first_line = message.removeprefix(_FIRST_LINE)
        elif previous and message.startswith(_VALID_JSON):
            previous.answered_in_json = True
        elif match := _LOOKUP.fullmatch(message):
            self._looked_up = match[1], "" if match[2] == "undefined" else match[2]
        elif match := _MATCHED.match(message):
            self._start_batch(parse_time(timestamp), int(match[1]))
        elif (match := _REMOTE.fullmatch(message)) and (kind := match.lastgroup) and self._matched[0] in self._events:
            self.hooks.append(LoggedHook(parse_time(timestamp), *self._matched, match[kind], kind=kind))
        elif match := _FAILED_CLOSED.fullmatch(message):
            # The line names no hook, but follows the ending of the one that it is about.
            for hook in reversed(self.hooks):
                if (hook.event, hook.kind) == match.groups() and not hook.failed_closed:
                    hook.failed_closed = True
                    break
        elif match := _HALTED.fullmatch(message):
            self.halted_on.add(match[1])
        elif message.startswith(_COMPACTION_BLOCKED):
            self.compaction_blocks.append((parse_time(timestamp), message.removeprefix(_COMPACTION_BLOCKED)))
        elif (match := _INVALID_SETTING.fullmatch(message)) and match[1] not in self.invalid_settings:
            self.invalid_settings.append(match[1])
        elif (match := _MCP_ERROR.fullmatch(message)) and match[2] not in self.mcp_errors.get(match[1], ""):
            # The first line is kept however long the rest is.
            first, _, rest = f"{self.mcp_errors.get(match[1], '')}\n{match[2]}".strip().partition("\n")
            self.mcp_errors[match[1]] = f"{first[-_MAX_MCP_ERROR:]}\n{rest[-_MAX_MCP_ERROR:]}".strip()

    def _start_batch(self, at: float, size: int) -> None:
        event, subject = self._matched = self._looked_up
        if self._running[event] <= 0:
            self._open_lookups[event] = []
            self._running[event] = 0
        self._open_lookups[event].append((at, subject))
        self._running[event] += size
        self._batches[event] += 1

    def _read_ending(self, at: float, match: re.Match[str]) -> None:
        event, ending, status, ms = match["event"], match["ending"], match["status"], match.groupdict().get("ms")
        hook = LoggedHook(
            at=at,
            event=event,
            subject=match["subject"] or self._subject_at(event, at - float(ms or 0) / 1000),
            command=match["command"],
            exit_code=int(status) if status and status.isdigit() else None,
            timed_out=ending.startswith(("timed out", "cancelled")),
            in_background="background" in ending,
            duration_ms=float(ms) if ms else None,
            answer=self._first_line,
            batch=self._batches[event],
        )
        if hook.command.startswith(RECORDER_PREFIX):
            self._running[event] -= 1
            # One that failed is kept, since only this entry can say whose its response in the stream is.
            if hook.exit_code != 0:
                self.hooks.append(hook)
            return
        # On an event that the stream omits, a hook that goes to the background is logged as a success.
        if match.re is self._unstreamed and event == self._backgrounded_event and hook.exit_code == 0:
            hook.in_background, hook.exit_code = True, None
            self._backgrounded_event = None
        self._first_line = None
        self._running[event] -= 1
        self._just_ended = hook
        self.hooks.append(hook)

    def _subject_at(self, event: str, started_at: float) -> str:
        """Return the subject of a hook whose name omits it, if all the lookups that may have started it agree."""
        lookups = self._open_lookups.get(event, [])
        subjects = {subject for at, subject in lookups if at <= started_at + _CLOCK_TOLERANCE}
        return subjects.pop() if len(subjects) == 1 else ""

    def _last(self, event: str, command: str) -> LoggedHook | None:
        return next((hook for hook in reversed(self.hooks) if (hook.event, hook.command) == (event, command)), None)


def _unquote(message: str) -> str:
    """Decode a message of several lines, which is logged as a JSON string that redaction may have left invalid."""
    if not message.startswith('"'):
        return message
    try:
        return str(json.loads(message))
    except ValueError:
        return message.strip('"').replace("\\n", "\n").replace('\\"', '"')
