"""Putting a verdict to the real CLI. It gets a harmless call and the hook's recorded output, never a mined input."""

from __future__ import annotations

import dataclasses
import re

from dryrig.agents.api import run_agent
from dryrig.audit.hooks.driving import Record
from dryrig.audit.hooks.verdict import Verdict
from dryrig.core.errors import DryrigError
from dryrig.core.text import count
from dryrig.core.trace import Trace
from dryrig.sandbox.policy import SandboxMode

_TIMEOUT = 40.0
# A hook that refuses this many stops in a row keeps no count of its own.
_LOOP = 8


def is_confirmable(verdict: Verdict) -> bool:
    codes = ("hook-block-ignored", "hook-context-lost", "hook-reason-lost", "hook-stop-loop")
    return verdict.severity != "note" and verdict.code in codes and verdict.aim != "run"


def confirm(record: Record, verdict: Verdict, *, cli: str, sandbox: SandboxMode) -> Verdict:
    """The verdict with what the CLI did. One that the CLI contradicts becomes a note."""
    try:
        seen = _loop(record, verdict, cli, sandbox) if verdict.aim == "stop" else _replay(record, verdict, cli, sandbox)
    except DryrigError:
        seen = None
    if seen is None:
        return unconfirmed(verdict)
    holds, remark = seen
    return dataclasses.replace(verdict, severity=verdict.severity if holds else "note", remark=remark)


def unconfirmed(verdict: Verdict) -> Verdict:
    """A lone run cannot show a loop: the hook may keep a count in a file that did not outlast it."""
    if verdict.aim == "stop" and verdict.severity == "error":
        return dataclasses.replace(verdict, severity="warning", remark="not confirmed in the real CLI")
    return verdict


def telltale(text: str) -> str:
    """A phrase of `text` that reads the same inside JSON and out."""
    return max(
        re.findall(r"(?<![\\\w])[^\W_][\w .,:-]{3,60}\w", re.sub(r'"\w+"\s*:', "", text[:2_000])), key=len, default=""
    )


def _loop(record: Record, verdict: Verdict, cli: str, sandbox: SandboxMode) -> tuple[bool, str] | None:
    hook, plugin = record.bench.hook, record.bench.plugin
    arguments = record.probing.reaching(hook)
    if arguments is None or hook.owner or verdict.trial.origin != "ordinary":
        return None
    source = {"plugin_dir" if hook.plugin_root else "plugin": plugin.root}
    trace = run_agent(**arguments, **source, cli=cli, sandbox=sandbox, timeout=_TIMEOUT, strict=False)  # type: ignore[arg-type]
    refusals = sum(firing.event == hook.event and firing.blocked for firing in trace.hooks)
    return refusals >= _LOOP, f"in the real CLI it refused {count(refusals, 'stop')} in a row"


def _replay(record: Record, verdict: Verdict, cli: str, sandbox: SandboxMode) -> tuple[bool, str] | None:
    hook = record.bench.hook
    arguments = record.probing.replay(verdict.trial.firing, is_async=hook.is_async, entry=hook.entry)
    phrase = telltale(verdict.text)
    if arguments is None or (verdict.aim == "tell" and len(phrase) < 12):
        return None
    trace = run_agent(**arguments, cli=cli, sandbox=sandbox, timeout=_TIMEOUT, strict=False)
    if not any(firing.event == verdict.trial.firing.event for firing in trace.hooks):
        return None
    if verdict.aim == "block":
        went_on = _went_on(trace, holds_stop=record.role.holds_stop)
        return went_on, f"given this output, the real CLI {'went on' if went_on else 'did block'}"
    landed = any(phrase in request.text for request in trace.model_requests)
    return not landed, f"given this output, the real CLI sent the text in {'a' if landed else 'no'} request"


def _went_on(trace: Trace, *, holds_stop: bool) -> bool:
    return len(trace.model_requests) == 2 if holds_stop else any(call.ran for call in trace.tool_calls)
