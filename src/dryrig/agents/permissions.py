"""`run_permissions`: the real CLI decides whether each of some calls may run, and none of them runs."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from dryrig.agents.api import run_agent_spec
from dryrig.agents.errors import with_secrets
from dryrig.agents.hooks.deciders import GUARD_EVENTS
from dryrig.agents.hooks.portable import TOOLS, PermissionMode
from dryrig.agents.registry import DEFAULT_CLI
from dryrig.agents.spec import AgentSpec, Source, agent_spec
from dryrig.agents.world.world import WORLD_ARGUMENTS
from dryrig.core.errors import InvalidInput
from dryrig.core.events import AnyEvent, FileState, HookFiring, Permission, ToolCall
from dryrig.core.text import shorten
from dryrig.core.trace import Trace
from dryrig.files.validation import as_json, convert, inside, reject_unknown_keys
from dryrig.llm.script import Call, ModelTurn
from dryrig.sandbox.policy import SandboxMode

MAX_CALLS = 900
# The arguments that a dry run shares with `run_agent`. Its `project` is that function's `plugin`.
SETUP_ARGUMENTS = (
    *("project", "plugin_dir", "settings", "mcp_servers", "allowed_tools", "permission_mode", "verdict"),
    *("cli", "env", "timeout", "sandbox", "egress", *WORLD_ARGUMENTS),
)
SETUP_ADVICE = {"plugin": "name the project or plugin as `project`, and a plugin beside it as `plugin_dir`"}

_RULE = re.compile(r"[A-Z]\w+\(.*\)|mcp__\w[\w-]*")
_PROMPT = "Carry on with the task."
# What each call adds to the default time limit, since its hooks must run.
_SECONDS_PER_CALL = 2.0
# The fields of a trace that list what went wrong in its run.
_MERGED = ("notes", "not_loaded", "unplayed", "truncated", "unanswered_calls")
_NO_EFFECTS = "the calls of a permissions table are not carried out, so nothing follows from them; use an agent run"
_ISOLATED = "a hook's decisions depend on the calls before, so each call was decided in a session of its own"


def run_permissions(
    calls: Sequence[str | Mapping[str, Any]],
    *,
    project: Source | None = None,
    plugin_dir: Source | Sequence[Source] | None = None,
    settings: Mapping[str, Any] | None = None,
    files: Mapping[str | os.PathLike[str], Any] | Mapping[str, Any] | None = None,
    permission_mode: str | None = None,
    cli: str = DEFAULT_CLI,
    sandbox: SandboxMode = "auto",
    **options: Any,
) -> Trace:
    """Have the real CLI decide whether each call is allowed, asked about or denied. No call is carried out.

    Args:
        calls: Shell commands, or calls such as `{"tool": "Read", "input": {"file_path": ".env"}}`.
        project: The project or plugin whose rules and hooks decide. Its files become the workspace.
        plugin_dir: A plugin, or a list of them, to install beside it.
        settings: The CLI's settings, which override the project's.
        files: Paths and contents to write over the workspace.
        permission_mode: The CLI's permission mode. By default, the settings choose it.
        cli: "claude" or "codex".
        sandbox: As for `run_agent`. It applies to the CLI and the hooks; the calls do not run either way.
        **options: `mcp_servers`, `allowed_tools`, `verdict`, `env`, `timeout`, `egress`, and the arguments that build
            a test's world, such as `git` and `home`, all as for `run_agent`.

    Returns:
        A trace whose `tool_calls` are the calls, in order, each with its `permission`.

    Raises:
        InvalidInput: If an argument is invalid, or the CLI cannot use it.
        SetupError: If the CLI or the sandbox is not available.
        RunError: If the calls cannot be decided, for example because a settings file is dropped.
    """
    __tracebackhide__ = True
    reject_unknown_keys(options, SETUP_ARGUMENTS, "argument", SETUP_ADVICE)
    options |= {"project": project, "plugin_dir": plugin_dir, "settings": settings, "files": files}
    options |= {"permission_mode": permission_mode, "cli": cli, "sandbox": sandbox}
    with inside("calls"):
        if isinstance(calls, str) or not isinstance(calls, Sequence) or not 0 < len(calls) <= MAX_CALLS:
            raise InvalidInput(f"calls must be a list of 1 to {MAX_CALLS:,} shell commands or calls")
        parsed = [parse_call(call) for call in calls]
    return decide_calls(dry_run_spec(options, len(parsed)), parsed)


def parse_call(written: object) -> Call:
    """Return the call for a shell command, or for a mapping of `tool` and `input`."""
    if isinstance(written, str):
        if not written.strip():
            raise InvalidInput("a shell command cannot be empty")
        if _RULE.fullmatch(written):
            raise InvalidInput(f"{written} is a rule; list a call that it should decide, such as a shell command")
        if (word := written.split()[0]) in TOOLS:
            raise InvalidInput(f"{word} is a tool, and a string is a shell command; write {{tool: {word}, input: ...}}")
        return Call("Bash", {"command": written})
    if not isinstance(written, Mapping):
        shown = shorten(json.dumps(written, default=str), 60)
        raise InvalidInput(f"a call is a shell command or {{tool, input}}, not {shown}; put a command in quotes")
    return _completed(convert(as_json(written, "a call"), Call))


def _completed(call: Call) -> Call:
    """Return the call with a sample value for each argument that its tool requires, and that no rule looks at."""
    name = "Agent" if call.tool == "Task" else call.tool
    if not (tool := TOOLS.get(name)):
        return call
    key = "subagent_type" if name == "Agent" else tool.target_key
    if not isinstance(target := call.input.get(key), str) or not target.strip():
        raise InvalidInput(f"a call of {call.tool} needs text as `{key}` in its `input`, since that is what is decided")
    return Call(name, {**tool.sample_input, **call.input})


def call_id(call: Call) -> str:
    """Return the id that a call has in the trace of a dry run. It is the same in every run."""
    text = json.dumps([call.tool, call.input], sort_keys=True)
    return f"call_{hashlib.sha256(text.encode()).hexdigest()[:16]}"


def scripted_calls(spec: AgentSpec) -> list[Call]:
    """Return the calls that a dry run's driver is to have decided. It must give each its `call_id`."""
    return [call for step in spec.script if isinstance(step, ModelTurn) for call in step.calls]


def dry_run_spec(arguments: Mapping[str, Any], size: int, case_folder: Path | None = None) -> AgentSpec:
    """Validate the `SETUP_ARGUMENTS` of a dry run of `size` calls."""
    with inside("permission_mode"):
        mode = convert(arguments.get("permission_mode"), PermissionMode | None, "permission_mode")
    values = {name: value for name, value in arguments.items() if name != "project"}
    try:
        spec = agent_spec({**values, "plugin": arguments.get("project"), "prompt": _PROMPT, "strict": False})
    except InvalidInput as error:
        if error.path != ("plugin",):
            raise
        raise InvalidInput(f"project: {arguments['project']} is not a folder", path=("project",)) from None
    return dataclasses.replace(
        spec,
        dry_run=True,
        case_folder=case_folder,
        permission_mode=mode or "",
        timeout=spec.timeout if arguments.get("timeout") else spec.timeout + size * _SECONDS_PER_CALL,
    )


def decide_calls(spec: AgentSpec, calls: Sequence[Call]) -> Trace:
    """Return a trace in which each call has the permission that it would get as the first of a session.

    One run decides them all. A hook may remember earlier calls, so if any took part, a second run has the calls in the
    opposite order. If the two disagree, each call gets a run of its own.
    """
    __tracebackhide__ = True
    return with_secrets(lambda: _decide(spec, calls), spec.env, spec.settings, spec.mcp_servers, *spec.world.texts)


def _decide(spec: AgentSpec, calls: Sequence[Call]) -> Trace:
    __tracebackhide__ = True
    unique = list({call_id(call): call for call in calls}.values())
    trace = _decide_in_order(spec, unique)
    has_guards = any(firing.event in GUARD_EVENTS or firing.kind == "mod" for firing in trace.of_type(HookFiring))
    if has_guards and len(unique) > 1 and _verdicts(trace) != _verdicts(_decide_in_order(spec, unique[::-1])):
        trace = _join([_decide_in_order(spec, [call]) for call in unique])
        trace = replace(trace, notes=(*trace.notes, _ISOLATED))
    return _with_every_call(trace, calls)


def _decide_in_order(spec: AgentSpec, calls: Sequence[Call]) -> Trace:
    """Run the CLI on the calls, and again on the rest of them if the turn ends early."""
    __tracebackhide__ = True
    runs = []
    while calls:
        runs.append(run_agent_spec(dataclasses.replace(spec, script=(ModelTurn(calls=tuple(calls)),))))
        reached = _verdicts(runs[-1])
        calls = [call for call in calls if call_id(call) not in reached] if reached else ()
    return _join(runs)


def _verdicts(trace: Trace) -> dict[str, str]:
    """Return the outcome of each call, by its id. A call that the end of the turn cut off has none."""
    calls = (call for call in trace.of_type(ToolCall) if call.permission != Permission() or call.status == "rejected")
    return {call.id: str(call.permission) for call in calls}


def _join(runs: Sequence[Trace]) -> Trace:
    """Return one trace with the events of all the runs, one after the other."""
    if len(runs) == 1:
        return runs[0]
    events: list[AnyEvent] = []
    elapsed_ms = 0.0
    for run in runs:
        events += [replace(event, at_ms=event.at_ms + elapsed_ms) for event in run.events]
        elapsed_ms += run.duration_ms
    unobserved = {name: reason for run in runs for name, reason in run.unobserved.items()}
    unobserved["files"] = "the calls were decided in several runs, each with a workspace of its own"
    merged = {name: tuple(dict.fromkeys(item for run in runs for item in getattr(run, name))) for name in _MERGED}
    return replace(
        runs[0],
        events=tuple(event for event in events if not isinstance(event, FileState)),
        duration_ms=elapsed_ms,
        observed=tuple(name for name in runs[0].observed if name not in unobserved),
        unobserved=unobserved,
        home=None,
        **merged,
    )


def _with_every_call(trace: Trace, calls: Sequence[Call]) -> Trace:
    """Return the trace with exactly these calls, in their order, and with none that looks as if it ran."""
    made = {call.id: call for call in trace.of_type(ToolCall)}
    events: list[AnyEvent] = [event for event in trace.events if not isinstance(event, ToolCall)]
    at_ms = 0.0
    for call in calls:
        found = made.get(call_id(call)) or ToolCall(
            id=call_id(call), name=call.tool, input=call.input, status="unfinished"
        )
        at_ms = max(at_ms, found.at_ms)
        if found.ran:
            found = replace(found, status="unfinished", result="")
        events.append(replace(found, at_ms=at_ms))
    events.sort(key=lambda event: event.at_ms)
    return replace(trace, events=tuple(events), limits=trace.limits | {"feature:effects": _NO_EFFECTS})
