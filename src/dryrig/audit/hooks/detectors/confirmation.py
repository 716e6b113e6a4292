"""Confirming findings in the real CLI. It gets a harmless call and the hook's recorded output, and nothing else."""

from __future__ import annotations

import re
from concurrent.futures import Executor
from typing import Any

from dryrig.agents.api import run_agent
from dryrig.agents.hooks.events import EventKind
from dryrig.agents.hooks.tools import ToolKind
from dryrig.audit.hooks.record import HookRecord
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.errors import DryrigError
from dryrig.core.text import count
from dryrig.core.trace import Trace
from dryrig.rules import hooks, rule_of
from dryrig.sandbox.policy import SandboxMode

MAX_CONFIRMATIONS = 3
_CONFIRMABLE = (hooks.HOOK_BLOCK_IGNORED, hooks.HOOK_CONTEXT_LOST, hooks.HOOK_REASON_LOST, hooks.HOOK_STOP_LOOP)
# A hook that blocks this many stops in a row keeps no count of its own.
_LOOP_LENGTH = 8
_MIN_PHRASE = 12
# The events that occur in a session with one prompt and one tool call.
_REPLAYABLE = (EventKind.SESSION_START, EventKind.PROMPT, EventKind.BEFORE_TOOL, EventKind.AFTER_TOOL, EventKind.STOP)

# Whether the finding holds, and what the CLI did. None if the CLI cannot show it.
_Result = tuple[bool, str] | None


def confirm_stop_loop(record: HookRecord) -> None:
    """Confirm a hook's stop loop in place. It is an error only once confirmed."""
    for number, finding in enumerate(_confirmable(record, {"stop"})):
        result = _ask_cli(record, finding) if number < MAX_CONFIRMATIONS else None
        record.findings[record.findings.index(finding)] = _with_result(finding, result)


def confirm_outputs(records: list[HookRecord], pool: Executor) -> None:
    """Confirm in place the first few findings about output that has no effect."""
    pending = [(record, finding) for record in records for finding in _confirmable(record, {"block", "tell"})]
    futures = [(*item, pool.submit(_ask_cli, *item)) for item in pending[:MAX_CONFIRMATIONS]]
    for record, finding, future in futures:
        record.findings[record.findings.index(finding)] = _with_result(finding, future.result())


def _confirmable(record: HookRecord, goals: set[str]) -> list[Diagnostic]:
    serious = (finding for finding in record.findings if finding.severity != "note")
    return [finding for finding in serious if rule_of(finding) in _CONFIRMABLE and finding.data["goal"] in goals]


def _with_result(finding: Diagnostic, result: _Result) -> Diagnostic:
    """A finding that the CLI refutes becomes a note."""
    if result:
        holds, remark = result
        severity = finding.severity if holds else "note"
        data = {**finding.data, "confirmation": remark}
        return finding.replace(severity=severity, evidence=f"{finding.evidence}; {remark}", data=data)
    if finding.data["goal"] == "stop" and finding.severity == "error":
        # The hook may keep a count in a file between stops.
        return finding.replace(severity="warning", evidence=f"{finding.evidence}; not confirmed in the real CLI")
    return finding


def _ask_cli(record: HookRecord, finding: Diagnostic) -> _Result:
    try:
        return _run_stop_loop(record, finding) if finding.data["goal"] == "stop" else _replay_output(record, finding)
    except DryrigError:
        return None


def distinctive_phrase(text: str) -> str:
    """Return the longest phrase of `text` that is written the same inside JSON and outside it."""
    without_keys = re.sub(r'"\w+"\s*:', "", text[:2_000])
    return max(re.findall(r"(?<![\\\w])[^\W_][\w .,:-]{3,60}\w", without_keys), key=len, default="")


def _run_stop_loop(record: HookRecord, finding: Diagnostic) -> _Result:
    hook, events = record.hook, record.events
    if hook.owner or not record.run_of(finding).is_ordinary:
        return None
    arguments: dict[str, Any] = {"plugin_dir" if hook.plugin_root else "plugin": record.runner.plugin.root}
    if events.spec.kind is EventKind.STOP:
        arguments["script"] = [{"text": "done"}]
    else:
        call = events.scripted_call(ToolKind.SUBAGENT, run_in_background=False)
        if not call or not events.fires_on({"agent_type": call["input"]["subagent_type"]}):
            return None
        arguments |= {"script": [call], "allowed_tools": [call["tool"]]}
    firings = (firing for firing in _run_session(record, arguments).hooks if firing.kind != "mod")
    blocks = sum(firing.event == hook.event and firing.blocked for firing in firings)
    return blocks >= _LOOP_LENGTH, f"in the real CLI it blocked {count(blocks, 'stop')} in a row"


def _replay_output(record: HookRecord, finding: Diagnostic) -> _Result:
    """Run a session in which a stub hook prints the recorded output."""
    hook, events, run = record.hook, record.events, record.run_of(finding)
    phrase = distinctive_phrase(finding.data.get("text", ""))
    lacks_phrase = finding.data["goal"] == "tell" and len(phrase) < _MIN_PHRASE
    if events.spec.kind not in _REPLAYABLE or run.exit_code is None or hook.is_async or lacks_phrase:
        return None
    # The call is a read where possible, so that no rewrite in the recorded output can make the CLI run a command.
    arguments: dict[str, Any] = {}
    call = events.scripted_call(ToolKind.READ, file_path="{cwd}/notes.txt")
    if call is None:
        call = events.scripted_call(ToolKind.SHELL, command="true")
        if call is None or re.search(r"updatedInput|\\u00[4-7]", run.stdout):
            return None
        arguments["allowed_tools"] = [call["tool"]]
    stub = {key: hook.entry[key] for key in events.dialect.output.entry_keys if key in hook.entry}
    stub |= {"type": "command", "command": f"cat recorded/out; cat recorded/err >&2; exit {run.exit_code}"}
    arguments["files"] = {"recorded/out": run.raw_stdout, "recorded/err": run.raw_stderr, "notes.txt": "A note.\n"}
    arguments |= {"script": [call], "settings": {"hooks": {hook.event: [{"hooks": [stub]}]}}}
    trace = _run_session(record, arguments)
    if not any(firing.event == hook.event for firing in trace.hooks):
        return None
    if finding.data["goal"] == "block":
        went_on = len(trace.model_requests) == 2 if events.is_stop else any(call.ran for call in trace.tool_calls)
        return went_on, f"given this output, the real CLI {'went on' if went_on else 'did block'}"
    delivered = any(phrase in request.text for request in trace.model_requests)
    return not delivered, f"given this output, the real CLI sent the text in {'a' if delivered else 'no'} request"


def _run_session(record: HookRecord, arguments: dict[str, Any]) -> Trace:
    sandbox: SandboxMode = "strict" if record.runner.sandboxed else False
    return run_agent("hello", cli=record.runner.plugin.cli, sandbox=sandbox, timeout=40, strict=False, **arguments)
