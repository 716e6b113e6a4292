"""The `permissions:` section: a table of calls, each under the decision that it must get."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from dryrig.agents.hooks.portable import TOOLS
from dryrig.agents.permissions import (
    MAX_CALLS,
    SETUP_ADVICE,
    SETUP_ARGUMENTS,
    call_id,
    decide_calls,
    dry_run_spec,
    parse_call,
)
from dryrig.agents.spec import AgentSpec
from dryrig.cases.case import NamedCheck
from dryrig.cases.target_sections import expand_here, resolve_source
from dryrig.checks.agents.permissions import PermissionRow
from dryrig.checks.framework.base import Name
from dryrig.core.errors import InvalidInput
from dryrig.core.events import Decider, Decision, Permission
from dryrig.core.trace import Trace
from dryrig.files.documents import Document, KeyPath
from dryrig.files.validation import as_json, convert, inside, reject_unknown_keys
from dryrig.llm.script import Call

DECISIONS: tuple[Decision, ...] = ("deny", "ask", "allow")
# The rows of this list expect nothing. Their decisions are for the check `pinned`.
CALLS = "calls"
LISTS = (*DECISIONS, CALLS)
# A table needs one of these, or no rule and no hook would take part.
_SOURCES_OF_RULES = ("project", "plugin_dir", "settings", "files", "home", "allowed_tools", "permission_mode")


class WrittenRow(msgspec.Struct, forbid_unknown_fields=True):
    """A row as a mapping: a call, and what is to decide it."""

    command: Name | None = None
    tool: Name | None = None
    input: dict[str, Any] | None = None
    by: Decider | None = None
    rule: Name | None = None
    hook: Name | None = None
    mod: Name | None = None
    mode: Name | None = None
    file: Name | None = None


class _Row(NamedTuple):
    """A valid row, and its position in the section."""

    decision: Any  # One of LISTS.
    position: int
    call: Call
    written: WrittenRow


def parse_permissions(section: dict[str, Any], folder: Path) -> Callable[[], Trace]:
    """Validate a `permissions:` section, and return a function that has its calls decided."""
    reject_unknown_keys(section, (*LISTS, *SETUP_ARGUMENTS), advice=SETUP_ADVICE)
    rows = _read_rows(section)
    return functools.partial(_decide, table_spec(section, folder, len(rows)), rows)


def _decide(spec: AgentSpec, rows: list[_Row]) -> Trace:
    trace = decide_calls(spec, [row.call for row in rows])
    decided = {call.id: call.permission for call in trace.tool_calls}
    calls = {_label(row): _verdict(decided[call_id(row.call)]) for row in rows if row.decision == CALLS}
    if not calls:
        return trace
    return msgspec.structs.replace(trace, snapshot={CALLS: calls}).with_secrets(vars(trace).get("secrets", frozenset()))


def _label(row: _Row) -> str:
    return row.written.command or " ".join([row.call.tool, *map(str, (row.written.input or {}).values())])


def _verdict(permission: Permission) -> str:
    return f"{permission.decision} by {permission.name}" if permission.by == "rule" else permission.decision


def table_spec(section: dict[str, Any], folder: Path, size: int) -> AgentSpec:
    """Return the agent run in which `size` calls are decided under a section's set-up."""
    setup = {name: value for name, value in section.items() if name in SETUP_ARGUMENTS and value is not None}
    if setup.keys().isdisjoint(_SOURCES_OF_RULES):
        raise InvalidInput("a permissions case needs `project`: the folder whose rules and hooks decide")
    setup = expand_here(setup, folder)
    for name in setup.keys() & {"project", "plugin_dir"}:
        setup[name] = resolve_source(setup[name], folder)
    return dry_run_spec(setup, size, folder)


def row_checks(section: dict[str, Any], document: Document, path: KeyPath) -> Iterator[NamedCheck]:
    """Yield the check of each row of the section at `path`."""
    for decision, position, call, written in _read_rows(section):
        if decision == CALLS:
            continue
        place = str(document.place((*path, decision, position)))
        with inside(decision, position):
            check = PermissionRow(decision, **msgspec.structs.asdict(written), call_id=call_id(call), place=place)
        yield NamedCheck(f"{decision}: {check.describe_call()}", check)


def inputs_of(section: dict[str, Any]) -> dict[str, Any]:
    """Return what the section runs. A row that moves to another list runs the same, so its trace can be rescored."""
    setup = {name: value for name, value in section.items() if name not in LISTS}
    return {"setup": setup, "calls": sorted(call_id(row.call) for row in _read_rows(section))}


def _read_rows(section: dict[str, Any]) -> list[_Row]:
    rows: dict[str, _Row] = {}
    for decision in sorted((name for name in LISTS if name in section), key=list(section).index):
        entries = [] if section[decision] is None else section[decision]
        if not isinstance(entries, list):
            raise InvalidInput(f"{decision} must be a list of shell commands and calls", path=(decision,))
        for position, entry in enumerate(entries):
            with inside(decision, position):
                row = _Row(decision, position, *_read_entry(entry))
                if (first := rows.setdefault(call_id(row.call), row)) is not row:
                    raise InvalidInput(f"this call is already listed under `{first.decision}`")
                if len(rows) > MAX_CALLS:
                    raise InvalidInput(f"a table has at most {MAX_CALLS} rows; split it into several cases")
    if not rows:
        raise InvalidInput("the table has no call under `deny`, `ask` or `allow`, so it could never fail")
    return list(rows.values())


def _read_entry(entry: object) -> tuple[Call, WrittenRow]:
    if not isinstance(entry, dict):
        call = parse_call(entry)
        return call, WrittenRow(command=call.input["command"])
    if len(entry) == 1 and " " in str(next(iter(entry))):
        raise InvalidInput("YAML reads a command that holds `: ` as a mapping; put the whole command in quotes")
    if misplaced := [tool.target_key for tool in TOOLS.values() if tool.target_key in entry.keys() - {"command"}]:
        raise InvalidInput(f"`{misplaced[0]}` belongs under `input`", path=(misplaced[0],))
    written: WrittenRow = convert(as_json(entry, "a row"), WrittenRow)
    if written.command is not None:
        return parse_call(written.command), written
    if written.tool is None:
        raise InvalidInput("a row needs `command`, or `tool` and `input`")
    return parse_call({"tool": written.tool, "input": written.input or {}}), written
